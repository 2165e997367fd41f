//! The vector loops. Each is compiled for several instruction sets, and the CPU picks at run time.

use bytemuck::Pod;
use ndarray::NdFloat;
use overtake_array::DType;
use overtake_array::ir::{Binary, Reduction, Unary};

use super::{erf, exponential};

macro_rules! vectorised {
    ($($function:item)+) => {$(
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512vl+avx512dq+avx512bw+avx2+fma",
            "x86_64+avx2+fma",
        ))]
        $function
    )+};
}
pub(super) use vectorised;

/// Independent partial results in a reduction, so that it fills a vector.
pub(super) const LANES: usize = 16;

/// An element type. Loops run over their operands' length; `out` may be longer.
pub(super) trait Number: Pod + PartialOrd {
    /// Wide enough that a long sum loses nothing between strips.
    type Sum: Copy + Default;

    fn unary(function: Unary, a: &[Self], out: &mut [Self]);
    fn binary(function: Binary, a: &[Self], b: &[Self], out: &mut [Self]);
    fn accumulate(sum: Self::Sum, cells: &[Self]) -> Self::Sum;
    fn from_sum(sum: Self::Sum) -> Self;
}

/// The type that a session computes in.
pub(super) trait Real: Number + NdFloat {
    const DTYPE: DType;

    fn of(x: f64) -> Self;
    fn of_int(n: i64) -> Self;
    fn whole(self) -> i64;
    fn quick_exp(self) -> Self;
    fn quick_tanh(self) -> Self;
    fn sigmoid(self) -> Self;
    fn quick_erf(self) -> Self;
}

