//! Judges calls again under a candidate, and finds the verdicts that it would change.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_api::{
    BacktestReport, ChangeExample, DroppedCounters, Error, Evidence, NewBacktest, RecordedCall,
    RecordedPage, RecordedQuery, Result, Standing,
};
use lockgate_gate::{
    Answer, Arguments, Call, Counter, Digest, Evaluation, FrozenRun, Name, RunId, Scope, ToolSet,
    Verdict,
};
use lockgate_runtime::{
    identity::{Action, Caller},
    policies::DryRun,
};

use super::{Trials, changes::Changes};

const CHARACTERS_SHOWN: usize = 300;
/// For one that a server runs, beside its traffic.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Backtest {
    candidate: DryRun,
    /// Without one, the candidate is held against the verdicts as they were given.
    against: Option<DryRun>,
    deadline: Option<Instant>,
    /// Until a run held another version, the record is what `against` would say.
    has_diverged: bool,
    last_run: Option<RunId>,
    /// Those of the last page.
    tool_sets: HashMap<Digest, Arc<ToolSet>>,
    changes: Changes,
    /// For each policy, the calls on which the candidate leaves one of its counters out.
    counters_dropped: BTreeMap<Name, u64>,
    report: BacktestReport,
}

/// Those that outlast a run, and so a change of version.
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

impl Backtest {
    pub fn new(candidate: DryRun, against: Option<DryRun>) -> Self {
        let report = BacktestReport {
            candidate: candidate.bundle().clone(),
            runs: 0,
            calls: 0,
            without_evidence: 0,
            changed: 0,
            more_permissive: 0,
            complete: true,
            groups: Vec::new(),
            counters_dropped: Vec::new(),
        };
        Self {
            candidate,
            against,
            deadline: None,
            has_diverged: false,
            last_run: None,
            tool_sets: HashMap::new(),
            changes: Changes::default(),
            counters_dropped: BTreeMap::new(),
            report,
        }
    }

    /// How many have been judged again so far.
    pub fn calls(&self) -> u64 {
        self.report.calls
    }

    /// Pages must come in their order.
    pub fn add_page(&mut self, page: RecordedPage) -> Result<()> {
        self.tool_sets.retain(|digest, _| page.tool_sets.contains_key(digest));
        for recorded in page.runs {
            let run = Arc::new(recorded.run);
            self.report.runs +=
                u64::from(self.last_run.replace(run.id.clone()).as_ref() != Some(&run.id));
            let tools = match self.tool_sets.get(&run.tools_digest) {
                Some(tools) => Arc::clone(tools),
                None => {
                    let text = page.tool_sets.get(&run.tools_digest).map_or("", |text| text.get());
                    Arc::new(ToolSet::parse(text, &run.limits).map_err(Error::damaged)?)
                }
            };
            self.tool_sets.insert(run.tools_digest, Arc::clone(&tools));
            self.has_diverged |= self
                .against
                .as_ref()
                .is_some_and(|against| !run.bundles.contains(against.bundle()));
            for call in recorded.calls {
                if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    self.report.complete = false;
                    return Ok(());
                }
                self.add_recorded(&run, &tools, call)?;
            }
        }
        Ok(())
    }

    /// For a call that has no record. `label` stands for its run in the report.
    pub fn add_call(
        &mut self,
        label: &str,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        call: &Call,
        now_ms: u64,
    ) -> Result<()> {
        let against = self.against.as_ref().ok_or(Error::NotFound("bundle to compare with"))?;
        let before = against.evaluate(run, tools, call, now_ms)?;
        let after = self.candidate.evaluate(run, tools, call, now_ms)?;
        self.compare(label, call, (Standing::of(&before), &before.answers), &after);
        Ok(())
    }

    pub fn finish(self) -> BacktestReport {
        let groups = self.changes.into_groups();
        let looser = groups.iter().filter(|group| group.more_permissive);
        let dropped = self.counters_dropped.into_iter();
        BacktestReport {
            counters_dropped: dropped
                .map(|(policy, calls)| DroppedCounters { policy, calls })
                .collect(),
            changed: groups.iter().map(|group| group.count).sum(),
            more_permissive: looser.map(|group| group.count).sum(),
            groups,
            ..self.report
        }
    }

    fn add_recorded(
        &mut self,
        run: &Arc<FrozenRun>,
        tools: &ToolSet,
        recorded: RecordedCall,
    ) -> Result<()> {
        let Some(evidence) = recorded.evidence else {
            self.report.without_evidence += 1;
            return Ok(());
        };
        let Evidence { tool, arguments, site, evaluations, .. } =
            serde_json::from_str(evidence.get()).map_err(Error::damaged)?;
        let arguments =
            Arguments::parse(Some(arguments.get()), &run.limits).map_err(Error::damaged)?;
        let call = Call { id: recorded.tool_call_id, tool, arguments, site };
        let again = |side: &DryRun| side.evaluate_again(run, tools, &call, &evaluations);
        let against = self.against.as_ref().filter(|_| self.has_diverged);
        let instead = against.map(again).transpose()?.flatten().map(|(_, before)| before);
        match again(&self.candidate)?.zip(evaluations.first()) {
            Some(((recorded, after), first)) => {
                let before = match &instead {
                    Some(instead) => (Standing::of(instead), &instead.answers[..]),
                    None => (recorded, &first.answers[..]),
                };
                self.compare(run.id.as_str(), &call, before, &after);
            }
            None => self.report.without_evidence += 1,
        }
        Ok(())
    }

    fn compare(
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
            // One that is only read loses nothing when a rule stops reading it.
            let is_dropped = |answer: &&Answer| {
                let mut added = answer.additions.iter().map(|addition| addition.counter);
                added.any(|own| own.scope == Scope::Tenant && !kept.contains(&own))
            };
            for answer in answers.iter().filter(is_dropped) {
                *self.counters_dropped.entry(answer.policy.clone()).or_default() += 1;
            }
        }
        self.changes.add(&call.tool, before, Standing::of(after), || ChangeExample {
            run: run.into(),
            tool_call_id: call.id.clone(),
            arguments: Some(shortened(call.arguments.text())),
            message: Some(shortened(&after.outcome.reason.message)),
        });
    }
}

impl Trials {
    /// Holds a pushed digest against what its name points to, for 20 seconds at most.
    pub async fn backtest(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewBacktest,
    ) -> Result<BacktestReport> {
        caller.may(Action::Audit)?;
        let tenant = &caller.tenant;
        let candidate =
            self.dry_run(tenant, &self.bundles.version_of(tenant, name, new.digest).await?).await?;
        let active =
            self.dry_run(tenant, &self.bundles.find_bundle(tenant, name.as_str()).await?).await?;
        let deadline = Instant::now() + TIMEOUT;
        let mut backtest =
            Backtest { deadline: Some(deadline), ..Backtest::new(candidate, Some(active)) };
        let mut query = RecordedQuery { from_ms: new.from_ms, after: None };
        while backtest.report.complete {
            let mut page = self.history.recorded_calls(caller, name, query.clone()).await?;
            query.after = page.next.take();
            let add_page = move || backtest.add_page(page).map(|()| backtest);
            backtest = self.run_trial(tenant, add_page).await?;
            if query.after.is_none() {
                break;
            }
            backtest.report.complete &= Instant::now() <= deadline;
        }
        Ok(backtest.finish())
    }
}
