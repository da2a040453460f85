//! The tools that a name in a policy stands for.

use std::{cell::OnceCell, collections::BTreeMap};

use lockgate_gate::{Tool, ToolSet, Touches};
use lockgate_policy::description::Input;
use serde_json::Value;

use super::{budget::Budget, schema::Schema};

pub struct Tools<'a> {
    set: &'a ToolSet,
    pub budget: Budget,
    /// Schemas are parsed when first needed, since a policy names few of a large set.
    schemas: BTreeMap<&'a str, OnceCell<Value>>,
}

impl<'a> Tools<'a> {
    pub fn new(set: &'a ToolSet) -> Self {
        Self {
            set,
            budget: Budget::default(),
            schemas: set.iter().map(|tool| (tool.name.as_str(), OnceCell::new())).collect(),
        }
    }

    /// A final `*` stands for any ending.
    pub fn named(&self, name: &str) -> Vec<&'a Tool> {
        if let Some(tool) = self.set.get(name).filter(|_| !name.ends_with('*')) {
            return vec![tool];
        }
        if !self.budget.spend(self.schemas.len()) {
            return Vec::new();
        }
        let Some(prefix) = name.strip_suffix('*') else {
            return self.set.resolve(name).into_iter().collect();
        };
        let overlaps = |tool: &&Tool| {
            let own = tool.name.as_str();
            own.starts_with(prefix)
                || (tool.declaration.pattern && prefix.starts_with(own.trim_end_matches('*')))
        };
        self.set.iter().filter(overlaps).collect()
    }

    /// With no names, this returns every tool.
    pub fn among(&self, names: &[String]) -> Vec<&'a Tool> {
        match names {
            [] if self.budget.spend(self.schemas.len()) => self.set.iter().collect(),
            names => names.iter().flat_map(|name| self.named(name)).collect(),
        }
    }

    pub fn schema(&self, tool: &Tool) -> Schema<'_> {
        // A schema that cannot be read rules nothing out.
        let parse = || serde_json::from_str(tool.schema.json()).unwrap_or(Value::Bool(true));
        let cell = self.schemas.get(tool.name.as_str());
        Schema::new(cell.map_or(&Value::Bool(true), |cell| cell.get_or_init(parse)), &self.budget)
    }

    pub fn lacks(&self, name: &str) -> Option<String> {
        if !self.named(name).is_empty() || self.budget.is_spent() {
            return None;
        }
        let advice =
            super::advice(name.trim_end_matches('*'), &self.schemas.keys().copied().collect());
        Some(match name.strip_suffix('*') {
            Some(prefix) => format!("no tool's name starts with `{prefix:.128}`; {advice}"),
            None => format!("there is no tool `{name:.128}`; {advice}"),
        })
    }

    /// Facts come from a tool's declaration, and are empty without one.
    pub fn lack_facts(&self, input: &Input) -> Option<String> {
        let kind = input.name.strip_prefix("facts.")?;
        let gives = |touches: &Touches| {
            let paths = [&touches.reads, &touches.writes, &touches.deletes, &touches.globs];
            !touches.commands.is_empty()
                || match kind {
                    "commands" => false,
                    "urls" => !touches.urls.is_empty(),
                    "paths" => {
                        touches.directory.is_some() || paths.iter().any(|list| !list.is_empty())
                    }
                    _ => true,
                }
        };
        let tools = self.among(&input.tools);
        if tools.is_empty() || tools.iter().flat_map(|tool| &tool.declaration.touches).any(gives) {
            return None;
        }
        let subject = match tools[..] {
            [tool] => format!("`{}` does not declare", tool.name),
            _ => "no tool that it is about declares".into(),
        };
        Some(format!(
            "this reads a call's {kind}, which are always empty: {subject} an argument that holds \
             any, under `touches` in its `declaration`"
        ))
    }
}
