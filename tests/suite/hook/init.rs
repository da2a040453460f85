//! `lockgate init`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Output, Project, assert_mentions};

#[test]
fn init_keeps_the_settings_that_are_there_and_undo_restores_them() {
    let project = Project::new();
    let file = project.dir.join(".gemini/settings.json");
    let before = r#"{
    // mine
    "z": 1.50,
    "hooks": {
        "BeforeTool": [
            {"matcher": "a", "hooks": [{"type": "command", "command": "lint"}]}
        ]
    }
}
"#;
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, before).unwrap();
    for admit in ["--admit=mcp__a__*", "--admit=mcp__b__*"] {
        assert_eq!(project.run(&["init", "gemini", admit]).code, 0);
    }
    let after = fs::read_to_string(&file).unwrap();
    // The hook runs before each tool, and after a search.
    for (text, count) in [
        ("// mine", 1),
        ("1.50", 1),
        ("\"lint\"", 1),
        (" hook gemini ", 2),
        ("mcp__a__*", 2),
        ("mcp__b__*", 2),
    ] {
        assert_eq!(after.matches(text).count(), count, "{text} in {after}");
    }
    assert_eq!(project.run(&["init", "gemini", "--undo"]).code, 0);
    assert_eq!(fs::read_to_string(&file).unwrap(), before);

    for (broken, cause) in [
        ("{\n\"a\": }", "settings.json:2"),
        ("[]", "expected an object"),
        (r#"{"hooks": 1}"#, "`hooks`"),
    ] {
        fs::write(&file, broken).unwrap();
        assert_mentions(project.run(&["init", "gemini"]).stderr, cause);
        assert_eq!(fs::read_to_string(&file).unwrap(), broken);
    }
}

#[test]
fn the_wired_command_answers_and_fails_closed() {
    let project = Project::new();
    for (agent, file, pointer, switch) in [
        (
            "claude-code",
            ".claude/settings.json",
            "/hooks/PreToolUse/0/hooks/0",
            Some(("onFailure", json!("block"))),
        ),
        ("codex", ".codex/hooks.json", "/hooks/PreToolUse/0/hooks/0", None),
        ("gemini", ".gemini/settings.json", "/hooks/BeforeTool/0/hooks/0", None),
        ("copilot", ".github/hooks/lockgate.json", "/hooks/preToolUse/0", None),
        ("cursor", ".cursor/hooks.json", "/hooks/preToolUse/0", Some(("failClosed", json!(true)))),
    ] {
        assert_eq!(project.run(&["init", agent, "--secret=it's $(secret)"]).code, 0);
        let settings: Value =
            serde_json::from_slice(&fs::read(project.dir.join(file)).unwrap()).unwrap();
        let hook = settings.pointer(pointer).unwrap();
        assert!(switch.is_none_or(|(key, value)| hook[key] == value), "{hook}");

        let line = hook["command"].as_str().or(hook["bash"].as_str()).unwrap();
        let input = project.event("Read", json!({"file_path": "it's $(secret)"}), json!({}));
        assert_eq!(Output::of(&mut project.bash(line), &input).permission(), "deny", "{line}");
        fs::remove_file(project.home.join(".config/lockgate/bin/lockgate")).unwrap();
        assert_eq!(Output::of(&mut project.bash(line), &input).permission(), "blocked", "{line}");
        assert_eq!(project.run(&["init", agent, "--undo"]).code, 0);
        for dir in [&project.dir, &project.home] {
            assert!(!dir.join(file.split('/').next().unwrap()).exists(), "{agent}");
        }
    }
}

fn wired_command(settings: &Path) -> String {
    let settings: Value = serde_json::from_slice(&fs::read(settings).unwrap()).unwrap();
    settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap().into()
}

#[test]
fn a_committed_hook_works_in_a_clone_with_the_clones_own_policy() {
    let (project, clone) = (Project::new(), Project::new());
    project.run(&["policy", "copy", "builtin:coding", ".lockgate"]).exits(0);
    project.run(&["init", "claude-code", "--bundle", ".lockgate"]).exits(0);
    clone.run(&["policy", "copy", "builtin:coding", ".lockgate"]).exits(0);
    clone.write(".lockgate/rules.yaml", "rules: []");
    fs::rename(project.dir.join(".claude"), clone.dir.join(".claude")).unwrap();

    let mut hook = clone.bash(&wired_command(&clone.dir.join(".claude/settings.json")));
    hook.env("PATH", Path::new(env!("CARGO_BIN_EXE_lockgate")).parent().unwrap());
    let input =
        clone.event("Bash", json!({"command": "ls"}), json!({"cwd": clone.dir.join("src")}));
    assert_eq!(Output::of(&mut hook, input).permission(), "deny");
}

