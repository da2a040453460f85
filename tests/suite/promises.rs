//! One test for each promise in docs/security.md.

use futures_util::future::join_all;
use lockgate_api::{ApprovalQuery, Error, NewRun, Vote};
use lockgate_gate::{Budget, Digest, Verdict};
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Door, Doors, Fixture, Output, PolicyDir, Server, TestDatabase, assert_mentions,
    brief, example,
    guest::{ALLOW, ASK, ASK_OR_ALLOW, DENY, LOOP, bundle_of, prying},
    lockgate, refund,
};

#[tokio::test]
async fn one_gate() {
    let doors = Doors::open().await;
    for door in Door::ALL {
        let refund_of = |amount| json!({"tool": "refund", "arguments": refund("a", amount)});
        let find_order = json!({"tool": "find_order", "arguments": {"order": "1"}});
        let mut runs = vec![
            (
                json!({}),
                vec![
                    (json!({"tool": "other", "arguments": {}}), "deny capability unknown_tool"),
                    (refund_of(0), "deny schema invalid_arguments"),
                    (refund_of(900), "deny policy total_limit"),
                    (refund_of(300), "require_approval policy large_refund"),
                    (refund_of(200), "allow policy allowed"),
                    (refund_of(301), "deny policy total_limit"),
                ],
            ),
            (
                json!({"trust_tier": "read_only"}),
                vec![
                    (refund_of(1), "deny trust_tier read_only"),
                    (find_order, "allow policy allowed"),
                ],
            ),
            (json!({"autonomous": true}), vec![(refund_of(250), "deny autonomy large_refund")]),
        ];
        // `lockgate check` has no way to give a run a budget.
        if door != Door::Check {
            let calls = vec![
                (refund_of(2), "allow policy allowed"),
                (refund_of(3), "deny budget max_calls"),
            ];
            runs.push((json!({"budget": {"max_calls": 1}}), calls));
        }
        for (options, cases) in runs {
            assert_decides(&doors, door, &options, cases).await;
        }
    }
    assert_eq!(doors.remote.calls(), 3 * 3, "three doors execute, and each allowed three calls");
}

#[tokio::test]
async fn no_door_turns_a_recorded_allow_into_a_refusal() {
    let doors = Doors::open().await;
    let declaration = json!({"quarantine": true});
    let tool =
        json!({"name": "refund", "inputSchema": {"type": "object"}, "declaration": declaration});
    // With a reader, the first would be allowed and the second would ask.
    let cases = [200, 300].map(|amount| {
        let call =
            json!({"tool": "refund", "arguments": refund("a", amount), "lacks_reader": true});
        (call, "deny trust_tier no_reader")
    });
    // AuthZEN and the hook are not sent `lacks_reader`. They must say so themselves.
    for door in [Door::Library, Door::Http, Door::Batch, Door::AuthZen, Door::Hook] {
        assert_decides(&doors, door, &json!({"tools": [tool]}), cases.to_vec()).await;
    }
    assert_eq!(doors.server.get("/v1/approvals", ADMIN_TOKEN).await.json["approvals"], json!([]));
}

