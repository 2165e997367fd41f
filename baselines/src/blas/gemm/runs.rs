//! A left side whose rows start anywhere, and are each some runs of contiguous numbers.

use std::ops::Range;

use overtake_plan::Access;

#[derive(Clone, Copy)]
pub(crate) struct Runs<'a, R> {
    pub source: &'a [R],
    /// Where each row starts.
    pub starts: &'a [usize],
    /// Where each run starts within its row, unless a row is one run.
    pub runs: Option<&'a Access>,
    pub run: usize,
}

impl<R: Copy> Runs<'_, R> {
    /// Where these columns lie within each row, in order.
    #[inline]
    pub fn pieces(&self, columns: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let run = self.run;
        (columns.start / run..columns.end.div_ceil(run)).map(move |nth| {
            let start = self.runs.map_or(0, |runs| runs.row_start(nth));
            let from = columns.start.saturating_sub(nth * run);
            start + from..start + run.min(columns.end - nth * run)
        })
    }

    /// Copies its rows of `k` numbers into those of `matrix`, which are `pitch` apart.
    pub fn gather(&self, k: usize, matrix: &mut [R], pitch: usize) {
        for (piece, at) in self.pieces(0..k).zip((0..).step_by(self.run)) {
            for (row, &start) in matrix.chunks_mut(pitch).zip(self.starts) {
                row[at..at + self.run].copy_from_slice(&self.source[start..][piece.clone()]);
            }
        }
    }
}
