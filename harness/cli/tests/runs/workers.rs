//! One worker at a time, a new one each round, and a fault in one costs one cell.

use std::time::Duration;

use overtake_measure::MissingKind;
use overtake_measure::record::Entry;

use crate::scripted::Script;
use crate::support::{Tested, assert_says};

/// Each fake holds a lock for its whole life, and fails if another has it.
#[test]
fn engines_take_turns_in_shuffled_order_with_a_new_process_each_round() -> Tested {
    let played = Script::new("1,2", 6, &[("a", ""), ("b", ""), ("c", "")]).play()?;
    assert!(!played.summary.has_fault(), "{}", played.table);
    let starts: Vec<&str> =
        played.journal.iter().filter(|w| w[1] == "start").map(|w| &*w[0]).collect();
    let mut rounds: Vec<String> = starts[3..].chunks(3).map(<[&str]>::concat).collect();
    assert_eq!(rounds.len(), 6);
    assert!(rounds.iter().all(|order| ["a", "b", "c"].iter().all(|engine| order.contains(engine))));
    rounds.sort();
    rounds.dedup();
    assert!(rounds.len() > 2, "{rounds:?}");
    Ok(())
}

#[test]
fn a_crash_a_hang_or_an_error_costs_one_cell() -> Tested {
    let engines =
        [("crash", "fault=crash at=2"), ("hang", "fault=hang at=2"), ("error", "fault=error at=2")];
    let played =
        Script { timeout: Duration::from_secs(15), ..Script::new("1,2,3", 2, &engines) }.play()?;
    let reasons = [
        "the worker died (signal: 9",
        "the worker hung: no reply within 15.0 s",
        "cannot open …kernel.cl",
    ];
    for ((engine, _), reason) in engines.into_iter().zip(reasons) {
        assert_eq!(played.missing(2, engine).kind, MissingKind::Failed);
        assert_says(&played.missing(2, engine).reason, reason);
        assert_eq!([1, 3].map(|size| played.figures(size, engine).rounds.len()), [2, 2]);
    }
    assert!(played.summary.complete && played.summary.has_fault());
    Ok(())
}

#[test]
fn every_block_warms_up_on_other_work_and_a_card_longest_after_idling() -> Tested {
    let played = Script::new("1,2", 1, &[("blas", ""), ("card", "device=1")]).play()?;
    let exercise = |engine: &str| {
        let notes = played.journal.iter().filter(|words| words[..2] == [engine, "exercise"]);
        notes.map(|words| words[2].as_str()).collect::<Vec<_>>()
    };
    assert_eq!(exercise("blas"), ["4000000", "4000000"]);
    assert_eq!(exercise("card"), ["150000000", "4000000"]);
    Ok(())
}

#[test]
fn a_schedule_that_does_not_build_costs_a_device_only_that_schedule() -> Tested {
    let engines = [
        ("cpu", "threads=1,2 refuses=2"),
        ("card", "device=1 threads=1,2 refuses=2"),
        ("old-card", "device=1 threads=1 fallbacks=3,4,5 refuses=1,3"),
        ("dead-card", "device=1 threads=1 fallbacks=3 refuses=1,3"),
    ];
    let played = Script::new("1,2", 1, &engines).play()?;
    let chosen = played.record.entries.iter().filter_map(|entry| match entry {
        Entry::Schedule { engine, point, chosen, dropped, .. } if point.batch() == 2 => {
            Some((engine.as_str(), chosen.threads?, dropped.len()))
        }
        _ => None,
    });
    assert_eq!(Vec::from_iter(chosen), [("card", 1, 1), ("old-card", 4, 2)]);
    for engine in ["card", "old-card"] {
        assert_eq!(played.figures(2, engine).rounds.len(), 1);
        assert_says(&played.notices, &format!("{engine} at batch 1: a schedule"));
        assert_says(&played.table, &format!("{engine} could not run every schedule at 2 sizes"));
    }
    // On its second-best schedule, the CPU would hand a card a false win.
    for engine in ["cpu", "dead-card"] {
        assert_says(&played.missing(2, engine).reason, "the kernel is too large");
    }
    Ok(())
}
