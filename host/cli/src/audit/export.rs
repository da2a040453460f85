//! `audit export`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use lockgate_gate::RunId;
use serde_json::json;

use super::{check::earlier_checkpoint, report::Progress};
use crate::{Failed, client::CommandClient, terminal, time};

#[derive(clap::Args)]
#[group(id = "export")]
#[command(group = clap::ArgGroup::new("scope").required(true).multiple(true).args(["run", "all", "from", "to"]))]
pub struct Args {
    #[arg(conflicts_with_all = ["all", "from", "to"])]
    run: Option<RunId>,
    /// Every run of the tenant.
    #[arg(long, conflicts_with_all = ["from", "to"])]
    all: bool,
    /// Every run with an event since a date, a time, or an age such as 7d.
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    from: Option<u64>,
    /// Every run with an event before this.
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    to: Option<u64>,
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Leave out arguments and messages. The archive can then be verified, but not replayed.
    #[arg(long)]
    no_evidence: bool,
    /// The checkpoint that `verify --since` will be given. Only one run of a long log needs this.
    #[arg(long, value_name = "CHECKPOINT")]
    since: Option<PathBuf>,
}

impl Args {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        let since_size = self
            .since
            .as_deref()
            .map(|file| earlier_checkpoint(file, None))
            .transpose()?
            .map(|since| since.size);
        let wanted = [
            ("run", self.run.map(|run| run.to_string())),
            ("from_ms", self.from.map(|at_ms| at_ms.to_string())),
            ("to_ms", self.to.map(|at_ms| at_ms.to_string())),
            ("since_size", since_size.map(|size| size.to_string())),
            ("evidence", self.no_evidence.then(|| "false".into())),
        ];
        let query: Vec<_> =
            wanted.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect();
        let (shown, target) =
            (self.output.display().to_string(), std::path::absolute(&self.output)?);
        // The archive may hold evidence, so it keeps a temporary file's owner-only permissions.
        let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))
            .context(shown.clone())?;
        let mut response = client.download(&["audit", "export"], &query).await?;
        let (mut bytes, mut progress) = (0, Progress::new());
        let cut_short = |_| {
            Failed(
                "the export was cut short, and nothing was written; the server's log says why"
                    .into(),
            )
        };
        while let Some(chunk) = response.chunk().await.map_err(cut_short)? {
            draft.write_all(&chunk).context(shown.clone())?;
            bytes += chunk.len();
            progress.now_and_then(|| format!("{} MB so far", bytes / 1_000_000));
        }
        draft.as_file().sync_all().context(shown.clone())?;
        draft.persist(&target).context(shown.clone())?;
        match client.json {
            true => terminal::json(&json!({"file": shown, "bytes": bytes})),
            false => terminal::line(format_args!("{shown}: {bytes} bytes")),
        }
    }
}
