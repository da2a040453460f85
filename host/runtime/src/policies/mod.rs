//! Bundles of policies: pushing, compiling, activating, shadowing and revoking them.

mod audit_queries;
mod bundles;
mod cache_limits;
mod catalog;
mod checks;
mod declared;
mod dry_run;
mod dry_run_reads;
mod history;
mod names;
mod push;
mod replicas;
mod revoke;
mod shadow;
mod shadow_job;
mod shadow_worker;
mod sized_cache;
mod usable;
mod watcher;

pub use bundles::Bundles;
pub use cache_limits::CacheLimits;
pub use catalog::{CHECKS_AT_ONCE, Catalog, parse_tools, tools_text};
pub use checks::BundleChecks;
pub use dry_run::{DryRun, PastCall};
pub use dry_run_reads::{Lacking, Sources};
pub use push::Arrival;
pub use replicas::Replicas;
pub(crate) use shadow_job::{DecidedCall, RealAnswer};
pub use shadow_worker::Shadows;
pub use sized_cache::{SizedCache, sized_cache};
pub use usable::usable;
pub use watcher::Watcher;
