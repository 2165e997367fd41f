//! No wrong answer and no false time reaches a table, and no sound engine is called wrong.

use overtake_array::Limits;
use overtake_measure::record::Entry;

use crate::forged;
use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says, python, script};

const MODELS: &str = "
from onnx_writer import Model
random = np.random.default_rng(5)
def save(name, body):
    m = Model()
    m.save(name + '.onnx', y=body(m, m.input('x', 'float32', ['rows', 48])))
w = np.float32(random.normal(size=(48, 48)) / 5)
turn = np.float32(np.linalg.qr(w)[0])
mask = np.float32([0] * 47 + [-1e9])
save('masked', lambda m, x: m('Add', m('MatMul', x, w), mask))
save('column', lambda m, x: m('MatMul', x, w * np.float32([1] * 47 + [1e7])))
save('cancels', lambda m, x: m('Sub', m('MatMul', m('MatMul', x, turn), turn.T.copy()), x))
save('rare', lambda m, x: m('Sigmoid', m('Add', m('MatMul', x, w[:, :1].copy()), np.float32([-12]))))
save('hidden', lambda m, x: m('Relu', m('MatMul', m('Log', x), w)))
";

fn with_models() -> Tested<Sandbox> {
    let sandbox = Sandbox::new()?;
    sandbox.numpy(MODELS)?;
    Ok(sandbox)
}

/// Runs `blas` beside `support/spoiling_engine.py`, as `card`.
fn spoiled(sandbox: &Sandbox, fault: &str, arguments: &str) -> Tested<Ran> {
    let engine = script("harness/cli/tests/support/spoiling_engine.py");
    let card = format!("card={} {fault}", shlex::try_join([python(), &engine])?);
    let mut command = sandbox.command(BENCH, &format!("{arguments} --rounds 1 --format csv"));
    Ran::of(command.args(["--engines", "blas,card", "--engine-command", &card]))
}

/// Each of the card's rows has this status, and no time.
fn assert_no_time(ran: &Ran, status: &str) -> Tested {
    let rows: Vec<_> = ran.rows()?.into_iter().filter(|row| row["engine"] == "card").collect();
    assert!(!rows.is_empty());
    for row in rows {
        assert_eq!(["status", "median_ns", "speedup"].map(|c| &row[c]), [status, "", ""]);
    }
    Ok(())
}

#[test]
fn a_mask_or_one_large_column_hides_no_other_element() -> Tested {
    let sandbox = with_models()?;
    for model in ["masked", "column"] {
        let arguments = format!("{model}.onnx --batch 16");
        spoiled(&sandbox, "none", &arguments)?.exits(0);
        assert_no_time(&spoiled(&sandbox, "all-but-last-column", &arguments)?.exits(1), "wrong")?;
    }
    Ok(())
}

#[test]
fn an_output_that_cancels_gets_no_time_and_blames_no_engine() -> Tested {
    let sandbox = with_models()?;
    let ran = spoiled(&sandbox, "zeros", "cancels.onnx --batch 16 --precision f16")?.exits(2);
    assert_no_time(&ran, "unchecked")?;
    assert_says(&ran.stderr, "cannot be checked in f16");
    let ran = sandbox.bench("cancels.onnx --batch 1 --rounds 1 --engines blas,opencl")?.exits(2);
    assert_says(&ran.stdout, "cannot be checked in f32");
    sandbox.bench("cancels.onnx --batch 1 --rounds 1 --engines blas --precision f64")?.exits(0);
    Ok(())
}

#[test]
fn a_rare_probability_may_err_as_a_sigmoid_does() -> Tested {
    spoiled(&with_models()?, "sigmoid-by-tanh", "rare.onnx --batch 1")?.exits(0);
    Ok(())
}

#[test]
fn inputs_that_make_a_nan_are_refused_until_they_have_a_range() -> Tested {
    let sandbox = with_models()?;
    for engine in ["evaluator", "ndarray", "blas", "opencl"] {
        let eval = format!("eval hidden.onnx --engine {engine}");
        sandbox.bench(&eval)?.refuses(&["NaN in Log", "--range"]);
        sandbox.bench(&format!("{eval} --range 0.5..4"))?.exits(0);
    }
    sandbox.bench("eval hidden.onnx --range x=0.5..4 --range -3..-1")?.exits(0);
    sandbox.bench("eval hidden.onnx --range y=1..2")?.refuses(&["those are [\"x\"]"]);
    sandbox.bench("eval hidden.onnx --range 2..1")?.refuses(&["write it upward"]);
    sandbox.bench("eval saxpy --range 1..2")?.refuses(&["an .onnx file"]);
    Ok(())
}

#[test]
fn one_spoiled_row_of_one_timed_call_is_caught() -> Tested {
    let sandbox = Sandbox::new()?;
    for nth in [2, 3] {
        let ran = spoiled(&sandbox, &format!("nth-call {nth}"), "world-model --batch 1031")?;
        assert_no_time(&ran.exits(1), "wrong")?;
    }
    Ok(())
}

#[test]
fn a_loop_that_amplifies_rounding_is_checked_step_by_step() -> Tested {
    let sandbox = Sandbox::new()?;
    let run = "denoiser --batch 256 --precision f16 --rounds 1";
    let ran = sandbox.bench(&format!("{run} --engines opencl --details"))?.exits(0);
    assert_says(&ran.stdout, "of them step by step");
    let ran = spoiled(&sandbox, "one-pixel", "denoiser --batch 64 --precision f16")?;
    assert!(ran.code != Some(0) && ran.rows()?.iter().any(|row| row["median_ns"].is_empty()));
    Ok(())
}

#[test]
fn no_row_of_the_world_model_recurs() -> Tested {
    spoiled(&Sandbox::new()?, "recurring-row", "world-model --batch 2048")?.exits(0);
    Ok(())
}

#[test]
fn a_time_that_the_parents_clock_contradicts_appears_nowhere() -> Tested {
    for (fault, sizes) in [("times 0.01", "4,1024"), ("ns 100", "256"), ("times 1000", "64")] {
        let sandbox = Sandbox::new()?;
        let ran = spoiled(&sandbox, fault, &format!("world-model --batch {sizes} --budget 3000"))?
            .exits(1);
        assert_no_time(&ran, "failed")?;
        assert_says(&ran.stderr, "its times cannot be true");
        assert_no_time(&sandbox.bench("export")?.exits(0), "failed")?;
    }
    Ok(())
}

#[test]
fn a_time_far_beyond_the_cards_measured_limits_appears_nowhere() -> Tested {
    // At batch 1 the card takes 20.3 µs, and moves 2,304 bytes over its link.
    for (rate, status) in [(1e8, "complete"), (1e6, "failed")] {
        let mut record = forged::run(1, &[1], 6)?;
        for entry in &mut record.entries {
            if let Entry::Engine(entry) = entry
                && let Some(device) = &mut entry.identity.device
            {
                let mut limits = Limits::default();
                limits.upload_rate = Some(rate);
                limits.readback_rate = Some(rate);
                device.limits = Some(limits);
                device.unified_memory = false;
            }
        }
        let sandbox = Sandbox::new()?;
        sandbox.store("a", &record)?;
        let rows = sandbox.bench("export")?.rows()?;
        assert_eq!([&rows[2]["engine"], &rows[2]["status"]], ["opencl", status]);
        sandbox.bench("report")?;
        let page = sandbox.read("reports/workloads/world-model.md")?.replace('\u{a0}', " ");
        assert_eq!(page.contains("20.3 µs"), status == "complete", "{page}");
    }
    Ok(())
}
