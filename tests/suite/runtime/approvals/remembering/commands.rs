//! The commands, with no server and with the private one.

use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{Answer, Output, Project, assert_mentions, eventually, guest};

/// Its bundle `policy` asks about every call, and offers the arguments' text as the rule.
fn project() -> Project {
    let project = Project::new();
    let dir = project.dir.join("policy");
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("offer.wasm"), guest::guest(guest::OFFER)).unwrap();
    let manifest = "name = 'offering'\n[[policy]]\nname = 'offer'\nmodule = 'offer.wasm'\n";
    fs::write(dir.join("bundle.toml"), manifest).unwrap();
    project
}

fn command(text: &str) -> Value {
    json!({"command": text})
}

/// A request to the project's private server, as its admin.
async fn ask_server(project: &Project, path: &str, body: Option<Value>) -> Answer {
    let read = |name| fs::read_to_string(project.home.join(".local/state/lockgate").join(name));
    let url = format!("{}{path}", read("endpoint").unwrap().trim());
    lockgate_runtime::outbound::install_tls();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = body.map_or(http.get(&url), |body| http.post(&url).json(&body));
    Answer::to(request.bearer_auth(read("admin-token").unwrap().trim())).await
}

#[test]
fn check_shows_the_offered_rules_and_can_take_each_in_turn() {
    let project = project();
    let lines = [("1", "a"), ("1", "a"), ("2", "a"), ("2", "b")].map(|(run, text)| {
        json!({"run": run, "tool": "Bash", "arguments": command(text)}).to_string()
    });
    let check = |more: &[&str]| {
        let args = ["check", "--bundle", "policy", "--tools", "builtin:coding", "-"];
        Output::of(project.lockgate(&args).args(more), lines.join("\n"))
    };
    let decided = |more| {
        let lines = check(more).json_lines();
        Value::from_iter(lines.iter().map(|line| json!([line["reason"]["code"], line["remember"]])))
    };
    let [a, b] = ["a", "b"].map(|text| json!(["askd", [command(text).to_string()]]));
    let remembered = json!(["remembered", null]);
    assert_eq!(decided(&["--json"]), json!([a, a, a, b]));
    assert_eq!(decided(&["--json", "--remember"]), json!([a, remembered, remembered, b]));
    assert_mentions(check(&[]).exits(0), r#"can be remembered as: {"command":"b"}"#);
}

#[tokio::test]
async fn an_approver_sees_a_cards_rule_has_it_remembered_and_removes_it() {
    let project = project();
    let args = ["hook", "codex", "--bundle=policy", "--deadline=200"];
    let (mut hook, input) =
        (project.lockgate(&args), project.event("Bash", command("gh pr view"), json!({})));
    let waiting = thread::spawn(move || Output::of(&mut hook, input));
    let cards = || project.run(&["approvals", "list", "--json"]).json_lines();
    eventually("a card", async || !cards().is_empty()).await;
    let (card, rule) = (cards()[0]["id"].as_str().unwrap().to_owned(), command("gh pr view"));
    let listing = project.run(&["approvals", "list"]).exits(0);
    assert_mentions(listing, &format!("can be remembered as: {rule}"));
    let shown = project.run(&["approvals", "show", &card]).exits(0);
    assert_mentions(&shown, &format!("rule       {rule}"));
    assert_mentions(&shown, &format!("--remember project: in {}", project.dir.display()));

    project.run(&["approvals", "approve", &card, "--remember", "project"]).exits(0);
    assert_ne!(waiting.join().unwrap().permission(), "deny");
    project.start_new_conversation();
    let again = || project.hook(&["claude-code", "--bundle=policy"], "Bash", rule.clone());
    assert_eq!(again().permission(), "allow");

    assert_mentions(project.run(&["remembered", "list"]).exits(0), &format!("Bash  {rule}"));
    let rules = project.run(&["remembered", "list", "--json"]).json_lines();
    let remove = ["remembered", "remove", rules[0]["id"].as_str().unwrap()];
    project.run(&remove).exits(0);
    assert_mentions(project.run(&remove).exits(1), "remembered rule");
    assert_mentions(project.run(&["remembered", "list"]).exits(0), "no rules are remembered");
    assert_eq!(again().permission(), "ask");
}

#[tokio::test]
async fn a_user_who_answers_in_the_agents_own_prompt_accepts_suggestions() {
    let project = project();
    let hook = |text| {
        project.hook(&["claude-code", "--bundle=policy"], "Bash", command(text)).permission()
    };
    for text in ["a", "b", "c"] {
        assert_eq!(hook(text), "ask");
    }
    assert_mentions(project.run(&["suggest"]).exits(0), "nothing to suggest");
    let runs = ask_server(&project, "/v1/runs", None).await.json;
    let run = format!("/v1/runs/{}", runs["runs"][0]["id"].as_str().unwrap());
    let events = ask_server(&project, &format!("{run}/events"), None).await.json;
    let events = events["events"].as_array().unwrap().iter();
    for event in events.filter(|event| event["type"] == "approval.handed_over") {
        let path = format!("{run}/calls/{}/answer", event["tool_call_id"].as_str().unwrap());
        let answered = ask_server(&project, &path, Some(json!({"decision": "approve"}))).await;
        assert_eq!(answered.status, 200, "{}", answered.text);
    }

    let suggest = |dir, args: &[&str]| {
        Output::of(project.lockgate(&["suggest"]).args(args).current_dir(dir), "")
    };
    let (inside, outside) = (&project.dir.join("src"), &project.home);
    let [a, b] = ["a", "b"].map(|text| command(text).to_string());
    assert_mentions(suggest(inside, &[]).exits(0), &format!("1 approved  Bash  {a}"));
    assert_mentions(suggest(outside, &["--accept-all"]).exits(0), "see --all-projects");
    assert_eq!(suggest(outside, &["--all-projects", "--json"]).json_lines().len(), 3);
    assert_mentions(suggest(inside, &["--accept", &a, "z"]).exits(1), "`z` is not a suggestion");
    assert_eq!(hook("a"), "ask");

    suggest(inside, &["--accept", &a]).exits(0);
    suggest(inside, &["--accept", &b, "--remember", "run"]).exits(0);
    assert_eq!(["a", "b", "c"].map(hook), ["allow", "allow", "ask"]);
    project.start_new_conversation();
    assert_eq!(["a", "b"].map(hook), ["allow", "ask"]);
    suggest(inside, &["--accept-all"]).exits(0);
    assert_eq!(["a", "b", "c"].map(hook), ["allow"; 3]);
}

#[test]
fn the_console_command_links_to_the_private_server() {
    let project = project();
    project.hook(&["claude-code", "--bundle=policy"], "Bash", command("a"));
    let endpoint = fs::read_to_string(project.home.join(".local/state/lockgate/endpoint")).unwrap();
    let links = [(); 2].map(|()| project.run(&["console"]).stdout);
    assert!(links[0].starts_with(&format!("{}/#link=", endpoint.trim())), "{links:?}");
    assert_ne!(links[0], links[1]);
}
