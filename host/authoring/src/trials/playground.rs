//! Tries one call on one version of a bundle. Nothing is recorded, and nothing runs.

use std::sync::Arc;

use lockgate_api::{Error, Result, Step, TrialCall, Tried};
use lockgate_gate::{Arguments, Call, FrozenRun, Outcome, RunId, ToolSet};
use lockgate_runtime::{
    identity::{Action, Caller},
    policies::{parse_tools, tools_text},
    runs::check_roots,
};
use serde_json::value::RawValue;

use super::Trials;
use crate::testing::tools_of_tests;

impl Trials {
    /// The tools of a bundle's tests. Without tests, those of its name's latest run, if the caller may read runs.
    pub async fn sample_tools(
        &self,
        caller: &Caller,
        name_or_digest: &str,
    ) -> Result<Arc<ToolSet>> {
        caller.may(Action::ReadBundles)?;
        let (tenant, limits) = (&caller.tenant, self.limits);
        let record = self.bundles.find_bundle(tenant, name_or_digest).await?;
        if let Some(tests) = self.bundles.stored_tests(tenant, &record).await? {
            return self.load.run_view(move || tools_of_tests(&tests, &limits).map(Arc::new)).await;
        }
        match self.store.latest_run_holding(tenant, &record.bundle.name).await? {
            Some(run) if caller.may(Action::ListRuns).is_ok() => {
                self.runs.tool_set(caller, &run).await
            }
            _ => Err(Error::NotFound(
                "tool set: this bundle has no tests, and no run that you can read",
            )),
        }
    }

    /// Through every stage, in a run that holds this bundle alone and has its counters at zero.
    pub async fn try_call(
        &self,
        caller: &Caller,
        name_or_digest: &str,
        trial: TrialCall,
    ) -> Result<Tried> {
        caller.may(Action::ReadBundles)?;
        let (tenant, limits, now_ms) = (&caller.tenant, self.limits, self.clock.now_ms());
        let dry_run =
            self.dry_run(tenant, &self.bundles.find_bundle(tenant, name_or_digest).await?).await?;
        let tools = match trial.tools {
            Some(text) => {
                self.load.run_view(move || parse_tools(&tools_text(text)?, &limits)).await?
            }
            None => self.sample_tools(caller, name_or_digest).await?,
        };
        check_roots(&trial.workspace, &trial.home)?;
        let run = Arc::new(FrozenRun {
            trust_tier: trial.trust_tier.unwrap_or_default(),
            autonomous: trial.autonomous,
            confined: trial.confined,
            workspace: trial.workspace,
            home: trial.home,
            secrets: self.secrets.clone(),
            ..FrozenRun::bare(
                RunId::from_bytes([0; 16]),
                dry_run.bundle().clone(),
                tools.digest(),
                limits,
            )
        });
        let evaluate = move || {
            let arguments =
                Arguments::parse(trial.arguments.as_deref().map(RawValue::get), &limits);
            let call = Call {
                id: "trial".parse().map_err(Error::damaged)?,
                tool: trial.tool,
                arguments: arguments.map_err(|error| Error::invalid("arguments", error))?,
                site: None,
            };
            let evaluation = dry_run.evaluate(&run, &tools, &call, now_ms)?;
            let Outcome { verdict, source, reason, original_verdict, .. } = evaluation.outcome;
            let steps = Step::all((verdict, source, &reason), &evaluation.answers);
            Ok(Tried {
                bundle: dry_run.bundle().clone(),
                verdict,
                source,
                reason,
                original_verdict,
                steps,
            })
        };
        self.run_trial(tenant, evaluate).await
    }
}
