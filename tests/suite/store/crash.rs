//! Kills servers under load, fills their store and crashes PostgreSQL, and then holds every answer
//! that a client got against the ledger. `LOCKGATE_TEST_KILLS` sets how many kills.

use std::{
    collections::BTreeMap,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use lockgate_ledger::{Chain, Entry};
use serde_json::{Value, json, value::RawValue};
use tokio::{task::block_in_place, time::sleep};

use crate::support::{
    ADMIN_TOKEN, Answer, Server, TestDatabase, env_number, eventually, refund, tools,
};

const MAX_CALLS: u64 = 12;
const CLIENTS: usize = 8;
/// The clients of a run make more calls than its budget has.
const CALLS_EACH: usize = 4;

#[derive(Default)]
struct Traffic {
    urls: Mutex<Vec<String>>,
    stop: AtomicBool,
    answered: AtomicUsize,
    refused_for_room: AtomicUsize,
    /// By run: each call, and each answer to it.
    answers: Mutex<BTreeMap<String, Vec<(Value, Value)>>>,
    /// The card of each vote that was told it won.
    wins: Mutex<Vec<String>>,
}

impl Traffic {
    /// Tries any replica until one answers, as a client does.
    async fn post(&self, http: &reqwest::Client, path: &str, body: &Value) -> Answer {
        loop {
            let url = {
                let urls = self.urls.lock().unwrap();
                urls[rand::random_range(0..urls.len())].clone()
            };
            match Answer::try_to(
                http.post(format!("{url}{path}")).bearer_auth(ADMIN_TOKEN).json(body),
            )
            .await
            {
                Ok(answer) if answer.status != 503 => return answer,
                Ok(answer)
                    if ["could not extend", "disk"]
                        .iter()
                        .any(|cause| answer.text.contains(cause)) =>
                {
                    self.refused_for_room.fetch_add(1, SeqCst);
                }
                _ => {}
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn client(self: Arc<Self>, http: reqwest::Client) {
        let new = json!({"bundle": "refunds", "tools": tools(), "budget": {"max_calls": MAX_CALLS}, "approval_timeout_seconds": 2});
        while !self.stop.load(SeqCst) {
            let run = self.post(&http, "/v1/runs", &new).await.string("id");
            join_all((0..4).map(async |lane| {
                for n in 0..CALLS_EACH {
                    self.call(&http, &run, &format!("{lane}.{n}")).await;
                }
            }))
            .await;
        }
    }

    /// All of a run's refunds go to one customer, so that they contend for a counter.
    async fn call(&self, http: &reqwest::Client, run: &str, id: &str) {
        let amount = [10, 40, 40, 40, 210][rand::random_range(0..5)];
        let call = json!({"tool_call_id": id, "tool": "refund", "arguments": refund(run, amount)});
        let ask = async |wait| {
            let answer = self.post(http, &format!("/v1/runs/{run}/calls?wait={wait}"), &call).await;
            assert_eq!(answer.status, 200, "{}", answer.text);
            self.answered.fetch_add(1, SeqCst);
            self.answers
                .lock()
                .unwrap()
                .entry(run.into())
                .or_default()
                .push((call.clone(), answer.json.clone()));
            answer
        };
        let first = ask(0).await;
        if first.json["verdict"] == "require_approval" {
            // One card in ten is left to expire.
            let (card, voters) =
                (first.string("approval_id"), if rand::random_ratio(1, 10) { 0 } else { 2 });
            let votes = join_all(["approve", "deny"][..voters].iter().map(async |vote| {
                if self
                    .post(
                        http,
                        &format!("/v1/approvals/{card}/decision"),
                        &json!({"decision": vote}),
                    )
                    .await
                    .status
                    == 200
                {
                    self.wins.lock().unwrap().push(card.clone());
                }
            }));
            assert_ne!(tokio::join!(ask(3600), votes).0.json["verdict"], "require_approval");
        }
    }

    async fn moves_on(&self) {
        let goal = self.answered.load(SeqCst) + rand::random_range(1..40);
        eventually("more answers", async || self.answered.load(SeqCst) >= goal).await;
    }
}

/// A server that cannot grow any file by much, so that its writes really fail.
fn without_room(database: &TestDatabase) -> Command {
    let sizes = std::fs::read_dir(database.dir())
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len());
    let plain = Server::command(database);
    let mut limited = Command::new("bash");
    limited.args([
        "-c",
        &format!(r#"trap "" XFSZ; ulimit -f {}; exec "$@""#, sizes.max().unwrap() / 1024 + 256),
        "bash",
    ]);
    limited
        .arg(plain.get_program())
        .args(plain.get_args())
        .current_dir(plain.get_current_dir().unwrap());
    limited.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited
}

fn crash_postgres(how: &str) {
    let crash = std::env::var("LOCKGATE_TEST_POSTGRES_CRASH").unwrap();
    assert!(block_in_place(|| Command::new(crash).arg(how).status()).unwrap().success());
}

async fn survive(database: TestDatabase, replicas: usize) {
    let mut servers: Vec<_> = (0..replicas).map(|_| Server::start(&database)).collect();
    let traffic = Arc::new(Traffic::default());
    *traffic.urls.lock().unwrap() = servers.iter().map(|server| server.url.clone()).collect();
    let clients: Vec<_> = (0..CLIENTS)
        .map(|_| tokio::spawn(Arc::clone(&traffic).client(servers[0].http.clone())))
        .collect();
    let mut kill_and_start = |index: usize, command: &dyn Fn(&TestDatabase) -> Command| {
        drop(servers.remove(index));
        servers.insert(index, block_in_place(|| Server::spawn(&mut command(&database))));
        traffic.urls.lock().unwrap()[index].clone_from(&servers[index].url);
    };

    let kills = env_number("LOCKGATE_TEST_KILLS").unwrap_or(6) as usize;
    for kill in 0..kills {
        traffic.moves_on().await;
        if kill == kills / 2 {
            if database.is_postgres() {
                crash_postgres("full")
            } else {
                kill_and_start(0, &without_room)
            }
            eventually("a full store", async || traffic.refused_for_room.load(SeqCst) > 20).await;
        }
        if database.is_postgres() && (kill == kills / 2 || kill % 10 == 1) {
            crash_postgres("plain");
            traffic.moves_on().await;
        }
        kill_and_start(kill % replicas, &Server::command);
    }
    traffic.moves_on().await;
    traffic.stop.store(true, SeqCst);
    let ended = tokio::time::timeout(Duration::from_secs(120), join_all(clients))
        .await
        .expect("a waiter hangs");
    ended.into_iter().for_each(Result::unwrap);

    let wins = traffic.wins.lock().unwrap().clone();
    assert!(
        !wins.is_empty()
            && wins.len() == wins.iter().collect::<std::collections::BTreeSet<_>>().len()
    );
    let answers = traffic.answers.lock().unwrap().clone();
    for (run, answers) in &answers {
        check_run(&traffic, &servers[0], run, answers).await;
    }
    println!(
        "{kills} kills: {} answers in {} runs are all in the ledger",
        traffic.answered.load(SeqCst),
        answers.len()
    );
}

async fn check_run(traffic: &Traffic, server: &Server, run: &str, answers: &[(Value, Value)]) {
    let mut page = String::new();
    eventually("the ledger", async || {
        let answer = server.get(&format!("/v1/runs/{run}/events"), ADMIN_TOKEN).await;
        page = answer.text;
        answer.status == 200
    })
    .await;
    let page: BTreeMap<&str, &RawValue> = serde_json::from_str(&page).unwrap();
    let (mut chain, mut events) = (Chain::default(), Vec::<Value>::new());
    for text in serde_json::from_str::<Vec<&RawValue>>(page["events"].get()).unwrap() {
        chain.verify(&Entry::from_json(text.get()).unwrap()).unwrap();
        events.push(text.get().parse().unwrap());
    }
    let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);

    let mut refunded = BTreeMap::<u64, u64>::new();
    for (call, answer) in answers {
        let event = &events[answer["seq"].as_u64().unwrap() as usize - 1];
        assert!(
            ["tool_call_id", "verdict", "source", "approval_id"]
                .iter()
                .all(|field| event[field] == answer[field]),
            "{event} {answer}"
        );
        if answer["verdict"] != "require_approval" {
            assert_eq!(
                traffic.post(&server.http, &format!("/v1/runs/{run}/calls"), call).await.json,
                crate::support::repeat_of(answer)
            );
        }
        if answer["verdict"] == "allow" {
            *refunded.entry(event["at_ms"].as_u64().unwrap() / 86_400_000).or_default() +=
                call["arguments"]["amount"].as_u64().unwrap();
        }
    }
    assert!(refunded.values().all(|total| *total <= 500), "{refunded:?}");
    assert_eq!(
        (of_type("tool.requested").count(), of_type("tool.decision").count()),
        (4 * CALLS_EACH, 4 * CALLS_EACH)
    );
    assert_eq!(
        of_type("tool.decision").filter(|event| event["source"] != "budget").count() as u64,
        MAX_CALLS
    );
    for card in of_type("approval.requested") {
        assert_eq!(
            of_type("approval.decided")
                .filter(|event| event["approval_id"] == card["approval_id"])
                .count(),
            1
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_on_sqlite() {
    survive(TestDatabase::sqlite(), 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres to itself"]
async fn nothing_is_lost_with_two_replicas() {
    survive(TestDatabase::postgres().await, 2).await;
}
