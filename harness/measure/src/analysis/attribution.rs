//! Where a timed call's time goes. Its own clock gives only the whole, so other calls show the parts.

use overtake_array::Split;

use super::median;
use crate::Nanos;
use crate::record::Phases;

/// The phases, less `overlap`, add up to the call's median.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attribution {
    pub phases: Phases,
    /// The time that is hidden where a call's pieces are in flight together.
    pub overlap: Nanos,
    /// What split calls measured, before it was fitted to the call. Absent where the engine has none.
    pub measured: Option<Phases>,
}

impl Attribution {
    /// By the host's clock. Each part holds the launches and the wait, which are counted once.
    pub(super) fn of_split_calls(call: Nanos, calls: &[Split], overlaps: bool) -> Option<Self> {
        let part =
            |of: fn(&Split) -> u64| median(calls.iter().map(|c| of(c) as f64)).map(Nanos::rounded);
        let other = part(|call| call.launch)?;
        let measured = Phases {
            upload: part(|call| call.upload)? - other,
            kernel: part(|call| call.kernel)? - other,
            readback: part(|call| call.readback)? - other,
            other,
        };
        Some(Self { measured: Some(measured), ..Self::fitted(call, measured, overlaps) })
    }

    /// By the device's timer. Profiling inflates "other", so that is what the rest leave of the call.
    pub(super) fn of_profiled_call(call: Nanos, profiled: Phases, overlaps: bool) -> Self {
        let other = call - (profiled.total() - profiled.other);
        Self::fitted(call, Phases { other, ..profiled }, overlaps)
    }

    /// Only a call whose pieces overlap can take less than its parts. Any other difference is noise,
    /// or the cost of measuring them, and is shared out in proportion.
    fn fitted(call: Nanos, parts: Phases, overlaps: bool) -> Self {
        let total = parts.total();
        if overlaps && total > call {
            return Self { phases: parts, overlap: total - call, measured: None };
        }
        let factor = call.as_f64() / total.as_f64().max(1.0);
        let [upload, kernel, readback, _] =
            <[Nanos; 4]>::from(parts).map(|time| Nanos((time.as_f64() * factor) as u64));
        let other = call - (upload + kernel + readback);
        Self {
            phases: Phases { upload, kernel, readback, other },
            overlap: Nanos(0),
            measured: None,
        }
    }

    /// The least and the most that the call would take if its kernels were free. `launch` is the least
    /// that any call takes on the device.
    pub(super) fn without_kernels(&self, launch: Nanos) -> [Nanos; 2] {
        let Phases { upload, kernel, readback, other } = self.phases;
        let call = self.phases.total() - self.overlap;
        let serial = upload + readback + other;
        let ends = match self.measured {
            _ if self.overlap.0 > 0 => [upload.max(readback), serial.min(call)],
            // The rest of a call that is mostly kernels is lost in what profiling adds to those.
            None if kernel > serial => [upload + readback, call],
            _ => [serial; 2],
        };
        ends.map(|time| time.max(launch))
    }

    /// Whether the device's timer confirms the host's kernel time. It also counts what an empty
    /// kernel takes, and each launch's event adds about as much again.
    pub(super) fn agrees_with(&self, profiled: &Phases) -> Option<bool> {
        let Phases { kernel, other, .. } = self.measured?;
        let least = 0.75 * (kernel - other).as_f64();
        let most = 1.25 * (kernel + other + other).as_f64();
        Some((least..=most).contains(&profiled.kernel.as_f64()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(call: u64, parts: [u64; 4], overlaps: bool) -> Attribution {
        let stalled = parts.map(|part| 50 * part);
        let calls = [parts, stalled, parts].map(Split::from);
        Attribution::of_split_calls(Nanos(call), &calls, overlaps).expect("there are calls")
    }

    fn plain(attribution: Attribution) -> ([u64; 4], u64) {
        (<[Nanos; 4]>::from(attribution.phases).map(|time| time.0), attribution.overlap.0)
    }

    #[test]
    fn the_phases_less_the_overlap_are_the_call() {
        let parts = [70, 30, 20, 10];
        assert_eq!(plain(split(100, parts, false)), ([60, 20, 10, 10], 0));
        assert_eq!(plain(split(110, parts, true)), ([66, 22, 11, 11], 0));
        assert_eq!(plain(split(90, parts, false)), ([54, 18, 9, 9], 0));
        assert_eq!(plain(split(75, parts, true)), ([60, 20, 10, 10], 25));
        assert_eq!(split(90, parts, false).measured.map(|phases| phases.total()), Some(Nanos(100)));
        let profiled = [60, 10, 20, 110].map(Nanos).into();
        assert_eq!(
            plain(Attribution::of_profiled_call(Nanos(100), profiled, false)),
            ([60, 10, 20, 10], 0)
        );
    }

    #[test]
    fn a_free_kernel_still_has_to_be_launched() {
        let free = |attribution: Attribution, launch| {
            attribution.without_kernels(Nanos(launch)).map(|time| time.0)
        };
        assert_eq!(free(split(100, [70, 30, 20, 10], false), 10), [80, 80]);
        assert_eq!(free(split(75, [70, 30, 20, 10], true), 10), [60, 75]);
        let profiled = [1, 1010, 1, 40].map(Nanos).into();
        assert_eq!(
            free(Attribution::of_profiled_call(Nanos(1012), profiled, false), 10),
            [10, 1012]
        );
    }

    #[test]
    fn the_timer_must_confirm_the_kernel_time() {
        let attribution = split(1100, [60, 1010, 50, 10], false);
        let agrees = |kernel| attribution.agrees_with(&[0, kernel, 0, 0].map(Nanos).into());
        assert_eq!([24, 1015, 2000].map(agrees), [Some(false), Some(true), Some(false)]);
    }
}
