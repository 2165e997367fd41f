//! `bench` on stand-ins for cards that CI does not have. `make test-profiles` runs these.

use std::process::Command;

use overtake_measure::record::{Entry, Record};

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, ONLY_DEVICE, Tested, assert_says, script};

fn command(profile: &str, sandbox: &Sandbox, arguments: &str) -> Tested<Command> {
    let words = shlex::try_join([&script(".ci/on-profile"), profile, BENCH])?;
    let mut command = sandbox.command("sh", &format!("{words} {arguments}"));
    command.env_remove(ONLY_DEVICE);
    Ok(command)
}

fn on(profile: &str, sandbox: &Sandbox, arguments: &str) -> Tested<Ran> {
    Ran::of(&mut command(profile, sandbox, arguments)?)
}

#[test]
#[ignore = "needs the profiles, and a quarter of an hour"]
fn every_workload_passes_the_check_on_each() -> Tested {
    for profile in ["apple", "kepler", "rusticl"] {
        let table = on(profile, &Sandbox::new()?, "check --engines opencl")?.exits(0).stdout;
        for name in overtake_workloads::all().iter().map(|workload| workload.about().name) {
            let row = table.lines().find(|line| line.starts_with(&format!("{name} ")));
            assert!(row.is_some_and(|row| row.contains("  ok  ")), "{profile}: {table}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs the profiles"]
fn a_driver_that_takes_only_small_kernels_gets_the_fallbacks() -> Tested {
    let sandbox = Sandbox::new()?;
    let refusing = |longest: &str, arguments| {
        let mut command = command("apple", &sandbox, arguments)?;
        command.env("XDG_CACHE_HOME", sandbox.path());
        Ran::of(command.env("LONGEST_SOURCE", longest))
    };
    // The tiled product is longer than this, and the direct one is not.
    let table = refusing("19500", "check matmul --size 512 --engines opencl")?.exits(0).stdout;
    assert_says(&table, "fell back");
    assert_says(&table, "was dropped: OpenCL gave CL_INVALID_KERNEL while creating a kernel");
    let page = refusing("19500", "doctor")?.exits(0).stdout;
    assert_says(&page, "Runs fall back to plainer kernels");
    let page = refusing("1", "doctor")?.exits(1).stdout;
    assert_says(&page, "while creating a kernel. Update the driver");
    Ok(())
}

#[test]
#[ignore = "needs the profiles"]
fn apple_is_measured_in_its_own_ticks_and_says_what_it_dropped() -> Tested {
    let sandbox = Sandbox::new()?;
    let run = "gpt --batch 7 --context 16 --layers 4 --width 16 --engines blas,opencl --rounds 1 --format csv";
    let ran = on("apple", &sandbox, run)?.exits(0);
    assert_says(&ran.stderr, "was dropped: OpenCL gave CL_INVALID_KERNEL while creating a kernel");
    assert!(ran.rows()?.iter().all(|row| row["status"] == "complete"), "{}", ran.stdout);
    // A busy host may leave the timer uncalibrated, but must never leave it wrong.
    for entry in Record::read(&sandbox.records()[0])?.entries {
        if let Entry::Engine(engine) = entry {
            assert!(
                engine.timer_scale.is_none_or(|scale| (20.0..80.0).contains(&scale)),
                "{engine:?}"
            );
        }
    }
    on("apple", &sandbox, "sum --precision f64")?.refuses(&["Apple-like GPU has no f64"]);
    Ok(())
}

#[test]
#[ignore = "needs the profiles"]
fn kepler_is_refused_what_does_not_fit() -> Tested {
    let sandbox = Sandbox::new()?;
    assert_says(&on("kepler", &sandbox, "devices")?.exits(0).stdout, "63 registers to an item");
    let ran = on("kepler", &sandbox, "check matmul --size 17000 --engines opencl")?.exits(2);
    assert_says(&ran.stdout, "1.16 GB of device memory in one piece");
    let halves = on("kepler", &sandbox, "explain matmul --size 1024 --precision f16")?.exits(0);
    assert_says(&halves.stdout, "tiled product");
    Ok(())
}

#[test]
#[ignore = "needs the profiles"]
fn twins_get_a_record_each() -> Tested {
    let sandbox = Sandbox::new()?;
    on("twins", &sandbox, "world-model --batch 2 --engines blas,opencl --rounds 1")?.exits(0);
    let records = sandbox.records();
    let folders = records.iter().filter_map(|record| record.parent()?.file_name());
    assert_eq!(Vec::from_iter(folders), ["simulated-twin-gpu-1", "simulated-twin-gpu-2"]);
    let table = on("twins", &sandbox, "check saxpy --engines opencl")?.exits(0).stdout;
    assert_eq!(table.matches("  ok  ").count(), 2, "{table}");
    Ok(())
}

#[test]
#[ignore = "needs the profiles"]
fn rusticl_passes_the_doctor() -> Tested {
    let page = on("rusticl", &Sandbox::new()?, "doctor")?.exits(0).stdout;
    assert_says(&page, "ok row-wise: built, and answered rightly");
    Ok(())
}
