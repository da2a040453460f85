use std::fs;

use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use super::policy;
use crate::support::{
    ADMIN_TOKEN, Answer, Output, Server, TestDatabase, assert_mentions, eventually, lockgate,
    refund,
};

fn file(dir: &TempDir, name: &str, text: impl AsRef<[u8]>) -> String {
    fs::write(dir.path().join(name), text).unwrap();
    dir.path().join(name).display().to_string()
}

#[tokio::test]
async fn a_member_with_one_table_loads_patches_and_reads_it() {
    let (database, dir) = (TestDatabase::new().await, TempDir::new().unwrap());
    let server = Server::spawn(&mut Server::without_bundles(&database));
    let given = server.cli(&["members", "set", "feed", "--table", "payees"]);
    assert_mentions(given.exits(0), "there is no table `payees` yet");
    let token = server.cli(&["tokens", "create", "feed"]).stdout;
    let data = |args: &[&str], input: &str| {
        let mut command = lockgate(&[&["data"], args].concat());
        Output::of(command.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", &token), input)
    };
    let payees = file(&dir, "payees.csv", "\u{feff}name;iban\r\nAnn;007\r\n\r\nBo;008\r\n");
    assert_mentions(data(&["patch", "payees", &payees], "").exits(1), "put it first");
    let put = data(&["put", "payees", &payees, "--key", "iban", "--max-age", "2h"], "");
    let table = &put.json_lines()[0];
    assert_eq!(
        json!([table["rows"], table["key"], table["max_age_seconds"]]),
        json!([2, "iban", 7200])
    );

    let more = file(&dir, "more.jsonl", r#"{"name": "Cy", "iban": "009"}"#);
    data(&["patch", "payees", &more, "--set", "1", "-5", "--delete", "008"], "").exits(0);
    let found = data(&["get", "payees", "007", "009", "1", "008"], "");
    let values: Vec<_> = found.json_lines().iter().map(|row| row["value"].clone()).collect();
    let [ann, cy] =
        [("007", "Ann"), ("009", "Cy")].map(|(iban, name)| json!({"iban": iban, "name": name}));
    assert_eq!(values, [ann, cy, json!(-5)]);
    assert_mentions(found.exits(1), "no row for 008");

    for (name, text, expected) in [
        ("renamed.csv", "name,IBAN\nDi,010\n", "(--key COLUMN)"),
        ("error.json", r#"{"error": "rate limited"}"#, "(--any-shape)"),
        ("body.json", r#"{"set": {"010": 1}, "delete": ["007"]}"#, "the body of a PATCH request"),
    ] {
        for command in ["put", "patch"] {
            let refused = data(&[command, "payees", &file(&dir, name, text)], "");
            assert_mentions(refused.exits(2), expected);
        }
    }
    data(&["patch", "payees", &file(&dir, "keys.json", r#"["010"]"#), "--any-shape"], "").exits(0);
    let repeated = file(&dir, "bad.csv", "iban\n1\n1\n");
    assert_mentions(data(&["put", "payees", &repeated], "").exits(2), "bad.csv: line 3: the key");
    assert_mentions(data(&["put", "other", &payees], "").exits(1), "not given the table `other`");
    assert_eq!(data(&["list"], "").json_lines(), data(&["get", "payees"], "").json_lines());
    assert_mentions(
        data(&["put", "payees", "-", "--format", "json"], "[]").exits(2),
        "--allow-empty",
    );
    let emptied = data(&["put", "payees", "-", "--format", "json", "--allow-empty"], "[]");
    assert_mentions(emptied.exits(0), r#""rows":0"#);

    server.cli(&["members", "set", "feed", "--no-tables"]).exits(0);
    data(&["put", "payees", &payees], "").exits(1);
    server.cli(&["data", "delete", "payees"]).exits(0);
    assert_eq!(server.cli(&["data", "list"]).exits(0), "");
}

#[tokio::test]
async fn a_large_body_is_streamed_and_its_refusal_arrives() {
    let database = TestDatabase::new().await;
    let server = Server::spawn(&mut Server::without_bundles(&database));
    let put = async |media_type, body: String| {
        let request = server.request(Method::PUT, "/v1/tables/wide", ADMIN_TOKEN);
        Answer::to(request.header("content-type", media_type).body(body)).await
    };
    let rows: String = (0..300).map(|n| format!("{n},{}\n", "v".repeat(60_000))).collect();
    assert_mentions(put("text/csv", format!("k,v\nshort\n{rows}")).await.text, "line 2: the row");
    assert_mentions(put("text/plain", format!("k,v\n{rows}")).await.text, "Content-Type");
    assert_eq!(put("text/csv; charset=utf-8", format!("k,v\n{rows}")).await.json["rows"], 300);
    let found = server.post("/v1/tables/wide/lookup", ADMIN_TOKEN, json!({"keys": ["299"]})).await;
    assert_eq!(found.json["rows"]["299"]["v"], "v".repeat(60_000));
}

#[tokio::test]
async fn a_watched_bundle_waits_for_its_table_and_a_backup_has_the_rows() {
    let (database, dir) = (TestDatabase::sqlite(), TempDir::new().unwrap());
    let manifest = "name = 'test'\ntables = ['blocked']\n[[policy]]\nname = 'p'\nmodule = 'p.wasm'";
    file(&dir, "bundle.toml", manifest);
    file(&dir, "p.wasm", policy(1));
    let server = Server::spawn(Server::without_bundles(&database).arg("--bundle").arg(dir.path()));
    server.logged("lockgate data put blocked FILE").await;
    let status = async || server.get("/v1/bundles/test/reference", ADMIN_TOKEN).await.status;
    assert_eq!(status().await, 404);
    let early = server.cli(&["runs", "create", "--bundle", "test"]);
    assert_mentions(early.exits(1), "declares the table `blocked`, which is missing");
    assert_eq!(server.put("/v1/tables/blocked", ADMIN_TOKEN, json!(["a"])).await.status, 200);
    eventually("the bundle is active", async || status().await == 200).await;

    let restored = TestDatabase::sqlite();
    let mut backup = lockgate(&["backup", "--data", database.dir().to_str().unwrap()]);
    Output::of(backup.arg(restored.dir().join("lockgate.db")), "").exits(0);
    fs::copy(database.dir().join("evidence.key"), restored.dir().join("evidence.key")).unwrap();
    let server = Server::spawn(&mut Server::without_bundles(&restored));
    let (run, token) = server.run(json!({"bundle": "test"})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1)});
    assert_eq!(
        server.post(&format!("{run}/calls"), &token, call).await.json["reason"]["code"],
        "blocked"
    );
    let delete = |flags: &[&str]| server.cli(&[&["data", "delete", "blocked"], flags].concat());
    assert_mentions(delete(&[]).exits(1), "the active version of `test` declares `blocked`");
    assert_mentions(delete(&["--force"]).exits(0), "`blocked` is deleted");
}
