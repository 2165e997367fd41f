//! The arithmetic operations, on whole arrays.

use std::cmp::Ordering;

use ndarray::{ArrayView1, ArrayViewD, Axis, Zip};
use overtake_array::ir::{Binary, Ranked, Reduction, Unary};

use super::real::{Arithmetic, Real};
use super::tensor::Tensor::{self, Floats, Ints};
use super::tensor::{Elements, shaped, spread};

/// An array of this many elements is worth sharing among threads.
pub(super) const THREADED_ELEMENTS: usize = 1 << 18;

pub(super) fn unary<A: Arithmetic>(
    math: &A,
    function: Unary,
    of: Tensor<A::Real>,
) -> Tensor<A::Real> {
    match (function, of) {
        (Unary::Neg, Ints(a)) => Ints(each(math, &a, i64::wrapping_neg)),
        (Unary::Abs, Ints(a)) => Ints(each(math, &a, i64::wrapping_abs)),
        (Unary::ToFloat, of) => Floats(each(math, &of.ints(), |n| math.converted(n))),
        (Unary::ToInt, of) => Ints(each(math, &of.floats(), |x| math.compared(x) as i64)),
        (_, of) => Floats(each(math, &of.floats(), |x| math.unary(function, x))),
    }
}

pub(super) fn binary<A: Arithmetic>(
    math: &A,
    function: Binary,
    left: Tensor<A::Real>,
    right: Tensor<A::Real>,
    shape: &[usize],
) -> Tensor<A::Real> {
    let a = match left {
        Floats(a) => a,
        Ints(a) => {
            return Ints(pairwise(math, [a, right.ints()], shape, |x, y| integer(function, x, y)));
        }
    };
    let both = [a, right.floats()];
    // The commonest functions get loops of their own.
    Floats(match function {
        Binary::Add => pairwise(math, both, shape, |x, y| math.binary(Binary::Add, x, y)),
        Binary::Sub => pairwise(math, both, shape, |x, y| math.binary(Binary::Sub, x, y)),
        Binary::Mul => pairwise(math, both, shape, |x, y| math.binary(Binary::Mul, x, y)),
        Binary::Max => pairwise(math, both, shape, |x, y| math.binary(Binary::Max, x, y)),
        _ => pairwise(math, both, shape, |x, y| math.binary(function, x, y)),
    })
}

fn each<T: Copy + Sync, U: Send>(
    math: &impl Arithmetic,
    of: &Elements<T>,
    function: impl Fn(T) -> U + Sync,
) -> Elements<U> {
    match math.is_threaded() && of.len() >= THREADED_ELEMENTS {
        true => Zip::from(of).par_map_collect(|&x| function(x)).into(),
        false => of.mapv(function).into(),
    }
}

/// The result takes the place of an operand that nothing else holds. New memory for a large one would
/// take longer than its arithmetic.
fn pairwise<T: Copy + Send + Sync>(
    math: &impl Arithmetic,
    [a, b]: [Elements<T>; 2],
    shape: &[usize],
    function: impl Fn(T, T) -> T + Sync,
) -> Elements<T> {
    let is_threaded = math.is_threaded() && shape.iter().product::<usize>() >= THREADED_ELEMENTS;
    let is_spare = |operand: &Elements<T>| operand.is_unique() && operand.shape() == shape;
    if is_spare(&a) {
        return overwritten(a, &b, is_threaded, function);
    } else if is_spare(&b) {
        return overwritten(b, &a, is_threaded, |y, x| function(x, y));
    }
    let pairs = Zip::from(spread(&a, shape)).and(spread(&b, shape));
    match is_threaded {
        true => pairs.par_map_collect(|&x, &y| function(x, y)).into(),
        false => pairs.map_collect(|&x, &y| function(x, y)).into(),
    }
}

fn overwritten<T: Copy + Send + Sync>(
    mut own: Elements<T>,
    other: &Elements<T>,
    is_threaded: bool,
    function: impl Fn(T, T) -> T + Sync,
) -> Elements<T> {
    let other = spread(other, own.shape());
    let pairs = Zip::from(&mut own).and(other);
    match is_threaded {
        true => pairs.par_for_each(|x, &y| *x = function(*x, y)),
        false => pairs.for_each(|x, &y| *x = function(*x, y)),
    }
    own
}

fn integer(function: Binary, x: i64, y: i64) -> i64 {
    // With a positive divisor, Euclid's quotient is the floor.
    let floor = || (i128::from(x) * i128::from(y.signum())).div_euclid(i128::from(y).abs()) as i64;
    match function {
        Binary::Add => x.wrapping_add(y),
        Binary::Sub => x.wrapping_sub(y),
        Binary::Mul => x.wrapping_mul(y),
        Binary::Div | Binary::Mod if y == 0 => 0,
        Binary::Div => floor(),
        Binary::Mod => x.wrapping_sub(floor().wrapping_mul(y)),
        Binary::Max => x.max(y),
        Binary::Min => x.min(y),
        Binary::Less => i64::from(x < y),
        Binary::LessEqual => i64::from(x <= y),
        Binary::Equal => i64::from(x == y),
    }
}

