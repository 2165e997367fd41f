//! The vector loops. Each is compiled for several instruction sets, and the CPU picks at run time.

use std::iter::repeat;

use bytemuck::Pod;
use ndarray::NdFloat;
use overtake_array::DType;
use overtake_array::ir::{Binary, Reduction, Unary};

use super::{erf, exponential, trigonometry};

macro_rules! vectorised {
    ($($function:item)+) => {$(
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512vl+avx512dq+avx512bw+avx2+fma",
            "x86_64+avx2+fma",
        ))]
        $function
    )+};
}
pub(crate) use vectorised;

/// Independent partial results in a reduction, so that it fills a vector.
pub(crate) const LANES: usize = 16;

/// Where an elementwise loop finds an operand.
#[derive(Clone, Copy)]
pub(crate) enum Operand<'a, T> {
    /// In the cells that the loop overwrites.
    InPlace,
    Each(&'a [T]),
    /// The same for every cell.
    Scalar(T),
}

use Operand::{Each, InPlace};

/// An element type. Loops run over their operands' length; `out` may be longer.
pub(crate) trait Number: Pod + PartialOrd {
    /// Wide enough that a long sum loses nothing between strips.
    type Sum: Copy + Default;

    fn unary(function: Unary, a: Operand<Self>, out: &mut [Self]);
    fn binary(function: Binary, a: Operand<Self>, b: Operand<Self>, out: &mut [Self]);
    fn accumulate(sum: Self::Sum, cells: &[Self]) -> Self::Sum;
    /// Adds each cell to the sum at its own position.
    fn accumulate_each(sums: &mut [Self::Sum], cells: &[Self]);
    fn from_sum(sum: Self::Sum) -> Self;
}

/// The type that a session computes in.
pub(crate) trait Real: Number + NdFloat {
    const DTYPE: DType;

    fn of(x: f64) -> Self;
    fn of_int(n: i64) -> Self;
    fn whole(self) -> i64;
    fn quick_exp(self) -> Self;
    fn quick_tanh(self) -> Self;
    fn sigmoid(self) -> Self;
    fn quick_erf(self) -> Self;
    fn nearest_half(self) -> Self;
    /// These two take an angle within [`trigonometry::REACH`].
    fn quick_sin(self) -> Self;
    fn quick_cos(self) -> Self;
    fn quick_atan(self) -> Self;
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

            #[inline(always)]
            fn nearest_half(self) -> Self {
                // Beside this, a number keeps only the bits that a half has of it.
                let power = Self::from_bits(self.to_bits() & Self::INFINITY.to_bits());
                let large = power.clamp(1.0 / 16384.0, 65536.0) / 1024.0 / Self::EPSILON;
                let size = (self.abs() + large) - large;
                if size > 65504.0 { Self::INFINITY } else { size }.copysign(self)
            }

            #[inline(always)]
            fn quick_sin(self) -> Self {
                trigonometry::$functions::sin(self)
            }

            #[inline(always)]
            fn quick_cos(self) -> Self {
                trigonometry::$functions::cos(self)
            }

