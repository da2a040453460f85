//! Checks an archive in a single reading. It keeps a few hashes for each run and each call, and no event.

mod events;
mod evidence;
mod executions;
mod lines;
mod log;
mod policies;
mod results;
mod run;

use std::io::BufRead;

use lockgate_gate::{Digest, FrozenRun, RunId, RunState};
use serde::Serialize;

pub use self::{
    events::{DecisionSeen, ModuleSeen, ScreeningSeen},
    policies::BundleSeen,
};
use self::{lines::Lines, log::Log, policies::Contents, run::RunCheck};
use crate::{ARCHIVE_FORMAT, Checkpoint, Header, VerifierKey, note};

/// What the auditor requires of an archive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Demands {
    /// With `None`, no signature is checked, and so nothing is proved.
    pub keys: Option<Vec<VerifierKey>>,
    /// If there are any, every bundle that a run froze must be among them.
    pub policies: Vec<Digest>,
    /// The log must have grown from this.
    pub since: Option<Checkpoint>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verified {
    #[serde(flatten)]
    pub header: Header,
    pub checkpoint: Checkpoint,
    /// The signed checkpoint, to keep for the next audit.
    pub note: String,
    /// Entries of the log that are there only as hashes.
    pub hidden_entries: u64,
    /// The time of the last entry that is shown. The archive says nothing of any later time.
    pub last_entry_at_ms: u64,
    pub audit_entries: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub bundles: Vec<BundleSeen>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Counts {
    pub runs: u64,
    pub events: u64,
    pub calls: u64,
    pub calls_with_evidence: u64,
    pub decisions: u64,
    pub results: u64,
}

#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("line {line}: {}{problem}", self.location())]
#[non_exhaustive]
pub struct Failure {
    pub line: u64,
    pub run: Option<RunId>,
    /// The `seq` of the event that was expected next.
    pub seq: Option<u64>,
    pub problem: String,
    /// The file could not be read, is no archive of a known format, or is past a limit.
    pub is_unreadable: bool,
}

/// Is told what has been checked so far. The seal comes last, so nothing is proved until the end.
#[expect(unused_variables, reason = "by default each is ignored")]
pub trait Observer {
    /// A piece of a blob or a manifest. An error stops the reading, as a limit does.
    fn bytes(&mut self, digest: Digest, piece: &[u8]) -> Result<(), String> {
        Ok(())
    }

    fn run(&mut self, run: &FrozenRun) {}

    /// Reports one evaluation by the gate. `state` is the run's state before it. `evidence` is the
    /// call's evidence, with the position of this evaluation in it.
    fn pass(&mut self, decision: &DecisionSeen, state: RunState, evidence: Option<(&str, usize)>) {}

    /// Reports one screening of a result, with its evidence.
    fn screening(&mut self, screening: &ScreeningSeen, evidence: Option<&str>) {}

    /// A denial that a person, a timeout or the run's end gave, with no evaluation by the gate.
    fn card_denied(&mut self) {}

    fn progress(&mut self, counts: &Counts) {}
}

impl Observer for () {}

enum Flaw {
    Wrong(String),
    Unreadable(String),
}

type Checked<T = ()> = Result<T, Flaw>;

macro_rules! require {
    ($holds:expr, $($problem:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::verify::Flaw::Wrong(format!($($problem)+)));
        }
    };
}
use require;

fn wrong(problem: impl ToString) -> Flaw {
    Flaw::Wrong(problem.to_string())
}

