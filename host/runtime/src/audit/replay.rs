//! Evaluates an archive's calls again as the verifier reads them, and compares each result with the
//! ledger's.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lockgate_api::Evidence;
use lockgate_engine::{
    Bundle, ENGINE_VERSION, Engine, LoadedBundle, Manifest, RunPolicies, Totals, Urgency,
    builtin::PLATFORM,
};
use lockgate_gate::{
    Answer, Arguments, Call, CallFacts, CallId, Code, Counter, Digest, Effort, Evaluated,
    Evaluation, FrozenRun, Inputs, Policies, RecordedFacts, RunId, RunState, SchemaLimits, Tool,
    ToolSet, TotalRead, Unfinished, Verdict,
};
use lockgate_ledger::verify::{DecisionSeen, Observer};
use serde::Serialize;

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
    /// Denials by a person, a timeout or the run's end. No policy gave them, so they are not replayed.
    pub card_denials: u64,
    /// Each list stops at 10,000.
    pub mismatches: Vec<Finding>,
    pub unrepeated: Vec<Finding>,
}

/// A decision that differs when replayed, or cannot be replayed.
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

struct RecordedTotals(Vec<TotalRead>);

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
        let (text, pass) = evidence.ok_or_else(|| {
            NotRepeatable("its evidence was erased, never kept, or left out".into())
        })?;
        let prepared = self.prepared.take().unwrap_or_else(|| self.prepare(run));
        let Prepared { tools, bundles } =
            self.prepared.insert(prepared).clone().map_err(NotRepeatable)?;
        let unreadable = |error: &dyn std::fmt::Display| {
            Mismatch(format!("its evidence is not that of any call: {error}"))
        };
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
        let totals =
            RecordedTotals(inputs.answers.iter().flat_map(|answer| answer.reads.clone()).collect());
        let policies = RunPolicies {
            engine: Arc::clone(&self.engine),
            run: Arc::clone(run),
            bundles,
            totals: Arc::new(totals),
            observer: None,
        };
        let facts = RecordedFacts {
            json: inputs.facts.map(|json| json.get().into()),
            reading: inputs.reading,
            reach: inputs.reach,
            path_matches: inputs.answers.iter().map(|answer| answer.path_matches.clone()).collect(),
            zone_reads: inputs.answers.iter().map(|answer| answer.zone_reads.clone()).collect(),
        };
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
        let again =
            lockgate_gate::evaluate(&given, &AsRecorded { policies, facts }, Effort::Full, drop)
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
        let effects = |answer: &Answer| (answer.reads.clone(), answer.additions.clone());
        if !is_same_card
            || !inputs.answers.iter().map(effects).eq(again.answers.iter().map(effects))
        {
            return Err(Mismatch(
                "the verdict is the same, but what it asked, read or added to counters is not"
                    .into(),
            ));
        }
        Ok(())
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
        let Replayed { matched, mismatched, not_repeatable, mismatches, unrepeated, .. } =
            &mut self.replayed;
        let (count, list, why) = match repeated {
            Ok(()) => return *matched += 1,
            Err(Unmatched::Mismatch(why)) => (mismatched, mismatches, why),
            Err(Unmatched::NotRepeatable(why)) => (not_repeatable, unrepeated, why),
        };
        *count += 1;
        if list.len() < FINDINGS_LISTED_MAX {
            list.push(Finding {
                run: run.id.clone(),
                seq: recorded.seq,
                tool_call_id: recorded.tool_call_id.clone(),
                why,
            });
        }
    }

    fn card_denied(&mut self) {
        self.replayed.card_denials += 1;
    }
}

impl Totals for RecordedTotals {
    /// A read that was not recorded shows when the answers are compared.
    fn total(&self, counter: &Counter) -> u64 {
        self.0.iter().find(|read| read.counter == *counter).map_or(0, |read| read.total)
    }
}

impl Policies for AsRecorded {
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

fn compare(recorded: &DecisionSeen, again: &Evaluation) -> Result<(), Unmatched> {
    use Unmatched::{Mismatch, NotRepeatable};
    let counts_fuel_alike = recorded.engine.rsplit(' ').next() == ENGINE_VERSION.rsplit(' ').next();
    let codes_then = recorded
        .modules
        .iter()
        .filter(|module| module.verdict == "error")
        .filter_map(|module| module.code.as_ref());
    let words_now = || again.answers.iter().map(|answer| answer.verdict.parts());
    let codes_now = words_now()
        .filter(|(word, _)| *word == "error")
        .filter_map(|(_, reason)| Some(&reason?.code));
    let (failed_then, failed_now): (Vec<_>, Vec<_>) =
        (codes_then.map(Code::as_str).collect(), codes_now.map(Code::as_str).collect());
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
    if !failed_then.is_empty() && recorded.verdict != Verdict::Deny {
        return Err(mismatch());
    }
    let either = |code| failed_then.contains(&code) || failed_now.contains(&code);
    if either("deadline") {
        return Err(NotRepeatable(
            "a module met its deadline, which depends on the machine".into(),
        ));
    }
    if either("out_of_fuel") && !counts_fuel_alike {
        return Err(NotRepeatable(format!(
            "a module ran out of fuel, which `{:.64}` counts otherwise",
            recorded.engine
        )));
    }
    if either("stack_overflow") && failed_then != failed_now {
        return Err(NotRepeatable(
            "a module overflowed its stack, which depends on the machine".into(),
        ));
    }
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
    let modules_then =
        recorded.modules.iter().map(|module| (module.verdict.as_str(), module.code.as_ref()));
    if !modules_then.eq(words_now().map(|(word, reason)| (word, reason.map(|reason| &reason.code))))
    {
        return Err(Mismatch("the verdict is the same, but a module's own answer is not".into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use lockgate_gate::{Outcome, Reason, Source};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_difference_is_a_mismatch_unless_it_depends_on_the_machine() {
        let again = Evaluation {
            outcome: Outcome::deny(Source::Policy, Reason::new("no", "")),
            passed_budget: true,
            answers: Vec::new(),
            asks: Vec::new(),
            remembered: Vec::new(),
            facts: None,
            reading: None,
            reach: None,
            holdings: None,
            awaits_judge: false,
        };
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
