//! Evaluates the search's calls with the real gate.

use std::{cell::Cell, collections::HashMap, sync::Arc};

use anyhow::Result;
use lockgate_api::Standing;
use lockgate_engine::{Engine, LoadedBundle, Tables};
use lockgate_facts::Place;
use lockgate_gate::{
    Addition, Arguments, Evaluation, Fallback, FrozenRun, Limits, ModuleVerdict, Reason, Reviewer,
    RunId, ToolSet, TrustTier, Verdict,
};

use super::{Answer, Call, Evaluator, Run};
use crate::{
    simulation::{self, SimulatedCall, Simulator},
    testing::cases::DEFAULT_NOW_MS,
};

type Counters = simulation::Counters<Run>;

/// One version of a bundle, and what its runs have in common.
pub struct BundleGate<'a> {
    pub engine: Arc<Engine>,
    pub bundle: Arc<LoadedBundle>,
    pub tables: Arc<dyn Tables>,
    pub tool_sets: &'a [ToolSet],
    pub place: &'a Place,
    pub limits: Limits,
}

/// Finds the calls on which a policy fails.
pub struct FailureFinder<'a>(pub BundleGate<'a>);

/// Finds the calls that `new` treats more leniently than `old`.
pub struct LeniencyFinder<'a> {
    pub old: BundleGate<'a>,
    pub new: BundleGate<'a>,
    /// How many calls told nothing, since both versions failed on them.
    pub failed_in_both: &'a Cell<u64>,
}

impl Evaluator for FailureFinder<'_> {
    type Counters = Counters;
    type Error = anyhow::Error;

    fn evaluate(&mut self, call: &Call, counters: &mut Counters) -> Result<Answer> {
        let evaluation = self.0.evaluate(call, counters)?;
        let failure = evaluation.answers.iter().find_map(|answer| failure(&answer.verdict));
        Ok(Answer {
            finding: failure.map(kind_of),
            message: failure
                .map(|why| format!("[{}] {}", why.code, why.message))
                .unwrap_or_default(),
            ..summary(&evaluation)
        })
    }
}

impl Evaluator for LeniencyFinder<'_> {
    type Counters = [Counters; 2];
    type Error = anyhow::Error;

    fn evaluate(&mut self, call: &Call, [old, new]: &mut [Counters; 2]) -> Result<Answer> {
        let (old, new) = (self.old.evaluate(call, old)?, self.new.evaluate(call, new)?);
        let (from, to) = (Standing::of(&old), Standing::of(&new));
        let goes_ahead = from.verdict != Verdict::Deny && to.verdict != Verdict::Deny;
        let (old, new) = (summary(&old), summary(&new));
        let has_failed = old.verdict == FAILS;
        self.failed_in_both.update(|count| count + u64::from(has_failed && new.verdict == FAILS));
        Ok(Answer {
            verdict: format!("{} -> {}", old.verdict, new.verdict),
            code: format!("{} -> {}", old.code, new.code),
            // A changed rule and a mended failure are different findings, so that shrinking a call
            // cannot slip from one to the other.
            finding: to.is_looser_than(&from).then(|| has_failed.to_string()),
            message: format!("{from} -> {to}"),
            // After a call that only one of them counts, the stricter would seem to have more room.
            added: old.added.or(new.added).filter(|_| goes_ahead),
            was_approved: old.was_approved || new.was_approved,
            reads_counters: old.reads_counters || new.reads_counters,
            fuel: old.fuel.max(new.fuel),
        })
    }
}

