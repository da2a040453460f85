//! A rule that looks as if it decides, and that nothing reads.

use lockgate_yaml::is_slip;

use super::{Decision, Problems};
use crate::{
    analysis::{Definition, RuleName, analyze},
    answer::{DECIDING, RULES},
};

/// What other tools and habits call each rule.
const CONVENTIONS: [(&str, &[&str]); 5] = [
    ("allow", &["allowed", "permit", "permitted", "authorize", "authorized", "grant", "accept"]),
    (
        "deny",
        &[
            "denied",
            "denies",
            "denial",
            "denials",
            "violation",
            "violations",
            "forbid",
            "forbidden",
            "block",
            "blocked",
            "reject",
            "rejected",
            "refuse",
            "refused",
            "disallow",
            "disallowed",
        ],
    ),
    (
        "ask",
        &[
            "asked",
            "approval",
            "approvals",
            "approve",
            "needs_approval",
            "need_approval",
            "approval_required",
            "requires_review",
            "require_review",
            "needs_review",
            "review",
            "escalate",
            "confirm",
        ],
    ),
    ("verdict", &["decision"]),
    ("additions", &["add", "adds", "counters", "increments"]),
];

pub fn check(decision: &Decision, problems: &mut Problems) {
    for (name, definitions) in decision.index.within(&[]) {
        let Some(first) = definitions.first().filter(|_| !is_used(decision, name)) else {
            continue;
        };
        let problem = match first.module.package == decision.module.package {
            true => in_own_package(decision, name, definitions),
            false => in_other_package(decision, first),
        };
        problems.extend(problem.map(|problem| (first.at(), problem)));
    }
}

fn is_used(decision: &Decision, name: &RuleName) -> bool {
    decision.found.rules.contains_key(name)
}

fn in_own_package(
    decision: &Decision,
    name: &RuleName,
    definitions: &[Definition],
) -> Option<String> {
    let first = definitions.first()?;
    let word = first.rule.name.as_str();
    if first.is_function() {
        let advice = "a decision rule has no parameters, and reads `input`";
        let problem = || format!("nothing calls the function `{word}`; {advice}");
        return DECIDING.contains(&word).then(problem);
    }
    let meant = slip_for(word).or_else(|| {
        let meant = convention_for(word, definitions)?;
        // A rule such as `denied if count(deny) > 0` sums the decision up for some other reader.
        let Decision { project, program, index, module, .. } = decision;
        let uses = analyze(project, program, index, module, std::slice::from_ref(name)).rules;
        let decides = |used: &RuleName| match used.strip_prefix(&module.package[..]) {
            Some([rule]) => DECIDING.contains(&rule.as_str()),
            _ => false,
        };
        (!uses.keys().any(decides)).then_some(meant)
    })?;
    Some(format!("nothing reads the rule `{word}`, so it decides nothing; did you mean `{meant}`?"))
}

fn in_other_package(decision: &Decision, first: &Definition) -> Option<String> {
    let (word, package) = (first.rule.name.as_str(), &first.module.package);
    // Several policies may share one directory, if each names its package.
    let is_anothers =
        decision.project.package.is_some() && !package.starts_with(&decision.module.package);
    if first.is_function() || is_anothers {
        return None;
    }
    let mut siblings = decision.index.within(package);
    let is_library = siblings.any(|(name, _)| is_used(decision, name));
    let (package, own) = (package.join("."), decision.module.package.join("."));
    let usage = match word {
        "allow" | "verdict" if is_library => return None,
        "allow" | "verdict" => format!("{word} := data.{package}.{word}"),
        "deny" | "ask" | "require_approval" | "additions" if first.is_collection() => {
            format!("{word} contains item if some item in data.{package}.{word}")
        }
        "deny" | "ask" | "require_approval" | "additions" => {
            format!("{word} if data.{package}.{word}")
        }
        _ => {
            let meant =
                slip_for(word).filter(|meant| DECIDING.contains(meant) || *meant == "additions")?;
            return Some(format!("nothing reads the rule `{word}`; did you mean `{meant}`?"));
        }
    };
    Some(format!(
        "nothing reads `{word}` in the package `{package}`, since only `{own}` decides; \
         move it there, or write there `{usage}`"
    ))
}

/// `task` and `mask` are words of their own, so the first letter must be right or swapped.
fn slip_for(word: &str) -> Option<&'static str> {
    let lower = word.to_lowercase();
    let starts_alike = |rule: &&str| lower.chars().take(2).any(|letter| rule.starts_with(letter));
    let is_other_word = |rule: &&str| *rule == "ask" && lower.len() > 3 && !lower.starts_with('a');
    let mut rules = RULES.into_iter().filter(|rule| !is_other_word(rule));
    // `reasons` is a usual name for a set that only another reader wants.
    rules.find(|rule| {
        is_slip(word, rule) && (starts_alike(rule) || rule.len() > 4) && lower != "reasons"
    })
}

fn convention_for(word: &str, definitions: &[Definition]) -> Option<&'static str> {
    let word = word.to_lowercase();
    let mut branches = definitions.iter().flat_map(|definition| &definition.rule.branches);
    let is_constant =
        branches.all(|branch| branch.body.is_empty() && branch.value.as_constant().is_some());
    if is_constant {
        return None;
    }
    // Conftest reads `deny_NAME` and `violation_NAME`. `ask_above := data.limit` is only a value.
    let has_body =
        |one: &Definition| one.rule.branches.iter().any(|branch| !branch.body.is_empty());
    let start =
        word.split_once('_').filter(|_| definitions.iter().any(has_body)).map(|(start, _)| start);
    match start {
        Some("deny" | "violation") => Some("deny"),
        Some("ask") => Some("ask"),
        Some("allow") => Some("allow"),
        _ => CONVENTIONS
            .iter()
            .find(|(_, words)| words.contains(&word.as_str()))
            .map(|(rule, _)| *rule),
    }
}
