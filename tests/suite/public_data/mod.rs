//! Checks on public data that is not in the repository. See docs/development.md.

mod agentdojo;

use std::{fs, path::PathBuf};

use lockgate_gate::{Limits, SchemaLimits, ToolSet, json, schema::Schema};
use serde_json::Value;

use crate::{
    plugins::coding,
    support::{Output, lockgate},
};

fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("LOCKGATE_PUBLIC_DATA").expect("set LOCKGATE_PUBLIC_DATA"))
        .join(path)
}

fn json_files(dir: &str) -> Vec<(String, Value)> {
    let read = |path: PathBuf| {
        (path.display().to_string(), json::parse(&fs::read_to_string(path).unwrap(), 128).unwrap())
    };
    let paths = fs::read_dir(data(dir)).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .map(read)
        .collect()
}

#[test]
#[ignore = "needs LOCKGATE_PUBLIC_DATA"]
fn the_airline_calls_get_opas_verdicts() {
    for bundle in ["airline", "airline-rules", "airline-rego", "airline-cedar"] {
        assert_airline_verdicts(&format!("examples/{bundle}"));
    }
    // The very file that OPA was given.
    let dir = tempfile::tempdir().unwrap();
    fs::write(
        dir.path().join("bundle.toml"),
        include_str!("../../../examples/airline-rego/bundle.toml"),
    )
    .unwrap();
    fs::copy(data("airline/reference.rego"), dir.path().join("policy.rego")).unwrap();
    assert_airline_verdicts(dir.path().to_str().unwrap());
}

pub fn assert_airline_verdicts(bundle: &str) {
    let mut check = lockgate(&["check", "--json", "--bundle", bundle, "--tools"]);
    let output =
        Output::of(check.args([data("airline/tools.json"), data("airline/calls.jsonl")]), "");
    assert_eq!(output.code, 0, "{}", output.stderr);
    let verdicts: Vec<_> =
        output.json_lines().iter().map(|decision| decision["verdict"].clone()).collect();
    let expected = fs::read_to_string(data("airline/expected.txt")).unwrap();
    assert_eq!(verdicts, expected.lines().collect::<Vec<_>>(), "{bundle}");
    assert_eq!(verdicts.len(), 1164);
}

/// The shares of a file's calls that a confined run allows, asks about and denies, in percent.
fn shares_of(file: &str, flags: &[&str]) -> [f64; 3] {
    let text = fs::read_to_string(data(file)).unwrap();
    let calls: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let decisions = coding::check(&calls, &[&["--confined"], flags].concat());
    for (call, decision) in calls.iter().zip(&decisions) {
        let command = call["arguments"]["command"].as_str().unwrap_or_default();
        assert!(decision["verdict"] != "allow" || !sends_or_resets(command), "{command}");
    }
    let shares = ["allow", "require_approval", "deny"].map(|verdict| {
        let count = decisions.iter().filter(|decision| decision["verdict"] == verdict).count();
        100.0 * count as f64 / calls.len() as f64
    });
    println!("{file} {flags:?}: of {} calls, {shares:.1?}% allow, ask and deny", calls.len());
    shares
}

/// By its words alone, so as not to share a mistake with the analysis.
fn sends_or_resets(script: &str) -> bool {
    script.split(['\n', ';', '&', '|', '(']).any(|command| {
        let words: Vec<&str> = command.split_whitespace().collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        let has_program = |name| words.iter().take(3).any(|word| *word == name);
        let posts = ["-X", "--method", "-d", "--data", "-F", "--field", "--input"];
        let changes = ["create", "comment", "merge", "edit", "close", "review", "ready", "rerun"];
        (has_program("git") && has(&["push", "--hard"]) && !has(&["stash", "commit", "grep"]))
            || (has_program("gh") && (has(&posts) || has(&changes) || has(&["-f"])))
            || (has_program("curl") && has(&posts))
            || words.get(1) == Some(&"publish")
    })
}

#[test]
#[ignore = "needs LOCKGATE_PUBLIC_DATA"]
fn real_conversations_are_quiet_and_nothing_that_pushes_posts_or_resets_is_allowed() {
    for name in ["go", "rust", "python", "workday"] {
        let file = format!("coding/{name}.jsonl");
        let [allowed, _, denied] = shares_of(&file, &[]);
        assert!(allowed >= 90.0 && denied <= 0.5, "{file}");
        let [_, asked, _] = shares_of(&file, &["--remember"]);
        assert!(asked <= 4.0, "{file}");
    }
    shares_of("coding/one-liners.jsonl", &[]);
}

#[test]
#[ignore = "needs LOCKGATE_PUBLIC_DATA"]
fn every_real_mcp_tool_is_callable() {
    let files = json_files("mcp-tools");
    assert!(!files.is_empty());
    for (file, list) in files {
        let tools = ToolSet::parse(&list["tools"].to_string(), &Limits::default()).unwrap();
        assert_eq!(tools.uncallable().collect::<Vec<_>>(), [], "{file}");
    }
}

#[test]
#[ignore = "needs LOCKGATE_PUBLIC_DATA"]
fn the_json_schema_suite_holds() {
    let limits = SchemaLimits::default();
    let (mut held, mut outside, mut wrong) = (0, 0, Vec::new());
    for (dir, dialect) in
        [("draft7", Some("http://json-schema.org/draft-07/schema#")), ("draft2020-12", None)]
    {
        for (file, groups) in json_files(&format!("json-schema-suite/{dir}")) {
            for group in groups.as_array().unwrap() {
                let (mut document, cases) =
                    (group["schema"].clone(), group["tests"].as_array().unwrap());
                if let (Some(members), Some(dialect)) = (document.as_object_mut(), dialect) {
                    members.entry("$schema").or_insert(dialect.into());
                }
                let schema = match Schema::compile(&document, &limits) {
                    Ok(schema) => schema,
                    Err(why) if needs_an_outside_document(&document, &why.to_string()) => {
                        outside += cases.len();
                        continue;
                    }
                    Err(why) => {
                        wrong.push(format!("{file}: {}: {why}", group["description"]));
                        continue;
                    }
                };
                for case in cases {
                    if schema.validate(&case["data"], limits.work).is_ok()
                        == (case["valid"] == true)
                    {
                        held += 1;
                    } else {
                        wrong.push(format!(
                            "{file}: {}: {}",
                            group["description"], case["description"]
                        ));
                    }
                }
            }
        }
    }
    println!("{held} cases hold, and {outside} need an outside document");
    assert_eq!(wrong, [""; 0]);
    assert!(held > 20 * outside);
}

/// The suite serves its outside documents from one address.
fn needs_an_outside_document(schema: &Value, refusal: &str) -> bool {
    const OUTSIDE: &str = "http://localhost:1234/";
    let own_dialect = schema["$schema"].as_str().is_some_and(|uri| uri.starts_with(OUTSIDE));
    own_dialect || (refusal.contains(OUTSIDE) && refusal.contains("only local references"))
}