impl BundleGate<'_> {
    /// An ask is taken as approved, and so adds to its counters.
    fn evaluate(&self, call: &Call, counters: &mut Counters) -> Result<Evaluation> {
        let (tools, now_ms) =
            (&self.tool_sets[call.tool_set], call.now_ms.unwrap_or(DEFAULT_NOW_MS));
        let (id, bundle) = (RunId::from_bytes([0; 16]), self.bundle.reference().clone());
        let Place { workspace, home, secrets, .. } = self.place.clone();
        let run = Arc::new(FrozenRun {
            trust_tier: if call.run.read_only { TrustTier::ReadOnly } else { TrustTier::Standard },
            autonomous: call.run.autonomous,
            confined: call.run.confined,
            attributes: call.run.attributes.clone(),
            workspace,
            home,
            secrets,
            ..FrozenRun::bare(id, bundle, tools.digest(), self.limits)
        });
        // The search bounds the size of its own calls.
        let mut unbounded = self.limits;
        unbounded.argument_bytes = usize::MAX;
        let simulated = SimulatedCall {
            run: &run,
            tools,
            call: &lockgate_gate::Call {
                id: "search".parse()?,
                tool: call.tool.clone(),
                arguments: Arguments::parse(Some(&call.arguments.to_string()), &unbounded)?,
                site: None,
            },
            now_ms,
        };
        let Self { engine, bundle, tables, .. } = self;
        let (history, run_key) = (Arc::default(), &call.run);
        let simulator = Simulator { engine, bundle, tables, history, counters, run_key };
        let evaluation = simulator.evaluate(simulated, &[])?;
        if evaluation.outcome.verdict != Verdict::Deny {
            counters.add(run_key, &evaluation, now_ms);
        }
        Ok(evaluation)
    }
}

const FAILS: &str = "fails";

/// What the policies said, so that a table shows nothing that the gate does for any policy, such
/// as an autonomous run's fallback.
fn summary(evaluation: &Evaluation) -> Answer {
    let Evaluation { outcome, answers, .. } = evaluation;
    let strictness = |verdict: &&ModuleVerdict| match verdict {
        _ if failure(verdict).is_some() => 3,
        ModuleVerdict::Allow => 0,
        ModuleVerdict::RequireApproval { .. } => 1,
        _ => 2,
    };
    let verdicts = || answers.iter().map(|answer| &answer.verdict);
    let strictest = verdicts().map(|verdict| strictness(&verdict)).max();
    let deciding = || verdicts().filter(|verdict| Some(strictness(verdict)) == strictest);
    let terms: Vec<_> = deciding().flat_map(terms_of_ask).collect();
    let codes: Vec<_> = deciding().filter_map(|one| Some(one.parts().1?.code.as_str())).collect();
    let word = ["allow", "ask", "deny", FAILS][strictest.unwrap_or(2)];
    let added = sum_of(&evaluation.additions_if_run());
    Answer {
        verdict: if terms.is_empty() {
            word.into()
        } else {
            format!("{word} ({})", terms.join(", "))
        },
        code: if answers.is_empty() { outcome.reason.code.to_string() } else { codes.join(", ") },
        added: Some(added).filter(|sum| *sum > 0.0 && outcome.verdict != Verdict::Deny),
        was_approved: outcome.verdict == Verdict::RequireApproval,
        reads_counters: evaluation.reads().next().is_some(),
        fuel: answers.iter().map(|answer| answer.fuel).sum(),
        ..Answer::default()
    }
}

/// A decimal's fractions are added to counters of their own, in smaller units.
fn sum_of(additions: &[Addition]) -> f64 {
    let fractions =
        additions.iter().flat_map(|whole| whole.counter.fractions().into_iter().zip([1e-9, 1e-18]));
    let units: HashMap<_, _> = fractions.collect();
    additions.iter().map(|one| one.amount as f64 * units.get(&one.counter).unwrap_or(&1.0)).sum()
}

/// Lists the terms of an ask that are not the default.
fn terms_of_ask(verdict: &ModuleVerdict) -> Vec<String> {
    let ModuleVerdict::RequireApproval { reviewer, fallback, .. } = verdict else {
        return Vec::new();
    };
    let mut terms = Vec::new();
    match reviewer {
        Reviewer::Auto => terms.push("auto".into()),
        Reviewer::Human { group, approvers } => {
            terms.extend(group.as_ref().map(|group| format!("group:{group}")));
            terms.extend((*approvers > 1).then(|| format!("{approvers} approvers")));
        }
    }
    terms.extend((*fallback == Fallback::Allow).then(|| "falls back to allow".into()));
    terms
}

fn failure(verdict: &ModuleVerdict) -> Option<&Reason> {
    match verdict {
        ModuleVerdict::Failed(why) => Some(why),
        ModuleVerdict::Deny(why) if why.code.as_str() == "policy_failed" => Some(why),
        _ => None,
    }
}

/// The message without the numbers and the quotations that it may take from the call.
fn kind_of(failure: &Reason) -> String {
    let unquoted = failure.message.split('"').step_by(2).flat_map(str::split_whitespace);
    let words = unquoted.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.collect::<Vec<_>>().join(" ")
}
