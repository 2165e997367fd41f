//! Calls that are made only for their answers.

use std::ops::Range;
use std::time::Duration;

use overtake_array::{Array, Point, Schedule};

use super::{SharedArrays, Staged};
use crate::check::{Checked, Checker, Stepwise, check_block};
use crate::worker::WorkerHandle;
use crate::{MissingCell, MissingKind};

impl SharedArrays<'_> {
    /// One untimed call. Its outputs are checked against the reference. For a
    /// program with state, `inputs` may hold those of several calls, whose outputs then come in turn.
    pub fn call_once(
        &mut self,
        worker: &mut WorkerHandle,
        point: &Point,
        schedule: &Schedule,
        inputs: &[Array],
    ) -> Result<(Vec<Array>, Checked), MissingCell> {
        let (outputs, checked) = self.answer(worker, point, schedule, inputs)?;
        Ok((outputs, checked?))
    }

    /// As [`Self::call_once`], with the outputs whatever the check says of them.
    pub fn answer(
        &mut self,
        worker: &mut WorkerHandle,
        point: &Point,
        schedule: &Schedule,
        inputs: &[Array],
    ) -> Result<(Vec<Array>, Result<Checked, MissingCell>), MissingCell> {
        self.clear_slots();
        let staged = self.stage(point)?;
        let batches = inputs.chunks(staged.fresh.len().max(1));
        let count = batches.len().max(1);
        self.reserve_slots(&staged, count)?;
        for (nth, batch) in batches.chain([inputs]).take(count).enumerate() {
            self.write_inputs(&staged, nth, batch)?;
        }
        self.poison(&staged, count);
        staged.open(worker, schedule)?;
        let series = staged.series(0, count..=count, Duration::ZERO);
        worker.block(&staged.slots, Duration::ZERO, [series], Duration::ZERO)?;
        worker.close()?;

        let contents = self.contents();
        let calls: Vec<_> = (0..count).map(|nth| contents.batch(&staged, nth)).collect();
        let checker = Checker::new(&staged.program, contents.residents(&staged));
        let checked = checker.judge(&calls);
        let arrays = calls.iter().flat_map(|(_, outputs)| staged.outputs.iter().zip(outputs));
        let arrays = arrays.map(|(p, bytes)| Array::from_bytes(p.dtype, &p.shape, bytes)).collect();
        let checked =
            checked.or_else(|missing| self.appeal(missing, worker, &staged, schedule, 0..count));
        Ok((arrays, checked))
    }

    /// Checks a block's calls in full, and step by step if that fails. `ran` holds the batches of
    /// all its calls.
    pub(crate) fn check_calls(
        &mut self,
        worker: &mut WorkerHandle,
        staged: &Staged,
        schedule: &Schedule,
        ran: &[Range<usize>],
        timed: Range<usize>,
    ) -> Result<Checked, MissingCell> {
        let contents = self.contents();
        let checked =
            check_block(&contents.checker(staged), |nth| contents.batch(staged, nth), ran, &timed);
        checked.or_else(|missing| self.appeal(missing, worker, staged, schedule, timed))
    }

    /// Checks these batches of `staged` [step by step](Stepwise), where the whole check came to `missing`.
    /// That stands unless every step passes.
    fn appeal(
        &mut self,
        missing: MissingCell,
        worker: &mut WorkerHandle,
        staged: &Staged,
        schedule: &Schedule,
        batches: Range<usize>,
    ) -> Result<Checked, MissingCell> {
        let is_of_accuracy =
            matches!(missing.kind, MissingKind::Unverifiable | MissingKind::WrongAnswer);
        let Some(stepwise) = Stepwise::of(&staged.program).filter(|_| is_of_accuracy) else {
            return Err(missing);
        };
        let slots_end = self.slots_end;
        let calls = batches.len() / staged.burst;
        let mut judge = || {
            let exposed = self.stage_program(&staged.point, stepwise.exposed.clone())?;
            self.reserve_slots(&exposed, calls)?;
            for (to, from) in batches.clone().enumerate() {
                let inputs =
                    staged.batch_start(from)..staged.batch_start(from) + staged.slots.outputs[0];
                self.slots.bytes_mut().copy_within(inputs, exposed.batch_start(to));
            }
            self.poison(&exposed, calls);
            exposed.open(worker, schedule)?;
            let series = exposed.series(0, calls..=calls, Duration::ZERO);
            worker.block(&exposed.slots, Duration::ZERO, [series], Duration::ZERO)?;
            worker.close()?;
            let contents = self.contents();
            let timed: Vec<_> = batches.clone().map(|nth| contents.batch(staged, nth)).collect();
            let again: Vec<_> = (0..timed.len()).map(|nth| contents.batch(&exposed, nth)).collect();
            stepwise.judge(contents.residents(staged), &timed, &again)
        };
        let checked = judge();
        self.slots_end = slots_end;
        checked.map_err(|_| missing)
    }
}
