//! `lockgate hook`, with the private server and with a shared one. `tests/agents` has real agents.

use std::{fs, io::Write, net::TcpListener, os::unix::fs::symlink, thread};

use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Output, Project, Server, TestDatabase, assert_mentions, eventually, merged,
};

fn command(text: &str) -> Value {
    json!({"command": text})
}

#[test]
fn each_agent_is_answered_in_its_own_format_for_its_own_tools() {
    let project = Project::new();
    let patch = |header: &str| {
        command(&format!("*** Begin Patch\n*** Update File: a\n {header}\n*** End Patch"))
    };
    for (agent, tool, arguments, expected) in [
        ("claude-code", "Bash", command("ls"), "allow"),
        ("claude-code", "Bash", command("rm a"), "ask"),
        ("claude-code", "Read", json!({"file_path": "~/.ssh/config"}), "deny"),
        ("claude-code", "ExitPlanMode", json!({}), "silent"),
        ("claude-code", "Write", json!({"file_path": env!("CARGO_BIN_EXE_lockgate")}), "deny"),
        (
            "claude-code",
            "Write",
            json!({"file_path": "~/.claude/projects/other/memory/a.md"}),
            "silent",
        ),
        ("codex", "Bash", command("ls"), "silent"),
        ("codex", "shell", json!({"command": ["bash", "-lc", "git push -f"]}), "deny"),
        ("codex", "apply_patch", patch("*** Add File: b"), "silent"),
        ("codex", "apply_patch", patch("*** Move to: .codex/hooks.json"), "deny"),
        ("codex", "update_plan", json!({}), "silent"),
        ("codex", "collaborationspawn_agent", json!({}), "silent"),
        ("codex", "clocksleep", json!({}), "silent"),
        ("copilot", "bash", command("ls"), "allow"),
        ("copilot", "view", json!({"path": ".env"}), "deny"),
        ("copilot", "grep", json!({"pattern": "a", "paths": ["src/a", "src/b"]}), "allow"),
        ("copilot", "apply_patch", "*** Add File: .github/hooks/a.json".into(), "deny"),
        ("opencode", "read", json!({"filePath": "src/a"}), "allow"),
        ("opencode", "task", json!({"prompt": "read @.env."}), "deny"),
        ("gemini", "run_shell_command", json!({"command": "cat ../a", "dir_path": "src"}), "allow"),
        (
            "gemini",
            "run_shell_command",
            json!({"command": "cat hooks/a > config", "dir_path": ".git", "workdir": "."}),
            "deny",
        ),
        ("gemini", "grep_search", json!({"pattern": "a", "include_pattern": ".env"}), "deny"),
        ("gemini", "read_many_files", json!({"include": ["src/*.rs"]}), "allow"),
        ("gemini", "read_file", json!({"file_path": ".env", "absolute_path": "a"}), "deny"),
        ("cursor", "Shell", command("ls"), "allow"),
        ("cursor", "Write", json!({"path": ".cursor/hooks.json"}), "deny"),
    ] {
        let output = project.hook(&[agent], tool, arguments.clone());
        assert_eq!(output.permission(), expected, "{agent} {tool} {arguments}: {output:?}");
    }
    let shell = json!({"hook_event_name": "beforeShellExecution", "command": "rm a"});
    let input = format!("\u{feff}{}", project.event("", json!({}), shell));
    assert_eq!(Output::of(&mut project.lockgate(&["hook", "cursor"]), input).permission(), "ask");
    // Cursor runs Claude Code's hooks, and would go on after an ask.
    let input = project.event("Shell", command("rm a"), json!({"cursor_version": "2"}));
    let output = Output::of(&mut project.lockgate(&["hook", "claude-code", "--deadline=2"]), input);
    assert!(["deny", "blocked"].contains(&&*output.permission()));
}

