//! How two versions of a bundle differ.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use lockgate_api::{BundleDifference, PolicyChange, Result};
use lockgate_engine::{Bundle, Package, PolicyEntry};
use lockgate_gate::{Digest, Name};
use lockgate_runtime::identity::{Action, Caller};
use similar::TextDiff;

use super::Trials;

/// After this, the lines shown are still right, but may be more than the fewest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub fn difference_between(old: &Package, new: &Package) -> BundleDifference {
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let policies = [old, new].into_iter().flat_map(|side| &side.bundle.manifest().policies);
    let names: BTreeSet<_> = policies.map(|policy| &policy.name).collect();
    let cases =
        |side: &Package| side.tests.as_ref().map(|tests| tests.cases.clone()).unwrap_or_default();
    BundleDifference {
        old: old.bundle.reference(),
        new: new.bundle.reference(),
        policies: names
            .into_iter()
            .filter_map(|name| change(&old.bundle, &new.bundle, name, deadline))
            .collect(),
        counters_dropped: old.bundle.manifest().counters_dropped_by(new.bundle.manifest()),
        tests: unified(cases(old).as_bytes(), cases(new).as_bytes(), deadline),
    }
}

impl Trials {
    /// Each side is a name or a digest.
    pub async fn bundle_difference(
        &self,
        caller: &Caller,
        old: &str,
        new: &str,
    ) -> Result<BundleDifference> {
        caller.may(Action::ReadBundles)?;
        let tenant = &caller.tenant;
        let old = self
            .bundles
            .stored_package(tenant, &self.bundles.find_bundle(tenant, old).await?)
            .await?;
        let new = self
            .bundles
            .stored_package(tenant, &self.bundles.find_bundle(tenant, new).await?)
            .await?;
        self.run_trial(tenant, move || Ok(difference_between(&old, &new))).await
    }
}

fn change(old: &Bundle, new: &Bundle, name: &Name, deadline: Instant) -> Option<PolicyChange> {
    let find = |bundle: &Bundle| {
        bundle.manifest().policies.iter().find(|policy| policy.name == *name).cloned()
    };
    let (before, after) = (find(old), find(new));
    let settings = |bundle: &Bundle, entry: &Option<PolicyEntry>| {
        entry.as_ref().map(|entry| bundle.blob(&entry.settings)).unwrap_or_default()
    };
    (before != after).then(|| PolicyChange {
        name: name.clone(),
        change: match (&before, &after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        },
        settings: unified(&settings(old, &before), &settings(new, &after), deadline),
        counters: after.as_ref().and_then(|entry| entry.counters.clone()),
        old_module: before.map(|entry| entry.module),
        new_module: after.map(|entry| entry.module),
    })
}

fn unified(old: &[u8], new: &[u8], deadline: Instant) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let (Ok(old_text), Ok(new_text)) = (str::from_utf8(old), str::from_utf8(new)) else {
        return vec![format!("-{} (not text)", Digest::of(old)), format!("+{}", Digest::of(new))];
    };
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old_text, new_text);
    diff.unified_diff().to_string().lines().map(Into::into).collect()
}
