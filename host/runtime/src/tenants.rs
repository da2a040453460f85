//! Tenants, and each one's settings.

use std::sync::Arc;

use lockgate_api::{Error, Named, Page, Result, Settings, SettingsChange};
use lockgate_gate::Name;
use lockgate_store::Store;

use crate::{
    clock::Clock,
    identity::{Action, Caller},
    objects::{Edit, OBJECTS_IN_A_PAGE, Object, Objects, no_settings},
    policies::Bundles,
};

const BASELINES_MAX: usize = 16;
const EVIDENCE_DAYS_MAX: u64 = 36_500;

/// Creates tenants, and changes their settings.
pub struct Tenants {
    store: Arc<Store>,
    clock: Clock,
    objects: Arc<Objects>,
    bundles: Arc<Bundles>,
}

impl Tenants {
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        objects: &Arc<Objects>,
        bundles: &Arc<Bundles>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            objects: Arc::clone(objects),
            bundles: Arc::clone(bundles),
        })
    }

    /// A page of the tenant's members, tokens, profiles, webhooks or holds.
    pub async fn list<T: Object>(&self, caller: &Caller, after: Option<&Name>) -> Result<Page<T>> {
        caller.may(Action::Audit)?;
        self.objects.page(&caller.tenant, after, OBJECTS_IN_A_PAGE).await
    }

    pub async fn create_tenant(&self, caller: &Caller, name: &Name) -> Result<Named<Settings>> {
        let by = caller.may(Action::RunServer)?.clone();
        let tx = self.store.create_tenant(name).await?;
        let tx = tx
            .ok_or_else(|| Error::Conflict(format!("the tenant `{name}` exists already").into()))?;
        Edit { tx, by, now_ms: self.clock.now_ms() }.put(name, Settings::default(), None).await
    }

    pub async fn tenants(&self, caller: &Caller) -> Result<Vec<Name>> {
        caller.may(Action::RunServer)?;
        Ok(self.store.tenants().await?)
    }

    pub async fn settings(&self, caller: &Caller) -> Result<Settings> {
        caller.may(Action::Audit)?;
        self.objects.settings_of(&caller.tenant).await
    }

    /// Changes the given settings. Existing runs keep the bundles that they froze.
    pub async fn change_settings(
        &self,
        caller: &Caller,
        change: SettingsChange,
    ) -> Result<Settings> {
        caller.may(Action::Administer)?;
        check_limits(&change)?;
        for bundle in change.baseline_bundles.iter().flatten() {
            self.bundles.find_bundle(&caller.tenant, bundle).await?;
        }
        let mut edit = caller.administer(&self.objects).await?;
        let current = edit.get(&caller.tenant).await?.ok_or_else(no_settings)?;
        Ok(edit.put(&caller.tenant, change.applied_to(current), None).await?.value)
    }
}

fn check_limits(change: &SettingsChange) -> Result<()> {
    if change.evidence_days.is_some_and(|days| !(1..=EVIDENCE_DAYS_MAX).contains(&days)) {
        return Err(Error::invalid("evidence_days", format!("expected 1 to {EVIDENCE_DAYS_MAX}")));
    }
    let baselines = change.baseline_bundles.as_deref().unwrap_or_default();
    if baselines.len() > BASELINES_MAX {
        return Err(Error::invalid(
            "baseline_bundles",
            format!("past the limit of {BASELINES_MAX}"),
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_held_to_their_limits() {
        for (days, baselines, is_valid) in
            [(0, 0, false), (1, 16, true), (1, 17, false), (36_500, 0, true), (36_501, 0, false)]
        {
            let change = SettingsChange {
                evidence_days: Some(days),
                baseline_bundles: Some(vec!["base".into(); baselines]),
                ..SettingsChange::default()
            };
            assert_eq!(
                check_limits(&change).is_ok(),
                is_valid,
                "{days} days, {baselines} baselines"
            );
        }
    }
}
