//! From a program to steps on numbered buffers. Nothing is allocated here.

mod indexed;

use std::collections::HashMap;

use overtake_array::ir::{Node, Op, Ranked, Role, Scalar, Unary, Update};
use overtake_array::{Array, DType, Port, Program, Value};

use super::chain::{Chain, Function, Link};
use super::product::{Matrices, Product};
use super::step::{Step, Work};
use super::view::{Blocks, View};
use crate::narrow_weights::is_narrow;

#[derive(Default)]
pub(super) struct Lowered {
    pub buffers: Vec<Buffer>,
    /// The steps that depend on no input and no state. They run when the session opens.
    pub once: Vec<Step>,
    pub call: Vec<Step>,
    pub inputs: Vec<usize>,
    /// Each output's buffer, and the bytes of it that it takes.
    pub outputs: Vec<(usize, usize)>,
}

pub(super) struct Buffer {
    pub dtype: DType,
    pub elements: usize,
    pub contents: Contents,
    /// The last operation that reads it.
    read_until: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contents {
    Fresh,
    /// With its place among the program's residents.
    Resident(usize),
    State(usize),
    Constant(Scalar),
    Iota,
    /// Computed when the session opens.
    Folded,
    /// Computed in each call, and shared by values whose lives do not overlap.
    Scratch,
}

impl Contents {
    /// Gives a new array its first numbers. Writing them all also makes its pages exist.
    pub fn write(self, array: &mut Array) {
        let dtype = array.dtype();
        match self {
            Self::Constant(Scalar::Float(x)) => dtype.write(array.bytes_mut(), 0, x),
            Self::Constant(Scalar::Int(n)) => array.ints_mut()[0] = n,
            Self::Iota => array.ints_mut().iter_mut().zip(0..).for_each(|(cell, n)| *cell = n),
            _ => std::hint::black_box(array.bytes_mut()).fill(0),
        }
    }

    fn changes(self) -> bool {
        matches!(self, Self::Fresh | Self::State(_) | Self::Scratch)
    }
}

/// `in_panels`, narrow weights keep their format if only products and gathers read them.
pub(super) fn lower(program: &Program, in_panels: bool) -> Lowered {
    let outputs = program.outputs();
    let updated = program.updates().iter().map(|update| update.value);
    let results: Vec<Value> = outputs.iter().map(|port| port.value).chain(updated).collect();
    let needed = program.needed_for(&results);
    let mut last_use = vec![0; needed.len()];
    for (index, node) in program.nodes().iter().enumerate().filter(|(index, _)| needed[*index]) {
        node.op.operands().into_iter().for_each(|operand| last_use[operand.0] = index);
    }
    results.iter().for_each(|result| last_use[result.0] = usize::MAX);

    let mut lowering = Lowering {
        lowered: Lowered::default(),
        real: program.precision().wide(),
        views: HashMap::new(),
        rankings: HashMap::new(),
        updates: program.updates().to_vec(),
        chain: Chain::default(),
        is_unfused: program.is_unfused(),
        now: 0,
    };
    lowering.bind_inputs(program, &widened(program, &results), in_panels);
    for (index, node) in program.nodes().iter().enumerate().filter(|(index, _)| needed[*index]) {
        lowering.now = index;
        let view = lowering.node(Value(index), node);
        lowering.keep(&view, last_use[index]);
        lowering.views.insert(Value(index), view);
    }
    lowering.now = needed.len();
    outputs.iter().for_each(|port| lowering.bind_output(port));
    lowering.replace_state(program);
    lowering.end_chain();
    lowering.lowered
}

/// By value: whether it is read otherwise than as a gather's table, or transposed as a product's right side.
fn widened(program: &Program, results: &[Value]) -> Vec<bool> {
    let mut widened = vec![false; program.nodes().len()];
    results.iter().for_each(|result| widened[result.0] = true);
    let is_input = |value: Value| matches!(program.node(value).op, Op::Input { .. });
    for (index, node) in program.nodes().iter().enumerate().rev() {
        let read = match node.op {
            Op::Matmul { left, right } if !is_input(right) => vec![left],
            Op::Gather { table, ids } if is_input(table) => vec![ids],
            Op::Transpose { of, ref axes }
                if is_input(of) && axes == &[1, 0] && !widened[index] =>
            {
                vec![]
            }
            _ => node.op.operands(),
        };
        read.into_iter().for_each(|operand| widened[operand.0] = true);
    }
    widened
}

struct Lowering {
    lowered: Lowered,
    real: DType,
    views: HashMap<Value, View>,
    /// The best ids of some scores, by k. A top-k's ids and its values share them.
    rankings: HashMap<(Value, usize), View>,
    updates: Vec<Update>,
    /// The latest elementwise steps, which are not in `lowered` yet.
    chain: Chain,
    is_unfused: bool,
    /// The operation that is being lowered.
    now: usize,
}

impl Lowering {
    fn bind_inputs(&mut self, program: &Program, widened: &[bool], in_panels: bool) {
        for port in program.fresh() {
            let view = self.add(port.dtype, &port.shape, Contents::Fresh);
            self.lowered.inputs.push(view.buffer);
            self.views.insert(port.value, view);
        }
        for (index, port) in program.residents().into_iter().enumerate() {
            let node = program.node(port.value);
            let contents = match node.op {
                Op::Input { role: Role::State, .. } => Contents::State(index),
                _ => Contents::Resident(index),
            };
            let is_kept = in_panels && is_narrow(&port) && !widened[port.value.0];
            let dtype = if is_kept { port.dtype } else { self.computed_as(node) };
            let view = self.add(dtype, &port.shape, contents);
            self.views.insert(port.value, view);
        }
    }

