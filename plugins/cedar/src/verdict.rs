//! From the policies that hold to one of three verdicts.

use cedar_policy_core::ast::Effect;
use lockgate_policy::{Approval, Fallback, Result, Verdict};

use crate::policies::Rule;

pub fn of(satisfied: &[&Rule]) -> Result<Verdict> {
    if let Some(forbid) = satisfied.iter().find(|rule| rule.policy.effect() == Effect::Forbid) {
        return Ok(Verdict::deny(forbid.notes.code, message(forbid)));
    }
    let (asks, permits): (Vec<&Rule>, Vec<&Rule>) =
        satisfied.iter().partition(|rule| rule.notes.asks);
    match (asks.first(), permits.is_empty()) {
        (None, false) => Ok(Verdict::Allow),
        (None, true) => Ok(Verdict::deny("no_permit", "no Cedar policy permits this call")),
        (Some(ask), true) => Ok(Verdict::deny(
            "no_permit",
            format!(
                "no Cedar policy permits this call. It matches {}, but an `@ask` only narrows; \
                 for such a call to be approvable, a `permit` without `@ask` must cover it too",
                ask.name_at(None)
            ),
        )),
        (Some(first), false) => approval(first, &asks),
    }
}

fn approval(first: &Rule, asks: &[&Rule]) -> Result<Verdict> {
    if let Some(other) = asks.iter().find(|other| other.notes.reviewer != first.notes.reviewer) {
        let (first, other) = (first.name_at(None), other.name_at(None));
        return Err(format!("{first} and {other} both ask, and name different reviewers").into());
    }
    let is_lenient = asks.iter().all(|ask| ask.notes.fallback == Fallback::Allow);
    // Remembering the others' rules must not answer an ask that offers none.
    let rules: Option<Vec<&str>> = asks.iter().map(|ask| ask.notes.remember.as_deref()).collect();
    let approval = Approval::new(first.notes.code, message(first))
        .reviewer(first.notes.reviewer.clone())
        .remember(rules.unwrap_or_default())
        .approvers(asks.iter().map(|ask| ask.notes.approvers).fold(1, u32::max));
    Ok(approval.fallback(if is_lenient { Fallback::Allow } else { Fallback::Deny }).into())
}

pub fn message(rule: &Rule) -> String {
    rule.notes.message.clone().unwrap_or_else(|| match &rule.id {
        Some(id) => format!("the Cedar policy `{id}` applies"),
        None => format!("{} applies", rule.name_at(None)),
    })
}
