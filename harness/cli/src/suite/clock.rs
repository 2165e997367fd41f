//! Sharing out a suite's minutes. Each run gets its share of what is left, so time that one does not
//! need goes to those after it.

use std::time::{Duration, Instant};

use overtake_measure::run::Deadline;

/// Kept back for the report: this share of the time, and at most `MOST_RESERVE`.
const RESERVE_SHARE: f64 = 0.1;
const MOST_RESERVE: Duration = Duration::from_secs(12);

/// A run may take this many times its share, before it gives up sizes that it has begun.
const OVERRUN: f64 = 1.3;

pub struct Clock {
    end: Instant,
    /// When measuring must end.
    last_call: Instant,
}

impl Clock {
    pub fn new(start: Instant, time: Duration) -> Self {
        let end = start + time;
        Self { end, last_call: end - time.mul_f64(RESERVE_SHARE).min(MOST_RESERVE) }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        now >= self.last_call
    }

    /// For a run that starts `now`, and has this `share` of the work that is left.
    pub fn deadline(&self, now: Instant, share: f64) -> Deadline {
        let left = self.last_call.saturating_duration_since(now);
        let after = |share: f64| now + left.mul_f64(share.min(1.0));
        Deadline { start: now, aim: after(share), limit: after(share * OVERRUN) }
    }

    pub fn time_left(&self) -> String {
        match self.end.saturating_duration_since(Instant::now()).as_secs() {
            seconds @ ..100 => format!("{seconds} s left"),
            seconds => format!("{} min left", (seconds + 30) / 60),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_gets_its_share_of_what_is_left_and_never_the_reports_time() {
        let start = Instant::now();
        let clock = Clock::new(start, Duration::from_secs(412));
        let ends = |now: u64, share| {
            let deadline = clock.deadline(start + Duration::from_secs(now), share);
            [deadline.aim, deadline.limit].map(|end| (end - start).as_secs_f64().round())
        };
        assert_eq!(ends(0, 0.25), [100.0, 130.0]);
        assert_eq!(ends(200, 0.5), [300.0, 330.0]);
        assert_eq!(ends(200, 1.0), [400.0, 400.0]);
        assert_eq!(
            [399, 400].map(|now| clock.is_over(start + Duration::from_secs(now))),
            [false, true]
        );
    }
}
