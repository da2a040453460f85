//! An ask that may or may not be meant to open what an allow's bound has shut.
//!
//! With `default: deny`, "allow up to 5000" and "ask above 1000", either 5000 is the limit or there
//! is none. The second reading is the one that would be enforced.

use std::{collections::BTreeSet, ops::Range};

use super::{
    Entry, Problem,
    index::Index,
    region::Key,
    set::{Cut, Set, Side},
    shadow::covering,
};
use crate::{Rules, amount::Amount, literal::Literal, rule::Kind};

/// Past any number that a rule can name.
const FAR: &str = "1e1000";

/// An ask and an allow that overlap on one number, of which only the allow has a bound.
struct Overlap<'e, 'r> {
    key: &'e Key<'r>,
    is_upward: bool,
    /// Absent if the ask does not test that number itself.
    ask_start: Option<&'e Cut>,
    allow_end: &'e Cut,
}

struct Search<'e, 'r> {
    entries: &'e [Entry<'r>],
    index: &'e Index<'e, 'r>,
    /// For each rule, from the least to the greatest that it takes of each number that it bounds.
    spans: Vec<Vec<(&'e Key<'r>, Range<Cut>)>>,
}

pub fn problems<'e, 'r>(
    rules: &Rules,
    entries: &'e [Entry<'r>],
    index: &'e Index<'e, 'r>,
) -> Vec<Problem> {
    let has = |kind| entries.iter().any(|entry| entry.rule.answer.kind == kind);
    if rules.default.kind != Kind::Deny || !has(Kind::Ask) || !has(Kind::Allow) {
        return Vec::new();
    }
    let search = Search { entries, index, spans: entries.iter().map(spans).collect() };
    let (mut problems, mut reported) = (Vec::new(), BTreeSet::new());
    for rank in (0..entries.len()).filter(|rank| !search.spans[*rank].is_empty()) {
        for other in index.near(&entries[rank].region, rank) {
            let (ask, allow) = match (search.kind(rank), search.kind(other)) {
                (Kind::Ask, Kind::Allow) => (rank, other),
                (Kind::Allow, Kind::Ask) => (other, rank),
                _ => continue,
            };
            let mut overlaps =
                search.overlaps(ask, allow).chain(search.untested_bounds(rules, ask, allow));
            if !reported.contains(&ask)
                && let Some(overlap) = overlaps.find(|overlap| search.is_open(ask, allow, overlap))
            {
                reported.insert(ask);
                problems.push((entries[ask].line(), search.message(rules, ask, allow, &overlap)));
            }
        }
    }
    problems
}

fn spans<'e, 'r>(entry: &'e Entry<'r>) -> Vec<(&'e Key<'r>, Range<Cut>)> {
    let numbers = entry.region.constraints.iter().filter(|(key, _)| {
        entry.rule.answer.kind != Kind::Deny
            && matches!(key, Key::Argument(_) | Key::Largest(_) | Key::Total(_))
    });
    let spans = numbers.filter_map(|(key, constraint)| {
        let set = constraint.set.intersection(&Set::numbers());
        Some((key, set.stretches().first()?.start.clone()..set.stretches().last()?.end.clone()))
    });
    spans.filter(|(_, span)| *span != (Cut::Numbers..Cut::Texts)).collect()
}

