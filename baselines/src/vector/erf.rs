//! The error function. In f32 it has no branch and calls no library, so that its loop vectorises.

pub use libm::erf as double;

/// From here on, erf rounds to 1 in f32.
const SATURATED: f32 = 3.92;

/// erf x = x · P(x²) / Q(x²), fitted for the least relative error, from the constant term up.
#[expect(clippy::approx_constant, reason = "the first is fitted too, and is just below 2/√π")]
const P: [f32; 6] =
    [1.128_379_1, 0.190_406_96, 0.052_748_792, 3.765_639_4e-3, 2.848_834_3e-4, 2.050_086_3e-6];
const Q: [f32; 6] = [1.0, 0.502_076_5, 0.114_109_32, 0.014_969_261, 1.162_541_3e-3, 3.809_174e-5];

#[inline(always)]
pub fn single(x: f32) -> f32 {
    let x = x.clamp(-SATURATED, SATURATED);
    let square = x * x;
    let fourth = square * square;
    // In pairs that do not wait for each other.
    let polynomial = |[a, b, c, d, e, f]: [f32; 6]| {
        (a + square * b) + fourth * ((c + square * d) + fourth * (e + square * f))
    };
    (x * polynomial(P) / polynomial(Q)).clamp(-1.0, 1.0)
}

#[cfg(test)]
mod tests {
    use super::{double, single};

    #[test]
    fn erf_is_within_a_few_units_of_the_last_place() {
        let near_zero = (0..100).flat_map(|n| [0.7f32.powi(n), -(0.7f32.powi(n))]);
        for x in (-600_000..600_000).map(|n| n as f32 / 1e5).chain(near_zero) {
            let exact = double(x.into());
            assert!((f64::from(single(x)) - exact).abs() <= 5e-7 * exact.abs(), "{x}: {exact}");
        }
        assert_eq!([f32::NEG_INFINITY, 1e30].map(single), [-1.0, 1.0]);
        assert!(single(f32::NAN).is_nan());
    }
}
