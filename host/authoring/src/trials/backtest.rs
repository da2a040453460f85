//! Evaluates recorded calls and results again under a candidate bundle, and finds what would change.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_api::{
    BacktestReport, Error, EvaluationRecord, Evidence, NewBacktest, RecordedCall, RecordedEvent,
    RecordedEventKind, RecordedPage, RecordedQuery, Result, ResultRecord, Standing,
};
use lockgate_engine::Tables;
use lockgate_gate::{Arguments, Call, CallId, Digest, FrozenRun, Name, RunState, ToolSet, Verdict};
use lockgate_results::Returned;
use lockgate_runtime::{
    identity::{Action, Caller},
    policies::{DryRun, PastCall, Sources},
};
use tokio::runtime::Handle;

use super::{Trials, comparison::Comparison, past_run::PastRun};

/// The time limit for a backtest on a server, which shares the machine with live traffic.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Backtest {
    candidate: DryRun,
    /// The baseline. Without one, the candidate is compared with the recorded verdicts.
    against: Option<DryRun>,
    deadline: Option<Instant>,
    /// Some run used another version than `against`. Until then, the recorded verdicts are those of
    /// `against`.
    has_diverged: bool,
    /// The last run of the last page, which the next page may go on with.
    last_run: Option<OpenRun>,
    /// The parsed tool sets of the last page.
    tool_sets: HashMap<Digest, Arc<ToolSet>>,
    comparison: Comparison,
}

/// A run whose events are being gone through.
struct OpenRun {
    frozen: Arc<FrozenRun>,
    tools: Arc<ToolSet>,
    past: PastRun,
    /// The calls whose approval or result is still to come.
    waiting: HashMap<CallId, WaitingCall>,
}

struct WaitingCall {
    call: Call,
    is_earlier: bool,
    later_passes: VecDeque<EvaluationRecord>,
    result: Option<ResultRecord>,
}

impl Backtest {
    pub fn new(candidate: DryRun, against: Option<DryRun>) -> Self {
        Self {
            comparison: Comparison::new(candidate.bundle().reference()),
            candidate,
            against,
            deadline: None,
            has_diverged: false,
            last_run: None,
            tool_sets: HashMap::new(),
        }
    }

    /// How many calls have been evaluated so far.
    pub fn calls(&self) -> u64 {
        self.comparison.report.calls
    }

    /// Whether the pages must be asked for `with_history`.
    pub fn needs_history(&self) -> bool {
        self.sides().any(|side| side.bundle().keeps_history())
    }

