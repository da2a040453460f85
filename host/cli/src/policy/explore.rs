//! `lockgate policy explore`.

use std::path::PathBuf;

use anyhow::Result;
use lockgate_authoring::{
    bundles,
    explore::{Finding, Row, SearchOutcome, ToolTables},
};
use lockgate_runtime::Config;
use serde::Serialize;

use crate::{Failed, bundle::search, offline::Offline, settings::Settings, terminal};

/// A longer condition does not push the other rows' verdicts to the right.
const COLUMN_WIDTH_MAX: usize = 60;

#[derive(clap::Args)]
#[group(id = "explore")]
pub struct Args {
    /// The bundle's directory, a packed file, or builtin:coding.
    #[arg(default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    search: search::Args,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
    /// A TOML file of settings, for its limits.
    #[arg(long, value_name = "FILE", env = "LOCKGATE_CONFIG")]
    config: Option<PathBuf>,
}

#[derive(Serialize)]
struct Explored<'a> {
    tools: &'a [ToolTables],
    failures: &'a [Finding],
    calls: u64,
    seed: u64,
    warnings: &'a [String],
    note: &'a str,
}

pub async fn run(args: &Args) -> Result<()> {
    let settings = Settings::load(args.config.as_deref())?;
    let seed = args.search.seed();
    let package = bundles::read_package(&args.dir, &settings.registries()).0?;
    let tools = args.search.tools(&[(&args.dir, &package)], &settings)?;
    let cached = |config: &mut Config| config.cache_dir = settings.own_cache_dir();
    let offline = Offline::of(package.bundle.clone(), &args.dir, &settings, cached).await?;
    let (engine, bundle) = offline.inspect().await?;
    let SearchOutcome { report, warnings } =
        args.search.search(engine, &tools, &settings)?.explore(&package, bundle)?;

    let (warnings, note) = (&warnings, &search::disclaimer(&report, seed));
    let failures = &report.findings;
    if args.json {
        let (tools, calls) = (&report.tools, report.calls);
        terminal::json(&Explored { tools, failures, calls, seed, warnings, note })?;
    } else {
        let mut lines: Vec<_> = report.tools.iter().flat_map(table_lines).collect();
        for failure in failures {
            lines.extend([String::new(), format!("FAILS: {}", failure.message)]);
            lines.extend(search::finding_lines(&tools, failure, (&args.dir, &package)));
        }
        lines.iter().chain([&String::new(), note]).try_for_each(terminal::line)?;
    }
    search::report_gaps(warnings);
    match failures.len() {
        0 => Ok(()),
        count => {
            Err(Failed(format!("the policy fails on the calls shown ({count} in all)")).into())
        }
    }
}

fn table_lines(ToolTables { tool, tables }: &ToolTables) -> Vec<String> {
    let rows = || tables.iter().flat_map(|table| &table.rows);
    let widths =
        rows().map(|row| row.when.chars().count()).filter(|width| *width <= COLUMN_WIDTH_MAX);
    let width = widths.max().unwrap_or(0);
    let verdict_width = rows().map(|row| row.verdict.len()).max().unwrap_or(0);
    let mut lines = vec![tool.clone()];
    for (index, table) in tables.iter().enumerate() {
        lines.extend((index > 0).then(String::new));
        lines.extend(
            (!table.given.is_empty()).then(|| format!("  where {}:", table.given.join(" and "))),
        );
        lines.extend(table.rows.iter().map(|Row { when, verdict, code }| {
            format!("  {when:<width$}  {verdict:<verdict_width$}  {code}").trim_end().to_owned()
        }));
    }
    lines
}
