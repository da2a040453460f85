//! Runs the cases of `tests.yaml`, for `policy test` and for a push alike.

use std::{sync::Arc, time::Instant};

use lockgate_api::{Error, NewRun};
use lockgate_engine::{Engine, LoadedBundle, Report, builtin};
use lockgate_gate::{
    Answer, Arguments, Call, Evaluation, FrozenRun, Limits, Outcome, PermissionPolicy, Row, RunId,
    Source, Tool, ToolSet, Verdict, json::JsonError,
};
use lockgate_results::Screened;
use lockgate_runtime::{policies::Arrival, runs::check_new_run};

use super::{
    Reports,
    cases::{self, Case, DEFAULT_NOW_MS, Setup},
};
use crate::simulation::{GivenTables, SimulatedCall, SimulatedRuns};

const TABLE_MISSING: &str = "table_missing";

/// A loaded bundle, and what its cases have in common.
pub struct Runner {
    pub engine: Arc<Engine>,
    pub bundle: Arc<LoadedBundle>,
    pub tools: ToolSet,
    pub limits: Limits,
    /// Patterns for secret paths, on top of the built-in ones.
    pub secrets: Vec<String>,
    /// Where the engine sends its reports. They stay empty if it has no reporter.
    pub reports: Reports,
    /// A stored bundle is held only to what its cases expect. It may have been pushed before the
    /// other checks were made, and a rollback to it must still work.
    pub arrival: Arrival,
}

/// A case in progress. Its counters start at zero, and its history is empty.
pub struct CaseRun<'a> {
    runner: &'a Runner,
    run: Arc<FrozenRun>,
    simulated: SimulatedRuns,
    tables: GivenTables,
    calls_sent: usize,
    now_ms: u64,
}

/// What came of one call of a case.
pub struct CallOutcome<'a> {
    pub call: &'a cases::Call,
    /// The gate's last answer, which for an approved call is that of its second pass.
    pub decision: Outcome,
    /// What each policy reported on the first pass.
    pub reports: Vec<Report>,
    /// What came of the call's result, if it has one and ran.
    pub result: Option<Screened>,
    /// What each policy that screened the result reported.
    pub result_reports: Vec<Report>,
    /// Why the call fails its case. It is empty if the call passes.
    pub problems: Vec<String>,
    /// Why the call may not test what its author meant it to.
    pub warning: Option<String>,
}

/// Why a case could not be run to its end.
#[derive(Debug, thiserror::Error)]
pub enum CaseError {
    /// No run could be created as the case describes it.
    #[error(transparent)]
    Run(Error),
    #[error("arguments: {problem}")]
    Arguments { line: usize, problem: JsonError },
    #[error("the deadline has passed")]
    Deadline { line: usize },
    /// The gate failed, through no fault of the case.
    #[error(transparent)]
    Gate(#[from] Error),
}

impl Runner {
    /// Stops after the first call that fails, since the later ones depend on it.
    pub fn run_case<'a>(
        &self,
        case: &'a Case,
        deadline: Option<Instant>,
    ) -> Result<Vec<CallOutcome<'a>>, CaseError> {
        let (mut run, mut outcomes) = (self.start(case)?, Vec::new());
        for call in &case.calls {
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(CaseError::Deadline { line: call.line });
            }
            let outcome = run.send(call)?;
            let has_failed = !outcome.problems.is_empty();
            outcomes.push(outcome);
            if has_failed {
                break;
            }
        }
        Ok(outcomes)
    }

    /// Makes the case's run, for a caller that sends the calls itself.
    pub fn start(&self, case: &Case) -> Result<CaseRun<'_>, CaseError> {
        if self.arrival == Arrival::New {
            self.validate_run(case).map_err(CaseError::Run)?;
        }
        let (id, bundle) = (RunId::from_bytes([0; 16]), self.bundle.reference().clone());
        let wanted = case.run.clone();
        let run = Arc::new(FrozenRun {
            trust_tier: wanted.tier.unwrap_or_default(),
            autonomous: wanted.autonomous == Some(true),
            confined: wanted.confined,
            attributes: wanted.attributes,
            workspace: wanted.workspace,
            home: wanted.home,
            secrets: self.secrets.clone(),
            ..FrozenRun::bare(id, bundle, self.tools.digest(), self.limits)
        });
        let (engine, bundle) = (Arc::clone(&self.engine), Arc::clone(&self.bundle));
        let tables = GivenTables::default();
        let simulated = SimulatedRuns::new(engine, bundle, Arc::new(tables.clone()));
        let mut started =
            CaseRun { runner: self, run, simulated, tables, calls_sent: 0, now_ms: DEFAULT_NOW_MS };
        started.set_up(&case.setup);
        Ok(started)
    }

    /// The request that would create this case's run on a real gate.
    pub fn new_run(&self, case: &Case) -> Result<NewRun, Error> {
        case.run.request(self.bundle.reference().digest, self.tools.canonical())
    }

    /// A case proves nothing if a real gate would refuse to create its run.
    fn validate_run(&self, case: &Case) -> Result<(), Error> {
        check_new_run(&self.new_run(case)?)?;
        let mut given = case.tables().flat_map(|tables| tables.0.keys());
        if let Some(name) = given.find(|name| !self.bundle.tables().contains(name)) {
            let problem = format!("`{name}` is not among the `tables` of bundle.toml");
            return Err(Error::invalid("tables", problem));
        }
        let asks = |tool: &&Tool| {
            tool.declaration.permission_policy.is_some_and(PermissionPolicy::can_ask)
        };
        let mut modules = self.bundle.policies().map(|policy| policy.module);
        match self.tools.iter().find(asks) {
            Some(Tool { name, .. }) if !modules.any(builtin::applies_permission_policies) => {
                let problem = format!(
                    "`{name}` has one that asks, but nothing would apply it: add the module \
                     `builtin:tool-permissions` to the bundle"
                );
                Err(Error::invalid("permission_policy", problem))
            }
            _ => Ok(()),
        }
    }

    fn unknown_tool(&self, name: &str) -> String {
        let names = self.tools.iter().map(|tool| tool.name.as_str());
        let likely = lockgate_yaml::nearest(name, names);
        let likely = likely.map(|name| format!("did you mean `{name}`? ")).unwrap_or_default();
        format!(
            "there is no such tool; {likely}To test that, expect \
             `{{verdict: deny, code: unknown_tool}}`"
        )
    }
}

