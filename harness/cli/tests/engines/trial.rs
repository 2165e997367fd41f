//! Puts a program before an engine, in this process or in a worker, and checks the answer.

use std::time::Duration;

use overtake_array::{
    About, Array, DType, DeviceKind, Engine, HostMemory, Point, Port, Program, Schedule, Session,
    SplitMix64, Workload, WorkloadError,
};
use overtake_device::Settings;
use overtake_measure::check::{Checked, Checker};
use overtake_measure::worker::EngineSpec;
use overtake_measure::{MissingCell, MissingKind, SharedArrays};
use overtake_opencl::OpenCl;

use crate::support::Tested;

/// The first GPU, or else the first device.
pub fn opencl(host_memory: HostMemory) -> Tested<OpenCl> {
    let devices = overtake_opencl::devices()?;
    let index = devices.iter().position(|device| device.kind == DeviceKind::Gpu).unwrap_or(0);
    Ok(OpenCl::new(index, host_memory)?)
}

/// The same device, given the kernels of a card with this many compute units.
pub fn as_card(compute_units: usize) -> Tested<OpenCl> {
    let mut engine = opencl(HostMemory::Pageable)?;
    let facts = engine.facts_mut();
    facts.local_bytes = 32 << 10;
    facts.vector_width = 1;
    facts.compute_units = compute_units;
    facts.group_width = 32;
    facts.item_registers = 128;
    facts.unified_memory = false;
    facts.matrix_instruction = false;
    Ok(engine)
}

/// Floats in ±2, integers in ±9, and packed weights over all their range.
pub fn random_arrays(ports: &[Port], random: &mut SplitMix64) -> Vec<Array> {
    let filled = |port: &Port| {
        let mut array = port.zeros();
        let dtype = port.dtype;
        let count = port.shape.iter().product();
        let bytes = array.bytes_mut();
        for at in 0..count {
            let number = match dtype {
                DType::Int => random.below(19) as f64 - 9.0,
                DType::Int8 | DType::Int4 | DType::Ternary => {
                    dtype.largest() * (2.2 * random.uniform() - 1.1)
                }
                DType::Double => 4.0 * random.uniform() - 2.0,
                _ => (4.0 * random.uniform() as f32 - 2.0).into(),
            };
            dtype.write(bytes, at, number);
        }
        array
    };
    ports.iter().map(filled).collect()
}

pub fn bytes(arrays: &[Array]) -> Vec<&[u8]> {
    arrays.iter().map(Array::bytes).collect()
}

/// One call, with every output first filled with NaN.
pub fn call(session: &mut dyn Session, program: &Program, inputs: &[Array]) -> Tested<Vec<Array>> {
    for (index, input) in inputs.iter().enumerate() {
        session.input(index).copy_from_slice(input.bytes());
    }
    let ports = program.outputs();
    (0..ports.len()).for_each(|index| session.output(index).fill(0xff));
    session.poison([0xff; 4])?;
    session.call()?;
    let read = |(index, port): (usize, &Port)| {
        Array::from_bytes(port.dtype, &port.shape, session.output(index))
    };
    Ok(ports.iter().enumerate().map(read).collect())
}

/// Checks two calls, and a third after a reset. Returns what was checked, and the stages' words.
pub fn agree(
    engine: &mut dyn Engine,
    program: &Program,
    schedule: &Schedule,
) -> Tested<(Checked, Vec<String>)> {
    let mut random = SplitMix64::new(7);
    let first = random_arrays(&program.residents(), &mut random);
    let mut session = engine.open(program, &bytes(&first), schedule)?;
    let checker = Checker::new(program, bytes(&first));
    let mut checked = Checked::default();
    for calls in if program.updates().is_empty() { &[2][..] } else { &[2, 1] } {
        if checked.calls > 0 {
            session.reset(&bytes(&first))?;
        }
        let mut made = Vec::new();
        for _ in 0..*calls {
            let inputs = random_arrays(&program.fresh(), &mut random);
            let outputs = call(&mut *session, program, &inputs)?;
            made.push((inputs, outputs));
        }
        let slots: Vec<_> = made.iter().map(|(given, got)| (bytes(given), bytes(got))).collect();
        checked += checker.judge(&slots)?;
    }
    Ok((checked, session.setup().stages))
}

/// What the check let pass among many programs, other than by their bounds.
#[derive(Debug, Default)]
pub struct Excuses {
    checked: Checked,
    runs: u32,
    unverifiable: u32,
}

impl Excuses {
    /// As [`agree`], but a program that its precision cannot check is only counted.
    pub fn agree(
        &mut self,
        engine: &mut dyn Engine,
        program: &Program,
        schedule: &Schedule,
    ) -> Tested<Vec<String>> {
        self.runs += 1;
        match agree(engine, program, schedule) {
            Ok((checked, stages)) => {
                self.checked += checked;
                Ok(stages)
            }
            Err(e)
                if e.downcast_ref().is_some_and(|missing: &MissingCell| {
                    missing.kind == MissingKind::Unverifiable
                }) =>
            {
                self.unverifiable += 1;
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// At most one call in 50 needed trials of rounding, and one run in 50 could not be checked.
    #[track_caller]
    pub fn assert_rare(&self) {
        println!("{self:?}");
        assert!(self.checked.widened * 50 <= self.checked.calls, "{self:?}");
        assert!(self.unverifiable * 50 <= self.runs, "{self:?}");
    }
}

/// A list of programs as a workload, with a flag for the index.
struct Listed<'a>(&'a [Program]);

impl Workload for Listed<'_> {
    fn about(&self) -> About {
        About::new("listed", 1, "", "", Vec::new())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        Ok(self.0[point.get("index").unwrap_or(0) as usize].clone())
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        Ok(random_arrays(&self.program(point)?.residents(), &mut SplitMix64::new(3)))
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        let ports = self.program(point).map(|program| program.fresh()).unwrap_or_default();
        inputs.clone_from_slice(&random_arrays(&ports, random));
    }
}

/// Checks one call of each program, through the worker protocol.
pub fn agree_in_worker(spec: &EngineSpec, programs: &[Program]) -> Tested {
    agree_in_worker_under(spec, programs, &Schedule::default())
}

pub fn agree_in_worker_under(
    spec: &EngineSpec,
    programs: &[Program],
    schedule: &Schedule,
) -> Tested {
    let workload = Listed(programs);
    let mut shared = SharedArrays::new(&workload, Duration::from_secs(600))?;
    let mut worker = shared.spawn(spec)?;
    for (index, program) in (0..).zip(programs) {
        let point = Point::default().with("index", index);
        let mut inputs: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
        workload.draw(&point, &mut SplitMix64::new(index), &mut inputs);
        shared
            .call_once(&mut worker, &point, schedule, &inputs)
            .map_err(|missing| format!("program {index}: {missing}"))?;
    }
    Ok(())
}

/// A workload's program and residents at these sizes.
pub fn workload(name: &str, sizes: &[(&str, u64)]) -> Tested<(Program, Vec<Array>)> {
    let found =
        overtake_workloads::all().into_iter().find(|workload| workload.about().name == name);
    let workload = found.ok_or("no such workload")?;
    let point = sizes.iter().copied().collect();
    Ok((workload.program(&point)?, workload.residents(&point)?))
}

/// Settings with this tile for a product of these sizes.
pub fn tiled(sizes: [usize; 4], tile: [usize; 6]) -> Schedule {
    Settings { tiles: [(sizes.into(), tile.into())].into(), ..Settings::default() }.schedule()
}
