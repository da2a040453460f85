//! The table of cases in a bundle's `tests.yaml`.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::DateTime, tz::TimeZoneDatabase};
use lockgate_api::{Error, NewRun};
use lockgate_gate::{
    Answer, Digest, ModuleVerdict, Name, Provenance, Reason, Reviewer, Source, TrustTier, Verdict,
    json::UniqueMap,
};
use lockgate_yaml::{Fields, Node, Read};
use serde_json::{Value, json};

use super::{
    results::ExpectedResult,
    tables::{ReadFile, TableReader},
};
use crate::{
    Declarations,
    simulation::{GivenTables, ToolOutput},
};

/// Noon on 1 January 2026, UTC, so that a test means the same on any day.
pub const DEFAULT_NOW_MS: u64 = 1_767_268_800_000;
const NOW_MS_LIMIT: u64 = 1 << 44;
const RUN_KEYS: [&str; 6] =
    ["trust_tier", "autonomous", "confined", "attributes", "workspace", "home"];
const CALL_KEYS: [&str; 9] = [
    "tool",
    "arguments",
    "now",
    "now_ms",
    "expect",
    "approve",
    "result",
    "failed",
    "expect_result",
];
/// These can stand in a case, and in one of its calls.
const SETUP_KEYS: [&str; 2] = ["intent", "tables"];
const ORIGINS: [&str; 4] = ["intent", "trusted", "untrusted", "nowhere"];
const EXPECT_KEYS: [&str; 7] =
    ["verdict", "source", "code", "message", "reviewer", "approvers", "origins"];
const SOURCES: [&str; 8] =
    ["budget", "capability", "schema", "trust_tier", "policy", "policy_error", "autonomy", "run"];

pub struct Case {
    pub line: usize,
    pub name: String,
    pub calls: Vec<Call>,
    pub run: Run,
    /// What holds before the first call, with the tables from the top of the file.
    pub setup: Setup,
}

/// What happens before a case, or between two of its calls.
#[derive(Default)]
pub struct Setup {
    /// What the user says.
    pub intent: Vec<String>,
    /// The tables that are replaced.
    pub tables: GivenTables,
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
    /// Each value whose origin its policies should be told, with that origin.
    origins: Vec<(String, &'static str)>,
    pub setup: Setup,
    pub output: Option<ToolOutput>,
    pub(super) expected_result: ExpectedResult,
}

pub fn read(text: &str, read_file: ReadFile<'_>) -> Read<Vec<Case>> {
    let root = lockgate_yaml::parse(text)?;
    let keys = [&["tools", "declarations", "tables", "cases"], &RUN_KEYS[..]].concat();
    let (fields, mut reader) = (root.fields(&keys)?, TableReader::new(read_file));
    let (run, tables) = (Run::default().changed_by(&fields)?, reader.read(fields.node("tables"))?);
    fields.require("cases")?.each(|node| Case::read(node, &run, &tables, &mut reader))
}

/// The declarations that the text of the tests' `file` gives, or names.
pub fn declarations(
    file: &str,
    text: &str,
    read_file: ReadFile<'_>,
) -> lockgate_api::Result<Declarations> {
    let located = |lockgate_yaml::Error { line, problem }| {
        Error::Invalid(format!("{file}:{line}: {problem}").into())
    };
    let root = lockgate_yaml::parse(text).map_err(located)?;
    let mut entries = root.entries().map_err(located)?.iter();
    match entries.find(|(key, _)| key.text() == Ok("declarations")) {
        None => Ok(Declarations::default()),
        Some((_, node)) if node.is_map() => Declarations::read(file, node),
        Some((_, node)) => {
            let name = node.text().map_err(located)?;
            Declarations::parse(name, &read_file(name).map_err(|why| located(node.error(why)))?)
        }
    }
}

impl Case {
    fn read(node: &Node, run: &Run, tables: &GivenTables, reader: &mut TableReader) -> Read<Self> {
        let keys = [&["name", "calls"], &RUN_KEYS[..], &CALL_KEYS, &SETUP_KEYS].concat();
        let fields = node.fields(&keys)?;
        let calls = match (fields.node("calls"), CALL_KEYS.iter().find_map(|key| fields.node(key)))
        {
            (Some(_), Some(stray)) => {
                return Err(stray.error("with `calls`, this belongs in one of them"));
            }
            (Some(calls), None) => calls.each(|node| {
                let fields = node.fields(&[&CALL_KEYS[..], &SETUP_KEYS].concat())?;
                Call::read(node, &fields, Setup::read(&fields, reader)?)
            })?,
            (None, _) => vec![Call::read(node, &fields, Setup::default())?],
        };
        let name = fields
            .get("name", Node::text)?
            .map_or_else(|| format!("line {}", node.line()), Into::into);
        let (own, mut tables) = (Setup::read(&fields, reader)?, tables.clone());
        tables.replace(&own.tables);
        let (run, setup) = (run.clone().changed_by(&fields)?, Setup { tables, ..own });
        Ok(Self { line: node.line(), name, calls, run, setup })
    }

