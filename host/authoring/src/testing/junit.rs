//! Test results as JUnit XML.

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::TestResult;

/// Spells out the control characters in a line, which XML cannot hold.
pub type Escape = fn(&str) -> String;

pub fn document(
    name: &str,
    results: &[TestResult],
    escape: Escape,
) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new(name);
    suite.add_test_cases(results.iter().map(|result| case(name, result, escape)));
    Report::new(name).add_test_suite(suite).to_string()
}

fn case(suite: &str, result: &TestResult, escape: Escape) -> TestCase {
    let mut status = TestCaseStatus::success();
    if let Some(first) = result.failure.first() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(escape(first)).set_description(joined(&result.failure, escape));
    }
    let mut case = TestCase::new(escape(&result.name), status);
    case.set_classname(suite).set_time(result.time);
    if !result.output.is_empty() {
        case.set_system_out(joined(&result.output, escape));
    }
    case
}

fn joined(texts: &[String], escape: Escape) -> String {
    texts.iter().flat_map(|text| text.split('\n')).map(escape).collect::<Vec<_>>().join("\n")
}
