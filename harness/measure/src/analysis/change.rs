//! Whether one cell got slower, by tests on its rounds' medians that one stalled round cannot sway.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::median;

/// Beyond this many values, the normal approximation stands in for counting every arrangement.
const MOST_EXACT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// The new time over the base's: the estimate that belongs to the test (Hodges and Lehmann's).
    pub ratio: f64,
    /// The chance of so slow an outcome if nothing changed.
    pub p: f64,
    /// The `p` of the slowest outcome that this many rounds could have.
    pub least_p: f64,
}

impl Change {
    /// Wilcoxon's signed-rank test, on (base, new) times that were measured in turn.
    pub fn paired(pairs: &[(f64, f64)]) -> Option<Self> {
        let logs: Vec<f64> = pairs.iter().map(|(base, new)| (new / base).ln()).collect();
        let means = (0..logs.len()).flat_map(|i| (i..logs.len()).map(move |j| (i, j)));
        let ratio = median(means.map(|(i, j)| logs[i].midpoint(logs[j])))?.exp();
        let moved: Vec<f64> = logs.into_iter().filter(|&log| log != 0.0).collect();
        let ranks = doubled_ranks(&moved.iter().map(|log| log.abs()).collect::<Vec<_>>());
        let slower = ranks.iter().zip(&moved).filter(|(_, log)| **log > 0.0);
        let p = any_subset(&ranks, slower.map(|(rank, _)| rank).sum());
        Some(Self { ratio, p, least_p: 0.5f64.powi(pairs.len() as i32) })
    }

    /// Wilcoxon's rank-sum test, on separate runs. All the rounds of a run share that day's
    /// conditions, so `p` is of being slower by more than the factor `margin`.
    pub fn separate(base: &[f64], new: &[f64], margin: f64) -> Option<Self> {
        let ratio = median(new.iter().flat_map(|new| base.iter().map(move |base| new / base)))?;
        let all: Vec<f64> = new.iter().copied().chain(base.iter().map(|t| t * margin)).collect();
        let ranks = doubled_ranks(&all);
        let p = subset_of(new.len(), &ranks, ranks[..new.len()].iter().sum());
        let least_p = (1..=new.len()).map(|i| i as f64 / (base.len() + i) as f64).product();
        Some(Self { ratio, p, least_p })
    }
}

/// Yuen's test on trimmed means, of separate runs: the chance of so slow an outcome if the new time
/// were the base's times `margin`. Ranks cannot tell a doubled time from a slightly longer one, so
/// among hundreds of cells one stalled round of the base would hide any slowdown from them.
pub(super) fn trimmed_p(base: &[f64], new: &[f64], margin: f64) -> Option<f64> {
    let base = Trimmed::of(base)?;
    let new = Trimmed::of(new)?;
    let excess = new.mean - base.mean - margin.ln();
    let variance = base.variance + new.variance;
    if variance == 0.0 {
        return Some(if excess > 0.0 { 0.0 } else { 1.0 });
    }
    let spread = |side: &Trimmed| side.variance.powi(2) / (side.kept - 1.0);
    let freedom = variance.powi(2) / (spread(&base) + spread(&new));
    Some(StudentsT::new(0.0, variance.sqrt(), freedom).ok()?.sf(excess))
}

/// The mean of the times' logarithms, without the fastest fifth and the slowest fifth.
struct Trimmed {
    mean: f64,
    /// Of the mean.
    variance: f64,
    kept: f64,
}

impl Trimmed {
    /// `None` if there are too few to trim one.
    fn of(times: &[f64]) -> Option<Self> {
        let cut = Some(times.len() / 5).filter(|&cut| cut > 0)?;
        let mut logs: Vec<f64> = times.iter().map(|time| time.ln()).collect();
        logs.sort_by(f64::total_cmp);
        let middle = &logs[cut..logs.len() - cut];
        let kept = middle.len() as f64;
        let winsorized = || logs.iter().map(|log| log.clamp(middle[0], middle[middle.len() - 1]));
        let centre = winsorized().sum::<f64>() / logs.len() as f64;
        let squares: f64 = winsorized().map(|log| (log - centre).powi(2)).sum();
        let mean = middle.iter().sum::<f64>() / kept;
        Some(Self { mean, variance: squares / (kept * (kept - 1.0)), kept })
    }
}

