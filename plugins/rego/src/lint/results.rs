//! Screening that is written where it takes no effect, or that the rule `results` cannot hold.

use rego_engine::ast::RuleKind;

use super::{Decision, Problems, items};
use crate::{
    analysis::{Case, Definition, Findings, RuleName, Shape, analyze, child},
    screening::{self, ITEM, RULE},
};

/// `found` is of the rules that decide a call, which is before there is a result.
pub fn misplaced(found: &Findings) -> Problems {
    let problem = |(at, name): &(_, String)| {
        let name = if name.starts_with("input.") { "input.result" } else { name };
        let advice = format!("only the rule `{RULE}` may use it");
        (
            *at,
            format!("a call is decided before it has a result, so `{name}` is not there; {advice}"),
        )
    };
    found.result_uses.iter().map(problem).collect()
}

pub fn check(decision: &Decision, problems: &mut Problems) {
    if decision.screens {
        check_rule(decision, problems);
    }
    for (name, definitions) in decision.index.within(&[]) {
        let is_unread = |one: &&Definition| {
            !decision.found.rules.contains_key(name)
                && !one.is_function()
                && screening::is_mentioned(decision.project, one.module.file)
        };
        if let Some(first) = definitions.iter().find(is_unread) {
            problems.extend(unread(decision, name, first).map(|problem| (first.at(), problem)));
        }
    }
}

fn check_rule(decision: &Decision, problems: &mut Problems) {
    let name = child(&decision.module.package, RULE);
    for one in decision.index.within(&name).flat_map(|(_, definitions)| definitions) {
        let is_whole = one.module.package == decision.module.package && one.rule.path.is_empty();
        if !is_whole || !matches!(one.rule.kind, RuleKind::Contains) {
            let problem = format!("expected `{RULE}` to be a set; write `{RULE} contains …`");
            problems.insert((one.at(), problem));
            return;
        }
    }
    for item in decision.cases(RULE).unwrap_or_default().iter().flat_map(Case::leaves) {
        let is_open = matches!(item.shape, Shape::Unknown);
        if !is_open && !item.shape.is_reply_with("verdict") {
            problems.insert((item.at, format!("expected an item of `{RULE}` to be {ITEM}")));
        }
    }
}

fn unread(decision: &Decision, name: &RuleName, first: &Definition) -> Option<String> {
    let Decision { project, program, index, module, .. } = decision;
    let (word, package) = (first.rule.name.as_str(), &first.module.package);
    let is_own = *package == module.package;
    // Several policies may share one directory, if each names its package.
    let is_anothers = project.package.is_some() && !package.starts_with(&module.package);
    if !is_own && (is_anothers || !first.is_collection()) {
        return None;
    }
    let found = analyze(project, program, index, module, std::slice::from_ref(name));
    let mut uses = found.result_uses.difference(&decision.found.result_uses).map(|(_, name)| name);
    if !is_own {
        let (path, own) = (name.join("."), module.package.join("."));
        return uses.any(|name| screening::FUNCTIONS.contains(&name.as_str())).then(|| {
            format!(
                "nothing reads `data.{path}`, since only `{own}` screens results; move it there, \
                 or write there `{RULE} contains item if some item in data.{path}`"
            )
        });
    }
    let names_detector = |item: Case| {
        item.shape
            .fields()
            .is_some_and(|all| all.iter().any(|(key, _)| key.starts_with("detector")))
    };
    // An input of another program's may have a `result` too, so its fields must be Lockgate's.
    let is_about_results = uses.any(|name| name != "input.result")
        || (first.is_collection()
            && found.rules.get(name)?.iter().flat_map(items).any(names_detector));
    is_about_results.then(|| {
        format!(
            "the rule `{word}` screens no result; write `{RULE} contains lockgate.redact(CODE, SELECTOR)` \
             or `{RULE} contains lockgate.withhold(CODE, MESSAGE)`"
        )
    })
}
