//! Runs the same calls through this crate's parser, compiler and evaluator.

use jiff::{Timestamp, tz::TimeZone};
use rego_engine::{Environment, Error, Evaluator, Input, Program, Value, builtins::Host};

use crate::{Answers, Batch};

/// A host that has only the time zones.
struct Zones;

impl Host for Zones {
    fn now_ns(&mut self) -> Result<i64, String> {
        Err("there is no clock".into())
    }

    fn zone_offset(&mut self, zone: &str, seconds: i64) -> Result<Option<(i32, String)>, String> {
        Ok(TimeZone::get(zone).ok().map(|zone| {
            let info = zone.to_offset_info(Timestamp::from_second(seconds).unwrap());
            (info.offset().seconds(), info.abbreviation().into())
        }))
    }

    fn print(&mut self, _: &str) -> Result<(), String> {
        Err("there is no log".into())
    }

    fn call(&mut self, name: &str, _: &[Value]) -> Result<Option<Value>, String> {
        Err(format!("there is no {name}"))
    }
}

impl Environment for Zones {
    fn fetch(&mut self, _: &[&str]) -> Result<Option<Value>, String> {
        Err("nothing is lazy".into())
    }
}

fn compile(expression: &str) -> Result<Program, Vec<Error>> {
    let source = format!("package t\nr := result if {{ a := input; result := {expression} }}");
    Program::compile(&[rego_engine::parse(0, &source).unwrap()], Value::Object(Default::default()))
}

pub fn evaluate(batch: &Batch) -> Answers {
    let program = compile(&batch.expression()).unwrap();
    let mut answers = Answers { printed: Vec::new(), errors: 0 };
    for args in &batch.calls {
        let result = Evaluator::new(&program, Input::new(args.clone().into()), &mut Zones)
            .value_of(&["t", "r"]);
        answers.errors += usize::from(result.is_err());
        answers.printed.push(result.ok().flatten().map(|value| value.to_string()));
    }
    answers
}

/// Why a module with this expression does not load.
pub fn refusal(expression: &str) -> Option<String> {
    Some(compile(expression).err()?[0].message.clone())
}
