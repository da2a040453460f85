//! A run's calls, and the queries that find them.

use std::collections::{BTreeMap, HashMap};

use lockgate_gate::{CallId, FieldPath, PathStep, Reason, Verdict, json, tool_matches};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    entry::{CallEntry, Declared},
    postings::Postings,
    walk,
    work::{SLOW_STEPS, Work},
};

const LISTED_BY_DEFAULT: usize = 10;
const LISTED_MAX: usize = 1_000;
/// An answer is evidence, so it lists fewer calls if they are large. Its count is still whole.
const LISTED_BYTES_MAX: usize = 2 << 20;

#[derive(Clone, Default)]
pub struct Calls {
    all: Vec<Call>,
    positions: HashMap<CallId, usize>,
    /// The calls that have a text or a number, in their arguments and in their results.
    in_arguments: Postings,
    in_results: Postings,
    /// The calls that have ended with a result that has no fields: text, or one that was not kept.
    without_fields: Vec<usize>,
    bytes: usize,
}

#[derive(Clone)]
pub struct Call {
    pub id: CallId,
    pub tool: Box<str>,
    pub declared: Declared,
    arguments: Box<RawValue>,
    /// In order. A question about an earlier moment goes by the state of that time.
    states: Vec<State>,
    result: Option<Box<RawValue>>,
    /// Whether that result has any.
    has_fields: bool,
}

#[derive(Clone, Copy)]
struct State {
    entry: usize,
    outcome: Outcome,
    /// When the call was last decided.
    at_ms: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Denied,
    Asked,
    Allowed,
    Succeeded,
    Failed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    tools: Option<Vec<String>>,
    outcomes: Option<Vec<Outcome>>,
    within_seconds: Option<u64>,
    arguments: Option<BTreeMap<String, Value>>,
    result: Option<BTreeMap<String, Value>>,
    limit: Option<usize>,
    with_results: Option<bool>,
    /// Whether a result with no fields passes `result`, since it cannot be compared.
    or_without_fields: Option<bool>,
}

/// The values that some fields must equal.
struct Equalities(Vec<(FieldPath, Value)>);

#[derive(Serialize)]
struct Listing<'a> {
    count: usize,
    calls: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    id: &'a CallId,
    tool: &'a str,
    at_ms: u64,
    outcome: Outcome,
    arguments: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
}

impl Calls {
    /// Notes a call's verdict, and returns the call's position.
    pub fn add(&mut self, entry: usize, new: CallEntry, parsed: &Value) -> usize {
        let CallEntry { id, tool, arguments, verdict, declared, at_ms } = new;
        let outcome = match verdict {
            Verdict::Allow => Outcome::Allowed,
            Verdict::Deny => Outcome::Denied,
            Verdict::RequireApproval => Outcome::Asked,
        };
        let position = *self.positions.entry(id.clone()).or_insert(self.all.len());
        if position == self.all.len() {
            let paths = declared.trusted_fields.len() + declared.private_fields.len();
            self.bytes += 512 + 96 * paths + tool.len() + arguments.len();
            index(&mut self.in_arguments, parsed, position);
            let arguments = RawValue::from_string(arguments).unwrap_or_default();
            let (tool, states) = (tool.into(), Vec::new());
            self.all.push(Call {
                id,
                tool,
                declared,
                arguments,
                states,
                result: None,
                has_fields: false,
            });
        }
        self.all[position].states.push(State { entry, outcome, at_ms });
        position
    }

    /// The position of a call that was allowed, and has no result yet.
    pub fn awaiting_result(&self, id: &CallId) -> Option<usize> {
        let position = *self.positions.get(id)?;
        (self.all[position].states.last()?.outcome == Outcome::Allowed).then_some(position)
    }

    pub fn end(&mut self, entry: usize, position: usize, result: Option<&Value>, failed: bool) {
        let call = &mut self.all[position];
        let outcome = if failed { Outcome::Failed } else { Outcome::Succeeded };
        let at_ms = call.states.last().map_or(0, |state| state.at_ms);
        call.states.push(State { entry, outcome, at_ms });
        call.result = result.and_then(|value| serde_json::value::to_raw_value(value).ok());
        call.has_fields = result.is_some_and(has_fields);
        if !call.has_fields {
            self.without_fields.push(position);
        }
        self.bytes += call.result.as_ref().map_or(0, |json| json.get().len());
        result.into_iter().for_each(|value| index(&mut self.in_results, value, position));
    }

    pub fn get(&self, position: usize) -> &Call {
        &self.all[position]
    }

