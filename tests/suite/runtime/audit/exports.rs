//! The log, exports, verification and replay.

use std::{fs, time::Duration};

use lockgate_api::{CallRequest, CardDecision, NewReservation, Vote};
use lockgate_engine::{Bundle, PolicyFiles};
use lockgate_gate::{Digest, Usage};
use lockgate_ledger::{Checkpoint, Entry};
use lockgate_runtime::audit::Replayed;
use lockgate_server::Config;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Archive, BundleDir, Fixture, Output, Run, Server, TestDatabase, assert_mentions,
    eventually, example,
    guest::{ASK, LOOP, bundle_of},
    lockgate, refund, refunds,
};

/// Each kind of event, and a decision by each stage. The log is appended to along the way.
pub async fn eventful_runs(fixture: &Fixture) -> Vec<Run> {
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let run = fixture.run(json!({"budget": {"max_calls": 9, "max_tokens": 50}})).await;
    run.call("1", "refund", refund("a", 100)).await;
    let cards = [
        run.call("2", "refund", refund("a", 300)).await,
        run.call("3", "refund", refund("a", 350)).await,
        run.call("4", "refund", refund("b", 300)).await,
    ];
    gate.runtime.log.checkpoint(admin).await.unwrap();
    for (card, vote) in cards.iter().zip([Vote::Approve, Vote::Approve, Vote::Deny]) {
        fixture.vote(card, vote).await.unwrap();
    }
    run.call("5", "unheard_of", json!({})).await;
    run.call("6", "refund", json!({"amount": "lots"})).await;
    let key = "k".parse().unwrap();
    gate.runtime
        .budgets
        .reserve(
            admin,
            &run.id,
            NewReservation::new("k".parse().unwrap(), Usage { tokens: 50, ..Usage::default() }),
        )
        .await
        .unwrap();
    run.call("7", "refund", refund("c", 1)).await;
    gate.runtime.budgets.release(admin, &run.id, &key).await.unwrap();
    for id in ["8", "9", "10", "11"] {
        run.call(id, "refund", refund("c", 1)).await;
    }
    gate.runtime
        .budgets
        .raise_budget(admin, &run.id, serde_json::from_value(json!({"max_calls": 20})).unwrap())
        .await
        .unwrap();
    run.call("12", "refund", refund("d", 300)).await;
    gate.runtime.run_ender.end_run(admin, &run.id).await.unwrap();

    let mut runs = vec![run];
    for options in [json!({"trust_tier": "read_only"}), json!({"autonomous": true}), json!({})] {
        fixture.advance_ms(1_000);
        gate.runtime.bundles.publish(admin, refunds("refunds", 900)).await.unwrap();
        let run = fixture.run(options).await;
        run.call("1", "refund", refund("a", 250)).await;
        gate.runtime.log.checkpoint(admin).await.unwrap();
        runs.push(run);
    }
    runs
}

/// Makes the log a long one, whose earlier entries are known only by their hash.
pub async fn lengthen_log(fixture: &Fixture) {
    let note = fixture.gate.runtime.log.checkpoint(&fixture.admin).await.unwrap();
    let origin = Checkpoint::open(&note, None).unwrap().origin;
    let (size, peak) = (1 << 17, Digest::of("earlier entries"));
    restart_log(fixture, &origin, json!({"size": size, "peaks": [peak]})).await;
    let hashes = blob(fixture, &peak.to_string()[7..].repeat(18));
    fixture
        .database
        .execute(&format!(
            "INSERT INTO log_entries VALUES ('default', {}, '', 0, {hashes})",
            size - 1
        ))
        .await;
}

/// Under the same key.
async fn restart_log(fixture: &Fixture, origin: &str, tree: Value) {
    let state = json!({"origin": origin, "tree": tree, "retired": [], "checkpoint": "", "last_audit_entry": 0});
    fixture.database.execute(&format!("DELETE FROM log_entries; DELETE FROM logged_runs; UPDATE logs SET audit_seq = 0, state = '{state}'")).await;
}

fn blob(fixture: &Fixture, hex: &str) -> String {
    if fixture.database.is_postgres() { format!("'\\x{hex}'") } else { format!("x'{hex}'") }
}

