//! A parsed file. Names are in their ASCII spelling, with any prefix.

use std::rc::Rc;

use crate::xetal::arrays::Array;
use crate::xetal::fault::Place;

pub(in crate::xetal) type Name = Rc<str>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::xetal) enum Number {
    Whole(i64),
    Real(f64),
}

#[derive(Default)]
pub(in crate::xetal) struct File {
    pub imports: Vec<Import>,
    pub items: Vec<Item>,
}

/// `"alias:" u_se< "library"`.
pub(in crate::xetal) struct Import {
    pub alias: String,
    pub library: String,
    pub place: Place,
}

/// A statement at the top level.
pub(in crate::xetal) struct Item {
    pub statement: Statement,
    pub place: Place,
    /// Where what follows it starts, unless the file ends.
    pub end: Option<Place>,
    /// The names that it takes from outside itself, its lambdas' included.
    pub uses: Vec<(Name, Place)>,
    /// The text of its function that is marked with `a_ccel<`.
    pub marked: Option<String>,
    pub largest_literal: f64,
    /// Of its tokens, so that spelling, spacing and comments do not count.
    pub digest: u64,
}

pub(in crate::xetal) enum Statement {
    Value(Expression),
    Binding(Pattern, Expression),
    Guard { condition: Expression, result: Expression },
}

#[derive(Clone)]
pub(in crate::xetal) enum Pattern {
    Name(Name),
    /// `_`, and a parameter written `@`.
    Ignored,
    Tuple(Vec<Pattern>),
}

impl Pattern {
    pub fn names(&self) -> Vec<Name> {
        match self {
            Self::Name(name) => vec![name.clone()],
            Self::Ignored => Vec::new(),
            Self::Tuple(parts) => parts.iter().flat_map(Self::names).collect(),
        }
    }
}

/// Each step is applied to all that lies to its right. It is a list, so that a long line is not deep.
pub(in crate::xetal) struct Expression {
    pub steps: Vec<Step>,
    pub last: Term,
}

impl Expression {
    /// The lambda that is all of it.
    pub fn lambda(&self) -> Option<&Rc<Lambda>> {
        match &self.last.form {
            Form::Lambda(lambda) if self.steps.is_empty() => Some(lambda),
            _ => None,
        }
    }

    /// The numbers on its left, if it is such as `3 4 r_eshape ...`.
    pub fn written_shape(&self) -> Option<&Array> {
        let Step { left, function } = self.steps.last()?;
        match (&left.as_ref()?.form, &function.form) {
            (Form::Literal(shape), Form::Name(name)) if **name == *"r_eshape" => Some(shape),
            _ => None,
        }
    }
}

pub(in crate::xetal) struct Step {
    pub left: Option<Term>,
    pub function: Term,
}

pub(in crate::xetal) struct Term {
    pub form: Form,
    pub place: Place,
}

pub(in crate::xetal) enum Form {
    Literal(Rc<Array>),
    Unit,
    Name(Name),
    /// One part is a group, and more are a tuple.
    Parts(Vec<Expression>),
    Lambda(Rc<Lambda>),
    Train {
        functions: Vec<Term>,
        dyadic: bool,
    },
    /// The operands are as written, so the last is the function's first argument.
    Operator {
        operands: Vec<Term>,
        function: Box<Term>,
    },
    Along(Box<Term>, Vec<usize>),
    /// A value's exponent, or how often a function is repeated.
    Raised(Box<Term>, Number),
    /// A construct that is refused only if it is reached, with the reason.
    Refused(String),
}

pub(in crate::xetal) struct Lambda {
    pub parameters: Vec<Pattern>,
    pub body: Vec<Statement>,
    /// The names that it takes from the lambdas around it.
    pub captures: Vec<Name>,
}
