//! An engine as the parent sees it: a command, and at most one live worker, started on demand.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use overtake_array::{DType, EngineRole, Environment, Identity, Program, Schedule};

use super::account::{Account, Chores};
use super::process::Process;
use crate::MissingKind::{Failed, TooLarge, Unsupported};
use crate::{MissingCell, Nanos, Offer};
use overtake_worker::protocol::{self, Call, Opened, Reply, Request, Residents, Series, Slots};

/// An engine's name, and the command that starts a worker for it.
#[derive(Clone, Debug)]
pub struct EngineSpec {
    pub name: String,
    pub command: Vec<OsString>,
    pub environment: Environment,
    /// Where the command runs, if not here.
    pub directory: Option<PathBuf>,
    pub kind: EngineKind,
    pub cold_setup: ColdSetup,
}

/// When a run measures a device engine's setup with empty caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColdSetup {
    Never,
    /// Unless that would pass the run's deadline.
    IfInTime,
    Always,
}

/// What the command starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    /// A built-in engine, or a peer.
    Own,
    /// A user's program, which should speak the protocol.
    Foreign,
    /// The worker that runs a plain program for each call.
    Command,
    /// The same, where that program is one of X_eTaL's tools, and runs a driver.
    Tool,
}

pub struct WorkerHandle {
    spec: EngineSpec,
    inherited: Vec<RawFd>,
    timeout: Duration,
    /// The live worker, and what its schedule added to its environment.
    live: Option<(Process, Environment)>,
    /// As the latest worker gave it.
    identity: Identity,
    startup: Nanos,
    /// What replacing and starting its workers has taken so far, by the parent's clock.
    starting: Duration,
    /// A handicap that a remedy removed, in words.
    correction: Option<String>,
    /// What the open session resets before each series.
    state_bytes: u64,
    account: Account,
}

/// What an engine says of itself when it starts.
pub fn identify(spec: &EngineSpec, timeout: Duration) -> Result<Identity, MissingCell> {
    Ok(WorkerHandle::spawn(spec, Vec::new(), timeout)?.identity)
}

impl WorkerHandle {
    /// From now on, its workers may stay silent this many times as long.
    pub(crate) fn extend_timeout(&mut self, factor: u32) {
        self.timeout = self.timeout.saturating_mul(factor);
    }

