//! Names in the context, and constants, that cannot be right.

use cedar_policy_core::ast::{Expr, ExprKind, Literal};

use crate::{
    access::Path,
    check::{questions::NO_RESULT, unmapped::destination},
    comparison::{Comparison, Constant, Relation, written},
    mapping::Origin,
    policies::Rule,
    project::Project,
    questions::PARTS,
    request::{self, arguments, parts},
    screening::OF_A_RESULT,
    source::{error_at, suggestion},
    values,
};

pub fn problems(project: &Project) -> Vec<String> {
    let mut problems = Vec::new();
    for rule in &project.rules {
        for access in &rule.accesses {
            let problem = unknown_name(project, rule, &access.path);
            problems.extend(problem.map(|problem| rule.error(access.loc.as_ref(), problem)));
        }
        for expr in rule.expr.subexpressions() {
            let problem = bad_constant(expr).or_else(|| unknown_word(project, expr));
            problems.extend(problem.map(|problem| rule.error(expr.source_loc(), problem)));
        }
    }
    for (name, field) in project.mapping.sections().flat_map(|section| &section.context) {
        let declared: Vec<_> =
            project.declarations_of(name).iter().map(|own| &*own.attr_type).collect();
        let problem = match (&field.kind, declared.first(), &field.origin) {
            (Some(kind), Some(first), _) if !declared.contains(&kind) => {
                format!(
                    "the schema says that `context.{name}` is a `{first}`, and this says `{kind}`"
                )
            }
            (own, first, origin @ Origin::Fixed(text)) => match own.as_ref().or(first.copied()) {
                Some(kind) if arguments::from_text(text, kind).is_none() => {
                    request::mismatch(name, origin, kind)
                }
                _ => continue,
            },
            _ => continue,
        };
        problems.push(error_at(&project.mapping.location(field.line), problem));
    }
    problems
}

fn unknown_name(project: &Project, rule: &Rule, path: &Path) -> Option<String> {
    let (keys, mapping) = (path.in_context()?, &project.mapping);
    let (part, built_in) = (*keys.first()?, parts::names(mapping));
    let mapped = mapping.sections().flat_map(|own| own.context.keys().map(String::as_str));
    let known: Vec<&str> = built_in.iter().copied().chain(mapped).collect();
    if !known.contains(&part) {
        let file = destination(rule);
        let remedy = match (part, lockgate_yaml::nearest(part, known)) {
            ("time", _) => {
                format!("write whose clock is meant, such as `zone: Europe/Berlin`, {file}")
            }
            ("counters", _) => format!("define them under `counters` {file}"),
            _ if PARTS.contains(&part) => format!("define what it holds under `{part}` {file}"),
            ("result", _) => NO_RESULT.into(),
            (_, Some(nearest)) if lockgate_yaml::is_slip(part, nearest) => {
                format!("did you mean `{nearest}`?")
            }
            _ => format!(
                "an argument is `context.arguments.{part}`, and an attribute of the run `context.attributes.{part}`; \
                 or write `context: {{{part}: {{attribute: {part}}}}}` {file}"
            ),
        };
        return Some(format!("there is no `{}`; {remedy}", path.first(1)));
    }
    let key = keys.get(1).filter(|_| built_in.contains(&part))?;
    let known: Vec<&str> = match part {
        "counters" => mapping.counters.iter().map(|counter| counter.name.as_str()).collect(),
        "result" => OF_A_RESULT.into(),
        _ if mapping.asks(part) => mapping.questions_under(part).map(|own| &*own.name).collect(),
        _ => parts::fields(part)?.into_iter().map(|(name, _)| name).collect(),
    };
    (!known.contains(key))
        .then(|| format!("there is no `{}`{}", path.first(2), suggestion(key, &known)))
}

/// Such as `decimal("100")`, which would fail on every call.
fn bad_constant(expr: &Expr) -> Option<String> {
    let ExprKind::ExtensionFunctionApp { fn_name, args } = expr.expr_kind() else { return None };
    let function = fn_name.to_string();
    let (kind, _) = values::EXTENSIONS.into_iter().find(|(_, own)| *own == function)?;
    let expected = match kind {
        "decimal" => r#"text with a point and one to four places, such as `decimal("100.0")`"#,
        "ipaddr" => r#"an address or a range, such as `ip("10.0.0.0/8")`"#,
        "datetime" => r#"a date or a time, such as `datetime("2030-01-31T09:00:00Z")`"#,
        _ => r#"a length of time, such as `duration("1h30m")`"#,
    };
    let is_right = match args.first()?.expr_kind() {
        ExprKind::Lit(Literal::String(text)) => values::extension(kind, text).is_some(),
        other => !matches!(other, ExprKind::Lit(_)),
    };
    (!is_right).then(|| format!("expected {expected}, and found `{}`", written(expr)))
}

fn unknown_word(project: &Project, expr: &Expr) -> Option<String> {
    let Comparison { path, relation } = Comparison::of(expr)?;
    let (Relation::OneOf(constants) | Relation::Contains(constants)) = relation else {
        return None;
    };
    let keys = path.in_context()?;
    let known =
        parts::vocabulary(&keys).filter(|_| parts::names(&project.mapping).contains(&keys[0]))?;
    let word = constants.iter().find_map(|constant| match constant {
        Constant::Other(Literal::String(word)) if known.contains(&word.as_str()) => None,
        other => Some(other.json()),
    })?;
    Some(format!(
        "`{path}` never holds {word}{}",
        suggestion(word.as_str().unwrap_or_default(), known)
    ))
}
