//! Tests of the language, apart from its built-in functions.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod cases;
mod input;
mod limits;
mod reports;

use rego_engine::{Environment, Error, Evaluator, Input, Program, Value, builtins::Host, json};

/// Has `input.facts` and `input.context` to fetch, and nothing else.
#[derive(Default)]
struct World {
    /// What was fetched and printed.
    log: Vec<String>,
}

impl Host for World {
    fn now_ns(&mut self) -> Result<i64, String> {
        Ok(7)
    }

    fn zone_offset(&mut self, _: &str, _: i64) -> Result<Option<(i32, String)>, String> {
        Ok(None)
    }

    fn print(&mut self, line: &str) -> Result<(), String> {
        self.log.push(line.into());
        Ok(())
    }

    fn call(&mut self, name: &str, _: &[Value]) -> Result<Option<Value>, String> {
        Err(format!("no {name}"))
    }
}

impl Environment for World {
    fn fetch(&mut self, path: &[&str]) -> Result<Option<Value>, String> {
        self.log.push(path.join("."));
        match path {
            ["facts"] => Ok(Some(value(r#"{"opaque": null}"#))),
            ["context"] => Ok(Some(value(r#"{"tier": 2}"#))),
            _ => Err("there is no agent".into()),
        }
    }
}

fn value(text: &str) -> Value {
    json::parse(text).unwrap()
}

fn compile_all(sources: &[String], data: &str) -> Result<Program, Error> {
    let modules = sources.iter().enumerate().map(|(file, text)| rego_engine::parse(file, text));
    let modules = modules.collect::<Result<Vec<_>, _>>()?;
    Program::compile(&modules, value(data)).map_err(|mut errors| errors.remove(0))
}

/// The rules start on line 2, in the package `t`.
fn compile(rules: &str) -> Result<Program, Error> {
    compile_all(&[format!("package t\n{rules}")], "{}")
}

/// `data.t.p` as Rego writes it, or the error.
fn show_p(program: &Program, input: Input, world: &mut World) -> String {
    match Evaluator::new(program, input, world).value_of(&["t", "p"]) {
        Ok(value) => value.map_or("undefined".into(), |value| value.to_string()),
        Err(error) => error.to_string(),
    }
}
