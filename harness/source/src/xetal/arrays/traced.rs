//! An array that a device computes, seen through a view that has not become an operation.
//!
//! X_eTaL spreads, transposes and drops axes between nearly all its steps, and the planner fuses only
//! what has one shape. So work is done in an operand's own layout, and the view is kept aside.

use overtake_array::ir::{Op, Scalar};
use overtake_array::{DType, Value};

use super::Known;
use super::graph::{Cut, Graph};
use crate::xetal::fault::Tried;
use crate::xetal::limits;

#[derive(Clone)]
pub(in crate::xetal) struct Traced {
    pub(super) base: Value,
    /// By axis: that of `base`, or `None` where it is spread. The axes that are left out have length 1.
    axes: Vec<Option<usize>>,
    shape: Vec<usize>,
}

impl Traced {
    pub fn whole(graph: &Graph, base: Value) -> Self {
        let shape = graph.shape(base).to_vec();
        Self { base, axes: (0..shape.len()).map(Some).collect(), shape }
    }

    /// Only what varies becomes resident. One number becomes a constant.
    pub fn of(graph: &mut Graph, known: &Known, dtype: DType) -> Tried<Self> {
        let shape = known.shape();
        let varying: Vec<usize> = (0..shape.len()).filter(|&a| known.varies_along(a)).collect();
        let axes = (0..shape.len()).map(|axis| varying.iter().position(|&a| a == axis)).collect();
        let base = match known.uniform().map(|cell| (cell as i64, f64::from_bits(cell))) {
            Some((n, _)) if dtype == DType::Int => {
                graph.push(Op::Constant { value: Scalar::Int(n) })
            }
            Some((_, x)) if x.is_finite() => graph.push(Op::Constant { value: Scalar::Float(x) }),
            _ => {
                let extents: Vec<usize> = varying.iter().map(|&axis| shape[axis]).collect();
                limits::require_holdable(&extents)?;
                let axes: Vec<_> = varying.into_iter().map(Some).collect();
                graph.resident(known.view(&axes, &extents), dtype)
            }
        };
        Ok(Self { base: base?, axes, shape: shape.to_vec() })
    }

    /// Axis `i` is the old `axes[i]`. Nothing changes along the others.
    pub fn view(&self, axes: &[Option<usize>], shape: &[usize]) -> Self {
        let axes = axes.iter().map(|axis| self.axes[(*axis)?]).collect();
        Self { base: self.base, axes, shape: shape.to_vec() }
    }

    /// The base's axis, if the array changes along this one.
    fn along(&self, axis: usize) -> Option<usize> {
        self.axes[axis].filter(|_| self.shape[axis] > 1)
    }

    /// The array itself, as an operation's result.
    pub fn value(&self, graph: &mut Graph) -> Tried<Value> {
        let axes: Vec<_> = (0..self.shape.len()).map(|axis| self.along(axis)).collect();
        let spread = (0..axes.len()).any(|axis| axes[axis].is_none() && self.shape[axis] > 1);
        let of = arranged(graph, self.base, &axes, spread)?;
        if spread { graph.push(Op::Broadcast { of, shape: self.shape.clone() }) } else { Ok(of) }
    }

    /// The same array, and its base's axis for this one, which is then not spread.
    fn solid(&self, graph: &mut Graph, axis: usize) -> Tried<(Self, usize)> {
        Ok(match self.axes[axis] {
            Some(base_axis) => (self.clone(), base_axis),
            None => {
                let value = self.value(graph)?;
                (Self::whole(graph, value), axis)
            }
        })
    }

    pub fn slice(&self, graph: &mut Graph, axis: usize, cut: Cut) -> Tried<Self> {
        let mut slice = self.clone();
        slice.shape[axis] = cut.length;
        if let Some(base_axis) = self.axes[axis] {
            slice.base = graph.slice(self.base, base_axis, cut)?;
        }
        Ok(slice)
    }

