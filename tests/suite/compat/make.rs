//! Writes this version's directory in tests/compat. `scripts/record-release` runs it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use lockgate_api::Vote;
use lockgate_engine::{Source, builtin};
use lockgate_gate::Digest;
use serde_json::{Value, json};

use super::{
    Recording, commands,
    exchange::{Api, Exchange},
    kind, with_known_secrets,
};
use crate::{
    runtime::audit::exports::eventful_runs,
    support::{
        ADMIN_TOKEN, Archive, Fixture, Oracle, Output, Remote, Run, TestDatabase, example,
        lockgate, refund, repository, tools, typed,
    },
};

const LISTS: [&str; 18] = [
    "runs",
    "approvals",
    "approvals?status=approved",
    "bundles/refunds",
    "settings",
    "members",
    "tokens",
    "profiles",
    "holds",
    "connections",
    "connections/shop/tools",
    "capabilities",
    "roles",
    "agents",
    "loops",
    "indexes",
    "audit/log",
    "audit/key",
];

fn release() -> PathBuf {
    let release = repository().join("tests/compat").join(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&release).unwrap();
    release
}

pub fn bundle_digest(path: &Path) -> Digest {
    let limits = Default::default();
    let source = match fs::read(path) {
        Ok(packed) => Source::archive("packed", &packed, &limits),
        Err(_) => Source::dir(path, &limits),
    };
    source.unwrap().bundle().unwrap().reference().digest
}

#[test]
#[ignore = "writes into the repository"]
fn files() {
    let (release, scratch) = (release(), tempfile::tempdir().unwrap());
    let run = |args: &[&str]| Output::of(lockgate(args).current_dir(&release), "").exits(0);
    let write = |name: &str, bytes: &[u8]| {
        fs::create_dir_all(release.join(name).parent().unwrap()).unwrap();
        fs::write(release.join(name), bytes).unwrap();
    };
    let copy = |from: &str, to: &str| write(to, &fs::read(repository().join(from)).unwrap());
    let in_scratch = |name| scratch.path().join(name).display().to_string();

    copy("wit/policy.wit", "policy.wit");
    write("openapi.json", lockgate_server::openapi().unwrap().as_bytes());
    write("commands.txt", commands::listed().as_bytes());
    for file in ["bundle.toml", "calls.jsonl", "limits.json", "refunds.wasm", "tools.json"] {
        copy(&format!("examples/refunds/{file}"), &format!("module/{file}"));
    }
    run(&["bundle", "pack", "module", "-o", "packed.tar"]);
    run(&["bundle", "keygen", &in_scratch("key")]);
    run(&["bundle", "sign", "packed.tar", "--key", &in_scratch("key")]);
    write("packed.key.pub", &fs::read(in_scratch("key.pub")).unwrap());
    run(&["policy", "new", "rules", "--lang", "rules"]);

    let policy = |name| format!("\n[[policy]]\nname = \"{name}\"\nmodule = \"builtin:{name}\"\n");
    let policies = ["rules", "rego", "cedar", "tool-permissions"].map(policy).concat();
    write("locked/bundle.toml", format!("name = \"locked\"\n{policies}").as_bytes());
    run(&["bundle", "pack", "locked", "-o", &in_scratch("locked.tar")]);
    let line = |bundle| format!("{bundle} {}\n", bundle_digest(&release.join(bundle)));
    write("digests.txt", ["packed.tar", "module", "locked"].map(line).concat().as_bytes());
}

