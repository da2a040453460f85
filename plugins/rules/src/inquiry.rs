//! Finishes the tests that only the host can settle: of tables, origins and private values.
//!
//! Every value is asked about, even once the answer is known, since a card shows only the origins
//! that were asked for.

use lockgate_policy::Provenance;
use serde_json::Value;

use crate::{
    Case,
    case::{parse, quoted},
    logic::{Always, Match, Maybe, Never, all, not, sure},
    origin::OriginTest,
    spelling,
    table::TableTest,
    value::{Check, CheckKind, Misshapen, Test, Tests, follow},
};

#[derive(Clone, Copy)]
pub struct Inquiry<'i, 'a, 'c> {
    pub case: &'i Case<'a, 'c>,
    /// The answer that speaks for the call. Any other leaves a finding for the verdict's message.
    harmless: Match,
    /// Under `mentions`, the address, link or account that is being tested.
    mention: Option<&'i Provenance>,
}

impl<'i, 'a, 'c> Inquiry<'i, 'a, 'c> {
    /// `enough` is `Always` for conditions that let a call through, and `Maybe` for any others.
    pub fn new(case: &'i Case<'a, 'c>, enough: Match) -> Self {
        Self { case, harmless: sure(enough == Always), mention: None }
    }

    /// Keeps the findings of `evaluate` only if its answer speaks against the call.
    pub fn explained(self, evaluate: impl FnOnce() -> Match) -> Match {
        let before = self.case.findings.borrow().len();
        let answer = evaluate();
        if answer == self.harmless {
            self.case.findings.borrow_mut().truncate(before);
        }
        answer
    }

    /// Passes an answer on, and leaves a finding if it speaks against the call.
    pub fn found(self, answer: Match, finding: impl FnOnce() -> String) -> Match {
        if answer != self.harmless {
            self.case.findings.borrow_mut().push(finding());
        }
        answer
    }

    pub fn tests(self, tests: &Tests, root: &Value) -> Match {
        let each = tests.0.iter().map(|(path, test)| match follow(root, path) {
            Ok(value) => self.test(test, value),
            Err(Misshapen) => Maybe,
        });
        match tests.evaluate(root) {
            Maybe => self.explained(|| each.min().unwrap_or(Always)),
            settled => settled,
        }
    }

    pub fn test(self, test: &Test, value: Option<&Value>) -> Match {
        match (test.evaluate(value), value) {
            (Maybe, Some(value)) if test.asks_host => {
                self.explained(|| all(test.checks.iter().map(|check| self.check(check, value))))
            }
            (settled, _) => settled,
        }
    }

    /// Whether a text or JSON carries a value of a private field, or, if not `wanted`, carries none.
    pub fn private(self, text: &str, wanted: bool) -> Match {
        let Some(fields) = self.case.or_fail(self.case.context.private_values(text)) else {
            return Maybe;
        };
        // The message never quotes the value.
        self.found(sure(fields.is_empty() != wanted), || match fields.first() {
            Some(first) => format!(
                "the call carries a private value from `{}`",
                format!("{}.{}", first.tool, first.field).trim_end_matches('.')
            ),
            None => "the call carries no private value".into(),
        })
    }

    fn check(self, check: &Check, value: &Value) -> Match {
        use CheckKind::{All, Any, Fields, InTable, Mentions, Not, Origin, Private};
        let of_item = |test| move |item| self.test(test, Some(item));
        match (&check.kind, value) {
            (Not(test), _) => {
                not(Self { harmless: not(self.harmless), ..self }.test(test, Some(value)))
            }
            (_, Value::Null) => check.evaluate(Some(value)),
            (Any(test), Value::Array(items)) => {
                self.explained(|| items.iter().map(of_item(test)).max().unwrap_or(Never))
            }
            (All(test), Value::Array(items)) => {
                self.explained(|| items.iter().map(of_item(test)).min().unwrap_or(Always))
            }
            (Fields(tests), _) => self.tests(tests, value),
            (InTable(table), _) => self.of_whole(check, value, |key| self.in_table(table, key)),
            (Origin(origin), _) => self.of_whole(check, value, |text| self.origin(origin, text)),
            (Mentions(test), _) => self.explained(|| self.mentions(test, value)),
            (Private(wanted), Value::String(text)) => self.private(text, *wanted),
            (Private(wanted), _) => self.private(&value.to_string(), *wanted),
            _ => check.evaluate(Some(value)),
        }
    }

    fn of_whole(self, check: &Check, value: &Value, evaluate: impl FnOnce(&str) -> Match) -> Match {
        match spelling::plain_text(value) {
            Some(text) => evaluate(&text),
            None => self.found(Maybe, || {
                let value = quoted(&value.to_string());
                format!("`{}` is for one text or number, and found {value}", check.key)
            }),
        }
    }

    fn in_table(self, table: &TableTest, key: &str) -> Match {
        let stated = |words: &str| format!("{} {words} the table `{}`", quoted(key), table.name);
        match (self.case.context.lookup_json(&table.name, key), &table.row) {
            (None, _) => self.found(Never, || stated("is not in")),
            (Some(_), None) => self.found(Always, || stated("is in")),
            (Some(row), Some(test)) => {
                let answer = parse(&row).map_or(Maybe, |row: Value| self.test(test, Some(&row)));
                self.found(answer, || match answer {
                    Always => stated("has a row that matches in"),
                    Maybe => stated("has a row with a value of another type in"),
                    Never => stated("has a row that does not match in"),
                })
            }
        }
    }

    fn origin(self, test: &OriginTest, value: &str) -> Match {
        let evaluate = |provenance: &Provenance| {
            let finding = || format!("{} {}", quoted(value), provenance.summary);
            self.found(sure(test.passes(provenance)), finding)
        };
        match self.mention.filter(|mention| mention.value == value) {
            Some(mention) => evaluate(mention),
            None => self
                .case
                .or_fail(self.case.context.origin(value))
                .map_or(Maybe, |own| evaluate(&own)),
        }
    }

    fn mentions(self, test: &Test, value: &Value) -> Match {
        let mut text = String::new();
        append_lines(value, &mut text);
        let Some(mentions) = self.case.or_fail(self.case.context.origins_in(&text)) else {
            return Maybe;
        };
        let evaluate = |mention: &Provenance| {
            let inquiry = Inquiry { mention: Some(mention), ..self };
            inquiry.test(test, Some(&mention.value.as_str().into()))
        };
        mentions.iter().map(evaluate).max().unwrap_or(Never)
    }
}

/// Appends each key, text and number within a value. JSON's escapes would hide where a link ends.
fn append_lines(value: &Value, lines: &mut String) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| append_lines(item, lines)),
        Value::Object(fields) => {
            for (key, inner) in fields {
                lines.extend([key, "\n"]);
                append_lines(inner, lines);
            }
        }
        _ => lines.extend([&*spelling::plain_text(value).unwrap_or_default(), "\n"]),
    }
}
