//! `audit verify` and `audit replay`.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use lockgate_authoring::bundles;
use lockgate_engine::{Engine, EngineOptions};
use lockgate_files::write;
use lockgate_gate::{Digest, FrozenRun, RunState, text};
use lockgate_ledger::{
    BadNote, Checkpoint, Signature, VerifierKey,
    verify::{self, Counts, DecisionSeen, Demands, Observer, ScreeningSeen},
};

use super::report::{Outcome, Progress, Report};
use crate::{Failed, settings::Settings, terminal};

const CHECKPOINT_BYTES_MAX: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(id = "verify")]
pub struct Verify {
    file: PathBuf,
    /// What `audit key` printed, or a file with such lines. May be given several times.
    #[arg(long = "key", value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Also prove that no run froze any bundle but this: a directory, a packed file or a digest. Give it once for each bundle, baselines included.
    #[arg(long = "policy", value_name = "DIR|DIGEST")]
    policies: Vec<PathBuf>,
    /// Also prove that the log has only grown since this checkpoint, or this earlier archive.
    #[arg(long, value_name = "CHECKPOINT")]
    since: Option<PathBuf>,
    /// Also write a report as one HTML file.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(clap::Args)]
#[group(id = "replay")]
pub struct Replay {
    file: PathBuf,
    /// Also check the signatures, as `verify` does.
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// Also write a report as one HTML file.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// A replay that was not a whole match. Each kind has an exit code of its own.
#[derive(Debug)]
pub struct Unreplayed {
    pub exit_code: u8,
    summary: String,
}

impl std::fmt::Display for Unreplayed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.summary)
    }
}

impl std::error::Error for Unreplayed {}

/// Adds progress to another observer.
struct Watched<'a>(&'a mut dyn Observer, Progress);

impl Verify {
    pub fn run(self, json: bool) -> Result<()> {
        let (mut demands, keys) = (Demands::default(), read_keys(&self.keys)?);
        demands.since =
            self.since.as_deref().map(|file| earlier_checkpoint(file, Some(&keys))).transpose()?;
        demands.keys = Some(keys);
        for policy in &self.policies {
            demands.policies.push(
                match policy.to_str().filter(|text| text.starts_with("sha256:")) {
                    Some(digest) => digest.parse().context("--policy")?,
                    None => {
                        bundles::read_bundle(policy, &Settings::load(None)?.registries())?
                            .reference()
                            .digest
                    }
                },
            );
        }
        conclude(&read(&self.file, demands, &mut ())?, json, self.html.as_deref())
    }
}

impl Replay {
    pub fn run(self, json: bool) -> Result<()> {
        let mut demands = Demands::default();
        demands.keys = Some(read_keys(&self.keys)?).filter(|keys| !keys.is_empty());
        let options = EngineOptions {
            cache_dir: Settings::load(None)?.own_cache_dir(),
            ..EngineOptions::default()
        };
        let mut replay = lockgate_runtime::audit::Replay::new(Arc::new(Engine::new(&options)?));
        let report = read(&self.file, demands, &mut replay)?.with_replay(replay.finish());
        conclude(&report, json, self.html.as_deref())
    }
}

fn read(file: &Path, demands: Demands, observer: &mut dyn Observer) -> Result<Report> {
    let shown = file.display().to_string();
    let archive = BufReader::with_capacity(256 << 10, File::open(file).context(shown.clone())?);
    let verified = match verify::verify(archive, &demands, &mut Watched(observer, Progress::new()))
    {
        Err(failure) if failure.is_unreadable => return Err(anyhow!("{shown}: {failure}")),
        verified => verified,
    };
    let is_forged = |bundle: &&verify::BundleSeen| {
        !bundle.signatures.iter().all(|text| {
            text.parse::<Signature>().is_ok_and(|signature| signature.is_of(bundle.digest))
        })
    };
    let forged = verified.iter().flat_map(|verified| &verified.bundles).find(is_forged);
    let problem = forged.map(|bundle| {
        format!("a signature of bundle `{}` at {} does not verify", bundle.name, bundle.digest)
    });
    Ok(Report::new(shown, demands, verified, problem))
}

