//! An ONNX file as a workload, and the flags that set its dimensions and its inputs' range.

use std::collections::BTreeMap;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};
use overtake_measure::Refusal;
use overtake_source::onnx::{self, Model, Options};
use overtake_source::split_named;

use crate::{output, source};

/// A built-in workload has a flag of this name too, which takes sizes alone.
pub const DIM: &str = "dim";
pub const DIM_HELP: &str = "; or as NAME=SIZES, a named size of an ONNX model or an X_eTaL file";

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
        let (what, earlier) = match split_named(text) {
            (Some(name), sizes) => {
                (format!("--dim {name}"), named.insert(onnx::flag_name(name), sizes.to_owned()))
            }
            (None, _) => ("--dim".to_owned(), plain.replace(text.clone())),
        };
        if earlier.is_some() {
            let message = format!("{what} is given twice; list its sizes, as in 16,64\n");
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
    }
    Ok((plain, named))
}

pub fn open(name: &str, options: &Options) -> Result<Model, Refusal> {
    let model = Model::open(name.as_ref(), options).map_err(Refusal)?;
    model.notices().iter().for_each(|notice| output::notice(notice));
    Ok(model)
}
