//! What `bench doctor` examines: the host, the CPU's engines, the peers, and each device.

mod page;
mod templates;

use std::sync::mpsc::Sender;
use std::time::Duration;

use overtake_array::{
    Array, DeviceKind, HostMemory, Point, Port, Schedule, SplitMix64, Workload, text,
};
use overtake_device::{Chosen, DeviceChoice, Facts};
use overtake_measure::worker::{EngineSpec, WorkerHandle, identify};
use overtake_measure::{BLAS, Dropped, MissingCell, NDARRAY, OPENCL, Refusal, SharedArrays, host};
use overtake_opencl::Candidates;
pub use page::{Grade, Line, page};

use self::page::anonymous;
use crate::engines::{self, EngineFlags, MLX, PEERS};

/// OpenBLAS starts its threads when this binary loads, and they spin for less than this. They must
/// not be taken for other programs.
const BLAS_SPIN: Duration = Duration::from_millis(500);

const IS_APPLE_SILICON: bool = cfg!(all(target_os = "macos", target_arch = "aarch64"));

const MLX_REMEDY: &str = "Without it, this Mac's GPU is reached only through OpenCL, which is slow to \
                          call. `make mlx` installs it for target/mlx/bin/python.";

const DRIVER_REMEDY: &str = "Update the driver. If that does not help, lower a fact in a machine file \
                             (docs/machines.md), and report this page.";

pub struct Examination {
    flags: EngineFlags,
    lines: Sender<Line>,
    workloads: Vec<Box<dyn Workload>>,
}

impl Examination {
    pub fn new(flags: EngineFlags, lines: Sender<Line>) -> Self {
        Self { flags, lines, workloads: templates::workloads() }
    }

    /// Only bad usage is refused. Anything else that is wrong is a finding.
    pub fn run(&self) -> Result<(), Refusal> {
        self.host();
        let listed = match self.flags.device {
            DeviceChoice::None => Ok(&[][..]),
            _ => engines::all_devices(self.flags.timeout),
        };
        let chosen = listed.as_ref().map_or(Ok(Vec::new()), |all| self.flags.device.among(all));
        let chosen = chosen.map_err(Refusal)?;
        self.cpu_engines()?;
        self.peers()?;
        match listed {
            Ok(all) => self.devices(all, chosen),
            Err(refusal) => {
                self.heading("OpenCL");
                self.say(Grade::Failed, format!("No device can be used: {refusal}."));
                Ok(())
            }
        }
    }

    fn heading(&self, words: &str) {
        // Once the time is up, nobody listens.
        let _ = self.lines.send(Line::Heading(words.to_owned()));
    }

    fn say(&self, grade: Grade, words: impl Into<String>) {
        let _ = self.lines.send(Line::Finding(grade, words.into()));
    }

    fn spec(&self, engine: &str, device: Option<&Chosen>) -> Result<EngineSpec, Refusal> {
        let spec = self.flags.spec(&engines::own_binary()?.into(), engine, device);
        spec.ok_or_else(|| Refusal(format!("{engine} needs a device")))
    }

    fn host(&self) {
        self.heading("Host");
        let host = host::describe();
        let threads = text::counted(host.usable_threads as u64, "thread");
        let memory = text::bytes(host.memory_bytes);
        self.say(
            Grade::Ok,
            format!("{}, {threads}, {memory}; {}, {}", host.cpu, host.os, host.arch),
        );
        if host.cpu.contains("Apple") && host.arch != "aarch64" {
            let text =
                "This build runs under Rosetta. Build it with Rust for aarch64-apple-darwin.";
            self.say(Grade::Warning, text);
        }
        if cfg!(debug_assertions) {
            self.say(Grade::Warning, "This is a debug build, which is slow. Use `make build`.");
        }
        std::thread::sleep(BLAS_SPIN);
        let conditions = host::conditions();
        let warnings = host::warnings(&[conditions], host.usable_threads);
        if warnings.is_empty() {
            let busy = conditions.busy_cores;
            let power = conditions.on_battery.map_or("has no battery", |_| "is plugged in");
            self.say(
                Grade::Ok,
                format!("Other programs keep {busy:.1} cores busy. The machine {power}."),
            );
        }
        warnings.into_iter().for_each(|warning| self.say(Grade::Warning, warning));
    }

