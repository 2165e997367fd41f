//! `bench completions`: a script with which a shell completes verbs, workloads and flags.

use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::Shell;

use crate::selection::narrowed;
use crate::{Cli, Outcome, Status, help, output};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub fn run(args: &Args) -> Outcome {
    let mut script = Vec::new();
    let whole = Cli::command();
    let verbs = whole.get_subcommands().filter(|verb| !verb.is_hide_set()).cloned();
    let file = Arg::new("file").value_hint(ValueHint::FilePath);
    let mut command = help::of_run(whole.clone()).arg(file).subcommands(verbs);
    // To the shell each workload is a verb, so that it completes to its own flags.
    for workload in overtake_workloads::all() {
        let about = workload.about();
        let page = narrowed(help::of_run(whole.clone()), &about.name)?;
        let flags = page.get_arguments().filter(|flag| !flag.is_hide_set()).cloned();
        command = command.subcommand(Command::new(about.name).about(about.summary).args(flags));
    }
    clap_complete::generate(args.shell, &mut command, "bench", &mut script);
    output::print_bytes(&script).map(|()| Status::Done)
}
