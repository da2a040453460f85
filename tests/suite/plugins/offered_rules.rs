//! The rules that `builtin:coding` offers to have remembered.

use serde_json::{Value, json};

use crate::{
    plugins::coding::{bash, call, check},
    support::merged,
};

fn assert_offers(flags: &[&str], cases: &[(Value, &[&str])]) {
    let calls: Vec<Value> = cases.iter().map(|(call, _)| call.clone()).collect();
    let mut wrong = Vec::new();
    for ((call, expected), decision) in cases.iter().zip(check(&calls, flags)) {
        let offered = decision.get("remember").cloned().unwrap_or(json!([]));
        if decision["verdict"] != "require_approval" || offered != json!(expected) {
            wrong.push(format!("{call}: {} with {offered}", decision["verdict"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_rules_are_narrow_and_together_cover_the_call() {
    let read = |path: &str| call("Read", json!({"file_path": path}));
    let write = |path: &str| call("Write", json!({"file_path": path, "content": "a"}));
    assert_offers(
        &[],
        &[
            (bash("gh pr view 12 --json title | head -3"), &["gh pr view"]),
            (bash("gh pr view 12 -R a/b"), &["gh pr view --repo a/b"]),
            (bash("mise run test 2>&1 | tail"), &["mise run test"]),
            (
                bash("git fetch origin main && cargo test -p a"),
                &["cargo test (with the network)", "git fetch origin"],
            ),
            (bash("npm install left-pad"), &["npm install left-pad"]),
            (bash("python3 tools/check.py a"), &["python tools/check.py"]),
            (bash("curl -s https://example.com/a"), &["curl example.com"]),
            (bash("cargo test > ~/logs/a.txt"), &["cargo test", "write /home/dev/logs/"]),
            (bash("cargo test; rg a *"), &["cargo test", "rg a *"]),
            (read("/home/dev/work/api/src/a/b.rs"), &["read /home/dev/work/api/src/"]),
            (bash("tar -tf a.tar"), &["tar -tf a.tar"]),
            (bash("cp a.json ~/.app/ui/themes/b.json"), &["write /home/dev/.app/ui/themes/"]),
            (read("/home/dev/notes.md"), &["read /home/dev/notes.md"]),
            (write("/home/dev/.config/fish/a.fish"), &["write /home/dev/.config/fish/a.fish"]),
            (call("WebFetch", json!({"url": "https://docs.rs/a"})), &["WebFetch docs.rs"]),
            (call("mcp__tracker__get_issue", json!({"id": 1})), &["mcp__tracker__get_issue"]),
        ],
    );
}

#[test]
fn nothing_is_offered_for_what_must_be_read_each_time() {
    let commands = [
        "git push",
        "git fetch && git reset --hard origin/main",
        "git fetch && git checkout .",
        "gh pr view $N",
        "gh pr create --fill",
        "gh pr merge 1",
        "gh api repos/a/b/issues -f title=a",
        "gh api -X DELETE repos/a/b",
        "gh pr view 1 | python3 -c 'print(1)'",
        "gh pr view 1; rm a",
        "curl -d a https://example.com",
        "npm publish",
        "npm run deploy",
        "ssh host ls",
        "sudo apt-get install a",
        "docker compose --env-file .env ps",
    ];
    let mut calls: Vec<Value> = commands.map(bash).into();
    calls.extend([
        merged(bash("cargo test"), json!({"site": {"leaves_confinement": true}})),
        call("PowerShell", json!({"command": "ls"})),
        call("mcp__chat__send_message", json!({})),
        call("mcp__box__shell", json!({"command": "ls"})),
    ]);
    let cases: Vec<(Value, &[&str])> = calls.into_iter().map(|call| (call, &[][..])).collect();
    assert_offers(&[], &cases);
    assert_offers(&["--confined"], &cases);
}

#[test]
fn a_remembered_rule_answers_only_its_own_kind() {
    let (commands, expected): (Vec<_>, Vec<_>) = [
        ("gh pr view 1", "require_approval"),
        ("gh pr view 2 | head", "allow"),
        ("gh pr list", "require_approval"),
        ("gh pr view 2 && ./a.sh", "require_approval"),
        ("gh pr view 2 > ~/.profile", "require_approval"),
        ("gh pr view 2; cat .env", "deny"),
    ]
    .into_iter()
    .map(|(command, verdict)| (bash(command), verdict))
    .unzip();
    let decisions = check(&commands, &["--confined", "--remember"]);
    assert_eq!(decisions.iter().map(|each| &each["verdict"]).collect::<Vec<_>>(), expected);
}
