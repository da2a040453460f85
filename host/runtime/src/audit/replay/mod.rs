//! Evaluates an archive's calls again as the verifier reads them, screens their results again, and
//! compares each outcome with the ledger's.

mod screening;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lockgate_api::Evidence;
use lockgate_engine::{
    Bundle, ENGINE_VERSION, Engine, LoadedBundle, Manifest, RecordedReads, RunPolicies, Urgency,
    builtin::PLATFORM,
};
use lockgate_gate::{
    Answer, Arguments, Call, CallFacts, CallId, Code, Digest, Effort, Evaluated, Evaluation,
    FrozenRun, Inputs, Policies, RecordedFacts, RunId, RunState, SchemaLimits, Tool, ToolSet,
    Unfinished, Verdict,
};
use lockgate_ledger::verify::{DecisionSeen, ModuleSeen, Observer, ScreeningSeen};
use serde::Serialize;
use serde_json::value::RawValue;

const BLOB_BYTES_MAX: usize = 2 << 30;
const FINDINGS_LISTED_MAX: usize = 10_000;
/// The limits come from the archive, whose maker must not be able to hang the auditor.
const DEADLINE_MS_MAX: u64 = 10_000;
const TOOL_SETS_KEPT: usize = 64;

/// Replays an archive. Pass it to the verifier, and then call [`Replay::finish`].
pub struct Replay {
    engine: Arc<Engine>,
    partial_blobs: HashMap<Digest, Vec<u8>>,
    blobs: BTreeMap<Digest, Arc<[u8]>>,
    blob_bytes: usize,
    bundles: HashMap<Digest, Arc<LoadedBundle>>,
    tool_sets: HashMap<(Digest, SchemaLimits), Arc<ToolSet>>,
    run: Option<Arc<FrozenRun>>,
    /// The run's tools and policies, which are loaded when its first evidence is read.
    prepared: Option<Result<Prepared, String>>,
    replayed: Replayed,
}

/// What a replay found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Replayed {
    pub matched: u64,
    pub mismatched: u64,
    pub not_repeatable: u64,
    /// How many of all those are screenings of results, and not decisions.
    pub results: u64,
    /// Denials by a person, a timeout or the run's end. No policy gave them, so they are not replayed.
    pub card_denials: u64,
    /// Each list stops at 10,000.
    pub mismatches: Vec<Finding>,
    pub unrepeated: Vec<Finding>,
}

/// A decision or a screening that differs when replayed, or cannot be replayed.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub run: RunId,
    pub seq: u64,
    pub tool_call_id: CallId,
    pub why: String,
}

#[derive(Clone)]
struct Prepared {
    tools: Arc<ToolSet>,
    bundles: Vec<Arc<LoadedBundle>>,
}

enum Unmatched {
    Mismatch(String),
    NotRepeatable(String),
}

/// The run's policies, given the facts that were recorded.
struct AsRecorded {
    policies: RunPolicies,
    facts: RecordedFacts,
}