#[test]
fn the_relay_gates_a_subdirectory_and_no_other_project_and_no_call_twice() {
    let project = Project::new();
    project.run(&["init", "claude-code", "--unconfined", "--secret=notes.txt"]).exits(0);
    let [own, relay] =
        [&project.dir, &project.home].map(|dir| wired_command(&dir.join(".claude/settings.json")));
    let answer = |line: &str, start: &Path| {
        let read = json!({"file_path": project.dir.join("notes.txt")});
        let mut hook = project.bash(line);
        hook.env("CLAUDE_PROJECT_DIR", start).env("PATH", "/usr/bin:/bin");
        Output::of(&mut hook, project.event("Read", read, json!({"cwd": start}))).permission()
    };
    assert_eq!(answer(&relay, &project.dir.join("src")), "deny");
    assert_eq!([answer(&relay, &project.dir), answer(&own, &project.dir)], ["deny", "silent"]);
    assert_eq!([answer(&own, &project.dir), answer(&own, &project.dir)], ["deny", "deny"]);
    fs::remove_file(project.home.join(".config/lockgate/bin/lockgate")).unwrap();
    assert_eq!(
        [answer(&relay, &project.home), answer(&relay, &project.dir)],
        ["silent", "blocked"]
    );
}

#[test]
fn a_projects_hook_and_the_users_answer_once_and_alike_whichever_comes_first() {
    let project = Project::new();
    project.run(&["init", "claude-code", "--user", "--secret=mine.txt"]).exits(0);
    project.run(&["init", "claude-code", "--secret=ours.txt"]).exits(0);
    for hooks in [
        [&["claude-code", "--secret=mine.txt"][..], &["claude-code", "--relay"]],
        [
            &["claude-code", "--in-project", "--secret=ours.txt"],
            &["claude-code", "--secret=mine.txt"],
        ],
    ] {
        project.start_new_conversation();
        for name in ["mine.txt", "ours.txt"] {
            let read = |hook| project.hook(hook, "Read", json!({"file_path": name})).permission();
            assert_eq!(hooks.map(read), ["deny", "silent"], "{hooks:?} {name}");
        }
    }
}

#[test]
fn the_users_hook_keeps_the_secrets_of_a_clone_that_was_never_set_up() {
    let project = Project::new();
    project.run(&["init", "claude-code", "--secret=ours.txt"]).exits(0);
    fs::remove_file(project.home.join(".config/lockgate/claude-code.projects")).unwrap();
    let output = project.hook(&["claude-code"], "Read", json!({"file_path": "ours.txt"}));
    assert_eq!(output.permission(), "deny");
}

#[test]
fn settings_that_the_agent_cannot_decode_do_not_count_as_a_hook() {
    let project = Project::new();
    project.run(&["init", "claude-code"]).exits(0);
    let file = project.dir.join(".claude/settings.json");
    let text = format!("\u{feff}{}", fs::read_to_string(&file).unwrap());
    let saved: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(&file, &saved).unwrap();
    assert_mentions(project.run(&["status", "claude-code"]).exits(1), "save it as UTF-8");
    assert_mentions(project.run(&["init", "claude-code"]).exits(2), "save it as UTF-8");
    assert_eq!(fs::read(&file).unwrap(), saved);
}

#[test]
fn init_fails_where_the_agent_would_not_run_its_hook() {
    for (agent, file, text, cause) in [
        ("claude-code", ".claude/settings.json", "{\n// mine\n}", "settings.json:2"),
        ("codex", ".codex/hooks.json", "/* mine */ {}", "not plain JSON"),
        (
            "claude-code",
            ".claude/settings.local.json",
            r#"{"disableAllHooks": true}"#,
            "disableAllHooks",
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"hooksConfig": {"enabled": false}}"#,
            "hooksConfig.enabled",
        ),
    ] {
        let project = Project::new();
        project.write(file, text);
        let output = project.run(&["init", agent]);
        assert!(output.code != 0 && output.stdout.is_empty(), "{output:?}");
        assert_mentions(output.stderr, cause);
    }
}

#[test]
fn geminis_own_files_go_where_its_home_has_been_moved_to() {
    let project = Project::first_use();
    let moved = project.home.join("moved");
    Output::of(project.lockgate(&["init", "gemini", "--user"]).env("GEMINI_CLI_HOME", &moved), "")
        .exits(0);
    assert_mentions(
        fs::read_to_string(moved.join(".gemini/settings.json")).unwrap(),
        "${LOCKGATE_URL:-}",
    );
    assert!(!project.home.join(".gemini").exists());
}

#[test]
fn status_tries_the_hook_and_says_what_stands_in_its_way() {
    let project = Project::new();
    assert_mentions(project.run(&["status"]).exits(1), "lockgate init");
    assert_mentions(project.run(&["init", "claude-code"]).exits(0), "NOT confined");
    project.run(&["init", "opencode"]).exits(0);
    let reports = project.run(&["status", "--json"]).json_lines();
    assert_eq!(reports.len(), 2);
    for report in reports {
        assert_eq!([&report["hooked"], &report["confined"]], [true, false]);
        assert_mentions(&report["unconfined_because"], "bubblewrap");
    }

    fs::remove_file(project.home.join(".claude/settings.json")).unwrap();
    let beneath =
        Output::of(project.lockgate(&["status"]).current_dir(project.dir.join("src")), "");
    assert_mentions(beneath.exits(1), "does not read the project's settings");
    project.run(&["init", "codex"]).exits(0);
    assert_mentions(project.run(&["status", "codex"]).exits(1), "/hooks");
    fs::remove_file(project.home.join(".config/lockgate/bin/lockgate")).unwrap();
    assert_mentions(project.run(&["status", "opencode"]).exits(1), "every call is blocked");
}
