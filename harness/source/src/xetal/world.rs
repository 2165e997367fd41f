//! The values of a program's top level. Only the statements that something needs are evaluated.

use std::collections::{HashMap, HashSet};

use overtake_array::SplitMix64;

use super::arrays::Operations;
use super::fault::{Origin, Place, Tried};
use super::interpret::{Interpreter, Value};
use super::sources::{ItemId, Sources};
use super::syntax::tree::{Name, Statement};

pub(super) struct World {
    pub sources: Sources,
    values: HashMap<(ItemId, Name), Value>,
    /// What the command line puts in place of the program's own variables.
    given: HashMap<Name, Value>,
    /// In the order of evaluation.
    pub evaluated: Vec<ItemId>,
    done: HashSet<ItemId>,
    random: SplitMix64,
}

/// What a statement or a `p_rint!` shows, and where.
pub(super) type Shown = (Place, Value);

impl World {
    pub fn new(sources: Sources, given: HashMap<Name, Value>) -> Self {
        let (values, evaluated, done) = Default::default();
        Self { sources, values, given, evaluated, done, random: SplitMix64::new(1) }
    }

    pub fn value(&self, from: ItemId, name: &Name) -> Option<&Value> {
        let given = self.given.get(name).filter(|_| from.file == 0);
        given.or_else(|| self.values.get(&self.sources.find(from, name)?))
    }

    /// Whether a statement of the program's own that was evaluated has this name in it.
    pub fn has_used(&self, name: &str) -> bool {
        let of_main_file = self.evaluated.iter().filter(|id| id.file == 0);
        of_main_file.flat_map(|&id| &self.sources.item(id).uses).any(|(used, _)| **used == *name)
    }

    pub fn notices(&self) -> Vec<String> {
        self.evaluated.iter().filter_map(|&id| self.sources.stand_in_notice(id)).collect()
    }

    /// Evaluates a statement, after all that it needs.
    pub fn evaluate(&mut self, root: ItemId, operations: &mut Operations) -> Tried<Vec<Shown>> {
        let mut shown = Vec::new();
        for id in self.order(root)? {
            let item = self.sources.item(id);
            *operations.origin() = Origin::default().then(item.place);
            let mut interpreter = Interpreter::new(self, operations, Some(self.random.clone()));
            let (value, bound) = interpreter.top_level(id, item)?;
            let (printed, random) = interpreter.finish();
            shown.extend(printed);
            shown.extend(
                matches!(item.statement, Statement::Value(_)).then_some((item.place, value)),
            );
            self.values.extend(
                bound.into_iter().map(|(name, value)| ((id, name.clone()), value.settled(&name))),
            );
            self.random = random.unwrap_or_else(|| self.random.clone());
            self.evaluated.push(id);
        }
        Ok(shown)
    }

    /// A walk in depth, without recursion of its own, since a chain of bindings may be long.
    fn order(&mut self, root: ItemId) -> Tried<Vec<ItemId>> {
        // Each statement on the way, and how many of its names have been followed.
        let mut path = Vec::new();
        let mut on_path = HashSet::from([root]);
        let mut order = Vec::new();
        path.extend((!self.done.contains(&root)).then_some((root, 0)));
        while let Some((id, followed)) = path.pop() {
            let Some((name, place)) = self.sources.item(id).uses.get(followed) else {
                on_path.remove(&id);
                self.done.insert(id);
                order.push(id);
                continue;
            };
            path.push((id, followed + 1));
            let given = id.file == 0 && self.given.contains_key(name);
            match self.sources.find(id, name) {
                Some((next, _)) if given || self.done.contains(&next) => {}
                Some((next, _)) if on_path.insert(next) => path.push((next, 0)),
                Some(_) => {
                    return Err(place.error(format!(
                        "recursion: {name} is defined in terms of itself, which is outside the \
                         subset; p_ower repeats a function"
                    )));
                }
                None => {}
            }
        }
        Ok(order)
    }
}
