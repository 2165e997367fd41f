//! Expressions. A token's own form says whether it is a function or a value, so no types are needed.

use std::rc::Rc;

use super::lexer::{Token, is_function};
use super::parser::Parser;
use super::tree::{Expression, Form, Number, Step, Term};
use crate::xetal::arrays::Array;
use crate::xetal::fault::{Place, Tried};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Value,
    Function,
    /// An operand if a function follows, and otherwise a value.
    Quoted,
}

impl Parser {
    pub fn expression(&mut self) -> Tried<Expression> {
        let mut terms = self.terms()?;
        let Some((class, last)) = terms.pop() else { return Err(self.unexpected("a value")) };
        if class == Class::Function && !terms.is_empty() {
            return Err(last.place.error("this function has no argument on its right"));
        }
        let mut steps = Vec::new();
        let mut right = last.place;
        while let Some((class, mut function)) = terms.pop() {
            if class != Class::Function {
                return Err(right.error("two values stand side by side; join them with c_at"));
            }
            let left = terms.pop_if(|(class, _)| *class != Class::Function).map(|(_, term)| term);
            match &mut function.form {
                Form::Train { dyadic, .. } => *dyadic = left.is_some(),
                Form::Name(name) if left.is_none() && !name.contains('_') => {
                    let problem = format!("{name} needs a value on its left; n_eg negates");
                    return Err(function.place.error(problem));
                }
                _ => {}
            }
            right = left.as_ref().map_or(function.place, |left| left.place);
            steps.push(Step { left, function });
        }
        Ok(Expression { steps, last })
    }

    /// Each function comes with the quoted ones before it.
    fn terms(&mut self) -> Tried<Vec<(Class, Term)>> {
        let mut terms: Vec<(Class, Term)> = Vec::new();
        while let Some((class, mut term)) = self.term()? {
            let place = term.place;
            if let Form::Name(name) = &term.form
                && name.contains('_')
                && name.ends_with('<')
            {
                let name = name.clone();
                terms.pop_if(|(class, _)| *class == Class::Value);
                terms.push(self.macro_call(&name, place)?);
                continue;
            }
            let operands = terms.iter().rev().take_while(|(class, _)| *class == Class::Quoted);
            let first = terms.len() - if class == Class::Function { operands.count() } else { 0 };
            if first < terms.len() {
                let operands = terms.drain(first..).map(|(_, operand)| operand).collect();
                term = Term { form: Form::Operator { operands, function: Box::new(term) }, place };
            }
            terms.push((class, term));
        }
        Ok(terms)
    }

    /// Takes the macro's right argument.
    fn macro_call(&mut self, name: &str, place: Place) -> Tried<(Class, Term)> {
        if name == "u_se<" {
            return Err(place.error(r#"u_se< stands alone, as in "ac:" u_se< "Accel""#));
        }
        let quote = self.place();
        let is_mark = name.ends_with(":a_ccel<");
        let form = match self.peek().cloned() {
            Some(Token::Text(text)) if is_mark => {
                self.next();
                return Ok((Class::Function, Term { form: self.marked(&text, quote)?, place }));
            }
            _ if is_mark => return Err(self.unexpected("a function in a string")),
            _ => Form::Refused(format!("{name}: this macro is outside the subset")),
        };
        self.term()?;
        Ok((Class::Value, Term { form, place }))
    }

    fn term(&mut self) -> Tried<Option<(Class, Term)>> {
        let quoted = self.eat("'");
        let place = self.place();
        let Some((mut class, mut form)) = self.atom(place)? else {
            return if quoted { Err(self.unexpected("a function")) } else { Ok(None) };
        };
        let wrapped = |form| Box::new(Term { form, place });
        if self.peek() == Some(&Token::Apply) {
            class = self.next().map_or(class, |_| Class::Function);
        }
        if let Some(Token::Axes(axes)) = self.peek().cloned() {
            self.next();
            form = Form::Along(wrapped(form), axes);
        }
        if let Some(&Token::Exponent(exponent)) = self.peek() {
            self.next();
            form = Form::Raised(wrapped(form), exponent);
        }
        if quoted && class != Class::Function {
            return Err(place.error("only a function is quoted"));
        }
        Ok(Some((if quoted { Class::Quoted } else { class }, Term { form, place })))
    }

    fn atom(&mut self, place: Place) -> Tried<Option<(Class, Form)>> {
        Ok(Some(match self.peek().cloned() {
            Some(Token::Number(_)) => (Class::Value, self.strand()?),
            Some(Token::Text(text)) => {
                let mut form = Form::Literal(Rc::new(Array::text(&text)));
                self.next();
                while matches!(self.peek(), Some(Token::Text(_))) {
                    self.next();
                    form = Form::Refused(
                        "a list of strings is a nested array, outside the subset".into(),
                    );
                }
                (Class::Value, form)
            }
            Some(Token::Name(name)) => {
                self.next();
                let class = if is_function(&name) { Class::Function } else { Class::Value };
                (class, self.mention(name, place)?)
            }
            Some(Token::Sign("@")) if self.eat("@") => (Class::Value, Form::Unit),
            Some(Token::Sign("{")) => (Class::Function, self.lambda()?),
            Some(Token::Sign("[")) => (Class::Function, self.bracketed(["[", "]"], Self::train)?),
            Some(Token::Sign("(")) => (Class::Value, self.bracketed(["(", ")"], Self::parts)?),
            _ => return Ok(None),
        }))
    }

    fn parts(&mut self) -> Tried<Form> {
        let mut parts = vec![self.expression()?];
        while self.eat(",") {
            parts.push(self.expression()?);
        }
        Ok(Form::Parts(parts))
    }

    fn train(&mut self) -> Tried<Form> {
        let terms = self.terms()?;
        if let Some((_, value)) = terms.iter().find(|(class, _)| *class != Class::Function) {
            return Err(value.place.error("a train holds only functions"));
        }
        if terms.is_empty() {
            return Err(self.unexpected("a function"));
        }
        Ok(Form::Train {
            functions: terms.into_iter().map(|(_, term)| term).collect(),
            dyadic: false,
        })
    }

    fn strand(&mut self) -> Tried<Form> {
        let mut numbers = Vec::new();
        while let Some(&Token::Number(mut number)) = self.peek() {
            let place = self.place();
            self.next();
            if let Some(&Token::Exponent(exponent)) = self.peek() {
                self.next();
                number = raised(number, exponent)
                    .ok_or_else(|| place.error("this power is no Int or Float"))?;
            }
            self.note_literal(number.real());
            numbers.push(number);
        }
        Ok(Form::Literal(Rc::new(Array::numbers(&numbers))))
    }
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Self::Whole(n) => n as f64,
            Self::Real(x) => x,
        }
    }
}

fn raised(base: Number, exponent: Number) -> Option<Number> {
    match (base, exponent) {
        (Number::Whole(base), Number::Whole(count @ 0..)) => {
            base.checked_pow(count.try_into().ok()?).map(Number::Whole)
        }
        _ => Some(base.real().powf(exponent.real())).filter(|x| x.is_finite()).map(Number::Real),
    }
}
