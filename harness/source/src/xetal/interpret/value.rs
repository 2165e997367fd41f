//! What an expression can give.

use std::collections::HashMap;
use std::rc::Rc;

use crate::xetal::arrays::Array;
use crate::xetal::builtins::{Builtin, Run};
use crate::xetal::fault::{Kind, Tried, error};
use crate::xetal::limits::{self, NESTING, TUPLE_PARTS};
use crate::xetal::sources::ItemId;
use crate::xetal::syntax::tree::{Lambda, Name};

#[derive(Clone)]
pub(in crate::xetal) enum Value {
    Array(Rc<Array>),
    /// All of an array's items, posing as one, in this attempt to apply a function to each at once.
    Item(Rc<Array>, usize),
    Tuple(Rc<Tuple>),
    Function(Rc<Function>),
    Unit,
}

pub(in crate::xetal) struct Tuple {
    pub parts: Vec<Value>,
    /// Counts the parts' parts.
    size: usize,
    depth: usize,
}

/// Every function is curried.
pub(in crate::xetal) struct Function {
    pub body: Body,
    pub given: Vec<Value>,
    depth: usize,
}

#[derive(Clone)]
pub(in crate::xetal) enum Body {
    Builtin(&'static Builtin),
    Closure(Rc<Closure>),
    Train {
        functions: Rc<[Value]>,
        dyadic: bool,
    },
    /// Axes count from 0 here.
    Along(Rc<Function>, Vec<usize>),
}

pub(in crate::xetal) struct Closure {
    pub lambda: Rc<Lambda>,
    pub captured: HashMap<Name, Value>,
    /// The statement that it was written in, from which it sees the top level.
    pub home: ItemId,
}

/// Bounded, so that neither printing nor freeing a value can exhaust the stack.
fn depth_over<'a>(values: impl Iterator<Item = &'a Value>, least: usize) -> Tried<usize> {
    let depths = values.map(|value| match value {
        Value::Tuple(tuple) => tuple.depth,
        Value::Function(function) => function.depth,
        _ => 0,
    });
    let depth = depths.fold(least, usize::max) + 1;
    if depth > NESTING {
        return Err(limits::exceeded(NESTING, "tuples and functions within each other"));
    }
    Ok(depth)
}

impl Value {
    pub fn tuple(parts: Vec<Self>) -> Tried<Self> {
        let size =
            parts.iter().map(|part| if let Self::Tuple(t) = part { t.size } else { 1 }).sum();
        if size > TUPLE_PARTS {
            return Err(limits::exceeded(TUPLE_PARTS, "parts in a tuple"));
        }
        let depth = depth_over(parts.iter(), 0)?;
        Ok(Self::Tuple(Rc::new(Tuple { parts, size, depth })))
    }

    pub fn function(body: Body, given: Vec<Self>) -> Tried<Self> {
        let depth = match &body {
            Body::Builtin(_) => depth_over(given.iter(), 0),
            Body::Closure(closure) => depth_over(closure.captured.values().chain(&given), 0),
            Body::Train { functions, .. } => depth_over(functions.iter().chain(&given), 0),
            Body::Along(inner, _) => depth_over(given.iter(), inner.depth),
        };
        Ok(Self::Function(Rc::new(Function { body, given, depth: depth? })))
    }

    pub fn array(&self) -> Tried<&Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Item(..) => Err(not_itemwise()),
            other => error(format!("it needs an array, not {other}")),
        }
    }

    pub fn callable(&self) -> Tried<&Rc<Function>> {
        match self {
            Self::Function(function) => Ok(function),
            other => {
                error(format!("it needs a function, not {other}; a quote passes one, as in '+"))
            }
        }
    }

    /// Its arrays, through any tuples.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(tuple) => tuple.parts.iter().flat_map(Self::leaves).collect(),
            other => vec![other],
        }
    }

    /// The same tuples, around other leaves.
    pub fn with_leaves(&self, change: &mut impl FnMut(&Self) -> Tried<Self>) -> Tried<Self> {
        match self {
            Self::Tuple(tuple) => {
                let parts = tuple.parts.iter().map(|part| part.with_leaves(change));
                Self::tuple(parts.collect::<Tried<_>>()?)
            }
            leaf => change(leaf),
        }
    }

    /// As a binding at the top level leaves it: whole literals are Ints from there on.
    pub fn settled(&self, name: &Name) -> Self {
        match self {
            Self::Array(array) => array.settled().named(Some(name.clone())).into(),
            Self::Tuple(tuple) => {
                let parts = tuple.parts.iter().map(|part| part.settled(name)).collect();
                Self::Tuple(Rc::new(Tuple { parts, ..**tuple }))
            }
            other => other.clone(),
        }
    }
}

pub(in crate::xetal) fn not_itemwise() -> crate::xetal::fault::Fault {
    Kind::NotItemwise.because("it takes one item at a time")
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(Rc::new(array))
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Array(array) => array.fmt(f),
            Self::Item(..) => f.write_str("a single item"),
            Self::Tuple(tuple) => write!(f, "a tuple of {}", tuple.parts.len()),
            Self::Function(_) => f.write_str("a function"),
            Self::Unit => f.write_str("@"),
        }
    }
}

impl Body {
    /// How many arguments it takes in all, where these are the first.
    pub fn arity(&self, first: &[Value]) -> usize {
        match (self, first.first()) {
            (Self::Builtin(Builtin { run: Run::Each, .. }), Some(Value::Function(operand))) => {
                1 + operand.wants().min(2)
            }
            (Self::Builtin(builtin), _) => builtin.arity,
            (Self::Closure(closure), _) => closure.lambda.parameters.len(),
            (Self::Train { dyadic, .. }, _) => 1 + usize::from(*dyadic),
            (Self::Along(inner, _), _) if inner.given.is_empty() => inner.body.arity(first),
            (Self::Along(inner, _), _) => inner.wants(),
        }
    }
}

impl Function {
    /// The arguments that it still lacks.
    pub fn wants(&self) -> usize {
        self.body.arity(&self.given) - self.given.len()
    }

    /// The built-in that it is, with no argument yet.
    pub fn builtin(&self) -> Option<&'static Builtin> {
        match self.body {
            Body::Builtin(builtin) if self.given.is_empty() => Some(builtin),
            _ => None,
        }
    }
}
