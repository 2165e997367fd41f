//! What a check should take, judged by its program alone. So no count of calls depends on a clock.

use std::time::Duration;

use overtake_array::{Point, Program};

use crate::stream;

/// What one thread of the reference does in a second, with its bounds: operations, bytes of a call's
/// arrays, and results that it stores between operations.
const OPERATIONS_RATE: f64 = 8e9;
const BYTES_RATE: f64 = 3e8;
const RESULTS_RATE: f64 = 1.5e8;

/// Calls with state are checked one after another, and threads share only so much of each as lies
/// beyond this many seconds.
const UNSHARED_STEP: f64 = 0.01;

/// A block has no more timed calls than can be checked in this time, beyond its fewest.
const TIMED_CHECK: Duration = Duration::from_millis(40);

/// For one call at this point.
pub(crate) fn check_time(point: &Point, program: &Program) -> Duration {
    let cost = stream::cost(point, program.cost());
    let computed = program.nodes().iter().filter(|node| node.operations(program) > 0);
    let results = computed.map(|node| node.elements() as f64).sum::<f64>();
    let bytes = (cost.fresh_bytes + cost.output_bytes + cost.resident_bytes) as f64;
    let seconds = cost.operations as f64 / OPERATIONS_RATE
        + bytes / BYTES_RATE
        + results * stream::burst(point).unwrap_or(1) as f64 / RESULTS_RATE;
    let unshared = if program.updates().is_empty() { 0.0 } else { seconds.min(UNSHARED_STEP) };
    Duration::from_secs_f64(unshared + (seconds - unshared) / rayon::current_num_threads() as f64)
}

/// How many timed calls a block can afford to check.
pub(crate) fn affordable_calls(point: &Point, program: &Program) -> usize {
    TIMED_CHECK.div_duration_f64(check_time(point, program)) as usize
}

#[cfg(test)]
mod tests {
    use overtake_array::Builder;
    use overtake_array::DType::Float;

    use super::*;

    type Tested<T> = Result<T, Box<dyn std::error::Error>>;

    /// Of a program that adds a row of 1,000 to itself so many times, on 1 thread and on 16.
    fn affordable(sums: usize, has_state: bool) -> Tested<[usize; 2]> {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, &[1000])?;
        let first = if has_state { b.state("total", Float, &[1000])? } else { x };
        let total = (0..sums).try_fold(first, |total, _| b.add(total, x))?;
        if has_state {
            b.update(first, total)?;
        }
        b.output("y", total)?;
        let program = b.finish()?;
        let on = |threads| -> Tested<usize> {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
            Ok(pool.install(|| affordable_calls(&Point::default(), &program)))
        };
        Ok([on(1)?, on(16)?])
    }

    #[test]
    fn stored_results_count_and_threads_do_not_share_small_steps() -> Tested<()> {
        // 600,000 results take 4 ms to store, and under 0.1 ms to add.
        assert_eq!(affordable(600, false)?, [9, 156]);
        assert_eq!(affordable(600, true)?, [9, 9]);
        Ok(())
    }
}
