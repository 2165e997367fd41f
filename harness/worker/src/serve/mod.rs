//! The worker's end: opens sessions and times calls, and decides nothing.

#[cfg(test)]
mod tests;

use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use overtake_array::{Engine, EngineError, Program, Session};

use crate::Nanos;
use crate::mapped::Mapped;
use crate::protocol::{self, Call, Opened, Reply, Request, Residents, Series, Slots};

/// Speaks the worker protocol for the engine that `start` makes. The time that `start` takes counts as
/// setup. When standard input closes, the process ends at once.
pub fn serve(start: impl FnOnce() -> Result<Box<dyn Engine>, EngineError>) -> io::Result<()> {
    let (requests, incoming) = mpsc::channel();
    // Read on another thread, so that the parent's death ends even a worker stuck in a driver.
    std::thread::spawn(move || {
        for line in io::stdin().lock().lines().map_while(Result::ok) {
            let _ = requests.send(line);
        }
        #[allow(unsafe_code)]
        // SAFETY: `_exit` runs no handlers, which a stuck driver could block.
        unsafe {
            libc::_exit(0)
        }
    });
    let (engine, startup_ns) = timed(start);
    let mut worker = match engine {
        Ok(engine) => Worker { open: None, slots: None, engine },
        Err(error) => return send(&refusal(error)),
    };
    send(&Reply::Hello {
        protocol: protocol::VERSION,
        identity: worker.engine.identity().into(),
        startup_ns,
    })?;
    for line in incoming {
        let received = Instant::now();
        let request = serde_json::from_str(&line).map_err(|e| failure(format!("bad request: {e}")));
        send(
            &request.and_then(|request| worker.answer(request, received)).unwrap_or_else(refusal),
        )?;
    }
    Ok(())
}

struct Worker {
    open: Option<Open>,
    slots: Option<Window>,
    engine: Box<dyn Engine>,
}

/// The slots that the latest block used. The rest of their file holds other points' batches.
struct Window {
    path: String,
    bytes: Range<usize>,
    map: MmapMut,
}

struct Open {
    session: Box<dyn Session>,
    program: Program,
    residents: Residents,
}

impl Worker {
    /// `received` is from before the request was decoded, which for an audit's can take longer than its calls.
    fn answer(&mut self, request: Request, received: Instant) -> Result<Reply, EngineError> {
        Ok(match request {
            Request::Assess { program, burst } => Reply::Assessed {
                host_bytes: self.engine.host_bytes(&program)?,
                schedules: match burst {
                    Some(batches) => self.engine.burst_schedules(&program, batches),
                    None => self.engine.schedules(&program),
                },
                fallbacks: self.engine.fallbacks(&program, burst),
            },
            Request::Fence { amount } => {
                let (ticks, host_ns) = timed(|| self.engine.fenced_work(amount));
                Reply::Fenced { host_ns, ticks: ticks? }
            }
            Request::Open { program, schedule, residents, driver } => {
                self.open = None;
                driver.into_iter().for_each(|folder| self.engine.take_driver(folder));
                let (session, open_ns) = with_residents(&program, &residents, |arrays| {
                    timed(|| self.engine.open(&program, arrays, &schedule))
                })?;
                let setup = self
                    .open
                    .insert(Open { session: session?, program, residents })
                    .session
                    .setup();
                Reply::Opened(Opened {
                    open_ns,
                    compile_ns: setup.compile.into(),
                    compile_reused_ns: setup.compile_reused.into(),
                    stages: setup.stages,
                    method: setup.method,
                    device_bytes: setup.device_bytes,
                    streamed_bytes: setup.streamed_bytes,
                })
            }
            Request::Block { slots, exercise_ns, series } => {
                let series = self.block(&slots, exercise_ns.into(), &series)?;
                let whole = Nanos::from(received.elapsed());
                let inside = series.iter().flatten().fold(Nanos(0), |sum, call| sum + call.ns);
                Reply::Ran { series, outside_ns: Some(whole - inside) }
            }
            Request::TimeStages => {
                let open = self.open.as_mut().ok_or_else(|| failure("no session is open"))?;
                Reply::StagesTimed { stages: open.session.time_stages()? }
            }
            Request::Close => {
                self.open = None;
                Reply::Closed
            }
        })
    }

