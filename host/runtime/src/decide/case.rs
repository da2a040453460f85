//! Runs the gate on one call, or the policies on its result.

use std::{sync::Arc, time::Instant};

use lockgate_api::{Error, Result};
use lockgate_engine::{RunPolicies, builtin::PLATFORM};
use lockgate_gate::{
    Ask, Binding, Call, Effort, Evaluation, Inputs, Observed, Policies, RunState, Tool, ToolSet,
    Unfinished,
};
use lockgate_results::Returned;

use crate::{
    identity::QUICK_ARGUMENT_BYTES, metrics::Metrics, policies::DecidedCall, runs::HistoryView,
    tables::TableView, tasks::spawn_blocking,
};

/// The gate's inputs, owned, so that they can move to another thread.
#[derive(Clone)]
pub struct Case {
    pub tools: Arc<ToolSet>,
    pub policies: RunPolicies,
    /// What the policies are told of the tenant's tables.
    pub tables: Arc<TableView>,
    /// What the policies are told of the run's history. Absent if the run keeps none.
    pub history: Option<Arc<HistoryView>>,
    pub call: Arc<Call>,
    /// What the call returned, if that is what the policies are asked about.
    pub result: Option<Arc<Returned>>,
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

    /// The tool of a call that has been allowed.
    pub fn tool(&self) -> Result<&Tool> {
        self.tools
            .resolve(&self.call.tool)
            .ok_or_else(|| Error::damaged("an allowed call has no tool"))
    }

    /// Evaluates on the present thread. `None` if the call needs a thread of its own.
    pub fn evaluate_inline(&self) -> Result<Option<Evaluation>> {
        if self.call.arguments.text().len() > QUICK_ARGUMENT_BYTES
            || !self.has_quick_result()
            || self.tables.should_block()
        {
            return Ok(None);
        }
        match self.evaluate(Effort::Quick) {
            Err(Unfinished::NeedsFullEffort) => Ok(None),
            evaluated => evaluated.map(Some).map_err(unavailable),
        }
    }

    /// Evaluates on a blocking thread. That thread holds `permit`, since it goes on even if the caller
    /// disconnects.
    pub fn evaluate_on_thread<P: Send + 'static>(
        &self,
        permit: P,
    ) -> impl Future<Output = Result<Evaluation>> + use<P> {
        // The box keeps the copy out of the future of each call that is evaluated inline.
        let mut case = Box::new(self.clone());
        if self.tables.should_block() {
            case.policies.tables = self.tables.blocking(tokio::runtime::Handle::current());
        }
        let work = move || {
            let _permit = permit;
            case.evaluate(Effort::Full)
        };
        async { spawn_blocking(work).await?.map_err(unavailable) }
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
        if let Some(result) = &self.result {
            let tool = self.tool().map_err(|error| Unfinished::HostFault(error.to_string()))?;
            let facts = self.policies.facts(&inputs, tool, effort);
            let answers = match result.is_too_large() {
                true => Vec::new(),
                false => self.policies.screen(&inputs, tool, &facts, result, effort)?,
            };
            return Evaluation::of_result(answers, &facts);
        }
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
    fn from(Case { tools, policies, call, state, observed, now_ms, tables, .. }: Case) -> Self {
        let RunPolicies { run, history, .. } = policies;
        Self { run, tools, call, observed, state, now_ms, tables, history }
    }
}
