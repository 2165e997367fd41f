//! A program that makes the measured call and prints its outputs, for X_eTaL's own tools to run.
//!
//! It has the functions as they are written. The variables get the values that they have here, so that
//! chance, `--resident` and `--dim` come out the same as for the other engines.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use overtake_array::{DType, Driver};
use overtake_files::write_text;

use super::entry::Entry;
use super::instance::Instance;
use super::signature::Signature;
use crate::xetal::arrays::{Array, Type, real, spaced};
use crate::xetal::interpret::Value;
use crate::xetal::sources::ItemId;
use crate::xetal::syntax::tree::{Name, Pattern, Statement};

/// A longer array is read from a file.
const LONGEST_LITERAL: usize = 16;

struct Writer<'a> {
    signature: &'a Signature,
    instance: &'a Instance,
    folder: &'a Path,
    /// The statements that follow from an input.
    dependents: HashSet<ItemId>,
    aliases: BTreeSet<String>,
    /// The values that the command line gives.
    given: BTreeMap<Name, String>,
    /// By their place in the file.
    statements: BTreeMap<usize, Vec<String>>,
    files: usize,
}

pub(super) fn write(signature: &Signature, instance: &Instance, folder: &Path) -> io::Result<()> {
    let world = &instance.world;
    let mut writer = Writer {
        signature,
        instance,
        folder,
        dependents: world.dependents(&signature.needed, &signature.variables),
        aliases: BTreeSet::new(),
        given: BTreeMap::new(),
        statements: BTreeMap::new(),
        files: 0,
    };
    let inputs = writer.inputs();
    let call = writer.call()?;
    let imports = writer.aliases.iter().filter_map(|alias| {
        let library = world.sources.library(alias)?.replace('\\', "\\\\").replace('"', "\\\"");
        Some(format!("\"{alias}:\" u_se< \"{library}\""))
    });
    let given = writer.given.iter().map(|(name, value)| format!("{name} := {value}"));
    let statements = writer.statements.values().flatten().cloned();
    let lines: Vec<_> = imports.chain(inputs).chain(given).chain(statements).chain(call).collect();
    std::fs::write(folder.join(Driver::PROGRAM), lines.join("\n") + "\n")
}

/// Floats from a file of text.
fn reading(shape: &[usize], file: &str) -> String {
    let numbers = format!("n_umbers []N_GET \"{file}\"");
    if shape.is_empty() {
        format!("f_irst {numbers}")
    } else {
        format!("{} r_eshape {numbers}", spaced(shape))
    }
}

fn tuple(parts: Vec<String>) -> String {
    format!("({})", parts.join(", "))
}

