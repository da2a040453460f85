//! `lockgate audit`.

mod check;
mod export;
mod report;

use std::time::Duration;

use anyhow::Result;
use lockgate_api::{ActiveAt, LogKeys, RunPage};
use lockgate_gate::{Digest, Name};
use serde::Deserialize;
use serde_json::json;

use crate::{
    admin,
    client::{self, CommandClient},
    terminal, time,
};

pub use self::check::Unreplayed;

const FOLLOW_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the key that verifies the tenant's checkpoints and archives.
    Key {
        /// Print the retired keys after it.
        #[arg(long)]
        all: bool,
    },
    /// Go on under a new key, and print it. Earlier checkpoints still verify with theirs.
    RotateKey,
    /// Print the log's latest signed checkpoint.
    Checkpoint,
    /// Write one archive of a run, a range of time or the whole tenant.
    Export(export::Args),
    /// Check an archive, with no server.
    Verify(check::Verify),
    /// Execute an archive's decisions again, with no server. Exits 3 on a mismatch, and 4 if some could not be repeated.
    Replay(check::Replay),
    /// Print every run's events and the audit log as JSON Lines, in the order of the log.
    Stream {
        /// Start at this log entry: one past the `entry` of the last line read.
        #[arg(long, value_name = "N", default_value_t = 0)]
        from_entry: u64,
        /// Go on as the log grows.
        #[arg(long)]
        follow: bool,
    },
    /// Show which digest each name pointed to, and who had activated it.
    Active {
        name: Option<Name>,
        /// A date, a time, or an age such as 7d [default: now].
        #[arg(long, value_name = "TIME", value_parser = time::parse)]
        at: Option<u64>,
    },
    /// List the runs that froze a bundle.
    Runs { digest: Digest },
    /// Print every administrative change, oldest first.
    Log,
}

impl Command {
    pub async fn run(self, server: client::Args) -> Result<()> {
        let json = server.json;
        let connect = || server.clone().connect_or_local().map(CommandClient::with_compile_timeout);
        match self {
            Self::Key { all } => {
                print_keys(connect()?.get(&["audit", "key"], &[]).await?, all, json)
            }
            Self::RotateKey => {
                print_keys(connect()?.post(&["audit", "key"], &json!({})).await?, false, json)
            }
            Self::Checkpoint => {
                let note = connect()?.get_bytes(&["audit", "checkpoint"], &[]).await?;
                match String::from_utf8_lossy(&note) {
                    note if json => terminal::json(&json!({"checkpoint": note})),
                    note => note.lines().try_for_each(terminal::line),
                }
            }
            Self::Export(args) => args.run(&connect()?).await,
            Self::Verify(args) => args.run(json),
            Self::Replay(args) => args.run(json),
            Self::Stream { from_entry, follow } => stream(&connect()?, from_entry, follow).await,
            Self::Active { name, at } => active(&connect()?, name, at).await,
            Self::Runs { digest } => runs(&connect()?, digest).await,
            Self::Log => admin::list(&connect()?, "audit/log", "events").await,
        }
    }
}

fn print_keys(keys: LogKeys, all: bool, json: bool) -> Result<()> {
    if json {
        return terminal::json(&keys);
    }
    [&keys.key]
        .into_iter()
        .chain(keys.retired.iter().rev().filter(|_| all))
        .try_for_each(terminal::line)
}

async fn stream(client: &CommandClient, mut from: u64, follow: bool) -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        entry: u64,
    }
    // This makes the server add every recorded event to its log.
    client.get_bytes(&["audit", "checkpoint"], &[]).await?;
    loop {
        let page = String::from_utf8(
            client.get_bytes(&["audit", "stream"], &[("from_entry", &from.to_string())]).await?,
        )?;
        page.lines().try_for_each(terminal::line)?;
        match page.lines().last() {
            Some(last) => from = serde_json::from_str::<Line>(last)?.entry + 1,
            None if follow => tokio::time::sleep(FOLLOW_INTERVAL).await,
            None => return Ok(()),
        }
    }
}

async fn active(client: &CommandClient, only: Option<Name>, at_ms: Option<u64>) -> Result<()> {
    #[derive(Deserialize)]
    struct Active {
        bundles: Vec<ActiveAt>,
    }
    let at_ms = at_ms.map(|at_ms| at_ms.to_string());
    let query: Vec<_> = at_ms.iter().map(|at_ms| ("at_ms", at_ms.as_str())).collect();
    let Active { mut bundles } = client.get(&["audit", "active"], &query).await?;
    bundles.retain(|active| only.as_ref().is_none_or(|name| *name == active.name));
    if bundles.is_empty() {
        terminal::report("note", "nothing was active then");
    }
    bundles.iter().try_for_each(|active @ ActiveAt { name, since, unusable, .. }| {
        match client.json {
            true => terminal::json(active),
            false => terminal::line(format_args!(
                "{}  {name}  since {}, {} by {}{}",
                since.digest,
                time::shown(since.at_ms),
                since.kind,
                since.by,
                unusable.map(|why| format!("; not in use: {why}")).unwrap_or_default()
            )),
        }
    })
}

async fn runs(client: &CommandClient, digest: Digest) -> Result<()> {
    let digest = digest.to_string();
    let mut pages = client.pages(&["audit", "runs"], &[("bundle", &digest)]).after(0);
    while let Some(page) = pages.next_page::<RunPage>().await? {
        for run in &page.runs {
            let state = if run.ended { "ended" } else { "live" };
            match client.json {
                true => terminal::json(run)?,
                false => terminal::line(format_args!(
                    "{}  {}  {state:<5}  {}",
                    run.id,
                    time::shown(run.created_at_ms),
                    run.created_by
                ))?,
            }
        }
    }
    Ok(())
}
