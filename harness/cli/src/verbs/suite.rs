//! `bench suite`: a card's whole answer in one command, within a number of minutes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use overtake_array::{HostMemory, Point, text};
use overtake_measure::Refusal;
use overtake_measure::analysis::Summary;
use overtake_measure::run::{MachineLock, Observer};
use overtake_report::{ResultTable, SuiteRow, paragraph, suite_table};

use super::run::{COMPILING_PART, status_of};
use crate::engines::{self, BuildFlag, Lineup};
use crate::progress::Progress;
use crate::selection::Choice;
use crate::suite::checkpoint::Checkpoint;
use crate::suite::clock::Clock;
use crate::suite::cold_setups;
use crate::suite::list::{self, Entry, Inherited};
use crate::suite::suspects::{Against, Suspicion};
use crate::{Outcome, Status, output};

/// A line whose largest call has this many operations gets this many times the time of another.
const HEAVY_OPERATIONS: u64 = 20_000_000_000;
const HEAVY_WEIGHT: f64 = 1.7;

const HEADING: &str = "For every line that does not set them (`bench --help` describes them)";

#[derive(clap::Args)]
pub struct Args {
    /// Your own list: one bench command line to a line, with # comments; paths start from its folder [default: every workload]
    file: Option<PathBuf>,
    /// The time for all of it, with the probe and the report
    #[arg(long, default_value = "15", value_name = "N", value_parser = minutes)]
    minutes: Duration,
    /// Start from the first line, even if this suite was stopped before its end
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    against: Against,
    #[command(flatten)]
    build: BuildFlag,
    /// The folder that holds results/ and machines/, and gets reports/
    #[arg(long, default_value = ".")]
    dir: String,
    #[arg(long, help_heading = HEADING)]
    device: Option<String>,
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    machine: Option<String>,
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    engines: Option<String>,
    #[arg(long, value_name = "NAME=COMMAND", help_heading = HEADING)]
    engine_command: Vec<String>,
    #[arg(long, value_name = "ENGINE", help_heading = HEADING)]
    baseline: Option<String>,
    #[arg(long, value_name = "N", help_heading = HEADING)]
    threads: Option<String>,
    #[arg(long, value_name = "KIND", help_heading = HEADING)]
    host_memory: Option<String>,
    #[arg(long, value_name = "N", help_heading = HEADING)]
    rounds: Option<String>,
    #[arg(long, value_name = "N", help_heading = HEADING)]
    seed: Option<String>,
    #[arg(long, value_name = "SECONDS", help_heading = HEADING)]
    timeout: Option<String>,
}

/// One line of the list, on one device.
struct Task<'a> {
    entry: &'a Entry,
    lineup: Lineup,
    state: State,
}

enum State {
    Waiting,
    Measured(Box<ResultTable>),
    Refused(Refusal),
}

pub fn run(args: &Args) -> Outcome {
    // Time that is spent waiting for another run is not this one's.
    drop(MachineLock::wait(&std::env::temp_dir(), &mut Progress::new()));
    let clock = Clock::new(Instant::now(), args.minutes);
    let entries = match list::read(args.file.as_deref(), &args.inherited()?) {
        Ok(entries) => entries,
        Err(problems) => {
            problems.iter().for_each(|problem| output::error(&problem.0));
            return Ok(Status::Refused);
        }
    };
    if let Some(target) = &args.build.build_for {
        return target.fill_cache(&Vec::from_iter(entries.iter().map(|e| e.choice.reachable())));
    }
    let suspicion = args.against.read()?;
    let mut status = probe_new_devices(&tasks(&entries)?, &args.dir)?;
    // A probe changes a device's lineup.
    let mut tasks = tasks(&entries)?;

    let lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let mut checkpoint =
        Checkpoint::open(args.dir.as_ref(), tasks.iter().map(Task::key).collect(), args.restart);
    resume(&mut tasks, &checkpoint);
    precompile(&tasks, args.minutes / COMPILING_PART)?;
    measure(&mut tasks, &clock, &lock, &suspicion, &mut checkpoint)?;
    if tasks.iter().all(|task| !matches!(task.state, State::Waiting)) {
        checkpoint.finish();
    }

    output::print(&summary(&tasks))?;
    status = tasks.iter().map(Task::status).fold(status, Status::max);
    if tasks.iter().any(|task| matches!(task.state, State::Measured(_))) {
        let reported = super::report::write(args.dir.as_ref(), None).unwrap_or_else(|refusal| {
            output::error(&refusal.0);
            Status::Refused
        });
        status = status.max(reported);
    }
    Ok(status)
}

