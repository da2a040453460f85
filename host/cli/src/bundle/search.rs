//! The flags and the output that `policy explore` and `bundle diff` have in common.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use lockgate_authoring::explore::{BundleSearch, Call, Finding, Report, Run, SearchTools};
use lockgate_engine::{Engine, Package, TESTS_FILE};
use lockgate_files::quoted;
use lockgate_gate::{Name, json::canonical};
use serde_json::{Value, json};

use crate::{facts::PlaceArgs, settings::Settings, terminal, time};

#[derive(clap::Args)]
#[group(id = "search")]
pub struct Args {
    /// The tools to call, or builtin:coding [default: the bundle's tools.json, and those of its tests].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The same seed makes the same calls [default: 0].
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// About how many calls to try [default: 6000, or 250 for each tool if that is more].
    #[arg(long, value_name = "CALLS", value_parser = clap::value_parser!(u64).range(100..=100_000_000))]
    budget: Option<u64>,
    #[command(flatten)]
    place: PlaceArgs,
}

impl Args {
    pub fn is_any_given(&self) -> bool {
        self.tools.is_some() || self.seed.is_some() || self.budget.is_some()
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// Each package comes with the path that it was named by.
    pub fn tools(
        &self,
        packages: &[(&Path, &Package)],
        settings: &Settings,
    ) -> Result<SearchTools> {
        SearchTools::read(self.tools.as_deref(), packages, &settings.limits)
    }

    pub fn search<'a>(
        &self,
        engine: Arc<Engine>,
        tools: &'a SearchTools,
        settings: &Settings,
    ) -> Result<BundleSearch<'a>> {
        let mut place = self.place.place()?;
        place.secrets.extend(settings.secrets.iter().cloned());
        let (limits, seed, budget) = (settings.limits, self.seed(), self.budget);
        Ok(BundleSearch { engine, tools, place, limits, seed, budget })
    }
}

/// The calls as `check` takes them, and how to make them again.
pub fn finding_lines(
    tools: &SearchTools,
    finding: &Finding,
    (bundle, package): (&Path, &Package),
) -> Vec<String> {
    let bundle_tables = &package.bundle.manifest().tables;
    let (Some(first), Some(last)) = (finding.calls.first(), finding.calls.last()) else {
        return Vec::new();
    };
    let line = |call: &Call| {
        let run = if call.run == first.run { "" } else { r#","run":"second""# };
        let (tool, arguments) = (Value::from(&*call.tool), canonical(&call.arguments));
        format!(r#"{{"tool":{tool},"arguments":{arguments}{run}}}"#)
    };
    let mut lines: Vec<_> = finding.calls.iter().map(line).collect();
    let mut needs = Vec::new();
    needs.extend(finding.needs_approvals.then(|| "each earlier ask approved".to_owned()));
    for (which, call) in [("the earlier calls", first), ("the last call", last)] {
        let which = if finding.calls.len() > 1 { format!(" for {which}") } else { String::new() };
        let (attributes, mut own) = (&call.run.attributes, Vec::new());
        own.extend(
            (!attributes.is_empty()).then(|| format!("`attributes: {}`", json!(attributes))),
        );
        own.extend(call.now_ms.map(|ms| format!("`now: {}`", time::shown(ms))));
        needs.extend(own.into_iter().map(|need| need + &which));
    }
    needs.dedup();
    let Run { autonomous, confined, read_only, .. } = last.run;
    let flags = [
        (autonomous, " --autonomous"),
        (confined, " --confined"),
        (read_only, " --tier read_only"),
    ];
    let flags: String = flags.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| *flag).collect();
    let (bundle, tools) = (quoted(&bundle.to_string_lossy()), quoted(&tools.names[last.tool_set]));
    lines.push(format!("  to see it: lockgate check --bundle {bundle} --tools {tools}{flags} -"));
    if !bundle_tables.is_empty() {
        let names = Vec::from_iter(bundle_tables.iter().map(Name::as_str)).join("`, `");
        lines.push(format!("  with --data for the rows that {TESTS_FILE} gives `{names}`"));
    }
    if !needs.is_empty() {
        let needs = needs.join(" and ");
        lines.push(format!(
            "  it also takes {needs}, which a case in {TESTS_FILE} can give and `check` cannot"
        ));
    }
    lines
}

pub fn report_gaps(gaps: &[String]) {
    gaps.iter().for_each(|gap| terminal::report("warning", gap));
}

pub fn disclaimer(report: &Report, seed: u64) -> String {
    format!("{} calls were tried, with seed {seed}. This is a search, not a proof.", report.calls)
}
