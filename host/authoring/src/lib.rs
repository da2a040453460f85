//! Builds a policy, finds its mistakes, runs its tests, and shows what a new version would change.
//!
//! The `tooling` feature adds all that reads a project's files, runs a toolchain or reaches a
//! registry. A gate needs none of that to check the bundles that it is given.

#[cfg(feature = "tooling")]
pub mod build;
#[cfg(feature = "tooling")]
pub mod bundles;
mod checks;
mod contract;
mod declarations;
pub mod explore;
pub mod lint;
#[cfg(feature = "tooling")]
pub mod registry;
pub mod simulation;
pub mod testing;
pub mod trials;
#[cfg(feature = "tooling")]
pub mod watch;

pub use checks::Checks;
pub use contract::{refuse_mistakes, show_warning};
pub use declarations::Declarations;
