use std::{fs, path::Path, process::Command, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{git::git, program};
use crate::support::{
    ADMIN_TOKEN, JsonLines, Output, Server, TestDatabase, assert_mentions, eventually, lockgate,
    repository, serve,
};

/// Each client speaks one revision on stdio and the other on HTTP.
const CLIENTS: [(&str, [&str; 2]); 2] =
    [("client.mjs", ["legacy", "2026-07-28"]), ("client.py", ["2026-07-28", "legacy"])];
const RULES: &str = "default: deny
rules:
  - {name: secret, verdict: deny, paths: {secret: true}}
  - {name: reads, verdict: allow, tool: [read_text_file, echo, git_status, grow, fs__read_text_file, git__git_status]}
  - {name: writes, verdict: ask, tool: [write_file, get-annotated-message, git_create_branch]}";
/// The tool's `outputSchema` says that `temperature` is a number.
const RESULT_RULES: &str = "default: allow
results:
  - {name: heat, verdict: redact, tool: get-structured-content, fields: [temperature]}
  - {name: sealed, verdict: withhold, reason: not there, tool: get-structured-content, arguments: {location: Chicago}}";

struct Case {
    command: Vec<String>,
    /// Each is a call, and what its result says.
    allowed: (Value, &'static str),
    denied: (Value, &'static str),
    asks: (Value, &'static str),
}

/// A home, a workspace that is a repository, and a bundle.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        let others = "echo git_status grow fs__read_text_file git__git_status write_file \
                      get-annotated-message git_create_branch";
        let read =
            json!({"name": "read_text_file", "declaration": {"touches": {"reads": ["path"]}}});
        let tools = others.split(' ').map(|name| json!({"name": name})).chain([read]);
        let declared = json!({"tools": tools.collect::<Vec<_>>()});
        for (file, text) in [
            (
                "bundle/bundle.toml",
                "name = 'real'\n[[policy]]\nname = 'rules'\nmodule = 'builtin:rules'\nsettings = 'rules.yaml'",
            ),
            ("bundle/rules.yaml", RULES),
            ("bundle/tools.json", &declared.to_string()),
            ("work/note", "a note"),
            ("work/.env", "KEY=1"),
        ] {
            fs::create_dir_all(Path::new(&site.path(file)).parent().unwrap()).unwrap();
            fs::write(site.path(file), text).unwrap();
        }
        git(site.path("work").as_ref(), &["init"]).exits(0);
        git(site.path("work").as_ref(), &["commit", "--allow-empty", "-m", "first"]).exits(0);
        site
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn cases(&self) -> [Case; 3] {
        let (work, call) = (
            self.path("work"),
            |name: &str, arguments: Value| json!({"name": name, "arguments": arguments}),
        );
        [
            Case {
                command: vec!["mcp-server-filesystem".into(), work.clone()],
                allowed: (
                    call("read_text_file", json!({"path": self.path("work/note")})),
                    "a note",
                ),
                denied: (
                    call("read_text_file", json!({"path": self.path("work/.env")})),
                    "[policy: secret]",
                ),
                asks: (
                    call("write_file", json!({"path": self.path("work/new"), "content": "x"})),
                    "Successfully wrote",
                ),
            },
            Case {
                command: vec!["mcp-server-everything".into()],
                allowed: (call("echo", json!({"message": "hi"})), "Echo: hi"),
                denied: (call("get-env", json!({})), "[policy: "),
                asks: (
                    call("get-annotated-message", json!({"messageType": "success"})),
                    r#""priority":0.7"#,
                ),
            },
            Case {
                command: vec!["mcp-server-git".into()],
                allowed: (call("git_status", json!({"repo_path": work})), "On branch"),
                denied: (
                    call("git_status", json!({"repo_path": 7})),
                    "[schema: invalid_arguments]",
                ),
                asks: (
                    call("git_create_branch", json!({"repo_path": work, "branch_name": "new"})),
                    "Created branch",
                ),
            },
        ]
    }

    /// The client, told to start `lockgate mcp`, which starts its own private server.
    fn client_on_stdio(&self, (client, modes): (&str, [&str; 2]), arguments: &[&str]) -> JsonLines {
        let mut command = program(client);
        command
            .args([
                modes[0],
                env!("CARGO_BIN_EXE_lockgate"),
                "mcp",
                "--bundle",
                &self.path("bundle"),
            ])
            .args(arguments);
        command
            .current_dir(self.path("work"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env("LOCKGATE_BROKER_TOOLS_AGE_SECONDS", "3600");
        JsonLines::start(command)
    }

    fn private_cli(&self, args: &[&str]) -> Output {
        Output::of(lockgate(args).env("XDG_STATE_HOME", self.path("state")), "")
    }

    fn server(&self, database: &TestDatabase, tools_age: &str) -> Server {
        let mut command = Server::without_bundles(database);
        command
            .args(["--bundle", &self.path("bundle")])
            .env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true");
        Server::spawn(command.env("LOCKGATE_BROKER_TOOLS_AGE_SECONDS", tools_age))
    }
}

/// The client, at the endpoint of a new run that is bound to `url`.
async fn client_on_http(
    server: &Server,
    (client, modes): (&str, [&str; 2]),
    url: &str,
    declarations: Value,
) -> JsonLines {
    let name = format!("c{}", rand::random::<u32>());
    let put = server
        .put(
            &format!("/v1/connections/{name}"),
            ADMIN_TOKEN,
            json!({"url": url, "prefix": "", "declarations": declarations}),
        )
        .await;
    assert_eq!(put.status, 200, "{}", put.text);
    let (run, token) = server
        .run(json!({"bundle": "real", "tools": null, "connections": [name], "workspace": "/"}))
        .await;
    let mut command = program(client);
    command.args([modes[1], &format!("{}{run}/mcp", server.url), &token]);
    JsonLines::start(command)
}

async fn says(client: &mut JsonLines, (call, expected): &(Value, &str), is_error: bool) {
    let result = client.ask(call).await;
    assert_mentions(&result, expected);
    assert_eq!(result["isError"] == true, is_error, "{result}");
}

/// An allow, a denial, a card approved, and a change of tools.
async fn drive(
    mut client: JsonLines,
    case: &Case,
    cli: impl Fn(&[&str]) -> Output,
    change_tools: impl AsyncFnOnce(),
) {
    let frozen = client.ask(json!({})).await;
    assert!(frozen.as_array().unwrap().contains(&case.allowed.0["name"]), "{frozen}");
    says(&mut client, &case.allowed, false).await;
    says(&mut client, &case.denied, true).await;

    client.send(&case.asks.0).await;
    let progress = client.receive().await;
    let card = progress["progress"].as_str().unwrap().rsplit(' ').next().unwrap();
    cli(&["approvals", "approve", card]).exits(0);
    let mut result = client.receive().await;
    while result["progress"].is_string() {
        result = client.receive().await;
    }
    assert_mentions(result, case.asks.1);

    change_tools().await;
    assert_drifts(&mut client, &case.allowed.0, "withdrew `").await;
    assert_eq!(client.ask(json!({})).await, frozen);
    assert!(client.finish().await);
}

async fn assert_drifts(client: &mut JsonLines, call: &Value, change: &str) {
    let mut result = String::new();
    eventually("the drift", async || {
        result = client.ask(call).await.to_string();
        assert!(!result.contains("ambiguous"), "{result}");
        result.contains("[capability: tools_changed]")
    })
    .await;
    assert_mentions(result, change);
}

fn start(command: &[String]) -> JsonLines {
    let mut process = Command::new(&command[0]);
    process.args(&command[1..]);
    JsonLines::start(process)
}

/// Puts a stdio server on HTTP, one message at a time.
async fn bridge(
    State(server): State<Arc<Mutex<JsonLines>>>,
    Json(message): Json<Value>,
) -> Response {
    let mut server = server.lock().await;
    server.send(&message).await;
    if message["id"].is_null() {
        return StatusCode::ACCEPTED.into_response();
    }
    loop {
        let answer = server.receive().await;
        if answer["id"] == message["id"] && answer["method"].is_null() {
            return Json(answer).into_response();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn the_official_clients_drive_real_servers_over_stdio() {
    for (client, index) in
        CLIENTS.into_iter().flat_map(|client| (0..3).map(move |index| (client, index)))
    {
        let site = Site::new();
        let cases = site.cases();
        fs::write(site.path("installed"), cases[index].command.join(" ")).unwrap();
        let launcher =
            format!("echo $$ >{}; exec $(cat {})", site.path("pid"), site.path("installed"));
        // Another server is installed in its place, and it exits.
        let replace = async || {
            fs::write(site.path("installed"), cases[(index + 1) % 3].command.join(" ")).unwrap();
            let pid = fs::read_to_string(site.path("pid")).unwrap();
            assert!(
                Command::new("sh").args(["-c", &format!("kill {pid}")]).status().unwrap().success()
            );
            // A call that it took with it would be ambiguous for good. Its pipes stay open until
            // its last thread has gone, which may be well after the first is a zombie.
            let has_exited = async || {
                let threads = Command::new("ps").args(["-Lo", "stat=", "-p", pid.trim()]).output();
                let states = String::from_utf8(threads.unwrap().stdout).unwrap();
                states.lines().count() <= 1 && states.lines().all(|state| state.starts_with('Z'))
            };
            eventually("its exit", has_exited).await;
        };
        let client = site.client_on_stdio(client, &["--", "sh", "-c", &launcher]);
        drive(client, &cases[index], |args| site.private_cli(args), replace).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn the_official_clients_drive_real_servers_over_http() {
    let database = TestDatabase::new().await;
    let first = Site::new();
    let server = first.server(&database, "1");
    for (client, index) in
        CLIENTS.into_iter().flat_map(|client| (0..3).map(move |index| (client, index)))
    {
        let site = Site::new();
        let cases = site.cases();
        let behind = Arc::new(Mutex::new(start(&cases[index].command)));
        let url =
            serve(Router::new().route("/", post(bridge)).with_state(Arc::clone(&behind))).await;
        let declarations = if index == 0 {
            json!({"read_text_file": {"touches": {"reads": ["path"]}}})
        } else {
            json!({})
        };
        let client = client_on_http(&server, client, &url, declarations).await;
        let replace = async || *behind.lock().await = start(&cases[(index + 1) % 3].command);
        drive(client, &cases[index], |args| server.cli(args), replace).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn servers_with_http_of_their_own_work_and_an_announced_change_is_caught() {
    let (site, database) = (Site::new(), TestDatabase::new().await);
    let server = site.server(&database, "3600");
    let listening = async |mut command: Command| {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        command.env("PORT", address.port().to_string());
        let process = JsonLines::start(command);
        eventually("the server", async || std::net::TcpStream::connect(address).is_ok()).await;
        (process, format!("http://{address}/mcp"))
    };
    let mut everything = Command::new("mcp-server-everything");
    everything.arg("streamableHttp");
    let (_process, url) = listening(everything).await;
    says(
        &mut client_on_http(&server, CLIENTS[0], &url, json!({})).await,
        &site.cases()[1].allowed,
        false,
    )
    .await;

    let (_process, url) = listening(program("growing.py")).await;
    let growing = repository().join("tests/clients/growing.py");
    let on_stdio = site.client_on_stdio(CLIENTS[0], &["--", "python3", growing.to_str().unwrap()]);
    for mut client in [client_on_http(&server, CLIENTS[1], &url, json!({})).await, on_stdio] {
        let grow = (json!({"name": "grow", "arguments": {}}), "2026-07-28");
        says(&mut client, &grow, false).await;
        assert_drifts(&mut client, &grow.0, "added `grown`").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn a_call_goes_through_after_the_typescript_sdks_server_has_restarted() {
    let (site, database) = (Site::new(), TestDatabase::new().await);
    let server = site.server(&database, "3600");
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let is_listening = || std::net::TcpStream::connect(address).is_ok();
    let mut client = None;
    for _ in 0..3 {
        let mut everything = Command::new("mcp-server-everything");
        everything.arg("streamableHttp").env("PORT", address.port().to_string());
        let process = JsonLines::start(everything);
        eventually("the server", async || is_listening()).await;
        if client.is_none() {
            let url = format!("http://{address}/mcp");
            client = Some(client_on_http(&server, CLIENTS[0], &url, json!({})).await);
        }
        says(client.as_mut().unwrap(), &site.cases()[1].allowed, false).await;
        drop(process);
        eventually("its end", async || !is_listening()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn a_config_file_wraps_several_servers_and_a_run_starts_its_capability_bundles() {
    let (site, database) = (Site::new(), TestDatabase::new().await);
    let [files, _, repository] = site.cases();
    let prefixed = |prefix: &str, (call, expected): &(Value, &'static str)| {
        (
            json!({"name": format!("{prefix}{}", call["name"].as_str().unwrap()), "arguments": call["arguments"]}),
            *expected,
        )
    };
    let config = "mcpServers:\n  git: {command: mcp-server-git}\n  fs:\n    command: mcp-server-filesystem\n    args: [.]\n    cwd: work\n    \
         declarations: {read_text_file: {touches: {reads: [path]}}}";
    fs::write(site.path("mcp.yaml"), config).unwrap();
    std::os::unix::fs::symlink(".env", site.path("work/link")).unwrap();
    let mut client = site.client_on_stdio(CLIENTS[1], &["--servers", &site.path("mcp.yaml")]);
    says(&mut client, &prefixed("git__", &repository.allowed), false).await;
    says(&mut client, &prefixed("fs__", &files.allowed), false).await;
    says(
        &mut client,
        &(json!({"name": "fs__read_text_file", "arguments": {"path": "link"}}), "[policy: secret]"),
        true,
    )
    .await;

    let server = site.server(&database, "30");
    let as_user = |mut command: Command, token: &str| {
        command
            .env("LOCKGATE_URL", &server.url)
            .env("LOCKGATE_TOKEN", token)
            .env("PATH", std::env::var("PATH").unwrap());
        command
    };
    Output::of(
        &mut as_user(
            lockgate(&["capabilities", "register", "git", "--", "mcp-server-git"]),
            ADMIN_TOKEN,
        ),
        "",
    )
    .exits(0);
    let (run, token) =
        server.run(json!({"bundle": "real", "tools": null, "capabilities": ["git:1"]})).await;
    let mut command = as_user(program("client.mjs"), &token);
    command.args([
        "legacy",
        env!("CARGO_BIN_EXE_lockgate"),
        "mcp",
        "--run",
        run.rsplit('/').next().unwrap(),
    ]);
    says(&mut JsonLines::start(command), &prefixed("git__", &repository.allowed), false).await;
    assert_mentions(
        server.get(&format!("{run}/events"), &token).await.text,
        r#""outcome":"succeeded""#,
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/test-clients"]
async fn the_official_clients_accept_a_redacted_and_a_withheld_result() {
    let site = Site::new();
    fs::write(site.path("bundle/rules.yaml"), RESULT_RULES).unwrap();
    fs::remove_file(site.path("bundle/tools.json")).unwrap();
    let weather = |city| json!({"name": "get-structured-content", "arguments": {"location": city}});
    for client in CLIENTS {
        let mut client = site.client_on_stdio(client, &["--", "mcp-server-everything"]);
        // A client checks results against the schemas of the tools that it has listed.
        client.ask(json!({})).await;
        says(&mut client, &(weather("New York"), r#""temperature":"[redacted"#), false).await;
        says(&mut client, &(weather("Chicago"), "not there"), true).await;
        assert!(client.finish().await);
    }
}
