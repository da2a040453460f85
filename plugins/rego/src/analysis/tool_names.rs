//! The tests of `input.tool` by a prefix, a pattern or a part of its name.

use rego_engine::{
    Location, Value,
    builtins::{self, Lookup},
};

use super::{
    Analyzer,
    conditions::Conditions,
    domain::Domain,
    path::Path,
    shape::{Origin, Shape},
};
use crate::environment::Probe;

/// A call that names no tool outright, so that only trying it on each can show a mistake.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameTest {
    pub at: Location,
    function: String,
    /// `None` stands for the tool's name.
    arguments: Vec<Option<Value>>,
    is_lowered: bool,
}

impl NameTest {
    pub fn pattern(&self) -> &str {
        self.arguments.iter().flatten().find_map(Value::as_str).unwrap_or_default()
    }

    pub fn may_pass(&self, tool: &str) -> bool {
        let Lookup::Found(builtin) = builtins::lookup(&self.function) else { return true };
        let tool = Value::from(if self.is_lowered { tool.to_lowercase() } else { tool.into() });
        let or_tool = |argument: &Option<Value>| argument.as_ref().unwrap_or(&tool).clone();
        let arguments: Vec<_> = self.arguments.iter().map(or_tool).collect();
        (builtin.call)(&arguments, &mut Probe::default()) != Ok(Some(false.into()))
    }
}

impl Analyzer<'_> {
    pub(super) fn name_tool(&mut self, name: &str, is_key: bool, line: u32) {
        if !self.is_mocked && !matches!(name, "" | "*") {
            let named = (name.into(), self.at(line));
            if is_key { &mut self.found.tool_keys } else { &mut self.found.tools }.insert(named);
        }
    }

    /// When a call of a built-in function holds, if it picks tools by name.
    pub(super) fn tool_test(
        &mut self,
        name: &str,
        shapes: &[Shape],
        line: u32,
    ) -> Option<Conditions> {
        match (name, shapes) {
            ("startswith", [tool, start]) if is_tool(tool) => Some(self.tool_prefix(start, line)),
            ("strings.any_prefix_match", [tool, starts]) if is_tool(tool) => {
                let is_one = starts.as_str().is_some();
                let starts = if is_one { starts.clone() } else { self.each(starts, line).1 };
                Some(self.tool_prefix(&starts, line))
            }
            ("glob.match", [pattern, _, tool])
                if is_tool(tool)
                    && let Some(pattern) = pattern.as_str()
                    && is_plain(pattern.strip_suffix('*').unwrap_or(pattern)) =>
            {
                self.name_tool(pattern, false, line);
                Some(of_tool(Domain::starting_with(pattern.trim_end_matches('*'))).inexact())
            }
            ("regex.match", [pattern, tool])
                if is_tool(tool)
                    && let Some(names) = pattern.as_str().and_then(alternatives) =>
            {
                names.iter().for_each(|name| self.name_tool(name, false, line));
                Some(of_tool(Domain::among(names.into_iter().map(Value::from)).soft_if(true)))
            }
            ("startswith" | "endswith" | "contains", [_, _])
            | ("regex.match", [_, _])
            | ("glob.match", [_, _, _]) => {
                self.note_name_test(name, shapes, line);
                None
            }
            _ => None,
        }
    }

    pub(super) fn note_name_test(&mut self, function: &str, shapes: &[Shape], line: u32) {
        let is_lowered = shapes.iter().any(|shape| matches!(shape, Shape::LoweredTool));
        let arguments: Vec<_> = shapes.iter().map(|shape| shape.value().cloned()).collect();
        let is_of_tool = is_lowered || shapes.iter().any(is_tool);
        if is_of_tool && arguments.iter().flatten().count() + 1 == shapes.len() && !self.is_mocked {
            let test =
                NameTest { at: self.at(line), function: function.into(), arguments, is_lowered };
            self.found.name_tests.insert(test);
        }
    }

    fn tool_prefix(&mut self, starts: &Shape, line: u32) -> Conditions {
        let Some((values, origin)) = starts.constants().filter(|(all, _)| !all.is_empty()) else {
            return Conditions::unknown();
        };
        let each = values.iter().filter_map(Value::as_str).map(|start| {
            self.name_tool(&format!("{start}*"), false, line);
            of_tool(Domain::starting_with(start).soft_if(origin == Origin::Data))
        });
        let any = Conditions::any(each.collect::<Vec<_>>());
        if starts.value().is_some() { any } else { any.inexact() }
    }
}

pub fn is_tool(shape: &Shape) -> bool {
    matches!(shape, Shape::Input(path) if path.is(&["tool"]))
}

fn of_tool(domain: Domain) -> Conditions {
    Conditions::field(&Path::of(&["tool"]), domain)
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-'))
}

/// The names in `^(a|b)$`.
fn alternatives(pattern: &str) -> Option<Vec<&str>> {
    let group = pattern.strip_prefix("^(")?.strip_suffix(")$")?;
    let names: Vec<_> = group.trim_start_matches("?:").split('|').collect();
    names.iter().all(|name| is_plain(name)).then_some(names)
}
