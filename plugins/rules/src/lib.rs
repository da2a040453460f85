//! `builtin:rules`: a policy whose settings are YAML rules. `docs/rules.md` describes them.

mod commands;
mod conditions;
mod counters;
mod logic;
mod paths;
mod permissions;
mod remember;
mod rule;
#[cfg(test)]
mod tests;
mod value;

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
};

use lockgate_policy::{
    Call, Configure, Context, Facts, Fallback, Match, Permissions, Policy, Result, Verdict,
};
use lockgate_yaml as yaml;
use serde_json::Value;

use crate::{
    counters::{Booking, Definition},
    rule::{Answer, Kind, Rule},
    yaml::Node,
};

const KEYS: [&str; 3] = ["default", "counters", "rules"];

struct Rules {
    rules: Vec<Rule>,
    counters: Vec<Definition>,
    default: Answer,
}

/// One call, with what has been looked up for it so far.
struct Case<'a, 'c> {
    call: &'a Call,
    context: &'a Context<'c>,
    facts: Facts,
    arguments: OnceCell<Option<Value>>,
    permissions: OnceCell<Option<Permissions>>,
    bookings: BTreeMap<&'a str, Booking>,
    matches: RefCell<BTreeMap<String, Vec<Match>>>,
}

impl Configure for Rules {
    fn configure(settings: &[u8]) -> Result<Self> {
        let root = yaml::parse(settings)?;
        let fields = root.fields(&KEYS)?;
        let counters = fields.get("counters", Node::entries)?.unwrap_or_default();
        let counters: Vec<_> = counters.iter().map(Definition::read).collect::<Result<_, _>>()?;
        let names: Vec<&str> = counters.iter().map(|counter| counter.name.as_str()).collect();
        let list = fields.require("rules")?;
        if !list.is_list() {
            return Err(list.error("expected a list of rules").into());
        }
        let rules = list.items().iter().map(|node| Rule::read(node, &names));
        Ok(Self {
            rules: rules.collect::<Result<_, _>>()?,
            default: fields
                .get("default", Answer::read_default)?
                .unwrap_or(Answer::no_rule(Kind::Deny)),
            counters,
        })
    }
}

impl Policy for Rules {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let mut case = Case {
            call,
            context,
            facts: context.facts()?,
            arguments: OnceCell::new(),
            permissions: OnceCell::new(),
            bookings: BTreeMap::new(),
            matches: RefCell::default(),
        };
        for counter in &self.counters {
            let arguments = case.arguments().ok_or("the arguments cannot be read")?;
            let booking = counter.booking(call.tool(), arguments, context)?;
            case.bookings.extend(booking.map(|booking| (counter.name.as_str(), booking)));
        }
        let verdict = self.judge(&case);
        for Booking { counter, amount } in case.bookings.into_values().collect::<Vec<_>>() {
            context.add(&counter, amount);
        }
        Ok(verdict)
    }
}

impl Rules {
    /// Any rule that denies wins. Otherwise the first that matches does.
    fn judge(&self, case: &Case<'_, '_>) -> Verdict {
        let of_kind = |denies| {
            self.rules.iter().filter(move |rule| (rule.answer.kind == Kind::Deny) == denies)
        };
        for Rule { conditions, answer } in of_kind(true).chain(of_kind(false)) {
            if answer.kind == Kind::Allow {
                if conditions.hold_throughout(case) {
                    return Verdict::Allow;
                }
            } else if let Some(subject) = conditions.hold_somewhere(case) {
                let whole = answer.fallback == Fallback::Allow && conditions.hold_throughout(case);
                return self.with_offer(answer, answer.verdict(&subject, whole), case);
            }
        }
        match (&case.facts.opaque, self.default.kind) {
            (None, _) => self.with_offer(&self.default, self.default.verdict("", true), case),
            (Some(why), Kind::Allow) => {
                Verdict::ask("opaque", format!("what this call does cannot be known: {why}"))
            }
            (Some(why), _) => self.default.verdict(why, false),
        }
    }

    fn with_offer(&self, answer: &Answer, verdict: Verdict, case: &Case<'_, '_>) -> Verdict {
        match verdict {
            Verdict::RequireApproval(approval) if answer.remember => {
                approval.remember(remember::offer(&self.rules, case).unwrap_or_default()).into()
            }
            _ => verdict,
        }
    }
}

impl Case<'_, '_> {
    /// `None` for a number too large to read.
    fn arguments(&self) -> Option<&Value> {
        self.arguments.get_or_init(|| self.call.arguments().ok()).as_ref()
    }

    fn permissions(&self) -> Option<&Permissions> {
        self.permissions.get_or_init(|| self.context.permissions().ok()).as_ref()
    }

    /// With this call included. `None` for a counter that does not count its tool.
    fn total(&self, name: &str) -> Option<Value> {
        let Booking { counter, amount } = self.bookings.get(name)?;
        Some(self.context.total(counter).saturating_add(*amount).into())
    }

    fn match_path(&self, pattern: &str, index: usize) -> Match {
        let mut matches = self.matches.borrow_mut();
        if !matches.contains_key(pattern) {
            matches.insert(pattern.into(), self.context.match_paths(pattern));
        }
        matches[pattern].get(index).copied().unwrap_or(Match::Maybe)
    }
}

lockgate_policy::export!(Rules);
