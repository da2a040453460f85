//! The table of cases in a bundle's `tests.yaml`.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::DateTime, tz::TimeZoneDatabase};
use lockgate_api::NewRun;
use lockgate_gate::{
    Answer, Digest, ModuleVerdict, Name, Reason, Reviewer, Source, TrustTier, Verdict,
    json::UniqueMap,
};
use lockgate_yaml::{Fields, Node, Read};

/// Noon on 1 January 2026, UTC, so that a test means the same on any day.
pub const DEFAULT_NOW_MS: u64 = 1_767_268_800_000;
const NOW_MS_LIMIT: u64 = 1 << 44;
const RUN_KEYS: [&str; 6] =
    ["trust_tier", "autonomous", "confined", "attributes", "workspace", "home"];
const CALL_KEYS: [&str; 6] = ["tool", "arguments", "now", "now_ms", "expect", "approve"];
const SOURCES: [&str; 8] =
    ["budget", "capability", "schema", "trust_tier", "policy", "policy_error", "autonomy", "run"];

pub struct Case {
    pub line: usize,
    pub name: String,
    pub calls: Vec<Call>,
    pub run: Run,
}

#[derive(Clone, Default)]
pub struct Run {
    pub tier: Option<TrustTier>,
    pub autonomous: Option<bool>,
    pub confined: bool,
    pub attributes: BTreeMap<String, String>,
    pub workspace: Option<String>,
    pub home: Option<String>,
}

pub struct Call {
    pub line: usize,
    pub tool: String,
    pub arguments: String,
    pub now_ms: Option<u64>,
    /// Its card is approved, so that it runs and adds to its counters.
    pub approve: bool,
    /// Each field of the decision that the call expects, with its value.
    expected: Vec<(&'static str, String)>,
}

pub fn read(text: &str) -> Read<Vec<Case>> {
    let root = lockgate_yaml::parse(text)?;
    let fields = root.fields(&[&["tools", "cases"], &RUN_KEYS[..]].concat())?;
    let shared = Run::default().changed_by(&fields)?;
    fields.require("cases")?.each(|node| Case::read(node, &shared))
}

impl Case {
    fn read(node: &Node, shared: &Run) -> Read<Self> {
        let fields = node.fields(&[&["name", "calls"], &RUN_KEYS[..], &CALL_KEYS].concat())?;
        let calls = match (fields.node("calls"), CALL_KEYS.iter().find_map(|key| fields.node(key)))
        {
            (Some(_), Some(stray)) => {
                return Err(stray.error("with `calls`, this belongs in one of them"));
            }
            (Some(calls), None) => {
                calls.each(|node| Call::read(node, &node.fields(&CALL_KEYS)?))?
            }
            (None, _) => vec![Call::read(node, &fields)?],
        };
        let name = fields
            .get("name", Node::text)?
            .map_or_else(|| format!("line {}", node.line()), Into::into);
        Ok(Self { line: node.line(), name, calls, run: shared.clone().changed_by(&fields)? })
    }
}

impl Run {
    /// The request that creates this run. `tools` is a JSON array.
    pub(super) fn request(&self, bundle: Digest, tools: &str) -> lockgate_api::Result<NewRun> {
        let (mut new, run) = (NewRun::new(&bundle.to_string(), tools)?, self.clone());
        new.trust_tier = run.tier;
        new.autonomous = run.autonomous;
        new.confined = run.confined;
        new.workspace = run.workspace;
        new.home = run.home;
        new.attributes = Some(UniqueMap(run.attributes));
        Ok(new)
    }

    fn changed_by(mut self, fields: &Fields<'_>) -> Read<Self> {
        for (key, node) in fields.iter() {
            match key {
                "trust_tier" => {
                    let is_read_only =
                        node.one_of("trust_tier", &["standard", "read_only"])? == "read_only";
                    self.tier = is_read_only.then_some(TrustTier::ReadOnly);
                }
                "autonomous" => self.autonomous = Some(node.boolean()?),
                "confined" => self.confined = node.boolean()?,
                "workspace" => self.workspace = Some(node.text()?.into()),
                "home" => self.home = Some(node.text()?.into()),
                "attributes" => {
                    for (name, value) in node.entries()? {
                        self.attributes.insert(name.text()?.into(), value.text()?.into());
                    }
                }
                _ => {}
            }
        }
        Ok(self)
    }
}

impl Call {
    fn read(node: &Node, fields: &Fields<'_>) -> Read<Self> {
        if let Some((_, second)) = fields.node("now").zip(fields.node("now_ms")) {
            return Err(second.error("give `now` or `now_ms`, and not both"));
        }
        let milliseconds = |node: &Node| {
            let ms = node.scalar()?.as_u64().filter(|ms| *ms < NOW_MS_LIMIT);
            ms.ok_or_else(|| {
                node.error(
                    "expected milliseconds since the Unix epoch; `now` takes a date and a time",
                )
            })
        };
        let call = Self {
            line: node.line(),
            tool: fields.require("tool")?.text()?.into(),
            arguments: fields.get("arguments", Node::json)?.unwrap_or_default().to_string(),
            now_ms: fields.get("now", read_time)?.or(fields.get("now_ms", milliseconds)?),
            approve: fields.get("approve", Node::boolean)?.unwrap_or(false),
            expected: read_expected(fields.require("expect")?)?,
        };
        if call.approve && !call.expects("verdict", "require_approval") {
            return Err(node.error("`approve` needs `expect: ask`, since only an ask has a card"));
        }
        Ok(call)
    }

