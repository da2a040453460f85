//! The commands, through the built binary.

use std::{fs, process::Command};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Output, Server, TestDatabase, assert_mentions, lockgate, refund};

const TOOLS: &str = "examples/refunds/tools.json";

fn check(flags: &[&str]) -> Command {
    let mut command = lockgate(&["check", "--bundle", "examples/refunds", "--tools", TOOLS]);
    command.args(flags);
    command
}

fn column(output: &Output, field: &str) -> String {
    let values: Vec<_> =
        output.json_lines().iter().map(|line| line[field].to_string().replace('"', "")).collect();
    values.join(" ")
}

#[test]
fn the_demo_needs_nothing_and_leaves_nothing() {
    let empty = TempDir::new().unwrap();
    let output = Output::of(
        lockgate(&["demo"]).current_dir(&empty).env_clear().env("HOME", empty.path()),
        "",
    );
    assert_eq!((output.code, output.stderr.as_str()), (0, ""));
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);

    assert_mentions(&output.stdout, "replay: 6 of 6 decisions");
    let verdicts: Vec<_> = output
        .stdout
        .lines()
        .filter_map(|line| Some(line.split_once("):")?.0.get(38..)?.replace('(', "")))
        .collect();
    let expected = "allow policy, deny budget, deny capability, deny schema, deny trust_tier, \
        require_approval policy, allow approval, require_approval policy, allow policy";
    assert_eq!(verdicts.join(", "), expected);
    let hashes: Vec<_> = output.stdout.lines().filter(|line| line.contains("sha256:")).collect();
    assert!(hashes[0] == hashes[2] && hashes[0] != hashes[1], "{hashes:?}");
}

