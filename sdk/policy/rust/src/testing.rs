//! Runs a policy natively, under `cargo test`.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use serde_json::Value;

use crate::{
    Call, Context, Counter, Decimal, EarlierCalls, HistoryQuery, Match, Origin, Permissions,
    Policy, ResultField, ResultVerdict, Selector, TestResult, Verdict, ZoneOffset,
    context::Host,
    needs,
    test_inputs::{self, Returned, TestInputs},
};

/// Plays the host for one policy. It keeps counters as the gate does, but runs no native stage.
pub struct Harness<P> {
    policy: P,
    host: TestHost,
}

/// What a policy made of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Screening {
    /// Whether the result passes.
    pub verdict: ResultVerdict,
    /// Each selector that it asked to have redacted, with its code. Only the real gate applies them.
    pub redactions: Vec<(Selector, String)>,
}

type CounterName = (bool, String);
/// A counter, and the whole and the fraction that are added to it.
type Addition = (CounterName, u64, Decimal);
type Zones = Box<dyn Fn(&str, i64) -> Option<ZoneOffset>>;

#[derive(Default)]
pub(crate) struct TestHost {
    attributes: BTreeMap<String, String>,
    read_only_tools: BTreeSet<String>,
    read_only_tier: bool,
    autonomous: bool,
    confined: bool,
    now_ms: u64,
    tool: String,
    declarations: BTreeMap<String, Value>,
    schemas: BTreeMap<String, Value>,
    zones: Option<Zones>,
    permissions: Option<Permissions>,
    facts: Option<Value>,
    matches: BTreeMap<String, Vec<Match>>,
    totals: BTreeMap<CounterName, u64>,
    fractions: BTreeMap<CounterName, Decimal>,
    additions: Vec<Addition>,
    given_back: BTreeSet<CounterName>,
    /// What the latest call added, and would be given back if it failed.
    refundable: Vec<Addition>,
    inputs: TestInputs,
}

impl<P: Policy> Harness<P> {
    pub fn new(policy: P) -> Self {
        Self { policy, host: TestHost::default() }
    }

    pub fn attribute(mut self, name: &str, value: &str) -> Self {
        self.host.attributes.insert(name.into(), value.into());
        self
    }

    pub fn read_only_tool(mut self, name: &str) -> Self {
        self.host.read_only_tools.insert(name.into());
        self
    }

    pub fn declared_tool(mut self, name: &str, declaration: Value) -> Self {
        self.host.declarations.insert(name.into(), declaration);
        self
    }

    pub fn tool_schema(mut self, name: &str, schema: Value) -> Self {
        self.host.schemas.insert(name.into(), schema);
        self
    }

    /// Gives the offset of a zone at a time in Unix seconds. Without this, only `UTC` is known.
    pub fn zones(mut self, offset: impl Fn(&str, i64) -> Option<ZoneOffset> + 'static) -> Self {
        self.host.zones = Some(Box::new(offset));
        self
    }

    pub fn policy(&self) -> &P {
        &self.policy
    }

    pub fn run_tests(&mut self) -> Vec<TestResult> {
        self.policy.run_tests(&mut Context(&mut self.host))
    }

    pub fn read_only_tier(mut self) -> Self {
        self.host.read_only_tier = true;
        self
    }

    pub fn autonomous(mut self) -> Self {
        self.host.autonomous = true;
        self
    }

    pub fn confined(mut self) -> Self {
        self.host.confined = true;
        self
    }

    /// The clock starts at zero, and moves only when set.
    pub fn set_now_ms(&mut self, now_ms: u64) {
        self.host.now_ms = now_ms;
    }

    /// The facts of the calls that follow. Only the real gate can work them out.
    pub fn set_facts(&mut self, facts: Value) {
        self.host.facts = Some(facts);
    }

    /// Where the run stands for the calls that follow. Until then it has no agent.
    pub fn set_permissions(&mut self, permissions: Permissions) {
        self.host.permissions = Some(permissions);
    }

    /// What `match_paths` answers for a pattern. For any other, every path may match.
    pub fn set_matches(&mut self, pattern: &str, matches: &[Match]) {
        self.host.matches.insert(pattern.into(), matches.into());
    }

