//! Programs of one chosen shape, each aimed at a template.

use overtake_array::DType::{Float, Int};
use overtake_array::ir::Unary;
use overtake_array::{Builder, DType, Precision, Program, ProgramError, Value};

/// `batches` products with a bias and a ReLU. A flag stores that side transposed.
pub fn product(
    [batches, m, k, n]: [usize; 4],
    transposed: [bool; 2],
) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let mut side = |name, rows, columns, transposed| {
        if transposed {
            let stored = b.fresh(name, Float, &[batches, columns, rows])?;
            b.transpose(stored, &[0, 2, 1])
        } else {
            b.fresh(name, Float, &[batches, rows, columns])
        }
    };
    let left = side("a", m, k, transposed[0])?;
    let right = side("b", k, n, transposed[1])?;
    let bias = b.resident("bias", Float, &[n])?;
    let y = b.dense(left, right, bias)?;
    let y = b.relu(y)?;
    b.output("y", y)?;
    b.finish()
}

/// Each of `m` rows by the one of some `matrices` that its id chooses, and a ReLU.
pub fn routed([matrices, m, k, n]: [usize; 4]) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let rows = b.fresh("rows", Float, &[m, k])?;
    let ids = b.fresh("ids", Int, &[m])?;
    let stack = b.resident("stack", Float, &[matrices, k, n])?;
    let y = b.gather_matmul(rows, stack, ids)?;
    let y = b.relu(y)?;
    b.output("y", y)?;
    b.finish()
}

/// The best `k` of `docs` for each query. `by_row` stores each document in one piece.
pub fn search([queries, dim, docs, k]: [usize; 4], by_row: bool) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let queries = b.fresh("queries", Float, &[queries, dim])?;
    let index = b.resident("index", Float, &if by_row { [docs, dim] } else { [dim, docs] })?;
    let index = if by_row { b.transpose(index, &[1, 0])? } else { index };
    let scores = b.matmul(queries, index)?;
    let (ids, scores) = b.top_k(scores, k)?;
    b.output("ids", ids)?;
    b.output("scores", scores)?;
    b.finish()
}

/// Attention in which the number of queries and keys, and the lengths of keys and values, all
/// differ; then a norm over the joined heads.
pub fn attention([batch, heads, m, k, keys, n]: [usize; 6]) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let mut input = |name, rows, columns, axes: [usize; 4]| {
        let stored = b.fresh(name, Float, &[batch, rows, heads, columns])?;
        b.transpose(stored, &axes)
    };
    let q = input("q", m, k, [0, 2, 1, 3])?;
    let key = input("k", keys, k, [0, 2, 3, 1])?;
    let values = input("v", keys, n, [0, 2, 1, 3])?;
    let bias = b.resident("bias", Float, &[m, keys])?;
    let scores = b.dense(q, key, bias)?;
    let scores = b.scale(scores, 0.25)?;
    let weights = b.softmax(scores)?;
    let mixed = b.matmul(weights, values)?;
    let mixed = b.transpose(mixed, &[0, 2, 1, 3])?;
    let joined = b.reshape(mixed, &[batch, m, heads * n])?;
    let y = b.layer_norm(joined, 1e-5)?;
    b.output("y", y)?;
    b.finish()
}

/// Rows by `n` weights of a format, each of `k` numbers in one piece; and the other ways to read those.
pub fn packed(dtype: DType, [m, k, n]: [usize; 3]) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[m, k])?;
    let ids = b.fresh("ids", DType::Int, &[m])?;
    let weights = b.resident("weights", dtype, &[n, k])?;
    let by_column = b.transpose(weights, &[1, 0])?;
    let y = b.matmul(x, by_column)?;
    b.output("y", y)?;
    let picked = b.gather(weights, ids)?;
    let last = b.slice(weights, 0, n - 1..n, 1)?;
    let joined = b.add(picked, last)?;
    b.output("joined", joined)?;
    b.finish()
}

/// A 3 × 3 convolution of pictures with their channels last, as a product of their windows.
pub fn convolution([batch, side, channels, filters]: [usize; 4]) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[batch, side + 2, side + 2, channels])?;
    let w = b.resident("w", Float, &[9 * channels, filters])?;
    let across = b.windows(x, 2, 3, 1)?;
    let both = b.windows(across, 1, 3, 1)?;
    let ordered = b.transpose(both, &[0, 1, 3, 2, 4, 5])?;
    let rows = b.reshape(ordered, &[batch, side, side, 9 * channels])?;
    let y = b.matmul(rows, w)?;
    b.output("y", y)?;
    b.finish()
}

/// Pictures with a margin of zeros, and their 3 × 3 windows by batch, line, cell, place and channel.
fn padded_windows(b: &mut Builder, mut x: Value, stride: usize) -> Result<Value, ProgramError> {
    for axis in [1, 2] {
        let mut shape = b.shape(x).to_vec();
        shape[axis] = 1;
        let zero = b.float(0.0)?;
        let margin = b.broadcast(zero, &shape)?;
        x = b.concat(&[margin, x, margin], axis)?;
    }
    let across = b.windows(x, 2, 3, stride)?;
    let both = b.windows(across, 1, 3, stride)?;
    b.transpose(both, &[0, 1, 3, 2, 4, 5])
}

