//! From text, in either spelling, to a tree.

mod glyphs;
mod lexer;
mod parser;
mod terms;
pub(super) mod tree;

pub(super) use lexer::{ascii_name, is_function};
pub(super) use parser::parse;