    /// Evaluates a page of recorded calls. Pages must be added in order. `tables` gives the rows
    /// that the real policies did not read.
    pub fn add_page(&mut self, page: RecordedPage, tables: &Arc<dyn Tables>) -> Result<()> {
        self.tool_sets.retain(|digest, _| page.tool_sets.contains_key(digest));
        for recorded in page.runs {
            let mut run = match self.last_run.take() {
                Some(open) if open.frozen.id == recorded.run.id => open,
                _ => {
                    let tools = page.tool_sets.get(&recorded.run.tools_digest);
                    let tools = tools
                        .ok_or_else(|| Error::damaged("a page of calls lacks a run's tools"))?;
                    self.open(recorded.run, tools.get(), recorded.keeps_history)?
                }
            };
            let mut events = recorded.events.into_iter().peekable();
            let mut calls = recorded.calls.into_iter().peekable();
            loop {
                let next_call = calls.peek().map_or(u64::MAX, |call| call.seq);
                if next_call == u64::MAX && events.peek().is_none() {
                    break;
                }
                if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    self.comparison.report.complete = false;
                    return Ok(());
                }
                if let Some(event) = events.next_if(|event| event.seq < next_call) {
                    self.add_event(&mut run, event, tables)?;
                } else if let Some(call) = calls.next() {
                    self.add_call(&mut run, call, tables)?;
                }
            }
            self.last_run = Some(run);
        }
        Ok(())
    }

    pub fn finish(self) -> BacktestReport {
        self.comparison.finish()
    }

    fn sides(&self) -> impl Iterator<Item = &DryRun> {
        [&self.candidate].into_iter().chain(&self.against)
    }

    /// The bundle to ask in place of the recorded answers, if they may not be its own.
    fn baseline(&self) -> Option<&DryRun> {
        self.against.as_ref().filter(|_| self.has_diverged)
    }

    fn open(&mut self, run: FrozenRun, tools: &str, kept_history: bool) -> Result<OpenRun> {
        self.comparison.report.runs += 1;
        let tools = match self.tool_sets.get(&run.tools_digest) {
            Some(tools) => Arc::clone(tools),
            None => Arc::new(ToolSet::parse(tools, &run.limits).map_err(Error::damaged)?),
        };
        self.tool_sets.insert(run.tools_digest, Arc::clone(&tools));
        let against = self.against.as_ref().map(|against| against.bundle().reference());
        self.has_diverged |= against.is_some_and(|against| !run.bundles.contains(against));
        let past = PastRun::new(self.needs_history(), kept_history);
        Ok(OpenRun { frozen: Arc::new(run), tools, past, waiting: HashMap::new() })
    }

    fn add_call(
        &mut self,
        run: &mut OpenRun,
        RecordedCall { tool_call_id: id, is_earlier, evidence, .. }: RecordedCall,
        tables: &Arc<dyn Tables>,
    ) -> Result<()> {
        let evidence = evidence.map(|own| serde_json::from_str::<Evidence>(own.get()));
        let evidence = evidence.transpose().map_err(Error::damaged)?;
        let Some(Evidence { tool, arguments, site, evaluations, result, .. }) =
            evidence.filter(|evidence| !evidence.evaluations.is_empty())
        else {
            self.comparison.report.without_evidence += u64::from(!is_earlier);
            run.past.add_gap();
            return Ok(());
        };
        let arguments = Arguments::parse(Some(arguments.get()), &run.frozen.limits);
        let call = Call { id, tool, arguments: arguments.map_err(Error::damaged)?, site };
        if !is_earlier {
            self.compare_call(run, &call, &evaluations, tables)?;
            let did_run = evaluations.last().is_some_and(|last| last.verdict == Verdict::Allow);
            let is_screened = self.sides().any(|side| side.bundle().screens(&call.tool));
            let is_kept = result.as_ref().is_some_and(|result| result.text.is_some());
            self.comparison.report.not_known.result +=
                u64::from(did_run && is_screened && !is_kept);
        }
        let mut later_passes = VecDeque::from(evaluations);
        if let Some(first) = later_passes.pop_front() {
            run.past.add_call(&run.tools, &call, &first, result.is_some());
        }
        if result.is_some() || !later_passes.is_empty() {
            run.waiting
                .insert(call.id.clone(), WaitingCall { call, is_earlier, later_passes, result });
        }
        Ok(())
    }

    fn add_event(
        &mut self,
        run: &mut OpenRun,
        RecordedEvent { kind, tool_call_id, text, .. }: RecordedEvent,
        tables: &Arc<dyn Tables>,
    ) -> Result<()> {
        let Some(id) = tool_call_id else {
            run.past.add_intent(text);
            return Ok(());
        };
        let mut has_failed = kind == RecordedEventKind::GivenBack;
        if let Some(mut waiting) = run.waiting.remove(&id) {
            if kind == RecordedEventKind::Approved
                && let Some(pass) = waiting.later_passes.pop_front()
            {
                run.past.add_call(&run.tools, &waiting.call, &pass, waiting.result.is_some());
            }
            if let Some(record) = waiting.result.take_if(|_| kind == RecordedEventKind::Screened) {
                let returned = record.text.as_ref().map(|text| Returned::new(text, record.failed));
                let returned = returned.map(Arc::new);
                if let Some(returned) = returned.as_ref().filter(|_| !waiting.is_earlier) {
                    self.compare_result(run, &waiting.call, &record, returned, tables)?;
                }
                run.past.add_result(&id, &record, returned.as_deref());
                has_failed = record.failed && record.is_vouched;
            }
            if waiting.result.is_some() || !waiting.later_passes.is_empty() {
                run.waiting.insert(id.clone(), waiting);
            }
        }
        if has_failed {
            self.sides().for_each(|side| side.give_back(&run.frozen.id, &id));
        }
        Ok(())
    }

    fn compare_call(
        &mut self,
        OpenRun { frozen: run, tools, past, .. }: &OpenRun,
        call: &Call,
        passes: &[EvaluationRecord],
        tables: &Arc<dyn Tables>,
    ) -> Result<()> {
        let Some((first, last)) = passes.first().zip(passes.last()) else { return Ok(()) };
        let sources = &Sources { tables: Arc::clone(tables), history: past.history() };
        let EvaluationRecord { now_ms, state, ref observed, ref answers, .. } = *first;
        let past = PastCall { run, tools, call, now_ms, state, observed, answers, sources };
        let booked = if last.verdict == Verdict::Allow { &last.answers[..] } else { &[] };
        let again = |side: &DryRun| side.evaluate(&past, booked, passes.len() > 1);
        match (self.baseline().map(again).transpose()?.transpose(), again(&self.candidate)?) {
            (Ok(instead), Ok(after)) => {
                let before = match &instead {
                    Some(instead) => (Standing::of(instead), &instead.answers[..]),
                    None => {
                        let code = &first.reason.code;
                        (Standing::new(first.verdict, first.source, code, answers), &answers[..])
                    }
                };
                self.comparison.add_call(run.id.as_str(), call, before, &after);
            }
            (Err(lacking), _) | (_, Err(lacking)) => self.comparison.add_lacking(lacking),
        }
        Ok(())
    }

    fn compare_result(
        &mut self,
        OpenRun { frozen: run, tools, past, .. }: &OpenRun,
        call: &Call,
        record: &ResultRecord,
        returned: &Arc<Returned>,
        tables: &Arc<dyn Tables>,
    ) -> Result<()> {
        let ResultRecord { now_ms, ref observed, ref answers, .. } = *record;
        if answers.is_empty() && !self.sides().any(|side| side.bundle().screens(&call.tool)) {
            return Ok(());
        }
        let sources = &Sources { tables: Arc::clone(tables), history: past.history() };
        let state = RunState::default();
        let past = PastCall { run, tools, call, now_ms, state, observed, answers, sources };
        let again = |side: &DryRun| side.screen(&past, returned);
        match (self.baseline().map(again).transpose()?.transpose(), again(&self.candidate)?) {
            (Ok(instead), Ok(after)) => {
                let before = instead.as_ref().unwrap_or(answers);
                self.comparison.add_result(run.id.as_str(), call, returned, [before, &after]);
            }
            (Err(lacking), _) | (_, Err(lacking)) => self.comparison.add_lacking(lacking),
        }
        Ok(())
    }
}

