//! Runs the cases of `tests.yaml`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_api::{Error, Result};
use lockgate_engine::{TESTS_FILE, Tests, builtin};
use lockgate_gate::{Arguments, Call, Evaluation, FrozenRun, Limits, Outcome, RunId, ToolSet};
use lockgate_runtime::policies::DryRun;

use super::cases;

const CASES_TIMEOUT: Duration = Duration::from_secs(60);

fn tool_set(tests: &Tests, limits: &Limits) -> Result<ToolSet, String> {
    let array = match tests.tools.as_deref() {
        None => builtin::tools(&tests.tools_name).map_err(|error| error.to_string())?.to_owned(),
        Some(text) => ToolSet::array_in(text).map_err(|error| error.to_string())?.get().to_owned(),
    };
    ToolSet::parse(&array, limits).map_err(|error| error.to_string())
}

/// Fails at the first case that does. Each starts with its counters at zero.
pub(crate) fn pass_cases(
    dry_run: &DryRun,
    tests: &Tests,
    limits: Limits,
    secrets: &[String],
) -> Result<()> {
    let at = |problem: String| {
        Error::Invalid(
            format!("{TESTS_FILE}:{}", problem.strip_prefix("line ").unwrap_or(&problem)).into(),
        )
    };
    let cases = cases::read(&tests.cases).map_err(at)?;
    let tools = tools_of_tests(tests, &limits)?;
    let start = Instant::now();
    for case in cases {
        dry_run.reset_counters();
        let mut run = FrozenRun::bare(
            RunId::from_bytes([0; 16]),
            dry_run.bundle().clone(),
            tools.digest(),
            limits,
        );
        (run.trust_tier, run.autonomous) =
            (case.run.tier.unwrap_or_default(), case.run.autonomous == Some(true));
        (run.workspace, run.home, run.attributes) =
            (case.run.workspace, case.run.home, case.run.attributes);
        (run.confined, run.secrets) = (case.run.confined, secrets.into());
        let (run, mut now_ms) = (Arc::new(run), cases::DEFAULT_NOW_MS);
        for wanted in &case.calls {
            let failed = |problem: String| {
                at(format!("{}: the case `{}` fails: {problem}", wanted.line, case.name))
            };
            if start.elapsed() > CASES_TIMEOUT {
                return Err(failed(format!(
                    "the cases are past the limit of {} seconds",
                    CASES_TIMEOUT.as_secs()
                )));
            }
            let arguments = Arguments::parse(Some(&wanted.arguments), &limits)
                .map_err(|error| failed(error.to_string()))?;
            let call = Call {
                id: "case".parse().map_err(Error::damaged)?,
                tool: wanted.tool.clone(),
                arguments,
                site: None,
            };
            now_ms = wanted.now_ms.unwrap_or(now_ms);
            let Evaluation { outcome: Outcome { verdict, source, reason, .. }, answers, .. } =
                dry_run.evaluate_new(&run, &tools, &call, now_ms, wanted.approve)?;
            let differences = wanted.differences(verdict, source, &reason, &answers);
            if !differences.is_empty() {
                return Err(failed(differences.join("; ")));
            }
        }
    }
    Ok(())
}

/// The tool set that a bundle's tests name.
pub fn tools_of_tests(tests: &Tests, limits: &Limits) -> Result<ToolSet> {
    tool_set(tests, limits).map_err(|problem| Error::invalid(&tests.tools_name, problem))
}
