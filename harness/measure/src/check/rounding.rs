//! The rounding rule. Where a format itself cannot hold the tolerance, as after cancellation or steps
//! that amplify, a row passes if it is no further off than rounding alone can move the reference. So
//! does a row that matches a rounded reference, as when a router's near tie falls the other way. That
//! alone excuses integers, which must match it exactly.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use overtake_array::{DType, SplitMix64};
use overtake_baselines::{Reference, Tensor};

use super::compare::{Basis, distance};
use super::tolerance;
use crate::Gap;
use crate::GapKind::Refused;

/// A row may be this many times as far off as the randomly rounded reference that strays most.
const MARGIN: f64 = 2.0;

/// Straying alone excuses no error above this many times the tolerance.
const WIDEST: f64 = 1e3;

/// Trials stop at the first that excuses the row. A cheap row gets more before it is condemned,
/// since among the many that a run checks, some are unlucky in a few.
const TRIALS: (u64, u64) = (4, 256);
const TRIAL_OPERATIONS: u64 = 1 << 29;

/// One row of one output, which is `off` the reference where the output has this `scale`.
pub(super) struct Stray<'a> {
    pub basis: Basis,
    pub bytes: &'a [u8],
    pub off: f64,
    pub scale: f64,
}

pub(super) enum Ruling {
    Excused,
    /// Rounding alone can explain the error, which is too large to excuse.
    Lost,
    Wrong,
}

pub(super) fn rule(
    reference: &Reference<'_>,
    inputs: &[&[u8]],
    row: &Stray<'_>,
) -> Result<Ruling, Gap> {
    let (precision, wanted) = (reference.program().precision(), [row.basis.value]);
    let affordable = TRIAL_OPERATIONS / reference.program().cost().operations.max(1);
    let exact = reference.evaluate(inputs, &wanted, &|x| x);
    let unfit = format!("a number that {precision} cannot hold; scale them down");
    let refusal = |what: &str| Err(Refused.because(format!("these inputs lead to {what}")));
    if holds(&exact[0], f64::is_nan) {
        return refusal("NaN, which no check can confirm; give others with --inputs");
    }
    let (overflows, mut ruling) = (AtomicBool::new(false), Ruling::Wrong);
    for trial in 0..affordable.clamp(TRIALS.0, TRIALS.1) {
        let seed = SplitMix64::new(trial).next_u64();
        let round = |dtype: DType, x: f64| {
            // A mask is infinite by design, and so may be the side of a select that is not taken.
            if x.is_finite() && x.abs() > dtype.largest() {
                overflows.store(true, Relaxed);
            }
            jolted(dtype, x, SplitMix64::new(seed ^ x.to_bits()).uniform() - 0.5)
        };
        let (stored, wide) = (precision.stored(), precision.wide());
        let store = |x| round(stored, x);
        let store = (stored != wide).then_some::<&dyn Fn(f64) -> f64>(&store);
        let rounded = reference.evaluate_storing(inputs, &wanted, &|x| round(wide, x), store);
        if holds(&rounded[0], |x| x.is_nan() || x.abs() > stored.largest()) {
            return refusal(&unfit);
        }
        let misses = row.basis.misses(&rounded[0], row.bytes, usize::MAX);
        let allowed = tolerance(precision) * row.scale;
        let strays = match (&exact[0], &rounded[0]) {
            (Tensor::Floats(exact), Tensor::Floats(rounded)) => {
                exact.iter().zip(rounded).any(|(&a, &b)| row.off <= MARGIN * distance(a, b))
            }
            _ => false,
        };
        if misses[0].distance <= allowed || row.off <= WIDEST * allowed && strays {
            return Ok(Ruling::Excused);
        }
        if strays {
            ruling = Ruling::Lost;
        }
    }
    if overflows.into_inner() { refusal(&unfit) } else { Ok(ruling) }
}

fn holds(tensor: &Tensor, is_such: impl Fn(f64) -> bool) -> bool {
    matches!(tensor, Tensor::Floats(floats) if floats.iter().any(|&x| is_such(x)))
}

/// `x` with the error of one rounding to `dtype`, in proportion to a `luck` within ±½.
fn jolted(dtype: DType, x: f64, luck: f64) -> f64 {
    let (digits, is_exact) = match dtype {
        DType::Half => (10, x.to_bits().trailing_zeros() >= 52 - 10),
        DType::Float => (23, f64::from(x as f32) == x),
        // It has been rounded already, and can only move by a whole unit.
        _ => (51, x.fract() == 0.0),
    };
    if is_exact { x } else { x + x * luck / (1u64 << digits) as f64 }
}
