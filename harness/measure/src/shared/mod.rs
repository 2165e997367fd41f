//! What the parent needs to put a point before an engine: the arrays, laid out for workers.

mod profile;
mod untimed;

use std::cell::{Cell, OnceCell};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::Duration;

use overtake_array::{About, Array, Driver, Point, Port, Program, Schedule, Workload, text};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::check::{Answers, Checker, Slot};
use crate::fresh::Feed;
use crate::worker::{EngineKind, EngineSpec, WorkerHandle};
use crate::{MissingCell, MissingKind, Offer, Refusal, stream};
use overtake_worker::mapped::Mapped;
use overtake_worker::protocol::{self, Opened, Residents, Series, Slots};

/// The share of free memory that a point may plan to use.
const MEMORY_SHARE: f64 = 0.9;

/// The share of free memory in which earlier points' residents are kept for the next round.
const KEPT_SHARE: f64 = 0.25;

/// The share of free memory in which several points' batches are kept, for the round's other engines.
const BATCHES_SHARE: f64 = 0.1;

/// Copying fewer bytes takes less time than handing them to another thread.
const BYTES_PER_TASK: usize = 1 << 19;

/// Tells workers which ONNX file the programs were made from, if any.
const MODEL_VARIABLE: &str = "OVERTAKE_MODEL_FILE";

/// A point without its batch, and its residents' shapes and digest.
type Key = (Point, Vec<Vec<usize>>, u64);

pub struct SharedArrays<'a> {
    workload: &'a dyn Workload,
    timeout: Duration,
    /// Read before anything is allocated, so that every point is judged against the same figure.
    free_bytes: u64,
    residents: Mapped,
    /// Where the residents that all points share end, once they are written. They come first.
    common_end: Option<usize>,
    /// What `residents` holds beyond those, and where.
    kept: Vec<(Key, Range<usize>)>,
    slots: Mapped,
    /// The end of the slots that are in use, and the memory that the reference's answers to them may take.
    slots_end: usize,
    answers_bytes: u64,
    /// For the files of commands, once there is one.
    scratch: OnceCell<TempDir>,
    /// Whether each point gets a driver there.
    has_drivers: Cell<bool>,
}

/// The shared files, for checks to read on any thread.
#[derive(Clone, Copy)]
pub(crate) struct Contents<'a> {
    residents: &'a [u8],
    slots: &'a [u8],
}

/// A program, and where its arrays lie in the shared files.
pub(crate) struct Staged {
    pub point: Point,
    pub program: Program,
    /// A slot for each call, which holds `burst` batches one after another.
    pub slots: Slots,
    pub burst: usize,
    /// The number in the file of its first slot. Its other methods count from there.
    base: usize,
    /// How many of its slots hold inputs.
    pub filled: usize,
    answers: Answers,
    fresh: Vec<Port>,
    outputs: Vec<Port>,
    residents: Residents,
    driver: Option<PathBuf>,
}

impl<'a> SharedArrays<'a> {
    pub fn new(workload: &'a dyn Workload, timeout: Duration) -> Result<Self, Refusal> {
        let file =
            || Mapped::create().map_err(|e| Refusal(format!("cannot map a file for workers: {e}")));
        let free_bytes = overtake_files::free_bytes();
        Ok(Self {
            workload,
            timeout,
            free_bytes,
            residents: file()?,
            common_end: None,
            kept: Vec::new(),
            slots: file()?,
            slots_end: 0,
            answers_bytes: 0,
            scratch: OnceCell::new(),
            has_drivers: Cell::new(false),
        })
    }

    pub fn spawn(&self, spec: &EngineSpec) -> Result<WorkerHandle, MissingCell> {
        let mut spec = spec.clone();
        let About { model, source, function, .. } = self.workload.about();
        let runs_command = matches!(spec.kind, EngineKind::Command | EngineKind::Tool);
        let scratch = runs_command.then(|| self.scratch()).transpose()?;
        self.has_drivers.set(self.has_drivers.get() || spec.kind == EngineKind::Tool);
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let variables = [
            (MODEL_VARIABLE, model.as_deref().map(text)),
            (protocol::SOURCE_VARIABLE, source.or(model).as_deref().map(text)),
            (protocol::FUNCTION_VARIABLE, function),
            (protocol::SCRATCH_VARIABLE, scratch.map(text)),
        ];
        spec.environment.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        WorkerHandle::spawn(
            &spec,
            vec![self.residents.descriptor(), self.slots.descriptor()],
            self.timeout,
        )
    }