impl Writer<'_> {
    /// The lines that read the inputs.
    fn inputs(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (nth, port) in self.instance.lowered.program.fresh().iter().enumerate() {
            lines.push(format!(
                "{} := {}",
                Driver::input(nth),
                reading(&port.shape, &Driver::file(nth))
            ));
            if self.signature.variables.contains(&port.name.as_str().into()) {
                lines.push(format!("{} := {}", port.name, self.input(nth)));
            }
        }
        lines
    }

    fn input(&self, nth: usize) -> String {
        let is_whole = self.instance.declared[nth].dtype() == DType::Int;
        if is_whole { format!("(f_loor {})", Driver::input(nth)) } else { Driver::input(nth) }
    }

    /// The lines that bind each result, and then print the outputs.
    fn call(&mut self) -> io::Result<Vec<String>> {
        let sources = &self.instance.world.sources;
        let mut expressions = Vec::new();
        match &self.signature.entry {
            Entry::Function { name, arguments } => {
                let mut given = Vec::new();
                arguments.iter().try_for_each(|a| self.argument(a).map(|text| given.push(text)))?;
                self.include(ItemId::END, name)?;
                let (first, rest) = match &given[..] {
                    [left, right, rest @ ..] => (format!("{left} {name} {right}"), rest),
                    _ => (format!("{name} {}", given.concat()), &[][..]),
                };
                expressions.push(rest.iter().fold(first, |call, next| format!("({call})_ {next}")));
            }
            Entry::Variables(names) => {
                names.iter().try_for_each(|name| self.include(ItemId::END, name))?;
                expressions.extend(names.iter().map(Name::to_string));
            }
            Entry::Statements(statements) => {
                let bound: Vec<String> =
                    (1..=statements.len()).map(|n| format!("overtakeLine{n}")).collect();
                // In their own places, since a variable may be bound again after them.
                for (&id, name) in statements.iter().zip(&bound) {
                    self.statements
                        .insert(id.index, vec![format!("{name} := {}", sources.text(id))]);
                    self.include_uses(id)?;
                }
                expressions = bound;
            }
        }
        let mut leaves = 0;
        let mut lines = Vec::new();
        for (outcome, expression) in self.instance.outcomes.iter().zip(expressions) {
            lines.push(format!("{} := {expression}", pattern(&outcome.value, &mut leaves)));
        }
        let outputs = (1..=leaves).filter(|leaf| self.instance.are_outputs[leaf - 1]);
        lines.extend(outputs.map(|leaf| format!("overtakeResult{leaf}")));
        Ok(lines)
    }

    fn argument(&mut self, pattern: &Pattern) -> io::Result<String> {
        match pattern {
            Pattern::Ignored => Ok("@".to_owned()),
            Pattern::Tuple(parts) => {
                parts.iter().map(|part| self.argument(part)).collect::<Result<_, _>>().map(tuple)
            }
            Pattern::Name(name) => {
                match self.signature.inputs.iter().position(|i| i.name == **name) {
                    Some(nth) => Ok(self.input(nth)),
                    None => self.include(ItemId::END, name).map(|()| name.to_string()),
                }
            }
        }
    }

    /// Adds what gives a name its value, as `from` sees it, and all that that needs.
    fn include(&mut self, from: ItemId, name: &Name) -> io::Result<()> {
        let mut pending = vec![(from, name.clone())];
        let world = &self.instance.world;
        while let Some((from, name)) = pending.pop() {
            if self.signature.variables.contains(&name) || self.given.contains_key(&name) {
                continue;
            }
            if let Some(value) = world.given.get(&name) {
                let text = self.literal(value)?.unwrap_or_default();
                self.given.insert(name, text);
                continue;
            }
            let Some((id, _)) = world.sources.find(from, &name) else { continue };
            if id.file > 0 {
                self.aliases.extend(name.split(':').next().map(str::to_owned));
            } else if !self.statements.contains_key(&id.index) {
                let lines = match self.values(id)? {
                    Some(lines) => lines,
                    None => {
                        let uses = &world.sources.item(id).uses;
                        pending.extend(uses.iter().map(|(name, _)| (id, name.clone())));
                        vec![self.as_written(id, &name)]
                    }
                };
                self.statements.insert(id.index, lines);
            }
        }
        Ok(())
    }

    fn include_uses(&mut self, id: ItemId) -> io::Result<()> {
        let uses = &self.instance.world.sources.item(id).uses;
        uses.iter().try_for_each(|(name, _)| self.include(id, name))
    }

    /// A function loses its mark, which needs a native extension.
    fn as_written(&self, id: ItemId, name: &str) -> String {
        let sources = &self.instance.world.sources;
        match (&sources.item(id).marked, &sources.item(id).statement) {
            (Some(text), Statement::Binding(_, value)) if value.lambda().is_some() => {
                format!("{name} := {}", text.trim())
            }
            _ => sources.text(id).to_owned(),
        }
    }

    /// Bindings to what a statement has bound, if that is numbers and follows from no input.
    fn values(&mut self, id: ItemId) -> io::Result<Option<Vec<String>>> {
        let world = &self.instance.world;
        let Statement::Binding(pattern, _) = &world.sources.item(id).statement else {
            return Ok(None);
        };
        let mut lines = Vec::new();
        for name in pattern.names() {
            if world.given.contains_key(&name) || self.signature.variables.contains(&name) {
                continue;
            }
            let value = world.bound_by(id, &name).filter(|_| !self.dependents.contains(&id));
            match value.map(|value| self.literal(value)).transpose()?.flatten() {
                Some(text) => lines.push(format!("{name} := {text}")),
                None => return Ok(None),
            }
        }
        Ok(Some(lines))
    }

    fn literal(&mut self, value: &Value) -> io::Result<Option<String>> {
        match value {
            Value::Tuple(parts) => {
                let parts = parts.parts.iter().map(|part| self.literal(part));
                Ok(parts.collect::<io::Result<Option<_>>>()?.map(tuple))
            }
            Value::Array(array) => self.numbers(array),
            _ => Ok(None),
        }
    }

    fn numbers(&mut self, array: &Array) -> io::Result<Option<String>> {
        let Ok(stored) = array.to_stored() else { return Ok(None) };
        if array.count() > LONGEST_LITERAL {
            self.files += 1;
            let name = format!("array{}.txt", self.files);
            let mut file = BufWriter::new(std::fs::File::create(self.folder.join(&name))?);
            write_text(&mut file, &stored)?;
            file.flush()?;
            let rounded = if array.kind == Type::Float { "" } else { "f_loor " };
            return Ok(Some(format!("{rounded}{}", reading(&array.shape, &name))));
        }
        let item = |at: usize| match stored.dtype() {
            DType::Int => stored.ints()[at].to_string(),
            dtype => real(dtype.read(stored.bytes(), at)),
        };
        let items = spaced(&(0..array.count()).map(item).collect::<Vec<_>>());
        Ok(Some(match array.shape[..] {
            [] => items,
            [length] if length > 1 => items,
            _ => format!("{} r_eshape {items}", spaced(&array.shape)),
        }))
    }
}

/// It takes a value apart, and numbers the leaves on from `leaves`.
fn pattern(value: &Value, leaves: &mut usize) -> String {
    if let Value::Tuple(whole) = value {
        return tuple(whole.parts.iter().map(|part| pattern(part, leaves)).collect());
    }
    *leaves += 1;
    format!("overtakeResult{leaves}")
}