impl Trials {
    /// Compares a pushed digest with the name's active one, for 20 seconds at most.
    pub async fn backtest(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewBacktest,
    ) -> Result<BacktestReport> {
        caller.may(Action::Audit)?;
        let tenant = &caller.tenant;
        let dry_run = |loaded| DryRun::new(Arc::clone(&self.catalog.engine), loaded);
        let candidate = self.bundles.version_of(tenant, name, new.digest).await?;
        let candidate = dry_run(self.load_usable(tenant, &candidate).await?);
        let active = self.bundles.find_bundle(tenant, name.as_str()).await?;
        let active = dry_run(self.load_usable(tenant, &active).await?);
        let deadline = Instant::now() + TIMEOUT;
        let mut backtest =
            Backtest { deadline: Some(deadline), ..Backtest::new(candidate, Some(active)) };
        let with_history = backtest.needs_history();
        let mut query = RecordedQuery { from_ms: new.from_ms, after: None, with_history };
        while backtest.comparison.report.complete {
            let mut page = self.recorded.recorded_calls(caller, name, query.clone()).await?;
            query.after = page.next.take();
            let view = self.tables.view(tenant);
            let tables = view.blocking(Handle::current());
            let add_page = move || backtest.add_page(page, &tables).map(|()| backtest);
            backtest = self.run_trial(tenant, add_page).await?;
            view.check()?;
            if query.after.is_none() {
                break;
            }
            backtest.comparison.report.complete &= Instant::now() <= deadline;
        }
        Ok(backtest.finish())
    }
}
