//! Convolutions and pools. They work with the channels last, so that a window is a few long runs.

use overtake_array::Value;
use overtake_array::ir::{Op, Reduction};

use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::norms::by_channel;
use super::quantised::Packed;
use crate::onnx::graph::Graph;
use crate::onnx::tensor::Tensor;
use crate::onnx::term::Term;
use crate::onnx::{Tried, limits};

/// A window of at most this many cells is one elementwise expression.
const FUSED_CELLS: usize = 49;

pub const OPERATORS: &[Operator] = &[
    ("Conv auto_pad dilations group kernel_shape pads strides", One(convolve)),
    ("MaxPool auto_pad ceil_mode dilations kernel_shape pads storage_order strides", One(largest)),
    (
        "AveragePool auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
        One(average),
    ),
];

/// The windows along one axis.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub extent: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: [usize; 2],
    pub count: usize,
}

impl Sweep {
    fn span(self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// The padding that some window reaches.
    fn margins(self) -> [usize; 2] {
        let end = (self.count - 1) * self.stride + self.span();
        [self.pads[0], end.saturating_sub(self.pads[0] + self.extent)]
    }

    /// How many of a window's cells an average counts.
    fn counted(self, window: usize, with_pads: bool) -> usize {
        let [before, after] = self.pads;
        let (low, high) = if with_pads { (0, after) } else { (before, 0) };
        let reach = |at: usize| {
            at.saturating_sub(window * self.stride).div_ceil(self.dilation).min(self.size)
        };
        reach(before + self.extent + high) - reach(low)
    }
}

/// An attribute of so many sizes, each `least` by default.
pub fn sizes_of(c: &Call<'_>, name: &str, length: usize, least: i64) -> Tried<Vec<usize>> {
    let given = c.ints(name)?.filter(|given| !given.is_empty()).unwrap_or(vec![least; length]);
    let fits = given.iter().all(|n| (least..=limits::LISTED as i64).contains(n));
    require!(
        fits && given.len() == length,
        "its {name}, {given:?}, do not suit {:?}",
        c.input(0)?.shape
    );
    Ok(given.into_iter().map(|n| n as usize).collect())
}

fn sweeps(c: &Call<'_>, sizes: &[usize]) -> Tried<Vec<Sweep>> {
    let shape = &c.input(0)?.shape;
    let rank = sizes.len();
    require!(rank > 0 && shape.len() == rank + 2, "a window of {sizes:?} does not suit {shape:?}");
    let strides = sizes_of(c, "strides", rank, 1)?;
    let dilations = sizes_of(c, "dilations", rank, 1)?;
    let pads = sizes_of(c, "pads", 2 * rank, 0)?;
    let rounds_up = c.flag("ceil_mode", false)?;
    let padding = c.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let each = (0..rank).map(|axis| {
        let extent = shape[axis + 2];
        let size = sizes[axis];
        let stride = strides[axis];
        let misfit = || format!("a window of {sizes:?} does not fit {shape:?}");
        require!(extent > 0 && (1..=limits::LISTED).contains(&size), "{}", misfit());
        let dilation = dilations[axis];
        let count = extent.div_ceil(stride);
        let mut sweep = Sweep { extent, size, stride, dilation, pads: [0, 0], count };
        let same = sweep.margins()[1];
        sweep.pads = match padding {
            "NOTSET" => [pads[axis], pads[axis + rank]],
            "SAME_UPPER" => [same / 2, same.div_ceil(2)],
            "SAME_LOWER" => [same.div_ceil(2), same / 2],
            _ => [0, 0],
        };
        let beyond = if rounds_up && padding == "NOTSET" { stride - 1 } else { 0 };
        let room = (extent + sweep.pads[0] + sweep.pads[1] + beyond).checked_sub(sweep.span());
        sweep.count = room.ok_or_else(misfit)? / stride + 1;
        // Rounding up adds no window that would start in the padding.
        if beyond > 0 && (sweep.count - 1) * stride >= extent + sweep.pads[0] {
            sweep.count -= 1;
        }
        Ok(sweep)
    });
    each.collect()
}

fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Every window of an array. Its axes are the batch, then which window, then the place within
/// it, and last the channel.
struct Windows<'g> {
    graph: &'g Graph,
    value: Value,
    sweeps: Vec<Sweep>,
}

