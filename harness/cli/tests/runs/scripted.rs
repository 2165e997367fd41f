//! Runs a workload, by default the world model, on `support/fake_engine.py`.

use std::time::{Duration, Instant};

use overtake_array::{HostMemory, Point, Workload};
use overtake_measure::MissingCell;
use overtake_measure::analysis::{Figures, Summary, Verdict};
use overtake_measure::arrays::Inputs;
use overtake_measure::record::Record;
use overtake_measure::run::{Deadline, Job, MachineLock, Observer, run};
use overtake_measure::sweep::Sweep;
use overtake_report::View;

use crate::support::{Tested, python, script, spec};

#[derive(Default)]
struct Notices(String);

impl Observer for Notices {
    fn notice(&mut self, text: &str) {
        self.0 += &format!("{text}\n");
    }
}

pub struct Script<'a> {
    pub workload: Box<dyn Workload>,
    /// What is typed for every flag.
    pub batch: &'a str,
    pub rounds: u32,
    pub budget: Duration,
    pub timeout: Duration,
    pub inputs: Option<&'a Inputs>,
    pub baseline: Option<&'a str>,
    pub thread_cap: Option<usize>,
    /// Whether it runs as a suite's line does, with ample time.
    pub in_suite: bool,
    /// Each engine's name and options.
    pub engines: &'a [(&'a str, &'a str)],
}

pub struct Played {
    pub record: Record,
    pub summary: Summary,
    /// With its details.
    pub table: String,
    pub notices: String,
    /// What the workers noted, as words.
    pub journal: Vec<Vec<String>>,
}

impl<'a> Script<'a> {
    pub fn new(batch: &'a str, rounds: u32, engines: &'a [(&'a str, &'a str)]) -> Self {
        let ample = Duration::from_secs(600);
        let workload = overtake_workloads::all().swap_remove(0);
        Self {
            workload,
            batch,
            rounds,
            budget: ample,
            timeout: ample,
            inputs: None,
            baseline: None,
            thread_cap: None,
            in_suite: false,
            engines,
        }
    }

    pub fn play(&self) -> Tested<Played> {
        let dir = tempfile::tempdir()?;
        let journal = dir.path().join("journal");
        let specs = self.engines.iter().map(|(name, options)| {
            let fake = script("harness/cli/tests/support/fake_engine.py");
            let naming = format!("name={name}");
            let journal = format!("journal={}", journal.display());
            let command =
                [python(), &fake, &naming, &journal].into_iter().chain(options.split_whitespace());
            spec(name, &command.collect::<Vec<_>>())
        });
        let workload = &self.workload;
        let about = workload.about();
        let typed = about.flags.iter().map(|flag| (flag.name.clone(), self.batch.to_owned()));
        let sweep = Sweep::new(&about, &typed.collect())?;
        let start = Instant::now();
        let end = start + Duration::from_secs(36_000);
        let job = Job {
            workload: &**workload,
            sweep: &if self.in_suite { sweep.open_ended() } else { sweep },
            deadline: self.in_suite.then_some(Deadline { start, aim: end, limit: end }),
            baseline: self.baseline.map(str::to_owned),
            thread_cap: self.thread_cap,
            precompile: &|_, _| {},
            specs: specs.collect(),
            inputs: self.inputs,
            rounds: self.rounds,
            budget: self.budget,
            timeout: self.timeout,
            audits_clocks: false,
            suspects: &|_| Default::default(),
            seed: 1,
            host_memory: HostMemory::Pinned,
            machine: Some("scripted".to_owned()),
            dir: dir.path().to_owned(),
            commit: "0".to_owned(),
        };
        let mut notices = Notices::default();
        let finished = run(&job, &MachineLock::wait(dir.path(), &mut notices), &mut notices)?;
        let record = Record::read(&finished.path)?;
        assert_eq!(record, finished.record, "the file holds all that is shown");
        let summary = Summary::new(&record);
        let journal = std::fs::read_to_string(journal)?;
        let journal =
            journal.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect();
        Ok(Played {
            notices: notices.0,
            table: overtake_report::table(&summary, View::Details),
            record,
            summary,
            journal,
        })
    }
}

pub fn batch(size: u64) -> Point {
    Point::default().with(Point::BATCH, size)
}

impl Played {
    #[track_caller]
    pub fn figures(&self, size: u64, engine: &str) -> &Figures {
        self.summary.figures(&batch(size), engine).unwrap_or_else(|| panic!("{}", self.table))
    }

    /// Against the main rival.
    pub fn verdict(&self, size: u64, engine: &str) -> Option<Verdict> {
        self.summary.matchup(&batch(size), engine, &self.summary.main_rival())?.verdict
    }

    pub fn sizes(&self) -> Vec<u64> {
        self.summary.points.iter().map(|(point, _)| point.batch()).collect()
    }

    #[track_caller]
    pub fn missing(&self, size: u64, engine: &str) -> &MissingCell {
        let missing = self.summary.cell(&batch(size), engine).and_then(|cell| cell.missing());
        missing.unwrap_or_else(|| panic!("{}", self.table))
    }
}
