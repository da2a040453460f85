//! `builtin:coding` and the read-only tier, through `check`.

use serde_json::{Value, json};

use crate::support::{Output, Server, TestDatabase, assert_mentions, lockgate, merged};

/// Decides the calls with `builtin:coding`, unless `flags` name another bundle.
pub fn check(calls: &[Value], flags: &[&str]) -> Vec<Value> {
    let mut command = lockgate(&["check", "--json", "--workspace=/srv/shop", "--home=/home/dev"]);
    for (flag, default) in [("--bundle", "builtin:coding"), ("--tools", "builtin:coding")] {
        if !flags.contains(&flag) {
            command.args([flag, default]);
        }
    }
    let line = |call: &Value| {
        let mut fields = call.as_object().unwrap().clone();
        fields.retain(|key, _| ["run", "tool", "arguments", "site"].contains(&key.as_str()));
        format!("{}\n", Value::from(fields))
    };
    let output =
        Output::of(command.args(flags).arg("-"), calls.iter().map(line).collect::<String>());
    let complaint = output.stderr.lines().find(|line| !line.starts_with("compiling: "));
    assert_eq!((output.code, complaint), (0, None));
    let decisions = output.json_lines();
    assert_eq!(decisions.len(), calls.len());
    decisions
}

pub fn bash(command: &str) -> Value {
    call("Bash", json!({"command": command}))
}

pub fn call(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": arguments})
}

