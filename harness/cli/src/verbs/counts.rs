//! `bench counts`: what the gate suite asks of an OpenCL driver, counted where it is asked. Kernels are
//! written for a generic card and run on any device, so the counts are the same on every machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use overtake_array::{
    Array, DeviceKind, Engine, EngineError, HostMemory, Point, SplitMix64, Workload, text,
};
use overtake_measure::Refusal;
use overtake_opencl::{Facts, OpenCl, Tally};
use overtake_report::{Align, export, grid};

use crate::selection::Choice;
use crate::{Outcome, Status, gate_suite, output};

/// Each count's column, and its heading in the table.
const COUNTS: [(&str, &str); 8] = [
    ("launches", "launches"),
    ("uploaded_bytes", "up"),
    ("read_bytes", "back"),
    ("kernel_bytes", "in kernels"),
    ("setup_bytes", "at setup"),
    ("resident_bytes_again", "again"),
    ("compilations", "compiled"),
    ("compilations_again", "again"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Fail if a count is higher than in this file, which --format csv wrote
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// How to print them
    #[arg(long, default_value = "table", value_parser = ["table", "csv"])]
    format: String,
}

/// By workload, point and count.
type Counts = BTreeMap<(String, String, String), u64>;

pub fn run(args: &Args) -> Outcome {
    let expected = args.against.as_deref().map(read).transpose()?;
    let devices = overtake_opencl::devices()?;
    // A card's compiler may allow a kernel fewer items, and it would then be compiled twice.
    let on_cpu = devices.iter().position(|device| device.kind == DeviceKind::Cpu);
    let device = on_cpu.or((!devices.is_empty()).then_some(0)).ok_or_else(|| {
        Refusal("counting needs an OpenCL device of any kind; install PoCL".to_owned())
    })?;
    let mut found = Counts::new();
    let mut table = Vec::new();
    let mut csv = csv::Writer::from_writer(Vec::new());
    let unwritable = |error: csv::Error| Refusal(error.to_string());
    let columns = ["workload", "point"].into_iter().chain(COUNTS.map(|(column, _)| column));
    csv.write_record(columns).map_err(unwritable)?;
    for Choice { workload, sweep, .. } in gate_suite::choices(true)? {
        for point in sweep.points() {
            let name = workload.about().name;
            let counts = match count(device, &*workload, &point) {
                Ok(counts) => counts,
                Err(error) => {
                    output::error(&format!("{name} at {point}: {error}"));
                    return Ok(Status::Fault);
                }
            };
            let key = [name.clone(), export::flags(&point)];
            csv.write_record(key.iter().cloned().chain(counts.map(|n| n.to_string())))
                .map_err(unwritable)?;
            let each = COUNTS.iter().zip(counts);
            found.extend(
                each.clone()
                    .map(|((c, _), n)| ((key[0].clone(), key[1].clone(), (*c).to_owned()), n)),
            );
            let shown = each.map(
                |((c, _), n)| if c.contains("bytes") { text::bytes(n) } else { text::count(n) },
            );
            let size =
                format!("{} {}", sweep.axis(), text::count(point.get(sweep.axis()).unwrap_or(1)));
            table.push([name, size].into_iter().chain(shown).collect::<Vec<_>>());
        }
    }
    output::print_bytes(&if args.format == "csv" {
        csv.into_inner().map_err(|error| Refusal(error.to_string()))?
    } else {
        let names = [("workload", Align::Left), ("size", Align::Left)].into_iter();
        let columns: Vec<_> = names.chain(COUNTS.map(|(_, name)| (name, Align::Right))).collect();
        grid(&columns, &table).into_bytes()
    })?;
    Ok(expected.map_or(Status::Done, |expected| judge(&expected, &found)))
}

/// In the order of [`COUNTS`]. A call's are the most of any of three: a session's first and second,
/// and the first of another session with the same shapes.
fn count(device: usize, workload: &dyn Workload, point: &Point) -> Result<[u64; 8], EngineError> {
    let failed = |error: overtake_array::WorkloadError| EngineError::Failed(error.to_string());
    let program = workload.program(point).map_err(failed)?;
    let residents = workload.residents(point).map_err(failed)?;
    let residents: Vec<&[u8]> = residents.iter().map(Array::bytes).collect();
    let mut inputs: Vec<Array> = program.fresh().iter().map(|port| port.zeros()).collect();
    let mut engine = OpenCl::new(device, HostMemory::Pinned)?;
    *engine.facts_mut() = Facts::generic();
    engine.withhold_launches();
    let mut random = SplitMix64::new(1);
    let mut opens = Vec::new();
    let mut calls = Vec::new();
    let schedule = engine.schedules(&program).swap_remove(0);
    for count in [2, 1] {
        let mut session = engine.open(&program, &residents, &schedule)?;
        opens.push(engine.take_tally());
        for _ in 0..count {
            workload.draw(point, &mut random, &mut inputs);
            (0..inputs.len()).for_each(|i| session.input(i).copy_from_slice(inputs[i].bytes()));
            session.call()?;
            calls.push(engine.take_tally());
        }
    }
    let most = |pick: fn(&Tally) -> u64| calls.iter().map(pick).max().unwrap_or(0);
    let plan = overtake_opencl::plan(&program, &Facts::generic());
    Ok([
        most(|call| call.launches),
        most(|call| call.uploaded_bytes),
        most(|call| call.read_bytes),
        plan.moved_bytes(),
        opens[0].uploaded_bytes,
        most(|call| call.uploaded_bytes).saturating_sub(program.cost().fresh_bytes),
        opens[0].compilations,
        opens[1..].iter().chain(&calls).map(|tally| tally.compilations).sum(),
    ])
}

fn read(path: &Path) -> Result<Counts, Refusal> {
    let refuse = |problem: &dyn std::fmt::Display| {
        let path = path.display();
        Refusal(format!(
            "--against {path}: {problem}; `bench counts --format csv` writes such a file"
        ))
    };
    let mut counts = Counts::new();
    let reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_path(path);
    for row in reader.map_err(|error| refuse(&error))?.deserialize() {
        let mut row: BTreeMap<String, String> = row.map_err(|error| refuse(&error))?;
        let key = row.remove("workload").zip(row.remove("point"));
        let (workload, point) =
            key.ok_or_else(|| refuse(&"it lacks the column workload or point"))?;
        for (column, text) in row {
            let count =
                text.parse().map_err(|_| refuse(&format!("{column} {text:?} is no count")))?;
            counts.insert((workload.clone(), point.clone(), column), count);
        }
    }
    if counts.is_empty() { Err(refuse(&"it holds no count")) } else { Ok(counts) }
}

/// A count that is on one side only is not guarded, and so fails too.
fn judge(expected: &Counts, found: &Counts) -> Status {
    let mut status = Status::Done;
    let mut lines = std::collections::BTreeSet::new();
    for key @ (workload, point, column) in expected.keys().chain(found.keys()) {
        let cell = format!("{workload} at {point}");
        let (outcome, line) = match (expected.get(key), found.get(key)) {
            (Some(was), Some(now)) if was == now => continue,
            (Some(was), Some(now)) => {
                let (outcome, word) = if now > was {
                    (Status::Fault, "Regression")
                } else {
                    (Status::Done, "Improved")
                };
                (outcome, format!("{word}: {cell}: {column} went from {was} to {now}."))
            }
            (Some(_), None) => {
                (Status::Refused, format!("The file has counts of {cell} that are no longer made."))
            }
            (None, _) => (Status::Refused, format!("The file lacks counts of {cell}.")),
        };
        status = status.max(outcome);
        lines.insert(line);
    }
    if lines.is_empty() {
        lines.insert(format!("All {} counts are as expected.", found.len()));
    }
    lines.iter().for_each(|line| output::notice(line));
    status
}
