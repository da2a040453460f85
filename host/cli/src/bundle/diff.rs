//! `bundle diff`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lockgate_api::BundleDifference;
use serde::Serialize;

use super::{changes, location::BundleAccess, more_permissive, search};
use crate::Failed;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[group(id = "diff")]
pub struct Args {
    /// By default, what the new bundle's name points to on the server.
    old: Option<PathBuf>,
    new: PathBuf,
    /// Search for a call that the new bundle treats more leniently, and exit 1 if there is one.
    #[arg(long)]
    fail_if_more_permissive: bool,
    #[command(flatten, next_help_heading = "With --fail-if-more-permissive")]
    search: search::Args,
}

#[derive(Serialize)]
struct Searched<'a> {
    #[serde(flatten)]
    difference: &'a BundleDifference,
    search: &'a more_permissive::Outcome,
}

impl Args {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        ensure!(
            self.fail_if_more_permissive || !self.search.is_any_given(),
            "--tools, --seed and --budget are for the search, which needs --fail-if-more-permissive"
        );
        let new = access.package(&self.new).await?;
        let name = new.bundle.manifest().name.as_str();
        let old = match &self.old {
            Some(old) => access.package(old).await?,
            None => access.stored(name).await?,
        };
        let difference = &lockgate_authoring::trials::difference_between(&old, &new);
        if !self.fail_if_more_permissive {
            return access.print(difference, lines(difference));
        }
        let old = (self.old.as_deref().unwrap_or(name.as_ref()), &old);
        let search =
            &more_permissive::find(&self.search, old, (&self.new, &new), &access.settings)?;
        let lines = lines(difference).into_iter().chain(search.lines.iter().cloned());
        access.print(&Searched { difference, search }, lines)?;
        search::report_gaps(&search.warnings);
        match search.more_permissive {
            Some(_) => Err(Failed("the new version is more permissive".into()).into()),
            None => Ok(()),
        }
    }
}

fn lines(difference: &BundleDifference) -> Vec<String> {
    let mut lines = [("old", &difference.old), ("new", &difference.new)]
        .map(|(side, bundle)| format!("{side}  {}  {}", bundle.digest, bundle.name))
        .to_vec();
    let indented = |line: &String| format!("    {}", line.replace('\t', "    "));
    lines.extend((difference.old == difference.new).then(|| "the bundles are the same".into()));
    if difference.old.name != difference.new.name {
        lines.push("warning: the names differ, so the two share no counters".into());
    }
    for (tables, change) in
        [(&difference.tables_added, "now"), (&difference.tables_removed, "no longer")]
    {
        lines.extend(tables.iter().map(|table| format!("table `{table}` is {change} declared")));
    }
    for policy in &difference.policies {
        lines.push(format!("policy `{}` is {}", policy.name, policy.change));
        lines.extend(
            policy.counters.iter().map(|name| format!("  keeps its counters under `{name}`")),
        );
        if policy.old_module != policy.new_module {
            lines.push("  module".into());
            lines.extend(policy.old_module.map(|digest| format!("    -{digest}")));
            lines.extend(policy.new_module.map(|digest| format!("    +{digest}")));
        }
        lines.extend((!policy.settings.is_empty()).then(|| "  settings".into()));
        lines.extend(policy.settings.iter().map(indented));
    }
    lines.extend((!difference.tests.is_empty()).then(|| "the tests are changed".into()));
    lines.extend(difference.tests.iter().map(indented));
    lines.extend(difference.counters_dropped.iter().map(changes::counters_dropped));
    lines
}
