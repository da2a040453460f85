//! Random values for an axis.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::Value;

use super::{
    Call,
    axis::{Axis, Kind, Relevance, Unit},
    hints::Hints,
    numbers::{self, Number},
};

pub type Change<'a> = (&'a Axis, Option<Value>);

/// `base` with some of its arguments changed, whether or not that is valid.
pub fn scramble(base: &Call, axes: &[Axis], rng: &mut StdRng) -> Call {
    let (mut call, share) = (base.clone(), share_to_change(rng));
    for axis in axes.iter().filter(|axis| axis.relevance < Relevance::Unlikely) {
        if rng.random_bool(share) {
            let value = value(axis, &call, &Hints::default(), rng);
            axis.set(&mut call, value);
        }
    }
    call
}

/// Some calls stay close to where they start, and others keep nothing of it.
pub fn share_to_change(rng: &mut StdRng) -> f64 {
    [0.2, 0.5, 0.9][rng.random_range(0..3)]
}

pub fn value(axis: &Axis, base: &Call, hints: &Hints, rng: &mut StdRng) -> Option<Value> {
    let is_own = rng.random_bool(0.75);
    match &axis.kind {
        Kind::Choice(values) => values.choose(rng)?.clone(),
        Kind::Text { likely, .. } => {
            let hinted = early(&hints.texts, rng).filter(|_| !is_own);
            Some(hinted.or_else(|| early(likely, rng))?.as_str().into())
        }
        Kind::Scale(scale) => {
            let step = scale.steps.choose(rng)?;
            let (likely, landmark) = (scale.likely.choose(rng), scale.landmarks.choose(rng));
            let other = match scale.unit {
                Unit::Number | Unit::Digits if rng.random_bool(0.5) => early(&hints.numbers, rng),
                Unit::Items(_) if rng.random_bool(0.8) => None,
                _ => landmark,
            };
            let near = other.filter(|_| !is_own).or(likely)?;
            let distance = match scale.unit {
                Unit::Seconds => Number::from(rng.random_range(0..420) * 60),
                _ => step * Number::from(rng.random_range(-1..=1)),
            };
            let point = numbers::round(near, step, bigdecimal::RoundingMode::Ceiling) + distance;
            let point = if numbers::survives_as_a_float(&point) { point } else { point.round(0) };
            axis.value_at(&point, base).or_else(|| axis.get(base))
        }
    }
}

/// One of the weighted words that suits the axis, or a neighbour of it.
pub fn among(
    words: &[(String, usize)],
    axis: &Axis,
    base: &Call,
    rng: &mut StdRng,
) -> Option<Value> {
    let mut suited = |word: &String| match &axis.kind {
        Kind::Choice(values) => {
            let is_it =
                |value: &&Value| value.as_str().map_or(value.to_string(), Into::into) == *word;
            values.iter().flatten().find(is_it).cloned()
        }
        Kind::Text { .. } => Some(word.as_str().into()),
        Kind::Scale(scale) => {
            let distance = scale.steps.choose(rng)? * Number::from(rng.random_range(-1..=1));
            let is_long = |value: &Value| value.as_array().is_some_and(|list| list.len() > 50);
            let point =
                Some(numbers::parse(word)? + distance).filter(numbers::survives_as_a_float)?;
            axis.value_at(&point, base).filter(|value| !is_long(value))
        }
    };
    let values: Vec<_> =
        words.iter().filter_map(|(word, weight)| Some((suited(word)?, *weight))).collect();
    Some(values.choose_weighted(rng, |(_, weight)| *weight).ok()?.0.clone())
}

/// Picks any item, but mostly one of the first.
fn early<'a, T>(items: &'a [T], rng: &mut StdRng) -> Option<&'a T> {
    let end = rng.random_range(1..=items.len().max(1));
    let end = if items.len() > 32 { rng.random_range(1..=end) } else { end };
    items.get(rng.random_range(0..end))
}

/// Makes all of the changes, or else those that leave the call valid.
pub fn apply(
    base: &Call,
    mut changes: Vec<Change<'_>>,
    mut is_valid: impl FnMut(&Call) -> bool,
) -> Call {
    // A new length must not undo the changes to a list's items.
    changes.sort_by_key(|(_, value)| !value.as_ref().is_some_and(Value::is_array));
    let mut call = base.clone();
    changes.iter().for_each(|(axis, value)| axis.set(&mut call, value.clone()));
    if is_valid(&call) {
        return call;
    }
    changes.iter().fold(base.clone(), |call, (axis, value)| {
        axis.put(&call, value.clone(), &mut is_valid).unwrap_or(call)
    })
}

/// Adds the items of each list in `other` to the same list in `value`, so that items differ.
pub fn join_lists(value: &mut Value, other: &Value) {
    match (value, other) {
        (Value::Array(items), Value::Array(more)) => items.extend(more.iter().take(8).cloned()),
        (Value::Object(members), _) => {
            members.iter_mut().for_each(|(name, member)| join_lists(member, &other[name]));
        }
        _ => {}
    }
}
