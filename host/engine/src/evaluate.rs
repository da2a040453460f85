//! Asks each policy of a run about one call, or about its result, each in a fresh instance.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_gate::{
    Answer, CallFacts, Effort, Fallback, FrozenRun, GuestLimits, Inputs, ModuleVerdict, Policies,
    Reason, Reviewer, Tool, Unfinished,
};
use lockgate_results::Returned;
use wasmtime::{
    Store,
    component::{ComponentType, Instance, Lower},
};

use crate::{
    Engine, LoadedBundle, Recall, Tables, Totals,
    bindings::types,
    context::{CallContext, ContextLog},
    inspect,
    load::{self, ConfigureError, LoadedPolicy},
    needs::SCREEN_EXPORT,
    observations::{ObservationLog, Observations},
    report,
    sandbox::{self, Guest, Stop},
    snapshot::Snapshot,
};

const MESSAGE_BYTES_MAX: usize = 16 << 10;
const RULES_MAX: usize = 16;
const RULE_BYTES_MAX: usize = 300;

/// About a millisecond's worth of fuel, shared by all of a call's policies.
const QUICK_FUEL: u64 = 2_000_000;
/// Touching fresh memory takes time that fuel does not count.
const QUICK_MEMORY_BYTES: usize = 32 << 20;
const QUICK_DEADLINE_MS: u64 = 20;

/// The policies of one run, ready to evaluate a call.
#[derive(Clone)]
pub struct RunPolicies {
    pub engine: Arc<Engine>,
    pub run: Arc<FrozenRun>,
    pub bundles: Vec<Arc<LoadedBundle>>,
    pub totals: Arc<dyn Totals>,
    pub tables: Arc<dyn Tables>,
    pub history: Arc<dyn Recall>,
    pub observer: Option<Arc<dyn Observer>>,
}

/// Hears how long each policy took.
pub trait Observer: Send + Sync {
    fn answered(&self, answer: &Answer, time: Duration);
}

/// The world's `call`, borrowed, so that the arguments are copied only into the guest.
#[derive(ComponentType, Lower)]
#[component(record)]
struct BorrowedCall<'a> {
    tool: &'a str,
    arguments: &'a str,
}

impl Policies for RunPolicies {
    fn keeps_history(&self) -> bool {
        self.bundles.iter().any(|bundle| bundle.keeps_history())
    }

    fn screens(&self, tool: &str) -> bool {
        self.bundles.iter().any(|bundle| bundle.screens(tool))
    }

