//! `bench WORKLOAD`: measure, record, and give the verdict. Each device gets a run of its own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use overtake_array::{Point, Precision};
use overtake_measure::analysis::Summary;
use overtake_measure::run::{Cells, Deadline, Finished, Job, MachineLock, Observer};
use overtake_measure::{REFERENCE, Refusal};

use super::StreamFlag;
use crate::engines::{self, BuildFlag, EngineFlags, Lineup};
use crate::model::{is_gguf, is_onnx};
use crate::output::{self, Printing};
use crate::progress::Progress;
use crate::selection::{Choice, WorkloadFlags};
use crate::source::is_xetal;
use crate::{Outcome, Status};

const USUAL_BUDGET: Duration = Duration::from_secs(20);

/// Each session copies a model's weights, and each check reads them. So a model has the usual budget for
/// every so many bytes.
const BYTES_PER_BUDGET: f64 = 1e9;

/// A card's driver can take half a second to start, for each size in each round.
const WHOLE_RUNS_BUDGET: Duration = Duration::from_secs(120);

/// Compiling ahead may take the time that there is over this.
pub const COMPILING_PART: u32 = 8;

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: WorkloadFlags,
    /// The workload to measure: a name from `bench list`, or an .xtl, .onnx or .gguf file
    #[arg(required = true)]
    workload: Option<String>,
    /// The engines to measure; mojo, numpy, torch-cpu, torch-gpu, mlx, onnxruntime, xetal, xetal-gpu and xetal-gpu-mojo run only if named [default: evaluator,ndarray,blas,opencl, and any command]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<String>,
    /// Give verdicts against this CPU engine alone [default: against ndarray, and against the fastest at each size]
    #[arg(long, value_name = "ENGINE")]
    baseline: Option<String>,
    /// The most threads for a CPU engine [default: all that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    #[command(flatten)]
    pub flags: EngineFlags,
    /// Your own inputs, a row per item, as .npy, .npz, .xta, .fvecs, .txt or safetensors; they are cut into batches
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Worker processes for each engine; fewer than 6 give no verdict
    #[arg(long, default_value_t = 6, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The time that each engine may spend over all rounds; points beyond it are skipped [default: 20, or 20 for each GB of a language model, or 120 for whole runs]
    #[arg(long, value_name = "SECONDS", value_parser = engines::seconds)]
    budget: Option<Duration>,
    /// Decides the inputs, and the order of the engines
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    stream: StreamFlag,
    /// Time each engine from the start of its process to its answer; --inputs is then one batch, unless you give --batch
    #[arg(long, conflicts_with = "batches")]
    whole_run: bool,
    #[command(flatten)]
    build: BuildFlag,
    #[command(flatten)]
    printing: Printing,
}

pub fn run(args: &Args) -> Outcome {
    if let Some(target) = &args.build.build_for {
        let choices: Vec<Choice> =
            args.for_each_workload()?.iter().map(Args::choose).collect::<Result<_, _>>()?;
        choices.iter().try_for_each(|choice| target.require(choice.precision))?;
        return target.fill_cache(&Vec::from_iter(choices.iter().map(Choice::reachable)));
    }
    let mut chosen = Vec::new();
    for args in args.for_each_workload()? {
        let choice = args.choose()?;
        chosen.push((args.lineups(&choice)?, choice));
    }
    let lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let mut summaries = Vec::new();
    let mut status = Status::Done;
    let runs = chosen
        .iter()
        .flat_map(|(lineups, choice)| lineups.iter().map(move |lineup| (choice, lineup)));
    for (choice, lineup) in runs {
        let built = lineup.build_for_mojo(&[choice.reachable()]);
        let finished = built.and_then(|()| {
            args.measure(choice, lineup, None, &|_| Cells::new(), &lock, &mut Progress::new())
        });
        // A refusal on one device must not hide the results of the others.
        let refusal = finished.map_or_else(Some, |finished| {
            summaries.push(Summary::new(&finished.record));
            finished.interruption
        });
        if let Some(refusal) = refusal {
            output::error(&refusal.0);
            status = Status::Refused;
        }
    }
    if !summaries.is_empty() {
        let result_tables: Vec<_> = summaries.iter().cloned().map(Into::into).collect();
        output::print_runs(&result_tables, args.printing)?;
    }
    if let Some(cell) = summaries.iter().find_map(Summary::refusal) {
        let reason = cell.missing().map_or("", |missing| &missing.reason);
        output::error(&format!("{} was refused for {}: {reason}", cell.point, cell.engine));
    }
    Ok(summaries.iter().map(status_of).fold(status, Status::max))
}

pub fn status_of(summary: &Summary) -> Status {
    match summary.refusal() {
        _ if summary.has_fault() => Status::Fault,
        Some(_) => Status::Refused,
        None => Status::Done,
    }
}

impl Args {
    pub fn workload(&self) -> Option<&str> {
        self.workload.as_deref()
    }

    /// These, or for a GGUF file those of both its workloads.
    fn for_each_workload(&self) -> Result<Vec<Self>, Refusal> {
        let Some(file) = self.workload().filter(|name| is_gguf(name)) else {
            return Ok(vec![self.clone()]);
        };
        let each = self.selection.of_gguf(file)?.into_iter();
        Ok(each
            .map(|(name, selection)| Self { workload: Some(name), selection, ..self.clone() })
            .collect())
    }