#[test]
fn a_link_cannot_carry_a_path_out_of_the_workspace() {
    let project = Project::new();
    fs::create_dir_all(project.home.join(".ssh")).unwrap();
    for (link, target) in [
        ("out", project.home.join("elsewhere")),
        ("keys", project.home.join(".ssh")),
        ("src/notes.txt", "../.env".into()),
        ("hop", "keys".into()),
        ("hooks", ".git/hooks".into()),
        ("inner", "src".into()),
        ("loop", "loop".into()),
    ] {
        symlink(target, project.dir.join(link)).unwrap();
    }
    for (text, expected) in [
        ("cat inner/a.rs", "allow"),
        ("grep -r a src", "allow"),
        ("echo a > out", "ask"),
        ("cat out/../a", "ask"),
        ("cd out && ls", "ask"),
        ("cat loop", "ask"),
        ("cat hop/config", "deny"),
        ("cat inner/*.txt", "deny"),
        ("grep -R a src", "deny"),
        ("cp a hooks", "deny"),
        ("cp -rT docs src", "ask"),
    ] {
        assert_eq!(
            project.hook(&["claude-code"], "Bash", command(text)).permission(),
            expected,
            "{text}"
        );
    }
    let read =
        project.hook(&["claude-code"], "Read", json!({"file_path": project.dir.join("keys/a")}));
    assert_eq!(read.permission(), "deny");
}

#[tokio::test]
async fn an_agent_without_a_prompt_waits_for_the_card() {
    let project = Project::new();
    assert_eq!(project.hook(&["codex"], "Bash", command("ls")).permission(), "silent");
    for (vote, expected) in [("approve", "silent"), ("deny", "deny")] {
        let (mut hook, input) = (
            project.lockgate(&["hook", "codex", "--deadline=200"]),
            project.event("Bash", command("rm a"), json!({})),
        );
        let waiting = thread::spawn(move || Output::of(&mut hook, input));
        let cards = || project.run(&["approvals", "list", "--json"]).json_lines();
        eventually("a card", async || !cards().is_empty()).await;
        assert_eq!(project.run(&["approvals", vote, cards()[0]["id"].as_str().unwrap()]).code, 0);
        assert_eq!(waiting.join().unwrap().permission(), expected);
    }
    let unanswered = project.hook(&["codex", "--deadline=2"], "Bash", command("rm a"));
    assert!(["deny", "blocked"].contains(&&*unanswered.permission()));
}

#[test]
fn a_conversation_keeps_its_policy_and_an_unknown_tool_is_told_how_to_be_added() {
    let project = Project::new();
    assert_eq!(project.run(&["policy", "copy", "builtin:coding", "policy"]).code, 0);
    let bash = json!({"name": "Bash", "inputSchema": {}, "declaration": {"touches": {"commands": ["command"]}}});
    project.write("policy/tools.json", &json!([bash]).to_string());
    let hook = |tool, arguments| {
        project.hook(&["claude-code", "--bundle=policy", "--admit=mcp__db__*"], tool, arguments)
    };
    assert_eq!(hook("mcp__db__query", json!({})).permission(), "ask");
    assert_eq!(hook("Bash", command("echo > policy/rules.yaml")).permission(), "deny");
    let unknown = hook("mcp__mail__send", json!({}));
    assert_eq!(unknown.permission(), "deny");
    assert_mentions(unknown.stdout, "lockgate init claude-code --admit 'mcp__mail__*'");

    fs::write(project.dir.join("policy/rules.yaml"), "rules: []").unwrap();
    assert_eq!(hook("Bash", command("ls")).permission(), "allow");
    project.start_new_conversation();
    assert_eq!(hook("Bash", command("ls")).permission(), "deny");
    fs::write(project.dir.join("policy/rules.yaml"), "rule: []").unwrap();
    project.start_new_conversation();
    assert_mentions(hook("Bash", command("ls")).stderr, "did you mean `rules`?");
}

#[test]
fn a_deleted_database_is_replaced_in_the_middle_of_a_conversation() {
    let project = Project::new();
    let state = project.home.join(".local/state/lockgate");
    for doomed in ["lockgate.db", "lockgate.db*", "*"] {
        assert_eq!(project.gated("ls").0, "allow");
        Output::of(project.bash(&format!("/bin/rm -r {doomed}")).current_dir(&state), "").exits(0);
        assert_eq!(
            [project.gated("ls").0, project.gated("cat .env").0],
            ["allow", "deny"],
            "{doomed}"
        );
        assert!(state.join("lockgate.db").exists());
    }
}

#[test]
fn an_older_programs_private_server_is_replaced_and_its_runs_go_on() {
    let project = Project::new();
    let state = project.home.join(".local/state/lockgate");
    let server = || {
        assert_eq!(project.gated("ls").0, "allow");
        fs::read_to_string(state.join("endpoint")).unwrap()
    };
    let record = || {
        let file = fs::read_dir(state.join("conversations")).unwrap().next().unwrap().unwrap();
        fs::read_to_string(file.path()).unwrap()
    };
    let (first, run) = (server(), record());
    fs::write(state.join("server.built"), i64::MAX.to_string()).unwrap();
    assert_eq!(server(), first);
    fs::remove_file(state.join("server.built")).unwrap();
    server();
    assert!(state.join("server.built").exists());
    assert_eq!(record(), run);
}