    /// Replaces a table. A lookup in one that was never set fails with `table_missing`.
    pub fn set_table<'a>(&mut self, name: &str, rows: impl IntoIterator<Item = (&'a str, Value)>) {
        let rows = rows.into_iter().map(|(key, value)| (key.into(), value));
        self.host.inputs.tables.insert(name.into(), rows.collect());
    }

    /// Answers each question about earlier calls. Until then, none is found.
    pub fn set_history(&mut self, answer: impl Fn(&HistoryQuery) -> EarlierCalls + 'static) {
        self.host.inputs.history = Some(Box::new(answer));
    }

    /// Where a value came from. Any other came from nowhere. Only the real gate finds addresses
    /// and links in a text, so here `origins_in` finds the values that were set.
    pub fn set_origin(&mut self, value: &str, origin: Origin, sources: &[ResultField]) {
        let provenance = test_inputs::provenance(value, origin, sources);
        self.host.inputs.origins.insert(value.into(), provenance);
    }

    /// Has `private_values` name `source` for any text that contains `value`.
    pub fn set_private_value(&mut self, value: &str, source: ResultField) {
        self.host.inputs.private_values.insert(value.into(), source);
    }

    /// What `count_in_result` answers for a selector. Any other finds nothing.
    pub fn set_count(&mut self, selector: Selector, count: u32) {
        self.host.inputs.counts.insert(selector, count);
    }

    /// Forgets the run's counters, history, origins and private values. The tenant's counters and
    /// tables stay.
    pub fn start_new_run(&mut self) {
        self.host.inputs.history = None;
        self.host.inputs.origins.clear();
        self.host.inputs.private_values.clear();
        self.host.refundable.clear();
        self.host.totals.retain(|(across_runs, _), _| *across_runs);
        self.host.fractions.retain(|(across_runs, _), _| *across_runs);
    }

    /// The policy's verdict. Its additions are booked only if that is [`Verdict::Allow`].
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Verdict {
        let call = self.begin(tool, arguments);
        let verdict = crate::verdict_of(&self.policy, &call, &mut Context(&mut self.host));
        let failure = self.host.inputs.take_failure(|| self.policy.needs());
        let verdict = failure.map_or(verdict, Verdict::Deny);
        self.host.refundable.clear();
        let booked = self.host.additions.drain(..).filter(|_| verdict == Verdict::Allow);
        for (name, whole, fraction) in booked {
            if self.host.given_back.contains(&name) {
                self.host.refundable.push((name.clone(), whole, fraction.clone()));
            }
            let total = self.host.totals.entry(name.clone()).or_default();
            *total = total.saturating_add(whole);
            *self.host.fractions.entry(name).or_default() += fraction;
        }
        verdict
    }

    /// Takes the latest call to have provably failed, and gives back what the policy asked for.
    pub fn fail_latest_call(&mut self) {
        for (name, whole, fraction) in self.host.refundable.drain(..) {
            let total = self.host.totals.entry(name.clone()).or_default();
            *total = total.saturating_sub(whole);
            let fractions = self.host.fractions.entry(name).or_default();
            *fractions = &*fractions - &fraction;
        }
    }

    /// Screens what a call returned. It passes unseen unless the policy's needs list the tool.
    pub fn screen(&mut self, tool: &str, arguments: &Value, result: &Value) -> Screening {
        self.screen_returned(tool, arguments, Returned { json: result.to_string(), failed: false })
    }

    /// As [`screen`](Self::screen), for a result that is an error.
    pub fn screen_error(&mut self, tool: &str, arguments: &Value, error: &Value) -> Screening {
        self.screen_returned(tool, arguments, Returned { json: error.to_string(), failed: true })
    }

    fn screen_returned(&mut self, tool: &str, arguments: &Value, returned: Returned) -> Screening {
        let needs = self.policy.needs();
        if !needs.results.iter().any(|pattern| needs::covers(pattern, tool)) {
            return Screening { verdict: ResultVerdict::Pass, redactions: Vec::new() };
        }
        let call = self.begin(tool, arguments);
        self.host.inputs.result = Some(returned);
        let verdict = crate::result_verdict_of(&self.policy, &call, &mut Context(&mut self.host));
        let inputs = &mut self.host.inputs;
        inputs.result = None;
        if !mem::take(&mut self.host.additions).is_empty() {
            inputs.misuse("a counter cannot be added to while a result is being screened");
        }
        let verdict = inputs.take_failure(|| needs).map_or(verdict, ResultVerdict::Withhold);
        Screening { verdict, redactions: mem::take(&mut inputs.redactions) }
    }

    fn begin(&mut self, tool: &str, arguments: &Value) -> Call {
        self.host.tool = tool.into();
        self.host.given_back.clear();
        Call { tool: tool.into(), arguments: arguments.to_string() }
    }
}

