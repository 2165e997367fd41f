//! The values of a program's top level. Only the statements that something needs are evaluated.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use overtake_array::SplitMix64;

use super::arrays::Operations;
use super::fault::{Origin, Place, Tried};
use super::interpret::{Interpreter, Value};
use super::sources::{ItemId, Sources};
use super::syntax::tree::{Name, Statement};

#[derive(Clone)]
pub(super) struct World {
    pub sources: Rc<Sources>,
    values: HashMap<(ItemId, Name), Value>,
    /// What the command line puts in place of the program's own variables.
    pub given: HashMap<Name, Value>,
    /// In the order of evaluation.
    pub evaluated: Vec<ItemId>,
    done: HashSet<ItemId>,
    random: SplitMix64,
    /// What each box holds.
    boxes: RefCell<Vec<Value>>,
    pub has_read_clock: Cell<bool>,
}

/// What a statement or a `p_rint!` shows, and where.
pub(super) type Shown = (Place, Value);

impl World {
    pub fn new(sources: Sources) -> Self {
        Self {
            sources: Rc::new(sources),
            values: HashMap::new(),
            given: HashMap::new(),
            evaluated: Vec::new(),
            done: HashSet::new(),
            random: SplitMix64::new(1),
            boxes: RefCell::default(),
            has_read_clock: Cell::new(false),
        }
    }

    /// The same world with these variables replaced. What followed from them is to be evaluated again.
    pub fn with(&self, given: Vec<(Name, Value)>) -> Self {
        let names: Vec<Name> = given.iter().map(|(name, _)| name.clone()).collect();
        let stale = self.dependents(&self.evaluated, &names);
        let mut world = self.clone();
        world.given.extend(given);
        world.values.retain(|(id, _), _| !stale.contains(id));
        world.evaluated.retain(|id| !stale.contains(id));
        world.done.retain(|id| !stale.contains(id));
        world
    }

    pub fn value(&self, from: ItemId, name: &Name) -> Option<&Value> {
        let given = self.given.get(name).filter(|_| from.file == 0);
        given.or_else(|| self.values.get(&self.sources.find(from, name)?))
    }

    /// What a statement has bound to this name.
    pub fn bound_by(&self, id: ItemId, name: &Name) -> Option<&Value> {
        self.values.get(&(id, name.clone()))
    }

    /// A name's value at the file's end, which is evaluated if need be.
    pub fn last_value(&mut self, name: &Name, operations: &mut Operations) -> Tried<Option<Value>> {
        if let (None, Some((id, _))) =
            (self.value(ItemId::END, name), self.sources.find(ItemId::END, name))
        {
            self.evaluate(id, operations)?;
        }
        Ok(self.value(ItemId::END, name).cloned())
    }

    /// Returns the new box's number.
    pub fn enclose(&self, value: Value) -> u64 {
        let mut boxes = self.boxes.borrow_mut();
        boxes.push(value);
        boxes.len() as u64 - 1
    }

    pub fn disclose(&self, number: u64) -> Value {
        self.boxes.borrow()[number as usize].clone()
    }

    pub fn notices(&self) -> Vec<String> {
        let clock = "Clock has timed the host's reading of the program, and no engine; to \
                     measure the engines, give --input";
        let stand_ins = self.evaluated.iter().filter_map(|&id| self.sources.stand_in_notice(id));
        stand_ins.chain(self.has_read_clock.get().then(|| clock.to_owned())).collect()
    }

    /// Evaluates a statement, after all that it needs.
    pub fn evaluate(&mut self, root: ItemId, operations: &mut Operations) -> Tried<Vec<Shown>> {
        let mut shown = Vec::new();
        for id in self.order(&[root], &[], &self.done)? {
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
            self.done.insert(id);
        }
        Ok(shown)
    }

    /// The `roots`, each after all that it would need if these variables were `replaced`.
    pub fn needed(&self, roots: &[ItemId], replaced: &[Name]) -> Tried<Vec<ItemId>> {
        self.order(roots, replaced, &HashSet::new())
    }

    /// Those of these statements that follow from the variables. Each comes after all that it needs.
    pub fn dependents(&self, statements: &[ItemId], variables: &[Name]) -> HashSet<ItemId> {
        let mut found = HashSet::new();
        for &id in statements.iter().filter(|id| id.file == 0) {
            let follows = |name: &Name| {
                let from = self.sources.find(id, name).filter(|_| !self.given.contains_key(name));
                variables.contains(name) || from.is_some_and(|(from, _)| found.contains(&from))
            };
            if self.sources.item(id).uses.iter().any(|(name, _)| follows(name)) {
                found.insert(id);
            }
        }
        found
    }

    /// A walk in depth, without recursion of its own, since a chain of bindings may be long.
    fn order(
        &self,
        roots: &[ItemId],
        replaced: &[Name],
        done: &HashSet<ItemId>,
    ) -> Tried<Vec<ItemId>> {
        // Each statement on the way, and how many of its names have been followed.
        let mut path: Vec<(ItemId, usize)> = roots.iter().rev().map(|&root| (root, 0)).collect();
        let mut on_path = HashSet::new();
        let mut listed = HashSet::new();
        let mut order = Vec::new();
        while let Some((id, followed)) = path.pop() {
            if done.contains(&id) || listed.contains(&id) {
                continue;
            }
            on_path.insert(id);
            let Some((name, place)) = self.sources.item(id).uses.get(followed) else {
                on_path.remove(&id);
                listed.insert(id);
                order.push(id);
                continue;
            };
            path.push((id, followed + 1));
            let given = id.file == 0 && (self.given.contains_key(name) || replaced.contains(name));
            match self.sources.find(id, name).filter(|_| !given) {
                Some((next, _)) if on_path.contains(&next) => {
                    return Err(place.error(format!(
                        "recursion: {name} is defined in terms of itself, which is outside the \
                         subset; p_ower repeats a function"
                    )));
                }
                Some((next, _)) => path.push((next, 0)),
                None => {}
            }
        }
        Ok(order)
    }
}
