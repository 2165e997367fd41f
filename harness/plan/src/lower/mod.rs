//! Walks a program in order, giving each value a layout and each stored value a stage.

mod draft;
mod indexed;
mod product;
mod rank;
mod reduce;
mod storage;
mod two_pass;

use std::collections::{BTreeSet, HashMap};

use overtake_array::ir::{Op, Role};
use overtake_array::{Program, Value};

use crate::fuse::{Fusion, fuse};
use crate::halo::{self, Padded};
use crate::layout::{Layout, Source};
use crate::{
    BufferId, Head, Place, Plan, Stage, Target, attention, buffers, im2col, in_place, users, waves,
};
use draft::Draft;

impl Plan {
    pub fn new(program: &Program, target: Target) -> Self {
        let users = users::of_values(program);
        let keeps_halos = target.keeps_halos && !program.is_unfused();
        let padded = if keeps_halos { halo::find(program) } else { HashMap::new() };
        let mut lowering = Lowering {
            program,
            target,
            rankings: HashMap::new(),
            groupings: HashMap::new(),
            fusion: fuse(program, &users, &padded),
            halves: storage::halves(program),
            wide_operands: storage::wide_operands(program),
            padded,
            users,
            layouts: vec![None; program.nodes().len()],
            outputs: Vec::new(),
            plan: Plan {
                precision: program.precision(),
                coarsest: program.coarsest(),
                buffers: Vec::new(),
                stages: Vec::new(),
                waves: Vec::new(),
            },
        };
        lowering.bind_ports();
        for (index, node) in program.nodes().iter().enumerate() {
            if let Op::Gather { table, .. } = node.op {
                lowering.store(table);
            }
            if !lowering.fusion.fused[index] && lowering.layouts[index].is_none() {
                lowering.layouts[index] = Some(lowering.place(Value(index)));
                lowering.credit(Value(index));
            }
        }
        lowering.deliver();
        users::drop_unread(&mut lowering.plan);
        if !program.is_unfused() {
            attention::fuse(&mut lowering.plan, target);
            if target.implicit_im2col {
                im2col::fuse(&mut lowering.plan);
            }
        }
        in_place::scatter(&mut lowering.plan);
        in_place::update_state(&mut lowering.plan);
        let light_work = target.light_work.filter(|_| !program.is_unfused());
        lowering.plan.waves = waves::find(&lowering.plan, light_work);
        buffers::reuse(lowering.plan)
    }
}

struct Lowering<'a> {
    program: &'a Program,
    target: Target,
    fusion: Fusion,
    users: Vec<Vec<Value>>,
    padded: HashMap<Value, Padded>,
    /// By value: whether a half holds each of its numbers.
    halves: Vec<bool>,
    wide_operands: Vec<bool>,
    /// A value's top k, which its ids and its values share.
    rankings: HashMap<(Value, usize), rank::Ranking>,
    /// The groups of some ids among so many matrices, which their products share.
    groupings: HashMap<(Value, usize), BufferId>,
    /// By value; `None` while it is fused or not yet reached.
    layouts: Vec<Option<Layout>>,
    /// The outputs that no stage has written yet.
    outputs: Vec<(Value, BufferId)>,
    plan: Plan,
}

