//! Tenants, and each one's settings.

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Edit, Named, Object};
use crate::{Caller, Error, Lockgate, PublicKey, Result, access::Action};

const BASELINES_MAX: usize = 16;
const EVIDENCE_DAYS_MAX: u64 = 36_500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Names or digests of bundles that every new run gets, before its own.
    pub baseline_bundles: Vec<String>,
    /// Whether a run's creator and its `invoker` are barred from approving its calls.
    pub bar_self_approval: bool,
    /// How long evidence is kept.
    pub evidence_days: u64,
    /// If there are any, no bundle is loaded or given to a new run unless one of them signed it.
    pub trusted_keys: Vec<PublicKey>,
}

impl Object for Settings {
    const KIND: &str = "tenant";
}

impl Default for Settings {
    fn default() -> Self {
        // 400 days outlasts a yearly audit.
        Self {
            baseline_bundles: Vec::new(),
            bar_self_approval: false,
            evidence_days: 400,
            trusted_keys: Vec::new(),
        }
    }
}

impl Lockgate {
    pub async fn create_tenant(&self, caller: &Caller, name: &Name) -> Result<Named<Settings>> {
        let by = caller.may(Action::RunServer)?.clone();
        let tx = self.0.store.create_tenant(name).await?;
        let tx =
            tx.ok_or_else(|| Error::Conflict(format!("the tenant `{name}` exists already")))?;
        Edit { tx, by, now_ms: self.now_ms() }.put(name, Settings::default(), None).await
    }

    pub async fn tenants(&self, caller: &Caller) -> Result<Vec<Name>> {
        caller.may(Action::RunServer)?;
        Ok(self.0.store.tenants().await?)
    }

    pub async fn settings(&self, caller: &Caller) -> Result<Settings> {
        caller.may(Action::Audit)?;
        self.settings_of(&caller.tenant).await
    }

    /// Existing runs keep the bundles that they froze.
    pub async fn put_settings(&self, caller: &Caller, settings: Settings) -> Result<Settings> {
        caller.may(Action::Administer)?;
        if !(1..=EVIDENCE_DAYS_MAX).contains(&settings.evidence_days) {
            return Err(Error::invalid(
                "evidence_days",
                format!("expected 1 to {EVIDENCE_DAYS_MAX}"),
            ));
        }
        if settings.baseline_bundles.len() > BASELINES_MAX {
            return Err(Error::invalid(
                "baseline_bundles",
                format!("past the limit of {BASELINES_MAX}"),
            ));
        }
        for bundle in &settings.baseline_bundles {
            self.find_bundle(&caller.tenant, bundle).await?;
        }
        Ok(self.edit(caller).await?.put(&caller.tenant, settings, None).await?.value)
    }

    pub(crate) async fn settings_of(&self, tenant: &Name) -> Result<Settings> {
        self.object(tenant, tenant).await?.ok_or_else(|| Error::damaged("a tenant has no settings"))
    }
}
