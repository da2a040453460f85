//! Random operations on two replicas, against a small model of the refunds policy and the gate.
//!
//! `LOCKGATE_TEST_SEED` replays one seed, and `LOCKGATE_TEST_STEPS` makes each longer.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_api::{Error, Vote};
use lockgate_gate::{Decision, Digest};
use lockgate_server::App;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::support::{Fixture, Run, brief, env_number, refund, refunds};

const ASKS: &str = "require_approval policy large_refund";
const TIMEOUT_MS: u64 = 600_000;

#[derive(Clone, Default)]
struct Model {
    /// The test starts at noon.
    now_ms: u64,
    totals: BTreeMap<(u8, u64), u64>,
    runs: Vec<ModelRun>,
}

#[derive(Clone)]
struct ModelRun {
    daily_limit: u64,
    max_calls: u64,
    autonomous: bool,
    ended: bool,
    used_calls: u64,
    events: usize,
    calls: BTreeMap<u8, ModelCall>,
}

#[derive(Clone)]
struct ModelCall {
    content: (u8, u64),
    brief: &'static str,
    expires_at_ms: u64,
}

/// A decision's brief, or a conflict.
type Expected = Result<&'static str, ()>;

impl Model {
    fn policy(
        &mut self,
        run: usize,
        (customer, amount): (u8, u64),
        approved: bool,
    ) -> &'static str {
        let total =
            self.totals.entry((customer, (self.now_ms + 43_200_000) / 86_400_000)).or_default();
        if *total + amount > self.runs[run].daily_limit {
            "deny policy daily_limit"
        } else if amount > 200 && !approved {
            if self.runs[run].autonomous { "deny autonomy large_refund" } else { ASKS }
        } else {
            *total += amount;
            if approved { "allow approval approved" } else { "allow policy allowed" }
        }
    }

    fn call(&mut self, run: usize, id: u8, content: (u8, u64)) -> Expected {
        if let Some(known) = self.runs[run].calls.get(&id) {
            (known.content == content).then_some(()).ok_or(())?;
            self.expire(run, id);
            let brief = self.runs[run].calls[&id].brief;
            if !self.runs[run].ended || brief.starts_with("deny") {
                return Ok(brief);
            }
        }
        if self.runs[run].ended {
            return Ok("deny run run_ended");
        }
        let brief = if self.runs[run].used_calls == self.runs[run].max_calls {
            "deny budget max_calls"
        } else {
            self.runs[run].used_calls += 1;
            if content.1 == 0 {
                "deny schema invalid_arguments"
            } else {
                self.policy(run, content, false)
            }
        };
        self.runs[run]
            .calls
            .insert(id, ModelCall { content, brief, expires_at_ms: self.now_ms + TIMEOUT_MS });
        self.runs[run].events += 2;
        Ok(brief)
    }

    fn vote(&mut self, run: usize, id: u8, vote: Vote) -> Expected {
        self.expire(run, id);
        let call = self.runs[run].calls[&id].clone();
        (call.brief == ASKS).then_some(()).ok_or(())?;
        let brief = if vote == Vote::Approve {
            self.policy(run, call.content, true)
        } else {
            "deny approval approval_denied"
        };
        self.finish(run, id, brief);
        Ok(brief)
    }

    fn expire(&mut self, run: usize, id: u8) {
        if self.now_ms >= self.runs[run].calls[&id].expires_at_ms {
            self.finish(run, id, "deny approval approval_expired");
        }
    }

    fn finish(&mut self, run: usize, id: u8, brief: &'static str) {
        let run = &mut self.runs[run];
        if let Some(call) = run.calls.get_mut(&id).filter(|call| call.brief == ASKS) {
            call.brief = brief;
            run.events += 2;
        }
    }

    fn end(&mut self, run: usize) {
        self.ids(run).into_iter().for_each(|id| self.finish(run, id, "deny run run_ended"));
        self.runs[run].events += usize::from(!self.runs[run].ended);
        self.runs[run].ended = true;
    }

    fn ids(&self, run: usize) -> Vec<u8> {
        self.runs[run].calls.keys().copied().collect()
    }

    fn events(&self) -> usize {
        self.runs.iter().map(|run| run.events).sum()
    }
}

