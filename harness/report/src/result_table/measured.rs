//! From a measured run's summary to its result table.

use overtake_array::{DeviceKind, HostMemory, Point};
use overtake_measure::analysis::{Cell, Rival, Summary};
use overtake_measure::{BLAS, Nanos};

use super::{Chip, Line, MEASURED, Origin, Provenance, ResultTable, Status, Versus};

impl From<Summary> for ResultTable {
    fn from(summary: Summary) -> Self {
        let header = &summary.header;
        let chip = |engine: &str| {
            summary.device(engine).map(|d| Chip { name: d.name.clone(), kind: Some(d.kind) })
        };
        let cpu = || Chip { name: header.host.cpu.clone(), kind: Some(DeviceKind::Cpu) };
        let origin = Origin {
            run: header.run.clone(),
            started: header.started.clone(),
            commit: header.commit.clone(),
            source: MEASURED.to_owned(),
            machine: header.machine.clone(),
            device: header.engines.iter().find_map(|engine| chip(engine)).unwrap_or_else(cpu),
            workload: header.workload.clone(),
            axis: header.axis.clone(),
            unit: header.unit.clone(),
            data: header.data.clone().unwrap_or_default(),
            precision: header.precision.clone(),
            host_memory: Some(host_memory(&summary)),
        };
        let lines = summary.cells.iter().map(|cell| line(&summary, cell, chip(&cell.engine)));
        Self {
            file: header.run.clone(),
            origin,
            lines: lines.collect(),
            provenance: Provenance::Measured(Box::new(summary)),
        }
    }
}

/// That of the run's first device, which an engine from outside chooses for itself.
pub(crate) fn host_memory(summary: &Summary) -> HostMemory {
    let mut devices = summary.engines.iter().filter_map(|entry| entry.identity.device.as_ref());
    devices.next().map_or(summary.header.host_memory, |device| device.host_memory)
}

pub(crate) fn versus(
    summary: &Summary,
    point: &Point,
    engine: &str,
    rival: &Rival,
) -> Option<Versus> {
    let matchup = summary.matchup(point, engine, rival)?;
    Some(Versus {
        engine: matchup.against.to_owned(),
        speedup: matchup.speedup.median,
        interval: matchup.speedup.interval,
        verdict: matchup.verdict,
    })
}

fn line(summary: &Summary, cell: &Cell, device: Option<Chip>) -> Line {
    let figures = cell.figures();
    let time = figures.map(|f| f.time);
    let against = |rival: Rival| versus(summary, &cell.point, &cell.engine, &rival);
    let blas = against(Rival::Engine(BLAS.to_owned()));
    let profiled = figures.and_then(|f| f.profiled);
    let attribution = figures.and_then(|f| f.attribution).filter(|_| summary.attributes_calls());
    let own_memory = summary.device(&cell.engine).map(|device| device.host_memory);
    let status = match cell.missing() {
        _ if !summary.complete => Status::Incomplete,
        Some(missing) => missing.kind.into(),
        None => Status::Complete,
    };
    let interval = time.and_then(|time| time.interval);
    Line {
        point: cell.point.clone(),
        engine: cell.engine.clone(),
        device,
        status,
        reason: cell.missing().map_or(String::new(), |missing| missing.reason.clone()),
        items: Some(summary.items(&cell.point)),
        threads: figures.and_then(|f| f.threads).map(|threads| threads as u64),
        samples: Some(figures.map_or(0, |f| f.samples as u64)),
        rounds: Some(figures.map_or(0, |f| f.rounds.len() as u64)),
        median_ns: time.map(|time| Nanos::rounded(time.median)),
        interval_ns: interval.map(|(low, high)| (Nanos::rounded(low), Nanos::rounded(high))),
        setup_ns: figures.map(|f| f.setup),
        phases: attribution
            .map(|parts| parts.phases)
            .or(profiled.filter(|_| !summary.attributes_calls())),
        overlap_ns: attribution.map(|parts| parts.overlap),
        split_ns: attribution.and_then(|parts| Some(parts.measured?.total())),
        profiled_ns: attribution.and(profiled).map(|call| call.total()),
        speedup: blas.as_ref().map(|blas| blas.speedup),
        speedup_interval: blas.as_ref().and_then(|blas| blas.interval),
        verdict: blas.and_then(|blas| blas.verdict),
        library: summary.library().and_then(against),
        fastest: against(Rival::Fastest),
        main: against(summary.main_rival()),
        role: summary.role(&cell.engine),
        method: figures.and_then(|f| f.method.clone()).unwrap_or_default(),
        host_memory: own_memory.filter(|&memory| memory != host_memory(summary)),
        share: summary.share(&cell.point, &cell.engine),
        format: summary.format(&cell.engine),
        error: figures.map(|f| f.error.into()),
        device_bytes: figures.and_then(|f| f.device_bytes),
    }
}
