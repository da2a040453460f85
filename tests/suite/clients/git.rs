use std::{path::PathBuf, process::Command};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{ADMIN_TOKEN, Output, Server, TestDatabase, assert_mentions, serve};

const SECRET: &str = "planted-git-token";

pub fn git(dir: &std::path::Path, args: &[&str]) -> Output {
    let mut command = Command::new("git");
    command
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .env("GIT_TERMINAL_PROMPT", "0");
    Output::of(
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args),
        "",
    )
}

/// Git's own server, which takes pushes, behind a password.
async fn forge(
    State(root): State<PathBuf>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    if header("authorization")
        != format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{SECRET}")))
    {
        return (StatusCode::UNAUTHORIZED, header("authorization").to_owned()).into_response();
    }
    let mut command = tokio::process::Command::new("git");
    command.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "test"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = command
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(&body).await.unwrap();
    let output = child.wait_with_output().await.unwrap().stdout;
    let (head, body) =
        output.split_at(output.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
    let content_type =
        str::from_utf8(head).unwrap().lines().find_map(|line| line.strip_prefix("Content-Type: "));
    ([("content-type", content_type.unwrap().to_owned())], body.to_vec()).into_response()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn real_git_clones_and_fetches_with_a_run_token_and_cannot_push() {
    let database = TestDatabase::new().await;
    let (root, origin) = (database.dir(), database.dir().join("origin"));
    git(root, &["init", "origin"]).exits(0);
    let noise: Vec<u8> = std::iter::repeat_with(rand::random).take(3 << 20).collect();
    std::fs::write(origin.join("noise"), &noise).unwrap();
    git(&origin, &["add", "."]).exits(0);
    git(&origin, &["commit", "-m", "first"]).exits(0);
    // So many that git compresses its request.
    for number in 0..40 {
        git(&origin, &["commit", "--allow-empty", "-m", "more"]).exits(0);
        git(&origin, &["branch", &format!("b{number}")]).exits(0);
    }
    let url = serve(Router::new().fallback(forge).with_state(root.to_owned())).await;

    let server = Server::with_loopback(&database);
    let connection = json!({"kind": "git", "url": format!("{url}/origin"), "auth": {"type": "static", "credential": SECRET}});
    server.put("/v1/connections/code", ADMIN_TOKEN, connection).await;
    let (bound, unbound) =
        (server.run(json!({"connections": ["code"]})).await, server.run(json!({})).await);
    let remote = |(run, token): &(String, String)| {
        format!("{}{run}/git/code.git", server.url.replace("://", &format!("://run:{token}@")))
    };
    for version in ["0", "2"] {
        git(
            root,
            &["-c", &format!("protocol.version={version}"), "clone", &remote(&bound), version],
        )
        .exits(0);
        assert_eq!(std::fs::read(root.join(version).join("noise")).unwrap(), noise);
    }
    let clone = root.join("2");
    git(&origin, &["commit", "--allow-empty", "-m", "later"]).exits(0);
    git(&clone, &["pull"]).exits(0);
    assert_mentions(git(&clone, &["log", "-1"]).stdout, "later");
    git(&origin, &["branch", SECRET]).exits(0);
    assert_mentions(git(&clone, &["ls-remote"]).exits(0), &"*".repeat(SECRET.len()));

    assert_mentions(
        git(&clone, &["push", "origin", "HEAD:refs/heads/mine"]).exits(128),
        "pushing is refused",
    );
    assert_eq!(
        server
            .post(&format!("{}/git/code/git-receive-pack", bound.0), &bound.1, "0000")
            .await
            .status,
        403
    );
    assert_mentions(
        git(root, &["clone", &remote(&unbound), "other"]).exits(128),
        "no such repository in this run",
    );
    assert_mentions(
        server.get(&format!("{}/events", bound.0), &bound.1).await.text,
        "git.requested",
    );
    server.post(&format!("{}/end", bound.0), ADMIN_TOKEN, "").await;
    assert_mentions(git(&clone, &["fetch"]).exits(128), "the run has ended");
}
