//! `bench worker`: one built-in engine, behind the worker protocol.

use std::path::PathBuf;
use std::time::SystemTime;

use overtake_array::{Engine, EngineError, HostMemory};
use overtake_baselines::{Blas, Evaluator, Ndarray};
use overtake_command::CommandEngine;
use overtake_device::read_machine;
use overtake_measure::Refusal;
use overtake_measure::worker::{COLD_VARIABLE, THREADS_VARIABLE};
use overtake_opencl::OpenCl;
use overtake_worker::serve;

use crate::engines::{MACHINE_VARIABLE, MemoryFlag, cache_folder};
use crate::foreign_programs::ProgramRecorder;
use crate::{Outcome, Status, engines};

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
    Recorder,
    Command,
}

pub fn run(args: &Args) -> Outcome {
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
        BuiltIn::Opencl => {
            let mut engine = OpenCl::new(args.index, args.host_memory)?;
            let file = std::env::var_os(MACHINE_VARIABLE).map(|path| read_machine(path.as_ref()));
            let mut machine =
                file.transpose().map_err(EngineError::Failed)?.flatten().unwrap_or_default();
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
