//! `bundle diff --fail-if-more-permissive`. Both versions run here, so a server never loads them.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use lockgate_authoring::explore::{Finding, SearchOutcome};
use lockgate_engine::{Engine, EngineOptions, Package};
use serde::Serialize;

use super::search;
use crate::settings::Settings;

#[derive(Serialize)]
pub struct Outcome {
    pub more_permissive: Option<Finding>,
    calls: u64,
    seed: u64,
    pub warnings: Vec<String>,
    note: String,
    #[serde(skip)]
    pub lines: Vec<String>,
}

/// Each version is paired with the name that the command line gave it.
pub fn find(
    args: &search::Args,
    old: (&Path, &Package),
    new: (&Path, &Package),
    settings: &Settings,
) -> Result<Outcome> {
    let tools = args.tools(&[new, old], settings)?;
    let options = EngineOptions { cache_dir: settings.own_cache_dir(), ..EngineOptions::default() };
    let search = args.search(Arc::new(Engine::new(&options)?), &tools, settings)?;
    let SearchOutcome { mut report, warnings } = search.find_more_permissive(old, new)?;
    let (more_permissive, note) = (report.findings.pop(), search::disclaimer(&report, args.seed()));
    let mut lines = match &more_permissive {
        None => vec!["found no call that the new version treats more leniently".into()],
        Some(finding) => {
            let which = match finding.calls.len() {
                0 => "results".into(),
                1 => "this call".into(),
                count => format!("the last of these {count} calls"),
            };
            let heading = format!("MORE PERMISSIVE on {which}: {}", finding.message);
            [vec![heading], search::finding_lines(&tools, finding, new)].concat()
        }
    };
    lines.push(note.clone());
    Ok(Outcome { more_permissive, calls: report.calls, seed: args.seed(), warnings, note, lines })
}