impl<'g> Windows<'g> {
    fn new(input: &Tensor<'g>, sweeps: Vec<Sweep>, fill: f64) -> Tried<Self> {
        let graph = input.graph;
        let mut value = input.arranged(&channels_last(input.rank()))?;
        let fill = graph.number(input.element.dtype(), fill)?;
        let rank = sweeps.len();
        for (nth, sweep) in sweeps.iter().enumerate().rev() {
            value = graph.pad(value, nth + 1, sweep.margins(), fill)?;
        }
        for (nth, sweep) in sweeps.iter().enumerate().rev() {
            let axis = nth + 1;
            let size = sweep.span();
            let step = sweep.stride.min(graph.shape(value)[axis]);
            value = graph.push(Op::Windows { of: value, axis, size, step })?;
            value = graph.slice(value, axis, [0, sweep.count, 1])?;
            value = graph.slice(value, axis + 1, [0, sweep.size, sweep.dilation])?;
        }
        let which = (1..2 * rank).step_by(2);
        let within = (2..=2 * rank).step_by(2);
        let axes: Vec<usize> =
            [0].into_iter().chain(which).chain(within).chain([2 * rank + 1]).collect();
        Ok(Self { graph, value: graph.transpose(value, &axes)?, sweeps })
    }

    fn cells(&self) -> usize {
        self.sweeps.iter().map(|sweep| sweep.size).product()
    }

    /// The batch and the counts of windows, and then `last`.
    fn shape(&self, last: &[usize]) -> Vec<usize> {
        [&self.graph.shape(self.value)[..=self.sweeps.len()], last].concat()
    }

    fn channels(&self) -> usize {
        self.graph.shape(self.value)[2 * self.sweeps.len() + 1]
    }

    /// One cell of every window.
    fn cell(&self, mut nth: usize) -> Tried<Term<'g>> {
        let graph = self.graph;
        let mut value = self.value;
        for (axis, sweep) in self.sweeps.iter().enumerate().rev() {
            value = graph.slice(value, 1 + self.sweeps.len() + axis, [nth % sweep.size, 1, 1])?;
            nth /= sweep.size;
        }
        Ok(Term { graph, value: graph.reshape(value, &self.shape(&[self.channels()]))? })
    }

    fn reduced(&self, function: Reduction) -> Tried<Value> {
        let graph = self.graph;
        let rank = self.sweeps.len();
        if self.cells() <= FUSED_CELLS {
            let combine =
                |a: Term<'g>, b| if function == Reduction::Sum { a + b } else { a.max(b) };
            let all = (1..self.cells())
                .try_fold(self.cell(0)?, |all, nth| self.cell(nth).map(|next| combine(all, next)));
            return Ok(all?.value);
        }
        let reduce = |of, axis| graph.push(Op::Reduce { function, of, axis });
        let value = (rank + 1..=2 * rank).try_fold(self.value, reduce)?;
        graph.reshape(value, &self.shape(&[self.channels()]))
    }

    /// Each channel with a filter of its own. `filters` is cells by channels.
    fn depthwise(&self, filters: Value) -> Tried<Value> {
        let graph = self.graph;
        let term = |nth| -> Tried<Term<'g>> {
            Ok(self.cell(nth)? * Term { graph, value: graph.slice(filters, 0, [nth, 1, 1])? })
        };
        Ok((1..self.cells()).try_fold(term(0)?, |sum, nth| term(nth).map(|next| sum + next))?.value)
    }

    /// `filters` is groups by a window's numbers by a group's filters.
    fn multiplied(&self, filters: Value, are_codes: bool) -> Tried<Value> {
        let graph = self.graph;
        let rank = self.sweeps.len();
        let shape = graph.shape(filters);
        let groups = shape[0];
        let depth = shape[1];
        let each = shape[2];
        if groups == 1 {
            let left = graph.reshape(self.value, &self.shape(&[depth]))?;
            let right = graph.reshape(filters, &[depth, each])?;
            if are_codes {
                graph.pack(right);
            }
            return graph.push(Op::Matmul { left, right });
        }
        let mut split = graph.shape(self.value);
        split.splice(2 * rank + 1.., [groups, self.channels() / groups]);
        let axes: Vec<usize> =
            [2 * rank + 1].into_iter().chain(0..=2 * rank).chain([2 * rank + 2]).collect();
        let by_group = graph.transpose(graph.reshape(self.value, &split)?, &axes)?;
        let left = graph.reshape(by_group, &[groups, self.shape(&[]).iter().product(), depth])?;
        let products = graph.push(Op::Matmul { left, right: filters })?;
        graph.reshape(graph.transpose(products, &[1, 0, 2])?, &self.shape(&[groups * each]))
    }
}

