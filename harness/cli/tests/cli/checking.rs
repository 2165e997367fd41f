//! `bench check`. Its first test is the longest here. Tests start in the order of their names, so
//! this file's early name lets the others run beside it.

use crate::sandbox::Sandbox;
use crate::support::{Tested, assert_says, python, script};
use crate::verbs::SCORE;

#[test]
fn check_passes_everywhere_with_the_published_score() -> Tested {
    let sandbox = Sandbox::new()?;
    let ran = sandbox.bench("check")?.exits(0);
    for engine in ["evaluator", "blas", "opencl"] {
        assert_says(&ran.stdout, &format!("world-model on {engine}: {SCORE}"));
        for workload in overtake_workloads::all() {
            let name = workload.about().name;
            let row = |line: &&str| {
                line.starts_with(&format!("{name} ")) && line.contains(&format!("  {engine}  "))
            };
            assert_says(ran.stdout.lines().find(row).unwrap_or_default(), " ok");
        }
    }
    assert!(sandbox.records().is_empty());
    Ok(())
}

#[test]
fn check_fails_on_one_wrong_element_of_a_large_batch() -> Tested {
    let fake = script("harness/cli/tests/support/fake_engine.py");
    let command = shlex::try_join([python(), &fake, "fault=middle", "at=4099"])?;
    let flag = shlex::try_quote(&format!("bad={command}"))?.into_owned();
    let ran = Sandbox::new()?
        .bench(&format!("check world-model --engines bad --engine-command {flag}"))?
        .exits(1);
    assert_says(&ran.stdout, "FAILED");
    assert_says(&ran.stdout, "at batch 4,099, next_frame[2049, 7] is");
    Ok(())
}
