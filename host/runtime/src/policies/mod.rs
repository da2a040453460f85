//! Bundles of policies: pushing, compiling, activating, shadowing and revoking them.

mod audit_queries;
mod bundles;
mod catalog;
mod checks;
mod dry_run;
mod history;
mod names;
mod push;
mod replicas;
mod revoke;
mod shadow;
mod shadow_worker;
mod sized_cache;
mod usable;
mod watcher;

pub use bundles::Bundles;
pub use catalog::{CHECKS_AT_ONCE, Catalog, parse_tools, tools_text};
pub use checks::BundleChecks;
pub use dry_run::DryRun;
pub use push::Arrival;
pub use replicas::Replicas;
pub(crate) use shadow_worker::DecidedCall;
pub use shadow_worker::Shadows;
pub use sized_cache::{SizedCache, sized_cache};
pub use usable::usable;
pub use watcher::Watcher;
