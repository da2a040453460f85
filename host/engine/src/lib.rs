//! Reads policy bundles, compiles them once, and evaluates each call in a fresh instance.

mod amount;
mod archive;
mod bindings;
pub mod builtin;
mod bundle;
mod bundle_cache;
mod cache;
mod compiled;
mod context;
mod description;
mod engine;
mod error;
mod evaluate;
mod filesystem;
mod function_cache;
mod initialize;
mod inspect;
mod load;
mod needs;
mod observations;
mod origin;
mod package;
mod reads;
mod report;
mod sandbox;
mod settings;

mod snapshot;
mod source;
mod ticker;
mod warming;
mod wasi;
pub mod zones;

pub use bundle::{Bundle, Manifest, PolicyEntry, PolicyFiles};
pub use bundle_cache::BundleCache;
pub use compiled::{Urgency, lower_thread_priority};
pub use description::{CONTRACT_FILE, LOCK_FILE, REGISTRY_PREFIX};
pub use engine::{ENGINE_VERSION, Engine, EngineOptions};
pub use error::{BundleError, EngineError, LoadError};
pub use evaluate::{Observer, RunPolicies};
pub use initialize::{Initialization, InitializeError};
pub use inspect::TestRun;
pub use load::LoadedBundle;
pub use package::{Package, SIGNATURES_FILE, SIGNATURES_MAX, TESTS_FILE, Tests};
pub use reads::{Recall, RecordedReads, Tables, Totals};
pub use report::{Report, Reporter};
pub use settings::is_settings_file;

pub use source::{FetchModule, Source};
pub use warming::DEFAULT_SNAPSHOT_BYTES;
