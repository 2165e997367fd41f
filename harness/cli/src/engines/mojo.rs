//! The `mojo` engine, as the parent sees it: its workers' command, and building its kernels before a run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use overtake_array::{DeviceKind, HostMemory, Point, Precision, Workload, text};
use overtake_device::Chosen;
use overtake_measure::worker::{ColdSetup, EngineKind, EngineSpec};
use overtake_measure::{Refusal, stream};
use overtake_mojo::{Accelerator, Cache, Compiler, Kernel, Wanted, kernels_for};

use super::{Lineup, MACHINE_VARIABLE, cache_folder, discovery, own_binary};
use crate::progress::Progress;
use crate::{Outcome, Status, output};

pub const MOJO: &str = "mojo";

/// A flag of the verbs that run kernels.
#[derive(Clone, clap::Args)]
pub struct BuildFlag {
    /// Run nothing, and only build the kernels that mojo would need on this target, such as sm_120; the cache then works where there is no compiler
    #[arg(long, value_name = "TARGET", value_parser = MojoTarget::named)]
    pub build_for: Option<MojoTarget>,
}

/// What kernels are built for: one device, or each size of device that a target has.
#[derive(Clone)]
pub struct MojoTarget(pub Vec<Accelerator>);

/// A workload, and every point at which a verb might run it.
pub type Work<'a> = (&'a dyn Workload, Vec<Point>);

/// Mojo's cache, and whether there is a compiler too. That is asked once, so that no worker's setup includes that.
fn installation() -> &'static Result<(Cache, bool), Refusal> {
    static FOUND: OnceLock<Result<(Cache, bool), Refusal>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let caches = cache_folder().ok_or_else(|| {
            Refusal("mojo needs a folder for its cache; set XDG_CACHE_HOME".into())
        })?;
        let version = Compiler::usual().version();
        Ok((Cache::find(&caches, version.as_deref())?, version.is_some()))
    })
}

fn cache() -> Result<&'static Cache, Refusal> {
    installation().as_ref().map(|(cache, _)| cache).map_err(Refusal::clone)
}

pub fn is_installed() -> bool {
    installation().is_ok()
}

pub fn version() -> Result<String, Refusal> {
    cache().map(Cache::version)
}

/// A cold setup compiles, so without a compiler there is none.
pub fn spec(binary: &OsString, device: Option<&Chosen>, host_memory: HostMemory) -> EngineSpec {
    let wanted = serde_json::json!(wanted(device)).to_string();
    let memory = host_memory.to_string();
    let mut command = vec![binary.clone()];
    command.extend(
        ["worker", MOJO, "--wanted", &wanted, "--host-memory", &memory].map(OsString::from),
    );
    command.extend(cache().into_iter().flat_map(|c| ["--cache".into(), c.folder().into()]));
    let file = device.and_then(|device| device.file.as_ref());
    let mut environment = super::without_blas_threads();
    environment.insert(MACHINE_VARIABLE.into(), file.map(|path| path.to_string_lossy().into()));
    let (variable, value) = overtake_mojo::Mojo::ENVIRONMENT;
    environment.insert(variable.to_owned(), Some(value.to_owned()));
    EngineSpec {
        name: MOJO.to_owned(),
        command,
        environment,
        directory: None,
        kind: EngineKind::Own,
        cold_setup: match installation() {
            Ok((_, true)) => ColdSetup::IfInTime,
            _ => ColdSetup::Never,
        },
    }
}

fn wanted(device: Option<&Chosen>) -> Wanted {
    match device {
        None => Wanted::Any,
        Some(device) if device.facts.kind == DeviceKind::Cpu => Wanted::Cpu,
        Some(Chosen { facts, earlier_twins, .. }) => {
            Wanted::Card { name: facts.name.clone(), earlier_twins: *earlier_twins }
        }
    }
}

/// Opens the device in this process, for the probe.
pub fn open(device: &Chosen) -> Result<overtake_mojo::Mojo, Refusal> {
    Ok(overtake_mojo::Mojo::new(cache()?.clone(), &wanted(Some(device)), HostMemory::Pinned)?)
}

impl Lineup {
    /// A user's own engine may have that name.
    pub fn is_mojo(&self, spec: &EngineSpec) -> bool {
        self.mojo.is_some() && spec.name == MOJO
    }

    /// Builds what `mojo` needs, if it is among the engines. No worker then has to.
    pub fn build_for_mojo(&self, works: &[Work<'_>]) -> Result<(), Refusal> {
        self.mojo.iter().try_for_each(|target| target.build(works).map(drop))
    }
}

impl MojoTarget {
    pub fn named(name: &str) -> Result<Self, String> {
        Accelerator::of_target(name).map(Self)
    }

    /// Asks a worker what it opens for this device, once.
    pub fn of(device: Option<&Chosen>, timeout: Duration) -> Result<Self, Refusal> {
        static FOUND: Mutex<BTreeMap<Option<usize>, Result<MojoTarget, Refusal>>> =
            Mutex::new(BTreeMap::new());
        let ask = || {
            let spinner = Progress::spinner("building Mojo's runtime");
            cache()?.runtime()?;
            drop(spinner);
            let mut command = spec(&own_binary()?.into(), device, HostMemory::Pinned).command;
            command.push("--describe".into());
            let described: Result<Accelerator, String> = discovery::ask(&command[1..], timeout)?
                .map_err(|what| Refusal(format!("Mojo {what} while opening its device")))?;
            described.map(|accelerator| Self(vec![accelerator])).map_err(Refusal)
        };
        let mut found = FOUND.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        found.entry(device.map(|device| device.index)).or_insert_with(ask).clone()
    }

    pub fn require(&self, precision: Precision) -> Result<(), Refusal> {
        self.0[0].lack(precision).map_or(Ok(()), |lack| Err(Refusal(lack)))
    }

    /// Those of these points and of the workload's scored call. A point that has no program has none.
    fn kernels(&self, (workload, points): &Work<'_>) -> Vec<Kernel> {
        let scored = workload.quiz().map(|quiz| quiz.point);
        let each = points.iter().chain(&scored).filter_map(|point| {
            Some(kernels_for(&workload.program(point).ok()?, stream::burst(point), &self.0))
        });
        each.flatten().collect()
    }

    /// Builds the kernels that the cache lacks, and gives their number.
    fn build(&self, works: &[Work<'_>]) -> Result<usize, Refusal> {
        let kernels = works.iter().flat_map(|work| self.kernels(work)).collect();
        let missing = cache()?.missing(kernels, &self.0[0]);
        if !missing.is_empty() {
            let count = text::counted(missing.len() as u64, "kernel");
            output::notice(&format!("building {count} with Mojo, for {}", self.0[0].target));
            let spinner = Progress::spinner("building");
            let mut built = 0;
            let progress = |more| {
                built += more;
                spinner.set_message(format!("{built} of {count} built"));
            };
            cache()?.build(&missing, &self.0[0], progress)?;
        }
        Ok(missing.len())
    }

    /// What `--build-for` does.
    pub fn fill_cache(&self, works: &[Work<'_>]) -> Outcome {
        let built = text::counted(self.build(works)? as u64, "new kernel");
        cache()?.make_portable()?;
        output::print(&format!("Built {built}. The cache is {}\n", cache()?.folder().display()))?;
        Ok(Status::Done)
    }
}