impl<'r> Search<'_, 'r> {
    fn kind(&self, rank: usize) -> Kind {
        self.entries[rank].rule.answer.kind
    }

    fn span(&self, rank: usize, key: &Key<'r>) -> Option<&Range<Cut>> {
        self.spans[rank].iter().find(|(own, _)| *own == key).map(|(_, span)| span)
    }

    /// Two that share only their bound are tiers, and do not count.
    fn overlaps(&self, ask: usize, allow: usize) -> impl Iterator<Item = Overlap<'_, 'r>> {
        self.spans[ask].iter().filter_map(move |(key, asked)| {
            let allowed = self.span(allow, key)?;
            let is_upward = asked.end == Cut::Texts;
            let (ask_start, allow_end) =
                if is_upward { (&asked.start, &allowed.end) } else { (&asked.end, &allowed.start) };
            let (start, end) = (ask_start.amount()?, allow_end.amount()?);
            // A lower bound of 0 or 1 only says that an amount is positive.
            let is_floor = || !(0.0..=1.0).contains(&end.rounded()) || allowed.end == Cut::Texts;
            let overlaps = match is_upward {
                true => start < end,
                false => asked.start == Cut::Numbers && end < start && is_floor(),
            };
            overlaps.then_some(Overlap { key, is_upward, ask_start: Some(ask_start), allow_end })
        })
    }

    /// The allow's upper bounds that the ask says nothing of. An ask after the allow is plainly for
    /// what that leaves, unless it tests a total of the same argument.
    fn untested_bounds(
        &self,
        rules: &Rules,
        ask: usize,
        allow: usize,
    ) -> impl Iterator<Item = Overlap<'_, 'r>> {
        let totals = self.spans[ask].iter().filter_map(|(key, span)| match key {
            Key::Total(index) => Some((&rules.counters[*index].add.as_ref()?.path, span)),
            _ => None,
        });
        self.spans[allow].iter().filter_map(move |(key, allowed)| {
            let end = allowed.end.amount().filter(|end| allowed.start.amount() != Some(end))?;
            let total =
                totals.clone().find(|(path, _)| matches!(key, Key::Argument(own) if own == *path));
            let is_unclear = match total {
                Some((_, asked)) => {
                    asked.end == Cut::Texts && (ask < allow || asked.start.amount() < Some(end))
                }
                None => ask < allow,
            };
            let overlap =
                Overlap { key, is_upward: true, ask_start: None, allow_end: &allowed.end };
            (is_unclear && self.span(ask, key).is_none()).then_some(overlap)
        })
    }

    /// Whether nothing else in the file says what becomes of a call far past the allow's bound.
    fn is_open(&self, ask: usize, allow: usize, overlap: &Overlap<'_, 'r>) -> bool {
        let (asked, allowed) = (&self.entries[ask].region, &self.entries[allow].region);
        if asked.is_disjoint(allowed) {
            return false;
        }
        let mut far = asked.clone();
        for (key, constraint) in &allowed.constraints {
            far.narrow(key, constraint);
        }
        if asked.excepts(&far) || allowed.excepts(&far) {
            return false;
        }
        let amount = Amount::new(&format!("{}{FAR}", if overlap.is_upward { "" } else { "-" }));
        far.entry(overlap.key).set = Set::of(Some(Cut::around(&Literal::Number(amount))));
        let mut others = self.index.near(&far, ask);
        // Where the ask starts at the end of another allow, one ahead of it is an exception.
        let is_tier = |other: &usize| {
            let end = |span: &Range<Cut>| {
                if overlap.is_upward { span.end.clone() } else { span.start.clone() }
            };
            let tools = self.entries[*other].region.get(&Key::Tool).zip(far.get(&Key::Tool));
            self.kind(*other) == Kind::Allow
                && self.span(*other, overlap.key).is_some_and(|span| {
                    end(span).amount() == overlap.ask_start.and_then(Cut::amount)
                })
                && tools.is_none_or(|(theirs, own)| !theirs.set.is_disjoint(&own.set))
        };
        if far.is_empty() || (allow < ask && others.iter().any(is_tier)) {
            return false;
        }
        let is_beside = overlap.ask_start.is_none();
        others.retain(|other| {
            *other < ask || self.kind(*other) == Kind::Allow || (is_beside && *other != ask)
        });
        covering(&far, others, self.entries).is_none()
    }

    fn message(
        &self,
        rules: &Rules,
        ask: usize,
        allow: usize,
        overlap: &Overlap<'_, 'r>,
    ) -> String {
        let name = match overlap.key {
            Key::Total(index) => &rules.counters[*index].name,
            Key::Argument(path) | Key::Largest(path) => path.as_str(),
            _ => "",
        };
        let check = |cut: &Cut| {
            let Cut::Number(amount, side) = cut else { return String::new() };
            let check = match (overlap.is_upward, side) {
                (true, Side::After) => "at_most",
                (true, Side::Before) => "below",
                (false, Side::After) => "above",
                (false, Side::Before) => "at_least",
            };
            format!("`{check}: {amount}`")
        };
        let limit = check(overlap.allow_end);
        let unlimited = match overlap.ask_start {
            Some(start) => format!("make the ranges meet, as with {} in the allow", check(start)),
            None => "say so with another ask ahead of this one, for what is past it".into(),
        };
        let order = if allow < ask { " and move it above the allow" } else { "" };
        format!(
            "the ask `{}` is ambiguous: it overlaps the allow {} on `{name}`, and goes on past its \
             {limit}, so any amount could be approved. If that is the limit, give the ask {limit} \
             too{order}, or deny what is past it. If there is none, {unlimited}",
            self.entries[ask].rule.answer.code,
            self.entries[allow].title(),
        )
    }
}