    /// Reads the workload's files, and finds its points.
    pub fn choose(&self) -> Result<Choice, Refusal> {
        self.flags.require_suited(&self.engine_names()?, self.workload.as_slice())?;
        let name = self.workload.as_deref().unwrap_or_default();
        let _spinner = Progress::while_reading(name);
        let mut choice = self.selection.choose(name, self.inputs.as_deref())?;
        if choice.workload.about().has_dense_form {
            choice.sweep = choice.sweep.with_twins(Point::DENSE_FORM);
        }
        if let Some(batches) = self.stream.batches {
            choice.sweep = choice.sweep.streamed(batches);
        }
        if self.whole_run {
            let rows = choice.inputs.as_ref().map(|file| file.rows() as u64);
            let has_batch = choice
                .workload
                .about()
                .flags
                .iter()
                .any(|flag| flag.name == Point::BATCH && !flag.is_fixed);
            if let Some(rows) =
                rows.filter(|_| has_batch && !self.selection.sizes.contains_key(Point::BATCH))
            {
                choice.sweep = choice.sweep.at(Point::BATCH, rows);
            }
            choice.sweep = choice.sweep.of_whole_runs();
        }
        Ok(choice)
    }

    pub fn lineups(&self, choice: &Choice) -> Result<Vec<Lineup>, Refusal> {
        let mut lineups = self.flags.lineups(&self.engine_names()?, choice.precision)?;
        let point = &choice.sweep.points()[0];
        lineups
            .iter()
            .try_for_each(|lineup| self.flags.require_fit(lineup, &*choice.workload, point))?;
        if self.stream.batches.is_some() && self.engines.is_empty() {
            lineups
                .iter_mut()
                .for_each(|lineup| lineup.specs.retain(|spec| spec.name != REFERENCE));
        }
        Ok(lineups)
    }

    /// As [`Self::lineups`], with Mojo and MLX too where no engines were named and they could run the line.
    pub fn suite_lineups(&self, choice: &Choice) -> Result<Vec<Lineup>, Refusal> {
        let mut lineups = self.lineups(choice)?;
        for lineup in lineups.iter_mut().filter(|_| self.engines.is_empty()) {
            self.flags.add_mojo(lineup, choice.precision)?;
        }
        let is_plain = self.engines.is_empty() && self.stream.batches.is_none();
        if is_plain && choice.precision != Precision::F64 {
            lineups.iter_mut().for_each(|lineup| self.flags.add_mlx(lineup));
        }
        Ok(lineups)
    }

    /// Under a `deadline`, that is each engine's budget unless one was given.
    pub fn measure(
        &self,
        choice: &Choice,
        lineup: &Lineup,
        deadline: Option<Deadline>,
        suspects: &dyn Fn(Summary) -> Cells,
        lock: &MachineLock,
        observer: &mut dyn Observer,
    ) -> Result<Finished, Refusal> {
        let usual = if self.whole_run { WHOLE_RUNS_BUDGET } else { USUAL_BUDGET };
        let usual = usual.max(USUAL_BUDGET.mul_f64(choice.model_bytes() as f64 / BYTES_PER_BUDGET));
        let allowed = deadline.map_or(usual, |due| usual.max(due.aim - due.start));
        let precompile = |points: &[Point], observer: &mut dyn Observer| {
            let limit =
                deadline.map_or(self.flags.timeout, |due| (due.aim - due.start) / COMPILING_PART);
            lineup.precompile(&self.uncached(choice, lineup, points), limit, observer);
        };
        let job = Job {
            audits_clocks: true,
            suspects,
            precompile: &precompile,
            workload: &*choice.workload,
            sweep: &choice.sweep,
            specs: lineup.specs.clone(),
            inputs: choice.inputs.as_ref(),
            rounds: self.rounds,
            budget: self.budget.unwrap_or(allowed),
            deadline,
            timeout: self.flags.timeout,
            seed: self.seed,
            host_memory: self.flags.host_memory,
            baseline: self.baseline.clone(),
            thread_cap: self.threads.map(usize::from),
            machine: lineup.machine.clone(),
            dir: self.flags.folder.dir.clone(),
            commit: crate::COMMIT.to_owned(),
        };
        overtake_measure::run::run(&job, lock, observer)
    }

    pub fn uncached(&self, choice: &Choice, lineup: &Lineup, points: &[Point]) -> Vec<String> {
        lineup.uncached(&*choice.workload, points, self.flags.host_memory)
    }

    /// Makes every relative path of the workload's start from `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        for name in self.workload.iter_mut().filter(|name| is_xetal(name) || is_onnx(name)) {
            *name = folder.join(&name).to_string_lossy().into_owned();
        }
        self.inputs = self.inputs.take().map(|path| folder.join(path));
        self.selection.rebase(folder);
    }

    fn engine_names(&self) -> Result<Vec<String>, Refusal> {
        self.flags.with_baseline(&self.engines, self.baseline.as_deref())
    }
}
