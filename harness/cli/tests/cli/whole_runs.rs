//! `--whole-run`: a process for each call, beside the steady state and never in its tables.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says, python, script};

#[test]
fn the_time_holds_the_start_and_one_data_set_is_enough() -> Tested {
    let sandbox = Sandbox::new()?;
    sandbox.numpy("np.save('rows.npy', np.eye(432, dtype='f4')[[0, 1] * 20])")?;
    let engine = shlex::try_join([python(), &script("baselines/peers/numpy_engine.py")])?;
    sandbox.write("late", format!("echo started >> journal; sleep 0.2; exec {engine}"))?;
    let run =
        "world-model --inputs rows.npy --engines late --engine-command 'late=sh late' --rounds 2";
    sandbox.bench(run)?.refuses(&["an engine could remember their answers"]);

    let ran = sandbox.bench(&format!("{run} --whole-run --format csv"))?.exits(0);
    let [row] = &ran.rows()?[..] else { return Err(ran.stdout.into()) };
    assert_eq!([&row["batch"], &row["samples"], &row["status"]], ["40", "2", "complete"]);
    assert!(row["median_ns"].parse::<u64>()? > 200_000_000, "{row:?}");
    assert!(sandbox.read("journal")?.lines().count() > 2);
    Ok(())
}

#[test]
fn a_report_has_both_and_a_comparison_never_pairs_them() -> Tested {
    let sandbox = Sandbox::new()?;
    let run = "world-model --batch 4 --engines blas,opencl";
    sandbox.bench(run)?.exits(0);
    let whole = sandbox.bench(&format!("{run} --whole-run"))?.exits(0).stdout;
    assert_says(&whole, "Verdict on whole runs: ");
    assert!(!whole.contains("Setup is repaid"), "{whole}");

    let records = sandbox.records();
    let [steady, whole] = [&records[0], &records[1]].map(|path| path.to_string_lossy());
    sandbox.bench(&format!("compare {}", shlex::try_join([&*steady, &*whole])?))?.exits(2);
    sandbox.bench("report")?.exits(0);
    let page = sandbox.read("reports/workloads/world-model.md")?;
    assert_eq!(
        [page.matches("Verdict: ").count(), page.matches("Verdict on whole runs: ").count()],
        [1, 1]
    );
    assert_eq!(page.matches("time goes").count(), 1, "a whole run has no phases");
    sandbox.bench(&format!("{run} --whole-run --stream"))?.refuses(&["cannot be used with"]);
    Ok(())
}
