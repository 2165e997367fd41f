//! A stage's expression as one pass, in which the results between its steps stay in registers.

mod code;
mod machine;

use overtake_array::{DType, Precision};
use overtake_plan::{Head, Plan, Stage};

use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::vector::simd::{InstructionSet, MOST_LANES};
use code::{Code, LOADS};
use machine::{Line, Rows};

/// One long row is folded into rows of this many cells, so that it fills the tiles.
const FOLD: usize = 4 * MOST_LANES;

pub(crate) struct Pass {
    code: Code,
    instructions: InstructionSet,
}

impl Pass {
    pub fn new(plan: &Plan, stage: &Stage) -> Option<Self> {
        let suits = plan.precision != Precision::F64
            && plan.buffers[stage.target].dtype == DType::Float
            && stage.store.column_stride == 1
            && !matches!(stage.head, Some(Head::Reduce(_)));
        let instructions = InstructionSet::available().next().filter(|_| suits)?;
        Some(Self { code: Code::compile(plan, stage)?, instructions })
    }

    /// Whether its rows fill a vector.
    pub fn suits(part: &Part) -> bool {
        part.columns.len() >= MOST_LANES
    }

    /// `heads` holds the head's results for the part, densely, unless they are in the target.
    pub fn run(
        &self,
        stage: &Stage,
        part: &Part,
        heads: Option<&[f32]>,
        reads: Reads<'_>,
        target: &mut Target<'_>,
    ) {
        assert!(Self::suits(part));
        let Code { instructions, loads } = &self.code;
        let first = part.columns.start;
        let columns = part.columns.len();
        let mut all = [Rows { start: std::ptr::null(), apart: 0 }; LOADS];
        let all = &mut all[..=loads.len()];
        let mut row = part.rows.start;
        while row < part.rows.end {
            let accesses = loads.iter().map(|(_, access)| access).chain([&stage.store]);
            let rows =
                accesses.fold(part.rows.end - row, |n, access| n.min(access.line(row).extent));
            let within = |cells: &[f32], apart: usize, across: usize| Rows {
                start: cells[..=(rows - 1) * apart + (columns - 1) * across].as_ptr(),
                apart,
            };
            for (rows, (buffer, access)) in all.iter_mut().zip(loads) {
                let start = access.row_start(row) + first * access.column_stride;
                let apart = access.line(row).stride;
                *rows = within(&reads.get(*buffer)[start..], apart, access.column_stride);
            }
            let apart = if rows > 1 { stage.store.line(row).stride } else { columns };
            let mut cells = target.matrix(stage.store.row_start(row) + first, rows, columns, apart);
            let mut target = Rows { start: cells.as_mut_ptr(), apart };
            all[loads.len()] = heads.map_or(target, |heads| {
                within(&heads[(row - part.rows.start) * columns..], columns, 1)
            });

            let mut rest = columns;
            if rows == 1 && columns > 2 * FOLD && stage.rows == 1 {
                let folds = (columns - MOST_LANES) / FOLD;
                let strides = loads.iter().map(|(_, access)| access.column_stride).chain([1]);
                all.iter_mut().zip(strides).for_each(|(rows, across)| rows.apart = FOLD * across);
                target.apart = FOLD;
                let folded = Line { instructions, loads: all, target, rows: folds, columns: FOLD };
                self.instructions.run(folded);
                for rows in all.iter_mut().chain([&mut target]) {
                    rows.start = rows.start.wrapping_add(folds * rows.apart);
                }
                rest -= folds * FOLD;
            }
            self.instructions.run(Line { instructions, loads: all, target, rows, columns: rest });
            row += rows;
        }
    }
}
