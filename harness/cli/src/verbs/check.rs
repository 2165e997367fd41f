//! `bench check`: every engine and schedule against the reference, in full, at awkward sizes.

use std::collections::{BTreeMap, BTreeSet};

use overtake_array::{Array, Point, Port, Precision, SplitMix64, Workload, text};
use overtake_measure::check::{Checked, STEPS};
use overtake_measure::run::Observer;
use overtake_measure::sweep::Sweep;
use overtake_measure::worker::{EngineSpec, WorkerHandle};
use overtake_measure::{Dropped, MissingCell, MissingKind, OPENCL, Refusal, SharedArrays};
use overtake_report::Align::{self, Left, Right};
use overtake_report::{grid, paragraph};

use crate::engines::{BuildFlag, EngineFlags, Lineup};
use crate::progress::Progress;
use crate::selection::{Opened, WorkloadFlags, widest};
use crate::{Outcome, Status, output};

const COLUMNS: [(&str, Align); 6] = [
    ("workload", Left),
    ("engine", Left),
    ("calls", Right),
    ("worst error", Right),
    ("result", Left),
    ("device", Left),
];

const KEY: &str = "Each element is held to a bound of its own. Errors are shown as shares of the \
                   output's largest number.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: WorkloadFlags,
    /// The workloads, .xtl files or .onnx files to check [default: all]
    workloads: Vec<String>,
    /// The engines to check [default: all but mojo and the peers]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<String>,
    #[command(flatten)]
    flags: EngineFlags,
    /// Decides the inputs
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    build: BuildFlag,
}

/// One engine on one workload.
#[derive(Default)]
struct Examination {
    checked: Checked,
    scores: Vec<String>,
    missing_cells: Vec<MissingCell>,
    dropped: Vec<(Point, Dropped)>,
}

/// A workload under one choice of its settings.
struct Case {
    name: String,
    workload: Box<dyn Workload>,
    precision: Precision,
    points: Vec<Point>,
}

pub fn run(args: &Args) -> Outcome {
    args.flags.require_suited(&args.engines, &args.workloads)?;
    let cases = cases(args)?;
    let precision = widest(cases.iter().map(|case| case.precision)).unwrap_or_default();
    let works = Vec::from_iter(cases.iter().map(|case| (&*case.workload, case.points.clone())));
    if let Some(target) = &args.build.build_for {
        return target.require(precision).and_then(|()| target.fill_cache(&works));
    }
    let lineups = args.flags.lineups(&args.engines, precision)?;
    lineups.iter().try_for_each(|lineup| lineup.build_for_mojo(&works))?;
    let specs = specs(&lineups);

    let mut rows = Vec::new();
    let mut remarks = Vec::new();
    let mut status = Status::Done;
    let mut progress = Progress::new();
    for Case { name, workload, points, .. } in &cases {
        let mut shared = SharedArrays::new(&**workload, args.flags.timeout)?;
        progress.begin(&format!("checking {name}"), specs.len());
        for spec in &specs {
            let engine = &spec.name;
            progress.step(engine);
            let worker = shared.spawn(spec);
            let device = worker.as_ref().ok().and_then(|worker| worker.identity().device.as_ref());
            let device = device.map(|device| format!("{} ({})", device.name, device.kind));
            let found = match worker {
                Ok(mut worker) => examine(&mut shared, &mut worker, &**workload, points, args.seed),
                Err(missing) => {
                    Examination { missing_cells: vec![missing], ..Examination::default() }
                }
            };
            status = status.max(found.status());
            let calls = text::count(found.checked.calls.into());
            let error = format!("{:.1e}", found.checked.worst_error);
            rows.push(vec![
                name.clone(),
                engine.clone(),
                calls,
                error,
                found.result().into(),
                device.unwrap_or_default(),
            ]);
            if !found.scores.is_empty() {
                remarks.push(format!("{name} on {engine}: {}.", found.scores.join("; ")));
            }
            if let [(point, first), others @ ..] = &found.dropped[..] {
                let more = match others.len() {
                    0 => String::new(),
                    count => format!(" In all, {} were dropped.", count + 1),
                };
                remarks.push(format!("{} on {engine}: {first}.{more}", super::at(name, point)));
            }
            remarks.extend(
                found.missing_cells.iter().map(|missing| format!("{name} on {engine}: {missing}.")),
            );
        }
    }
    drop(progress);
    remarks.push(KEY.to_owned());
    let remarks: String = remarks.iter().map(|remark| paragraph(remark)).collect();
    output::print(&format!("{}\n{remarks}", grid(&COLUMNS, &rows)))?;
    Ok(status)
}

impl Examination {
    fn status(&self) -> Status {
        self.missing_cells.iter().map(super::status).max().unwrap_or(Status::Done)
    }

    fn result(&self) -> &'static str {
        match self.status() {
            Status::Done if self.dropped.is_empty() => "ok",
            Status::Done => "fell back",
            Status::Fault => "FAILED",
            _ if self
                .missing_cells
                .iter()
                .all(|missing| missing.kind == MissingKind::Unverifiable) =>
            {
                "unchecked"
            }
            Status::Refused => "refused",
        }
    }
}