#[tokio::test]
#[ignore = "writes into the repository"]
async fn database() {
    let fixture = Fixture::configured(example("refunds"), |config| {
        with_known_secrets(config);
        Fixture::to_loopback(config);
        config.judge = Oracle::always(r#"{"decision": "allow"}"#).advisor();
    })
    .await;
    let (gate, admin, api) = (&fixture.gate, &fixture.admin, Api::of(&fixture.gate).await);
    let mut runs = eventful_runs(&fixture).await;
    let approver = administer(&api).await;
    runs.extend(runs_of_each_kind(&fixture).await);
    let live = fixture.run(json!({})).await;
    live.call("1", "refund", refund("z", 150)).await;
    let card = live.call("2", "refund", refund("z", 600)).await.approval_id.unwrap();
    runs.push(live.clone());
    let checkpoint = gate.runtime.log.checkpoint(admin).await.unwrap();
    save(&fixture.database).await;

    let mut exchanges = read_everything(&api, &runs).await;
    let (calls, token) = (format!("POST /v1/runs/{}/calls", live.id), &live.created.token);
    let call = |id, amount| json!({"tool_call_id": id, "tool": "refund", "arguments": refund("z", amount)});
    for (request, token, body) in [
        (calls.clone(), token, call("1", 150)),
        (calls.clone(), token, call("2", 600)),
        (
            format!("POST /v1/approvals/{card}/decision"),
            &approver,
            json!({"decision": Vote::Approve}),
        ),
        (calls.clone(), token, call("3", 151)),
        (calls, token, call("4", 150)),
    ] {
        exchanges.push(api.send(&request, token, body).await.without_wording());
    }

    let archive = Archive::export(gate, admin, json!({})).await;
    let (now_ms, decisions) = (fixture.config.runtime.clock.now_ms(), archive.replay().matched);
    let recording = serde_json::to_string(&Recording { now_ms, checkpoint, decisions, exchanges });
    fs::write(release().join(format!("{}.json", kind(&fixture.database))), recording.unwrap())
        .unwrap();
    if !fixture.database.is_postgres() {
        fs::write(release().join("export.jsonl"), archive.text()).unwrap();
        fs::write(release().join("export.key"), format!("{}\n", archive.key)).unwrap();
    }
}

/// Returns an approver's token.
async fn administer(api: &Api) -> String {
    for (request, body) in [
        ("PUT /v1/settings", json!({"evidence_days": 30})),
        ("PUT /v1/members/approver", json!({"roles": ["approver"], "groups": ["finance"]})),
        ("PUT /v1/profiles/desk", json!({"bundle": "refunds", "tools": tools()})),
        ("PUT /v1/holds/all", json!({"reason": "an audit"})),
        ("PUT /v1/capabilities/files", json!({"command": ["files"], "tools": []})),
        ("PUT /v1/indexes/manual", json!({"source": "crawl", "trusted": true})),
    ] {
        api.send(request, ADMIN_TOKEN, body).await;
    }
    let token = api.send("POST /v1/tokens", ADMIN_TOKEN, json!({"member": "approver"})).await;
    token.answer["token"].as_str().unwrap().into()
}

/// A brokered one, a loop's, and one that the judge has ruled in.
async fn runs_of_each_kind(fixture: &Fixture) -> [Run; 3] {
    let (gate, admin, remote) = (&fixture.gate, &fixture.admin, Remote::start().await);
    fixture.connect(admin, "shop", remote.connection(json!({}))).await.unwrap();
    let brokered = fixture.connected_run(json!({})).await;
    brokered.execute("refund", refund("e", 5)).await;

    gate.runtime
        .bundles
        .publish(admin, builtin::bundle("builtin:tool-permissions").unwrap())
        .await
        .unwrap();
    fixture.define(include_str!("../../../examples/loops/support.yaml")).await.unwrap();
    let options = json!({"bundle": "tool-permissions", "loop": "support", "agent": "researcher"});
    let of_a_loop = fixture.agent_run(options).await;
    of_a_loop.call("1", "web_fetch", json!({"url": "https://docs.example.com/returns"})).await;

    let options = json!({"bundle": "tool-permissions", "permission_policy": {"type": "auto"}});
    let judged = fixture.run(options).await;
    let message = typed(json!({"id": "m1", "type": "message", "text": "Refund f the postage."}));
    gate.runtime.core.messages.post_intent(admin, &judged.id, message).await.unwrap();
    assert_eq!(
        judged.call("1", "refund", refund("f", 4)).await.reason.code.as_str(),
        "judged_safe"
    );
    [brokered, of_a_loop, judged]
}

async fn read_everything(api: &Api, runs: &[Run]) -> Vec<Exchange> {
    let mut paths = LISTS.map(String::from).to_vec();
    for run in runs {
        let own = format!("runs/{}", run.id);
        paths.extend(["", "/events", "/tools", "/intent"].map(|part| format!("{own}{part}")));
        for event in run.events().await {
            let part = match event["type"].as_str().unwrap() {
                "tool.requested" => "evidence",
                "judge.ruled" => "judgment",
                _ => continue,
            };
            paths.push(format!("{own}/calls/{}/{part}", event["tool_call_id"].as_str().unwrap()));
        }
    }
    let mut exchanges = Vec::new();
    for path in paths {
        exchanges.push(api.send(&format!("GET /v1/{path}"), ADMIN_TOKEN, Value::Null).await);
    }
    exchanges
}

/// Without this replica's heartbeat, which names the machine.
async fn save(database: &TestDatabase) {
    if !database.is_postgres() {
        let file = release().join("sqlite.db");
        database.execute(&format!("VACUUM INTO '{}'", file.display())).await;
        return rusqlite::Connection::open(file)
            .unwrap()
            .execute_batch("DELETE FROM replicas; VACUUM")
            .unwrap();
    }
    let dump = Command::new(Path::new(&std::env::var("CLUSTER_BIN").unwrap()).join("pg_dump"))
        .args(["--inserts", "--no-owner", "--exclude-table-data=replicas", &database.url()])
        .output()
        .unwrap();
    assert!(dump.status.success(), "{dump:?}");
    let dump = String::from_utf8(dump.stdout).unwrap();
    // Those with a backslash are for psql, and older servers have no such timeout.
    let statements = dump.lines().filter(|line| {
        !(line.is_empty()
            || line.starts_with(['\\', '-'])
            || line.starts_with("SET transaction_timeout"))
    });
    fs::write(release().join("postgres.sql"), statements.collect::<Vec<_>>().join("\n")).unwrap();
}
