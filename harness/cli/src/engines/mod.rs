//! From flags to the commands that start each engine's workers.

mod commands;
mod discovery;
mod folder;
mod memory;
pub mod mojo;
mod peers;
mod precompile;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use commands::Given;
pub use discovery::{all_devices, find_devices};
pub use folder::{FolderFlags, MACHINE_VARIABLE};
pub use memory::MemoryFlag;
pub use mojo::{BuildFlag, MOJO, MojoTarget, Work};
use overtake_array::{DeviceKind, Environment, HostMemory, Point, Precision, Workload};
use overtake_command::Tool;
use overtake_device::{Chosen, DeviceChoice, capable};
use overtake_measure::worker::{ColdSetup, EngineKind, EngineSpec};
use overtake_measure::{BLAS, NDARRAY, OPENCL, REFERENCE, Refusal};
pub use peers::{MLX, PEERS};
use peers::{ONNX_RUNTIME, TORCH_GPU};
pub use precompile::{cache_folder, compile_claimed};

use crate::{model, output, selection};

const BUILT_IN: [&str; 4] = [REFERENCE, NDARRAY, BLAS, OPENCL];

/// Their runs are filed under a device.
const DEVICE_ENGINES: [&str; 3] = [OPENCL, TORCH_GPU, MLX];

/// The BLAS library starts its threads when the binary loads, and they spin. A schedule that wants
/// them says so in its own environment.
const NO_BLAS_THREADS: [(&str, &str); 1] = [("OPENBLAS_NUM_THREADS", "1")];

/// Unless PoCL pins its threads, two often share a core, and a call's time doubles from one moment to
/// the next. It pins them with no regard for an affinity mask or a quota.
const PIN_THREADS: &str = "POCL_AFFINITY";

#[derive(Clone, clap::Args)]
pub struct EngineFlags {
    /// auto (every GPU, or else a CPU device), gpu, none, or opencl:N
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// Where a device's inputs and outputs sit: pinned, or pageable
    #[arg(long, default_value = "pinned", value_name = "KIND", value_parser = host_memory)]
    pub host_memory: HostMemory,
    #[command(flatten)]
    pub memory: MemoryFlag,
    /// Add an engine that speaks the worker protocol; no shell is involved
    #[arg(long, value_name = "NAME=COMMAND", value_parser = Given::worker)]
    engine_command: Vec<Given>,
    /// Add a plain program as an engine, run once for each call, as in 'mine=./run {input.npy}'; no shell is involved
    #[arg(long, value_name = "NAME=TEMPLATE", value_parser = Given::command)]
    command: Vec<Given>,
    /// How long a worker may stay silent before it counts as hung
    #[arg(long, default_value = "60", value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Duration,
    #[command(flatten)]
    pub folder: FolderFlags,
}

/// The engines to compare on one device, or on none.
pub struct Lineup {
    pub device: Option<Chosen>,
    pub specs: Vec<EngineSpec>,
    /// The name to file its runs under.
    pub machine: Option<String>,
    /// Present if `mojo` is among the engines.
    pub mojo: Option<MojoTarget>,
}

impl EngineFlags {
    /// For a verb that has only these flags.
    pub fn usual(device: DeviceChoice, folder: FolderFlags, timeout: Duration) -> Self {
        let host_memory = HostMemory::Pinned;
        Self {
            device,
            host_memory,
            memory: MemoryFlag::default(),
            engine_command: Vec::new(),
            command: Vec::new(),
            timeout,
            folder,
        }
    }

    /// The first `count` of the engine commands will run in this folder, and so will each plain command.
    pub fn run_commands_in(&mut self, folder: &Path, count: usize) {
        let commands = self.engine_command.iter_mut().take(count).chain(&mut self.command);
        commands.for_each(|given| given.directory = Some(folder.to_owned()));
    }

    pub fn command_names(&self) -> impl Iterator<Item = &str> {
        self.engine_command.iter().chain(&self.command).map(|given| given.name.as_str())
    }

    /// The user's engine of this name, or else X_eTaL's tool.
    fn given(&self, name: &str) -> Option<Given> {
        let typed =
            self.engine_command.iter().chain(&self.command).find(|given| given.name == name);
        typed.cloned().or_else(|| Given::tool(Tool::named(name)?))
    }