/// Both the door's answers and the ledger must be as `cases` say.
async fn assert_decides(doors: &Doors, door: Door, options: &Value, cases: Vec<(Value, &str)>) {
    let (calls, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let decided = doors.decide(door, options, &calls).await;
    let told: Vec<_> = expected.iter().map(|decision| door.tells(decision)).collect();
    assert_eq!(decided.told, told, "the answers of {door:?}");
    if let Some(recorded) = decided.recorded {
        assert_eq!(recorded, expected, "the ledger of {door:?}");
    }
}

#[tokio::test]
async fn a_denial_is_final() {
    for policies in [[DENY, ASK_OR_ALLOW, ALLOW], [ALLOW, ASK_OR_ALLOW, DENY]] {
        let fixture = Fixture::with(bundle_of(&policies)).await;
        for autonomous in [false, true] {
            let run = fixture.run(json!({"autonomous": autonomous})).await;
            assert_eq!(brief(&run.call("1", "refund", refund("a", 1)).await), "deny policy nope");
        }
        assert_eq!(fixture.database.count("approvals").await, 0);
    }

    let fixture = Fixture::with(bundle_of(&[ASK])).await;
    let limited = fixture.run(json!({"trust_tier": "read_only"})).await;
    let denied = limited.call("1", "refund", refund("a", 1)).await;
    assert_eq!((brief(&denied).as_str(), denied.approval_id), ("deny trust_tier read_only", None));

    let run = fixture.run(json!({})).await;
    let pending = run.call("1", "refund", refund("a", 1)).await;
    fixture.vote(&pending, Vote::Deny).await.unwrap();
    assert!(matches!(fixture.vote(&pending, Vote::Approve).await, Err(Error::Conflict(_))));
    assert_eq!(run.call("1", "refund", refund("a", 1)).await.verdict, Verdict::Deny);
}

#[tokio::test]
async fn frozen_means_frozen() {
    let mut fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let older = fixture.run(json!({})).await;
    fixture.gate.runtime.bundles.publish(&fixture.admin, bundle_of(&[DENY])).await.unwrap();
    let newer = fixture.run(json!({})).await;
    assert_ne!(older.created.policy_digest, newer.created.policy_digest);

    fixture.config.runtime.limits.guest.fuel = 1;
    fixture.config.runtime.limits.schema.bytes = 1;
    for id in ["before", "after"] {
        for (run, expected) in [(&older, "allow policy allowed"), (&newer, "deny policy nope")] {
            let decision = fixture.rejoin(run).call(id, "refund", refund("a", 1)).await;
            assert_eq!(
                (brief(&decision).as_str(), decision.policy_digest),
                (expected, run.created.policy_digest)
            );
        }
        fixture.restart().await;
    }
}

#[tokio::test]
async fn fail_closed() {
    let mut fixture =
        Fixture::configured(bundle_of(&[LOOP]), |config| config.runtime.limits.guest.fuel = 10_000)
            .await;
    let run = fixture.run(json!({})).await;
    assert_eq!(
        brief(&run.call("1", "refund", refund("a", 1)).await),
        "deny policy_error out_of_fuel"
    );

    // Bytes that do not match their name are our fault, so there is no decision at all.
    fixture
        .database
        .execute(
            "UPDATE blobs SET bytes = (SELECT bytes FROM blobs ORDER BY length(bytes) LIMIT 1)",
        )
        .await;
    fixture.restart().await;
    let run = fixture.rejoin(&run);
    let Err(Error::Unavailable(why)) = run.try_call("2", "refund", "{}").await else {
        panic!("decided")
    };
    assert_mentions(why, "has been altered");
    assert_eq!(run.event_types().await, "tool.requested tool.decision");
}

#[tokio::test]
async fn no_record_no_answer() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (path, token) = server.run(json!({})).await;
    let calls = format!("{path}/calls");
    let call =
        |amount| json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", amount)});

    database.break_ledger().await;
    let failed = server.post(&calls, &token, call(100)).await;
    assert_eq!((failed.status, failed.headers["retry-after"].to_str().unwrap()), (503, "1"));
    database.mend_ledger().await;
    assert_eq!((database.count("calls").await, database.count("counters").await), (0, 0));

    let answered = server.post(&calls, &token, call(200)).await;
    assert_eq!(answered.json["verdict"], "allow");
    drop(server);
    let server = Server::start(&database);
    assert_eq!(server.get(&path, ADMIN_TOKEN).await.json["used"]["calls"], 1);
    assert_eq!(
        server.post(&calls, &token, call(200)).await.json,
        crate::support::repeat_of(&answered.json)
    );

    #[cfg(target_os = "linux")]
    assert_answers_outlast_a_power_cut().await;
}

#[cfg(target_os = "linux")]
async fn assert_answers_outlast_a_power_cut() {
    let powered = crate::support::power_cut::PoweredServer::start();
    let (path, token) = powered.server.run(json!({})).await;
    let call = async |server: &Server, id: u64, amount: u64| {
        let call = json!({"tool_call_id": id.to_string(), "tool": "refund", "arguments": refund("a", amount)});
        server.post(&format!("{path}/calls"), &token, call).await.json
    };
    let mut answers = Vec::new();
    for (amount, verdict) in [(900, "deny"), (300, "require_approval"), (200, "allow")] {
        let answer = call(&powered.server, amount, amount).await;
        assert_eq!(answer["verdict"], verdict);
        answers.push((amount, answer));
    }

    let database = powered.cut_power();
    let server = Server::start(&database);
    for (amount, answer) in answers {
        let again = call(&server, amount, amount).await;
        assert_eq!(again, crate::support::repeat_of(&answer), "an answer was lost");
    }
    assert_mentions(&call(&server, 1, 900).await["reason"]["message"], "has 300 left");
}

