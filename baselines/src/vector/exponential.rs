//! e^x and what is built on it. They have no branch and call no library, so that the loops around
//! them vectorise.

use super::simd::Vector;

macro_rules! exponentials {
    ($name:ident, $real:ident, $signed:ty, $series:expr, $smallest:literal, $saturated:literal) => {
        pub mod $name {
            /// Below this, e^x leaves the normal floats. Subnormal arithmetic is many times slower.
            const SMALLEST: $real = $smallest;

            const FRACTION: u32 = $real::MANTISSA_DIGITS - 1;

            /// Splits `x` as n·ln 2 + r with |r| ≤ ln 2 / 2, and returns n and e^r − 1.
            #[inline(always)]
            fn reduced(x: $real) -> ($signed, $real) {
                // Adding this rounds to an integer, which then stands in the low bits.
                const ROUNDER: $real = (3u64 << (FRACTION - 1)) as $real;
                // ln 2 in two parts; the first is short enough that n times it is exact.
                const LN2_HIGH: $real = 355.0 / 512.0;
                const LN2_LOW: $real = -2.121_944_400_546_905_8e-4_f64 as $real;
                let shifted = x * std::$real::consts::LOG2_E + ROUNDER;
                let n = shifted - ROUNDER;
                let whole =
                    (shifted.to_bits() as $signed).wrapping_sub(ROUNDER.to_bits() as $signed);
                (whole, $series(x - n * LN2_HIGH - n * LN2_LOW))
            }

            #[inline(always)]
            fn power_of_two(n: $signed) -> $real {
                $real::from_bits((n.wrapping_add($real::MAX_EXP as $signed - 1) << FRACTION) as _)
            }

            #[inline(always)]
            pub fn exp(x: $real) -> $real {
                let (n, series) = reduced(x.clamp(SMALLEST, 2.0 - SMALLEST));
                // In two factors, since the whole power would overflow where the result need not.
                let result =
                    (1.0 + series) * power_of_two(n >> 1) * power_of_two(n.wrapping_sub(n >> 1));
                if x < SMALLEST { 0.0 } else { result }
            }

            #[inline(always)]
            pub fn sigmoid(x: $real) -> $real {
                let (n, series) = reduced((-x).clamp(-3.0 * $saturated, -SMALLEST));
                let result = 1.0 / (1.0 + (1.0 + series) * power_of_two(n));
                if x < SMALLEST { 0.0 } else { result }
            }

            /// From e^2x − 1, which stays accurate near zero.
            #[inline(always)]
            pub fn tanh(x: $real) -> $real {
                let (n, series) = reduced(2.0 * x.clamp(-$saturated, $saturated));
                let grown = series * power_of_two(n) + (power_of_two(n) - 1.0);
                grown / (grown + 2.0)
            }
        }
    };
}

exponentials!(single, f32, i32, super::short_series, -87.0, 10.0);
exponentials!(double, f64, i64, super::long_series, -708.0, 20.0);

/// The same as [`single::sigmoid`] within registers, where fused multiplications halve its work.
///
/// # Safety
/// The vector's instruction set is enabled.
#[allow(unsafe_code)]
#[inline(always)]
pub(crate) unsafe fn sigmoid<V: Vector>(x: V) -> V {
    // Adding this rounds to an integer, and leaves it in the low bits with an exponent's bias.
    const ROUNDER: f32 = ((3 << 22) + 127) as f32;
    // SAFETY: the caller vouches for the instruction set.
    unsafe {
        // At the lower bound the power is infinite, and the result 0.
        let x = V::smaller(V::splat(30.0), V::larger(V::splat(-89.0), x));
        let shifted = V::plus_product(V::splat(ROUNDER), x, V::splat(-std::f32::consts::LOG2_E));
        let n = V::minus(shifted, V::splat(ROUNDER));
        // e^−x is 2^n e^−r.
        let r = V::plus_product(x, n, V::splat(355.0 / 512.0));
        let r = V::plus_product(r, n, V::splat(-2.121_944_4e-4));
        let mut series = V::splat(1.0 / 720.0);
        for divisor in [-120.0, 24.0, -6.0, 2.0, -1.0, 1.0] {
            series = V::plus_product(V::splat(1.0 / divisor), series, r);
        }
        V::over(V::splat(1.0), V::plus_product(V::splat(1.0), series, V::shifted_up(shifted, 23)))
    }
}

