//! The errors of Cedar's validator, in terms of tools and arguments.

use std::collections::BTreeSet;

use cedar_policy_core::{
    ast::{Expr, ExprKind, Var},
    parser::Loc,
    validator::{ValidationError, types::Type, validation_errors::AttributeAccess},
};
use lockgate_policy::description::Named;
use miette::Diagnostic;

use crate::{
    access::Path,
    comparison::{decimal_rewrite, written},
    policies::Rule,
    questions::PARTS,
    source::{explain, listed},
    values::extension_type,
};

pub struct Finding {
    pub loc: Option<Loc>,
    pub text: String,
    /// The `has` that mends it, if it is about something that a tool lacks.
    guard: Option<String>,
}

/// None for what can only deny a call that the author has provided for, such as `ip(…)` of an
/// argument, and for what cannot be known before the call.
pub fn finding(rule: &Rule, error: &ValidationError) -> Option<Finding> {
    let label = error.labels().and_then(|mut labels| labels.next());
    let loc = rule.policy.loc().zip(label).map(|(own, label)| own.span(*label.inner()));
    let found = |text| Some(Finding { loc: loc.clone(), text, guard: None });
    let span = loc.as_ref().map(|loc| loc.span);
    let is_at = |expr: &Expr| span.is_some() && expr.source_loc().map(|own| own.span) == span;
    let decimal = extension_type("decimal");
    let numeric = |kind: &Type| match kind {
        Type::Set { element_type: Some(item) } => (**item).clone(),
        kind => kind.clone(),
    };
    match error {
        ValidationError::NonLitExtConstructor(_) | ValidationError::EmptySetForbidden(_) => {
            return None;
        }
        ValidationError::UnsafeAttributeAccess(error) if error.may_exist => return None,
        ValidationError::UnsafeAttributeAccess(error) => {
            if let Some(path) = in_context(&error.attribute_access) {
                let why = match path.keys.first().map(|key| key.as_str()) {
                    Some("counters") => ", which needs the arguments of its `by`,",
                    Some(part) if PARTS.contains(&part) && path.keys.len() == 2 => {
                        ", which needs the arguments that it is about,"
                    }
                    _ => "",
                };
                return Some(Finding {
                    loc,
                    text: format!("`{path}`{why}"),
                    guard: Some(path.guard()),
                });
            }
        }
        ValidationError::UnsafeOptionalAttributeAccess(error) => {
            if let Some(path) = in_context(&error.attribute_access) {
                return found(format!(
                    "`{path}` may be left out or null; write `{} && …` before it",
                    path.guard()
                ));
            }
        }
        ValidationError::UnexpectedType(error) if error.actual == decimal => {
            let operation = rule.expr.subexpressions().find_map(|expr| match expr.expr_kind() {
                ExprKind::BinaryApp { arg1, arg2, .. } if is_at(arg1) || is_at(arg2) => {
                    Some((expr, is_at(arg1)))
                }
                _ => None,
            });
            if let Some((expr, is_first)) =
                operation.filter(|_| error.expected.contains(&Type::Long))
            {
                return found(decimal_rewrite(expr, is_first));
            }
        }
        ValidationError::UnexpectedType(error)
            if error.actual == Type::Long && error.expected == [decimal.clone()] =>
        {
            let operand = rule.expr.subexpressions().filter(|expr| is_at(expr)).last();
            return found(match operand.map(Expr::expr_kind) {
                Some(ExprKind::Lit(whole)) => format!(
                    "expected a `decimal`, and found the `Long` {whole}; write `decimal(\"{whole}.0\")`"
                ),
                _ => format!(
                    "`{}` is a `Long`, as a JSON `integer` is, and no `decimal`; compare it with `<`, `<=`, `>` or `>=` and a whole number",
                    loc.as_ref().and_then(Loc::snippet).unwrap_or_default()
                ),
            });
        }
        ValidationError::IncompatibleTypes(error)
            if error.types.iter().map(numeric).collect::<BTreeSet<_>>()
                == [Type::Long, decimal.clone()].into() =>
        {
            let is_operation = |expr: &&Expr| {
                is_at(expr) && matches!(expr.expr_kind(), ExprKind::BinaryApp { .. })
            };
            if let Some(expr) = rule.expr.subexpressions().find(is_operation)
                && let ExprKind::BinaryApp { arg1, arg2, .. } = expr.expr_kind()
            {
                let (left, right) = (written(arg1), written(arg2));
                let is_read = |side: &Expr| Path::of(side).is_some();
                let first_is_decimal =
                    left.contains("decimal(") || (is_read(arg1) && !right.contains("decimal("));
                return found(decimal_rewrite(expr, first_is_decimal));
            }
        }
        _ => {}
    }
    let text = explain(error).replace(&format!("for policy `{}`, ", rule.policy.id()), "");
    match loc.as_ref().and_then(Loc::snippet) {
        Some(snippet) => found(format!("at `{:.80}`: {text}", crate::source::one_line(snippet))),
        None => found(text),
    }
}

fn in_context(access: &AttributeAccess) -> Option<Path> {
    let AttributeAccess::Context(_, keys) = access else { return None };
    Some(Path { root: Var::Context, keys: keys.iter().rev().cloned().collect() })
}

impl Finding {
    /// `failing` are the tools that it was found for, among those that the rule can match.
    pub fn problem(self, rule: &Rule, failing: &BTreeSet<&str>, live: &[&str]) -> Named {
        let others: Vec<_> = live.iter().filter(|tool| !failing.contains(*tool)).collect();
        let failing = listed(&failing.iter().collect::<Vec<_>>());
        let problem = match (self.guard, others.first()) {
            (Some(guard), Some(other)) => format!(
                "{} is read for {failing} too, where it does not exist; narrow the scope to the actions \
                 that have it, such as that of `{other}`, or write `{guard} && …` before it",
                self.text
            ),
            (Some(_), None) => format!("{} does not exist for {failing}", self.text),
            (None, Some(_)) => format!("for {failing}, {}", self.text),
            (None, None) => self.text,
        };
        rule.problem(self.loc.as_ref(), problem)
    }
}
