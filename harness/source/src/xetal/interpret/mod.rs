//! Runs a program as X_eTaL would, except that what depends on an input is traced and not computed.

mod call;
mod itemwise;
mod value;

use std::collections::HashMap;
use std::rc::Rc;

use overtake_array::SplitMix64;
pub(super) use value::{Body, Closure, Function, Value, not_itemwise};

use super::arrays::{Array, Dyad, Operations};
use super::builtins::{self, SECONDS};
use super::fault::{Kind, Place, Tried, error, require};
use super::limits::{self, DEPTH};
use super::sources::ItemId;
use super::syntax::tree::{Expression, Form, Item, Name, Number, Pattern, Statement, Term};
use super::world::{Shown, World};

pub(super) struct Interpreter<'a> {
    pub world: &'a World,
    pub operations: &'a mut Operations,
    pub printed: Vec<Shown>,
    /// `None` within the measured function, which can have no effects.
    pub random: Option<SplitMix64>,
    depth: usize,
    /// The attempts to apply a function to all items at once that are under way.
    attempts: usize,
}

/// The names that a statement sees.
struct Scope<'a> {
    locals: HashMap<Name, Value>,
    captured: &'a HashMap<Name, Value>,
    home: ItemId,
}

impl Scope<'_> {
    fn get(&self, name: &Name) -> Option<&Value> {
        self.locals.get(name).or_else(|| self.captured.get(name))
    }

    fn bind(&mut self, pattern: &Pattern, value: &Value) -> Tried<()> {
        match (pattern, value) {
            (Pattern::Ignored, _) => {}
            (Pattern::Name(name), _) => _ = self.locals.insert(name.clone(), value.clone()),
            (Pattern::Tuple(parts), Value::Tuple(tuple)) if parts.len() == tuple.parts.len() => {
                parts
                    .iter()
                    .zip(&tuple.parts)
                    .try_for_each(|(part, value)| self.bind(part, value))?;
            }
            (Pattern::Tuple(parts), _) => {
                return error(format!(
                    "the pattern is a tuple of {}, and the value is {value}",
                    parts.len()
                ));
            }
        }
        Ok(())
    }
}

impl<'a> Interpreter<'a> {
    pub fn new(
        world: &'a World,
        operations: &'a mut Operations,
        random: Option<SplitMix64>,
    ) -> Self {
        Self { world, operations, printed: Vec::new(), random, depth: 0, attempts: 0 }
    }

    pub fn finish(self) -> (Vec<Shown>, Option<SplitMix64>) {
        (self.printed, self.random)
    }

    /// The statement's value, and what it binds.
    pub fn top_level(&mut self, home: ItemId, item: &Item) -> Tried<(Value, HashMap<Name, Value>)> {
        let mut scope = Scope { locals: HashMap::new(), captured: &HashMap::new(), home };
        let value =
            self.at(item.place, |me| me.block(std::slice::from_ref(&item.statement), &mut scope))?;
        Ok((value, scope.locals))
    }

