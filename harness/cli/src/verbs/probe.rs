//! `bench probe`: measure each device's facts and limits, and write them to its machine file.

use std::time::Instant;

use overtake_array::{Engine, EngineError, HostMemory, text};
use overtake_device::{Chosen, DeviceChoice};
use overtake_measure::run::{MachineLock, Observer};
use overtake_measure::{Refusal, calibrate, record};
use overtake_opencl::{OpenCl, Probed};
use overtake_report::{Align, files, grid, paragraph};

use crate::engines::{self, FolderFlags, mojo};
use crate::progress::Progress;
use crate::{Outcome, Status, output};

/// The timer, and those that the engine's probe announces.
const STEPS: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// auto (every GPU, or else a CPU device), gpu, or opencl:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    folder: FolderFlags,
}

pub fn run(args: &Args) -> Outcome {
    let mut devices = engines::find_devices(args.device, super::DISCOVERY_TIMEOUT)?;
    if devices.is_empty() {
        return Err(Refusal("there is no device to probe; choose one from `bench devices`".into()));
    }
    args.folder.attach_files(&mut devices)?;
    let files = devices.iter().map(|device| args.folder.machines().open(device, devices.len() > 1));
    let files: Vec<_> = files.collect::<Result<_, _>>().map_err(Refusal)?;
    let _lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let mut status = Status::Done;
    for (device, (path, mut file)) in devices.iter().zip(files) {
        match probe(device) {
            Ok(probed) => {
                output::print(&describe(&probed))?;
                file.set_probed(&probed.facts, &probed.measured, &record::now());
                files::replace(&path, file.text().as_bytes())?;
                output::notice(&format!("wrote {}", path.display()));
                status = status.max(prove_mojo(device)?);
            }
            Err(error) => {
                output::error(&format!("{}: {error}", device.facts.name));
                status = Status::Fault;
            }
        }
    }
    Ok(status)
}

fn probe(device: &Chosen) -> Result<Probed, EngineError> {
    let mut engine = OpenCl::new(device.index, HostMemory::Pinned)?;
    engine.follow(device.machine.clone())?;
    let mut progress = Progress::new();
    progress.begin(&format!("probing {}", device.facts.name), STEPS);
    let mut probed = engine.probe(|what| progress.step(what))?;
    progress.step("the timer");
    probed.measured.timer_scale = calibrate(|amount| {
        let start = Instant::now();
        engine.fenced_work(amount).map(|ticks| (start.elapsed().into(), ticks))
    })?;
    Ok(probed)
}

/// The same proof by the other route, if that is installed and reaches the device.
fn prove_mojo(device: &Chosen) -> Outcome {
    if !mojo::is_installed() {
        return Ok(Status::Done);
    }
    let proved = mojo::open(device).map(|engine| (engine.identity().library, engine.prove()));
    match proved {
        Ok((library, Ok(proof))) => {
            output::print(&paragraph(&format!("Proof by {library}: {proof}.")))?
        }
        Ok((library, Err(error))) => {
            output::error(&format!("{library}: {error}"));
            return Ok(Status::Fault);
        }
        Err(refusal) => output::notice(&refusal.0),
    }
    Ok(Status::Done)
}

fn describe(Probed { facts, measured, proof }: &Probed) -> String {
    let figure = |value: Option<f64>, unit: &str| {
        value.map_or("unavailable".to_owned(), |value| format!("{} {unit}", text::figure(value)))
    };
    let both = |up, back| format!("{} up, {} back", figure(up, "GB/s"), figure(back, "GB/s"));
    let yes = |fact: bool| if fact { "yes" } else { "no" }.to_owned();
    let local = match facts.local_bytes {
        0 => "none of its own".to_owned(),
        bytes => format!("{} KiB", bytes >> 10),
    };
    let rows = [
        (
            "group width",
            format!("{} items, in groups of up to {}", facts.group_width, facts.group_limit),
        ),
        ("local memory", local),
        ("f64", yes(facts.f64)),
        ("f16", yes(facts.f16)),
        ("matrix instruction", yes(facts.matrix_instruction)),
        ("unified memory", yes(facts.unified_memory)),
        ("timer", figure(measured.timer_scale, "ns a tick")),
        ("launch and wait", figure(measured.launch_us, "µs")),
        ("pinned memory", both(measured.pinned_upload_gb_s, measured.pinned_readback_gb_s)),
        ("pageable memory", both(measured.pageable_upload_gb_s, measured.pageable_readback_gb_s)),
        ("device memory", figure(measured.memory_gb_s, "GB/s")),
        ("f32 arithmetic", figure(measured.arithmetic_gflop_s, "GFLOP/s")),
    ];
    let others =
        [("f64 arithmetic", measured.f64_gflop_s), ("f16 matrices", measured.matrix_gflop_s)];
    let others = others.into_iter().filter(|(_, rate)| rate.is_some());
    let rows = rows.into_iter().chain(others.map(|(name, rate)| (name, figure(rate, "GFLOP/s"))));
    let rows: Vec<_> = rows.map(|(name, value)| vec![name.to_owned(), value]).collect();
    format!(
        "{}\n{}\n{}",
        paragraph(&format!(
            "{} (a {}); {}",
            facts.name,
            facts.kind.to_string().to_uppercase(),
            facts.driver
        )),
        grid(&[("fact", Align::Left), ("value", Align::Left)], &rows),
        paragraph(&format!("Proof: {proof}.")),
    )
}