/// Two padded convolutions with a ReLU each, and a depthwise one with a stride of 2.
pub fn convolutions([batch, side, channels, filters]: [usize; 4]) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let mut x = b.fresh("x", Float, &[batch, side, side, channels])?;
    for (name, depth) in [("first", 9 * channels), ("second", 9 * filters)] {
        let w = b.resident(name, Float, &[depth, filters])?;
        let windows = padded_windows(&mut b, x, 1)?;
        let rows = b.reshape(windows, &[batch, side, side, depth])?;
        let sums = b.matmul(rows, w)?;
        let scaled = b.scale(sums, 0.1)?;
        x = b.relu(scaled)?;
    }
    let windows = padded_windows(&mut b, x, 2)?;
    let mut y = None;
    for place in 0..9 {
        let line = b.slice(windows, 3, place / 3..place / 3 + 1, 1)?;
        let cell = b.slice(line, 4, place % 3..place % 3 + 1, 1)?;
        let cell = b.reshape(cell, &[batch, side.div_ceil(2), side.div_ceil(2), filters])?;
        let tap = b.resident(&format!("tap{place}"), Float, &[filters])?;
        let term = b.mul(cell, tap)?;
        y = Some(y.map_or(Ok(term), |sum| b.add(sum, term))?);
    }
    b.output("y", y.unwrap_or(x))?;
    b.finish()
}

/// Inputs and outputs in each narrow type, and a part in halves.
pub fn narrow_ports(rows: usize, columns: usize) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let shape = [rows, columns];
    let bytes = b.fresh("bytes", DType::U8, &shape)?;
    let signed = b.fresh("signed", DType::I8, &shape)?;
    let ids = b.fresh("ids", DType::I32, &[rows])?;
    let kept = b.fresh("kept", DType::Bool, &shape)?;
    let halves = b.fresh("halves", DType::Half, &shape)?;
    let table = b.resident("table", Float, &[5, columns])?;
    let picked = b.gather(table, ids)?;
    let sum = b.add(picked, halves)?;
    let rounded = b.unary(Unary::ToHalf, sum)?;
    b.output_as("rounded", rounded, Some(DType::Half))?;
    let chosen = b.select(kept, bytes, signed)?;
    b.output_as("chosen", chosen, Some(DType::I32))?;
    let is_less = b.less(bytes, signed)?;
    b.output_as("is_less", is_less, Some(DType::Bool))?;
    let least = b.min(bytes, signed)?;
    b.output_as("least", least, Some(DType::I8))?;
    b.output_as("same", bytes, Some(DType::U8))?;
    b.finish()
}

/// Sums and maxima along rows of this length, and down columns of it.
pub fn long_rows(length: usize) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[2, length])?;
    let n = b.fresh("n", DType::Int, &[length, 3])?;
    let magnitudes = b.abs(x)?;
    let small = b.scale(magnitudes, 0.01)?;
    for (name, value) in
        [("sum", b.sum(small, 1)?), ("largest", b.largest(x, 1)?), ("count", b.sum(n, 0)?)]
    {
        b.output(name, value)?;
    }
    b.finish()
}

/// Two states that are replaced where they lie, one from the other's new value; and one that cannot be.
pub fn states(rows: usize, columns: usize) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[rows, columns])?;
    let speed = b.state("speed", Float, &[rows, columns])?;
    let place = b.state("place", Float, &[rows, columns])?;
    let square = b.state("square", Float, &[columns, columns])?;
    let faster = b.add(speed, x)?;
    let moved = b.sub(place, faster)?;
    let turned = b.transpose(square, &[1, 0])?;
    let turned = b.sub(square, turned)?;
    for (state, new) in [(speed, faster), (place, moved), (square, turned)] {
        b.update(state, new)?;
    }
    let y = b.matmul(moved, turned)?;
    b.output("y", y)?;
    b.finish()
}

/// The best of scores that only f64 can tell apart.
pub fn close_scores() -> Result<Program, ProgramError> {
    let mut b = Builder::with_precision(Precision::F64);
    let x = b.fresh("x", Float, &[3, 1031])?;
    let close = b.scale(x, 1e-8)?;
    let close = b.shift(close, 1.0)?;
    let (ids, scores) = b.top_k(close, 40)?;
    b.output("ids", ids)?;
    b.output("scores", scores)?;
    b.finish()
}

/// Whole vectors; a tail; columns that start within a byte; and too many rows to stream.
pub fn packed_at_every_alignment(dtype: DType) -> Result<Vec<Program>, ProgramError> {
    let sizes = match dtype.block() {
        Some(block) => {
            [[1, 4096, 19], [6, 5 * block.weights, 8], [2, block.weights, 5], [33, 256, 131]]
        }
        None => [[1, 4096, 19], [6, 1040, 8], [2, 263, 5], [33, 40, 17]],
    };
    sizes.into_iter().map(|sizes| packed(dtype, sizes)).collect()
}
