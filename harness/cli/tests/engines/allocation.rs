//! A call of `blas` or `ndarray` allocates nothing. That also shows that its products reach BLAS:
//! ndarray's fallback packs its operands in memory from Rust's allocator, and BLAS does not.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, s};
use overtake_array::{Engine, Program, SplitMix64};
use overtake_baselines::{Blas, Ndarray};
use overtake_testing::{bytes, generator, random_arrays};

use crate::support::Tested;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

fn assert_no_allocation(program: &Program) -> Tested {
    let residents = random_arrays(&program.residents(), &mut SplitMix64::new(1));
    let engines: [Box<dyn Engine>; 2] = [Box::new(Blas::default()), Box::new(Ndarray::default())];
    for mut engine in engines {
        let role = engine.identity().role;
        for mut schedule in engine.schedules(program) {
            // Every tile and part runs on the thread that is being watched.
            schedule.threads = Some(1);
            let mut session = engine.open(program, &bytes(&residents), &schedule)?;
            assert_eq!(allocations(|| assert!(session.call().is_ok())), 0, "{role:?} {schedule:?}");
        }
    }
    Ok(())
}

#[test]
fn a_product_that_misses_blas_would_be_noticed() {
    let a = Array2::<f32>::ones((32, 64));
    let mut c = Array2::zeros((32, 32));
    let block = a.slice(s![.., ..32]);
    let stepped = a.slice(s![.., ..;2]);
    assert_eq!(allocations(|| general_mat_mul(1.0, &block, &block.t(), 0.0, &mut c)), 0);
    assert_ne!(allocations(|| general_mat_mul(1.0, &block, &stepped, 0.0, &mut c)), 0);
}

#[test]
fn every_workloads_products_reach_blas() -> Tested {
    for workload in overtake_workloads::all() {
        for point in workload.about().awkward {
            assert_no_allocation(&workload.program(&point)?)?;
        }
    }
    Ok(())
}

#[test]
fn so_do_a_convolution_s() -> Tested {
    assert_no_allocation(&overtake_testing::shapes::convolution([2, 13, 64, 70])?)
}

#[test]
fn so_do_those_of_random_programs() -> Tested {
    (0..400).try_for_each(|seed| assert_no_allocation(&generator::program(seed, 50_000)?))
}
