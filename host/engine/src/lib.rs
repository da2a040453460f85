//! Reads policy bundles, compiles them once, and judges each call in a fresh instance.

mod archive;
mod bindings;
pub mod builtin;
mod bundle;
mod cache;
mod compiled;
mod context;
mod description;
mod engine;
mod error;
mod evaluate;
mod load;
mod package;
mod report;
mod sandbox;
mod signature;
mod snapshot;
mod source;
mod warming;
mod wasi;

pub use bundle::{Bundle, Manifest, PolicyEntry, PolicyFiles};
pub use compiled::{Urgency, give_way};
pub use context::Totals;
pub use description::{LOCK_FILE, REGISTRY_PREFIX};
pub use engine::{ENGINE_VERSION, Engine, EngineOptions};
pub use error::{BundleError, EngineError, LoadError};
pub use evaluate::{Observer, RunPolicies};
pub use load::LoadedBundle;
pub use package::{Package, SIGNATURES_FILE, SIGNATURES_MAX, TESTS_FILE, Tests};
pub use report::{Report, Reporter};
pub use signature::{KeyError, PublicKey, Signature, SigningKey};
pub use source::{FetchModule, Source};
