//! `bundle shadow`.

use std::path::PathBuf;

use anyhow::Result;
use lockgate_api::{ChangeExample, ShadowReport};
use lockgate_authoring::trials::Changes;
use lockgate_gate::Name;
use reqwest::StatusCode;
use serde_json::json;

use super::{
    changes,
    location::{self, BundleAccess},
    transfer,
};
use crate::{Failed, terminal, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a candidate, in place of a stopped one and its record. It is pushed if need be.
    Start {
        bundle: PathBuf,
        /// Also take the place of one that is running, and drop its record.
        #[arg(long)]
        replace: bool,
    },
    /// Show where a name's candidate has disagreed.
    Report { name: Name },
    /// Stop a name's candidate. Its record stays.
    Stop { name: Name },
}

impl Command {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let client = access.client()?;
        let mut report: ShadowReport = match self {
            Self::Start { bundle, replace } => {
                let candidate = match location::on_server(&bundle).filter(|_| !bundle.exists()) {
                    Some(_) => access.reference(&bundle).await?,
                    None => transfer::upload(&client, &access.package(&bundle).await?).await?,
                };
                let path = ["bundles", candidate.name.as_str(), "shadow"];
                let running = match client.get::<ShadowReport>(&path, &[]).await {
                    Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => None,
                    earlier => Some(earlier?).filter(|earlier| earlier.running && !replace),
                };
                match running {
                    None => client.put(&path, &json!({"digest": candidate.digest})).await?,
                    Some(same) if same.candidate == candidate => same,
                    Some(other) => {
                        return Err(Failed(format!(
                            "{} runs in shadow of `{}`; to drop it and its record, add --replace",
                            other.candidate.digest, candidate.name
                        ))
                        .into());
                    }
                }
            }
            Self::Report { name } => client.get(&["bundles", name.as_str(), "shadow"], &[]).await?,
            Self::Stop { name } => client.delete(&["bundles", name.as_str(), "shadow"]).await?,
        };
        if let Some(after) = report.next.take() {
            let path = ["bundles", report.candidate.name.as_str(), "shadow"];
            let mut pages = client.pages(&path, &[]).after(after);
            while let Some(page) = pages.next_page::<ShadowReport>().await? {
                report.disagreements.extend(page.disagreements);
            }
        }
        for table in report.tables_lacking.iter().filter(|_| report.running) {
            let problem = format!(
                "the candidate's table `{table}` is missing or too old, so calls that need it are not \
                 compared: load it with `lockgate data put {table} FILE`"
            );
            terminal::report("warning", problem);
        }
        access.print(&report, lines(&report))
    }
}

fn lines(report: &ShadowReport) -> Vec<String> {
    let ShadowReport { candidate, compared, skipped, disagreed, disagreements, .. } = report;
    let state = if report.running { "in shadow since" } else { "stopped, in shadow from" };
    let results = match report.results_compared {
        0 => String::new(),
        count => format!(" and {count} results"),
    };
    let mut lines = vec![
        format!(
            "{}  {}  {state} {}",
            candidate.digest,
            candidate.name,
            time::shown(report.started_at_ms)
        ),
        format!(
            "{compared} calls{results} compared, {disagreed} disagreed; {skipped} were skipped under load"
        ),
    ];
    lines.extend((report.not_known > 0).then(|| {
        let tables: Vec<_> = report.tables_lacking.iter().map(Name::as_str).collect();
        let now = if tables.is_empty() { String::new() } else { format!(" ({})", tables.join(", ")) };
        format!(
            "{} more are NOT KNOWN: they need a table that is missing or too old{now}, or history or \
             results that the runs do not keep",
            report.not_known
        )
    }));
    lines.extend(
        (*disagreed > disagreements.len() as u64)
            .then(|| format!("The first {}:", disagreements.len())),
    );
    let mut changes = Changes::default();
    for found in disagreements {
        let example = || ChangeExample {
            run: found.run_id.to_string(),
            tool_call_id: found.tool_call_id.clone(),
            arguments: None,
            message: None,
        };
        let tool = found.tool.as_ref().map_or("", |tool| tool.as_str());
        match found.result.clone() {
            Some(change) => changes.add_result(tool, change, example),
            None => changes.add(tool, found.active.clone(), found.candidate.clone(), example),
        }
    }
    let (calls, results) = changes.into_groups();
    lines.extend(changes::lines(&calls, &results));
    lines
}
