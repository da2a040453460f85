//! One call, with what has been looked up for it so far.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
};

use chrono::{DateTime, NaiveDateTime};
use lockgate_policy::{Call, Context, Facts, Match, Permissions, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    counters::{Booking, Definition},
    index::{Index, Subject},
    logic::Maybe,
};

/// serde_json would read an object whose key starts like this as some other value.
const RESERVED_KEY: &str = "{\"$serde_json::private::";
/// How many findings a message states. A card lists every origin besides.
const FINDINGS_MAX: usize = 5;
const QUOTED_CHARACTERS_MAX: usize = 200;

pub struct Case<'a, 'c> {
    pub call: &'a Call,
    pub context: &'a Context<'c>,
    pub facts: Facts,
    /// What the rule at hand could not know, for its message.
    pub doubt: Cell<Option<String>>,
    /// What tables and the run's history have said against the call, for the verdict's message.
    pub findings: RefCell<Vec<String>>,
    counters: &'a [Definition],
    /// By the counter's index, as `totals` is.
    bookings: BTreeMap<usize, Booking>,
    totals: RefCell<BTreeMap<usize, Value>>,
    arguments: OnceCell<Option<Value>>,
    result: OnceCell<Option<Value>>,
    permissions: OnceCell<Option<Permissions>>,
    unix_seconds: OnceCell<i64>,
    offsets: RefCell<BTreeMap<String, i32>>,
    matches: RefCell<BTreeMap<String, Vec<Match>>>,
    /// Set where a lookup failed. No verdict stands then.
    failure: OnceCell<String>,
}

impl<'a, 'c> Case<'a, 'c> {
    pub fn new(
        call: &'a Call,
        context: &'a Context<'c>,
        counters: &'a [Definition],
        counters_by_tool: &Index,
    ) -> Result<Self> {
        let mut case = Self {
            call,
            context,
            facts: context.facts()?,
            doubt: Cell::default(),
            findings: RefCell::default(),
            counters,
            bookings: BTreeMap::new(),
            totals: RefCell::default(),
            arguments: OnceCell::new(),
            result: OnceCell::new(),
            permissions: OnceCell::new(),
            unix_seconds: OnceCell::new(),
            offsets: RefCell::default(),
            matches: RefCell::default(),
            failure: OnceCell::new(),
        };
        for index in counters_by_tool.find(&Subject::Call(&case, Maybe)) {
            let booking = counters[index].booking(&case)?;
            case.bookings.extend(booking.map(|booking| (index, booking)));
        }
        Ok(case)
    }

    /// What the call adds, if it ends up allowed.
    pub fn finish(self) -> Result<Vec<Booking>> {
        match self.failure.into_inner() {
            Some(failure) => Err(failure.into()),
            None => Ok(self.bookings.into_values().collect()),
        }
    }

    /// `None` if they cannot be read as what they are.
    pub fn arguments(&self) -> Option<&Value> {
        self.arguments.get_or_init(|| parse(self.call.arguments_json())).as_ref()
    }

    /// What the tool returned, while that is being screened. `None` as for the arguments.
    pub fn result(&self) -> Option<&Value> {
        self.result.get_or_init(|| parse(&self.context.result_json())).as_ref()
    }

    /// After an error, no verdict stands.
    pub fn or_fail<T>(&self, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.failure.get_or_init(|| error.to_string())).ok()
    }

    /// The findings so far, each once, as a part of a message.
    pub fn take_findings(&self) -> String {
        let mut stated = Vec::new();
        for finding in self.findings.take() {
            if stated.contains(&finding) {
                continue;
            }
            if stated.len() == FINDINGS_MAX {
                stated.push("and more".into());
                break;
            }
            stated.push(finding);
        }
        stated.join("; ")
    }

    /// `None` in a run with no agent.
    pub fn permissions(&self) -> Option<&Permissions> {
        let permissions = self.permissions.get_or_init(|| self.context.permissions().ok());
        if permissions.is_none() {
            self.doubt.set(Some("the run has no agent, so its permissions are not known".into()));
        }
        permissions.as_ref()
    }

    /// With this call included, if the counter counts it. `None` if the call does not say which
    /// total is meant.
    pub fn total(&self, index: usize) -> Option<Value> {
        if let Some(total) = self.totals.borrow().get(&index) {
            return Some(total.clone());
        }
        let so_far = self.counters[index].total_so_far(self);
        let mut total = so_far.map_err(|error| self.doubt.set(Some(error.to_string()))).ok()?;
        if let Some(booking) = self.bookings.get(&index) {
            total = &total + &booking.amount;
        }
        let total = Value::Number(total.to_string().parse().ok()?);
        self.totals.borrow_mut().insert(index, total.clone());
        Some(total)
    }

    pub fn unix_seconds(&self) -> i64 {
        *self.unix_seconds.get_or_init(|| (self.context.now_ms() / 1000).cast_signed())
    }

    /// What the clocks in `zone` show.
    pub fn local_time(&self, zone: &str) -> NaiveDateTime {
        let local = || -> Result<_> {
            let seconds = self.unix_seconds() + i64::from(self.offset_seconds(zone)?);
            Ok(DateTime::from_timestamp(seconds, 0).ok_or("the time is out of range")?.naive_utc())
        };
        self.or_fail(local()).unwrap_or_default()
    }

    fn offset_seconds(&self, zone: &str) -> Result<i32> {
        if zone == "UTC" {
            return Ok(0);
        }
        let mut offsets = self.offsets.borrow_mut();
        if !offsets.contains_key(zone) {
            offsets
                .insert(zone.into(), self.context.zone_offset(zone, self.unix_seconds())?.seconds);
        }
        Ok(offsets[zone])
    }

    pub fn match_path(&self, pattern: &str, index: usize) -> Match {
        let mut matches = self.matches.borrow_mut();
        if !matches.contains_key(pattern) {
            matches.insert(pattern.into(), self.context.match_paths(pattern));
        }
        matches[pattern].get(index).copied().unwrap_or(Maybe)
    }
}

/// `None` if the JSON cannot be read as what it is.
pub fn parse<T: DeserializeOwned>(json: &str) -> Option<T> {
    let is_reserved = json.contains('$') && json.contains(RESERVED_KEY);
    serde_json::from_str(json).ok().filter(|_| !is_reserved)
}

/// A value as a finding names it.
pub fn quoted(value: &str) -> String {
    let cut = if value.chars().nth(QUOTED_CHARACTERS_MAX).is_some() { "…" } else { "" };
    format!("`{value:.QUOTED_CHARACTERS_MAX$}{cut}`")
}