fn counts(replayed: &Replayed) -> [u64; 4] {
    [replayed.matched, replayed.mismatched, replayed.not_repeatable, replayed.card_denials]
}

pub fn idle_log(config: &mut Config) {
    config.runtime.log_delay = Duration::from_secs(86_400);
}

/// Edits the events in the database, and chains them anew.
async fn forge(fixture: &Fixture, run: &Run, from: &str, to: &str) {
    let (mut head, number) =
        (Digest::from_bytes([0; 32]), format!("(SELECT number FROM runs WHERE id = '{}')", run.id));
    let bytes = |digest: Digest| blob(fixture, &digest.to_string()[7..]);
    for Entry { seq, body, .. } in
        fixture.gate.runtime.events.events(&fixture.admin, &run.id, 0, 1000).await.unwrap()
    {
        let body = body.replace(from, to);
        head = Digest::of_pair(head.as_bytes(), body.as_bytes());
        fixture
            .database
            .execute(&format!(
                "UPDATE events SET body = '{body}', hash = {} WHERE run = {number} AND seq = {seq}",
                bytes(head)
            ))
            .await;
    }
    fixture
        .database
        .execute(&format!("UPDATE run_state SET head = {} WHERE run = {number}", bytes(head)))
        .await;
}

#[tokio::test]
async fn every_kind_of_decision_verifies_and_replays() {
    let fixture = Fixture::refunds().await;
    let (runs, gate, admin) = (eventful_runs(&fixture).await, &fixture.gate, &fixture.admin);
    let archive = Archive::export(gate, admin, json!({})).await;
    for source in
        ["run", "budget", "capability", "schema", "trust_tier", "policy", "autonomy", "approval"]
    {
        assert_mentions(archive.text(), &format!("\"source\":\"{source}\""));
    }
    let verified = archive.verify().unwrap();
    assert_eq!(
        [
            verified.counts.runs,
            verified.counts.calls,
            verified.counts.calls_with_evidence,
            verified.counts.decisions
        ],
        [4, 15, 15, 19]
    );
    let replayed = archive.replay();
    assert_eq!(counts(&replayed), [17, 0, 0, 2], "{replayed:?}");

    let [first, later] = [&runs[0], &runs[1]].map(|run| run.created.policy_digest);
    assert_mentions(
        archive.verify_with(|demands| demands.policies = vec![first]).unwrap_err(),
        "not the one in force",
    );
    archive.verify_with(|demands| demands.policies = vec![first, later]).unwrap();
    let start_ms = runs[1].view().await.created_at_ms;
    let range =
        Archive::export(gate, admin, json!({"from_ms": start_ms, "to_ms": start_ms + 2_000})).await;
    assert_eq!(range.verify_with(|demands| demands.policies = vec![later]).unwrap().counts.runs, 2);

    let active = async |at_ms| {
        gate.runtime
            .bundles
            .active_at(admin, Some(at_ms))
            .await
            .unwrap()
            .pop()
            .map(|active| active.since.digest)
    };
    assert_eq!(
        [active(0).await, active(start_ms - 1).await, active(start_ms).await],
        [None, Some(first), Some(later)]
    );
    let using = gate
        .runtime
        .bundles
        .runs_using(admin, serde_json::from_value(json!({"bundle": later})).unwrap())
        .await
        .unwrap();
    assert!(using.runs.iter().map(|run| &run.id).eq(runs[1..].iter().map(|run| &run.id)));

    fixture.advance_ms(401 * 86_400_000);
    gate.runtime.sweeper.sweep().await.unwrap();
    gate.runtime.retention.erase_expired_evidence().await.unwrap();
    let erased = Archive::export(gate, admin, json!({})).await;
    assert_eq!(erased.verify().unwrap().counts.calls_with_evidence, 0);
    assert_eq!((counts(&erased.replay()), erased.replay().unrepeated.len()), ([0, 0, 17, 3], 17));
}

