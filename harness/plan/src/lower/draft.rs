//! An expression whose loads are still layouts over the stage's full shape.

use std::collections::{BTreeSet, HashMap};

use overtake_array::ir::{Binary, Op, Reduction};
use overtake_array::{DType, Value};

use super::Lowering;
use crate::layout::{Layout, Source};
use crate::{Expr, Step, Term};

#[derive(Clone, Default)]
pub(super) struct Draft {
    steps: Vec<Step>,
    layouts: Vec<Layout>,
    /// Whether the steps being added are per row.
    per_row: bool,
}

impl Draft {
    pub fn copy(layout: Layout, dtype: DType) -> Self {
        let mut draft = Self::default();
        draft.load(layout, dtype);
        draft
    }

    /// Computes `root` from the nearest values that already have a layout.
    pub fn of(lowering: &Lowering<'_>, root: Value) -> Self {
        let program = lowering.program;
        let row_wise = lowering.fusion.row_wise[root.0];
        let shape = &program.node(root).shape;
        if let Some(layout) = &lowering.layouts[root.0] {
            return Self::copy(layout.clone().broadcast(shape), program.node(root).dtype);
        }
        let mut draft = Self::default();
        let mut step_of: HashMap<(Value, bool), usize> = HashMap::new();
        for value in members(lowering, root) {
            let node = program.node(value);
            let per_row = row_wise && node.shape != *shape;
            draft.per_row = per_row;
            let mut operand = |of: Value| {
                let key = (of, per_row);
                let dtype = program.node(of).dtype;
                let step = match (step_of.get(&key), &lowering.layouts[of.0]) {
                    (Some(&step), _) => step,
                    (_, Some(layout)) => draft.load(layout.clone().broadcast(shape), dtype),
                    _ => draft.step(dtype, Term::Spread(step_of[&(of, true)])),
                };
                *step_of.entry(key).or_insert(step)
            };
            let term = match node.op {
                Op::Reduce { function, of, axis } if lowering.fusion.is_unrolled(value) => {
                    let length = program.node(of).shape[axis];
                    let last = draft.unroll(&Self::of(lowering, of), function, axis, length);
                    step_of.insert((value, per_row), last);
                    continue;
                }
                Op::Unary { function, of } => Term::Unary(function, operand(of)),
                Op::Binary { function, left, right } => {
                    Term::Binary(function, operand(left), operand(right))
                }
                Op::Select { mask, then, otherwise } => {
                    Term::Select(operand(mask), operand(then), operand(otherwise))
                }
                Op::Gather { table, ids } => {
                    draft.gather(lowering.layout(table), lowering.layout(ids), shape)
                }
                Op::Reduce { function, of, .. } if row_wise => {
                    draft.per_row = false;
                    let cells = *step_of.entry((of, false)).or_insert_with(|| {
                        draft.load(lowering.layout(of).broadcast(shape), DType::Float)
                    });
                    draft.per_row = true;
                    Term::Across(function, cells)
                }
                _ => Term::Head,
            };
            step_of.insert((value, per_row), draft.step(node.dtype, term));
        }
        draft
    }

    pub fn is_row_wise(&self) -> bool {
        self.steps.iter().any(|step| step.per_row)
    }

    pub fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.layouts.iter()
    }

    pub fn with_last(mut self, axis: usize) -> Self {
        self.layouts = self.layouts.into_iter().map(|layout| layout.with_last(axis)).collect();
        self
    }

    /// Cuts `count` runs of `span` from the last axis, from `start` on, and gives them an axis.
    pub fn in_runs(mut self, start: usize, count: usize, span: usize) -> Self {
        let cut = |layout: Layout| {
            let last = layout.shape.len() - 1;
            layout.slice(last, start, count * span, 1).windows(last, span, span)
        };
        self.layouts = self.layouts.into_iter().map(cut).collect();
        self
    }

    pub fn finish(self, split: usize) -> Expr {
        let accesses = self.layouts.iter().map(|layout| layout.access(split)).collect();
        Expr { steps: self.steps, accesses }
    }

    /// Adds `body` once for each position along `axis`, and combines the results. Returns the last step.
    fn unroll(&mut self, body: &Self, function: Reduction, axis: usize, length: usize) -> usize {
        let combine = if function == Reduction::Sum { Binary::Add } else { Binary::Max };
        let mut so_far = None;
        for position in 0..length {
            let steps = self.steps.len();
            let layouts = self.layouts.len();
            let slices = body.layouts().map(|layout| layout.clone().slice(axis, position, 1, 1));
            self.layouts.extend(slices);
            let shifted =
                |step: &Step| Step { term: step.term.moved(|at| at + steps, layouts), ..*step };
            self.steps.extend(body.steps.iter().map(shifted));
            let term = self.steps.len() - 1;
            so_far = Some(so_far.map_or(term, |before| {
                self.step(self.steps[term].dtype, Term::Binary(combine, before, term))
            }));
        }
        self.steps.len() - 1
    }

    fn gather(&mut self, table: Layout, ids: Layout, shape: &[usize]) -> Term {
        let Source::Buffer(buffer) = table.source else {
            unreachable!("a table is copied to a buffer before its stage is drafted")
        };
        let rows = table.shape[0];
        let stride = table.strides[0];
        let rank = ids.shape.len();
        let within_row = table.clone().repeat(0..1, &ids.shape).broadcast(shape);
        let id = self.load(ids.repeat(rank..rank, &table.shape[1..]).broadcast(shape), DType::Int);
        Term::Gather { buffer, access: self.access(within_row), id, rows, stride }
    }

    fn load(&mut self, layout: Layout, dtype: DType) -> usize {
        let term = match layout.source {
            Source::Constant(scalar) => Term::Constant(scalar),
            Source::Buffer(buffer) => Term::Load { buffer, access: self.access(layout) },
            Source::Position => Term::Position { access: self.access(layout) },
        };
        self.step(dtype, term)
    }

    fn access(&mut self, layout: Layout) -> usize {
        self.layouts.push(layout);
        self.layouts.len() - 1
    }

    fn step(&mut self, dtype: DType, term: Term) -> usize {
        self.steps.push(Step { dtype, term, per_row: self.per_row });
        self.steps.len() - 1
    }
}

/// The values that `root`'s expression computes, operands first.
fn members(lowering: &Lowering<'_>, root: Value) -> impl Iterator<Item = Value> + use<> {
    let mut found = BTreeSet::new();
    let mut pending = vec![root];
    while let Some(value) = pending.pop() {
        let op = &lowering.program.node(value).op;
        let within = match op {
            Op::Reduce { .. } => lowering.fusion.row_wise[root.0],
            _ => matches!(op, Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. }),
        };
        if lowering.layouts[value.0].is_none() && found.insert(value.0) && within {
            pending.extend(op.operands());
        }
    }
    found.into_iter().map(Value)
}
