//! `lockgate init`.

use std::{fs, process::Command};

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
    for once in ["// mine", "1.50", "\"lint\"", " hook gemini ", "mcp__a__*", "mcp__b__*"] {
        assert_eq!(after.matches(once).count(), 1, "{once} in {after}");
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
        ("cursor", ".cursor/hooks.json", "/hooks/preToolUse/0", Some(("failClosed", json!(true)))),
    ] {
        assert_eq!(project.run(&["init", agent, "--secret=it's $(secret)"]).code, 0);
        let settings: Value =
            serde_json::from_slice(&fs::read(project.dir.join(file)).unwrap()).unwrap();
        let hook = settings.pointer(pointer).unwrap();
        assert!(switch.is_none_or(|(key, value)| hook[key] == value), "{hook}");

        let line = hook["command"].as_str().unwrap();
        let gone = line.replace(env!("CARGO_BIN_EXE_lockgate"), "/nowhere/lockgate");
        for (line, expected) in [(line, "deny"), (&gone, "blocked")] {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", line]).env_clear().env("HOME", &project.home);
            let input = project.event("Read", json!({"file_path": "it's $(secret)"}), json!({}));
            assert_eq!(Output::of(&mut shell, input).permission(), expected, "{line}");
        }
        assert_eq!(project.run(&["init", agent, "--undo"]).code, 0);
        assert!(!project.dir.join(file).parent().unwrap().exists());
    }
}