#[test]
fn what_claude_codes_user_answered_is_recorded_and_can_be_remembered() {
    let project = Project::new();
    let tell = |event: Value| {
        let input = project.event("Bash", json!({}), event);
        assert_eq!(
            Output::of(&mut project.lockgate(&["hook", "claude-code"]), input).permission(),
            "silent"
        );
    };
    assert_eq!(project.gated("gh pr view 1").0, "ask");
    tell(json!({"hook_event_name": "PostToolUse"}));
    assert_eq!(project.gated("gh issue view 1").0, "ask");
    tell(json!({"hook_event_name": "PostToolBatch", "tool_calls": [{"tool_use_id": "call 1"}]}));

    let suggested = project.run(&["suggest", "--accept-all"]).exits(0);
    assert!(suggested.contains("gh pr view") && !suggested.contains("gh issue"), "{suggested}");
    project.start_new_conversation();
    assert_eq!(
        [project.gated("gh pr view 2").0, project.gated("gh issue view 1").0],
        ["allow", "ask"]
    );
}

#[test]
fn a_directory_that_the_user_has_added_counts_as_the_workspace() {
    let project = Project::new();
    let [listed, told] = ["listed", "told"].map(|name| project.home.join(name));
    let read = |dir: &std::path::Path| {
        fs::create_dir_all(dir).unwrap();
        project.hook(&["claude-code"], "Read", json!({"file_path": dir.join("a")})).permission()
    };
    assert_eq!([read(&listed), read(&told)], ["ask", "ask"]);
    project.write(
        ".claude/settings.local.json",
        r#"{"permissions": {"additionalDirectories": ["~/listed", "~/"]}}"#,
    );
    assert_eq!([read(&listed), read(&told)], ["allow", "ask"]);
    let input = project.event(
        "",
        json!({}),
        json!({"hook_event_name": "DirectoryAdded", "directory": told}),
    );
    Output::of(&mut project.lockgate(&["hook", "claude-code"]), input).exits(0);
    assert_eq!(read(&told), "allow");
}

#[test]
fn an_agents_own_search_skips_secret_files() {
    let project = Project::new();
    for name in [".env", "src/my prod.env", "src/a.rs"] {
        project.write(name, "KEY");
    }
    for (agent, tool, more, key, expected) in [
        ("claude-code", "Grep", json!({}), "glob", json!("!.env !my?prod.env")),
        (
            "claude-code",
            "Grep",
            json!({"glob": "*", "path": "src"}),
            "glob",
            json!("* !my?prod.env"),
        ),
        ("copilot", "grep", json!({}), "glob", json!("!{.env,my?prod.env}")),
        ("copilot", "grep", json!({"glob": "*.rs"}), "glob", json!(null)),
        (
            "opencode",
            "grep",
            json!({"include": "!*.md"}),
            "include",
            json!("!{*.md,.env,my?prod.env}"),
        ),
        (
            "gemini",
            "read_many_files",
            json!({"include": ["src/*"]}),
            "exclude",
            json!(["**/my?prod.env"]),
        ),
    ] {
        let output = project.hook(&[agent], tool, merged(json!({"pattern": "KEY"}), more));
        assert_eq!(
            (&*output.permission(), &output.changed_input()[key]),
            ("allow", &expected),
            "{agent}"
        );
    }
    let wide = project.hook(&["opencode"], "grep", json!({"pattern": "KEY", "include": "src/*"}));
    assert_eq!(wide.permission(), "deny");

    let search =
        || project.hook(&["gemini"], "grep_search", json!({"pattern": "KEY"})).permission();
    assert_eq!(search(), "deny", "no hook would sift its result");
    project.run(&["init", "gemini"]).exits(0);
    assert_eq!(search(), "allow");
    let sifted = |result: &str| {
        let after =
            json!({"hook_event_name": "AfterTool", "tool_response": {"llmContent": result}});
        let input = project.event("grep_search", json!({"pattern": "KEY"}), after);
        Output::of(&mut project.lockgate(&["hook", "gemini"]), input).exits(0)
    };
    assert_eq!(sifted("Found 1 match:\n---\nFile: src/a.rs\nL1: KEY\n---"), "");
    let rest = sifted(
        "Found 2 matches:\n---\nFile: .env\nL1: KEY=hunter2\n---\nFile: src/a.rs\nL1: KEY\n---",
    );
    assert!(rest.contains("src/a.rs") && !rest.contains("hunter2"), "{rest}");
    project.write(".yarnrc.yml", "npmAuthToken: hunter2hunter2");
    let rest =
        sifted("Found 1 match:\n---\nFile: .yarnrc.yml\nL1: npmAuthToken: hunter2hunter2\n---");
    assert!(rest.contains("No matches") && !rest.contains("hunter2"), "{rest}");
    assert_eq!(
        sifted("Found 1 match:\n---\nFile: .env\nL1: KEY=hunter2\n---"),
        sifted("No matches found.")
    );
}

