//! A profiled call's events, as the time that each phase kept the device busy.

use std::ops::Range;

use overtake_array::Ticks;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Upload,
    Kernel,
    Readback,
}

impl Phase {
    pub const ALL: [Self; 3] = [Self::Upload, Self::Kernel, Self::Readback];
}

/// Every command counts, and ticks in which several ran count once. `None` if any event is
/// unreadable: a partial sum would pass for a fast one.
pub(crate) fn total(events: impl Iterator<Item = (Phase, Option<Range<u64>>)>) -> Option<Ticks> {
    let mut events: Vec<_> =
        events.map(|(phase, span)| Some((phase, span?))).collect::<Option<_>>()?;
    events.sort_by_key(|(_, span)| span.start);
    let [upload, kernel, readback] = Phase::ALL.map(|phase| {
        let mut busy = 0;
        let mut reached = 0;
        for (_, span) in events.iter().filter(|(of_event, _)| *of_event == phase) {
            busy += span.end.saturating_sub(span.start.max(reached));
            reached = reached.max(span.end);
        }
        busy
    });
    Some(Ticks { upload, kernel, readback })
}

#[cfg(test)]
mod tests {
    use super::Phase::{Kernel, Readback, Upload};
    use super::*;

    #[test]
    fn every_launch_counts_and_no_tick_twice() {
        let events = [
            (Upload, 1..2),
            (Kernel, 50..250),
            (Kernel, 10..20),
            (Kernel, 60..70),
            (Kernel, 200..255),
            (Readback, 300..303),
        ];
        let mut events = events.map(|(phase, span)| (phase, Some(span)));
        assert_eq!(
            total(events.iter().cloned()),
            Some(Ticks { upload: 1, kernel: 215, readback: 3 })
        );
        events[1].1 = None;
        assert_eq!(total(events.into_iter()), None);
    }
}