fn name_of(counter: &Counter) -> CounterName {
    (counter.across_runs, counter.key.clone())
}

impl Host for TestHost {
    fn attribute(&self, name: &str) -> Option<String> {
        self.attributes.get(name).cloned()
    }

    fn attribute_names(&self) -> Vec<String> {
        self.attributes.keys().cloned().collect()
    }

    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn total(&self, counter: &Counter) -> u64 {
        self.totals.get(&name_of(counter)).copied().unwrap_or(0)
    }

    fn add(&mut self, counter: &Counter, amount: u64) {
        self.additions.push((name_of(counter), amount, Decimal::default()));
    }

    fn total_decimal(&self, counter: &Counter) -> String {
        let fractions = self.fractions.get(&name_of(counter)).cloned().unwrap_or_default();
        (fractions + Decimal::from(self.total(counter))).to_string()
    }

    fn add_decimal(&mut self, counter: &Counter, amount: &str) {
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
        let fraction = format!("0.{fraction}").parse().unwrap_or_default();
        self.additions.push((name_of(counter), whole.parse().unwrap_or(u64::MAX), fraction));
    }

    fn zone_offset(&self, zone: &str, unix_seconds: i64) -> Option<ZoneOffset> {
        match &self.zones {
            Some(offset) => offset(zone, unix_seconds),
            None => (zone == "UTC").then(|| ZoneOffset { seconds: 0, abbreviation: zone.into() }),
        }
    }

    fn tool_schema(&self) -> String {
        self.schemas.get(&self.tool).map_or("{}".into(), Value::to_string)
    }

    fn has_agent(&self) -> bool {
        self.permissions.is_some()
    }

    fn trust_tier(&self) -> String {
        if self.read_only_tier { "read_only" } else { "standard" }.into()
    }

    fn autonomous(&self) -> bool {
        self.autonomous
    }

    fn confined(&self) -> bool {
        self.confined
    }

    fn tool_is_read_only(&self) -> bool {
        self.read_only_tools.contains(&self.tool)
    }

    fn tool_declaration(&self) -> String {
        let plain = || serde_json::json!({"read_only": self.tool_is_read_only()});
        self.declarations.get(&self.tool).cloned().unwrap_or_else(plain).to_string()
    }

    fn permissions(&self) -> String {
        serde_json::to_string(&self.permissions).unwrap_or_default()
    }

    fn facts(&self) -> String {
        self.facts.as_ref().map_or("{}".into(), Value::to_string)
    }

    fn match_paths(&self, pattern: &str) -> Vec<Match> {
        let paths = self.facts.as_ref().and_then(|facts| facts["paths"].as_array());
        let unset = || vec![Match::Maybe; paths.map_or(0, Vec::len)];
        self.matches.get(pattern).cloned().unwrap_or_else(unset)
    }

    fn lookup(&self, table: &str, key: &str) -> Option<String> {
        self.inputs.lookup(table, key)
    }

    fn give_back_on_failure(&mut self, counter: &Counter) {
        self.given_back.insert(name_of(counter));
    }

    fn history(&self, query: &str) -> String {
        self.inputs.history(query)
    }

    fn origin(&self, value: &str) -> String {
        self.inputs.origin(value)
    }

    fn origins_in(&self, text: &str) -> String {
        self.inputs.origins_in(text)
    }

    fn private_values(&self, text: &str) -> String {
        self.inputs.private_values(text)
    }

    fn result_value(&self) -> String {
        self.inputs.result().map_or("null".into(), |result| result.json.clone())
    }

    fn result_failed(&self) -> bool {
        self.inputs.result().is_some_and(|result| result.failed)
    }

    fn count_in_result(&self, selector: &Selector) -> u32 {
        self.inputs.result().and(self.inputs.counts.get(selector)).copied().unwrap_or(0)
    }

    fn redact(&mut self, selector: &Selector, code: &str) {
        if self.inputs.result().is_some() {
            self.inputs.redactions.push((selector.clone(), code.into()));
        }
    }
}
