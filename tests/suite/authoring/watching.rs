//! `serve --bundle DIR`.

use std::{fs, io::Write, time::Duration};

use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, BundleDir, Output, Server, TestDatabase, assert_mentions, eventually, refund,
};

/// Several times what a change needs to be noticed. Only a wrong build can fail for it.
const LONG_ENOUGH: Duration = Duration::from_millis(1500);

fn watch(database: &TestDatabase, dir: &str) -> Server {
    Server::spawn(Server::without_bundles(database).args(["--bundle", dir]))
}

async fn becomes(server: &Server, digest: &str) {
    eventually(digest, async || server.active("refunds").await == digest).await;
}

async fn reports(server: &Server, dir: &BundleDir, state: &str, detail: &str) {
    let is_it = |watcher: &Value| {
        watcher["source"] == dir.arg()
            && watcher["state"] == state
            && watcher["detail"].as_str().unwrap_or("").contains(detail)
    };
    eventually(detail, async || {
        server.get("/v1/bundles", ADMIN_TOKEN).await.json["watchers"]
            .as_array()
            .unwrap()
            .iter()
            .any(is_it)
    })
    .await;
}

#[tokio::test]
async fn edits_go_live_and_a_failed_load_changes_nothing() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let server = watch(&database, dir.arg());
    let (path, token) = server.run(json!({})).await;
    becomes(&server, &dir.set_limit(20)).await;

    // As an editor saves: the old file is moved away, and a new one moved in.
    fs::rename(dir.path.join("limits.json"), dir.path.join("limits.json~")).unwrap();
    dir.write("limits.json.tmp", &BundleDir::limits(30));
    fs::rename(dir.path.join("limits.json.tmp"), dir.path.join("limits.json")).unwrap();
    let good = dir.digest();
    becomes(&server, &good).await;

    for (text, problem) in
        [("{\"daily_li", "refused its settings"), (&BundleDir::limits(5), "the case `small` fails")]
    {
        dir.write("limits.json", text);
        reports(&server, &dir, "failing", problem).await;
        server.logged(problem).await;
        assert_eq!(server.active("refunds").await, good);
    }
    let metric = async |name: &str, value: u8| {
        assert_mentions(
            server.get("/metrics", ADMIN_TOKEN).await.text,
            &format!("lockgate_{name}{{source=\"{}\"}} {value}\n", dir.arg()),
        );
    };
    metric("bundle_load_failures_total", 2).await;
    metric("bundle_source_failing", 1).await;
    assert_mentions(server.cli(&["bundle", "list"]).exits(0), "failing: ");

    fs::rename(&dir.path, dir.beside("away")).unwrap();
    reports(&server, &dir, "failing", "cannot open the bundle's directory").await;
    let replacement = BundleDir::new(40);
    fs::rename(&replacement.path, &dir.path).unwrap();
    becomes(&server, &dir.digest()).await;
    reports(&server, &dir, "writing", "").await;
    metric("bundle_source_failing", 0).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 100)});
    assert_eq!(
        server.post(&format!("{path}/calls"), &token, call).await.string("verdict"),
        "allow"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn half_a_file_is_not_loaded_even_if_it_is_valid() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let (server, before) = (watch(&database, dir.arg()), dir.digest());
    let mut file = fs::File::create(dir.path.join("limits.json")).unwrap();
    file.write_all(BundleDir::limits(20).as_bytes()).unwrap();
    tokio::time::sleep(LONG_ENOUGH).await;
    assert_eq!(server.active("refunds").await, before);
    file.write_all(b"\n").unwrap();
    drop(file);
    becomes(&server, &dir.digest()).await;

    // In a directory that is new, and so was not being watched when the file was opened.
    let (before, next) = (dir.digest(), BundleDir::new(30));
    let mut file = fs::File::options().append(true).open(next.path.join("limits.json")).unwrap();
    fs::rename(&dir.path, dir.beside("old")).unwrap();
    fs::rename(&next.path, &dir.path).unwrap();
    tokio::time::sleep(LONG_ENOUGH).await;
    assert_eq!(server.active("refunds").await, before);
    file.write_all(b"\n").unwrap();
    drop(file);
    becomes(&server, &dir.digest()).await;

    // Saved under another name, and renamed before it is complete.
    let before = dir.digest();
    let mut file = fs::File::create(dir.path.join("limits.json.tmp")).unwrap();
    file.write_all(BundleDir::limits(40).as_bytes()).unwrap();
    fs::rename(dir.path.join("limits.json.tmp"), dir.path.join("limits.json")).unwrap();
    tokio::time::sleep(LONG_ENOUGH).await;
    assert_eq!(server.active("refunds").await, before);
    file.write_all(b"\n").unwrap();
    drop(file);
    becomes(&server, &dir.digest()).await;
    assert_eq!(database.count("bundles").await, 4);
}

