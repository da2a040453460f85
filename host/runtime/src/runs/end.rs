//! Ends runs, on request or because a bundle that they hold is revoked.

use std::sync::Arc;

use futures_util::future::try_join_all;
use lockgate_api::{Error, NewRevocation, Result, Revocation, Revoked, Run};
use lockgate_gate::{BundleRef, Digest, FrozenRun, Name, Reason, RunId};
use lockgate_ledger::Redacted;
use lockgate_store::{Need, Store};

use super::{Histories, LiveRun, Runs, attach::Attacher};
use crate::{
    calls::cards,
    identity::{Action, Caller},
    policies::{Bundles, usable},
    remembered::RememberedRules,
};

const RUNS_ENDED_AT_ONCE: u64 = 128;

/// Ends runs, and revokes bundles.
pub struct RunEnder {
    store: Arc<Store>,
    attacher: Arc<dyn Attacher>,
    bundles: Arc<Bundles>,
    histories: Arc<Histories>,
    rules: Arc<RememberedRules>,
    runs: Arc<Runs>,
}

impl RunEnder {
    pub(crate) fn new(
        store: &Arc<Store>,
        attacher: &Arc<dyn Attacher>,
        bundles: &Arc<Bundles>,
        histories: &Arc<Histories>,
        rules: &Arc<RememberedRules>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            attacher: Arc::clone(attacher),
            bundles: Arc::clone(bundles),
            histories: Arc::clone(histories),
            rules: Arc::clone(rules),
            runs: Arc::clone(runs),
        })
    }

    /// Closes the run's cards, and denies its every later call. Ending it again changes nothing.
    pub async fn end_run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        let by = caller.may(Action::SteerRun)?.clone();
        let run = self.runs.run_for(caller, Action::SteerRun, id).await?;
        self.end(&run, by, None).await?;
        self.runs.view_of(&run).await
    }

    /// Revokes a bundle for good. Once this returns, no run that holds it allows another call.
    pub async fn revoke(&self, caller: &Caller, new: NewRevocation) -> Result<Revoked> {
        let revoked = self.bundles.record_revocation(caller, new).await?;
        self.end_runs_holding(&caller.tenant, &revoked.revocation.bundle).await?;
        Ok(revoked)
    }

    async fn end(&self, run: &LiveRun, by: Name, revoked: Option<Digest>) -> Result<()> {
        let frozen = Arc::clone(&run.frozen);
        if !frozen.bindings.is_empty() {
            self.attacher.detach(&frozen.id);
        }
        let needs = vec![Need::PendingCards];
        let must_erase = self.runs.change(run, needs, move |tx, now_ms| {
            if !tx.state().ended {
                for card in tx.pending_cards() {
                    let reason =
                        Reason::new("run_ended", "the run ended before this call was approved");
                    cards::close(tx, &frozen, card, reason, now_ms);
                }
                tx.state().ended = true;
                tx.append(now_ms, Redacted::run_ended(&by, revoked));
                if !frozen.evidence && (tx.threads_version() > 0 || tx.history_length() > 0) {
                    // The run keeps no evidence. Its intent and history were stored only for its verdicts.
                    tx.erase_data();
                    return true;
                }
            }
            false
        });
        let must_erase = must_erase.await?;
        self.histories.forget(&run.frozen.id);
        if must_erase && let Err(error) = self.store.finish_erasure(&run.frozen.id).await {
            tracing::warn!("an erasure must wait: {error}");
        }
        if let Err(error) =
            self.rules.remove_spent_rules(&run.tenant, Some(&run.frozen.id), 0).await
        {
            tracing::warn!("removing an ended run's rules must wait: {error}");
        }
        Ok(())
    }

    /// Finishes each revocation whose server stopped halfway.
    pub(crate) async fn finish_revocations(&self) -> Result<()> {
        for (tenant, bundle) in self.store.unfinished_revocations().await? {
            self.end_runs_holding(&tenant, &bundle).await?;
        }
        Ok(())
    }

    /// Ends a run that was just stored, and fails, if one of its bundles was revoked while it was being
    /// created. Either the revocation finds the run, or this finds the revocation.
    pub(super) async fn refuse_if_revoked_meanwhile(
        &self,
        tenant: &Name,
        run: &FrozenRun,
    ) -> Result<()> {
        for bundle in &run.bundles {
            let record = self.bundles.version(tenant, bundle.digest).await?;
            if record.is_revoked {
                self.end_revoked(&run.id, &self.bundles.revocation(tenant, bundle.digest).await?)
                    .await?;
                usable(&record, &Default::default())?;
            }
        }
        Ok(())
    }

    async fn end_runs_holding(&self, tenant: &Name, bundle: &BundleRef) -> Result<()> {
        let (store, revocation, mut after) =
            (&self.store, self.bundles.revocation(tenant, bundle.digest).await?, 0);
        loop {
            let runs = store.live_runs_holding(tenant, bundle, after, RUNS_ENDED_AT_ONCE).await?;
            let Some(last) = runs.last() else { break };
            after = last.number;
            try_join_all(runs.iter().map(|run| self.end_revoked(&run.id, &revocation))).await?;
        }
        Ok(store.finish_revocation(tenant, bundle.digest).await?)
    }

    async fn end_revoked(&self, id: &RunId, revocation: &Revocation) -> Result<()> {
        let run =
            self.runs.find(id).await?.ok_or_else(|| Error::damaged("a bundle's run is missing"))?;
        self.end(&run, revocation.by.clone(), Some(revocation.bundle.digest)).await
    }
}
