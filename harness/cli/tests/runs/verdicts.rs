//! From scripted times to the crossover, its range, and the reasons.

use std::time::Duration;

use overtake_measure::MissingKind;
use overtake_measure::analysis::Verdict;

use crate::scripted::Script;
use crate::support::{Tested, assert_says};

/// 1 µs a row, against 42 µs a call.
const RACE: [(&str, &str); 2] =
    [("blas", "fixed=0 per_row=1000"), ("card", "device=1 fixed=42000 setup=600000 split=1")];

#[test]
fn the_crossover_is_estimated_and_explained_before_the_table() -> Tested {
    let played = Script::new("16..128", 6, &RACE).play()?;
    // The heading names this machine's CPU, and the notes may name its load.
    let shown: Vec<&str> = played.table.split("\n\n").collect();
    assert_eq!(shown[1..4].join("\n\n") + "\n", include_str!("../fixtures/race.txt"));
    Ok(())
}

#[test]
fn sizes_are_added_near_the_crossover_alone_and_share_the_rounds() -> Tested {
    let played = Script::new("4..1024", 6, &RACE).play()?;
    assert_eq!(played.sizes(), [4, 8, 16, 32, 48, 64, 128, 256, 512, 1024]);
    assert!(played.figures(48, "card").rounds.keys().copied().eq(0..6));
    Ok(())
}

#[test]
fn a_wide_range_gets_more_rounds_at_the_sizes_near_it() -> Tested {
    let engines = [RACE[0], ("card", "device=1 fixed=36000 at=48 stalls=2")];
    let played = Script::new("4..256", 6, &engines).play()?;
    let rounds = [4, 32, 48, 64, 256].map(|size| played.figures(size, "card").rounds.len());
    assert_eq!(rounds, [6, 9, 9, 9, 6], "{}", played.table);
    assert_says(&played.table, "overtakes the CPU at about batch 36 (36 to 36).");
    Ok(())
}

#[test]
fn a_suite_follows_the_crossover_beyond_either_end() -> Tested {
    for sizes in ["2..8", "256..512"] {
        let played = Script { in_suite: true, ..Script::new(sizes, 6, &RACE) }.play()?;
        assert_says(&played.table, "overtakes the CPU at about batch 42 (42 to 42).");
    }
    Ok(())
}

#[test]
fn a_plain_list_is_measured_as_given() -> Tested {
    let played = Script::new("8,64", 6, &RACE).play()?;
    assert_eq!(played.summary.points.len(), 2);
    assert_says(&played.table, "Verdict: Fake Card overtakes the CPU between batch 8 and 64.");
    Ok(())
}

#[test]
fn a_stall_above_a_win_gets_more_rounds_until_it_is_outvoted() -> Tested {
    let played =
        Script::new("1,2", 6, &[("blas", ""), ("card", "device=1 fixed=500 at=2 stalls=3")])
            .play()?;
    let first = played.figures(1, "card");
    let stalled = played.figures(2, "card");
    assert_eq!(
        (first.rounds.len(), stalled.rounds.len(), played.verdict(2, "card")),
        (6, 9, Some(Verdict::Gpu))
    );
    assert_says(&played.table, "Fake Card beats the CPU from the first size, batch 1.");
    Ok(())
}

#[test]
fn a_tie_that_fifteen_rounds_do_not_settle_is_said() -> Tested {
    let engines = [("blas", ""), ("card", "device=1 fixed=500 at=2 stalls=0,2,4,6,8,10")];
    let played = Script::new("1,2", 6, &engines).play()?;
    assert_eq!(played.figures(2, "card").rounds.len(), 15);
    assert_says(&played.table, "from the first size, batch 1; it is still tied at 2.");
    Ok(())
}

