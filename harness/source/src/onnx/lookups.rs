//! Keeping ids within their tables. An engine would clamp one that ONNX calls an error.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use overtake_array::ir::{Binary, Op, Reduction, Unary};
use overtake_array::{Array, DType, Port, Value};
use overtake_baselines::Tensor;

use super::graph::{Graph, Lookup};
use super::{Tried, limits};

/// No table has this many rows.
const WIDEST: i64 = 1 << 40;

/// The least and the greatest that a value's items can be.
type Bounds = [i128; 2];

const ANY: Bounds = [i64::MIN as i128, i64::MAX as i128];

/// The integers that a graph's ids are computed from.
pub struct Lookups<'g> {
    graph: &'g Graph,
    /// In order, each with its bounds if they rest on no input.
    values: Vec<(Value, Option<Bounds>)>,
}

impl<'g> Lookups<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let ids: Vec<Value> = graph.lookups.borrow().iter().map(|lookup| lookup.ids).collect();
        let is_real = |value| graph.dtype(value) != DType::Int;
        let fixed_bounds = |value| match value {
            _ if is_real(value) => Some(ANY),
            _ if !graph.is_known(value) => None,
            _ => Some(graph.list(value).map_or(ANY, |array| bounds(&extremes(&array)))),
        };
        let needed = graph.dag().needed(ids, |value| is_real(value) || graph.is_known(value));
        Self {
            graph,
            values: needed.into_iter().map(|value| (value, fixed_bounds(value))).collect(),
        }
    }

    /// The lookups that may leave their tables, if each input stays within its range.
    pub fn in_doubt(&self, inputs: &[RangeInclusive<i64>]) -> Vec<Lookup> {
        let mut found: HashMap<Value, Bounds> = HashMap::new();
        for &(value, fixed) in &self.values {
            let given = fixed.or_else(|| inputs.get(value.0).map(bounds));
            found.insert(value, given.unwrap_or_else(|| self.derive(value, &found)));
        }
        let may_leave = |lookup: &&Lookup| {
            let [low, high] = found[&lookup.ids];
            let rows = lookup.rows as i128;
            low < -rows || high >= rows
        };
        self.graph.lookups.borrow().iter().filter(may_leave).copied().collect()
    }

    /// The greatest end that one input's range can have; `None` if no table limits it.
    pub fn greatest(&self, inputs: &[RangeInclusive<i64>], index: usize) -> Option<i64> {
        let start = *inputs[index].start();
        let already = self.in_doubt(inputs).len();
        let is_safe = |end: i64| {
            let mut inputs = inputs.to_vec();
            inputs[index] = start..=end;
            self.in_doubt(&inputs).len() <= already
        };
        let mut safe = start;
        let mut beyond = Some(WIDEST).filter(|&end| !is_safe(end))?;
        while beyond - safe > 1 {
            let middle = safe.midpoint(beyond);
            *if is_safe(middle) { &mut safe } else { &mut beyond } = middle;
        }
        Some(safe)
    }

    fn derive(&self, value: Value, found: &HashMap<Value, Bounds>) -> Bounds {
        let either = |a: Bounds, b: Bounds| [a[0].min(b[0]), a[1].max(b[1])];
        let last = |of: Value, axis: usize| self.graph.shape(of)[axis] as i128 - 1;
        let op = self.graph.dag().op(value).clone();
        let derived = match op {
            Op::Unary { function: Unary::Neg, of } => [-found[&of][1], -found[&of][0]],
            Op::Unary { function: Unary::Abs, of } => [0, found[&of][1].max(-found[&of][0])],
            Op::Unary { .. } => ANY,
            Op::Binary { function, left, right } => binary(function, found[&left], found[&right]),
            Op::Select { then, otherwise, .. } => either(found[&then], found[&otherwise]),
            Op::Reduce { function: Reduction::Sum, of, axis } => {
                found[&of].map(|end| end * (last(of, axis) + 1))
            }
            Op::Reduce { function: Reduction::ArgMax, of, axis } => [0, last(of, axis)],
            Op::TopK { of, .. } => [0, last(of, self.graph.shape(of).len() - 1)],
            Op::Gather { table, .. } => found[&table],
            _ => op.operands().iter().map(|operand| found[operand]).reduce(either).unwrap_or(ANY),
        };
        if derived[0] < ANY[0] || derived[1] > ANY[1] { ANY } else { derived }
    }

    /// Computes a lookup's ids for batches of inputs, as far as the limit on folding allows. Returns the
    /// first that leaves the table, with its batch and its place. `batch` gives an input.
    pub fn first_stray(
        &self,
        lookup: Lookup,
        batches: usize,
        batch: impl Fn(usize, &Port) -> Option<Array>,
    ) -> Tried<Option<(usize, usize, i64)>> {
        let excerpt = self.graph.excerpt(lookup.ids)?;
        let rows = lookup.rows as i64;
        let affordable =
            if excerpt.reads_cache() { 0 } else { limits::FOLDING_WORK / 32 / excerpt.work() };
        for nth in 0..batches.min(affordable as usize) {
            let ports = excerpt.program.fresh();
            let arrays: Vec<Array> = ports.iter().filter_map(|p| batch(nth, p)).collect();
            let fresh: Vec<&[u8]> = arrays.iter().map(Array::bytes).collect();
            if let Tensor::Ints(ids) = excerpt.evaluate(&fresh)?
                && let Some((at, &id)) =
                    ids.iter().enumerate().find(|(_, id)| !(-rows..rows).contains(id))
            {
                return Ok(Some((nth, at, id)));
            }
        }
        Ok(None)
    }
}

pub fn extremes(array: &Array) -> RangeInclusive<i64> {
    let ints = || array.whole_numbers();
    ints().min().unwrap_or(0)..=ints().max().unwrap_or(0)
}

fn bounds(range: &RangeInclusive<i64>) -> Bounds {
    [*range.start(), *range.end()].map(i128::from)
}

fn binary(function: Binary, a: Bounds, b: Bounds) -> Bounds {
    let at_corners = |f: fn(i128, i128) -> i128| {
        let mut all = [f(a[0], b[0]), f(a[0], b[1]), f(a[1], b[0]), f(a[1], b[1])];
        all.sort_unstable();
        [all[0], all[3]]
    };
    match function {
        Binary::Add => at_corners(|x, y| x + y),
        Binary::Sub => at_corners(|x, y| x - y),
        Binary::Mul => at_corners(|x, y| x * y),
        Binary::Max => at_corners(i128::max),
        Binary::Min => at_corners(i128::min),
        Binary::Div if b[0] > 0 => at_corners(i128::div_euclid),
        Binary::Mod if a[0] >= 0 && a[1] < b[0] => a,
        Binary::Mod if b[0] > 0 => [0, b[1] - 1],
        Binary::Div | Binary::Mod => ANY,
        Binary::Less | Binary::LessEqual | Binary::Equal => [0, 1],
    }
}
