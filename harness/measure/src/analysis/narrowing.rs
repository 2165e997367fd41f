//! Which cells are worth more rounds: those near a crossover whose range is still wide, and ties
//! that one stall may have made.

use std::collections::BTreeSet;

use overtake_array::Point;

use super::{Course, Finding, Summary};

const MOST_ROUNDS: u32 = 15;

/// At 9, 12 and 15 rounds, the interval leaves out one more round at each end.
const MORE_ROUNDS: u32 = 3;

/// A range within this factor is narrow enough: the host moves a crossover by more than that.
const NARROW: f64 = 1.5;

/// The cells to measure again after `done` rounds, by engine and point, and for how many rounds.
pub fn next_rounds(summary: &Summary, done: u32) -> Option<(BTreeSet<(String, Point)>, u32)> {
    let mut cells = BTreeSet::new();
    for finding in summary.findings.iter().filter(|_| done < MOST_ROUNDS) {
        for size in unsettled(finding) {
            let point = finding.fixed.clone().with(&summary.header.axis, size);
            let matchup = summary.matchup(&point, &finding.engine, &finding.against);
            let sides = matchup.into_iter().flat_map(|pairing| [pairing.against, &finding.engine]);
            cells.extend(sides.map(|engine| (engine.to_owned(), point.clone())));
        }
    }
    (!cells.is_empty()).then_some((cells, MORE_ROUNDS - done % MORE_ROUNDS))
}

fn unsettled(finding: &Finding) -> Vec<u64> {
    let Some((crossover, course)) = finding.crossover.as_ref().zip(finding.course) else {
        return Vec::new();
    };
    let is_narrow = match course {
        Course::Overtakes { low: Some(low), high: Some(high), .. } => {
            high as f64 <= NARROW * low as f64 || high - low <= 1
        }
        _ => false,
    };
    let mut sizes = if is_narrow { crossover.unresolved() } else { crossover.ties.clone() };
    let (low, high) = match course {
        Course::Overtakes { low, high, .. } if !is_narrow => {
            (low.unwrap_or(0), high.unwrap_or(u64::MAX))
        }
        _ => return sizes,
    };
    // The sizes in the range, and the nearest on each side of it.
    let judged = &finding.judged;
    let first = judged.iter().rposition(|&size| size <= low).unwrap_or(0);
    let last = judged.iter().position(|&size| size >= high).unwrap_or(judged.len() - 1);
    sizes.extend(&judged[first..=last]);
    sizes
}
