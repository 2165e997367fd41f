//! Runs compiled code on evenly spaced rows, a tile of registers at a time. An instruction is chosen once
//! for a whole tile, so choosing costs little beside its arithmetic.
#![allow(unsafe_code)]
// A closure would not inherit the CPU's features.
#![allow(clippy::needless_range_loop)]

use std::mem::MaybeUninit;

use overtake_array::ir::Unary;

use super::code::{Function, Instruction, Operand, SLOTS};
use crate::vector::exponential::sigmoid;
use crate::vector::math::{Number, Operand::InPlace};
use crate::vector::simd::{Routine, Vector};

/// The rows of a tile.
const HIGH: usize = 4;

/// Where a load's first row starts, and how far apart its rows are.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: *const f32,
    pub apart: usize,
}

/// `columns` is at least a vector. Each load and the target reach `rows` rows of that many cells, or of
/// one for [`Operand::RowNumber`]. A load may be the target's own cells, and overlaps it in no other way.
pub(super) struct Line<'a> {
    pub instructions: &'a [Instruction],
    pub loads: &'a [Rows],
    pub target: Rows,
    pub rows: usize,
    pub columns: usize,
}

impl Routine for Line<'_> {
    type Output = ();

    #[inline(always)]
    unsafe fn run<V: Vector>(self) {
        let lanes = V::LANES;
        for top in (0..self.rows).step_by(HIGH) {
            // Past an edge a tile repeats its own cells, which it stores only once all are computed.
            let mut rows = [top; HIGH];
            for r in 0..HIGH {
                rows[r] = (top + r).min(self.rows - 1);
            }
            let mut first = 0;
            while first < self.columns {
                let left = self.columns - first;
                // SAFETY: the tile is within the line, and the caller vouches for the instruction set.
                unsafe {
                    if V::REGISTERS >= 32 && (left == 4 * lanes || left >= 5 * lanes) {
                        let columns = [first, first + lanes, first + 2 * lanes, first + 3 * lanes];
                        Tile { rows, columns }.run::<V>(&self);
                        first += 4 * lanes;
                    } else {
                        // What remains is never less than a vector.
                        let is_awkward = left > 2 * lanes && left < 3 * lanes;
                        let width = if is_awkward { lanes } else { left.min(2 * lanes) };
                        Tile { rows, columns: [first, first + width - lanes] }.run::<V>(&self);
                        first += width;
                    }
                }
            }
        }
    }
}

/// The rows, and the columns at which each row's vectors start.
#[derive(Clone, Copy)]
struct Tile<const WIDE: usize> {
    rows: [usize; HIGH],
    columns: [usize; WIDE],
}

type Cells<V, const WIDE: usize> = [[V; WIDE]; HIGH];

impl<const WIDE: usize> Tile<WIDE> {
    /// # Safety
    /// As for [`Line`], and the vector's instruction set is enabled.
    #[inline(always)]
    unsafe fn run<V: Vector>(self, line: &Line<'_>) {
        // SAFETY: every access is within the line, and the code reads a slot only after it has kept one.
        unsafe {
            let mut all = [[V::splat(0.0); WIDE]; HIGH];
            let mut slots = [MaybeUninit::<Cells<V, WIDE>>::uninit(); SLOTS];

            macro_rules! each {
                (|$r:ident, $v:ident, $a:ident| $result:expr) => {
                    for $r in 0..HIGH {
                        for $v in 0..WIDE {
                            let $a = all[$r][$v];
                            all[$r][$v] = $result;
                        }
                    }
                };
            }
            macro_rules! with {
                ($operand:expr, |$a:ident, $b:ident| $result:expr) => {
                    match $operand {
                        Operand::Cells(load) => {
                            let load = *line.loads.get_unchecked(load);
                            each!(|r, v, $a| {
                                let $b = V::load(self.row(load, r).add(self.columns[v]));
                                $result
                            })
                        }
                        Operand::RowNumber(load) => {
                            let load = *line.loads.get_unchecked(load);
                            each!(|r, v, $a| {
                                let $b = V::splat(*self.row(load, r));
                                $result
                            })
                        }
                        Operand::Number(x) => each!(|r, v, $a| {
                            let $b = V::splat(x);
                            $result
                        }),
                        Operand::Slot(slot) => each!(|r, v, $a| {
                            let $b = slots.get_unchecked(slot).assume_init_ref()[r][v];
                            $result
                        }),
                    }
                };
            }

            for instruction in line.instructions {
                match *instruction {
                    // A number is never NaN, so these two need no test for that.
                    Instruction::Apply(Function::Max, Operand::Number(x)) => {
                        each!(|r, v, a| V::larger(V::splat(x), a))
                    }
                    Instruction::Apply(Function::Min, Operand::Number(x)) => {
                        each!(|r, v, a| V::smaller(V::splat(x), a))
                    }
                    Instruction::Apply(function, operand) => match function {
                        Function::Set => with!(operand, |_a, b| b),
                        Function::Add => with!(operand, |a, b| V::plus(a, b)),
                        Function::Sub => with!(operand, |a, b| V::minus(a, b)),
                        Function::SubFrom => with!(operand, |a, b| V::minus(b, a)),
                        Function::Mul => with!(operand, |a, b| V::times(a, b)),
                        Function::Div => with!(operand, |a, b| V::over(a, b)),
                        Function::DivInto => with!(operand, |a, b| V::over(b, a)),
                        Function::Max => with!(operand, |a, b| V::or_nan(a, V::larger(a, b))),
                        Function::Min => with!(operand, |a, b| V::or_nan(a, V::smaller(a, b))),
                    },
                    Instruction::Unary(Unary::Sigmoid) => each!(|r, v, a| sigmoid(a)),
                    Instruction::Unary(function) => {
                        let mut spilled = all;
                        let start = spilled.as_mut_ptr().cast::<f32>();
                        let cells = std::slice::from_raw_parts_mut(start, HIGH * WIDE * V::LANES);
                        f32::unary(function, InPlace, cells);
                        all = spilled;
                    }
                    Instruction::Keep(slot) => _ = slots.get_unchecked_mut(slot).write(all),
                    Instruction::Taps(ref taps) => {
                        let apart = line.loads.get_unchecked(taps.get_unchecked(0)[0]).apart;
                        for &[cells, filter] in taps {
                            let cells = Rows { apart, ..*line.loads.get_unchecked(cells) };
                            let filter = line.loads.get_unchecked(filter).start;
                            each!(|r, v, sum| {
                                let x = V::load(self.row(cells, r).add(self.columns[v]));
                                V::plus_product(sum, x, V::load(filter.add(self.columns[v])))
                            })
                        }
                    }
                }
            }
            for r in 0..HIGH {
                for v in 0..WIDE {
                    all[r][v].store(self.row(line.target, r).add(self.columns[v]).cast_mut());
                }
            }
        }
    }

    #[inline(always)]
    fn row(self, rows: Rows, nth: usize) -> *const f32 {
        rows.start.wrapping_add(self.rows[nth] * rows.apart)
    }
}
