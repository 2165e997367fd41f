//! Number bases, and the sorting and searching that only the host has.

use std::collections::{HashMap, HashSet};

use crate::xetal::arrays::{Array, Cell, Dyad, Known, Operations, Type};
use crate::xetal::fault::{Tried, require};

/// A comparison or a lookup costs about as much as this many additions.
const SEARCH_COST: usize = 64;

/// The items as integers that order and compare as they do.
fn keys(operations: &mut Operations, of: &Array) -> Tried<Vec<i64>> {
    require!(of.kind != Type::Box, "comparing boxes is outside the subset");
    let known = of.on_host()?;
    operations.budget.hold(&of.shape)?;
    operations.budget.visit(SEARCH_COST * of.count())?;
    let key = |cell: Cell| match (of.kind, cell as i64) {
        (Type::Float, bits @ ..0) => i64::MIN - bits,
        (_, bits) => bits,
    };
    Ok(known.cells().map(key).collect())
}

fn both_keys(operations: &mut Operations, left: &Array, right: &Array) -> Tried<[Vec<i64>; 2]> {
    let pair = operations.of_one_type(&[left.clone(), right.clone()])?;
    Ok([keys(operations, &pair[0])?, keys(operations, &pair[1])?])
}

fn cells(keys: &[i64], count: usize) -> impl Iterator<Item = &[i64]> {
    (0..count).map(move |at| &keys[at * (keys.len() / count)..][..keys.len() / count])
}

fn tally(of: &Array) -> usize {
    of.shape.first().copied().unwrap_or(1)
}

fn from_one(positions: impl IntoIterator<Item = usize>) -> Vec<Cell> {
    positions.into_iter().map(|at| at as Cell + 1).collect()
}

fn order(operations: &mut Operations, of: &Array) -> Tried<Vec<usize>> {
    let keys = keys(operations, of)?;
    let mut rows: Vec<_> = cells(&keys, tally(of)).zip(0..).collect();
    rows.sort_unstable();
    Ok(rows.into_iter().map(|(_, at)| at).collect())
}

/// As a constant, which no device has had a part in.
fn rows(operations: &mut Operations, of: &Array, positions: Vec<usize>) -> Tried<Array> {
    let both = std::mem::replace(&mut operations.both, false);
    let picked = of.with_axis().and_then(|of| operations.pick(&of, positions));
    operations.both = both;
    picked
}

pub(super) fn sort(operations: &mut Operations, of: &Array) -> Tried<Array> {
    let sorted = order(operations, of).and_then(|order| rows(operations, of, order))?;
    operations.reshape(&sorted, &of.shape)
}

pub(super) fn grade(operations: &mut Operations, of: &Array) -> Tried<Array> {
    Ok(Array::vector(Type::Int, from_one(order(operations, of)?)))
}

pub(super) fn unique(operations: &mut Operations, of: &Array) -> Tried<Array> {
    let keys = keys(operations, of)?;
    let mut seen = HashSet::new();
    let firsts = cells(&keys, tally(of)).zip(0..).filter(|&(cell, _)| seen.insert(cell));
    rows(operations, of, firsts.map(|(_, at)| at).collect())
}

pub(super) fn positions(operations: &mut Operations, of: &Array) -> Tried<Array> {
    let keys = keys(operations, of)?;
    let sound =
        of.kind.is_whole() && of.shape.len() < 2 && keys.iter().all(|key| (0..=1).contains(key));
    require!(sound, "it takes a vector of 1s and 0s, and this is {of}");
    Ok(Array::vector(Type::Int, from_one((0..keys.len()).filter(|&at| keys[at] == 1))))
}

pub(super) fn index_of(operations: &mut Operations, table: &Array, wanted: &Array) -> Tried<Array> {
    let [table_keys, wanted_keys] = both_keys(operations, table, wanted)?;
    let cell = table.shape.get(1..).unwrap_or_default();
    require!(
        wanted.shape.ends_with(cell),
        "the cells differ: the left is {table}, and the right is {wanted}"
    );
    let shape = &wanted.shape[..wanted.shape.len() - cell.len()];
    let mut firsts = HashMap::new();
    cells(&table_keys, tally(table))
        .zip(0..)
        .for_each(|(cell, at)| _ = firsts.entry(cell).or_insert(at));
    let found = cells(&wanted_keys, shape.iter().product())
        .map(|cell| firsts.get(cell).copied().unwrap_or(tally(table)));
    Ok(Array::new(Type::Int, Known::new(shape, from_one(found))))
}

pub(super) fn member(operations: &mut Operations, items: &Array, set: &Array) -> Tried<Array> {
    let [keys, set] = both_keys(operations, items, set)?;
    let set: HashSet<i64> = set.into_iter().collect();
    let found = keys.iter().map(|key| set.contains(key).into());
    Ok(Array::new(Type::Int, Known::new(&items.shape, found.collect())))
}

pub(super) fn matches(operations: &mut Operations, left: &Array, right: &Array) -> Tried<Array> {
    let [a, b] = both_keys(operations, left, right)?;
    Ok(Array::single(Type::Int, (left.shape == right.shape && a == b).into()))
}

/// A row for each digit. A radix of 0 takes all that is left.
pub(super) fn encode(operations: &mut Operations, radixes: &Array, of: &Array) -> Tried<Array> {
    let vectors = radixes.shape.len() < 2 && radixes.count() > 0 && of.shape.len() < 2;
    require!(vectors, "it takes numbers or vectors: the left is {radixes}, and the right is {of}");
    let mut left = of.spread(&[1], &[])?;
    let mut digits = Vec::new();
    operations.budget.step(radixes.count())?;
    for radix in operations.counts(radixes, "a radix")?.into_iter().rev() {
        let all = radix == 0;
        let radix = Array::single(Type::Int, radix as Cell);
        digits.push(if all {
            left.clone()
        } else {
            operations.dyad(Dyad::Remainder, &left, &radix)?
        });
        left = operations.dyad(if all { Dyad::Multiply } else { Dyad::Quotient }, &left, &radix)?;
    }
    digits.reverse();
    let digits = operations.join(&digits, 0)?;
    operations.reshape(&digits, &[&radixes.shape[..], &of.shape].concat())
}

pub(super) fn decode(operations: &mut Operations, radixes: &Array, digits: &Array) -> Tried<Array> {
    let count = tally(digits);
    let all = digits.with_axis()?;
    let each =
        if radixes.shape.is_empty() { radixes.spread(&[count], &[])? } else { radixes.clone() };
    require!(
        each.shape == [count],
        "the lengths differ: the left is {radixes}, and the right is {digits}"
    );
    operations.budget.step(count)?;
    (0..count).try_fold(Array::single(all.kind, 0).spread(&all.shape[1..], &[])?, |sum, at| {
        let radix = operations.cell(&each, at)?;
        let digit = operations.cell(&all, at)?;
        let shifted = operations.dyad(Dyad::Multiply, &sum, &radix)?;
        operations.dyad(Dyad::Add, &shifted, &digit)
    })
}