#[tokio::test]
async fn a_forged_verdict_signed_with_the_real_key_verifies_and_fails_replay() {
    let fixture = Fixture::configured(example("refunds"), idle_log).await;
    let run = fixture.run(json!({})).await;
    run.call("1", "refund", refund("a", 100)).await;
    run.call("2", "refund", refund("a", 9_000)).await;
    forge(&fixture, &run, r#""verdict":"deny""#, r#""verdict":"allow""#).await;
    let archive = Archive::export(&fixture.gate, &fixture.admin, json!({"run": run.id})).await;
    archive.verify().unwrap();
    let replayed = archive.replay();
    assert_eq!((counts(&replayed), replayed.mismatches[0].seq), ([1, 1, 0, 0], 5));

    let file = fixture.database.dir().join("forged.jsonl");
    fs::write(&file, archive.text()).unwrap();
    assert_mentions(
        Output::of(lockgate(&["audit", "replay"]).arg(&file), "").exits(3),
        "call `2`: recorded allow [policy: daily_limit], but it gives deny",
    );
}

#[tokio::test]
async fn a_rewritten_history_shows_against_the_log_or_an_earlier_checkpoint() {
    for is_long in [true, false] {
        let fixture = Fixture::configured(example("refunds"), idle_log).await;
        if is_long {
            lengthen_log(&fixture).await;
        }
        let (run, gate, admin) =
            (eventful_runs(&fixture).await.remove(0), &fixture.gate, &fixture.admin);
        let earlier = Archive::export(gate, admin, json!({"run": run.id})).await;
        let (since, old_key) = (earlier.checkpoint(), earlier.key.clone());
        assert_eq!(
            gate.runtime.log.rotate_log_key(admin).await.unwrap().retired,
            [old_key.to_string()]
        );
        for _ in 0..9 {
            fixture.run(json!({})).await;
        }
        gate.runtime.log.checkpoint(admin).await.unwrap();
        let export =
            || Archive::export(gate, admin, json!({"run": run.id, "since_size": since.size}));
        let later = export().await;
        earlier.verify().unwrap();
        later.verify_with(|demands| demands.since = Some(since.clone())).unwrap();
        assert_mentions(
            Archive { key: old_key, ..later.clone() }.verify().unwrap_err(),
            "not signed by any key that was given",
        );
        assert_mentions(
            earlier.verify_with(|demands| demands.since = Some(later.checkpoint())).unwrap_err(),
            "and had",
        );

        forge(&fixture, &run, r#""by":"admin"}"#, r#""by":"other"}"#).await;
        assert_mentions(export().await.verify().unwrap_err(), "the chain was rewritten");
        if is_long {
            continue;
        }
        restart_log(&fixture, &since.origin, json!({"size": 0, "peaks": []})).await;
        let whole = Archive::export(gate, admin, json!({})).await;
        whole.verify().unwrap();
        assert_mentions(
            whole.verify_with(|demands| demands.since = Some(since.clone())).unwrap_err(),
            "history was rewritten",
        );
    }
}

#[tokio::test]
async fn a_deadline_or_another_engines_fuel_is_never_a_match() {
    for (fuel, deadline_ms, engine, expected) in [
        (10_000, 2_000, "wasmtime/48", [1, 0]),
        (10_000, 2_000, "wasmtime/47", [0, 1]),
        (1 << 50, 40, "wasmtime/48", [0, 1]),
    ] {
        let fixture = Fixture::configured(bundle_of(&[LOOP]), |config| {
            idle_log(config);
            (config.runtime.limits.guest.fuel, config.runtime.limits.guest.deadline_ms) =
                (fuel, deadline_ms);
        })
        .await;
        let run = fixture.run(json!({})).await;
        run.call("1", "refund", refund("a", 1)).await;
        forge(&fixture, &run, "wasmtime/48", engine).await;
        let replayed = Archive::export(&fixture.gate, &fixture.admin, json!({})).await.replay();
        assert_eq!([replayed.matched, replayed.not_repeatable], expected, "{replayed:?}");
    }
}

/// The replay has no analysis of its own to fall back on, so these match only by what was recorded.
#[tokio::test]
async fn modules_and_the_tier_are_replayed_from_the_recorded_facts() {
    let settings = "default: allow\nrules:\n  - {name: docs, verdict: deny, paths: '**/docs/**'}\n  - {name: net, verdict: ask, commands: {name: curl}}\n";
    let policy = PolicyFiles {
        name: "rules".parse().unwrap(),
        module: lockgate_engine::builtin::module("builtin:rules").unwrap().into(),
        settings: settings.into(),
    };
    let fixture = Fixture::with(Bundle::new("shell".parse().unwrap(), vec![policy]).unwrap()).await;
    let mut verdicts = Vec::new();
    for tier in ["standard", "read_only"] {
        let run = fixture
            .run(json!({"tools": "builtin:coding", "workspace": "/w", "trust_tier": tier}))
            .await;
        for (id, command) in
            ["cat a", "cat a docs/b", "curl example.com", "touch a"].into_iter().enumerate()
        {
            let call = json!({"tool_call_id": id.to_string(), "tool": "Bash", "arguments": {"command": command}, "site": {"directory": "/w/src"}});
            let decided = fixture
                .gate
                .runtime
                .decider
                .decide(&fixture.admin, &run.id, serde_json::from_str(&call.to_string()).unwrap())
                .await;
            verdicts.push(decided.unwrap().verdict.to_string());
        }
    }
    assert_eq!(verdicts.join(" "), "allow deny require_approval allow allow deny deny deny");
    let replayed = Archive::export(&fixture.gate, &fixture.admin, json!({})).await.replay();
    assert_eq!(counts(&replayed), [8, 0, 0, 0], "{replayed:?}");
}

#[tokio::test]
async fn the_log_catches_up_by_itself_also_after_a_crash() {
    let database = TestDatabase::new().await;
    let start = |delay: &str| {
        Server::spawn(Server::command(&database).env("LOCKGATE_LOG_DELAY_SECONDS", delay))
    };
    let server = start("86400");
    server.run(json!({})).await;
    drop(server);
    assert_eq!(database.count("logged_runs").await, 0);
    let server = start("1");
    eventually("the stray run", async || database.count("logged_runs").await == 1).await;
    let (path, token) = server.run(json!({})).await;
    server
        .post(&format!("{path}/calls"), &token, json!({"tool_call_id": "1", "tool": "refund"}))
        .await;
    eventually("the new run", async || database.count("logged_runs WHERE seq = 3").await == 1)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_append_to_one_log_and_an_export_under_load_verifies() {
    let fixture = Fixture::configured(example("refunds"), |config| {
        config.runtime.log_delay = Duration::from_millis(5)
    })
    .await;
    let (gates, admin) = ([fixture.gate.clone(), fixture.replica().await], &fixture.admin);
    let run = fixture.run(json!({})).await;
    let calls = async {
        for id in 0..200 {
            run.on(&gates[id % 2]).call(&id.to_string(), "refund", refund("a", 5)).await;
        }
    };
    let audits = async {
        let mut since: Option<Checkpoint> = None;
        for gate in gates.iter().cycle().take(10) {
            let archive = Archive::export(gate, admin, json!({"run": run.id})).await;
            since = Some(archive.verify_with(|demands| demands.since = since).unwrap().checkpoint);
        }
    };
    tokio::join!(calls, audits);
    assert_eq!(
        counts(&Archive::export(&gates[1], admin, json!({})).await.replay()),
        [200, 0, 0, 0]
    );
}

#[tokio::test]
async fn an_auditor_exports_verifies_and_replays_with_the_binary_and_no_payload_leaks() {
    const MARKER: &str = "marker-5c1e";
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let mut server = Server::start(&database);
    let (path, token) = server.run(json!({})).await;
    let id = path.rsplit('/').next().unwrap();
    let call = async |id: &str, tool: &str| {
        server
            .post(
                &format!("{path}/calls"),
                &token,
                json!({"tool_call_id": id, "tool": tool, "arguments": refund(MARKER, 300)}),
            )
            .await
    };
    call("1", MARKER).await;
    let pending = call("2", "refund").await;
    assert_mentions(&pending.json["reason"]["message"], MARKER);
    let denial = CardDecision::deny(Some(format!("<b>{MARKER}")));
    server
        .post(
            &format!("/v1/approvals/{}/decision", pending.string("approval_id")),
            ADMIN_TOKEN,
            json!(denial),
        )
        .await;

    let [full, bare, other, checkpoint, keys, page] =
        ["full.jsonl", "bare.jsonl", "other.jsonl", "checkpoint", "keys", "<r>.html"]
            .map(|name| dir.beside(name));
    let audit = |args: &[&str]| server.cli(&[&["audit"], args].concat());
    fs::write(&checkpoint, audit(&["checkpoint"]).exits(0).replace('\n', "\r\n")).unwrap();
    let key = audit(&["key"]).exits(0);
    audit(&["export", id, "--output", &full]).exits(0);
    audit(&["rotate-key"]).exits(0);
    fs::write(&keys, audit(&["key", "--all"]).exits(0)).unwrap();
    audit(&["export", "--all", "--no-evidence", "--output", &bare]).exits(0);
    let approver = server.member("ada", json!({"roles": ["approver"]})).await;
    Output::of(
        lockgate(&["audit", "export", id, "-o", &other])
            .env("LOCKGATE_URL", &server.url)
            .env("LOCKGATE_TOKEN", approver),
        "",
    )
    .exits(0);
    let stream = audit(&["stream"]).exits(0);
    let streamed: Vec<Value> = stream
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["event"].take())
        .filter(Value::is_object)
        .collect();
    assert_eq!(
        json!(streamed),
        server.get(&format!("{path}/events"), ADMIN_TOKEN).await.json["events"]
    );
    let digest = server.active("refunds").await;
    assert_mentions(
        audit(&["active", "refunds", "--at", "2999-01-01"]).exits(0),
        &format!("{digest}  refunds  since"),
    );
    assert_mentions(audit(&["runs", &digest]).exits(0), id);
    server.terminate().await;

    assert_mentions(fs::read_to_string(&full).unwrap(), MARKER);
    for text in [
        fs::read_to_string(&bare).unwrap(),
        fs::read_to_string(&other).unwrap(),
        stream,
        server.log(),
    ] {
        assert!(!text.contains(MARKER));
    }
    assert!(!database.holds(MARKER).await);

    let offline = |args: &[&str]| Output::of(lockgate(&["audit"]).args(args), "");
    assert_mentions(
        offline(&[
            "verify",
            &full,
            "--key",
            key.trim(),
            "--policy",
            "examples/refunds",
            "--since",
            &checkpoint,
        ])
        .exits(0),
        "is verified",
    );
    assert_mentions(
        offline(&["verify", &full, "--key", &keys, "--policy", "examples/airline"]).exits(1),
        "not the one in force",
    );
    assert_mentions(
        offline(&["verify", &bare, "--key", key.trim()]).exits(1),
        "not signed by any key",
    );
    for file in [&bare, &other] {
        assert_eq!(
            offline(&[
                "verify", file, "--key", &keys, "--since", &full, "--policy", &digest, "--json"
            ])
            .json_lines()[0]["outcome"],
            "verified"
        );
    }
    assert_mentions(offline(&["replay", &full]).exits(0), "all 2 decisions match");
    fs::rename(&bare, dir.beside("<i>.jsonl")).unwrap();
    assert_mentions(
        offline(&["replay", &dir.beside("<i>.jsonl"), "--html", &page]).exits(4),
        "2 of 2 decisions cannot be repeated",
    );
    let page = fs::read_to_string(&page).unwrap();
    assert!(
        page.contains("&lt;i&gt;.jsonl")
            && page.contains("its evidence was erased")
            && !page.contains("<i>")
    );

    let opening: String =
        fs::read_to_string(&full).unwrap().split_inclusive('\n').take(2).collect();
    for (text, expected) in [
        (opening.clone() + &"x".repeat(33 << 20), "past the limit of 33554432 bytes in a line"),
        (opening.replace("\"format\":1", "\"format\":2"), "format 2"),
        (String::new(), "not an audit archive"),
    ] {
        fs::write(&other, text).unwrap();
        assert_mentions(offline(&["verify", &other, "--key", &keys]).exits(2), expected);
    }
}

#[tokio::test]
async fn an_ask_that_was_handed_over_replays() {
    let fixture = Fixture::with(bundle_of(&[ASK])).await;
    let run = fixture.run(json!({"hand_over": true})).await;
    let mut request = CallRequest::new("1", "refund", &refund("a", 1).to_string()).unwrap();
    request.hand_over = true;
    fixture.gate.runtime.decider.decide(&fixture.admin, &run.id, request).await.unwrap();
    assert_eq!(run.event_types().await, "tool.requested approval.handed_over");
    assert_eq!(
        counts(&Archive::export(&fixture.gate, &fixture.admin, json!({})).await.replay()),
        [1, 0, 0, 0]
    );
}
