//! Erasing evidence, and the holds that prevent it. A run's ledger stays, and still verifies.

use std::sync::Arc;

use lockgate_api::{Error, Hold, Named, NewHold, Result, Run};
use lockgate_gate::{Name, RunId};
use lockgate_ledger::Redacted;
use lockgate_store::{HOLD_ON_ALL, Need, Store};

use crate::{
    clock::Clock,
    identity::{Action, Caller},
    objects::{Objects, object_key},
    remembered::RememberedRules,
    runs::Runs,
};

const RUNS_ERASED_AT_ONCE: u64 = 64;
const DAY_MS: u64 = 86_400_000;

/// Erases evidence on request or when it expires, unless a hold covers it.
pub struct Retention {
    store: Arc<Store>,
    clock: Clock,
    objects: Arc<Objects>,
    rules: Arc<RememberedRules>,
    runs: Arc<Runs>,
}

impl Retention {
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        objects: &Arc<Objects>,
        rules: &Arc<RememberedRules>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            objects: Arc::clone(objects),
            rules: Arc::clone(rules),
            runs: Arc::clone(runs),
        })
    }

    /// Erases an ended run's evidence, its messages' texts and its receipts, unless a hold covers it.
    /// Once `run.erased` is on the record, the erasure is finished even if this fails.
    pub async fn erase_run_data(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        let by = caller.may(Action::Administer)?.clone();
        let run = self.runs.run_for(caller, Action::Administer, id).await?;
        let targets = [id.as_str().parse().map_err(Error::damaged)?, Name::constant(HOLD_ON_ALL)];
        let holds = targets.map(|target| object_key::<Hold>(&run.tenant, &target));
        let needs = holds.iter().cloned().map(Need::Object).collect();
        let erased = self.runs.change(&run, needs, move |tx, now_ms| {
            if !tx.state().ended {
                return Err(Error::Conflict("the run is still live: end it first".into()));
            }
            if holds.iter().any(|hold| tx.object(hold).is_some()) {
                return Err(Error::Conflict("a hold covers this run".into()));
            }
            tx.erase_data();
            tx.append(now_ms, Redacted::run_erased(&by));
            Ok(())
        });
        erased.await??;
        self.store.finish_erasure(id).await?;
        self.rules.remove_spent_rules(&run.tenant, Some(id), 0).await?;
        self.store.discard_erased().await?;
        self.runs.view_of(&run).await
    }

    /// `target` is a run's id, or `all`.
    pub async fn put_hold(
        &self,
        caller: &Caller,
        target: &Name,
        new: NewHold,
    ) -> Result<Named<Hold>> {
        if target.as_str() != HOLD_ON_ALL {
            caller.may(Action::Administer)?;
            let run = target.as_str().parse().map_err(|_| Error::NotFound("run"))?;
            self.runs.run_for(caller, Action::Administer, &run).await?;
        }
        let mut edit = caller.administer(&self.objects).await?;
        let placed_at_ms =
            edit.get::<Hold>(target).await?.map_or(edit.now_ms, |earlier| earlier.placed_at_ms);
        edit.put(target, Hold { reason: new.reason, placed_at_ms }, None).await
    }

    /// The clock goes on from where the hold stopped it.
    pub async fn release_hold(&self, caller: &Caller, target: &Name) -> Result<Named<Hold>> {
        let mut edit = caller.administer(&self.objects).await?;
        if let Some(hold) = edit.get::<Hold>(target).await? {
            edit.tx.credit_hold(target.as_str(), hold.placed_at_ms, edit.now_ms).await?;
        }
        edit.remove(target).await
    }

    /// Erases evidence that is past its tenant's retention, and finishes any erasure that was cut
    /// short. The gate does this every minute.
    pub async fn erase_expired_evidence(&self) -> Result<()> {
        for tenant in self.store.tenants().await? {
            let now_ms = self.clock.now_ms();
            let cutoff_ms = now_ms
                .saturating_sub(self.objects.settings_of(&tenant).await?.evidence_days * DAY_MS);
            while self.store.erase_evidence(&tenant, cutoff_ms, now_ms, RUNS_ERASED_AT_ONCE).await?
                > 0
            {}
            self.rules.remove_spent_rules(&tenant, None, cutoff_ms).await?;
        }
        self.store.finish_erasures().await?;
        Ok(self.store.discard_erased_if_any().await?)
    }
}
