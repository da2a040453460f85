//! Tenants, and each one's settings.

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Edit, Named, Object};
use crate::{Caller, Error, Lockgate, PublicKey, Result, access::Action};

const BASELINES_MAX: usize = 16;
const EVIDENCE_DAYS_MAX: u64 = 36_500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Settings {
    /// Names or digests of bundles that every new run gets, before its own.
    pub baseline_bundles: Vec<String>,
    /// Whether a run's creator and its `invoker` are barred from approving its calls.
    pub bar_self_approval: bool,
    /// Whether they count towards a card that names a group or needs several people.
    #[serde(default)]
    pub count_own_vote: bool,
    /// How long evidence is kept.
    pub evidence_days: u64,
    /// If there are any, no bundle is loaded or given to a new run unless one of them signed it.
    pub trusted_keys: Vec<PublicKey>,
}

/// A setting that is absent stays as it is, so a client never resets one that it does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SettingsChange {
    pub baseline_bundles: Option<Vec<String>>,
    pub bar_self_approval: Option<bool>,
    pub count_own_vote: Option<bool>,
    pub evidence_days: Option<u64>,
    pub trusted_keys: Option<Vec<PublicKey>>,
}

impl SettingsChange {
    fn applied_to(self, current: Settings) -> Settings {
        Settings {
            baseline_bundles: self.baseline_bundles.unwrap_or(current.baseline_bundles),
            bar_self_approval: self.bar_self_approval.unwrap_or(current.bar_self_approval),
            count_own_vote: self.count_own_vote.unwrap_or(current.count_own_vote),
            evidence_days: self.evidence_days.unwrap_or(current.evidence_days),
            trusted_keys: self.trusted_keys.unwrap_or(current.trusted_keys),
        }
    }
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
            count_own_vote: false,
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
    pub async fn change_settings(
        &self,
        caller: &Caller,
        change: SettingsChange,
    ) -> Result<Settings> {
        caller.may(Action::Administer)?;
        if change.evidence_days.is_some_and(|days| !(1..=EVIDENCE_DAYS_MAX).contains(&days)) {
            return Err(Error::invalid(
                "evidence_days",
                format!("expected 1 to {EVIDENCE_DAYS_MAX}"),
            ));
        }
        let baselines = change.baseline_bundles.as_deref().unwrap_or_default();
        if baselines.len() > BASELINES_MAX {
            return Err(Error::invalid(
                "baseline_bundles",
                format!("past the limit of {BASELINES_MAX}"),
            ));
        }
        for bundle in baselines {
            self.find_bundle(&caller.tenant, bundle).await?;
        }
        let mut edit = self.edit(caller).await?;
        let current = edit.get(&caller.tenant).await?.ok_or_else(no_settings)?;
        Ok(edit.put(&caller.tenant, change.applied_to(current), None).await?.value)
    }

    pub(crate) async fn settings_of(&self, tenant: &Name) -> Result<Settings> {
        self.object(tenant, tenant).await?.ok_or_else(no_settings)
    }
}

fn no_settings() -> Error {
    Error::damaged("a tenant has no settings")
}