impl CaseRun<'_> {
    /// Evaluates the call, and compares the answer with what it expects. Then it approves the call
    /// and screens its result, if the case says so.
    pub fn send<'a>(&mut self, wanted: &'a cases::Call) -> Result<CallOutcome<'a>, CaseError> {
        let Runner { tools, limits, reports, arrival, .. } = self.runner;
        let arguments = Arguments::parse(Some(&wanted.arguments), limits)
            .map_err(|problem| CaseError::Arguments { line: wanted.line, problem })?;
        self.set_up(&wanted.setup);
        self.calls_sent += 1;
        self.now_ms = wanted.now_ms.unwrap_or(self.now_ms);
        let id = format!("call-{}", self.calls_sent).parse().map_err(Error::damaged)?;
        let call = &Call { id, tool: wanted.tool.clone(), arguments, site: None };
        let call = SimulatedCall { run: &self.run, tools, call, now_ms: self.now_ms };

        let mut evaluation = self.simulated.decide(call, &[])?;
        let first_reports = reports.take();
        let (mut problems, warning) = self.compare(wanted, &evaluation);
        if problems.is_empty() && wanted.approve {
            if *arrival == Arrival::New {
                evaluation = self.simulated.decide(call, &evaluation.asks)?;
                // The second pass is no call of the case, so its reports are dropped.
                reports.take();
                if evaluation.outcome.verdict != Verdict::Allow {
                    problems.push("it was approved, and is still not allowed".into());
                }
            } else {
                self.simulated.record(call, &evaluation, Verdict::Allow);
            }
        }
        let mut result = None;
        if let Some(output) = wanted.output.as_ref().filter(|_| problems.is_empty()) {
            let screening = self.simulated.report(call, &evaluation, output)?;
            if !wanted.expected_result.expects_code(TABLE_MISSING) {
                problems.extend(missing_table(&screening.answers));
            }
            problems.extend(wanted.expected_result.differences(&screening));
            result = Some(screening.screened);
        }
        Ok(CallOutcome {
            call: wanted,
            decision: evaluation.outcome,
            reports: first_reports,
            result,
            result_reports: reports.take(),
            problems,
            warning,
        })
    }

    fn set_up(&mut self, Setup { intent, tables }: &Setup) {
        self.tables.replace(tables);
        self.simulated.tables = Arc::new(self.tables.clone());
        intent.iter().for_each(|text| self.simulated.tell(&self.run.id, text));
    }

    /// Returns the call's problems, and any warning.
    fn compare(
        &self,
        call: &cases::Call,
        evaluation: &Evaluation,
    ) -> (Vec<String>, Option<String>) {
        let Outcome { verdict, source, reason, .. } = &evaluation.outcome;
        let mut problems = call.differences(*verdict, *source, reason, &evaluation.answers);
        if let Some(problem) =
            missing_table(&evaluation.answers).filter(|_| !call.expects("code", TABLE_MISSING))
        {
            problems.insert(0, problem);
        }
        if self.runner.arrival == Arrival::Stored || call.expects_from(*source, reason) {
            return (problems, None);
        }
        // A misspelt tool or argument is denied too, and would pass for a policy's denial.
        if *source == Source::Capability && reason.code.as_str() == "unknown_tool" {
            problems.insert(0, self.runner.unknown_tool(&call.tool));
        }
        let warning = (*source == Source::Schema && problems.is_empty()).then(|| {
            format!(
                "its schema denies this call before any policy sees it ({}); if that is meant, \
                 expect `source: schema`",
                reason.message
            )
        });
        (problems, warning)
    }
}

/// A missing table denies too, and would pass for a denial that the table's rows gave.
fn missing_table(answers: &[Answer]) -> Option<String> {
    let mut reads = answers.iter().flat_map(|answer| &answer.row_reads);
    let name = &reads.find(|read| read.row == Row::NoTable)?.table;
    Some(format!(
        "a policy reads the table `{name}`, which the tests do not give. Add `tables: {{{name}: \
         [KEY, …]}}` or `tables: {{{name}: FILE}}` at the top or in this case; or, to test its \
         absence, expect `code: {TABLE_MISSING}`"
    ))
}
