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

/// After this time a diff is still correct, but may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub fn difference_between(old: &Package, new: &Package) -> BundleDifference {
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let policies = [old, new].into_iter().flat_map(|side| &side.bundle.manifest().policies);
    let names: BTreeSet<_> = policies.map(|policy| &policy.name).collect();
    let tables_only_in = |one: &Package, other: &Package| {
        let mut tables = one.bundle.manifest().tables.clone();
        tables.retain(|table| !other.bundle.manifest().tables.contains(table));
        tables
    };
    BundleDifference {
        old: old.bundle.reference(),
        new: new.bundle.reference(),
        policies: names
            .into_iter()
            .filter_map(|name| change(&old.bundle, &new.bundle, name, deadline))
            .collect(),
        tables_added: tables_only_in(new, old),
        tables_removed: tables_only_in(old, new),
        counters_dropped: old.bundle.manifest().counters_dropped_by(new.bundle.manifest()),
        tests: unified(tests_text(old).as_bytes(), tests_text(new).as_bytes(), deadline),
    }
}

impl Trials {
    /// Compares two pushed bundles. Each is given by a name or a digest.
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

/// The cases, and then each table or file of declarations that they name.
fn tests_text(package: &Package) -> String {
    let Some(tests) = &package.tests else { return String::new() };
    let files = tests.files.iter().map(|(name, text)| format!("\n# {name}\n{text}"));
    [tests.cases.clone()].into_iter().chain(files).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_compared_by_lines_and_other_bytes_by_digest() {
        let diff = |old: &[u8], new: &[u8]| unified(old, new, Instant::now() + DIFF_TIMEOUT);
        assert_eq!(diff(b"a\nb\n", b"a\nc\n"), ["@@ -1,2 +1,2 @@", " a", "-b", "+c"]);
        assert!(diff(b"\xff", b"\xff").is_empty());
        assert_eq!(
            diff(b"\xff", b"a"),
            [format!("-{} (not text)", Digest::of(b"\xff")), format!("+{}", Digest::of("a"))]
        );
    }
}
