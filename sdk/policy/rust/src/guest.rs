//! Joins a [`Policy`] to the `lockgate:policy` world. Only [`export!`](crate::export) uses it.

use std::{any::Any, cell::OnceCell, marker::PhantomData};

pub use self::bindings::*;
use self::lockgate::policy::{context, types};
use crate::{
    Context, Counter, Fallback, Match, Policy, Reason, ResultVerdict, Reviewer, Selector,
    ZoneOffset, context::Host,
};

#[allow(unsafe_code, reason = "generated: the canonical ABI passes raw pointers")]
mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "observing-interpreter",
        pub_export_macro: true,
        export_macro_name: "export_world",
    });
}

thread_local! {
    static CONFIGURED: OnceCell<Box<dyn Any>> = const { OnceCell::new() };
}

pub struct Exported<P>(PhantomData<P>);

impl<P: Policy + 'static> Guest for Exported<P> {
    fn configure(settings: Vec<u8>) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| crate::print(panic)));
        let policy = P::configure(&settings).map_err(|error| error.to_string())?;
        CONFIGURED.with(|slot| slot.set(Box::new(policy))).map_err(|_| "configured twice".into())
    }

    fn evaluate(call: Call) -> Verdict {
        let call = crate::Call { tool: call.tool, arguments: call.arguments };
        lower(CONFIGURED.with(|slot| match slot.get().and_then(|any| any.downcast_ref::<P>()) {
            Some(policy) => crate::verdict_of(policy, &call, &mut Context(&mut WasmHost)),
            None => crate::Verdict::deny("policy_failed", "the policy was not configured"),
        }))
    }

    fn describe(tools: String) -> String {
        serde_json::to_string(&ask(|policy: &P| policy.describe(&tools))).unwrap_or_default()
    }

    fn needs() -> String {
        serde_json::to_string(&ask(P::needs)).unwrap_or_default()
    }

    fn screen_result(call: Call) -> Verdict {
        let call = crate::Call { tool: call.tool, arguments: call.arguments };
        let screen =
            |policy: &P| Some(crate::result_verdict_of(policy, &call, &mut Context(&mut WasmHost)));
        lower(match ask(screen) {
            Some(ResultVerdict::Pass) => crate::Verdict::Allow,
            Some(ResultVerdict::Withhold(reason)) => crate::Verdict::Deny(reason),
            None => crate::Verdict::deny("policy_failed", "the policy was not configured"),
        })
    }

    fn reached() -> Vec<u32> {
        ask(P::reached)
    }

    fn run_tests() -> String {
        let results = ask(|policy: &P| policy.run_tests(&mut Context(&mut WasmHost)));
        serde_json::to_string(&results).unwrap_or_default()
    }
}

fn ask<P: 'static, T: Default>(question: impl FnOnce(&P) -> T) -> T {
    CONFIGURED.with(|slot| slot.get()?.downcast_ref().map(question)).unwrap_or_default()
}

fn lower(verdict: crate::Verdict) -> Verdict {
    if let crate::Verdict::RequireApproval(approval) = &verdict {
        context::require_approvers(approval.approvers);
        if !approval.remember.is_empty() {
            context::remember_as(&approval.remember);
        }
    }
    let reason = |Reason { code, message }| types::Reason { code: code.into(), message };
    match verdict {
        crate::Verdict::Allow => Verdict::Allow,
        crate::Verdict::Deny(why) => Verdict::Deny(reason(why)),
        crate::Verdict::RequireApproval(approval) => Verdict::RequireApproval(types::Approval {
            reason: reason(approval.reason),
            reviewer: match approval.reviewer {
                Reviewer::AnyApprover => types::Reviewer::Human(None),
                Reviewer::Group(group) => types::Reviewer::Human(Some(group)),
                Reviewer::Auto => types::Reviewer::Auto,
            },
            fallback: match approval.fallback {
                Fallback::Deny => types::Fallback::Deny,
                Fallback::Allow => types::Fallback::Allow,
            },
        }),
    }
}

fn lower_counter(counter: &Counter) -> context::Counter {
    let scope = if counter.across_runs { context::Scope::Tenant } else { context::Scope::Run };
    context::Counter { scope, key: counter.key.clone() }
}

/// The host fails a policy whose selector is empty text, so an error here cannot pass a result.
fn json_of(selector: &Selector) -> String {
    serde_json::to_string(selector).unwrap_or_default()
}

impl Context<'static> {
    /// For a callback that cannot be handed the context. It works only during `evaluate` and
    /// `screen_result`.
    pub fn current() -> Self {
        Self(Box::leak(Box::new(WasmHost)))
    }
}

pub(crate) struct WasmHost;

impl Host for WasmHost {
    fn attribute(&self, name: &str) -> Option<String> {
        context::attribute(name)
    }

    fn attribute_names(&self) -> Vec<String> {
        context::attribute_names()
    }

    fn now_ms(&self) -> u64 {
        context::now()
    }

    fn total(&self, counter: &Counter) -> u64 {
        context::total(&lower_counter(counter))
    }

    fn add(&mut self, counter: &Counter, amount: u64) {
        context::add(&lower_counter(counter), amount, counter.keep_seconds);
    }

    fn total_decimal(&self, counter: &Counter) -> String {
        context::total_decimal(&lower_counter(counter))
    }

    fn add_decimal(&mut self, counter: &Counter, amount: &str) {
        context::add_decimal(&lower_counter(counter), amount, counter.keep_seconds);
    }

    fn zone_offset(&self, zone: &str, unix_seconds: i64) -> Option<ZoneOffset> {
        let context::Offset { seconds, abbreviation } = context::zone_offset(zone, unix_seconds)?;
        Some(ZoneOffset { seconds, abbreviation })
    }

    fn tool_schema(&self) -> String {
        context::tool_schema()
    }

    fn has_agent(&self) -> bool {
        context::has_agent()
    }

    fn trust_tier(&self) -> String {
        context::trust_tier()
    }

    fn autonomous(&self) -> bool {
        context::autonomous()
    }

    fn confined(&self) -> bool {
        context::confined()
    }

    fn tool_is_read_only(&self) -> bool {
        context::tool_is_read_only()
    }

    fn tool_declaration(&self) -> String {
        context::tool_declaration()
    }

    fn permissions(&self) -> String {
        context::permissions()
    }

    fn facts(&self) -> String {
        context::facts()
    }

    fn match_paths(&self, pattern: &str) -> Vec<Match> {
        let lift = |found| match found {
            context::PathMatch::Never => Match::Never,
            context::PathMatch::Maybe => Match::Maybe,
            context::PathMatch::Always => Match::Always,
        };
        context::match_paths(pattern).into_iter().map(lift).collect()
    }

    fn lookup(&self, table: &str, key: &str) -> Option<String> {
        context::lookup(table, key)
    }

    fn give_back_on_failure(&mut self, counter: &Counter) {
        context::give_back_on_failure(&lower_counter(counter));
    }

    fn history(&self, query: &str) -> String {
        context::history(query)
    }

    fn origin(&self, value: &str) -> String {
        context::origin(value)
    }

    fn origins_in(&self, text: &str) -> String {
        context::origins_in(text)
    }

    fn private_values(&self, text: &str) -> String {
        context::private_values(text)
    }

    fn result_value(&self) -> String {
        context::result_value()
    }

    fn result_failed(&self) -> bool {
        context::result_failed()
    }

    fn count_in_result(&self, selector: &Selector) -> u32 {
        context::count_in_result(&json_of(selector))
    }

    fn redact(&mut self, selector: &Selector, code: &str) {
        context::redact(&json_of(selector), code);
    }
}
