//! What the command line binds: which arrays are parameters, and which replace variables.

use std::collections::HashSet;

use overtake_files::ArrayFile;

use super::entry::{self, Entry, listed};
use crate::xetal::Options;
use crate::xetal::arrays::Operations;
use crate::xetal::fault::{Fault, Origin, Place, Tried};
use crate::xetal::interpret::{Body, Interpreter, Value};
use crate::xetal::limits::Budget;
use crate::xetal::sources::ItemId;
use crate::xetal::syntax::tree::{Name, Pattern, Statement};
use crate::xetal::world::World;
use crate::{Declared, Input, Typed};

pub(super) struct Signature {
    pub entry: Entry,
    pub place: Place,
    pub inputs: Vec<Input>,
    pub states: Vec<Name>,
    /// Those of the inputs and states that replace a variable of the top level.
    pub variables: Vec<Name>,
    /// The statements that a call rests on, each after all that it needs.
    pub needed: Vec<ItemId>,
    /// What was chosen for the user.
    pub notice: Option<String>,
}

/// A value that a call gives.
#[derive(Clone)]
pub(super) struct Outcome {
    pub name: String,
    pub origin: Origin,
    pub value: Value,
}

fn described(world: &World) -> impl Fn(Fault) -> String + use<> {
    let sources = world.sources.clone();
    move |fault| sources.describe(&fault)
}

fn names<'a>(typed: impl IntoIterator<Item = &'a String>) -> Vec<Name> {
    typed.into_iter().map(|name| name.as_str().into()).collect()
}

/// The statements that bind these names at the file's end, unless the command line does.
fn binders(world: &World, names: &[Name]) -> Vec<ItemId> {
    let open = names.iter().filter(|name| !world.given.contains_key(*name));
    open.filter_map(|name| Some(world.sources.find(ItemId::END, name)?.0)).collect()
}

impl Signature {
    pub fn new(world: &mut World, options: &Options) -> Result<Self, String> {
        let file = world.sources.label().to_owned();
        let refuse = |problem| format!("{file}: {problem}");
        let signature = match entry::function(world, options).map_err(refuse)? {
            Some(name) => Self::of_function(world, options, name)?,
            None => Self::of_top_level(world, options)?,
        };
        if let Some(twice) = signature.variables.iter().find(|v| world.sources.bindings(v) > 1) {
            return Err(refuse(format!("{twice} is bound more than once; give each its own name")));
        }
        let used = world.sources.used_by(&signature.needed);
        let arguments = signature.entry.names();
        let inputs = signature.inputs.iter().map(|input| &input.name);
        let residents = options.residents.iter().map(|resident| &resident.name);
        let is_stray = |name: &&Name| !used.contains(*name) && !arguments.contains(name);
        match names(inputs.chain(&options.states).chain(residents)).iter().find(is_stray) {
            Some(stray) => Err(refuse(format!("no result follows from a variable {stray}"))),
            None => Ok(signature),
        }
    }

    fn of_top_level(world: &World, options: &Options) -> Result<Self, String> {
        let file = world.sources.label();
        let mut inputs = options.inputs.clone();
        let mut notice = None;
        if inputs.is_empty() {
            let name = entry::likeliest_input(world).ok_or_else(|| {
                format!("{file}: name the variable that is new on each call, with --input NAME")
            })?;
            notice = Some(format!("{name} is new on each call; --input chooses another variable"));
            let declared = Typed::AsBound { range: String::new() };
            inputs.push(Input { name: name.to_string(), declared });
        }
        let states = names(&options.states);
        let variables = [names(inputs.iter().map(|input| &input.name)), states.clone()].concat();
        let results = names(&options.results);
        if let Some(stray) = results.iter().find(|name| world.sources.bindings(name) == 0) {
            return Err(format!("{file}: --result: it has no variable {stray}"));
        }
        let (roots, entry) = if results.is_empty() {
            let statements = entry::statements(world, &variables);
            (statements.clone(), Entry::Statements(statements))
        } else {
            (binders(world, &results), Entry::Variables(results))
        };
        let needed = world.needed(&roots, &variables).map_err(described(world))?;
        let place = roots.first().map(|&id| world.sources.item(id).place).unwrap_or_default();
        Ok(Self { entry, place, inputs, states, variables, needed, notice })
    }

