//! `bench list`: the workloads, each with what it runs when no size is given.

use overtake_report::paragraph;

use crate::{Outcome, Status, output};

pub fn run() -> Outcome {
    let entries = overtake_workloads::all().into_iter().map(|workload| {
        let about = workload.about();
        let sizes = about.flags.iter().map(|flag| match flag.default.as_str() {
            "" => format!("[--{} N]", flag.name),
            default => format!("--{} {default}", flag.name),
        });
        let settings = about.settings.iter().map(|setting| {
            let flag = format!("--{} {}", setting.name, setting.placeholder);
            if setting.required && setting.alternative.is_none() {
                flag
            } else {
                format!("[{flag}]")
            }
        });
        // A flag and its value stay on one line.
        let flags: Vec<String> =
            sizes.chain(settings).map(|flag| flag.replace(' ', "\u{a0}")).collect();
        paragraph(&format!("{}: {}", about.name, about.summary))
            + &paragraph(&format!("  {}", flags.join(" "))).replace('\u{a0}', " ")
    });
    output::print(&entries.collect::<String>())?;
    Ok(Status::Done)
}
