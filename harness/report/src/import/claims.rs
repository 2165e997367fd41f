//! Whether an imported row's speed-ups and verdicts agree with the times beside them.

use overtake_measure::analysis::Verdict;
use overtake_measure::{BLAS, NDARRAY, Nanos};

use crate::result_table::Line;

/// Published times are rounded, and a speed-up may be a median over rounds, so it may differ from
/// the ratio of the two times by this factor.
const LEEWAY: f64 = 1.25;

/// Without an interval, a tie is believed up to this factor.
const WIDEST_TIE: f64 = 2.0;

/// What a row says of itself against one rival.
struct Claim<'a> {
    /// How its columns' names start.
    prefix: &'a str,
    rival: &'a str,
    speedup: Option<f64>,
    interval: Option<(f64, f64)>,
    verdict: Option<Verdict>,
}

/// `time` gives an engine's time at the line's point.
pub(super) fn contradiction(line: &Line, time: impl Fn(&str) -> Option<Nanos>) -> Option<String> {
    let main = Claim {
        prefix: "",
        rival: BLAS,
        speedup: line.speedup,
        interval: line.speedup_interval,
        verdict: line.verdict,
    };
    let others = [("library_", &line.library), ("fastest_", &line.fastest)];
    let others = others.into_iter().filter_map(|(prefix, versus)| {
        let versus = versus.as_ref()?;
        Some(Claim {
            prefix,
            rival: if versus.engine == "library" { NDARRAY } else { &versus.engine },
            speedup: Some(versus.speedup),
            interval: versus.interval,
            verdict: versus.verdict,
        })
    });
    [main].into_iter().chain(others).find_map(|claim| {
        let times = time(claim.rival).zip(line.median_ns);
        claim.contradiction(times.map(|(rival, device_time)| rival.as_f64() / device_time.as_f64()))
    })
}

impl Claim<'_> {
    /// `ratio` is the rival's time over the row's.
    fn contradiction(&self, ratio: Option<f64>) -> Option<String> {
        let Self { prefix, rival, .. } = self;
        if let Some((speedup, ratio)) = self.speedup.zip(ratio) {
            let (low, high) = self.interval.unwrap_or((speedup, speedup));
            let rounding = rounding(speedup);
            if ratio < (low - rounding) / LEEWAY || ratio > (high + rounding) * LEEWAY {
                return Some(format!(
                    "{prefix}speedup is {speedup}, but {rival}'s time over this one is {ratio:.3}"
                ));
            }
        }
        let figure = if self.interval.is_some() { self.speedup } else { ratio.or(self.speedup) }?;
        let is_tied = match self.interval {
            Some((low, high)) => low <= LEEWAY && high >= 1.0 / LEEWAY,
            None => (1.0 / WIDEST_TIE..=WIDEST_TIE).contains(&figure),
        };
        let verdict = match self.verdict? {
            Verdict::Gpu if figure < 1.0 => "gpu",
            Verdict::Cpu if figure > 1.0 => "cpu",
            Verdict::Tie if !is_tied => "tie",
            _ => return None,
        };
        Some(format!("{prefix}verdict is {verdict}, but the speed-up over {rival} is {figure:.3}"))
    }
}

/// Half a unit of a figure's last decimal, of which it has at least one.
fn rounding(figure: f64) -> f64 {
    let text = figure.to_string();
    let decimals = text.split_once('.').map_or(1, |(_, decimals)| decimals.len());
    0.5 * 0.1f64.powi(decimals as i32)
}
