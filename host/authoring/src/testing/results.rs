//! What a case expects to come of a call's result.

use lockgate_gate::ModuleVerdict;
use lockgate_yaml::{Node, Read};
use serde_json::Value;

use crate::simulation::Screening;

const VERDICTS: [&str; 3] = ["pass", "redact", "withhold"];

/// The `expect_result` of a call.
#[derive(Default)]
pub(super) struct ExpectedResult {
    /// Absent if the call has no `expect_result`.
    verdict: Option<&'static str>,
    codes: Vec<String>,
    message: Option<String>,
    shown: Option<Value>,
    shows: Vec<String>,
    hides: Vec<String>,
}

impl ExpectedResult {
    pub fn read(node: &Node) -> Read<Self> {
        let verdict = |node: &Node| node.one_of("verdict", &VERDICTS).map(Some);
        if !node.is_map() {
            return Ok(Self { verdict: verdict(node)?, ..Self::default() });
        }
        let fields = node.fields(&["verdict", "code", "message", "shown", "shows", "hides"])?;
        let texts = |key| fields.get(key, Node::texts).map(Option::unwrap_or_default);
        Ok(Self {
            verdict: verdict(fields.require("verdict")?)?,
            codes: texts("code")?,
            message: fields.get("message", Node::text)?.map(Into::into),
            shown: fields.get("shown", Node::json)?,
            shows: texts("shows")?,
            hides: texts("hides")?,
        })
    }

    pub fn expects_code(&self, code: &str) -> bool {
        self.codes.iter().any(|expected| expected == code)
    }

    /// How a screening differs from what is expected.
    pub fn differences(
        &self,
        Screening { returned, answers, screened }: &Screening,
    ) -> Vec<String> {
        let mut problems = Vec::new();
        let found = screened.verdict.to_string();
        if let Some(expected) = self.verdict.filter(|expected| *expected != found) {
            problems.push(format!("expected result {expected}, found {found}"));
        }
        // A policy that fails withholds too, and would pass for one that meant to.
        for answer in answers {
            if let ModuleVerdict::Failed(why) = &answer.verdict
                && !self.expects_code(why.code.as_str())
            {
                problems.push(format!(
                    "{}; if that is meant, expect `code: {}`",
                    why.message, why.code
                ));
            }
        }
        let codes: Vec<_> = screened.codes.iter().map(|code| code.as_str()).collect();
        for code in self.codes.iter().filter(|code| !codes.contains(&code.as_str())) {
            problems.push(format!("expected result code {code}, found [{}]", codes.join(", ")));
        }
        let message = screened.reason.as_ref().map_or("", |reason| &reason.message);
        if let Some(part) = self.message.as_ref().filter(|part| !message.contains(*part)) {
            problems.push(format!("expected the result's reason to have {part:?}"));
        }
        // In place of a withheld result the agent reads a notice, whose reason may quote it.
        let notice = screened.notice();
        let shown = screened.shown.as_deref().or(notice.as_deref());
        if let Some(expected) =
            self.shown.as_ref().filter(|own| !shown.is_some_and(|shown| is_same(own, shown)))
        {
            problems.push(format!("expected the agent to see {expected}"));
        }
        let is_shown = |part: &str| shown.is_some_and(|shown| holds(shown, part));
        for part in self.shows.iter().filter(|part| !is_shown(part)) {
            problems.push(format!("expected the agent to see {part:?}"));
        }
        for part in &self.hides {
            if !holds(returned.text(), part) {
                problems.push(format!("`hides` has {part:?}, which is not in the result at all"));
            } else if is_shown(part) {
                problems.push(format!("expected the agent not to see {part:?}"));
            }
        }
        problems
    }
}

fn is_same(expected: &Value, shown: &str) -> bool {
    match expected {
        Value::String(text) => text == shown,
        _ => serde_json::from_str::<Value>(shown).is_ok_and(|shown| shown == *expected),
    }
}

/// Whether `text` has `part`, as it is or as JSON would escape it.
fn holds(text: &str, part: &str) -> bool {
    let quoted = Value::from(part).to_string();
    text.contains(part) || text.contains(&quoted[1..quoted.len() - 1])
}