#[test]
fn a_reversal_is_said() -> Tested {
    let played =
        Script::new("1,9", 6, &[("blas", ""), ("card", "device=1 fixed=0 per_row=500")]).play()?;
    assert_says(
        &played.table,
        "never stays ahead of the CPU, up to batch 9; it wins at 1 but loses again",
    );
    assert_says(&played.table, "even a free kernel would lose, at 4.05 µs against 1.00 µs");
    Ok(())
}

#[test]
fn five_rounds_give_no_verdict() -> Tested {
    let played = Script::new("64", 5, &RACE).play()?;
    assert_eq!(
        (played.verdict(64, "card"), played.figures(64, "card").time.interval),
        (None, None)
    );
    assert_says(&played.table, "No verdict: one needs --rounds 6 or more.");
    Ok(())
}

#[test]
fn a_crippled_baseline_is_corrected_or_withholds_the_verdict() -> Tested {
    let card = ("card", "device=1 fixed=500");
    let fixed = Script::new("1", 6, &[("blas", "handicap=fixable"), card]).play()?;
    assert_says(&fixed.table, "Corrected: old kernels, so its workers run with FAKE_CORE=new.");
    assert_eq!(fixed.verdict(1, "card"), Some(Verdict::Gpu));
    let stuck = Script::new("1", 6, &[("blas", "handicap=stuck"), card]).play()?;
    assert_says(&stuck.table, "No verdict: the baseline is crippled (old kernels).");
    assert_eq!(stuck.verdict(1, "card"), None);
    Ok(())
}

#[test]
fn the_sweeps_winner_is_the_one_that_is_measured() -> Tested {
    let played = Script::new("3", 1, &[("blas", "threads=1,2,4,8,16 best_threads=4")]).play()?;
    assert_eq!(
        (played.figures(3, "blas").threads, played.figures(3, "blas").time.median),
        (Some(4), 1000.0)
    );
    Ok(())
}

#[test]
fn one_stall_in_the_sweep_does_not_cost_the_baseline_its_threads() -> Tested {
    let engines = [("blas", "threads=1,2,4,8,16 best_threads=16 unlucky=16")];
    assert_eq!(Script::new("3", 1, &engines).play()?.figures(3, "blas").threads, Some(16));
    Ok(())
}

#[test]
fn a_win_over_a_baseline_that_is_faster_at_a_larger_size_is_doubted() -> Tested {
    let engines = [("blas", "at=1 stalls=0,1,2,3,4,5"), ("card", "device=1 fixed=3500")];
    let played = Script::new("1,2", 6, &engines).play()?;
    assert_says(&played.table, "Warning: blas took longer at batch 1 than at batch 2");
    Ok(())
}

#[test]
fn the_budget_skips_a_slow_engines_large_points_and_says_so() -> Tested {
    // A round has 1 s, and a block at least four calls of 50 ms a row.
    let engines = [("blas", ""), ("slow", "per_row=50000000")];
    let played =
        Script { budget: Duration::from_secs(2), ..Script::new("1..16", 2, &engines) }.play()?;
    assert_eq!(played.figures(2, "slow").samples, 2 * 3);
    for size in [4, 8, 16] {
        assert_eq!(played.missing(size, "slow").kind, MissingKind::OverBudget);
        assert_eq!(played.figures(size, "blas").rounds.len(), 2);
    }
    assert_says(
        &played.table,
        "Skipped: slow at batch 4 (and 2 later points): it needs at least 1.60 s",
    );
    assert!(
        !played.journal.iter().any(|words| words[..3] == ["slow", "call", "16"]),
        "it was tried"
    );
    assert!(!played.summary.has_fault() && played.summary.refusal().is_none());
    Ok(())
}

#[test]
fn a_long_sweep_says_how_long_it_will_take() -> Tested {
    // Each of two rounds has four calls of 30 s, by the engine's scripted clock.
    let played = Script::new("1", 2, &[("blas", "fixed=30000000000")]).play()?;
    assert_says(&played.notices, "the rounds will take about 4 min");
    Ok(())
}
