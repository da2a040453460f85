use std::io::{self, Read};

use lockgate_api::{Error, RowQuery};
use lockgate_store::RowKey;
use lockgate_tables::Format;
use serde_json::{Map, Value, json};

use super::{BLOCKED, TABLE, gate_with, name, patch, put, put_file, verdict};
use crate::support::{Fixture, assert_mentions, tools, typed};

/// Enough for several batches.
const ROWS: u64 = 4_500;

fn long_file(prefix: &str) -> String {
    (0..ROWS).fold("id,note\n".into(), |text, n| text + &format!("{prefix}{n},x\n"))
}

async fn rows_of(fixture: &Fixture, keys: &[&str]) -> Value {
    let query = RowQuery { keys: keys.iter().map(ToString::to_string).collect() };
    json!(fixture.gate.tables.rows(&fixture.admin, &name(TABLE), query).await.unwrap().rows)
}

async fn audit_entries(fixture: &Fixture) -> Vec<Value> {
    let log = fixture.gate.runtime.core.store.audit_log(&fixture.admin.tenant, 0, 1000).await;
    let entries = log.unwrap().into_iter().map(|entry| serde_json::from_str(&entry.body).unwrap());
    entries.filter(|entry: &Value| entry["kind"] == "table").collect()
}

#[tokio::test]
async fn each_version_is_on_the_audit_log_and_no_row_is_stored_in_clear() {
    let fixture = Fixture::refunds().await;
    let (gate, csv) = (&fixture.gate, "id;note\nsecret-key;secret-value\nb;2\n");
    let first = put_file(gate, TABLE, csv, Format::Csv, json!({})).await.unwrap().value;
    let change = json!({"set": {"secret-new": 1, "b": 2}, "delete": ["secret-key", "none"]});
    let second = patch(gate, change).await.unwrap();
    assert_eq!(rows_of(&fixture, &["secret-key", "secret-new"]).await, json!({"secret-new": 1}));
    let same = json!([{"note": "2", "id": "b"}, {"note": "secret-value", "id": "secret-key"}]);
    let third = put(gate, same).await;

    let versions = [&first, &second, &third];
    assert_eq!(versions.map(|table| (table.version, table.rows)), [(1, 2), (2, 2), (3, 2)]);
    assert_ne!(second.digest, first.digest);
    assert_eq!(third.digest, first.digest);
    assert!(!fixture.database.holds("secret-").await);
    gate.tables.delete(&fixture.admin, &name(TABLE)).await.unwrap();
    let logged: Vec<_> = audit_entries(&fixture).await.iter().map(|it| it["new"].clone()).collect();
    assert_eq!(logged, [json!(first), json!(second), json!(third), Value::Null]);
}

#[tokio::test]
async fn a_bad_file_or_patch_changes_nothing() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("cut short"))
        }
    }
    let (fixture, run) = gate_with(json!(["a"]), 1, |_| {}).await;
    for (text, expected) in [
        (long_file("k") + "k7,y\nk3,y\n", "line 4502: the key is repeated: it is on line 9 too"),
        (long_file("k") + "short\n", "line 4502: the row has 1 cells"),
        ("id,note\n".into(), "line 1: the file has no rows"),
    ] {
        let refused = put_file(&fixture.gate, TABLE, text, Format::Csv, json!({"key": "id"})).await;
        assert_mentions(refused.unwrap_err(), expected);
    }
    let (cut, table) = (b"id\nb\n".chain(Broken), name(TABLE));
    let refused = fixture.gate.tables.put(
        &fixture.admin,
        &table,
        cut,
        Format::Csv,
        typed(json!({"key": "id"})),
    );
    assert_mentions(refused.await.unwrap_err(), "cut short");

    let many = Map::from_iter((0..=10_000).map(|n| (n.to_string(), json!(1))));
    for (change, expected) in [
        (json!({}), "changes nothing"),
        (json!({"delete": ["a", ""]}), "the key is empty"),
        (json!({"set": {"b ": 1}}), "starts or ends with a space"),
        (json!({"set": {"a": 1}, "delete": ["a"]}), "both set and deleted"),
        (json!({"set": {"b": "v".repeat(64 << 10)}, "delete": ["a"]}), "65536 bytes"),
        (json!({"set": many}), "10000 keys"),
        (json!({"max_age_seconds": 0}), "max_age_seconds: expected 1 to"),
    ] {
        assert_mentions(patch(&fixture.gate, change).await.unwrap_err(), expected);
    }
    assert_eq!(verdict(&run, "a").await, BLOCKED);
    assert_eq!(fixture.database.count("table_rows").await, 1);
    assert_eq!(audit_entries(&fixture).await.len(), 1);
}