fn conclude(report: &Report, json: bool, html: Option<&Path>) -> Result<()> {
    // The report is written first, so that a closed pipe does not lose it.
    html.map_or(Ok(()), |file| write::replace(file, report.html().as_bytes()))?;
    if json {
        terminal::json(report)?
    } else {
        report.lines().into_iter().try_for_each(terminal::line)?
    }
    let summary = report.headline();
    match report.outcome {
        Outcome::Verified | Outcome::Matched => Ok(()),
        Outcome::Failed => Err(Failed(summary).into()),
        Outcome::Mismatch => Err(Unreplayed { exit_code: 3, summary }.into()),
        Outcome::Incomplete => Err(Unreplayed { exit_code: 4, summary }.into()),
    }
}

fn read_keys(given: &[String]) -> Result<Vec<VerifierKey>> {
    let mut keys = Vec::new();
    for each in given {
        let is_file = each.parse::<VerifierKey>().is_err() && Path::new(each).exists();
        let text = if is_file { lockgate_files::read_text(each.as_ref())? } else { each.clone() };
        let before = keys.len();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            keys.push(line.parse().with_context(|| {
                if is_file { format!("{each}:{number}") } else { "--key".into() }
            })?);
        }
        anyhow::ensure!(keys.len() > before, "--key: `{each}` holds no key");
    }
    Ok(keys)
}

/// From a signed note, a webhook's body or an archive. The auditor's own copy needs no signature to
/// be believed, so one by a retired key will do, but a bad signature means that the copy is damaged.
pub fn earlier_checkpoint(file: &Path, keys: Option<&[VerifierKey]>) -> Result<Checkpoint> {
    let (shown, mut start) = (file.display().to_string(), Vec::new());
    File::open(file)
        .and_then(|file| file.take(CHECKPOINT_BYTES_MAX).read_to_end(&mut start))
        .context(shown.clone())?;
    // The limit may cut an archive in the middle of a character.
    let text = text::decode(&start).unwrap_or_else(|error| error.lossy.into());
    let text = text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let in_json = |text: &str| {
        Some(
            serde_json::from_str::<serde_json::Value>(text).ok()?["checkpoint"]
                .as_str()?
                .to_owned(),
        )
    };
    let in_archive = || text.lines().nth(1).and_then(in_json);
    let note = in_json(&text).or_else(in_archive).unwrap_or_else(|| format!("{text}\n"));
    match Checkpoint::open(&note, keys) {
        Err(BadNote::UnknownKey) => {
            terminal::report(
                "note",
                format_args!(
                    "{shown} is signed by none of these keys, and is taken as your own record"
                ),
            );
            Checkpoint::open(&note, None)
        }
        opened => opened,
    }
    .map_err(|problem| anyhow!("{shown}: the checkpoint {problem}"))
}

impl Observer for Watched<'_> {
    fn bytes(&mut self, digest: Digest, piece: &[u8]) -> Result<(), String> {
        self.0.bytes(digest, piece)
    }

    fn run(&mut self, run: &FrozenRun) {
        self.0.run(run);
    }

    fn pass(&mut self, decision: &DecisionSeen, state: RunState, evidence: Option<(&str, usize)>) {
        self.0.pass(decision, state, evidence);
    }

    fn screening(&mut self, screening: &ScreeningSeen, evidence: Option<&str>) {
        self.0.screening(screening, evidence);
    }

    fn card_denied(&mut self) {
        self.0.card_denied();
    }

    fn progress(&mut self, counts: &Counts) {
        self.1.now_and_then(|| format!("{} events in {} runs so far", counts.events, counts.runs));
    }
}
