//! `bundle diff`.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::Result;
use lockgate_engine::{Bundle, Package, PolicyEntry};
use lockgate_gate::{BundleRef, Digest, Name};
use serde::Serialize;
use similar::TextDiff;

use super::location::Reach;

/// After this, the lines shown are still right, but may be more than the fewest.
const DIFF_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[group(id = "diff")]
pub struct Args {
    /// By default, what the new bundle's name points to on the server.
    old: Option<PathBuf>,
    new: PathBuf,
}

#[derive(Serialize)]
struct Difference {
    old: BundleRef,
    new: BundleRef,
    policies: Vec<PolicyChange>,
    /// As a unified diff. The digest does not cover them.
    tests: Vec<String>,
}

#[derive(Serialize)]
struct PolicyChange {
    name: Name,
    change: &'static str,
    old_module: Option<Digest>,
    new_module: Option<Digest>,
    /// As a unified diff.
    settings: Vec<String>,
}

impl Args {
    pub async fn run(self, reach: &Reach) -> Result<()> {
        let new = reach.package(&self.new).await?;
        let old = match &self.old {
            Some(old) => reach.package(old).await?,
            None => reach.stored(new.bundle.manifest().name.as_str()).await?,
        };
        let names = [&old, &new]
            .into_iter()
            .flat_map(|side| &side.bundle.manifest().policies)
            .map(|policy| &policy.name);
        let cases = |side: &Package| {
            side.tests.as_ref().map(|tests| tests.cases.clone()).unwrap_or_default()
        };
        let difference = Difference {
            old: old.bundle.reference(),
            new: new.bundle.reference(),
            policies: names
                .collect::<BTreeSet<_>>()
                .into_iter()
                .filter_map(|name| change(&old.bundle, &new.bundle, name))
                .collect(),
            tests: unified(cases(&old).as_bytes(), cases(&new).as_bytes()),
        };
        reach.print(&difference, difference.lines())
    }
}

impl Difference {
    fn lines(&self) -> Vec<String> {
        let mut lines = [("old", &self.old), ("new", &self.new)]
            .map(|(side, bundle)| format!("{side}  {}  {}", bundle.digest, bundle.name))
            .to_vec();
        let indented = |line: &String| format!("    {}", line.replace('\t', "    "));
        lines.extend((self.old == self.new).then(|| "the bundles are the same".into()));
        for policy in &self.policies {
            lines.push(format!("policy `{}` is {}", policy.name, policy.change));
            if policy.old_module != policy.new_module {
                lines.push("  module".into());
                lines.extend(policy.old_module.map(|digest| format!("    -{digest}")));
                lines.extend(policy.new_module.map(|digest| format!("    +{digest}")));
            }
            lines.extend((!policy.settings.is_empty()).then(|| "  settings".into()));
            lines.extend(policy.settings.iter().map(indented));
        }
        lines.extend((!self.tests.is_empty()).then(|| "the tests are changed".into()));
        lines.extend(self.tests.iter().map(indented));
        lines
    }
}

fn change(old: &Bundle, new: &Bundle, name: &Name) -> Option<PolicyChange> {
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
        settings: unified(&settings(old, &before), &settings(new, &after)),
        old_module: before.map(|entry| entry.module),
        new_module: after.map(|entry| entry.module),
    })
}

fn unified(old: &[u8], new: &[u8]) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let (Ok(old_text), Ok(new_text)) = (str::from_utf8(old), str::from_utf8(new)) else {
        return vec![format!("-{} (not text)", Digest::of(old)), format!("+{}", Digest::of(new))];
    };
    let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old_text, new_text);
    diff.unified_diff().to_string().lines().map(Into::into).collect()
}
