//! X_eTaL's scalar functions and folds, in an array program's operations.

use overtake_array::Value;
use overtake_array::ir::{Binary, Op, Reduction, Unary};

use super::graph::Graph;
use super::scalar::{Dyad, Monad};
use crate::xetal::fault::{Fault, Kind, Tried};

pub(super) fn outside() -> Fault {
    Kind::Outside.because("it is outside the device's subset, and here it depends on an input")
}

/// `n - of`.
fn taken_from(graph: &mut Graph, n: i64, of: Value) -> Tried<Value> {
    let n = graph.constant(n, of)?;
    graph.binary(Binary::Sub, n, of)
}

pub(super) fn monad(graph: &mut Graph, function: Monad, of: Value) -> Tried<Value> {
    use Unary::{Abs, Atan, Cos, Erf, Exp, Floor, Log, Neg, Sin, Sqrt, Tanh, ToFloat, ToInt};
    let steps: &[Unary] = match function {
        Monad::Negate => &[Neg],
        Monad::Abs => &[Abs],
        Monad::Floor => &[Floor, ToInt],
        Monad::Ceiling => &[Neg, Floor, Neg, ToInt],
        Monad::Float => &[ToFloat],
        Monad::Exp => &[Exp],
        Monad::Log => &[Log],
        Monad::Not => return taken_from(graph, 1, of),
        Monad::Sin => &[Sin],
        Monad::Cos => &[Cos],
        Monad::Atan => &[Atan],
        Monad::Sqrt => &[Sqrt],
        Monad::Tanh => &[Tanh],
        Monad::Erf => &[Erf],
    };
    steps.iter().try_fold(of, |of, &step| graph.unary(step, of))
}

pub(super) fn dyad(graph: &mut Graph, function: Dyad, a: Value, b: Value) -> Tried<Value> {
    let (function, left, right) = match function {
        Dyad::Add => (Binary::Add, a, b),
        Dyad::Subtract => (Binary::Sub, a, b),
        Dyad::Multiply => (Binary::Mul, a, b),
        Dyad::Divide | Dyad::Quotient => (Binary::Div, a, b),
        Dyad::Remainder => (Binary::Mod, a, b),
        Dyad::Max | Dyad::Or => (Binary::Max, a, b),
        Dyad::Min | Dyad::And => (Binary::Min, a, b),
        Dyad::Equal => (Binary::Equal, a, b),
        Dyad::Less => (Binary::Less, a, b),
        Dyad::Greater => (Binary::Less, b, a),
        Dyad::AtMost => (Binary::LessEqual, a, b),
        Dyad::AtLeast => (Binary::LessEqual, b, a),
        Dyad::Unequal => {
            let equal = graph.binary(Binary::Equal, a, b)?;
            return taken_from(graph, 1, equal);
        }
        // Right only for a base that is not negative, as one with a fractional exponent must be.
        Dyad::Power => {
            let log = graph.unary(Unary::Log, a)?;
            let scaled = graph.binary(Binary::Mul, log, b)?;
            return graph.unary(Unary::Exp, scaled);
        }
        Dyad::Near => return Err(outside()),
    };
    graph.binary(function, left, right)
}

/// `of` to the power of half of `halves`, which is not 0, by squaring.
pub(super) fn power(graph: &mut Graph, of: Value, halves: i64) -> Tried<Value> {
    let mut factors = Vec::new();
    let mut square = of;
    let mut left = halves.unsigned_abs() / 2;
    if halves % 2 != 0 {
        factors.push(graph.unary(Unary::Sqrt, of)?);
    }
    while left > 0 {
        factors.extend((left % 2 == 1).then_some(square));
        square = graph.binary(Binary::Mul, square, square)?;
        left /= 2;
    }
    let product =
        factors[1..].iter().try_fold(factors[0], |a, &b| graph.binary(Binary::Mul, a, b))?;
    if halves > 0 {
        return Ok(product);
    }
    let one = graph.constant(1, of)?;
    graph.binary(Binary::Div, one, product)
}

/// By doubling: after each pass, an item has taken in twice as many of those before it.
pub(super) fn scan(graph: &mut Graph, function: Dyad, mut of: Value, axis: usize) -> Tried<Value> {
    let whole = graph.shape(of)[axis];
    for reach in (0..usize::BITS).map(|power| 1 << power).take_while(|&reach| reach < whole) {
        let mut run = |start, length| graph.push(Op::Slice { of, axis, start, length, step: 1 });
        let done = run(0, reach)?;
        let earlier = run(0, whole - reach)?;
        let later = run(reach, whole - reach)?;
        let rest = dyad(graph, function, earlier, later)?;
        of = graph.concat(vec![done, rest], axis)?;
    }
    Ok(of)
}

pub(super) fn fold(graph: &mut Graph, function: Dyad, of: Value, axis: usize) -> Tried<Value> {
    // The least Int has no negative, so Ints are mirrored about -1/2.
    let mirrored = |graph: &mut Graph, of| {
        if graph.is_float(of) { graph.unary(Unary::Neg, of) } else { taken_from(graph, -1, of) }
    };
    match function {
        Dyad::Add => graph.push(Op::Reduce { function: Reduction::Sum, of, axis }),
        Dyad::Max | Dyad::Or => graph.push(Op::Reduce { function: Reduction::Max, of, axis }),
        Dyad::Min | Dyad::And => {
            let of = mirrored(graph, of)?;
            let largest = fold(graph, Dyad::Max, of, axis)?;
            mirrored(graph, largest)
        }
        _ => Err(outside()),
    }
}
