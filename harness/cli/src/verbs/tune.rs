//! `bench tune`: search each point's schedule within a budget, and save it in the machine file.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use overtake_array::{Point, Program, Workload, text};
use overtake_measure::run::{MachineLock, Observer, TuningTrial};
use overtake_measure::{Gap, GapKind, Nanos, OPENCL, Refusal, SharedArrays};
use overtake_opencl::{Candidates, Knob, Machine, Settings, Shape};
use overtake_report::{Align, files, grid, paragraph};

use crate::engines::{self, Chosen, EngineFlags, Lineup};
use crate::progress::Progress;
use crate::selection::WorkloadFlags;
use crate::{Outcome, Status, output};

/// A rival must take less than this share of the best's time, and again when both are timed anew.
const MARGIN: f64 = 0.985;

/// A call may take this long, or its point's share of the budget if that is longer.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    own: WorkloadFlags,
    /// The workloads to tune, at their default sizes unless others are given [default: all]
    workloads: Vec<String>,
    /// The time for each device; a trial that has begun is finished
    #[arg(long, default_value = "300", value_name = "SECONDS", value_parser = engines::seconds)]
    budget: Duration,
    #[command(flatten)]
    flags: EngineFlags,
    /// Decides the inputs
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
}

/// A workload, its points from the most work to the least, and their axis.
type Task = (Box<dyn Workload>, Vec<Point>, String);

/// What the search of one point found.
struct Found {
    best: Settings,
    /// The best's latest time.
    time: Nanos,
    /// The first schedule's time over the best's, from the trials in which each beat the last.
    gain: f64,
    trials: usize,
    /// The products whose tiles were all tried.
    settled: Vec<Shape>,
    finished: bool,
    faults: Vec<Gap>,
}

pub fn run(args: &Args) -> Outcome {
    let tasks = tasks(args)?;
    let lineups = args.flags.lineups(&[OPENCL.to_owned()], args.own.precision)?;
    let _lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let mut status = Status::Done;
    for lineup in &lineups {
        let Some(device) = &lineup.device else { continue };
        status = status.max(tune(args, &tasks, (lineup, device), lineups.len() > 1)?);
    }
    Ok(status)
}

fn tasks(args: &Args) -> Result<Vec<Task>, Refusal> {
    let names = match &args.workloads[..] {
        [] => overtake_workloads::all()
            .iter()
            .map(|workload| workload.about())
            .filter(|about| about.settings.iter().all(|s| !s.required))
            .map(|about| about.name)
            .collect(),
        names => names.to_vec(),
    };
    let all = names.iter().map(|name| args.own.workload(name, None));
    let all = all.collect::<Result<Vec<_>, _>>()?;
    args.own.require_known(&all.iter().map(|workload| workload.about()).collect::<Vec<_>>())?;
    let task = |workload: Box<dyn Workload>| {
        let choice = args.own.known_to(&workload.about()).size(workload, None)?.rehearsed()?;
        let costed = choice.sweep.points().into_iter().map(|point| {
            let program =
                choice.workload.program(&point).map_err(|e| Refusal(format!("{point}: {e}")))?;
            Ok((program.cost().operations, point))
        });
        let ordered: BTreeSet<_> = costed.collect::<Result<_, Refusal>>()?;
        Ok((
            choice.workload,
            ordered.into_iter().rev().map(|(_, point)| point).collect(),
            choice.sweep.axis().to_owned(),
        ))
    };
    all.into_iter().map(task).collect()
}