#[test]
fn every_failure_of_a_hook_is_a_block() {
    let project = Project::new();
    let good = project.event("Bash", command("ls"), json!({}));
    let twice = good.replace(r#"{"command""#, r#"{"command":"rm a","command""#);
    let wrong_event = project.event("Bash", command("ls"), json!({"hook_event_name": "Stop"}));
    for input in ["", "{", "[]", "{}", &twice, &wrong_event, &"[".repeat(100_000)] {
        assert_eq!(
            Output::of(&mut project.lockgate(&["hook", "codex"]), input).permission(),
            "blocked"
        );
    }
    assert_eq!(project.run(&["hook", "no-such-agent"]).permission(), "blocked");

    let (silent, babbling) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let urls =
        [&silent, &babbling].map(|server| format!("http://{}", server.local_addr().unwrap()));
    thread::spawn(move || {
        let (mut stream, _) = babbling.accept().unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}").unwrap();
    });
    for url in [&urls[0], &urls[1], "not a url"] {
        let mut hook = project.lockgate(&["hook", "gemini", "--deadline=1"]);
        let output = Output::of(hook.env("LOCKGATE_URL", url).env("LOCKGATE_TOKEN", "t"), &good);
        assert_eq!(output.permission(), "blocked", "{url}");
    }
    fs::write(project.home.join("file"), "").unwrap();
    let mut hook = project.lockgate(&["hook", "cursor"]);
    assert_eq!(
        Output::of(hook.env("XDG_STATE_HOME", project.home.join("file")), &good).permission(),
        "blocked"
    );
}

#[tokio::test]
async fn on_a_shared_server_a_conversation_is_one_run_of_a_bound_token() {
    let (database, project) = (TestDatabase::new().await, Project::new());
    let server = Server::spawn(Server::command(&database).args(["--bundle", "builtin:coding"]));
    server.member("laptops", json!({"roles": ["client"]})).await;
    let token_with = async |more: Value| {
        let profile = merged(
            json!({"bundle": "coding", "tools": "builtin:coding", "open_workspace": true}),
            more,
        );
        assert_eq!(server.put("/v1/profiles/coding", ADMIN_TOKEN, profile).await.status, 200);
        let wanted = json!({"member": "laptops", "profile": "coding"});
        server.post("/v1/tokens", ADMIN_TOKEN, wanted).await.string("token")
    };
    let hook = |token: &str, text: &str, deadline: &str| {
        let mut hook = project.lockgate(&["hook", "claude-code", "--deadline", deadline]);
        hook.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", token);
        Output::of(&mut hook, project.event("Bash", command(text), json!({})))
    };
    assert_mentions(hook(ADMIN_TOKEN, "ls", "60").stderr, "must be bound to a run profile");

    let token = token_with(json!({"budget": {"max_calls": 4}})).await;
    let answers = thread::scope(|scope| {
        let hooks =
            ["ls", "ls", "rm a", "cat .env"].map(|text| scope.spawn(|| hook(&token, text, "60")));
        hooks.map(|hook| hook.join().unwrap().permission())
    });
    assert_eq!(answers, ["allow", "allow", "ask", "deny"]);
    assert_mentions(hook(&token, "ls", "60").stdout, "budget");
    assert_eq!(server.get("/v1/approvals", &token).await.status, 403);
    assert_eq!(server.get("/v1/approvals", ADMIN_TOKEN).await.json["approvals"], json!([]));

    project.start_new_conversation();
    let token = token_with(json!({"hand_over": false})).await;
    assert!(["deny", "blocked"].contains(&&*hook(&token, "rm a", "3").permission()));
    assert_eq!(server.get("/v1/approvals", ADMIN_TOKEN).await.json["approvals"][0]["tool"], "Bash");

    project.start_new_conversation();
    let declaration = json!({"touches": {"commands": ["command"]}, "quarantine": true});
    let bash =
        json!({"name": "Bash", "inputSchema": {"type": "object"}, "declaration": declaration});
    let refused = hook(&token_with(json!({"tools": [bash]})).await, "ls", "60");
    assert_eq!(refused.permission(), "deny");
    assert_mentions(
        refused.stdout,
        "Permission to use Bash has been denied. Lockgate: its result is quarantined",
    );
    let token = token_with(json!({"tools": [bash]})).await;
    assert_mentions(hook(&token, "rm a", "60").stdout, "[no_reader]");
}

