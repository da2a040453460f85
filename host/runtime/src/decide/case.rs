//! Runs the gate on one call.

use std::{sync::Arc, time::Instant};

use lockgate_api::{Error, Result};
use lockgate_engine::{RunPolicies, builtin::PLATFORM};
use lockgate_gate::{
    Ask, Binding, Call, Effort, Evaluation, Inputs, Observed, RunState, ToolSet, Unfinished,
};

use crate::{
    identity::QUICK_ARGUMENT_BYTES, metrics::Metrics, policies::DecidedCall, tasks::spawn_blocking,
};

/// The gate's inputs, owned, so that they can move to another thread.
#[derive(Clone)]
pub struct Case {
    pub tools: Arc<ToolSet>,
    pub policies: RunPolicies,
    pub call: Arc<Call>,
    pub approved: Vec<Ask>,
    pub state: RunState,
    pub observed: Observed,
    pub now_ms: u64,
    pub metrics: Arc<Metrics>,
}

impl Case {
    pub fn binding(&self) -> Option<&Binding> {
        self.policies.run.binding_of(self.tools.get(&self.call.tool)?)
    }

    /// Evaluates on the present thread. `None` if the call needs a thread of its own.
    pub fn evaluate_inline(&self) -> Result<Option<Evaluation>> {
        if self.call.arguments.text().len() > QUICK_ARGUMENT_BYTES {
            return Ok(None);
        }
        match self.evaluate(Effort::Quick) {
            Err(Unfinished::NeedsFullEffort) => Ok(None),
            evaluated => evaluated.map(Some).map_err(unavailable),
        }
    }

    /// Evaluates on a blocking thread. That thread holds `permit`, since it goes on even if the caller
    /// disconnects.
    pub async fn evaluate_on_thread(&self, permit: impl Send + 'static) -> Result<Evaluation> {
        let case = self.clone();
        let work = move || {
            let _permit = permit;
            case.evaluate(Effort::Full)
        };
        spawn_blocking(work).await?.map_err(unavailable)
    }

    fn evaluate(&self, effort: Effort) -> Result<Evaluation, Unfinished> {
        let inputs = Inputs {
            platform: &PLATFORM,
            run: &self.policies.run,
            tools: &self.tools,
            state: &self.state,
            observed: &self.observed,
            call: &self.call,
            now_ms: self.now_ms,
            approved: &self.approved,
        };
        let mut began = Instant::now();
        lockgate_gate::evaluate(&inputs, &self.policies, effort, |stage| {
            let now = Instant::now();
            self.metrics.stage_took(stage, now - std::mem::replace(&mut began, now));
        })
    }
}

fn unavailable(fault: Unfinished) -> Error {
    Error::Unavailable(fault.to_string().into())
}

impl From<Case> for DecidedCall {
    fn from(Case { tools, policies, call, state, observed, now_ms, .. }: Case) -> Self {
        Self { run: policies.run, tools, call, observed, state, now_ms }
    }
}
