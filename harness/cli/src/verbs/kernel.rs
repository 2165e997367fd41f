//! `bench kernel`: the source that a device engine compiles. OpenCL takes each kernel as a program of
//! its own, and Mojo all of them as one file.

use overtake_measure::Refusal;
use overtake_mojo::{Settings, library_source};
use overtake_plan::Plan;

use super::{Inspected, Inspection};
use crate::engines::MojoTarget;
use crate::{Outcome, Status, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inspection: Inspection,
    /// Whose source to print
    #[arg(long, value_enum, default_value_t = Route::Opencl)]
    engine: Route,
    /// For mojo: cpu, or a card as Mojo names it. It needs no Mojo and no card.
    #[arg(long, default_value = "sm_120", value_name = "TARGET", value_parser = MojoTarget::named)]
    target: MojoTarget,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Route {
    Opencl,
    Mojo,
}

pub fn run(args: &Args) -> Outcome {
    let inspected = args.inspection.resolve()?;
    output::print(&match args.engine {
        Route::Opencl => opencl(&inspected),
        Route::Mojo => mojo(&inspected, &args.target)?,
    })?;
    Ok(Status::Done)
}

fn comments(marker: &str, lines: impl IntoIterator<Item = String>) -> String {
    let each = lines.into_iter().map(|line| line.replace(char::is_control, " "));
    each.map(|line| format!("{marker} {line}\n")).collect()
}

/// A stage's formula, and the lines of source that it came from.
fn heading(inspected: &Inspected, plan: &Plan, at: usize) -> Vec<String> {
    let stage = &plan.stages[at];
    let title = format!("==== Stage {}: {} ====", at + 1, plan.formula(&inspected.program, stage));
    let origins = inspected.lines(stage).into_iter().map(|line| format!("From {line} ."));
    [title].into_iter().chain(origins).collect()
}

fn opencl(inspected: &Inspected) -> String {
    let Inspected { title, program, facts, call, .. } = inspected;
    let plan = &call.plan;
    let mut text = comments("//", [format!("{title}, for {}.", facts.name)]);
    for kernel in &call.kernels {
        let buffers = kernel.buffers.iter().map(|&buffer| plan.buffer_name(program, buffer));
        let names: Vec<String> = buffers.chain(kernel.numbers()).collect();
        let mut lines: Vec<_> =
            kernel.stages.iter().flat_map(|&at| heading(inspected, plan, at)).collect();
        lines.push(format!("Arguments: {}, {}, 0.", names.join(", "), kernel.size));
        lines.push(format!("{} groups of {}: {}.", kernel.groups, kernel.group, kernel.schedule));
        text += &format!("\n{}{}", comments("//", lines), kernel.source);
    }
    text
}

/// For a card of middling size.
fn mojo(inspected: &Inspected, MojoTarget(sizes): &MojoTarget) -> Result<String, Refusal> {
    let Inspected { title, program, .. } = inspected;
    let accelerator = &sizes[(sizes.len() - 1) / 2];
    let planned = overtake_mojo::LaunchPlan::new(program, accelerator, &Settings::default())?;
    let mut text = comments("#", [format!("{title}, for {}.", accelerator.target)]);
    let mut kernels = Vec::new();
    for launch in &planned.launches {
        let buffers =
            launch.buffers.iter().map(|&buffer| planned.plan.buffer_name(program, buffer));
        let buffers = buffers.collect::<Vec<_>>().join(", ");
        let mut lines = heading(inspected, &planned.plan, launch.stage);
        lines.push(format!("{}({buffers}, n={:?})", launch.kernel.name, launch.numbers));
        lines.push(format!("{} blocks: {}.", launch.blocks(), launch.words));
        text += &format!("#\n{}", comments("#", lines));
        if kernels.iter().all(|known: &&overtake_mojo::Kernel| known.name != launch.kernel.name) {
            kernels.push(&launch.kernel);
        }
    }
    Ok(format!("{text}\n{}", library_source(&kernels, accelerator)))
}
