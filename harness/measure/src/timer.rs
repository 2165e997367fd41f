//! The second clock: a device's timer is measured against the host's before it is believed.

use overtake_array::Ticks;

use crate::Nanos;
use crate::record::Phases;

/// The shortest work that is timed. It dwarfs the jitter of a launch and a wait.
const SHORTEST: Nanos = Nanos(2_000_000);
const LARGEST_AMOUNT: u32 = 1 << 20;
const REPEATS: usize = 4;
const ATTEMPTS: usize = 3;

/// How far two estimates of the scale may differ, and how near 1 a scale is taken to be 1.
const AGREEMENT: f64 = 0.1;

/// Nanoseconds per tick, or `None` for a timer that does not follow the host's clock.
///
/// `fence` runs an amount of work, and returns the host's time around it and the device's ticks.
/// The scale is a slope between amounts, so the fixed cost of a launch drops out.
pub fn calibrate<E>(
    mut fence: impl FnMut(u32) -> Result<(Nanos, Option<u64>), E>,
) -> Result<Option<f64>, E> {
    if fence(1)?.1.is_none() {
        return Ok(None);
    }
    let launch = fence(1)?.0.min(fence(1)?.0);
    let mut amount = 1;
    while amount < LARGEST_AMOUNT && fence(amount)?.0 < launch + SHORTEST {
        amount *= 2;
    }
    for _ in 0..ATTEMPTS {
        let mut readings = Vec::new();
        for amount in [amount, 2 * amount, 4 * amount] {
            let mut pairs = Vec::new();
            for _ in 0..REPEATS {
                let (host, ticks) = fence(amount)?;
                pairs.extend(ticks.filter(|&t| t > 0).map(|ticks| (host.as_f64(), ticks as f64)));
            }
            // A delay only ever adds to the host's side.
            readings.extend(pairs.into_iter().min_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1))));
        }
        let [short, middle, long] = readings[..] else { return Ok(None) };
        let slope = |a: (f64, f64), b: (f64, f64)| (b.0 - a.0) / (b.1 - a.1);
        let scale = slope(short, long);
        if scale > 0.0 && (slope(short, middle) / slope(middle, long) - 1.0).abs() < AGREEMENT {
            return Ok(Some(if (scale - 1.0).abs() < AGREEMENT { 1.0 } else { scale }));
        }
        amount = LARGEST_AMOUNT.min(2 * amount);
    }
    Ok(None)
}

/// Splits one profiled call. `None` if a phase that had work reads zero, or if the phases add up
/// to more than the host saw. `moves` says whether bytes must cross a link, up and back.
pub(crate) fn reconcile(
    total: Nanos,
    ticks: Ticks,
    scale: f64,
    moves: [bool; 2],
) -> Option<Phases> {
    let [upload, kernel, readback] =
        [ticks.upload, ticks.kernel, ticks.readback].map(|t| Nanos::rounded(t as f64 * scale));
    let counted = upload + kernel + readback;
    let silent = (upload.0 == 0 && moves[0]) || kernel.0 == 0 || (readback.0 == 0 && moves[1]);
    (!silent && counted <= total).then(|| Phases {
        upload,
        kernel,
        readback,
        other: total - counted,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A device with a slow launch, whose work takes 10 µs a unit.
    fn scale(ticks: impl Fn(u64) -> Option<u64>) -> Option<f64> {
        let mut calls = 0;
        let fence = |amount| {
            calls += 1;
            let work = u64::from(amount) * 10_000;
            let stall = u64::from(calls % 5 == 0) * 900_000;
            Ok((Nanos(1_500_000 + work + stall), ticks(work)))
        };
        calibrate::<()>(fence).expect("the device does not fail")
    }

    #[test]
    fn the_scale_is_measured_and_not_assumed() {
        assert_eq!(scale(Some), Some(1.0));
        let apple = scale(|ns| Some(ns * 3 / 125)).expect("a steady timer");
        assert!((apple - 125.0 / 3.0).abs() < 0.01, "{apple}");
    }

    #[test]
    fn a_timer_that_does_not_follow_the_work_is_unavailable() {
        assert_eq!(scale(|_| None), None);
        assert_eq!(scale(|_| Some(0)), None);
        assert_eq!(scale(|_| Some(4000)), None);
        assert_eq!(scale(|ns| Some(ns.isqrt())), None);
    }

    #[test]
    fn phases_add_up_to_their_own_call_or_are_unavailable() {
        let split = |upload, kernel, readback| {
            reconcile(Nanos(100), Ticks { upload, kernel, readback }, 2.0, [true; 2])
        };
        assert_eq!(split(5, 20, 10).map(|p| (p.kernel, p.other)), Some((Nanos(40), Nanos(30))));
        assert_eq!(split(5, 0, 10), None);
        assert_eq!(split(0, 20, 10), None);
        assert_eq!(split(5, 40, 10), None);
        let in_place =
            reconcile(Nanos(100), Ticks { upload: 0, kernel: 9, readback: 0 }, 1.0, [false; 2]);
        assert_eq!(in_place.map(|p| p.other), Some(Nanos(91)));
    }
}
