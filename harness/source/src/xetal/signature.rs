//! Which function is measured, and what each of its parameters is bound to.

use overtake_files::ArrayFile;

use super::Options;
use super::arrays::Operations;
use super::fault::{Place, Tried};
use super::interpret::{Body, Interpreter, Value};
use super::sources::ItemId;
use super::syntax::tree::{Name, Pattern, Statement};
use super::syntax::{ascii_name, is_function};
use super::world::World;
use crate::{Declared, Input};

pub(super) struct Signature {
    pub name: Name,
    pub place: Place,
    pub function: Value,
    pub arguments: Vec<Argument>,
    pub inputs: Vec<Input>,
}

pub(super) enum Argument {
    /// One of [`Signature::inputs`].
    Fresh(usize),
    Fixed(Value),
    Tuple(Vec<Argument>),
}

/// The functions that the file defines, each with whether it is marked and the names in its lambda.
fn defined(world: &World) -> Vec<(Name, bool, Vec<Name>)> {
    let each = world.sources.items(0).iter().filter_map(|item| match &item.statement {
        Statement::Binding(Pattern::Name(name), value) if is_function(name) => {
            Some((name.clone(), item.marked, value.parameters()))
        }
        _ => None,
    });
    each.collect()
}

fn listed(names: &[Name]) -> String {
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// Without `--function`: the marked function, or the only one. The arrays' names can settle a tie.
fn chosen(world: &World, options: &Options) -> Result<Name, String> {
    let mut all = defined(world);
    let names =
        |all: &[(Name, _, _)]| all.iter().map(|(name, ..)| name.clone()).collect::<Vec<_>>();
    let everything = listed(&names(&all));
    if let Some(typed) = &options.function {
        let spellings = [typed.clone(), format!("u:{typed}")].map(|typed| ascii_name(&typed));
        let exists =
            |name: &Name| is_function(name) && world.sources.find(ItemId::END, name).is_some();
        let missing = || format!("it defines no function {typed}; it has {everything}");
        return spellings.into_iter().flatten().find(exists).ok_or_else(missing);
    }
    if all.iter().any(|(_, marked, _)| *marked) {
        all.retain(|(_, marked, _)| *marked);
        let fits = |parameters: &[Name]| {
            options.inputs.iter().all(|input| parameters.contains(&input.name[..].into()))
        };
        if all.iter().any(|(.., parameters)| fits(parameters)) {
            all.retain(|(.., parameters)| fits(parameters));
        }
    }
    match &names(&all)[..] {
        [only] => Ok(only.clone()),
        [] => Err("it defines no function to measure; `bench eval` prints its results".to_owned()),
        several => Err(format!("choose one of {} with --function", listed(several))),
    }
}

/// The name under which the command line binds each parameter. One that has no name of its own
/// takes the next of the arrays that are left over.
fn typed_names(parameters: &[Name], world: &World, options: &Options) -> Result<Vec<Name>, String> {
    let residents = options.residents.iter().map(|resident| &resident.name);
    let typed = options.inputs.iter().map(|input| &input.name).chain(residents);
    let is_parameter = |name: &str| parameters.iter().any(|parameter| **parameter == *name);
    let mut spare: Vec<&String> = typed.clone().filter(|name| !is_parameter(name)).collect();
    spare.retain(|name| options.inputs.iter().any(|i| i.name == **name) || !world.has_used(name));
    let mut names = parameters.to_vec();
    for name in names.iter_mut().filter(|name| name.starts_with('_')) {
        if !spare.is_empty() && typed.clone().all(|typed| **typed != **name) {
            *name = spare.remove(0).as_str().into();
        }
    }
    if let Some(stray) = spare.first() {
        return Err(format!("it has no parameter {stray}; it has {}", listed(parameters)));
    }
    Ok(names)
}

impl Signature {
    pub fn new(
        world: &mut World,
        options: &Options,
        operations: &mut Operations,
    ) -> Result<Self, String> {
        let file = world.sources.label().to_owned();
        let name = chosen(world, options).map_err(|problem| format!("{file}: {problem}"))?;
        let function = evaluated(world, &name, operations)?.unwrap_or(Value::Unit);
        let place =
            world.sources.find(ItemId::END, &name).map(|(id, _)| world.sources.item(id).place);
        let place = place.unwrap_or_default();
        let mut inputs = options.inputs.clone();
        let spot = world.sources.spot(place);
        let refuse = |problem: String| format!("{spot}: {name}: {problem}");

        let callable = function.callable().map_err(|fault| refuse(fault.message))?;
        let unnamed = ["_l", "_r"].map(|name| Pattern::Name(name.into()));
        let patterns = match &callable.body {
            Body::Closure(closure) => &closure.lambda.parameters[callable.given.len()..],
            _ => &unnamed[2 - callable.wants().min(2)..],
        };
        let parameters: Vec<Name> = patterns.iter().flat_map(Pattern::names).collect();
        let names = typed_names(&parameters, world, options).map_err(refuse)?;
        if inputs.is_empty() {
            let open = |name: &&Name| options.residents.iter().all(|r| *r.name != ***name);
            inputs = from_file(options, names.iter().filter(open).collect())?;
        }
        if inputs.is_empty() {
            let example =
                names.first().map_or("x", |name| if name.starts_with('_') { "x" } else { name });
            return Err(refuse(format!(
                "declare what is new on each call, as in --input '{example}=f32[batch,432]'; its \
                 parameters are {}",
                listed(&parameters)
            )));
        }

        let mut bound = Vec::new();
        for name in &names {
            bound.push(match inputs.iter().position(|input| *input.name == **name) {
                Some(index) => Argument::Fresh(index),
                None => Argument::Fixed(evaluated(world, name, operations)?.ok_or_else(|| {
                    refuse(format!(
                        "its parameter {name} needs an --input, or --resident {name}=FILE"
                    ))
                })?),
            });
        }
        let mut bound = bound.into_iter();
        let arguments =
            patterns.iter().map(|pattern| Argument::shaped(pattern, &mut bound)).collect();
        Ok(Self { name, place, function: function.clone(), arguments, inputs })
    }

    pub fn call(
        &self,
        world: &World,
        operations: &mut Operations,
        inputs: &[Value],
    ) -> Tried<Value> {
        Interpreter::new(world, operations, None).at(self.place, |me| {
            let arguments = self.arguments.iter().map(|argument| argument.value(inputs));
            me.apply(&self.function, arguments.collect::<Result<_, _>>()?)
        })
    }
}

/// A name's value at the file's end.
fn evaluated(
    world: &mut World,
    name: &Name,
    operations: &mut Operations,
) -> Result<Option<Value>, String> {
    if let (None, Some((id, _))) =
        (world.value(ItemId::END, name), world.sources.find(ItemId::END, name))
    {
        world.evaluate(id, operations).map_err(|fault| world.sources.describe(&fault))?;
    }
    Ok(world.value(ItemId::END, name).cloned())
}

/// The parameters that a file has arrays for. Its only array needs no name, and goes to the first.
fn from_file(options: &Options, open: Vec<&Name>) -> Result<Vec<Input>, String> {
    let Some(path) = &options.rows else { return Ok(Vec::new()) };
    let read = || {
        if !path.is_file() && path.exists() {
            return Err("a pipe is read only once, so declare its arrays with --input".to_owned());
        }
        let file = ArrayFile::open(path)?;
        let mut found: Vec<_> =
            open.iter().filter_map(|name| Some((name, file.get(name)?))).collect();
        found.extend(open.first().filter(|_| found.is_empty()).zip(file.only()));
        let each = found.into_iter().map(|(name, stored)| {
            Ok(Input { name: name.to_string(), declared: Declared::rows_of(&stored?) })
        });
        each.collect()
    };
    read().map_err(|problem: String| format!("--inputs {}: {problem}", path.display()))
}

impl Argument {
    fn shaped(pattern: &Pattern, bound: &mut impl Iterator<Item = Self>) -> Self {
        match pattern {
            Pattern::Name(_) => bound.next(),
            Pattern::Ignored => None,
            Pattern::Tuple(parts) => {
                Some(Self::Tuple(parts.iter().map(|p| Self::shaped(p, bound)).collect()))
            }
        }
        .unwrap_or(Self::Fixed(Value::Unit))
    }

    fn value(&self, inputs: &[Value]) -> Tried<Value> {
        match self {
            Self::Fresh(index) => Ok(inputs[*index].clone()),
            Self::Fixed(value) => Ok(value.clone()),
            Self::Tuple(parts) => {
                Value::tuple(parts.iter().map(|p| p.value(inputs)).collect::<Result<_, _>>()?)
            }
        }
    }
}
