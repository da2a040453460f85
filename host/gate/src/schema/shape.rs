//! Measures a schema with its references followed, before the library sees it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jsonschema::{Draft, ReferencingError, Registry, Retrieve, Uri, uri};
use serde_json::Value;

use super::{
    Unusable,
    meter::{self, NumberPrice},
    pattern::{Pattern, Patterns},
};

/// The most checks that may apply to one value. Nested references multiply them.
const FAN_OUT_MAX: u64 = 50_000;
/// The most subschemas that may apply to one value through one another.
const CHAIN_MAX: usize = 64;
/// Bounds the stack that compiling takes.
const NESTING_MAX: usize = 8_192;
/// The library's name for a schema without `$id`.
const ROOT_URI: &str = "json-schema:///";

/// Keywords whose subschemas apply to the same value, and so consume no input.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const IN_PLACE_BY_NAME: [&str; 2] = ["dependentSchemas", "dependencies"];
const NUMERIC: [&str; 5] =
    ["multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
/// Keywords whose entries are each a check.
const LISTS: [&str; 4] = ["enum", "required", "properties", "dependentRequired"];

#[derive(Clone, Copy)]
pub struct Shape {
    /// The most checks that apply to any one value.
    pub fan_out: u64,
    /// The longest chain of subschemas that apply to any one value.
    pub chain: usize,
    /// At least the length of any path through the schema, references included.
    pub nesting: usize,
    pub number: NumberPrice,
}

/// Subschemas are told apart by where they are in memory.
type NodeId = *const Value;

#[derive(Default)]
struct Graph {
    nodes: HashMap<NodeId, Subschema>,
    /// In the order found, so that the flaw reported is the same on every machine.
    order: Vec<NodeId>,
    /// Where a dynamic reference could lead, by anchor. `$recursiveAnchor` has the empty name.
    anchors: HashMap<String, Vec<NodeId>>,
    targets: HashSet<NodeId>,
    /// How many subschemas lead on to others.
    branches: usize,
    number: NumberPrice,
    key_patterns: Vec<Arc<Pattern>>,
}

#[derive(Default)]
struct Subschema {
    checks: u64,
    in_place: Vec<NodeId>,
    dynamic_anchors: Vec<String>,
}

impl Shape {
    /// Also compiles the patterns, and returns those that apply to members' names.
    pub fn measure(
        document: &Value,
        draft: Draft,
        patterns: &Patterns,
    ) -> Result<(Self, Vec<Arc<Pattern>>), Unusable> {
        let graph = Graph::of(document, draft, patterns)?;
        // A path goes down the document at most once from the root, and once from each target.
        let entries = 1 + graph.targets.len() + graph.anchors.values().map(Vec::len).sum::<usize>();
        let nesting = (graph.branches + 1).min(entries * crate::json::depth(document).max(8));
        if nesting > NESTING_MAX {
            return Err(Unusable::new(format!(
                "the schema's references could nest past the limit of {NESTING_MAX} subschemas"
            )));
        }
        let mut shape = Self { fan_out: 0, chain: 0, nesting, number: graph.number };
        let mut known = HashMap::new();
        for id in &graph.order {
            let (fan_out, chain) = graph.expand(*id, 1, &mut known)?;
            shape.fan_out = shape.fan_out.max(fan_out);
            shape.chain = shape.chain.max(chain);
        }
        Ok((shape, graph.key_patterns))
    }
}

impl Graph {
    fn of(document: &Value, draft: Draft, patterns: &Patterns) -> Result<Self, Unusable> {
        let registry = Registry::new()
            .retriever(NothingOutside)
            .draft(draft)
            .add(ROOT_URI, draft.create_resource_ref(document))
            .and_then(|builder| builder.prepare())
            .map_err(unresolved)?;
        let root = registry
            .resolver(uri::from_str(ROOT_URI).map_err(unresolved)?)
            .in_subresource(draft.create_resource_ref(document))
            .map_err(unresolved)?;

        let mut graph = Self::default();
        let mut waiting = vec![(document, root, draft)];
        while let Some((schema, resolver, draft)) = waiting.pop() {
            if graph.nodes.contains_key(&(schema as NodeId)) {
                continue;
            }
            let draft = draft.detect(schema);
            let mut node = graph.read(schema, patterns)?;
            let waiting_before = waiting.len();
            for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
                let reference = schema.get(keyword).filter(|_| draft.is_known_keyword(keyword));
                let Some(reference) = reference.and_then(Value::as_str) else { continue };
                let target = resolver.lookup(reference).map_err(unresolved)?;
                graph.targets.insert(target.contents());
                node.in_place.push(target.contents());
                if keyword != "$ref" {
                    node.dynamic_anchors
                        .extend(reference.split_once('#').map(|(_, name)| name.into()));
                }
                waiting.push(target.into_inner());
            }
            for child in draft.subresources_of(schema) {
                let resolver = resolver
                    .in_subresource(draft.detect(child).create_resource_ref(child))
                    .map_err(unresolved)?;
                waiting.push((child, resolver, draft));
            }
            graph.branches += usize::from(waiting.len() > waiting_before);
            graph.order.push(schema);
            graph.nodes.insert(schema, node);
        }
        Ok(graph)
    }

    /// What one subschema says by itself, references aside.
    fn read(&mut self, schema: &Value, patterns: &Patterns) -> Result<Subschema, Unusable> {
        let mut node = Subschema { checks: 1, ..Subschema::default() };
        let members =
            |keyword| schema.get(keyword).and_then(Value::as_object).into_iter().flatten();
        for value in IN_PLACE.iter().filter_map(|keyword| schema.get(keyword)) {
            let children = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            node.in_place.extend(children.iter().map(|child| child as NodeId));
        }
        node.in_place
            .extend(IN_PLACE_BY_NAME.into_iter().flat_map(members).map(|(_, c)| c as NodeId));
        for keyword in LISTS {
            let items = schema.get(keyword).and_then(Value::as_array).map_or(0, Vec::len);
            node.checks += (items + members(keyword).count()) as u64;
        }

        for operand in NUMERIC.iter().filter_map(|keyword| schema.get(keyword)?.as_number()) {
            self.number.widest = self.number.widest.max(meter::width(operand));
        }
        self.number.divides |= schema.get("multipleOf").is_some();

        if let Some(source) = schema.get("pattern").and_then(Value::as_str) {
            patterns.compile(source)?;
        }
        for (source, _) in members("patternProperties") {
            let pattern = patterns.compile(source)?;
            if !self.key_patterns.iter().any(|known| Arc::ptr_eq(known, &pattern)) {
                self.key_patterns.push(pattern);
            }
        }

        let recursive = (schema.get("$recursiveAnchor") == Some(&Value::Bool(true))).then_some("");
        for anchor in
            schema.get("$dynamicAnchor").and_then(Value::as_str).into_iter().chain(recursive)
        {
            self.anchors.entry(anchor.into()).or_default().push(schema);
        }
        Ok(node)
    }

    /// The checks and the longest chain that `id` applies to one value. In `known`, `None`
    /// marks the subschemas on the way here.
    fn expand(
        &self,
        id: NodeId,
        depth: usize,
        known: &mut HashMap<NodeId, Option<(u64, usize)>>,
    ) -> Result<(u64, usize), Unusable> {
        let too_long = || {
            Unusable::new(format!("the schema's references chain past the limit of {CHAIN_MAX}"))
        };
        let Some(node) = self.nodes.get(&id) else { return Ok((1, 1)) };
        match known.get(&id) {
            Some(Some(found)) => return Ok(*found),
            Some(None) => {
                return Err(Unusable::new(
                    "the schema has a reference loop that consumes no input",
                ));
            }
            None if depth > CHAIN_MAX => return Err(too_long()),
            None => known.insert(id, None),
        };

        let (mut checks, mut chain) = (node.checks, 0);
        for child in &node.in_place {
            let (child_checks, child_chain) = self.expand(*child, depth + 1, known)?;
            checks += child_checks;
            chain = chain.max(child_chain);
        }
        // Only one of the candidates is taken, so the most costly one stands for them all.
        let mut dearest = 0;
        for candidate in node.dynamic_anchors.iter().filter_map(|a| self.anchors.get(a)).flatten() {
            let (child_checks, child_chain) = self.expand(*candidate, depth + 1, known)?;
            dearest = dearest.max(child_checks);
            chain = chain.max(child_chain);
        }
        let found = (checks + dearest, chain + 1);
        if found.0 > FAN_OUT_MAX {
            return Err(Unusable::new(format!(
                "the schema's references expand past the limit of {FAN_OUT_MAX} checks on one value"
            )));
        }
        if found.1 > CHAIN_MAX {
            return Err(too_long());
        }
        known.insert(id, Some(found));
        Ok(found)
    }
}

fn unresolved(error: ReferencingError) -> Unusable {
    match error {
        ReferencingError::Unretrievable { uri, .. } => Unusable::does_not_compile(format!(
            "it refers to {uri:?}, and only local references are resolved"
        )),
        other => Unusable::does_not_compile(other),
    }
}

/// Replaces the library's retriever, which another crate's features could allow to fetch URLs.
struct NothingOutside;

impl Retrieve for NothingOutside {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("not a local reference".into())
    }
}
