//! `--budget`: which points an engine can afford in each round, and how long a block may be.

use std::time::Duration;

use overtake_array::{Cost, Point, Program};

use super::block::Counts;
use crate::check::check_time;
use crate::{MissingCell, MissingKind, Nanos, stream};

/// A block stops taking calls after this much call time. The gate looks for smaller differences.
const BLOCK: Duration = Duration::from_millis(10);
const LONG_BLOCK: Duration = Duration::from_millis(20);

/// Bytes a second at which a call's arrays are drawn, copied and scanned, outside the clock.
pub(super) const HANDLING_RATE: f64 = 2e9;

/// Bytes a second at which a session takes in its residents.
pub(super) const BINDING_RATE: f64 = 4e9;

/// Operations a second that every engine is expected to beat.
const SLOWEST_RATE: f64 = 2e8;

/// Checking an engine's answers may take this many times its budget.
const CHECKING_SHARE: u32 = 4;

/// What a point asks of any engine's budget, beside the time of its calls.
#[derive(Default)]
pub(super) struct Load {
    cost: Cost,
    /// For a block of the fewest calls.
    checking: Duration,
}

impl Load {
    pub fn of(point: &Point, program: &Program) -> Self {
        Self {
            cost: stream::cost(point, program.cost()),
            checking: check_time(point, program).saturating_mul(Counts::FEWEST_TIMED as u32),
        }
    }
}

/// One engine's share of the budget for a round.
pub(super) struct TimeBudget {
    budget: Duration,
    rounds: u32,
    left: Duration,
    checking_left: Duration,
    /// The flag that a user can raise it with.
    flag: &'static str,
    /// The call time after which a block takes no more than its fewest calls.
    pub block_limit: Duration,
    /// Each point that was tried, with its operations and the least that a call takes.
    tried: Vec<(Point, u64, Duration)>,
}

impl TimeBudget {
    pub fn new(budget: Duration, rounds: u32, points: usize) -> Self {
        let left = budget / rounds;
        let block_limit = BLOCK.min(left / (4 * points as u32));
        let checking_left = left.saturating_mul(CHECKING_SHARE);
        Self {
            budget,
            rounds,
            left,
            checking_left,
            flag: "--budget",
            block_limit,
            tried: Vec::new(),
        }
    }

    pub fn raised_by(self, flag: &'static str) -> Self {
        Self { flag, ..self }
    }

    pub fn with_long_blocks(self) -> Self {
        Self { block_limit: LONG_BLOCK, ..self }
    }

    /// Refuses a point that is out of reach even if time grows no faster than by doubling. For one
    /// that a slow engine could not afford, gives the time after which a call may be cut off.
    pub fn allow_trial(
        &self,
        point: &Point,
        load: &Load,
        calls: usize,
    ) -> Result<Option<Duration>, MissingCell> {
        // Fewer operations are not enough: one query of a long index is slow for its count.
        let within = |other: &Point| other.iter().all(|(flag, size)| point.get(flag) >= Some(size));
        let smaller = self.tried.iter().rfind(|(other, ..)| within(other));
        let growth =
            |operations: u64| (load.cost.operations as f64 / operations.max(1) as f64).min(2.0);
        // A short call may be all overhead, which does not grow.
        let least = smaller.map_or(Duration::ZERO, |&(_, operations, time)| {
            if time > LONG_BLOCK { time.mul_f64(growth(operations)) } else { time }
        });
        self.afford(load, least, calls)?;
        let slowest = Duration::from_secs_f64(load.cost.operations as f64 / SLOWEST_RATE);
        Ok((slowest > self.left).then_some(self.left))
    }

    /// Spends a block of at least `calls` that take `time` each.
    pub fn spend(
        &mut self,
        point: &Point,
        load: &Load,
        time: Duration,
        calls: usize,
    ) -> Result<(), MissingCell> {
        self.note(point, load, time);
        self.left -= self.afford(load, time, calls)?;
        self.checking_left -= load.checking;
        Ok(())
    }

    /// Learns that a call at `point` takes at least `time`.
    pub fn note(&mut self, point: &Point, load: &Load, time: Duration) {
        self.tried.push((point.clone(), load.cost.operations, time));
    }

    /// The missing cell for a call that was cut off.
    pub fn overrun(&self) -> MissingCell {
        MissingKind::OverBudget.because(format!(
            "one call took longer than a round's share of the {} budget; raise {}",
            Nanos::from(self.budget),
            self.flag
        ))
    }

    /// What a round's block would cost, if that much is left.
    pub fn afford(
        &self,
        load: &Load,
        time: Duration,
        calls: usize,
    ) -> Result<Duration, MissingCell> {
        let handling = (load.cost.fresh_bytes + load.cost.output_bytes) as f64 / HANDLING_RATE;
        let fewest = (time + Duration::from_secs_f64(handling)).saturating_mul(calls as u32);
        // A block of one call does not grow.
        let most = if calls > 1 { Counts::MOST_TIMED as u32 } else { 1 };
        let needed = fewest.max(self.block_limit.min(time.saturating_mul(most)));
        let needed =
            needed + Duration::from_secs_f64(load.cost.resident_bytes as f64 / BINDING_RATE);
        if needed <= self.left {
            return self.afford_checking(load).map(|()| needed);
        }
        let [needed, left] =
            [needed, self.left].map(|t| Nanos::from(t.saturating_mul(self.rounds)));
        Err(MissingKind::OverBudget.because(format!(
            "it needs at least {needed}, and {left} of the {} budget is left; raise {}",
            Nanos::from(self.budget),
            self.flag
        )))
    }

    fn afford_checking(&self, load: &Load) -> Result<(), MissingCell> {
        let needed = load.checking;
        if needed <= self.checking_left {
            return Ok(());
        }
        let [needed, left] =
            [needed, self.checking_left].map(|t| Nanos::from(t.saturating_mul(self.rounds)));
        Err(MissingKind::OverBudget.because(format!(
            "checking its answers needs about {needed}, and {left} is left for that; raise {}",
            self.flag
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_points_that_are_kept_fit_the_budget_together() {
        let mut budget = TimeBudget::new(Duration::from_secs(6), 6, 10);
        let mut tried = Vec::new();
        for size in (0..10).map(|power| 1 << power) {
            let mut load = Load::default();
            load.cost.operations = size * 1_000_000;
            let point = Point::default().with(Point::BATCH, size);
            if budget.allow_trial(&point, &load, 4).is_ok() {
                tried.push((
                    size,
                    budget.spend(&point, &load, Duration::from_millis(size), 4).is_ok(),
                ));
            }
        }
        // A round has 1 s. Sizes up to 64 take 0.52 s of it, and four calls at 128 another 0.51 s.
        assert_eq!(tried, [1, 2, 4, 8, 16, 32, 64].map(|size| (size, true)));
    }

    #[test]
    fn a_slow_point_rules_out_only_those_that_are_larger_in_every_size() {
        let mut budget = TimeBudget::new(Duration::from_secs(6), 6, 10);
        let load = Load::default();
        let at = |docs, batch| Point::from_iter([("docs", docs), ("batch", batch)]);
        budget.note(&at(1000, 1), &load, Duration::from_millis(15));
        budget.left = Duration::from_millis(50);
        assert!(budget.allow_trial(&at(1000, 2), &load, 4).is_err());
        assert!(budget.allow_trial(&at(10, 256), &load, 4).is_ok());
    }
}
