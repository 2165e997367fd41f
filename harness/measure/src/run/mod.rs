//! A run, from start to end: meeting the engines, the pilot, the rounds, and more rounds near each
//! crossover.

mod audit;
mod batches;
mod block;
mod budget;
mod deadline;
mod lock;
mod paired;
mod pilot;
mod process_call;
mod rounds;
mod schedules;
mod search;
mod sizes;
mod startup;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use batches::Batches;
use budget::TimeBudget;
pub use deadline::Deadline;
pub use lock::MachineLock;
use overtake_array::text::slug;
use overtake_array::{
    Cost, EngineRole, HostMemory, Picture, Point, Program, Schedule, Workload, text,
};
pub use paired::{PairedRun, run_paired};
pub use rounds::Cells;
pub use search::{Found, Search};
pub use sizes::sizes_near;
pub use tuning::TuningTrial;

use crate::analysis::Summary;
use crate::arrays::{Destination, Inputs};
use crate::fresh::Source;
use crate::record::{self, Entry, Header, Journal, Record, Trial};
use crate::sweep::Sweep;
use crate::worker::{EngineSpec, WorkerHandle};
use crate::{MissingCell, Refusal, SharedArrays, host, stream};

/// What to measure, and how.
pub struct Job<'a> {
    pub workload: &'a dyn Workload,
    pub sweep: &'a Sweep,
    pub specs: Vec<EngineSpec>,
    pub inputs: Option<&'a Inputs>,
    pub rounds: u32,
    /// The time that each engine's calls may take, over all the planned rounds.
    pub budget: Duration,
    /// With one, the run takes only the sizes that it has time for.
    pub deadline: Option<Deadline>,
    /// How long a worker may stay silent beyond the time that its calls should take.
    pub timeout: Duration,
    /// Picks the cells, by engine and point, that look slower than some baseline. They get more rounds.
    pub suspects: &'a dyn Fn(Summary) -> Cells,
    /// Whether workers' times are held against the parent's clock. Only scripted clocks are not.
    pub audits_clocks: bool,
    pub seed: u64,
    pub host_memory: HostMemory,
    /// The one engine that verdicts are against, if one was chosen.
    pub baseline: Option<String>,
    /// The most threads for a CPU engine.
    pub thread_cap: Option<usize>,
    /// Is given the points before they are piloted, while nothing is being timed.
    pub precompile: &'a dyn Fn(&[Point], &mut dyn Observer),
    /// The CPU's name is used where there is none.
    pub machine: Option<String>,
    pub dir: PathBuf,
    pub commit: String,
}

impl Job<'_> {
    /// All of a run's programs have this one's formats.
    fn first_program(&self) -> Option<Program> {
        self.workload.program(self.sweep.points().first()?).ok()
    }

    fn cost(&self, point: &Point) -> Result<Cost, Refusal> {
        let program = self.workload.program(point);
        let program = program.map_err(|error| Refusal(format!("{point}: {error}")))?;
        Ok(stream::cost(point, program.cost()))
    }

    /// From the least work to the most.
    fn by_work(&self, points: Vec<Point>) -> Result<Vec<Point>, Refusal> {
        let costed = points.into_iter().map(|point| Ok((self.cost(&point)?.operations, point)));
        let mut costed: Vec<(u64, Point)> = costed.collect::<Result<_, Refusal>>()?;
        costed.sort();
        costed.dedup();
        Ok(costed.into_iter().map(|(_, point)| point).collect())
    }
}

/// Hears of progress. It is never called while a worker is timing.
pub trait Observer {
    /// A stretch of `steps` steps begins.
    fn begin(&mut self, _stretch: &str, _steps: usize) {}
    fn step(&mut self, _what: &str) {}
    fn notice(&mut self, _text: &str) {}
}

pub struct Finished {
    pub record: Record,
    pub path: PathBuf,
    /// Why the record is incomplete, if it is.
    pub interruption: Option<Refusal>,
}