/// Holm's correction. Acting on those that come out at or below some level makes any false alarm
/// in the whole family no likelier than that level.
pub fn holm(p: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p.len()).collect();
    order.sort_by(|&a, &b| p[a].total_cmp(&p[b]));
    let mut adjusted = vec![1.0; p.len()];
    let mut highest = 0f64;
    for (done, index) in order.into_iter().enumerate() {
        highest = highest.max(p[index] * (p.len() - done) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

/// Equal values share the mean of their ranks, which is whole once doubled.
fn doubled_ranks(values: &[f64]) -> Vec<usize> {
    let rank = |value: &f64| {
        let below = values.iter().filter(|other| *other < value).count();
        2 * below + values.iter().filter(|other| *other == value).count() + 1
    };
    values.iter().map(rank).collect()
}

/// The chance that `ranks`, each taken or left on the toss of a coin, add up to at least `sum`.
fn any_subset(ranks: &[usize], sum: usize) -> f64 {
    let total: usize = ranks.iter().sum();
    if ranks.len() > MOST_EXACT {
        let variance = ranks.iter().map(|&rank| (rank * rank) as f64 / 4.0).sum();
        return normal_tail(sum, total as f64 / 2.0, variance);
    }
    let mut ways = vec![0.0; total + 1];
    ways[0] = 1.0;
    for &rank in ranks {
        (rank..=total).rev().for_each(|reached| ways[reached] += ways[reached - rank]);
    }
    tail(&ways, sum)
}

/// The chance that `size` of the `ranks`, drawn at random, add up to at least `sum`.
fn subset_of(size: usize, ranks: &[usize], sum: usize) -> f64 {
    let total = ranks.iter().sum::<usize>();
    let count = ranks.len() as f64;
    if ranks.len() > MOST_EXACT {
        let mean = total as f64 / count;
        let size = size as f64;
        let squares: f64 = ranks.iter().map(|&rank| (rank as f64 - mean).powi(2)).sum();
        let variance = squares * size * (count - size) / (count * (count - 1.0));
        return normal_tail(sum, size * mean, variance);
    }
    let mut ways = vec![vec![0.0; total + 1]; size + 1];
    ways[0][0] = 1.0;
    for &rank in ranks {
        for taken in (1..=size).rev() {
            for reached in rank..=total {
                ways[taken][reached] += ways[taken - 1][reached - rank];
            }
        }
    }
    tail(&ways[size], sum)
}

fn tail(ways: &[f64], from: usize) -> f64 {
    ways[from..].iter().sum::<f64>() / ways.iter().sum::<f64>()
}

/// Doubled ranks move in steps of 2, so half a step is 1.
fn normal_tail(sum: usize, mean: f64, variance: f64) -> f64 {
    Normal::new(mean, variance.sqrt()).map_or(1.0, |normal| normal.sf(sum as f64 - 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_near(found: Option<f64>, expected: f64, share: f64) {
        assert!(found.is_some_and(|x| (x / expected - 1.0).abs() <= share), "{found:?} {expected}");
    }

    fn paired(logs: impl IntoIterator<Item = f64>) -> Option<Change> {
        Change::paired(&logs.into_iter().map(|log| (1.0, log.exp())).collect::<Vec<_>>())
    }

    #[test]
    fn six_pairs_reach_one_in_64_and_no_less() {
        let slower = paired([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]);
        assert_eq!(slower.map(|c| (c.p, c.least_p)), Some((1.0 / 64.0, 1.0 / 64.0)));
        assert_near(slower.map(|c| c.ratio), 0.35f64.exp(), 1e-12);
        // Only {}, {1} and {2} make a sum of faster ranks that is at most 2.
        assert_eq!(paired([0.1, -0.2, 0.3, 0.4, 0.5, 0.6]).map(|c| c.p), Some(3.0 / 64.0));
        assert_eq!(paired([0.1; 6]).map(|c| c.p), Some(1.0 / 64.0));
        assert_eq!(paired([0.0; 6]).map(|c| (c.ratio, c.p)), Some((1.0, 1.0)));
        assert_eq!(paired([]), None);
    }

    #[test]
    fn separate_runs_must_differ_by_more_than_the_margin() {
        let base = [100.0, 101.0, 102.0, 103.0, 104.0, 105.0];
        let p = |margin| Change::separate(&base, &base.map(|t| t * 1.2), margin).map(|c| c.p);
        assert_near(p(1.1), 1.0 / 924.0, 1e-12);
        assert_eq!(p(1.3), Some(1.0));
        let change = Change::separate(&base, &base[..3], 1.0);
        assert_near(change.map(|c| c.least_p), 1.0 / 84.0, 1e-12);
    }

    /// The expected values are SciPy's, from `wilcoxon` and `mannwhitneyu`.
    #[test]
    fn many_rounds_give_the_textbooks_values() {
        let noise = |n: u32, shift: f64| (1..=n).map(move |i| f64::from(i).sin() + shift);
        assert_near(paired(noise(30, 0.2)).map(|c| c.p), 0.054716029, 1e-6);
        assert_near(paired(noise(100, 0.2)).map(|c| c.p), 0.0027770293, 1e-6);
        let separate = |n| {
            let [base, new] = [3.0, 3.3].map(|shift| noise(n, shift).collect::<Vec<_>>());
            Change::separate(&base, &new[2..], 1.0).map(|c| c.p)
        };
        assert_near(separate(20), 0.14480118, 1e-6);
        assert_near(separate(50), 0.021965595, 1e-6);
    }

    /// The expected value is SciPy's, from `ttest_ind` with `trim=0.2`.
    #[test]
    fn trimmed_means_pass_over_a_stalled_round() {
        let base = [100.0, 104.0, 97.0, 900.0, 101.0, 99.0, 103.0, 98.0];
        let new = [131.0, 127.0, 140.0, 135.0, 129.0, 133.0, 138.0, 126.0];
        assert_near(trimmed_p(&base, &new, 1.2), 0.00091427134, 1e-6);
        assert_eq!(trimmed_p(&base[..4], &new, 1.2), None);
    }

    #[test]
    fn holm_steps_down() {
        assert_eq!(holm(&[0.25, 0.0625, 0.078125, 0.75]), [0.5, 0.25, 0.25, 0.75]);
    }
}
