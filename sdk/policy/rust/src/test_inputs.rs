//! The tables, history and result that a [`Harness`](crate::testing::Harness) has been given.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
};

use serde_json::{Value, json};

use crate::{EarlierCalls, HistoryQuery, Needs, Origin, Provenance, Reason, ResultField, Selector};

type HistoryAnswers = Box<dyn Fn(&HistoryQuery) -> EarlierCalls>;

#[derive(Default)]
pub(crate) struct TestInputs {
    pub tables: BTreeMap<String, BTreeMap<String, Value>>,
    pub history: Option<HistoryAnswers>,
    pub origins: BTreeMap<String, Provenance>,
    pub private_values: BTreeMap<String, ResultField>,
    pub counts: BTreeMap<Selector, u32>,
    /// It is present only while a result is being screened.
    pub result: Option<Returned>,
    pub redactions: Vec<(Selector, String)>,
    has_read_history: Cell<bool>,
    /// The gate would have ended the evaluation here. A harness lets it finish, and then fails it.
    failure: OnceCell<Reason>,
}

pub(crate) struct Returned {
    pub json: String,
    pub failed: bool,
}

impl TestInputs {
    pub fn lookup(&self, table: &str, key: &str) -> Option<String> {
        let Some(rows) = self.tables.get(table) else {
            self.fail("table_missing", format!("there is no table `{table}`"));
            return None;
        };
        rows.get(key).map(Value::to_string)
    }

    pub fn history(&self, query: &str) -> String {
        self.has_read_history.set(true);
        let query = serde_json::from_str(query)
            .map_err(|error| self.misuse(format!("the history query is invalid: {error}")));
        let answer = query.ok().zip(self.history.as_ref()).map(|(query, answer)| answer(&query));
        json!(answer.unwrap_or_default()).to_string()
    }

    pub fn origin(&self, value: &str) -> String {
        self.has_read_history.set(true);
        let unseen = || provenance(value, Origin::Nowhere, &[]);
        json!(self.origins.get(value).cloned().unwrap_or_else(unseen)).to_string()
    }

    pub fn origins_in(&self, text: &str) -> String {
        self.has_read_history.set(true);
        json!(contained(&self.origins, text)).to_string()
    }

    pub fn private_values(&self, text: &str) -> String {
        self.has_read_history.set(true);
        json!(contained(&self.private_values, text)).to_string()
    }

    pub fn result(&self) -> Option<&Returned> {
        if self.result.is_none() {
            self.misuse("there is no result while a call is being evaluated");
        }
        self.result.as_ref()
    }

    pub fn misuse(&self, message: impl Into<String>) {
        self.fail("context_misuse", message);
    }

    /// Why the gate would have failed the policy since this was last called, if it would have.
    pub fn take_failure(&mut self, needs: impl FnOnce() -> Needs) -> Option<Reason> {
        if self.has_read_history.take() && !needs().history {
            self.misuse("the policy asks about the run's history, but its needs lack `history`");
        }
        self.failure.take()
    }

    fn fail(&self, code: &'static str, message: impl Into<String>) {
        self.failure.get_or_init(|| Reason::new(code, message));
    }
}

pub(crate) fn provenance(value: &str, origin: Origin, sources: &[ResultField]) -> Provenance {
    let summary = match origin {
        Origin::Intent => "appears in the user's own words",
        Origin::Trusted => "appears in a trusted field",
        Origin::Untrusted => "appears only in untrusted text",
        Origin::Nowhere => "appears nowhere in this run",
    };
    Provenance { value: value.into(), origin, sources: sources.into(), summary: summary.into() }
}

fn contained<'a, T>(by_value: &'a BTreeMap<String, T>, text: &str) -> Vec<&'a T> {
    by_value.iter().filter(|(value, _)| text.contains(*value)).map(|(_, found)| found).collect()
}
