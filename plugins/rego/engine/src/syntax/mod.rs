//! Turns source text into a syntax tree.

mod lexer;
mod literal;
mod module;
mod parser;
mod string;
mod term;

use self::parser::Parser;
use crate::{Error, Location, ast::Module};

/// Parses one file as Rego v1, or else as v0. If it is neither, the error is v1's.
/// Lines may end in CRLF.
pub fn parse(file: usize, text: &str) -> Result<Module, Error> {
    let text = text.replace("\r\n", "\n");
    // An editor may show these as the end of a comment that in fact runs on.
    for (character, name) in [('\0', "a NUL character"), ('\r', "a lone carriage return")] {
        if let Some((before, _)) = text.split_once(character) {
            return Err(Location { file, line: 1 + lexer::newlines(before) }.error(name));
        }
    }
    let read = |is_v0| Parser::new(file, &text, is_v0).module();
    read(false).or_else(|error| read(true).map_err(|_| error))
}
