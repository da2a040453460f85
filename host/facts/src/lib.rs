//! What a tool call touches: the commands that it runs, the paths that it names, and its URLs.
//!
//! Nothing here does I/O. Whatever cannot be known from the call alone is marked opaque.
//!
//! ```
//! use lockgate_facts::{Effect, Place, Request, Site};
//!
//! let place = Place { workspace: Some("/srv/shop".into()), ..Place::default() };
//! let facts = Request::shell("cd src && git push -f", place, Site::default()).facts();
//! assert_eq!(facts.commands[1].name, "git push");
//! assert!(facts.effects.has(Effect::Network));
//! ```

mod analysis;
mod effects;
mod facts;
mod paths;
mod programs;
mod request;
mod shell;
#[cfg(test)]
mod tests;
mod urls;

pub use effects::{Effect, Effects};
pub use facts::{Access, Command, Facts, PathFact, Redirect, Variable};
pub use paths::{Guards, Links, Match, Place, Site};
pub use request::{Request, Touches};
pub use urls::UrlFact;
