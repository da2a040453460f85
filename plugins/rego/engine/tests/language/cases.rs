//! Runs the programs in `cases/`, which blank lines part.
//!
//! A case is the rules of the package `t`, from line 2. `--- package NAME` starts another module,
//! and `input:` and `data:` give JSON. After `=>` comes `data.t` as JSON, or `refused LINE: TEXT`
//! or `fails LINE: TEXT`. But for `differences.txt`, OPA 1.17 gives the same values, and refuses or
//! fails on the same programs with `--strict-builtin-errors`.

use rego_engine::{Evaluator, Input, json};

use crate::{World, compile_all, value};

#[test]
fn each_case_has_its_outcome() {
    let files = [
        include_str!("cases/syntax.txt"),
        include_str!("cases/rules.txt"),
        include_str!("cases/bodies.txt"),
        include_str!("cases/differences.txt"),
    ];
    let mut failures = String::new();
    for case in files.iter().flat_map(|file| file.trim().split("\n\n")) {
        let (program, expected) = case.split_once("\n=> ").unwrap();
        let (holds, found) = match run(program) {
            Ok(found) => (json::parse(expected).ok() == Some(value(&found)), found),
            Err(found) => (found.starts_with(expected), found),
        };
        if !holds {
            failures += &format!("{case}\nbut {found}\n\n");
        }
    }
    assert!(failures.is_empty(), "\n{failures}");
}

fn run(case: &str) -> Result<String, String> {
    let (mut sources, mut input, mut data) =
        (vec!["package t\n".to_owned()], Input::default(), "{}");
    for line in case.lines() {
        match line.split_once(' ') {
            Some(("input:", text)) => input = Input::new(value(text)),
            Some(("data:", text)) => data = text,
            Some(("---", package)) => sources.push(format!("{package}\n")),
            _ => sources.last_mut().unwrap().extend([line, "\n"]),
        }
    }
    let program = compile_all(&sources, data)
        .map_err(|error| format!("refused {}: {}", error.line, error.message))?;
    let result = Evaluator::new(&program, input, &mut World::default()).value_of(&["t"]);
    let result = result.map_err(|error| format!("fails {}: {}", error.line, error.message))?;
    Ok(json::to_string(&result.unwrap()))
}
