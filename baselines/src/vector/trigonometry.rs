//! Sine, cosine and arctangent. In f32 they have no branch and call no library, so that their loops
//! vectorise.

/// Up to this angle, f64 holds π closely enough to take whole turns away.
pub const REACH: f64 = 1e6;

pub mod double {
    pub use libm::{atan, cos, sin};
}

pub mod single {
    use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2};
    use std::f64::consts::{FRAC_1_PI, PI};

    /// Adding it leaves a whole number in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

    /// Taylor's series after its first term: the factors of x³, x⁵ and so on.
    const SINE: [f32; 6] =
        [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -2.505_211e-8, 1.605_904_4e-10];
    const ARCTANGENT: [f32; 7] =
        [-1.0 / 3.0, 1.0 / 5.0, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0, 1.0 / 13.0, -1.0 / 15.0];

    #[inline(always)]
    fn odd_series<const N: usize>(factors: [f32; N], x: f32) -> f32 {
        let square = x * x;
        x * (1.0 + factors.iter().rfold(0.0, |sum, factor| square * (factor + sum)))
    }

    /// sin(x + nπ) is ±sin x, so the series needs no angle beyond a quarter turn.
    #[inline(always)]
    fn sine(angle: f64) -> f32 {
        let half_turns = angle * FRAC_1_PI + ROUNDER;
        let rest = (angle - (half_turns - ROUNDER) * PI) as f32;
        let sign = (half_turns.to_bits() as u32) << 31;
        f32::from_bits(odd_series(SINE, rest).to_bits() ^ sign).clamp(-1.0, 1.0)
    }

    #[inline(always)]
    pub fn sin(x: f32) -> f32 {
        sine(x.into())
    }

    #[inline(always)]
    pub fn cos(x: f32) -> f32 {
        sine(f64::from(x) + PI / 2.0)
    }

    /// Measured from the nearest of 0, π/4 and π/2, the angle's tangent is at most √2 − 1.
    #[inline(always)]
    pub fn atan(x: f32) -> f32 {
        let size = x.abs();
        let (from, rise, run) = match size {
            _ if size > SQRT_2 + 1.0 => (FRAC_PI_2, -1.0, size),
            _ if size > SQRT_2 - 1.0 => (FRAC_PI_4, size - 1.0, size + 1.0),
            _ => (0.0, size, 1.0),
        };
        (from + odd_series(ARCTANGENT, rise / run)).copysign(x)
    }
}

#[cfg(test)]
mod tests {
    use super::{REACH, double, single};

    #[test]
    fn each_is_within_a_few_units_of_the_last_place() {
        let near_zero = (0..100).flat_map(|n| [0.7f32.powi(n), -(0.7f32.powi(n))]);
        let far = (-1000..=1000).map(|n| n as f32 * REACH as f32 / 1000.3);
        for x in (-400_000..400_000).map(|n| n as f32 / 2e4).chain(near_zero).chain(far) {
            let ours = [single::sin, single::cos, single::atan].map(|function| function(x));
            let exact = [double::sin, double::cos, double::atan].map(|function| function(x.into()));
            let of_reduction = 1e-15 * f64::from(x.abs());
            for (ours, exact) in ours.into_iter().zip(exact) {
                let error = (f64::from(ours) - exact).abs();
                assert!(error <= 3e-7 * exact.abs() + of_reduction, "{x}: {ours}, not {exact}");
            }
        }
        assert_eq!(single::atan(f32::NEG_INFINITY), -std::f32::consts::FRAC_PI_2);
        assert!([single::sin, single::cos, single::atan].iter().all(|f| f(f32::NAN).is_nan()));
    }
}
