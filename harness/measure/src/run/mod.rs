//! A run, from start to end: screening, a pilot pass, the rounds, and the narrowing of the crossover.

mod audition;
mod block;
mod budget;
mod duel;
mod lock;
mod pilot;
mod refine;
mod rounds;
mod screen;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use audition::Audition;
use budget::Purse;
pub use duel::{Duel, duel};
pub use lock::Turn;
use overtake_array::{HostMemory, Picture, Point, Program, Schedule, Workload, text};

use crate::arrays::{Destination, Inputs};
use crate::fresh::Source;
use crate::record::{self, Entry, Header, Journal, Record};
use crate::sweep::Sweep;
use crate::worker::{Contender, Crew};
use crate::{Gap, Refusal, Rig, host, stream};

/// About what a block takes at any size: filling its slots, and warming up.
const BLOCK_OVERHEAD: Duration = Duration::from_millis(50);

/// What to measure, and how.
pub struct Job<'a> {
    pub workload: &'a dyn Workload,
    pub sweep: &'a Sweep,
    pub contenders: Vec<Contender>,
    pub inputs: Option<&'a Inputs>,
    pub rounds: u32,
    /// The time that each engine's calls may take, over all the planned rounds.
    pub budget: Duration,
    /// How long a worker may stay silent beyond the time that its calls should take.
    pub timeout: Duration,
    pub seed: u64,
    pub host_memory: HostMemory,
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

/// Takes the machine's [`Turn`], to show that no other run is measuring.
pub fn run(job: &Job<'_>, _turn: &Turn, observer: &mut dyn Observer) -> Result<Finished, Refusal> {
    let (mut run, mut entrants, points) = Run::start(job, header(job), &[], observer)?;
    let outcome = run.measure(&mut entrants, &points);
    Ok(run.finish(outcome))
}

struct Run<'a> {
    job: &'a Job<'a>,
    observer: &'a mut dyn Observer,
    journal: Journal,
    rig: Rig<'a>,
    source: Source<'a>,
    next_round: u32,
    /// Of the last engine's scored call.
    picture: Option<Picture>,
}

/// An engine that started.
struct Entrant {
    crew: Crew,
    timer_scale: Option<f64>,
    purse: Purse,
    /// The points that it will be timed at. A gap removes one.
    cells: BTreeMap<Point, Fit>,
}

/// What the pilot pass learned of a cell.
#[derive(Clone)]
struct Fit {
    schedule: Schedule,
    /// All that the engine offered.
    offered: Vec<Schedule>,
    estimate: Duration,
    /// About what a block takes, setup included.
    block: Duration,
}

impl<'a> Run<'a> {
    /// Meets the engines, and creates the record. Engines that are among the `leaders` take their
    /// schedules from there where they can.
    fn start(
        job: &'a Job<'a>,
        header: Header,
        leaders: &[Entrant],
        observer: &'a mut dyn Observer,
    ) -> Result<(Self, Vec<Entrant>, Vec<Point>), Refusal> {
        let mut run = Run {
            job,
            observer,
            journal: Journal::new(&job.dir, header)?,
            rig: Rig::new(job.workload, job.timeout)?,
            source: match job.inputs {
                Some(inputs) => Source::File(inputs),
                None => Source::Drawn { workload: job.workload, seed: job.seed },
            },
            next_round: 0,
            picture: None,
        };
        let points = run.declare(job.sweep.points(), false);
        let prepared = points.and_then(|points| Ok((run.enter(&points, leaders)?, points)));
        let (entrants, points) = prepared.inspect_err(|_| run.journal.abandon())?;
        run.journal.create()?;
        let path = run.journal.path().to_owned();
        run.observer.notice(&format!("recording to {}", path.display()));
        run.save_picture(&path.with_extension("png"));
        Ok((run, entrants, points))
    }

    fn finish(mut self, outcome: Result<(), Refusal>) -> Finished {
        let interruption = outcome.and_then(|()| self.journal.add(Entry::End)).err();
        Finished { path: self.journal.path().to_owned(), record: self.journal.record, interruption }
    }