macro_rules! real {
    ($real:ty, $dtype:ident, $functions:ident) => {
        impl Real for $real {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn of_int(n: i64) -> Self {
                n as Self
            }

            #[inline(always)]
            fn whole(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn quick_exp(self) -> Self {
                exponential::$functions::exp(self)
            }

            #[inline(always)]
            fn quick_tanh(self) -> Self {
                exponential::$functions::tanh(self)
            }

            #[inline(always)]
            fn sigmoid(self) -> Self {
                exponential::$functions::sigmoid(self)
            }

            #[inline(always)]
            fn quick_erf(self) -> Self {
                erf::$functions(self)
            }
        }

        impl Number for $real {
            type Sum = f64;

            fn unary(function: Unary, a: &[Self], out: &mut [Self]) {
                float_unary(function, a, out);
            }

            fn binary(function: Binary, a: &[Self], b: &[Self], out: &mut [Self]) {
                float_binary(function, a, b, out);
            }

            fn accumulate(sum: f64, cells: &[Self]) -> f64 {
                sum + f64::from(float_sum(cells))
            }

            fn from_sum(sum: f64) -> Self {
                sum as Self
            }
        }
    };
}

real!(f32, Float, single);
real!(f64, Double, double);

impl Number for i64 {
    type Sum = i64;

    fn unary(function: Unary, a: &[i64], out: &mut [i64]) {
        match function {
            Unary::Neg => map(a, out, i64::wrapping_neg),
            Unary::Abs => map(a, out, i64::wrapping_abs),
            _ => unreachable!("{function:?} does not map integers to integers"),
        }
    }

    fn binary(function: Binary, a: &[i64], b: &[i64], out: &mut [i64]) {
        int_binary(function, a, b, out);
    }

    fn accumulate(sum: i64, cells: &[i64]) -> i64 {
        cells.iter().fold(sum, |sum, &n| sum.wrapping_add(n))
    }

    fn from_sum(sum: i64) -> i64 {
        sum
    }
}

vectorised! {
    fn float_unary<R: Real>(function: Unary, a: &[R], out: &mut [R]) {
        match function {
            Unary::Neg => map(a, out, |x| -x),
            Unary::Abs => map(a, out, R::abs),
            Unary::Exp => map(a, out, R::quick_exp),
            Unary::Log => map(a, out, R::ln),
            Unary::Sqrt => map(a, out, R::sqrt),
            Unary::Tanh => map(a, out, R::quick_tanh),
            Unary::Sigmoid => map(a, out, R::sigmoid),
            Unary::Erf => map(a, out, R::quick_erf),
            Unary::Floor => map(a, out, R::floor),
            Unary::ToFloat | Unary::ToInt => unreachable!("a conversion changes the type"),
        }
    }

    fn float_binary<R: Real>(function: Binary, a: &[R], b: &[R], out: &mut [R]) {
        let truth = |holds| if holds { R::one() } else { R::zero() };
        match function {
            Binary::Add => zip(a, b, out, |x, y| x + y),
            Binary::Sub => zip(a, b, out, |x, y| x - y),
            Binary::Mul => zip(a, b, out, |x, y| x * y),
            Binary::Div => zip(a, b, out, |x, y| x / y),
            Binary::Mod => unreachable!("the builder allows Mod on integers only"),
            Binary::Max => zip(a, b, out, R::max),
            Binary::Min => zip(a, b, out, R::min),
            Binary::Less => zip(a, b, out, |x, y| truth(x < y)),
            Binary::LessEqual => zip(a, b, out, |x, y| truth(x <= y)),
            Binary::Equal => zip(a, b, out, |x, y| truth(x == y)),
        }
    }

    fn int_binary(function: Binary, a: &[i64], b: &[i64], out: &mut [i64]) {
        match function {
            Binary::Add => zip(a, b, out, i64::wrapping_add),
            Binary::Sub => zip(a, b, out, i64::wrapping_sub),
            Binary::Mul => zip(a, b, out, i64::wrapping_mul),
            Binary::Div => zip(a, b, out, |x, y| divide(x, y).0),
            Binary::Mod => zip(a, b, out, |x, y| divide(x, y).1),
            Binary::Max => zip(a, b, out, i64::max),
            Binary::Min => zip(a, b, out, i64::min),
            Binary::Less => zip(a, b, out, |x, y| i64::from(x < y)),
            Binary::LessEqual => zip(a, b, out, |x, y| i64::from(x <= y)),
            Binary::Equal => zip(a, b, out, |x, y| i64::from(x == y)),
        }
    }

    pub(super) fn to_float<R: Real>(a: &[i64], out: &mut [R]) {
        map(a, out, R::of_int);
    }

    pub(super) fn to_int<R: Real>(a: &[R], out: &mut [i64]) {
        map(a, out, R::whole);
    }

    pub(super) fn select<M: Number, T: Number>(mask: &[M], a: &[T], b: &[T], out: &mut [T]) {
        for (((out, &mask), &x), &y) in out.iter_mut().zip(mask).zip(a).zip(b) {
            *out = if mask != M::zeroed() { x } else { y };
        }
    }

    fn float_sum<R: Real>(cells: &[R]) -> R {
        // Four vectors of sums, since each addition waits for the last.
        let (fours, rest) = cells.as_chunks::<{ 4 * LANES }>();
        let mut sums = [R::zero(); 4 * LANES];
        for four in fours {
            sums.iter_mut().zip(four).for_each(|(sum, &x)| *sum += x);
        }
        let long = if fours.is_empty() { R::zero() } else { fold(&sums, R::zero(), |a, b| a + b) };
        long + fold(rest, R::zero(), |a, b| a + b)
    }

    pub(super) fn across<R: Real>(function: Reduction, cells: &[R], columns: usize, out: &mut [R]) {
        for (row, out) in cells.chunks(columns).zip(out) {
            *out = match function {
                Reduction::Sum => fold(row, R::zero(), |a, b| a + b),
                _ => fold(row, row[0], |a, b| if b > a { b } else { a }),
            };
        }
    }

    pub(super) fn spread<T: Number>(per_row: &[T], columns: usize, out: &mut [T]) {
        for (&value, row) in per_row.iter().zip(out.chunks_mut(columns)) {
            let (vectors, rest) = row.as_chunks_mut::<LANES>();
            vectors.fill([value; LANES]);
            rest.fill(value);
        }
    }

    pub(super) fn all_equal(ids: &[i64]) -> bool {
        ids.iter().fold(true, |same, &id| same & (id == ids[0]))
    }

    pub(super) fn largest<T: Number>(cells: &[T]) -> T {
        fold(cells, cells[0], |a, b| if b > a { b } else { a })
    }
}

#[inline(always)]
pub(super) fn map<A: Copy, B>(a: &[A], out: &mut [B], function: impl Fn(A) -> B) {
    for (out, &x) in out.iter_mut().zip(a) {
        *out = function(x);
    }
}

#[inline(always)]
fn zip<T: Copy>(a: &[T], b: &[T], out: &mut [T], function: impl Fn(T, T) -> T) {
    for ((out, &x), &y) in out.iter_mut().zip(a).zip(b) {
        *out = function(x, y);
    }
}

#[inline(always)]
fn fold<T: Copy>(cells: &[T], neutral: T, combine: impl Fn(T, T) -> T) -> T {
    let (vectors, rest) = cells.as_chunks::<LANES>();
    let mut lanes = [neutral; LANES];
    for vector in vectors {
        lanes = std::array::from_fn(|lane| combine(lanes[lane], vector[lane]));
    }
    rest.iter().fold(across_lanes(lanes, &combine), |a, &b| combine(a, b))
}

#[inline(always)]
pub(super) fn across_lanes<T: Copy>(lanes: [T; LANES], combine: impl Fn(T, T) -> T) -> T {
    let eight: [T; 8] = std::array::from_fn(|lane| combine(lanes[lane], lanes[lane + 8]));
    let [a, b, c, d] = std::array::from_fn(|lane| combine(eight[lane], eight[lane + 4]));
    combine(combine(a, c), combine(b, d))
}

/// The floored quotient and its remainder.
#[inline(always)]
fn divide(x: i64, y: i64) -> (i64, i64) {
    if y == 0 {
        return (0, 0);
    }
    let (quotient, remainder) = (x.wrapping_div(y), x.wrapping_rem(y));
    if remainder != 0 && (remainder < 0) != (y < 0) {
        (quotient - 1, remainder + y)
    } else {
        (quotient, remainder)
    }
}
