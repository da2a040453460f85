//! `oci://` references, against a real registry that asks for a password.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    BundleDir, Output, Server, TestDatabase, assert_mentions, eventually, lockgate,
};

const LOGIN: &str = "ci:only-for-tests";
/// The same, with the password under bcrypt.
const HTPASSWD: &str = "ci:$2b$04$abcdefghijklmnopqrstuuSOASZ5gFdIXxQU/MI4albXfVKBHc6R2";

struct Registry {
    child: Child,
    dir: TempDir,
    address: String,
}

impl Registry {
    async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let write = |name: &str, text: &str| {
            (fs::write(dir.path().join(name), text).unwrap(), dir.path().join(name)).1
        };
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir.path().join("storage")}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "tests", "path": write("htpasswd", HTPASSWD)}},
        });
        write(
            "config.json",
            &json!({"auths": {&address: {"auth": BASE64_STANDARD.encode(LOGIN)}}}).to_string(),
        );
        let mut command = Command::new("docker-registry");
        command
            .arg("serve")
            .arg(write("registry.yml", &config.to_string()))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let registry = Self { child: command.spawn().unwrap(), dir, address };
        eventually("the registry listens", async || TcpStream::connect(&registry.address).is_ok())
            .await;
        registry
    }

    fn logged_in<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("DOCKER_CONFIG", self.dir.path())
            .env("LOCKGATE_CACHE_DIR", self.dir.path().join("cache"))
    }

    fn bundle(&self, args: &[&str]) -> Output {
        Output::of(self.logged_in(lockgate(&["bundle"]).args(args)), "")
    }

    fn oras(&self, dir: &BundleDir, args: &[&str]) -> String {
        let mut command = Command::new("oras");
        let output = Output::of(
            self.logged_in(command.current_dir(&dir.path).args(args).arg("--plain-http")),
            "",
        );
        assert_eq!(output.code, 0, "{output:?}");
        output.stdout
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[tokio::test]
#[ignore = "needs scripts/test-registry"]
async fn a_bundle_goes_through_a_registry_unchanged_and_oras_reads_it() {
    let (registry, dir) = (Registry::start().await, BundleDir::new(500));
    let plain = format!("{}/team/refunds:v1", registry.address);
    let (tag, [key, packed, pulled]) = (
        format!("oci://{plain}"),
        ["key", "packed.tar", "pulled.tar"].map(|name| dir.beside(name)),
    );
    for args in [
        &["keygen", &key][..],
        &["pack", dir.arg(), "-o", &packed],
        &["sign", &packed, "--key", &key],
    ] {
        registry.bundle(args).exits(0);
    }
    assert_mentions(
        Output::of(lockgate(&["bundle", "push", &packed, &tag]).env("HOME", &dir.path), "")
            .exits(1),
        "docker login",
    );
    let pushed = registry.bundle(&["push", &packed, &tag, "--json"]).json_lines().remove(0);
    for reference in [&tag, pushed["reference"].as_str().unwrap()] {
        registry.bundle(&["pull", reference, "-o", &pulled]).exits(0);
        assert!(fs::read(&pulled).unwrap() == fs::read(&packed).unwrap());
    }
    registry.bundle(&["verify", &tag, "--key", &format!("{key}.pub")]).exits(0);
    assert_mentions(
        registry.bundle(&["pull", &tag.replace("v1", "v2"), "-o", &pulled]).exits(1),
        "manifest unknown",
    );
    assert_mentions(
        registry.bundle(&["pull", "oci://refunds"]).exits(2),
        "expected oci://REGISTRY/",
    );

    let manifest: Value = registry.oras(&dir, &["manifest", "fetch", &plain]).parse().unwrap();
    assert_eq!(
        json!([manifest["artifactType"], manifest["config"]["digest"]]),
        json!(["application/vnd.lockgate.bundle.v1", dir.digest()])
    );
    registry.oras(&dir, &["pull", &plain]);
    assert!(fs::read(dir.path.join("refunds.tar")).unwrap() == fs::read(&packed).unwrap());

    let helper = registry.dir.path().join("docker-credential-tests");
    fs::write(
        &helper,
        "#!/bin/sh\nread -r _; echo '{\"Username\": \"ci\", \"Secret\": \"only-for-tests\"}'\n",
    )
    .unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(registry.dir.path().join("config.json"), r#"{"credsStore": "tests"}"#).unwrap();
    let mut pull = lockgate(&["bundle", "pull", &tag, "-o", &pulled]);
    Output::of(registry.logged_in(&mut pull).env("PATH", registry.dir.path()), "").exits(0);
}

#[tokio::test]
#[ignore = "needs scripts/test-registry"]
async fn a_server_follows_a_tag() {
    let (registry, database, dir) =
        (Registry::start().await, TestDatabase::new().await, BundleDir::new(500));
    let tag = format!("oci://{}/refunds:live", registry.address);
    let mut command = Server::without_bundles(&database);
    registry
        .logged_in(&mut command)
        .args(["--bundle", &tag])
        .env("LOCKGATE_REGISTRY_POLL_SECONDS", "1");
    assert_mentions(Output::of(&mut command, "").exits(1), "manifest unknown");
    let push =
        |limit| (dir.set_limit(limit), registry.bundle(&["push", dir.arg(), &tag]).exits(0)).0;
    let (first, server) = (push(500), Server::spawn(&mut command));
    push(5);
    server.logged("the case `small` fails").await;
    assert_eq!(server.active("refunds").await, first);
    let last = push(600);
    eventually("the tag is followed", async || server.active("refunds").await == last).await;
}

#[tokio::test]
#[ignore = "needs scripts/test-registry"]
async fn a_module_can_be_a_pinned_wasm_artifact() {
    let (mut registry, dir) = (Registry::start().await, BundleDir::new(500));
    let (digest, repository) = (dir.digest(), format!("{}/modules/refunds", registry.address));
    dir.write("wasm.json", r#"{"architecture": "wasm", "os": "wasip2"}"#);
    let publish = |layer: &str| {
        let tag = format!("{repository}:1");
        registry.oras(
            &dir,
            &["push", &tag, "--config", "wasm.json:application/vnd.wasm.config.v0+json", layer],
        );
        format!("{repository}@{}", registry.oras(&dir, &["resolve", &tag]).trim())
    };
    let (other, pinned) =
        (publish("refunds.wasm:text/plain"), publish("refunds.wasm:application/wasm"));
    fs::remove_file(dir.path.join("refunds.wasm")).unwrap();
    let description = fs::read_to_string(dir.path.join("bundle.toml")).unwrap();
    let pack = |registry: &Registry, module: &str| {
        dir.write("bundle.toml", &description.replace("refunds.wasm", &format!("oci://{module}")));
        registry.bundle(&["pack", dir.arg(), "-o", &dir.beside("b.tar")])
    };
    assert_mentions(pack(&registry, &format!("{repository}:1")).exits(2), "must be pinned");
    assert_mentions(pack(&registry, &other).exits(2), "not a Wasm artifact");
    assert_mentions(pack(&registry, &pinned).exits(0), &digest);
    registry.child.kill().unwrap();
    assert_mentions(pack(&registry, &pinned).exits(0), &digest);
}
