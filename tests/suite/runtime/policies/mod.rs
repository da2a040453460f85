//! Publishing, activating and revoking bundles.

mod counter_renames;
mod rollout;