#[test]
fn check_decides_the_example_in_each_mode_and_keeps_nothing() {
    let home = TempDir::new().unwrap();
    for (flags, sources) in [
        (&[][..], "policy policy schema policy policy capability"),
        (&["--autonomous"], "policy policy schema autonomy policy capability"),
        (&["--tier", "read_only"], "policy trust_tier schema trust_tier trust_tier capability"),
    ] {
        let mut command = check(&[flags, &["--json", "examples/refunds/calls.jsonl"]].concat());
        let output = Output::of(command.env_clear().env("HOME", home.path()), "");
        assert_eq!((output.code, column(&output, "source").as_str()), (0, sources));
        assert_eq!(column(&output, "seq"), "3 5 7 3 5 7");
    }
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn check_caches_the_compiled_code_of_the_coding_bundle() {
    let home = TempDir::new().unwrap();
    let mut command =
        lockgate(&["check", "--bundle=builtin:coding", "--tools=builtin:coding", "-"]);
    let output = Output::of(command.env_clear().env("HOME", home.path()), "");
    assert_eq!((output.code, output.stderr.as_str()), (0, ""));
    let cached = fs::read_dir(home.path().join(".cache/lockgate/compiled/code")).unwrap();
    assert_ne!(cached.count(), 0);
}

#[test]
fn check_takes_files_as_windows_saves_them() {
    check_takes_files_encoded_by(|text| text.into());
    check_takes_files_encoded_by(|text| text.encode_utf16().flat_map(u16::to_le_bytes).collect());
}

fn check_takes_files_encoded_by(encode: fn(&str) -> Vec<u8>) {
    let dir = TempDir::new().unwrap();
    let resave = |name: &str, text: &str| {
        let (path, text) =
            (dir.path().join(name), format!("\u{feff}\n{text}\n \n").replace('\n', "\r\n"));
        // A policy gets its settings byte for byte, and reads only UTF-8.
        fs::write(&path, if name == "limits.json" { text.into() } else { encode(&text) }).unwrap();
        path
    };
    resave("bundle.toml", include_str!("../../../examples/refunds/bundle.toml"));
    resave("limits.json", include_str!("../../../examples/refunds/limits.json"));
    fs::write(
        dir.path().join("refunds.wasm"),
        include_bytes!("../../../examples/refunds/refunds.wasm"),
    )
    .unwrap();
    let tools = resave("tools.json", include_str!("../../../examples/refunds/tools.json"));
    let calls = resave("calls.jsonl", include_str!("../../../examples/refunds/calls.jsonl"));
    let output = Output::of(
        lockgate(&["check", "--json", "--bundle"])
            .arg(dir.path())
            .arg("--tools")
            .args([tools, calls]),
        "",
    );
    assert_eq!((output.code, output.stderr.as_str()), (0, ""));
    assert_eq!(column(&output, "verdict"), "allow allow deny require_approval deny deny");
}

#[test]
fn check_names_each_bad_line_and_decides_the_rest() {
    let good = |id: &str, amount| {
        json!({"tool_call_id": id, "tool": "refund", "arguments": refund("a", amount)}).to_string()
    };
    let long = json!({"tool": "refund", "arguments": {"a": "x".repeat(5 << 20)}}).to_string();
    let (first, conflict, last) = (good("a", 1), good("a", 2), good("b", 1));
    let lines: [&[u8]; 10] = [
        first.as_bytes(),
        b"{\"tool\": ",
        b"{\"arguments\": {}}",
        b"{\"tool\": \"\xff\"}",
        b"{\"tool\": \"t\", \"arguments\": {\"a\": 1, \"a\": 2}}",
        b"{\"tool\": \"t\", \"tool\": \"u\"}",
        long.as_bytes(),
        conflict.as_bytes(),
        b"{\"tool\": \"refund\", \"args\": {}}",
        last.as_bytes(),
    ];
    let output = Output::of(&mut check(&["--json", "-"]), lines.join(&b'\n'));
    assert_eq!((output.code, column(&output, "line").as_str()), (2, "1 9 10"));
    for expected in [
        ":2: EOF",
        ":3: tool: is missing",
        ":4: not UTF-8",
        ":5: arguments: a duplicate key",
        ":6: duplicate key",
        ":7: the line is past the size limit of 4194304",
        ":8: tool_call_id `a` already names",
        ":9: the field `args` is ignored",
    ] {
        assert_mentions(&output.stderr, &format!("standard input{expected}"));
    }
}

#[test]
fn unreadable_inputs_exit_2_and_name_the_file() {
    let dir = TempDir::new().unwrap();
    let file = |name: &str, text: &str| {
        fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).display().to_string()
    };
    for (bundle, tools, rest, expected) in [
        ("nowhere", TOOLS, &["-"][..], "nowhere: cannot open the bundle's directory"),
        ("examples", TOOLS, &["-"], "bundle.toml: "),
        ("examples/refunds", TOOLS, &["gone.jsonl"], "gone.jsonl: "),
        ("examples/refunds", &file("cut.json", "{\"tools\": [\n{]"), &["-"], "cut.json:2: "),
        (
            "examples/refunds",
            &file("bad.json", r#"{"tools": [{"name": 1}]}"#),
            &["-"],
            "bad.json: tools[0].name",
        ),
        (
            "examples/refunds",
            TOOLS,
            &["--config", &file("c.toml", "[limits]\ntool = 1"), "-"],
            "c.toml:2: unknown field",
        ),
        (
            "examples/refunds",
            TOOLS,
            &["--config", &file("d.toml", "limits.tools = 1"), "-"],
            "past the limit of 1",
        ),
    ] {
        let output =
            Output::of(lockgate(&["check", "--bundle", bundle, "--tools", tools]).args(rest), "");
        assert_eq!(output.code, 2, "{output:?}");
        assert_mentions(output.stderr, expected);
    }
    let overridden = Output::of(check(&["-"]).env("LOCKGATE_LIMITS_GUEST_MODULE_BYTES", "10"), "");
    assert_mentions(overridden.stderr, "size limit of 10 bytes");
}

#[tokio::test]
async fn an_approver_lists_shows_and_decides_cards_and_sees_all_that_is_in_them() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    assert_eq!(server.cli(&["approvals", "list"]).stdout, "no pending cards\n");
    let (path, token) = server.run(json!({})).await;
    let ask = async |id: &str, customer: &str| {
        let call =
            json!({"tool_call_id": id, "tool": "refund", "arguments": refund(customer, 300)});
        server.post(&format!("{path}/calls"), &token, call).await
    };
    let sly = format!("\x1b[2J\n\u{202e}{}end", "x".repeat(20_000));
    let (first, second) =
        (ask("1", &sly).await.string("approval_id"), ask("2", "b").await.string("approval_id"));

    let (listed, shown) =
        (server.cli(&["approvals", "list"]), server.cli(&["approvals", "show", &first]));
    assert_eq!(listed.stdout.lines().count(), 2);
    assert_mentions(
        &shown.stdout,
        &format!(r#""customer": "\u001b[2J\n\u202e{}end""#, "x".repeat(20_000)),
    );
    assert!(!(listed.stdout + &shown.stdout).contains(['\x1b', '\u{202e}']));
    assert_eq!(
        server.cli(&["approvals", "show", &first, "--json"]).json_lines()[0]["arguments"]["customer"],
        sly
    );

    assert_mentions(server.cli(&["approvals", "approve", &first]).stdout, "the call: allow");
    let again = server.cli(&["approvals", "deny", &first]);
    assert_eq!((again.code, again.stderr.as_str()), (1, "error: this card is already approved\n"));
    assert_eq!(server.cli(&["approvals", "deny", &second, "--message", "ask a lead"]).code, 0);
    assert_eq!(ask("2", "b").await.json["reason"]["message"], "ask a lead");
}