            #[inline(always)]
            fn quick_atan(self) -> Self {
                trigonometry::$functions::atan(self)
            }
        }

        impl Number for $real {
            type Sum = f64;

            fn unary(function: Unary, a: Operand<Self>, out: &mut [Self]) {
                float_unary(function, a, out);
            }

            fn binary(function: Binary, a: Operand<Self>, b: Operand<Self>, out: &mut [Self]) {
                float_binary(function, a, b, out);
            }

            fn accumulate(sum: f64, cells: &[Self]) -> f64 {
                sum + f64::from(float_sum(cells))
            }

            fn accumulate_each(sums: &mut [f64], cells: &[Self]) {
                add_widened(sums, cells);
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

    fn unary(function: Unary, a: Operand<i64>, out: &mut [i64]) {
        match function {
            Unary::Neg => apply(a, out, i64::wrapping_neg),
            Unary::Abs => apply(a, out, i64::wrapping_abs),
            _ => unreachable!("{function:?} does not map integers to integers"),
        }
    }

    fn binary(function: Binary, a: Operand<i64>, b: Operand<i64>, out: &mut [i64]) {
        int_binary(function, a, b, out);
    }

    fn accumulate(sum: i64, cells: &[i64]) -> i64 {
        cells.iter().fold(sum, |sum, &n| sum.wrapping_add(n))
    }

    fn accumulate_each(sums: &mut [i64], cells: &[i64]) {
        int_binary(Binary::Add, InPlace, Each(&cells[..sums.len()]), sums);
    }

    fn from_sum(sum: i64) -> i64 {
        sum
    }
}

vectorised! {
    fn float_unary<R: Real>(function: Unary, a: Operand<R>, out: &mut [R]) {
        match function {
            Unary::Neg => apply(a, out, |x| -x),
            Unary::Abs => apply(a, out, R::abs),
            Unary::Exp => apply(a, out, R::quick_exp),
            Unary::Log => apply(a, out, R::ln),
            Unary::Sqrt => apply(a, out, R::sqrt),
            Unary::Tanh => apply(a, out, R::quick_tanh),
            Unary::Sigmoid => apply(a, out, R::sigmoid),
            Unary::Erf => apply(a, out, R::quick_erf),
            Unary::Sin if is_within_reach(a, out) => apply(a, out, R::quick_sin),
            Unary::Cos if is_within_reach(a, out) => apply(a, out, R::quick_cos),
            Unary::Sin => apply(a, out, R::sin),
            Unary::Cos => apply(a, out, R::cos),
            Unary::Atan => apply(a, out, R::quick_atan),
            Unary::Floor => apply(a, out, R::floor),
            Unary::ToHalf => apply(a, out, R::nearest_half),
            Unary::ToFloat | Unary::ToInt => unreachable!("a conversion changes the type"),
        }
    }

    fn float_binary<R: Real>(function: Binary, a: Operand<R>, b: Operand<R>, out: &mut [R]) {
        let truth = |holds| if holds { R::one() } else { R::zero() };
        match function {
            Binary::Add => zip(a, b, out, |x, y| x + y),
            Binary::Sub => zip(a, b, out, |x, y| x - y),
            Binary::Mul => zip(a, b, out, |x, y| x * y),
            Binary::Div => zip(a, b, out, |x, y| x / y),
            Binary::Mod => unreachable!("the builder allows Mod on integers only"),
            Binary::Max => zip(a, b, out, larger),
            Binary::Min => zip(a, b, out, |x, y| if x < y || x.is_nan() { x } else { y }),
            Binary::Less => zip(a, b, out, |x, y| truth(x < y)),
            Binary::LessEqual => zip(a, b, out, |x, y| truth(x <= y)),
            Binary::Equal => zip(a, b, out, |x, y| truth(x == y)),
        }
    }

    fn int_binary(function: Binary, a: Operand<i64>, b: Operand<i64>, out: &mut [i64]) {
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

    pub(crate) fn to_float<R: Real>(a: &[i64], out: &mut [R]) {
        map(a, out, R::of_int);
    }

    pub(crate) fn to_int<R: Real>(a: &[R], out: &mut [i64]) {
        map(a, out, R::whole);
    }

    pub(crate) fn select<M: Number, T: Number>(
        mask: &[M],
        a: Operand<T>,
        b: Operand<T>,
        out: &mut [T],
    ) {
        let cells = out.iter_mut().zip(mask.iter().map(|&mask| mask != M::zeroed()));
        match (a, b) {
            (Each(a), Each(b)) => choose(cells, a.iter().copied(), b.iter().copied()),
            (Each(a), Operand::Scalar(y)) => choose(cells, a.iter().copied(), repeat(y)),
            (Operand::Scalar(x), Each(b)) => choose(cells, repeat(x), b.iter().copied()),
            (Operand::Scalar(x), Operand::Scalar(y)) => choose(cells, repeat(x), repeat(y)),
            _ => unreachable!("a select is never in place"),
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

    pub(crate) fn across<R: Real>(function: Reduction, cells: &[R], columns: usize, out: &mut [R]) {
        if function != Reduction::Sum {
            return largest_by_row(cells, columns, out);
        }
        for (row, out) in cells.chunks(columns).zip(out) {
            *out = fold(row, R::zero(), |a, b| a + b);
        }
    }

    /// Folding with [`larger`] takes several times as long as a plain fold and a sum, which shows
    /// whether there can be a NaN.
    pub(crate) fn largest_by_row<T: Number>(cells: &[T], columns: usize, out: &mut [T]) {
        let rows = cells.chunks(columns).zip(out);
        if is_nan(T::from_sum(T::accumulate(T::Sum::default(), cells))) {
            return rows.for_each(|(row, out)| *out = fold(row, row[0], larger));
        }
        for (row, out) in rows {
            *out = fold(row, row[0], |a, b| if b > a { b } else { a });
        }
    }

    fn add_widened<R: Copy + Into<f64>>(sums: &mut [f64], cells: &[R]) {
        for (sum, &cell) in sums.iter_mut().zip(cells) {
            *sum += cell.into();
        }
    }

    pub(crate) fn spread<T: Number>(per_row: &[T], columns: usize, out: &mut [T]) {
        for (&value, row) in per_row.iter().zip(out.chunks_mut(columns)) {
            let (vectors, rest) = row.as_chunks_mut::<LANES>();
            vectors.fill([value; LANES]);
            rest.fill(value);
        }
    }

    pub(crate) fn all_equal(ids: &[i64]) -> bool {
        ids.iter().fold(true, |same, &id| same & (id == ids[0]))
    }
}

pub(crate) fn largest<T: Number>(cells: &[T]) -> T {
    let mut out = [cells[0]];
    largest_by_row(cells, cells.len(), &mut out);
    out[0]
}

#[inline(always)]
fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// NaN if either is, as in NumPy.
#[inline(always)]
pub(crate) fn larger<T: PartialOrd + Copy>(a: T, b: T) -> T {
    let plain = if a > b { a } else { b };
    if is_nan(a) { a } else { plain }
}

/// Whether `next` takes the place of the largest so far. The first NaN keeps it.
#[inline(always)]
pub(crate) fn exceeds<T: PartialOrd + Copy>(next: T, best: T) -> bool {
    next > best || is_nan(next) && !is_nan(best)
}

/// Where the first of `cells` is that equals their `largest`.
pub(crate) fn position<'a, T: Number>(cells: impl IntoIterator<Item = &'a T>, largest: T) -> usize {
    cells.into_iter().position(|&x| x == largest || is_nan(x)).unwrap_or(0)
}

#[inline(always)]
pub(crate) fn map<A: Copy, B>(a: &[A], out: &mut [B], function: impl Fn(A) -> B) {
    for (out, &x) in out.iter_mut().zip(a) {
        *out = function(x);
    }
}

#[inline(always)]
fn is_within_reach<R: Real>(angles: Operand<R>, out: &[R]) -> bool {
    let angles = match &angles {
        InPlace => out,
        Each(angles) => angles,
        Operand::Scalar(angle) => std::slice::from_ref(angle),
    };
    // With no early exit, so that it vectorises.
    angles.iter().fold(true, |all, angle| all & (angle.abs() <= R::of(trigonometry::REACH)))
}

#[inline(always)]
fn apply<T: Copy>(a: Operand<T>, out: &mut [T], function: impl Fn(T) -> T) {
    match a {
        InPlace => out.iter_mut().for_each(|cell| *cell = function(*cell)),
        Each(a) => map(a, out, function),
        Operand::Scalar(x) => out.fill(function(x)),
    }
}

#[inline(always)]
fn zip<T: Copy>(a: Operand<T>, b: Operand<T>, out: &mut [T], function: impl Fn(T, T) -> T) {
    match (a, b) {
        (Each(a), Each(b)) => {
            for ((out, &x), &y) in out.iter_mut().zip(a).zip(b) {
                *out = function(x, y);
            }
        }
        (a, Operand::Scalar(y)) => apply(a, out, |x| function(x, y)),
        (Operand::Scalar(x), b) => apply(b, out, |y| function(x, y)),
        (InPlace, Each(b)) => out.iter_mut().zip(b).for_each(|(x, &y)| *x = function(*x, y)),
        (Each(a), InPlace) => out.iter_mut().zip(a).for_each(|(y, &x)| *y = function(x, *y)),
        (InPlace, InPlace) => apply(InPlace, out, |x| function(x, x)),
    }
}

#[inline(always)]
fn choose<'a, T: 'a>(
    cells: impl Iterator<Item = (&'a mut T, bool)>,
    a: impl Iterator<Item = T>,
    b: impl Iterator<Item = T>,
) {
    for (((cell, is_chosen), x), y) in cells.zip(a).zip(b) {
        *cell = if is_chosen { x } else { y };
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
pub(crate) fn across_lanes<T: Copy>(lanes: [T; LANES], combine: impl Fn(T, T) -> T) -> T {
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
    let quotient = x.wrapping_div(y);
    let remainder = x.wrapping_rem(y);
    if remainder != 0 && (remainder < 0) != (y < 0) {
        (quotient - 1, remainder + y)
    } else {
        (quotient, remainder)
    }
}
