//! A counter that is read and that nothing adds to stays at zero.

use std::collections::BTreeMap;

use lockgate_yaml::is_slip;

use super::{Decision, Problems, items, parts};
use crate::{
    analysis::{Case, GAP},
    wording::suggestion,
};

/// A scope and a key, with a [`GAP`] for each part that is not known.
type Counter = (String, String);

pub fn check(decision: &Decision, problems: &mut Problems) {
    let Some(added) = added(decision) else { return };
    let is_added = |(scope, key): &Counter| {
        added.iter().any(|added| may_be_equal(scope, &added.0) && may_be_equal(key, &added.1))
    };
    // A function is followed first for any arguments, so the last word on a line is the clearest.
    let mut by_line = BTreeMap::new();
    for (scope, key) in &decision.found.totals {
        let unadded =
            counters(&scope.leaves(), &key.leaves()).into_iter().find(|read| !is_added(read));
        by_line.extend(unadded.map(|read| (key.at, message(&read, &added))));
    }
    problems.extend(by_line);
}

/// `None` if some addition could be to any counter.
fn added(decision: &Decision) -> Option<Vec<Counter>> {
    let cases = decision.cases("additions").or((!decision.has("additions")).then_some(&[][..]))?;
    let mut added = Vec::new();
    for item in cases.iter().flat_map(items) {
        let fields = item.shape.fields()?;
        let part = |name| Some(parts(&item, &fields.iter().find(|(key, _)| *key == name)?.1));
        added.extend(counters(&part("scope")?, &part("key")?));
    }
    Some(added)
}

fn counters(scopes: &[Case], keys: &[Case]) -> Vec<Counter> {
    let with_keys = |scope: &Case| {
        let scope = scope.shape.pattern();
        keys.iter().map(move |key| (scope.clone(), key.shape.pattern()))
    };
    scopes.iter().flat_map(with_keys).collect()
}

fn may_be_equal(left: &str, right: &str) -> bool {
    let (lefts, rights): (Vec<_>, Vec<_>) = (left.split(GAP).collect(), right.split(GAP).collect());
    let fits = |whole: &str, parts: &[&str]| {
        whole.starts_with(parts[0]) && whole.ends_with(parts[parts.len() - 1])
    };
    match (&lefts[..], &rights[..]) {
        ([_], [_]) => left == right,
        ([whole], parts) | (parts, [whole]) => fits(whole, parts),
        ([left_start, .., left_end], [right_start, .., right_end]) => {
            (left_start.starts_with(right_start) || right_start.starts_with(left_start))
                && (left_end.ends_with(right_end) || right_end.ends_with(left_end))
                && !(lefts.len() == rights.len() && is_slip(left, right))
        }
        _ => true,
    }
}

fn message((scope, key): &Counter, added: &[Counter]) -> String {
    let shown = |key: &str| key.replace(GAP, "…");
    let keys: Vec<_> = added.iter().map(|(_, key)| shown(key)).collect();
    let advice = match added.iter().find(|(_, other)| may_be_equal(key, other)) {
        Some((other, _)) => format!("`additions` has that key in the scope {other:?}"),
        None if added.is_empty() => "add to it with the rule `additions`".into(),
        None => suggestion(&shown(key), keys.iter().map(String::as_str)),
    };
    let (scope, key) = (shown(scope), shown(key));
    format!("nothing adds to the {scope} counter \"{key}\", so it is always 0; {advice}")
}
