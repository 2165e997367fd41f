//! Calls that each have a process to themselves: a command's, and every engine's in a whole run. The
//! process is the unit of replication, so such a block has one call, and that is timed.

use std::sync::Arc;
use std::time::Instant;

use overtake_worker::protocol::Series;

use super::EngineRun;
use super::block::{Unchecked, setup};
use crate::MissingCell;
use crate::check::Checked;
use crate::record::Block;
use crate::shared::Staged;

impl EngineRun {
    pub(super) fn process_call(
        &mut self,
        staged: Arc<Staged>,
        round: u32,
    ) -> Result<Unchecked, MissingCell> {
        let cell = &self.cells[&staged.point];
        let identity = self.worker.identity();
        // A command's worker times the command. Any other worker is itself the process that is timed.
        let runs_command = identity.runs_command;
        let split = runs_command && identity.splits_calls;
        let series = Series { split, ..staged.series(0, 1..=1, cell.call) };
        if !runs_command {
            self.worker.stop();
        }
        let start = Instant::now();
        let opened = staged.open(&mut self.worker, &cell.schedule)?;
        let [calls] = self.worker.block(&staged.slots, Default::default(), [series], cell.call)?;
        let time = if runs_command { calls[0].ns } else { start.elapsed().into() };
        self.worker.close()?;

        let block = Block {
            engine: self.name().to_owned(),
            point: staged.point.clone(),
            round,
            setup: setup(&self.worker, &opened, &calls[0]),
            calls_ns: vec![time],
            split: Vec::from_iter(calls[0].split),
            profiled: Vec::new(),
            checked: Checked::default(),
        };
        let timed = staged.batches(0..1);
        Ok(Unchecked { block, ran: vec![timed.clone()], timed, staged })
    }
}
