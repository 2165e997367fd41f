//! `bench tune`: search each point's schedule within a budget, and save it in the machine file.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use overtake_array::{Point, Precision, Workload, text};
use overtake_device::{Chosen, Machine, MachineFile, SearchSpace, Shape};
use overtake_measure::run::{Found, MachineLock, Observer, Search, TuningTrial};
use overtake_measure::worker::EngineSpec;
use overtake_measure::{MissingCell, MissingKind, OPENCL, Refusal, SharedArrays};
use overtake_opencl::{Candidates, Tunable};
use overtake_report::Align::{Left, Right};
use overtake_report::{files, grid, paragraph};

use crate::engines::{self, EngineFlags};
use crate::progress::Progress;
use crate::selection::{Opened, WorkloadFlags, widest};
use crate::{Outcome, Status, output};

/// A call may take this long, or its point's share of the budget if that is longer.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: WorkloadFlags,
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

struct Task {
    workload: Box<dyn Workload>,
    /// From the most work to the least.
    points: Vec<Point>,
    axis: String,
    precision: Precision,
}

/// The tuning of one device, and of any other engines beside it.
struct Tuner<'a> {
    args: &'a Args,
    device: &'a Chosen,
    path: PathBuf,
    file: MachineFile,
    /// When the budget ends, and the searches that still share it.
    end: Instant,
    searches_left: usize,
    /// The searches that the budget did not reach.
    untried: u64,
    /// The products whose tiles have been searched.
    settled: BTreeSet<Shape>,
    rows: Vec<Row>,
    status: Status,
}

/// One engine at one point.
struct Row {
    workload: String,
    size: Point,
    engine: String,
    found: Found,
    /// The best schedule, in words.
    schedule: String,
}