    pub fn windows(&self, graph: &mut Graph, axis: usize, size: usize, step: usize) -> Tried<Self> {
        let (mut windows, base_axis) = self.solid(graph, axis)?;
        windows.base = graph.push(Op::Windows { of: windows.base, axis: base_axis, size, step })?;
        windows
            .axes
            .iter_mut()
            .flatten()
            .for_each(|other| *other += usize::from(*other > base_axis));
        windows.axes.insert(axis + 1, Some(base_axis + 1));
        windows
            .shape
            .splice(axis..=axis, graph.shape(windows.base)[base_axis..base_axis + 2].to_vec());
        Ok(windows)
    }

    /// `work` gets the base, and its axis for the first one.
    pub fn along_first(
        &self,
        graph: &mut Graph,
        work: impl FnOnce(&mut Graph, Value, usize) -> Tried<Value>,
    ) -> Tried<Self> {
        let (solid, base_axis) = self.solid(graph, 0)?;
        Ok(Self { base: work(graph, solid.base, base_axis)?, ..solid })
    }

    /// Removes the first axis, which `reduce` leaves with length 1.
    pub fn reduced(
        &self,
        graph: &mut Graph,
        reduce: impl FnOnce(&mut Graph, Value, usize) -> Tried<Value>,
    ) -> Tried<Self> {
        let Self { base, axes, shape } = self.along_first(graph, reduce)?;
        Ok(Self { base, axes: axes[1..].to_vec(), shape: shape[1..].to_vec() })
    }

    /// Item by item, on arrays of one shape. `combine` gets values that broadcast against each other.
    pub fn zip(
        graph: &mut Graph,
        operands: &[Self],
        combine: impl FnOnce(&mut Graph, &[Value]) -> Tried<Value>,
    ) -> Tried<Self> {
        let shape = operands[0].shape.clone();
        let rank = operands[0].shape.len();
        let varies = |axis: usize| operands.iter().any(|operand| operand.along(axis).is_some());
        let covers = |candidate: &&Self| {
            (0..rank).all(|axis| candidate.along(axis).is_some() == varies(axis))
        };
        // A change of layout prevents fusion. What can be fused is new, and keeps its axes of 1.
        let leader = operands
            .iter()
            .filter(covers)
            .max_by_key(|candidate| (graph.shape(candidate.base).len(), candidate.base.0));
        let (axes, base_rank): (Vec<_>, _) = match leader {
            Some(candidate) => (
                (0..rank).map(|axis| candidate.along(axis)).collect(),
                graph.shape(candidate.base).len(),
            ),
            None => ((0..rank).map(|axis| varies(axis).then_some(axis)).collect(), rank),
        };
        let values = operands.iter().map(|operand| {
            let place =
                |base_axis| operand.along(axes.iter().position(|&axis| axis == Some(base_axis))?);
            let loose = leader.is_some_and(|leader| !std::ptr::eq(leader, operand));
            let wanted: Vec<_> = (0..base_rank).map(place).collect();
            arranged(graph, operand.base, &wanted, loose || graph.shape(operand.base).is_empty())
        });
        let values = values.collect::<Tried<Vec<_>>>()?;
        Ok(Self { base: combine(graph, &values)?, axes, shape })
    }
}

/// `base` with its long axes at these places, and length 1 elsewhere. If `loose`, it will be broadcast,
/// and may lack leading axes.
fn arranged(graph: &mut Graph, base: Value, axes: &[Option<usize>], loose: bool) -> Tried<Value> {
    let base_shape = graph.shape(base).to_vec();
    let shape: Vec<usize> =
        axes.iter().map(|axis| axis.map_or(1, |axis| base_shape[axis])).collect();
    let mut of = base;
    if !axes.iter().flatten().is_sorted() {
        let mut long = axes.iter().flatten().copied();
        let order = (0..base_shape.len())
            .filter_map(|axis| if base_shape[axis] > 1 { long.next() } else { Some(axis) });
        of = graph.push(Op::Transpose { of, axes: order.collect() })?;
    }
    if loose && shape.ends_with(graph.shape(of)) { Ok(of) } else { graph.reshape(of, &shape) }
}
