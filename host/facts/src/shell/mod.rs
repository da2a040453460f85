//! Bash: from a command line to its simple commands.
//!
//! The grammar is brush-parser's. The lexer is our own, because brush's reads some quotes,
//! comments and here-documents differently from bash, and has no bound on its time or depth.

mod braces;
mod expand;
mod lex;
mod lex_word;
mod script;
mod simple;
mod walk;

pub use braces::expand_braces;
pub use expand::{Arg, Kind};
pub use walk::{Flow, Scope, Shell};

use crate::{analysis::Analysis, paths::Path};

const COMMAND_BYTES_MAX: usize = 256 << 10;
pub const NESTING_MAX: usize = 32;
const TOO_DEEP: &str = "it is nested past the limit of 32 levels";

pub fn analyse(analysis: &mut Analysis<'_>, command: &str, here: Path) {
    analysis.command = None;
    if command.len() > COMMAND_BYTES_MAX {
        return analysis
            .past_limit(format_args!("it is past the limit of {COMMAND_BYTES_MAX} bytes"));
    }
    Shell::new(analysis).source(command, &Scope::at(here));
    analysis.command = None;
}

/// Runs `work`, on a new stack if this one is nearly used up.
fn with_room<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 1 << 20, work)
}
