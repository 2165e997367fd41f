//! Measurements that were made elsewhere: from a CSV file to records under results/.

mod claims;
mod numbers;
pub(crate) mod record;
mod rivals;
mod row;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

pub use numbers::Decimal;
use overtake_array::text::slug;
use overtake_array::{EngineRole, Point, text};
use overtake_measure::record::{RESULTS, stamp};
use overtake_measure::{BLAS, NDARRAY, Nanos, REFERENCE, Refusal};
use table::Table;

use crate::result_table::{Chip, Line, MEASURED, Origin, comparable};
use crate::words::listed;
use crate::{ResultTable, files};

const LARGEST_FILE: u64 = 64 << 20;

pub struct Terms {
    /// Replaces what the file says.
    pub source: Option<String>,
    pub decimal: Option<Decimal>,
    /// Engines that ran on the device. So did any that has a verdict or a kernel time.
    pub on_device: Vec<String>,
}

#[derive(Default)]
pub struct Imported {
    /// A line for each run in the file.
    pub outcomes: Vec<String>,
    pub notices: Vec<String>,
}

struct Run {
    origin: Origin,
    /// By point and engine.
    rows: BTreeMap<(Point, String), GivenRow>,
}

struct GivenRow {
    /// Of its line in the file.
    number: u64,
    device: Chip,
    line: Line,
}

/// Writes nothing unless the whole file is sound. `known` is what `dir` holds already.
pub fn import(
    path: &Path,
    terms: &Terms,
    dir: &Path,
    known: &[ResultTable],
) -> Result<Imported, Refusal> {
    let refuse = |problem: String| Refusal(format!("{}: {problem}", path.display()));
    let table = read(path).and_then(|bytes| Table::parse(&bytes, terms.decimal)).map_err(refuse)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut imported = Imported::default();
    let mut new = Vec::new();
    if !table.ignored.is_empty() {
        imported.notices.push(format!("columns left out: {}", table.ignored.join(", ")));
    }
    let now = stamp(jiff::Timestamp::now());
    for run in runs(&table, terms, &name).map_err(refuse)? {
        let (mut origin, lines) = run.finished(terms).map_err(refuse)?;
        let contents = |origin: &Origin, at| record::write(origin, &lines, at).map_err(refuse);
        let hash = xxhash_rust::xxh3::xxh3_64(contents(&origin, "")?.to_lowercase().as_bytes());
        let stem = format!("import-{:.32}-{:012x}", slug(&origin.workload), hash >> 16);
        if origin.run.is_empty() {
            origin.run.clone_from(&stem);
        }
        let rows = text::counted(lines.len() as u64, "row");
        let Origin { workload, machine, .. } = &origin;
        let what = format!("{rows} of {workload} on {machine}");
        imported.notices.extend(lacks(&lines).map(|lack| format!("{what}: {lack}")));
        if let Some(file) = twin(&origin, &lines, known).map_err(refuse)? {
            imported.outcomes.push(format!("Already in {file}: {what}."));
            continue;
        }
        let file = format!("{RESULTS}/{}/{stem}.jsonl", slug(machine));
        imported.outcomes.push(format!("Added {file}: {what}, published by {}.", origin.source));
        new.push((dir.join(file), contents(&origin, &now)?));
    }
    new.iter().try_for_each(|(path, contents)| files::replace(path, contents.as_bytes()))?;
    Ok(imported)
}

/// What a slip in one cell, or an engine on the wrong side, would cost without a word.
fn lacks(lines: &[Line]) -> impl Iterator<Item = String> {
    let lines = rivals::with_fastest(lines.to_vec());
    let first = |test: fn(&Line) -> bool, lack: &str| {
        let line = lines.iter().find(|line| test(line))?;
        Some(format!("{} at {} has {lack}", line.engine, line.point))
    };
    let untimed = first(|l| l.median_ns.is_none() && l.reason.is_empty(), "no time");
    let alone = |l: &Line| l.device.is_some() && l.median_ns.is_some() && l.versus().is_none();
    let alone = first(alone, "no CPU engine's time beside it, and so no speed-up");
    let assumed = lines.iter().filter(|line| rivals::is_rival(line) && line.role.is_none());
    let assumed: BTreeSet<String> = assumed.map(|line| line.engine.clone()).collect();
    let assumed = assumed.into_iter().filter(|name| ![BLAS, NDARRAY].contains(&name.as_str()));
    let assumed = Some(listed(assumed)).filter(|names| !names.is_empty()).map(|names| {
        format!("taken for the CPU's side: {names}; --on-device names those that ran on the card")
    });
    [untimed, alone, assumed].into_iter().flatten()
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|f| f.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("cannot read it: {error}"))? as u64 {
        ..=LARGEST_FILE => Ok(bytes),
        _ => Err("it is larger than the limit, 64 MiB; import it in parts".to_owned()),
    }
}

fn runs(table: &Table, terms: &Terms, file_name: &str) -> Result<Vec<Run>, String> {
    if let Some(lacking) = ["workload", "batch"].into_iter().find(|column| !table.has(column)) {
        return Err(format!("it has no column {lacking}"));
    }
    let mut runs: BTreeMap<String, Run> = BTreeMap::new();
    for row in table.rows() {
        let mut origin = row::origin(row, file_name)?;
        let line = row::line(row)?;
        origin.source = terms.source.clone().unwrap_or(origin.source);
        if origin.source.trim().eq_ignore_ascii_case(MEASURED) {
            return Err(format!("an import's source cannot be `{MEASURED}`; give --source NAME"));
        }
        // A CPU engine's rows may name the CPU, so the device does not tell runs apart.
        let device = origin.device.clone();
        let key = Origin { device: Chip { name: String::new(), kind: None }, ..origin.clone() };
        let fresh = || Run { origin, rows: BTreeMap::new() };
        let run = runs.entry(format!("{key:?}").to_lowercase()).or_insert_with(fresh);
        let cell = (line.point.clone(), line.engine.clone());
        let GivenRow { number: earlier, line: first, .. } = run
            .rows
            .entry(cell)
            .or_insert(GivenRow { number: row.number, device, line: line.clone() });
        if *first != line {
            return Err(format!(
                "lines {earlier} and {} both give {} at {}; keep one, or tell them apart by machine, or in \
                 a column named run",
                row.number, line.engine, line.point
            ));
        }
    }
    if runs.is_empty() {
        return Err("it has headings, and no rows".to_owned());
    }
    Ok(runs.into_values().collect())
}

