//! Rules that can never match, or never be reached.

use super::{Entry, Problem, index::Index, region::Region};
use crate::{
    commands::CommandMatcher,
    index::{Indexed, Requirement},
    paths::{Host, PathMatcher},
    rule::{Kind, Rule},
};

/// How many of the rules that stand in another's way its message names.
const NAMED_MAX: usize = 3;

pub fn problem(entries: &[Entry<'_>], index: &Index<'_, '_>, rank: usize) -> Option<Problem> {
    let Entry { rule, region } = &entries[rank];
    let never = |why: &str| {
        let name = rule.answer.code;
        Some((rule.conditions.line, format!("the rule `{name}` can never match: {why}")))
    };
    if region.is_empty() {
        let is_implied = !rule.conditions.names_tool && !rule.conditions.tools.is_empty();
        return never(match Region::without_exceptions(&rule.conditions).is_empty() {
            true => "its conditions contradict each other",
            false if is_implied => {
                "with no `tool` it is about the calls that its counters count, and its `unless` \
                 covers those; for other calls, name their tools, or write `tool: '*'`"
            }
            false => "its `unless` covers every call that it is about",
        });
    }
    let mut ahead = index.near(region, rank);
    ahead.retain(|other| *other < rank && can_hide(entries[*other].rule, rule));
    let hiding = covering(region, ahead, entries)?;
    let mut titles: Vec<_> =
        hiding.iter().take(NAMED_MAX).map(|own| entries[*own].title()).collect();
    titles.extend((hiding.len() > NAMED_MAX).then(|| "others".into()));
    let first = |is_wanted: &dyn Fn(Kind) -> bool| {
        hiding.iter().map(|own| &entries[*own].rule.answer).find(|own| is_wanted(own.kind))
    };
    let remedy = match first(&|kind| (kind == Kind::Deny) == (rule.answer.kind == Kind::Deny)) {
        Some(other) => {
            format!("The first rule that matches wins, so move it above `{}`", other.code)
        }
        None => "A denial wins wherever it stands, so give the denial an `unless`".into(),
    };
    never(&format!(
        "every call that it is about is decided by {}. {remedy}, or remove it",
        titles.join(" and ")
    ))
}

/// Those of `ranks` that together cover all of `region`, if they evidently do.
pub fn covering<'r>(
    region: &Region<'r>,
    mut ranks: Vec<usize>,
    entries: &[Entry<'r>],
) -> Option<Vec<usize>> {
    ranks.retain(|rank| !region.is_disjoint(&entries[*rank].region));
    if ranks.is_empty() {
        return None;
    }
    let (mut left, mut used) = (region.clone(), Vec::new());
    // Once a part is cut out, what is left may fit a rule that was passed over.
    loop {
        let before = used.len();
        ranks.retain(|rank| {
            let is_used = !left.is_empty() && left.cut_out(&entries[*rank].region);
            used.extend(is_used.then_some(*rank));
            !is_used
        });
        if left.is_empty() || used.len() == before {
            return left.is_empty().then_some(used);
        }
    }
}

/// Whether `later` is of no use for a call that both are about.
fn can_hide(earlier: &Rule, later: &Rule) -> bool {
    let (first, second) = (&earlier.conditions, &later.conditions);
    match earlier.answer.kind {
        Kind::Deny => true,
        // A later rule still bears on what the ask offers to have remembered.
        Kind::Ask => {
            let stops_offer = later.answer.kind == Kind::Ask && !later.answer.remember;
            !(earlier.answer.remember && (stops_offer || second.has_subjects()))
        }
        // An allow passes over opaque calls, and over those that touch more than it lists.
        Kind::Allow => {
            let mut effects = second.effects.iter().flatten();
            let is_for_opaque = second.opaque == Some(true)
                || second.admits_opaque
                || effects.any(|effect| ["unknown", "past_limit"].contains(effect));
            let is_for_the_rest = later.answer.kind == Kind::Ask
                && first.has_subjects()
                && (second
                    .commands
                    .iter()
                    .flat_map(|own| own.iter())
                    .any(CommandMatcher::tests_words)
                    || shares(&first.commands, &second.commands, CommandMatcher::requirements)
                    || shares(&first.paths, &second.paths, PathMatcher::requirements)
                    || shares(&first.hosts, &second.hosts, Host::requirements));
            (first.admits_opaque || !is_for_opaque) && !is_for_the_rest
        }
    }
}

fn shares<T: PartialEq>(
    first: &Option<Indexed<T>>,
    second: &Option<Indexed<T>>,
    requirements: fn(&T) -> Vec<Requirement>,
) -> bool {
    let (Some(first), Some(second)) = (first, second) else { return false };
    let (short, long) = if first.len() < second.len() { (first, second) } else { (second, first) };
    short.iter().any(|item| long.alike(|| requirements(item)).any(|own| own == item))
}