pub(super) fn select<A: Arithmetic>(
    math: &A,
    mask: Tensor<A::Real>,
    then: Tensor<A::Real>,
    otherwise: Tensor<A::Real>,
    shape: &[usize],
) -> Tensor<A::Real> {
    fn choose<T: Copy>(mask: ArrayViewD<bool>, a: &Elements<T>, b: &Elements<T>) -> Elements<T> {
        let cells = Zip::from(&mask).and(spread(a, mask.shape())).and(spread(b, mask.shape()));
        cells.map_collect(|&chosen, &x, &y| if chosen { x } else { y }).into()
    }
    let mask = match mask {
        Floats(mask) => each(math, &mask, |x| x.value() != 0.0),
        Ints(mask) => each(math, &mask, |n| n != 0),
    };
    match then {
        Floats(then) => Floats(choose(spread(&mask, shape), &then, &otherwise.floats())),
        Ints(then) => Ints(choose(spread(&mask, shape), &then, &otherwise.ints())),
    }
}

/// One result for each lane along the axis, which stays.
fn along<T: Sync, U: Send>(
    math: &impl Arithmetic,
    of: &Elements<T>,
    axis: Axis,
    function: impl Fn(ArrayView1<T>) -> U + Sync + Send,
) -> Elements<U> {
    let results = match math.is_threaded() && of.len() >= THREADED_ELEMENTS {
        true => Zip::from(of.lanes(axis)).par_map_collect(function),
        false => of.map_axis(axis, function),
    };
    results.insert_axis(axis).into()
}

pub(super) fn reduce<A: Arithmetic>(
    math: &A,
    function: Reduction,
    of: Tensor<A::Real>,
    axis: Axis,
) -> Tensor<A::Real> {
    fn first_largest<T: Ord>(lane: ArrayView1<T>) -> usize {
        (0..lane.len()).fold(0, |best, at| if lane[at] > lane[best] { at } else { best })
    }
    match (function, &of) {
        (Reduction::Sum, Floats(a)) => Floats(along(math, a, axis, |lane| math.sum(lane))),
        (Reduction::Sum, Ints(a)) => {
            Ints(along(math, a, axis, |lane| lane.fold(0, |sum: i64, &n| sum.wrapping_add(n))))
        }
        (Reduction::Max, Floats(a)) => Floats(along(math, a, axis, |lane| {
            lane.fold(lane[0], |largest, &x| math.binary(Binary::Max, largest, x))
        })),
        (Reduction::Max, Ints(a)) => Ints(along(math, a, axis, |lane| lane[first_largest(lane)])),
        (Reduction::ArgMax, Floats(a)) => {
            Ints(along(math, a, axis, |lane| best_first(lane, 1, |x| math.compared(x))[0] as i64))
        }
        (Reduction::ArgMax, Ints(a)) => {
            Ints(along(math, a, axis, |lane| first_largest(lane) as i64))
        }
    }
}

pub(super) fn top_k<A: Arithmetic>(
    math: &A,
    of: Elements<A::Real>,
    k: usize,
    gives: Ranked,
    shape: &[usize],
) -> Tensor<A::Real> {
    let best = of.lanes(Axis(of.ndim() - 1)).into_iter().flat_map(|lane| {
        best_first(lane, k, |x| math.compared(x)).into_iter().map(move |at| (at, lane[at]))
    });
    match gives {
        Ranked::Ids => Ints(shaped(best.map(|(at, _)| at as i64), shape)),
        Ranked::Values => Floats(shaped(best.map(|(_, value)| value), shape)),
    }
}

/// The positions of the `k` largest scores, and of equal ones the earliest first. NaN is the largest.
pub fn best_first<T: Copy>(lane: ArrayView1<T>, k: usize, score: impl Fn(T) -> f64) -> Vec<usize> {
    let better_first = |a: &(f64, usize), b: &(f64, usize)| {
        let by_score = b.0.partial_cmp(&a.0).unwrap_or_else(|| b.0.is_nan().cmp(&a.0.is_nan()));
        by_score.then(a.1.cmp(&b.1))
    };
    // Candidates gather, and are cut back to the best k, whose worst then bars later ones.
    let mut kept: Vec<(f64, usize)> = Vec::new();
    let mut bar = None;
    for (at, &element) in lane.iter().enumerate() {
        let next = (score(element), at);
        if bar.is_none_or(|bar| better_first(&next, &bar) == Ordering::Less) {
            kept.push(next);
        }
        if kept.len() == 2 * k {
            bar = Some(*kept.select_nth_unstable_by(k - 1, better_first).1);
            kept.truncate(k);
        }
    }
    kept.sort_unstable_by(better_first);
    kept.into_iter().take(k).map(|(_, at)| at).collect()
}
