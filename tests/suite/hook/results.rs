//! The hook screens a result where the agent lets it, and otherwise has the call refused.

use std::fs;

use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Output, Project, Server, TestDatabase, assert_mentions, merged};

const CARD: &str = "4111 1111 1111 1111";
const SCREENING: &str = "
default: allow
results:
  - {name: cards, verdict: redact, tool: '*', detectors: [card_number], fields: [cvv]}
  - {name: sealed, verdict: withhold, reason: it is sealed, tool: '*', patterns: [SEALED]}
";
const SHELL_ONLY: &str = "
default: allow
results:
  - {name: cards, verdict: redact, tool: Bash, detectors: [card_number]}
";
const HISTORY: &str = "
default: deny
rules:
  - {name: look, verdict: allow, tool: Read}
  - {name: paid, verdict: allow, tool: Bash, earlier: {tool: Read, outcome: succeeded, result: {status: paid}}}
";

/// A project whose bundle has these rules, and an agent in it.
struct Hooked {
    project: Project,
    agent: &'static str,
    variables: Vec<(&'static str, String)>,
}

impl Hooked {
    fn before_init(agent: &'static str, rules: &str) -> Self {
        let project = Project::new();
        let policy =
            "[[policy]]\nname = 'rules'\nmodule = 'builtin:rules'\nsettings = 'rules.yaml'";
        project.write("policy/bundle.toml", &format!("name = 'own'\n{policy}"));
        project.write("policy/rules.yaml", rules);
        Self { project, agent, variables: Vec::new() }
    }

    fn new(agent: &'static str, rules: &str) -> Self {
        let hooked = Self::before_init(agent, rules);
        hooked.project.run(&["init", agent, "--bundle", "policy"]).exits(0);
        hooked
    }

    fn send(&self, tool: &str, arguments: &Value, more: Value) -> Output {
        let mut hook =
            self.project.lockgate(&["hook", self.agent, "--in-project", "--deadline=120"]);
        hook.args(self.variables.is_empty().then_some("--bundle=policy"))
            .envs(self.variables.clone());
        let more = merged(json!({"reports_results": true}), more);
        Output::of(&mut hook, self.project.event(tool, arguments.clone(), more))
    }

    fn before(&self, tool: &str, arguments: &Value) -> Output {
        self.send(tool, arguments, json!({}))
    }

    /// Returns the hook's reply, or null.
    fn tell(&self, event: &str, tool: &str, arguments: &Value, more: Value) -> Value {
        let output = self.send(tool, arguments, merged(json!({"hook_event_name": event}), more));
        assert_eq!(output.code, 0, "{output:?}");
        output.json_lines().pop().unwrap_or_default()
    }

    fn shell(&self) -> &'static str {
        match self.agent {
            "gemini" => "run_shell_command",
            "opencode" | "copilot" => "bash",
            "cursor" => "Shell",
            _ => "Bash",
        }
    }

    /// Has the agent read a file that holds `text`. Returns what its model then reads.
    fn read(&self, text: &str) -> String {
        let (tool, arguments) = match self.agent {
            "gemini" => ("read_file", json!({"file_path": "a"})),
            "opencode" => ("read", json!({"filePath": "a"})),
            _ => ("Read", json!({"file_path": "a"})),
        };
        assert_eq!(self.before(tool, &arguments).permission(), "allow");
        self.returned(tool, &arguments, text)
    }

    fn returned(&self, tool: &str, arguments: &Value, text: &str) -> String {
        let (event, response, replacement) = match self.agent {
            "gemini" => ("AfterTool", json!({"llmContent": text}), "/reason"),
            "opencode" => ("PostToolUse", json!({"output": text}), "/output"),
            _ => (
                "PostToolUse",
                json!({"type": "text", "file": {"filePath": "a", "content": text}}),
                "/hookSpecificOutput/updatedToolOutput/file/content",
            ),
        };
        let reply = self.tell(event, tool, arguments, json!({"tool_response": response}));
        reply.pointer(replacement).and_then(Value::as_str).unwrap_or(text).into()
    }

    fn end_batch(&self, response: &str) -> Value {
        let call = json!({"tool_name": "Bash", "tool_use_id": "call 1", "tool_response": response});
        self.tell("PostToolBatch", "", &json!({}), json!({"tool_calls": [call]}))
    }
}

fn command(text: &str) -> Value {
    json!({"command": text})
}

