//! The engine: one device, opened once, and the sessions on it.

use std::cell::OnceCell;
use std::rc::Rc;

use overtake_array::{
    Device, DeviceKind, Engine, EngineError, HostMemory, Identity, Limits, Precision, Program,
    Schedule, Session, text,
};
use overtake_device::{Proof, route_identity};
use serde::{Deserialize, Serialize};

use crate::loader::Loader;
use crate::runtime::{Card, Context, Memory, Runtime};
use crate::script::Script;
use crate::session::{OnDevice, Opening};
use crate::{Accelerator, Api, Cache, LaunchPlan, Settings, failed, utilities};

/// The device to open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    Cpu,
    /// The first card, or with none the CPU.
    Any,
    /// A card by the name that OpenCL gives it, after so many of the same name.
    Card {
        name: String,
        earlier_twins: usize,
    },
}

/// Runs programs on one device, through Mojo.
pub struct Mojo {
    loader: Rc<Loader>,
    /// `None` on the CPU.
    card: Option<Card>,
    host_memory: HostMemory,
    has_graphs: OnceCell<bool>,
    /// What a probe of the same card measured.
    pub limits: Option<Limits>,
}

impl Mojo {
    /// What its process should start with. Mojo would otherwise pin a large pool of the host's memory, which
    /// takes most of a second.
    pub const ENVIRONMENT: (&str, &str) = ("MODULAR_DEVICE_CONTEXT_HOST_MEMORY_MANAGER_SIZE", "0");

    pub fn new(
        cache: Cache,
        wanted: &Wanted,
        host_memory: HostMemory,
    ) -> Result<Self, EngineError> {
        let runtime = Rc::new(Runtime::load(&cache.runtime()?)?);
        let (context, accelerator, card) = match find_card(&runtime, wanted)? {
            Some((context, api, card)) => {
                (context, Accelerator::card(&card.target, api, card.multiprocessors), Some(card))
            }
            None => (Context::open(&runtime, Api::Cpu, 0)?, Accelerator::cpu(), None),
        };
        // The first allocation fills Mojo's pool. That belongs to every session's setup, and not only the first's.
        Memory::new(&context, 1)?;
        let loader = Rc::new(Loader::new(context, accelerator, cache));
        Ok(Self { loader, card, host_memory, has_graphs: OnceCell::new(), limits: None })
    }

    pub fn accelerator(&self) -> &Accelerator {
        &self.loader.accelerator
    }

    /// Shows that the device itself does the work.
    pub fn prove(&self) -> Result<Proof, EngineError> {
        utilities::proof(&self.loader)
    }

    fn candidates(&self, program: &Program, burst: Option<usize>) -> Vec<Schedule> {
        let mut all =
            Settings::candidates(program, self.accelerator().api, self.host_memory, burst);
        let has_graphs = || Script::new(&self.loader.context, vec![Vec::new()], true).is_ok();
        all.retain(|settings| !settings.graph || *self.has_graphs.get_or_init(has_graphs));
        all.iter().map(Settings::schedule).collect()
    }

    /// Its launch plan, if the device has room for that.
    fn admitted(&self, program: &Program, settings: &Settings) -> Result<LaunchPlan, EngineError> {
        let planned = LaunchPlan::new(program, self.accelerator(), settings)?;
        let Some(card) = &self.card else { return Ok(planned) };
        let largest = planned.plan.buffers.iter().map(|buffer| buffer.bytes() as u64).max();
        let needs = [
            (planned.device_bytes(), card.memory_bytes, "; only opencl streams weights"),
            (largest.unwrap_or(0), card.allocation_limit, " in one piece"),
        ];
        match needs.into_iter().find(|(bytes, room, _)| bytes > room) {
            Some((bytes, room, remark)) => Err(EngineError::TooLarge(format!(
                "it needs {} of device memory, and the device has {}{remark}",
                text::bytes(bytes),
                text::bytes(room)
            ))),
            None => Ok(planned),
        }
    }
}

/// `None` stands for the CPU. AMD's drivers disagree on names, so its card is taken if it is the only one.
fn find_card(
    runtime: &Rc<Runtime>,
    wanted: &Wanted,
) -> Result<Option<(Rc<Context>, Api, Card)>, EngineError> {
    let apis: &[Api] = match wanted {
        Wanted::Cpu => &[],
        _ if cfg!(target_os = "macos") => &[Api::Metal],
        _ => &[Api::Cuda, Api::Hip],
    };
    let all = apis.iter().flat_map(|&api| (0..runtime.count(api)).map(move |index| (api, index)));
    let all: Vec<_> = all.collect();
    let mut twins = 0;
    for &(api, index) in &all {
        let context = Context::open(runtime, api, index)?;
        let card = context.card()?;
        let is_wanted = match wanted {
            Wanted::Card { name, earlier_twins } if all.len() > 1 || api != Api::Hip => {
                twins += usize::from(*name == card.name);
                twins > *earlier_twins
            }
            _ => true,
        };
        if is_wanted {
            return Ok(Some((context, api, card)));
        }
    }
    match wanted {
        Wanted::Card { name, .. } => Err(failed(format!("Mojo cannot reach {name}"))),
        _ => Ok(None),
    }
}

impl Engine for Mojo {
    fn identity(&self) -> Identity {
        let Accelerator { api, target, .. } = self.accelerator();
        let version = self.loader.cache.version();
        let (name, kind, through) = match &self.card {
            Some(card) => (card.name.as_str(), DeviceKind::Gpu, format!("{api} ({target})")),
            None => ("Mojo on the CPU", DeviceKind::Cpu, api.to_string()),
        };
        let mut device = Device::new(name, kind, self.host_memory);
        device.unified_memory = api.has_unified_memory();
        device.limits = self.limits;
        let has_f64 = self.accelerator().lack(Precision::F64).is_none();
        route_identity(format!("Mojo {version} on {through}"), device, has_f64)
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let on_device = self.admitted(program, &Settings::default())?.device_bytes();
        let is_unified = self.accelerator().api.has_unified_memory();
        let cost = program.cost();
        Ok(cost.fresh_bytes + cost.output_bytes + if is_unified { on_device } else { 0 })
    }

    fn schedules(&self, program: &Program) -> Vec<Schedule> {
        self.candidates(program, None)
    }

    fn burst_schedules(&self, program: &Program, batches: usize) -> Vec<Schedule> {
        self.candidates(program, Some(batches))
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        let mut settings = Settings::from(schedule);
        // A caller's own memory cannot be lent to kernels.
        settings.over_link &= self.host_memory == HostMemory::Pinned;
        let planned = &self.admitted(program, &settings)?;
        let host_memory = self.host_memory;
        let opening = Opening { program, residents, planned, settings: &settings, host_memory };
        Ok(Box::new(OnDevice::open(Rc::clone(&self.loader), &opening)?))
    }

    fn fenced_work(&mut self, amount: u32) -> Result<Option<u64>, EngineError> {
        let work = utilities::work(&self.loader, amount)?;
        Script::new(&self.loader.context, vec![vec![work]], false)?.timed()
    }
}
