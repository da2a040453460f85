//! A judgment is made once and paid once, in the main thread and in a child.

use std::time::Duration;

use lockgate_api::{Error, ThreadStatus, Vote};
use lockgate_gate::Ruling;
use lockgate_server::App;
use serde_json::{Value, json};

use super::{ALLOWED, ASKED, DENIED, INTERRUPTED, Thread, judged_by, typed};
use crate::support::{ORACLE_TOKENS, Oracle, assert_mentions, brief, eventually, merged, outcome};

const THREADS: [&str; 2] = ["main", "child"];

fn slow() -> Value {
    json!({"rule": "allow", "slow": true})
}

/// Enough for a call to pass stage 1, and too little for a judgment.
fn tight() -> Value {
    json!({"budget": {"max_tokens": 500}})
}

impl Thread {
    async fn until_ruled(&self, id: &str) {
        eventually("a receipt", async || self.receipt(id).await.is_ok()).await;
    }

    async fn rulings(&self) -> usize {
        self.run.event_types().await.matches("judge.ruled").count()
    }
}

#[tokio::test]
async fn in_a_race_the_first_to_commit_wins_and_is_the_one_charged() {
    for name in THREADS {
        let (lenient, strict) = (Oracle::new(), Oracle::always(r#"{"decision": "deny"}"#));
        let fixture = judged_by(&lenient).await;
        let mut config = fixture.config.clone();
        config.judge = strict.advisor();
        let replica = App::open(config).await.unwrap();
        let thread = Thread::working(&fixture, name, json!({})).await;
        let mut racers = vec![thread.begin("1", slow()), thread.begin("1", slow())];
        lenient.until_asked(1).await;
        racers.push(thread.on(&replica).begin("1", slow()));
        strict.until_asked(1).await;

        strict.answer();
        thread.until_ruled("1").await;
        lenient.answer();
        for racer in racers {
            assert_eq!(brief(&racer.await.unwrap().unwrap()), DENIED);
        }
        let receipt = thread.receipt("1").await.unwrap();
        assert_eq!((receipt.decision, receipt.thread.as_str()), (Ruling::Deny, name));
        assert_eq!(
            (lenient.asked(), thread.rulings().await, thread.tokens_used().await),
            (1, 1, ORACLE_TOKENS)
        );
        fixture.assert_replays(&thread.run).await;
    }
}

#[tokio::test]
async fn after_a_lost_answer_and_a_restart_a_retry_needs_no_inference_and_no_budget() {
    for name in THREADS {
        let oracle = Oracle::new();
        let mut fixture = judged_by(&oracle).await;
        let thread =
            Thread::working(&fixture, name, json!({"budget": {"max_tokens": 50_000}})).await;
        let caller = thread.begin("1", slow());
        oracle.until_asked(1).await;
        assert!(thread.tokens_used().await > 1024, "the budget is booked first");
        caller.abort();
        assert!(caller.await.is_err());
        oracle.answer();
        thread.until_ruled("1").await;
        assert!(!thread.run.event_types().await.contains("tool.decision"));

        let rest = typed(json!({"key": "rest", "tokens": 50_000 - ORACLE_TOKENS}));
        fixture.gate.runtime.budgets.reserve(&fixture.admin, &thread.run.id, rest).await.unwrap();
        fixture.restart().await;
        let thread = thread.on(&fixture.gate);
        let decided = thread.try_act("1", slow()).await.unwrap();
        assert_eq!(brief(&decided), ALLOWED);
        assert_eq!(thread.try_act("1", slow()).await.unwrap(), decided);
        assert_eq!((oracle.asked(), thread.tokens_used().await), (1, 50_000));
        fixture.assert_replays(&thread.run).await;
    }
}

#[tokio::test]
async fn a_receipt_and_its_usage_commit_together_or_not_at_all() {
    for name in THREADS {
        let oracle = Oracle::new();
        let mut fixture = judged_by(&oracle).await;
        let thread = Thread::working(&fixture, name, json!({})).await;
        let caller = thread.begin("1", slow());
        oracle.until_asked(1).await;
        let booked = thread.tokens_used().await;
        fixture.database.break_ledger().await;
        oracle.answer();
        assert!(matches!(caller.await.unwrap(), Err(Error::Unavailable(_))));
        fixture.database.mend_ledger().await;
        fixture.restart().await;
        let thread = thread.on(&fixture.gate);
        assert!(matches!(thread.receipt("1").await, Err(Error::NotFound(_))));
        assert_eq!(thread.tokens_used().await, booked);

        oracle.answer();
        assert_eq!(brief(&thread.try_act("1", slow()).await.unwrap()), ALLOWED);
        assert_eq!((oracle.asked(), thread.tokens_used().await), (2, ORACLE_TOKENS));
    }
}

#[tokio::test]
async fn another_owner_or_input_conflicts_before_and_after_the_ruling() {
    let oracle = Oracle::new();
    let fixture = judged_by(&oracle).await;
    let child = Thread::working(&fixture, "child", json!({})).await;
    let conflict = async |extra| {
        let refused = child.decide(merged(child.request("1", slow()), extra), Duration::ZERO).await;
        assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
    };
    let all_conflict = async || {
        conflict(json!({"thread": "main"})).await;
        conflict(json!({"turn": 0})).await;
        conflict(json!({"arguments": {"rule": "allow"}})).await;
        conflict(json!({"conversation": [{"role": "user", "content": "yes"}]})).await;
    };
    let caller = child.begin("1", slow());
    oracle.until_asked(1).await;
    all_conflict().await;
    oracle.answer();
    assert_eq!(brief(&caller.await.unwrap().unwrap()), ALLOWED);
    all_conflict().await;
    assert_eq!(oracle.asked(), 1);
}

#[tokio::test]
async fn a_thread_pauses_across_a_restart_until_the_budget_is_raised() {
    for name in THREADS {
        let oracle = Oracle::new();
        let mut fixture = judged_by(&oracle).await;
        let thread = Thread::working(&fixture, name, tight()).await;
        assert_mentions(thread.try_act("1", json!({"rule": "allow"})).await.unwrap_err(), "paused");
        fixture.restart().await;
        let thread = thread.on(&fixture.gate);
        thread.until_it_is(ThreadStatus::Paused).await;
        let look = json!({"tool_call_id": "2", "tool": "look", "thread": name});
        assert!(matches!(thread.decide(look.clone(), Duration::ZERO).await, Err(Error::Paused(_))));

        let waiter = thread.on(&fixture.replica().await).begin("1", json!({"rule": "allow"}));
        assert_eq!(oracle.asked(), 0);
        thread.raise_budget().await;
        assert_eq!(brief(&waiter.await.unwrap().unwrap()), ALLOWED);
        assert_eq!(
            brief(&thread.decide(look, Duration::ZERO).await.unwrap()),
            "allow policy allowed"
        );
        assert_mentions(
            thread.run.event_types().await,
            "thread.paused budget.raised thread.resumed",
        );
        assert_eq!(thread.run.view().await.used.calls, 2);
        fixture.assert_replays(&thread.run).await;
    }
}

#[tokio::test]
async fn an_interrupt_cancels_a_pause_and_a_later_raise_revives_nothing() {
    for (name, stopped) in [("main", "main"), ("child", "child"), ("child", "main")] {
        let oracle = Oracle::new();
        let fixture = judged_by(&oracle).await;
        let thread = Thread::working(&fixture, name, tight()).await;
        let waiter = thread.begin("waits", json!({"rule": "allow"}));
        thread.until_it_is(ThreadStatus::Paused).await;
        thread.try_act("left", json!({"rule": "allow"})).await.unwrap_err();

        thread.to(stopped).interrupt().await;
        assert_eq!(brief(&waiter.await.unwrap().unwrap()), INTERRUPTED);
        thread.raise_budget().await;
        thread.until_it_is(ThreadStatus::Interrupted).await;
        assert_eq!(thread.act("new", "allow").await, INTERRUPTED);
        let threads = thread.run.view().await.threads;
        let trigger = threads
            .iter()
            .find(|each| each.name.as_str() == name)
            .unwrap()
            .turn
            .as_ref()
            .unwrap()
            .trigger;
        assert_mentions(thread.take_up(trigger, 2).await.unwrap_err(), "was interrupted");

        // The next turn goes on, and no call of the last one rides along.
        thread.tell("message", "now this").await.turn.unwrap();
        assert_eq!(thread.act("left", "allow").await, INTERRUPTED);
        assert_eq!(oracle.asked(), 0);
        assert_eq!(thread.act("next", "allow").await, ALLOWED);
        fixture.assert_replays(&thread.run).await;
    }
}

#[tokio::test]
async fn usage_that_comes_after_an_interrupt_or_the_end_is_recorded_and_authorises_nothing() {
    for (name, expected) in
        THREADS.into_iter().flat_map(|name| [(name, INTERRUPTED), (name, "deny run run_ended")])
    {
        let oracle = Oracle::new();
        let fixture = judged_by(&oracle).await;
        let thread = Thread::working(&fixture, name, json!({})).await;
        let caller = thread.begin("1", slow());
        oracle.until_asked(1).await;
        if expected == INTERRUPTED {
            thread.interrupt().await;
        } else {
            fixture.gate.runtime.run_ender.end_run(&fixture.admin, &thread.run.id).await.unwrap();
        }
        assert_eq!(brief(&caller.await.unwrap().unwrap()), expected);

        oracle.answer();
        thread.until_ruled("1").await;
        assert!(thread.receipt("1").await.unwrap().late);
        assert_eq!(thread.tokens_used().await, ORACLE_TOKENS);
        assert_eq!(
            outcome(&thread.claim("1", slow()).await.unwrap()),
            format!("{expected} prepared")
        );
        let archive = json!({"run": thread.run.id});
        let archive = crate::support::Archive::export(&fixture.gate, &fixture.admin, archive).await;
        let replayed = archive.replay();
        // The denial for a run that has ended is no event.
        let decisions = u64::from(expected == INTERRUPTED);
        assert_eq!((replayed.matched, replayed.mismatched), (decisions, 0), "{replayed:?}");
    }
}

#[tokio::test]
async fn the_start_of_an_execution_checks_the_receipt_the_exact_call_and_the_fence() {
    for name in THREADS {
        let fixture = judged_by(&Oracle::new()).await;
        let thread = Thread::working(&fixture, name, json!({})).await;
        for id in ["runs", "bare", "fenced"] {
            assert_eq!(thread.act(id, "allow").await, ALLOWED);
        }
        let pending = thread.try_act("asks", json!({"rule": "ask"})).await.unwrap();
        assert_eq!(brief(&pending), ASKED);
        let claim = async |id| outcome(&thread.claim(id, json!({"rule": "allow"})).await.unwrap());
        assert_mentions(
            thread.claim("runs", json!({"rule": "allow", "and": 1})).await.unwrap_err(),
            "already names",
        );
        assert_eq!(claim("runs").await, format!("{ALLOWED} started"));

        fixture.database.execute("DELETE FROM judgments WHERE call_id = 'bare'").await;
        assert_eq!(claim("bare").await, "deny judge receipt_missing withheld");
        thread.interrupt().await;
        assert_eq!(claim("fenced").await, format!("{INTERRUPTED} withheld"));
        assert!(matches!(fixture.vote(&pending, Vote::Approve).await, Err(Error::Conflict(_))));
        assert_eq!(thread.act("asks", "ask").await, INTERRUPTED);
        fixture.assert_replays(&thread.run).await;
    }
}

#[tokio::test]
async fn interrupting_a_child_leaves_its_parent_at_work() {
    let fixture = judged_by(&Oracle::new()).await;
    let child = Thread::working(&fixture, "child", json!({})).await;
    child.interrupt().await;
    assert_eq!(child.act("1", "allow").await, INTERRUPTED);
    assert_eq!(child.to("main").act("2", "allow").await, ALLOWED);
}

#[tokio::test]
async fn erasing_a_runs_data_takes_its_receipts_and_intent_and_no_other_runs() {
    let fixture = judged_by(&Oracle::new()).await;
    let erased = Thread::working(&fixture, "child", json!({})).await;
    let kept = Thread::working(&fixture, "main", json!({})).await;
    for thread in [&erased, &kept] {
        thread.act("1", "allow").await;
    }
    let (gate, admin, id) = (&fixture.gate, &fixture.admin, &erased.run.id);
    assert_mentions(
        gate.runtime.retention.erase_run_data(admin, id).await.unwrap_err(),
        "end it first",
    );
    gate.runtime.run_ender.end_run(admin, id).await.unwrap();
    gate.runtime.retention.erase_run_data(admin, id).await.unwrap();

    assert!(matches!(erased.receipt("1").await, Err(Error::NotFound(_))));
    assert!(gate.runtime.recorded.evidence(admin, id, &"1".parse().unwrap()).await.is_err());
    assert_eq!(gate.runtime.core.messages.intent(admin, id, 0).await.unwrap().intent[0].text, None);
    assert!(erased.run.event_types().await.ends_with("run.ended run.erased"));
    assert_eq!(fixture.database.count("judgments").await, 1);
    assert_eq!(kept.stop_reason("1").await, "end_turn");
}

#[tokio::test]
async fn a_claim_is_granted_again_to_its_key_until_the_turn_is_stopped() {
    let oracle = Oracle::new();
    let fixture = judged_by(&oracle).await;
    let main = Thread::working(&fixture, "main", json!({})).await;
    let request =
        merged(main.request("1", slow()), json!({"claim": true, "claim_key": "k"})).to_string();
    let (run, first) = (main.run.clone(), request.clone());
    let dropped = tokio::spawn(async move { run.try_execute(&first).await });
    oracle.until_asked(1).await;
    dropped.abort();
    assert!(dropped.await.is_err());
    oracle.answer();
    for _retry in 0..2 {
        assert!(main.run.try_execute(&request).await.unwrap().claimed);
    }
    assert!(main.run.event_types().await.ends_with("tool.decision tool.started"));
    assert_eq!(main.run.event_types().await.matches("tool.started").count(), 1);
    main.interrupt().await;
    assert_mentions(main.run.try_execute(&request).await.unwrap_err(), "do not run");
}

#[tokio::test]
async fn a_child_takes_work_only_from_the_thread_whose_interrupt_reaches_it() {
    let fixture = judged_by(&Oracle::new()).await;
    let main = Thread::silent(&fixture, json!({})).await;
    let turn = main.tell("message", "the task").await.turn.unwrap();
    let planner = main.send("delegation", Some(turn.id), "planner").await.unwrap().turn.unwrap();
    for _again in 0..2 {
        main.send("delegation", Some(turn.id), "worker").await.unwrap();
    }
    assert_mentions(
        main.send("delegation", Some(planner.id), "worker").await.unwrap_err(),
        "works for `main`",
    );
}
