//! An X_eTaL file as a workload, and the flags that bind its arrays.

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
    /// A parameter that is new on each call, as in x=f32[batch,432] or ids=i64[batch,16]:1..27
    #[arg(long = "input", value_name = "NAME=TYPE", help_heading = HEADING)]
    declared: Vec<Input>,
    /// A parameter or variable that is bound once: a file's array, or a random one such as w=f32[433,64]
    #[arg(long = "resident", value_name = "NAME=FILE", help_heading = HEADING)]
    residents: Vec<Resident>,
}

pub fn ends_in(name: &str, kind: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(kind))
}

pub fn is_xetal(name: &str) -> bool {
    ends_in(name, "xtl")
}

impl SourceFlags {
    pub fn is_empty(&self) -> bool {
        self.function.is_none() && self.declared.is_empty() && self.residents.is_empty()
    }

    pub fn rebase(&mut self, folder: &Path) {
        self.residents.iter_mut().for_each(|resident| resident.rebase(folder));
    }

    /// The widest that an input is declared in.
    pub fn precision(&self) -> Option<Precision> {
        let declared = self.declared.iter().filter_map(|input| input.declared.precision);
        declared.max_by_key(|precision| precision.stored().bits())
    }

    fn options(&self, rows: Option<&Path>, precision: Precision) -> Options {
        let search = std::env::var_os("XETAL_PATH").unwrap_or_default();
        Options {
            function: self.function.clone(),
            inputs: self.declared.clone(),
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
    ) -> Result<Box<dyn Workload>, Refusal> {
        let function =
            Function::open(name.as_ref(), &self.options(rows, precision)).map_err(Refusal)?;
        function.notices().iter().for_each(|notice| output::notice(notice));
        Ok(Box::new(function))
    }
}
