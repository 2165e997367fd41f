//! The host's loops over known arrays. Folds run from the right, as X_eTaL's do.

use super::scalar::{Dyad, Outcome};
use super::{Cell, Known};
use crate::xetal::fault::{Kind, Tried};
use crate::xetal::limits::Budget;

/// A product's inner loop is vectorised, and so costs less than other work on an item.
const PRODUCTS_PER_ITEM: usize = 16;

fn collected(shape: &[usize], outcomes: impl Iterator<Item = Outcome>) -> Tried<Known> {
    let mut cells = Vec::with_capacity(shape.iter().product());
    for outcome in outcomes {
        cells.push(outcome.map_err(|problem| Kind::Error.because(problem))?);
    }
    Ok(Known::new(shape, cells))
}

/// Both have one shape. What both merely spread is computed once, and stays spread.
pub(super) fn zip(
    budget: &mut Budget,
    [left, right]: [&Known; 2],
    function: impl Fn(Cell, Cell) -> Outcome,
) -> Tried<Known> {
    let varies = |axis| left.varies_along(axis) || right.varies_along(axis);
    let a = left.narrowed(varies);
    let b = right.narrowed(varies);
    budget.hold(a.shape())?;
    let result = match (a.uniform(), b.uniform()) {
        (Some(x), _) => collected(a.shape(), b.read(budget)?.iter().map(|&y| function(x, y))),
        (_, Some(y)) => collected(a.shape(), a.read(budget)?.iter().map(|&x| function(x, y))),
        _ => {
            let xs = a.read(budget)?;
            let ys = b.read(budget)?;
            collected(a.shape(), xs.iter().zip(&*ys).map(|(&x, &y)| function(x, y)))
        }
    }?;
    let axes: Vec<_> = (0..a.shape().len()).map(|axis| varies(axis).then_some(axis)).collect();
    Ok(result.view(&axes, left.shape()))
}

/// Along the first axis, which is not empty.
pub(super) fn fold(budget: &mut Budget, function: Dyad, float: bool, of: &Known) -> Tried<Known> {
    let cells = of.read(budget)?;
    let shape = &of.shape()[1..];
    let length = cells.len() / of.shape()[0];
    let lane = |first: usize| {
        let mut items = cells[first..].iter().step_by(length).rev();
        let last = items.next().copied().unwrap_or_default();
        items.try_fold(last, |right, &left| function.of(float, left, right))
    };
    collected(shape, (0..length).map(lane))
}

/// Along the first axis, which is not empty, by an associative function.
pub(super) fn scan(budget: &mut Budget, function: Dyad, float: bool, of: &Known) -> Tried<Known> {
    budget.hold(of.shape())?;
    let mut cells = of.read(budget)?.into_owned();
    let length = cells.len() / of.shape()[0];
    for at in length..cells.len() {
        let outcome = function.of(float, cells[at - length], cells[at]);
        cells[at] = outcome.map_err(|problem| Kind::Error.because(problem))?;
    }
    Ok(Known::new(of.shape(), cells))
}

/// Of two matrices, whose shared axis is not empty.
pub(super) fn product(budget: &mut Budget, float: bool, a: &Known, b: &Known) -> Tried<Known> {
    let m = a.shape()[0];
    let k = b.shape()[0];
    let n = b.shape()[1];
    let products = a.count().saturating_mul(n);
    budget.visit(if float { products / PRODUCTS_PER_ITEM } else { products })?;
    budget.hold(&[m, n])?;
    let a = a.read(budget)?;
    let b = b.read(budget)?;
    let mut sums = vec![0; m * n];
    for (row, sums) in a.chunks(k).zip(sums.chunks_mut(n.max(1))) {
        // Adding to -0 changes nothing, not even another zero's sign.
        sums.fill(if float { (-0f64).to_bits() } else { 0 });
        for (&x, others) in row.iter().zip(b.chunks(n)).rev() {
            if float {
                let sums: &mut [f64] = bytemuck::cast_slice_mut(sums);
                let pairs = sums.iter_mut().zip(others);
                pairs.for_each(|(sum, &y)| *sum += f64::from_bits(x) * f64::from_bits(y));
                continue;
            }
            for (sum, &y) in sums.iter_mut().zip(others) {
                let term = Dyad::Multiply.of(false, x, y);
                *sum = (term.and_then(|term| Dyad::Add.of(false, term, *sum)))
                    .map_err(|problem| Kind::Error.because(problem))?;
            }
        }
    }
    Ok(Known::new(&[m, n], sums))
}

pub(super) fn join(
    budget: &mut Budget,
    parts: &[&Known],
    axis: usize,
    shape: &[usize],
) -> Tried<Known> {
    budget.hold(shape)?;
    let parts = parts.iter().map(|part| part.read(budget)).collect::<Tried<Vec<_>>>()?;
    let outer: usize = shape[..axis].iter().product();
    let mut cells = Vec::with_capacity(shape.iter().product());
    for (at, part) in (0..outer).flat_map(|at| parts.iter().map(move |part| (at, part))) {
        let length = part.len() / outer;
        cells.extend_from_slice(&part[at * length..][..length]);
    }
    Ok(Known::new(shape, cells))
}

/// The rows of `table` at `ids`, which count from 0 and lie within it.
pub(super) fn gather(
    budget: &mut Budget,
    table: &Known,
    ids: &Known,
    shape: &[usize],
) -> Tried<Known> {
    budget.hold(shape)?;
    let mut cells = Vec::with_capacity(shape.iter().product());
    if ids.count() < table.shape()[0] {
        ids.cells().for_each(|id| cells.extend(table.slice(0, id as usize, 1, 1).cells()));
    } else {
        let length = table.shape()[1..].iter().product();
        let table = table.read(budget)?;
        ids.cells().for_each(|id| cells.extend(&table[id as usize * length..][..length]));
    }
    Ok(Known::new(shape, cells))
}
