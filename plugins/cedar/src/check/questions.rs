//! Mistakes in how policies use request.yaml's questions and selectors, and a result.

use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind};

use crate::{
    access::{Path, Wanted},
    check::unmapped::destination,
    comparison::Constant,
    mapping::Mapping,
    policies::Rule,
    project::Project,
    questions::{OF_A_LOOKUP, ORIGINS},
    source::{error_at, suggestion},
};

pub const NO_RESULT: &str = "a call is decided before it has a result, so only a `permit` with \
    `@withhold` or `@redact` may read `context.result`";

pub fn problems(project: &Project) -> Vec<String> {
    let (mapping, mut problems) = (&project.mapping, Vec::new());
    for rule in &project.rules {
        for access in &rule.accesses {
            let problem = unknown_name(mapping, rule, &access.path);
            problems.extend(problem.map(|problem| rule.error(access.loc.as_ref(), problem)));
        }
        for expr in rule.expr.subexpressions() {
            let problem = unknown_origin(mapping, expr);
            problems.extend(problem.map(|problem| rule.error(expr.source_loc(), problem)));
        }
        let unknown = rule.redacts().iter().filter_map(|name| no_selector(mapping, rule, name));
        problems.extend(unknown.map(|problem| rule.error(None, problem)));
    }
    problems
}

/// A definition does nothing by itself, so one that no policy uses is a rule left unwritten.
pub fn unread(project: &Project) -> Vec<String> {
    let mapping = &project.mapping;
    let wanted = Wanted::of_context(project.rules.iter().flat_map(|rule| &rule.accesses));
    let questions = mapping.questions.iter().filter(|own| !wanted.has(&[own.part, &own.name]));
    let questions = questions.map(|own| (own.line, format!("no policy reads `{}`", own.path())));
    let selectors = mapping.selectors.iter().filter(|own| {
        let is_counted = mapping.screens && wanted.has(&["result", "found", &own.name]);
        !is_counted && !project.rules.iter().any(|rule| rule.redacts().contains(&own.name))
    });
    let selectors = selectors.map(|own| {
        let advice = format!("write `@redact({:?})` on a `permit`", own.name);
        (own.line, format!("no policy uses the selector `{}`; {advice}", own.name))
    });
    let all = questions.chain(selectors);
    all.map(|(line, problem)| error_at(&mapping.location(line), problem)).collect()
}

fn unknown_name(mapping: &Mapping, rule: &Rule, path: &Path) -> Option<String> {
    match path.in_context()?[..] {
        ["result", ..] if mapping.screens && !rule.screens() => Some(NO_RESULT.into()),
        ["result", "found", name, ..] if mapping.screens => no_selector(mapping, rule, name),
        ["lookups", _, key, ..] if mapping.asks("lookups") && !OF_A_LOOKUP.contains(&key) => {
            Some(format!("there is no `{}`{}", path.first(3), suggestion(key, OF_A_LOOKUP)))
        }
        _ => None,
    }
}

fn no_selector(mapping: &Mapping, rule: &Rule, name: &str) -> Option<String> {
    let known: Vec<_> = mapping.selectors.iter().map(|own| own.name.as_str()).collect();
    let advice = match known.is_empty() {
        true => format!("; define it under `selectors` {}", destination(rule)),
        false => suggestion(name, &known),
    };
    (!known.contains(&name)).then(|| format!("there is no selector `{name}`{advice}"))
}

/// In a test for equality. The vocabulary of the context covers the other tests.
fn unknown_origin(mapping: &Mapping, expr: &Expr) -> Option<String> {
    let ExprKind::BinaryApp { op: BinaryOp::Eq, arg1, arg2 } = expr.expr_kind() else {
        return None;
    };
    let sides = [(arg1, arg2), (arg2, arg1)];
    let (path, other) = sides.into_iter().find_map(|(own, other)| Some((Path::of(own)?, other)))?;
    if !mapping.asks("origins") || !matches!(path.in_context()?[..], ["origins", _]) {
        return None;
    }
    if Constant::of(other).is_some() {
        return Some(format!("`{path}` is a set, so write `{path}.contains(…)`"));
    }
    let mut words = Constant::all_of(other)?.into_iter().map(|constant| constant.json());
    let word = words.find(|word| !ORIGINS.iter().any(|known| word == known))?;
    let advice = suggestion(word.as_str().unwrap_or_default(), ORIGINS);
    Some(format!("`{path}` never holds {word}{advice}"))
}
