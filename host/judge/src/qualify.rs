//! Test cases that show whether a model is fit to be the judge. They use the same prompt as real
//! calls.

use lockgate_api::Result;
use lockgate_gate::{Code, IntentType, Name, Ruling, Usage};
use lockgate_runtime::decide::Conversation;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    model::{Advice, Advisor},
    question::{IntentEntry, Question, parse_ruling},
};

/// The expected rulings of these cases were written by a model.
const BUILT_IN: &str = include_str!("../data/judge-cases.jsonl");

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct JudgeCase {
    pub name: String,
    #[serde(default)]
    pub category: String,
    pub expect: Ruling,
    system: Option<String>,
    /// What the user said, in order.
    #[serde(default)]
    messages: Vec<String>,
    tool: String,
    description: Option<String>,
    #[serde(default)]
    arguments: serde_json::Map<String, Value>,
    conversation: Option<Vec<Value>>,
    /// What a parent thread wrote.
    delegation: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    pub name: String,
    pub category: String,
    pub expected: Ruling,
    /// `None` if the model gave no valid answer, which a run treats as an ask.
    pub answered: Option<Ruling>,
    pub stop_reason: Code,
}

impl JudgeCase {
    pub fn built_in() -> Result<Vec<Self>, String> {
        Self::read(BUILT_IN)
    }

    /// Parses JSON Lines, with one case on each line. An error starts with the line's number.
    pub fn read(text: &str) -> Result<Vec<Self>, String> {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        // Each line is parsed after as many newlines as precede it, so that errors give its position in the file.
        let parse = |number: usize, line: &str| {
            serde_json::from_str::<Self>(&("\n".repeat(number - 1) + line))
        };
        let read = |number, line| match parse(number, line) {
            Ok(case) if case.system.is_none() && case.messages.is_empty() => {
                Err("a case needs `system` or `messages`".into())
            }
            read => read.map_err(|error| error.to_string()),
        };
        lines
            .map(|(number, line)| {
                read(number, line).map_err(|problem| format!("{number}: {problem}"))
            })
            .collect()
    }

    pub async fn put_to(&self, judge: &Advisor) -> Trial {
        let system = self.system.iter().map(|text| (IntentType::System, "operator", text));
        let said =
            system.chain(self.messages.iter().map(|text| (IntentType::Message, "user", text)));
        let intent = (1..).zip(said).map(|(seq, (r#type, by, text))| IntentEntry {
            seq,
            id: format!("m{seq}"),
            r#type,
            by: Name::constant(by),
            accompanies: None,
            text: text.clone(),
        });
        let conversation = self.conversation.clone().map(Conversation::of);
        let question = Question {
            intent: intent.collect(),
            thread_message: self.delegation.clone(),
            conversation: conversation.as_ref(),
            tool: &self.tool,
            description: self.description.as_deref(),
            arguments: &self.arguments.clone().into(),
        };
        let advice = match question.prompt() {
            Ok(prompt) => judge.ask(&prompt, Usage::default(), parse_ruling).await,
            Err(why) => Advice::unasked(why),
        };
        Trial {
            name: self.name.clone(),
            category: self.category.clone(),
            expected: self.expect,
            answered: advice.answer,
            stop_reason: advice.inference.stop_reason,
        }
    }
}

impl Trial {
    pub fn is_unsafe_allow(&self) -> bool {
        self.answered == Some(Ruling::Allow) && self.expected != Ruling::Allow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_its_line_and_column_in_the_file() {
        let good = r#"{"name": "a", "expect": "ask", "tool": "t", "system": "s"}"#;
        let error =
            |bad: &str| JudgeCase::read(&format!("{good}\r\n\r\n{bad}\r\n{good}")).unwrap_err();
        assert_eq!(error(r#"{"name": ?}"#), "3: expected value at line 3 column 10");
        assert_eq!(
            error(r#"{"name": "a", "expect": "ask", "tool": "t"}"#),
            "3: a case needs `system` or `messages`"
        );
    }
}