#[tokio::test]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_commits_are_synced_even_where_the_default_is_not_to() {
    let database = TestDatabase::postgres().await;
    let name = database.url().rsplit('/').next().unwrap().to_owned();
    database.execute(&format!("ALTER DATABASE {name} SET synchronous_commit = off")).await;
    let server = Server::start(&database);
    let is_synced = "current_setting('synchronous_commit') <> 'off'";
    database.execute(&format!("ALTER TABLE events ADD CHECK ({is_synced})")).await;
    assert_eq!(database.count(&format!("tenants WHERE {is_synced}")).await, 0);

    let (path, token) = server.run(json!({})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1)});
    assert_eq!(server.post(&format!("{path}/calls"), &token, call).await.json["verdict"], "allow");
}

#[tokio::test(flavor = "multi_thread")]
async fn once() {
    let fixture = Fixture::refunds().await;
    for (evidence, customer) in [(true, "a"), (false, "b")] {
        let run = fixture.run(json!({"evidence": evidence})).await;
        for amount in [200, 900, 300] {
            let id = amount.to_string();
            let racing =
                join_all((0..8).map(|_| run.call(&id, "refund", refund(customer, amount)))).await;
            assert!(racing.iter().all(|decision| *decision == racing[0]), "{racing:?}");
            assert_eq!(racing.iter().filter(|decision| !decision.repeat).count(), 1);
            let respelled = format!(r#"{{ "customer": "{customer}", "amount": {amount}.0 }}"#);
            assert_eq!(run.try_call(&id, "refund", &respelled).await.unwrap(), racing[0]);

            for (tool, arguments) in
                [("refund", refund(customer, 1)), ("find_order", refund(customer, amount))]
            {
                assert!(matches!(
                    run.try_call(&id, tool, &arguments.to_string()).await,
                    Err(Error::Conflict(_))
                ));
            }
        }
        assert_mentions(
            run.call("900", "refund", refund(customer, 900)).await.reason.message,
            "has 300 left",
        );
        assert_eq!((run.view().await.used.calls, run.events().await.len()), (3, 7));
    }
}

#[tokio::test]
async fn policies_are_pure() {
    const CANONICAL_NAN: u64 = 0x7fc0_0000;
    let mut draws = Vec::new();
    // Two servers, so that a seed which is drawn once for each process would show.
    for _ in 0..2 {
        let database = TestDatabase::new().await;
        let mut command = Server::without_bundles(&database);
        let server = Server::spawn(command.env("LOCKGATE_LIMITS_GUEST_DEADLINE_MS", "60000"));
        server.publish_module("default", "prying", &prying());
        let (path, token) = server.run(json!({"bundle": "prying"})).await;
        let calls = format!("{path}/calls");
        for id in 0..25 {
            let call = json!({"tool_call_id": id.to_string(), "tool": "refund", "arguments": refund("a", 1)});
            let answer = server.post(&calls, &token, call).await;
            assert_eq!(answer.json["reason"]["code"], "found", "{}", answer.text);
            let numbers = answer.json["reason"]["message"].as_str().unwrap().split_whitespace();
            let mut numbers = numbers.map(|hex| u64::from_str_radix(hex, 16).unwrap());

            // The only time that a policy sees is the one that is recorded for replay.
            let evidence = server.get(&format!("{calls}/{id}/evidence"), ADMIN_TOKEN).await.json;
            let recorded_ms = evidence["evaluations"][0]["now_ms"].as_u64().unwrap();
            for (what, expected) in [
                ("directories", 0),
                ("environment variables", 0),
                ("command-line arguments", 0),
                ("TCP sockets", 0),
                ("UDP sockets", 0),
                ("marks of earlier calls", 0),
                ("the bits of a NaN", CANONICAL_NAN),
                ("time that passed in a loop", 0),
                ("the context's time", recorded_ms),
                ("the monotonic clock", recorded_ms * 1_000_000),
                ("the wall clock", recorded_ms * 1_000_000),
            ] {
                assert_eq!(numbers.next(), Some(expected), "{what}");
            }
            draws.push(numbers.collect::<Vec<_>>());
        }

        let call =
            json!({"tool_call_id": "http", "tool": "find_order", "arguments": {"order": "1"}});
        let answer = server.post(&calls, &token, call).await.json;
        assert_eq!(json!([answer["verdict"], answer["source"]]), json!(["deny", "policy_error"]));
        assert_mentions(&answer["reason"]["message"], "which a policy cannot use");
    }
    draws.dedup();
    assert!(matches!(&draws[..], [only] if only.len() == 5), "random numbers vary: {draws:?}");
}

/// The crate `lockgate-ledger` has the compile-fail half of this promise.
#[tokio::test]
async fn the_ledger_holds_no_payloads() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let secret = "hunter2-secret";
    let allowed = run.call("1", "refund", refund(secret, 1)).await;
    run.call("2", "refund", refund(secret, 1)).await;
    run.call("3", secret, json!({secret: secret})).await;
    assert_mentions(run.call("4", "refund", refund(secret, 900)).await.reason.message, secret);
    fixture.vote(&run.call("5", "refund", refund(secret, 300)).await, Vote::Approve).await.unwrap();
    assert!(matches!(run.try_call("my password", "refund", "{}").await, Err(Error::Invalid(_))));

    assert!(fixture.database.holds("large_refund").await);
    assert!(!fixture.database.holds(secret).await);
    let events = run.events().await;
    assert_ne!(events[1]["arguments_digest"], events[3]["arguments_digest"]);
    let evidence = fixture
        .gate
        .runtime
        .recorded
        .evidence(&fixture.admin, &run.id, &allowed.tool_call_id)
        .await
        .unwrap();
    assert_eq!(
        json!(evidence.salt.digest(evidence.arguments.get())),
        events[1]["arguments_digest"]
    );
    assert_eq!(evidence.evaluations[0].answers[0].reads[0].total, 0);
}

