//! Strict validation of one policy, for each tool that its scope takes in.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::{
    ast::{
        ActionConstraint, Annotations, BinaryOp, EntityType, ExprKind, Literal,
        PrincipalConstraint, ResourceConstraint, SlotEnv, Template, ValueKind, Var,
    },
    evaluator::Evaluator,
    extensions::Extensions,
    validator::{
        ValidationMode, ValidatorSchema,
        typecheck::{PolicyCheck, Typechecker},
        types::{RequestEnv, Type},
    },
};
use lockgate_policy::description::Named;

use super::{Tool, types, wording};
use crate::{
    access::{Access, Path, Wanted},
    check::unmapped,
    condition::Test,
    policies::Rule,
    project::{Project, applies_to},
    request,
    source::{listed, suggestion},
    values,
};

/// Names that exist for none of the tools. Cedar's validator takes a `has` of one for false.
pub fn names(project: &Project, rule: &Rule, tools: &[&Tool<'_>]) -> Vec<Named> {
    let mut problems = Vec::new();
    let mut seen = BTreeSet::new();
    for access in rule.accesses.iter().filter(|_| !tools.is_empty()) {
        let problem =
            unknown_argument(access, tools).filter(|problem| seen.insert(problem.clone()));
        problems.extend(problem.map(|problem| rule.problem(access.loc.as_ref(), problem)));
    }
    for var in [Var::Principal, Var::Resource].into_iter().filter(|var| unmapped::uses(rule, *var))
    {
        for tool in tools
            .iter()
            .filter(|tool| tool.plan.entity(var).is_none() && tool.plan.conflict.is_none())
        {
            let Some(declared) = project.declared(&tool.action).map(|own| applies_to(own, var))
            else {
                continue;
            };
            if !declared.contains(unmapped::default_type(project, var)) {
                let (name, mapping) = (tool.name, unmapped::example(var, &declared));
                let problem = format!(
                    "nothing maps the {var} of `{name}`; write `tools: {{{name}: {{{mapping}}}}}` in request.yaml"
                );
                problems.push(rule.problem(None, problem));
            }
        }
    }
    problems
}

fn unknown_argument(access: &Access, tools: &[&Tool<'_>]) -> Option<String> {
    let keys = access.path.in_context()?;
    let ["arguments", path @ ..] = &keys[..] else { return None };
    let mut shapes: Vec<_> = tools.iter().map(|tool| tool.arguments.clone()).collect();
    for (depth, key) in path.iter().enumerate() {
        let inner: Vec<_> = shapes.iter().filter_map(|shape| shape.key(key)).collect();
        if inner.is_empty() {
            let known: BTreeSet<_> = shapes.iter().flat_map(|shape| shape.names()).collect();
            let (name, tools) = (path[..=depth].join("."), listed(&super::names(tools)));
            return Some(format!(
                "there is no argument `{name}` in {tools}{}",
                suggestion(key, known)
            ));
        }
        shapes = inner;
    }
    None
}

/// Returns the tools whose calls it can match.
pub fn types<'t, 'a>(
    project: &Project,
    schema: &ValidatorSchema,
    rule: &Rule,
    tools: &[&'t Tool<'a>],
) -> Result<Vec<&'t Tool<'a>>, Vec<Named>> {
    let (checker, wanted) =
        (Typechecker::new(schema, ValidationMode::Strict), Wanted::of_context(&rule.accesses));
    let mut live: Vec<&Tool<'_>> = Vec::new();
    // Each error, by its location and its words, with the tools that it holds for.
    let mut errors = BTreeMap::new();
    let mut tested = Tested::new(project, rule);
    let mut requests = BTreeSet::new();
    for tool in tools.iter().filter(|tool| tool.plan.conflict.is_none()) {
        let (context, policy) =
            (types::context(project, tool, &wanted), for_tool(project, rule, tool));
        let kinds = |var| match tool.plan.entity(var) {
            Some(mapped) => &mapped.types[..],
            None => std::slice::from_ref::<EntityType>(unmapped::default_type(project, var)),
        };
        for (principal, resource) in kinds(Var::Principal)
            .iter()
            .flat_map(|p| kinds(Var::Resource).iter().map(move |r| (p, r)))
        {
            requests.insert(format!("{principal}` on a `{resource}"));
            let request = RequestEnv::DeclaredAction {
                principal,
                action: &tool.action,
                resource,
                context: &context,
                principal_slot: None,
                resource_slot: None,
            };
            tested.look_in(schema, &request);
            let (can_match, found) =
                match checker.typecheck_by_single_request_env(&policy, &request) {
                    PolicyCheck::Success(_) => (true, Vec::new()),
                    PolicyCheck::Irrelevant(found, _) => (false, found),
                    PolicyCheck::Fail(found) => (true, found),
                };
            if can_match && live.last().is_none_or(|last| last.name != tool.name) {
                live.push(tool);
            }
            for finding in found.iter().filter_map(|error| wording::finding(rule, error)) {
                let key = (rule.location_of(finding.loc.as_ref()), finding.text.clone());
                errors.entry(key).or_insert((finding, BTreeSet::new())).1.insert(tool.name);
            }
        }
    }
    let live_names = super::names(&live);
    let word = |(finding, failing): (wording::Finding, BTreeSet<&str>)| {
        finding.problem(rule, &failing, &live_names)
    };
    let mut problems: Vec<_> = errors.into_values().map(word).collect();
    if problems.is_empty() && !requests.is_empty() {
        problems = tested.problems(rule);
    }
    if problems.is_empty() && live.is_empty() && !requests.is_empty() {
        let requests: Vec<_> = requests.into_iter().collect();
        let problem = format!(
            "no call can match, so it is an impossible policy; its tools are {}, each called by a {}",
            listed(&super::names(tools)),
            listed(&requests)
        );
        problems.push(rule.problem(None, problem));
    }
    if problems.is_empty() { Ok(live) } else { Err(problems) }
}

/// The policy, with each test answered that the tool's name alone decides. The validator knows only
/// types, so it would not see that `resource == Tool::"refund"` narrows a policy to one tool.
fn for_tool(project: &Project, rule: &Rule, tool: &Tool<'_>) -> Template {
    let entities =
        [project.agent.clone(), tool.action.clone(), values::uid(&project.tool_type, tool.name)];
    let request = request::request(entities, BTreeMap::new());
    let cedar = Evaluator::new(request, &project.store.entities, Extensions::all_available());
    let is_fixed = |Access { path, .. }: &Access| match path.root {
        _ if !path.keys.is_empty() => false,
        Var::Action => true,
        Var::Context => false,
        var => tool.plan.entity(var).is_none(),
    };
    let known = |test: &Test| {
        let ExprKind::BinaryApp { op, .. } = test.expr.expr_kind() else { return None };
        if *op == BinaryOp::HasTag
            || test.accesses.is_empty()
            || !test.accesses.iter().all(is_fixed)
        {
            return None;
        }
        match cedar.interpret(&test.expr, &SlotEnv::new()).ok()?.value {
            ValueKind::Lit(Literal::Bool(answer)) => Some(answer),
            _ => None,
        }
    };
    Template::new(
        rule.policy.id().clone(),
        rule.policy.loc().cloned(),
        Annotations::new(),
        rule.policy.effect(),
        PrincipalConstraint::any(),
        ActionConstraint::any(),
        ResourceConstraint::any(),
        Some(rule.condition.simplified(&known)),
    )
}

/// The attributes that a policy tests for with `has`, and that no request so far can have.
struct Tested<'r> {
    /// Each with the names that stand where its first unknown key does.
    unknown: Vec<(&'r Access, usize, BTreeSet<String>)>,
}

impl<'r> Tested<'r> {
    fn new(project: &Project, rule: &'r Rule) -> Self {
        // It is no slip to test for what another type of entity has.
        let is_of_a_type =
            |key: &str| project.store.types.values().any(|kind| kind.attr(key).is_some());
        let tests =
            rule.accesses.iter().filter(|access| match (access.path.root, &access.path.keys[..]) {
                _ if access.tested == 0 => false,
                (Var::Context, _) => true,
                (Var::Action, _) => false,
                (_, [key]) => !is_of_a_type(key),
                _ => true,
            });
        Self { unknown: tests.map(|access| (access, 0, BTreeSet::new())).collect() }
    }

    fn look_in(&mut self, schema: &ValidatorSchema, request: &RequestEnv<'_>) {
        self.unknown.retain_mut(|(access, reached, known)| {
            let mut kind = match access.path.root {
                Var::Principal => request.principal_type(),
                Var::Resource => request.resource_type(),
                _ => request.context_type(),
            };
            for (depth, key) in access.path.keys.iter().enumerate() {
                let attributes = kind.all_attributes(schema);
                let Some(found) = attributes.get_attr(key) else {
                    *reached = depth.max(*reached);
                    known.extend(attributes.keys().map(ToString::to_string));
                    return kind != Type::Never;
                };
                kind = (*found.attr_type).clone();
            }
            false
        });
    }

    fn problems(self, rule: &Rule) -> Vec<Named> {
        let problem = |(access, depth, known): (&Access, usize, BTreeSet<String>)| {
            let path: Path = access.path.first(depth + 1);
            let hint = suggestion(path.keys.last().map_or("", |key| key.as_str()), known);
            rule.problem(access.loc.as_ref(), format!("`{}` is never true{hint}", path.guard()))
        };
        self.unknown.into_iter().map(problem).collect()
    }
}
