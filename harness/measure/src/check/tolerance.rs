//! How far an answer may be from the reference, in each precision.

use overtake_array::Precision;

/// Floats match within this share of their output's scale.
pub fn tolerance(precision: Precision) -> f64 {
    match precision {
        // Four units of a half's last place: the output is rounded, and so is each stage before it.
        Precision::F16 => 4e-3,
        // The reference is f64 too, and has as much rounding of its own.
        Precision::F64 => 1e-12,
        _ => 1e-5,
    }
}

/// The largest finite magnitude, and at least so large that underflow is within tolerance.
pub(super) fn scale(precision: Precision, values: impl Iterator<Item = f64>) -> f64 {
    // Devices may flush subnormal results, but no store of a half does.
    let lost = match precision {
        Precision::F16 => 2f64.powi(-24),
        Precision::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    let floor = 2.0 * lost / tolerance(precision);
    values.filter(|x| x.is_finite()).fold(floor, |scale, x| scale.max(x.abs()))
}
