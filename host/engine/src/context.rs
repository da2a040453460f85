//! The `context` interface: answers a guest's questions, and notes what it read and added.

use std::{collections::HashSet, sync::Arc};

use lockgate_gate::{
    Addition, CallFacts, Counter, FrozenRun, Match, Name, Question, Scope, TotalRead, TrustTier,
    ZoneOffset, ZoneRead, permissions::Standing, schema::InputSchema,
};
use wasmtime::Result;

use crate::{
    Totals, amount,
    bindings::{context, types},
    observations::Observations,
    sandbox::{Guest, Violation},
    zones,
};

/// Host calls burn no fuel, so they have bounds of their own.
const CALLS_MAX: usize = 10_000;
const BYTES_MAX: usize = 16 << 20;
/// A step is a byte of a pattern against a byte of a path.
const MATCHING_MAX: usize = 256 << 20;
const PAST_MATCHING_MAX: Violation = Violation::Context(MATCHING_MAX, "steps of matching paths");
const QUICK_MATCHING_MAX: usize = 2 << 20;
/// Each counter is a row, or with fractions three, that the decision's transaction must check.
const COUNTERS_MAX: usize = 64;

pub struct CallContext {
    pub run: Arc<FrozenRun>,
    pub totals: Arc<dyn Totals>,
    pub bundle: Name,
    pub policy: Name,
    /// The name that its counters are kept under.
    pub counters: Name,
    pub now_ms: u64,
    pub is_confined: bool,
    pub tool_is_read_only: bool,
    pub tool_declaration: Arc<str>,
    pub tool_schema: Arc<InputSchema>,
    /// Absent in a run that has no agent.
    pub standing: Option<Arc<Standing>>,
    pub facts: CallFacts,
    /// This policy's index among the run's policies.
    pub position: usize,
    pub is_quick: bool,
    pub observations: Observations,
    pub log: ContextLog,
}

#[derive(Default)]
pub struct ContextLog {
    pub reads: Vec<TotalRead>,
    pub additions: Vec<Addition>,
    pub path_matches: Vec<String>,
    pub zone_reads: Vec<ZoneRead>,
    pub approvers: Option<u32>,
    pub remember: Vec<String>,
    /// The counters whose additions are given back if the call fails.
    given_back: HashSet<Counter>,
    /// How many of `reads`, and of `additions`, only hold another counter's fractions.
    fractions_read: usize,
    fractions_added: usize,
    calls: usize,
    bytes: usize,
    matching: usize,
}

impl Guest {
    fn asked(&mut self, bytes: usize) -> Result<&mut CallContext, Violation> {
        let context = self.context.as_mut().ok_or(Violation::NoCall)?;
        context.log.calls += 1;
        context.log.bytes += bytes;
        if context.log.calls > CALLS_MAX {
            return Err(Violation::Context(CALLS_MAX, "calls to `context`"));
        }
        if context.log.bytes > BYTES_MAX {
            return Err(Violation::Context(BYTES_MAX, "bytes passed to `context`"));
        }
        Ok(context)
    }

    fn ask_history(&mut self, question: Question<'_>) -> Result<String> {
        let context = self.asked(question.text().len())?;
        let json = context.observations.ask_history(question, context.now_ms)?;
        self.asked(json.len())?;
        Ok(json)
    }
}

impl CallContext {
    fn match_paths(&mut self, pattern: &str) -> Result<String, Violation> {
        let facts = self.facts.get().map_err(|_| Violation::TooSlow)?;
        let path_bytes =
            facts.paths.iter().flat_map(|path| path.through.iter().chain([&path.path]));
        let work = path_bytes.map(String::len).sum::<usize>().saturating_mul(pattern.len());
        // Each letter is kept as evidence, which this bounds to a megabyte.
        self.log.matching =
            self.log.matching.saturating_add(work.max(facts.paths.len() * (MATCHING_MAX >> 20)));
        if self.log.matching > MATCHING_MAX {
            return Err(PAST_MATCHING_MAX);
        }
        if self.is_quick && self.log.matching > QUICK_MATCHING_MAX {
            return Err(Violation::TooSlow);
        }
        let letter = |found| match found {
            Match::Never => 'n',
            Match::Maybe => 'm',
            Match::Always => 'a',
        };
        Ok(facts.match_paths(pattern).into_iter().map(letter).collect())
    }

    fn counter(&self, counter: &context::Counter) -> Counter {
        let scope = match counter.scope {
            context::Scope::Run => Scope::Run,
            context::Scope::Tenant => Scope::Tenant,
        };
        Counter::new(&self.bundle, &self.counters, scope, &counter.key)
    }

