//! From the values of the decision's rules to a verdict.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_policy::{Approval, Context, Fallback, Reviewer, Verdict};
use rego_engine::Value;

use crate::{
    details::{self, Read, Word},
    environment::counter,
    wording::expected,
};

pub const DECIDING: [&str; 5] = ["verdict", "allow", "deny", "ask", "require_approval"];
pub const RULES: [&str; 10] = [
    "verdict",
    "allow",
    "deny",
    "ask",
    "require_approval",
    "reason",
    "reviewer",
    "approvers",
    "fallback",
    "additions",
];

const NOT_ALLOWED: &str = "the Rego policy does not allow this call";
const ONLY_NARROWS: &str = "An ask holds for it, but an ask only narrows what `allow` lets through. \
    If approval was meant, make `allow` hold for this call too.";

/// What is wrong, and the rule whose value it is in.
pub type Fault = (&'static str, String);

pub struct Answer<'a> {
    /// Each of [`RULES`] that the policy has, and its value unless it is undefined.
    pub values: BTreeMap<&'static str, Option<Value>>,
    /// The codes that the policy writes out.
    pub codes: &'a BTreeSet<&'static str>,
}

/// One denial or ask.
#[derive(Clone, Copy)]
struct Item<'a> {
    rule: &'static str,
    value: &'a Value,
}

impl Answer<'_> {
    /// The strictest of the rules wins. Anything that is not understood is an error, and so denies.
    pub fn verdict(&self, context: &mut Context) -> Result<Verdict, Fault> {
        let word = self.gate("verdict", Word::Deny, |value| {
            details::word(value.field("verdict").unwrap_or(value))
        })?;
        let is_allowed = self.gate("allow", false, details::is_allowed)?.unwrap_or(true);
        let nothing = Item { rule: "allow", value: &Value::Null };
        let stated = Item { rule: "verdict", value: self.value("verdict").unwrap_or(&Value::Null) };

        if let Some(denial) =
            self.items("deny").next().or((word == Some(Word::Deny)).then_some(stated))
        {
            let (code, message) = self.reason(denial, "denied", NOT_ALLOWED)?;
            return Ok(Verdict::deny(code, message));
        }
        let mut asks: Vec<_> = self.items("ask").chain(self.items("require_approval")).collect();
        // A `verdict` that is a bare word only sums up the other asks.
        if word == Some(Word::Ask) && (asks.is_empty() || stated.value.as_object().is_some()) {
            asks.push(stated);
        }
        if !is_allowed {
            let (code, message) = self.reason(nothing, "denied", NOT_ALLOWED)?;
            let message =
                if asks.is_empty() { message } else { format!("{message}. {ONLY_NARROWS}") };
            return Ok(Verdict::deny(code, message));
        }
        let additions = self.items("additions").map(|addition| addition.value);
        add_all(additions, context).map_err(|problem| ("additions", problem))?;
        Ok(match asks.first() {
            Some(first) => self.approval(*first, &asks)?.into(),
            None => Verdict::Allow,
        })
    }

    fn approval(&self, first: Item, asks: &[Item]) -> Result<Approval, Fault> {
        let (code, message) =
            self.reason(first, "needs_approval", "the Rego policy asks for approval")?;
        let reviewer_of = |ask| -> Result<_, Fault> {
            Ok(self.detail(ask, "reviewer", details::reviewer)?.unwrap_or(Reviewer::AnyApprover))
        };
        let reviewer = reviewer_of(first)?;
        let (mut approvers, mut fallback, mut offers) = (1, Fallback::Allow, Vec::new());
        // One ask cannot speak for the others.
        for ask in asks.iter().copied() {
            if reviewer_of(ask)? != reviewer {
                return Err((ask.rule, "the asks of one call name different reviewers".into()));
            }
            if self.detail(ask, "fallback", details::fallback)? != Some(Fallback::Allow) {
                fallback = Fallback::Deny;
            }
            approvers = approvers.max(self.approvers(ask)?.unwrap_or(1));
            offers.push(
                read(ask.rule, ask.value.field("remember"), details::remember)?.unwrap_or_default(),
            );
        }
        // Remembering the others' rules must not answer an ask that offers none.
        let rules = if offers.iter().any(Vec::is_empty) { Vec::new() } else { offers.concat() };
        let approval = Approval::new(code, message).reviewer(reviewer).remember(rules);
        Ok(approval.approvers(approvers).fallback(fallback))
    }

    /// The rule `approvers` counts only if it is a number: it is often a list of people.
    fn approvers(&self, ask: Item) -> Result<Option<u32>, Fault> {
        let general = self.value("approvers").filter(|general| general.as_number().is_some());
        match ask.value.field("approvers") {
            Some(own) => read(ask.rule, Some(own), details::approvers),
            None => read("approvers", general, details::approvers),
        }
    }

    fn reason(
        &self,
        item: Item,
        code: &'static str,
        message: &str,
    ) -> Result<(&'static str, String), Fault> {
        let bare = Some(item.value).filter(|_| item.rule != "verdict");
        let mut own = [bare, item.value.field("msg"), self.value("reason")].into_iter().flatten();
        let own = own.find_map(Value::as_str);
        let message = self.detail(item, "message", details::message)?.or(own).unwrap_or(message);
        let written = |value: &Value| details::written_code(value, self.codes);
        Ok((self.detail(item, "code", written)?.unwrap_or(code), message.into()))
    }

    /// It comes from the item's own value, or else from `reason`, or else from the rule of its name.
    fn detail<'v, T>(
        &'v self,
        item: Item<'v>,
        name: &'static str,
        reader: impl FnOnce(&'v Value) -> Read<T>,
    ) -> Result<Option<T>, Fault> {
        match (item.value.field(name), self.value("reason").and_then(|reason| reason.field(name))) {
            (Some(own), _) => read(item.rule, Some(own), reader),
            (None, Some(general)) => read("reason", Some(general), reader),
            (None, None) => read(name, self.value(name), reader),
        }
    }

    /// Of a rule that shuts a call out by being undefined. `None` if the policy has no such rule.
    fn gate<T>(
        &self,
        rule: &'static str,
        if_undefined: T,
        reader: impl FnOnce(&Value) -> Read<T>,
    ) -> Result<Option<T>, Fault> {
        let value = read(rule, self.value(rule), reader)?;
        Ok(self.values.contains_key(rule).then(|| value.unwrap_or(if_undefined)))
    }

    fn value(&self, rule: &str) -> Option<&Value> {
        self.values.get(rule)?.as_ref()
    }

    fn items(&self, rule: &'static str) -> impl Iterator<Item = Item<'_>> {
        self.value(rule).into_iter().flat_map(details::items).map(move |value| Item { rule, value })
    }
}

