//! Records with made-up times, for the verbs that only read records.

use overtake_array::{DeviceKind, Point};
use overtake_measure::Nanos;
use overtake_measure::record::{Block, Entry, Record};

use crate::sandbox::Sandbox;
use crate::support::Tested;

/// Written by the first release, and never edited.
pub const VERSION_1: &str = include_str!("../fixtures/record-v1.jsonl");

/// The world model on `Test Card`, on day `day` of a month. At batch n, `blas` takes n µs and the
/// evaluator 30 times that. `opencl` takes 20 µs and n/4 µs of upload, so it wins from 32. Round r
/// takes r per mille longer.
pub fn run(day: u32, batches: &[u64], rounds: u32) -> Tested<Record> {
    let Record { mut header, entries: real } = Record::parse(VERSION_1.as_bytes())?;
    header.run = format!("day-{day}");
    header.started = format!("2026-01-{day:02}T00:00:00Z");
    header.commit = format!("{day:02}abcdef0123");
    header.machine = "box".into();
    header.rounds = rounds;
    let found =
        (real.iter().find_map(|e| if let Entry::Block(b) = e { Some(b) } else { None }), &real[0]);
    let (Some(model), Entry::Point { cost, .. }) = found else { return Err("no block".into()) };
    let mut entries: Vec<Entry> =
        real.iter().filter(|e| matches!(e, Entry::Engine(_))).cloned().collect();
    for entry in &mut entries {
        if let Entry::Engine(entry) = entry
            && let Some(device) = &mut entry.identity.device
        {
            device.name = "Test Card".to_owned();
            device.kind = DeviceKind::Gpu;
        }
    }
    for &n in batches {
        let point = Point::default().with(Point::BATCH, n);
        entries.push(Entry::Point {
            point: point.clone(),
            cost: *cost,
            added: false,
            read_bytes: None,
            items: None,
        });
        let times = [("evaluator", 30_000 * n), ("blas", 1000 * n), ("opencl", 20_000 + 250 * n)];
        for (round, (engine, ns)) in (0..rounds).flat_map(|round| times.map(|time| (round, time))) {
            let phases = [250 * n, 5000, 1000, 30_000].map(Nanos).into();
            entries.push(Entry::Block(Block {
                engine: engine.to_owned(),
                point: point.clone(),
                round,
                calls_ns: vec![Nanos(ns + ns * u64::from(round) / 1000); 3],
                profiled: if engine == "opencl" { vec![phases] } else { Vec::new() },
                ..model.clone()
            }));
        }
    }
    entries.push(Entry::End);
    Ok(Record { header, entries })
}

/// Adds this much to `opencl`'s kernels at these batches.
pub fn slowed(record: Record, batches: &[u64], more: u64) -> Record {
    slowed_on("opencl", record, batches, more)
}

pub fn slowed_on(engine: &str, mut record: Record, batches: &[u64], more: u64) -> Record {
    for entry in &mut record.entries {
        if let Entry::Block(block) = entry
            && block.engine == engine
            && batches.contains(&block.point.batch())
        {
            block.calls_ns.iter_mut().for_each(|ns| ns.0 += more);
            block.profiled.iter_mut().for_each(|phases| phases.kernel.0 += more);
        }
    }
    record
}

pub fn text(record: &Record) -> Tested<String> {
    let entries = record.entries.iter().map(serde_json::to_string);
    let lines = std::iter::once(serde_json::to_string(&record.header)).chain(entries);
    Ok(lines.collect::<Result<Vec<_>, _>>()?.join("\n") + "\n")
}

impl Sandbox {
    /// As `results/box/NAME.jsonl`.
    pub fn store(&self, name: &str, record: &Record) -> Tested {
        self.write(&format!("results/box/{name}.jsonl"), text(record)?)
    }
}
