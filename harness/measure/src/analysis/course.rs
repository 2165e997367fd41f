//! The crossover as an estimate with a range.
//!
//! In each round, a non-decreasing curve is fitted to the logarithm of the speed-up over that of the
//! size, and its zero is that round's crossing. The estimate is the median of the rounds' crossings,
//! and the range is their sign-test interval.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::gate::Rounds;
use super::{Crossover, estimate, median};

/// Between sizes that are further apart than this, a curve's shape is unknown, and is not guessed.
const WIDEST_STEP: f64 = 2.5;

/// What a device does against a rival as the size grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "course", rename_all = "snake_case")]
pub enum Course {
    /// It wins from this size, and any smaller ones are ties.
    Ahead {
        from: u64,
    },
    /// An end of the range is absent where it lies beyond the sizes measured.
    Overtakes {
        estimate: u64,
        low: Option<u64>,
        high: Option<u64>,
    },
    /// It overtakes between two sizes, and the rounds cannot say where.
    Between {
        low: u64,
        high: u64,
    },
    /// It catches up at this size, and never gets clearly ahead.
    Level {
        from: u64,
    },
    Never,
}

impl Course {
    /// From the verdicts at each size alone.
    pub fn of_verdicts(crossover: &Crossover) -> Self {
        match (crossover.last_loss, crossover.wins_from) {
            (_, None) => Self::Never,
            (None, Some(from)) => Self::Ahead { from },
            (Some(low), Some(high)) => Self::Between { low, high },
        }
    }

    /// `speedups` holds each size's, by round.
    pub(super) fn of_rounds(crossover: &Crossover, speedups: &BTreeMap<u64, Rounds>) -> Self {
        // Where the device wins and then loses again, the crossover is the one after that.
        let first = crossover.reversed_wins.last().map_or(0, |size| size + 1);
        let speedups: BTreeMap<u64, &Rounds> =
            speedups.range(first..).map(|(&n, by_round)| (n, by_round)).collect();
        let log_median = |rounds: &Rounds| median(rounds.values().map(|ratio| ratio.ln()));
        let typical =
            speedups.iter().filter_map(|(&size, by_round)| Some((size, log_median(by_round)?)));
        let typical: BTreeMap<u64, f64> = typical.collect();
        let middle = Crossing::of(&typical);
        let level = crossover.ties.first().map(|&from| Self::Level { from });
        match crossover.wins_from {
            None if middle.size == f64::INFINITY => return Self::Never,
            None => return level.unwrap_or(Self::Never),
            Some(from) if from == crossover.measured.0 => return Self::Ahead { from },
            Some(_) => {}
        }
        let rounds = round_crossings(&speedups, &typical, middle.size);
        let interval = |end: fn(&Crossing) -> f64| estimate(rounds.iter().map(end))?.interval;
        let size = median(rounds.iter().map(|crossing| crossing.size));
        let (Some(size), Some((low, _)), Some((_, high))) =
            (size, interval(|crossing| crossing.low), interval(|crossing| crossing.high))
        else {
            return Self::of_verdicts(crossover);
        };
        // A round that is ahead throughout crosses at 0, and the median may lie half way to that.
        let measured = crossover.measured.0 as f64..=crossover.measured.1 as f64;
        if !measured.contains(&size) || middle.low < middle.high {
            return Self::of_verdicts(crossover);
        }
        Self::Overtakes {
            estimate: two_digits(size, f64::round),
            low: (low > 0.0).then(|| two_digits(low * (1.0 + 1e-9), f64::floor)),
            high: high.is_finite().then(|| two_digits(high * (1.0 - 1e-9), f64::ceil)),
        }
    }
}

/// The crossings of the rounds that measured sizes on both sides of `middle`. Beyond the sizes that a
/// round has, the `typical` curve stands in.
fn round_crossings(
    speedups: &BTreeMap<u64, &Rounds>,
    typical: &BTreeMap<u64, f64>,
    middle: f64,
) -> Vec<Crossing> {
    let numbers: BTreeSet<u32> =
        speedups.values().flat_map(|by_round| by_round.keys().copied()).collect();
    let of_round = |round: u32| {
        let by_round = speedups
            .iter()
            .filter_map(|(&size, by_round)| Some((size, by_round.get(&round)?.ln())));
        let mut curve: BTreeMap<u64, f64> = by_round.collect();
        let span = *curve.first_key_value()?.0..=*curve.last_key_value()?.0;
        let ends = [typical.first_key_value()?, typical.last_key_value()?].map(|(&n, _)| n as f64);
        let middle = middle.clamp(ends[0], ends[1]);
        let is_around = *span.start() as f64 <= middle && middle <= *span.end() as f64;
        curve.extend(typical.iter().filter(|(size, _)| !span.contains(size)));
        is_around.then(|| Crossing::of(&curve))
    };
    numbers.into_iter().filter_map(of_round).collect()
}

/// Where a curve of log speed-ups by size crosses zero: 0 if it starts above, and infinity if it
/// never gets there.
pub fn crossing(curve: &BTreeMap<u64, f64>) -> f64 {
    Crossing::of(curve).size
}

struct Crossing {
    size: f64,
    /// Both are `size`, unless that lies in a step that is too wide to interpolate. They are then its ends.
    low: f64,
    high: f64,
}

