//! Evaluates a fused expression a strip at a time. Each step is one vector loop over a strip, and
//! the steps of a strip stay in the nearest caches, so that memory is crossed once.

use std::marker::PhantomData;

use bytemuck::Pod;
use overtake_array::DType;
use overtake_array::ir::{Binary, Scalar, Unary};
use overtake_plan::{Access, Expr, Term, key};

use super::lookup::{Lookup, gather};
use super::registers::{Earlier, Register, Registers};
use crate::blas::grid::memory::Reads;
use crate::blas::grid::part::Part;
use crate::blas::grid::strip::{STRIP, Strip};
use crate::vector::math::Operand::Each;
use crate::vector::math::{self, Number, Real, spread};

/// An expression being run over the strips of one part of a grid, in order.
pub(crate) struct Evaluation<'a, R> {
    grid: Grid<'a>,
    part: Part,
    /// The most columns in a strip.
    width: usize,
    registers: &'a mut Registers,
    started: bool,
    real: PhantomData<R>,
}

#[derive(Clone, Copy)]
struct Grid<'a> {
    expr: &'a Expr,
    columns: usize,
    reads: Reads<'a>,
}

/// Calls a function with the element type of a step's `DType`: i64, or the session's `R`.
macro_rules! typed {
    ($dtype:expr, $function:ident $($arguments:tt)+) => {
        if $dtype == DType::Int { $function::<i64> $($arguments)+ } else { $function::<R> $($arguments)+ }
    };
}

impl<'a, R: Real> Evaluation<'a, R> {
    pub fn new(
        expr: &'a Expr,
        columns: usize,
        part: Part,
        reads: Reads<'a>,
        registers: &'a mut Registers,
    ) -> Self {
        let width = if expr.is_row_wise() { columns } else { STRIP };
        let grid = Grid { expr, columns, reads };
        Self { grid, part, width, registers, started: false, real: PhantomData }
    }

    pub fn strips(&self) -> impl Iterator<Item = Strip> + use<R> {
        Strip::over(self.part.clone(), self.grid.columns, self.width)
    }

    /// `head` starts with the head's results for this strip.
    pub fn run<T: Pod>(&mut self, whole: Strip, head: &[u8]) -> &[T] {
        let Grid { expr, reads, .. } = self.grid;
        for (index, step) in expr.steps.iter().enumerate() {
            let (earlier, mut out) = self.registers.split(index);
            let operands = Operands { grid: self.grid, strip: whole, head, earlier };
            let strip = self.grid.cells_of(index, whole);
            let length = strip.len();
            match step.term {
                // A result is copied over the head, so it cannot be the head's own memory.
                Term::Head if index + 1 == expr.steps.len() => {
                    let bytes = length * size_of::<T>();
                    out.cells_mut()[..bytes].copy_from_slice(&head[..bytes]);
                }
                Term::Head => {}
                Term::Constant(_) if self.started => {}
                Term::Constant(Scalar::Float(x)) => out.cells_mut()[..length].fill(R::of(x)),
                Term::Constant(Scalar::Int(n)) => out.cells_mut()[..length].fill(n),
                Term::Load { buffer, access } => {
                    let access = &expr.accesses[access];
                    // A bias is laid out for the first strip, and serves the later ones.
                    let repeats = access.repeats_rows()
                        && (self.part.columns.len() <= self.width || access.column_stride == 0);
                    if !(self.grid.lies_in_place(index, whole) || (self.started && repeats)) {
                        match reads.narrow(buffer) {
                            Some(source) if step.dtype == DType::Int => {
                                strip.widen_ints(source, access, &mut out.cells_mut()[..length]);
                            }
                            Some(source) => {
                                let cells = &mut out.cells_mut::<R>()[..length];
                                strip.widen(source, access, self.grid.columns, cells);
                            }
                            None => typed!(
                                step.dtype,
                                load(strip, reads.get(buffer), access, out.cells_mut())
                            ),
                        }
                    }
                }
                Term::Position { access } => {
                    let cells = strip.positions(&expr.accesses[access]).zip(out.cells_mut::<i64>());
                    cells.for_each(|(at, cell)| *cell = at as i64);
                }
                Term::Gather { buffer, access, id, rows, stride } => {
                    let access = &expr.accesses[access];
                    let ids = operands.get::<i64>(id);
                    let lookup = Lookup { strip, access, ids, rows, stride };
                    match reads.narrow(buffer) {
                        Some(table) if step.dtype == DType::Int => {
                            lookup.runs(out.cells_mut(), |at, cells| table.widen_ints(at, 1, cells))
                        }
                        Some(table) => {
                            lookup.runs(out.cells_mut::<R>(), |at, cells| table.widen(at, 1, cells))
                        }
                        None => {
                            typed!(step.dtype, gather(lookup, reads.get(buffer), out.cells_mut()))
                        }
                    }
                }
                Term::Unary(Unary::ToFloat, a) => {
                    math::to_float::<R>(operands.get(a), out.cells_mut())
                }
                Term::Unary(Unary::ToInt, a) => math::to_int::<R>(operands.get(a), out.cells_mut()),
                Term::Unary(function, a) => {
                    typed!(step.dtype, unary(function, operands.get(a), out.cells_mut()))
                }
                Term::Binary(function, a, b) => {
                    typed!(
                        step.dtype,
                        binary(function, operands.get(a), operands.get(b), out.cells_mut())
                    );
                }
                Term::Across(function, a) => {
                    math::across::<R>(function, operands.get(a), whole.columns, out.cells_mut());
                }
                Term::Spread(a) => {
                    typed!(step.dtype, spread(operands.get(a), whole.columns, out.cells_mut()))
                }
                Term::Key(score, id) => {
                    let pairs = operands.get(score).iter().zip(operands.get(id));
                    pairs
                        .zip(out.cells_mut())
                        .for_each(|((&x, &id), cell)| *cell = key::new(x, id));
                }
                Term::IdOf(a) => math::map(operands.get(a), out.cells_mut(), key::id),
                Term::ScoreOf(a) => math::map(operands.get(a), out.cells_mut(), key::score),
                Term::Select(mask, a, b) => {
                    let steps = [mask, a, b];
                    match (expr.steps[mask].dtype, step.dtype) {
                        (DType::Int, DType::Int) => operands.select::<i64, i64>(steps, out),
                        (DType::Int, _) => operands.select::<i64, R>(steps, out),
                        (_, DType::Int) => operands.select::<R, i64>(steps, out),
                        _ => operands.select::<R, R>(steps, out),
                    }
                }
            }
        }
        self.started = true;
        let last = expr.steps.len() - 1;
        self.grid.in_place(last, whole).unwrap_or(&self.registers.get(last)[..whole.len()])
    }
}

