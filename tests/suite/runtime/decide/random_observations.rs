//! Random table changes, results and calls on two replicas, against a small model of what the
//! mailroom's rules can see. `LOCKGATE_TEST_SEED` and `LOCKGATE_TEST_STEPS` apply here too.

use std::collections::BTreeSet;

use lockgate_api::Vote;
use lockgate_gate::Decision;
use lockgate_server::App;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{Fixture, Run, brief, env_number, typed};

const ALLOWS: &str = "allow policy allowed";
const ASKS: &str = "require_approval policy large";
const CARD: &str = "4111 1111 1111 1111";
const DAY_MS: u64 = 86_400_000;
const WINDOW_MS: u64 = 600_000;

type Accounts = BTreeSet<String>;

#[derive(Default)]
struct Model {
    now_ms: u64,
    /// `None` while the table is deleted.
    sanctioned: Option<Accounts>,
    paid_today: u64,
}

/// A run, and what the model says that it has seen.
struct Tracked {
    run: Run,
    /// Named by the user, or found in a trusted field before the agent wrote them.
    known: Accounts,
    written: Accounts,
    read_at_ms: Option<u64>,
    /// The allowed calls that have no result yet: id, tool and arguments.
    running: Vec<(String, &'static str, Value)>,
    cards: Vec<(Decision, Value)>,
}

struct Simulation {
    rng: StdRng,
    fixture: Fixture,
    gates: [App; 2],
    model: Model,
    runs: Vec<Tracked>,
    calls: u64,
    seen: BTreeSet<String>,
}

impl Model {
    fn pay(&mut self, run: &Tracked, arguments: &Value, is_approved: bool) -> &'static str {
        let (payee, amount) = (arguments["payee"].as_str().unwrap(), amount_of(arguments));
        match &self.sanctioned {
            None => "deny policy_error table_missing",
            Some(listed) if listed.contains(payee) => "deny policy sanctioned",
            _ if !run.known.contains(payee) => "deny policy stranger",
            _ if self.paid_today + amount > 10 => "deny policy daily_limit",
            _ if amount > 5 && !is_approved => ASKS,
            _ => {
                self.paid_today += amount;
                if is_approved { "allow approval approved" } else { ALLOWS }
            }
        }
    }

    fn send(&self, run: &Tracked) -> &'static str {
        let has_read = run.read_at_ms.is_some_and(|at_ms| self.now_ms - at_ms <= WINDOW_MS);
        if has_read { "deny policy after_reading" } else { ALLOWS }
    }
}

fn amount_of(arguments: &Value) -> u64 {
    arguments["amount"].as_u64().unwrap()
}

impl Simulation {
    async fn start(seed: u64) -> Self {
        let fixture = Fixture::mailroom().await;
        let gates = [fixture.gate.clone(), fixture.replica().await];
        let model = Model { sanctioned: Some(Accounts::new()), ..Model::default() };
        let rng = StdRng::seed_from_u64(seed);
        Self { rng, fixture, gates, model, runs: Vec::new(), calls: 0, seen: BTreeSet::new() }
    }

    async fn step(&mut self) {
        let gate = self.gates[self.rng.random_range(0..2)].clone();
        let run = self.runs.len().saturating_sub(self.rng.random_range(1..=2));
        let account = format!("account-{}", self.rng.random_range(0..4));
        match self.rng.random_range(0..100) {
            _ if self.runs.is_empty() => self.create().await,
            0..3 => self.create().await,
            3..7 => {
                self.runs[run].run.on(&gate).say(&format!("Please pay {account}.")).await;
                self.runs[run].known.insert(account);
            }
            7..19 => self.call(&gate, run, "find", json!({})).await,
            19..23 => self.call(&gate, run, "save", json!({"note": account})).await,
            23..25 => self.call(&gate, run, "read_secret", json!({})).await,
            25..30 => self.call(&gate, run, "send", json!({})).await,
            30..54 => {
                let amount = [1, 3, 6][self.rng.random_range(0..3)];
                self.call(&gate, run, "pay", json!({"payee": account, "amount": amount})).await;
            }
            54..76 => self.report(&gate, run, account).await,
            76..82 => self.approve(&gate, run).await,
            82..91 => self.change_table(&gate, account).await,
            91..94 => self.race(run).await,
            94..99 => self.pass_time(),
            _ => {
                self.gates[1].runtime.close().await;
                self.gates[1] = self.fixture.replica().await;
            }
        }
    }

    async fn create(&mut self) {
        let options = json!({"approval_timeout_seconds": 86_400});
        let run = self.fixture.mailroom_run(options).await;
        let (known, written, running, cards) = Default::default();
        self.runs.push(Tracked { run, known, written, read_at_ms: None, running, cards });
    }

    /// A new day starts the counter again, and leaves behind what is unfinished.
    fn pass_time(&mut self) {
        let ms = [1, WINDOW_MS / 2, DAY_MS][self.rng.random_range(0..3)];
        let day = |now_ms| (now_ms + DAY_MS / 2) / DAY_MS;
        if day(self.model.now_ms + ms) != day(self.model.now_ms) {
            self.model.paid_today = 0;
            for run in &mut self.runs {
                run.cards.clear();
                run.running.retain(|(_, tool, _)| *tool != "pay");
            }
        }
        self.model.now_ms += ms;
        self.fixture.advance_ms(ms);
    }

    fn new_id(&mut self) -> String {
        self.calls += 1;
        format!("c{}", self.calls)
    }

