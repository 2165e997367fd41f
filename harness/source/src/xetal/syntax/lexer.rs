//! Tokens. Both spellings give the same ones, each with its place in the text as it was written.

use super::glyphs::{self, SIGNS, SYMBOLS, UNDERLINE};
use super::tree::{Name, Number};
use crate::xetal::fault::{Place, Tried};

/// A function's name may end in one of these.
const MARKS: &str = "|-/\\+*<>~!?%$&";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Number(Number),
    Text(String),
    Name(Name),
    /// Touches the term before it.
    Exponent(Number),
    /// Touches the function's name before it. Axes count from 1.
    Axes(Vec<usize>),
    /// The underline after `)` or `_r`, which applies the function that is held there.
    Apply,
    Sign(&'static str),
    Newline,
}

/// Whether it has an underlined letter, or is a symbol.
pub(in crate::xetal) fn is_function(name: &str) -> bool {
    !name.starts_with('_') && (name.contains('_') || !name.contains(char::is_alphabetic))
}

/// One name, typed in either spelling.
pub(in crate::xetal) fn ascii_name(typed: &str) -> Option<Name> {
    match &tokens(typed, Place::default()).ok()?[..] {
        [(Token::Name(name), _)] => Some(name.clone()),
        _ => None,
    }
}

pub(super) fn tokens(text: &str, start: Place) -> Tried<Vec<(Token, Place)>> {
    let mut lexer = Lexer { rest: text, place: start, touching: false, tokens: Vec::new() };
    while let Some(c) = lexer.peek(0) {
        let place = lexer.place;
        let count = lexer.tokens.len();
        lexer.token(c).map_err(|problem| place.error(problem))?;
        lexer.touching = lexer.tokens.len() > count;
    }
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    place: Place,
    /// Whether the last token ends right here.
    touching: bool,
    tokens: Vec<(Token, Place)>,
}

