//! A result's path: the policies screen it, that is committed, and only then is anything shown.

use std::{pin::pin, sync::Arc};

use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_gate::{Call, CallId, Observed, Policies, must_see_result};
use lockgate_results::{Returned, Screened};
use lockgate_store::Need;

use super::{
    case::Case,
    decider::Decider,
    give_back::Reporter,
    pass::ATTEMPTS_MAX,
    screening::{Recorded, Screening},
};
use crate::{policies::RealAnswer, runs::LiveRun, tasks::spawn_blocking};

/// A search burns no fuel, so only a result's size bounds how long it holds its thread.
const QUICK_RESULT_BYTES: usize = 16 << 10;

impl Decider {
    /// Says what the agent may see of the result of `call`, which was allowed under `id`. Every door
    /// comes here. The same result again gets the same answer, and another is a conflict. On any
    /// error the result must be withheld.
    pub async fn screen(
        &self,
        run: &Arc<LiveRun>,
        id: &CallId,
        call: &Arc<Call>,
        result: &str,
        failed: bool,
        reporter: &Reporter,
    ) -> Result<Screened> {
        let mut case = self.case_for(run, call).await?;
        if case.history.is_none() && !case.policies.screens(&call.tool) {
            return Ok(Screened::passed(result));
        }
        let is_quick = result.len() + call.arguments.text().len() <= QUICK_RESULT_BYTES;
        let _permit = if is_quick { None } else { Some(self.lanes.large_permit(run).await) };
        let screening = Arc::new(Screening {
            keys: Arc::clone(&self.keys),
            histories: Arc::clone(&self.inputs.histories),
            run: Arc::clone(run),
            id: id.clone(),
            is_vouched: reporter.vouches_in(&case.tools),
            must_be_seen: must_see_result(&case.policies, call, case.tool()?),
            sealed_evidence: self.store.sealed_evidence(&run.frozen.id, id).await?,
            result: parse(run, result, failed).await?,
        });
        case.result = Some(Arc::clone(&screening.result));

        let shadows = self.shadows.for_run(&run.tenant, &run.frozen);
        let mut inputs = self.inputs.for_call(run, &case);
        for _ in 0..ATTEMPTS_MAX {
            case.observed = Observed::default();
            inputs.observe(&mut case.observed).await?;
            let evaluation = self.evaluate(run, &mut case).await?;
            let Some(mut assumptions) = inputs.assumptions(&case, &evaluation).await? else {
                continue;
            };
            let shadowed = (!shadows.is_empty()).then(|| evaluation.answers.clone());
            let (own, evaluated) = (Arc::clone(&screening), case.clone());
            let (screened, proposal) =
                work(is_quick, move || own.propose(&evaluated, evaluation)).await??;
            let mut needs = vec![Need::Call(id.clone())];
            assumptions.add_needs(&mut needs);
            let committed = self.runs.change(run, needs, move |tx, now_ms| {
                let recorded = proposal.commit(tx, &assumptions, now_ms);
                assumptions.reread(tx);
                (recorded, assumptions)
            });
            let (recorded, assumptions) = inputs.commit(pin!(committed)).await?;
            assumptions.update_caches()?;
            match recorded? {
                Recorded::Now => {
                    if let Some(answers) = shadowed {
                        let (returned, is_vouched) =
                            (Arc::clone(&screening.result), screening.is_vouched);
                        let real = RealAnswer::Result { returned, answers, is_vouched };
                        self.shadows.offer(shadows, &case.into(), real);
                    }
                    return Ok(screened);
                }
                Recorded::Stale => {}
                Recorded::Before(answers) => {
                    return work(is_quick, move || screening.repeat(&answers)).await?;
                }
            }
        }
        Err(Error::unavailable(
            UnavailableKind::Busy,
            "what this result's policies read kept changing",
        ))
    }
}

impl Case {
    /// Whether a result, if there is one, can be screened on the thread that serves requests.
    pub(super) fn has_quick_result(&self) -> bool {
        self.result.as_ref().is_none_or(|result| result.text().len() <= QUICK_RESULT_BYTES)
    }
}

async fn parse(run: &LiveRun, result: &str, failed: bool) -> Result<Arc<Returned>> {
    let (text, limit) = (result.to_owned(), run.frozen.limits.argument_bytes);
    let is_quick = text.len() <= QUICK_RESULT_BYTES;
    work(is_quick, move || Arc::new(Returned::within(text, failed, limit))).await
}

async fn work<T: Send + 'static>(
    is_quick: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if is_quick { Ok(work()) } else { spawn_blocking(work).await }
}