pub fn run(args: &Args) -> Outcome {
    let tasks = tasks(args)?;
    let engines = [OPENCL].into_iter().chain(args.flags.command_names()).map(str::to_owned);
    let precision = widest(tasks.iter().map(|task| task.precision)).unwrap_or_default();
    let lineups = args.flags.lineups(&Vec::from_iter(engines), precision)?;
    let _lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let points: usize = tasks.iter().map(|task| task.points.len()).sum();
    let mut status = Status::Done;
    for lineup in &lineups {
        let Some(device) = &lineup.device else { continue };
        let searches = points * lineup.specs.len();
        let mut tuner = Tuner::new(args, device, lineups.len() > 1, searches)?;
        let mut progress = Progress::new();
        progress.begin(&format!("tuning for {}", device.facts.name), searches);
        for task in &tasks {
            lineup.specs.iter().try_for_each(|engine| tuner.tune(task, engine, &mut progress))?;
        }
        drop(progress);
        output::print(&(table(&tuner.rows, lineup.specs.len() > 1) + &tuner.shortfalls()))?;
        output::notice(&format!("wrote {}", tuner.path.display()));
        status = status.max(tuner.status);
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
    let all = names.iter().map(|name| args.selection.open(name, None));
    let all = all.collect::<Result<Vec<_>, _>>()?;
    args.selection
        .require_known(&all.iter().map(|opened| opened.workload.about()).collect::<Vec<_>>())?;
    let task = |opened: Opened| {
        let choice =
            args.selection.known_to(&opened.workload.about()).size(opened, None)?.rehearsed()?;
        let costed = choice.sweep.points().into_iter().map(|point| {
            let program =
                choice.workload.program(&point).map_err(|e| Refusal(format!("{point}: {e}")))?;
            Ok((program.cost().operations, point))
        });
        let ordered: BTreeSet<_> = costed.collect::<Result<_, Refusal>>()?;
        let points = ordered.into_iter().rev().map(|(_, point)| point).collect();
        Ok(Task {
            axis: choice.sweep.axis().to_owned(),
            precision: choice.precision,
            workload: choice.workload,
            points,
        })
    };
    all.into_iter().map(task).collect()
}

impl Task {
    /// The axis, and those of the point's other sizes that vary.
    fn size(&self, point: &Point) -> Point {
        let varies = |flag, size| self.points.iter().any(|other| other.get(flag) != Some(size));
        point.iter().filter(|&(flag, size)| flag == self.axis || varies(flag, size)).collect()
    }
}

impl<'a> Tuner<'a> {
    fn new(
        args: &'a Args,
        device: &'a Chosen,
        several: bool,
        searches: usize,
    ) -> Result<Self, Refusal> {
        let (path, file) = args.flags.folder.machines().open(device, several).map_err(Refusal)?;
        // An unwritable file is better known before the search than after it.
        files::replace(&path, file.text().as_bytes())?;
        Ok(Self {
            args,
            device,
            path,
            file,
            end: Instant::now() + args.budget,
            searches_left: searches,
            untried: 0,
            settled: BTreeSet::new(),
            rows: Vec::new(),
            status: Status::Done,
        })
    }

    /// Searches each of a task's points. Only `opencl`'s schedules are saved: a run times those
    /// of any other engine itself.
    fn tune(
        &mut self,
        task: &Task,
        engine: &EngineSpec,
        progress: &mut Progress,
    ) -> Result<(), Refusal> {
        let workload = &*task.workload;
        let name = workload.about().name;
        let host_memory = self.args.flags.host_memory;
        let is_opencl = engine.name == OPENCL;
        let whose = if is_opencl { String::new() } else { format!("{}: ", engine.name) };
        let mut shared = SharedArrays::new(workload, self.args.flags.timeout)?;
        let mut worker = shared.spawn(engine);
        for point in &task.points {
            let purpose = format!("{whose}{name} at {point}");
            progress.step(&purpose);
            let Some(share) = self.next_share() else { continue };
            let deadline = Instant::now() + share;
            let program = workload.program(point)?;
            let machine = Machine::parse(&self.file.text()).map_err(Refusal)?;
            let candidates =
                Candidates { facts: &self.device.facts, machine: &machine, host_memory };
            let tunable = Tunable { candidates, program: &program };
            let searched = worker.as_mut().map_err(|missing| missing.clone()).and_then(|worker| {
                let mut trial =
                    TuningTrial::new(&mut shared, worker, workload, point, self.args.seed)?;
                let offered = Vec::from(trial.offer.schedules.clone());
                let space: &dyn SearchSpace = if is_opencl { &tunable } else { &offered };
                let patience = share.max(LEAST_PATIENCE);
                let found =
                    Search { space, settled: &self.settled, deadline, patience }.run(&mut trial)?;
                Ok(Row {
                    workload: name.clone(),
                    size: task.size(point),
                    engine: engine.name.clone(),
                    schedule: space.describe(&found.best),
                    found,
                })
            });
            for missing in
                searched.as_ref().map_or_else(std::slice::from_ref, |row| &row.found.faults)
            {
                progress.notice(&format!("{purpose}: {missing}"));
                self.status = self.status.max(status(missing));
            }
            let Ok(row) = searched else { continue };
            for dropped in &row.found.dropped {
                progress.notice(&format!("{purpose}: {dropped}"));
            }
            if is_opencl && !row.found.is_fallback {
                self.file.set_tuned(&purpose, &program, host_memory, &(&row.found.best).into());
                files::replace(&self.path, self.file.text().as_bytes())?;
                self.settled.extend(&row.found.settled);
            }
            self.rows.push(row);
        }
        Ok(())
    }

    /// The next search's share of the time that is left. The first is made whatever the budget.
    fn next_share(&mut self) -> Option<Duration> {
        let share = self.end.saturating_duration_since(Instant::now()) / self.searches_left as u32;
        self.searches_left -= 1;
        let is_spent = share.is_zero() && !self.rows.is_empty();
        self.untried += u64::from(is_spent);
        (!is_spent).then_some(share)
    }

    /// What the budget cut off, if anything.
    fn shortfalls(&self) -> String {
        let mut shortfalls = Vec::new();
        if self.rows.iter().any(|row| row.found.is_cut_short) {
            shortfalls.push("ended each search that is marked +".to_owned());
        }
        if self.untried > 0 {
            shortfalls.push(format!("left {} untried", text::counted(self.untried, "point")));
        }
        match shortfalls.join(", and ").as_str() {
            "" => String::new(),
            all => paragraph(&format!("The budget {all}. Raise --budget, or name fewer sizes.")),
        }
    }
}

/// A point that is too slow for the budget is no failure.
fn status(missing: &MissingCell) -> Status {
    if missing.kind == MissingKind::OverBudget { Status::Done } else { super::status(missing) }
}

fn table(rows: &[Row], names_engines: bool) -> String {
    let mut columns = vec![("workload", Left), ("size", Left)];
    columns.extend(names_engines.then_some(("engine", Left)));
    columns.extend([("trials", Right), ("time", Right), ("gain", Right), ("schedule", Left)]);
    let cells = |Row { workload, size, engine, found, schedule }: &Row| {
        let mut cells = vec![workload.clone(), size.to_string()];
        cells.extend(names_engines.then(|| engine.clone()));
        cells.push(format!("{}{}", found.trials, if found.is_cut_short { "+" } else { "" }));
        cells.extend([found.time.to_string(), format!("{:.2}×", found.gain), schedule.clone()]);
        cells
    };
    grid(&columns, &rows.iter().map(cells).collect::<Vec<_>>())
}
