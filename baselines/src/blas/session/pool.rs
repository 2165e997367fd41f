//! Threads that share a call's tiles, or a stage's parts. They spin between calls, because waking a
//! sleeping thread takes longer than a small call does. Each starts with a share of its own, so that it
//! finds the last stage's rows in its cache, and then takes what the others have left.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Longer than the pause in which a caller refills a large input.
const SPIN_TIME: Duration = Duration::from_millis(50);

/// Spins between offers to yield, in case the thread that holds work wants this core.
const SPINS_PER_YIELD: u32 = 1 << 10;

/// Runs one task, given the thread's own state and the task's number.
type Job<'a, S> = &'a (dyn Fn(&mut S, usize) + Sync);

/// Keeps a contended counter off its neighbours' cache line.
#[repr(align(128))]
struct Alone<T>(T);

struct Board<S> {
    /// By thread: the end of its share in the high half, and its next task in the low.
    shares: Vec<Alone<AtomicU64>>,
    /// Whether there are more tasks than threads, so that a helper looks beyond its own share.
    has_spare_tasks: AtomicBool,
    sleepers: AtomicUsize,
    unfinished: Alone<AtomicUsize>,
    job: AtomicPtr<()>,
    failed: AtomicBool,
    closing: AtomicBool,
    state: std::marker::PhantomData<fn(&mut S)>,
}

/// The calling thread and its helpers, each with an `S` of its own.
pub(super) struct Pool<S> {
    board: Arc<Board<S>>,
    callers_state: S,
    helpers: Vec<JoinHandle<()>>,
}

impl<S: Send + 'static> Pool<S> {
    pub fn new(threads: usize, state: impl Fn() -> S) -> std::io::Result<Self> {
        let board = Arc::new(Board {
            shares: (0..threads).map(|_| Alone(AtomicU64::new(0))).collect(),
            has_spare_tasks: AtomicBool::new(false),
            sleepers: AtomicUsize::new(0),
            unfinished: Alone(AtomicUsize::new(0)),
            job: AtomicPtr::default(),
            failed: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            state: std::marker::PhantomData,
        });
        let mut pool = Self { board, callers_state: state(), helpers: Vec::new() };
        for own in 1..threads {
            let board = Arc::clone(&pool.board);
            let mut state = state();
            pool.helpers.push(thread::Builder::new().spawn(move || board.serve(own, &mut state))?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.helpers.len() + 1
    }

    /// Runs `job` exactly once for each number below `tasks`, and returns when all have ended.
    pub fn run(&mut self, tasks: usize, job: Job<'_, S>) {
        if self.helpers.is_empty() || tasks == 1 {
            return (0..tasks).for_each(|task| job(&mut self.callers_state, task));
        }
        let board = &*self.board;
        board.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        board.unfinished.0.store(tasks, Relaxed);
        let threads = board.shares.len();
        board.has_spare_tasks.store(tasks > threads, Relaxed);
        let edge = |thread: usize| (thread * tasks).div_ceil(threads) as u64;
        for (thread, share) in board.shares.iter().enumerate().rev() {
            if edge(thread) < edge(thread + 1) {
                share.0.store(edge(thread + 1) << 32 | edge(thread), Release);
            }
        }
        if board.sleepers.load(Relaxed) > 0 {
            self.helpers.iter().for_each(|helper| helper.thread().unpark());
        }
        // This also does the tasks of a helper that sleeps on, or has lost its core.
        (0..threads).for_each(|share| board.work(share, &mut self.callers_state));
        while !spin_until(|| board.unfinished.0.load(Acquire) == 0) {
            thread::yield_now();
        }
        assert!(!board.failed.swap(false, Relaxed), "a task panicked");
    }
}

impl<S> Board<S> {
    fn serve(&self, own: usize, state: &mut S) {
        let mut last_work = Instant::now();
        while !self.closing.load(Relaxed) {
            if spin_until(|| has_tasks(self.shares[own].0.load(Relaxed))) {
                self.work(own, state);
                if self.has_spare_tasks.load(Relaxed) {
                    (own + 1..self.shares.len())
                        .chain(0..own)
                        .for_each(|other| self.work(other, state));
                }
                last_work = Instant::now();
            } else if last_work.elapsed() < SPIN_TIME {
                thread::yield_now();
            } else {
                self.sleepers.fetch_add(1, Relaxed);
                thread::park();
                self.sleepers.fetch_sub(1, Relaxed);
                last_work = Instant::now();
            }
        }
    }

    fn work(&self, share: usize, state: &mut S) {
        let claim = |share: u64| has_tasks(share).then_some(share + 1);
        while let Ok(claimed) = self.shares[share].0.fetch_update(Acquire, Relaxed, claim) {
            // SAFETY: the claim is ordered after `run` stored its job, and `run` keeps that job
            // alive until this task is counted as finished below, even if it panics.
            let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_, S>>() };
            if catch_unwind(AssertUnwindSafe(|| job(state, claimed as u32 as usize))).is_err() {
                self.failed.store(true, Relaxed);
            }
            self.unfinished.0.fetch_sub(1, Release);
        }
    }
}

fn has_tasks(share: u64) -> bool {
    u64::from(share as u32) < share >> 32
}

fn spin_until(ready: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS_PER_YIELD {
        if ready() {
            return true;
        }
        std::hint::spin_loop();
    }
    false
}

impl<S> Drop for Pool<S> {
    fn drop(&mut self) {
        self.board.closing.store(true, Relaxed);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        for helper in self.helpers.drain(..) {
            // Tasks catch their panics, so a helper has nothing to report.
            let _ = helper.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_before_run_returns() -> std::io::Result<()> {
        let mut pool = Pool::new(4, || ())?;
        for call in 0..20_000 {
            let counts: Vec<AtomicUsize> = (0..call % 9).map(|_| AtomicUsize::new(0)).collect();
            pool.run(counts.len(), &|(), task| _ = counts[task].fetch_add(1, Relaxed));
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
        }
        Ok(())
    }
}
