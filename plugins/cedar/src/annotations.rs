//! What a policy's annotations add to Cedar's two answers.

use cedar_policy::{Effect, EntityUid, Policy};
use lockgate_policy::{Fallback, Reviewer};

/// All that a `permit` may have. Ignoring a misspelt `@ask` would turn an ask into an allow.
const KNOWN: [&str; 12] = [
    "ask",
    "id",
    "reason",
    "reviewer",
    "approvers",
    "fallback",
    "remember",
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
    pub message: String,
    pub reviewer: Reviewer,
    pub approvers: u32,
    pub fallback: Fallback,
    pub remember: Option<String>,
}

impl Notes {
    pub fn read(policy: &Policy, place: usize) -> Result<Self, String> {
        let (ask, note) = (policy.annotation("ask"), |name| policy.annotation(name));
        let unknown = policy.annotations().find(|(name, _)| !KNOWN.contains(name));
        if let Some((name, _)) = unknown.filter(|_| policy.effect() == Effect::Permit) {
            return Err(format!(
                "`@{name}` means nothing here; did you mean `@ask`? `@doc` is for remarks"
            ));
        }
        // A `forbid` that can never match would go unnoticed.
        let is_foreign = |uid: &EntityUid| match uid.type_name().to_string().as_str() {
            "Action" | "Tool" => false,
            kind => kind != "Agent" || uid.id().unescaped() != "agent",
        };
        if let Some(uid) = policy.entity_literals().into_iter().find(is_foreign) {
            return Err(format!(
                "no request has `{uid}`: there are only `Agent::\"agent\"`, `Action` and `Tool`"
            ));
        }
        if ask.is_some() && policy.effect() == Effect::Forbid {
            return Err("`@ask` belongs on a `permit`, since a denial is final".into());
        }
        if ask.is_none() && ["reviewer", "approvers", "fallback"].map(note) != [None; 3] {
            return Err("`@reviewer`, `@approvers` and `@fallback` need an `@ask`".into());
        }
        let name = note("id").map_or_else(|| format!("policy{place}"), Into::into);
        let message = note("reason").or(ask).filter(|message| !message.is_empty());
        Ok(Self {
            asks: ask.is_some(),
            code: code(&name).leak(),
            message: message
                .map_or_else(|| format!("the Cedar policy `{name}` applies"), Into::into),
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
        })
    }
}

fn remembered_rule(policy: &Policy) -> Result<Option<String>, String> {
    let rule = policy.annotation("remember").filter(|_| policy.effect() == Effect::Permit);
    let Some(rule) = rule else { return Ok(None) };
    if policy.annotation("ask").is_none() {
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
