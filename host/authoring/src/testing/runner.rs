//! Runs the cases of `tests.yaml`, for `policy test` and for a push alike.

use std::{sync::Arc, time::Instant};

use lockgate_api::{Error, NewRun};
use lockgate_engine::{Engine, LoadedBundle, Report, builtin};
use lockgate_gate::{
    Arguments, Call, Evaluation, FrozenRun, Limits, Outcome, PermissionPolicy, RunId, Source, Tool,
    ToolSet, Verdict, json::JsonError,
};
use lockgate_runtime::{policies::Arrival, runs::check_new_run};

use super::{
    Reports,
    cases::{self, Case, DEFAULT_NOW_MS},
};
use crate::simulation::{Counters, SimulatedCall};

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

/// A case in progress. Its counters start at zero.
pub struct CaseRun<'a> {
    runner: &'a Runner,
    run: Arc<FrozenRun>,
    counters: Counters<()>,
    now_ms: u64,
}

/// What came of one call of a case.
pub struct CallOutcome<'a> {
    pub call: &'a cases::Call,
    /// The gate's last answer, which for an approved call is that of its second pass.
    pub decision: Outcome,
    /// What each policy reported on the first pass.
    pub reports: Vec<Report>,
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
        Ok(CaseRun { runner: self, run, counters: Counters::default(), now_ms: DEFAULT_NOW_MS })
    }

    /// The request that would create this case's run on a real gate.
    pub fn new_run(&self, case: &Case) -> Result<NewRun, Error> {
        case.run.request(self.bundle.reference().digest, self.tools.canonical())
    }

    /// A case proves nothing if a real gate would refuse to create its run.
    fn validate_run(&self, case: &Case) -> Result<(), Error> {
        check_new_run(&self.new_run(case)?)?;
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
    /// Evaluates the call, compares the answer with what it expects, and approves it if it says so.
    pub fn send<'a>(&mut self, wanted: &'a cases::Call) -> Result<CallOutcome<'a>, CaseError> {
        let Runner { engine, bundle, tools, limits, reports, arrival, .. } = self.runner;
        let arguments = Arguments::parse(Some(&wanted.arguments), limits)
            .map_err(|problem| CaseError::Arguments { line: wanted.line, problem })?;
        let id = "case".parse().map_err(Error::damaged)?;
        let call = &Call { id, tool: wanted.tool.clone(), arguments, site: None };
        self.now_ms = wanted.now_ms.unwrap_or(self.now_ms);
        let (run, now_ms) = (&self.run, self.now_ms);
        let simulated = SimulatedCall { engine, bundle, run, run_key: &(), tools, call, now_ms };

        let mut evaluation = simulated.evaluate(&self.counters, &[])?;
        let first_reports = reports.take();
        let (mut problems, warning) = self.compare(wanted, &evaluation);
        let mut does_run = evaluation.outcome.verdict == Verdict::Allow;
        if problems.is_empty() && wanted.approve {
            does_run = true;
            if *arrival == Arrival::New {
                evaluation = simulated.evaluate(&self.counters, &evaluation.asks)?;
                // The second pass is no call of the case, so its reports are dropped.
                reports.take();
                does_run = evaluation.outcome.verdict == Verdict::Allow;
            }
            problems
                .extend((!does_run).then(|| "it was approved, and is still not allowed".into()));
        }
        if does_run {
            simulated.count(&mut self.counters, &evaluation);
        }
        let decision = evaluation.outcome;
        Ok(CallOutcome { call: wanted, decision, reports: first_reports, problems, warning })
    }

    /// Returns the call's problems, and any warning.
    fn compare(
        &self,
        call: &cases::Call,
        evaluation: &Evaluation,
    ) -> (Vec<String>, Option<String>) {
        let Outcome { verdict, source, reason, .. } = &evaluation.outcome;
        let mut problems = call.differences(*verdict, *source, reason, &evaluation.answers);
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
