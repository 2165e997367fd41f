//! Device timers that cannot be taken at their word, and times that drift.

use overtake_measure::Nanos;
use overtake_measure::analysis::Verdict;
use overtake_measure::record::{Entry, Phases};

use crate::scripted::Script;
use crate::support::{Tested, assert_says};

#[test]
fn ticks_of_another_length_give_the_same_phases_and_never_touch_the_headline() -> Tested {
    let played = Script::new("4", 1, &[("apple", "device=41.666667 fixed=1000000")]).play()?;
    let figures = played.figures(4, "apple");
    assert_eq!(figures.time.median, 1e6, "profiled calls take twice as long, and must not count");
    let microseconds =
        |phases: Phases| <[Nanos; 4]>::from(phases).map(|ns| (ns.as_f64() / 1e3).round());
    assert_eq!(figures.profiled.map(microseconds), Some([600.0, 100.0, 200.0, 1100.0]));
    let phases = figures.attribution.ok_or("the phases are unavailable")?.phases;
    assert_eq!(microseconds(phases), [600.0, 100.0, 200.0, 100.0]);
    assert_eq!(phases.total(), Nanos(1_000_000));
    Ok(())
}

#[test]
fn a_dead_timer_leaves_the_wall_time_and_the_verdict() -> Tested {
    let played = Script::new("4", 6, &[("blas", ""), ("card", "device=0 fixed=500")]).play()?;
    let figures = played.figures(4, "card");
    assert_eq!(
        (figures.time.median, figures.attribution, played.verdict(4, "card")),
        (500.0, None, Some(Verdict::Gpu))
    );
    assert_says(&played.table, "4 unavailable unavailable unavailable");
    assert_says(&played.table, "card has no timer that follows the host's clock");
    Ok(())
}

#[test]
fn an_impossible_call_gets_no_time_and_an_impossible_kernel_no_phases() -> Tested {
    // A row is 74,144 operations: 7.4e11 a second in a call of 100 ns, and ten times that in its kernels.
    let engines = [
        ("blas", ""),
        ("call", "device=1 fixed=100 ceiling=5e11"),
        ("kernel", "device=1 fixed=100 ceiling=5e12"),
    ];
    let played = Script::new("1", 6, &engines).play()?;
    let kernel = played.figures(1, "kernel");
    assert_says(&played.table, "its time means a rate that the device cannot reach");
    let cell = played.summary.cells.iter().find(|cell| cell.engine == "call").ok_or("no cell")?;
    assert!(cell.figures().is_none() && played.verdict(1, "call").is_none());
    assert_eq!((kernel.attribution, played.verdict(1, "kernel")), (None, Some(Verdict::Gpu)));
    assert_says(&played.table, "kernel shows an impossible rate");
    Ok(())
}

#[test]
fn drift_between_processes_makes_no_winner_and_is_flagged() -> Tested {
    let played =
        Script::new("2", 6, &[("blas", "drift=1.1"), ("card", "device=1 drift=1.1")]).play()?;
    assert_eq!(played.verdict(2, "card"), Some(Verdict::Tie));
    assert_says(&played.table, "blas's times drifted: its last rounds took 2.");
    Ok(())
}

#[test]
fn calls_that_slow_within_each_block_are_flagged() -> Tested {
    let played = Script::new("2", 3, &[("blas", ""), ("leaky", "leak=1.02")]).play()?;
    assert_says(&played.table, "leaky's times drifted: at batch 2, its calls grew slower");
    assert!(!played.table.contains("blas's times drifted"));
    Ok(())
}

#[test]
fn cold_setup_is_measured_once_in_a_worker_of_its_own() -> Tested {
    let played =
        Script::new("1,2", 2, &[("blas", ""), ("card", "device=1 setup=7000000")]).play()?;
    let cold: Vec<_> = played.journal.iter().filter(|words| words[2] == "cold").collect();
    assert_eq!(cold, [&["card", "start", "cold"]]);
    assert_eq!(played.summary.cold_setups.len(), 1);
    for entry in &played.record.entries {
        if let Entry::Block(block) = entry
            && block.engine == "card"
        {
            assert_eq!(block.setup.first_call_ns, Nanos(7_001_000));
            assert!(
                block.calls_ns.iter().all(|&ns| ns == Nanos(1000)),
                "no first call is a sample"
            );
        }
    }
    Ok(())
}