#[tokio::test]
async fn a_handed_over_ask_is_on_the_record_and_a_groups_is_never_handed_over() {
    use lockgate_service::{Bundle, CallRequest, PolicyFiles};
    let settings = "
default: ask
rules: [{name: ops, verdict: ask, reviewer: {group: ops}, commands: kubectl}]";
    let module = lockgate_engine::builtin::module("builtin:rules").unwrap().into();
    let policy = PolicyFiles { name: "p".parse().unwrap(), module, settings: settings.into() };
    let fixture =
        crate::support::Fixture::with(Bundle::new("b".parse().unwrap(), vec![policy]).unwrap())
            .await;
    for (permitted, text, event) in [
        (true, "rm a", "approval.handed_over"),
        (true, "kubectl get pods", "approval.requested"),
        (false, "rm a", "approval.requested"),
    ] {
        let run = fixture.run(json!({"tools": "builtin:coding", "hand_over": permitted})).await;
        let mut call = CallRequest::new("1", "Bash", &command(text).to_string()).unwrap();
        call.hand_over = true;
        let decision = fixture
            .gate
            .runtime
            .decider
            .decide(&fixture.admin, &run.id, call.clone())
            .await
            .unwrap();
        assert_eq!(run.event_types().await, format!("tool.requested {event}"));
        assert_eq!(
            fixture
                .gate
                .runtime
                .decider
                .decide(&fixture.admin, &run.id, call.clone())
                .await
                .unwrap(),
            decision
        );
        let evidence = fixture
            .gate
            .runtime
            .recorded
            .evidence(&fixture.admin, &run.id, &call.tool_call_id)
            .await
            .unwrap();
        assert_mentions(evidence.evaluations[0].facts.as_ref().unwrap(), r#""words":["#);

        call.site = Some(serde_json::from_value(json!({"directory": "/"})).unwrap());
        assert_mentions(
            fixture.gate.runtime.decider.decide(&fixture.admin, &run.id, call).await.unwrap_err(),
            "already names",
        );
    }
}

#[tokio::test]
async fn a_read_only_run_uses_git_only_where_the_checkouts_own_repository_is_found() {
    let (database, project) = (TestDatabase::new().await, Project::new());
    let server = Server::spawn(Server::command(&database).args(["--bundle", "builtin:coding"]));
    server.member("ci", json!({"roles": ["client"]})).await;
    let profile = json!({"bundle": "coding", "tools": "builtin:coding", "open_workspace": true, "trust_tier": "read_only"});
    assert_eq!(server.put("/v1/profiles/forks", ADMIN_TOKEN, profile).await.status, 200);
    let wanted = json!({"member": "ci", "profile": "forks"});
    let token = server.post("/v1/tokens", ADMIN_TOKEN, wanted).await.string("token");
    let status_in = |directory: &str| {
        let mut hook = project.lockgate(&["hook", "claude-code"]);
        hook.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", &token);
        let place = json!({"cwd": project.dir.join(directory)});
        let event = project.event("Bash", command("git status"), place);
        Output::of(hook.env("CLAUDE_PROJECT_DIR", &project.dir), event).permission()
    };
    fs::write(project.dir.join("HEAD"), "ref: refs/heads/main\n").unwrap();
    fs::create_dir(project.dir.join("objects")).unwrap();
    assert_eq!([status_in(""), status_in("src")], ["allow", "deny"]);
    fs::remove_dir(project.dir.join(".git")).unwrap();
    assert_eq!(status_in(""), "deny");
}
