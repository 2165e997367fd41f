//! Each stage's share of a call.

use std::time::{Duration, Instant};

use overtake_array::{Array, EngineRole, Point, Schedule, StageTime};

use super::SharedArrays;
use crate::MissingCell;
use crate::worker::WorkerHandle;

/// A profile has at least the fewest calls, and more while they are quick.
const FEWEST_CALLS: usize = 3;
const MOST_CALLS: usize = 31;
const PATIENCE: Duration = Duration::from_millis(500);

/// What raises a device's clocks first.
const WARM_UP: Duration = Duration::from_millis(50);

impl SharedArrays<'_> {
    /// The median time of each stage, in calls on these inputs whose answers are not checked. It is empty
    /// where the engine cannot tell its stages apart under this schedule.
    pub fn profile(
        &mut self,
        worker: &mut WorkerHandle,
        point: &Point,
        schedule: &Schedule,
        inputs: &[Array],
    ) -> Result<Vec<StageTime>, MissingCell> {
        let scale =
            if worker.role() == EngineRole::Device { worker.timer_scale()? } else { Some(1.0) };
        let Some(scale) = scale else { return Ok(Vec::new()) };
        self.clear_slots();
        let staged = self.stage(point)?;
        self.reserve_slots(&staged, 1)?;
        self.write_inputs(&staged, 0, inputs)?;
        staged.open(worker, schedule)?;
        worker.block(
            &staged.slots,
            WARM_UP,
            [staged.series(0, 1..=1, Duration::ZERO)],
            Duration::ZERO,
        )?;
        let start = Instant::now();
        let mut calls = Vec::new();
        while calls.len() < FEWEST_CALLS || calls.len() < MOST_CALLS && start.elapsed() < PATIENCE {
            calls.push(worker.time_stages()?);
        }
        worker.close()?;
        let mut stages = calls[0].clone();
        for (nth, stage) in stages.iter_mut().enumerate() {
            let mut times: Vec<Duration> =
                calls.iter().filter_map(|call| Some(call.get(nth)?.time)).collect();
            times.sort_unstable();
            stage.time = times[times.len() / 2].mul_f64(scale);
        }
        Ok(stages)
    }
}