impl Args {
    /// Refuses a value that no line could take, before any line is blamed for it.
    fn inherited(&self) -> Result<Vec<Inherited>, Refusal> {
        let single = [
            ("--dir", Some(&self.dir)),
            ("--device", self.device.as_ref()),
            ("--machine", self.machine.as_ref()),
            ("--engines", self.engines.as_ref()),
            ("--baseline", self.baseline.as_ref()),
            ("--threads", self.threads.as_ref()),
            ("--host-memory", self.host_memory.as_ref()),
            ("--rounds", self.rounds.as_ref()),
            ("--seed", self.seed.as_ref()),
            ("--timeout", self.timeout.as_ref()),
        ];
        let commands =
            self.engine_command.iter().map(|command| ("--engine-command", Some(command)));
        let given = single.into_iter().chain(commands);
        let all: Vec<_> = given
            .filter_map(|(flag, value)| Some(Inherited { flag, value: value?.clone() }))
            .collect();
        list::require_sound(&all).map(|()| all)
    }
}

fn tasks(entries: &[Entry]) -> Result<Vec<Task<'_>>, Refusal> {
    let mut tasks = Vec::new();
    for entry in entries {
        let lineups = entry.args.suite_lineups(&entry.choice)?.into_iter();
        tasks.extend(lineups.map(|lineup| Task { entry, lineup, state: State::Waiting }));
    }
    cold_setups::plan(tasks.iter_mut().map(|task| &mut task.lineup));
    Ok(tasks)
}

