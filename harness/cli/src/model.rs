//! An ONNX file as a workload, and the flags that set its dimensions and its inputs' range.

use std::collections::BTreeMap;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};
use overtake_array::{Precision, Workload};
use overtake_measure::Refusal;
use overtake_source::onnx::{self, Model, Options};

use crate::{output, source};

/// A built-in workload has a flag of this name too, which takes sizes alone.
pub const DIM: &str = "dim";
pub const DIM_HELP: &str = "; or as NAME=SIZES, a symbolic dimension of an ONNX model";

pub const RANGE: &str = "range";

pub fn range_flag() -> Arg {
    let help = "Where an ONNX model's generated reals lie, for one input or all [default: -1..1]";
    let arg = Arg::new(RANGE).long(RANGE).value_name("[NAME=]LOW..HIGH").help(help);
    arg.action(ArgAction::Append).allow_hyphen_values(true)
}

pub fn is_onnx(name: &str) -> bool {
    source::ends_in(name, "onnx")
}

/// What was typed for `--dim`: the sizes without a name, and those of each name.
pub fn dims(
    matches: &ArgMatches,
) -> Result<(Option<String>, BTreeMap<String, String>), clap::Error> {
    let mut plain = None;
    let mut named = BTreeMap::new();
    for text in matches.get_many::<String>(DIM).into_iter().flatten() {
        // A range may be written `1..=8`.
        let name_ends = text.match_indices('=').find(|(at, _)| !text[..*at].ends_with(".."));
        let (what, earlier) = match name_ends.map(|(at, _)| (&text[..at], &text[at + 1..])) {
            Some((name, sizes)) => {
                (format!("--dim {name}"), named.insert(onnx::flag_name(name), sizes.to_owned()))
            }
            None => ("--dim".to_owned(), plain.replace(text.clone())),
        };
        if earlier.is_some() {
            let message = format!("{what} is given twice; list its sizes, as in 16,64\n");
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
    }
    Ok((plain, named))
}

/// That of the first model among a verb's workloads. Each verb declares them after these flags,
/// since parsing an argument takes it out of `matches`.
pub fn precision(matches: &ArgMatches) -> Option<Precision> {
    let given = |id| matches.try_get_many::<String>(id).ok().flatten().into_iter().flatten();
    let mut names = given("workload").chain(given("workloads"));
    onnx::precision(names.find(|name| is_onnx(name))?.as_ref())
}

pub fn open(
    name: &str,
    dims: &BTreeMap<String, String>,
    ranges: &[String],
    rows: Option<&Path>,
    precision: Precision,
) -> Result<Box<dyn Workload>, Refusal> {
    let options = Options {
        dims: dims.clone(),
        rows: rows.map(Path::to_owned),
        precision,
        ranges: ranges.to_vec(),
    };
    let model = Model::open(name.as_ref(), &options).map_err(Refusal)?;
    model.notices().iter().for_each(|notice| output::notice(notice));
    Ok(Box::new(model))
}