struct Simulation {
    rng: StdRng,
    fixture: Fixture,
    gates: [App; 2],
    model: Model,
    published: (u64, Digest),
    runs: Vec<Run>,
    answers: BTreeMap<(usize, u8), Decision>,
    is_broken: bool,
    seen: BTreeSet<String>,
}

impl Simulation {
    async fn start(seed: u64) -> Self {
        let fixture = Fixture::with(refunds("refunds", 900)).await;
        let gates = [fixture.gate.clone(), fixture.replica().await];
        // Nothing may happen in the background, or a seed would not replay.
        gates.iter().for_each(|gate| gate.runtime.core.tasks.stopping().cancel());
        let (rng, published) =
            (StdRng::seed_from_u64(seed), (900, refunds("refunds", 900).reference().digest));
        Self {
            rng,
            fixture,
            gates,
            model: Model::default(),
            published,
            runs: Vec::new(),
            answers: BTreeMap::new(),
            is_broken: false,
            seen: BTreeSet::new(),
        }
    }

    async fn step(&mut self) {
        let gate = self.gates[self.rng.random_range(0..2)].clone();
        let run = self.runs.len().saturating_sub(self.rng.random_range(1..=4));
        let mut next = self.model.clone();
        match self.rng.random_range(0..100) {
            _ if self.runs.is_empty() => self.create().await,
            0..6 => self.create().await,
            6..60 => self.call(&gate, run).await,
            60..82 => self.vote(&gate, run).await,
            82..87 => {
                let ms = [1, TIMEOUT_MS / 2, TIMEOUT_MS, 86_400_000][self.rng.random_range(0..4)];
                self.fixture.advance_ms(ms);
                self.model.now_ms += ms;
            }
            87..89 => {
                (0..self.runs.len())
                    .for_each(|run| next.ids(run).into_iter().for_each(|id| next.expire(run, id)));
                self.adopt(next, gate.runtime.sweeper.sweep().await).transpose().unwrap();
            }
            89..91 => {
                next.end(run);
                self.adopt(
                    next,
                    gate.runtime.run_ender.end_run(&self.fixture.admin, &self.runs[run].id).await,
                )
                .transpose()
                .unwrap();
            }
            91..93 => {
                let limit = [400, 900, 2000][self.rng.random_range(0..3)];
                self.published = (
                    limit,
                    gate.runtime
                        .bundles
                        .publish(&self.fixture.admin, refunds("refunds", limit))
                        .await
                        .unwrap()
                        .digest,
                );
            }
            93 => {
                self.gates[1].runtime.close().await;
                self.gates[1] = self.fixture.replica().await;
                self.gates[1].runtime.core.tasks.stopping().cancel();
            }
            94..96 if !self.is_broken => {
                self.fixture.database.break_ledger().await;
                self.is_broken = true;
            }
            _ => self.mend().await,
        }
    }

    async fn mend(&mut self) {
        if std::mem::take(&mut self.is_broken) {
            self.fixture.database.mend_ledger().await;
        }
    }

    /// Moves the model on, unless the operation needed the broken ledger: then it must have failed.
    fn adopt<T: std::fmt::Debug>(
        &mut self,
        next: Model,
        result: Result<T, Error>,
    ) -> Option<Result<T, Error>> {
        if self.is_broken && next.events() != self.model.events() {
            assert!(matches!(result, Err(Error::Unavailable(_))), "{result:?}");
            self.seen.insert("store failure".into());
            return None;
        }
        self.model = next;
        Some(result)
    }

    async fn create(&mut self) {
        let (max_calls, autonomous) = (self.rng.random_range(2..12), self.rng.random_bool(0.2));
        let options = json!({"budget": {"max_calls": max_calls}, "autonomous": autonomous, "evidence": self.rng.random_bool(0.5)});
        let mut next = self.model.clone();
        next.runs.push(ModelRun {
            daily_limit: self.published.0,
            max_calls,
            autonomous,
            ended: false,
            used_calls: 0,
            events: 1,
            calls: BTreeMap::new(),
        });
        if let Some(run) =
            self.adopt(next, self.fixture.try_run(options).await.map(|run| run.created))
        {
            let created = run.unwrap();
            assert_eq!(created.policy_digest, self.published.1);
            self.runs.push(Run {
                gate: self.fixture.gate.clone(),
                id: created.id.clone(),
                created,
            });
        }
    }

