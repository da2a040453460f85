//! Tries one call on one version of a bundle. Nothing is recorded, and nothing runs.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use lockgate_api::{EarlierCall, Error, Result, Step, TrialCall, Tried};
use lockgate_engine::Tables;
use lockgate_gate::{
    Arguments, Call, FrozenRun, Name, Outcome, Provenance, Row, RunId, ToolSet, Verdict,
};
use lockgate_runtime::{
    identity::{Action, Caller},
    policies::{parse_tools, tools_text},
    runs::check_roots,
};
use serde_json::value::RawValue;
use tokio::runtime::Handle;

use super::Trials;
use crate::{
    simulation::{SimulatedCall, SimulatedRuns, ToolOutput},
    testing::tools_of_tests,
};

const EARLIER_CALLS_MAX: usize = 100;

/// Stands in for the tables of a caller who may not read them, and notes whether a policy tried to.
#[derive(Default)]
struct HiddenTables(AtomicBool);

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

    /// Evaluates a call through every stage, in a run that has only this bundle and starts with its
    /// counters at zero. It reads the tenant's tables as they are now.
    pub async fn try_call(
        &self,
        caller: &Caller,
        name_or_digest: &str,
        mut trial: TrialCall,
    ) -> Result<Tried> {
        caller.may(Action::ReadBundles)?;
        if trial.earlier.len() > EARLIER_CALLS_MAX {
            return Err(Error::invalid(
                "earlier",
                format!("past the limit of {EARLIER_CALLS_MAX} calls"),
            ));
        }
        let (tenant, limits, now_ms) = (&caller.tenant, self.limits, self.clock.now_ms());
        let record = self.bundles.find_bundle(tenant, name_or_digest).await?;
        let bundle = self.load_usable(tenant, &record).await?;
        let tools = match trial.tools.take() {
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
            workspace: trial.workspace.take(),
            home: trial.home.take(),
            secrets: self.secrets.clone(),
            ..FrozenRun::bare(RunId::from_bytes([0; 16]), record.bundle, tools.digest(), limits)
        });
        // A policy's message can quote a row, so trying one is a way to read its tables.
        let (view, hidden) = (self.tables.view(tenant), Arc::<HiddenTables>::default());
        let tables: Arc<dyn Tables> = match caller.may(Action::ReadTables) {
            Ok(_) => view.blocking(Handle::current()),
            Err(_) => hidden.clone(),
        };
        let runs = SimulatedRuns::new(Arc::clone(&self.catalog.engine), bundle, tables);
        let tried = self.run_trial(tenant, move || play(runs, &run, &tools, trial, now_ms)).await;
        if hidden.0.load(Ordering::Relaxed) {
            caller.may(Action::ReadTables)?;
        }
        view.check().and(tried)
    }
}

fn play(
    mut runs: SimulatedRuns,
    run: &Arc<FrozenRun>,
    tools: &ToolSet,
    trial: TrialCall,
    now_ms: u64,
) -> Result<Tried> {
    let call_of = |id: &str, field: &str, tool, arguments: Option<Box<RawValue>>| {
        let arguments = Arguments::parse(arguments.as_deref().map(RawValue::get), &run.limits);
        let arguments = arguments.map_err(|error| Error::invalid(field, error))?;
        Ok::<_, Error>(Call {
            id: id.parse().map_err(Error::damaged)?,
            tool,
            arguments,
            site: None,
        })
    };
    trial.intent.iter().for_each(|text| runs.tell(&run.id, text));
    let mut earlier = Vec::new();
    for (index, given) in trial.earlier.into_iter().enumerate() {
        let EarlierCall { tool, arguments, approved, result, failed } = given;
        let field = format!("earlier[{index}].arguments");
        let call = &call_of(&format!("earlier-{}", index + 1), &field, tool, arguments)?;
        let call = SimulatedCall { run, tools, call, now_ms };
        let (first, allowed) = runs.decide_and_approve(call, approved)?;
        earlier.push(if allowed.is_some() { Verdict::Allow } else { first.outcome.verdict });
        if let Some((allowed, output)) = allowed.zip(ToolOutput::of_json(result.as_deref(), failed))
        {
            runs.report(call, &allowed, &output)?;
        }
    }

    let call = &call_of("trial", "arguments", trial.tool, trial.arguments)?;
    let call = SimulatedCall { run, tools, call, now_ms };
    let output = ToolOutput::of_json(trial.result.as_deref(), trial.failed);
    let (first, allowed) = runs.decide_and_approve(call, output.is_some())?;
    let screening =
        allowed.zip(output).map(|(allowed, output)| runs.report(call, &allowed, &output));
    let screening = screening.transpose()?;
    let Outcome { verdict, source, reason, original_verdict, .. } = first.outcome;
    Ok(Tried {
        bundle: runs.bundle().reference().clone(),
        steps: Step::all((verdict, source, &reason), &first.answers),
        verdict,
        source,
        reason,
        original_verdict,
        origins: Provenance::all_in(&first.answers),
        earlier,
        result_steps: screening.iter().flat_map(|own| &own.answers).map(Step::of_policy).collect(),
        result: screening.map(|own| (&own.screened).into()),
    })
}

impl Tables for HiddenTables {
    fn row(&self, _: &Name, _: &str) -> Row {
        self.0.store(true, Ordering::Relaxed);
        Row::NoTable
    }
}
