//! Counts where two bundles' answers differ, for a backtest's report.

use std::collections::{BTreeMap, HashSet};

use lockgate_api::{
    BacktestReport, ChangeExample, DroppedCounters, NotKnown, ResultChange, Standing,
};
use lockgate_gate::{Answer, BundleRef, Call, Counter, Evaluation, Name, Scope, Verdict};
use lockgate_results::Returned;
use lockgate_runtime::policies::Lacking;

use super::Changes;

const CHARACTERS_SHOWN: usize = 300;

pub struct Comparison {
    pub report: BacktestReport,
    changes: Changes,
    /// For each policy, the number of calls on which the candidate omits one of its counters.
    counters_dropped: BTreeMap<Name, u64>,
}

impl Comparison {
    pub fn new(candidate: &BundleRef) -> Self {
        let report = BacktestReport {
            candidate: candidate.clone(),
            runs: 0,
            calls: 0,
            results: 0,
            without_evidence: 0,
            not_known: NotKnown::default(),
            changed: 0,
            more_permissive: 0,
            complete: true,
            groups: Vec::new(),
            result_groups: Vec::new(),
            counters_dropped: Vec::new(),
        };
        Self { report, changes: Changes::default(), counters_dropped: BTreeMap::new() }
    }

    pub fn add_call(
        &mut self,
        run: &str,
        call: &Call,
        (before, answers): (Standing, &[Answer]),
        after: &Evaluation,
    ) {
        self.report.calls += 1;
        // A denial may come before a policy gets to its counters.
        if after.outcome.verdict != Verdict::Deny {
            let kept: HashSet<_> = after.answers.iter().flat_map(shared_counters).collect();
            // A counter that is only read loses nothing when a rule stops reading it.
            let is_dropped = |answer: &&Answer| {
                let mut added = answer.additions.iter().map(|addition| addition.counter);
                added.any(|own| own.scope == Scope::Tenant && !kept.contains(&own))
            };
            for answer in answers.iter().filter(is_dropped) {
                *self.counters_dropped.entry(answer.policy.clone()).or_default() += 1;
            }
        }
        self.changes.add(&call.tool, before, Standing::of(after), || ChangeExample {
            message: Some(shortened(&after.outcome.reason.message)),
            ..example(run, call)
        });
    }

    pub fn add_result(
        &mut self,
        run: &str,
        call: &Call,
        result: &Returned,
        [old, new]: [&[Answer]; 2],
    ) {
        self.report.results += 1;
        if let Some(change) = ResultChange::between(result, old, new) {
            self.changes.add_result(&call.tool, change, || example(run, call));
        }
    }

    pub fn add_lacking(&mut self, lacking: Lacking) {
        match lacking {
            Lacking::Table(name) => {
                self.report.not_known.table += 1;
                self.report.not_known.tables.insert(name);
            }
            Lacking::History => self.report.not_known.history += 1,
        }
    }

    pub fn finish(self) -> BacktestReport {
        let (groups, result_groups) = self.changes.into_groups();
        let calls = groups.iter().map(|group| (group.count, group.more_permissive));
        let results = result_groups.iter().map(|group| (group.count, group.change.more_permissive));
        let counts: Vec<_> = calls.chain(results).collect();
        let dropped = self.counters_dropped.into_iter();
        BacktestReport {
            counters_dropped: dropped
                .map(|(policy, calls)| DroppedCounters { policy, calls })
                .collect(),
            changed: counts.iter().map(|(count, _)| count).sum(),
            more_permissive: counts
                .iter()
                .filter(|(_, looser)| *looser)
                .map(|(count, _)| count)
                .sum(),
            groups,
            result_groups,
            ..self.report
        }
    }
}

fn example(run: &str, call: &Call) -> ChangeExample {
    let arguments = Some(shortened(call.arguments.text()));
    ChangeExample { run: run.into(), tool_call_id: call.id.clone(), arguments, message: None }
}

/// The tenant-wide counters that an answer uses. They outlast a run, and so a change of version.
fn shared_counters(answer: &Answer) -> impl Iterator<Item = Counter> {
    let reads = answer.reads.iter().map(|read| read.counter);
    let additions = answer.additions.iter().map(|addition| addition.counter);
    reads.chain(additions).filter(|counter| counter.scope == Scope::Tenant)
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(CHARACTERS_SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_is_cut_by_characters_and_shows_that_it_was() {
        let whole = "é".repeat(CHARACTERS_SHOWN);
        assert_eq!(shortened(&whole), whole);
        assert_eq!(shortened(&format!("{whole}é")), format!("{whole}…"));
    }
}
