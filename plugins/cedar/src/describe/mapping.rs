//! request.yaml against the tools.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::{ast::Var, validator::types::Type};
use lockgate_policy::{
    Description,
    description::{Input, Named},
};

use super::Tool;
use crate::{
    mapping::Origin,
    project::Project,
    source::{listed, suggestion},
    tool_schema::{ANY, ARRAY, BOOLEAN, INTEGER, Kinds, NUMBER, OBJECT, STRING},
    values,
};

/// A value that request.yaml takes from a call.
struct Need {
    line: usize,
    what: String,
    origin: Origin,
    kinds: Kinds,
    is_optional: bool,
    /// What to do about a tool that lacks it.
    remedy: &'static str,
}

const BY_TOOL: &str = "map it for each tool, under `tools`";
const COUNTED: &str = "name the tools that it counts, in `tool`";

pub fn describe(project: &Project, tools: &[Tool<'_>], description: &mut Description) {
    let mapping = &project.mapping;
    let named = |name: &str, line| Named { name: name.into(), location: mapping.location(line) };
    let zones =
        mapping.zone.iter().chain(mapping.counters.iter().filter_map(|own| own.zone.as_ref()));
    description.zones.extend(zones.cloned().collect::<BTreeSet<_>>());
    for counter in &mapping.counters {
        description.tools.extend(counter.tools.iter().map(|tool| named(tool, counter.line)));
    }
    for (name, section) in &mapping.tools {
        if name.ends_with('*') {
            description
                .problems
                .push(named("expected a tool's whole name, with no `*`", section.line));
        }
        description.tools.push(named(name, section.line));
    }

    // By line and purpose: each need, the tools that have it, and those that cannot meet it.
    let mut needs: BTreeMap<_, (Need, Vec<&Tool<'_>>, Vec<&Tool<'_>>)> = BTreeMap::new();
    for tool in tools {
        if let Some((line, why)) = &tool.plan.conflict {
            let problem = format!("this does not fit `{}`: {why}; {BY_TOOL}", tool.name);
            description.problems.push(named(&problem, *line));
        }
        for need in needs_of(project, tool) {
            let found = match &need.origin {
                Origin::Argument(path) => tool.arguments.at(path).map(|shape| shape.kinds()),
                _ => Some(ANY),
            };
            if found.is_some_and(|kinds| kinds & need.kinds == 0) {
                let problem = format!(
                    "{} of `{}` has the wrong type for {}",
                    need.origin, tool.name, need.what
                );
                description.problems.push(named(
                    &format!("{problem}: expected {}", in_words(need.kinds)),
                    need.line,
                ));
            }
            let key = (need.line, need.what.clone(), need.origin.to_string());
            let (_, all, lacking) = needs.entry(key).or_insert((need, Vec::new(), Vec::new()));
            all.push(tool);
            lacking.extend(found.is_none().then_some(tool));
        }
    }
    for (Need { line, what, origin, is_optional, remedy, .. }, all, lacking) in needs.into_values()
    {
        let lacks = format!(
            "{what} comes from {origin}, which is not in {}",
            listed(&super::names(&lacking))
        );
        match &origin {
            Origin::Attribute(name) if !is_optional => description.inputs.push(Input {
                name: format!("attributes.{name}"),
                tools: super::names(&all).into_iter().map(Into::into).collect(),
                location: mapping.location(line),
            }),
            Origin::Argument(path) if lacking.len() == all.len() => {
                let Some((last, parent)) = path.split_last() else { continue };
                let parents = all.iter().filter_map(|tool| tool.arguments.at(parent));
                let known: BTreeSet<_> = parents.flat_map(|shape| shape.names()).collect();
                description.problems.push(named(&(lacks + &suggestion(last, known)), line));
            }
            _ if !lacking.is_empty() && !is_optional => {
                description.problems.push(named(&format!("{lacks}; {remedy}"), line));
            }
            _ => {}
        }
    }
}

fn needs_of(project: &Project, tool: &Tool<'_>) -> Vec<Need> {
    let need = |line, what, origin, kinds, remedy| Need {
        line,
        what,
        origin,
        kinds,
        is_optional: false,
        remedy,
    };
    let mut needs = Vec::new();
    for var in [Var::Principal, Var::Resource] {
        needs.extend(tool.plan.entity(var).map(|mapped| {
            let kinds = if mapped.names_type { STRING | OBJECT } else { STRING | INTEGER };
            need(mapped.line, format!("the {var}"), mapped.origin.clone(), kinds, BY_TOOL)
        }));
    }
    for (name, field) in &tool.plan.context {
        let kinds = field.kind.as_ref().map_or(ANY, kinds_for);
        let required =
            need(field.line, format!("`context.{name}`"), field.origin.clone(), kinds, BY_TOOL);
        needs.push(Need { is_optional: field.is_optional, ..required });
    }
    for counter in project.mapping.counters.iter().filter(|counter| counter.counts(tool.name)) {
        let by = counter.by.iter().map(|path| ("by", path, ANY));
        for (key, path, kinds) in by.chain(counter.add.iter().map(|path| ("add", path, NUMBER))) {
            let what = format!("the `{key}` of the counter `{}`", counter.name);
            needs.push(need(counter.line, what, Origin::Argument(path.clone()), kinds, COUNTED));
        }
    }
    needs
}

/// The JSON that can become a value of this type.
fn kinds_for(kind: &Type) -> Kinds {
    match kind {
        Type::Bool(_) => BOOLEAN,
        Type::Long => INTEGER,
        Type::Set { .. } => ARRAY,
        Type::Record { .. } => OBJECT,
        Type::Entity(_) => STRING | INTEGER,
        _ if *kind == values::extension_type("decimal") => STRING | NUMBER,
        _ => STRING,
    }
}

fn in_words(kinds: Kinds) -> String {
    let number = if kinds & NUMBER == NUMBER { "a number" } else { "an integer" };
    let words = [
        (STRING, "text"),
        (INTEGER, number),
        (BOOLEAN, "a boolean"),
        (ARRAY, "a list"),
        (OBJECT, "an object"),
    ];
    words
        .iter()
        .filter(|(kind, _)| kinds & kind != 0)
        .map(|(_, word)| *word)
        .collect::<Vec<_>>()
        .join(" or ")
}
