//! What the parent needs to put a point before an engine: the arrays, laid out for workers.

use std::ops::Range;
use std::time::Duration;

use overtake_array::{Array, Point, Port, Program, Schedule, Workload, text};

use crate::check::{Checked, Checker};
use crate::worker::mapped::Mapped;
use crate::worker::protocol::{self, Opened, Residents, Series, Slots};
use crate::worker::{Contender, Crew};
use crate::{Gap, GapKind, Nanos, Refusal, stream};

/// The share of free memory that a point may plan to use.
const MEMORY_SHARE: f64 = 0.9;

/// The share of free memory in which earlier points' residents are kept for the next round.
const KEPT_SHARE: f64 = 0.25;

/// Tells workers which ONNX file the programs were made from, if any.
const MODEL_VARIABLE: &str = "OVERTAKE_MODEL_FILE";

/// A point without its batch, and its residents' shapes and digest.
type Key = (Point, Vec<Vec<usize>>, u64);

pub struct Rig<'a> {
    workload: &'a dyn Workload,
    timeout: Duration,
    /// Read before anything is allocated, so that every point is judged against the same figure.
    free_bytes: u64,
    residents: Mapped,
    /// What `residents` holds, and where.
    kept: Vec<(Key, Range<usize>)>,
    slots: Mapped,
}

/// A program, and where its arrays lie in the rig's files.
pub(crate) struct Staged {
    pub program: Program,
    /// A slot for each call, which holds `burst` batches one after another.
    pub slots: Slots,
    pub burst: usize,
    fresh: Vec<Port>,
    outputs: Vec<Port>,
    residents: Residents,
}

impl<'a> Rig<'a> {
    pub fn new(workload: &'a dyn Workload, timeout: Duration) -> Result<Self, Refusal> {
        let file =
            || Mapped::create().map_err(|e| Refusal(format!("cannot map a file for workers: {e}")));
        let free_bytes = overtake_files::free_bytes();
        Ok(Self {
            workload,
            timeout,
            free_bytes,
            residents: file()?,
            kept: Vec::new(),
            slots: file()?,
        })
    }

    pub fn muster(&self, contender: &Contender) -> Result<Crew, Gap> {
        let (mut contender, model) = (contender.clone(), self.workload.about().model);
        let model = model.map(|path| path.to_string_lossy().into_owned());
        contender.environment.insert(MODEL_VARIABLE.to_owned(), model);
        Crew::muster(
            &contender,
            [self.residents.descriptor(), self.slots.descriptor()],
            self.timeout,
        )
    }

    /// The schedules worth trying, if the host and the device can hold `program` with `slots`
    /// calls' arrays. Allocates nothing.
    pub fn admit(
        &self,
        crew: &mut Crew,
        program: &Program,
        slots: usize,
    ) -> Result<Vec<Schedule>, Gap> {
        self.admit_burst(crew, program, slots, None)
    }

    /// As [`Rig::admit`], where each call may be a `burst` of batches.
    pub(crate) fn admit_burst(
        &self,
        crew: &mut Crew,
        program: &Program,
        slots: usize,
        burst: Option<usize>,
    ) -> Result<Vec<Schedule>, Gap> {
        burst.map_or(Ok(()), |batches| stream::require_within_cap(batches, &program.cost()))?;
        let too_large = |gap: Gap| match gap.kind {
            GapKind::TooLarge => gap.kind.because(format!("{gap}; choose a smaller size")),
            _ => gap,
        };
        let (session, schedules) = crew.assess(program, burst).map_err(too_large)?;
        let cost = program.cost();
        // Beside the slots, one batch is being drawn and the session holds the rest of its burst.
        // The residents exist twice while they are written.
        let exchange =
            ((slots + 1) * burst.unwrap_or(1)) as u64 * (cost.fresh_bytes + cost.output_bytes);
        let residents =
            cost.resident_bytes + cost.resident_bytes.max(self.residents.bytes().len() as u64);
        let needed = session.saturating_add(exchange + residents + Checker::working_bytes(program));
        if needed as f64 > self.free_bytes as f64 * MEMORY_SHARE {
            let (needed, free) = (text::bytes(needed), text::bytes(self.free_bytes));
            let reason = format!("it needs about {needed} of host memory, and {free} is free");
            return Err(too_large(GapKind::TooLarge.because(reason)));
        }
        Ok(schedules)
    }

    /// One untimed call. Its outputs are checked against the reference, in full if `whole`. For a
    /// program with state, `inputs` may hold those of several calls, whose outputs then come in turn.
    pub fn call_once(
        &mut self,
        crew: &mut Crew,
        point: &Point,
        schedule: &Schedule,
        inputs: &[Array],
        whole: bool,
    ) -> Result<(Vec<Array>, Checked), Gap> {
        let staged = self.stage(point)?;
        let batches = inputs.chunks(staged.fresh.len().max(1));
        let count = batches.len().max(1);
        batches
            .chain([inputs])
            .take(count)
            .enumerate()
            .try_for_each(|(nth, batch)| self.fill(&staged, nth, batch))?;
        staged.open(crew, schedule)?;
        let series = Series { least: count, most: count, ..single(0) };
        crew.block(&staged.slots, Duration::ZERO, [series], Duration::ZERO)?;
        crew.close()?;

        let calls: Vec<_> = (0..count).map(|nth| self.batch(&staged, nth)).collect();
        let checker = self.checker(&staged);
        let checked = match &calls[..] {
            [(inputs, outputs)] => {
                let mut random = overtake_array::SplitMix64::new(0);
                let rows = if whole { None } else { checker.sample(outputs, &mut random) };
                checker.judge(inputs, outputs, rows.as_deref())?
            }
            _ => checker.judge_steps(&calls)?,
        };
        let arrays = calls.iter().flat_map(|(_, outputs)| staged.outputs.iter().zip(outputs));
        Ok((
            arrays.map(|(p, bytes)| Array::from_bytes(p.dtype, &p.shape, bytes)).collect(),
            checked,
        ))
    }

