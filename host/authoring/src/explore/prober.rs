//! Sends calls to the evaluator, within a budget, and notes what comes of them.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use lockgate_gate::{Limits, ToolSet};

use super::{Answer, Call, Evaluator};

/// The budget is kept in validations, so that a search which makes no valid call still ends.
const VALIDATIONS_IN_A_CALL: u64 = 16;
/// A call that burns much fuel counts as several, so that a slow policy is not searched for hours.
const FUEL_OF_A_CALL: u64 = 4_000_000;
const FINDINGS_FOR_A_TOOL_MAX: usize = 5;

/// Calls in order, of which the last is the one whose answer matters.
pub type Trial = Vec<Rc<Call>>;
/// A number that is equal for answers that are alike.
pub type Class = usize;

#[derive(Clone)]
pub struct Seen {
    pub class: Class,
    pub answer: Rc<Answer>,
    pub follows_an_approval: bool,
}

/// A group of one tool's calls whose answers are alike.
#[derive(Clone, Default)]
pub struct CounterUse {
    pub first_reader: Option<Rc<Call>>,
    pub first_adder: Option<Rc<Call>>,
    pub largest_adder: Option<(Rc<Call>, f64)>,
}

pub struct Prober<'a, E: Evaluator> {
    pub stops_at_a_finding: bool,
    pub counter_uses: BTreeMap<(usize, String, Class), CounterUse>,
    evaluator: E,
    sets: &'a [ToolSet],
    now_ms: u64,
    calls: u64,
    spent: u64,
    limit: u64,
    error: Option<E::Error>,
    /// The first answer of each class.
    answers: Vec<Rc<Answer>>,
    classes: HashMap<(String, String, Option<String>), Class>,
    /// Cached answers, for calls with nothing before them.
    known: HashMap<Rc<Call>, Seen>,
    /// The earlier calls of the last sequence, which the next one mostly shares.
    history: Vec<Booked<E::Counters>>,
    findings: Vec<(Trial, Seen)>,
}

struct Booked<C> {
    call: Rc<Call>,
    counters_after: C,
    needed_an_approval: bool,
}

