//! Reads policy bundles, compiles them once, and judges each call in a fresh instance.

mod bindings;
pub mod builtin;
mod bundle;
mod bundle_dir;
mod compiled;
mod context;
mod engine;
mod error;
mod evaluate;
mod load;
mod report;
mod sandbox;
mod snapshot;
mod wasi;

pub use bundle::{Bundle, Manifest, PolicyEntry, PolicyFiles};
pub use context::Totals;
pub use engine::{ENGINE_VERSION, Engine, EngineOptions};
pub use error::{BundleError, EngineError, LoadError};
pub use evaluate::{Observer, RunPolicies};
pub use load::LoadedBundle;
pub use report::{Report, Reporter};