    /// Each table that the case gives at any point.
    pub fn tables(&self) -> impl Iterator<Item = &GivenTables> {
        [&self.setup]
            .into_iter()
            .chain(self.calls.iter().map(|call| &call.setup))
            .map(|setup| &setup.tables)
    }
}

impl Setup {
    fn read(fields: &Fields<'_>, reader: &mut TableReader) -> Read<Self> {
        Ok(Self {
            intent: fields.get("intent", Node::texts)?.unwrap_or_default(),
            tables: reader.read(fields.node("tables"))?,
        })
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
    fn read(node: &Node, fields: &Fields<'_>, setup: Setup) -> Read<Self> {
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
            origins: read_origins(fields.require("expect")?)?,
            setup,
            output: read_output(fields)?,
            expected_result: fields.get("expect_result", ExpectedResult::read)?.unwrap_or_default(),
        };
        if call.approve && !call.expects("verdict", "require_approval") {
            return Err(node.error("`approve` needs `expect: ask`, since only an ask has a card"));
        }
        if let Some(stray) = fields.node("expect_result").filter(|_| call.output.is_none()) {
            return Err(stray.error("`expect_result` needs a `result`"));
        }
        if call.output.is_some() && !call.approve && !call.expects("verdict", "allow") {
            return Err(node.error(
                "only a call that runs has a result: it needs `expect: allow`, or `approve: true`",
            ));
        }
        Ok(call)
    }

    /// Whether it names the stage that should answer, or that stage's code.
    pub(super) fn expects_from(&self, source: Source, reason: &Reason) -> bool {
        self.expects("source", &source.to_string()) || self.expects("code", reason.code.as_str())
    }

    pub(super) fn expects(&self, field: &str, value: &str) -> bool {
        self.expected.iter().any(|(own, expected)| *own == field && expected == value)
    }

    /// How an answer differs from what this call expects.
    pub(super) fn differences(
        &self,
        verdict: Verdict,
        source: Source,
        reason: &Reason,
        answers: &[Answer],
    ) -> Vec<String> {
        let asks = answers.iter().filter_map(|answer| match &answer.verdict {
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
        let told = Provenance::all_in(answers);
        let other_origin = |(value, expected): &(String, &str)| {
            let told = told.iter().find(|told| told.value == *value);
            match told {
                Some(told) if json!(told.origin) == *expected => None,
                Some(told) => {
                    Some(format!("expected origin {expected}, but {value:?} {}", told.summary))
                }
                None => Some(format!("no policy asked where {value:?} came from")),
            }
        };
        let origins = self.origins.iter().filter_map(other_origin);
        self.expected.iter().filter_map(difference).chain(origins).collect()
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

fn read_output(fields: &Fields<'_>) -> Read<Option<ToolOutput>> {
    let failed = fields.get("failed", Node::boolean)?.unwrap_or(false);
    let text = fields.get("result", Node::json)?.map(|result| match result {
        Value::String(text) => text,
        json => json.to_string(),
    });
    Ok(text.or(failed.then(String::new)).map(|text| ToolOutput { text, failed }))
}

fn read_origins(expect: &Node) -> Read<Vec<(String, &'static str)>> {
    if !expect.is_map() {
        return Ok(Vec::new());
    }
    let origins = expect.fields(&EXPECT_KEYS)?.get("origins", Node::entries)?.unwrap_or_default();
    let origin = |(value, origin): &(Node, Node)| {
        Ok((value.text()?.to_owned(), origin.one_of("origin", &ORIGINS)?))
    };
    origins.iter().map(origin).collect()
}

fn read_expected(node: &Node) -> Read<Vec<(&'static str, String)>> {
    let verdict = |node: &Node| {
        let word = node.one_of("verdict", &["allow", "deny", "require_approval", "ask"])?;
        Read::Ok(("verdict", if word == "ask" { "require_approval" } else { word }.to_owned()))
    };
    if !node.is_map() {
        return Ok(vec![verdict(node)?]);
    }
    let fields = node.fields(&EXPECT_KEYS)?;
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
