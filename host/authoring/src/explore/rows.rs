//! Puts into words the parts of an axis that get the same answer.

use bigdecimal::ToPrimitive;
use chrono::DateTime;
use lockgate_gate::json::canonical;
use serde_json::Value;

use super::{
    axis::{Axis, Scale, Unit, Variable},
    hints::distinct,
    numbers::{self, Number},
    prober::Class,
};

const VALUES_SHOWN: usize = 8;
const CHARACTERS_SHOWN: usize = 70;

pub struct Region {
    pub when: String,
    pub class: Class,
}

/// A value, or none for one that is left out.
type Tried = (Option<Value>, Class);

pub fn of_choices(axis: &Axis, tried: &[Tried]) -> Vec<Region> {
    let region = |class| {
        let values = tried.iter().filter(|(_, own)| *own == class).map(|(value, _)| value.as_ref());
        Region { when: one_of(axis, values.collect()), class }
    };
    distinct(tried.iter().map(|(_, class)| *class)).into_iter().map(region).collect()
}

/// The first that was tried is the plain one, which stands for any other text.
pub fn of_words(axis: &Axis, tried: &[Tried]) -> Vec<Region> {
    let Some((_, usual)) = tried.first() else { return Vec::new() };
    let name = &axis.name;
    let words = tried.iter().filter_map(|(value, class)| Some((value.as_ref()?.as_str()?, *class)));
    let mut left = distinct(words);
    left.sort_by_key(|(word, _)| (word.len(), *word));
    type Test = fn(&str, &str) -> bool;
    let tests: [(&str, Test); 3] = [
        ("contains", |text, part| text.contains(part)),
        ("starts with", |text, part| text.starts_with(part)),
        ("ends with", |text, part| text.ends_with(part)),
    ];
    let (mut regions, mut singles) = (Vec::new(), Vec::new());
    while let Some((word, class)) = left.iter().copied().find(|(_, class)| class != usual) {
        let was_tried = |text: String| left.contains(&(text.as_str(), class));
        let (goes_on, follows) = (was_tried(format!("{word}x")), was_tried(format!("x{word}")));
        let mut fitting = tests.iter().zip([goes_on && follows, goes_on, follows]);
        let rule = fitting.find(|((_, test), fits)| {
            *fits && left.iter().all(|(text, other)| *other == class || !test(text, word))
        });
        match rule {
            Some(((verb, test), _)) => {
                regions
                    .push(Region { when: format!("{name} {verb} {}", shown(&word.into())), class });
                left.retain(|(text, _)| !test(text, word));
            }
            None => {
                singles.push((Some(word.into()), class));
                left.retain(|(text, _)| *text != word);
            }
        }
    }
    singles
        .extend(tried.iter().filter(|(value, class)| value.is_none() && class != usual).cloned());
    regions.extend(of_choices(axis, &singles));
    regions.push(Region { when: format!("any other {name} tried"), class: *usual });
    regions
}

/// `points` are in order.
pub fn of_scale(name: &str, scale: &Scale, mut points: Vec<(Number, Class)>) -> Vec<Region> {
    let mut step = scale.steps.last().cloned().unwrap_or_default();
    let mut fractions = None;
    if let Some((coarser, class)) = step_required(scale, &points) {
        points.retain(|(at, _)| numbers::is_multiple(at, coarser));
        let when = format!("{name} is no multiple of {}", numbers::text(coarser));
        (step, fractions) = (coarser.clone(), Some(Region { when, class }));
    }
    let text = |at: &Number| match scale.unit {
        Unit::Seconds => time(at.to_u64().unwrap_or_default()),
        _ => numbers::text(at),
    };
    // Of two neighbours, the rounder is the limit that the author wrote.
    let is_rounder = |own: &Number, other: &Number| match scale.unit {
        Unit::Seconds => numbers::is_multiple(own, &60.into()),
        _ => numbers::complexity(own) < numbers::complexity(other),
    };
    let touch = |low: &Number, high: &Number| high - low <= step;
    let groups: Vec<_> = points.chunk_by(|one, next| one.1 == next.1).collect();
    let mut regions = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let ((first, class), (last, _)) = (&group[0], &group[group.len() - 1]);
        let below = index.checked_sub(1).and_then(|before| groups[before].last());
        let lower =
            below.map(|(below, _)| match touch(below, first) && !is_rounder(first, below) {
                true => (text(below), "<", ">"),
                false => (text(first), "≤", "≥"),
            });
        let above = groups.get(index + 1).and_then(|next| next.first());
        let upper = above.map(|(above, _)| match touch(last, above) && is_rounder(above, last) {
            true => format!("< {}", text(above)),
            false => format!("≤ {}", text(last)),
        });
        // Times are tried for one week, and nothing is known of those around it.
        let is_time = matches!(scale.unit, Unit::Seconds);
        let lower = lower.or_else(|| is_time.then(|| (text(first), "≤", "≥")));
        let upper = upper.or_else(|| is_time.then(|| format!("< {}", text(&(last + 1)))));
        let when = match (lower, upper) {
            _ if first == last => format!("{name} = {}", text(first)),
            (Some((limit, sign, _)), Some(upper)) => format!("{limit} {sign} {name} {upper}"),
            (Some((limit, _, sign)), None) => format!("{name} {sign} {limit}"),
            (None, Some(upper)) => format!("{name} {upper}"),
            (None, None) => format!("any other {name}"),
        };
        regions.push(Region { when, class: *class });
    }
    regions.extend(fractions);
    regions
}

/// The step, such as a cent, of a policy that gives one answer to whatever lies between its multiples.
fn step_required<'a>(scale: &'a Scale, points: &[(Number, Class)]) -> Option<(&'a Number, Class)> {
    scale.steps.iter().find_map(|step| {
        let is_fine = |(at, _): &&(Number, Class)| !numbers::is_multiple(at, step);
        let [class] = distinct(points.iter().filter(is_fine).map(|(_, class)| *class))[..] else {
            return None;
        };
        let interrupts = |three: &[(Number, Class)]| {
            is_fine(&&three[1]) && three[0].1 != class && three[0].1 == three[2].1
        };
        let mut thinned = points.to_vec();
        thinned.dedup_by(|one, other| is_fine(&&*one) && is_fine(&&*other));
        thinned.windows(3).any(interrupts).then_some((step, class))
    })
}

fn one_of(axis: &Axis, values: Vec<Option<&Value>>) -> String {
    let word = |value: Option<&Value>| match (value, &axis.variable) {
        (None, Variable::Time) => "the default".into(),
        (None, _) => "left out".into(),
        (Some(ms), Variable::Time) => time(ms.as_u64().unwrap_or_default() / 1000),
        (Some(value), _) => shown(value),
    };
    let mut words = distinct(values.into_iter().map(word));
    if words.len() > VALUES_SHOWN + 1 {
        let more = words.split_off(VALUES_SHOWN).len();
        words.push(format!("one of {more} more"));
    }
    match words.split_last() {
        Some((last, others @ [_, ..])) => {
            format!("{} is {} or {last}", axis.name, others.join(", "))
        }
        _ => format!("{} is {}", axis.name, words.concat()),
    }
}

pub fn shown(value: &Value) -> String {
    shortened(&canonical(value))
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(CHARACTERS_SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub fn time(seconds: u64) -> String {
    let form = if seconds.is_multiple_of(60) { "%a %FT%RZ" } else { "%a %FT%TZ" };
    DateTime::from_timestamp(seconds.cast_signed(), 0)
        .map_or_else(|| seconds.to_string(), |time| time.format(form).to_string())
}