impl<'a, E: Evaluator> Prober<'a, E> {
    pub fn new(evaluator: E, sets: &'a [ToolSet], now_ms: u64) -> Self {
        Self {
            stops_at_a_finding: false,
            counter_uses: BTreeMap::new(),
            evaluator,
            sets,
            now_ms,
            calls: 0,
            spent: 0,
            limit: 0,
            error: None,
            answers: Vec::new(),
            classes: HashMap::new(),
            known: HashMap::new(),
            history: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// From now on, this many more calls may be evaluated.
    pub fn allow(&mut self, calls: u64) {
        self.limit = self.spent.saturating_add(calls.saturating_mul(VALIDATIONS_IN_A_CALL));
    }

    /// The unit is one call.
    pub fn spent(&self) -> u64 {
        self.spent / VALIDATIONS_IN_A_CALL
    }

    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Whether the whole search is over.
    pub fn is_done(&self) -> bool {
        self.error.is_some() || (self.stops_at_a_finding && !self.findings.is_empty())
    }

    pub fn must_pause(&self) -> bool {
        self.is_done() || self.spent >= self.limit
    }

    pub fn answer_of(&self, class: Class) -> &Answer {
        &self.answers[class]
    }

    pub fn findings(&self) -> Vec<(Trial, Seen)> {
        self.findings.clone()
    }

    /// How many calls were evaluated.
    pub fn finish(self) -> Result<u64, E::Error> {
        self.error.map_or(Ok(self.calls), Err)
    }

    pub fn is_valid(&mut self, call: &Call) -> bool {
        self.spent += 1;
        let tool = self.sets.get(call.tool_set).and_then(|set| set.resolve(&call.tool));
        let schema = tool.and_then(|tool| tool.schema.compiled().ok());
        let work = Limits::default().schema.work;
        call.arguments.is_object()
            && schema.is_some_and(|schema| schema.validate(&call.arguments, work).is_ok())
    }

    pub fn probe_one(&mut self, call: &Rc<Call>) -> Option<Seen> {
        self.probe(std::slice::from_ref(call))
    }

    /// None if a call is not valid, if an earlier one adds to no counter, or if the search must pause.
    pub fn probe(&mut self, trial: &[Rc<Call>]) -> Option<Seen> {
        let (last, earlier) = trial.split_last()?;
        if let Some(seen) = self.known.get(last).filter(|_| earlier.is_empty()) {
            return Some(seen.clone());
        }
        if !trial.is_sorted_by_key(|call| call.now_ms.unwrap_or(self.now_ms)) {
            return None;
        }
        let (mut counters, follows_an_approval) = self.book(earlier)?;
        let answer = Rc::new(self.ask(last, &mut counters)?);
        let key = (answer.verdict.clone(), answer.code.clone(), answer.finding.clone());
        let class = *self.classes.entry(key).or_insert_with(|| {
            self.answers.push(Rc::clone(&answer));
            self.answers.len() - 1
        });
        let seen = Seen { class, answer, follows_an_approval };
        if earlier.is_empty() {
            self.known.insert(Rc::clone(last), seen.clone());
            self.note_counters(last, &seen);
        }
        self.note_finding(trial, &seen);
        Some(seen)
    }

    /// The counters after these calls, and whether any of them had to be approved.
    fn book(&mut self, calls: &[Rc<Call>]) -> Option<(E::Counters, bool)> {
        let state = |booked: Option<&Booked<E::Counters>>| {
            booked
                .map(|last| (last.counters_after.clone(), last.needed_an_approval))
                .unwrap_or_default()
        };
        let shared =
            self.history.iter().zip(calls).take_while(|(old, new)| old.call == **new).count();
        for (position, call) in calls.iter().enumerate().skip(shared) {
            self.history.truncate(position);
            let (mut counters_after, approved_before) = state(self.history.last());
            let answer =
                self.ask(call, &mut counters_after).filter(|answer| answer.added.is_some())?;
            let needed_an_approval = approved_before || answer.was_approved;
            self.history.push(Booked { call: Rc::clone(call), counters_after, needed_an_approval });
        }
        Some(state(self.history[..calls.len()].last()))
    }

    fn ask(&mut self, call: &Call, counters: &mut E::Counters) -> Option<Answer> {
        if self.must_pause() || !self.is_valid(call) {
            return None;
        }
        let answer = self
            .evaluator
            .evaluate(call, counters)
            .map_err(|error| self.error = Some(error))
            .ok()?;
        self.calls += 1;
        self.spent += (1 + answer.fuel / FUEL_OF_A_CALL) * VALIDATIONS_IN_A_CALL - 1;
        Some(answer)
    }

    fn note_counters(&mut self, call: &Rc<Call>, Seen { class, answer, .. }: &Seen) {
        if !answer.reads_counters && answer.added.is_none() {
            return;
        }
        let uses = self.counter_uses.entry((call.tool_set, call.tool.clone(), *class)).or_default();
        if answer.reads_counters {
            uses.first_reader.get_or_insert_with(|| Rc::clone(call));
        }
        if let Some(added) = answer.added {
            uses.first_adder.get_or_insert_with(|| Rc::clone(call));
            if uses.largest_adder.as_ref().is_none_or(|(_, largest)| added > *largest) {
                uses.largest_adder = Some((Rc::clone(call), added));
            }
        }
    }

    fn note_finding(&mut self, trial: &[Rc<Call>], seen: &Seen) {
        if seen.answer.finding.is_none() {
            return;
        }
        let tool = |trial: &[Rc<Call>]| trial.last().map(|call| call.tool.clone());
        let own = self.findings.iter().filter(|(other, _)| tool(other) == tool(trial));
        let kinds: Vec<_> = own.map(|(_, other)| &other.answer.finding).collect();
        if kinds.len() < FINDINGS_FOR_A_TOOL_MAX && !kinds.contains(&&seen.answer.finding) {
            self.findings.push((trial.to_vec(), seen.clone()));
        }
    }
}
