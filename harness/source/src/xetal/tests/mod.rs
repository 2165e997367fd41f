//! Programs are run from their text. Array programs go to the reference evaluator.

mod fuzz;
mod generated;
mod language;
mod measured;
mod refusals;
mod top_level;

use std::path::PathBuf;

use overtake_array::{Point, Precision};

use super::limits::Budget;
use super::{Function, Options, Script};
use crate::testing::{Tested, batch, call};

const ACCEL: &str = "\"ac:\" u_se< \"Accel\"\n";

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Tested<Self> {
        tempfile::tempdir().map(Self).map_err(|error| error.to_string())
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Tested<PathBuf> {
        let path = self.0.path().join(name);
        let folder = std::fs::create_dir_all(path.parent().unwrap_or(&path));
        folder.and_then(|()| std::fs::write(&path, text)).map_err(|error| error.to_string())?;
        Ok(path)
    }

    /// Without this folder's path.
    fn plain(&self, message: String) -> String {
        message.replace(&format!("{}/", self.0.path().display()), "")
    }

    /// What a program prints in f64, and the notices.
    fn script(&self, text: impl AsRef<[u8]>, budget: Budget) -> Tested<(String, Vec<String>)> {
        let search = vec![self.0.path().join("path")];
        let options = Options { precision: Precision::F64, search, ..Options::default() };
        let script = Script::within(budget, &self.write("t.xtl", text)?, &options);
        let script = script.map_err(|message| self.plain(message))?;
        let outputs =
            if script.needs_engine() { call(&script, &Point::default(), &[])? } else { vec![] };
        script.print(&outputs, 1e-12)
    }

    /// `arrays` has an input's declaration in each word, or a resident's after a `+`.
    fn function(&self, text: &str, arrays: &str, precision: Precision) -> Tested<Function> {
        let mut options = Options { precision, ..Options::default() };
        for word in arrays.split(' ') {
            match word.strip_prefix('+') {
                Some(resident) => options.residents.push(resident.parse()?),
                None => options.inputs.push(word.parse()?),
            }
        }
        Function::open(&self.write("t.xtl", text)?, &options).map_err(|message| self.plain(message))
    }
}

/// The lines that a program prints, on which the host and the array program must agree.
fn printed(text: &str) -> Tested<String> {
    let (printed, notices) = Folder::new()?.script(text, Budget::FULL)?;
    assert!(notices.iter().all(|notice| !notice.contains("differ")), "{text}: {notices:?}");
    Ok(printed.trim_end_matches('\n').to_owned())
}
