//! `bundle diff --fail-if-more-permissive`. Both versions run here, so a server never loads them.

use std::{cell::Cell, path::Path, sync::Arc};

use anyhow::{Context, Result};
use lockgate_authoring::explore::Finding;
use lockgate_engine::{Engine, EngineOptions, Package, Urgency};
use serde::Serialize;

use super::{
    judges::{Gate, Loosenings},
    search,
};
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

/// Each version comes with how it was named.
pub fn find(
    args: &search::Args,
    old: (&Path, &Package),
    new: (&Path, &Package),
    settings: &Settings,
) -> Result<Outcome> {
    let (tools, place) = (args.tools(&[new, old], settings)?, args.place(settings)?);
    let options = EngineOptions { cache_dir: settings.own_cache_dir(), ..EngineOptions::default() };
    let (engine, limits) = (Arc::new(Engine::new(&options)?), settings.limits);
    let mut versions = Vec::new();
    let mut load = |(given, package): (&Path, &Package)| {
        let loaded = engine.load(&package.bundle, &limits.guest, Urgency::Now);
        let bundle = Arc::new(loaded.with_context(|| given.display().to_string())?);
        versions.push(tools.version(package, &engine, &bundle)?);
        let (engine, tool_sets) = (Arc::clone(&engine), &tools.sets[..]);
        anyhow::Ok(Gate { engine, bundle, tool_sets, place: &place, limits })
    };
    let failed_in_both = &Cell::new(0);
    let judge = Loosenings { old: load(old)?, new: load(new)?, failed_in_both };
    let mut report = args.search(&tools, &versions).find_first(judge)?;

    let mut warnings = tools.gaps(&versions, &report)?;
    if failed_in_both.get() > report.calls / 2 {
        let count = failed_in_both.get();
        warnings.push(format!(
            "both versions failed on {count} of the calls; `policy explore` says why"
        ));
    }
    let (more_permissive, note) = (report.findings.pop(), search::disclaimer(&report, args.seed()));
    let mut lines = match &more_permissive {
        None => vec!["found no call that the new version treats more leniently".into()],
        Some(finding) => {
            let which = match finding.calls.len() {
                1 => "this call".into(),
                count => format!("the last of these {count} calls"),
            };
            let heading = format!("MORE PERMISSIVE on {which}: {}", finding.message);
            [vec![heading], tools.lines(finding, new.0)].concat()
        }
    };
    lines.push(note.clone());
    Ok(Outcome { more_permissive, calls: report.calls, seed: args.seed(), warnings, note, lines })
}
