//! Every kernel template under Oclgrind, which simulates an OpenCL 1.2 device and reports races
//! and bad accesses that real devices hide.

use std::process::Command;

use overtake_array::{DType, Precision, Program, Schedule};
use overtake_device::Settings;
use overtake_testing::{converted, generator, shapes, templates};

use crate::support::{BENCH, Tested, assert_says, spec};
use crate::trial::{agree_in_worker_under, tiled, workload};

/// Whether the answers were right, and Oclgrind's log. It exits with 0 whatever it finds.
fn simulate(
    options: &[&str],
    programs: &[Program],
    schedule: &Schedule,
) -> Tested<(Tested, String)> {
    // Oclgrind preloads its runtime, but `bench` loads OpenCL by path and must be given it.

    let found = Command::new("oclgrind").args(["printenv", "LD_PRELOAD"]).output();
    let found = found.map_err(|error| format!("cannot run oclgrind: {error}"))?;
    let runtime = String::from_utf8(found.stdout)?.trim().split(':').next().map(str::to_owned);

    let log = tempfile::NamedTempFile::new()?;
    let checks = [
        "oclgrind",
        "--data-races",
        "--uniform-writes",
        "--check-api",
        "--log",
        &log.path().to_string_lossy(),
    ];
    let mut worker = spec("opencl", &[&checks, options, &[BENCH, "worker", "opencl"]].concat());
    worker.environment.insert("OPENCL_DYLIB_PATH".to_owned(), runtime);
    let answers = agree_in_worker_under(&worker, programs, schedule);
    Ok((answers, std::fs::read_to_string(log.path())?))
}

fn assert_clean(options: &[&str], programs: &[Program]) -> Tested {
    assert_clean_under(options, programs, &Schedule::default())
}

fn assert_clean_under(options: &[&str], programs: &[Program], schedule: &Schedule) -> Tested {
    let (answers, log) = simulate(options, programs, schedule)?;
    assert_eq!(log, "");
    answers
}

#[test]
fn products_are_clean() -> Tested {
    let mut programs = Vec::new();
    for sizes in [[1, 250, 11, 125], [2, 61, 19, 60], [1, 1025, 9, 3], [2, 1, 131, 17]] {
        programs.extend([shapes::product(sizes, [false; 2])?, shapes::product(sizes, [true; 2])?]);
    }
    assert_clean(&[], &programs)?;
    assert_clean(&["--max-wgsize", "64"], &programs[2..6])
}

#[test]
fn random_programs_are_clean() -> Tested {
    let programs = (0..80).map(|seed| generator::program(seed, 4000));
    assert_clean(&[], &programs.collect::<Result<Vec<_>, _>>()?)
}

#[test]
fn workloads_are_clean() -> Tested {
    let mut programs = Vec::new();
    for workload in overtake_workloads::all() {
        let all = workload.about().awkward.into_iter().map(|point| workload.program(&point));
        let all: Vec<Program> = all.collect::<Result<_, _>>()?;
        let affordable = all.into_iter().filter(|program| program.cost().operations < 1_500_000);
        let before = programs.len();
        programs.extend(affordable);
        assert!(programs.len() > before, "{} has no small point", workload.about().name);
    }
    assert_clean(&[], &programs)
}

#[test]
fn selection_and_attention_are_clean() -> Tested {
    let programs = [
        shapes::search([125, 3, 250, 2], true)?,
        shapes::search([33, 2, 1031, 1], false)?,
        shapes::search([2, 36, 67, 67], true)?,
        shapes::attention([2, 3, 5, 6, 19, 17])?,
        shapes::attention([1, 2, 33, 6, 35, 9])?,
    ];
    assert_clean(&[], &programs)?;
    assert_clean(&["--max-wgsize", "8"], &programs[2..])
}

#[test]
fn grouped_products_and_streamed_weights_are_clean() -> Tested {
    assert_clean(&[], &[shapes::routed([3, 259, 9, 60])?, shapes::routed([11, 67, 5, 3])?])?;
    let decode = workload("decode", &[("width", 16), ("layers", 4)])?.0;
    let quarter = Settings { stream_weights_in: Some(9000), ..Settings::default() };
    assert_clean_under(&[], &[decode], &quarter.schedule())
}

#[test]
fn other_formats_are_clean() -> Tested {
    let mut programs = vec![shapes::long_rows(33_001)?, shapes::states(2100, 4)?];
    programs.push(shapes::narrow_ports(3, 8)?);
    for precision in [Precision::F16, Precision::F64] {
        programs.extend(converted(&templates()?, precision)?);
    }
    for dtype in [DType::Half, DType::Int8, DType::Int4, DType::Ternary] {
        programs.extend([shapes::packed(dtype, [2, 2576, 9])?, shapes::packed(dtype, [1, 67, 3])?]);
    }
    for dtype in [DType::Bf16, DType::Q8_0, DType::Q4_0, DType::Q4K, DType::Q6K] {
        programs.extend([shapes::packed(dtype, [1, 512, 9])?, shapes::packed(dtype, [3, 256, 3])?]);
    }
    assert_clean(&[], &programs)
}

#[test]
fn a_missing_barrier_would_be_noticed() -> Tested {
    let program = shapes::product([1, 1, 64, 2], [false; 2])?;
    let (_, log) =
        simulate(&["--build-options", "-Dbarrier(flags)="], &[program], &Schedule::default())?;
    assert_says(&log, "data race");
    Ok(())
}

#[test]
fn tiles_with_slices_and_wide_fetches_are_clean() -> Tested {
    let sizes = [1, 68, 36, 100];
    let programs = [
        shapes::product(sizes, [false; 2])?,
        shapes::product(sizes, [true; 2])?,
        shapes::search([68, 36, 100, 2], true)?,
    ];
    [[64, 96, 16, 4, 12, 2], [32, 64, 32, 4, 8, 4]]
        .into_iter()
        .try_for_each(|tile| assert_clean_under(&[], &programs, &tiled(sizes, tile)))
}

#[test]
fn chains_chunks_and_lent_buffers_are_clean() -> Tested {
    let gpt = [("width", 16), ("layers", 1), ("batch", 5), ("context", 7), ("vocab", 27)];
    let programs = [workload("gpt", &gpt)?.0, workload("world-model", &[("batch", 5)])?.0];
    let chained = Settings { chain_rows: Some(2), ..Settings::default() };
    assert_clean_under(
        &[],
        &programs,
        &Settings { chunks: Some(2), ..chained.clone() }.schedule(),
    )?;
    assert_clean_under(&[], &programs, &Settings { in_place: true, ..chained.clone() }.schedule())?;
    // With little local memory, scratch lies in global memory.
    let programs = [workload("gpt", &[&gpt[..], &[("width", 48), ("batch", 2)]].concat())?.0];
    assert_clean_under(&["--local-mem-size", "20000"], &programs, &chained.schedule())
}
