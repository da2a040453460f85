//! Publishing, activating and revoking bundles.

mod caches;
mod counter_renames;
mod rollout;
