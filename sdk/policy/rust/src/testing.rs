//! Runs a policy natively, under `cargo test`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    Call, Context, Counter, Decimal, Match, Permissions, Policy, TestResult, Verdict, ZoneOffset,
    context::Host,
};

/// Plays the host for one policy. It keeps counters as the gate does, but runs no native stage.
pub struct Harness<P> {
    policy: P,
    host: TestHost,
}

type CounterName = (bool, String);
type Zones = Box<dyn Fn(&str, i64) -> Option<ZoneOffset>>;

#[derive(Default)]
struct TestHost {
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
    additions: Vec<(CounterName, u64, Decimal)>,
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

    /// Forgets the run's counters, and keeps the tenant's.
    pub fn start_new_run(&mut self) {
        self.host.totals.retain(|(across_runs, _), _| *across_runs);
        self.host.fractions.retain(|(across_runs, _), _| *across_runs);
    }

    /// The policy's verdict. Its additions are booked only if that is [`Verdict::Allow`].
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Verdict {
        self.host.tool = tool.into();
        let call = Call { tool: tool.into(), arguments: arguments.to_string() };
        let verdict = crate::verdict_of(&self.policy, &call, &mut Context(&mut self.host));
        let booked = self.host.additions.drain(..).filter(|_| verdict == Verdict::Allow);
        for (name, whole, fraction) in booked {
            let total = self.host.totals.entry(name.clone()).or_default();
            *total = total.saturating_add(whole);
            *self.host.fractions.entry(name).or_default() += fraction;
        }
        verdict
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
}