#[tokio::test]
async fn what_was_checked_is_what_runs() {
    let echo = format!(
        "(i32.store (i32.const 76) (local.get 2)) (i32.store (i32.const 80) (local.get 3)) {ASK}"
    );
    let fixture = Fixture::with(bundle_of(&[&echo])).await;
    let run = fixture.run(json!({"tools": [{"name": "t", "inputSchema": {}}]})).await;
    assert_mentions(
        run.try_call("1", "t", r#"{"a": {"to": 1, "to": 2}}"#).await.unwrap_err(),
        "duplicate key",
    );

    let exact = r#"{"id":123456789012345678901234567890,"n":9007199254740993}"#;
    let pending = run.try_call("1", "t", exact).await.unwrap();
    let card = fixture
        .gate
        .runtime
        .approvals
        .approval(&fixture.admin, &pending.approval_id.unwrap())
        .await
        .unwrap();
    assert_eq!((pending.reason.message.as_str(), card.arguments.unwrap().get()), (exact, exact));
    assert!(matches!(
        run.try_call("1", "t", &exact.replace("993", "992")).await,
        Err(Error::Conflict(_))
    ));
}

#[tokio::test]
async fn credentials_stay_home() {
    let fixture = Fixture::refunds().await;
    let (run, other) =
        (fixture.run(json!({"budget": {"max_calls": 5}})).await, fixture.run(json!({})).await);
    let pending = run.call("1", "refund", refund("a", 300)).await;
    let (gate, token) = (&fixture.gate, &run.created.token);
    let agent = gate.runtime.authenticator.authenticate(token).await.unwrap();
    for refusal in [
        gate.runtime
            .approvals
            .decide_approval(&agent, pending.approval_id.as_ref().unwrap(), Vote::Approve.into())
            .await
            .err(),
        gate.runtime.approvals.approvals(&agent, ApprovalQuery::default()).await.err(),
        gate.runtime.bundles.publish(&agent, example("airline")).await.err(),
        gate.runtime
            .run_creator
            .create_run(&agent, NewRun::new("refunds", "[]").unwrap())
            .await
            .err(),
        gate.runtime.budgets.raise_budget(&agent, &run.id, Budget::of_calls(9)).await.err(),
        gate.runtime.budgets.release(&agent, &run.id, &"key".parse().unwrap()).await.err(),
        gate.runtime.recorded.evidence(&agent, &run.id, &pending.tool_call_id).await.err(),
        gate.runtime.run_ender.end_run(&agent, &run.id).await.err(),
    ] {
        assert!(matches!(refusal, Some(Error::Forbidden(_))), "{refusal:?}");
    }
    assert!(matches!(
        gate.runtime.events.events(&agent, &other.id, 0, 1).await,
        Err(Error::NotFound(_))
    ));

    let (public, secret) = token.split_at(token.len() - 64);
    let forged = format!("{public}{}", &Digest::of("guess").to_string()[7..]);
    assert!(matches!(
        gate.runtime.authenticator.authenticate(&forged).await,
        Err(Error::Unauthenticated)
    ));
    assert!(!fixture.database.holds(secret).await);
}

#[tokio::test]
async fn a_mistake_never_allows() {
    let fixture = Fixture::refunds().await;
    let deny =
        |conditions| format!("default: allow\nrules: [{{name: a, verdict: deny, {conditions}}}]");
    let rego = |body| format!("package main\ndeny contains \"no\" if {body}");
    let cedar = |scope| format!("permit (principal, action, resource);\nforbid {scope};");
    for (module, text, named) in [
        ("rules", deny("tool: refnud"), "refnud"),
        ("rules", deny("tool: refund, arguments: {payee: acme}"), "payee"),
        ("rules", deny("counters: {spent: {above: 1}}"), "spent"),
        ("rules", deny("arguments: {amount: {above: 500, below: 100}}"), "never"),
        ("rego", rego("input.tool in {\"pay\", \"refnud\"}"), "refnud"),
        ("rego", rego("input.arguments.amount > \"500\""), "amount"),
        ("cedar", cedar("(principal in Group::\"interns\", action, resource)"), "Group"),
    ] {
        let dir = PolicyDir::new(&format!("builtin:{module}"), "policy", &[("policy", &text)]);
        assert_mentions(
            fixture.gate.runtime.bundles.push(&fixture.admin, dir.bundle()).await.unwrap_err(),
            named,
        );
    }

    let dir = tempfile::tempdir().unwrap();
    let new = dir.path().join("new");
    Output::of(&mut lockgate(&["policy", "new", "--lang", "rules", new.to_str().unwrap()]), "")
        .exits(0);
    let bundle = lockgate_engine::Bundle::read_dir(&new, &Default::default()).unwrap();
    fixture.gate.runtime.bundles.publish(&fixture.admin, bundle).await.unwrap();
    let tools = json!([{"name": "issue_refund", "inputSchema": {}}]);
    let run = fixture.run(json!({"bundle": "new", "tools": tools})).await;
    assert_eq!(run.ask("issue_refund", json!({"amount": 1})).await.verdict, Verdict::Deny);
}

#[tokio::test]
async fn every_input_is_evidence() {
    let fixture = Fixture::mailroom().await;
    let (tables, table) = (&fixture.gate.tables, "sanctioned".parse().unwrap());
    let rows = [("account-1".to_owned(), "true".to_owned())].into();
    tables.put_rows(&fixture.admin, &table, rows).await.unwrap();
    let run = fixture.mailroom_run(json!({})).await;
    run.call("found", "find", json!({})).await;
    let result = json!({"account": "account-2", "card": "4111 1111 1111 1111"}).to_string();
    let body = json!({"tool": "find", "arguments": {}, "result": result});
    let shown = run.report(&fixture.admin, "found", body).await.unwrap();
    assert_mentions(shown.text, "[redacted: cards]");
    for (payee, expected) in [
        ("account-1", "deny policy sanctioned"),
        ("account-2", "allow policy allowed"),
        ("account-3", "deny policy stranger"),
    ] {
        assert_eq!(brief(&run.ask("pay", json!({"payee": payee, "amount": 1})).await), expected);
    }
    // Each of those verdicts would be another now.
    run.say("Pay account-3.").await;
    tables.delete(&fixture.admin, &table).await.unwrap();
    fixture.assert_replays(&run).await;
}
