//! Runs a packed bundle's cases when it is pushed or activated, and refuses it if one fails.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_api::{Error, Result};
use lockgate_engine::{Engine, LoadedBundle, TESTS_FILE, Tests, builtin};
use lockgate_gate::{Limits, ToolSet};
use lockgate_runtime::policies::Arrival;

use super::{
    CaseError, Reports, Runner,
    cases::{self, Case},
};

const CASES_TIMEOUT: Duration = Duration::from_secs(60);

/// The error is that of the first case that fails.
pub(crate) fn require_cases_pass(
    engine: &Arc<Engine>,
    bundle: &Arc<LoadedBundle>,
    tests: &Tests,
    limits: Limits,
    secrets: &[String],
    arrival: Arrival,
) -> Result<()> {
    let cases = cases_of_tests(tests).map_err(unreadable)?;
    let runner = Runner {
        engine: Arc::clone(engine),
        bundle: Arc::clone(bundle),
        tools: tools_of_tests(tests, &limits)?,
        limits,
        secrets: secrets.into(),
        reports: Reports::default(),
        arrival,
    };
    let deadline = Instant::now() + CASES_TIMEOUT;
    for case in &cases {
        let (line, problem) = match runner.run_case(case, Some(deadline)) {
            Ok(outcomes) => match outcomes.iter().find(|outcome| !outcome.problems.is_empty()) {
                Some(failed) => (failed.call.line, failed.problems.join("; ")),
                None => continue,
            },
            Err(CaseError::Run(error)) => (case.line, error.to_string()),
            Err(CaseError::Arguments { line, problem }) => (line, problem.to_string()),
            Err(CaseError::Deadline { line }) => {
                let seconds = CASES_TIMEOUT.as_secs();
                (line, format!("the cases are past the limit of {seconds} seconds"))
            }
            Err(CaseError::Gate(error)) => return Err(error),
        };
        let message = format!("{TESTS_FILE}:{line}: the case `{}` fails: {problem}", case.name);
        return Err(Error::Invalid(message.into()));
    }
    Ok(())
}

/// The cases of a bundle's tests.
pub fn cases_of_tests(tests: &Tests) -> lockgate_yaml::Read<Vec<Case>> {
    cases::read(&tests.cases, &|name| file_of(tests, name))
}

/// The tool set that a bundle's tests name, with their declarations.
pub fn tools_of_tests(tests: &Tests, limits: &Limits) -> Result<ToolSet> {
    let invalid = |problem: String| Error::invalid(&tests.tools_name, problem);
    let array = array_of_tools(tests).map_err(invalid)?;
    let declarations = cases::declarations(TESTS_FILE, &tests.cases, &|name| file_of(tests, name))?;
    let declared = declarations.lay_over(&array, limits)?;
    ToolSet::parse(&declared, limits).map_err(|error| invalid(error.to_string()))
}

fn array_of_tools(tests: &Tests) -> Result<String, String> {
    Ok(match tests.tools.as_deref() {
        None => builtin::tools(&tests.tools_name).map_err(|error| error.to_string())?.to_owned(),
        Some(text) => ToolSet::array_in(text).map_err(|error| error.to_string())?.get().to_owned(),
    })
}

fn file_of(tests: &Tests, name: &str) -> Result<String, String> {
    tests.file(name).map(Into::into).ok_or_else(|| format!("{name}: it is not in the bundle"))
}

fn unreadable(lockgate_yaml::Error { line, problem }: lockgate_yaml::Error) -> Error {
    Error::Invalid(format!("{TESTS_FILE}:{line}: {problem}").into())
}
