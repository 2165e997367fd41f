//! `--stream`.

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, python};

#[test]
fn each_side_gets_a_sustained_rate() -> Tested {
    let sandbox = Sandbox::new()?;
    for (workload, unit) in
        [("world-model", "states"), ("denoiser", "pictures"), ("retrieval --docs 500", "queries")]
    {
        let ran = sandbox
            .bench(&format!("{workload} --batch 3 --stream --rounds 1 --budget 600"))?
            .exits(0);
        assert_says(&ran.stdout, &format!("CPU {unit}/s opencl {unit}/s"));
    }
    let rows = sandbox.bench("export")?.exits(0).rows()?;
    assert_eq!(rows.len(), 9, "the evaluator is left out");
    for row in rows {
        assert_eq!((&row["status"][..], &row["items"][..]), ("complete", "96"));
        assert_says(&row["params"], "stream=32");
    }
    sandbox.bench("report")?.exits(0);
    assert_says(&sandbox.read("reports/workloads/denoiser.html")?, "denoiser, streamed");
    Ok(())
}

#[test]
fn a_burst_that_is_too_short_too_large_or_not_distinct_is_refused() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.bench("world-model --stream=31")?.refuses(&["32..=4096"]);
    sandbox
        .bench("world-model --stream --batch 16384")?
        .refuses(&["32 batches takes 1.21 GB, and the cap is 1.00 GB"]);
    sandbox.numpy("np.save('x.npy', np.random.rand(127, 432))")?;
    sandbox
        .bench("world-model --stream --batch 1 --inputs x.npy")?
        .refuses(&["127 of the 128 distinct batches"]);
    // There are 27 different prompts of one token, which is not four bursts.
    let few = "gpt --stream --batch 1 --context 1 --width 16 --layers 1 --engines blas";
    sandbox.bench(few)?.refuses(&["distinct"]);
    Ok(())
}

#[test]
fn an_engine_that_cannot_stream_is_skipped_and_not_timed_on_one_batch() -> Tested {
    let sandbox = Sandbox::new()?;
    let mut command =
        sandbox.command(BENCH, "world-model --batch 2 --stream --rounds 1 --engines blas,numpy");
    let ran = Ran::of(command.env("OVERTAKE_PYTHON", python()))?.exits(0);
    assert_says(&ran.stdout, "Skipped: numpy at batch 2: the engine cannot stream");
    Ok(())
}