    /// Whether it names the stage that should answer, or that stage's code.
    pub(super) fn expects_from(&self, source: Source, reason: &Reason) -> bool {
        self.expects("source", &source.to_string()) || self.expects("code", reason.code.as_str())
    }

    fn expects(&self, field: &str, value: &str) -> bool {
        self.expected.iter().any(|(own, expected)| *own == field && expected == value)
    }

    /// How an answer differs from what this call expects.
    pub(super) fn differences<'a>(
        &self,
        verdict: Verdict,
        source: Source,
        reason: &Reason,
        answers: impl IntoIterator<Item = &'a Answer>,
    ) -> Vec<String> {
        let asks = answers.into_iter().filter_map(|answer| match &answer.verdict {
            ModuleVerdict::RequireApproval { reviewer, .. } => Some(reviewer_in_words(reviewer)),
            _ => None,
        });
        // If several policies ask, prefer the one with the expected reviewer, then the most people.
        let ask = asks
            .max_by_key(|(reviewer, approvers)| (self.expects("reviewer", reviewer), *approvers));
        let (reviewer, approvers) = ask.unwrap_or(("none".into(), 0));
        let difference = |(field, expected): &(&str, String)| {
            let found = match *field {
                "verdict" => verdict.to_string(),
                "source" => source.to_string(),
                "reviewer" => reviewer.clone(),
                "approvers" => approvers.to_string(),
                "code" => reason.code.to_string(),
                _ if reason.message.contains(expected) => return None,
                _ => return Some(format!("expected a message with {expected:?}")),
            };
            (found != *expected).then(|| format!("expected {field} {expected}, found {found}"))
        };
        self.expected.iter().filter_map(difference).collect()
    }
}

/// A time with an offset, such as `2026-07-01T10:30:00+02:00`, or a local one and its zone.
fn read_time(node: &Node) -> Read<u64> {
    let text = node.text()?.trim();
    let in_zone = || {
        let (local, zone) = text.trim_end_matches(']').rsplit_once([' ', '['])?;
        let zone = TimeZoneDatabase::bundled().get(zone).ok()?;
        let timestamp = zone.to_ambiguous_timestamp(local.trim().parse::<DateTime>().ok()?);
        Some(timestamp.unambiguous().map_err(|_| {
            node.error(
                "the clocks change then, so give an offset such as +02:00 in place of the zone",
            )
        }))
    };
    let time = text.parse::<Timestamp>().ok().map(Ok).or_else(in_zone).transpose()?;
    let ms = time.and_then(|time| u64::try_from(time.as_millisecond()).ok());
    ms.filter(|ms| *ms < NOW_MS_LIMIT).ok_or_else(|| {
        node.error(format_args!(
            "expected a time and its zone, such as `2026-07-01 10:30 Europe/Berlin` or \
             `2026-07-01T08:30:00Z`, and found `{text:.64}`"
        ))
    })
}

/// Spells the reviewer as [`reviewer_in_words`] does, so that the two can be compared.
fn read_reviewer(node: &Node) -> Read<String> {
    let group = match node.is_map() {
        true => Some(node.fields(&["group"])?.require("group")?.text()?),
        false => node.text()?.strip_prefix("group:"),
    };
    match group {
        Some(group) => {
            let group: Name = group.trim().parse().map_err(|rule| node.error(rule))?;
            Ok(format!("group:{group}"))
        }
        None => node.one_of("reviewer", &["human", "auto", "{group: NAME}"]).map(Into::into),
    }
}

fn reviewer_in_words(reviewer: &Reviewer) -> (String, u32) {
    match reviewer {
        Reviewer::Auto => ("auto".into(), 1),
        Reviewer::Human { group: None, approvers } => ("human".into(), *approvers),
        Reviewer::Human { group: Some(group), approvers } => (format!("group:{group}"), *approvers),
    }
}

fn read_expected(node: &Node) -> Read<Vec<(&'static str, String)>> {
    let verdict = |node: &Node| {
        let word = node.one_of("verdict", &["allow", "deny", "require_approval", "ask"])?;
        Read::Ok(("verdict", if word == "ask" { "require_approval" } else { word }.to_owned()))
    };
    if !node.is_map() {
        return Ok(vec![verdict(node)?]);
    }
    let fields = node.fields(&["verdict", "source", "code", "message", "reviewer", "approvers"])?;
    let mut expected = vec![verdict(fields.require("verdict")?)?];
    expected.extend(
        fields.get("source", |node| Ok(("source", node.one_of("source", &SOURCES)?.into())))?,
    );
    for key in ["code", "message"] {
        expected.extend(fields.get(key, |node| Ok((key, node.text()?.into())))?);
    }
    expected.extend(fields.get("reviewer", |node| Ok(("reviewer", read_reviewer(node)?)))?);
    let count = |node: &Node| {
        let count =
            node.scalar()?.as_u64().ok_or_else(|| node.error("expected a number of people"))?;
        Ok(("approvers", count.to_string()))
    };
    expected.extend(fields.get("approvers", count)?);
    Ok(expected)
}
