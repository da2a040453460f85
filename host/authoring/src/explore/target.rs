//! A tool that is to be searched, with the calls to start from.

use std::{collections::HashSet, rc::Rc};

use lockgate_gate::{Limits, Tool, ToolSet};
use rand::rngs::StdRng;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    Call, axes,
    axis::{Axis, Step, Variable},
    hints::{Hints, distinct},
    random, schema,
};

/// How many other calls to try if a schema's plain call is not valid,
/// as with `oneOf` or `dependentRequired`.
const ATTEMPTS_AT_A_VALID_CALL: usize = 400;
const EXAMPLES_MAX: usize = 40;
const NAMES_FOR_A_PATTERN_MAX: usize = 32;

pub struct Target {
    /// The plainest call that is valid.
    pub plain: Rc<Call>,
    /// A call with every optional argument, and the calls of the bundle's tests.
    pub seeds: Vec<Rc<Call>>,
    pub axes: Vec<Axis>,
}

/// A tool for which no valid call could be made.
#[derive(Debug, Serialize)]
pub struct Untried {
    pub tool: String,
    pub reason: String,
}

impl Target {
    pub fn all(
        sets: &[ToolSet],
        hints: &Hints,
        now_ms: u64,
        rng: &mut StdRng,
    ) -> (Vec<Self>, Vec<Untried>) {
        let (mut targets, mut untried, mut entries) = (Vec::new(), Vec::new(), HashSet::new());
        let run_axes = [false, true].map(|is_read_only| axes::of_run(hints, now_ms, is_read_only));
        for (tool_set, set) in sets.iter().enumerate() {
            for tool in set.iter() {
                let schema = schema_of(set, tool);
                if !entries.insert((&tool.name, &tool.declaration_json, schema.clone())) {
                    continue;
                }
                for name in names_of(set, tool, hints) {
                    let empty = Call { tool_set, tool: name.clone(), ..Call::default() };
                    match Self::new(empty, tool, &schema, hints, rng) {
                        Ok(mut target) => {
                            let own = &run_axes[usize::from(tool.declaration.read_only)];
                            target.axes.extend(own.iter().cloned());
                            targets.push(target);
                        }
                        Err(reason) => untried.push(Untried { tool: name, reason }),
                    }
                }
            }
        }
        (targets, untried)
    }

    fn new(
        empty: Call,
        tool: &Tool,
        document: &Value,
        hints: &Hints,
        rng: &mut StdRng,
    ) -> Result<Self, String> {
        let validator = tool.schema.compiled().map_err(|why| why.to_string())?;
        let validate =
            |call: &Call| validator.validate(&call.arguments, Limits::default().schema.work);
        let is_valid = |call: &Call| call.arguments.is_object() && validate(call).is_ok();
        let covers = |name: &String| {
            name.strip_suffix('*')
                .map_or(*name == empty.tool, |start| empty.tool.starts_with(start))
        };
        let reads = hints
            .reads
            .iter()
            .filter(|read| read.tools.is_empty() || read.tools.iter().any(covers));
        let paths: Vec<_> = reads.map(|read| read.path.as_slice()).collect();
        let shape = schema::read(document, &paths);
        let axes = axes::of_arguments(&shape, hints);

        let arguments = shape.plain().filter(Value::is_object).unwrap_or_else(|| Map::new().into());
        let first = Call { arguments, ..empty.clone() };
        let tested = hints.examples.iter().filter(|call| call.tool == empty.tool);
        let tested = distinct(tested.map(|call| Call { tool_set: empty.tool_set, ..call.clone() }));
        let tested: Vec<_> = tested.into_iter().filter(is_valid).take(EXAMPLES_MAX).collect();
        let attempts = (0..ATTEMPTS_AT_A_VALID_CALL).map(|_| random::scramble(&first, &axes, rng));
        let given =
            tested.iter().map(|call| Call { arguments: call.arguments.clone(), ..empty.clone() });
        let Some(plain) = [first.clone()].into_iter().chain(attempts).chain(given).find(is_valid)
        else {
            let why = validate(&first).err().map(|why| format!(" ({why})")).unwrap_or_default();
            return Err(format!(
                "no call that was made matches its schema{why}; a case in tests.yaml would give the search a start"
            ));
        };

        let mut full = plain.clone();
        for axis in &axes {
            if axis.get(&full).is_none() && axis.plain().is_some() {
                full = axis.put(&full, axis.plain(), is_valid).unwrap_or(full);
            }
        }
        let seeds = [full].into_iter().chain(tested).map(Rc::new).collect();
        Ok(Self { plain: Rc::new(plain), seeds, axes })
    }

    pub fn of<'a>(targets: &'a [Self], call: &Call) -> Option<&'a Self> {
        targets.iter().find(|target| target.takes(call))
    }

    pub fn takes(&self, call: &Call) -> bool {
        (self.plain.tool_set, &self.plain.tool) == (call.tool_set, &call.tool)
    }

    /// The plain values of whatever stands at these steps, in any item of a list.
    pub fn plain_values(&self, steps: &[Step]) -> Vec<Value> {
        let alike = |(own, other): (&Step, &Step)| {
            own == other || matches!((own, other), (Step::Index(0), Step::Index(_)))
        };
        let is_there = |axis: &&Axis| match &axis.variable {
            Variable::Argument(path) => {
                path.steps.len() == steps.len() && path.steps.iter().zip(steps).all(alike)
            }
            _ => false,
        };
        let whole = steps.is_empty().then(|| self.plain.arguments.clone());
        distinct(whole.into_iter().chain(self.axes.iter().filter(is_there).filter_map(Axis::plain)))
    }
}

/// Lists the names of the tools, and of their arguments at any depth.
pub fn names_in(sets: &[ToolSet]) -> HashSet<String> {
    fn visit(value: &Value, names: &mut HashSet<String>) {
        names.extend(value["properties"].as_object().into_iter().flat_map(Map::keys).cloned());
        let members = value.as_object().into_iter().flat_map(Map::values);
        members.chain(value.as_array().into_iter().flatten()).for_each(|inner| visit(inner, names));
    }
    let mut names = HashSet::new();
    for (set, tool) in sets.iter().flat_map(|set| set.iter().map(move |tool| (set, tool))) {
        names.insert(tool.name.to_string());
        visit(&schema_of(set, tool), &mut names);
    }
    names
}

fn schema_of(set: &ToolSet, tool: &Tool) -> Value {
    let entry: Value = serde_json::from_str(set.entry(tool)).unwrap_or_default();
    entry["inputSchema"].clone()
}

/// A pattern is called by a made-up name, and by those of the policy's names that it accepts.
fn names_of(set: &ToolSet, tool: &Tool, hints: &Hints) -> Vec<String> {
    if !tool.declaration.pattern {
        return vec![tool.name.to_string()];
    }
    let named = [tool.name.as_str()].into_iter().chain(hints.tools.iter().map(String::as_str));
    let tested = hints.examples.iter().map(|call| call.tool.clone());
    // A policy that does not say which tools it names has them among its constants.
    let is_word = |text: &&String| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let guessed = hints.texts.iter().filter(is_word).filter(|_| hints.tools.is_empty());
    let names = named.map(|name| name.replace('*', "other")).chain(tested).chain(guessed.cloned());
    let is_matched = |name: &String| set.resolve(name).is_some_and(|own| own.name == tool.name);
    distinct(names.filter(is_matched)).into_iter().take(NAMES_FOR_A_PATTERN_MAX).collect()
}
