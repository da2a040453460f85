//! Holds the project against a set of tools.

mod actions;
mod mapping;
mod questions;
mod reads;
mod types;
mod validate;
mod wording;

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::{
    ast::{EntityUID, Expr, ExprKind, Literal},
    validator::{ValidatorActionId, ValidatorSchema},
};
use lockgate_policy::{Description, description::Named};
use serde_json::Value;

use crate::{
    check::ranges::IDLE_ASK,
    comparison::Constant,
    project::{Plan, Project},
    tool_schema::Shape,
    values,
};

struct Tool<'a> {
    name: &'a str,
    action: EntityUID,
    arguments: Shape<'a>,
    plan: Plan,
}

pub fn against(project: &Project, tools: &str) -> Description {
    let mut description = Description::default();
    let listed: Vec<Value> = serde_json::from_str(tools).unwrap_or_else(|error| {
        let name = format!("the tools cannot be read: {error}");
        description.problems.push(Named { name, ..Named::default() });
        Vec::new()
    });
    let tools: Vec<_> = listed.iter().map(|tool| Tool::new(project, tool)).collect();
    let schema = schema(project, &tools);
    mapping::describe(project, &tools, &mut description);
    questions::describe(project, &tools, &mut description);
    actions::check_entities(project, &tools, &mut description);
    let (mut permitted, mut asks) = (BTreeSet::new(), Vec::new());
    for (index, rule) in project.rules.iter().enumerate() {
        let name = rule.id.clone().unwrap_or_else(|| rule.policy.effect().to_string());
        description.branches.push(Named { name, location: rule.location.clone() });
        description.constants.extend(rule.expr.subexpressions().filter_map(constant));

        let covered: Vec<_> =
            tools.iter().filter(|tool| tool.plan.rules.binary_search(&index).is_ok()).collect();
        let mut problems = actions::check_rule(project, rule, &tools, &mut description);
        // Each step is left out after a problem, which would only come back in other words.
        if problems.is_empty() {
            problems = validate::names(project, rule, &covered);
        }
        if problems.is_empty() {
            match validate::types(project, &schema, rule, &covered) {
                Ok(live) => {
                    reads::describe(rule, &live, &mut description);
                    permitted.extend(names(&live).into_iter().filter(|_| rule.permits()));
                    asks.extend(
                        (rule.notes.asks && !live.is_empty()).then(|| (rule, names(&live))),
                    );
                }
                Err(found) => problems = found,
            }
        }
        description.problems.extend(problems);
    }
    if description.problems.is_empty() {
        let idle =
            asks.iter().filter(|(_, tools)| !tools.iter().any(|tool| permitted.contains(tool)));
        description.problems.extend(idle.map(|(rule, _)| rule.problem(None, IDLE_ASK)));
    }
    let mut seen = BTreeSet::new();
    description.constants.retain(|constant| seen.insert(constant.to_string()));
    description.problems.sort_by(|a, b| (&a.location, &a.name).cmp(&(&b.location, &b.name)));
    description.problems.dedup();
    description
}

impl<'a> Tool<'a> {
    fn new(project: &Project, tool: &'a Value) -> Self {
        let name = tool["name"].as_str().unwrap_or_default();
        let arguments = Shape::new(tool.get("inputSchema").unwrap_or(&tool["input_schema"]));
        Self { name, action: project.action_of(name), arguments, plan: project.plan(Some(name)) }
    }
}

fn names<'a>(tools: &[&Tool<'a>]) -> Vec<&'a str> {
    tools.iter().map(|tool| tool.name).collect()
}

/// The entity types and the actions. What a request holds is given for each policy and tool.
fn schema(project: &Project, tools: &[Tool<'_>]) -> ValidatorSchema {
    let all =
        project.named_actions().into_iter().chain(tools.iter().map(|tool| tool.action.clone()));
    let mut members: BTreeMap<EntityUID, Vec<EntityUID>> =
        all.map(|action| (action, Vec::new())).collect();
    for entity in project.store.entities.iter().filter(|entity| entity.uid().is_action()) {
        for group in entity.ancestors() {
            members.entry(group.clone()).or_default().push(entity.uid().clone());
        }
    }
    let action = |(name, members)| {
        ValidatorActionId::new_defined(name, [], [], members, values::record_type([]), None)
    };
    ValidatorSchema::new(project.store.types.values().cloned(), members.into_iter().map(action))
}

fn constant(expr: &Expr) -> Option<Value> {
    match expr.expr_kind() {
        ExprKind::Lit(Literal::Bool(_)) => None,
        ExprKind::Lit(Literal::EntityUID(uid)) if uid.is_action() => None,
        ExprKind::Like { pattern, .. } => Some(pattern.to_string().replace('*', "").into()),
        _ => Constant::of(expr).map(|constant| constant.json()),
    }
}