fn cases(args: &Args) -> Result<Vec<Case>, Refusal> {
    let mut names = args.workloads.clone();
    if names.is_empty() {
        names.extend(overtake_workloads::all().iter().map(|workload| workload.about().name));
    }
    let all = names.iter().map(|name| args.selection.open_or_script(name));
    let all = all.collect::<Result<Vec<_>, _>>()?;
    args.selection
        .require_known(&all.iter().map(|opened| opened.workload.about()).collect::<Vec<_>>())?;
    let mut cases = Vec::new();
    // Workloads share flags, and one's --weights or --context need not suit another.
    let mut taken = BTreeSet::new();
    let mut unsuited = Vec::new();
    for (name, opened) in names.iter().zip(all) {
        let flags = args.selection.known_to(&opened.workload.about());
        match cases_of(name, opened, &args.selection) {
            Ok(found) => {
                cases.extend(found);
                taken.extend(flags.typed().cloned());
            }
            Err(refusal) => unsuited.push((name, flags, refusal)),
        }
    }
    for (name, flags, refusal) in unsuited {
        if flags.typed().count() == 0 || flags.typed().any(|flag| !taken.contains(flag)) {
            return Err(refusal);
        }
        output::notice(&format!("{name} is checked with its defaults, since {}", refusal.0));
        let defaults = args.selection.untyped();
        cases.extend(cases_of(name, defaults.open_or_script(name)?, &defaults)?);
    }
    Ok(cases)
}

/// One workload's, under each choice of its settings.
fn cases_of(name: &str, opened: Opened, selection: &WorkloadFlags) -> Result<Vec<Case>, Refusal> {
    let precision = opened.precision;
    let workload = selection.configured(opened)?;
    let about = workload.about();
    let mut as_typed = Some(workload);
    let mut cases = Vec::new();
    for (flags, choice) in selection.with_each_choice(&about) {
        let workload = match as_typed.take().filter(|_| choice.is_none()) {
            Some(workload) => workload,
            None => flags.configured(flags.open(name, None)?)?,
        };
        let mut points = points(&*workload, &flags.known_to(&about).sizes)?;
        workload.notices(&points[0]).iter().for_each(|notice| output::notice(notice));
        workload.rehearse(&points[0], None)?;
        if flags.unfused {
            points = points.into_iter().map(|point| point.with(Point::UNFUSED, 1)).collect();
        }
        let name = choice.map_or(name.to_owned(), |choice| format!("{name} {choice}"));
        cases.push(Case { name, workload, precision, points });
    }
    Ok(cases)
}

/// The workload's awkward points, with the `typed` sizes in place of theirs. A typed size need not
/// suit all of them, but must suit one.
fn points(
    workload: &dyn Workload,
    typed: &BTreeMap<String, String>,
) -> Result<Vec<Point>, Refusal> {
    let about = workload.about();
    let mut points = BTreeSet::new();
    let mut refusals = BTreeMap::new();
    let defaults = about.awkward.is_empty().then(Point::default);
    for awkward in about.awkward.iter().chain(&defaults) {
        let mut sizes: BTreeMap<_, _> =
            awkward.iter().map(|(flag, n)| (flag.to_owned(), n.to_string())).collect();
        sizes.extend(typed.clone());
        for point in Sweep::new(&about, &sizes)?.points() {
            let asked: Point = point.iter().filter(|(flag, _)| typed.contains_key(*flag)).collect();
            match workload.program(&point) {
                Ok(_) => {
                    refusals.insert(asked, None);
                    points.insert(point);
                }
                Err(error) => _ = refusals.entry(asked).or_insert(Some(error)),
            }
        }
    }
    match refusals.into_values().flatten().next() {
        Some(error) => Err(Refusal(format!("{}: {error}", about.name))),
        None => Ok(points.into_iter().collect()),
    }
}

/// Each engine once, but opencl and mojo on each device.
fn specs(lineups: &[Lineup]) -> Vec<&EngineSpec> {
    let mut all = Vec::new();
    for (index, lineup) in lineups.iter().enumerate() {
        let is_due = |spec: &&EngineSpec| index == 0 || spec.name == OPENCL || lineup.is_mojo(spec);
        all.extend(lineup.specs.iter().filter(is_due));
    }
    all
}

fn examine(
    shared: &mut SharedArrays<'_>,
    worker: &mut WorkerHandle,
    workload: &dyn Workload,
    points: &[Point],
    seed: u64,
) -> Examination {
    let mut found = Examination::default();
    let mut call = |point: &Point, given: Option<&[Array]>| -> Result<Vec<Array>, MissingCell> {
        let program = workload.program(point)?;
        let mut offer = shared.admit(worker, &program, 1)?;
        let ports = program.fresh();
        let steps = if program.updates().is_empty() { 1 } else { STEPS };
        let mut drawn: Vec<Array> = (0..steps).flat_map(|_| &ports).map(Port::zeros).collect();
        let mut random = SplitMix64::new(seed);
        let outputs = offer.each(|schedule| {
            for batch in drawn.chunks_mut(ports.len().max(1)) {
                workload.draw(point, &mut random, batch);
            }
            let (outputs, checked) =
                shared.call_once(worker, point, schedule, given.unwrap_or(&drawn))?;
            found.checked += checked;
            Ok(outputs)
        })?;
        found.dropped.extend(offer.dropped.into_iter().map(|dropped| (point.clone(), dropped)));
        Ok(outputs)
    };
    let at = |point: &Point, missing: MissingCell| match point.iter().next() {
        Some(_) => missing.kind.because(format!("at {point}, {missing}")),
        None => missing,
    };
    let mut missing_cells: Vec<MissingCell> =
        points.iter().filter_map(|p| call(p, None).err().map(|missing| at(p, missing))).collect();
    if let Some(quiz) = workload.quiz() {
        match call(&quiz.point, Some(&quiz.inputs)) {
            Ok(outputs) => {
                found.scores = (quiz.mark)(&outputs).iter().map(ToString::to_string).collect()
            }
            Err(missing) => missing_cells.push(at(&quiz.point, missing)),
        }
    }
    Examination { missing_cells, ..found }
}
