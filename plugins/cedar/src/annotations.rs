//! What a policy's annotations add to Cedar's two answers.

use cedar_policy_core::ast::{Effect, Template};
use lockgate_policy::{Fallback, Reviewer};

/// All that a `permit` may have. Ignoring a misspelt `@ask` would turn an ask into an allow.
const KNOWN: [&str; 14] = [
    "ask",
    "id",
    "reason",
    "reviewer",
    "approvers",
    "fallback",
    "remember",
    "redact",
    "withhold",
    "advice",
    "comment",
    "description",
    "doc",
    "owner",
];

const APPROVERS_MAX: u32 = 16;
const RULE_BYTES_MAX: usize = 300;

pub struct Notes {
    pub asks: bool,
    pub code: &'static str,
    pub message: Option<String>,
    pub reviewer: Reviewer,
    pub approvers: u32,
    pub fallback: Fallback,
    pub remember: Option<String>,
    pub screening: Option<Screening>,
}

/// What a policy that is about results does to one that it holds for.
pub enum Screening {
    /// With the names of selectors.
    Redact(Vec<String>),
    Withhold,
}

impl Notes {
    pub fn read(policy: &Template, id: &str) -> Result<Self, String> {
        let (ask, note) = (find(policy, "ask"), |name| find(policy, name));
        let mut names = policy.annotations().map(|(name, _)| name.as_ref());
        let unknown = names.find(|name: &&str| !KNOWN.contains(name));
        if let Some(name) = unknown.filter(|_| policy.effect() == Effect::Permit) {
            let advice = match lockgate_yaml::nearest(name, KNOWN) {
                Some(meant) => format!("did you mean `@{meant}`?"),
                None => "only `@ask` asks for approval, and".into(),
            };
            return Err(format!("`@{name}` means nothing here; {advice} `@doc` is for remarks"));
        }
        if ask.is_some() && policy.effect() == Effect::Forbid {
            return Err("`@ask` belongs on a `permit`, since a denial is final".into());
        }
        if ask.is_none() && ["reviewer", "approvers", "fallback"].map(note) != [None; 3] {
            return Err("`@reviewer`, `@approvers` and `@fallback` need an `@ask`".into());
        }
        let screening = screening(policy)?;
        let withhold = note("withhold").filter(|_| screening.is_some());
        let message = note("reason").or(ask).or(withhold).filter(|message| !message.is_empty());
        Ok(Self {
            asks: ask.is_some(),
            code: code(id).leak(),
            message: message.map(Into::into),
            reviewer: match note("reviewer") {
                None | Some("human") => Reviewer::AnyApprover,
                Some("auto") => Reviewer::Auto,
                Some(other) => Reviewer::Group(
                    other
                        .strip_prefix("group:")
                        .ok_or("`@reviewer` is human, auto or group:NAME")?
                        .into(),
                ),
            },
            approvers: match note("approvers").map_or(Ok(1), str::parse) {
                Ok(2..) if note("reviewer") == Some("auto") => {
                    return Err("`auto` may answer alone, so it cannot need `@approvers`".into());
                }
                Ok(count @ 1..=APPROVERS_MAX) => count,
                _ => return Err(format!("`@approvers` is a number from 1 to {APPROVERS_MAX}")),
            },
            fallback: match note("fallback") {
                None | Some("deny") => Fallback::Deny,
                Some("allow") => Fallback::Allow,
                Some(_) => return Err("`@fallback` is deny or allow".into()),
            },
            remember: remembered_rule(policy)?,
            screening,
        })
    }
}

pub fn find<'a>(policy: &'a Template, name: &str) -> Option<&'a str> {
    let found = policy.annotations().find(|(key, _)| key.as_ref() == name);
    found.map(|(_, annotation)| annotation.val.as_str())
}

/// A `forbid` may have any annotation, and denies the call whatever that says.
fn screening(policy: &Template) -> Result<Option<Screening>, String> {
    let note = |name| find(policy, name).filter(|_| policy.effect() == Effect::Permit);
    match ["redact", "withhold", "ask"].map(note) {
        [None, None, _] => Ok(None),
        [None, Some(_), None] => Ok(Some(Screening::Withhold)),
        [Some(names), None, None] => {
            let names: Vec<String> = names.split(',').map(|name| name.trim().into()).collect();
            if names.iter().any(String::is_empty) {
                return Err(r#"`@redact` names selectors, as in `@redact("cards, tokens")`"#.into());
            }
            Ok(Some(Screening::Redact(names)))
        }
        _ => Err("a policy may have only one of `@ask`, `@redact` and `@withhold`".into()),
    }
}

fn remembered_rule(policy: &Template) -> Result<Option<String>, String> {
    let rule = find(policy, "remember").filter(|_| policy.effect() == Effect::Permit);
    let Some(rule) = rule else { return Ok(None) };
    if find(policy, "ask").is_none() {
        return Err("`@remember` needs an `@ask`".into());
    }
    if rule.trim().is_empty() || rule.len() > RULE_BYTES_MAX || rule.contains(char::is_control) {
        return Err(format!("`@remember` is one line of 1 to {RULE_BYTES_MAX} bytes"));
    }
    Ok(Some(rule.into()))
}

/// An `@id` can be any text, and a reason code cannot.
fn code(id: &str) -> String {
    let letter = |c: char| {
        if c.is_ascii_alphanumeric() || ".-".contains(c) { c.to_ascii_lowercase() } else { '_' }
    };
    let code: String = id.chars().map(letter).take(64).collect();
    if code.is_empty() { "unnamed".into() } else { code }
}
