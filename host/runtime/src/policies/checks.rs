//! The checks of a bundle that the authoring crate implements for the runtime.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::{PolicyWarning, Result, UnknownTool};
use lockgate_engine::{Bundle, LoadedBundle, Tests};
use lockgate_gate::{FrozenRun, Name, ToolSet};
use lockgate_store::BundleRecord;

use super::Arrival;

#[async_trait]
pub trait BundleChecks: Send + Sync {
    /// Fails if a policy names something that the bundle's `tools.json` lacks. It may block.
    fn check_contract(&self, bundle: &Bundle, loaded: &LoadedBundle) -> Result<()>;

    /// Fails if one of the bundle's test cases does. It may block.
    fn run_tests(&self, loaded: &Arc<LoadedBundle>, tests: &Tests, arrival: Arrival) -> Result<()>;

    /// What a new run's creator should know of how its bundles fit it. Nothing here refuses a run.
    async fn warnings_for_run(
        self: Arc<Self>,
        tenant: &Name,
        bundles: &[BundleRecord],
        run: &FrozenRun,
        tools: &Arc<ToolSet>,
    ) -> (Vec<PolicyWarning>, Vec<UnknownTool>);
}