/// Takes the [`MachineLock`], to show that no other run is measuring.
pub fn run(
    job: &Job<'_>,
    _lock: &MachineLock,
    observer: &mut dyn Observer,
) -> Result<Finished, Refusal> {
    let (mut run, mut engines, points) = Run::start(job, header(job), &[], observer)?;
    let outcome = run.measure(&mut engines, &points);
    Ok(run.finish(outcome))
}

struct Run<'a> {
    job: &'a Job<'a>,
    observer: &'a mut dyn Observer,
    journal: Journal,
    shared: SharedArrays<'a>,
    source: Source<'a>,
    batches: Batches,
    started: Instant,
    next_round: u32,
    /// Of the last engine's scored call.
    picture: Option<Picture>,
}

/// An engine that started.
struct EngineRun {
    worker: WorkerHandle,
    timer_scale: Option<f64>,
    budget: TimeBudget,
    /// Whether it is a reference beside other engines, whose times are shown and decide nothing.
    is_reference: bool,
    /// Whether each of its timed calls has a process to itself.
    has_process_calls: bool,
    /// What starting a worker took.
    start_time: Duration,
    /// Why it is trusted with no cell, if so.
    fault: Option<MissingCell>,
    /// Whether a dropped schedule has had its notice.
    has_dropped: bool,
    /// The points at which its clock has had an audit.
    audited: BTreeSet<Point>,
    /// The points that it will be timed at. A missing cell removes one.
    cells: BTreeMap<Point, Piloted>,
}

/// What the pilot learned of a cell.
#[derive(Clone)]
struct Piloted {
    schedule: Schedule,
    /// All that the engine offered, and those that were timed, with the winner first.
    offered: Vec<Schedule>,
    tried: Vec<Trial>,
    call: Duration,
    /// Opening a session, and apart from that, compiling its kernels.
    open: Duration,
    compile: Duration,
}

impl EngineRun {
    fn name(&self) -> &str {
        self.worker.name()
    }

    fn is_device(&self) -> bool {
        self.worker.role() == EngineRole::Device
    }
}

impl<'a> Run<'a> {
    /// Meets the engines, pilots them, and creates the record. Engines that are among the `leaders`
    /// take their schedules from there where they can. Returns the engines, and the points to measure.
    fn start(
        job: &'a Job<'a>,
        header: Header,
        leaders: &[EngineRun],
        observer: &'a mut dyn Observer,
    ) -> Result<(Self, Vec<EngineRun>, Vec<Point>), Refusal> {
        // A process that makes one call has no answers to remember.
        let inputs = job.inputs.filter(|_| !job.sweep.has_whole_runs());
        inputs.map_or(Ok(()), Inputs::require_variety)?;
        let mut run = Run {
            job,
            observer,
            journal: Journal::new(&job.dir, header)?,
            shared: SharedArrays::new(job.workload, job.timeout)?,
            source: match job.inputs {
                Some(inputs) => Source::File(inputs),
                None => Source::Drawn { workload: job.workload, seed: job.seed },
            },
            batches: Batches::default(),
            started: Instant::now(),
            next_round: 0,
            picture: None,
        };
        let (engines, points) = run.pilot(leaders).inspect_err(|_| run.journal.abandon())?;
        run.journal.create()?;
        let path = run.journal.path().to_owned();
        run.observer.notice(&format!("recording to {}", path.display()));
        run.save_picture(&path.with_extension("png"));
        Ok((run, engines, points))
    }

    fn finish(mut self, outcome: Result<(), Refusal>) -> Finished {
        let interruption = outcome.and_then(|()| self.journal.add(Entry::End)).err();
        Finished { path: self.journal.path().to_owned(), record: self.journal.record, interruption }
    }

    fn measure(&mut self, engines: &mut [EngineRun], points: &[Point]) -> Result<(), Refusal> {
        self.journal.add(Entry::Conditions(host::conditions()))?;
        self.announce(engines, points);
        let latest = self.planned_rounds(engines, points)?;
        self.suspects_rounds(engines, points)?;
        self.extra_rounds(engines, points, &latest)?;
        self.journal.add(Entry::Conditions(host::conditions()))?;
        engines.iter_mut().try_for_each(|engine| self.cold_setup(engine, points))
    }