#[tokio::test]
async fn a_table_is_keyed_in_another_way_only_on_purpose() {
    use Format::{Csv, Json, JsonLines};
    let (fixture, run) = gate_with(json!(["a"]), 1, |_| {}).await;
    let put = async |text: &str, format, load| {
        let table = put_file(&fixture.gate, TABLE, text, format, load).await;
        table.map(|table| json!([table.value.shape, table.value.key]))
    };
    let refuses = async |text, format, expected| {
        assert_mentions(put(text, format, json!({})).await.unwrap_err(), expected);
        assert_eq!(verdict(&run, "a").await, BLOCKED);
    };
    let (error, renamed) = (r#"{"error": "rate limited"}"#, "name,IBAN\nAnn,a\n");
    refuses(error, Json, "from a list of keys, and the file is one JSON object").await;
    refuses(renamed, Csv, "(--key COLUMN)").await;

    let keyed = put("name,account\nAnn,a\n", Csv, json!({"key": "account"})).await;
    assert_eq!(keyed.unwrap(), json!(["columns", "account"]));
    refuses(renamed, Csv, "column `account`, which the file lacks; the columns are name, IBAN")
        .await;
    refuses(error, JsonLines, "which the file lacks").await;
    refuses(error, Json, "(--any-shape)").await;
    refuses(r#"{"blocked": ["a"]}"#, Json, "(--any-shape)").await;
    refuses(r#"["b"]"#, Json, "the file is a list of keys").await;

    for (text, format, load, expected) in [
        ("[]", Json, json!({"allow_empty": true}), json!(["columns", "account"])),
        (renamed, Csv, json!({"key": "IBAN"}), json!(["columns", "IBAN"])),
        (r#"{"a": 1}"#, Json, json!({"any_shape": true}), json!(["object", null])),
    ] {
        assert_eq!(put(text, format, load).await.unwrap(), expected);
    }
    refuses(r#"{"set": {"b": 1}}"#, Json, "the body of a PATCH request").await;
}

#[tokio::test]
async fn a_table_past_its_max_age_says_so_and_so_does_a_new_run() {
    let (fixture, run) = gate_with(json!(["a"]), 1, |_| {}).await;
    let (tables, admin) = (&fixture.gate.tables, &fixture.admin);
    let is_too_old = async || tables.list(admin).await.unwrap().items[0].value.is_too_old;
    let warnings = async || json!(fixture.run(json!({})).await.created.warnings);
    patch(&fixture.gate, json!({"max_age_seconds": 60})).await.unwrap();
    assert!(!is_too_old().await && run.created.warnings.is_empty());
    fixture.advance_ms(60_001);
    assert!(is_too_old().await);
    assert_mentions(warnings().await, "the table `blocked` is past its max_age");
    tables.delete(admin, &name(TABLE)).await.unwrap();
    assert_mentions(warnings().await, "the table `blocked` is missing");
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_are_decided_on_a_whole_version_while_another_loads() {
    let (fixture, run) = gate_with(json!(["k0", "k4499"]), 1, |_| {}).await;
    let gate = fixture.gate.clone();
    let loading = tokio::spawn(async move {
        put_file(&gate, TABLE, long_file("k"), Format::Csv, json!({"key": "id"}))
            .await
            .unwrap()
            .value
    });
    while !loading.is_finished() {
        assert_eq!([verdict(&run, "k0").await, verdict(&run, "k4499").await], [BLOCKED; 2]);
    }
    assert_eq!(loading.await.unwrap().rows, ROWS);
    assert_eq!(verdict(&run, "k2000").await, BLOCKED);
}

#[tokio::test]
async fn old_versions_and_abandoned_loads_are_pruned() {
    let fixture = Fixture::refunds().await;
    let (tables, store) = (&fixture.gate.tables, &fixture.gate.runtime.core.store);
    put_file(&fixture.gate, TABLE, long_file("old"), Format::Csv, json!({})).await.unwrap();
    put(&fixture.gate, json!(["new"])).await;
    let now_ms = fixture.config.runtime.clock.now_ms();
    let load =
        store.start_generation(&fixture.admin.tenant, &name(TABLE), 9, now_ms).await.unwrap();
    let add = async || store.add_table_rows(load, vec![(RowKey([1; 16]), vec![1])], now_ms).await;
    add().await.unwrap();
    let progress = async || json!(tables.progress(&fixture.admin, &name(TABLE)).await.unwrap());

    tables.prune().await.unwrap();
    assert_eq!(fixture.database.count("table_rows").await, 2);
    assert_eq!(progress().await, json!({"rows_stored": 1, "rows": 9}));
    fixture.advance_ms(600_001);
    tables.prune().await.unwrap();
    assert_mentions(add().await.unwrap_err(), "given up");
    assert_eq!(progress().await, Value::Null);
    assert_eq!(fixture.database.count("table_rows").await, 1);
    assert_eq!(fixture.database.count("table_generations").await, 1);
    assert_eq!(rows_of(&fixture, &["new", "old1"]).await, json!({"new": true}));
}

#[tokio::test]
async fn a_member_can_be_given_named_tables_and_nothing_else() {
    let fixture = Fixture::refunds().await;
    let (tables, runtime) = (&fixture.gate.tables, &fixture.gate.runtime);
    let (own, other) = (&name(TABLE), &name("other"));
    tables.put_rows(&fixture.admin, other, [].into()).await.unwrap();
    let feed = &fixture.member("feed", json!({"roles": [], "tables": [TABLE]})).await;
    let (change, query) = (json!({"set": {"a": 1}}), RowQuery { keys: vec!["a".into()] });
    let is_forbidden = |error: Option<Error>| matches!(error, Some(Error::Forbidden(_)));

    tables.put_rows(feed, own, [].into()).await.unwrap();
    tables.patch(feed, own, typed(change.clone())).await.unwrap();
    assert_eq!(tables.rows(feed, own, query.clone()).await.unwrap().rows.len(), 1);
    assert_eq!(tables.list(feed).await.unwrap().items.len(), 1);
    assert_eq!(audit_entries(&fixture).await.pop().unwrap()["by"], "feed");
    assert!(is_forbidden(tables.put_rows(feed, other, [].into()).await.err()));
    assert!(is_forbidden(tables.patch(feed, other, typed(change.clone())).await.err()));
    assert!(is_forbidden(tables.rows(feed, other, query).await.err()));
    assert!(is_forbidden(tables.delete(feed, own).await.err()));
    assert!(is_forbidden(runtime.bundles.bundles(feed).await.err()));

    // `feed` stands for a request that began before the right was taken back.
    fixture.member("feed", json!({"roles": []})).await;
    assert!(is_forbidden(tables.put_rows(feed, own, [].into()).await.err()));

    fixture.member("app", json!({"roles": ["client"], "tables": [TABLE]})).await;
    let profile = typed(json!({"bundle": "refunds", "tools": tools()}));
    runtime.profiles.put_profile(&fixture.admin, &name("desk"), profile).await.unwrap();
    let bound = typed(json!({"member": "app", "profile": "desk"}));
    let token = runtime.members.create_token(&fixture.admin, bound).await.unwrap().token;
    let bound = runtime.authenticator.authenticate(&token).await.unwrap();
    assert!(is_forbidden(tables.patch(&bound, own, typed(change)).await.err()));
}