    /// Does work at a place, which its faults and operations then name.
    pub fn at<T>(&mut self, place: Place, work: impl FnOnce(&mut Self) -> Tried<T>) -> Tried<T> {
        let outer = *self.operations.origin();
        *self.operations.origin() = outer.then(place);
        let result = self.deeper(work);
        *self.operations.origin() = outer;
        result.map_err(|fault| fault.at(outer.then(place)))
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Tried<T>) -> Tried<T> {
        self.operations.budget.step(1)?;
        if self.depth == DEPTH {
            let fault = limits::exceeded(DEPTH, "levels of calls and brackets");
            return Err(fault.within("recursion or nesting"));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// A guard that depends on an input becomes a choice between its result and all that follows.
    fn block(&mut self, statements: &[Statement], scope: &mut Scope<'_>) -> Tried<Value> {
        let mut undecided = Vec::new();
        let mut last = None;
        for statement in statements {
            last = match statement {
                Statement::Value(value) => Some(self.expression(value, scope)?),
                Statement::Binding(pattern, value) => {
                    let value = self.expression(value, scope)?;
                    scope.bind(pattern, &value)?;
                    Some(value)
                }
                Statement::Guard { condition, result } => {
                    let place = condition.last.place;
                    let condition = self.expression(condition, scope)?;
                    match self
                        .at(place, |me| me.decided(&condition).map_err(|f| f.within("a guard")))?
                    {
                        Some(true) => {
                            last = Some(self.expression(result, scope)?);
                            break;
                        }
                        Some(false) => {}
                        None => undecided.push((place, condition, self.expression(result, scope)?)),
                    }
                    None
                }
            };
        }
        let last =
            last.ok_or_else(|| Kind::Error.because("no guard holds, and no result follows"))?;
        undecided.into_iter().rev().try_fold(last, |otherwise, (place, condition, then)| {
            self.at(place, |me| {
                me.either([condition, then, otherwise]).map_err(|f| f.within("a guard"))
            })
        })
    }

    fn expression(&mut self, expression: &Expression, scope: &Scope<'_>) -> Tried<Value> {
        let mut value = self.term(&expression.last, scope)?;
        for step in &expression.steps {
            let function = self.term(&step.function, scope)?;
            let mut arguments = vec![value];
            if let Some(left) = &step.left {
                arguments.insert(0, self.term(left, scope)?);
            }
            value = self.at(step.function.place, |me| me.apply(&function, arguments))?;
        }
        Ok(value)
    }

    fn term(&mut self, term: &Term, scope: &Scope<'_>) -> Tried<Value> {
        self.at(term.place, |me| match &term.form {
            Form::Literal(array) => Ok(Value::Array(array.clone())),
            Form::Unit => Ok(Value::Unit),
            Form::Name(name) => {
                scope.get(name).map_or_else(|| me.global(scope.home, name), |v| Ok(v.clone()))
            }
            Form::Parts(parts) if parts.len() == 1 => me.expression(&parts[0], scope),
            Form::Refused(reason) => error(reason),
            compound => me.compound(compound, scope),
        })
    }

    /// Apart from [`Self::term`], whose frame is on the stack at every level.
    #[inline(never)]
    fn compound(&mut self, form: &Form, scope: &Scope<'_>) -> Tried<Value> {
        match form {
            Form::Parts(parts) => {
                let parts = parts.iter().rev().map(|part| self.expression(part, scope));
                Value::tuple(parts.collect::<Tried<Vec<_>>>()?.into_iter().rev().collect())
            }
            Form::Lambda(lambda) => {
                self.operations.budget.step(lambda.captures.len())?;
                let found = |name: &Name| Some((name.clone(), scope.get(name)?.clone()));
                let captured = lambda.captures.iter().filter_map(found).collect();
                let closure = Closure { lambda: lambda.clone(), captured, home: scope.home };
                Value::function(Body::Closure(Rc::new(closure)), Vec::new())
            }
            &Form::Train { ref functions, dyadic } => {
                let functions =
                    functions.iter().map(|f| self.term(f, scope)).collect::<Tried<_>>()?;
                Value::function(Body::Train { functions, dyadic }, Vec::new())
            }
            Form::Operator { operands, function } => {
                let function = self.term(function, scope)?;
                let operands = operands.iter().rev().map(|operand| self.term(operand, scope));
                operands.collect::<Tried<_>>().and_then(|operands| self.apply(&function, operands))
            }
            Form::Along(function, axes) => {
                let function = self.term(function, scope)?.callable()?.clone();
                Value::function(
                    Body::Along(function, axes.iter().map(|a| a - 1).collect()),
                    Vec::new(),
                )
            }
            Form::Raised(base, exponent) => {
                let base = self.term(base, scope)?;
                self.raised(base, *exponent)
            }
            _ => unreachable!("`term` has the others"),
        }
    }

    fn raised(&mut self, base: Value, exponent: Number) -> Tried<Value> {
        let whole = matches!(exponent, Number::Whole(0..));
        let exponent =
            Array::numbers(&[if whole { exponent } else { Number::Real(exponent.real()) }]);
        if let Value::Function(_) = base {
            require!(whole, "a function is repeated a whole number of times, 0 or more");
            return self
                .apply(&self.global(ItemId::END, &"p_ower".into())?, vec![base, exponent.into()]);
        }
        self.dyad(Dyad::Power, [base, exponent.into()]).map_err(|fault| fault.within("^"))
    }

    pub fn global(&self, home: ItemId, name: &Name) -> Tried<Value> {
        if let Some(value) = self.world.value(home, name) {
            return Ok(value.clone());
        }
        if let Some(array) = builtins::system_value(name) {
            return Ok(array.into());
        }
        let is_private = self.world.sources.is_built_in(home.file) && **name == *SECONDS.name;
        match builtins::find(name).or(is_private.then_some(&SECONDS)) {
            Some(builtin) => Value::function(Body::Builtin(builtin), Vec::new()),
            None => self
                .world
                .sources
                .lacks(home.file, name)
                .map_or_else(|| error(builtins::lack(name)), Err),
        }
    }
}
