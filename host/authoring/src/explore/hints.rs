//! The constants that a policy is likely to compare with, the likeliest first.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use lockgate_policy::description::{Bound, Description, Read};
use serde_json::Value;

use super::{
    Call,
    mentions::{self, Mention},
    module,
    numbers::{self, Number},
    tokens::{self, Origin, Token},
};

const TEXTS_MAX: usize = 2_000;
const NUMBERS_MAX: usize = 300;
/// Tokens count as near within this distance, which is about the length of one rule.
const REACH_OF_A_CHANGE: usize = 24;
const REACH_OF_A_NAME: usize = 10;
const MENTIONS_READ_MAX: usize = 200;

/// What a constant gains by being in one version only, by lying near a change, and by lying near
/// the name of a tool or an argument.
const CHANGED: usize = 16;
const NEAR_A_CHANGE: usize = 4;
const NEAR_A_NAME: usize = 3;

/// What can be read of one version of a bundle. Any part may be empty.
#[derive(Default)]
pub struct Version {
    pub settings: Vec<Arc<[u8]>>,
    pub modules: Vec<Arc<[u8]>>,
    pub descriptions: Vec<Description>,
    /// The calls of its tests.
    pub examples: Vec<Call>,
}

#[derive(Default)]
pub struct Hints {
    pub texts: Vec<String>,
    pub numbers: Vec<Number>,
    /// The run's attributes that the policy is known to read.
    pub attributes: BTreeSet<String>,
    /// The tools that it is known to name.
    pub tools: BTreeSet<String>,
    pub examples: Vec<Call>,
    pub reads: Vec<Read>,
    /// For each name that the policy mentions, the constants that go with it.
    near: HashMap<String, Vec<String>>,
    mentions: HashMap<String, Vec<Mention>>,
}

impl Hints {
    /// `names` are those of the tools and of their arguments.
    pub fn gather(versions: &[Version], names: &HashSet<String>) -> Self {
        let streams: Vec<_> = versions.iter().map(Version::tokens).collect();
        let mut hints = Self::default();
        for version in versions {
            hints.examples.extend(version.examples.iter().cloned());
            for description in &version.descriptions {
                hints.tools.extend(description.tools.iter().map(|tool| tool.name.clone()));
                hints.reads.extend(description.reads.iter().cloned());
                let inputs = description.inputs.iter();
                let attributes = inputs.filter_map(|input| input.name.strip_prefix("attributes."));
                hints.attributes.extend(attributes.map(Into::into));
            }
        }
        let tested = hints.examples.iter().flat_map(|call| call.run.attributes.keys());
        hints.attributes.extend(tested.cloned());
        for pair in streams.iter().flat_map(|tokens| tokens.windows(2)) {
            if pair[0].is_in_settings() && matches!(&*pair[0].text, "attribute" | "attributes") {
                hints.attributes.insert(pair[1].text.clone());
            }
        }

        let (changed, is_near_a_change) = changes(&streams);
        let flagged = streams.iter().flatten().zip(is_near_a_change.iter().flatten());
        let near_a_change: HashSet<_> = flagged
            .filter(|(_, is_near)| **is_near)
            .map(|(token, _)| token.text.as_str())
            .collect();
        let is_name = |text: &str| names.contains(text) || hints.attributes.contains(text);
        let near = neighbours(&streams, is_name);
        let near_a_name: HashSet<_> = near.values().flat_map(HashMap::keys).collect();
        let mut scores = HashMap::<&str, usize>::new();
        for token in streams.iter().flatten() {
            let score = scores.entry(&token.text).or_default();
            *score = (*score).max(token.origin as usize);
        }
        for (text, score) in &mut scores {
            *score += CHANGED * usize::from(changed.contains(text))
                + NEAR_A_CHANGE * usize::from(near_a_change.contains(text))
                + NEAR_A_NAME * usize::from(near_a_name.contains(text));
            // These texts are more often messages and keys than values.
            if text.contains(' ') || is_name(text) {
                *score /= 2;
            }
        }

        let by_name = near.iter().map(|(name, closeness)| {
            let scored = closeness.iter().map(|(text, close)| (*text, close + scores[text]));
            ((*name).to_owned(), ranked(scored).take(64).map(Into::into).collect())
        });
        let (near, mentions) =
            (by_name.collect(), mentions::find(&streams, is_name, &changed, &is_near_a_change));
        (hints.near, hints.mentions) = (near, mentions);
        let all: Vec<_> = ranked(scores.into_iter()).collect();
        hints.numbers = all.iter().copied().filter_map(numbers::parse).take(NUMBERS_MAX).collect();
        let is_text = |(rank, text): &(usize, &str)| *rank < 100 || numbers::parse(text).is_none();
        let texts = all.into_iter().enumerate().filter(is_text);
        hints.texts = texts.map(|(_, text)| text.into()).take(TEXTS_MAX).collect();
        hints
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.near.contains_key(name) || self.reads_of(name).next().is_some()
    }

    pub fn mentions_of(&self, name: &str) -> &[Mention] {
        self.mentions.get(name).map_or(&[], Vec::as_slice)
    }

