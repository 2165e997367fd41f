//! Seeded simulations of the regression gate's rules, on noise like that of two shared cores.

use overtake_array::SplitMix64;
use overtake_measure::analysis::gate::{Evidence, Rounds, Ruling, SCREENING, STRETCH, judge};

const TRIALS: u64 = 1000;

/// A round's time: 3% of ordinary noise, and one round in five stalled by up to a half.
fn noisy(random: &mut SplitMix64) -> f64 {
    let ordinary: f64 = (0..12).map(|_| random.uniform() - 0.5).sum();
    let stall = if random.uniform() < 0.2 { 0.5 * random.uniform() } else { 0.0 };
    (0.03 * ordinary).exp() * (1.0 + stall)
}

fn slower(cells: &[[Rounds; 2]], screening: Option<u32>, threshold: f64) -> Vec<usize> {
    let suite: Vec<_> = cells.iter().map(|[base, new]| Evidence { base, new, screening }).collect();
    let rulings = judge(&suite, threshold).into_iter().map(|judgement| judgement.ruling);
    rulings
        .enumerate()
        .filter(|(_, ruling)| *ruling == Ruling::Slower)
        .map(|(cell, _)| cell)
        .collect()
}

/// The cells that the gate calls slower, where the first really is by the factor `planted`. The
/// whole machine drifts from pair to pair.
fn gate(cells: usize, planted: f64, threshold: f64, seed: u64) -> Vec<usize> {
    let mut random = SplitMix64::new(seed);
    let cells = (0..cells).map(|cell| {
        let [mut base, mut new] = [Rounds::new(), Rounds::new()];
        let mut drift = 1.0;
        for count in [SCREENING, STRETCH, STRETCH, STRETCH] {
            for round in base.len() as u32..base.len() as u32 + count {
                drift *= noisy(&mut random) / noisy(&mut random);
                base.insert(round, drift * noisy(&mut random));
                new.insert(
                    round,
                    drift * noisy(&mut random) * if cell == 0 { planted } else { 1.0 },
                );
            }
            if !(Evidence { base: &base, new: &new, screening: Some(SCREENING) })
                .is_suspect(threshold)
            {
                break;
            }
        }
        [base, new]
    });
    slower(&cells.collect::<Vec<_>>(), Some(SCREENING), threshold)
}

fn share(happens: impl Fn(u64) -> bool) -> f64 {
    (0..TRIALS).filter(|&seed| happens(seed)).count() as f64 / TRIALS as f64
}

#[test]
fn the_same_binary_alarms_at_most_once_in_twenty_however_large_the_suite() {
    // With no threshold to hide behind, the correction alone must hold.
    for (cells, threshold) in [(10, 0.05), (10, 0.0), (50, 0.0)] {
        let alarms = share(|seed| !gate(cells, 1.0, threshold, seed).is_empty());
        assert!(alarms <= 0.05, "{alarms} with {cells} cells and a threshold of {threshold}");
    }
}

#[test]
fn a_tenth_more_in_one_cell_is_caught_nine_times_in_ten() {
    let caught = share(|seed| gate(10, 1.1, 0.05, seed).contains(&0));
    assert!(caught >= 0.9, "{caught}");
}

#[test]
fn a_days_drift_below_the_threshold_is_no_alarm_between_separate_runs() {
    let alarms = |factor: f64| {
        share(|seed| {
            let mut random = SplitMix64::new(seed);
            let mut side = |f: f64| (0..8).map(|round| (round, f * noisy(&mut random))).collect();
            !slower(&Vec::from_iter((0..30).map(|_| [side(1.0), side(factor)])), None, 0.05)
                .is_empty()
        })
    };
    assert!(alarms(1.045) <= 0.05, "{}", alarms(1.045));
    assert!(alarms(1.25) >= 0.9, "{}", alarms(1.25));
}