    /// Writes the point's residents, unless they are there already.
    pub(crate) fn stage(&mut self, point: &Point) -> Result<Staged, Gap> {
        let program = self.workload.program(point)?;
        let (fresh, outputs, ports) = (program.fresh(), program.outputs(), program.residents());
        let offsets = lay_out(&ports, self.keep_residents(point, &ports)?).0;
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
        Ok(Staged { program, slots, burst, fresh, outputs, residents })
    }

    /// Where the point's residents start.
    fn keep_residents(&mut self, point: &Point, ports: &[Port]) -> Result<usize, Gap> {
        let key = (
            point.clone().without(Point::BATCH).without(Point::UNFUSED),
            ports.iter().map(|p| p.shape.clone()).collect(),
            self.workload.residents_digest(point),
        );
        if let Some((_, place)) = self.kept.iter().find(|(other, _)| *other == key) {
            return Ok(place.start);
        }
        let (bytes, room) = (lay_out(ports, 0).1, (self.free_bytes as f64 * KEPT_SHARE) as usize);
        // Rounds go through the points in order, so the latest is the one needed last.
        while self.kept.last().is_some_and(|(_, place)| place.end + bytes > room) {
            self.kept.pop();
        }
        let start = self.kept.last().map_or(0, |(_, place)| place.end);
        let arrays = self.workload.residents(point)?;
        self.residents.reserve(start + bytes).map_err(no_room)?;
        write(self.residents.bytes_mut(), ports, &lay_out(ports, start).0, &arrays)?;
        self.kept.push((key, start..start + bytes));
        Ok(start)
    }

    /// Puts in the `nth` batch of the slots. Its outputs are poisoned, or an earlier engine's right
    /// answer to the same batch could pass for this one's.
    pub(crate) fn fill(&mut self, staged: &Staged, nth: usize, batch: &[Array]) -> Result<(), Gap> {
        let Slots { stride, inputs, outputs, .. } = &staged.slots;
        self.slots.reserve((nth / staged.burst + 1) * stride).map_err(no_room)?;
        let stride = stride / staged.burst;
        let place = &mut self.slots.bytes_mut()[nth * stride..][..stride];
        protocol::poison(&mut place[outputs[0]..]);
        write(place, &staged.fresh, inputs, batch)
    }

    /// The inputs and outputs of the slots' `nth` batch.
    pub(crate) fn batch(&self, staged: &Staged, nth: usize) -> (Vec<&[u8]>, Vec<&[u8]>) {
        let Slots { stride, inputs, outputs, .. } = &staged.slots;
        let place = &self.slots.bytes()[nth * (stride / staged.burst)..];
        (read(place, &staged.fresh, inputs), read(place, &staged.outputs, outputs))
    }

    pub(crate) fn checker<'b>(&'b self, staged: &'b Staged) -> Checker<'b> {
        let ports = staged.program.residents();
        Checker::new(
            &staged.program,
            read(self.residents.bytes(), &ports, &staged.residents.offsets),
        )
    }
}

impl Staged {
    /// The batches that these slots hold.
    pub fn batches(&self, slots: Range<usize>) -> Range<usize> {
        slots.start * self.burst..slots.end * self.burst
    }

    pub fn open(&self, crew: &mut Crew, schedule: &Schedule) -> Result<Opened, Gap> {
        crew.open(&self.program, schedule, self.residents.clone())
    }
}

/// Exactly one call, on this slot.
pub(crate) fn single(slot: usize) -> Series {
    Series { first: slot, least: 1, most: 1, limit_ns: Nanos(0), profiled: false }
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

fn write(file: &mut [u8], ports: &[Port], offsets: &[usize], arrays: &[Array]) -> Result<(), Gap> {
    for (index, (port, &offset)) in ports.iter().zip(offsets).enumerate() {
        let fits = |array: &&Array| array.dtype() == port.dtype && array.shape() == port.shape;
        let array = arrays.get(index).filter(fits).ok_or_else(|| {
            let Port { name, dtype, shape, .. } = port;
            GapKind::Refused.because(format!("the workload gave no {dtype}{shape:?} for {name}"))
        })?;
        file[offset..][..port.bytes()].copy_from_slice(array.bytes());
    }
    Ok(())
}

fn no_room(error: std::io::Error) -> Gap {
    GapKind::TooLarge.because(format!("its arrays cannot be mapped: {error}"))
}
