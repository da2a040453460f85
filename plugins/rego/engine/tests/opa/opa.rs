//! Runs the `opa` on the PATH.

use std::{fmt::Write as _, path::Path, process::Command};

use rego_engine::{Value, json};

use crate::{Answers, Batch};

/// The module's lines before the first batch's.
const HEADER: &str = "package t\nimport future.keywords.in\nuntyped(x) = x\n";

fn run(args: &[&str]) -> Value {
    let output = Command::new("opa").args(args).env("TZ", "UTC").output().unwrap();
    let [printed, problems] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(printed.starts_with('{'), "opa failed: {printed:.2000}{problems:.2000}");
    json::parse(&printed).unwrap()
}

pub fn capabilities() -> Vec<Value> {
    run(&["capabilities", "--current"]).field("builtins").unwrap().as_array().unwrap().to_vec()
}

/// Each batch is one line, so that an error's row names it. The syntax is v0's, which still has
/// the deprecated built-ins.
pub fn evaluate(batches: &[Batch]) -> Vec<Answers> {
    let mut module = String::from(HEADER);
    for (at, batch) in batches.iter().enumerate() {
        let (calls, call) = (literal(&Value::array(batch.calls.clone())), batch.expression());
        let body = format!("some i, a in untyped({calls}); printed := sprintf(\"%v\", [[{call}]])");
        writeln!(module, "r{at} := {{i: printed | {body}}}").unwrap();
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!(
        "calls-{}-{}.rego",
        std::process::id(),
        batches.len()
    ));
    std::fs::write(&path, module).unwrap();
    let output = run(&[
        "eval",
        "--v0-compatible",
        "--show-builtin-errors",
        "-d",
        path.to_str().unwrap(),
        "data.t",
    ]);
    std::fs::remove_file(path).unwrap();

    let errors = output.field("errors").and_then(Value::as_array).unwrap_or_default();
    let first = |value: &Value, name| value.field(name)?.get(&0.into()).cloned();
    let expression = first(&output, "result").and_then(|result| first(&result, "expressions"));
    assert!(expression.is_some(), "opa failed: {:.2000}", output.to_string());
    let answers = |(at, batch): (usize, &Batch)| {
        let results =
            expression.as_ref().unwrap().field("value").unwrap().field(&format!("r{at}")).unwrap();
        let printed = |call: usize| {
            let in_brackets = results.field(&call.to_string())?.as_str().unwrap();
            Some(in_brackets[1..in_brackets.len() - 1].to_owned())
        };
        let row = Value::from(HEADER.lines().count() + at + 1);
        let is_its = |error: &&Value| error.field("location").unwrap().field("row") == Some(&row);
        Answers {
            printed: (0..batch.calls.len()).map(printed).collect(),
            errors: errors.iter().filter(is_its).count(),
        }
    };
    batches.iter().enumerate().map(answers).collect()
}

fn literal(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", list(items.iter().map(literal).collect())),
        Value::Set(members) if members.is_empty() => "set()".into(),
        Value::Set(members) => format!("{{{}}}", list(members.iter().map(literal).collect())),
        Value::Object(entries) => {
            let entries =
                entries.iter().map(|(key, value)| format!("{}: {}", literal(key), literal(value)));
            format!("{{{}}}", list(entries.collect()))
        }
        _ => json::to_string(value),
    }
}