    /// A result that a call computes whole is its own output.
    fn bind_output(&mut self, port: &Port) {
        let mut view = self.views[&port.value].clone();
        if !view.is_dense() || self.buffer(&view).contents != Contents::Scratch {
            view = self.copy_as(&view, Contents::Scratch);
        }
        let view = self.converted(&view, port.dtype);
        self.keep(&view, usize::MAX);
        self.lowered.outputs.push((view.buffer, port.bytes()));
    }

    /// No state changes until each new value is safe from that: one may be a view of it.
    fn replace_state(&mut self, program: &Program) {
        let mut pairs = Vec::new();
        for update in program.updates() {
            let mut new = self.views[&update.value].clone();
            if new == self.views[&update.state] {
                continue;
            }
            if matches!(self.buffer(&new).contents, Contents::State(_)) {
                new = self.copy_as(&new, Contents::Scratch);
            }
            pairs.push((self.views[&update.state].clone(), new));
        }
        for (state, new) in pairs {
            self.emit(&state, Work::Copy(Blocks::of([&state, &new])));
        }
    }

    fn node(&mut self, value: Value, node: &Node) -> View {
        let dtype = self.computed_as(node);
        let shape = &node.shape[..];
        let given: Vec<View> = node.op.operands().iter().map(|v| self.views[v].clone()).collect();
        match node.op {
            Op::Input { role: Role::Fresh, .. } => {
                self.converted(&self.views[&value].clone(), dtype)
            }
            Op::Input { .. } => self.views[&value].clone(),
            Op::Constant { value } => self.add(dtype, shape, Contents::Constant(value)),
            Op::Iota { .. } => self.add(dtype, shape, Contents::Iota),
            Op::Broadcast { .. } => given[0].broadcast(shape),
            Op::Transpose { ref axes, .. } => given[0].transposed(axes),
            Op::Slice { axis, start, length, step, .. } => {
                given[0].sliced(axis, start, length, step)
            }
            Op::Windows { axis, size, step, .. } => given[0].windows(axis, size, step),
            Op::Reshape { .. } => self.reshaped(&given[0], shape),
            Op::Unary { function: Unary::ToFloat | Unary::ToInt, .. } => {
                self.converted(&given[0], dtype)
            }
            Op::Unary { function, .. } => {
                let a = self.in_rows(&given[0], shape);
                let out =
                    self.overwritten(&[&a]).unwrap_or_else(|| self.result(dtype, shape, &given));
                self.link(Function::Unary(function), vec![out, a])
            }
            Op::Binary { function, .. } => {
                let [a, b] = [0, 1].map(|nth| self.in_rows(&given[nth], shape));
                let out = self
                    .overwritten(&[&a, &b])
                    .unwrap_or_else(|| self.result(dtype, shape, &given));
                self.link(Function::Binary(function), vec![out, a, b])
            }
            Op::Select { .. } => {
                let mask = given[0].broadcast(shape);
                let mask = if mask.step() == 1 { mask } else { self.dense(&mask) };
                let [a, b] = [1, 2].map(|nth| self.in_rows(&given[nth], shape));
                let out = self.result(dtype, shape, &given);
                self.link(Function::Select, vec![out, mask, a, b])
            }
            Op::Concat { axis, .. } => self.concat(&given, axis, dtype, shape),
            Op::Gather { .. } => self.gather(&given, dtype, shape),
            Op::Scatter { combine, .. } => self.scatter(value, combine, &given),
            Op::GatherMatmul { .. } => self.gathered_product(&given, shape),
            Op::Matmul { .. } => {
                let product = self.product(&given[0], &given[1]);
                let out = self.result(dtype, shape, &given);
                self.emit(&out, Work::Product(product))
            }
            Op::Reduce { function, axis, .. } => {
                let of = self.dense(&given[0]);
                let [outer, inner] = [&shape[..axis], &shape[axis..]].map(|s| s.iter().product());
                let sizes = [outer, of.axes[axis].length, inner];
                let out = self.result(dtype, shape, &given);
                self.emit(&out, Work::Reduce { function, of: of.buffer, shape: sizes })
            }
            Op::TopK { of, k, gives } => self.top_k(of, k, gives, shape),
        }
    }