    /// The same flags, where these engines run other commands.
    pub fn with_commands(&self, others: &[Given]) -> Result<Self, Refusal> {
        let mut flags = self.clone();
        for other in others {
            let name = &other.name;
            let refuse = |problem| Refusal(format!("--base-command {name}: {problem}"));
            let mut all = flags.engine_command.iter_mut().chain(&mut flags.command);
            let Some(given) = all.find(|given| given.name == *name) else {
                return Err(refuse(format!("give the new one too, as --command '{name}=...'")));
            };
            *given = given.with_words_of(other).map_err(refuse)?;
        }
        Ok(flags)
    }

    /// A user's own engine may have that name.
    fn is_mojo(&self, name: &str) -> bool {
        name == MOJO && self.given(name).is_none()
    }

    fn is_on_device(&self, name: &str) -> bool {
        DEVICE_ENGINES.contains(&name)
            || self.is_mojo(name)
            || self.given(name).is_some_and(|given| given.is_on_device())
    }

    /// Refuses a command in the lineup that cannot run the workload.
    pub fn require_fit(
        &self,
        lineup: &Lineup,
        workload: &dyn Workload,
        point: &Point,
    ) -> Result<(), Refusal> {
        let about = workload.about();
        for name in lineup.specs.iter().map(|spec| &spec.name) {
            let given = self.given(name);
            let Some(definition) =
                given.and_then(|given| given.definition_on(lineup.device.as_ref()))
            else {
                continue;
            };
            if definition.tool.is_some() && about.source.is_none() {
                return Err(Refusal(format!(
                    "the engine {name} runs .xtl files only, with an --input"
                )));
            }
            let source = about.source.as_deref().or(about.model.as_deref());
            let fit = definition.require_fit(
                &workload.program(point)?,
                source,
                about.function.as_deref(),
            );
            fit.map_err(|problem| Refusal(format!("--command {name}: {problem}")))?;
        }
        Ok(())
    }

    pub fn command_count(&self) -> usize {
        self.engine_command.len()
    }

    /// `names`, and the `baseline` too where that would not run otherwise. It must be a CPU engine.
    pub fn with_baseline(
        &self,
        names: &[String],
        baseline: Option<&str>,
    ) -> Result<Vec<String>, Refusal> {
        let Some(baseline) = baseline else { return Ok(names.to_vec()) };
        if self.is_on_device(baseline) {
            return Err(Refusal(format!(
                "--baseline {baseline}: a baseline runs on the CPU, as {NDARRAY} and {BLAS} do"
            )));
        }
        let usual: Vec<&str> = BUILT_IN.into_iter().chain(self.command_names()).collect();
        Ok(match names {
            [] if usual.contains(&baseline) => Vec::new(),
            [] => usual.into_iter().chain([baseline]).map(str::to_owned).collect(),
            _ => names.iter().cloned().chain([baseline.to_owned()]).collect(),
        })
    }

    /// Refuses an engine that cannot run one of these workloads. None stands for built-in ones.
    pub fn require_suited(&self, names: &[String], workloads: &[String]) -> Result<(), Refusal> {
        let is_named = names.iter().any(|name| name.trim() == ONNX_RUNTIME)
            && self.given(ONNX_RUNTIME).is_none();
        if is_named && (workloads.is_empty() || !workloads.iter().all(|w| model::is_onnx(w))) {
            return Err(Refusal(format!("the engine {ONNX_RUNTIME} runs .onnx files only")));
        }
        Ok(())
    }