    fn read(&mut self, counter: Counter, row: Row) -> Result<u64, Violation> {
        if let Some(earlier) = self.log.reads.iter().find(|read| read.counter == counter) {
            return Ok(earlier.total);
        }
        row.check_limit(self.log.reads.len(), &mut self.log.fractions_read)?;
        let total = self.totals.total(&counter);
        self.log.reads.push(TotalRead { counter, total });
        Ok(total)
    }

    fn zone_offset(
        &mut self,
        zone: String,
        unix_seconds: i64,
    ) -> Result<Option<ZoneOffset>, Violation> {
        if zone.len() > zones::NAME_BYTES_MAX {
            return Ok(None);
        }
        let offset = match self.facts.recorded_zone_reads(self.position) {
            None => zones::offset(&zone, unix_seconds),
            Some(recorded) => recorded
                .get(self.log.zone_reads.len())
                .filter(|read| read.zone == zone && read.unix_seconds == unix_seconds)
                .ok_or(Violation::Unrecorded)?
                .offset
                .clone(),
        };
        self.log.zone_reads.push(ZoneRead { zone, unix_seconds, offset: offset.clone() });
        Ok(offset)
    }
}

impl ContextLog {
    /// Its additions, each marked if it is to be given back.
    pub fn take_additions(&mut self) -> Vec<Addition> {
        for addition in &mut self.additions {
            addition.give_back = self.given_back.contains(&addition.counter);
        }
        std::mem::take(&mut self.additions)
    }

