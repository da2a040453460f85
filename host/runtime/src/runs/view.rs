//! Shows a run and its tools to a caller.

use std::sync::Arc;

use lockgate_api::{Result, Run, RunStatus, ThreadView};
use lockgate_engine::{Urgency, builtin::PLATFORM};
use lockgate_gate::{FrozenRun, RunId, ToolName, ToolSet};
use lockgate_store::RunProgress;

use super::{LiveRun, Runs};
use crate::identity::{Action, Caller};

impl Runs {
    pub async fn run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        self.view_of(&*self.run_for(caller, Action::ReadRun, id).await?).await
    }

    pub(crate) async fn view_of(&self, run: &LiveRun) -> Result<Run> {
        let progress = self.refresh(run).await?;
        let threads = ThreadView::all(&self.threads_of(run).await?.threads);
        let latest = (progress.chain.seq, progress.chain.head);
        Ok(Run::new(
            FrozenRun::clone(&run.frozen),
            status_of(&progress),
            &progress.state,
            threads,
            latest,
        ))
    }

    pub async fn tool_set(&self, caller: &Caller, run: &RunId) -> Result<Arc<ToolSet>> {
        self.tools_of(&*self.run_for(caller, Action::ReadRun, run).await?).await
    }

    /// The names of the tools whose results a policy screens, or the reader may read.
    pub async fn screened_tools(&self, caller: &Caller, run: &RunId) -> Result<Vec<ToolName>> {
        let run = self.run_for(caller, Action::ReadRun, run).await?;
        let (mut bundles, limits) = (Vec::new(), run.frozen.limits.guest);
        // Unlike a call, a client that is starting will not ask again, so this waits for a compilation.
        for bundle in &run.frozen.bundles {
            bundles
                .push(self.catalog.loaded(&run.tenant, bundle.digest, limits, Urgency::Now).await?);
        }
        let tools = self.tools_of(&run).await?;
        let screened = tools.iter().filter(|tool| {
            run.frozen.quarantines(tool)
                || bundles.iter().any(|bundle| bundle.screens(tool.name.as_str()))
        });
        Ok(screened.map(|tool| tool.name.clone()).collect())
    }

    /// The names of the tools that a model is to be shown, in order.
    pub async fn offered_tools(&self, caller: &Caller, run: &RunId) -> Result<Vec<ToolName>> {
        let run = self.run_for(caller, Action::ReadRun, run).await?;
        let tools = self.tools_of(&run).await?;
        // Whoever lists these leaves out the uncallable ones.
        self.catalog.check_schemas(&tools).await?;
        Ok(tools
            .iter()
            .filter(|tool| run.frozen.offers(&PLATFORM, tool))
            .map(|tool| tool.name.clone())
            .collect())
    }
}

pub(super) fn status_of(progress: &RunProgress) -> RunStatus {
    match (progress.state.ended, progress.pending_cards) {
        (true, _) => RunStatus::Ended,
        (false, 0) => RunStatus::Active,
        (false, _) => RunStatus::AwaitingApproval,
    }
}
