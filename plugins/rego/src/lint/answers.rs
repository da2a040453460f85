//! A misspelt key, or a constant that cannot be read, in what the decision's rules give.

use lockgate_policy::description::Type;
use lockgate_yaml::is_slip;
use rego_engine::Value;

use super::{Decision, Problems, items, parts};
use crate::{
    analysis::{Case, Shape},
    details::{self, Read},
    environment::counter,
    wording::{a_type, suggestion},
};

const OF_A_DENIAL: &[&str] = &["code", "message", "msg"];
const OF_AN_ASK: &[&str] =
    &["code", "message", "msg", "reviewer", "approvers", "fallback", "remember"];
const OF_A_REASON: &[&str] = &["code", "message", "reviewer", "fallback"];
const OF_AN_ADDITION: &[&str] = &["scope", "key", "amount", "keep_seconds", "give_back"];

pub fn check(decision: &Decision, problems: &mut Problems) {
    let cases = |rule| decision.cases(rule).unwrap_or_default().iter();
    let has_ask = ["ask", "require_approval", "verdict"].into_iter().any(|rule| decision.has(rule));
    for rule in ["allow", "verdict"]
        .into_iter()
        .chain(["reviewer", "fallback"].into_iter().filter(|_| has_ask))
    {
        for leaf in cases(rule).flat_map(Case::leaves) {
            match leaf.shape.fields() {
                Some(fields) if rule == "verdict" => check_verdict(&leaf, &fields, problems),
                _ => check_value(rule, &leaf, problems),
            }
        }
    }
    let lists = [
        ("deny", OF_A_DENIAL),
        ("ask", OF_AN_ASK),
        ("require_approval", OF_AN_ASK),
        ("reason", OF_A_REASON),
    ];
    for (rule, keys) in lists {
        for item in cases(rule).flat_map(items) {
            check_fields(&item, &item.shape.fields().unwrap_or_default(), keys, problems);
        }
    }
    for item in cases("additions").flat_map(items) {
        check_addition(&item, problems);
    }
    for (scope, _) in &decision.found.totals {
        scope.leaves().iter().for_each(|leaf| check_value("scope", leaf, problems));
    }
}

fn check_verdict(verdict: &Case, fields: &[(&str, Shape)], problems: &mut Problems) {
    if !fields.iter().any(|(key, _)| *key == "verdict") {
        let keys: Vec<_> = fields.iter().map(|(key, _)| *key).collect();
        let problem =
            format!("expected the key `verdict` in this object, and found: {}", keys.join(", "));
        problems.insert((verdict.at, problem));
    }
    check_fields(verdict, fields, &[OF_AN_ASK, &["verdict"]].concat(), problems);
}

/// Other keys may be there for other readers, unless they look like slips.
fn check_fields(item: &Case, fields: &[(&str, Shape)], known: &[&str], problems: &mut Problems) {
    for (key, shape) in fields {
        if known.contains(key) {
            parts(item, shape).iter().for_each(|part| check_value(key, part, problems));
            continue;
        }
        let is_meant = |meant: &&&str| {
            let starts_alike = key.to_lowercase().chars().next() == meant.chars().next();
            is_slip(key, meant) && starts_alike && fields.iter().all(|(other, _)| other != *meant)
        };
        if let Some(meant) = known.iter().find(is_meant) {
            problems.insert((
                item.at,
                format!("nothing reads the key `{key}`; did you mean `{meant}`?"),
            ));
        }
    }
}

fn check_addition(item: &Case, problems: &mut Problems) {
    let expected = "an object with `scope`, `key` and `amount`";
    let Some(fields) = item.shape.fields() else {
        if let Some(kind) = item.shape.kind().filter(|kind| *kind != Type::Object) {
            problems.insert((
                item.at,
                format!("expected an addition to be {expected}, and found {}", a_type(kind)),
            ));
        }
        return;
    };
    // A key such as `id` can keep two equal additions apart in a set.
    let is_about_keeping =
        |key: &str| ["keep", "ttl", "expir", "period"].iter().any(|start| key.starts_with(start));
    for (key, _) in fields.iter().filter(|(key, _)| is_about_keeping(key) && *key != "keep_seconds")
    {
        problems.insert((
            item.at,
            format!("nothing reads the key `{key}`; did you mean `keep_seconds`?"),
        ));
    }
    let before = problems.len();
    check_fields(item, &fields, OF_AN_ADDITION, problems);
    let keys = || fields.iter().map(|(key, _)| *key);
    let missing =
        ["scope", "key", "amount"].into_iter().find(|wanted| keys().all(|key| key != *wanted));
    if let Some(missing) = missing.filter(|_| problems.len() == before) {
        let advice = keys().find(|key| !OF_AN_ADDITION.contains(key));
        let advice = advice.map(|key| format!("; for `{key}`, {}", suggestion(key, [missing])));
        let problem = format!("expected an addition to be {expected}, and `{missing}` is missing");
        problems.insert((item.at, problem + &advice.unwrap_or_default()));
    }
}

fn check_value(name: &str, case: &Case, problems: &mut Problems) {
    let problem = case.shape.value().and_then(|value| read(name, value).err());
    problems.extend(problem.map(|problem| (case.at, problem)));
}

fn read(name: &str, value: &Value) -> Read<()> {
    match name {
        "allow" => details::is_allowed(value).map(drop),
        "verdict" => details::word(value).map(drop),
        "code" => details::code(value).map(drop),
        "message" => details::message(value).map(drop),
        "reviewer" => details::reviewer(value).map(drop),
        "approvers" => details::approvers(value).map(drop),
        "fallback" => details::fallback(value).map(drop),
        "remember" => details::remember(value).map(drop),
        "scope" => counter(value, &"".into()).map(drop),
        "key" => counter(&"run".into(), value).map(drop),
        "amount" => details::amount(value).map(drop),
        "keep_seconds" => details::keep_seconds(value).map(drop),
        "give_back" => details::gives_back(value).map(drop),
        _ => Ok(()),
    }
}
