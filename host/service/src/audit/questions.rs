//! Which policy was active at a time, who activated it, and which runs used it.

use lockgate_gate::{Digest, FrozenRun, Name, RunId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Caller, Error, Lockgate, Move, Result, Unusable, access::Action};

const RUNS_IN_A_PAGE: u64 = 500;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ActiveAt {
    pub name: Name,
    /// The last move at or before that time.
    #[serde(flatten)]
    pub since: Move,
    /// Why no new run could be given that version. For a time in the past, only a revocation is told.
    pub unusable: Option<Unusable>,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RunQuery {
    /// A bundle's digest.
    pub bundle: Digest,
    /// The `next` of the page before.
    pub after: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunPage {
    /// Oldest first.
    pub runs: Vec<RunSummary>,
    pub next: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunSummary {
    pub id: RunId,
    pub created_at_ms: u64,
    pub created_by: Name,
    pub policy_digest: Digest,
    pub ended: bool,
}

impl Lockgate {
    /// Where each name pointed at a time, or now.
    pub async fn active_at(&self, caller: &Caller, at_ms: Option<u64>) -> Result<Vec<ActiveAt>> {
        caller.may(Action::ReadBundles)?;
        let (store, mut active) = (&self.0.store, Vec::new());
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
        let (store, tenant) = (&self.0.store, &caller.tenant);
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