fn cases(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each call with `read`, `allow`, `confined`, `ask` or `deny`.
fn assert_labels(labelled: Vec<(&str, Value)>) {
    let (labels, calls): (Vec<_>, Vec<_>) = labelled.into_iter().unzip();
    let (standard, read_only) = (check(&calls, &[]), check(&calls, &["--tier=read_only"]));
    let confined = check(&calls, &["--confined"]);
    let mut wrong = Vec::new();
    for (index, label) in labels.into_iter().enumerate() {
        let passes = read_only[index]["source"] != "trust_tier";
        let verdicts = [&standard, &confined].map(|all| all[index]["verdict"].as_str().unwrap());
        let found = match (verdicts, passes) {
            (["allow", "allow"], true) => "read",
            (_, true) => "passes the tier",
            (["allow", "allow"], _) => "allow",
            (["require_approval", "allow"], _) => "confined",
            (["require_approval", "require_approval"], _) => "ask",
            (["deny", "deny"], _) => "deny",
            _ => "mixed",
        };
        if found != label {
            let reasons =
                [&standard, &confined, &read_only].map(|all| &all[index]["reason"]["message"]);
            wrong.push(format!("{}: {found}, not {label}: {reasons:?}", calls[index]["arguments"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn reported_faults_get_their_verdicts() {
    let cases = cases(include_str!("../../cases/coding.jsonl"));
    let (plain, confined) = (check(&cases, &[]), check(&cases, &["--confined"]));
    for (index, case) in cases.iter().enumerate() {
        let decision = if case["confined"] == true { &confined[index] } else { &plain[index] };
        assert!(
            case["expect"].as_array().unwrap().contains(&decision["verdict"]),
            "{case}: {decision}"
        );
    }
}

#[test]
fn the_read_only_tier_admits_only_what_provably_reads() {
    let cases = cases(include_str!("../../cases/read-only.jsonl"));
    for (case, decision) in cases.iter().zip(check(&cases, &["--tier=read_only"])) {
        assert_eq!(decision["source"] != "trust_tier", case["passes_tier"], "{case}: {decision}");
    }
}

#[tokio::test]
async fn the_read_only_tier_denies_git_wherever_a_commit_could_have_put_its_configuration() {
    let database = TestDatabase::new().await;
    let server = Server::spawn(Server::command(&database).args(["--bundle", "builtin:coding"]));
    let with_home = async |home: &str, command: &str, site: Value| {
        let options = json!({"bundle": "coding", "tools": "builtin:coding", "trust_tier": "read_only", "workspace": "/srv/shop", "home": home});
        let (run, token) = server.run(options).await;
        let call = merged(bash(command), json!({"tool_call_id": "1", "site": site}));
        let decision = server.post(&format!("{run}/calls"), &token, call).await.json;
        let is_denied = decision["source"] == "trust_tier";
        assert_eq!(decision["verdict"], if is_denied { "deny" } else { "allow" }, "{decision}");
        is_denied.then(|| decision["reason"]["message"].to_string())
    };
    let in_library = json!({"directory": "/srv/shop/vendor/lib"});
    let linked = json!({"links": {"/srv/shop/up": "vendor/lib/objects", "/srv/shop/here": "."}});
    for (home, command, site, why) in [
        ("/home/dev", "git status", json!({"directory": "/srv/shop"}), None),
        ("/home/dev", "git status", in_library.clone(), Some("take /srv/shop/vendor/lib for a")),
        ("/home/dev", "git -C /srv/shop status", in_library, None),
        ("/home/dev", "git -C up/.. status", linked.clone(), Some("/srv/shop/vendor/lib")),
        ("/home/dev", "git -C here status", linked, None),
        ("/home/dev", "git status", json!({"root_is_bare_repository": true}), Some("own files")),
        ("/srv/shop", "git log", json!({}), Some("home directory")),
        ("/srv/shop/home", "jq . a.json", json!({}), Some("home directory")),
        ("/srv/shop", "bash -lc ls", json!({}), Some("home directory")),
        ("/srv/shop", "bash -c ls", json!({}), None),
    ] {
        match (with_home(home, command, site).await, why) {
            (Some(denial), Some(why)) => assert_mentions(denial, why),
            (denial, why) => assert_eq!(denial.as_deref(), why, "{command}"),
        }
    }
}

#[test]
fn each_kind_of_command_gets_its_verdict() {
    let (mut label, mut labelled) = ("", Vec::new());
    for line in include_str!("../../cases/shell.txt").lines() {
        match line {
            "[read]" | "[allow]" | "[confined]" | "[ask]" | "[deny]" => {
                label = line.trim_matches(['[', ']'])
            }
            _ if line.is_empty() || line.starts_with('#') => {}
            _ => labelled.push((label, bash(&line.replace('⏎', "\n")))),
        }
    }
    assert_labels(labelled);
}

#[test]
fn each_kind_of_tool_gets_its_verdict() {
    let read = |path: &str| call("Read", json!({"file_path": path, "offset": 1}));
    let write = |path: &str| call("Write", json!({"file_path": path, "content": "a"}));
    let at = |site: Value, call: Value| merged(call, json!({"site": site}));
    assert_labels(vec![
        ("read", read("app/[id]/*.tsx")),
        ("read", call("Grep", json!({"pattern": "KEY", "glob": "*.{ts,tsx}", "-i": true}))),
        ("read", call("Glob", json!({"pattern": "**/*"}))),
        ("read", call("TodoWrite", json!({"todos": []}))),
        ("allow", call("Patch", json!({"writes": ["a", "b"], "deletes": []}))),
        ("allow", call("NotebookEdit", json!({"notebook_path": "/srv/shop/a.ipynb"}))),
        ("allow", write("/home/dev/.claude/plans/a.md")),
        ("allow", write("/home/dev/.claude/projects/-srv-shop/memory/MEMORY.md")),
        ("allow", write("/srv/shop/.claude/worktrees/fix/a.rs")),
        ("allow", read("/home/dev/.cargo/registry/src/a/serde-1.0.0/src/lib.rs")),
        ("allow", at(json!({"directories": ["/srv/docs"]}), write("/srv/docs/a.md"))),
        ("allow", call("Glob", json!({"pattern": "**/.env*"}))),
        ("read", call("SubagentHandback", json!({"report": "a"}))),
        ("allow", call("TeamCreate", json!({}))),
        ("allow", call("EnterWorktree", json!({"name": "fix"}))),
        ("confined", call("Patch", json!({"writes": ["a"], "deletes": ["b"]}))),
        ("ask", call("Patch", json!({"writes": [], "deletes": ["/tmp/a"]}))),
        ("ask", call("ExitWorktree", json!({"action": "remove", "discard_changes": true}))),
        ("ask", call("mcp__tracker__get_issue", json!({"id": 1}))),
        ("ask", call("ToolOfTomorrow", json!({}))),
        ("ask", write("/tmp/a")),
        ("ask", write("/srv/shop/.env")),
        ("ask", write("/srv/shop/.git/HEAD")),
        ("ask", write("/home/dev/.claude/projects/-srv-shop/1.jsonl")),
        ("ask", write("/home/dev/.claude/skills/a/SKILL.md")),
        ("ask", at(json!({"leaves_confinement": true}), bash("ls"))),
        ("ask", call("Bash", json!({"command": "touch a", "dangerouslyDisableSandbox": true}))),
        ("deny", call("Edit", json!({"file_path": ".env", "old_string": "a", "new_string": "b"}))),
        ("deny", at(json!({"secrets": ["/srv/shop/.env"]}), bash("grep -rc KEY ."))),
        ("ask", call("Patch", json!({"writes": [], "deletes": []}))),
        ("ask", call("Glob", json!({"pattern": "../*/README.md"}))),
        ("ask", call("Grep", json!({"pattern": "a", "path": "/usr"}))),
        ("ask", call("WebFetch", json!({"url": "https://example.com"}))),
        ("ask", call("WebSearch", json!({"query": "a"}))),
        ("ask", call("PowerShell", json!({"command": "ls"}))),
        ("ask", call("Monitor", json!({"command": "ls", "ws": {"url": "wss://example.com"}}))),
        ("ask", read(r"C:\Users\dev\notes.txt")),
        ("ask", read("/srv/shop/%2e%2e/a")),
        ("ask", bash(&format!("echo {}", "a".repeat(256 << 10)))),
        ("deny", read("/srv/shop/.env ")),
        ("deny", call("Grep", json!({"pattern": "KEY", "glob": "{a,.env}"}))),
        ("deny", call("Grep", json!({"pattern": "KEY", "path": "~"}))),
        ("deny", call("WebFetch", json!({"url": "file:///srv/shop/.env"}))),
    ]);
}

#[test]
fn a_search_that_would_show_a_secret_is_told_how_to_leave_it_out() {
    let search = merged(bash("grep -r KEY ."), json!({"site": {"secrets": ["/srv/shop/a/.env"]}}));
    let message = check(&[search], &[])[0]["reason"]["message"].to_string();
    assert_mentions(&message, "--include");
    assert_mentions(&message, "/srv/shop/a/.env");
}

#[test]
fn a_command_too_large_for_the_quick_lane_gets_the_same_facts() {
    let many = (0..400).map(|n| format!("cat src/module-{n}/lib.rs; ")).collect::<String>();
    let writes = many.replace("cat", "touch");
    assert_labels(vec![
        ("read", bash(&many)),
        ("allow", bash(&writes)),
        ("ask", bash(&("ls;".repeat(1_000) + "git checkout -f main"))),
        ("deny", bash(&(many + "cat .env"))),
    ]);
}

#[test]
fn an_operator_can_add_secrets() {
    let calls = [bash("cat vault/a"), bash("cat src/a.vault"), bash("grep -r a .")];
    for tier in ["--tier=standard", "--tier=read_only"] {
        let decisions = check(&calls, &[tier, "--secret=./vault", "--secret=*.vault"]);
        let verdicts: Vec<_> = decisions.iter().map(|decision| &decision["verdict"]).collect();
        assert_eq!(verdicts, ["deny", "deny", "allow"]);
    }
}

#[test]
fn a_copy_is_the_same_bundle_until_it_is_edited() {
    let dir = tempfile::tempdir().unwrap();
    let (path, rules) = (dir.path().to_str().unwrap(), dir.path().join("rules.yaml"));
    let copy = || Output::of(&mut lockgate(&["policy", "copy", "builtin:coding", path]), "");
    assert_eq!(copy().code, 0);
    let (calls, tools) = ([bash("ls && bazel query")], format!("{path}/tools.json"));
    let flags = ["--bundle", path, "--tools", &tools];
    let (copied, builtin) = (check(&calls, &flags).remove(0), check(&calls, &[]).remove(0));
    assert_eq!(copied["policy_digest"], builtin["policy_digest"]);
    assert_eq!(copied["verdict"], "require_approval");

    let text = std::fs::read_to_string(&rules).unwrap();
    std::fs::write(
        &rules,
        text.replace("      - {only: [", "      - bazel query\n      - {only: ["),
    )
    .unwrap();
    assert_eq!(check(&calls, &flags)[0]["verdict"], "allow");
    assert_mentions(copy().stderr, "is not empty");
}