    /// One lineup for each chosen device. With no `names`, every engine but the peers takes part.
    pub fn lineups(&self, names: &[String], precision: Precision) -> Result<Vec<Lineup>, Refusal> {
        let chosen = self.chosen_engines(names)?;
        let uncapped = chosen.iter().find(|&&name| name != OPENCL && self.is_on_device(name));
        if let Some(name) = uncapped.filter(|_| self.memory.cap.is_some()) {
            return Err(Refusal(format!(
                "--device-memory holds only {OPENCL} to it; leave {name} out"
            )));
        }
        let mut devices: Vec<Option<Chosen>> = self
            .devices_for(&chosen, !names.is_empty(), precision)?
            .into_iter()
            .map(Some)
            .collect();
        if devices.is_empty() {
            devices = vec![None];
        }
        let binary = own_binary()?.into_os_string();
        let several = devices.len() > 1;
        let lineup = |device: Option<Chosen>| {
            let specs = chosen.iter().filter_map(|name| self.spec(&binary, name, device.as_ref()));
            let machine = self.folder.machines().name(device.as_ref(), several);
            let has_mojo = chosen.iter().any(|name| self.is_mojo(name));
            let mojo =
                has_mojo.then(|| self.mojo_target(device.as_ref(), precision)).transpose()?;
            Ok(Lineup { specs: specs.collect(), device, machine, mojo })
        };
        devices.into_iter().map(lineup).collect()
    }

    fn mojo_target(
        &self,
        device: Option<&Chosen>,
        precision: Precision,
    ) -> Result<MojoTarget, Refusal> {
        let target = MojoTarget::of(device, self.timeout)?;
        target.require(precision).map(|()| target)
    }

    /// A lineup's engines as these flags give them, with the built-in ones' workers taken from `binary`.
    pub fn served_by(&self, lineup: &Lineup, binary: &Path) -> Result<Vec<EngineSpec>, Refusal> {
        let own = own_binary()?;
        let each = lineup.specs.iter().filter_map(|spec| {
            let is_built_in = BUILT_IN.contains(&spec.name.as_str()) || self.is_mojo(&spec.name);
            let binary = if is_built_in { binary } else { &own };
            self.spec(&binary.into(), &spec.name, lineup.device.as_ref())
        });
        Ok(each.collect())
    }

    /// Adds Mojo if it is installed and reaches this lineup's card.
    pub fn add_mojo(&self, lineup: &mut Lineup, precision: Precision) -> Result<(), Refusal> {
        let card = self.open_to(lineup, MOJO).filter(|device| device.facts.kind == DeviceKind::Gpu);
        let Some(card) = card.filter(|_| mojo::is_installed()) else { return Ok(()) };
        if let Ok(target) = self.mojo_target(Some(card), precision) {
            let spec = mojo::spec(&own_binary()?.into(), Some(card), self.host_memory);
            lineup.specs.push(spec);
            lineup.mojo = Some(target);
        }
        Ok(())
    }

    /// Adds MLX, if it is installed and runs on this lineup's kind of device.
    pub fn add_mlx(&self, lineup: &mut Lineup) {
        let Some(device) = self.open_to(lineup, MLX) else { return };
        if peers::mlx_device(self.timeout) == Some(device.facts.kind) {
            let spec = peers::spec(MLX, Some(device), self.host_memory);
            lineup.specs.push(spec);
        }
    }

