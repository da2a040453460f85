//! Write a Lockgate policy in Rust.
//!
//! A policy is its settings, and a handler for each tool. Any other tool is denied.
//!
//! ```
//! use lockgate_policy::{Counter, Decimal, ToolPolicy, Tools, Verdict, testing::Harness};
//! use serde::Deserialize;
//!
//! #[derive(Deserialize)]
//! struct Refunds { daily_limit: Decimal }
//!
//! #[derive(Deserialize)]
//! struct Refund { customer: String, amount: Decimal }
//!
//! impl ToolPolicy for Refunds {
//!     fn tools(&self, tools: &mut Tools) {
//!         tools.allow("find_order");
//!         tools.on("refund", |Refund { customer, amount }, context| {
//!             let date = context.local_time("UTC")?.date();
//!             let today = Counter::tenant(format!("{customer}/{date}")).keep_days(2);
//!             if &context.total_decimal(&today)? + &amount > self.daily_limit {
//!                 return Ok(Verdict::deny("daily_limit", format!("{customer} is at the limit")));
//!             }
//!             context.add_decimal(&today, &amount)?;
//!             Ok(Verdict::Allow)
//!         });
//!     }
//! }
//!
//! lockgate_policy::export!(Refunds);
//!
//! // It can be tested natively, with no Wasm toolchain.
//! let mut gate = Harness::new(Refunds { daily_limit: 500.into() });
//! let refund = serde_json::json!({"customer": "c1", "amount": 250.01});
//! assert_eq!(gate.call("refund", &refund), Verdict::Allow);
//! assert_eq!(gate.call("refund", &refund).code(), Some("daily_limit"));
//! ```

mod call;
mod context;
mod decimal;
pub mod description;
pub mod facts;
mod files;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod history;
mod mismatch;
mod needs;
mod permissions;
mod results;
mod shape;
mod tables;
#[cfg(not(target_arch = "wasm32"))]
mod test_inputs;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time;
mod tools;
mod verdict;

pub use call::Call;
pub use context::{Context, Counter, ZoneOffset};
pub use decimal::Decimal;
pub use description::{Description, TestResult};
pub use facts::{Facts, Match};
pub use files::File;
pub use history::{
    EarlierCall, EarlierCalls, HistoryQuery, Origin, Outcome, Provenance, ResultField,
};
pub use needs::Needs;
pub use permissions::Permissions;
pub use results::{ResultVerdict, Selector};
use serde::de::DeserializeOwned;
pub use time::LocalTime;
pub use tools::{ToolPolicy, Tools};
pub use verdict::{Approval, Fallback, Reason, Reviewer, Verdict};

/// Any error will do: in `configure` it refuses the bundle, in `evaluate` it denies the call, and in
/// `screen_result` it withholds the result.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Evaluates every call in one function. A [`ToolPolicy`] also declares what it reads.
pub trait Policy: Configure {
    /// Evaluates one call. Nothing in memory survives to the next: use a [`Counter`].
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict>;

    /// What the policy reads, so that a name which `tools` lacks is refused before any call.
    /// `tools` is the JSON array that the description will be held against.
    fn describe(&self, _tools: &str) -> Description {
        Description::default()
    }

    /// The history, results and tables that the policy reads. It is asked once, before any call.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Screens what an allowed call returned, for each tool in [`Needs::results`]. The result is
    /// [`Context::result`]. A policy that lists a tool there and lacks this method withholds.
    fn screen_result(&self, call: &Call, _context: &mut Context) -> Result<ResultVerdict> {
        Ok(no_result_rule(call))
    }

    /// For an interpreter: which of the description's `branches` have been reached, by index.
    fn reached(&self) -> Vec<u32> {
        Vec::new()
    }

    /// For an interpreter: runs the tests among its settings' files. Of the context, only
    /// [`Context::zone_offset`] answers.
    fn run_tests(&self, _context: &mut Context) -> Vec<TestResult> {
        Vec::new()
    }
}

/// Builds a policy from its settings file, before any call. Do slow preparation here.
///
/// A type that serde can read has this already, for JSON. With no file, that is `{}`, or a unit
/// struct.
pub trait Configure: Sized {
    fn configure(settings: &[u8]) -> Result<Self>;
}

impl<T: DeserializeOwned> Configure for T {
    fn configure(settings: &[u8]) -> Result<Self> {
        let settings = File { path: "", bytes: settings }.text()?.as_bytes();
        if settings.trim_ascii().is_empty() {
            return Ok(serde_json::from_str("null").or_else(|_| serde_json::from_str("{}"))?);
        }
        serde_json::from_slice(settings).map_err(|error| {
            format!("line {}: {}", error.line().max(1), mismatch::explain(settings, &error)).into()
        })
    }
}

/// Prints a line for `lockgate policy test` to show. In Wasm, `println!` goes nowhere.
pub fn print(line: impl std::fmt::Display) {
    #[cfg(target_arch = "wasm32")]
    guest::lockgate::policy::context::print(format!("{line}\n").as_bytes());
    #[cfg(not(target_arch = "wasm32"))]
    println!("{line}");
}

fn verdict_of(policy: &impl Policy, call: &Call, context: &mut Context) -> Verdict {
    policy
        .evaluate(call, context)
        .unwrap_or_else(|error| Verdict::deny("policy_failed", error.to_string()))
}

fn result_verdict_of(policy: &impl Policy, call: &Call, context: &mut Context) -> ResultVerdict {
    policy.screen_result(call, context).unwrap_or_else(|error| {
        // The error may quote the result, and the agent reads the reason.
        print(error);
        ResultVerdict::withhold("policy_failed", "the policy failed while screening the result")
    })
}

fn no_result_rule(call: &Call) -> ResultVerdict {
    ResultVerdict::withhold("no_rule", format!("no rule covers the results of `{}`", call.tool()))
}

/// Makes a [`Policy`] the one that this crate's module exports.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::guest::Exported<$policy>;
    $crate::guest::export_world!(Exported with_types_in $crate::guest);
        };

        // Native builds export nothing, but should find the same mistakes and no dead code.
        const _: fn(&[u8]) -> $crate::Result<$policy> = <$policy as $crate::Configure>::configure;
        const _: fn(
            &$policy,
            &$crate::Call,
            &mut $crate::Context,
        ) -> $crate::Result<$crate::Verdict> = <$policy as $crate::Policy>::evaluate;
    };
}
