//! Tries one call on one version of a bundle. Nothing is recorded, and nothing runs.

use std::sync::Arc;

use lockgate_engine::Urgency;
use lockgate_gate::{
    Arguments, BundleRef, Call, FrozenRun, Name, Outcome, Reason, RunId, Source, ToolSet,
    TrustTier, Verdict,
};
use lockgate_store::BundleRecord;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::usable;
use crate::{
    Caller, DryRun, Error, Lockgate, Result, Step, access::Action, catalog, new_run::check_roots,
};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TrialCall {
    pub tool: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// As for a new run. By default, the bundle's sample tools.
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    pub trust_tier: Option<TrustTier>,
    #[serde(default)]
    pub autonomous: bool,
    #[serde(default)]
    pub confined: bool,
    pub workspace: Option<String>,
    pub home: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Tried {
    pub bundle: BundleRef,
    pub verdict: Verdict,
    pub source: Source,
    pub reason: Reason,
    pub original_verdict: Option<Verdict>,
    pub steps: Vec<Step>,
}

impl Lockgate {
    /// The tools of a bundle's tests. Without tests, those of its name's latest run, if the caller may read runs.
    pub async fn sample_tools(
        &self,
        caller: &Caller,
        name_or_digest: &str,
    ) -> Result<Arc<ToolSet>> {
        caller.may(Action::ReadBundles)?;
        let (tenant, limits) = (&caller.tenant, *self.limits());
        let record = self.find_bundle(tenant, name_or_digest).await?;
        if let Some(tests) = self.stored_tests(tenant, &record).await? {
            return self
                .0
                .lanes
                .viewing(move || DryRun::tools_of(&tests, &limits).map(Arc::new))
                .await;
        }
        match self.0.store.latest_run_holding(tenant, &record.bundle.name).await? {
            Some(run) if caller.may(Action::ListRuns).is_ok() => self.tool_set(caller, &run).await,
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
        let (tenant, limits, now_ms) = (&caller.tenant, *self.limits(), self.now_ms());
        let dry_run =
            self.dry_run(tenant, &self.find_bundle(tenant, name_or_digest).await?).await?;
        let tools = match trial.tools {
            Some(text) => {
                self.0
                    .lanes
                    .viewing(move || catalog::parse_tools(&catalog::tools_text(text)?, &limits))
                    .await?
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
            secrets: self.0.config.secrets.clone(),
            ..FrozenRun::bare(
                RunId::from_bytes([0; 16]),
                dry_run.bundle().clone(),
                tools.digest(),
                limits,
            )
        });
        let judge = move || {
            let arguments =
                Arguments::parse(trial.arguments.as_deref().map(RawValue::get), &limits);
            let call = Call {
                id: "trial".parse().map_err(Error::damaged)?,
                tool: trial.tool,
                arguments: arguments.map_err(|error| Error::invalid("arguments", error))?,
                site: None,
            };
            let evaluation = dry_run.judge(&run, &tools, &call, now_ms)?;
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
        self.in_trial_turn(tenant, judge).await
    }

    pub(super) async fn in_trial_turn<T: Send + 'static>(
        &self,
        tenant: &Name,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.0.load.of(tenant).trial_turn).acquire_owned().await;
        self.0.catalog.in_turn(Urgency::Background, move |_| (work(), drop(turn)).0).await
    }

    /// No code runs that a new run could not be given.
    pub(super) async fn dry_run(&self, tenant: &Name, record: &BundleRecord) -> Result<DryRun> {
        let bundle = usable(record, &self.settings_of(tenant).await?)?;
        let loaded =
            self.loaded(tenant, bundle.digest, self.limits().guest, Urgency::Background).await?;
        Ok(DryRun::new(Arc::clone(&self.0.catalog.engine), loaded))
    }
}