    /// The constants that go with an argument or an attribute, the likeliest first.
    pub fn values_for(&self, name: &str) -> Vec<String> {
        let mut values = Vec::new();
        for read in self.reads_of(name) {
            read.equals.iter().take(16).for_each(|value| scalars(value, &mut values));
            values.extend(read.bounds.iter().map(|bound| {
                let (Bound::Above(at) | Bound::AtLeast(at) | Bound::Below(at) | Bound::AtMost(at)) =
                    bound;
                at.clone()
            }));
        }
        let mut tested = Vec::new();
        for call in &self.examples {
            tested.extend(call.run.attributes.get(name).cloned());
            members_named(name, &call.arguments, &mut tested);
        }
        values.extend(distinct(tested).into_iter().take(6));
        values.extend(self.near.get(name).into_iter().flatten().cloned());
        distinct(values)
    }

    fn reads_of(&self, name: &str) -> impl Iterator<Item = &Read> {
        let is_key = |step: &&String| *step != "*" && step.parse::<usize>().is_err();
        self.reads
            .iter()
            .filter(move |read| read.path.iter().rfind(is_key).is_some_and(|last| last == name))
    }
}

impl Version {
    fn tokens(&self) -> Vec<Token> {
        let mut all: Vec<_> =
            self.settings.iter().flat_map(|text| tokens::in_settings(text)).collect();
        all.extend(self.modules.iter().flat_map(|bytes| module::tokens(bytes)));
        let (mut described, mut tested) = (Vec::new(), Vec::new());
        let constants = self.descriptions.iter().flat_map(|description| &description.constants);
        constants.for_each(|value| scalars(value, &mut described));
        let derived = described.iter().flat_map(|text| tokens::derived_from(text)).collect();
        self.examples.iter().for_each(|call| scalars(&call.arguments, &mut tested));
        for (texts, origin) in
            [(described, Origin::Described), (derived, Origin::Derived), (tested, Origin::Derived)]
        {
            all.extend(texts.into_iter().map(|text| Token { text, origin, line: None }));
        }
        all
    }
}

/// Drops repeats, and keeps the order.
pub fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

fn ranked<'a>(scored: impl Iterator<Item = (&'a str, usize)>) -> impl Iterator<Item = &'a str> {
    let mut scored: Vec<_> = scored.map(|(text, score)| (Reverse(score), text)).collect();
    scored.sort_unstable();
    scored.into_iter().map(|(_, text)| text)
}

/// The tokens that one version has more often than the other, and for each token whether it
/// is near a line that differs.
fn changes(streams: &[Vec<Token>]) -> (HashSet<&str>, Vec<Vec<bool>>) {
    let [old, new] = streams else { return Default::default() };
    let (mut texts, mut lines) = (HashMap::<&str, i64>::new(), HashMap::<u64, i64>::new());
    for (tokens, sign) in [(old, -1), (new, 1)] {
        for token in tokens {
            *texts.entry(&token.text).or_default() += sign;
            token.line.inspect(|line| *lines.entry(*line).or_default() += sign);
        }
    }
    let mut near = Vec::new();
    for tokens in streams {
        let (mut is_near, mut covered) = (vec![false; tokens.len()], 0);
        for (at, token) in tokens.iter().enumerate() {
            if token.line.is_some_and(|line| lines[&line] != 0) {
                let start = at.saturating_sub(REACH_OF_A_CHANGE).max(covered);
                covered = (at + REACH_OF_A_CHANGE).min(tokens.len());
                (start..covered).for_each(|at| is_near[at] = tokens[at].line.is_some());
            }
        }
        near.push(is_near);
    }
    (texts.into_iter().filter(|(_, balance)| *balance != 0).map(|(text, _)| text).collect(), near)
}

/// For each name among the tokens, how close each other token comes to it.
fn neighbours(
    streams: &[Vec<Token>],
    is_name: impl Fn(&str) -> bool,
) -> HashMap<&str, HashMap<&str, usize>> {
    let (mut near, mut mentions) = (HashMap::<_, HashMap<_, _>>::new(), HashMap::new());
    for tokens in streams {
        for (at, name) in tokens.iter().enumerate().filter(|(_, token)| is_name(&token.text)) {
            let count = mentions.entry(&name.text).or_insert(0);
            *count += 1;
            if *count > MENTIONS_READ_MAX {
                continue;
            }
            let closest = near.entry(name.text.as_str()).or_default();
            let around = tokens.iter().enumerate().take(at + REACH_OF_A_NAME + 1);
            for (other, token) in around.skip(at.saturating_sub(REACH_OF_A_NAME)) {
                // In source, a value mostly follows the name that it is compared with.
                let distance =
                    other.abs_diff(at) * if other < at && name.line.is_some() { 3 } else { 1 };
                if other != at && distance <= REACH_OF_A_NAME {
                    let closeness = closest.entry(token.text.as_str()).or_insert(0);
                    *closeness = (2 * (REACH_OF_A_NAME - distance)).max(*closeness);
                }
            }
        }
    }
    near
}

fn scalars(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Number(number) => found.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| scalars(item, found)),
        Value::Object(members) => members.values().for_each(|member| scalars(member, found)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn members_named(name: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| members_named(name, item, found)),
        Value::Object(members) => {
            members.get(name).inspect(|member| scalars(member, found));
            members.values().for_each(|member| members_named(name, member, found));
        }
        _ => {}
    }
}
