//! What a model may ask for. `docs/onnx.md` states the same figures.

use overtake_array::text;

use super::Tried;

/// Protocol Buffers' own limit. Larger models keep their weights in other files.
pub const FILE_BYTES: u64 = 1 << 31;

pub const FIRST_OPSET: i64 = 7;

pub const NODES: usize = 100_000;

/// Branches within branches.
pub const NESTING: usize = 16;

/// The steps of a recurrent layer, each of which is written out.
pub const RECURRENT_STEPS: usize = 1024;

/// Inputs, and outputs.
pub const PORTS: usize = 1024;

/// Operations of the array program, and those that lead to it, folded ones included.
pub const OPERATIONS: usize = 20_000;
pub const STEPS: usize = 400_000;

/// Items of an array that is folded, and the items written and arithmetic done to fold one.
pub const FOLDED_ITEMS: usize = 1 << 28;
pub const FOLDING_WORK: u64 = 1 << 33;

/// Items of a list that an operator reads for itself: a shape, axes, or positions along an axis.
pub const LISTED: usize = 1 << 22;

const AXES: usize = 16;
const ITEMS: usize = 1 << 48;

pub fn require_at_most(count: usize, most: usize, what: &str) -> Tried<()> {
    let [count_text, most_text] = [count, most].map(|n| text::count(n as u64));
    require!(count <= most, "{count_text} {what} are more than the limit of {most_text}");
    Ok(())
}

/// An empty axis excuses none of the others.
pub fn require_shape(shape: &[usize]) -> Tried<()> {
    require_at_most(shape.len(), AXES, "axes")?;
    let items = shape.iter().fold(1usize, |n, &extent| n.saturating_mul(extent.max(1)));
    require!(items <= ITEMS, "the shape {shape:?} has more than the limit of 2^48 items");
    Ok(())
}

pub fn shape_of(extents: &[i64]) -> Tried<Vec<usize>> {
    require_at_most(extents.len(), AXES, "axes")?;
    let shape: Result<Vec<usize>, _> = extents.iter().map(|&n| usize::try_from(n)).collect();
    let shape = shape.map_err(|_| format!("the shape {extents:?} has a negative length"))?;
    require_shape(&shape).map(|()| shape)
}
