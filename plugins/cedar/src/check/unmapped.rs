//! Policies that were written for a principal, a resource or a context that nothing maps.

use std::collections::BTreeSet;

use cedar_policy_core::ast::{BinaryOp, EntityType, EntityUID, Expr, ExprKind, Literal, Var};

use crate::{
    policies::Rule,
    project::{Project, applies_to},
    request::parts,
};

pub fn problems(project: &Project) -> Vec<String> {
    let mut problems = Vec::new();
    for var in [Var::Principal, Var::Resource] {
        let is_mapped = project.mapping.sections().any(|section| section.entity(var).is_some());
        let rules = project.rules.iter().filter(|_| !is_mapped);
        let needs = rules.filter_map(|rule| {
            let in_schema =
                Some(expected_by_schema(project, rule, var)).filter(|types| !types.is_empty());
            Some((rule, in_schema.or_else(|| expected_by_rule(project, rule, var))?))
        });
        let (rules, types): (Vec<_>, Vec<_>) = needs.unzip();
        if let Some(rule) = rules.first() {
            let (default, mapping) =
                (default_of(project, var), example(var, &types.into_iter().flatten().collect()));
            let problem = format!(
                "the {var} is always `{default}`, since nothing maps it; write `{mapping}` {}",
                destination(rule)
            );
            problems.push(rule.error(None, problem));
        }
    }
    let mut known: BTreeSet<&str> = parts::names(&project.mapping).into_iter().collect();
    known.extend(project.mapping.sections().flat_map(|own| own.context.keys().map(String::as_str)));
    for rule in &project.rules {
        for access in &rule.accesses {
            let Some(&name) = access.path.in_context().unwrap_or_default().first() else {
                continue;
            };
            if !project.declarations_of(name).is_empty() && known.insert(name) {
                let problem = format!(
                    "nothing gives `context.{name}` a value; write `context: {{{name}: {{attribute: {name}}}}}` {}, \
                     or `argument` for `attribute` if the agent may choose it",
                    destination(rule)
                );
                problems.push(rule.error(access.loc.as_ref(), problem));
            }
        }
    }
    problems
}

pub fn destination(rule: &Rule) -> &'static str {
    match rule.location.file.as_str() {
        "" => "in a request.yaml beside this file, and name their directory as `settings`",
        _ => "in request.yaml",
    }
}

pub fn default_type(project: &Project, var: Var) -> &EntityType {
    if var == Var::Principal { project.agent.entity_type() } else { &project.tool_type }
}

pub fn default_of(project: &Project, var: Var) -> String {
    if var == Var::Principal {
        project.agent.to_string()
    } else {
        format!("{}::\"TOOL\"", project.tool_type)
    }
}

pub fn example(var: Var, types: &BTreeSet<&EntityType>) -> String {
    let origin = if var == Var::Principal { "attribute" } else { "argument" };
    match &types.iter().map(ToString::to_string).collect::<Vec<_>>()[..] {
        [] => format!("{var}: {{type: TYPE, {origin}: NAME}}"),
        [only] => format!("{var}: {{type: {only}, {origin}: NAME}}"),
        several => format!("{var}: {{types: [{}], {origin}: NAME}}", several.join(", ")),
    }
}

pub fn uses(rule: &Rule, var: Var) -> bool {
    rule.accesses.iter().any(|access| access.path.root == var)
}

/// The types that the schema gives the variable in the rule's actions, unless one is the default.
fn expected_by_schema<'a>(project: &'a Project, rule: &Rule, var: Var) -> BTreeSet<&'a EntityType> {
    let actions = project.store.schema.iter().flat_map(|schema| schema.action_ids());
    let covered = actions.filter(|action| uses(rule, var) && project.covers(rule, action.name()));
    let types: BTreeSet<_> = covered.flat_map(|action| applies_to(action, var)).collect();
    if types.contains(default_type(project, var)) { BTreeSet::new() } else { types }
}

/// The types that one of the rule's tests needs, if the default cannot pass it. They may be unknown.
fn expected_by_rule<'a>(
    project: &'a Project,
    rule: &'a Rule,
    var: Var,
) -> Option<BTreeSet<&'a EntityType>> {
    let (store, default) = (&project.store, default_type(project, var));
    let is_var = |expr: &Expr| *expr.expr_kind() == ExprKind::Var(var);
    let is_foreign = |uid: &EntityUID| {
        uid.entity_type() != default
            || (var == Var::Principal && *uid != project.agent && store.has(uid))
    };
    let by_test = rule.expr.subexpressions().find_map(|expr| match expr.expr_kind() {
        ExprKind::Is { expr, entity_type } if is_var(expr) && entity_type != default => {
            Some([entity_type].into())
        }
        ExprKind::BinaryApp { op, arg1, arg2 } if is_var(arg1) => {
            let ExprKind::Lit(Literal::EntityUID(uid)) = arg2.expr_kind() else { return None };
            let members = store.types.get(uid.entity_type()).map(|kind| &kind.descendants);
            let members: BTreeSet<_> = members.into_iter().flatten().collect();
            match op {
                BinaryOp::Eq if is_foreign(uid) => Some([uid.entity_type()].into()),
                // A group that does not exist is reported as that.
                BinaryOp::In if is_foreign(uid) && store.has(uid) && !members.contains(default) => {
                    Some(members)
                }
                _ => None,
            }
        }
        _ => None,
    });
    by_test.or_else(|| {
        let read = rule.accesses.iter().filter(|access| access.path.root == var);
        read.filter_map(|access| access.path.keys.first()).find_map(|name| {
            let owners = store.types.values().filter(|kind| kind.attr(name).is_some());
            let owners: BTreeSet<_> = owners.map(|kind| kind.name()).collect();
            let has_attributes = store
                .types
                .get(default)
                .is_some_and(|own| own.attributes().keys().next().is_some());
            (!owners.contains(default) && (!owners.is_empty() || !has_attributes)).then_some(owners)
        })
    })
}