impl Lowering<'_> {
    fn bind_ports(&mut self) {
        let fresh = self.program.fresh().into_iter().enumerate();
        let residents = self.program.residents().into_iter().enumerate();
        for (index, port) in fresh.chain(residents) {
            let place = match self.program.node(port.value).op {
                Op::Input { role: Role::Fresh, .. } => Place::Fresh(index),
                Op::Input { role: Role::State, .. } => Place::State(index),
                _ => Place::Resident(index),
            };
            let buffer = self.buffer(place, port.dtype, &port.shape);
            self.layouts[port.value.0] = Some(Layout::dense(Source::Buffer(buffer), &port.shape));
        }
        for (index, port) in self.program.outputs().into_iter().enumerate() {
            let buffer = self.buffer(Place::Output(index), port.dtype, &port.shape);
            // A reshape leaves the bytes in order, so what computes its operand can write them.
            let value = match self.program.node(port.value).op {
                Op::Reshape { of, .. } if self.program.node(of).operations(self.program) > 0 => of,
                _ => port.value,
            };
            self.outputs.push((value, buffer));
        }
    }

    fn place(&mut self, value: Value) -> Layout {
        let node = self.program.node(value);
        match &node.op {
            Op::Constant { value } => Layout::dense(Source::Constant(*value), &[]),
            Op::Iota { .. } => Layout::dense(Source::Position, &node.shape),
            Op::Broadcast { of, shape } => self.layout(*of).broadcast(shape),
            Op::Transpose { of, axes } => self.layout(*of).transpose(axes),
            &Op::Slice { of, axis, start, length, step } => {
                self.layout(of).slice(axis, start, length, step)
            }
            &Op::Windows { of, axis, size, step } => self.layout(of).windows(axis, size, step),
            Op::Reshape { of, shape } => self.layout(*of).reshape(shape).unwrap_or_else(|| {
                let (copy, layout) = self.destination(value);
                self.map(*of, copy, &self.dense(copy, *of));
                layout
            }),
            Op::Concat { .. } if self.padded.contains_key(&value) => self.pad(value),
            Op::Concat { .. } => {
                let (target, whole) = self.destination_in_halo(value);
                self.join(value, target, &whole);
                whole
            }
            &Op::TopK { of, k, gives } => self.top_k(value, of, k, gives),
            &Op::Scatter { table, ids, rows, combine } => self.scatter([table, ids, rows], combine),
            &Op::Matmul { left, right } => self.bare_product(value, left, right),
            _ => {
                let (target, store) = self.destination_in_halo(value);
                match self.fusion.head[value.0].filter(|&head| !self.fusion.is_unrolled(head)) {
                    Some(head) => self.headed(head, value, target, &store),
                    None => self.map(value, target, &store),
                }
                store
            }
        }
    }

    /// Writes each part of a join in its place, and so those of a join that is fused into it.
    fn join(&mut self, value: Value, target: BufferId, whole: &Layout) {
        let mut pending = vec![(value, whole.clone())];
        while let Some((part, store)) = pending.pop() {
            match &self.program.node(part).op {
                Op::Concat { parts, axis } if part == value || self.fusion.fused[part.0] => {
                    let mut end = store.shape[*axis];
                    for &inner in parts.iter().rev() {
                        let length = self.program.node(inner).shape[*axis];
                        end -= length;
                        pending.push((inner, store.clone().slice(*axis, end, length, 1)));
                    }
                }
                _ => self.map(part, target, &store),
            }
        }
    }

    /// Notes that the latest stages compute `value`, with all that is fused into it.
    fn credit(&mut self, value: Value) {
        let mut computes = BTreeSet::new();
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if computes.insert(value.0) {
                let operands = self.program.node(value).op.operands().into_iter();
                pending.extend(operands.filter(|operand| self.fusion.fused[operand.0]));
            }
        }
        for stage in self.plan.stages.iter_mut().rev().take_while(|s| s.computes.is_empty()) {
            stage.computes.extend(computes.iter().copied().map(Value));
        }
    }

    /// Copies the outputs that are mere views, then replaces state.
    fn deliver(&mut self) {
        for (value, target) in std::mem::take(&mut self.outputs) {
            self.map(value, target, &self.dense(target, value));
            self.credit(value);
        }
        // No state is overwritten until every update is safe from that: one may be a view of it.
        let mut sources = Vec::new();
        for update in self.program.updates() {
            sources.push(if self.is_in_state(update.value) {
                let node = self.program.node(update.value);
                let copy = self.wide_scratch(node.dtype, &node.shape);
                let layout = self.dense(copy, update.value);
                self.map(update.value, copy, &layout);
                layout
            } else {
                self.layout(update.value)
            });
        }
        for (update, source) in self.program.updates().iter().zip(sources) {
            let store = self.layout(update.state);
            if let Source::Buffer(target) = store.source {
                let draft = Draft::copy(source, self.program.node(update.state).dtype);
                self.push_map(draft, target, &store);
            }
        }
    }

    fn is_in_state(&self, value: Value) -> bool {
        matches!(self.layout(value).source,
            Source::Buffer(buffer) if matches!(self.plan.buffers[buffer].place, Place::State(_)))
    }

    fn map(&mut self, value: Value, target: BufferId, store: &Layout) {
        self.push_map(Draft::of(self, value), target, store);
    }

    /// Elementwise work gets the longest rows that all its layouts allow.
    fn push_map(&mut self, draft: Draft, target: BufferId, store: &Layout) {
        let rank = store.shape.len();
        let merges = |split: usize| {
            draft.layouts().chain([store]).all(|layout| layout.stride_over(split..rank).is_some())
        };
        let longest = (0..rank).find(|&split| merges(split)).unwrap_or(rank);
        let split = if draft.is_row_wise() { rank - 1 } else { longest };
        self.push(None, draft, target, store, split);
    }

    fn headed(&mut self, head: Value, root: Value, target: BufferId, store: &Layout) {
        let rank = store.shape.len();
        let (head, split) = match self.program.node(head).op {
            Op::Matmul { left, right } => {
                (Head::Product(self.product(left, right, true)), rank - 1)
            }
            Op::GatherMatmul { left, right, ids } => {
                let grouped = Head::Grouped(self.grouped(left, right, ids));
                if self.target.finishes_grouped_products || head == root {
                    (grouped, rank - 1)
                } else {
                    self.push(Some(grouped), Draft::of(self, head), target, store, rank - 1);
                    (Head::Previous, rank - 1)
                }
            }
            Op::Reduce { function, of, axis } => {
                (Head::Reduce(self.reduce(function, of, axis)), rank)
            }
            _ => unreachable!("only products and reductions head a stage"),
        };
        self.push(Some(head), Draft::of(self, root), target, store, split);
    }

    fn push(
        &mut self,
        head: Option<Head>,
        draft: Draft,
        target: BufferId,
        store: &Layout,
        split: usize,
    ) {
        self.plan.stages.push(Stage {
            rows: store.shape[..split].iter().product(),
            columns: store.shape[split..].iter().product(),
            head,
            expr: draft.finish(split),
            target,
            store: store.access(split),
            computes: Vec::new(),
        });
    }

    fn layout(&self, value: Value) -> Layout {
        self.layouts[value.0].clone().expect("fusion stores every value that is read by layout")
    }
}
