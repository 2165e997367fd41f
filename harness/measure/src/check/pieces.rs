//! How calls are cut into the pieces that the reference evaluates. The rows of a row-wise program
//! are stacked across calls. Any other call counts as one row, and calls that share state stay together.

use std::ops::Range;

use overtake_array::Program;
use overtake_baselines::working_bytes;
use overtake_plan::RowWise;

use super::Slot;

/// A piece stays in cache, unless it takes more rows to be worth reading the weights for.
const LEAST_PIECE_BYTES: u64 = 2 << 20;
const MOST_PIECE_BYTES: u64 = 256 << 20;

/// What the pieces that are evaluated side by side may take.
const BYTES_PER_THREAD: u64 = 96 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    pub call: usize,
    pub index: usize,
}

pub(super) struct Cutting {
    row_wise: Option<RowWise>,
    has_state: bool,
    /// What the reference needs for one row.
    row_bytes: u64,
    piece_rows: usize,
}

impl Cutting {
    pub fn of(program: &Program) -> Self {
        let has_state = !program.updates().is_empty();
        let row_wise = RowWise::analyse(program).filter(|_| !has_state);
        // Each number has a bound beside it.
        let bytes = |program: &Program| working_bytes(program).saturating_mul(2).max(1);
        let Some(rows) = &row_wise else {
            return Self { row_wise, has_state, row_bytes: bytes(program), piece_rows: 1 };
        };
        let row_bytes = bytes(&rows.with_rows(1));
        let growth = bytes(&rows.with_rows(rows.batch().min(2))).saturating_sub(row_bytes).max(1);
        let wanted = (4 * program.cost().resident_bytes).clamp(LEAST_PIECE_BYTES, MOST_PIECE_BYTES);
        // With one row, a program does not show which of its axes of 1 could grow.
        let piece_rows = if rows.batch() == 1 { 1 } else { (wanted / growth).max(1) as usize };
        Self { row_wise, has_state, row_bytes, piece_rows }
    }

    pub fn has_state(&self) -> bool {
        self.has_state
    }

    /// The rows of a call.
    pub fn batch(&self) -> usize {
        self.row_wise.as_ref().map_or(1, RowWise::batch)
    }

    /// Rows are numbered through all the calls.
    pub fn rows(&self, numbers: Range<usize>) -> Vec<Row> {
        let batch = self.batch();
        let mut rows = Vec::with_capacity(numbers.len());
        for call in numbers.start / batch..numbers.end.div_ceil(batch) {
            let piece_bytes =
                numbers.start.saturating_sub(call * batch)..batch.min(numbers.end - call * batch);
            rows.extend(piece_bytes.map(|index| Row { call, index }));
        }
        rows
    }

    /// The numbers of each piece's rows.
    pub fn pieces(&self, calls: usize) -> Vec<Range<usize>> {
        let all = calls * self.batch();
        let size = if self.has_state { all.max(1) } else { self.piece_rows };
        (0..all).step_by(size).map(|first| first..all.min(first + size)).collect()
    }

    pub fn piece_rows(&self) -> usize {
        self.piece_rows
    }

    fn piece_bytes(&self) -> u64 {
        let stacked = self.row_wise.as_ref().map(|rows| rows.with_rows(self.piece_rows));
        stacked.map_or(self.row_bytes, |program| 2 * working_bytes(&program)).max(1)
    }

    pub fn pieces_at_once(&self) -> usize {
        let room = BYTES_PER_THREAD * rayon::current_num_threads() as u64;
        (room / self.piece_bytes()).max(1) as usize
    }

    pub fn working_bytes(&self) -> u64 {
        let at_once = self.pieces_at_once().min(rayon::current_num_threads());
        self.piece_bytes().saturating_mul(at_once as u64)
    }

    /// What the reference runs for a piece of this many rows.
    pub fn program(&self, whole: &Program, rows: usize) -> Program {
        self.row_wise.as_ref().map_or_else(|| whole.clone(), |row_wise| row_wise.with_rows(rows))
    }

    /// The inputs of each call that the reference makes for these rows.
    pub fn inputs(&self, calls: &[Slot<'_>], rows: &[Row]) -> Vec<Vec<Vec<u8>>> {
        let stacked = |rows: &[Row]| {
            let input = |input: usize| {
                let parts = runs(rows).map(|run| self.part(calls[run[0].call].0[input], run));
                parts.collect::<Vec<_>>().concat()
            };
            (0..calls[0].0.len()).map(input).collect()
        };
        rows.chunks(if self.row_wise.is_some() { usize::MAX } else { 1 }).map(stacked).collect()
    }

    /// An output's part for one of [`runs`].
    pub fn output<'c>(&self, calls: &[Slot<'c>], run: &[Row], output: usize) -> &'c [u8] {
        self.part(calls[run[0].call].1[output], run)
    }

    fn part<'c>(&self, array: &'c [u8], run: &[Row]) -> &'c [u8] {
        let bytes = array.len() / self.batch();
        &array[run[0].index * bytes..][..run.len() * bytes]
    }
}

/// The stretches of rows that lie side by side in one call.
pub(super) fn runs(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|a, b| a.call == b.call && a.index + 1 == b.index)
}