    async fn call(&mut self, gate: &App, run: usize) {
        let id = self.rng.random_range(0..10);
        let fresh =
            (self.rng.random_range(0..3), [0, 50, 200, 201, 300, 350][self.rng.random_range(0..6)]);
        let earlier = self.model.runs[run].calls.get(&id).filter(|_| self.rng.random_bool(0.8));
        let content = earlier.map_or(fresh, |call| call.content);
        let mut next = self.model.clone();
        let expected = next.call(run, id, content);
        let result = self.runs[run]
            .on(gate)
            .call_when_compiled(
                &id.to_string(),
                "refund",
                &refund(&content.0.to_string(), content.1),
            )
            .await;
        self.check((run, id), next, expected, result);
    }

    async fn vote(&mut self, gate: &App, run: usize) {
        let cards: Vec<_> = self
            .answers
            .range((run, 0)..(run + 1, 0))
            .filter_map(|((_, id), answer)| Some((*id, answer.approval_id.clone()?)))
            .collect();
        if cards.is_empty() {
            return;
        }
        let (id, card) = &cards[self.rng.random_range(0..cards.len())];
        let vote = if self.rng.random_bool(0.7) { Vote::Approve } else { Vote::Deny };
        let mut next = self.model.clone();
        let expected = next.vote(run, *id, vote);
        let result = loop {
            match gate
                .runtime
                .approvals
                .decide_approval(&self.fixture.admin, card, vote.into())
                .await
            {
                Err(Error::Unavailable(why))
                    if why.kind() == lockgate_api::UnavailableKind::Compiling => {}
                decided => break decided.map(|decided| decided.call),
            }
        };
        self.check((run, *id), next, expected, result);
    }

    fn check(
        &mut self,
        call: (usize, u8),
        next: Model,
        expected: Expected,
        result: Result<Decision, Error>,
    ) {
        match (self.adopt(next, result), expected) {
            (None, _) => {}
            (Some(Err(Error::Conflict(_))), Err(())) => drop(self.seen.insert("conflict".into())),
            (Some(Ok(decision)), Ok(expected)) => {
                assert_eq!(
                    (brief(&decision).as_str(), decision.policy_digest),
                    (expected, self.runs[call.0].created.policy_digest)
                );
                let earlier = self.answers.insert(call, decision.clone());
                assert!(earlier.is_none_or(|earlier| earlier == decision
                    || (brief(&earlier) == ASKS && expected != ASKS)
                    || (self.model.runs[call.0].ended && expected == "deny run run_ended")));
                self.seen.insert(expected.into());
            }
            (found, expected) => panic!("expected {expected:?}, found {found:?}"),
        }
    }

    async fn check_ledgers(&self) {
        for (index, (run, model)) in self.runs.iter().zip(&self.model.runs).enumerate() {
            let events = run.events().await;
            assert_eq!(
                (events.len(), run.view().await.used.calls),
                (model.events, model.used_calls)
            );
            for (_, answer) in self.answers.range((index, 0)..(index + 1, 0)) {
                let event = &events[answer.seq as usize - 1];
                if event["type"] == "run.ended" {
                    assert_eq!(brief(answer), "deny run run_ended");
                    continue;
                }
                assert_eq!(
                    json!([event["tool_call_id"], event["verdict"], event["code"]]),
                    json!([answer.tool_call_id, answer.verdict, answer.reason.code])
                );
            }
        }
    }
}

#[tokio::test]
async fn the_gate_agrees_with_the_model() {
    let replayed = env_number("LOCKGATE_TEST_SEED");
    let mut seen = BTreeSet::new();
    for seed in replayed.map_or(vec![1, 2], |seed| vec![seed]) {
        println!("LOCKGATE_TEST_SEED={seed}");
        let mut simulation = Simulation::start(seed).await;
        for _ in 0..env_number("LOCKGATE_TEST_STEPS").unwrap_or(600) {
            simulation.step().await;
        }
        simulation.mend().await;
        simulation.check_ledgers().await;
        seen.extend(simulation.seen);
    }
    // Ten gists, a conflict and a store failure: the default seeds leave nothing untried.
    assert!(replayed.is_some() || seen.len() == 12, "{seen:?}");
}