fn load<T: Pod>(strip: Strip, source: &[T], access: &Access, out: &mut [T]) {
    strip.collect(source, access, &mut out[..strip.len()]);
}

fn unary<T: Number>(function: Unary, a: &[T], out: &mut [T]) {
    T::unary(function, Each(a), out);
}

fn binary<T: Number>(function: Binary, a: &[T], b: &[T], out: &mut [T]) {
    T::binary(function, Each(a), Each(b), out);
}

impl<'a> Grid<'a> {
    /// A per-row step has only the strip's first column.
    fn cells_of(self, step: usize, strip: Strip) -> Strip {
        if self.expr.steps[step].per_row { Strip { columns: 1, ..strip } } else { strip }
    }

    #[inline]
    fn lies_in_place(self, step: usize, strip: Strip) -> bool {
        let step = self.expr.steps[step];
        let Term::Load { access, buffer } = step.term else { return false };
        !step.per_row
            && !self.reads.is_narrow(buffer)
            && strip.is_one_run(&self.expr.accesses[access], self.columns)
    }

    /// A load's cells where they already lie, if they are one run.
    fn in_place<T: Pod>(self, step: usize, strip: Strip) -> Option<&'a [T]> {
        let Term::Load { buffer, access } = self.expr.steps[step].term else { return None };
        let start = || strip.start(&self.expr.accesses[access], 0);
        self.lies_in_place(step, strip).then(|| &self.reads.get(buffer)[start()..][..strip.len()])
    }
}

struct Operands<'a> {
    grid: Grid<'a>,
    strip: Strip,
    head: &'a [u8],
    earlier: Earlier<'a>,
}

impl<'a> Operands<'a> {
    fn select<M: Number, T: Number>(&self, [mask, a, b]: [usize; 3], mut out: Register<'_>) {
        math::select::<M, T>(self.get(mask), Each(self.get(a)), Each(self.get(b)), out.cells_mut());
    }

    fn get<T: Pod>(&self, step: usize) -> &'a [T] {
        let length = self.grid.cells_of(step, self.strip).len();
        match self.grid.expr.steps[step].term {
            Term::Head => bytemuck::cast_slice(&self.head[..length * size_of::<T>()]),
            _ => self.grid.in_place(step, self.strip).unwrap_or(&self.earlier.get(step)[..length]),
        }
    }
}
