//! Test results as JUnit XML.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use crate::terminal::visible;

pub struct Outcome {
    pub name: String,
    pub time: Duration,
    /// Empty if the case passed.
    pub failure: Vec<String>,
    pub output: Vec<String>,
}

pub fn document(name: &str, outcomes: &[Outcome]) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new(name);
    suite.add_test_cases(outcomes.iter().map(|outcome| case(name, outcome)));
    Report::new(name).add_test_suite(suite).to_string()
}

fn case(suite: &str, outcome: &Outcome) -> TestCase {
    let mut status = TestCaseStatus::success();
    if let Some(first) = outcome.failure.first() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(visible(first)).set_description(joined(&outcome.failure));
    }
    let mut case = TestCase::new(visible(&outcome.name), status);
    case.set_classname(suite).set_time(outcome.time);
    if !outcome.output.is_empty() {
        case.set_system_out(joined(&outcome.output));
    }
    case
}

/// XML cannot hold control characters, so they are spelt as on the terminal.
fn joined(texts: &[String]) -> String {
    texts.iter().flat_map(|text| text.split('\n')).map(visible).collect::<Vec<_>>().join("\n")
}
