//! `bundle diff`.

use std::path::PathBuf;

use anyhow::Result;
use lockgate_service::BundleDifference;

use super::{changes, location::Reach};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[group(id = "diff")]
pub struct Args {
    /// By default, what the new bundle's name points to on the server.
    old: Option<PathBuf>,
    new: PathBuf,
}

impl Args {
    pub async fn run(self, reach: &Reach) -> Result<()> {
        let new = reach.package(&self.new).await?;
        let old = match &self.old {
            Some(old) => reach.package(old).await?,
            None => reach.stored(new.bundle.manifest().name.as_str()).await?,
        };
        let difference = BundleDifference::between(&old, &new);
        reach.print(&difference, lines(&difference))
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
