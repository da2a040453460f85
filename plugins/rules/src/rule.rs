//! One rule: its conditions, and what it answers.

use lockgate_policy::{Approval, Fallback, Reviewer, Verdict};

use crate::{
    conditions::{self, Conditions, Surroundings},
    yaml::{Fields, Node, Read},
};

pub const ANSWER_KEYS: [&str; 7] =
    ["name", "verdict", "reason", "reviewer", "approvers", "fallback", "remember"];
const APPROVERS_MAX: u32 = 16;
const SUBJECT_CHARACTERS_MAX: usize = 300;

pub struct Rule {
    pub conditions: Conditions,
    pub answer: Answer,
}

pub struct Answer {
    pub kind: Kind,
    pub code: &'static str,
    /// `None` for a named rule that gives none.
    reason: Option<Box<str>>,
    reviewer: Reviewer,
    approvers: u32,
    pub fallback: Fallback,
    pub remember: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Allow,
    Ask,
    Deny,
}

impl Rule {
    pub fn read(node: &Node, file: Surroundings<'_>) -> Read<Self> {
        let fields = node.fields(&[&ANSWER_KEYS[..], &conditions::KEYS].concat())?;
        let (conditions, answer) = (Conditions::read(node, &fields, file)?, Answer::read(&fields)?);
        fields.require("name")?;
        // Most likely the file was cut short, and an allow would then reach everything.
        if fields.iter().all(|(key, _)| ANSWER_KEYS.contains(&key)) {
            return Err(node.error("the rule has no conditions; `default` is for every other call"));
        }
        Ok(Self { conditions, answer })
    }
}

impl Answer {
    pub fn no_rule(kind: Kind) -> Self {
        Self {
            kind,
            code: "no_rule",
            reason: Some("no rule allows this call".into()),
            reviewer: Reviewer::AnyApprover,
            approvers: 1,
            fallback: Fallback::Deny,
            remember: false,
        }
    }

    /// A verdict alone, or a mapping like a rule's.
    pub fn read_default(node: &Node) -> Read<Self> {
        if node.is_map() {
            return Self::read(&node.fields(&ANSWER_KEYS)?);
        }
        read_kind(node).map(Self::no_rule)
    }

    fn read(fields: &Fields<'_>) -> Read<Self> {
        let mut answer = Self::no_rule(read_kind(fields.require("verdict")?)?);
        if let Some(code) = fields.get("name", read_code)? {
            (answer.code, answer.reason) = (code, None);
        }
        for (key, node) in fields.iter() {
            match key {
                "reason" => answer.reason = Some(node.text()?.trim().into()),
                "reviewer" | "approvers" | "fallback" | "remember" if answer.kind != Kind::Ask => {
                    return Err(node.error(format_args!("`{key}` is only for a rule that asks")));
                }
                "reviewer" => answer.reviewer = read_reviewer(node)?,
                "fallback" if node.one_of("fallback", &["deny", "allow"])? == "allow" => {
                    answer.fallback = Fallback::Allow;
                }
                _ => {}
            }
        }
        let approvers = fields.get("approvers", |node| read_approvers(node, &answer.reviewer))?;
        let approvers = approvers.unwrap_or(1);
        let is_anyones = approvers == 1 && !matches!(answer.reviewer, Reviewer::Group(_));
        let remember = fields.get("remember", |node| match node.boolean()? {
            true if !is_anyones => {
                Err(node.error("an ask for a group or for several people cannot be remembered"))
            }
            remember => Ok(remember),
        })?;
        Ok(Self { approvers, remember: remember.unwrap_or(false), ..answer })
    }

    /// A fallback may allow only if the rule holds for the `whole` call.
    pub fn verdict(
        &self,
        subject: &str,
        findings: &str,
        doubt: Option<String>,
        whole: bool,
    ) -> Verdict {
        let reason = || match &self.reason {
            Some(reason) => reason.to_string(),
            None => format!("the rule `{}` applies", self.code),
        };
        let stated = || match (subject, findings) {
            ("", "") => reason(),
            ("", _) => format!("{}: {findings}", reason()),
            (_, "") => format!("{}: {subject:.SUBJECT_CHARACTERS_MAX$}", reason()),
            _ => format!("{}: {subject:.SUBJECT_CHARACTERS_MAX$}; {findings}", reason()),
        };
        let message = || match &doubt {
            Some(doubt) => format!("{} ({doubt})", stated()),
            None => stated(),
        };
        match self.kind {
            Kind::Allow => Verdict::Allow,
            Kind::Deny => Verdict::deny(self.code, message()),
            Kind::Ask => Approval::new(self.code, message())
                .reviewer(self.reviewer.clone())
                .approvers(self.approvers)
                .fallback(if whole { self.fallback } else { Fallback::Deny })
                .into(),
        }
    }
}

fn read_kind(node: &Node) -> Read<Kind> {
    Ok(match node.one_of("verdict", &["allow", "deny", "ask", "require_approval"])? {
        "allow" => Kind::Allow,
        "deny" => Kind::Deny,
        _ => Kind::Ask,
    })
}

pub fn read_code(node: &Node) -> Read<&'static str> {
    let permits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_.-".contains(c);
    bounded(node, permits, "a rule's name is 1 to 64 of a-z 0-9 _ . -").map(|code| &*code.leak())
}

fn read_reviewer(node: &Node) -> Read<Reviewer> {
    if node.is_map() {
        let permits = |c: char| c.is_ascii_alphanumeric() || "_.@-".contains(c);
        let group = node.fields(&["group"])?.require("group")?;
        return bounded(group, permits, "a group is 1 to 64 of A-Z a-z 0-9 _ . @ -")
            .map(Reviewer::Group);
    }
    let named = node
        .one_of("reviewer", &["human", "auto"])
        .map_err(|error| error.followed_by(", or `{group: NAME}`"))?;
    Ok(if named == "auto" { Reviewer::Auto } else { Reviewer::AnyApprover })
}

fn read_approvers(node: &Node, reviewer: &Reviewer) -> Read<u32> {
    match node.text()?.parse() {
        Ok(2..) if *reviewer == Reviewer::Auto => {
            Err(node.error("the `auto` reviewer may answer alone, so it cannot need `approvers`"))
        }
        Ok(count @ 1..=APPROVERS_MAX) => Ok(count),
        _ => Err(node.error(format_args!("`approvers` is a number from 1 to {APPROVERS_MAX}"))),
    }
}

fn bounded(node: &Node, permits: impl Fn(char) -> bool, rule: &str) -> Read<String> {
    let text = node.text()?;
    let is_valid = (1..=64).contains(&text.len()) && text.chars().all(permits);
    is_valid.then(|| text.into()).ok_or_else(|| node.error(rule))
}
