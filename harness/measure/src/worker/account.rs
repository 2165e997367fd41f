//! A block by the parent's clock, beside what the worker says of it.

use std::time::Duration;

use crate::Nanos;
use overtake_worker::protocol::{Call, Series, Slots};

/// The most that is believed of a worker's time outside its calls: for a block, for each call, and
/// for the bytes that it copies. A driver on a Mac takes a millisecond to poison a buffer.
const BLOCK_ALLOWANCE: Duration = Duration::from_millis(20);
const CALL_ALLOWANCE: Duration = Duration::from_millis(2);
const SLOWEST_COPY_RATE: f64 = 1e8;

/// Calls may take this many times as long as they are said to, and so much more each.
const LEEWAY: f64 = 1.5;
const CALL_LEEWAY: Duration = Duration::from_micros(5);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Account {
    pub calls: u32,
    /// The calls' own times, added up.
    pub claimed: Duration,
    /// From the request to the reply.
    pub whole: Duration,
    /// The other work that was asked for.
    pub exercise: Duration,
    /// What is left of the whole for the calls.
    pub inside: Duration,
}

/// What a block's request allows a worker to spend outside its calls.
pub(super) struct Chores<'a> {
    pub slots: &'a Slots,
    pub exercise: Duration,
    pub series: &'a [Series],
    /// What each series begins by resetting.
    pub state_bytes: u64,
}

impl Account {
    pub(super) fn new(
        chores: &Chores<'_>,
        calls: &[Vec<Call>],
        outside: Option<Nanos>,
        whole: Duration,
    ) -> Self {
        let times = || calls.iter().flatten().map(|call| Duration::from(call.ns));
        let count = times().count() as u32;
        let bytes = f64::from(count) * chores.slots.stride as f64
            + chores.series.len() as f64 * chores.state_bytes as f64;
        let most = BLOCK_ALLOWANCE
            + 2 * chores.exercise
            + CALL_ALLOWANCE * count
            + Duration::from_secs_f64(bytes / SLOWEST_COPY_RATE);
        let outside = outside.map_or(most, |declared| most.min(declared.into()));
        let claimed = times().fold(Duration::ZERO, Duration::saturating_add);
        let inside = whole.saturating_sub(outside);
        Self { calls: count, claimed, whole, exercise: chores.exercise, inside }
    }

    /// Whether the calls took clearly longer than was said, where messages may take `slack`.
    pub fn is_understated(&self, slack: Duration) -> bool {
        let unexplained = self.inside.saturating_sub(CALL_LEEWAY * self.calls + slack);
        unexplained.div_f64(LEEWAY) > self.claimed
    }

    /// Whether they are said to have taken longer than the whole block did.
    pub fn is_overstated(&self) -> bool {
        self.claimed > self.whole.mul_f64(1.05)
    }
}
