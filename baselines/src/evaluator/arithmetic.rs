//! The meaning of each arithmetic operation.

use ndarray::{ArrayView1, Axis, Zip};
use overtake_array::ir::{Binary, Ranked, Reduction, Unary};

use super::tensor::Tensor::{self, Floats, Ints};
use super::tensor::{Elements, shaped, spread};

pub(super) fn unary(function: Unary, of: Tensor, round: &impl Fn(f64) -> f64) -> Tensor {
    let real: fn(f64) -> f64 = match (function, &of) {
        (Unary::Neg, Ints(a)) => return Ints(a.mapv(i64::wrapping_neg).into()),
        (Unary::Abs, Ints(a)) => return Ints(a.mapv(i64::wrapping_abs).into()),
        (Unary::ToFloat, _) => return Floats(of.ints().mapv(|n| round(n as f64)).into()),
        (Unary::ToInt, _) => return Ints(of.floats().mapv(|x| x as i64).into()),
        (Unary::Neg, _) => |x| -x,
        (Unary::Abs, _) => f64::abs,
        (Unary::Exp, _) => f64::exp,
        (Unary::Log, _) => f64::ln,
        (Unary::Sqrt, _) => f64::sqrt,
        (Unary::Tanh, _) => f64::tanh,
        (Unary::Sigmoid, _) => |x| 1.0 / (1.0 + (-x).exp()),
        (Unary::Erf, _) => libm::erf,
        (Unary::Floor, _) => f64::floor,
    };
    Floats(of.floats().mapv(|x| round(real(x))).into())
}

pub(super) fn binary(
    function: Binary,
    left: Tensor,
    right: Tensor,
    shape: &[usize],
    round: &impl Fn(f64) -> f64,
) -> Tensor {
    match left {
        Floats(a) => {
            Floats(pairwise(&a, &right.floats(), shape, |x, y| round(real(function, x, y))))
        }
        Ints(a) => Ints(pairwise(&a, &right.ints(), shape, |x, y| integer(function, x, y))),
    }
}

fn pairwise<T: Copy>(
    a: &Elements<T>,
    b: &Elements<T>,
    shape: &[usize],
    mut function: impl FnMut(T, T) -> T,
) -> Elements<T> {
    Zip::from(spread(a, shape)).and(spread(b, shape)).map_collect(|&x, &y| function(x, y)).into()
}

fn real(function: Binary, x: f64, y: f64) -> f64 {
    match function {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => x / y,
        Binary::Mod => unreachable!("the builder allows Mod on integers only"),
        Binary::Max | Binary::Min if x.is_nan() || y.is_nan() => f64::NAN,
        Binary::Max => x.max(y),
        Binary::Min => x.min(y),
        Binary::Less => f64::from(x < y),
        Binary::LessEqual => f64::from(x <= y),
        Binary::Equal => f64::from(x == y),
    }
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

pub(super) fn select(mask: Tensor, then: Tensor, otherwise: Tensor, shape: &[usize]) -> Tensor {
    fn choose<T: Copy>(mask: &Elements<bool>, a: &Elements<T>, b: &Elements<T>) -> Elements<T> {
        let cells = Zip::from(mask).and(spread(a, mask.shape())).and(spread(b, mask.shape()));
        cells.map_collect(|&chosen, &x, &y| if chosen { x } else { y }).into()
    }
    let mask = match mask {
        Floats(mask) => spread(&mask, shape).mapv(|x| x != 0.0).into(),
        Ints(mask) => spread(&mask, shape).mapv(|n| n != 0).into(),
    };
    match then {
        Floats(then) => Floats(choose(&mask, &then, &otherwise.floats())),
        Ints(then) => Ints(choose(&mask, &then, &otherwise.ints())),
    }
}

pub(super) fn reduce(
    function: Reduction,
    of: Tensor,
    axis: Axis,
    round: &impl Fn(f64) -> f64,
) -> Tensor {
    fn along<T, U>(a: &Elements<T>, axis: Axis, f: impl FnMut(ArrayView1<T>) -> U) -> Elements<U> {
        a.map_axis(axis, f).insert_axis(axis).into()
    }
    fn first_largest<T: PartialOrd>(lane: ArrayView1<T>) -> usize {
        let first_nan = lane.iter().position(|x| x.partial_cmp(x).is_none());
        let further = |best: usize, at: usize| if lane[at] > lane[best] { at } else { best };
        first_nan.unwrap_or_else(|| (0..lane.len()).fold(0, further))
    }
    match (function, &of) {
        (Reduction::Sum, Floats(a)) => {
            Floats(along(a, axis, |lane| lane.iter().fold(0.0, |sum, x| round(sum + x))))
        }
        (Reduction::Sum, Ints(a)) => {
            Ints(along(a, axis, |lane| lane.fold(0, |sum: i64, &n| sum.wrapping_add(n))))
        }
        (Reduction::Max, Floats(a)) => Floats(along(a, axis, |lane| lane[first_largest(lane)])),
        (Reduction::Max, Ints(a)) => Ints(along(a, axis, |lane| lane[first_largest(lane)])),
        (Reduction::ArgMax, Floats(a)) => Ints(along(a, axis, |lane| first_largest(lane) as i64)),
        (Reduction::ArgMax, Ints(a)) => Ints(along(a, axis, |lane| first_largest(lane) as i64)),
    }
}

pub(super) fn top_k(of: Elements<f64>, k: usize, gives: Ranked, shape: &[usize]) -> Tensor {
    let lanes = of.lanes(Axis(of.ndim() - 1)).into_iter();
    let best = lanes.flat_map(|lane| best_first(lane, k).into_iter().map(move |at| (at, lane[at])));
    match gives {
        Ranked::Ids => Ints(shaped(best.map(|(at, _)| at as i64), shape)),
        Ranked::Values => Floats(shaped(best.map(|(_, value)| value), shape)),
    }
}

/// The positions of the `k` largest elements, and of equal ones the earliest first.
pub fn best_first(lane: ArrayView1<f64>, k: usize) -> Vec<usize> {
    // Adding zero makes -0 equal to 0.
    let order =
        |&a: &usize, &b: &usize| (lane[b] + 0.0).total_cmp(&(lane[a] + 0.0)).then(a.cmp(&b));
    let mut positions: Vec<usize> = (0..lane.len()).collect();
    positions.select_nth_unstable_by(k - 1, order);
    positions.truncate(k);
    positions.sort_unstable_by(order);
    positions
}
