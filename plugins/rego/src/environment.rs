//! What an evaluation may ask of Lockgate: the lazy parts of the input, the time, zones and the
//! `lockgate` functions.

use lockgate_policy::{Call, Context, Counter, Match};
use rego_engine::{Environment, Input, Value, builtins::Host, json};

use crate::{questions, screening, wording::expected};

/// A test that does not say `with time.now_ns as …` runs at 2024-10-04T12:00:00Z.
const TEST_TIME_NS: i64 = 1_728_043_200_000_000_000;

type Answer = Result<Option<Value>, String>;

/// For one call, or else for the policy's own tests.
pub struct Gate<'a, 'c> {
    pub context: &'a mut Context<'c>,
    pub is_testing: bool,
    /// Why the result could not be read. A policy that walks all of `input` would not be told.
    pub unread_result: Option<String>,
}

/// Answers nothing, and so shows whether a value depends on the call.
#[derive(Default)]
pub struct Probe {
    pub was_asked: bool,
}

/// The parts of the input that are fetched only if a policy reads them.
pub fn lazy_parts() -> Input {
    let lazy: [&[&str]; 4] =
        [&["facts"], &["context"], &["context", "has_agent"], &["context", "permissions"]];
    lazy.into_iter().fold(Input::default(), Input::with_lazy)
}

pub fn input(lazy_parts: &Input, call: &Call) -> Result<Input, String> {
    let arguments = json::parse(call.arguments_json())
        .map_err(|error| format!("cannot read the arguments: {}", error.message))?;
    let eager = Value::object([("tool", call.tool().into()), ("arguments", arguments)]);
    Ok(lazy_parts.with_value(eager))
}

pub fn input_with_result(lazy_parts: &Input, call: &Call) -> Result<Input, String> {
    Ok(input(lazy_parts, call)?.with_lazy(&["result"]).with_lazy(&["result", "value"]))
}

pub fn counter(scope: &Value, key: &Value) -> Result<Counter, String> {
    let key = key.as_str().ok_or_else(|| expected("a counter's key", "a string", key))?;
    match scope.as_str() {
        Some("run") => Ok(Counter::run(key)),
        Some("tenant") => Ok(Counter::tenant(key)),
        _ => Err(expected("a counter's scope", r#""run" or "tenant""#, scope)),
    }
}

impl<'a, 'c> Gate<'a, 'c> {
    pub fn new(context: &'a mut Context<'c>) -> Self {
        Self { context, is_testing: false, unread_result: None }
    }

    fn run(&self) -> Value {
        let context = &self.context;
        let names = context.attribute_names().into_iter();
        let attributes = names.filter_map(|name| Some((name.clone(), context.attribute(&name)?)));
        Value::object([
            ("attributes", Value::object(attributes)),
            ("now_ms", context.now_ms().into()),
            ("trust_tier", context.trust_tier().into()),
            ("autonomous", context.autonomous().into()),
            ("confined", context.confined().into()),
            ("tool_is_read_only", context.tool_is_read_only().into()),
        ])
    }

    fn permissions(&self) -> Answer {
        match self.context.permissions() {
            Ok(permissions) => parsed(&serde_json::to_string(&permissions).unwrap_or_default()),
            Err(error) => Err(format!("{error}; test `input.context.has_agent` first")),
        }
    }

    fn total(&self, counter: &Counter) -> Answer {
        if self.is_testing {
            return Ok(Some(0.into()));
        }
        parsed(&self.context.total_decimal(counter).map_err(|error| error.to_string())?.to_string())
    }

    fn match_paths(&self, pattern: &Value) -> Answer {
        let text = pattern.as_str().ok_or_else(|| expected("the pattern", "a string", pattern))?;
        let matches = if self.is_testing { Vec::new() } else { self.context.match_paths(text) };
        Ok(Some(Value::array(matches.into_iter().map(|found| match found {
            Match::Never => "never",
            Match::Maybe => "maybe",
            Match::Always => "always",
        }))))
    }
}

impl Environment for Gate<'_, '_> {
    fn fetch(&mut self, path: &[&str]) -> Answer {
        match path {
            ["facts"] => parsed(&self.context.facts_json()),
            ["context"] => Ok(Some(self.run())),
            ["context", "has_agent"] => Ok(Some(self.context.has_agent().into())),
            ["context", "permissions"] => self.permissions(),
            ["result"] => Ok(Some(Value::object([("failed", self.context.result_failed())]))),
            ["result", "value"] => parsed(&self.context.result_json()).map_err(|why| {
                self.unread_result.insert(format!("cannot read the result: {why}")).clone()
            }),
            _ => Ok(None),
        }
    }
}

impl Host for Gate<'_, '_> {
    fn now_ns(&mut self) -> Result<i64, String> {
        if self.is_testing {
            return Ok(TEST_TIME_NS);
        }
        let now =
            i64::try_from(self.context.now_ms()).ok().and_then(|ms| ms.checked_mul(1_000_000));
        now.ok_or_else(|| "the time is past the year 2262".into())
    }

    fn zone_offset(&mut self, zone: &str, seconds: i64) -> Result<Option<(i32, String)>, String> {
        let offset = self.context.zone_offset(zone, seconds).ok();
        Ok(offset.map(|offset| (offset.seconds, offset.abbreviation)))
    }

    fn print(&mut self, line: &str) -> Result<(), String> {
        lockgate_policy::print(line);
        Ok(())
    }

    fn call(&mut self, name: &str, arguments: &[Value]) -> Answer {
        match (name, arguments) {
            ("lockgate.total", [scope, key]) => self.total(&counter(scope, key)?),
            ("lockgate.match_paths", [pattern]) => self.match_paths(pattern),
            ("lockgate.redact", [code, selector]) => screening::redaction(code, selector),
            ("lockgate.withhold", [code, message]) => screening::withholding(code, message),
            _ => questions::answer((!self.is_testing).then_some(&*self.context), name, arguments),
        }
    }
}

impl Probe {
    fn refuse<T>(&mut self) -> Result<T, String> {
        self.was_asked = true;
        Err("there is no call".into())
    }
}

impl Environment for Probe {
    fn fetch(&mut self, _: &[&str]) -> Answer {
        self.refuse()
    }
}

impl Host for Probe {
    fn now_ns(&mut self) -> Result<i64, String> {
        self.refuse()
    }

    fn zone_offset(&mut self, _: &str, _: i64) -> Result<Option<(i32, String)>, String> {
        self.refuse()
    }

    fn print(&mut self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn call(&mut self, _: &str, _: &[Value]) -> Answer {
        self.refuse()
    }
}

pub fn parsed(text: &str) -> Answer {
    json::parse(text).map(Some).map_err(|error| error.message)
}
