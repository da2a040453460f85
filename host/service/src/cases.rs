//! The table of cases in a bundle's `tests.yaml`.

use std::collections::BTreeMap;

use lockgate_gate::{Reason, Source, TrustTier, Verdict};
use lockgate_yaml::{Fields, Node, Read};

/// Noon on 1 January 2026, UTC, so that a test means the same on any day.
pub const DEFAULT_NOW_MS: u64 = 1_767_268_800_000;
const RUN_KEYS: [&str; 6] =
    ["trust_tier", "autonomous", "confined", "attributes", "workspace", "home"];
const CALL_KEYS: [&str; 4] = ["tool", "arguments", "now_ms", "expect"];
const SOURCES: [&str; 8] =
    ["budget", "capability", "schema", "trust_tier", "policy", "policy_error", "autonomy", "run"];

#[non_exhaustive]
pub struct Case {
    pub name: String,
    pub calls: Vec<Call>,
    pub run: Run,
}

#[derive(Clone, Default)]
#[non_exhaustive]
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
    /// By field of the decision.
    expected: Vec<(&'static str, String)>,
}

/// An error starts with its line.
pub fn read(text: &str) -> Read<Vec<Case>> {
    let root = lockgate_yaml::parse(text.as_bytes())?;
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
        Ok(Self { name, calls, run: shared.clone().changed_by(&fields)? })
    }
}

impl Run {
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
        let time = |node: &Node| {
            let ms = node.scalar()?.as_u64().filter(|ms| *ms < 1 << 44);
            ms.ok_or_else(|| node.error("expected milliseconds since the Unix epoch"))
        };
        Ok(Self {
            line: node.line(),
            tool: fields.require("tool")?.text()?.into(),
            arguments: fields.get("arguments", Node::json)?.unwrap_or_default().to_string(),
            now_ms: fields.get("now_ms", time)?,
            expected: read_expected(fields.require("expect")?)?,
        })
    }
}

fn read_expected(node: &Node) -> Read<Vec<(&'static str, String)>> {
    let verdict = |node: &Node| {
        let word = node.one_of("verdict", &["allow", "deny", "require_approval", "ask"])?;
        Ok::<_, String>((
            "verdict",
            if word == "ask" { "require_approval" } else { word }.to_owned(),
        ))
    };
    if !node.is_map() {
        return Ok(vec![verdict(node)?]);
    }
    let fields = node.fields(&["verdict", "source", "code", "message"])?;
    let mut expected = vec![verdict(fields.require("verdict")?)?];
    expected.extend(
        fields.get("source", |node| Ok(("source", node.one_of("source", &SOURCES)?.into())))?,
    );
    for key in ["code", "message"] {
        expected.extend(fields.get(key, |node| Ok((key, node.text()?.into())))?);
    }
    Ok(expected)
}

impl Call {
    /// How an answer differs from what this call expects.
    pub fn differences(&self, verdict: Verdict, source: Source, reason: &Reason) -> Vec<String> {
        let difference = |(field, expected): &(&str, String)| {
            let found = match *field {
                "verdict" => verdict.to_string(),
                "source" => source.to_string(),
                "code" => reason.code.to_string(),
                _ if reason.message.contains(expected) => return None,
                _ => return Some(format!("expected a message with {expected:?}")),
            };
            (found != *expected).then(|| format!("expected {field} {expected}, found {found}"))
        };
        self.expected.iter().filter_map(difference).collect()
    }
}
