//! What `--help` shows: the verbs alone, or the flags that apply to the workload that was named.

use std::ffi::OsString;

use clap::{ArgMatches, Command};
use overtake_measure::Refusal;

use crate::selection::narrowed;

const USAGE: &str = "bench WORKLOAD [OPTIONS], or bench COMMAND [OPTIONS]. Each has a --help.";

const EXAMPLES: &str = "Examples: bench suite; bench world-model --batch 1..8192; bench model.onnx";

const EXIT_CODES: &str = "Exit codes: 0 done; 1 a wrong answer, a regression or a failed engine; \
                          2 bad usage or refused input.";

/// One screen, with a line for each verb.
pub fn overview(command: &Command) -> String {
    let about =
        |command: &Command| command.get_about().map(ToString::to_string).unwrap_or_default();
    let verbs = command.get_subcommands().filter(|verb| !verb.is_hide_set());
    let lines: String =
        verbs.map(|verb| format!("  {:12} {}\n", verb.get_name(), about(verb))).collect();
    format!("{}\nUsage: {USAGE}\n\n{lines}{EXAMPLES}\n", about(command))
}

/// The help for a command line that asks for it and names one workload; `None` if it names none.
pub fn of_workload(command: Command, arguments: &[OsString]) -> Result<Option<String>, Refusal> {
    let others = arguments.iter().filter(|&word| word != "--help" && word != "-h");
    let Ok(matches) = command.clone().ignore_errors(true).try_get_matches_from(others) else {
        return Ok(None);
    };
    let verb = matches.subcommand_name();
    let innermost = matches.subcommand().map_or(&matches, |(_, inner)| inner);
    let Some(workload) = only_workload(innermost) else { return Ok(None) };
    let page = match verb.and_then(|name| command.find_subcommand(name)) {
        // Some verbs take a workload's name only to filter records.
        Some(verb)
            if verb.get_positionals().all(|arg| !arg.get_id().as_str().starts_with("workload")) =>
        {
            return Ok(None);
        }
        Some(verb) => verb
            .clone()
            .bin_name(format!("bench {}", verb.get_name()))
            .max_term_width(crate::HELP_WIDTH),
        None => of_run(command).override_usage(format!("bench {workload} [OPTIONS]")),
    };
    Ok(Some(narrowed(page, workload)?.after_help(EXIT_CODES).render_help().to_string()))
}

/// The flags of `bench WORKLOAD`, as a command of their own.
pub fn of_run(command: Command) -> Command {
    let flags = command.get_arguments().filter(|arg| !arg.is_positional()).cloned();
    Command::new("bench").args(flags).max_term_width(crate::HELP_WIDTH)
}

fn only_workload(matches: &ArgMatches) -> Option<&str> {
    let given = |id| matches.try_get_many::<String>(id).ok().flatten().into_iter().flatten();
    let mut names = given("workload").chain(given("workloads"));
    names.next().filter(|_| names.next().is_none()).map(String::as_str)
}
