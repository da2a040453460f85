use crate::{Decimal, Facts, Match, Permissions, Result, Selector};

const SECONDS_IN_A_DAY: u64 = 86_400;

/// What the host knows about the call being evaluated.
pub struct Context<'a>(pub(crate) &'a mut TargetHost);

/// Through a trait object, a module would import every host function, and each fresh instance would
/// pay to link them all. With one type, it imports only those that its policy calls.
#[cfg(target_arch = "wasm32")]
type TargetHost = crate::guest::WasmHost;
#[cfg(not(target_arch = "wasm32"))]
type TargetHost = crate::testing::TestHost;

/// A total that the host keeps, private to this bundle's and this policy's names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub(crate) across_runs: bool,
    pub(crate) key: String,
    pub(crate) keep_seconds: Option<u64>,
}

/// How a zone's clocks stand at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneOffset {
    /// Ahead of UTC.
    pub seconds: i32,
    /// Such as `CEST`.
    pub abbreviation: String,
}

/// The real host in Wasm, and a [`Harness`](crate::testing::Harness) in tests.
pub(crate) trait Host {
    fn attribute(&self, name: &str) -> Option<String>;
    fn attribute_names(&self) -> Vec<String>;
    fn now_ms(&self) -> u64;
    fn total(&self, counter: &Counter) -> u64;
    fn add(&mut self, counter: &Counter, amount: u64);
    fn total_decimal(&self, counter: &Counter) -> String;
    fn add_decimal(&mut self, counter: &Counter, amount: &str);
    fn zone_offset(&self, zone: &str, unix_seconds: i64) -> Option<ZoneOffset>;
    fn tool_schema(&self) -> String;
    fn has_agent(&self) -> bool;
    fn trust_tier(&self) -> String;
    fn autonomous(&self) -> bool;
    fn confined(&self) -> bool;
    fn tool_is_read_only(&self) -> bool;
    fn tool_declaration(&self) -> String;
    fn permissions(&self) -> String;
    fn facts(&self) -> String;
    fn match_paths(&self, pattern: &str) -> Vec<Match>;
    fn lookup(&self, table: &str, key: &str) -> Option<String>;
    fn give_back_on_failure(&mut self, counter: &Counter);
    fn history(&self, query: &str) -> String;
    fn origin(&self, value: &str) -> String;
    fn origins_in(&self, text: &str) -> String;
    fn private_values(&self, text: &str) -> String;
    fn result_value(&self) -> String;
    fn result_failed(&self) -> bool;
    fn count_in_result(&self, selector: &Selector) -> u32;
    fn redact(&mut self, selector: &Selector, code: &str);
}

impl Context<'_> {
    /// A value frozen into the run: who invoked it, its repository, and so on.
    pub fn attribute(&self, name: &str) -> Option<String> {
        self.0.attribute(name)
    }

    pub fn attribute_names(&self) -> Vec<String> {
        self.0.attribute_names()
    }

    /// When the gate received the call, in milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> u64 {
        self.0.now_ms()
    }

    /// Whole UTC days since the Unix epoch, for a daily counter's key.
    pub fn day(&self) -> u64 {
        self.now_ms() / 1000 / SECONDS_IN_A_DAY
    }

    /// The total before this call. The verdict stands only if no other call changes it first.
    pub fn total(&self, counter: &Counter) -> u64 {
        self.0.total(counter)
    }

    /// Adds if, and only if, the call ends up allowed.
    pub fn add(&mut self, counter: &Counter, amount: u64) {
        self.0.add(counter, amount);
    }

    /// As [`total`](Self::total), with the fractions that [`add_decimal`](Self::add_decimal) added.
    pub fn total_decimal(&self, counter: &Counter) -> Result<Decimal> {
        self.0.total_decimal(counter).parse()
    }

    /// As [`add`](Self::add), exact to 18 places. A negative amount is an error.
    pub fn add_decimal(&mut self, counter: &Counter, amount: &Decimal) -> Result<()> {
        if *amount < Decimal::from(0) {
            return Err(format!("a counter can only grow, so {amount} cannot be added").into());
        }
        self.0.add_decimal(counter, &amount.to_string());
        Ok(())
    }

    /// Has what this evaluation adds to the counter given back if the call provably fails.
    pub fn give_back_on_failure(&mut self, counter: &Counter) {
        self.0.give_back_on_failure(counter);
    }

    /// For an IANA zone such as `Europe/Berlin`. The answer is recorded with the verdict.
    pub fn zone_offset(&self, zone: &str, unix_seconds: i64) -> Result<ZoneOffset> {
        let offset = self.0.zone_offset(zone, unix_seconds);
        offset.ok_or_else(|| format!("there is no time zone `{zone}`").into())
    }

    /// The tool's frozen input schema, as JSON.
    pub fn tool_schema_json(&self) -> String {
        self.0.tool_schema()
    }

    /// Whether the run has an agent, and so has [`permissions`](Self::permissions).
    pub fn has_agent(&self) -> bool {
        self.0.has_agent()
    }

    /// `standard` or `read_only`.
    pub fn trust_tier(&self) -> String {
        self.0.trust_tier()
    }

    /// Whether the run has nobody to approve its calls.
    pub fn autonomous(&self) -> bool {
        self.0.autonomous()
    }

    /// Whether the operating system confines this call's commands: the run was created so, and
    /// the call does not ask to leave.
    pub fn confined(&self) -> bool {
        self.0.confined()
    }

    /// Whether the operator declared that the tool only reads.
    pub fn tool_is_read_only(&self) -> bool {
        self.0.tool_is_read_only()
    }

    /// All that the operator declared of the tool.
    pub fn tool_declaration<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.0.tool_declaration())?)
    }

    /// What the run holds, and what it has really done. Only a run with an agent keeps track of
    /// that, so in any other this is an error.
    pub fn permissions(&self) -> Result<Permissions> {
        if !self.has_agent() {
            return Err("the policy reads the run's permissions, but the run has no agent".into());
        }
        Ok(serde_json::from_str(&self.0.permissions())?)
    }

    /// The commands, paths and URLs of the call.
    pub fn facts(&self) -> Result<Facts> {
        Ok(serde_json::from_str(&self.facts_json())?)
    }

    pub fn facts_json(&self) -> String {
        self.0.facts()
    }

    /// Holds each of the facts' paths against a pattern. `/a` is absolute, `~/a` in the home
    /// directory, `a/b` in the workspace, and `**/a` or a bare name anywhere.
    pub fn match_paths(&self, pattern: &str) -> Vec<Match> {
        self.0.match_paths(pattern)
    }
}

impl Counter {
    /// Counts within one run.
    pub fn run(key: impl Into<String>) -> Self {
        Self { across_runs: false, key: key.into(), keep_seconds: None }
    }

    /// Counts across runs, and across versions of the bundle.
    pub fn tenant(key: impl Into<String>) -> Self {
        Self { across_runs: true, ..Self::run(key) }
    }

    /// Lets the host forget the total this long after its last addition.
    pub fn keep_seconds(self, seconds: u64) -> Self {
        Self { keep_seconds: Some(seconds), ..self }
    }

    pub fn keep_days(self, days: u64) -> Self {
        self.keep_seconds(days.saturating_mul(SECONDS_IN_A_DAY))
    }
}