/// Taylor's series of e^r − 1 to r^7, in pairs that do not wait for each other.
#[inline(always)]
fn short_series(r: f32) -> f32 {
    let r2 = r * r;
    let high = (1.0 / 24.0 + r * (1.0 / 120.0)) + r2 * (1.0 / 720.0 + r * (1.0 / 5040.0));
    r + r2 * ((0.5 + r * (1.0 / 6.0)) + r2 * high)
}

/// The same to r^13.
#[inline(always)]
fn long_series(r: f64) -> f64 {
    let r2 = r * r;
    let pair = |factorial: f64, n: f64| 1.0 / factorial + r * (1.0 / (factorial * (n + 1.0)));
    let high =
        pair(40_320.0, 8.0) + r2 * (pair(3_628_800.0, 10.0) + r2 * pair(479_001_600.0, 12.0));
    r + r2 * (pair(2.0, 2.0) + r2 * (pair(24.0, 4.0) + r2 * (pair(720.0, 6.0) + r2 * high)))
}

#[cfg(test)]
mod tests {
    use super::super::simd::{InstructionSet, MOST_LANES, Routine, Vector};
    use super::{double, single};

    fn exact(x: f64) -> [f64; 3] {
        [x.exp(), x.tanh(), 1.0 / (1.0 + (-x).exp())]
    }

    #[test]
    fn exponentials_are_within_a_few_units_of_the_last_place() {
        let near_zero = (0..100).flat_map(|n| [0.7f32.powi(n), -(0.7f32.powi(n))]);
        for x in (-87_000..88_700).map(|n| n as f32 / 1000.0).chain(near_zero) {
            for (ours, exact) in
                [single::exp, single::tanh, single::sigmoid].iter().zip(exact(x.into()))
            {
                assert!((f64::from(ours(x)) - exact).abs() <= 4e-7 * exact.abs(), "{x}: {exact}");
            }
            let x = 8.0 * f64::from(x);
            for (ours, exact) in [double::exp, double::tanh, double::sigmoid].iter().zip(exact(x)) {
                assert!((ours(x) - exact).abs() <= 1e-15 * exact.abs(), "{x}: {exact}");
            }
        }
    }

    struct Sigmoid(f32);

    #[allow(unsafe_code)]
    impl Routine for Sigmoid {
        type Output = f32;

        #[inline(always)]
        unsafe fn run<V: Vector>(self) -> f32 {
            let mut lanes = [0.0; MOST_LANES];
            // SAFETY: the caller vouches for the instruction set, and no vector has more lanes.
            unsafe { super::sigmoid(V::splat(self.0)).store(lanes.as_mut_ptr()) };
            lanes[0]
        }
    }

    #[test]
    fn the_sigmoid_in_registers_is_as_close() {
        for instructions in InstructionSet::available() {
            let ours = |x| instructions.run(Sigmoid(x));
            for x in (-87_000..88_700).map(|n| n as f32 / 1000.0) {
                let [.., exact] = exact(x.into());
                assert!((f64::from(ours(x)) - exact).abs() <= 4e-7 * exact, "{x}: {exact}");
            }
            assert_eq!([f32::NEG_INFINITY, f32::INFINITY].map(ours), [0.0, 1.0]);
            assert!(ours(f32::NAN).is_nan());
        }
    }

    #[test]
    fn extremes_saturate_and_nan_stays_nan() {
        use single::{exp, sigmoid, tanh};
        assert_eq!([exp(-1e30), exp(100.0)], [0.0, f32::INFINITY]);
        assert_eq!([sigmoid(-1e30), sigmoid(1e30), tanh(-1e30), tanh(1e30)], [0.0, 1.0, -1.0, 1.0]);
        assert!([exp, sigmoid, tanh].iter().all(|function| function(f32::NAN).is_nan()));
        assert_eq!([-1e300, 710.0].map(double::exp), [0.0, f64::INFINITY]);
        assert_eq!([-1e300, 1e300].map(double::sigmoid), [0.0, 1.0]);
    }
}