    /// The lineup's device, if another route of this name may join it.
    fn open_to<'a>(&self, lineup: &'a Lineup, route: &str) -> Option<&'a Chosen> {
        let is_taken = lineup.specs.iter().any(|spec| spec.name == route);
        lineup.device.as_ref().filter(|_| self.memory.cap.is_none() && !is_taken)
    }

    /// The engines that `names` asks for, in the order of the tables.
    fn chosen_engines(&self, names: &[String]) -> Result<Vec<&str>, Refusal> {
        let mut known: Vec<&str> = BUILT_IN.into_iter().chain(self.command_names()).collect();
        if let Some(twice) = (1..known.len()).find(|&i| known[..i].contains(&known[i])) {
            let name = known[twice];
            return Err(Refusal(format!(
                "the name {name} is taken by another engine; choose another"
            )));
        }
        let usual = known.len();
        // A user's own command may take a peer's name.
        let optional = [MOJO].into_iter().chain(PEERS).chain(Tool::ALL.map(Tool::name));
        known.extend(optional.filter(|&name| self.command_names().all(|taken| taken != name)));
        if let Some(name) = names.iter().find(|name| !known.contains(&name.trim())) {
            let hint = selection::suggestion(name, known.iter().copied());
            let all = known.join(", ");
            return Err(Refusal(format!(
                "there is no engine {name:?}{hint} The engines are {all}"
            )));
        }
        let mut chosen = known;
        if names.is_empty() {
            chosen.truncate(usual);
        } else {
            chosen.retain(|engine| names.iter().any(|name| name.trim() == *engine));
        }
        Ok(chosen)
    }

    /// The devices that the `chosen` engines run on. One that was named must have a device.
    fn devices_for(
        &self,
        chosen: &[&str],
        are_named: bool,
        precision: Precision,
    ) -> Result<Vec<Chosen>, Refusal> {
        let offloads = chosen.iter().any(|engine| self.is_on_device(engine));
        let choice = if offloads || self.device != DeviceChoice::Auto {
            self.device
        } else {
            DeviceChoice::None
        };
        let mut devices = find_devices(choice, self.timeout)?;
        let has_mojo = chosen.iter().any(|name| self.is_mojo(name));
        if chosen.contains(&OPENCL) || has_mojo {
            self.folder.attach_files(&mut devices)?;
        }
        if chosen.contains(&OPENCL) {
            self.memory.apply(&mut devices)?;
            devices = capable(devices, precision, output::notice).map_err(Refusal)?;
        }
        let needs_device = |name: &&&str| {
            **name == OPENCL && are_named
                || self.is_mojo(name) && choice == DeviceChoice::None
                || self.given(name).is_some_and(|given| given.needs_opencl())
        };
        if let Some(name) = chosen.iter().find(needs_device).filter(|_| devices.is_empty()) {
            return Err(Refusal(match choice {
                DeviceChoice::None => format!("{name} needs a device; leave out --device none"),
                _ => format!("{name} needs a device, and there is none; install a driver, or PoCL"),
            }));
        } else if devices.is_empty() && choice == DeviceChoice::Auto && !has_mojo {
            output::notice("no OpenCL device was found, so only the CPU engines run");
        }
        Ok(if offloads { devices } else { Vec::new() })
    }

    /// `None` for opencl without a device.
    pub fn spec(
        &self,
        binary: &OsString,
        name: &str,
        device: Option<&Chosen>,
    ) -> Option<EngineSpec> {
        if !BUILT_IN.contains(&name) {
            let given = self.given(name).map(|given| given.spec(binary.as_ref(), device));
            return Some(given.unwrap_or_else(|| match name {
                MOJO => mojo::spec(binary, device, self.host_memory),
                _ => peers::spec(name, device, self.host_memory),
            }));
        }
        let mut command = vec![binary.clone(), "worker".into(), name.into()];
        let mut environment = without_blas_threads();
        if name == OPENCL {
            let Chosen { index, facts, file, .. } = device?;
            environment.insert(
                MACHINE_VARIABLE.to_owned(),
                file.as_ref().map(|path| path.to_string_lossy().into_owned()),
            );
            let index = index.to_string();
            let memory = self.host_memory.to_string();
            command.extend(["--index", &index, "--host-memory", &memory].map(OsString::from));
            command.extend(self.memory.cap.map(|cap| format!("--device-memory={cap}").into()));
            let usable = std::thread::available_parallelism().map_or(1, usize::from);
            let has_every_core = facts.kind == DeviceKind::Cpu && usable == facts.compute_units;
            if has_every_core && std::env::var_os(PIN_THREADS).is_none() {
                environment.insert(PIN_THREADS.to_owned(), Some("1".to_owned()));
            }
        }
        Some(EngineSpec {
            name: name.to_owned(),
            command,
            environment,
            directory: None,
            kind: EngineKind::Own,
            cold_setup: ColdSetup::IfInTime,
        })
    }
}

fn without_blas_threads() -> Environment {
    NO_BLAS_THREADS.map(|(name, value)| (name.into(), Some(value.into()))).into()
}

pub fn own_binary() -> Result<PathBuf, Refusal> {
    std::env::current_exe()
        .map_err(|error| Refusal(format!("cannot find this program's file: {error}")))
}

pub fn host_memory(text: &str) -> Result<HostMemory, &'static str> {
    let mut kinds = [HostMemory::Pinned, HostMemory::Pageable].into_iter();
    kinds.find(|kind| kind.to_string() == text).ok_or("use pinned or pageable")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds, from 0.001 to 1000000")
}
