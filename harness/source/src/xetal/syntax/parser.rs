//! Statements, lambdas and the scope of each name.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::lexer::{Token, is_function, tokens};
use super::tree::{File, Form, Import, Item, Lambda, Name, Pattern, Statement, Term};
use crate::xetal::fault::{Fault, Origin, Place, Tried};
use crate::xetal::limits::{self, NESTING};

pub(in crate::xetal) fn parse(text: &str, file: usize) -> Tried<File> {
    let start = Place { file, line: 1, column: 1 };
    let tokens = tokens(text.trim_start_matches('\u{feff}'), start)?;
    let mut parser = Parser::new(tokens, start);
    let mut parsed = File::default();
    while parser.skip_separators().is_some() {
        if let Some(import) = parser.import()? {
            parsed.imports.push(import);
        } else {
            parsed.items.push(parser.item()?);
        }
        if !matches!(parser.peek(), None | Some(Token::Newline | Token::Sign(";"))) {
            return Err(parser.unexpected("the statement's end"));
        }
    }
    Ok(parsed)
}

pub(super) struct Parser {
    tokens: Vec<(Token, Place)>,
    at: usize,
    /// Where the last token is.
    end: Place,
    /// The brackets that are open.
    open: Vec<&'static str>,
    top_level: HashSet<Name>,
    scopes: Vec<Scope>,
    notes: Notes,
}

#[derive(Default)]
struct Scope {
    bound: HashSet<Name>,
    captures: BTreeSet<Name>,
    /// Whether `_l` and `_r` were used.
    sides: [Option<Place>; 2],
}

/// What is learned of the item that is being parsed.
#[derive(Default)]
struct Notes {
    uses: BTreeMap<Name, Place>,
    marked: Option<String>,
    largest_literal: f64,
    digest: xxhash_rust::xxh3::Xxh3Default,
}

impl Parser {
    fn new(tokens: Vec<(Token, Place)>, start: Place) -> Self {
        let end = tokens.last().map_or(start, |(_, place)| *place);
        Self {
            tokens,
            at: 0,
            end,
            open: Vec::new(),
            top_level: HashSet::new(),
            scopes: Vec::new(),
            notes: Notes::default(),
        }
    }

    /// Within round and square brackets, a line break is a space.
    pub fn peek(&mut self) -> Option<&Token> {
        while matches!(self.open.last(), Some(&("(" | "[")))
            && self.ahead(0) == Some(&Token::Newline)
        {
            self.at += 1;
        }
        self.ahead(0)
    }

    fn ahead(&self, count: usize) -> Option<&Token> {
        self.tokens.get(self.at + count).map(|(token, _)| token)
    }

    pub fn place(&mut self) -> Place {
        self.peek();
        self.tokens.get(self.at).map_or(self.end, |(_, place)| *place)
    }

    pub fn next(&mut self) -> Option<Token> {
        let token = self.peek()?.clone();
        let text = format!("{token:?}");
        self.notes.digest.update(text.as_bytes());
        self.at += 1;
        Some(token)
    }

    pub fn eat(&mut self, sign: &'static str) -> bool {
        self.peek() == Some(&Token::Sign(sign)) && self.next().is_some()
    }

    pub fn unexpected(&mut self, wanted: &str) -> Fault {
        let found = match self.peek() {
            None => "the file ends".to_owned(),
            Some(Token::Newline) => "the line ends".to_owned(),
            Some(Token::Sign(sign)) => format!("there is {sign}"),
            Some(Token::Name(name)) => format!("there is {name}"),
            Some(Token::Number(_)) => "there is a number".to_owned(),
            Some(Token::Text(_)) => "there is a string".to_owned(),
            Some(Token::Exponent(_)) => "there is an exponent".to_owned(),
            Some(Token::Axes(_) | Token::Apply) => "there is an underline".to_owned(),
        };
        self.place().error(format!("{found} where {wanted} should be"))
    }

