//! Policies whose comparisons leave them nothing to apply to.

use cedar_policy_core::ast::Expr;

use crate::{
    comparison::{Comparison, Relation, written},
    policies::Rule,
    project::Project,
    request::parts,
};

pub const IDLE_ASK: &str = "the `@ask` can never take effect: it only narrows what a `permit` \
    without `@ask` lets through, and none covers these calls. To make them approvable, add or \
    widen such a `permit`; to deny them, delete this policy";

pub fn problems(project: &Project) -> Vec<String> {
    let demands: Vec<_> = project.rules.iter().map(demands).collect();
    let rules = || project.rules.iter().zip(&demands);
    let actions = project.named_actions();
    let overlap = |a: &Rule, b: &Rule| {
        a.is_unscoped()
            || b.is_unscoped()
            || actions.iter().any(|own| project.covers(a, own) && project.covers(b, own))
    };
    let mut problems = Vec::new();
    for (rule, own) in rules() {
        if let Some((a, b)) = clash(own, own) {
            let problem =
                format!("`{}` and `{}` leave no value for it to match", written(a), written(b));
            problems.push(rule.error(b.source_loc(), problem));
        } else if let Some((expr, least, most)) =
            own.iter().find_map(|(expr, own)| out_of_range(own).map(|(a, b)| (expr, a, b)))
        {
            let problem = format!(
                "`{}` leaves no value for it to match: that runs from {least} to {most}",
                written(expr)
            );
            problems.push(rule.error(expr.source_loc(), problem));
        } else if rule.notes.asks {
            let mut permits = rules().filter(|(other, _)| other.permits() && overlap(rule, other));
            if permits.all(|(_, theirs)| clash(own, theirs).is_some()) {
                problems.push(rule.error(None, IDLE_ASK));
            }
        }
    }
    problems
}

type Demand<'a> = (&'a Expr, Comparison);

/// The comparisons that hold whenever the rule does.
pub fn demands(rule: &Rule) -> Vec<Demand<'_>> {
    let required = rule.condition.requirements().into_iter();
    required.filter_map(|(expr, answer)| Some((expr, Comparison::given(expr, answer)?))).collect()
}

fn clash<'a>(left: &[Demand<'a>], right: &[Demand<'a>]) -> Option<(&'a Expr, &'a Expr)> {
    left.iter().find_map(|(a, own)| {
        right.iter().find(|(_, other)| own.excludes(other)).map(|(b, _)| (*a, *b))
    })
}

fn out_of_range(comparison: &Comparison) -> Option<(i64, i64)> {
    let (least, most) = parts::range(&comparison.path.in_context()?)?;
    let limits = [
        Relation::Above { limit: least.into(), or_equal: true },
        Relation::Below { limit: most.into(), or_equal: true },
    ];
    let excludes =
        |relation| comparison.excludes(&Comparison { path: comparison.path.clone(), relation });
    limits.into_iter().any(excludes).then_some((least, most))
}
