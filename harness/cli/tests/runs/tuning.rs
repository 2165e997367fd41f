//! A tuner's candidate gets a time only for a right answer.

use std::time::Duration;

use overtake_array::{Point, Schedule};
use overtake_measure::run::TuningTrial;
use overtake_measure::{MissingKind, Nanos, SharedArrays};

use crate::support::{Tested, python, script, spec};

#[test]
fn a_faster_candidate_with_one_wrong_element_gets_no_time() -> Tested {
    let workload = overtake_workloads::all().swap_remove(0);
    let patience = Duration::from_secs(600);
    let fake = script("harness/cli/tests/support/fake_engine.py");
    // The evaluator takes the small batch whole, and only some rows of the large one.
    for (batch, fault) in [(9, "middle"), (4099, "middle"), (4099, "idle")] {
        let at = format!("at={batch}");
        let fault = format!("fault={fault}");
        let mut shared = SharedArrays::new(&*workload, patience)?;
        let mut worker = shared.spawn(&spec(
            "fake",
            &[python(), &fake, &at, &fault, "on_threads=2", "best_threads=2"],
        ))?;
        let point = Point::default().with(Point::BATCH, batch);
        let mut trial = TuningTrial::new(&mut shared, &mut worker, &*workload, &point, 1)?;
        let times = [1, 2, 4].map(|threads| {
            let mut schedule = Schedule::default();
            schedule.threads = Some(threads);
            trial.time(&schedule, patience).map_err(|missing| missing.kind)
        });
        assert_eq!(times, [Ok(Nanos(2000)), Err(MissingKind::WrongAnswer), Ok(Nanos(3000))]);
    }
    Ok(())
}
