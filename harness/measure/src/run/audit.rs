//! Holding a worker's times against the parent's clock. One block is too short to be sure by, since
//! a message can be held up, so a doubted one is followed by a longer one that is not recorded.

use std::time::Duration;

use overtake_array::Point;

use super::EngineRun;
use crate::shared::Staged;
use crate::worker::Account;
use crate::{MissingCell, MissingKind, Nanos};

/// What a block's messages may take before it is doubted, and before an audit fails.
const USUAL_SLACK: Duration = Duration::from_micros(300);
const AMPLE_SLACK: Duration = Duration::from_millis(5);

const AUDIT_TIME: Duration = Duration::from_millis(100);
const FEWEST_CALLS: usize = 2;
const MOST_CALLS: usize = 4096;

/// An engine fails only if every audit contradicts it.
const AUDITS: usize = 5;

impl EngineRun {
    /// After a block, while its session is open. An audit repeats the session's first call, whose
    /// time decides nothing. A cell that has passed one gets no other.
    pub(super) fn audit(&mut self, point: &Point, staged: &Staged) -> Result<(), MissingCell> {
        let mut account = self.worker.account();
        if !account.is_overstated() {
            if !account.is_understated(USUAL_SLACK) || !self.audited.insert(point.clone()) {
                return Ok(());
            }
            for _ in 0..AUDITS {
                let each = account.whole.saturating_sub(account.exercise) / account.calls.max(1);
                let calls = AUDIT_TIME.div_duration_f64(each) as usize;
                let first = staged.series(0, 1..=1, Duration::ZERO);
                let series = vec![first; calls.clamp(FEWEST_CALLS, MOST_CALLS)];
                account = self.worker.repeat(&staged.slots, &series, each * series.len() as u32)?;
                if !account.is_understated(AMPLE_SLACK) {
                    return Ok(());
                }
            }
        }
        let missing = contradiction(account);
        self.fault = Some(missing.clone());
        Err(missing)
    }
}

fn contradiction(account: Account) -> MissingCell {
    let (how, seen) = match account.is_overstated() {
        true => ("at most", account.whole),
        false => ("about", account.inside),
    };
    let each = Nanos::from(seen / account.calls.max(1));
    MissingKind::Failed.because(format!(
        "its times cannot be true: by bench's own clock, a call takes {how} {each}"
    ))
}
