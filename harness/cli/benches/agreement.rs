//! A second opinion on our medians: criterion times the same `blas` call, under the schedule that
//! `bench` chose. The two take turns, since a machine's speed drifts by more than they differ.

mod support;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use criterion::Criterion;
use overtake_array::{Point, Schedule};
use overtake_measure::Nanos;
use overtake_measure::analysis::{Summary, estimate, median};
use overtake_measure::record::{Entry, Record};
use support::{Benched, Caller};

const BATCHES: [u64; 3] = [16, 256, 2048];
const TURNS: usize = 9;

fn main() -> Benched {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|a| a != "--bench").collect();
    match &arguments[..] {
        [flag, batch, schedule, folder] if flag == "--criterion" => {
            criterion_turn(batch.parse()?, &serde_json::from_str(schedule)?, Path::new(folder))
        }
        [filter, ..] if !"agreement".contains(filter.as_str()) => Ok(()),
        _ => BATCHES.into_iter().try_for_each(compare),
    }
}

fn compare(batch: u64) -> Benched {
    let turns: Vec<(f64, f64)> = (0..TURNS).map(|_| turn(batch)).collect::<Benched<_>>()?;
    let time = |pick: fn(&(f64, f64)) -> f64| median(turns.iter().map(pick)).map(Nanos::rounded);
    let (ours, theirs) = time(|t| t.0).zip(time(|t| t.1)).ok_or("no turn")?;
    let ratio = estimate(turns.iter().map(|(ours, theirs)| theirs / ours)).ok_or("no turn")?;
    let (low, high) = ratio.interval.ok_or("too few turns")?;
    println!(
        "agreement/world-model/{batch}: bench {ours}, criterion {theirs}, ratio {:.3} ({low:.3} to {high:.3})",
        ratio.median
    );
    Ok(())
}

/// Our median, and criterion's.
fn turn(batch: u64) -> Benched<(f64, f64)> {
    let dir = tempfile::tempdir()?;
    let mut bench = Command::new(env!("CARGO_BIN_EXE_bench"));
    bench.args([
        "world-model",
        "--engines",
        "blas",
        "--machine",
        "m",
        "--batch",
        &batch.to_string(),
    ]);
    finish(bench.arg("--dir").arg(dir.path()))?;
    let file = std::fs::read_dir(dir.path().join("results/m"))?.next().ok_or("no record")??;
    let record = Record::read(&file.path())?;
    let chosen = record.entries.iter().find_map(|entry| match entry {
        Entry::Schedule { chosen, .. } => Some(chosen),
        _ => None,
    });
    let chosen = chosen.ok_or("no schedule")?;
    let ours = Summary::new(&record).cells[0].figures().ok_or("no time")?.time.median;

    let mut child = Command::new(std::env::current_exe()?);
    child
        .args(["--criterion", &batch.to_string(), &serde_json::to_string(chosen)?])
        .arg(dir.path());
    for (name, value) in &chosen.environment {
        match value {
            Some(value) => child.env(name, value),
            None => child.env_remove(name),
        };
    }
    finish(&mut child)?;
    let estimates = std::fs::read(dir.path().join("call/new/estimates.json"))?;
    let estimates: serde_json::Value = serde_json::from_slice(&estimates)?;
    Ok((ours, estimates["median"]["point_estimate"].as_f64().ok_or("no median")?))
}

fn finish(command: &mut Command) -> Benched {
    let output = command.stdin(Stdio::null()).output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn criterion_turn(batch: u64, schedule: &Schedule, folder: &Path) -> Benched {
    support::remove_handicap()?;
    let workload = overtake_workloads::all().swap_remove(0);
    let point = Point::default().with(Point::BATCH, batch);
    let program = workload.program(&point)?;
    let residents = workload.residents(&point)?;
    let mut caller = Caller::new(&program, &residents, schedule, |random, inputs| {
        workload.draw(&point, random, inputs);
    })?;
    let brief = Criterion::default().warm_up_time(Duration::from_millis(200)).nresamples(2000);
    let mut criterion = brief.measurement_time(Duration::from_secs(1)).output_directory(folder);
    criterion.bench_function("call", |b| caller.time(b));
    Ok(())
}
