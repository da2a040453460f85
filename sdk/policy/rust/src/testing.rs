//! Runs a policy natively, under `cargo test`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{Call, Context, Counter, Match, Permissions, Policy, Verdict, context::Host};

/// Plays the host for one policy. It keeps counters as the gate does, but runs no native stage.
pub struct Harness<P> {
    policy: P,
    host: TestHost,
}

type CounterName = (bool, String);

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
    permissions: Permissions,
    facts: Option<Value>,
    matches: BTreeMap<String, Vec<Match>>,
    totals: BTreeMap<CounterName, u64>,
    additions: Vec<(CounterName, u64)>,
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

    /// Where the run stands for the calls that follow.
    pub fn set_permissions(&mut self, permissions: Permissions) {
        self.host.permissions = permissions;
    }

    /// What `match_paths` answers for a pattern. For any other, every path may match.
    pub fn set_matches(&mut self, pattern: &str, matches: &[Match]) {
        self.host.matches.insert(pattern.into(), matches.into());
    }

    /// Forgets the run's counters, and keeps the tenant's.
    pub fn start_new_run(&mut self) {
        self.host.totals.retain(|(across_runs, _), _| *across_runs);
    }

    /// The policy's verdict. Its additions are booked only if that is [`Verdict::Allow`].
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Verdict {
        self.host.tool = tool.into();
        let call = Call { tool: tool.into(), arguments: arguments.to_string() };
        let verdict = crate::judge(&self.policy, &call, &mut Context(&mut self.host));
        for (name, amount) in self.host.additions.drain(..).filter(|_| verdict == Verdict::Allow) {
            let total = self.host.totals.entry(name).or_default();
            *total = total.saturating_add(amount);
        }
        verdict
    }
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
        self.totals.get(&(counter.across_runs, counter.key.clone())).copied().unwrap_or(0)
    }

    fn add(&mut self, counter: &Counter, amount: u64) {
        self.additions.push(((counter.across_runs, counter.key.clone()), amount));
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
