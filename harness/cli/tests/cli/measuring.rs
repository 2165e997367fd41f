//! Real runs on the built-in engines.

use overtake_measure::record::{Entry, Record};

use crate::sandbox::{Ran, Sandbox};
use crate::support::{BENCH, Tested, assert_says};

const COLUMNS: &str = "run,commit,source,status,machine,device,device_kind,workload,params,batch,\
    engine,precision,host_memory,threads,samples,median_ns,low_ns,high_ns,setup_ns,upload_ns,\
    kernel_ns,readback_ns,other_ns,speedup,verdict";

#[test]
fn a_run_prints_its_table_and_leaves_a_record_that_shows_the_same() -> Tested {
    let sandbox = Sandbox::new()?;
    let ran = sandbox.bench("world-model --batch 1,33,1031")?.exits(0);
    assert_says(
        &ran.stdout,
        "Score on evaluator, ndarray, blas and opencl: 1,897 of 1,936 exact; 348 of 387 held out; 240 of 279",
    );
    assert_says(&ran.stdout, "pinned host memory, 6 rounds");
    let verdicts: Vec<_> = ran.stdout.match_indices("Verdict: ").map(|(at, _)| at).collect();
    let table = ran.stdout.find("95% interval").ok_or("no table")?;
    assert!(verdicts.len() == 2 && verdicts[1] < table, "{}", ran.stdout);
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100), "{}", ran.stdout);

    let [record] = &sandbox.records()[..] else { return Err("expected one record".into()) };
    let show =
        |format: &str| sandbox.bench(&format!("show '{}' --format {format}", record.display()));
    assert_eq!(show("table")?.exits(0).stdout, ran.stdout);
    let phases = "Where opencl's time goes";
    assert!(!ran.stdout.contains(phases));
    assert_says(&show("table --details")?.exits(0).stdout, phases);

    let csv = show("csv")?.exits(0);
    assert!(csv.stdout.starts_with(COLUMNS), "{}", csv.stdout);
    let rows = csv.rows()?;
    assert_eq!(rows.len(), 12);
    for row in &rows {
        let number = |column: &str| row[column].parse::<f64>();
        assert_eq!((&*row["status"], &*row["source"]), ("complete", "measured"));
        if row["role"] == "reference" {
            continue;
        }
        assert!(0.0 < number("low_ns")? && number("low_ns")? <= number("median_ns")?);
        assert!(number("median_ns")? <= number("high_ns")? && number("samples")? >= 18.0);
        assert_eq!(row["verdict"].is_empty(), row["engine"] != "opencl");
        assert!(row["engine"] != "blas" || number("speedup")? == 1.0);
    }
    for point in rows.chunks(4) {
        let roles: Vec<&str> = point.iter().map(|row| &*row["role"]).collect();
        assert_eq!(roles, ["reference", "library", "tuned", "device"]);
        let time = |row: usize, column: &str| point[row][column].parse::<u64>();
        assert!(time(0, "median_ns")? > 0 && !point[2]["method"].is_empty());
        let mut phases = 0;
        for column in ["upload_ns", "kernel_ns", "readback_ns", "other_ns"] {
            phases += time(3, column)?;
        }
        assert_eq!(phases - time(3, "overlap_ns")?, time(3, "median_ns")?);
        assert!(time(3, "split_ns")? > 0);
        let fastest = if point[3]["fastest_engine"] == "ndarray" { 1 } else { 2 };
        assert!(time(fastest, "median_ns")? <= time(3 - fastest, "median_ns")?);
        let twin = if fastest == 1 { "library_speedup" } else { "speedup" };
        assert_eq!(point[3]["fastest_speedup"], point[3][twin]);
    }
    let json: serde_json::Value = serde_json::from_str(&show("json")?.exits(0).stdout)?;
    assert_eq!(json["rows"][8]["median_ns"].to_string(), rows[8]["median_ns"]);
    assert_says(
        &ran.stdout,
        json["runs"][0]["findings"][0]["sentence"].as_str().ok_or("no sentence")?,
    );

    let text = std::fs::read_to_string(record)?;
    assert!(!text.contains("\"/") && !text.contains(" /"), "a record holds no absolute path");
    Ok(())
}