    fn measure(&mut self, entrants: &mut [Entrant], points: &[Point]) -> Result<(), Refusal> {
        self.journal.add(Entry::Conditions(host::conditions()))?;
        self.announce(entrants);
        self.rounds("measuring", entrants, &|_, _| true, points, self.job.rounds)?;
        self.refine(entrants)?;
        self.journal.add(Entry::Conditions(host::conditions()))
    }

    fn announce(&mut self, entrants: &[Entrant]) {
        let cells = entrants.iter().flat_map(|entrant| entrant.cells.values());
        let round: Duration = cells.map(|fit| fit.block + BLOCK_OVERHEAD).sum();
        let seconds = (round * self.job.rounds).as_secs();
        let time = match seconds {
            ..10 => return,
            10..115 => format!("{} s", (seconds + 5) / 10 * 10),
            _ => format!("{} min", text::count((seconds + 30) / 60)),
        };
        self.observer
            .notice(&format!("the rounds will take about {time}, and a crossover adds more"));
    }

    /// The measurements matter more than the picture, so a failure is only a notice.
    fn save_picture(&mut self, path: &Path) {
        let Some(picture) = &self.picture else { return };
        self.observer.notice(&match Destination::new(path).and_then(|file| file.draw(picture)) {
            Ok(()) => format!("pictures in {}", path.display()),
            Err(_) => format!("cannot write the pictures to {}", path.display()),
        });
    }

    /// Records the points, and returns them from the least work to the most.
    fn declare(&mut self, points: Vec<Point>, bisection: bool) -> Result<Vec<Point>, Refusal> {
        let mut ordered = BTreeSet::new();
        for point in points {
            let program = match self.job.workload.program(&point) {
                Ok(program) => program,
                // A size between two valid ones need not be valid, such as a width for some heads.
                Err(_) if bisection => continue,
                Err(error) => return Err(Refusal(format!("{point}: {error}"))),
            };
            let cost = stream::cost(&point, program.cost());
            ordered.insert((cost.operations, point.clone()));
            let batches = stream::burst(&point).unwrap_or(1) as u64;
            let items = Some(self.job.workload.items(&point).saturating_mul(batches))
                .filter(|&n| n != point.batch());
            let read_bytes =
                Some(program.resident_bytes_read()).filter(|&n| n != cost.resident_bytes);
            self.journal.add(Entry::Point { point, cost, bisection, items, read_bytes })?;
        }
        Ok(ordered.into_iter().map(|(_, point)| point).collect())
    }

    fn add_gap(&mut self, engine: &str, point: &Point, gap: Gap) -> Result<(), Refusal> {
        if gap.kind.is_fault() {
            self.observer.notice(&format!("{engine} at {point}: {gap}"));
        }
        self.journal.add(Entry::Gap { engine: engine.to_owned(), point: point.clone(), gap })
    }
}

fn header(job: &Job<'_>) -> Header {
    let (about, host, now) = (job.workload.about(), host::describe(), jiff::Timestamp::now());
    let unique = (now.subsec_nanosecond() as u32 ^ std::process::id()) & 0xffff;
    Header {
        format: record::FORMAT.to_owned(),
        version: record::VERSION,
        run: format!(
            "{}-{}-{unique:04x}",
            now.strftime("%Y%m%d-%H%M%S"),
            record::slug(&about.name)
        ),
        started: record::stamp(now),
        commit: job.commit.clone(),
        machine: job.machine.clone().unwrap_or_else(|| record::slug(&host.cpu)),
        host,
        workload: about.name,
        workload_version: about.version,
        unit: about.unit,
        data: about.data,
        axis: job.sweep.axis().to_owned(),
        engines: job.contenders.iter().map(|contender| contender.name.clone()).collect(),
        precision: job
            .first_program()
            .map(|program| program.precision())
            .unwrap_or_default()
            .to_string(),
        host_memory: job.host_memory,
        seed: job.seed,
        inputs: job.inputs.map(Inputs::fingerprint),
        rounds: job.rounds,
        budget_ns: job.budget.into(),
        pair: None,
    }
}
