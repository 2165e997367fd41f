//! X_eTaL, Software Wrighter's array language. `docs/xetal.md` gives the subset.
//!
//! There is no compiler as such. An interpreter runs the program, with inputs that have a type and a
//! shape but no items; what it cannot compute becomes the array program.

mod arrays;
mod builtins;
mod fault;
mod interpret;
mod limits;
mod measured;
mod script;
mod sources;
mod syntax;
#[cfg(test)]
mod tests;
mod world;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use arrays::{Array, Lowered, Operations, Type};
use interpret::Value;
use limits::Budget;
pub use measured::Function;
use overtake_array::{DType, Point, Precision};
pub use script::Script;
use sources::{ItemId, Sources};
use syntax::tree::{Name, Statement};
use world::World;

use crate::{Input, Resident};

/// What the command line says of a program.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub function: Option<String>,
    /// The variables to measure, in place of a function.
    pub results: Vec<String>,
    pub inputs: Vec<Input>,
    /// A file of inputs, which declares those that `inputs` does not.
    pub rows: Option<PathBuf>,
    pub residents: Vec<Resident>,
    /// The arrays that are kept between calls.
    pub states: Vec<String>,
    /// The sizes that were typed for each name beside the batch.
    pub dims: BTreeMap<String, String>,
    /// Whether a batch was asked for, which is then the first axis of an input that has no type.
    pub has_batch: bool,
    pub precision: Precision,
    /// The folders in which libraries are looked for.
    pub search: Vec<PathBuf>,
}

impl Options {
    /// Whether they ask for a call on inputs, and not for the file's own results.
    pub fn call_function(&self) -> bool {
        self.function.is_some()
            || self.rows.is_some()
            || !(self.inputs.is_empty() && self.results.is_empty() && self.states.is_empty())
    }

    fn open(&self, path: &Path) -> Result<World, String> {
        let world = World::new(Sources::load(path, &self.search, self.precision)?);
        let inputs = || self.inputs.iter().map(|input| &input.name);
        let residents = self.residents.iter().map(|resident| &resident.name);
        // A resident may give a state its first contents.
        let twice = repeated(inputs().chain(residents)).or(repeated(inputs().chain(&self.states)));
        if let Some(twice) = twice {
            return Err(format!("{twice} is given twice; name it in one --input or --resident"));
        }
        let constant = self.residents.iter().filter(|resident| !resident.has_dims());
        let given = constant.map(|resident| read(resident, &world, &Point::default()));
        Ok(world.with(given.collect::<Result<_, _>>()?))
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(*name))
}

fn read(resident: &Resident, world: &World, point: &Point) -> Result<(Name, Value), String> {
    let admit = |shape: &[usize]| {
        let held = limits::require_shape(shape).and_then(|()| { Budget::FULL }.hold(shape));
        held.map_err(|fault| fault.message)
    };
    let name = Name::from(resident.name.as_str());
    let array = resident.read(point, || as_bound(world, &name), admit)?;
    Ok((name.clone(), Array::stored(&array).named(Some(name)).into()))
}

/// The type and shape of the program's own variable. Its data may be what is missing, and then only a
/// shape that is written out counts.
fn as_bound(world: &World, name: &Name) -> Option<(DType, Vec<usize>)> {
    let mut operations = Operations::new(Budget::FULL);
    if let Ok(value) = world.clone().last_value(name, &mut operations) {
        let array = value.as_ref()?.array().ok()?;
        let dtype = if array.kind == Type::Float { DType::Double } else { DType::Int };
        return Some((dtype, array.shape.clone()));
    }
    let (id, _) = world.sources.find(ItemId::END, name)?;
    let Statement::Binding(_, value) = &world.sources.item(id).statement else { return None };
    let lengths = operations.counts(value.written_shape()?, "the shape").ok()?;
    Some((DType::Double, lengths.into_iter().map(|n| n.try_into().ok()).collect::<Option<_>>()?))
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