#[test]
fn a_cpu_device_is_never_called_a_card() -> Tested {
    let sandbox = Sandbox::new()?;
    let flags = "--batch 2 --engines blas,opencl --host-memory pageable --machine '=cmd()|../x'";
    if crate::support::device()?.facts.kind == overtake_array::DeviceKind::Gpu {
        assert_says(&sandbox.bench(&format!("world-model {flags}"))?.exits(0).stdout, "(a GPU)");
        return Ok(());
    }
    let ran = sandbox.bench(&format!("world-model {flags} --format csv"))?.exits(0);
    assert_says(&ran.stderr, "Verdict: opencl on this CPU");
    for row in ran.rows()? {
        assert_eq!(
            [&row["device_kind"], &row["host_memory"], &row["machine"]],
            ["cpu", "pageable", "'=cmd()|../x"]
        );
    }
    assert!(sandbox.records()[0].starts_with(sandbox.path().join("results/cmd-x")));
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn without_opencl_the_cpu_engines_run_with_a_notice() -> Tested {
    let sandbox = Sandbox::new()?;
    let without = |arguments| {
        Ran::of(sandbox.command(BENCH, arguments).env("OCL_ICD_VENDORS", sandbox.path()))
    };
    let ran = without("world-model --batch 2 --rounds 1")?.exits(0);
    assert_says(&ran.stderr, "no OpenCL device was found");
    assert_says(&ran.stdout, "No verdict: no device was measured.");
    without("world-model --device gpu")?.refuses(&["no GPU was found", "--device auto"]);
    without("world-model --engines opencl")?.refuses(&["opencl needs a device"]);
    assert_says(&without("kernel world-model")?.exits(0).stdout, "a generic OpenCL 1.2 card");
    Ok(())
}

#[test]
fn a_size_beyond_memory_is_refused_while_the_others_run() -> Tested {
    let sandbox = Sandbox::new()?;
    let ran = sandbox.bench("world-model --batch 2,4e9 --rounds 1 --format csv")?.exits(2);
    assert_says(&ran.stderr, "error: batch 4,000,000,000 was refused");
    let rows = ran.rows()?;
    let statuses: Vec<&str> = rows.iter().map(|row| &*row["status"]).collect();
    assert_eq!(statuses, [["complete"; 4], ["refused"; 4]].concat());
    assert_says(&rows[5]["reason"], "of host memory");
    assert_says(&rows[6]["reason"], "of host memory");
    assert_says(&rows[7]["reason"], "of device memory");
    assert_eq!(rows[7]["median_ns"], "");
    Ok(())
}

#[test]
fn an_engine_that_cannot_start_fails_the_run_but_not_the_others() -> Tested {
    let flags =
        "--batch 2 --rounds 1 --device none --engine-command 'gone=./no-such-engine; touch x'";
    let sandbox = Sandbox::new()?;
    let ran = sandbox.bench(&format!("world-model {flags}"))?.exits(1);
    assert_says(&ran.stdout, "Failed: gone at batch 2: the worker did not start");
    assert_says(&ran.stdout, "Score on evaluator, ndarray and blas");
    assert!(!sandbox.path().join("x").exists(), "no shell reads the command");
    Ok(())
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn openblas_on_prescott_kernels_is_started_again_with_the_right_ones() -> Tested {
    let sandbox = Sandbox::new()?;
    let mut command =
        sandbox.command(BENCH, "world-model --batch 2 --rounds 1 --engines ndarray,blas --details");
    let ran = Ran::of(command.env("OPENBLAS_CORETYPE", "Prescott"))?.exits(0);
    assert_says(&ran.stdout, "Corrected: OpenBLAS chose its Prescott kernels");
    assert_eq!(ran.stderr.matches("Prescott").count(), 1, "once for both: {}", ran.stderr);
    let record = Record::read(&sandbox.records()[0])?;
    let core = record.entries.iter().find_map(|entry| match entry {
        Entry::Engine(engine) => engine.identity.core.as_deref(),
        _ => None,
    });
    assert!(core.is_some_and(|core| core != "Prescott"), "{core:?}");
    Ok(())
}

#[test]
fn threads_are_swept_up_to_what_the_process_may_use() -> Tested {
    let most_threads = |program: &str, before: &str| -> Tested<Option<usize>> {
        let sandbox = Sandbox::new()?;
        let arguments = format!("{before} world-model --batch 256 --rounds 1 --engines blas");
        Ran::of(&mut sandbox.command(program, &arguments))?.exits(0);
        let tried =
            Record::read(&sandbox.records()[0])?.entries.into_iter().flat_map(
                |entry| match entry {
                    Entry::Schedule { tried, .. } => tried,
                    _ => Vec::new(),
                },
            );
        Ok(tried.filter_map(|trial| trial.schedule.threads).max())
    };
    // OpenBLAS is commonly built for at most 64 threads.
    let usable = std::thread::available_parallelism()?.get();
    assert!(most_threads(BENCH, "")?.is_some_and(|most| (usable.min(64)..=usable).contains(&most)));
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
        let core =
            allowed.and_then(|list| list.trim().split([',', '-']).next()).ok_or("no cores")?;
        assert_eq!(most_threads("taskset", &format!("--cpu-list {core} '{BENCH}'"))?, Some(1));
    }
    Ok(())
}

#[test]
fn a_baseline_and_a_cap_on_threads_are_kept_to_and_recorded() -> Tested {
    let sandbox = Sandbox::new()?;
    let flags = "--batch 512 --engines blas,opencl --baseline ndarray --threads 1";
    let ran = sandbox.bench(&format!("world-model {flags}"))?.exits(0);
    assert_says(&ran.stdout, "(1 thread)");
    let rows = sandbox.bench("export --format crossovers")?.exits(0).rows()?;
    assert!(rows.iter().map(|row| &row["against"]).eq(["ndarray"]), "{rows:?}");
    for entry in Record::read(&sandbox.records()[0])?.entries {
        if let Entry::Schedule { engine, tried, .. } = entry {
            let threads = Some(1).filter(|_| engine != "opencl");
            assert!(tried.iter().all(|trial| trial.schedule.threads == threads), "{engine}");
        }
    }
    sandbox.bench("world-model --baseline opencl")?.refuses(&["a baseline runs on the CPU"]);
    sandbox.bench("world-model --baseline ndaray")?.refuses(&["there is no engine"]);
    sandbox.bench("world-model --threads 0")?.refuses(&["--threads"]);
    Ok(())
}