impl Run {
    /// Finds the axis, the devices' engines and the speed-ups, and puts the lines in order.
    fn finished(mut self, terms: &Terms) -> Result<(Origin, Vec<Line>), String> {
        if self.origin.axis.is_empty() {
            self.origin.axis = self.widest_flag().to_owned();
        }
        self.require_consistent()?;
        let devices = self.devices(terms)?;
        let mut origin = self.origin.clone();
        if let Some(first) = devices.values().next() {
            origin.device = first.device.clone();
        }
        let finish = |line: &Line| {
            let times = self.time(&line.point, BLAS).zip(line.median_ns);
            Line {
                device: devices.get(&line.engine).map(|first| first.device.clone()),
                speedup: line.speedup.or(times.map(|(cpu, time)| cpu.as_f64() / time.as_f64())),
                ..line.clone()
            }
        };
        let mut lines: Vec<Line> = self.lines().map(finish).collect();
        // The order of the rows in the file must not change the record.
        lines.sort_by_cached_key(|Line { point, engine, .. }| {
            let fixed = point.clone().without(&origin.axis);
            let size = point.get(&origin.axis);
            (fixed, size, engine != REFERENCE, engine != BLAS, engine.clone())
        });
        Ok((origin, lines))
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.rows.values().map(|row| &row.line)
    }

    fn time(&self, point: &Point, engine: &str) -> Option<Nanos> {
        self.rows.get(&(point.clone(), engine.to_owned()))?.line.median_ns
    }

    /// The flag that takes the most sizes; in a tie, the batch.
    fn widest_flag(&self) -> &str {
        let mut sizes: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
        for (flag, size) in self.lines().flat_map(|line| line.point.iter()) {
            sizes.entry(flag).or_default().insert(size);
        }
        let widest = sizes.iter().max_by_key(|(flag, all)| (all.len(), **flag == Point::BATCH));
        widest.map_or(Point::BATCH, |(flag, _)| flag)
    }

    /// Each row has a size along the axis, and claims nothing that the times contradict.
    fn require_consistent(&self) -> Result<(), String> {
        let axis = &self.origin.axis;
        if let Some(row) = self.rows.values().find(|row| row.line.point.get(axis).is_none()) {
            return Err(format!(
                "line {} has no size for {axis}, which the others vary",
                row.number
            ));
        }
        for GivenRow { number, line, .. } in self.rows.values() {
            if let Some(problem) =
                claims::contradiction(line, |engine| self.time(&line.point, engine))
            {
                return Err(format!("line {number}: {problem}; correct it, or leave it empty"));
            }
        }
        Ok(())
    }

    /// The first row of each engine that ran on a device.
    fn devices(&self, terms: &Terms) -> Result<BTreeMap<&String, &GivenRow>, String> {
        let proven = self.lines().filter(|line| {
            line.verdict.is_some() || line.phases.is_some() || line.role == Some(EngineRole::Device)
        });
        let named = terms.on_device.iter().map(|name| name.trim().to_lowercase());
        let offloading: BTreeSet<String> = proven.map(|l| l.engine.clone()).chain(named).collect();
        let mut firsts = BTreeMap::new();
        for row in self.rows.values().filter(|row| offloading.contains(&row.line.engine)) {
            let first: &GivenRow = firsts.entry(&row.line.engine).or_insert(row);
            if first.device.name.to_lowercase() != row.device.name.to_lowercase() {
                return Err(format!(
                    "lines {} and {} give {} two devices, {:?} and {:?}; spell them alike, or give \
                     each card a machine name of its own",
                    first.number, row.number, row.line.engine, first.device.name, row.device.name
                ));
            }
        }
        Ok(firsts)
    }
}

/// The record that holds all of this run already. A run's name stands for one set of times.
fn twin<'a>(
    origin: &Origin,
    lines: &[Line],
    known: &'a [ResultTable],
) -> Result<Option<&'a str>, String> {
    let name = |o: &Origin| [&o.run, &o.machine, &o.workload].map(|text| text.to_lowercase());
    let cell = |line: &Line| (comparable(&line.point), line.engine.to_lowercase());
    let setting = |o: &Origin| (o.host_memory, o.precision.to_lowercase(), o.data.to_lowercase());
    let mut clash = None;
    for result_table in known
        .iter()
        .filter(|result_table| result_table.origin.run.eq_ignore_ascii_case(&origin.run))
    {
        if name(&result_table.origin) != name(origin)
            || setting(&result_table.origin) != setting(origin)
        {
            continue;
        }
        let times: BTreeMap<_, _> =
            result_table.lines.iter().map(|l| (cell(l), l.median_ns)).collect();
        if lines.iter().all(|line| times.get(&cell(line)) == Some(&line.median_ns)) {
            return Ok(Some(&result_table.file));
        }
        clash = Some(&result_table.file);
    }
    clash.map_or(Ok(None), |file| {
        Err(format!(
            "{file} holds run {} with other times; rename the run, or remove that file",
            origin.run
        ))
    })
}