impl Replay {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            partial_blobs: HashMap::new(),
            blobs: BTreeMap::new(),
            blob_bytes: 0,
            bundles: HashMap::new(),
            tool_sets: HashMap::new(),
            run: None,
            prepared: None,
            replayed: Replayed::default(),
        }
    }

    pub fn finish(self) -> Replayed {
        self.replayed
    }

    fn prepared(&mut self, run: &FrozenRun) -> Result<Prepared, Unmatched> {
        let prepared = self.prepared.take().unwrap_or_else(|| self.prepare(run));
        self.prepared.insert(prepared).clone().map_err(Unmatched::NotRepeatable)
    }

    fn prepare(&mut self, run: &FrozenRun) -> Result<Prepared, String> {
        let blob = |digest| self.blobs.get(&digest).map_or(&[][..], |bytes| bytes);
        if self.tool_sets.len() > TOOL_SETS_KEPT {
            self.tool_sets.clear();
        }
        let key = (run.tools_digest, run.limits.schema);
        let tools = match self.tool_sets.get(&key) {
            Some(tools) => Arc::clone(tools),
            None => {
                let tools =
                    ToolSet::parse(&String::from_utf8_lossy(blob(run.tools_digest)), &run.limits);
                Arc::clone(
                    self.tool_sets
                        .entry(key)
                        .or_insert(Arc::new(tools.map_err(|error| error.to_string())?)),
                )
            }
        };
        let mut bundles = Vec::new();
        for digest in run.bundles.iter().map(|bundle| bundle.digest) {
            bundles.push(match self.bundles.get(&digest) {
                Some(loaded) => Arc::clone(loaded),
                None => {
                    let manifest = Manifest::from_blob(blob(digest))
                        .ok_or("its bundle has an unknown format")?;
                    let bundle = Bundle::from_blobs(manifest, &self.blobs)
                        .map_err(|error| error.to_string())?;
                    let loaded = self
                        .engine
                        .load(&bundle, &run.limits.guest, Urgency::Now)
                        .map_err(|error| error.to_string())?;
                    Arc::clone(self.bundles.entry(digest).or_insert(Arc::new(loaded)))
                }
            });
        }
        Ok(Prepared { tools, bundles })
    }

    fn repeat(
        &mut self,
        run: &Arc<FrozenRun>,
        recorded: &DecisionSeen,
        state: &RunState,
        evidence: Option<(&str, usize)>,
    ) -> Result<(), Unmatched> {
        use Unmatched::{Mismatch, NotRepeatable};
        let (text, pass) = evidence.ok_or_else(no_evidence)?;
        let Prepared { tools, bundles } = self.prepared(run)?;
        let Evidence { tool, arguments, site, mut evaluations, .. } =
            serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        let arguments = Arguments::parse(Some(arguments.get()), &run.limits)
            .map_err(|error| unreadable(&error))?;
        evaluations.truncate(pass + 1);
        let inputs = evaluations.pop().ok_or_else(|| unreadable(&"it has no inputs"))?;
        // The earlier passes were replayed too, which checked each card against what was asked.
        let approved: Vec<_> = evaluations
            .into_iter()
            .filter_map(|earlier| earlier.card)
            .flat_map(|(_, asks)| asks)
            .collect();

        if inputs.observed.progress.ruling != recorded.ruling {
            return Err(Mismatch(
                "its evidence and the ledger differ on what the judge ruled".into(),
            ));
        }
        let mut policies =
            AsRecorded::new(&self.engine, run, bundles, &inputs.answers, inputs.facts.as_deref());
        (policies.facts.reading, policies.facts.reach) = (inputs.reading, inputs.reach);
        let call = Call { id: recorded.tool_call_id.clone(), tool, arguments, site };
        let given = Inputs {
            platform: &PLATFORM,
            run,
            tools: &tools,
            state,
            observed: &inputs.observed,
            call: &call,
            now_ms: inputs.now_ms,
            approved: &approved,
        };
        let again = lockgate_gate::evaluate(&given, &policies, Effort::Full, drop)
            .map_err(|fault| NotRepeatable(fault.to_string()))?;
        compare(recorded, &again)?;
        let is_same_card = match &inputs.card {
            Some((card, asks)) => {
                Some(card) == recorded.approval_id.as_ref() && *asks == again.asks
            }
            None => again
                .asks
                .iter()
                .all(|ask| recorded.approval_id.is_none() && ask.can_be_handed_over()),
        };
        if !is_same_card || !have_same_effects(&inputs.answers, &again.answers) {
            return Err(Mismatch(
                "the verdict is the same, but what it asked, read or added to counters is not"
                    .into(),
            ));
        }
        Ok(())
    }
}

impl Replayed {
    fn count(&mut self, run: &RunId, seq: u64, call: &CallId, repeated: Result<(), Unmatched>) {
        let (count, list, why) = match repeated {
            Ok(()) => return self.matched += 1,
            Err(Unmatched::Mismatch(why)) => (&mut self.mismatched, &mut self.mismatches, why),
            Err(Unmatched::NotRepeatable(why)) => {
                (&mut self.not_repeatable, &mut self.unrepeated, why)
            }
        };
        *count += 1;
        if list.len() < FINDINGS_LISTED_MAX {
            list.push(Finding { run: run.clone(), seq, tool_call_id: call.clone(), why });
        }
    }
}

impl Observer for Replay {
    fn bytes(&mut self, digest: Digest, piece: &[u8]) -> Result<(), String> {
        self.blob_bytes += piece.len();
        if self.blob_bytes > BLOB_BYTES_MAX {
            return Err(format!("past the limit of {BLOB_BYTES_MAX} bytes of blobs in a replay"));
        }
        self.partial_blobs.entry(digest).or_default().extend_from_slice(piece);
        Ok(())
    }

    fn run(&mut self, run: &FrozenRun) {
        for (digest, bytes) in self.partial_blobs.drain() {
            self.blobs.entry(digest).or_insert_with(|| bytes.into());
        }
        let mut run = run.clone();
        run.limits.guest.deadline_ms = run.limits.guest.deadline_ms.min(DEADLINE_MS_MAX);
        (self.run, self.prepared) = (Some(Arc::new(run)), None);
    }

