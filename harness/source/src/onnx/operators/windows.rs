//! Convolutions and pools. They work with the channels last, so that a window is a few long runs.

use overtake_array::Value;
use overtake_array::ir::{Op, Reduction};

use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::norms::by_channel;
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
struct Sweep {
    extent: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    pads: [usize; 2],
    count: usize,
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

fn sweeps(c: &Call<'_>, sizes: &[usize]) -> Tried<Vec<Sweep>> {
    let shape = &c.input(0)?.shape;
    let rank = sizes.len();
    require!(rank > 0 && shape.len() == rank + 2, "a window of {sizes:?} does not suit {shape:?}");
    let list = |name: &str, length: usize, least: i64| -> Tried<Vec<usize>> {
        let given = c.ints(name)?.filter(|given| !given.is_empty()).unwrap_or(vec![least; length]);
        let fits = given.iter().all(|n| (least..=limits::LISTED as i64).contains(n));
        require!(fits && given.len() == length, "its {name}, {given:?}, do not suit {shape:?}");
        Ok(given.into_iter().map(|n| n as usize).collect())
    };
    let strides = list("strides", rank, 1)?;
    let dilations = list("dilations", rank, 1)?;
    let pads = list("pads", 2 * rank, 0)?;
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

/// Every window of the first input. Its axes are the batch, then which window, then the place within
/// it, and last the channel.
struct Windows<'g> {
    graph: &'g Graph,
    value: Value,
    sweeps: Vec<Sweep>,
}

impl<'g> Windows<'g> {
    fn new(c: &Call<'g>, sizes: &[usize], fill: f64) -> Tried<Self> {
        let graph = c.graph;
        let input = c.input(0)?;
        let sweeps = sweeps(c, sizes)?;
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
    fn multiplied(&self, filters: Value) -> Tried<Value> {
        let graph = self.graph;
        let rank = self.sweeps.len();
        let shape = graph.shape(filters);
        let groups = shape[0];
        let depth = shape[1];
        let each = shape[2];
        if groups == 1 {
            let left = graph.reshape(self.value, &self.shape(&[depth]))?;
            return graph.push(Op::Matmul { left, right: graph.reshape(filters, &[depth, each])? });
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
    let input = c.real(0)?;
    let filters = c.real(1)?;
    let groups = c.int("group", 1)? as usize;
    let misfit =
        || format!("{groups} groups of filters {:?} do not suit {:?}", filters.shape, input.shape);
    let [count, depth, ref sizes @ ..] = filters.shape[..] else { return Err(misfit()) };
    let windows = Windows::new(c, sizes, 0.0)?;
    let channels = windows.channels();
    let cells = windows.cells();
    let suits = depth.checked_mul(groups) == Some(channels) && count.is_multiple_of(groups);
    require!(suits, "{}", misfit());
    let filters = filters.reshaped(&[groups, count / groups, depth, cells])?;
    let value = if depth == 1 && count == channels && cells <= FUSED_CELLS {
        windows.depthwise(c.graph.reshape(filters.arranged(&[3, 0, 1, 2])?, &[cells, count])?)?
    } else {
        let shape = [groups, cells * depth, count / groups];
        windows.multiplied(c.graph.reshape(filters.arranged(&[0, 3, 2, 1])?, &shape)?)?
    };
    let filtered = result(input, value);
    match c.optional(2) {
        Some(bias) => filtered.with(&by_channel(bias, count, input.rank())?, |x, bias| x + bias),
        None => Ok(filtered),
    }
}

fn pool<'g>(c: &Call<'g>, fill: f64) -> Tried<Windows<'g>> {
    let sizes = limits::shape_of(&c.ints("kernel_shape")?.ok_or("it has no kernel_shape")?)?;
    Windows::new(c, &sizes, fill)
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
