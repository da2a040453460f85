//! `bundle list`.

use anyhow::Result;
use lockgate_api::{BundleHistory, BundleList, Unusable, WatcherStatus};
use lockgate_client::Client;
use lockgate_gate::{Digest, Name};
use reqwest::StatusCode;
use serde::Serialize;

use super::location::BundleAccess;
use crate::{client, time};

/// How many versions of each name are shown when all names are listed.
const MOVES_SHOWN: usize = 10;

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    history: &'a BundleHistory,
    unusable: Option<Unusable>,
    watchers: Vec<&'a WatcherStatus>,
}

pub async fn run(access: &BundleAccess, only: Option<Name>) -> Result<()> {
    let client = access.client()?;
    let all: BundleList = client.get(&["bundles"], &[]).await?;
    let names = only.clone().map_or_else(
        || all.bundles.iter().map(|each| each.name.clone()).collect(),
        |name| vec![name],
    );
    for name in names {
        let history = match history(&client, &name, only.is_some()).await {
            // A client's token sees only where each name points.
            Err(error)
                if only.is_none() && client::status(&error) == Some(StatusCode::FORBIDDEN) =>
            {
                let line = |each: &lockgate_api::BundleName| {
                    let digest = lockgate_api::Expected(each.digest);
                    format!("{}  {digest}{}", each.name, warning(each.unusable))
                };
                return all.bundles.iter().try_for_each(|each| access.print(each, [line(each)]));
            }
            history => history?,
        };
        let watchers =
            all.watchers.iter().filter(|watcher| watcher.name.as_ref() == Some(&name)).collect();
        let same =
            all.bundles.iter().find(|each| each.name == name && each.digest == history.digest);
        let listed =
            Listed { history: &history, unusable: same.and_then(|each| each.unusable), watchers };
        access.print(
            &listed,
            lines(&listed, if only.is_some() { usize::MAX } else { MOVES_SHOWN }),
        )?;
    }
    Ok(())
}

async fn history(client: &Client, name: &Name, is_whole: bool) -> Result<BundleHistory> {
    let path = ["bundles", name.as_str()];
    let mut history: BundleHistory = client.get(&path, &[]).await?;
    while let Some(before) = history.next.filter(|_| is_whole) {
        let mut page: BundleHistory = client.get(&path, &[("before", &before.to_string())]).await?;
        page.versions.retain(|new| history.versions.iter().all(|known| known.digest != new.digest));
        history.moves.append(&mut page.moves);
        history.versions.append(&mut page.versions);
        history.next = page.next;
    }
    Ok(history)
}

fn warning(unusable: Option<Unusable>) -> String {
    unusable.map(|why| format!("  {why}, so new runs are refused")).unwrap_or_default()
}

fn lines(Listed { history, unusable, watchers }: &Listed<'_>, moves_max: usize) -> Vec<String> {
    let name = &history.name;
    let mut lines = vec![match history.digest.zip(history.writer.as_ref()) {
        Some((digest, writer)) => {
            format!("{name}  {digest}  written by {writer}{}", warning(*unusable))
        }
        None => format!("{name}  not active"),
    }];
    for watcher in watchers.iter().filter(|watcher| watcher.detail.is_some()) {
        let state = serde_json::json!(watcher.state);
        let (state, detail) =
            (state.as_str().unwrap_or_default(), watcher.detail.as_deref().unwrap_or_default());
        lines.push(format!("  {state}: {} on {}: {detail}", watcher.source, watcher.host));
    }
    let moves = &history.moves[..history.moves.len().min(moves_max)];
    for each in moves {
        let (what, notes) = (format!("{} by {}", each.kind, each.by), notes(history, each.digest));
        lines.push(format!(
            "{:>5}  {}  {}  {what:<20}  {notes}",
            each.number,
            time::shown(each.at_ms),
            each.digest
        ));
    }
    let is_of_note = |version: &&lockgate_api::BundleVersion| {
        let was_active =
            |moves: &[lockgate_api::Move]| moves.iter().any(|each| each.digest == version.digest);
        !was_active(moves) && (version.live_runs > 0 || !was_active(&history.moves))
    };
    for version in history.versions.iter().filter(is_of_note) {
        let (what, notes) =
            (format!("pushed by {}", version.pushed_by), notes(history, version.digest));
        lines.push(format!(
            "{:>5}  {}  {}  {what:<20}  {notes}",
            "-",
            time::shown(version.pushed_at_ms),
            version.digest
        ));
    }
    lines.extend(
        (moves.len() < history.moves.len())
            .then(|| format!("       earlier moves: lockgate bundle list {name}")),
    );
    lines
}

fn notes(history: &BundleHistory, digest: Digest) -> String {
    let Some(version) = history.versions.iter().find(|version| version.digest == digest) else {
        return String::new();
    };
    let runs = format!(
        "{} live {}",
        version.live_runs,
        if version.live_runs == 1 { "run" } else { "runs" }
    );
    let notes = [
        (true, runs.as_str()),
        (history.shadow == Some(digest), "in shadow"),
        (version.revocation.is_some(), "revoked"),
        (!version.usable && version.revocation.is_none(), "no trusted signature"),
    ];
    notes
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| *note)
        .collect::<Vec<_>>()
        .join(", ")
}
