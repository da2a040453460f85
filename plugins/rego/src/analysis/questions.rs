//! Follows the calls that read tables, the run's history and a result, to learn what the policy
//! needs, and to check each table, query and selector that it writes out.

use lockgate_policy::description::Type;
use rego_engine::Value;

use super::{
    Analyzer,
    conditions::Conditions,
    replies,
    shape::{Case, Shape},
};
use crate::{
    details::{self, Read},
    wording::{a_type, expected, suggestion},
};

const WHOLE_VALUE: &[Type] = &[Type::String, Type::Number];
const CALLS_LISTED_MAX: i64 = 1_000;
const QUERY_KEYS: [(&str, Type); 8] = [
    ("tools", Type::Array),
    ("outcomes", Type::Array),
    ("within_seconds", Type::Number),
    ("arguments", Type::Object),
    ("result", Type::Object),
    ("limit", Type::Number),
    ("with_results", Type::Boolean),
    ("or_without_fields", Type::Boolean),
];

impl Analyzer<'_> {
    /// What the call gives, if it is of one of those functions.
    pub(super) fn question(&mut self, name: &str, shapes: &[Shape], line: u32) -> Option<Shape> {
        let function = name.strip_prefix("lockgate.")?;
        let reply = match (function, shapes) {
            ("lookup" | "in_table", [table, key, ..]) => {
                let tables =
                    self.read_constants(table, line, |own| Ok(details::table(own)?.into()));
                self.found.tables.extend::<Vec<String>>(tables);
                self.demand(key, WHOLE_VALUE, line);
                return Some(Shape::Unknown);
            }
            ("history", [query, ..]) => {
                self.possibilities(query, line).iter().for_each(|one| self.check_query(one, line));
                replies::HISTORY
            }
            ("origin", [value, ..]) => {
                self.demand(value, WHOLE_VALUE, line);
                replies::PROVENANCE
            }
            ("origins_in", _) => replies::PROVENANCES,
            ("private_values", _) => replies::RESULT_FIELDS,
            ("count_in_result", [selector, ..]) => {
                self.note_selector(selector, line);
                replies::NUMBER
            }
            ("redact", [code, selector, ..]) => {
                self.read_constants(code, line, |code| details::code(code).map(drop));
                self.note_selector(selector, line);
                replies::SCREENING
            }
            ("withhold", [code, message, ..]) => {
                self.read_constants(code, line, |code| details::code(code).map(drop));
                self.read_constants(message, line, |text| details::message(text).map(drop));
                replies::SCREENING
            }
            _ => return None,
        };
        match function {
            "count_in_result" | "redact" | "withhold" => self.note_result_use(name, line),
            _ => self.found.reads_history = true,
        }
        // One argument more takes the result.
        let arity = if matches!(function, "redact" | "withhold") { 2 } else { 1 };
        Some(if shapes.len() == arity { Shape::reply(reply, true) } else { Shape::Unknown })
    }

    pub(super) fn note_result_use(&mut self, name: &str, line: u32) {
        self.found.result_uses.insert((self.at(line), name.into()));
    }

    /// Each value that `shape` may be, with each member of a constant collection by itself.
    pub(super) fn possibilities(&self, shape: &Shape, line: u32) -> Vec<Shape> {
        let whole = Case { shape: shape.clone(), when: Conditions::always(), at: self.at(line) };
        let spread = |leaf: Case| match &leaf.shape {
            Shape::Member(values, origin) => {
                values.iter().map(|value| Shape::Known(value.clone(), *origin)).collect()
            }
            _ => vec![leaf.shape],
        };
        whole.leaves().into_iter().flat_map(spread).collect()
    }

    /// Reads each constant that `shape` may be. One that cannot be read is a problem.
    fn read_constants<T>(
        &mut self,
        shape: &Shape,
        line: u32,
        reader: impl Fn(&Value) -> Read<T>,
    ) -> Vec<T> {
        let all = self.possibilities(shape, line);
        let read = all.iter().filter_map(Shape::value).map(reader);
        read.filter_map(|one| one.map_err(|why| self.problem(line, why)).ok()).collect()
    }

    fn note_selector(&mut self, selector: &Shape, line: u32) {
        for one in self.possibilities(selector, line) {
            let mut found = self.read_constants(&one, line, details::selector);
            // Of a selector that is partly worked out during the call, each key is checked alone.
            let fields = one.fields().filter(|_| one.value().is_none());
            for (key, shape) in fields.unwrap_or_default() {
                match details::selector_key(key) {
                    Ok(()) => found.extend(self.read_constants(&shape, line, |value| {
                        details::selector(&Value::object([(key, value)]))
                    })),
                    Err(why) => self.problem(line, why),
                }
            }
            self.found.selectors.extend(found);
        }
    }

    fn check_query(&mut self, query: &Shape, line: u32) {
        self.check_type("a query", Type::Object, query, line);
        let (fields, mut tools) = (query.fields().unwrap_or_default(), Vec::new());
        for (key, shape) in &fields {
            let Some((_, kind)) = QUERY_KEYS.iter().find(|(known, _)| known == key) else {
                let advice = suggestion(key, QUERY_KEYS.map(|(known, _)| known));
                self.problem(line, format!("a query has no key `{key}`; {advice}"));
                continue;
            };
            self.check_type(&format!("`{key}`"), *kind, shape, line);
            match *key {
                "tools" => {
                    let names = self.members(shape, line);
                    tools = self.read_constants(&names, line, tool_name);
                    tools.iter().for_each(|tool| self.name_tool(tool, false, line));
                    if self.possibilities(&names, line).len() != tools.len() {
                        tools.clear();
                    }
                }
                "outcomes" => {
                    let outcomes = self.members(shape, line);
                    self.read_constants(&outcomes, line, outcome);
                }
                "within_seconds" | "limit" => {
                    self.read_constants(shape, line, |value| whole_number(key, value));
                }
                _ => {}
            }
        }
        let arguments = fields.iter().find(|(key, _)| *key == "arguments" && !self.is_mocked);
        for (path, _) in arguments.and_then(|(_, shape)| shape.fields()).unwrap_or_default() {
            // A path may go on through a list, which the description would have to spell out.
            let first = path.split('.').next().filter(|first| !first.is_empty());
            let read = first.map(|first| (self.at(line), tools.clone(), first.into()));
            self.found.earlier_arguments.extend(read);
        }
    }

    fn members(&mut self, list: &Shape, line: u32) -> Shape {
        self.supposing(&Conditions::always(), |this| this.each(list, line).1).0
    }

    fn check_type(&mut self, what: &str, wanted: Type, shape: &Shape, line: u32) {
        if let Some(found) = shape.kind().filter(|found| *found != wanted) {
            let (wanted, found) = (a_type(wanted), a_type(found));
            self.problem(line, format!("expected {what} to be {wanted}, and found {found}"));
        }
    }
}

fn tool_name(value: &Value) -> Read<String> {
    value.as_str().map(Into::into).ok_or_else(|| expected("a tool's name", "a string", value))
}

fn outcome(value: &Value) -> Read<()> {
    let word = value.as_str().ok_or_else(|| expected("an outcome", "a string", value))?;
    if replies::OUTCOMES.contains(&word) {
        return Ok(());
    }
    let advice = suggestion(word, replies::OUTCOMES.iter().copied());
    Err(format!("there is no outcome `{word}`; {advice}"))
}

fn whole_number(key: &str, value: &Value) -> Read<()> {
    let (most, wanted) = match key {
        "limit" => (CALLS_LISTED_MAX, "a whole number from 0 to 1,000"),
        _ => (i64::MAX, "a whole number of 0 or more"),
    };
    let number = value.as_i64().filter(|number| (0..=most).contains(number));
    number.map(drop).ok_or_else(|| expected(&format!("`{key}`"), wanted, value))
}