    fn concat(&mut self, parts: &[View], axis: usize, dtype: DType, shape: &[usize]) -> View {
        let out = self.result(dtype, shape, parts);
        let mut start = 0;
        for part in parts {
            let length = part.axes[axis].length;
            self.emit(&out, Work::Copy(Blocks::of([&out.sliced(axis, start, length, 1), part])));
            start += length;
        }
        out
    }

    /// A stack of left sides against one right side is one tall product.
    fn product(&mut self, left: &View, right: &View) -> Product {
        let left = match right.axes[..] {
            [k, _] => self.reshaped(left, &[left.elements() / k.length, k.length]),
            _ => left.clone(),
        };
        let is_in_panels = self.buffer(right).dtype != self.real;
        Product { left: self.matrices(&left), right: self.matrices(right), is_in_panels }
    }

    fn matrices(&mut self, view: &View) -> Matrices {
        let copied = || Matrices::of(&self.dense(view));
        Matrices::of(view).or_else(copied).expect("BLAS reads a row-major matrix")
    }

    fn top_k(&mut self, of: Value, k: usize, gives: Ranked, shape: &[usize]) -> View {
        let given = [self.dense(&self.views[&of].clone())];
        let scores = given[0].buffer;
        let rows = shape.iter().product::<usize>() / k;
        let length = given[0].elements() / rows;
        if !self.rankings.contains_key(&(of, k)) {
            let ids = self.result(DType::Int, shape, &given);
            self.keep(&ids, usize::MAX);
            self.emit(&ids, Work::BestIds { scores, rows, length, k });
            self.rankings.insert((of, k), ids);
        }
        let ids = self.rankings[&(of, k)].clone();
        if gives == Ranked::Ids {
            return ids;
        }
        let out = self.result(self.real, shape, &given);
        self.emit(&out, Work::BestScores { scores, rows, length, k, ids: ids.buffer })
    }

    fn reshaped(&mut self, view: &View, shape: &[usize]) -> View {
        view.reshaped(shape).unwrap_or_else(|| View::dense(self.dense(view).buffer, shape))
    }

    /// An operand in this shape, with rows that are contiguous or hold one number each.
    fn in_rows(&mut self, view: &View, shape: &[usize]) -> View {
        let spread = view.broadcast(shape);
        if spread.step() <= 1 { spread } else { self.dense(view).broadcast(shape) }
    }