    fn pass(&mut self, recorded: &DecisionSeen, state: RunState, evidence: Option<(&str, usize)>) {
        let Some(run) = self.run.clone() else { return };
        let repeated = self.repeat(&run, recorded, &state, evidence);
        self.replayed.count(&run.id, recorded.seq, &recorded.tool_call_id, repeated);
    }

    fn screening(&mut self, recorded: &ScreeningSeen, evidence: Option<&str>) {
        let Some(run) = self.run.clone() else { return };
        let repeated = self.repeat_screening(&run, recorded, evidence);
        self.replayed.results += 1;
        self.replayed.count(&run.id, recorded.seq, &recorded.tool_call_id, repeated);
    }

    fn card_denied(&mut self) {
        self.replayed.card_denials += 1;
    }
}

impl AsRecorded {
    /// The policies are told what `answers` say that they read, and nothing else.
    fn new(
        engine: &Arc<Engine>,
        run: &Arc<FrozenRun>,
        bundles: Vec<Arc<LoadedBundle>>,
        answers: &[Answer],
        facts: Option<&RawValue>,
    ) -> Self {
        let reads = Arc::new(RecordedReads::of(answers));
        let policies = RunPolicies {
            engine: Arc::clone(engine),
            run: Arc::clone(run),
            bundles,
            totals: reads.clone(),
            tables: reads.clone(),
            history: reads,
            observer: None,
        };
        let facts = RecordedFacts {
            json: facts.map(|json| json.get().into()),
            reading: None,
            reach: None,
            path_matches: answers.iter().map(|answer| answer.path_matches.clone()).collect(),
            result_counts: answers.iter().map(|answer| answer.result_counts.clone()).collect(),
            zone_reads: answers.iter().map(|answer| answer.zone_reads.clone()).collect(),
        };
        Self { policies, facts }
    }
}

impl Policies for AsRecorded {
    fn keeps_history(&self) -> bool {
        self.policies.keeps_history()
    }

    fn screens(&self, tool: &str) -> bool {
        self.policies.screens(tool)
    }

    fn facts(&self, _: &Inputs<'_>, _: &Tool, _: Effort) -> CallFacts {
        CallFacts::recorded(self.facts.clone())
    }

    fn evaluate(
        &self,
        inputs: &Inputs<'_>,
        tool: &Tool,
        facts: &CallFacts,
        effort: Effort,
    ) -> Result<Vec<Answer>, Unfinished> {
        self.policies.evaluate(inputs, tool, facts, effort)
    }
}

fn no_evidence() -> Unmatched {
    Unmatched::NotRepeatable("its evidence was erased, never kept, or left out".into())
}

fn unreadable(error: &dyn std::fmt::Display) -> Unmatched {
    Unmatched::Mismatch(format!("its evidence is not that of any call: {error}"))
}

/// Whether the policies read the same, and asked for the same additions and redactions.
fn have_same_effects(then: &[Answer], now: &[Answer]) -> bool {
    then.len() == now.len()
        && then.iter().zip(now).all(|(then, now)| {
            (&then.reads, &then.row_reads, &then.history_reads)
                == (&now.reads, &now.row_reads, &now.history_reads)
                && (&then.additions, &then.redactions) == (&now.additions, &now.redactions)
        })
}

fn compare(recorded: &DecisionSeen, again: &Evaluation) -> Result<(), Unmatched> {
    use Unmatched::Mismatch;
    let outcome = &again.outcome;
    let mismatch = || {
        let (then, now) = (
            (recorded.verdict, recorded.source, &recorded.code),
            (outcome.verdict, outcome.source, &outcome.reason.code),
        );
        Mismatch(format!(
            "recorded {} [{}: {}], but it gives {} [{}: {}]",
            then.0, then.1, then.2, now.0, now.1, now.2
        ))
    };
    // On any machine, a module that fails denies the call.
    let has_failed = recorded.modules.iter().any(|module| module.verdict == "error");
    if has_failed && recorded.verdict != Verdict::Deny {
        return Err(mismatch());
    }
    check_repeatable(&recorded.modules, &recorded.engine, &again.answers)?;
    if (recorded.verdict, recorded.source, &recorded.code)
        != (outcome.verdict, outcome.source, &outcome.reason.code)
    {
        return Err(mismatch());
    }
    if !recorded.remembered.iter().eq(again.remembered.iter().map(|rule| &rule.id)) {
        return Err(Mismatch(
            "the verdict is the same, but the remembered rules that answered are not".into(),
        ));
    }
    if recorded.trusted != outcome.trusted {
        return Err(Mismatch(
            "the verdict is the same, but whether its answer is trusted is not".into(),
        ));
    }
    let evaluated = outcome.evaluated.map(Evaluated::permission);
    if (recorded.evaluated_permission, recorded.quarantined) != (evaluated, outcome.quarantined) {
        return Err(Mismatch(
            "the verdict is the same, but its evaluated permission or its quarantine is not".into(),
        ));
    }
    compare_modules(&recorded.modules, &again.answers)
}