fn read<'v, T>(
    rule: &'static str,
    value: Option<&'v Value>,
    reader: impl FnOnce(&'v Value) -> Read<T>,
) -> Result<Option<T>, Fault> {
    value.map(reader).transpose().map_err(|problem| (rule, problem))
}

fn add_all<'v>(additions: impl Iterator<Item = &'v Value>, context: &mut Context) -> Read<()> {
    let mut given_back = BTreeMap::new();
    for addition in additions {
        let name = add(addition, context)?;
        let gives_back = addition.field("give_back").map_or(Ok(false), details::gives_back)?;
        // A counter gives back all that a call added to it, so each addition must agree.
        *given_back.entry(name).or_insert(true) &= gives_back;
    }
    for ((scope, key), _) in given_back.into_iter().filter(|(_, gives_back)| *gives_back) {
        context.give_back_on_failure(&counter(scope, key)?);
    }
    Ok(())
}

/// Returns the counter's scope and key.
fn add<'v>(addition: &'v Value, context: &mut Context) -> Read<(&'v Value, &'v Value)> {
    let [Some(scope), Some(key), Some(amount)] =
        ["scope", "key", "amount"].map(|key| addition.field(key))
    else {
        return Err(expected(
            "an addition",
            "an object with `scope`, `key` and `amount`",
            addition,
        ));
    };
    let mut counter = counter(scope, key)?;
    if let Some(seconds) = addition.field("keep_seconds") {
        counter = counter.keep_seconds(details::keep_seconds(seconds)?);
    }
    context.add_decimal(&counter, &details::amount(amount)?).map_err(|error| error.to_string())?;
    Ok((scope, key))
}