    /// The operand that an elementwise step may overwrite: a whole one that nothing reads later, or
    /// in another way.
    fn overwritten(&self, operands: &[&View]) -> Option<View> {
        let is_spare = |view: &&&View| {
            let buffer = self.buffer(view);
            buffer.contents == Contents::Scratch
                && buffer.read_until == self.now
                && view.is_dense()
                && operands.iter().all(|other| other.buffer != view.buffer || other == *view)
        };
        operands.iter().find(is_spare).map(|view| View::dense(view.buffer, &view.shape()))
    }

    /// The same elements, row-major from their buffer's start.
    fn dense(&mut self, view: &View) -> View {
        if view.is_dense() {
            return View::dense(view.buffer, &view.shape());
        }
        self.copy_as(view, self.results_of(std::slice::from_ref(view)))
    }

    fn copy_as(&mut self, view: &View, contents: Contents) -> View {
        let out = self.allocate(self.buffer(view).dtype, &view.shape(), contents);
        self.emit(&out, Work::Copy(Blocks::of([&out, view])))
    }

    fn converted(&mut self, view: &View, dtype: DType) -> View {
        if self.buffer(view).dtype == dtype {
            return view.clone();
        }
        let given = [self.dense(view)];
        let out = self.result(dtype, &view.shape(), &given);
        self.emit(&out, Work::Convert { of: given[0].buffer, elements: view.elements() })
    }

    fn result(&mut self, dtype: DType, shape: &[usize], operands: &[View]) -> View {
        self.allocate(dtype, shape, self.results_of(operands))
    }

    fn results_of(&self, operands: &[View]) -> Contents {
        let changes = operands.iter().any(|view| self.buffer(view).contents.changes());
        if changes { Contents::Scratch } else { Contents::Folded }
    }

    /// Scratch is the smallest idle buffer that is large enough, if there is one.
    fn allocate(&mut self, dtype: DType, shape: &[usize], contents: Contents) -> View {
        let elements = shape.iter().product();
        let is_idle = |buffer: &Buffer| {
            [contents, buffer.contents] == [Contents::Scratch; 2]
                && buffer.read_until < self.now
                && buffer.dtype == dtype
                && buffer.elements >= elements
        };
        let idle = self.lowered.buffers.iter().enumerate().filter(|(_, buffer)| is_idle(buffer));
        let view = match idle.min_by_key(|(_, buffer)| buffer.elements) {
            Some((id, _)) => View::dense(id, shape),
            None => self.add(dtype, shape, contents),
        };
        self.keep(&view, self.now);
        view
    }

    fn add(&mut self, dtype: DType, shape: &[usize], contents: Contents) -> View {
        let elements = shape.iter().product();
        self.lowered.buffers.push(Buffer { dtype, elements, contents, read_until: self.now });
        View::dense(self.lowered.buffers.len() - 1, shape)
    }

    /// Adds an elementwise step. The first of `views` is its target, which is returned.
    fn link(&mut self, function: Function, views: Vec<View>) -> View {
        let target = views[0].clone();
        let link = Link { function, views };
        if self.is_unfused || !self.buffer(&target).contents.changes() {
            return self.emit(&target, link.whole().work);
        }
        if !self.chain.admits(&link) {
            self.end_chain();
        }
        self.chain.push(link);
        target
    }

    fn end_chain(&mut self) {
        self.lowered.call.extend(self.chain.drain());
    }

    /// Returns the target.
    fn emit(&mut self, target: &View, work: Work) -> View {
        let step = Step { target: target.buffer, work };
        if self.buffer(target).contents.changes() {
            self.end_chain();
            self.lowered.call.push(step);
        } else {
            self.lowered.once.push(step);
        }
        target.clone()
    }

    fn keep(&mut self, view: &View, until: usize) {
        let buffer = &mut self.lowered.buffers[view.buffer];
        buffer.read_until = buffer.read_until.max(until);
    }

    fn buffer(&self, view: &View) -> &Buffer {
        &self.lowered.buffers[view.buffer]
    }

    fn computed_as(&self, node: &Node) -> DType {
        if node.dtype == DType::Int { DType::Int } else { self.real }
    }
}