    fn scratch(&self) -> Result<&Path, MissingCell> {
        if let Some(folder) = self.scratch.get() {
            return Ok(folder.path());
        }
        let folder = TempDir::with_prefix("overtake-").map_err(no_folder)?;
        Ok(self.scratch.get_or_init(|| folder).path())
    }

    /// Writes the point's driver, unless it is there already.
    fn driver(&self, point: &Point) -> Result<PathBuf, MissingCell> {
        let folder = self.scratch()?.join(text::slug(&format!("driver {point}")));
        if !folder.join(Driver::PROGRAM).exists() {
            std::fs::create_dir_all(&folder).map_err(no_folder)?;
            self.workload.write_driver(point, &folder)?;
        }
        Ok(folder)
    }

    /// The schedules worth trying, if the host and the device can hold `program` with `slots`
    /// calls' arrays. Allocates nothing.
    pub fn admit(
        &self,
        worker: &mut WorkerHandle,
        program: &Program,
        slots: usize,
    ) -> Result<Offer, MissingCell> {
        self.admit_burst(worker, program, slots, None)
    }

    /// As [`SharedArrays::admit`], where each call may be a `burst` of batches.
    pub(crate) fn admit_burst(
        &self,
        worker: &mut WorkerHandle,
        program: &Program,
        slots: usize,
        burst: Option<usize>,
    ) -> Result<Offer, MissingCell> {
        burst.map_or(Ok(()), |batches| stream::require_within_cap(batches, &program.cost()))?;
        let too_large = |missing: MissingCell| match missing.kind {
            MissingKind::TooLarge => {
                missing.kind.because(format!("{missing}; choose a smaller size"))
            }
            _ => missing,
        };
        let (session, offer) = worker.assess(program, burst).map_err(too_large)?;
        let cost = program.cost();
        // Beside the slots, one batch is being drawn and the session holds the rest of its burst.
        let exchange =
            ((slots + 1) * burst.unwrap_or(1)) as u64 * (cost.fresh_bytes + cost.output_bytes);
        // Each resident exists twice while it is written, which is before any session opens.
        let largest = program.residents().iter().map(Port::bytes).max().unwrap_or(0) as u64;
        let residents = largest + cost.resident_bytes.max(self.residents.bytes().len() as u64);
        let needed = session.saturating_add(exchange + residents + Checker::working_bytes(program));
        if needed as f64 > self.free_bytes as f64 * MEMORY_SHARE {
            let needed = text::bytes(needed);
            let free = text::bytes(self.free_bytes);
            let reason = format!("it needs about {needed} of host memory, and {free} is free");
            return Err(too_large(MissingKind::TooLarge.because(reason)));
        }
        Ok(offer)
    }

    /// Gives up every point's slots, for others to use.
    pub(crate) fn clear_slots(&mut self) {
        self.slots_end = 0;
        self.answers_bytes = 0;
    }

    /// Whether [`Self::draw`] could add this point, and leave those before it where they are.
    pub(crate) fn has_room(&self, point: &Point, slots: usize) -> Result<bool, MissingCell> {
        let program = self.workload.program(point)?;
        let ports = program.residents().split_off(self.workload.common_residents());
        let key = self.key(point, &ports);
        let is_kept = self.kept.iter().any(|(other, _)| *other == key);
        let bytes = (self.slots_end + slots * slot_bytes(point, &program)) as u64;
        let bytes = bytes + self.answers_bytes + answers_bytes(point, &program, slots);
        Ok((is_kept || !self.must_evict_for(&ports))
            && bytes as f64 <= self.free_bytes as f64 * BATCHES_SHARE)
    }

