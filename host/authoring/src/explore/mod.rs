//! Searches the calls that a set of tools accepts, for those on which a policy fails or on which
//! two versions differ, and for where each verdict begins and ends.
//!
//! The search knows a policy only by its [`Evaluator`]'s answers, so it works for any module. It starts
//! from each tool's plainest call and moves along one axis at a time: an argument, a list's length,
//! an attribute or the time. Wherever the answer changes it bisects, and goes on from there. Random
//! calls find what needs several things to change at once. [`Hints`] say which values to try first.

mod axes;
mod axis;
#[cfg(feature = "tooling")]
mod bundles;
mod call;
#[cfg(feature = "tooling")]
mod evaluators;
#[cfg(feature = "tooling")]
mod given_tables;
mod hints;
mod mentions;
mod module;
mod numbers;
mod pattern;
mod prober;
mod random;
mod rows;
mod scalars;
mod schema;
mod search;
mod sequences;
mod shape;
mod shrink;
mod sweep;
mod table;
mod target;
#[cfg(test)]
mod tests;
mod tokens;
#[cfg(feature = "tooling")]
mod tool_sets;

use std::rc::Rc;

use lockgate_gate::ToolSet;
use rand::{SeedableRng, rngs::StdRng};
use serde::Serialize;

#[cfg(feature = "tooling")]
pub use self::{
    bundles::{BundleSearch, SearchOutcome},
    tool_sets::SearchTools,
};
pub use self::{
    call::{Answer, Call, Evaluator, Run},
    hints::Version,
    table::{Row, Table, ToolTables},
    target::Untried,
};
use self::{
    hints::Hints, prober::Prober, search::ToolSearch, sequences::Sequences, target::Target,
};

const BUDGET_MIN: u64 = 6_000;
const BUDGET_FOR_EACH_TOOL: u64 = 250;
/// Short sequences are tried early, and long ones last.
const FEW_REPEATS: u64 = 40;
/// Each of these allowances comes on top of the budget, so that what was found is always reported in full.
const CALLS_TO_SHRINK: u64 = 3_000;
const CALLS_TO_TABULATE: u64 = 3_000;

pub struct Search<'a> {
    /// A tool that is the same in several sets is searched once.
    pub tool_sets: &'a [ToolSet],
    /// One version to explore, or two to compare.
    pub versions: &'a [Version],
    pub seed: u64,
    /// About how many calls to try. By default it grows with the number of tools.
    pub budget: Option<u64>,
    /// When a call is made, unless it says otherwise.
    pub now_ms: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// How many calls were evaluated.
    pub calls: u64,
    pub findings: Vec<Finding>,
    pub tools: Vec<ToolTables>,
    pub untried: Vec<Untried>,
}

/// A smallest call on which the evaluator found something, after the calls that must come before it.
#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    pub calls: Vec<Call>,
    /// Whether some of the earlier calls ask, and so count only once they are approved.
    pub needs_approvals: bool,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    FirstFinding,
    Everything,
}

impl Search<'_> {
    /// Spends the whole budget, and reports each kind of finding and each tool's tables.
    pub fn explore<E: Evaluator>(&self, evaluator: E) -> Result<Report, E::Error> {
        self.run(evaluator, Goal::Everything)
    }

    /// Stops at the first finding, and makes no tables.
    pub fn find_first<E: Evaluator>(&self, evaluator: E) -> Result<Report, E::Error> {
        self.run(evaluator, Goal::FirstFinding)
    }

    fn run<E: Evaluator>(&self, evaluator: E, goal: Goal) -> Result<Report, E::Error> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let hints = Hints::gather(self.versions, &target::names_in(self.tool_sets));
        let (targets, untried) = Target::all(self.tool_sets, &hints, self.now_ms, &mut rng);
        let budget = BUDGET_MIN.max(BUDGET_FOR_EACH_TOOL * targets.len() as u64);
        let budget = self.budget.unwrap_or(budget);
        let mut prober = Prober::new(evaluator, self.tool_sets, self.now_ms);
        prober.stops_at_a_finding = goal == Goal::FirstFinding;

        let mut searches: Vec<_> =
            targets.iter().map(|target| ToolSearch::start(target, &hints, &mut prober)).collect();
        let (mut sequences, first) = (Sequences::default(), budget / 5);
        for (calls, repeats_max) in [(first, FEW_REPEATS), (budget - first, budget / 5)] {
            search::share(&mut searches, &mut prober, &mut rng, calls);
            sequences.search(&targets, &mut prober, budget / 2, repeats_max);
        }

        prober.stops_at_a_finding = false;
        let mut tools = Vec::new();
        for search in searches.iter().filter(|_| goal == Goal::Everything) {
            prober.allow(CALLS_TO_TABULATE);
            tools.push(table::tabulate(search, &sequences.limits, &mut prober));
        }
        let findings = shrunk_findings(&targets, &mut prober);
        let calls = prober.finish()?;
        Ok(Report { calls, findings, tools, untried })
    }
}

fn shrunk_findings<E: Evaluator>(targets: &[Target], prober: &mut Prober<E>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (calls, seen) in prober.findings() {
        prober.allow(CALLS_TO_SHRINK);
        let kind = seen.answer.finding.clone();
        let calls = shrink::shrink(prober, targets, calls, &|seen| seen.answer.finding == kind);
        prober.allow(CALLS_TO_SHRINK + calls.len() as u64);
        let seen = prober.probe(&calls).unwrap_or(seen);
        let finding = Finding {
            calls: calls.into_iter().map(Rc::unwrap_or_clone).collect(),
            needs_approvals: seen.follows_an_approval,
            message: seen.answer.message.clone(),
        };
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}
