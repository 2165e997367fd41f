//! The workloads' flags as the parser sees them. Each workload declares its own, so they are built
//! at run time.

use std::collections::BTreeSet;
use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use overtake_array::{About, Flag, Point, Precision, Setting};
use overtake_measure::Refusal;

use super::{WorkloadFlags, abouts, built_in};
use crate::model::{self, DIM, DIM_HELP, RANGE, is_onnx};
use crate::source::{SourceFlags, is_xetal};

const PRECISION: &str = "precision";
const NO_FUSE: &str = "no-fuse";

const HEADING: &str =
    "Sizes and data (SIZES is a size, a range such as 1..8192, or a list such as 1..64,1936)";

/// The command with only this workload's flags left in its help, each with its own default.
pub fn narrowed(command: Command, workload: &str) -> Result<Command, Refusal> {
    let source_flags = SourceFlags::augment_args(Command::new(""))
        .get_arguments()
        .map(|arg| arg.get_id().to_string())
        .collect::<Vec<_>>();
    let mut shown = vec![Point::BATCH.to_owned()];
    let mut helps = Vec::new();
    let summary = if is_xetal(workload) {
        shown.extend(source_flags.iter().cloned().chain([DIM.to_owned()]));
        helps.push((DIM.to_owned(), "As NAME=SIZES, a named axis or a variable".to_owned()));
        "An X_eTaL file".to_owned()
    } else if is_onnx(workload) {
        shown.extend([DIM, RANGE].map(str::to_owned));
        helps.push((DIM.to_owned(), "As NAME=SIZES, a symbolic dimension of the model".to_owned()));
        "An ONNX model".to_owned()
    } else if model::is_gguf(workload) {
        shown.extend(["context", "depth"].map(str::to_owned));
        "A language model, for `prefill` and then `generate`".to_owned()
    } else {
        let about = built_in(workload)?.about();
        shown = names(&about).cloned().collect();
        helps.extend(about.flags.iter().map(|flag| (flag.name.clone(), with_default(flag))));
        helps.extend(about.settings.into_iter().map(|setting| (setting.name, setting.help)));
        about.summary
    };
    let command = command.about(format!("{workload}: {summary}")).mut_args(|arg| {
        let id = arg.get_id().to_string();
        if arg.get_help_heading() != Some(HEADING) && !source_flags.contains(&id) {
            return arg;
        }
        let arg = arg.hide(!shown.contains(&id));
        match helps.iter().find(|(name, _)| *name == id) {
            Some((_, help)) => arg.help(help),
            None if id == Point::BATCH => arg.help("Rows in a call"),
            None => arg,
        }
    });
    Ok(command)
}

fn with_default(Flag { help, default, .. }: &Flag) -> String {
    if default.is_empty() { help.clone() } else { format!("{help} [default: {default}]") }
}

fn names(about: &About) -> impl Iterator<Item = &String> {
    about.flags.iter().map(|flag| &flag.name).chain(about.settings.iter().map(|s| &s.name))
}

impl Args for WorkloadFlags {
    fn augment_args(mut command: Command) -> Command {
        let precision =
            Arg::new(PRECISION).long(PRECISION).value_name("FORMAT").default_value("f32");
        let no_fuse = Arg::new(NO_FUSE).long(NO_FUSE).action(ArgAction::SetTrue);
        command = command.args([
            precision
                .value_parser(str::parse::<Precision>)
                .help("The format of real numbers: f64, f32, or f16 summed in f32"),
            no_fuse.help("Store the result of every operation; a run measures each size both ways"),
        ]);
        let abouts = abouts();
        let mut seen = BTreeSet::new();
        let arg = |name: &String, help: &str| {
            let owners =
                abouts.iter().filter(|about| names(about).any(|declared| declared == name));
            let owners: Vec<&str> = owners.map(|about| about.name.as_str()).collect();
            let whose = if owners.len() < abouts.len() {
                format!(" ({})", owners.join(", "))
            } else {
                String::new()
            };
            let arg = Arg::new(name).long(name).help_heading(HEADING);
            match name == DIM {
                true => arg.help(format!("{help}{whose}{DIM_HELP}")).action(ArgAction::Append),
                false => arg.help(format!("{help}{whose}")),
            }
        };
        for about in &abouts {
            let sizes = about.flags.iter().map(|flag| {
                arg(&flag.name, &flag.help).value_name("SIZES").allow_hyphen_values(true)
            });
            let settings = about.settings.iter().map(|setting| {
                let arg = arg(&setting.name, &setting.help).value_name(&setting.placeholder);
                arg.value_parser(clap::value_parser!(OsString))
            });
            command =
                command.args(sizes.chain(settings).filter(|arg| seen.insert(arg.get_id().clone())));
        }
        SourceFlags::augment_args(command.arg(model::range_flag().help_heading(HEADING)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for WorkloadFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let source = SourceFlags::from_arg_matches(matches)?;
        let typed = matches.value_source(PRECISION) == Some(ValueSource::CommandLine);
        let given = matches.get_one(PRECISION).copied().filter(|_| typed);
        let precision = given.or(source.precision());
        let mut flags =
            Self { precision, unfused: matches.get_flag(NO_FUSE), source, ..Self::default() };
        for about in abouts() {
            for Flag { name, .. } in about.flags.into_iter().filter(|flag| flag.name != DIM) {
                flags.sizes.extend(matches.get_one(&name).cloned().map(|text| (name, text)));
            }
            for Setting { name, .. } in about.settings {
                flags.settings.extend(matches.get_one(&name).cloned().map(|text| (name, text)));
            }
        }
        let (plain, named) = model::dims(matches)?;
        flags
            .sizes
            .extend(plain.map(|text| (DIM.to_owned(), text)).into_iter().chain(named.clone()));
        let ranges = matches.get_many(RANGE).into_iter().flatten().cloned().collect();
        let is_given = |id| matches.try_contains_id(id).unwrap_or(false);
        let has_own_engines = is_given("engine_command") || is_given("command");
        Ok(Self { dims: named, ranges, has_own_engines, ..flags })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