    fn of_function(world: &mut World, options: &Options, name: Name) -> Result<Self, String> {
        let roots = binders(world, std::slice::from_ref(&name));
        let place = roots.first().map(|&id| world.sources.item(id).place).unwrap_or_default();
        let spot = world.sources.spot(place);
        let refuse = |problem: String| format!("{spot}: {name}: {problem}");
        let patterns = patterns(world, &name, place).map_err(described(world))?;
        let own = world.needed(&roots, &[]).map_err(described(world))?;
        let used = world.sources.used_by(&own);
        let arguments = renamed(&patterns, &used, options).map_err(refuse)?;
        let bound: Vec<Name> = arguments.iter().flat_map(Pattern::names).collect();

        let residents = names(options.residents.iter().map(|resident| &resident.name));
        let states = names(&options.states);
        let mut inputs = options.inputs.clone();
        if inputs.is_empty() {
            let open = bound.iter().filter(|n| !residents.contains(n) && !states.contains(n));
            inputs = from_file(options, open.collect())?;
        }
        if inputs.is_empty() {
            let example = match bound.first().filter(|name| !name.starts_with('_')) {
                Some(name) if world.sources.bindings(name) > 0 => name.to_string(),
                name => format!("'{}=f32[batch,432]'", name.map_or("x", |name| name)),
            };
            return Err(refuse(format!(
                "declare what is new on each call, as in --input {example}; its parameters are {}",
                listed(&patterns.iter().flat_map(Pattern::names).collect::<Vec<_>>())
            )));
        }

        let changing = [names(inputs.iter().map(|input| &input.name)), states.clone()].concat();
        let given = [changing.clone(), residents, names(options.dims.keys())].concat();
        let fixed: Vec<Name> = bound.iter().filter(|name| !given.contains(name)).cloned().collect();
        if let Some(open) = fixed.iter().find(|name| world.sources.bindings(name) == 0) {
            return Err(refuse(format!(
                "its parameter {open} needs an --input, or --resident {open}=FILE"
            )));
        }
        let variables: Vec<Name> = changing.into_iter().filter(|v| !bound.contains(v)).collect();
        let roots = [roots, binders(world, &fixed)].concat();
        let needed = world.needed(&roots, &variables).map_err(described(world))?;
        let entry = Entry::Function { name, arguments };
        Ok(Self { entry, place, inputs, states, variables, needed, notice: None })
    }

    /// Evaluates all that a call needs and that follows neither from its variables nor from these.
    pub fn prepare(&self, world: &mut World, changing: &[Name]) -> Tried<()> {
        let changing = [changing, &self.variables].concat();
        let later = world.dependents(&self.needed, &changing);
        let mut operations = Operations::new(Budget::FULL);
        let mut now = self.needed.iter().filter(|id| !later.contains(id));
        now.try_for_each(|&id| world.evaluate(id, &mut operations).map(drop))
    }

    /// `arrays` holds each input and each state.
    pub fn call(
        &self,
        world: &World,
        operations: &mut Operations,
        arrays: &[(Name, Value)],
    ) -> Tried<Vec<Outcome>> {
        let replaced = arrays.iter().filter(|(name, _)| self.variables.contains(name));
        let mut world = world.with(replaced.cloned().collect());
        let outcome = |name: &str, place: Place, value: Option<Value>| Outcome {
            name: name.to_owned(),
            origin: Origin::default().then(place),
            value: value.unwrap_or(Value::Unit),
        };
        match &self.entry {
            Entry::Function { name, arguments } => {
                let mut value_of = |name: &Name| match arrays.iter().find(|(n, _)| n == name) {
                    Some((_, array)) => Ok(array.clone()),
                    None => Ok(world.last_value(name, operations)?.unwrap_or(Value::Unit)),
                };
                let function = value_of(name)?;
                let arguments = arguments.iter().map(|pattern| filled(pattern, &mut value_of));
                let arguments = arguments.collect::<Tried<_>>()?;
                let mut interpreter = Interpreter::new(&world, operations, None);
                let result = interpreter.at(self.place, |me| me.apply(&function, arguments))?;
                Ok(vec![outcome("result", self.place, Some(result))])
            }
            Entry::Variables(names) => names
                .iter()
                .map(|name| Ok(outcome(name, self.place, world.last_value(name, operations)?)))
                .collect(),
            Entry::Statements(statements) => {
                let each = statements.iter().map(|&id| {
                    let place = world.sources.item(id).place;
                    let value = world.evaluate(id, operations)?.pop().map(|(_, value)| value);
                    Ok(outcome(&format!("line{}", place.line), place, value))
                });
                each.collect()
            }
        }
    }
}