fn result<'g>(input: &Tensor<'g>, value: Value) -> Tensor<'g> {
    Tensor::in_order(input.graph, input.element, value, &channels_last(input.rank()))
}

fn convolve<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    with_bias(convolved(c, c.real(0)?, c.real(1)?)?, c.optional(2))
}

pub fn with_bias<'g>(result: Tensor<'g>, bias: Option<&Tensor<'g>>) -> Tried<Tensor<'g>> {
    let Some(bias) = bias else { return Ok(result) };
    result.with(&by_channel(bias, result.shape[1], result.rank())?, |x, bias| x + bias)
}

/// By the node's attributes. `input` has the shape of its first.
pub fn convolved<'g>(c: &Call<'g>, input: &Tensor<'g>, filters: &Tensor<'g>) -> Tried<Tensor<'g>> {
    let sweeps = sweeps(c, filters.shape.get(2..).unwrap_or_default())?;
    filtered(input, filters, c.int("group", 1)? as usize, sweeps)
}

/// `filters` has an axis for each sweep, after its first two.
pub fn filtered<'g>(
    input: &Tensor<'g>,
    filters: &Tensor<'g>,
    groups: usize,
    sweeps: Vec<Sweep>,
) -> Tried<Tensor<'g>> {
    let graph = input.graph;
    let count = filters.shape[0];
    let depth = filters.shape[1];
    let windows = Windows::new(input, sweeps, 0.0)?;
    let channels = windows.channels();
    let cells = windows.cells();
    require!(
        depth.checked_mul(groups) == Some(channels) && count.is_multiple_of(groups),
        "{groups} groups of filters {:?} do not suit {:?}",
        filters.shape,
        input.shape
    );
    let by_group = |filters: &Tensor<'g>| filters.reshaped(&[groups, count / groups, depth, cells]);
    if depth == 1 && count == channels && cells <= FUSED_CELLS {
        let filters =
            graph.reshape(by_group(filters)?.arranged(&[3, 0, 1, 2])?, &[cells, count])?;
        return Ok(result(input, windows.depthwise(filters)?));
    }
    let packed = Packed::by_filter(filters)?.filter(|_| groups == 1);
    let matrices = by_group(packed.as_ref().map_or(filters, |packed| &packed.codes))?;
    let matrices = graph
        .reshape(matrices.arranged(&[0, 3, 2, 1])?, &[groups, cells * depth, count / groups])?;
    let sums = result(input, windows.multiplied(matrices, packed.is_some())?);
    match packed {
        Some(packed) => {
            sums.with(&by_channel(&packed.scale, count, input.rank())?, |x, scale| x * scale)
        }
        None => Ok(sums),
    }
}

fn pool<'g>(c: &Call<'g>, fill: f64) -> Tried<Windows<'g>> {
    let sizes = limits::shape_of(&c.ints("kernel_shape")?.ok_or("it has no kernel_shape")?)?;
    Windows::new(c.input(0)?, sweeps(c, &sizes)?, fill)
}

fn largest<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    Ok(result(c.input(0)?, pool(c, f64::NEG_INFINITY)?.reduced(Reduction::Max)?))
}

fn average<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    let with_pads = c.flag("count_include_pad", false)?;
    let windows = pool(c, 0.0)?;
    let mut cells = Tensor::new(c.graph, input.element, c.graph.reals(&[], &[1.0])?);
    for (nth, sweep) in windows.sweeps.iter().enumerate() {
        require!(
            !with_pads || sweep.dilation == 1 || sweep.margins()[1] <= sweep.pads[1],
            "count_include_pad is not supported where ceil_mode lets a dilated window overhang, \
             since ONNX and ONNX Runtime count it differently"
        );
        limits::require_at_most(sweep.count, limits::LISTED, "windows along an axis")?;
        let mut counts: Vec<f64> =
            (0..sweep.count).map(|at| sweep.counted(at, with_pads).max(1) as f64).collect();
        if counts.iter().all(|&count| count == counts[0]) {
            counts.truncate(1);
        }
        let shape = [vec![counts.len()], vec![1; windows.sweeps.len() - 1 - nth]].concat();
        let along = Tensor::new(c.graph, input.element, c.graph.reals(&shape, &counts)?);
        cells = cells.with(&along, |a, b| a * b)?;
    }
    result(input, windows.reduced(Reduction::Sum)?).with(&cells, |sum, cells| sum / cells)
}
