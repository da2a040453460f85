//! Paths and globs, compared by component.

mod glob;
mod guards;
mod links;
mod path;
mod pattern;
mod place;

pub use guards::Guards;
pub(crate) use links::resolve;
pub use links::{Links, Site};
pub(crate) use path::{Part, Path};
pub use pattern::Match;
pub(crate) use pattern::Pattern;
pub use place::Place;
pub(crate) use place::{Guarded, Roots};
