//! The arrangements of threads and tiles that the sweep times.

use overtake_array::{Cost, Program, Schedule};
use overtake_plan::{Grouped, Head, RowWise};

use super::split::THREAD_OPERATIONS;
use super::target;
use crate::blas::gemm::packed;
use crate::library::{self, Threads};

/// The setting that cuts a batch into tiles of this many rows, which the engine's own threads
/// share.
pub(crate) const TILE_ROWS: &str = "tile_rows";

/// The setting under which the engine's own threads share each stage of the whole batch. With
/// neither setting, any threads are the library's.
pub(crate) const SPLIT_STAGES: &str = "split_stages";

/// The setting under which residents that are multiplied by are packed once, and not by BLAS.
pub(crate) const PACKED: &str = "packed";

/// Every tile reads all the residents, and every split stage makes its threads wait for each other.
/// Splitting is tried from the first of these sizes of the residents, and tiles up to the second.
const LEAST_BYTES_TO_SPLIT: u64 = 256 << 10;
const MOST_BYTES_TO_TILE: u64 = 32 << 20;

/// A tile with this many operations for each resident byte is worth reading larger residents for,
/// as a picture's convolutions are.
const TILE_INTENSITY: u64 = 16;

/// Operations in a tile. Libraries skip packing their operands for products near the small one,
/// which keeps a tile in the nearest caches; the larger ones spread packing over more rows.
const TILE_OPERATIONS: [u64; 3] = [1 << 21, 1 << 24, 1 << 30];

/// Every schedule worth timing on a `ladder` of thread counts, grouped by the environment that it needs. In a
/// `burst`, the tiles of all its batches are shared out together, and a whole batch may be one.
pub(crate) fn candidates(
    program: &Program,
    threads: Threads,
    ladder: &[usize],
    burst: Option<usize>,
) -> Vec<Schedule> {
    let cost = program.cost();
    let operations = cost.operations.max(1);
    let residents = cost.resident_bytes;
    let mut schedules = vec![library::schedule(Some(1))];
    // A tile keeps what lies between its stages in cache, which is a kind of fusion.
    let batch =
        RowWise::analyse(program).filter(|_| !program.is_unfused()).map(|rows| rows.batch());
    if residents >= LEAST_BYTES_TO_SPLIT || batch.is_none() {
        let worthwhile =
            ladder[1..].iter().filter(|&&n| n as u64 * THREAD_OPERATIONS <= operations);
        schedules.extend(worthwhile.map(|&n| on_own_threads(n, SPLIT_STAGES, 1)));
    }
    schedules.extend(batch.into_iter().flat_map(|batch| tiled(&cost, batch, ladder, burst)));
    let plan = target::plan(program, 1);
    if packed::bytes(&plan) > 0 {
        for mut twin in schedules.clone() {
            twin.settings.insert(PACKED.to_owned(), 1);
            schedules.push(twin);
        }
    }
    let by_library = plan.stages.iter().filter_map(|stage| match &stage.head {
        Some(Head::Product(p)) if !plan.is_mixed(p) => {
            Some((p.m * p.k).saturating_mul(stage.columns))
        }
        Some(Head::Grouped(Grouped { product: p, .. })) => {
            Some((p.m.div_ceil(p.batches) * p.k).saturating_mul(stage.columns))
        }
        _ => None,
    });
    schedules.extend(threads.library_schedules(ladder, by_library.max().unwrap_or(0)));
    schedules.iter_mut().for_each(|schedule| schedule.burst = burst);
    schedules
}

/// Ranks the schedules that take a whole batch through one stage after another, the likely fastest highest.
#[doc(hidden)]
pub fn by_stages(schedule: &Schedule) -> Option<(bool, Option<usize>, bool)> {
    let has = |setting| schedule.settings.contains_key(setting);
    (!has(TILE_ROWS)).then(|| (has(SPLIT_STAGES), schedule.threads, has(PACKED)))
}

/// The schedules that cut a batch of independent rows into tiles.
fn tiled(cost: &Cost, batch: usize, ladder: &[usize], burst: Option<usize>) -> Vec<Schedule> {
    let operations = cost.operations.max(1);
    let residents = cost.resident_bytes;
    let mut schedules = Vec::new();
    let per_row = operations.div_ceil(batch as u64);
    let batches = burst.unwrap_or(1);
    let all_rows = batch * batches;
    let all_operations = operations.saturating_mul(batches as u64);
    let worthwhile = |&&n: &&usize| n <= all_rows && n as u64 * THREAD_OPERATIONS <= all_operations;
    for &threads in ladder.iter().filter(worthwhile) {
        let share = all_rows.div_ceil(threads).min(batch);
        let [small, medium, large] = TILE_OPERATIONS
            .map(|target| (target.div_ceil(per_row) as usize).next_power_of_two().min(share));
        // Small tiles again, shortened so that every thread gets as many.
        let even = batch.div_ceil(threads * batch.div_ceil(threads * small));
        let mut sizes = vec![small, if burst.is_some() { small } else { even }, medium, large];
        let repays = |rows| per_row.saturating_mul(rows as u64) / TILE_INTENSITY >= residents;
        sizes.retain(|&rows| (residents <= MOST_BYTES_TO_TILE || repays(rows)) && rows < batch);
        sizes.extend((burst.is_some() && threads > 1).then_some(batch));
        for rows in sizes {
            let tiled = on_own_threads(threads, TILE_ROWS, rows);
            if !schedules.contains(&tiled) {
                schedules.push(tiled);
            }
        }
    }
    schedules
}

fn on_own_threads(threads: usize, setting: &str, value: usize) -> Schedule {
    let mut schedule = library::schedule(Some(1));
    schedule.threads = Some(threads);
    schedule.settings.insert(setting.to_owned(), value as u64);
    schedule
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use overtake_array::{Builder, DType::Float, ProgramError};

    use super::*;

    fn threads(
        batch: usize,
        usable: usize,
        setting: Option<&str>,
    ) -> Result<Vec<usize>, ProgramError> {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, &[batch, 256])?;
        let w = b.resident("w", Float, &[256, 256])?;
        let y = b.matmul(x, w)?;
        b.output("y", y)?;
        let all =
            candidates(&b.finish()?, Threads::default(), &library::ladder(usable, None), None)
                .into_iter();
        let kind = all.filter(|schedule| schedule.settings.keys().eq(setting));
        Ok(kind.filter_map(|s| s.threads).collect::<BTreeSet<_>>().into_iter().collect())
    }

    #[test]
    fn every_kind_of_threads_is_swept_up_to_all_that_are_usable() -> Result<(), ProgramError> {
        assert_eq!(threads(4096, 12, Some(TILE_ROWS))?, [1, 2, 4, 8, 12]);
        assert_eq!(threads(4096, 12, Some(SPLIT_STAGES))?, [2, 4, 8, 12]);
        assert_eq!(threads(4096, 12, None)?, [1, 2, 4, 8, 12]);
        assert_eq!(threads(4096, 1, None)?, [1]);
        assert_eq!(threads(1, 12, Some(TILE_ROWS))?, []);
        Ok(())
    }
}
