//! `bench kernel`: the OpenCL source of each kernel. Each is compiled as a program of its own.

use super::{Inspected, Inspection};
use crate::{Outcome, Status, output};

pub fn run(args: &Inspection) -> Outcome {
    let inspected = args.resolve()?;
    let Inspected { title, program, facts, call, .. } = &inspected;
    let plan = &call.plan;
    let comment = |text: String| format!("// {}\n", text.replace(char::is_control, " "));
    let mut text = comment(format!("{title}, for {}.", facts.name));
    for kernel in &call.kernels {
        let buffers = kernel.buffers.iter().map(|&buffer| plan.buffer_name(program, buffer));
        let names: Vec<String> = buffers.chain(kernel.numbers()).collect();
        text += "\n";
        for &at in &kernel.stages {
            let formula = plan.formula(program, &plan.stages[at]);
            text += &comment(format!("==== Stage {}: {formula} ====", at + 1));
            text.extend(
                inspected
                    .lines(&plan.stages[at])
                    .iter()
                    .map(|line| comment(format!("From {line} ."))),
            );
        }
        text += &comment(format!("Arguments: {}, {}, 0.", names.join(", "), kernel.size));
        text +=
            &comment(format!("{} groups of {}: {}.", kernel.groups, kernel.group, kernel.schedule));
        text += &kernel.source;
    }
    output::print(&text)?;
    Ok(Status::Done)
}