fn check_limit(count: usize, limit: usize, what: &str) -> Checked {
    if count > limit {
        Err(Flaw::Unreadable(format!("past the limit of {limit} {what}")))
    } else {
        Ok(())
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(what: &str, payload: &'a str) -> Checked<T> {
    serde_json::from_str(payload)
        .map_err(|error| wrong(format_args!("the {what} is malformed: {:.200}", error.to_string())))
}

impl Failure {
    fn location(&self) -> String {
        let seq = self.seq.map(|seq| format!(", event {seq}")).unwrap_or_default();
        self.run.as_ref().map(|run| format!("{run}{seq}: ")).unwrap_or_default()
    }
}

pub fn verify(
    archive: impl BufRead,
    demands: &Demands,
    observer: &mut dyn Observer,
) -> Result<Verified, Failure> {
    let (mut lines, mut run) = (Lines::new(archive), None);
    check(&mut lines, &mut run, demands, observer).map_err(|flaw| {
        let (run, seq) = run.map(|run| run.position()).unzip();
        let is_unreadable = matches!(flaw, Flaw::Unreadable(_));
        let (Flaw::Wrong(problem) | Flaw::Unreadable(problem)) = flaw;
        Failure { line: lines.number(), run, seq, problem, is_unreadable }
    })
}

fn check(
    lines: &mut Lines<impl BufRead>,
    run: &mut Option<RunCheck>,
    demands: &Demands,
    observer: &mut dyn Observer,
) -> Checked<Verified> {
    let (header, note, checkpoint) = read_header(lines, demands)?;
    let mut log = Log::read(lines, &header, &checkpoint, demands.since.as_ref())?;
    let audit_entries = log.read_audit_log(lines, header.audit_log)?;
    let (mut contents, mut counts) = (Contents::default(), Counts::default());
    loop {
        let (kind, payload) = lines.current();
        if !matches!(kind, "event" | "evidence") {
            run.as_ref().map_or(Ok(()), RunCheck::finish)?;
            *run = None;
        }
        require!(kind == "blob" || !contents.is_within_a_blob(), "a blob is cut short");
        match (kind, run.as_mut()) {
            ("event", Some(run)) => run.event(payload, &mut counts, observer)?,
            ("evidence", Some(run)) if header.evidence => run.evidence(payload)?,
            ("blob", _) => contents.blob(payload, observer)?,
            ("bundle", _) => contents.bundle(payload, observer)?,
            ("signatures", _) => contents.signatures(payload)?,
            ("run", _) => {
                let started = run.insert(RunCheck::new(payload)?);
                started.validate(&mut log, &mut contents, &demands.policies)?;
                observer.run(&started.frozen);
                counts.runs += 1;
            }
            ("seal", _) => break,
            _ => {
                return Err(wrong(format_args!(
                    "a line of the kind `{kind:.40}` cannot come here"
                )));
            }
        }
        observer.progress(&counts);
        require!(lines.advance()?, "the archive is cut short: it has no seal");
    }
    log.check_all_runs_came()?;
    require!(
        demands.policies.is_empty() || counts.runs > 0,
        "there is no run to hold the policy against"
    );
    // Otherwise a key that was retired for leaking could seal anything under today's checkpoint.
    let signed_it =
        |key: &&VerifierKey| Checkpoint::open(&note, Some(std::slice::from_ref(key))).is_ok();
    let keys = demands
        .keys
        .as_ref()
        .map(|keys| keys.iter().filter(signed_it).cloned().collect::<Vec<_>>());
    let seal = note::open(&parse::<String>("seal", lines.current().1)?, keys.as_deref());
    let seal = seal.map_err(|problem| {
        wrong(format_args!("the seal, which must be by the checkpoint's key, {problem}"))
    })?;
    require!(
        seal == lines.seal_text().as_bytes(),
        "the archive has been changed since it was sealed"
    );
    require!(!lines.advance()?, "something follows the seal");
    Ok(Verified {
        header,
        checkpoint,
        note,
        hidden_entries: log.hidden_entries,
        last_entry_at_ms: log.last_entry_at_ms,
        audit_entries,
        counts,
        bundles: contents.into_bundles(),
    })
}

fn read_header(
    lines: &mut Lines<impl BufRead>,
    demands: &Demands,
) -> Checked<(Header, String, Checkpoint)> {
    #[derive(serde::Deserialize)]
    struct Format {
        format: u32,
    }
    lines.start()?;
    let Format { format } = parse("header", lines.current().1)?;
    if format != ARCHIVE_FORMAT {
        return Err(Flaw::Unreadable(format!(
            "the archive has format {format}, and this Lockgate reads {ARCHIVE_FORMAT}"
        )));
    }
    let header: Header = parse("header", lines.current().1)?;
    require!(lines.advance()? && lines.current().0 == "checkpoint", "the checkpoint is missing");
    let note: String = parse("checkpoint", lines.current().1)?;
    let checkpoint = Checkpoint::open(&note, demands.keys.as_deref())
        .map_err(|problem| wrong(format_args!("the checkpoint {problem}")))?;
    require!(
        checkpoint.origin.rsplit('/').next() == Some(header.tenant.as_str()),
        "the checkpoint is another tenant's"
    );
    Ok((header, note, checkpoint))
}