    fn block(
        &mut self,
        slots: &Slots,
        exercise: Duration,
        series: &[Series],
    ) -> Result<Vec<Vec<Call>>, EngineError> {
        let open = self.open.as_mut().ok_or_else(|| failure("no session is open"))?;
        let first = series.iter().map(|series| series.first).min().unwrap_or(0);
        let end = series.iter().map(|series| series.first + series.most).max().unwrap_or(0);
        let bytes = first * slots.stride..end * slots.stride;
        let window = match self.slots.take() {
            Some(mapped)
                if mapped.path == slots.path
                    && mapped.bytes.start <= bytes.start
                    && bytes.end <= mapped.bytes.end =>
            {
                mapped
            }
            _ => {
                let map = Mapped::part_mut(&slots.path, bytes.clone()).map_err(failure)?;
                Window { path: slots.path.clone(), bytes, map }
            }
        };
        let window = self.slots.insert(window);
        if !exercise.is_zero() {
            // The first turn may compile something, so it does not count.
            open.session.exercise()?;
            let start = Instant::now();
            while start.elapsed() < exercise {
                open.session.exercise()?;
            }
        }
        let run = |series: &Series| {
            let start = series.first * slots.stride - window.bytes.start;
            open.run(series, slots, &mut window.map[start..])
        };
        series.iter().map(run).collect()
    }
}

impl Open {
    /// `file` starts at the series' first slot.
    fn run(
        &mut self,
        series: &Series,
        slots: &Slots,
        file: &mut [u8],
    ) -> Result<Vec<Call>, EngineError> {
        if !self.program.updates().is_empty() {
            with_residents(&self.program, &self.residents, |arrays| self.session.reset(arrays))??;
        }
        let mut calls = Vec::with_capacity(series.most);
        let mut spent = Nanos(0);
        for slot in file.chunks_mut(slots.stride).take(series.most) {
            if calls.len() >= series.least && spent >= series.limit_ns {
                break;
            }
            let call = call(&mut *self.session, slots, slot, series)?;
            spent = spent + call.ns;
            calls.push(call);
        }
        Ok(calls)
    }
}

/// The clock runs from "the inputs are in the engine's buffers" to "the outputs are".
fn call(
    session: &mut dyn Session,
    slots: &Slots,
    slot: &mut [u8],
    series: &Series,
) -> Result<Call, EngineError> {
    (0..slots.outputs.len()).for_each(|index| protocol::poison(session.output(index)));
    for (index, &offset) in slots.inputs.iter().enumerate() {
        let input = session.input(index);
        input.copy_from_slice(&slot[offset..][..input.len()]);
    }
    session.poison(protocol::POISON)?;
    session.write_inputs()?;
    let (readings, ns) = timed(|| match (series.profiled, series.split) {
        (true, _) => session.profiled_call().map(|ticks| (ticks, None)),
        (_, true) => session.split_call().map(|split| (None, split)),
        _ => session.call().map(|()| (None, None)),
    });
    let (ticks, split) = readings?;
    session.read_outputs()?;
    for (index, &offset) in slots.outputs.iter().enumerate() {
        let output = session.output(index);
        slot[offset..][..output.len()].copy_from_slice(output);
    }
    Ok(Call { ns, ticks, split })
}

/// The file is unmapped again afterwards, so that it does not count towards this process's memory.
fn with_residents<T>(
    program: &Program,
    residents: &Residents,
    work: impl FnOnce(&[&[u8]]) -> T,
) -> Result<T, EngineError> {
    let ports = program.residents().into_iter().zip(&residents.offsets);
    let places: Vec<_> = ports.map(|(port, &at)| at..at + port.bytes()).collect();
    let start = places.iter().map(|place| place.start).min().unwrap_or(0);
    let end = places.iter().map(|place| place.end).max().unwrap_or(0);
    let mapped = Mapped::part(&residents.path, start..end).map_err(failure)?;
    let arrays: Vec<&[u8]> =
        places.iter().map(|at| &mapped[at.start - start..at.end - start]).collect();
    Ok(work(&arrays))
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Nanos) {
    let start = Instant::now();
    let result = work();
    (result, start.elapsed().into())
}

fn failure(error: impl std::fmt::Display) -> EngineError {
    EngineError::Failed(error.to_string())
}

fn refusal(error: EngineError) -> Reply {
    match error {
        EngineError::TooLarge(message) => Reply::TooLarge { message },
        other => Reply::Error { message: other.to_string() },
    }
}

fn send(reply: &Reply) -> io::Result<()> {
    // The leading newline ends whatever a driver may have printed.
    let mut out = io::stdout().lock();
    out.write_all(format!("\n{}\n", serde_json::to_string(reply)?).as_bytes())?;
    out.flush()
}