    /// Starts a first worker to learn what the engine is. If that one is handicapped, it and all
    /// later ones are started with the remedy.
    pub(crate) fn spawn(
        spec: &EngineSpec,
        inherited: Vec<RawFd>,
        timeout: Duration,
    ) -> Result<Self, MissingCell> {
        let mut worker = Self {
            spec: spec.clone(),
            inherited,
            timeout,
            live: None,
            identity: Identity::default(),
            startup: Nanos(0),
            starting: Duration::ZERO,
            correction: None,
            state_bytes: 0,
            account: Account::default(),
        };
        worker.start(&Environment::new())?;
        if let Some(handicap) = worker.identity.handicap.clone().filter(|h| !h.remedy.is_empty()) {
            worker.spec.environment.extend(handicap.remedy.clone());
            worker.start(&Environment::new())?;
            if worker.identity.handicap.is_none() {
                let settings = handicap.remedy.iter().map(|(name, value)| match value {
                    Some(value) => format!("{name}={value}"),
                    None => format!("{name} unset"),
                });
                let settings = settings.collect::<Vec<_>>().join(", ");
                worker.correction =
                    Some(format!("{}, so its workers run with {settings}", handicap.reason));
            }
        }
        Ok(worker)
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn role(&self) -> EngineRole {
        crate::record::role(self.name(), &self.identity)
    }

    pub fn correction(&self) -> Option<&str> {
        self.correction.as_deref()
    }

    /// Ends the live worker, so that its threads and its hold on a device are gone.
    pub fn stop(&mut self) {
        self.live = None;
    }

    /// The worker is gone once the thread has been joined.
    pub(crate) fn stop_in_background(&mut self) -> JoinHandle<()> {
        let live = self.live.take();
        std::thread::spawn(move || drop(live))
    }

    /// What the live worker took to load its library and create its context.
    pub(crate) fn startup(&self) -> Nanos {
        self.startup
    }

    /// The time that opening sessions has spent on new workers.
    pub(crate) fn time_starting(&self) -> Duration {
        self.starting
    }

    /// The host memory that a session would take, and the schedules worth timing.
    pub(crate) fn assess(
        &mut self,
        program: &Program,
        burst: Option<usize>,
    ) -> Result<(u64, Offer), MissingCell> {
        let known = |dtype: &DType| self.identity.formats.contains_key(&dtype.to_string());
        if let Some(dtype) = program.formats().into_iter().find(|dtype| !known(dtype)) {
            return Err(Unsupported.because(format!("the engine has no {dtype}")));
        }
        let Reply::Assessed { host_bytes, mut schedules, mut fallbacks } =
            self.ask(&Request::Assess { program: program.clone(), burst })?
        else {
            return Err(self.confused("assess"));
        };
        // A worker that knows nothing of streams ignores the field.
        schedules.retain(|schedule| schedule.burst == burst);
        fallbacks.retain(|schedule| schedule.burst == burst);
        // Enough to outlast one hang.
        let is_device = self.role() == EngineRole::Device;
        let patience = if is_device { self.timeout.saturating_mul(2) } else { Duration::ZERO };
        match burst {
            _ if !schedules.is_empty() => {
                Ok((host_bytes, Offer::new(schedules, fallbacks, patience)))
            }
            Some(_) => Err(Unsupported.because("the engine cannot stream this workload")),
            None => Err(self.confused("assess")),
        }
    }

    /// The nanoseconds in a tick of its device's timer, if that follows the host's clock.
    pub fn timer_scale(&mut self) -> Result<Option<f64>, MissingCell> {
        crate::calibrate(|amount| self.fence(amount))
    }

    fn fence(&mut self, amount: u32) -> Result<(Nanos, Option<u64>), MissingCell> {
        match self.ask(&Request::Fence { amount })? {
            Reply::Fenced { host_ns, ticks } => Ok((host_ns, ticks)),
            _ => Err(self.confused("fence")),
        }
    }

    /// Replaces the live worker first, if the schedule needs another environment.
    pub(crate) fn open(
        &mut self,
        program: &Program,
        schedule: &Schedule,
        residents: Residents,
        driver: Option<PathBuf>,
    ) -> Result<Opened, MissingCell> {
        if self.live.as_ref().is_none_or(|(_, added)| *added != schedule.environment) {
            let start = Instant::now();
            self.start(&schedule.environment)?;
            self.starting += start.elapsed();
        }
        let has_state = !program.updates().is_empty();
        self.state_bytes = if has_state { program.cost().resident_bytes } else { 0 };
        let program = program.clone();
        let schedule = schedule.clone();
        match self.ask(&Request::Open { program, schedule, residents, driver })? {
            Reply::Opened(opened) => Ok(opened),
            _ => Err(self.confused("open")),
        }
    }

    /// `expected` is how long the calls should take; the timeout comes on top of it.
    pub(crate) fn block<const N: usize>(
        &mut self,
        slots: &Slots,
        exercise: Duration,
        series: [Series; N],
        expected: Duration,
    ) -> Result<[Vec<Call>; N], MissingCell> {
        let patience = self.timeout.saturating_add(expected);
        self.block_within(slots, exercise, series, patience)?.ok_or_else(|| self.hung())
    }

    /// `None`, with the worker ended, if the block takes longer than `patience`.
    pub(crate) fn block_within<const N: usize>(
        &mut self,
        slots: &Slots,
        exercise: Duration,
        asked: [Series; N],
        patience: Duration,
    ) -> Result<Option<[Vec<Call>; N]>, MissingCell> {
        let series = self.run(slots, exercise, &asked, patience)?;
        series.map(|series| series.try_into().map_err(|_| self.confused("block"))).transpose()
    }

    /// As [`Self::block_within`], for any number of series.
    fn run(
        &mut self,
        slots: &Slots,
        exercise: Duration,
        asked: &[Series],
        patience: Duration,
    ) -> Result<Option<Vec<Vec<Call>>>, MissingCell> {
        let request = Request::Block {
            slots: slots.clone(),
            exercise_ns: exercise.into(),
            series: asked.into(),
        };
        let as_asked = |(calls, asked): (&Vec<Call>, &Series)| {
            (asked.least..=asked.most).contains(&calls.len()) && calls.iter().all(|c| c.ns.0 > 0)
        };
        let reply = self.ask_within(&request, patience)?;
        let whole = self.live.as_ref().map_or(Duration::ZERO, |(process, _)| process.round_trip);
        match reply {
            None => Ok(None),
            Some(Reply::Ran { series, outside_ns })
                if series.len() == asked.len() && series.iter().zip(asked).all(as_asked) =>
            {
                let chores =
                    Chores { slots, exercise, series: asked, state_bytes: self.state_bytes };
                self.account = Account::new(&chores, &series, outside_ns, whole);
                Ok(Some(series))
            }
            Some(_) => Err(self.confused("block")),
        }
    }

    /// Of the latest block.
    pub(crate) fn account(&self) -> Account {
        self.account
    }

    /// A block that is run only for its account.
    pub(crate) fn repeat(
        &mut self,
        slots: &Slots,
        asked: &[Series],
        expected: Duration,
    ) -> Result<Account, MissingCell> {
        let patience = self.timeout.saturating_add(expected);
        self.run(slots, Duration::ZERO, asked, patience)?.ok_or_else(|| self.hung())?;
        Ok(self.account)
    }

    pub(crate) fn time_stages(&mut self) -> Result<Vec<overtake_array::StageTime>, MissingCell> {
        match self.ask(&Request::TimeStages)? {
            Reply::StagesTimed { stages } => Ok(stages),
            _ => Err(self.confused("time_stages")),
        }
    }

    pub(crate) fn close(&mut self) -> Result<(), MissingCell> {
        self.ask(&Request::Close).map(drop)
    }

    fn start(&mut self, added: &Environment) -> Result<(), MissingCell> {
        self.stop();
        let mut environment = self.spec.environment.clone();
        environment.extend(added.clone());
        let process = Process::spawn(&self.spec, &environment, self.inherited.clone())
            .map_err(|error| Failed.because(format!("the worker did not start: {error}")))?;
        self.live = Some((process, added.clone()));
        match self.greeting()? {
            Reply::Hello { protocol: protocol::VERSION, identity, startup_ns } => {
                self.identity = *identity;
                self.startup = startup_ns;
                if self.identity.role == Some(EngineRole::Device) && self.identity.device.is_none()
                {
                    self.stop();
                    return Err(Failed.because("the worker's role is `device`, and it names none"));
                }
                Ok(())
            }
            Reply::Hello { protocol, .. } => {
                self.stop();
                Err(Failed.because(format!(
                    "the worker speaks protocol {protocol}, and this bench speaks {}",
                    protocol::VERSION
                )))
            }
            _ => Err(self.confused("start")),
        }
    }

    fn greeting(&mut self) -> Result<Reply, MissingCell> {
        let Some((mut process, added)) = self.live.take() else { return Err(self.hung()) };
        match process.receive(self.timeout).and_then(|reply| reply.ok_or_else(|| self.hung())) {
            Ok(Reply::Error { message }) => Err(Failed.because(message)),
            Ok(Reply::TooLarge { message }) => Err(TooLarge.because(message)),
            Ok(reply) => {
                self.live = Some((process, added));
                Ok(reply)
            }
            Err(missing) if self.spec.kind == EngineKind::Foreign => Err(Failed.because(format!(
                "{missing}; it does not seem to speak the worker protocol, and a plain program is \
                 given with --command"
            ))),
            Err(missing) => Err(missing),
        }
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, MissingCell> {
        self.ask_within(request, self.timeout)?.ok_or_else(|| self.hung())
    }

    fn ask_within(
        &mut self,
        request: &Request,
        patience: Duration,
    ) -> Result<Option<Reply>, MissingCell> {
        if self.live.is_none() {
            self.start(&Environment::new())?;
        }
        self.live.as_mut().map(|(process, _)| process.send(request)).transpose()?;
        self.receive(patience)
    }

    /// After any failure the worker is ended, so that the next cell gets a sound one.
    fn receive(&mut self, patience: Duration) -> Result<Option<Reply>, MissingCell> {
        let Some((mut process, added)) = self.live.take() else { return Ok(None) };
        let reply = match process.receive(patience)? {
            None => return Ok(None),
            Some(Reply::Error { message }) => return Err(Failed.because(message)),
            Some(Reply::TooLarge { message }) => Err(TooLarge.because(message)),
            reply => Ok(reply),
        };
        self.live = Some((process, added));
        reply
    }

    fn hung(&self) -> MissingCell {
        let timeout = Nanos::from(self.timeout);
        Failed.because(format!("the worker hung: no reply within {timeout} (--timeout)"))
    }

    fn confused(&mut self, step: &str) -> MissingCell {
        self.stop();
        Failed.because(format!("the worker broke the protocol in its reply to `{step}`"))
    }
}
