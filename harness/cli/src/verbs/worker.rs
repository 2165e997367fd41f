//! `bench worker`: one built-in engine, behind the worker protocol.

use std::path::PathBuf;
use std::time::SystemTime;

use overtake_array::{Engine, EngineError, HostMemory};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_command::CommandEngine;
use overtake_device::{Machine, read_machine};
use overtake_measure::Refusal;
use overtake_measure::worker::{COLD_VARIABLE, THREADS_VARIABLE};
use overtake_mojo::{Cache, Mojo};
use overtake_opencl::OpenCl;
use overtake_worker::serve;

use crate::engines::{MACHINE_VARIABLE, MemoryFlag, cache_folder};
use crate::foreign_programs::ProgramRecorder;
use crate::{Outcome, Status, engines, output};

#[derive(clap::Args)]
pub struct Args {
    engine: BuiltIn,
    /// The device, as `bench devices` counts them
    #[arg(long, default_value_t = 0)]
    index: usize,
    /// pinned, or pageable
    #[arg(long, default_value = "pinned", value_parser = engines::host_memory)]
    host_memory: HostMemory,
    #[command(flatten)]
    memory: MemoryFlag,
    /// The device that mojo opens
    #[arg(long, value_name = "JSON", required_if_eq("engine", "mojo"))]
    wanted: Option<String>,
    /// The folder of Mojo's built kernels
    #[arg(long, value_name = "FOLDER", required_if_eq("engine", "mojo"))]
    cache: Option<PathBuf>,
    /// Only print what mojo's kernels must be built for
    #[arg(long)]
    describe: bool,
    /// Where the recorder writes
    #[arg(long, value_name = "FILE", required_if_eq("engine", "recorder"))]
    to: Option<PathBuf>,
    /// The command to run for each call
    #[arg(long, value_name = "JSON", required_if_eq("engine", "command"))]
    definition: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BuiltIn {
    Evaluator,
    Ndarray,
    Blas,
    Opencl,
    Mojo,
    Recorder,
    Command,
}

pub fn run(args: &Args) -> Outcome {
    if args.describe {
        let described = mojo(args).map(|engine| engine.accelerator().clone());
        output::print(&format!("{}\n", serde_json::json!(described.map_err(|e| e.to_string()))))?;
        return Ok(Status::Done);
    }
    serve(|| start(args))
        .map_err(|error| Refusal(format!("the worker lost its parent: {error}")))?;
    Ok(Status::Done)
}

fn start(args: &Args) -> Result<Box<dyn Engine>, EngineError> {
    let cap = std::env::var(THREADS_VARIABLE)
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|&cap| cap > 0);
    Ok(match args.engine {
        BuiltIn::Evaluator => Box::new(Evaluator::default()),
        BuiltIn::Ndarray => Box::new(Ndarray::capped(cap)),
        BuiltIn::Blas => Box::new(Blas::capped(cap)),
        BuiltIn::Recorder => Box::new(ProgramRecorder(args.to.clone().unwrap_or_default())),
        BuiltIn::Command => {
            let definition = serde_json::from_str(args.definition.as_deref().unwrap_or_default());
            Box::new(CommandEngine::new(
                definition.map_err(|e| EngineError::Failed(e.to_string()))?,
            )?)
        }
        BuiltIn::Mojo => Box::new(mojo(args)?),
        BuiltIn::Opencl => {
            let mut engine = OpenCl::new(args.index, args.host_memory)?;
            let mut machine = machine()?;
            machine.memory_cap = args.memory.cap;
            engine.follow(machine)?;
            if std::env::var_os(COLD_VARIABLE).is_some() {
                engine
                    .defeat_caches(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
            } else if let Some(folder) = cache_folder() {
                engine.cache_in(folder);
            }
            Box::new(engine)
        }
    })
}

fn machine() -> Result<Machine, EngineError> {
    let file = std::env::var_os(MACHINE_VARIABLE).map(|path| read_machine(path.as_ref()));
    Ok(file.transpose().map_err(EngineError::Failed)?.flatten().unwrap_or_default())
}

fn mojo(args: &Args) -> Result<Mojo, EngineError> {
    let wanted = serde_json::from_str(args.wanted.as_deref().unwrap_or_default());
    let wanted = wanted.map_err(|error| EngineError::Failed(error.to_string()))?;
    let mut cache = Cache::at(args.cache.clone().unwrap_or_default());
    if let Some(empty) = std::env::var_os(COLD_VARIABLE).and_then(|_| cache_folder()) {
        cache = Cache::find(&empty, Some(&cache.version()))?;
    }
    let mut engine = Mojo::new(cache, &wanted, args.host_memory)?;
    engine.limits = machine()?.limits(args.host_memory);
    // The probe's launch is OpenCL's own.
    engine.limits.iter_mut().for_each(|limits| limits.launch_ns = None);
    Ok(engine)
}
