//! What `verify` and `replay` found, as text, JSON or HTML.

use std::time::{Duration, Instant};

use lockgate_gate::Digest;
use lockgate_ledger::{
    Checkpoint, Scope,
    verify::{Demands, Failure, Verified},
};
use lockgate_runtime::audit::{Finding, Replayed};
use serde::Serialize;

use crate::{terminal, time};

const FINDINGS_PRINTED: usize = 10;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}\
h1{border-left:.4rem solid #b00020;padding-left:.8rem;font-size:1.4rem}h1.good{border-color:#1b7f3b}\
th{text-align:left;vertical-align:top;padding-right:1.5rem;white-space:nowrap}td,li,pre,h1{overflow-wrap:anywhere}pre{white-space:pre-wrap}";

#[derive(Serialize)]
pub struct Report {
    file: String,
    pub outcome: Outcome,
    /// What is wrong with the archive, if anything, and where.
    problem: Option<String>,
    failure: Option<Failure>,
    /// The keys that it was held against.
    keys: Vec<String>,
    policies: Vec<Digest>,
    since: Option<Checkpoint>,
    archive: Option<Verified>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<Replayed>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Verified,
    Failed,
    Matched,
    Mismatch,
    Incomplete,
}

pub struct Progress(Instant);

impl Progress {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn now_and_then(&mut self, text: impl FnOnce() -> String) {
        if self.0.elapsed() >= PROGRESS_INTERVAL {
            self.0 = Instant::now();
            terminal::report("progress", text());
        }
    }
}

impl Report {
    pub fn new(
        file: String,
        demands: Demands,
        verified: Result<Verified, Failure>,
        problem: Option<String>,
    ) -> Self {
        let failure = verified.as_ref().err().cloned();
        let problem = failure.as_ref().map(ToString::to_string).or(problem);
        Self {
            file,
            outcome: if problem.is_some() { Outcome::Failed } else { Outcome::Verified },
            archive: verified.ok().filter(|_| problem.is_none()),
            problem,
            failure,
            keys: demands.keys.iter().flatten().map(ToString::to_string).collect(),
            policies: demands.policies,
            since: demands.since,
            replay: None,
        }
    }

    pub fn with_replay(self, replay: Replayed) -> Self {
        let outcome = match (self.outcome, replay.mismatched, replay.not_repeatable) {
            (Outcome::Failed, ..) => return self,
            (_, 0, 0) => Outcome::Matched,
            (_, 0, _) => Outcome::Incomplete,
            _ => Outcome::Mismatch,
        };
        Self { outcome, replay: Some(replay), ..self }
    }

    pub fn headline(&self) -> String {
        let Replayed { matched, mismatched, not_repeatable, results, .. } =
            self.replay.as_ref().cloned().unwrap_or_default();
        let (file, all) = (&self.file, matched + mismatched + not_repeatable);
        let all = match results {
            0 => format!("{all} decisions"),
            _ => format!("{} decisions and {results} results", all - results),
        };
        match self.outcome {
            Outcome::Verified
                if self.archive.as_ref().is_some_and(|archive| archive.hidden_entries > 0) =>
            {
                format!(
                    "{file} is verified as far as it goes: the log is shown in part, so the run may have more events"
                )
            }
            Outcome::Verified
                if self.archive.as_ref().is_some_and(|archive| {
                    matches!(archive.header.scope, Scope::Range { from_ms: 1.., .. })
                }) =>
            {
                format!(
                    "{file} is verified as far as it goes: it lacks what older runs did in its time, so export that again"
                )
            }
            Outcome::Verified => format!("{file} is verified"),
            Outcome::Failed => {
                format!("{file} does not verify: {}", self.problem.as_deref().unwrap_or_default())
            }
            Outcome::Matched => format!("{file}: all {all} match"),
            Outcome::Mismatch => format!("{file}: {mismatched} of {all} do not match"),
            Outcome::Incomplete => format!(
                "{file}: the replay is incomplete: {not_repeatable} of {all} cannot be repeated"
            ),
        }
    }

    /// A bad outcome's headline is left for the error that follows.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.is_good().then(|| self.headline()).into_iter().collect();
        lines.extend(self.rows().iter().map(|(label, value)| format!("  {label:<10} {value}")));
        for (title, count, findings) in self.lists() {
            lines.push(format!("{title}:"));
            lines.extend(
                findings
                    .iter()
                    .take(FINDINGS_PRINTED)
                    .map(|finding| format!("  {}", shown(finding))),
            );
            lines.extend(
                count
                    .checked_sub(FINDINGS_PRINTED as u64 + 1)
                    .map(|more| format!("  and {} more, which --json and --html list", more + 1)),
            );
        }
        lines
    }

    pub fn html(&self) -> String {
        let (headline, class) =
            (escaped(&self.headline()), if self.is_good() { "good" } else { "bad" });
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{headline}</title>\n<style>{STYLE}</style>\n<h1 class=\"{class}\">{headline}</h1>\n<table>\n"
        );
        let keys = self.keys.iter().map(|key| ("key", key.clone()));
        for (label, value) in self
            .rows()
            .into_iter()
            .chain(keys)
            .chain([("checked by", format!("Lockgate {}", env!("CARGO_PKG_VERSION")))])
        {
            page +=
                &format!("<tr><th scope=\"row\">{label}</th><td>{}</td></tr>\n", escaped(&value));
        }
        page += "</table>\n";
        for (title, count, findings) in self.lists() {
            page += &format!("<h2>{title}: {} of {count} listed</h2>\n<ol>\n", findings.len());
            page.extend(
                findings.iter().map(|finding| format!("<li>{}</li>\n", escaped(&shown(finding)))),
            );
            page += "</ol>\n";
        }
        if let Some(archive) = &self.archive {
            let note: Vec<_> = archive.note.lines().map(escaped).collect();
            page += &format!(
                "<h2>The checkpoint, to keep for the next audit</h2>\n<pre>{}</pre>\n",
                note.join("\n")
            );
        }
        page + "</html>\n"
    }

    fn is_good(&self) -> bool {
        matches!(self.outcome, Outcome::Verified | Outcome::Matched)
    }

    fn rows(&self) -> Vec<(&'static str, String)> {
        let Some(Verified {
            header,
            checkpoint,
            hidden_entries,
            last_entry_at_ms,
            audit_entries,
            counts,
            bundles,
            ..
        }) = &self.archive
        else {
            return Vec::new();
        };
        let scope = match &header.scope {
            Scope::Run { id } => id.to_string(),
            Scope::Period { from_ms, to_ms } => {
                let [from, to] = [*from_ms, *to_ms].map(time::shown);
                format!("every run with an event from {from} to {to}")
            }
            Scope::Range { from_ms, to_ms } => {
                format!(
                    "the runs created from {} to {}",
                    time::shown(*from_ms),
                    time::shown(*to_ms)
                )
            }
            _ => "every run".into(),
        };
        let seen = if *hidden_entries == 0 {
            "all shown".into()
        } else {
            format!("{hidden_entries} of them only as hashes")
        };
        let signed = if self.keys.is_empty() {
            "signatures NOT checked: no --key"
        } else {
            "signed by the key given"
        };
        let results = match counts.results {
            0 => String::new(),
            count => format!(", {count} results"),
        };
        let mut rows = vec![
            ("scope", format!("{scope} of tenant `{}`", header.tenant)),
            (
                "log",
                format!(
                    "{} entries up to {}, {seen}; {signed}",
                    checkpoint.size,
                    time::shown(*last_entry_at_ms)
                ),
            ),
            (
                "ledger",
                format!(
                    "{} runs, {} events, {} decisions{results}; {audit_entries} audit entries",
                    counts.runs, counts.events, counts.decisions
                ),
            ),
            ("evidence", format!("for {} of {} calls", counts.calls_with_evidence, counts.calls)),
        ];
        for bundle in bundles {
            let signers: String = bundle
                .signatures
                .iter()
                .filter_map(|text| Some(format!(", signed by {}", text.split_once(' ')?.0)))
                .collect();
            let given =
                if self.policies.contains(&bundle.digest) { ", the policy given" } else { "" };
            rows.push((
                "bundle",
                format!(
                    "{}  {}, in {} runs{signers}{given}",
                    bundle.digest, bundle.name, bundle.runs
                ),
            ));
        }
        let unused =
            self.policies.iter().filter(|given| bundles.iter().all(|seen| seen.digest != **given));
        rows.extend(unused.map(|digest| {
            ("unused", format!("{digest}  was given, and is no bundle of this archive"))
        }));
        rows.extend(self.since.as_ref().map(|since| {
            ("history", format!("the log has only grown since it had {} entries", since.size))
        }));
        rows.extend(self.replay.as_ref().map(|Replayed { matched, mismatched, not_repeatable, card_denials, .. }| {
            ("replay", format!("{matched} match, {mismatched} do not, {not_repeatable} cannot be repeated; {card_denials} denials of cards are inputs"))
        }));
        rows
    }

    fn lists(&self) -> impl Iterator<Item = (&'static str, u64, &[Finding])> {
        let lists = self.replay.iter().flat_map(|replay| {
            [
                ("Mismatches", replay.mismatched, &replay.mismatches[..]),
                ("Not repeatable", replay.not_repeatable, &replay.unrepeated[..]),
            ]
        });
        lists.filter(|(_, count, _)| *count > 0)
    }
}

fn shown(Finding { run, seq, tool_call_id, why, .. }: &Finding) -> String {
    format!("{run}, event {seq}, call `{tool_call_id}`: {why}")
}

fn escaped(text: &str) -> String {
    terminal::visible(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