/// Probes each device whose limits are unknown. Another process does that, so that no driver's threads
/// stay in this one.
fn probe_new_devices(tasks: &[Task<'_>], dir: &str) -> Outcome {
    let mut status = Status::Done;
    let mut probed = BTreeSet::new();
    for Lineup { device, machine, specs, .. } in tasks.iter().map(|task| &task.lineup) {
        let Some((device, machine)) = device.as_ref().zip(machine.as_ref()) else { continue };
        let is_used = specs.iter().any(|spec| spec.name == overtake_measure::OPENCL);
        if !is_used
            || device.machine.limits(HostMemory::Pinned).is_some()
            || !probed.insert(machine)
        {
            continue;
        }
        let flags = [
            format!("--device=opencl:{}", device.index),
            format!("--machine={machine}"),
            format!("--dir={dir}"),
        ];
        let mut probe = Command::new(engines::own_binary()?);
        if !probe
            .arg("probe")
            .args(flags)
            .stdout(Stdio::null())
            .status()
            .is_ok_and(|exit| exit.success())
        {
            output::error(&format!(
                "{} could not be probed, and is measured without",
                device.facts.name
            ));
            status = Status::Fault;
        }
    }
    Ok(status)
}

fn resume(tasks: &mut [Task<'_>], checkpoint: &Checkpoint) {
    let mut done = 0;
    for (index, task) in tasks.iter_mut().enumerate() {
        if let Some(record) = checkpoint.record(index) {
            task.state = State::Measured(Box::new(Summary::new(&record).into()));
            done += 1;
        }
    }
    if done > 0 {
        let runs = text::counted(tasks.len() as u64, "run");
        output::notice(&format!("going on after {done} of {runs}; --restart measures those again"));
    }
}

/// For each device, the kernels of all its lines together, since starting the compilers takes time too.
/// The lines take turns, so that each has its smallest sizes' if the `limit` ends it. Mojo's are all built,
/// since a build for each would take far longer.
fn precompile(tasks: &[Task<'_>], limit: Duration) -> Result<(), Refusal> {
    let waiting = || tasks.iter().filter(|task| matches!(task.state, State::Waiting));
    let index = |task: &Task<'_>| task.lineup.device.as_ref().map(|device| device.index);
    let devices: BTreeSet<_> = waiting().map(index).collect();
    for &device in &devices {
        let on_device: Vec<_> = waiting().filter(|task| index(task) == device).collect();
        let mut ranked = Vec::new();
        for Task { entry: Entry { args, choice, .. }, lineup, .. } in &on_device {
            let scored = choice.workload.quiz().map(|quiz| quiz.point);
            let points: Vec<Point> = scored.into_iter().chain(choice.sweep.points()).collect();
            ranked.extend(args.uncached(choice, lineup, &points).into_iter().enumerate());
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut seen = BTreeSet::new();
        let sources: Vec<String> = ranked
            .into_iter()
            .map(|(_, source)| source)
            .filter(|source| seen.insert(source.clone()))
            .collect();
        on_device[0].lineup.precompile(
            &sources,
            limit / devices.len() as u32,
            &mut Progress::new(),
        );
        let with_mojo = on_device.iter().filter(|task| task.lineup.mojo.is_some());
        let works = Vec::from_iter(with_mojo.clone().map(|task| task.entry.choice.reachable()));
        with_mojo.take(1).try_for_each(|task| task.lineup.build_for_mojo(&works))?;
    }
    Ok(())
}

fn measure(
    tasks: &mut [Task<'_>],
    clock: &Clock,
    lock: &MachineLock,
    suspicion: &Suspicion,
    checkpoint: &mut Checkpoint,
) -> Result<(), Refusal> {
    let mut progress =
        SuiteProgress { bar: Progress::without_estimate(), clock, label: String::new() };
    let weight =
        |task: &Task<'_>| if matches!(task.state, State::Waiting) { task.weight() } else { 0.0 };
    let weights: Vec<f64> = tasks.iter().map(weight).collect();
    for index in 0..tasks.len() {
        let left: f64 = weights[index..].iter().sum();
        let count = tasks.len();
        let task = &mut tasks[index];
        if !matches!(task.state, State::Waiting) {
            continue;
        }
        progress.start(format!("[{}/{count}] {}", index + 1, task.entry.text));
        let deadline = clock.deadline(Instant::now(), weights[index] / left);
        let Entry { args, choice, .. } = task.entry;
        let suspects = |so_far| suspicion.suspects(so_far);
        let finished =
            args.measure(choice, &task.lineup, Some(deadline), &suspects, lock, &mut progress);
        task.state = match finished.and_then(|run| run.interruption.clone().map_or(Ok(run), Err)) {
            Ok(finished) => {
                checkpoint.note(index, &finished.path)?;
                State::Measured(Box::new(Summary::new(&finished.record).into()))
            }
            Err(refusal) => {
                progress.notice(&format!("error: {}: {refusal}", task.entry.text));
                State::Refused(refusal)
            }
        };
        if clock.is_over(Instant::now()) {
            break;
        }
    }
    Ok(())
}

/// A table for each machine, which is each device.
fn summary(tasks: &[Task<'_>]) -> String {
    let mut machines = Vec::new();
    for machine in tasks.iter().map(|task| &task.lineup.machine) {
        machines.extend(Some(machine).filter(|name| !machines.contains(name)));
    }
    let table = |machine: &Option<String>| {
        let on_machine = tasks.iter().filter(|task| task.lineup.machine == *machine);
        let rows = on_machine.map(|task| match &task.state {
            State::Measured(result_table) => SuiteRow::Measured(result_table),
            State::Refused(refusal) => SuiteRow::Missing(&task.entry.text, &refusal.0),
            State::Waiting => SuiteRow::Missing(&task.entry.text, "not reached"),
        });
        suite_table(&rows.collect::<Vec<_>>())
    };
    let mut parts: Vec<String> = machines.into_iter().map(table).collect();
    if tasks.iter().any(|task| matches!(task.state, State::Waiting)) {
        parts.push(paragraph("The time ran out. The same command goes on from here."));
    }
    parts.join("\n")
}

impl Task<'_> {
    fn key(&self) -> String {
        format!("{:?} on {:?}", self.entry.words, self.lineup.machine)
    }

    /// Its claim on the time. Several series share their workers, so each after the first counts half.
    fn weight(&self) -> f64 {
        let Choice { sweep, workload, .. } = &self.entry.choice;
        let points = sweep.points();
        let series: BTreeSet<Point> =
            points.iter().map(|point| point.clone().without(sweep.axis())).collect();
        let largest = points.last().and_then(|point| workload.program(point).ok());
        let is_heavy = largest.is_some_and(|program| program.cost().operations >= HEAVY_OPERATIONS);
        (0.5 + 0.5 * series.len() as f64) * if is_heavy { HEAVY_WEIGHT } else { 1.0 }
    }

    fn status(&self) -> Status {
        match &self.state {
            State::Measured(result_table) => result_table.summary().map_or(Status::Done, status_of),
            State::Refused(_) => Status::Refused,
            State::Waiting => Status::Done,
        }
    }
}

/// A run's progress, under its place in the suite and with the suite's time left.
struct SuiteProgress<'a> {
    bar: Progress,
    clock: &'a Clock,
    label: String,
}

impl SuiteProgress<'_> {
    fn start(&mut self, label: String) {
        if self.bar.is_hidden() {
            self.bar.notice(&format!("{label}; {}", self.clock.time_left()));
        }
        self.label = label;
    }
}

impl Observer for SuiteProgress<'_> {
    fn begin(&mut self, stretch: &str, steps: usize) {
        self.bar.restart(&format!("{:.40}: {stretch}", self.label), steps);
    }

    fn step(&mut self, what: &str) {
        self.bar.step(&format!("{}; {what}", self.clock.time_left()));
    }

    fn notice(&mut self, text: &str) {
        self.bar.notice(text);
    }
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let minutes = text.parse::<f64>().ok().filter(|minutes| (0.01..=10_000.0).contains(minutes));
    minutes
        .map(|count| Duration::from_secs_f64(60.0 * count))
        .ok_or("give a number of minutes, from 0.01 to 10000")
}