    fn add(&mut self, addition: Addition, row: Row) -> Result<(), Violation> {
        match self.additions.iter_mut().find(|earlier| earlier.counter == addition.counter) {
            Some(earlier) => {
                earlier.amount = earlier.amount.saturating_add(addition.amount);
                earlier.keep_at_least(addition.keep_seconds);
            }
            None => {
                row.check_limit(self.additions.len(), &mut self.fractions_added)?;
                self.additions.push(addition);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Row {
    Whole,
    Fraction,
}

impl Row {
    /// A counter's fractions do not count towards the limit.
    fn check_limit(self, rows: usize, fractions: &mut usize) -> Result<(), Violation> {
        match self {
            Self::Fraction => *fractions += 1,
            Self::Whole if rows - *fractions < COUNTERS_MAX => {}
            Self::Whole => return Err(Violation::Context(COUNTERS_MAX, "counters")),
        }
        Ok(())
    }
}

fn addition(counter: Counter, amount: u64, keep_seconds: Option<u64>) -> Addition {
    Addition { counter, amount, keep_seconds, give_back: false }
}

impl types::Host for Guest {}

impl context::Host for Guest {
    fn attribute(&mut self, name: String) -> Result<Option<String>> {
        Ok(self.asked(name.len())?.run.attributes.get(&name).cloned())
    }

    fn attribute_names(&mut self) -> Result<Vec<String>> {
        let names: Vec<String> = self.asked(0)?.run.attributes.keys().cloned().collect();
        self.asked(names.iter().map(|name| name.len() + 8).sum())?;
        Ok(names)
    }

    fn print(&mut self, text: Vec<u8>) -> Result<()> {
        Ok(self.wasi.print(&text)?)
    }

    fn now(&mut self) -> Result<u64> {
        Ok(self.asked(0)?.now_ms)
    }

    fn total(&mut self, counter: context::Counter) -> Result<u64> {
        let context = self.asked(counter.key.len())?;
        Ok(context.read(context.counter(&counter), Row::Whole)?)
    }

    fn total_decimal(&mut self, counter: context::Counter) -> Result<String> {
        let context = self.asked(counter.key.len())?;
        let counter = context.counter(&counter);
        let [coarse, fine] = counter.fractions();
        Ok(amount::join([
            context.read(counter, Row::Whole)?,
            context.read(coarse, Row::Fraction)?,
            context.read(fine, Row::Fraction)?,
        ]))
    }

    fn add(
        &mut self,
        counter: context::Counter,
        amount: u64,
        keep_seconds: Option<u64>,
    ) -> Result<()> {
        let context = self.asked(counter.key.len())?;
        let counter = context.counter(&counter);
        Ok(context.log.add(addition(counter, amount, keep_seconds), Row::Whole)?)
    }

    fn add_decimal(
        &mut self,
        counter: context::Counter,
        amount: String,
        keep_seconds: Option<u64>,
    ) -> Result<()> {
        let context = self.asked(counter.key.len() + amount.len())?;
        let counter = context.counter(&counter);
        let [amount, fractions @ ..] = amount::split(&amount).ok_or(Violation::Amount)?;
        let log = &mut context.log;
        log.add(addition(counter, amount, keep_seconds), Row::Whole)?;
        for (counter, amount) in counter.fractions().into_iter().zip(fractions) {
            // Adding nothing still keeps earlier fractions for as long as the whole.
            if amount > 0 || !log.reads.contains(&TotalRead { counter, total: 0 }) {
                log.add(addition(counter, amount, keep_seconds), Row::Fraction)?;
            }
        }
        Ok(())
    }

    fn zone_offset(&mut self, zone: String, unix_seconds: i64) -> Result<Option<context::Offset>> {
        let offset = if self.is_inspected {
            zones::offset(&zone, unix_seconds)
        } else {
            self.asked(zone.len())?.zone_offset(zone, unix_seconds)?
        };
        Ok(offset
            .map(|ZoneOffset { seconds, abbreviation }| context::Offset { seconds, abbreviation }))
    }

    fn give_back_on_failure(&mut self, counter: context::Counter) -> Result<()> {
        let context = self.asked(counter.key.len())?;
        let counter = context.counter(&counter);
        context.log.given_back.extend(counter.fractions().into_iter().chain([counter]));
        Ok(())
    }

    fn lookup(&mut self, table: String, key: String) -> Result<Option<String>> {
        let json = self.asked(table.len() + key.len())?.observations.lookup(&table, key)?;
        self.asked(json.as_ref().map_or(0, String::len))?;
        Ok(json)
    }

    fn history(&mut self, query: String) -> Result<String> {
        self.ask_history(Question::Calls(&query))
    }

    fn origin(&mut self, value: String) -> Result<String> {
        self.ask_history(Question::Origin(&value))
    }

    fn origins_in(&mut self, text: String) -> Result<String> {
        self.ask_history(Question::OriginsIn(&text))
    }

    fn private_values(&mut self, text: String) -> Result<String> {
        self.ask_history(Question::PrivateValues(&text))
    }

    fn result_value(&mut self) -> Result<String> {
        let json = self.asked(0)?.observations.result()?.value().to_string();
        self.asked(json.len())?;
        Ok(json)
    }

    fn result_failed(&mut self) -> Result<bool> {
        Ok(self.asked(0)?.observations.result()?.failed())
    }

    fn count_in_result(&mut self, selector: String) -> Result<u32> {
        let context = self.asked(selector.len())?;
        let recorded = context.facts.recorded_result_counts(context.position);
        Ok(context.observations.count_in_result(&selector, recorded)?)
    }

    fn redact(&mut self, selector: String, code: String) -> Result<()> {
        Ok(self.asked(selector.len() + code.len())?.observations.redact(selector, &code)?)
    }

    fn tool_schema(&mut self) -> Result<String> {
        let json = self.asked(0)?.tool_schema.json().to_owned();
        self.asked(json.len())?;
        Ok(json)
    }

    fn has_agent(&mut self) -> Result<bool> {
        Ok(self.asked(0)?.standing.is_some())
    }

    fn require_approvers(&mut self, count: u32) -> Result<()> {
        self.asked(0)?.log.approvers = Some(count);
        Ok(())
    }

    fn remember_as(&mut self, rules: Vec<String>) -> Result<()> {
        let bytes = rules.iter().map(|rule| rule.len() + 8).sum();
        self.asked(bytes)?.log.remember = rules;
        Ok(())
    }

    fn confined(&mut self) -> Result<bool> {
        Ok(self.asked(0)?.is_confined)
    }

    fn trust_tier(&mut self) -> Result<String> {
        Ok(TrustTier::to_string(&self.asked(0)?.run.trust_tier))
    }

    fn autonomous(&mut self) -> Result<bool> {
        Ok(self.asked(0)?.run.autonomous)
    }

    fn tool_is_read_only(&mut self) -> Result<bool> {
        Ok(self.asked(0)?.tool_is_read_only)
    }

    fn tool_declaration(&mut self) -> Result<String> {
        let json = self.asked(0)?.tool_declaration.to_string();
        self.asked(json.len())?;
        Ok(json)
    }

    fn permissions(&mut self) -> Result<String> {
        let json = serde_json::to_string(&self.asked(0)?.standing.clone().unwrap_or_default())?;
        self.asked(json.len())?;
        Ok(json)
    }

    fn facts(&mut self) -> Result<String> {
        let json = self.asked(0)?.facts.json().map_err(|_| Violation::TooSlow)?.to_owned();
        self.asked(json.len())?;
        Ok(json)
    }

    fn match_paths(&mut self, pattern: String) -> Result<Vec<context::PathMatch>> {
        let context = self.asked(pattern.len())?;
        let letters = match context.facts.recorded_matches(context.position) {
            // Only this limit ends a question without an answer.
            Some(recorded) => {
                recorded.get(context.log.path_matches.len()).cloned().ok_or(PAST_MATCHING_MAX)?
            }
            None => context.match_paths(&pattern)?,
        };
        let lower = |letter| match letter {
            'n' => context::PathMatch::Never,
            'a' => context::PathMatch::Always,
            _ => context::PathMatch::Maybe,
        };
        let matches: Vec<_> = letters.chars().map(lower).collect();
        context.log.path_matches.push(letters);
        Ok(matches)
    }
}