    /// Each runs the first workload under its default schedule.
    fn cpu_engines(&self) -> Result<(), Refusal> {
        self.heading("CPU engines");
        let workload = &*self.workloads[0];
        let point = Point::default().with(Point::BATCH, 259);
        let mut shared = SharedArrays::new(workload, self.flags.timeout)?;
        for engine in [NDARRAY, BLAS] {
            let called = shared.spawn(&self.spec(engine, None)?).and_then(|mut worker| {
                call(&mut shared, &mut worker, workload, &point, &Schedule::default())
                    .map(|_| worker)
            });
            match called {
                Ok(worker) => {
                    if engine == NDARRAY {
                        self.library(&worker);
                    }
                    self.say(Grade::Ok, format!("{engine}: answered rightly"));
                }
                Err(missing) => self.say(
                    Grade::Failed,
                    format!(
                        "{engine}: {}. Install the BLAS library again, and rebuild.",
                        anonymous(missing)
                    ),
                ),
            }
        }
        Ok(())
    }

    fn library(&self, worker: &WorkerHandle) {
        let identity = worker.identity();
        let core = identity.core.as_ref().map_or(String::new(), |core| format!(", {core} kernels"));
        let library = anonymous(&identity.library);
        self.say(Grade::Ok, format!("{library}{core}"));
        if let Some(correction) = worker.correction() {
            self.say(Grade::Note, format!("{correction}. A newer OpenBLAS would need no help."));
        }
        if let Some(handicap) = &identity.handicap {
            let remedy =
                "A card would win too early. Install a newer, threaded OpenBLAS, and rebuild.";
            self.say(Grade::Warning, format!("{}. {remedy}", handicap.reason));
        }
    }

    fn peers(&self) -> Result<(), Refusal> {
        self.heading("Peers and Mojo, which are optional");
        match engines::mojo::version() {
            Ok(version) => self.say(
                Grade::Ok,
                format!("mojo: Mojo {version}. `bench check --engines mojo` tries it."),
            ),
            Err(refusal) => self.say(Grade::Note, format!("mojo: {}.", anonymous(refusal))),
        }
        for peer in PEERS {
            match identify(&self.spec(peer, None)?, self.flags.timeout) {
                Ok(identity) => {
                    let device = identity.device.map(|d| format!(", on {} ({})", d.name, d.kind));
                    let found = anonymous(identity.library + &device.unwrap_or_default());
                    self.say(Grade::Ok, format!("{peer}: {found}"));
                }
                Err(missing) if peer == MLX && IS_APPLE_SILICON => {
                    self.say(
                        Grade::Warning,
                        format!("{peer}: {}. {MLX_REMEDY}", anonymous(missing)),
                    );
                }
                Err(missing) => self.say(Grade::Note, format!("{peer}: {}.", anonymous(missing))),
            }
        }
        Ok(())
    }

    fn devices(&self, all: &[Facts], mut chosen: Vec<Chosen>) -> Result<(), Refusal> {
        if all.is_empty() && self.flags.device != DeviceChoice::None {
            self.heading("OpenCL");
            self.say(Grade::Failed, "There is no device. Install the card's OpenCL driver.");
        }
        let machines = self.flags.folder.machines();
        let attached = machines.attach_files(&mut chosen, |notice| {
            self.say(Grade::Note, format!("A machine file: {}.", anonymous(notice)));
        });
        attached.map_err(Refusal)?;
        for (index, facts) in all.iter().enumerate() {
            let kind = facts.kind.to_string().to_uppercase();
            self.heading(&format!("opencl:{index}  {kind}  {}", anonymous(&facts.name)));
            match chosen.iter().find(|device| device.index == index) {
                Some(device) => self.device(device)?,
                None => self.say(
                    Grade::Note,
                    format!(
                        "{}. To examine it, give --device opencl:{index}.",
                        anonymous(&facts.driver)
                    ),
                ),
            }
        }
        Ok(())
    }