impl Entry {
    /// The names of the top level that it takes its values from.
    pub(super) fn names(&self) -> Vec<Name> {
        match self {
            Self::Function { name, arguments } => {
                arguments.iter().flat_map(Pattern::names).chain([name.clone()]).collect()
            }
            Self::Variables(names) => names.clone(),
            Self::Statements(_) => Vec::new(),
        }
    }
}

fn filled(pattern: &Pattern, value_of: &mut impl FnMut(&Name) -> Tried<Value>) -> Tried<Value> {
    match pattern {
        Pattern::Name(name) => value_of(name),
        Pattern::Ignored => Ok(Value::Unit),
        Pattern::Tuple(parts) => {
            Value::tuple(parts.iter().map(|part| filled(part, value_of)).collect::<Tried<_>>()?)
        }
    }
}

/// A lambda shows its parameters. Any other function is evaluated to find them.
fn patterns(world: &mut World, name: &Name, place: Place) -> Tried<Vec<Pattern>> {
    if let Some((id, _)) = world.sources.find(ItemId::END, name)
        && let Statement::Binding(Pattern::Name(_), value) = &world.sources.item(id).statement
        && let Some(lambda) = value.lambda()
    {
        return Ok(lambda.parameters.clone());
    }
    let function = world.last_value(name, &mut Operations::new(Budget::FULL))?;
    let function = function.unwrap_or(Value::Unit);
    let callable =
        function.callable().map_err(|f| place.error(format!("{name}: {}", f.message)))?;
    let unnamed = ["_l", "_r"].map(|name| Pattern::Name(name.into()));
    Ok(match &callable.body {
        Body::Closure(closure) => closure.lambda.parameters[callable.given.len()..].to_vec(),
        _ => unnamed[2 - callable.wants().min(2)..].to_vec(),
    })
}

/// The parameters, as the command line binds them. One that has no name of its own takes the next of
/// the arrays that are left over. A state that is left over, which may be a tuple, takes the first
/// parameter that no flag names. `used` has the variables that the function reads.
fn renamed(
    patterns: &[Pattern],
    used: &HashSet<Name>,
    options: &Options,
) -> Result<Vec<Pattern>, String> {
    let parameters: Vec<Name> = patterns.iter().flat_map(Pattern::names).collect();
    let inputs = names(options.inputs.iter().map(|input| &input.name));
    let states = names(&options.states);
    let mut residents = names(options.residents.iter().map(|resident| &resident.name));
    residents.retain(|name| !states.contains(name));
    let typed = [inputs.clone(), states.clone(), residents].concat();
    let mut spare = typed.clone();
    spare.retain(|name| {
        !parameters.contains(name) && (inputs.contains(name) || !used.contains(name))
    });

    let mut arguments = patterns.to_vec();
    let is_open = |pattern: &&mut Pattern| pattern.names().iter().all(|name| !typed.contains(name));
    for pattern in arguments.iter_mut().filter(is_open) {
        let is_unnamed = matches!(pattern, Pattern::Name(name) if name.starts_with('_'));
        if let Some(at) = spare.iter().position(|name| is_unnamed || states.contains(name)) {
            *pattern = Pattern::Name(spare.remove(at));
        }
    }
    match spare.iter().find(|name| !used.contains(*name)) {
        Some(stray) => Err(format!("it has no parameter {stray}; it has {}", listed(&parameters))),
        None => Ok(arguments),
    }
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
            Ok(Input { name: name.to_string(), declared: Typed::As(Declared::rows_of(&stored?)) })
        });
        each.collect()
    };
    read().map_err(|problem: String| format!("--inputs {}: {problem}", path.display()))
}
