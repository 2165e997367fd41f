//! What is measured: one of the file's functions, or its top level.

use crate::xetal::Options;
use crate::xetal::arrays::{Operations, Type};
use crate::xetal::limits::Budget;
use crate::xetal::sources::ItemId;
use crate::xetal::syntax::tree::{Name, Pattern, Statement};
use crate::xetal::syntax::{ascii_name, is_function};
use crate::xetal::world::World;

pub(super) enum Entry {
    /// The arguments are its parameters, under the names that the command line binds.
    Function { name: Name, arguments: Vec<Pattern> },
    /// `--result`.
    Variables(Vec<Name>),
    /// The results of the top level that follow from an input.
    Statements(Vec<ItemId>),
}

/// A function that the file defines.
struct Defined {
    name: Name,
    is_marked: bool,
    /// Unless it is no lambda.
    parameters: Option<Vec<Name>>,
}

fn defined(world: &World) -> Vec<Defined> {
    let each = world.sources.items(0).iter().filter_map(|item| match &item.statement {
        Statement::Binding(Pattern::Name(name), value) if is_function(name) => Some(Defined {
            name: name.clone(),
            is_marked: item.marked.is_some(),
            parameters: value
                .lambda()
                .map(|f| f.parameters.iter().flat_map(Pattern::names).collect()),
        }),
        _ => None,
    });
    each.collect()
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    let names: Vec<&str> = names.into_iter().map(|name| &**name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// Without `--function`: the marked function, or the only one. The inputs' names can settle a tie, or
/// show that the top level is meant, which is `None`.
pub(super) fn function(world: &World, options: &Options) -> Result<Option<Name>, String> {
    let mut all = defined(world);
    let names = |all: &[Defined]| listed(all.iter().map(|function| &function.name));
    if let Some(typed) = &options.function {
        let spellings = [typed.clone(), format!("u:{typed}")].map(|typed| ascii_name(&typed));
        let exists =
            |name: &Name| is_function(name) && world.sources.find(ItemId::END, name).is_some();
        let missing = || format!("it defines no function {typed}; it has {}", names(&all));
        return spellings.into_iter().flatten().find(exists).map(Some).ok_or_else(missing);
    }
    let inputs = || options.inputs.iter().map(|input| input.name.as_str());
    let has = |parameters: &[Name], input: &str| parameters.iter().any(|name| **name == *input);
    let fits = |f: &Defined| f.parameters.as_ref().is_some_and(|p| inputs().all(|i| has(p, i)));
    if all.iter().any(|function| function.is_marked) {
        all.retain(|function| function.is_marked);
        if all.iter().any(fits) {
            all.retain(fits);
        }
    }
    let are_variables = inputs().count() > 0 && inputs().all(|i| world.sources.bindings(i) > 0);
    let takes_an_input = |f: &Defined| {
        let takes = |p: &Vec<Name>| has(p, "_r") || inputs().any(|input| has(p, input));
        f.parameters.as_ref().is_none_or(takes) || !options.states.is_empty()
    };
    match &all[..] {
        _ if !options.results.is_empty() => Ok(None),
        [only] if takes_an_input(only) || !are_variables => Ok(Some(only.name.clone())),
        [_, _, ..] if !are_variables => Err(format!(
            "choose one of {} with --function, or a variable of the top level with --input",
            names(&all)
        )),
        _ => Ok(None),
    }
}

/// The results of the top level that follow from these variables.
pub(super) fn statements(world: &World, variables: &[Name]) -> Vec<ItemId> {
    let items = world.sources.items(0).iter().enumerate();
    let results = items.filter(|(_, item)| matches!(item.statement, Statement::Value(_)));
    let follows = |id: &ItemId| {
        let needed = world.needed(&[*id], variables);
        needed.map_or(true, |needed| world.dependents(&needed, variables).contains(id))
    };
    results.map(|(index, _)| ItemId { file: 0, index }).filter(follows).collect()
}

/// The file's first array of Floats that a result follows from.
pub(super) fn likeliest_input(world: &World) -> Option<Name> {
    let mut world = world.clone();
    let mut operations = Operations::new(Budget::FULL);
    let sources = world.sources.clone();
    let mut bound = sources.items(0).iter().flat_map(|item| match &item.statement {
        Statement::Binding(pattern, _) => pattern.names(),
        _ => Vec::new(),
    });
    bound.find(|name| {
        let value = world.last_value(name, &mut operations).ok().flatten();
        let array = value.as_ref().and_then(|value| value.array().ok());
        array.is_some_and(|array| array.kind == Type::Float && array.count() > 1)
            && !world.given.contains_key(name)
            && !statements(&world, std::slice::from_ref(name)).is_empty()
    })
}