impl Lexer<'_> {
    fn peek(&self, ahead: usize) -> Option<char> {
        self.rest.chars().nth(ahead)
    }

    fn sees(&self, ahead: usize, wanted: impl Fn(char) -> bool) -> bool {
        self.peek(ahead).is_some_and(wanted)
    }

    fn next(&mut self) -> Option<char> {
        let c = self.peek(0)?;
        self.rest = &self.rest[c.len_utf8()..];
        self.place.column += 1;
        if c == '\n' || c == '\r' && !self.rest.starts_with('\n') {
            self.place.line += 1;
            self.place.column = 1;
        }
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && text.chars().all(|_| self.next().is_some())
    }

    /// The characters that `plain` knows, as it spells them.
    fn run(&mut self, plain: impl Fn(char) -> Option<char>) -> String {
        let mut text = String::new();
        while let Some(c) = self.peek(0).and_then(&plain) {
            text.push(c);
            self.next();
        }
        text
    }

    fn all(&mut self, wanted: impl Fn(char) -> bool) -> String {
        self.run(|c| wanted(c).then_some(c))
    }

    fn touched(&self) -> Option<&Token> {
        self.tokens.last().filter(|_| self.touching).map(|(token, _)| token)
    }

    fn touches_value(&self) -> bool {
        match self.touched() {
            Some(Token::Name(name)) => !is_function(name),
            Some(Token::Number(_) | Token::Exponent(_) | Token::Sign(")")) => true,
            _ => false,
        }
    }

    fn at_number(&self, ahead: usize) -> bool {
        let minus = self.sees(ahead, |c| "-−¯".contains(c));
        self.sees(ahead + usize::from(minus), |c| c.is_ascii_digit())
    }

    fn token(&mut self, c: char) -> Result<(), String> {
        let place = self.place;
        let after_function = matches!(self.touched(), Some(Token::Name(name)) if is_function(name));
        let after_word = matches!(self.touched(), Some(Token::Name(name)) if name.contains('_'))
            || matches!(self.touched(), Some(Token::Axes(_)));
        let after_holder = matches!(self.touched(), Some(Token::Sign(")")))
            || matches!(self.touched(), Some(Token::Name(name)) if name.starts_with('_'));
        let token = match c {
            '\n' | '\r' => self.next().map(|_| Token::Newline),
            '#' | '⍝' => {
                self.all(|c| c != '\n' && c != '\r');
                None
            }
            _ if c.is_whitespace() || c == '\u{feff}' => self.next().and(None),
            '_' | UNDERLINE if after_holder => self.next().map(|_| Token::Apply),
            '_' if after_function && self.at_number(1) => {
                self.next();
                Some(axes(&self.all(|c| c.is_ascii_digit()))?)
            }
            _ if after_function && glyphs::axis(c).is_some() => {
                Some(axes(&self.run(glyphs::axis))?)
            }
            '^' if self.touches_value() || after_word => {
                self.next();
                if !self.at_number(0) {
                    return Err(
                        "an exponent that touches is a number; write x ^ n, with spaces".into()
                    );
                }
                Some(Token::Exponent(self.number()?))
            }
            _ if glyphs::exponent(c).is_some() => {
                Some(Token::Exponent(number(&self.run(glyphs::exponent))?))
            }
            _ if self.at_number(0) => {
                if !c.is_ascii_digit() && self.touches_value() {
                    return Err("this minus is ambiguous; write a - 1 to subtract, or a -1".into());
                }
                Some(Token::Number(self.number()?))
            }
            _ if self.at_text() => Some(Token::Text(self.text()?)),
            _ => Some(self.name()?.map_or_else(|| self.sign(c), |name| Ok(Token::Name(name)))?),
        };
        self.tokens.extend(token.map(|token| (token, place)));
        Ok(())
    }

    fn number(&mut self) -> Result<Number, String> {
        let digit = |c: char| c.is_ascii_digit();
        let mut text = self.run(|c| "-−¯".contains(c).then_some('-')) + &self.all(digit);
        if self.sees(0, |c| c == '.') && self.sees(1, digit) {
            text.extend(self.next());
            text += &self.all(digit);
        }
        if self.sees(0, |c| c == 'e' || c == 'E') && self.at_number(1) {
            text.extend(self.next());
            text += &(self.run(|c| "-−¯".contains(c).then_some('-')) + &self.all(digit));
        }
        if self.sees(0, |c| c.is_ascii_alphabetic() || c == '.' || c == '_') {
            return Err("this is no number; write one as 2, -0.5 or 1.5e-7, then a space".into());
        }
        number(&text)
    }

    fn at_text(&self) -> bool {
        let quoted = self.rest.strip_prefix(['r', 'c']).map(|rest| rest.trim_start_matches('#'));
        quoted.unwrap_or(self.rest).starts_with('"')
    }

    /// `"…"` has escapes and one line. `c"…"` may have more lines; `r"…"` and those with `#` are raw.
    fn text(&mut self) -> Result<String, String> {
        let prefix = self.all(|c| c == 'r' || c == 'c');
        let hashes = self.all(|c| c == '#');
        let raw = prefix == "r" || !hashes.is_empty();
        let end = format!("\"{hashes}");
        let mut text = String::new();
        self.next();
        while !self.eat(&end) {
            text.push(match self.next() {
                Some('\\') if !raw => match self.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(c @ ('"' | '\\')) => c,
                    _ => return Err(r#"a string's escapes are \", \\, \n and \t"#.into()),
                },
                Some(c) if !prefix.is_empty() || c != '\n' && c != '\r' => c,
                _ => return Err("this string is never closed".into()),
            });
        }
        Ok(text)
    }

    fn name(&mut self) -> Result<Option<Name>, String> {
        if let Some(side) = self.peek(0).and_then(glyphs::side) {
            self.next();
            return Ok(Some(format!("_{side}").into()));
        }
        if !self.sees(2, |c| c.is_ascii_alphanumeric())
            && let Some(side) = ["_l", "_r"].into_iter().find(|side| self.eat(side))
        {
            return Ok(Some(side.into()));
        }
        let letter = |c: char| c.is_ascii_alphabetic();
        let word = |c: char| c.is_ascii_alphanumeric();
        let mut name = match self.run(glyphs::prefix) {
            prefix if !prefix.is_empty() => prefix + ":",
            _ if self.sees(2, letter) && self.eat("[]") || self.eat("⎕") => "[]".to_owned(),
            _ => String::new(),
        };
        if !self.sees(0, letter) {
            return if name.is_empty() {
                Ok(None)
            } else {
                Err("a name must follow a prefix".into())
            };
        }
        let plain = name.is_empty();
        name += &self.all(word);
        if plain && self.sees(1, letter) && self.eat(":") {
            name = format!("{name}:{}", self.all(word));
        }
        if self.eat("_") || self.eat("\u{332}") {
            name = format!("{name}_{}", self.all(word));
            if !self.rest.starts_with("->") && self.sees(0, |c| MARKS.contains(c)) {
                name.extend(self.next());
            }
        } else if self.rest.starts_with("!=") {
            return Err(format!("{name}!= is ambiguous; write {name} != or {name}! ="));
        } else if self.eat("!") {
            name.push('!');
        }
        Ok(Some(name.into()))
    }

    fn sign(&mut self, c: char) -> Result<Token, String> {
        let mut takes = |&(ascii, rendered): &(&str, &str)| {
            self.eat(ascii) || rendered.contains(c) && self.next().is_some()
        };
        if let Some((sign, _)) = SIGNS.into_iter().find(&mut takes) {
            return Ok(Token::Sign(sign));
        }
        if let Some((symbol, _)) = SYMBOLS.into_iter().find(takes) {
            return Ok(Token::Name(symbol.into()));
        }
        Err(match c {
            '\0' | '\u{fffd}' => "this is not UTF-8 text; save the file in that encoding".into(),
            _ => format!("X_eTaL has no {c:?} (U+{:04X})", u32::from(c)),
        })
    }
}

fn number(text: &str) -> Result<Number, String> {
    if !text.contains(['.', 'e', 'E']) {
        let problem = |_| format!("{text:.40} is no 64-bit Int; a Float has a point, as 1.0 does");
        return text.parse().map(Number::Whole).map_err(problem);
    }
    let real = text.parse().ok().filter(|x: &f64| x.is_finite());
    real.map(Number::Real).ok_or_else(|| format!("{text:.40} does not fit a Float"))
}

fn axes(digits: &str) -> Result<Token, String> {
    let axes: Vec<usize> = digits.bytes().map(|digit| usize::from(digit - b'0')).collect();
    let sound = |at: usize| axes[at] > 0 && !axes[..at].contains(&axes[at]);
    if axes.is_empty() || !(0..axes.len()).all(sound) {
        return Err("axes are the digits 1 to 9, each at most once".into());
    }
    Ok(Token::Axes(axes))
}
