//! The engine: one device, opened once, and the sessions on it.

use std::path::PathBuf;
use std::rc::Rc;

use overtake_array::{
    Device, Engine, EngineError, HostMemory, Identity, Program, Schedule, Session, Setup,
};

use crate::cache::Cache;
use crate::compile::{Compiler, fitted};
use crate::launch_plan::LaunchPlan;
use crate::open_device::{OpenDevice, Tally};
use crate::session::{Hardware, OnDevice};
use crate::warm_up::WarmUp;
use crate::{Candidates, devices};
use overtake_device::{Facts, Machine, Settings, route_identity};

/// Runs programs on one OpenCL device.
pub struct OpenCl {
    pub(crate) card: Rc<OpenDevice>,
    warm_up: Rc<WarmUp>,
    pub(crate) facts: Facts,
    machine: Machine,
    host_memory: HostMemory,
    compiler: Compiler,
}

impl OpenCl {
    /// `index` counts [`devices`](crate::devices).
    pub fn new(index: usize, host_memory: HostMemory) -> Result<Self, EngineError> {
        let (device, facts) = (devices::discover()?.into_iter().nth(index))
            .ok_or_else(|| EngineError::Failed(format!("there is no OpenCL device {index}")))?;
        let card = Rc::new(OpenDevice::open(device)?);
        let warm_up = Rc::new(WarmUp::new(Rc::clone(&card), &facts));
        let machine = Machine::default();
        let compiler = Compiler::new();
        Ok(Self { card, warm_up, facts, machine, host_memory, compiler })
    }

    /// Takes the facts, the limits and the schedules of the device's machine file.
    #[doc(hidden)]
    pub fn follow(&mut self, machine: Machine) -> Result<(), EngineError> {
        self.facts = machine.amended(&self.facts).map_err(EngineError::Failed)?;
        self.machine = machine;
        Ok(())
    }

    /// Keeps compiled programs in this folder, for other processes.
    #[doc(hidden)]
    pub fn cache_in(&mut self, folder: PathBuf) {
        self.compiler.cache = Some(Cache::new(folder, &self.facts));
    }

    /// Compiles one of [`uncached_sources`](crate::uncached_sources) into the cache.
    #[doc(hidden)]
    pub fn precompile(&self, source: &str) -> Result<(), EngineError> {
        self.compiler.precompile(&self.card, source)
    }

    /// The facts from which kernels are written.
    #[doc(hidden)]
    pub fn facts_mut(&mut self) -> &mut Facts {
        &mut self.facts
    }

    /// What the driver has been asked to do since this was last called.
    #[doc(hidden)]
    pub fn take_tally(&self) -> Tally {
        self.card.tally.take()
    }

    /// Compiles kernels and tallies their launches, but runs none. They may be another device's.
    #[doc(hidden)]
    pub fn withhold_launches(&mut self) {
        self.card.withholds_launches.set(true);
    }

    /// Makes every kernel new to the driver, whose cache would otherwise hide what compiling costs.
    #[doc(hidden)]
    pub fn defeat_caches(&mut self, nonce: u128) {
        self.compiler = Compiler::new();
        self.compiler.name = format!("cold_{nonce:x}");
    }

    fn candidates(&self) -> Candidates<'_> {
        Candidates { facts: &self.facts, machine: &self.machine, host_memory: self.host_memory }
    }
}

impl Engine for OpenCl {
    fn identity(&self) -> Identity {
        let mut device = Device::new(&self.facts.name, self.facts.kind, self.host_memory);
        device.unified_memory = self.facts.unified_memory;
        device.rate_ceiling = self.facts.rate_ceiling();
        device.matrix_instruction = self.facts.matrix_instruction;
        device.memory_cap = self.machine.memory_cap.filter(|&cap| cap == self.facts.memory_bytes);
        device.limits = self.machine.limits(self.host_memory);
        route_identity(self.facts.driver.clone(), device, self.facts.f64)
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let settings = self.candidates().of(program, None).swap_remove(0);
        let launch_plan = LaunchPlan::new(program, &self.facts, &settings)?;
        let on_device = launch_plan.admit(&self.facts)?;
        let cost = program.cost();
        let shared = if self.facts.unified_memory { on_device } else { 0 };
        Ok(cost.fresh_bytes + cost.output_bytes + shared + launch_plan.host_weight_bytes())
    }

    fn schedules(&self, program: &Program) -> Vec<Schedule> {
        self.candidates().of(program, None).iter().map(Settings::schedule).collect()
    }

    fn burst_schedules(&self, program: &Program, batches: usize) -> Vec<Schedule> {
        self.candidates().of(program, Some(batches)).iter().map(Settings::schedule).collect()
    }

    fn fallbacks(&self, program: &Program, burst: Option<usize>) -> Vec<Schedule> {
        self.candidates().fallbacks(program, burst).iter().map(Settings::schedule).collect()
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        let mut settings = Settings::from(schedule);
        // A caller's own memory cannot be lent to kernels.
        settings.in_place &= self.host_memory == HostMemory::Pinned;
        settings.over_link &= self.host_memory == HostMemory::Pinned;
        let arrange = |facts: &Facts| LaunchPlan::admitted(program, facts, &settings);
        let fitted =
            fitted(&self.facts, arrange, |source| self.compiler.compile(&self.card, source));
        let mut setup = Setup::default();
        (setup.compile, setup.compile_reused) = self.compiler.take_times();
        let (launch_plan, compiled) = fitted?;
        setup.device_bytes = Some(launch_plan.device_bytes());
        setup.streamed_bytes =
            Some(launch_plan.weight_stream.uploaded_bytes()).filter(|&bytes| bytes > 0);
        let shared = launch_plan
            .kernels
            .iter()
            .filter(|kernel| kernel.stages.len() > 1 || launch_plan.chain_rows.is_some());
        for words in shared.map(|kernel| &kernel.schedule).chain(&launch_plan.templates) {
            if !setup.stages.contains(words) {
                setup.stages.push(words.clone());
            }
        }
        let hardware = Hardware {
            card: Rc::clone(&self.card),
            warm_up: Rc::clone(&self.warm_up),
            host_memory: self.host_memory,
        };
        Ok(Box::new(OnDevice::open(hardware, program, residents, launch_plan, &compiled, setup)?))
    }

    fn fenced_work(&mut self, amount: u32) -> Result<Option<u64>, EngineError> {
        self.warm_up.fenced(amount)
    }
}