    fn device(&self, device: &Chosen) -> Result<(), Refusal> {
        self.say(Grade::Ok, anonymous(&device.facts.driver));
        self.say(Grade::Ok, crate::verbs::devices::limits(&device.facts).join("; "));
        if device.facts.kind == DeviceKind::Cpu && self.flags.device == DeviceChoice::Auto {
            let text = "No GPU was found, so runs use this CPU. Install the card's OpenCL driver.";
            self.say(Grade::Warning, text);
        }
        match device.machine.limits(HostMemory::Pinned) {
            Some(_) => self.say(Grade::Ok, "Its machine file has its measured limits."),
            None => {
                self.say(Grade::Note, "Its limits have not been measured. `bench probe` does that.")
            }
        }
        let spec = self.spec(OPENCL, Some(device))?;
        let shared = SharedArrays::new(&*self.workloads[0], self.flags.timeout)?;
        match shared.spawn(&spec).and_then(|mut worker| worker.timer_scale()) {
            Ok(Some(scale)) => self.say(
                Grade::Ok,
                format!("Its timer follows the host's clock, at {scale:.3} ns a tick."),
            ),
            Ok(None) => self.say(
                Grade::Note,
                "It has no timer that follows the host's clock, so runs time the phases by that clock. If \
                 the device is busy, close what uses it.",
            ),
            Err(missing) => {
                self.say(Grade::Failed, format!("It does not start: {}. {DRIVER_REMEDY}", anonymous(missing)));
                return Ok(());
            }
        }
        self.kernels(device, &spec)
    }

    fn kernels(&self, device: &Chosen, spec: &EngineSpec) -> Result<(), Refusal> {
        let Chosen { facts, machine, .. } = device;
        let candidates = Candidates { facts, machine, host_memory: self.flags.host_memory };
        for case in templates::cases(&self.workloads, candidates) {
            let workload = &*self.workloads[case.workload];
            let mut shared = SharedArrays::new(workload, self.flags.timeout)?;
            let called = shared.spawn(spec).and_then(|mut worker| {
                call(&mut shared, &mut worker, workload, &case.point, &case.schedule)
            });
            let names = Vec::from_iter(case.templates).join(", ");
            let at = format!("{} at {}", workload.about().name, case.point);
            match called {
                Ok(None) => self.say(Grade::Ok, format!("{names}: built, and answered rightly")),
                Ok(Some(dropped)) => self.say(
                    Grade::Warning,
                    format!(
                        "{names}: in {at}, {}. Runs fall back to plainer kernels, so the device may look \
                         slower than it is. {DRIVER_REMEDY}",
                        anonymous(dropped.reason)
                    ),
                ),
                Err(missing) => {
                    self.say(Grade::Failed, format!("{names}: in {at}, {}. {DRIVER_REMEDY}", anonymous(missing)));
                }
            }
        }
        Ok(())
    }
}

/// One checked call. Gives the reason if a fallback had to run in the schedule's place.
fn call(
    shared: &mut SharedArrays<'_>,
    worker: &mut WorkerHandle,
    workload: &dyn Workload,
    point: &Point,
    schedule: &Schedule,
) -> Result<Option<Dropped>, MissingCell> {
    let program = workload.program(point)?;
    let mut inputs: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
    workload.draw(point, &mut SplitMix64::new(1), &mut inputs);
    let mut offer = shared.admit(worker, &program, 1)?;
    offer.schedules = [schedule.clone()].into();
    offer.first(|schedule| shared.call_once(worker, point, schedule, &inputs))?;
    Ok(offer.dropped.into_iter().next())
}