    fn evaluate(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished> {
        self.ask_each(inputs, tool, facts, None, effort)
    }
}

impl RunPolicies {
    /// Asks each policy that screens this tool's results about what the call returned.
    pub fn screen(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        result: &Arc<Returned>,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished> {
        self.ask_each(inputs, tool, facts, Some(result), effort)
    }

    fn ask_each(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        result: Option<&Arc<Returned>>,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished> {
        let call =
            BorrowedCall { tool: &inputs.call.tool, arguments: inputs.call.arguments.text() };
        let standing = inputs.run.agent.as_ref().map(|agent| {
            let required = tool.declaration.needs().unwrap_or_default();
            Arc::new(agent.standing(inputs.observed.holdings(), &inputs.observed.indexes, required))
        });
        let mut quick_fuel = QUICK_FUEL;
        let mut answers = Vec::new();
        let is_asked =
            |policy: &&Arc<LoadedPolicy>| result.is_none() || policy.needs.screens(call.tool);
        for bundle in &self.bundles {
            for policy in bundle.policies.iter().filter(is_asked) {
                let context = CallContext {
                    run: Arc::clone(&self.run),
                    totals: Arc::clone(&self.totals),
                    bundle: bundle.reference.name.clone(),
                    policy: policy.entry.name.clone(),
                    counters: policy.entry.counters_name().clone(),
                    now_ms: inputs.now_ms,
                    is_confined: inputs.run.confines(inputs.call),
                    tool_is_read_only: tool.declaration.read_only,
                    tool_declaration: Arc::clone(&tool.declaration_json),
                    tool_schema: Arc::clone(&tool.schema),
                    standing: standing.clone(),
                    facts: facts.clone(),
                    position: answers.len(),
                    is_quick: effort == Effort::Quick,
                    observations: Observations {
                        tables: Arc::clone(&self.tables),
                        declared_tables: Arc::clone(&bundle.tables),
                        history: policy.needs.history.then(|| Arc::clone(&self.history)),
                        result: result.cloned(),
                        log: ObservationLog::default(),
                    },
                    log: ContextLog::default(),
                };
                let quick_fuel_left = (effort == Effort::Quick).then_some(quick_fuel);
                let start = Instant::now();
                let answer = self.ask(policy, context, &call, quick_fuel_left)?;
                if let Some(observer) = &self.observer {
                    observer.answered(&answer, start.elapsed());
                }
                quick_fuel = quick_fuel.saturating_sub(answer.fuel);
                answers.push(answer);
            }
        }
        // An unfinished pass is made again, so only a whole one counts.
        for policy in self.bundles.iter().flat_map(|bundle| &bundle.policies).filter(is_asked) {
            self.engine.count_call(policy);
        }
        Ok(answers)
    }

    fn ask(
        &self,
        policy: &Arc<LoadedPolicy>,
        context: CallContext,
        call: &BorrowedCall<'_>,
        quick_fuel: Option<u64>,
    ) -> Result<Answer, Unfinished> {
        let full = self.run.limits.guest;
        let (limits, mut start_limits) = match quick_fuel {
            Some(fuel) => (quick(&full, fuel), quick(&full, fuel)),
            None => (full, load::while_configuring(&full)),
        };
        let snapshot = policy.snapshot_cell.snapshot();
        if snapshot.is_none() && quick_fuel.is_some_and(|fuel| policy.configure_fuel > fuel) {
            return Err(Unfinished::NeedsFullEffort);
        }
        // A snapshot's memory is only mapped, so a quick attempt limits just what the call adds to it.
        let limits_growth = snapshot.is_some() && quick_fuel.is_some();
        if limits_growth {
            start_limits.memory_bytes = full.memory_bytes;
        }
        let start = self.engine.reporter.as_ref().map(|_| Instant::now());
        let is_screening = context.observations.result.is_some();
        let (bundle, name) = (context.bundle.clone(), context.policy.clone());
        let mut store = sandbox::new_store(&self.engine, &start_limits)
            .map_err(|error| Unfinished::HostFault(format!("{error:#}")))?;

        let failed = |why: Reason| {
            let message = format!("policy `{name}` {}", why.message);
            ModuleVerdict::Failed(Reason::coded(why.code, message))
        };
        let instance = instantiate(&mut store, policy, snapshot.as_deref(), &limits);
        if limits_growth {
            store.data_mut().limit_growth(QUICK_MEMORY_BYTES);
        }
        let started = instance.as_ref().ok().copied();
        let ran = instance.and_then(|instance| run(&mut store, &instance, context, call, &limits));
        let verdict = match ran {
            Ok(verdict) => {
                let log = store.data().context.as_ref().map(|own| &own.log);
                let check = if is_screening { checked_screening } else { checked };
                check(verdict, log.unwrap_or(&ContextLog::default())).unwrap_or_else(failed)
            }
            Err(Stop::Exhausted(_)) if quick_fuel.is_some() => {
                return Err(Unfinished::NeedsFullEffort);
            }
            Err(Stop::Exhausted(why) | Stop::Failed(why)) => failed(why),
            Err(Stop::Other(why)) => {
                let message =
                    format!("gave the host a value that is malformed or too large ({why})");
                failed(Reason::new("invalid_answer", message))
            }
            Err(Stop::HostFault(why)) => return Err(Unfinished::HostFault(why)),
        };
        let fuel = limits.fuel.saturating_sub(store.get_fuel().unwrap_or(0));
        let context = store.data_mut().context.take();
        let (mut log, seen) =
            context.map(|own| (own.log, own.observations.log)).unwrap_or_default();
        let answer = Answer {
            bundle,
            policy: name,
            module: policy.entry.module,
            verdict,
            fuel,
            additions: if is_screening { Vec::new() } else { log.take_additions() },
            reads: log.reads,
            path_matches: log.path_matches,
            zone_reads: log.zone_reads,
            row_reads: seen.row_reads,
            history_reads: seen.history_reads,
            result_counts: seen.result_counts,
            redactions: seen.redactions,
        };
        if let Some(time) = start.map(|start| start.elapsed()) {
            if let Some(instance) = started
                && sandbox::refill(&mut store, &full).is_ok()
            {
                store.data_mut().reached = inspect::reached(&mut store, &instance);
            }
            store.data_mut().report(&self.engine, &answer.policy, Some(&answer), time);
        }
        Ok(answer)
    }
}

fn quick(full: &GuestLimits, fuel: u64) -> GuestLimits {
    let mut quick = *full;
    quick.fuel = full.fuel.min(fuel);
    quick.memory_bytes = full.memory_bytes.min(QUICK_MEMORY_BYTES);
    quick.deadline_ms = full.deadline_ms.min(QUICK_DEADLINE_MS);
    quick
}

/// A fresh instance, in the state after `configure`.
fn instantiate(
    store: &mut Store<Guest>,
    policy: &LoadedPolicy,
    snapshot: Option<&Snapshot>,
    limits: &GuestLimits,
) -> Result<Instance, Stop> {
    let stopped = |error: wasmtime::Error| Stop::of(&error, limits);
    let pre = snapshot.map_or(&policy.compiled.module.pre, |snapshot| &*snapshot.module);
    // The generated bindings would look up and check every export, where a call needs only one.
    let instance = pre.instance_pre().instantiate(&mut *store).map_err(|error| {
        // The same bytes started at load, so only a limit, a trap or the host can stop them now.
        match stopped(error) {
            Stop::Other(why) => Stop::HostFault(why),
            stop => stop,
        }
    })?;
    if snapshot.is_none() {
        load::configure(store, &instance, &policy.settings).map_err(|failure| match failure {
            ConfigureError::Stopped(error) => stopped(error),
            ConfigureError::Refused(_) => Stop::Failed(Reason::new("trap", "refused its settings")),
        })?;
    }
    Ok(instance)
}

fn run(
    store: &mut Store<Guest>,
    instance: &Instance,
    context: CallContext,
    call: &BorrowedCall<'_>,
    limits: &GuestLimits,
) -> Result<types::Verdict, Stop> {
    let stopped = |error: wasmtime::Error| Stop::of(&error, limits);
    let export = if context.observations.result.is_some() { SCREEN_EXPORT } else { "evaluate" };
    // The call gets the same fuel whether or not the module was snapshotted.
    sandbox::refill(store, limits).map_err(stopped)?;
    store.data_mut().context = Some(context);
    store.data_mut().wasi.start_call();
    inspect::call(store, instance, export, (call,)).map(|(verdict,)| verdict).map_err(|error| {
        store.data_mut().stack = report::stack_of(&error);
        stopped(error)
    })
}

fn checked(verdict: types::Verdict, log: &ContextLog) -> Result<ModuleVerdict, Reason> {
    Ok(match verdict {
        types::Verdict::Allow => ModuleVerdict::Allow,
        types::Verdict::Deny(reason) => ModuleVerdict::Deny(checked_reason(reason)?),
        types::Verdict::RequireApproval(approval) => ModuleVerdict::RequireApproval {
            reason: checked_reason(approval.reason)?,
            reviewer: checked_reviewer(approval.reviewer, log.approvers.unwrap_or(1))?,
            fallback: match approval.fallback {
                types::Fallback::Deny => Fallback::Deny,
                types::Fallback::Allow => Fallback::Allow,
            },
            remember: rememberable(&log.remember),
        },
    })
}

fn checked_screening(verdict: types::Verdict, log: &ContextLog) -> Result<ModuleVerdict, Reason> {
    match verdict {
        _ if !log.additions.is_empty() => {
            Err(Reason::new("context_misuse", "added to a counter while it screened a result"))
        }
        types::Verdict::RequireApproval(_) => {
            Err(Reason::new("invalid_answer", "asked for approval of a result"))
        }
        verdict => checked(verdict, log),
    }
}

/// A rule to remember often quotes the agent. So a rule that a person could not read in full does
/// not fail the policy: it only means that the ask cannot be remembered.
fn rememberable(rules: &[String]) -> Vec<String> {
    let is_readable = |rule: &String| {
        let shows = |c: char| matches!(c, '"' | '\'' | '\\') || c.escape_debug().len() == 1;
        rule.len() <= RULE_BYTES_MAX && !rule.trim().is_empty() && rule.chars().all(shows)
    };
    let mut distinct = rules.to_vec();
    distinct.sort();
    distinct.dedup();
    if distinct.len() <= RULES_MAX && distinct.iter().all(is_readable) { distinct } else { vec![] }
}

fn checked_reviewer(reviewer: types::Reviewer, approvers: u32) -> Result<Reviewer, Reason> {
    let problem = match (reviewer, approvers) {
        (types::Reviewer::Auto, 1) => return Ok(Reviewer::Auto),
        (types::Reviewer::Human(group), 1..=Reviewer::APPROVERS_MAX) => {
            match group.map(|group| group.parse()).transpose() {
                Ok(group) => return Ok(Reviewer::Human { group, approvers }),
                Err(rule) => format!("named an invalid group: {rule}"),
            }
        }
        (types::Reviewer::Auto, _) => {
            format!("asked for {approvers} approvers, but the `auto` reviewer may answer alone")
        }
        _ => format!("asked for {approvers} approvers, and not 1 to {}", Reviewer::APPROVERS_MAX),
    };
    Err(Reason::new("invalid_answer", problem))
}

fn checked_reason(reason: types::Reason) -> Result<Reason, Reason> {
    let invalid = |message| Reason::new("invalid_answer", message);
    if reason.message.len() > MESSAGE_BYTES_MAX {
        return Err(invalid(format!("gave a message past the limit of {MESSAGE_BYTES_MAX} bytes")));
    }
    let code =
        reason.code.parse().map_err(|rule| invalid(format!("gave an invalid code: {rule}")))?;
    Ok(Reason::coded(code, reason.message))
}
