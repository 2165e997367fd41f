//! The sizes that the pilot adds: a few near each crossover, and in an open-ended sweep, further ones
//! where the crossover lies beyond an end.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use overtake_array::{EngineRole, Point};

use super::{EngineRun, Run};
use crate::analysis::crossing;
use crate::sweep::{FURTHEST, LARGEST_SIZE};

/// Steps within this factor of a crossover get more sizes, unless they are below `FINE_STEP` already.
const NEAR: f64 = 1.25;
const FINE_STEP: f64 = 1.6;

/// An end at which the sides are within this factor may have the crossover's range beyond it.
const CLOSE: f64 = 1.3;

/// The powers of two that a pass adds above the largest size.
const FURTHER: usize = 4;

/// The logarithm of a device's speed-up, by size.
type Curve = BTreeMap<u64, f64>;

impl Run<'_> {
    /// `waiting` are the points that were asked for, and are not piloted yet.
    pub(super) fn wanted_sizes(&self, engines: &[EngineRun], waiting: &[Point]) -> Vec<Point> {
        let sweep = self.job.sweep;
        let largest_asked = sweep.points().iter().map(|point| sweep.locate(point).1).max();
        let furthest = LARGEST_SIZE.min(FURTHEST * largest_asked.unwrap_or(1));
        let mut wanted = BTreeSet::new();
        for (fixed, curve) in self.pilot_curves(engines) {
            let mut sizes = sizes_near(&curve, |low, high| sweep.may_fill(low, high));
            if sweep.is_open_ended() {
                sizes.extend(sizes_below(&curve));
                if waiting.iter().all(|point| sweep.locate(point).0 != fixed) {
                    sizes.extend(sizes_above(&curve).filter(|&size| size <= furthest));
                }
            }
            wanted.extend(sizes.into_iter().map(|size| fixed.clone().with(sweep.axis(), size)));
        }
        wanted.into_iter().collect()
    }

    /// One for each device, each of its rivals, and each combination of the flags off the axis.
    fn pilot_curves(&self, engines: &[EngineRun]) -> Vec<(Point, Curve)> {
        let having = |roles: &[EngineRole]| -> Vec<&EngineRun> {
            engines.iter().filter(|engine| roles.contains(&engine.worker.role())).collect()
        };
        let rivals = match &self.job.baseline {
            Some(name) => vec![engines.iter().filter(|engine| engine.name() == name).collect()],
            None => vec![
                having(&[EngineRole::Library]),
                having(&[EngineRole::Library, EngineRole::Tuned]),
            ],
        };
        let mut all = Vec::new();
        for device in having(&[EngineRole::Device]) {
            for rival in &rivals {
                let mut curves: BTreeMap<Point, Curve> = BTreeMap::new();
                for (point, cell) in &device.cells {
                    let times =
                        rival.iter().filter_map(|engine| Some(engine.cells.get(point)?.call));
                    let Some(fastest) = times.min() else { continue };
                    let (fixed, size) = self.job.sweep.locate(point);
                    curves
                        .entry(fixed)
                        .or_default()
                        .insert(size, fastest.div_duration_f64(cell.call).ln());
                }
                all.extend(curves);
            }
        }
        all
    }
}

/// Sizes for the steps near a curve's crossover, where `may_fill` allows: their powers of two, and
/// those that are one and a half times a power of two and near it.
pub fn sizes_near(curve: &Curve, may_fill: impl Fn(u64, u64) -> bool) -> Vec<u64> {
    let crossing = crossing(curve);
    let is_near =
        |low: u64, high: u64| low as f64 / NEAR < crossing && crossing < high as f64 * NEAR;
    let sizes: Vec<u64> = curve.keys().copied().collect();
    let mut added = Vec::new();
    for &[low, high] in sizes.array_windows() {
        if !(is_near(low, high) && high as f64 > FINE_STEP * low as f64 && may_fill(low, high)) {
            continue;
        }
        // 1,000 stands for 1,024.
        let is_inside = |size: &u64| 10 * size > 11 * low && 11 * size < 10 * high;
        let powers = successors(Some(2), |size| Some(2 * size)).take_while(|&size| size < 2 * high);
        for power in powers {
            let between = Some(power / 2 * 3).filter(|_| is_near(power, 2 * power));
            added.extend([Some(power), between].into_iter().flatten().filter(is_inside));
        }
    }
    added
}

fn sizes_below(curve: &Curve) -> impl Iterator<Item = u64> {
    let first = curve.first_key_value().filter(|(size, log)| **size > 1 && **log > -CLOSE.ln());
    let start = first.map(|(size, _)| (size.next_power_of_two() / 4).max(1));
    successors(start, |&size| (size > 1).then_some((size / 4).max(1)))
}

fn sizes_above(curve: &Curve) -> impl Iterator<Item = u64> {
    let last = curve.last_key_value().filter(|(_, log)| **log < CLOSE.ln());
    // 1,000,000 is followed by 2,097,152, and not by 1,048,576.
    let start = last.map(|(size, _)| (size + size / 4 + 1).next_power_of_two());
    successors(start, |size| Some(2 * size)).take(FURTHER)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The device takes `fixed`, and its rival the size.
    fn curve(sizes: &[u64], fixed: f64) -> Curve {
        sizes.iter().map(|&size| (size, (size as f64 / fixed).ln())).collect()
    }

    #[test]
    fn only_the_steps_near_the_crossover_are_filled() {
        let near = |sizes: &[u64], fixed| sizes_near(&curve(sizes, fixed), |_, _| true);
        assert_eq!(near(&[128, 256, 512, 1024, 1936, 2048], 770.0), [768]);
        assert_eq!(near(&[256, 512, 1024, 1936], 900.0), [768, 1536]);
        assert_eq!(near(&[128, 256, 512, 768, 1024, 1536], 770.0), [0u64; 0]);
        assert_eq!(near(&[16, 256, 1024], 44.0), [32, 48, 64, 128]);
        assert_eq!(near(&[1, 2, 4], 1.2), [0u64; 0]);
        assert_eq!(near(&[1, 2, 4], 100.0), [0u64; 0]);
    }

    #[test]
    fn a_crossover_beyond_an_end_is_followed() {
        let beyond = |sizes: &[u64], fixed| {
            let curve = curve(sizes, fixed);
            sizes_below(&curve).chain(sizes_above(&curve)).collect::<Vec<_>>()
        };
        assert_eq!(beyond(&[1000, 2000], 10.0), [256, 64, 16, 4, 1]);
        assert_eq!(beyond(&[4, 8], 0.5), [1]);
        assert_eq!(beyond(&[500, 1000], 5000.0), [2048, 4096, 8192, 16_384]);
        assert_eq!(beyond(&[16, 1024], 100.0), [0u64; 0]);
    }
}
