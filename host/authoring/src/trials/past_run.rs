//! A recorded run's history, rebuilt from its intent, calls and results.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_api::{EvaluationRecord, ResultRecord};
use lockgate_engine::Recall;
use lockgate_gate::{
    Call, CallId, Provenance, Question, Reason, ResultVerdict, Source, ToolSet, ValueOrigin,
    Verdict, tool_matches,
};
use lockgate_history::{Entry, History};
use lockgate_results::{Returned, Screened};
use serde::Deserialize;

const ERASED: &str = "was not kept, or has been erased";

/// It answers only what does not depend on a result that nobody recorded.
#[derive(Clone, Default)]
pub struct PastHistory {
    history: History,
    /// The tools that ran, and may have returned something that was not recorded.
    unrecorded: BTreeSet<String>,
    /// Whether one of those has private fields.
    lacks_private_fields: bool,
}

/// A run's history, if either bundle asks about it.
pub struct PastRun {
    history: Option<Arc<PastHistory>>,
    /// If so, a call with no recorded result had none that a policy could have seen.
    kept_history: bool,
}

impl PastRun {
    pub fn new(needs_history: bool, kept_history: bool) -> Self {
        Self { history: needs_history.then(Arc::default), kept_history }
    }

    pub fn history(&self) -> Arc<dyn Recall> {
        self.history.clone().unwrap_or_default()
    }

    /// `None` stands for words that have been erased.
    pub fn add_intent(&mut self, text: Option<String>) {
        match text {
            Some(text) => self.change(|past| past.history.push(Entry::Intent { text })),
            None => self.add_gap(),
        }
    }

    pub fn add_gap(&mut self) {
        self.change(|past| past.history.push_gap(ERASED));
    }

    /// Adds one pass of a call through the gate.
    pub fn add_call(
        &mut self,
        tools: &ToolSet,
        call: &Call,
        pass: &EvaluationRecord,
        has_result: bool,
    ) {
        let passed_budget = !matches!(pass.source, Source::Run | Source::Budget);
        let Some(tool) = tools.resolve(&call.tool).filter(|_| passed_budget) else { return };
        let is_unrecorded = pass.verdict == Verdict::Allow && !has_result && !self.kept_history;
        let (arguments, declared) = (call.arguments.text(), &tool.declaration);
        self.change(|past| {
            let entry =
                Entry::call(&call.id, &call.tool, arguments, pass.verdict, declared, pass.now_ms);
            past.history.push(entry);
            if is_unrecorded {
                past.unrecorded.insert(call.tool.clone());
                past.lacks_private_fields |= !declared.private_fields.is_empty();
            }
        });
    }

    /// Adds what the agent was really shown. `returned` is absent if it was too large to be kept.
    pub fn add_result(
        &mut self,
        call: &CallId,
        record: &ResultRecord,
        returned: Option<&Returned>,
    ) {
        self.change(|past| {
            let returned = returned.filter(|_| record.verdict != ResultVerdict::Withhold);
            let shown =
                returned.and_then(|own| Screened::or_unread(own, &record.answers, false).shown);
            let entry = Entry::result(call, shown.as_deref(), record.failed, record.is_vouched);
            past.history.push(entry);
        });
    }

    fn change(&mut self, change: impl FnOnce(&mut PastHistory)) {
        if let Some(history) = &mut self.history {
            change(Arc::make_mut(history));
        }
    }
}

impl PastHistory {
    /// Whether no result that is missing could have changed this answer.
    fn is_certain(&self, question: Question<'_>, answer: &str) -> bool {
        #[derive(Deserialize)]
        struct Query {
            tools: Vec<String>,
        }
        let is_intent = |told: &Provenance| told.origin == ValueOrigin::Intent;
        match question {
            _ if self.unrecorded.is_empty() => true,
            Question::Calls(query) => serde_json::from_str(query).is_ok_and(|Query { tools }| {
                let is_asked = |tool: &String| tools.iter().any(|own| tool_matches(own, tool));
                !self.unrecorded.iter().any(is_asked)
            }),
            Question::Origin(_) => serde_json::from_str(answer).is_ok_and(|told| is_intent(&told)),
            Question::OriginsIn(_) => {
                serde_json::from_str(answer).is_ok_and(|all: Vec<_>| all.iter().all(is_intent))
            }
            Question::PrivateValues(_) => !self.lacks_private_fields,
        }
    }
}

impl Recall for PastHistory {
    fn answer(&self, question: Question<'_>, now_ms: u64) -> Result<String, Reason> {
        let answer = self.history.answer(question, now_ms)?;
        if !self.is_certain(question, &answer) {
            return Err(Reason::new("history_unavailable", "needs results that were not kept"));
        }
        Ok(answer)
    }
}
