//! Which policy was active at a time, who activated it, and which runs used it.

use lockgate_api::{ActiveAt, Error, Move, Result, RunPage, RunQuery, RunSummary};
use lockgate_gate::FrozenRun;

use super::push::Bundles;
use crate::identity::{Action, Caller};

const RUNS_IN_A_PAGE: u64 = 500;

impl Bundles {
    /// Where each name pointed at a time, or now.
    pub async fn active_at(&self, caller: &Caller, at_ms: Option<u64>) -> Result<Vec<ActiveAt>> {
        caller.may(Action::ReadBundles)?;
        let (store, mut active) = (&self.store, Vec::new());
        for name in store.bundle_names(&caller.tenant).await? {
            if let Some(body) =
                store.last_move(&caller.tenant, &name, at_ms.unwrap_or(u64::MAX)).await?
            {
                let since: Move = serde_json::from_str(&body).map_err(Error::damaged)?;
                let unusable = self.unusable_at(&caller.tenant, since.digest, at_ms).await?;
                active.push(ActiveAt { name, since, unusable });
            }
        }
        Ok(active)
    }

    /// The runs that froze a bundle, as their own or as a baseline.
    pub async fn runs_using(&self, caller: &Caller, query: RunQuery) -> Result<RunPage> {
        caller.may(Action::Export)?;
        let (store, tenant) = (&self.store, &caller.tenant);
        let bundle =
            store.bundle(tenant, query.bundle).await?.ok_or(Error::NotFound("bundle"))?.bundle;
        let held = store
            .runs_holding_digest(tenant, &bundle, query.after.unwrap_or(0), RUNS_IN_A_PAGE)
            .await?;
        let mut page = RunPage {
            runs: Vec::new(),
            next: held.last().filter(|_| held.len() as u64 == RUNS_IN_A_PAGE).map(|run| run.number),
        };
        for run in held {
            let (record, progress) = store
                .run(&run.id)
                .await?
                .ok_or_else(|| Error::damaged("a bundle's run is missing"))?;
            let FrozenRun { id, created_at_ms, created_by, policy_digest, .. } =
                serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
            page.runs.push(RunSummary {
                id,
                created_at_ms,
                created_by,
                policy_digest,
                ended: progress.state.ended,
            });
        }
        Ok(page)
    }
}
