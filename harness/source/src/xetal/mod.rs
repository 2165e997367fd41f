//! X_eTaL, Software Wrighter's array language. `docs/xetal.md` gives the subset.
//!
//! There is no compiler as such. An interpreter runs the program, with inputs that have a type and a
//! shape but no items; what it cannot compute becomes the array program.

mod arrays;
mod builtins;
mod fault;
mod function;
mod interpret;
mod limits;
mod script;
mod signature;
mod sources;
mod syntax;
#[cfg(test)]
mod tests;
mod world;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use arrays::{Array, Lowered};
pub use function::Function;
use limits::Budget;
use overtake_array::Precision;
pub use script::Script;
use sources::Sources;
use syntax::tree::Name;
use world::World;

use crate::{Input, Resident};

/// What the command line says of a program.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub function: Option<String>,
    pub inputs: Vec<Input>,
    /// A file of inputs, which declares those that `inputs` does not.
    pub rows: Option<PathBuf>,
    pub residents: Vec<Resident>,
    pub precision: Precision,
    /// The folders in which libraries are looked for.
    pub search: Vec<PathBuf>,
}

impl Options {
    /// Whether they ask for one function, and not for the file's own results.
    pub fn call_function(&self) -> bool {
        self.function.is_some() || !self.inputs.is_empty() || self.rows.is_some()
    }

    fn open(&self, path: &Path) -> Result<World, String> {
        let sources = Sources::load(path, &self.search, self.precision)?;
        let mut given = HashMap::new();
        let mut names = BTreeSet::new();
        let mut all =
            self.inputs.iter().map(|i| &i.name).chain(self.residents.iter().map(|r| &r.name));
        if let Some(twice) = all.find(|name| !names.insert(*name)) {
            return Err(format!("{twice} is given twice; name it in one --input or --resident"));
        }
        for resident in &self.residents {
            let admit = |shape: &[usize]| {
                limits::require_shape(shape)
                    .and_then(|()| { Budget::FULL }.hold(shape))
                    .map_err(|f| f.message)
            };
            let name = resident.name.as_str().into();
            let array = Array::stored(&resident.read(admit)?);
            given.insert(Name::clone(&name), array.named(Some(name)).into());
        }
        Ok(World::new(sources, given))
    }
}

/// By the program's values: the lines that each came from, the program's own first.
fn quotes(sources: &Sources, lowered: &Lowered) -> Vec<Vec<String>> {
    let mut quoted = HashMap::new();
    let each = lowered.origins.iter().map(|origin| {
        let library = Some(origin.place).filter(|at| at.file > 0 && !sources.is_built_in(at.file));
        let places = origin.caller.into_iter().chain(library);
        let quote = |place: fault::Place| {
            quoted.entry((place.file, place.line)).or_insert_with(|| sources.quote(place)).clone()
        };
        places.map(quote).collect()
    });
    each.collect()
}
