//! Compares a candidate's answer to one call or result with the real one.

use std::sync::Arc;

use lockgate_api::{Disagreement, Result, ResultChange, Standing};
use lockgate_engine::Recall;
use lockgate_gate::{
    Answer, Call, Code, Evaluation, FrozenRun, Observed, RunState, Source, ToolSet, Verdict,
};
use lockgate_results::Returned;
use lockgate_store::ShadowTotals;
use tokio::runtime::Handle;

use super::{DryRun, PastCall, Sources};
use crate::tables::TableView;

/// A call that has been decided, with all that its evaluation or its result's screening was given.
#[derive(Clone)]
pub(crate) struct DecidedCall {
    pub run: Arc<FrozenRun>,
    pub tools: Arc<ToolSet>,
    pub call: Arc<Call>,
    pub observed: Observed,
    pub state: RunState,
    pub now_ms: u64,
    pub tables: Arc<TableView>,
    pub history: Arc<dyn Recall>,
}

/// What the active policies answered.
pub(crate) enum RealAnswer {
    Call(Box<Evaluation>),
    Result { returned: Arc<Returned>, answers: Vec<Answer>, is_vouched: bool },
}

impl DecidedCall {
    /// What to add to the candidate's totals, and how it disagreed, if it did.
    pub(super) fn compare(
        &self,
        candidate: &DryRun,
        real: &RealAnswer,
        runtime: Handle,
    ) -> Result<(ShadowTotals, Option<Disagreement>)> {
        let sources =
            &Sources { tables: self.tables.blocking(runtime), history: Arc::clone(&self.history) };
        let Self { ref run, ref tools, ref call, ref observed, state, now_ms, .. } = *self;
        let past =
            |answers| PastCall { run, tools, call, now_ms, state, observed, answers, sources };
        let (mut totals, screens) =
            (ShadowTotals::default(), candidate.bundle().screens(&call.tool));
        let mut found = None;
        match real {
            RealAnswer::Call(real) => {
                let (outcome, answers) = (&real.outcome, &real.answers[..]);
                let booked = if outcome.verdict == Verdict::Allow { answers } else { &[] };
                match candidate.evaluate(&past(answers), booked, false)? {
                    Ok(own) => {
                        totals.compared = 1;
                        let (active, own) = (Standing::of(real), Standing::of(&own));
                        found = own.differs_from(&active).then_some((active, own, None));
                    }
                    Err(_) => totals.not_known = 1,
                }
                // Nobody has been told to send this call's result.
                let is_unseen = !outcome.quarantined && !outcome.wants_result;
                totals.not_known += u64::from(screens && is_unseen && !booked.is_empty());
            }
            RealAnswer::Result { returned, answers, is_vouched } => {
                if returned.is_too_large() {
                    totals.not_known = 1;
                } else if screens || !answers.is_empty() {
                    match candidate.screen(&past(answers), returned)? {
                        Ok(own) => {
                            totals.results_compared = 1;
                            let code = Code::constant("allowed");
                            let allow = Standing::new(Verdict::Allow, Source::Policy, &code, &[]);
                            let change = ResultChange::between(returned, answers, &own);
                            found = change.map(|change| (allow.clone(), allow, Some(change)));
                        }
                        Err(_) => totals.not_known = 1,
                    }
                }
                if *is_vouched && returned.failed() {
                    candidate.give_back(&run.id, &call.id);
                }
            }
        }
        self.tables.check()?;
        totals.disagreed = u64::from(found.is_some());
        let disagreement = |(active, candidate, result)| Disagreement {
            run_id: run.id.clone(),
            tool_call_id: call.id.clone(),
            at_ms: now_ms,
            tool: tools.resolve(&call.tool).map(|tool| tool.name.clone()),
            active,
            candidate,
            result,
        };
        Ok((totals, found.map(disagreement)))
    }
}