fn tune(
    args: &Args,
    tasks: &[Task],
    (lineup, device): (&Lineup, &Chosen),
    several: bool,
) -> Outcome {
    let (path, mut file) = args.flags.home.open(device, several)?;
    // An unwritable file is better known before the search than after it.
    files::replace(&path, file.text().as_bytes())?;
    let end = Instant::now() + args.budget;
    let mut left = tasks.iter().map(|t| t.1.len()).sum::<usize>();
    let mut rows = Vec::new();
    let mut status = Status::Done;
    let mut settled = BTreeSet::new();
    let mut progress = Progress::new();
    let mut unreached = 0;
    progress.begin(&format!("tuning for {}", device.facts.name), left);
    for (workload, points, axis) in tasks {
        let name = workload.about().name;
        let mut shared = SharedArrays::new(&**workload, args.flags.timeout)?;
        let mut worker = shared.spawn(&lineup.specs[0]);
        for point in points {
            let share = end.saturating_duration_since(Instant::now()) / left as u32;
            let purpose = format!("{name} at {point}");
            let deadline = Instant::now() + share;
            left -= 1;
            progress.step(&purpose);
            if share.is_zero() && !rows.is_empty() {
                unreached += 1;
                continue;
            }
            let program = workload.program(point)?;
            let machine = Machine::parse(&file.text()).map_err(Refusal)?;
            let candidates = Candidates {
                facts: &device.facts,
                machine: &machine,
                host_memory: args.flags.host_memory,
            };
            let found = worker.as_mut().map_err(|gap| gap.clone()).and_then(|worker| {
                let mut trial =
                    TuningTrial::new((&mut shared, worker), &**workload, point, args.seed)?;
                search(
                    &mut trial,
                    (candidates, &program),
                    &settled,
                    (deadline, share.max(LEAST_PATIENCE)),
                )
            });
            let gaps = found.as_ref().map_or_else(std::slice::from_ref, |found| &found.faults[..]);
            for gap in gaps {
                progress.notice(&format!("{purpose}: {gap}"));
                status = status.max(if gap.kind == GapKind::OverBudget {
                    Status::Done
                } else {
                    super::status(gap)
                });
            }
            let Ok(found) = found else { continue };
            file.set_tuned((&purpose, &program), args.flags.host_memory, &found.best);
            files::replace(&path, file.text().as_bytes())?;
            settled.extend(found.settled.iter().copied());
            rows.push(row((&name, axis), point, points, &found));
        }
    }
    drop(progress);
    let left = Align::Left;
    let right = Align::Right;
    let columns = [
        ("workload", left),
        ("size", left),
        ("trials", right),
        ("time", right),
        ("gain", right),
        ("schedule", left),
    ];
    let mut text = grid(&columns, &rows);
    let cut_short = rows.iter().any(|row| row[2].ends_with('+'));
    let shortfalls = [
        cut_short.then(|| "ended each search that is marked +".to_owned()),
        (unreached > 0).then(|| format!("left {} untried", text::counted(unreached, "point"))),
    ];
    let shortfalls = shortfalls.into_iter().flatten().collect::<Vec<_>>().join(", and ");
    if !shortfalls.is_empty() {
        text +=
            &paragraph(&format!("The budget {shortfalls}. Raise --budget, or name fewer sizes."));
    }
    output::print(&text)?;
    output::notice(&format!("wrote {}", path.display()));
    Ok(status)
}

/// Turns one knob at a time, and keeps each clear gain. The offers are always tried, since the
/// saved schedule replaces them.
fn search(
    trial: &mut TuningTrial<'_, '_>,
    (candidates, program): (Candidates<'_>, &Program),
    settled: &BTreeSet<Shape>,
    (deadline, patience): (Instant, Duration),
) -> Result<Found, Gap> {
    let mut starts = candidates.of(program, None);
    let best = starts.remove(0);
    let first = trial.time(&best.schedule(), patience)?;
    let mut found = Found {
        best,
        time: first,
        gain: 1.0,
        trials: 1,
        settled: vec![],
        finished: true,
        faults: vec![],
    };
    let mut contest = |found: &mut Found, rival: Settings| -> Result<(), Gap> {
        found.trials += 1;
        let beats = |time: Nanos, best: Nanos| time.as_f64() < MARGIN * best.as_f64();
        match trial.time(&rival.schedule(), patience) {
            Ok(time) if beats(time, found.time) => {
                found.time = trial.time(&found.best.schedule(), patience)?;
                let again = trial.time(&rival.schedule(), patience)?;
                if beats(again, found.time) {
                    found.gain *= found.time.as_f64() / again.as_f64();
                    (found.best, found.time) = (rival, again);
                }
            }
            Err(gap) if gap.kind.is_fault() => {
                found
                    .faults
                    .push(gap.kind.because(format!("a candidate ({rival}) was dropped: {gap}")));
            }
            _ => {}
        }
        Ok(())
    };
    starts.into_iter().try_for_each(|rival| contest(&mut found, rival))?;
    for knob in candidates.knobs(program) {
        if matches!(knob, Knob::Tile(shape) if settled.contains(&shape)) {
            continue;
        }
        for rival in candidates.variations(program, &found.best, knob) {
            if Instant::now() >= deadline {
                return Ok(Found { finished: false, ..found });
            }
            contest(&mut found, rival)?;
        }
        if let (Knob::Tile(shape), None) = (knob, found.best.chain_rows) {
            found.settled.push(shape);
        }
    }
    Ok(found)
}

fn row((workload, axis): (&str, &str), point: &Point, all: &[Point], found: &Found) -> Vec<String> {
    let varies =
        |&(flag, size): &(&str, u64)| all.iter().any(|other| other.get(flag) != Some(size));
    let size: Point = point.iter().filter(|flag| varies(flag) || flag.0 == axis).collect();
    let trials = format!("{}{}", found.trials, if found.finished { "" } else { "+" });
    let time = found.time.to_string();
    let gain = format!("{:.2}×", found.gain);
    vec![workload.to_owned(), size.to_string(), trials, time, gain, found.best.to_string()]
}
