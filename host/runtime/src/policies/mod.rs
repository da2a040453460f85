//! Bundles: compiling and caching them, pushing them, moving their names, trying them in shadow, and revoking them.

mod catalog;
mod checks;
mod dry_run;
mod history;
mod names;
mod push;
mod questions;
mod replicas;
mod revoke;
mod shadow;
mod shadow_worker;
mod watcher;

pub use catalog::{CHECKS_AT_ONCE, Catalog, SizedCache, parse_tools, sized_cache, tools_text};
pub use checks::BundleChecks;
pub use dry_run::DryRun;
pub use push::{Arrival, Bundles, usable};
pub use replicas::Replicas;
pub(crate) use shadow_worker::DecidedCall;
pub use shadow_worker::Shadows;
pub use watcher::Watcher;
