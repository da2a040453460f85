//! Shows a run's agent with its present permissions, and lets its user turn yolo mode on or off.

use std::sync::Arc;

use lockgate_api::{AgentView, Error, Result, Yolo};
use lockgate_engine::builtin::PLATFORM;
use lockgate_gate::{
    RunId, ToolSet,
    permissions::{Holdings, RunKind},
};
use lockgate_ledger::Redacted;
use lockgate_store::{Need, Store};
use serde_json::value::RawValue;

use super::{LiveRun, Runs};
use crate::{
    agents::{index_keys, observe_indexes},
    identity::Caller,
    objects::ObjectValues,
    secrets::Keys,
};

/// Reads and changes the state of runs' agents.
pub struct RunAgents {
    store: Arc<Store>,
    keys: Arc<Keys>,
    runs: Arc<Runs>,
}

impl RunAgents {
    pub(crate) fn new(store: &Arc<Store>, keys: &Arc<Keys>, runs: &Arc<Runs>) -> Arc<Self> {
        Arc::new(Self { store: Arc::clone(store), keys: Arc::clone(keys), runs: Arc::clone(runs) })
    }

    /// The system instruction of the run's agent, as it was frozen.
    pub async fn instructions_of(&self, run: &LiveRun) -> Result<Option<String>> {
        let Some(digest) = run.frozen.agent.as_ref().and_then(|agent| agent.instructions) else {
            return Ok(None);
        };
        String::from_utf8(self.store.blob(&run.tenant, digest).await?)
            .map(Some)
            .map_err(Error::damaged)
    }

    pub async fn run_agent(&self, caller: &Caller, run: &RunId) -> Result<AgentView> {
        let run = self.runs.run_to_read(caller, run).await?;
        self.agent_view(&run, &*self.runs.tools_of(&run).await?)
            .await?
            .ok_or(Error::NotFound("agent in this run"))
    }

    pub(super) async fn agent_view(
        &self,
        run: &LiveRun,
        tools: &ToolSet,
    ) -> Result<Option<AgentView>> {
        let Some(agent) = &run.frozen.agent else { return Ok(None) };
        run.saw_holdings(&self.keys, self.store.holdings(&run.frozen.id).await?)?;
        let holdings = Holdings::clone(&run.cached_holdings().holdings);
        let seen = ObjectValues::read(&self.store, &index_keys(&run.tenant, &run.frozen)).await?;
        let instructions = self.instructions_of(run).await?;
        let offered = tools.iter().filter(|tool| run.frozen.offers(&PLATFORM, tool));
        let offered: Result<_, _> =
            offered.map(|tool| RawValue::from_string(tools.entry(tool).into())).collect();
        let standing = agent.standing(&holdings, &observe_indexes(&seen, &run.frozen), &[]);
        let mut view = AgentView::new(agent, standing, holdings);
        (view.instructions, view.tools) = (instructions, offered.map_err(Error::damaged)?);
        Ok(Some(view))
    }

    /// Turns yolo mode on or off. It skips the cards for acting outside, and no others. Only a console
    /// run's own user may choose it.
    pub async fn set_yolo(&self, caller: &Caller, run: &RunId, Yolo { on }: Yolo) -> Result<Yolo> {
        let run = self
            .runs
            .find(run)
            .await?
            .filter(|run| run.tenant == caller.tenant)
            .ok_or(Error::NotFound("run"))?;
        let agent = run
            .frozen
            .agent
            .as_ref()
            .filter(|agent| agent.kind == RunKind::Console && caller.is(&agent.user.id));
        let by = agent
            .ok_or_else(|| {
                Error::Forbidden("only the person whose console run it is can choose that".into())
            })?
            .user
            .name
            .clone();
        loop {
            let known = run.cached_holdings();
            let mut after = Holdings::clone(&known.holdings);
            after.yolo = on;
            let (mut change, by) =
                (run.holdings_change(&self.keys, &known, Some(&after))?, by.clone());
            let changed = self.runs.change(&run, vec![Need::Holdings], move |tx, now_ms| {
                let is_current = change.is_current(tx);
                if is_current && known.holdings.yolo != on {
                    change.write(tx);
                    tx.append(now_ms, Redacted::yolo_chosen(&by, on));
                }
                (is_current, tx.holdings().cloned())
            });
            let (is_done, row) = changed.await?;
            run.saw_holdings(&self.keys, row)?;
            if is_done {
                return Ok(Yolo { on });
            }
        }
    }
}
