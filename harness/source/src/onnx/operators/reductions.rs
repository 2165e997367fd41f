//! Operators that sum up, or rank, the items along some axes.

use overtake_array::ir::Reduction::{self, Max, Sum};
use overtake_array::ir::{Op, Ranked};

use super::arithmetic::{quotient, wrapped};
use super::call::Lowering::{Many, One};
use super::call::{Call, Operator, axes_of, axis_of};
use super::folded;
use super::indexing::sliced;
use super::making::positions;
use super::shapes::squeezed;
use crate::onnx::element::Element;
use crate::onnx::tensor::{Tensor, natural, zip};
use crate::onnx::term::Term;
use crate::onnx::{Tried, limits};

/// A running sum takes the square of its length.
const LONGEST_RUNNING_SUM: usize = 4096;

macro_rules! reduce {
    ($name:literal, $input:ident, $reduction:expr) => {
        (
            concat!($name, " axes keepdims noop_with_empty_axes"),
            One(|c| reduce(c, c.$input(0)?, $reduction)),
        )
    };
}

pub const OPERATORS: &[Operator] = &[
    reduce!("ReduceSum", input, |x, axes| wrapped(&x.reduced(Sum, axes)?)),
    reduce!("ReduceMean", input, mean),
    reduce!("ReduceMax", input, |x, axes| x.reduced(Max, axes)),
    reduce!("ReduceMin", input, |x, axes| x.map(turned)?.reduced(Max, axes)?.map(turned)),
    reduce!("ReduceProd", input, product),
    reduce!("ReduceL1", input, |x, axes| wrapped(&x.map(Term::abs)?.reduced(Sum, axes)?)),
    reduce!("ReduceL2", real, |x, axes| x.map(|x| x * x)?.reduced(Sum, axes)?.map(Term::sqrt)),
    reduce!("ReduceSumSquare", input, |x, axes| wrapped(&x.map(|x| x * x)?.reduced(Sum, axes)?)),
    reduce!("ReduceLogSum", real, |x, axes| x.reduced(Sum, axes)?.map(Term::log)),
    reduce!("ReduceLogSumExp", real, log_sum_exp),
    ("GlobalAveragePool", One(|c| mean(c.real(0)?, &spatial(c)?))),
    ("GlobalMaxPool", One(|c| c.input(0)?.reduced(Max, &spatial(c)?))),
    ("ArgMax axis keepdims select_last_index", One(|c| position(c, c.input(0)?))),
    ("ArgMin axis keepdims select_last_index", One(|c| position(c, &c.input(0)?.map(turned)?))),
    ("TopK axis k largest sorted", Many(top_k)),
    ("CumSum exclusive reverse", One(running_sum)),
];

/// In the opposite order. Negating would leave the least integer where it is.
fn turned(x: Term<'_>) -> Term<'_> {
    if x.is_int() { -1.0 - x } else { -x }
}

fn spatial(c: &Call<'_>) -> Tried<Vec<usize>> {
    Ok((2..c.input(0)?.rank()).collect())
}

fn kept_or_dropped<'g>(c: &Call<'g>, result: Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    if c.flag("keepdims", true)? { Ok(result) } else { squeezed(&result, axes) }
}

fn reduce<'g>(
    c: &Call<'g>,
    input: &Tensor<'g>,
    reduction: fn(&Tensor<'g>, &[usize]) -> Tried<Tensor<'g>>,
) -> Tried<Tensor<'g>> {
    let mut axes = axes_of(&c.list("axes", 1)?.unwrap_or_default(), input.rank())?;
    if axes.is_empty() && !c.flag("noop_with_empty_axes", false)? {
        axes = natural(input.rank());
    }
    kept_or_dropped(c, reduction(input, &axes)?, &axes)
}

fn mean<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let count: usize = axes.iter().map(|&axis| input.shape[axis]).product();
    input.reduced(Sum, axes)?.map(|sum| quotient(sum, sum.number(count as f64)))
}