    /// Answers a query by the first `length` entries of the history.
    pub fn search(
        &self,
        query: &str,
        length: usize,
        now_ms: u64,
        work: &mut Work,
    ) -> Result<impl Serialize, Reason> {
        let query: Query =
            serde_json::from_str(query).map_err(|error| bad_query(json::error_message(&error)))?;
        let limit = query.limit.unwrap_or(LISTED_BY_DEFAULT);
        if limit > LISTED_MAX {
            return Err(bad_query(format!("its `limit` is past {LISTED_MAX}")));
        }
        let outcomes = query.outcomes.as_deref();
        let outcomes = outcomes.unwrap_or(&[Outcome::Allowed, Outcome::Succeeded, Outcome::Failed]);
        let window_ms = query.within_seconds.map_or(u64::MAX, |own| own.saturating_mul(1000));
        let (arguments, result) = (Equalities::of(query.arguments)?, Equalities::of(query.result)?);

        let (mut listing, mut listed_bytes) = (Listing { count: 0, calls: Vec::new() }, 0);
        let or_without_fields = query.or_without_fields.unwrap_or(false);
        let candidates = self.candidates(&arguments, &result, or_without_fields);
        work.spend(candidates.len() * SLOW_STEPS)?;
        for call in candidates.into_iter().map(|position| &self.all[position]) {
            let names = |tools: &Vec<String>| tools.iter().any(|own| tool_matches(own, &call.tool));
            let Some(state) = call.states.iter().rfind(|state| state.entry < length) else {
                continue;
            };
            let has_ended = matches!(state.outcome, Outcome::Succeeded | Outcome::Failed);
            let returned = call.result.as_deref().filter(|_| has_ended);
            let is_excused = or_without_fields && has_ended && !call.has_fields;
            if !outcomes.contains(&state.outcome)
                || now_ms.saturating_sub(state.at_ms) > window_ms
                || !query.tools.as_ref().is_none_or(names)
                || !arguments.hold(Some(&call.arguments), work)?
                || !(is_excused || result.hold(returned, work)?)
            {
                continue;
            }
            listing.count += 1;
            let result = returned.filter(|_| query.with_results.unwrap_or(true));
            listed_bytes += call.arguments.get().len() + result.map_or(0, |json| json.get().len());
            if listing.count <= limit && listed_bytes <= LISTED_BYTES_MAX {
                let (Call { id, tool, arguments, .. }, State { at_ms, outcome, .. }) =
                    (call, *state);
                listing.calls.push(Listed { id, tool, at_ms, outcome, arguments, result });
            }
        }
        Ok(listing)
    }

    /// The positions of the calls that may match, latest first.
    fn candidates(
        &self,
        arguments: &Equalities,
        result: &Equalities,
        or_without_fields: bool,
    ) -> Vec<usize> {
        let mut by_result = result.candidates(&self.in_results);
        if let Some(positions) = by_result.as_mut().filter(|_| or_without_fields) {
            positions.extend(&self.without_fields);
        }
        let narrowed = arguments.candidates(&self.in_arguments).into_iter().chain(by_result);
        let mut positions =
            narrowed.min_by_key(Vec::len).unwrap_or_else(|| (0..self.all.len()).rev().collect());
        positions.sort_by(|a, b| b.cmp(a));
        positions.dedup();
        positions
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + self.in_arguments.memory_bytes() + self.in_results.memory_bytes()
    }
}

impl Call {
    pub fn parsed_arguments(&self) -> Value {
        serde_json::from_str(self.arguments.get()).unwrap_or_default()
    }
}

impl Equalities {
    fn of(wanted: Option<BTreeMap<String, Value>>) -> Result<Self, Reason> {
        let read = |(path, value): (String, Value)| Ok((path.parse().map_err(bad_query)?, value));
        wanted.into_iter().flatten().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// `None` if no value narrows the search.
    fn candidates(&self, postings: &Postings) -> Option<Vec<usize>> {
        let mut texts = self.0.iter().filter_map(|(_, value)| walk::text_of(value)).peekable();
        texts.peek().is_some().then(|| postings.candidates(texts).collect())
    }

    fn hold(&self, json: Option<&RawValue>, work: &mut Work) -> Result<bool, Reason> {
        let Some(json) = json.filter(|_| !self.0.is_empty()) else { return Ok(self.0.is_empty()) };
        work.spend(json.get().len() * SLOW_STEPS * self.0.len())?;
        let document = serde_json::from_str(json.get()).unwrap_or_default();
        Ok(self.0.iter().all(|(path, wanted)| {
            let mut is_there = false;
            walk::each(&document, &mut |steps, value| {
                is_there |=
                    PathStep::either_way(steps, |own| path.names(own)) && is_same(value, wanted);
            });
            is_there
        }))
    }
}

/// A list with text in it may be the parts of an MCP result, any of which could say anything.
fn has_fields(result: &Value) -> bool {
    result.as_array().map_or(result.is_object(), |items| items.iter().all(has_fields))
}

fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, a)| other.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => walk::text_of(one).map_or(one == other, |text| Some(text) == walk::text_of(other)),
    }
}

fn index(postings: &mut Postings, document: &Value, position: usize) {
    walk::each(document, &mut |_, value| {
        walk::text_of(value).into_iter().for_each(|text| postings.add(&text, position));
    });
}

fn bad_query(problem: impl std::fmt::Display) -> Reason {
    Reason::new("context_misuse", format!("gave a query of history that cannot be used: {problem}"))
}
