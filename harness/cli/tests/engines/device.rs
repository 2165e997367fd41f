//! The OpenCL engine's guards.

use std::process::Command;

use overtake_array::DType::Float;
use overtake_array::{Builder, Engine, EngineError, HostMemory, Program, Schedule, SplitMix64};
use overtake_device::Settings;
use overtake_opencl::LaunchPlan;
use overtake_testing::{agree, bytes, call, random_arrays, shapes};

use crate::support::{Tested, assert_says};
use crate::trial::{as_card, opencl};

fn negation(elements: usize) -> Tested<Program> {
    let mut b = Builder::new();
    let x = b.fresh("x", Float, &[elements])?;
    let y = b.neg(x)?;
    b.output("y", y)?;
    Ok(b.finish()?)
}

#[test]
fn a_long_stage_is_cut_into_short_launches_with_the_same_answer() -> Tested {
    let mut slow = as_card(1)?;
    slow.facts_mut().clock_mhz = 1;
    for program in [shapes::product([1, 1031, 37, 250], [false; 2])?, negation(5_000_001)?] {
        let call = LaunchPlan::new(&program, slow.facts_mut(), &Settings::default())?;
        assert!(call.kernels[0].launches().count() > 2);
        agree(&mut slow, &program, &Schedule::default())?;
    }
    let endless = shapes::product([1, 64, 100_000, 64], [false; 2])?;
    assert!(
        matches!(slow.host_bytes(&endless), Err(EngineError::TooLarge(why)) if why.contains("watchdog"))
    );
    Ok(())
}

#[test]
fn a_device_with_small_groups_gets_small_groups() -> Tested {
    for limit in [1, 96] {
        let mut card = as_card(1)?;
        card.facts_mut().group_limit = limit;
        agree(&mut card, &shapes::product([1, 1031, 37, 250], [false; 2])?, &Schedule::default())?;
    }
    Ok(())
}

#[test]
fn a_program_beyond_the_devices_memory_is_refused_before_allocating() -> Tested {
    let mut card = as_card(1)?;
    card.facts_mut().memory_bytes = 10_000;
    card.facts_mut().allocation_limit = 4000;
    assert!(card.host_bytes(&negation(1000)?).is_ok());
    for (elements, expected) in
        [(1001, "4.00 kB of device memory in one piece"), (1 << 40, "8.80 TB of device")]
    {
        let Err(EngineError::TooLarge(why)) =
            card.open(&negation(elements)?, &[], &Schedule::default())
        else {
            return Err("it was not refused".into());
        };
        assert_says(&why, expected);
    }
    Ok(())
}

#[test]
fn host_buffers_hold_data_before_any_call_and_kernels_read_each_upload() -> Tested {
    let program = negation(1031)?;
    for memory in [HostMemory::Pinned, HostMemory::Pageable] {
        let mut engine = opencl(memory)?;
        assert_eq!(engine.identity().device.map(|device| device.host_memory), Some(memory));
        let mut session = engine.open(&program, &[], &Schedule::default())?;
        assert!(session.input(0).iter().all(|&byte| byte != 0));
        assert!(session.output(0).iter().all(|&byte| byte != 0));
        agree(&mut engine, &program, &Schedule::default())?;
    }
    Ok(())
}

#[test]
fn sizes_share_a_kernel_and_each_still_reports_its_compile_time() -> Tested {
    let mut engine = opencl(HostMemory::Pinned)?;
    let first = engine.open(&negation(100)?, &[], &Schedule::default())?.setup();
    let second = engine.open(&negation(200)?, &[], &Schedule::default())?.setup();
    assert!(first.compile_reused.is_zero() && !first.compile.is_zero());
    assert_eq!((second.compile, second.compile_reused), (first.compile, first.compile));
    engine.defeat_caches(1);
    assert!(
        engine.open(&negation(200)?, &[], &Schedule::default())?.setup().compile_reused.is_zero()
    );
    Ok(())
}

/// Only NVIDIA's driver takes the instruction itself, so that is left out.
#[test]
fn the_probe_of_the_matrix_instruction_compiles() -> Tested {
    let source = [
        "typedef float real, vector_t;\ntypedef float4 load_t;\n#define asm(...)\n#define MATRICES\n",
        "#define TURNS 2\n#define CHAINS 2\n#define REPEATS 2\n__kernel void KERNEL() {}\n",
        &include_str!("../../../opencl/src/kernels/matrix.cl").replace("asm volatile", "asm"),
        include_str!("../../../opencl/src/kernels/probe.cl"),
    ];
    let engine = opencl(HostMemory::Pinned)?;
    engine.precompile(&source.concat())?;
    assert!(
        engine.precompile(&source.concat().replace("plus_product(0, ", "plus_product(")).is_err()
    );
    Ok(())
}

/// Memory belongs to the process, so the test runs itself again alone.
#[test]
fn memory_stays_flat_over_ten_thousand_calls() -> Tested {
    const ALONE: &str = "OVERTAKE_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let name = "device::memory_stays_flat_over_ten_thousand_calls";
        let output = Command::new(std::env::current_exe()?)
            .args(["--exact", name])
            .env(ALONE, "1")
            .output()?;
        assert_says(&String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
        return Ok(());
    }
    let resident_kib = || -> Tested<i64> {
        let output = Command::new("ps")
            .args(["-o", "rss=", "-p", &std::process::id().to_string()])
            .output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    let program = shapes::product([1, 2, 9, 3], [false; 2])?;
    let mut random = SplitMix64::new(1);
    let residents = random_arrays(&program.residents(), &mut random);
    let mut session =
        opencl(HostMemory::Pinned)?.open(&program, &bytes(&residents), &Schedule::default())?;
    let mut after = |calls: usize| {
        for _ in 0..calls {
            call(&mut *session, &program, &random_arrays(&program.fresh(), &mut random))?;
            session.profiled_call()?;
        }
        resident_kib()
    };
    let warm = after(2000)?;
    let later = after(10_000)?;
    // On PoCL, leaking these calls' events takes about 9 MiB.
    assert!(later - warm < 2048, "memory grew from {warm} KiB to {later} KiB");
    Ok(())
}
