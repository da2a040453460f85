//! Declarations by tool name, laid over a tool set that someone else wrote.

use std::collections::BTreeMap;

use lockgate_api::{Error, Result};
use lockgate_gate::{Declaration, Limits, ToolSet, json::UniqueMap};
use lockgate_yaml::{Node, Read};
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};

/// What a file declares of each tool that it names.
#[derive(Default)]
pub struct Declarations {
    /// The file's name, for errors.
    file: String,
    tools: Vec<Declared>,
}

struct Declared {
    line: usize,
    tool: String,
    fields: Map<String, Value>,
}

type Entry = BTreeMap<String, Box<RawValue>>;

impl Declarations {
    /// Reads YAML or JSON. `file` is what to call it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let root = lockgate_yaml::parse(text);
        Self::read(file, &root.map_err(|error| located(file, error.line, error.problem))?)
    }

    pub(crate) fn read(file: &str, node: &Node) -> Result<Self> {
        let tools = entries(node).and_then(|tools| tools.iter().map(Declared::read).collect());
        let tools = tools.map_err(|error| located(file, error.line, error.problem))?;
        Ok(Self { file: file.into(), tools })
    }

    /// Returns the JSON array `tools`, with each declared key in place of the tool's own.
    pub fn lay_over(&self, tools: &str, limits: &Limits) -> Result<String> {
        if self.tools.is_empty() {
            return Ok(tools.into());
        }
        // What is wrong with the set itself must not be blamed on a declaration.
        let set = ToolSet::parse(tools, limits).map_err(|error| invalid(&error))?;
        let entries: Vec<UniqueMap<Box<RawValue>>> =
            serde_json::from_str(tools).map_err(|error| invalid(&error))?;
        let mut entries: Vec<Entry> = entries.into_iter().map(|entry| entry.0).collect();
        let position = |(index, entry): (usize, &Entry)| {
            Some((serde_json::from_str::<String>(entry.get("name")?.get()).ok()?, index))
        };
        let positions: BTreeMap<_, _> = entries.iter().enumerate().filter_map(position).collect();
        for declared in &self.tools {
            let refuse = |problem| located(&self.file, declared.line, problem);
            let index = positions.get(&declared.tool);
            let index = index.ok_or_else(|| refuse(unknown_tool(&declared.tool, &set)))?;
            declared.apply(&mut entries[*index], limits).map_err(refuse)?;
        }
        serde_json::to_string(&entries).map_err(Error::damaged)
    }
}

impl Declared {
    fn read((name, declaration): &(Node, Node)) -> Read<Self> {
        let (tool, mut fields) = (name.text()?, Map::new());
        for (key, node) in entries(declaration)? {
            let (field, value) = (key.text()?, node.json()?);
            // Each key is tried alone, so that a mistake has its own line.
            serde_json::from_value::<Declaration>(json!({field: value}))
                .map_err(|error| key.error(format_args!("{tool:.128}.{field:.64}: {error}")))?;
            fields.insert(field.into(), value);
        }
        Ok(Self { line: name.line(), tool: tool.into(), fields })
    }

    fn apply(&self, entry: &mut Entry, limits: &Limits) -> Result<(), String> {
        let named = |problem: &dyn std::fmt::Display| format!("`{}`: {problem}", self.tool);
        let own = entry.get("declaration").map_or("null", |own| own.get());
        let own: Option<Map<String, Value>> =
            serde_json::from_str(own).map_err(|error| named(&error))?;
        let mut merged = own.unwrap_or_default();
        merged.extend(self.fields.clone());
        // A tool may give this key beside its name too.
        if self.fields.contains_key("permission_policy") {
            entry.remove("permission_policy");
        }
        entry.insert("declaration".into(), to_raw_value(&merged).map_err(|error| named(&error))?);
        let alone = serde_json::to_string(&[entry]).map_err(|error| named(&error))?;
        match ToolSet::parse(&alone, limits) {
            Ok(_) => Ok(()),
            Err(lockgate_gate::ToolSetError::Tool { problem, .. }) => Err(named(&problem)),
            Err(error) => Err(named(&error)),
        }
    }
}

/// A mapping's entries. Unlike in a rule, an empty one is no mistake.
pub(crate) fn entries(node: &Node) -> Read<&[(Node, Node)]> {
    match node.entries() {
        Err(_) if node.json().is_ok_and(|value| value == json!({})) => Ok(&[]),
        entries => entries,
    }
}

fn unknown_tool(name: &str, set: &ToolSet) -> String {
    let likely = lockgate_yaml::nearest(name, set.iter().map(|tool| tool.name.as_str()));
    let likely = likely.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
    format!("there is no tool `{name:.128}` in the tool set{likely}")
}

fn located(file: &str, line: usize, problem: String) -> Error {
    invalid(&format_args!("{file}:{line}: {problem}"))
}

fn invalid(problem: &dyn std::fmt::Display) -> Error {
    Error::Invalid(problem.to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOLS: &str = r#"[
        {"name": "read", "inputSchema": {"properties": {"path": {"maximum": 1.10}}},
         "declaration": {"read_only": true, "trusted_output": true}},
        {"name": "send", "inputSchema": {}}
    ]"#;

    fn laid(text: &str) -> Result<String> {
        Declarations::parse("d.yaml", text)?.lay_over(TOOLS, &Limits::default())
    }

    #[test]
    fn a_declared_key_replaces_the_tools_own_and_leaves_the_rest() {
        let text =
            laid("read: {trusted_output: false, trusted_fields: [owner]}\nsend: {}").unwrap();
        let tools: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            tools[0]["declaration"],
            json!({"read_only": true, "trusted_output": false, "trusted_fields": ["owner"]})
        );
        assert!(text.contains("1.10"), "a schema stays as it was written");
        assert_eq!(laid("{}").unwrap(), TOOLS);
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        for (text, expected) in [
            ("read: {}\nsned: {}", "d.yaml:2: there is no tool `sned` in the tool set; did you"),
            ("read:\n  read_only: true\n  trusted: [a]", "d.yaml:3: read.trusted: unknown field"),
            ("read:\n  read_only: 1", "d.yaml:2: read.read_only: invalid type"),
            ("send: {}\nread: {touches: {reads: [pth]}}", "d.yaml:2: `read`: \"pth\" is not among"),
            ("read: {}\nread: {}", "d.yaml:2: `read` is given twice"),
            ("read:", "d.yaml:1: expected a mapping"),
            ("[read]", "d.yaml:1: expected a mapping"),
        ] {
            let error = laid(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