/// Fails if a module failed, then or now, in a way that depends on the machine or on the engine.
fn check_repeatable(
    modules: &[ModuleSeen],
    engine: &str,
    again: &[Answer],
) -> Result<(), Unmatched> {
    use Unmatched::NotRepeatable;
    let counts_fuel_alike = engine.rsplit(' ').next() == ENGINE_VERSION.rsplit(' ').next();
    let codes_then = modules
        .iter()
        .filter(|module| module.verdict == "error")
        .filter_map(|module| module.code.as_ref());
    let codes_now = again
        .iter()
        .map(|answer| answer.verdict.parts())
        .filter(|(word, _)| *word == "error")
        .filter_map(|(_, reason)| Some(&reason?.code));
    let (failed_then, failed_now): (Vec<_>, Vec<_>) =
        (codes_then.map(Code::as_str).collect(), codes_now.map(Code::as_str).collect());
    let either = |code| failed_then.contains(&code) || failed_now.contains(&code);
    if either("deadline") {
        return Err(NotRepeatable(
            "a module met its deadline, which depends on the machine".into(),
        ));
    }
    if either("out_of_fuel") && !counts_fuel_alike {
        return Err(NotRepeatable(format!(
            "a module ran out of fuel, which `{engine:.64}` counts otherwise"
        )));
    }
    if either("stack_overflow") && failed_then != failed_now {
        return Err(NotRepeatable(
            "a module overflowed its stack, which depends on the machine".into(),
        ));
    }
    Ok(())
}

fn compare_modules(modules: &[ModuleSeen], again: &[Answer]) -> Result<(), Unmatched> {
    let then = modules.iter().map(|module| (module.verdict.as_str(), module.code.as_ref()));
    let now = again.iter().map(|answer| answer.verdict.parts());
    if then.eq(now.map(|(word, reason)| (word, reason.map(|reason| &reason.code)))) {
        return Ok(());
    }
    Err(Unmatched::Mismatch("the verdict is the same, but a module's own answer is not".into()))
}

#[cfg(test)]
mod tests {
    use lockgate_gate::{Outcome, Reason, Source};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_difference_is_a_mismatch_unless_it_depends_on_the_machine() {
        let again = Evaluation::bare(Outcome::deny(Source::Policy, Reason::new("no", "")), true);
        let digest = Digest::of("");
        let failed = |code| {
            json!([{
                "bundle": "b", "policy": "p", "digest": digest, "verdict": "error", "code": code,
                "fuel": 0,
            }])
        };
        for (change, expected) in [
            (json!({}), "matched"),
            (json!({"verdict": "allow"}), "mismatch"),
            (json!({"code": "other"}), "mismatch"),
            (json!({"trusted": true}), "mismatch"),
            (json!({"evaluated_permission": "ask"}), "mismatch"),
            (json!({"quarantined": true}), "mismatch"),
            (json!({"remembered": ["rule"]}), "mismatch"),
            (json!({"modules": failed("deadline")}), "not repeatable"),
            (json!({"modules": failed("deadline"), "verdict": "allow"}), "mismatch"),
            (json!({"modules": failed("out_of_fuel")}), "mismatch"),
            (json!({"modules": failed("out_of_fuel"), "engine": "other 0"}), "not repeatable"),
        ] {
            let mut recorded = json!({
                "seq": 3, "tool_call_id": "c", "verdict": "deny", "source": "policy", "code": "no",
                "evaluated_permission": "deny", "policy_digest": digest, "engine": ENGINE_VERSION,
            });
            recorded.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            let found = match compare(&from_value(recorded).unwrap(), &again) {
                Ok(()) => "matched",
                Err(Unmatched::Mismatch(_)) => "mismatch",
                Err(Unmatched::NotRepeatable(_)) => "not repeatable",
            };
            assert_eq!(found, expected, "{change}");
        }
    }
}