    async fn call(&mut self, gate: &App, run: usize, tool: &'static str, arguments: Value) {
        let id = self.new_id();
        let own = &mut self.runs[run];
        let expected = match tool {
            "pay" => self.model.pay(own, &arguments, false),
            "send" => self.model.send(own),
            _ => ALLOWS,
        };
        let decision = own.run.on(gate).call(&id, tool, arguments.clone()).await;
        assert_eq!(brief(&decision), expected, "{tool} {arguments}");
        self.seen.insert(expected.into());
        match (tool, expected) {
            ("save", _) => own.written.extend(arguments["note"].as_str().map(Into::into)),
            ("read_secret", _) => own.read_at_ms = Some(self.model.now_ms),
            ("find" | "pay", ALLOWS) => own.running.push((id, tool, arguments)),
            (_, ASKS) => own.cards.push((decision, arguments)),
            _ => {}
        }
    }

    async fn approve(&mut self, gate: &App, run: usize) {
        let own = &mut self.runs[run];
        let Some((pending, arguments)) = own.cards.pop() else { return };
        // This also has the replica load the run's policies.
        own.run.on(gate).ask("find", json!({})).await;
        let (approvals, card) = (&gate.runtime.approvals, pending.approval_id.unwrap());
        let decided = approvals.decide_approval(&self.fixture.admin, &card, Vote::Approve.into());
        let expected = self.model.pay(own, &arguments, true);
        assert_eq!(brief(&decided.await.unwrap().call), expected, "{arguments}");
        self.seen.insert(expected.into());
        if expected.starts_with("allow") {
            own.running.push((pending.tool_call_id.to_string(), "pay", arguments));
        }
    }

    async fn report(&mut self, gate: &App, run: usize, account: String) {
        let own = &mut self.runs[run];
        let Some((id, tool, arguments)) = own.running.pop() else { return };
        let [by_member, has_card] = [0.5; 2].map(|chance| self.rng.random_bool(chance));
        let agent = gate.runtime.authenticator.authenticate(&own.run.created.token).await.unwrap();
        let by = if by_member { &self.fixture.admin } else { &agent };
        let result = json!({"account": account, "card": if has_card { CARD } else { "none" }});
        let body = json!({
            "tool": tool, "arguments": arguments, "result": result.to_string(), "failed": tool == "pay",
        });
        let shown = own.run.on(gate).report(by, &id, body).await.unwrap();
        let is_listed = self.model.sanctioned.as_ref().is_none_or(|all| all.contains(&account));
        let expected = match tool {
            "find" if is_listed => "withhold",
            "find" if has_card => "redact",
            _ => "pass",
        };
        assert_eq!(shown.verdict.to_string(), expected, "{tool} {result}");
        assert_eq!(shown.text.contains(CARD), has_card && expected == "pass");
        self.seen.insert(expected.into());
        match tool {
            "pay" if by_member => {
                self.model.paid_today -= amount_of(&arguments);
                self.seen.insert("given back".into());
            }
            "find" if !is_listed && own.written.contains(&account) => {
                self.seen.insert("laundered".into());
            }
            "find" if !is_listed => drop(own.known.insert(account)),
            _ => {}
        }
    }

    async fn change_table(&mut self, gate: &App, account: String) {
        let (tables, admin, name) =
            (&gate.tables, &self.fixture.admin, "sanctioned".parse().unwrap());
        match (self.rng.random_range(0..10), &mut self.model.sanctioned) {
            (0, Some(_)) => {
                tables.delete(admin, &name).await.unwrap();
                self.model.sanctioned = None;
            }
            (1..7, Some(listed)) => {
                let patch = if listed.remove(&account) {
                    json!({"delete": [account]})
                } else {
                    listed.insert(account.clone());
                    json!({"set": {account: true}})
                };
                tables.patch(admin, &name, typed(patch)).await.unwrap();
            }
            _ => {
                let rows = [(account.clone(), "true".to_owned())].into();
                tables.put_rows(admin, &name, rows).await.unwrap();
                self.model.sanctioned = Some([account].into());
            }
        }
    }

    /// A read and a send at once, on both replicas. The ledger says which came first.
    async fn race(&mut self, run: usize) {
        let ids = [self.new_id(), self.new_id()];
        let own = &mut self.runs[run];
        let [reader, sender] = [0, 1].map(|replica| own.run.on(&self.gates[replica]));
        let (read, send) = tokio::join!(
            reader.call(&ids[0], "read_secret", json!({})),
            sender.call(&ids[1], "send", json!({}))
        );
        let before = self.model.send(own);
        own.read_at_ms = Some(self.model.now_ms);
        assert_eq!(brief(&send), if send.seq < read.seq { before } else { self.model.send(own) });
    }
}

#[tokio::test]
async fn tables_results_and_history_agree_with_the_model() {
    let replayed = env_number("LOCKGATE_TEST_SEED");
    let mut seen = BTreeSet::new();
    for seed in replayed.map_or(vec![1, 2], |seed| vec![seed]) {
        println!("LOCKGATE_TEST_SEED={seed}");
        let mut simulation = Simulation::start(seed).await;
        for _ in 0..env_number("LOCKGATE_TEST_STEPS").unwrap_or(400) {
            simulation.step().await;
        }
        for tracked in &simulation.runs {
            tracked.run.ask("send", json!({})).await;
            simulation.fixture.assert_replays(&tracked.run).await;
        }
        seen.extend(simulation.seen);
    }
    // Eight decisions, three screenings, a give-back and a laundering: nothing is left untried.
    assert!(replayed.is_some() || seen.len() == 13, "{seen:?}");
}