impl Crossing {
    fn of(curve: &BTreeMap<u64, f64>) -> Self {
        let sizes: Vec<f64> = curve.keys().map(|&size| size as f64).collect();
        let fitted = non_decreasing(curve.values().copied());
        let at = |size| Self { size, low: size, high: size };
        let above = match fitted.iter().position(|&log| log > 0.0) {
            None => return at(f64::INFINITY),
            Some(0) => return at(0.0),
            Some(above) => above,
        };
        let [low, high] = [sizes[above - 1], sizes[above]];
        let share = fitted[above - 1] / (fitted[above - 1] - fitted[above]);
        let size = if low > 0.0 { low * (high / low).powf(share) } else { high * share };
        if high / low > WIDEST_STEP { Self { size, low, high } } else { at(size) }
    }
}

/// The nearest non-decreasing sequence by least squares: neighbours that fall are pooled into their mean.
fn non_decreasing(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut pools: Vec<(f64, usize)> = Vec::new();
    for value in values {
        let mut mean = value;
        let mut count = 1;
        while let Some((earlier, more)) = pools.pop_if(|(earlier, _)| *earlier > mean) {
            mean = (mean * count as f64 + earlier * more as f64) / (count + more) as f64;
            count += more;
        }
        pools.push((mean, count));
    }
    pools.into_iter().flat_map(|(mean, count)| std::iter::repeat_n(mean, count)).collect()
}

/// A whole size with two significant digits.
fn two_digits(size: f64, round: fn(f64) -> f64) -> u64 {
    let unit = 10u64.pow((size as u64).max(10).ilog10() - 1);
    (round(size / unit as f64) as u64 * unit).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Verdict;

    #[test]
    fn a_crossing_may_lie_just_above_an_empty_cache() {
        assert_eq!(crossing(&[(0, -1.0), (2, 1.0), (4, 2.0)].into()), 1.0);
    }

    /// A rival that takes the size, against a device that takes each round's time.
    fn course(sizes: &[u64], times: &[f64]) -> Course {
        let ratios = |size: u64| (0..).zip(times.iter().map(|time| size as f64 / time)).collect();
        of(&sizes.iter().map(|&size| (size, ratios(size))).collect())
    }

    fn of(speedups: &BTreeMap<u64, Rounds>) -> Course {
        let verdict =
            |by_round: &Rounds| estimate(by_round.values().copied())?.interval.map(Verdict::of);
        let verdicts: Vec<_> =
            speedups.iter().filter_map(|(&n, by_round)| Some((n, verdict(by_round)?))).collect();
        Course::of_rounds(&Crossover::find(&verdicts).expect("there are verdicts"), speedups)
    }

    const TIMES: [f64; 6] = [645.0, 700.0, 760.0, 780.0, 800.0, 971.0];

    #[test]
    fn the_estimate_is_the_rounds_median_and_the_range_is_rounded_outward() {
        let expected = Course::Overtakes { estimate: 770, low: Some(640), high: Some(980) };
        assert_eq!(course(&[256, 512, 1024, 2048], &TIMES), expected);
        let open = Course::Overtakes { estimate: 770, low: None, high: Some(980) };
        assert_eq!(course(&[680, 1024], &TIMES), open);
    }

    #[test]
    fn curves_that_do_not_cross_get_no_estimate() {
        assert_eq!(course(&[1024, 2048], &TIMES), Course::Ahead { from: 1024 });
        assert_eq!(course(&[256, 512, 660], &TIMES), Course::Never);
        assert_eq!(course(&[512, 750, 900], &TIMES), Course::Level { from: 750 });
        // Half of the rounds are ahead from the first size.
        assert_eq!(course(&[770, 1024], &TIMES), Course::Ahead { from: 1024 });
    }

    #[test]
    fn nothing_is_guessed_between_sizes_that_are_far_apart() {
        assert_eq!(course(&[16, 16_384], &TIMES), Course::Between { low: 16, high: 16_384 });
    }

    #[test]
    fn after_a_reversal_the_estimate_is_of_the_last_crossing() {
        let steady = |ratio: f64| (0..6).map(|round| (round, ratio)).collect();
        let speedups =
            [(1, 50.0), (2, 0.5), (4, 0.5), (8, 2.0)].map(|(n, ratio)| (n, steady(ratio)));
        assert_eq!(
            of(&speedups.into()),
            Course::Overtakes { estimate: 6, low: Some(5), high: Some(6) }
        );
    }

    #[test]
    fn rounds_that_were_spent_far_from_the_crossing_do_not_narrow_it() {
        let ratios =
            |size: u64| (0..).zip(TIMES.map(|time| size as f64 / time)).collect::<Rounds>();
        let mut speedups: BTreeMap<u64, Rounds> =
            [32, 64, 128, 256, 512, 1024].map(|n| (n, ratios(n))).into();
        let before = of(&speedups);
        speedups.extend(
            [40, 48].map(|n| (n, (6..15).map(|round| (round, n as f64 / 770.0)).collect())),
        );
        assert_eq!(of(&speedups), before);
    }

    #[test]
    fn a_dip_is_pooled_with_its_neighbours() {
        assert_eq!(
            non_decreasing([1.0, 4.0, 3.0, 2.0, 5.0].into_iter()),
            [1.0, 3.0, 3.0, 3.0, 5.0]
        );
    }
}
