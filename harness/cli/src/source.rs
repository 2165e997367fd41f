//! An X_eTaL file as a workload, and the flags that bind its arrays.

use std::collections::BTreeMap;
use std::path::Path;

use overtake_array::{Precision, Workload};
use overtake_measure::Refusal;
use overtake_source::xetal::{Function, Options, Script};
use overtake_source::{Input, Resident};

use crate::output;

const HEADING: &str = "For an X_eTaL file (quote what has brackets)";

#[derive(Clone, Default, clap::Args)]
pub struct SourceFlags {
    /// The function to measure [default: the one marked with gp:a_ccel<, or the only one]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    function: Option<String>,
    /// A variable of the top level to measure, in place of a function [default: the results that follow from an input]
    #[arg(long = "result", value_name = "NAME", value_delimiter = ',', conflicts_with = "function", help_heading = HEADING)]
    results: Vec<String>,
    /// A parameter or variable that is new on each call: x as the file binds it, x=f32[batch,432] or ids=i64[batch,16]:1..27
    #[arg(long = "input", value_name = "NAME[=TYPE]", help_heading = HEADING)]
    declared: Vec<Input>,
    /// A parameter or variable that is bound once: a file's array, or a random one such as w=f32[433,64]
    #[arg(long = "resident", value_name = "NAME=FILE", help_heading = HEADING)]
    residents: Vec<Resident>,
    /// A parameter or variable that stays on the device, and that each call's result replaces
    #[arg(long = "state", value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    states: Vec<String>,
}

/// What was typed for each `--dim`, and whether anything was for `--batch`.
pub struct Sizes<'a> {
    pub dims: &'a BTreeMap<String, String>,
    pub has_batch: bool,
}

pub fn ends_in(name: &str, kind: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(kind))
}

pub fn is_xetal(name: &str) -> bool {
    ends_in(name, "xtl")
}

impl SourceFlags {
    pub fn is_empty(&self) -> bool {
        self.residents.is_empty() && !self.options(None, Precision::F32).call_function()
    }

    pub fn rebase(&mut self, folder: &Path) {
        self.residents.iter_mut().for_each(|resident| resident.rebase(folder));
    }

    /// The widest that an input is declared in.
    pub fn precision(&self) -> Option<Precision> {
        let declared = self.declared.iter().filter_map(|input| input.declared()?.precision);
        declared.max_by_key(|precision| precision.stored().bits())
    }

    fn options(&self, rows: Option<&Path>, precision: Precision) -> Options {
        let search = std::env::var_os("XETAL_PATH").unwrap_or_default();
        Options {
            function: self.function.clone(),
            results: self.results.clone(),
            inputs: self.declared.clone(),
            states: self.states.clone(),
            dims: BTreeMap::new(),
            has_batch: rows.is_some(),
            rows: rows.map(Path::to_owned),
            residents: self.residents.clone(),
            precision,
            search: std::env::split_paths(&search).filter(|f| !f.as_os_str().is_empty()).collect(),
        }
    }

    /// The file's own results, if it is X_eTaL and no function is asked for.
    pub fn script(
        &self,
        name: &str,
        rows: Option<&Path>,
        precision: Precision,
    ) -> Result<Option<Script>, Refusal> {
        let options = self.options(rows, precision);
        if !is_xetal(name) || options.call_function() {
            return Ok(None);
        }
        let script = Script::open(name.as_ref(), &options).map_err(Refusal)?;
        script.notices().iter().for_each(|notice| output::notice(notice));
        Ok(Some(script))
    }

    pub fn function(
        &self,
        name: &str,
        rows: Option<&Path>,
        precision: Precision,
        sizes: Sizes<'_>,
    ) -> Result<Box<dyn Workload>, Refusal> {
        let mut options = self.options(rows, precision);
        options.dims.clone_from(sizes.dims);
        options.has_batch |= sizes.has_batch;
        Ok(Box::new(Function::open(name.as_ref(), &options).map_err(Refusal)?))
    }
}
