//! A server that `lockgate mcp` wraps ends with it, whatever launched that server.

#![cfg(target_os = "linux")]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::Stdio,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::support::{ADMIN_TOKEN, Server, TestDatabase, assert_mentions, lockgate};

/// It has no tools, notes its id in the file `$1`, and outstays both its input and `SIGTERM`.
const STUBBORN_SERVER: &str = r#"
trap '' TERM
echo $$ > "$1"
while read -r line; do
  id=${line#*\"id\":}
  case $line in
    *server/discover*) reply='"error":{"code":-32601,"message":"no"}' ;;
    *\"initialize\"*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply='"result":{"tools":[]}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},$reply}"
done
exec sleep 60
"#;

/// Each stays as the server's parent and passes on no signal. The second moves it to a new session.
const LAUNCHERS: [&str; 2] = [r#"sh "$0" "$1"; true"#, r#"setsid -w sh "$0" "$1"; true"#];

fn is_running(id: i32) -> bool {
    let state = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    state.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with('Z'))
}

fn outlives(server: &Server, launcher: &str, ending: &str) -> bool {
    let dir = tempfile::tempdir().unwrap();
    let (script, id_file) = (dir.path().join("server.sh"), dir.path().join("id"));
    fs::write(&script, STUBBORN_SERVER).unwrap();
    let mut command = lockgate(&["mcp", "--bundle", "refunds", "--", "sh", "-c", launcher]);
    command.args([&script, &id_file]).env("PATH", "/usr/bin:/bin").process_group(0);
    command.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", ADMIN_TOKEN);
    let mut wrapper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answer) = (wrapper.stdin.take(), String::new());
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}});
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    writeln!(input.as_mut().unwrap(), "{initialize}").unwrap();
    BufReader::new(wrapper.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
    assert_mentions(answer, "serverInfo");
    let wrapped: i32 = fs::read_to_string(id_file).unwrap().trim().parse().unwrap();
    assert!(is_running(wrapped));

    let id = Pid::from_child(&wrapper);
    match ending {
        "end of input" => drop(input.take()),
        "SIGTERM" => kill_process(id, Signal::TERM).unwrap(),
        "SIGHUP" => kill_process(id, Signal::HUP).unwrap(),
        "SIGKILL" => kill_process(id, Signal::KILL).unwrap(),
        _ => kill_process_group(id, Signal::KILL).unwrap(),
    }
    wrapper.wait().unwrap();
    let ended = Instant::now();
    while is_running(wrapped) && ended.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(25));
    }
    is_running(wrapped)
}

#[tokio::test]
async fn a_server_behind_a_launcher_ends_however_lockgate_mcp_does() {
    // Under `nohup` the wrapper would inherit an ignored SIGHUP. A handled one is reset for it.
    let _handled = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    let database = TestDatabase::new().await;
    let server = &Server::start(&database);
    std::thread::scope(|scope| {
        for launcher in LAUNCHERS {
            for ending in ["end of input", "SIGTERM", "SIGHUP", "SIGKILL", "SIGKILL to its group"] {
                scope.spawn(move || {
                    assert!(!outlives(server, launcher, ending), "{launcher}, after {ending}");
                });
            }
        }
    });
}
