//! Actions, action groups and `Tool` entities that stand for no tool.

use std::collections::BTreeSet;

use cedar_policy_core::ast::{BinaryOp, EntityUID, ExprKind, Var};
use lockgate_policy::{Description, description::Named};

use super::Tool;
use crate::{
    policies::Rule,
    project::{Project, literal, literals},
    source::suggestion,
    values::id_of,
};

pub fn check_rule(
    project: &Project,
    rule: &Rule,
    tools: &[Tool<'_>],
    description: &mut Description,
) -> Vec<Named> {
    let store = &project.store;
    let compared = rule.expr.subexpressions().filter_map(|expr| match expr.expr_kind() {
        ExprKind::BinaryApp { op: BinaryOp::Eq, arg1, arg2 } => literal(arg2).or(literal(arg1)),
        _ => None,
    });
    let compared: BTreeSet<_> = compared.collect();
    let mut problems = Vec::new();
    for uid in literals(rule).filter(|uid| uid.is_action() || names_a_tool(project, uid)) {
        let own: Vec<_> = tools.iter().filter(|tool| stands_for(uid, tool)).collect();
        let named = own
            .iter()
            .map(|tool| Named { name: tool.name.into(), location: rule.location_of(uid.loc()) });
        description.tools.extend(named);
        let (id, is_group) = (id_of(uid), store.groups.contains(uid));
        let problem = match (is_group, compared.contains(uid)) {
            _ if !own.is_empty() => continue,
            (true, false) => continue,
            (true, true) => {
                format!("`{uid}` is a group, which no request equals; write `in` for `==`")
            }
            (false, false) if uid.is_action() => {
                let groups = store.groups.iter().filter(|group| group.is_action());
                let known = tools.iter().map(|tool| &tool.action).chain(groups).map(id_of);
                format!(
                    "`{uid}` is neither a tool nor a group that has members in entities.json or the schema{}",
                    hint(project, uid, known)
                )
            }
            (false, _) => format!(
                "there is no tool `{id}`{}",
                hint(project, uid, tools.iter().map(|tool| tool.name))
            ),
        };
        problems.push(rule.problem(uid.loc(), problem));
    }
    problems
}

/// A misspelt member leaves the real tool out of its group.
pub fn check_entities(project: &Project, tools: &[Tool<'_>], description: &mut Description) {
    let store = &project.store;
    let named: BTreeSet<_> = project.rules.iter().flat_map(literals).collect();
    for (uid, location) in store.locations.iter().filter(|(uid, _)| !store.groups.contains(uid)) {
        let is_grouped =
            || store.get(uid).is_some_and(|own| own.ancestors().any(|group| named.contains(group)));
        let matters = names_a_tool(project, uid) || (uid.is_action() && is_grouped());
        if matters && !tools.iter().any(|tool| stands_for(uid, tool)) {
            let hint = hint(project, uid, tools.iter().map(|tool| tool.name));
            let name = format!("`{uid}` is declared, but there is no tool `{}`{hint}", id_of(uid));
            description.problems.push(Named { name, location: location.clone() });
        }
    }
}

fn hint<'a>(project: &Project, uid: &EntityUID, known: impl Iterator<Item = &'a str>) -> String {
    let id = id_of(uid);
    if uid.is_action() && project.action_of(id) != *uid {
        return format!("; the action of a tool `{id}` is `{}`", project.action_of(id));
    }
    suggestion(id, known)
}

/// A mapping may give the type `Tool` other ids.
fn names_a_tool(project: &Project, uid: &EntityUID) -> bool {
    let sections = project.mapping.sections();
    let mut mapped = sections
        .flat_map(|own| [Var::Principal, Var::Resource].map(|var| own.entity(var)))
        .flatten();
    *uid.entity_type() == project.tool_type
        && !mapped.any(|own| own.types.contains(&project.tool_type))
}

fn stands_for(uid: &EntityUID, tool: &Tool<'_>) -> bool {
    if uid.is_action() { *uid == tool.action } else { id_of(uid) == tool.name }
}