/// Multiplies an axis's halves until one item is left.
fn product<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    input.compact(input.order())?;
    let mut all = input.clone();
    for &axis in axes {
        let mut odd_ones = Vec::new();
        while let length @ 2.. = all.shape[axis] {
            let half = length / 2;
            let part = |start, length| sliced(&all, axis, start, length, 1);
            odd_ones.extend((length % 2 == 1).then(|| part(length - 1, 1)));
            all = part(0, half)?.with(&part(half, half)?, |x, y| x * y)?;
        }
        all = odd_ones.into_iter().try_fold(all, |all, one| all.with(&one?, |x, y| x * y))?;
    }
    wrapped(&all)
}

fn log_sum_exp<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let largest = input.reduced(Max, axes)?;
    let total = input.with(&largest, |x, largest| (x - largest).exp())?.reduced(Sum, axes)?;
    total.with(&largest, |total, largest| total.log() + largest)
}

fn position<'g>(c: &Call<'g>, scores: &Tensor<'g>) -> Tried<Tensor<'g>> {
    let axis = c.axis(0)?;
    let takes_last = c.flag("select_last_index", false)?;
    let length = scores.shape[axis];
    let last = scores.shape[axis].saturating_sub(1);
    let scores = if takes_last { &sliced(scores, axis, last, length, -1)? } else { scores };
    // In the model's own order, the check can tell a near tie from a wrong answer.
    let op = Op::Reduce { function: Reduction::ArgMax, of: scores.plain()?, axis };
    let found = Tensor::new(c.graph, Element::I64, c.graph.push(op)?);
    kept_or_dropped(c, found.map(|at| if takes_last { last as f64 - at } else { at })?, &[axis])
}

fn top_k<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let given = c.input(0)?;
    // Folding is in f64, which holds the integers that shapes are made of.
    let input = &if given.is_known() { given.real()? } else { c.real(0)?.clone() };
    let axis = c.axis(-1)?;
    let largest = c.flag("largest", true)?;
    let k = usize::try_from(if c.export.opset < 10 { c.int("k", -1)? } else { c.single("K", 1)? })
        .map_err(|_| "its K is negative")?;
    let order: Vec<usize> =
        (0..input.rank()).filter(|&other| other != axis).chain([axis]).collect();
    let signed = |x: Term<'g>| if largest { x } else { -x };
    let of = input.map(signed)?.arranged(&order)?;
    let half = |gives, element| -> Tried<Tensor<'g>> {
        Ok(Tensor::in_order(c.graph, element, c.graph.push(Op::TopK { of, k, gives })?, &order))
    };
    let ids = half(Ranked::Ids, Element::I64)?;
    let restored =
        |[x]: [Term<'g>; 1]| if given.element.is_real() { signed(x) } else { signed(x).whole() };
    Ok(vec![zip([&half(Ranked::Values, input.element)?], given.element, restored)?, ids])
}

fn running_sum<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let exclusive = c.flag("exclusive", false)?;
    let axis = axis_of(c.single("axis", 1)?, input.rank())?;
    let reverse = c.flag("reverse", false)?;
    let (before, after) = input.shape.split_at(axis);
    let length = input.shape[axis];
    if input.is_known() && length > LONGEST_RUNNING_SUM {
        return folded::running_sum(input, axis, exclusive, reverse);
    }
    limits::require_at_most(length, LONGEST_RUNNING_SUM, "items along its axis")?;
    let terms = input.reshaped(&[before, &[1], after].concat())?;
    let place = positions(c.graph, length, after.len() + 1)?;
    let other = positions(c.graph, length, after.len())?;
    let counted = zip([&terms, &place, &other], input.element, |[x, place, other]| {
        let ahead = if reverse { place - other } else { other - place };
        ahead.less(if exclusive { 0.0 } else { 1.0 }).choose(x, 0.0)
    });
    wrapped(&squeezed(&counted?.reduced(Sum, &[axis + 1])?, &[axis + 1])?)
}
