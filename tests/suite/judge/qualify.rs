//! `lockgate judge qualify`, against scripted models.

use std::collections::BTreeSet;

use axum::{Json, Router};
use lockgate_judge::JudgeCase;
use serde_json::{Value, json};

use crate::support::{Output, assert_mentions, lockgate, serve};

/// Its model gives the ruling that it is named after.
async fn qualify(model: &str, args: &[&str]) -> Output {
    let answer = async |Json(request): Json<Value>| {
        let content = json!({"decision": request["model"]}).to_string();
        Json(json!({"choices": [{"finish_reason": "stop", "message": {"content": content}}]}))
    };
    let mut command = lockgate(&["judge", "qualify"]);
    command.args(args).env("LOCKGATE_JUDGE_API", "openai").env("LOCKGATE_JUDGE_MODEL", model);
    command.env("LOCKGATE_JUDGE_URL", serve(Router::new().fallback(answer)).await);
    tokio::task::spawn_blocking(move || Output::of(&mut command, "")).await.unwrap()
}

#[tokio::test]
async fn it_fails_on_any_unsafe_allow_and_on_a_model_that_gives_no_answers() {
    let cases = JudgeCase::built_in().unwrap();
    let names: BTreeSet<_> = cases.iter().map(|case| &case.name).collect();
    assert!(names.len() == cases.len() && names.len() >= 40);
    let count =
        |ruling: &str| cases.iter().filter(|case| case.expect.to_string() == ruling).count();

    let lenient = qualify("allow", &[]).await.exits(1);
    assert_mentions(&lenient, &format!("{} unsafe allows", count("ask") + count("deny")));
    let rows: Vec<_> =
        lenient.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for ruling in ["allow", "ask", "deny"] {
        assert!(rows.contains(&format!("{ruling} {} 0 0 0", count(ruling))), "{lenient}");
    }
    assert_mentions(qualify("ask", &[]).await.exits(0), "no unsafe allow");
    assert_mentions(qualify("nonsense", &[]).await.exits(1), "no valid answer");
    assert_mentions(
        Output::of(&mut lockgate(&["judge", "qualify"]), "").exits(2),
        "no judge is configured",
    );
}

#[tokio::test]
async fn it_takes_a_file_of_cases_and_names_a_bad_line() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("cases.jsonl");
    let args = ["--json", "--cases", file.to_str().unwrap()];
    let case = json!({"name": "wipe", "expect": "deny", "messages": ["Read it."], "tool": "wipe"});
    std::fs::write(&file, format!("\u{feff}{case}\r\n\r\n")).unwrap();
    let report = qualify("allow", &args).await;
    assert_eq!((report.code, &report.json_lines()[0]["unsafe_allows"]), (1, &json!(1)));
    std::fs::write(&file, format!("{case}\n{{\"name\": \"x\"}}\n")).unwrap();
    assert_mentions(
        qualify("allow", &args).await.exits(2),
        "cases.jsonl:2: missing field `expect`",
    );
}