    /// The gate compares calls' times alone, and has a minute.
    fn is_gate(&self) -> bool {
        self.journal.record.header.pair.is_some()
    }

    fn announce(&mut self, engines: &[EngineRun], points: &[Point]) {
        let seconds = self.forecast(engines, points).as_secs();
        let time = match seconds {
            ..20 => return,
            20..115 => format!("{} s", (seconds + 5) / 10 * 10),
            _ => format!("{} min", text::count((seconds + 30) / 60)),
        };
        if self.job.deadline.is_none() {
            self.observer.notice(&format!("the rounds will take about {time}"));
        }
    }

    /// The measurements matter more than the picture, so a failure is only a notice.
    fn save_picture(&mut self, path: &Path) {
        let Some(picture) = &self.picture else { return };
        self.observer.notice(&match Destination::new(path).and_then(|file| file.draw(picture)) {
            Ok(()) => format!("pictures in {}", path.display()),
            Err(_) => format!("cannot write the pictures to {}", path.display()),
        });
    }

    /// Records a point. `added` says that the sweep did not ask for it.
    fn declare(&mut self, point: &Point, added: bool) -> Result<(), Refusal> {
        let program = self.job.workload.program(point)?;
        let cost = stream::cost(point, program.cost());
        let batches = stream::burst(point).unwrap_or(1) as u64;
        let items = Some(self.job.workload.items(point).saturating_mul(batches))
            .filter(|&n| n != point.batch());
        let read_bytes = Some(program.resident_bytes_read()).filter(|&n| n != cost.resident_bytes);
        self.journal.add(Entry::Point { point: point.clone(), cost, added, items, read_bytes })
    }

    fn add_missing(
        &mut self,
        engine: &str,
        point: &Point,
        missing: MissingCell,
    ) -> Result<(), Refusal> {
        if missing.kind.is_fault() {
            self.observer.notice(&format!("{engine} at {point}: {missing}"));
        }
        self.journal.add(Entry::Missing {
            engine: engine.to_owned(),
            point: point.clone(),
            missing,
        })
    }

    /// Ends a cell: it gets no more blocks, and those that it has are void.
    fn void(
        &mut self,
        engine: &mut EngineRun,
        point: &Point,
        missing: MissingCell,
    ) -> Result<(), Refusal> {
        engine.cells.remove(point);
        self.add_missing(engine.name(), point, missing)
    }
}

fn header(job: &Job<'_>) -> Header {
    let about = job.workload.about();
    let host = host::describe();
    let now = jiff::Timestamp::now();
    let unique = (now.subsec_nanosecond() as u32 ^ std::process::id()) & 0xffff;
    Header {
        format: record::FORMAT.to_owned(),
        version: record::VERSION,
        run: format!("{}-{}-{unique:04x}", now.strftime("%Y%m%d-%H%M%S"), slug(&about.name)),
        started: record::stamp(now),
        commit: job.commit.clone(),
        machine: job.machine.clone().unwrap_or_else(|| slug(&host.cpu)),
        thread_cap: job.thread_cap.filter(|&cap| cap < host.usable_threads),
        host,
        workload: about.name,
        workload_version: about.version,
        unit: about.unit,
        data: about.data,
        axis: job.sweep.axis().to_owned(),
        engines: job.specs.iter().map(|spec| spec.name.clone()).collect(),
        precision: job
            .first_program()
            .map(|program| program.precision())
            .unwrap_or_default()
            .to_string(),
        host_memory: job.host_memory,
        seed: job.seed,
        inputs: job.inputs.map(Inputs::fingerprint),
        recurring_rows: job.inputs.and_then(Inputs::recurring_share),
        rounds: job.rounds,
        budget_ns: job.budget.into(),
        pair: None,
        baseline: job.baseline.clone(),
        unbatched: about.is_unbatched,
    }
}
