//! Holds, which stop the clock on evidence, and its expiry otherwise.

use lockgate_gate::Name;
use lockgate_store::{HOLD_KIND, HOLD_ON_ALL};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Named, Object};
use crate::{Caller, Error, Lockgate, Result, access::Action};

const RUNS_ERASED_AT_ONCE: u64 = 64;
const DAY_MS: u64 = 86_400_000;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewHold {
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Hold {
    pub reason: String,
    pub placed_at_ms: u64,
}

impl Object for Hold {
    const KIND: &str = HOLD_KIND;
}

impl Lockgate {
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
            self.run_for(caller, Action::Administer, &run).await?;
        }
        let mut edit = self.edit(caller).await?;
        let placed_at_ms =
            edit.get::<Hold>(target).await?.map_or(edit.now_ms, |earlier| earlier.placed_at_ms);
        edit.put(target, Hold { reason: new.reason, placed_at_ms }, None).await
    }

    /// The clock goes on from where the hold stopped it.
    pub async fn release_hold(&self, caller: &Caller, target: &Name) -> Result<Named<Hold>> {
        let mut edit = self.edit(caller).await?;
        if let Some(hold) = edit.get::<Hold>(target).await? {
            edit.tx.credit_hold(target.as_str(), hold.placed_at_ms, edit.now_ms).await?;
        }
        edit.remove(target).await
    }

    /// Erases evidence that is past its tenant's retention, and finishes any erasure that was cut
    /// short. The gate does this every minute.
    pub async fn erase_expired_evidence(&self) -> Result<()> {
        for tenant in self.0.store.tenants().await? {
            let now_ms = self.now_ms();
            let cutoff_ms =
                now_ms.saturating_sub(self.settings_of(&tenant).await?.evidence_days * DAY_MS);
            while self
                .0
                .store
                .erase_evidence(&tenant, cutoff_ms, now_ms, RUNS_ERASED_AT_ONCE)
                .await?
                > 0
            {}
            self.remove_spent_rules(&tenant, None, cutoff_ms).await?;
        }
        self.0.store.finish_erasures().await?;
        Ok(self.0.store.discard_erased_if_any().await?)
    }
}
