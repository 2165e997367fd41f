//! How far an answer may be from the reference, in each precision.

use overtake_array::Precision;

/// A float that is further off than this share of its output's largest magnitude needs trials of
/// rounding to pass, even if it is within its own bound.
pub fn tolerance(precision: Precision) -> f64 {
    match precision {
        // Four units of a half's last place: the output is rounded, and so is each stage before it.
        Precision::F16 => 4e-3,
        // The reference is f64 too, and has as much rounding of its own.
        Precision::F64 => 1e-12,
        _ => 1e-5,
    }
}

/// A magnitude so large that underflow is within tolerance.
pub(super) fn least_scale(precision: Precision) -> f64 {
    // Devices may flush subnormal results, but no store of a half does.
    let lost = match precision {
        Precision::F16 => 2f64.powi(-24),
        Precision::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    2.0 * lost / tolerance(precision)
}