    /// Stages a point after those in use, and fills up to `slots` for as long as the feed that `open`
    /// gives has fresh batches.
    pub(crate) fn draw<'f>(
        &mut self,
        point: &Point,
        slots: usize,
        open: impl FnOnce(&[Port]) -> Feed<'f>,
    ) -> Result<Staged, MissingCell> {
        let mut staged = self.stage(point)?;
        self.reserve_slots(&staged, slots)?;
        let room = answers_bytes(point, &staged.program, slots)
            .min((self.free_bytes as f64 * BATCHES_SHARE) as u64);
        self.answers_bytes += room;
        staged.answers = Answers::with_room(room as usize);
        let mut feed = open(&staged.fresh);
        for nth in staged.batches(0..slots) {
            let Some(batch) = feed.next() else { break };
            self.write_inputs(&staged, nth, batch)?;
            staged.filled = (nth + 1) / staged.burst;
        }
        Ok(staged)
    }

    /// Poisons the outputs of the first `slots`, or an earlier engine's right answer to the same batch
    /// could pass for the next one's.
    pub(crate) fn poison(&mut self, staged: &Staged, slots: usize) {
        let Slots { stride, outputs, .. } = &staged.slots;
        let all = &mut self.slots.bytes_mut()[staged.base * stride..][..slots * stride];
        let batch_bytes = stride / staged.burst;
        let batches =
            all.par_chunks_mut(batch_bytes).with_min_len(BYTES_PER_TASK / batch_bytes + 1);
        batches.for_each(|batch| protocol::poison(&mut batch[outputs[0]..]));
    }

    pub(crate) fn contents(&self) -> Contents<'_> {
        Contents { residents: self.residents.bytes(), slots: self.slots.bytes() }
    }

    /// Writes the point's residents, unless they are there already.
    fn stage(&mut self, point: &Point) -> Result<Staged, MissingCell> {
        self.stage_program(point, self.workload.program(point)?)
    }

    /// `program` has the residents of the point's own.
    fn stage_program(&mut self, point: &Point, program: Program) -> Result<Staged, MissingCell> {
        let fresh = program.fresh();
        let outputs = program.outputs();
        let offsets = self.keep_residents(point, &program.residents())?;
        let (input_offsets, end) = lay_out(&fresh, 0);
        let (output_offsets, stride) = lay_out(&outputs, end);
        let burst = stream::burst(point).unwrap_or(1);
        let repeated = |offsets: Vec<usize>| {
            (0..burst).flat_map(|nth| offsets.iter().map(move |at| nth * stride + at)).collect()
        };
        let slots = Slots {
            path: self.slots.path(),
            stride: burst * stride,
            inputs: repeated(input_offsets),
            outputs: repeated(output_offsets),
        };
        let residents = Residents { path: self.residents.path(), offsets };
        let base = self.slots_end.div_ceil(slots.stride);
        let answers = Answers::default();
        Ok(Staged {
            point: point.clone(),
            program,
            slots,
            burst,
            base,
            filled: 0,
            answers,
            fresh,
            outputs,
            residents,
            driver: self.has_drivers.get().then(|| self.driver(point)).transpose()?,
        })
    }

    /// Where each of the point's residents starts.
    fn keep_residents(&mut self, point: &Point, ports: &[Port]) -> Result<Vec<usize>, MissingCell> {
        let (common, others) = ports.split_at(self.workload.common_residents());
        let (mut offsets, common_end) = lay_out(common, 0);
        let key = self.key(point, others);
        if let Some((_, place)) = self.kept.iter().find(|(other, _)| *other == key) {
            offsets.extend(lay_out(others, place.start).0);
            return Ok(offsets);
        }
        // Rounds go through the points in order, so the latest is the one needed last.
        while self.must_evict_for(others) {
            self.kept.pop();
        }
        let start = self.kept.last().map_or(common_end, |(_, place)| place.end);
        let (later, end) = lay_out(others, start);
        offsets.extend(later);
        let first = if self.common_end.is_some() { common.len() } else { 0 };
        let mut arrays = self.workload.residents_from(point, first)?.into_iter();
        self.residents.reserve(end).map_err(no_room)?;
        for (port, &offset) in ports.iter().zip(&offsets).skip(first) {
            write(&mut self.residents.bytes_mut()[offset..], port, arrays.next().as_ref())?;
        }
        self.common_end = Some(common_end);
        self.kept.push((key, start..end));
        Ok(offsets)
    }

    fn key(&self, point: &Point, residents: &[Port]) -> Key {
        (
            point.clone().without(Point::BATCH).without(Point::UNFUSED).without(Point::DENSE_FORM),
            residents.iter().map(|port| port.shape.clone()).collect(),
            self.workload.residents_digest(point),
        )
    }

    fn must_evict_for(&self, residents: &[Port]) -> bool {
        let room = self.common_end.unwrap_or(0) + (self.free_bytes as f64 * KEPT_SHARE) as usize;
        self.kept.last().is_some_and(|(_, place)| place.end + lay_out(residents, 0).1 > room)
    }

    /// The file grows by doubling, since mapping it anew loses its page tables. Pages that nothing has
    /// touched take no memory.
    fn reserve_slots(&mut self, staged: &Staged, slots: usize) -> Result<(), MissingCell> {
        self.slots_end = (staged.base + slots) * staged.slots.stride;
        self.slots.reserve(self.slots_end.next_power_of_two()).map_err(no_room)
    }

    fn write_inputs(
        &mut self,
        staged: &Staged,
        nth: usize,
        batch: &[Array],
    ) -> Result<(), MissingCell> {
        let place = &mut self.slots.bytes_mut()[staged.batch_start(nth)..];
        let mut ports = staged.fresh.iter().zip(&staged.slots.inputs).enumerate();
        ports.try_for_each(|(nth, (port, &at))| write(&mut place[at..], port, batch.get(nth)))
    }
}