#[test]
fn a_result_is_passed_redacted_or_withheld_in_each_agents_own_format() {
    for agent in ["claude-code", "gemini", "opencode"] {
        let hooked = Hooked::new(agent, SCREENING);
        assert_eq!(hooked.read("a kettle"), "a kettle", "{agent}");
        for (text, expected) in [
            (format!("paid with {CARD}"), "paid with [redacted"),
            (r#"{"cvv": 4111}"#.into(), r#"{"cvv": "[redacted"#),
            ("SEALED 4111".into(), "it is sealed"),
        ] {
            let shown = hooked.read(&text);
            assert!(shown.contains(expected) && !shown.contains("4111"), "{agent}: {shown}");
        }
    }
}

#[test]
fn a_call_whose_result_cannot_be_replaced_is_refused() {
    let refuses = |hooked: &Hooked, tool: &str, more: Value, advice: &str| {
        let output = hooked.send(tool, &command("ls"), more);
        assert_eq!(output.permission(), "deny", "{} {tool}", hooked.agent);
        assert_mentions(&output.stdout, "[result_not_screened]");
        assert_mentions(&output.stdout, advice);
    };
    for agent in ["codex", "copilot", "cursor"] {
        let hooked = Hooked::new(agent, SCREENING);
        refuses(&hooked, hooked.shell(), json!({}), "does not see");
    }
    for agent in ["claude-code", "gemini", "opencode"] {
        let hooked = Hooked::before_init(agent, SCREENING);
        refuses(&hooked, hooked.shell(), json!({"reports_results": false}), "--results");
    }
    for agent in ["claude-code", "opencode"] {
        refuses(&Hooked::new(agent, SCREENING), "mcp__shop__find", json!({}), "lockgate mcp");
    }
}

#[test]
fn a_screened_command_may_not_run_in_the_background() {
    for (agent, flag) in [
        ("claude-code", "run_in_background"),
        ("gemini", "is_background"),
        ("opencode", "background"),
    ] {
        let hooked = Hooked::new(agent, SHELL_ONLY);
        let ask = |value| hooked.before(hooked.shell(), &json!({"command": "ls", flag: value}));
        assert_eq!(ask(json!(false)).permission(), "allow", "{agent}");
        for output in [json!(true), json!("true")].map(ask) {
            assert_eq!(output.permission(), "deny", "{agent}");
            assert_mentions(&output.stdout, "in the foreground) [result_not_screened]");
        }
    }
}

#[test]
fn no_other_tool_shows_the_output_of_a_screened_shell() {
    let background = json!({"command": "ls", "run_in_background": true});
    for (agent, tools) in [
        ("claude-code", &["Monitor", "PowerShell", "BashOutput", "TaskOutput"][..]),
        ("gemini", &["read_background_output"]),
    ] {
        let screened = Hooked::new(agent, SHELL_ONLY);
        let other = Hooked::new(agent, &SHELL_ONLY.replace("Bash", "Read"));
        for tool in tools {
            let arguments = if tool.ends_with("utput") { json!({}) } else { command("ls") };
            let output = screened.before(tool, &arguments);
            assert_eq!(output.permission(), "deny", "{tool}");
            assert_mentions(&output.stdout, "in the foreground [result_not_screened]");
            assert_eq!(other.before(tool, &arguments).permission(), "allow", "{tool}");
        }
        assert_eq!(other.before(other.shell(), &background).permission(), "allow", "{agent}");
    }
}

#[test]
fn a_screened_shells_saved_output_is_read_only_by_a_tool_that_is_screened() {
    for (rules, expected) in [(SHELL_ONLY, "deny"), (SCREENING, "allow")] {
        let hooked = Hooked::new("claude-code", rules);
        let beside = hooked.project.home.join(".claude/projects/p");
        let more = json!({"session_id": "c", "transcript_path": beside.join("c.jsonl")});
        let read = |path: &str| {
            hooked.project.write(beside.join(path), CARD);
            let arguments = json!({"file_path": beside.join(path)});
            hooked.send("Read", &arguments, more.clone()).permission()
        };
        assert_eq!(read("c/tool-results/b1.txt"), expected);
        assert_eq!(read("memory/notes.md"), "allow");
    }
}

#[test]
fn a_command_that_fails_under_claude_code_gives_an_output_to_replace() {
    let hooked = Hooked::new("claude-code", SCREENING);
    let asked = command(r#"printf '{"cvv": 4111}'; exit 7"#);
    let changed = hooked.before("Bash", &asked).changed_input();
    let ran = hooked.project.shell(changed["command"].as_str().unwrap());
    assert_eq!(ran.code, 0, "{ran:?}");
    let response = json!({"stdout": ran.stdout, "stderr": "", "interrupted": false});
    let reply = hooked.tell("PostToolUse", "Bash", &changed, json!({"tool_response": response}));
    let shown = reply["hookSpecificOutput"]["updatedToolOutput"]["stdout"].as_str().unwrap();
    assert!(
        shown.starts_with(r#"{"cvv": "[redacted"#) && shown.ends_with("\nExit code 7"),
        "{shown}"
    );
    assert_eq!(hooked.end_batch(shown), Value::Null);
}

#[test]
fn claude_code_is_stopped_before_its_model_reads_what_the_hook_could_not_replace() {
    let (hooked, asked) = (Hooked::new("claude-code", SCREENING), command("cat a"));
    for (text, must_stop) in [("a kettle", false), (CARD, true)] {
        for has_crashed in [false, true] {
            hooked.project.start_new_conversation();
            assert_eq!(hooked.before("Bash", &asked).permission(), "allow");
            if !has_crashed {
                hooked.tell("PostToolUseFailure", "Bash", &asked, json!({"error": text}));
            }
            assert_eq!(hooked.end_batch(text)["continue"] == false, must_stop, "{text}");
            let prompt =
                hooked.tell("UserPromptSubmit", "", &json!({}), json!({"prompt": "go on"}));
            assert_eq!(prompt["decision"] == "block", must_stop, "{text}");
        }
    }
}

#[test]
fn geminis_parallel_calls_are_told_apart_and_its_errors_are_screened() {
    let rules = "default: allow\nresults:\n  - {name: b, verdict: withhold, reason: not b, tool: Read, arguments: {file_path: b}}";
    let hooked = Hooked::new("gemini", rules);
    let [a, b, other] = ["a", "b", "c"].map(|name| json!({"file_path": name}));
    for arguments in [&a, &b] {
        assert_eq!(hooked.before("read_file", arguments).permission(), "allow");
    }
    assert_mentions(hooked.returned("read_file", &other, "text"), "cannot tell which call");
    assert_eq!(hooked.returned("read_file", &a, "text"), "text");
    let failure = json!({"llmContent": "text", "error": {"message": "text"}});
    assert_mentions(
        hooked.tell("AfterTool", "read_file", &b, json!({"tool_response": failure})),
        "not b",
    );
}

#[test]
fn the_runs_history_is_told_what_a_tool_returned() {
    for agent in ["claude-code", "gemini", "opencode"] {
        let hooked = Hooked::new(agent, HISTORY);
        for (order, expected) in
            [(r#"{"status": "open"}"#, "deny"), (r#"{"status": "paid"}"#, "allow")]
        {
            assert_eq!(hooked.read(order), order);
            let answer = hooked.before(hooked.shell(), &command(&format!("echo '{order}'")));
            assert_eq!(answer.permission(), expected, "{agent}: {answer:?}");
        }
    }
}

#[tokio::test]
async fn with_the_server_gone_only_a_quarantined_result_is_withheld() {
    for (rules, expected) in [(SCREENING, "is withheld"), (HISTORY, "a kettle")] {
        let (mut hooked, database) =
            (Hooked::before_init("claude-code", rules), TestDatabase::new().await);
        hooked.project.run(&["init", "claude-code", "--results"]).exits(0);
        let mut serve = Server::without_bundles(&database);
        let mut server =
            Server::spawn(serve.arg("--bundle").arg(hooked.project.dir.join("policy")));
        let profile = json!({"bundle": "own", "tools": "builtin:coding", "open_workspace": true});
        assert_eq!(server.put("/v1/profiles/hook", ADMIN_TOKEN, profile).await.status, 200);
        server.member("laptops", json!({"roles": ["client"]})).await;
        let wanted = json!({"member": "laptops", "profile": "hook"});
        let token = server.post("/v1/tokens", ADMIN_TOKEN, wanted).await.string("token");
        hooked.variables = vec![("LOCKGATE_URL", server.url.clone()), ("LOCKGATE_TOKEN", token)];

        let arguments = json!({"file_path": "a"});
        assert_eq!(hooked.before("Read", &arguments).permission(), "allow");
        server.terminate().await;
        assert_mentions(hooked.returned("Read", &arguments, "a kettle"), expected);
    }
}

#[test]
fn init_gives_the_hook_results_only_where_they_are_needed_and_then_keeps_that() {
    let project = Project::new();
    let sees_every_result = || {
        let settings = fs::read_to_string(project.dir.join(".gemini/settings.json")).unwrap();
        !settings.contains("matcher")
    };
    for (flags, expected) in [(&[][..], false), (&["--results"], true), (&[], true)] {
        project.run(&[&["init", "gemini"], flags].concat()).exits(0);
        assert_eq!(sees_every_result(), expected, "{flags:?}");
    }
}