#[tokio::test]
async fn a_config_maps_link_swap_is_followed() {
    use std::os::unix::fs::symlink;
    let (database, mount) = (TestDatabase::new().await, tempfile::TempDir::new().unwrap());
    let at = |name: &str| mount.path().join(name);
    let swap = |limit: u64| {
        let (version, name) = (BundleDir::new(limit), format!("..2026_{limit}"));
        let digest = version.digest();
        fs::rename(&version.path, at(&name)).unwrap();
        symlink(&name, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        digest
    };
    let first = swap(100);
    for file in ["bundle.toml", "refunds.wasm", "limits.json"] {
        symlink(format!("..data/{file}"), at(file)).unwrap();
    }
    let server = watch(&database, mount.path().to_str().unwrap());
    assert_eq!(server.active("refunds").await, first);
    let second = swap(200);
    fs::remove_dir_all(at("..2026_100")).unwrap();
    becomes(&server, &second).await;
}

#[tokio::test]
async fn a_bad_bundle_is_an_error_only_with_no_good_one_to_stay_on() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(5));
    assert_mentions(
        Output::of(Server::without_bundles(&database).args(["--bundle", dir.arg()]), "").exits(2),
        "the case `small` fails",
    );
    let good = dir.set_limit(50);
    drop(watch(&database, dir.arg()));
    fs::remove_dir_all(&dir.path).unwrap();
    let server = watch(&database, dir.arg());
    assert_eq!(server.active("refunds").await, good);
    reports(&server, &dir, "failing", "cannot open").await;

    // A lone server takes the name from one that crashed.
    drop(server);
    let elsewhere = BundleDir::new(60);
    assert_eq!(watch(&database, elsewhere.arg()).active("refunds").await, elsewhere.digest());
}

#[tokio::test]
async fn replicas_with_different_files_cannot_move_a_name_back_and_forth_or_undo_a_rollback() {
    let (database, ahead, behind) =
        (TestDatabase::new().await, BundleDir::new(100), BundleDir::new(100));
    let (mut writer, other) = (watch(&database, ahead.arg()), watch(&database, behind.arg()));
    let (first, second) = (ahead.digest(), ahead.set_limit(200));
    becomes(&other, &second).await;
    reports(&other, &behind, "standby", "is written by the watcher of").await;
    assert_mentions(other.cli(&["bundle", "activate", &first]).exits(1), "--take-over");

    writer.terminate().await;
    reports(&other, &behind, "standby", "a version that `refunds` has left").await;
    let mut writer = watch(&database, ahead.arg());
    assert_mentions(
        other.cli(&["bundle", "rollback", "refunds"]).exits(0),
        "Taken from the watcher",
    );
    writer.terminate().await;
    let mut writer = watch(&database, ahead.arg());
    ahead.set_limit(300);
    reports(&other, &ahead, "standby", "written by the API").await;
    tokio::time::sleep(LONG_ENOUGH).await;
    assert_eq!((writer.active("refunds").await, database.count("bundle_moves").await), (first, 3));

    writer.terminate().await;
    other.cli(&["bundle", "release", "refunds"]).exits(0);
    becomes(&other, &behind.set_limit(400)).await;

    // When the writer is gone, a replica with new files takes its place.
    let (successor, mut other) = (watch(&database, ahead.arg()), other);
    reports(&successor, &ahead, "standby", "is written by the watcher of").await;
    other.terminate().await;
    becomes(&successor, &ahead.digest()).await;
}
