//! `bench explain --profile`: where a call's time goes, stage by stage, on the device and on `blas`.

use std::collections::HashSet;
use std::time::Duration;

use overtake_array::{Array, Port, Schedule, SplitMix64, StageTime, text};
use overtake_device::Settings;
use overtake_measure::{MissingCell, Nanos, Refusal, SharedArrays};
use overtake_report::{Align, grid, paragraph};

use super::{Inspected, Inspection};
use crate::engines::EngineFlags;
use crate::{Status, output};

const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn run(args: &Inspection, inspected: &Inspected) -> Result<Status, Refusal> {
    let Inspected { choice, point, program, origins, .. } = inspected;
    let mut flags = EngineFlags::usual(args.device, args.folder.clone(), TIMEOUT);
    flags.host_memory = args.host_memory;
    flags.memory = args.memory;
    let engines = ["opencl", "blas"].map(str::to_owned);
    let lineups =
        flags.lineups(&engines[usize::from(!inspected.has_device)..], program.precision())?;
    let mut shared = SharedArrays::new(&*choice.workload, TIMEOUT)?;
    let mut inputs: Vec<Array> = program.fresh().iter().map(Port::zeros).collect();
    choice.workload.draw(point, &mut SplitMix64::new(1), &mut inputs);
    let mut status = Status::Done;
    for spec in &lineups[0].specs {
        let mut profile = || -> Result<(Schedule, Vec<StageTime>), MissingCell> {
            let mut worker = shared.spawn(spec)?;
            let offer = shared.admit(&mut worker, program, 1)?;
            let mut schedules = offer.schedules.into_iter();
            let schedule = match spec.name == engines[0] {
                // Chunks would overlap, and share out each other's time.
                true => schedules
                    .next()
                    .map(|first| Settings { chunks: None, ..Settings::from(&first) }.schedule()),
                false => schedules.max_by_key(overtake_baselines::by_stages),
            };
            let schedule = schedule.unwrap_or_default();
            shared.profile(&mut worker, point, &schedule, &inputs).map(|stages| (schedule, stages))
        };
        match profile() {
            Ok((schedule, stages)) => {
                output::print(&table(&spec.name, &schedule, &stages, origins))?
            }
            Err(missing) => {
                output::error(&format!("{}: {missing}", super::at(&spec.name, point)));
                status = super::status(&missing);
            }
        }
    }
    Ok(status)
}

fn table(
    engine: &str,
    schedule: &Schedule,
    stages: &[StageTime],
    origins: &[Vec<String>],
) -> String {
    let total: Duration = stages.iter().map(|stage| stage.time).sum();
    if total.is_zero() {
        return format!("\n{}", paragraph(&format!("{engine} has no timer for its stages here.")));
    }
    let time = |time: Duration| Nanos::from(time).to_string();
    let numbers = |stage: &StageTime| match stage.stages[..] {
        [first, .., last] => format!("{}–{}", first + 1, last + 1),
        ref only => only.iter().map(|stage| (stage + 1).to_string()).collect(),
    };
    let rows = stages.iter().map(|stage| {
        let share = format!("{:.1}%", 100.0 * stage.time.div_duration_f64(total));
        vec![numbers(stage), time(stage.time), share]
    });
    let columns = ["stage", "time", "share"].map(|name| (name, Align::Right));
    let figures = grid(&columns, &rows.collect::<Vec<_>>());
    let mut lines = figures.lines();
    let threads = schedule.threads.map(|n| format!(" on {}", text::counted(n as u64, "thread")));
    let mut text = format!(
        "\n{}",
        paragraph(&format!(
            "The stages of {engine}{} take {} in all. Each time is a median, of calls that are not checked.",
            threads.unwrap_or_default(),
            time(total)
        ))
    );
    let heading = lines.next().unwrap_or_default();
    text += &format!("{heading}  work\n");
    for (line, stage) in lines.zip(stages) {
        text += &format!("{line}  {}\n", stage.work);
        let mut seen = HashSet::new();
        let sources = stage.computes.iter().filter_map(|value| origins.get(value.0)).flatten();
        for source in sources.filter(|source| seen.insert(*source)) {
            text += &paragraph(&format!("{:1$}from {source}", "", heading.len() + 4));
        }
    }
    text
}
