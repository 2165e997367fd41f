//! What the linked BLAS library is, how its threads are set, and a product by it.

#[cfg(target_os = "macos")]
mod accelerate;
#[cfg(not(target_os = "macos"))]
mod openblas;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

#[cfg(target_os = "macos")]
pub(crate) use accelerate::*;
// Links the library that ndarray's products call.
use blas_src as _;
use ndarray::linalg::{general_mat_mul, general_mat_vec_mul};
use ndarray::{ArrayView2, ArrayViewMut2};
#[cfg(not(target_os = "macos"))]
pub(crate) use openblas::*;
use overtake_array::Schedule;

use crate::vector::math::Real;

/// OpenBLAS keeps a product of fewer multiply-adds than this on one thread.
const THREADED_PRODUCT: usize = 1 << 18;

/// The threads that an engine may use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Threads {
    pub cap: Option<usize>,
}

impl Threads {
    /// The thread counts to sweep. The most counts the affinity mask and the cgroup's quota, which
    /// BLAS libraries may not.
    pub fn ladder(self) -> Vec<usize> {
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let most = usable.min(thread_limit()).min(self.cap.unwrap_or(usize::MAX));
        ladder(most, performance_cores())
    }

    /// The schedules that leave threading to the library, beyond the one with a single thread.
    /// `largest_product` counts multiply-adds.
    pub fn library_schedules(self, ladder: &[usize], largest_product: usize) -> Vec<Schedule> {
        let is_shared = largest_product >= THREADED_PRODUCT && is_threaded();
        let counts = ladder[1..].iter().filter(|_| is_shared).map(|&threads| Some(threads));
        let its_own_choice = (CHOOSES_THREADS && self.cap.is_none()).then_some(None);
        counts.chain(its_own_choice).map(schedule).collect()
    }
}

/// The powers of two, the performance cores alone, and the most. An equal share of the work on an
/// efficiency core can hold up all the others.
pub(crate) fn ladder(most: usize, performance_cores: Option<usize>) -> Vec<usize> {
    let powers = std::iter::successors(Some(1), |&n| (n < most).then_some(2 * n));
    let counts = powers.chain(performance_cores).map(|count| count.clamp(1, most));
    Vec::from_iter(counts.collect::<BTreeSet<_>>())
}

/// Known only on a Mac, which puts busy threads on those cores first.
fn performance_cores() -> Option<usize> {
    static COUNT: LazyLock<Option<usize>> = LazyLock::new(|| {
        let asked =
            Command::new("/usr/sbin/sysctl").args(["-n", "hw.perflevel0.physicalcpu"]).output();
        String::from_utf8_lossy(&asked.ok()?.stdout).trim().parse().ok()
    });
    if cfg!(target_os = "macos") { *COUNT } else { None }
}

/// On this many of the library's threads; `None` leaves the count to it.
pub(crate) fn schedule(threads: Option<usize>) -> Schedule {
    let mut schedule = Schedule::default();
    schedule.threads = threads;
    schedule.environment = environment(threads);
    schedule
}

/// One call of the library.
pub(crate) fn multiply<R: Real>(a: ArrayView2<R>, b: ArrayView2<R>, mut c: ArrayViewMut2<R>) {
    let zero = R::zero();
    let one = R::one();
    if c.nrows() == 1 {
        // A general product would pack the whole matrix to use it once. Some releases of OpenBLAS
        // scale the old contents by zero here, which keeps a NaN, so they are cleared.
        c.fill(zero);
        general_mat_vec_mul(one, &b.t(), &a.row(0), one, &mut c.row_mut(0));
    } else if c.ncols() == 1 {
        c.fill(zero);
        general_mat_vec_mul(one, &a, &b.column(0), one, &mut c.column_mut(0));
    } else {
        general_mat_mul(one, &a, &b, zero, &mut c);
    }
}

#[cfg(test)]
mod tests {
    use super::ladder;

    #[test]
    fn the_performance_cores_are_a_rung_unless_the_cap_is_lower() {
        assert_eq!(ladder(11, Some(5)), [1, 2, 4, 5, 8, 11]);
        assert_eq!(ladder(10, Some(8)), [1, 2, 4, 8, 10]);
        assert_eq!(ladder(3, Some(8)), [1, 2, 3]);
        assert_eq!(ladder(1, None), [1]);
    }
}