impl<'a> Contents<'a> {
    /// The inputs and outputs of a point's `nth` batch.
    pub fn batch(self, staged: &Staged, nth: usize) -> Slot<'a> {
        let Slots { inputs, outputs, .. } = &staged.slots;
        let place = &self.slots[staged.batch_start(nth)..];
        (read(place, &staged.fresh, inputs), read(place, &staged.outputs, outputs))
    }

    pub fn checker(self, staged: &'a Staged) -> Checker<'a> {
        Checker::new(&staged.program, self.residents(staged)).remembering(&staged.answers)
    }

    fn residents(self, staged: &Staged) -> Vec<&'a [u8]> {
        read(self.residents, &staged.program.residents(), &staged.residents.offsets)
    }
}

impl Staged {
    /// The batches that these slots hold.
    pub fn batches(&self, slots: Range<usize>) -> Range<usize> {
        slots.start * self.burst..slots.end * self.burst
    }

    /// Plain calls from this slot on: at least the first number of `calls`, and more for as long as
    /// `limit` of call time.
    pub fn series(&self, slot: usize, calls: RangeInclusive<usize>, limit: Duration) -> Series {
        let most = *calls.end();
        let least = most.min(*calls.start());
        Series { first: self.base + slot, least, most, limit_ns: limit.into(), ..Series::default() }
    }

    /// The batches that the first `calls` of a series took.
    pub fn batches_of(&self, series: &Series, calls: usize) -> Range<usize> {
        let first = series.first - self.base;
        self.batches(first..first + calls)
    }

    fn batch_start(&self, nth: usize) -> usize {
        (self.base * self.burst + nth) * (self.slots.stride / self.burst)
    }

    pub fn open(
        &self,
        worker: &mut WorkerHandle,
        schedule: &Schedule,
    ) -> Result<Opened, MissingCell> {
        worker.open(&self.program, schedule, self.residents.clone(), self.driver.clone())
    }
}

/// What one call's inputs and outputs take.
pub(crate) fn slot_bytes(point: &Point, program: &Program) -> usize {
    let batch = lay_out(&[program.fresh(), program.outputs()].concat(), 0).1;
    batch.saturating_mul(stream::burst(point).unwrap_or(1))
}

/// What the reference's answers to so many calls take.
fn answers_bytes(point: &Point, program: &Program, calls: usize) -> u64 {
    Answers::room_for(program).saturating_mul((calls * stream::burst(point).unwrap_or(1)) as u64)
}

/// Each array's offset, on a cache line, and the end of the last.
fn lay_out(ports: &[Port], start: usize) -> (Vec<usize>, usize) {
    let mut end = start;
    let offsets = ports.iter().map(|port| {
        let offset = end;
        end += port.bytes().next_multiple_of(64);
        offset
    });
    (offsets.collect(), end)
}

fn read<'a>(file: &'a [u8], ports: &[Port], offsets: &[usize]) -> Vec<&'a [u8]> {
    ports.iter().zip(offsets).map(|(port, &offset)| &file[offset..][..port.bytes()]).collect()
}

/// Copies what the workload gave for a port to the start of `place`.
fn write(place: &mut [u8], port: &Port, array: Option<&Array>) -> Result<(), MissingCell> {
    let Port { name, dtype, shape, .. } = port;
    let array = array
        .filter(|array| array.dtype() == *dtype && array.shape() == shape)
        .ok_or_else(|| {
            MissingKind::Refused
                .because(format!("the workload gave no {dtype}{shape:?} for {name}"))
        })?;
    let pieces = place[..port.bytes()].par_chunks_mut(BYTES_PER_TASK);
    pieces
        .zip(array.bytes().par_chunks(BYTES_PER_TASK))
        .for_each(|(to, from)| to.copy_from_slice(from));
    Ok(())
}

fn no_folder(error: std::io::Error) -> MissingCell {
    MissingKind::Refused.because(format!("cannot make a temporary folder: {error}"))
}

fn no_room(error: std::io::Error) -> MissingCell {
    MissingKind::TooLarge.because(format!("its arrays cannot be mapped: {error}"))
}