    /// What lies between an opening bracket, which is next, and its partner.
    pub fn bracketed<T>(
        &mut self,
        [opening, closing]: [&'static str; 2],
        inside: impl FnOnce(&mut Self) -> Tried<T>,
    ) -> Tried<T> {
        let place = self.place();
        if self.open.len() == NESTING {
            let fault = limits::exceeded(NESTING, "brackets within each other");
            return Err(fault.within("nesting").at(Origin::default().then(place)));
        }
        self.next();
        self.open.push(opening);
        let result = inside(self)?;
        if self.peek().is_none() {
            return Err(place.error(format!("this {opening} is never closed")));
        }
        if !self.eat(closing) {
            let Place { line, column, .. } = place;
            return Err(
                self.unexpected(&format!("the {closing} for the {opening} at {line}:{column}"))
            );
        }
        self.open.pop();
        Ok(result)
    }

    fn skip_separators(&mut self) -> Option<&Token> {
        while matches!(self.peek(), Some(Token::Newline | Token::Sign(";"))) {
            self.at += 1;
        }
        self.peek()
    }

    fn import(&mut self) -> Tried<Option<Import>> {
        let (Some(Token::Text(alias)), Some(Token::Name(name)), Some(Token::Text(library))) =
            (self.ahead(0), self.ahead(1), self.ahead(2))
        else {
            return Ok(None);
        };
        if &**name != "u_se<" {
            return Ok(None);
        }
        let place = self.tokens[self.at + 1].1;
        let word = |alias: &&str| {
            alias.starts_with(|c: char| c.is_ascii_alphabetic())
                && alias.chars().all(|c| c.is_ascii_alphanumeric())
        };
        let alias = (alias.strip_suffix(':').filter(word).filter(|a| !["u", "l", "h"].contains(a)))
            .ok_or_else(|| {
                place.error("u_se<: an alias is letters and a colon, but not u:, l: or h:")
            })?;
        let import = Import { alias: alias.to_owned(), library: library.clone(), place };
        self.at += 3;
        Ok(Some(import))
    }

    fn item(&mut self) -> Tried<Item> {
        let place = self.place();
        let statement = self.statement()?;
        let Notes { uses, marked, largest_literal, digest } = std::mem::take(&mut self.notes);
        let uses = uses.into_iter().collect();
        let end = self.tokens.get(self.at).map(|(_, place)| *place);
        Ok(Item { statement, place, end, uses, marked, largest_literal, digest: digest.digest() })
    }

    /// Whether only patterns come before this sign.
    fn leads_to(&self, sign: &str) -> bool {
        let mut rest = self.tokens[self.at..].iter().map(|(token, _)| token);
        let other = rest.find(|token| {
            !matches!(token, Token::Name(_) | Token::Sign("(" | ")" | "," | "_" | "@" | "~"))
        });
        matches!(other, Some(Token::Sign(found)) if *found == sign)
    }

    fn statement(&mut self) -> Tried<Statement> {
        if self.leads_to(":=") {
            let place = self.place();
            let pattern = self.pattern()?;
            if !self.eat(":=") {
                return Err(self.unexpected(":="));
            }
            let mut value = self.expression()?;
            for name in pattern.names() {
                let outer = || self.scopes.iter().any(|scope| scope.bound.contains(&name));
                if self.is_shared(&name) && (self.top_level.contains(&name) || outer()) {
                    value.last = Term { form: shared_variable(&name), place };
                }
                match self.scopes.last_mut() {
                    Some(scope) => scope.bound.insert(name),
                    None => self.top_level.insert(name),
                };
            }
            return Ok(Statement::Binding(pattern, value));
        }
        let value = self.expression()?;
        if !self.scopes.is_empty() && self.eat("?") {
            return Ok(Statement::Guard { condition: value, result: self.expression()? });
        }
        Ok(Statement::Value(value))
    }

    fn pattern(&mut self) -> Tried<Pattern> {
        match self.peek().cloned() {
            Some(Token::Name(name)) if name.starts_with(char::is_alphabetic) => {
                self.next();
                Ok(Pattern::Name(name))
            }
            Some(Token::Sign(sign @ ("_" | "@"))) if self.eat(sign) => Ok(Pattern::Ignored),
            Some(Token::Sign("(")) => self.bracketed(["(", ")"], |parser| {
                let mut parts = vec![parser.pattern()?];
                while parser.eat(",") {
                    parts.push(parser.pattern()?);
                }
                Ok(if parts.len() == 1 { parts.swap_remove(0) } else { Pattern::Tuple(parts) })
            }),
            _ => Err(self.unexpected("a name")),
        }
    }

    pub fn lambda(&mut self) -> Tried<Form> {
        let place = self.place();
        self.bracketed(["{", "}"], |parser| {
            parser.skip_separators();
            let mut parameters = Vec::new();
            let mut body = Vec::new();
            let mut lazy = false;
            if parser.leads_to("->") {
                while parameters.is_empty() || !parser.eat("->") {
                    lazy |= parser.eat("~");
                    parameters.push(parser.pattern()?);
                }
            }
            let bound = parameters.iter().flat_map(Pattern::names).collect();
            parser.scopes.push(Scope { bound, ..Scope::default() });
            while !matches!(parser.skip_separators(), None | Some(Token::Sign("}"))) {
                body.push(parser.statement()?);
                if !matches!(parser.peek(), Some(Token::Newline | Token::Sign(";"))) {
                    break;
                }
            }
            let Scope { captures, sides, .. } = parser.scopes.pop().unwrap_or_default();
            let unnamed: &[&str] = match (sides, parameters.is_empty()) {
                ([None, None], false) => &[],
                ([None, Some(_)], true) => &["_r"],
                ([Some(_), Some(_)], true) => &["_l", "_r"],
                _ if parser.peek() != Some(&Token::Sign("}")) => &[],
                _ => return Err(place.error("a lambda has named parameters, or _r, or _l and _r")),
            };
            parameters.extend(unnamed.iter().map(|&name| Pattern::Name(name.into())));
            if lazy {
                return Ok(Form::Refused("a lazy parameter is outside the subset".to_owned()));
            }
            let captures = captures.into_iter().collect();
            Ok(Form::Lambda(Rc::new(Lambda { parameters, body, captures })))
        })
    }

    /// The function in the string that `a_ccel<` is given. Its text starts after the quote.
    pub fn marked(&mut self, text: &str, quote: Place) -> Tried<Form> {
        let start = Place { column: quote.column + 1, ..quote };
        let mut inner = Self::new(tokens(text, start)?, start);
        inner.open = self.open.clone();
        inner.scopes = std::mem::take(&mut self.scopes);
        inner.notes = std::mem::take(&mut self.notes);
        if inner.skip_separators() != Some(&Token::Sign("{")) {
            return Err(inner.unexpected("a lambda"));
        }
        let lambda = inner.lambda()?;
        if inner.skip_separators().is_some() {
            return Err(inner.unexpected("the string's end"));
        }
        self.scopes = inner.scopes;
        self.notes = Notes { marked: Some(text.to_owned()), ..inner.notes };
        Ok(lambda)
    }

    pub fn note_literal(&mut self, x: f64) {
        self.notes.largest_literal = self.notes.largest_literal.max(x.abs());
    }

    /// Whether it is a mutable variable that the innermost lambda has not bound.
    fn is_shared(&self, name: &str) -> bool {
        let is_local = self.scopes.last().is_none_or(|scope| scope.bound.contains(name));
        name.ends_with('!') && !is_function(name) && !is_local
    }

    /// Finds whose a name is, and lets the lambdas between there and here capture it.
    pub fn mention(&mut self, name: Name, place: Place) -> Tried<Form> {
        if let Some(side) = ["_l", "_r"].iter().position(|side| **side == *name) {
            let outside = || place.error(format!("{name} belongs in a lambda"));
            self.scopes.last_mut().ok_or_else(outside)?.sides[side] = Some(place);
            return Ok(Form::Name(name));
        }
        if self.is_shared(&name) {
            return Ok(shared_variable(&name));
        }
        match self.scopes.iter().rposition(|scope| scope.bound.contains(&name)) {
            Some(owner) => {
                self.scopes[owner + 1..]
                    .iter_mut()
                    .for_each(|s| _ = s.captures.insert(name.clone()));
            }
            None => _ = self.notes.uses.entry(name.clone()).or_insert(place),
        }
        Ok(Form::Name(name))
    }
}

fn shared_variable(name: &str) -> Form {
    Form::Refused(format!(
        "{name}: a mutable variable that a function shares is outside the subset"
    ))
}
