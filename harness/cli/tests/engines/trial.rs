//! Puts a program before an engine, in this process or in a worker, and checks the answer.

use std::collections::HashSet;
use std::time::Duration;

use overtake_array::{
    About, Array, HostMemory, Point, Port, Program, Schedule, SplitMix64, Workload, WorkloadError,
};
use overtake_device::Settings;
use overtake_measure::SharedArrays;
use overtake_measure::worker::EngineSpec;
use overtake_opencl::{LaunchPlan, OpenCl};
use overtake_testing::{agree, random_arrays};

use crate::support::{Tested, device};

pub fn opencl(host_memory: HostMemory) -> Tested<OpenCl> {
    Ok(OpenCl::new(device()?.index, host_memory)?)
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

/// Checks the answer, and returns the words for the stages that the facts call for. A driver whose
/// kernels allow smaller groups than its device, as Rusticl's do, runs those for such groups.
pub fn planned_and_agreed(
    engine: &mut OpenCl,
    program: &Program,
    schedule: &Schedule,
) -> Tested<Vec<String>> {
    let (_, mut ran) = agree(engine, program, schedule)?;
    ran.retain(|words| !words.starts_with("wave of "));
    let mut facts = engine.facts_mut().clone();
    let mut plans = Vec::new();
    while facts.group_limit > 0 && plans.last() != Some(&ran) {
        let mut words = LaunchPlan::new(program, &facts, &schedule.into())?.templates;
        let mut seen = HashSet::new();
        words.retain(|stage| seen.insert(stage.clone()));
        plans.push(words);
        facts.group_limit /= 2;
    }
    assert_eq!(plans.last(), Some(&ran));
    Ok(plans.swap_remove(0))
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
