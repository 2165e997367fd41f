//! `bench devices`: the OpenCL devices, as `--device opencl:N` counts them.

use overtake_array::text;
use overtake_device::{DeviceChoice, Facts};
use overtake_measure::Refusal;
use overtake_report::{labelled, paragraph};

use crate::{Outcome, Status, output};

#[derive(clap::Args)]
pub struct Args {
    /// How to print them
    #[arg(long, default_value = "table", value_parser = ["table", "json"])]
    format: String,
}

pub fn run(args: &Args) -> Outcome {
    let devices = overtake_opencl::devices()?;
    if args.format == "json" {
        output::print(&format!("{}\n", serde_json::json!(devices)))?;
        return Ok(Status::Done);
    }
    if devices.is_empty() {
        output::notice("no OpenCL device was found; install a card's driver, or PoCL for the CPU");
    }
    let automatic = DeviceChoice::Auto.among(&devices).map_err(Refusal)?;
    for (index, device) in devices.iter().enumerate() {
        let default = automatic.iter().any(|chosen| chosen.index == index);
        output::print(&describe(index, device, default))?;
    }
    Ok(Status::Done)
}

fn describe(index: usize, device: &Facts, default: bool) -> String {
    let kind = device.kind.to_string().to_uppercase();
    let chosen = if default { "  (chosen by --device auto)" } else { "" };
    let title = paragraph(&format!("opencl:{index}  {kind}  {}{chosen}", device.name));
    let lines = std::iter::once(device.driver.clone()).chain(limits(device));
    lines.fold(title, |text, line| text + &labelled("  ", &line))
}

/// What it has, in three phrases.
pub fn limits(device: &Facts) -> [String; 3] {
    let Facts { compute_units, clock_mhz, group_limit, .. } = device;
    let local = match device.local_bytes {
        0 => "no local memory of its own".to_owned(),
        bytes => format!("{} KiB of local memory", bytes >> 10),
    };
    let word = |has| if has { "supported" } else { "absent" };
    [
        format!(
            "{compute_units} compute units at {clock_mhz} MHz, groups of up to {group_limit}, {local}"
        ),
        format!(
            "{} in step, {} registers to an item; f64 {}, f16 {}",
            text::counted(device.group_width as u64, "item"),
            device.item_registers,
            word(device.f64),
            word(device.f16)
        ),
        format!(
            "{} of memory{}, at most {} in one piece",
            text::bytes(device.memory_bytes),
            if device.unified_memory { " shared with the host" } else { "" },
            text::bytes(device.allocation_limit)
        ),
    ]
}
