//! What a valid policy reads, for the host to hold against enums, bounds and declarations.

use lockgate_policy::{
    Description,
    description::{Bound, Input, Read},
};

use super::Tool;
use crate::{
    access::{Path, Wanted},
    check::ranges::demands,
    comparison::{Comparison, Constant, Relation},
    policies::Rule,
};

pub fn describe(rule: &Rule, tools: &[&Tool<'_>], description: &mut Description) {
    let read = |path: &Path, loc| {
        let keys = path.in_context()?;
        let ["arguments", path @ ..] = &keys[..] else { return None };
        let path: Vec<String> = path.iter().map(ToString::to_string).collect();
        let having: Vec<_> =
            tools.iter().filter(|tool| tool.arguments.at(&path).is_some()).collect();
        // Where a tool takes any key, nothing is known of the value.
        let is_listed = |tool: &&&Tool<'_>| {
            let lists = |depth| {
                Some(tool.arguments.at(&path[..depth])?.names().contains(path[depth].as_str()))
            };
            (0..path.len()).all(|depth| lists(depth) == Some(true))
        };
        (!having.is_empty() && having.iter().all(is_listed)).then(|| Read {
            tools: having.iter().map(|tool| tool.name.into()).collect(),
            path,
            location: rule.location_of(loc),
            ..Read::default()
        })
    };
    for expr in rule.expr.subexpressions() {
        let Some(Comparison { path, relation }) = Comparison::of(expr) else { continue };
        let (Relation::OneOf(constants) | Relation::Contains(constants)) = &relation else {
            continue;
        };
        let Some(mut read) = read(&path, expr.source_loc()) else { continue };
        read.path.extend(matches!(relation, Relation::Contains(_)).then(|| "*".into()));
        read.equals = constants.iter().map(Constant::json).collect();
        description.reads.push(read);
    }
    for (expr, Comparison { path, relation }) in demands(rule) {
        let bound = match relation {
            Relation::Above { limit, or_equal: true } => Bound::AtLeast(limit.to_string()),
            Relation::Above { limit, .. } => Bound::Above(limit.to_string()),
            Relation::Below { limit, or_equal: true } => Bound::AtMost(limit.to_string()),
            Relation::Below { limit, .. } => Bound::Below(limit.to_string()),
            Relation::OneOf(_) | Relation::Contains(_) => continue,
        };
        description.reads.extend(
            read(&path, expr.source_loc()).map(|read| Read { bounds: vec![bound], ..read }),
        );
    }
    inputs(rule, tools, description);
}

fn inputs(rule: &Rule, tools: &[&Tool<'_>], description: &mut Description) {
    let wanted = Wanted::of_context(&rule.accesses);
    let is_tested = |keys: &[&str]| {
        keys.iter().try_fold(&wanted, |own, key| own.get(key)).is_some_and(|own| own.is_tested)
    };
    for access in rule.accesses.iter().filter(|_| !tools.is_empty()) {
        let name = match &access.path.in_context().unwrap_or_default()[..] {
            ["permissions", ..] if !is_tested(&["permissions"]) => "permissions".into(),
            ["attributes", name, ..] if !is_tested(&["attributes", name]) => {
                format!("attributes.{name}")
            }
            ["facts", "commands" | "flags", ..] => "facts.commands".into(),
            ["facts", "hosts", ..] => "facts.urls".into(),
            ["facts", key, ..] if !["opaque", "effects"].contains(key) => "facts.paths".into(),
            _ => continue,
        };
        let tools = tools.iter().map(|tool| tool.name.into()).collect();
        let input = Input { name, tools, location: rule.location_of(access.loc.as_ref()) };
        if !description.inputs.contains(&input) {
            description.inputs.push(input);
        }
    }
}
