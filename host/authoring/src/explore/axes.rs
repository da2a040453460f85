//! Lists a tool's axes, each with the values that are most worth trying.

use bigdecimal::{One, ToPrimitive};
use chrono::{DateTime, NaiveDate};
use serde_json::Value;

use super::{
    axis::{self, Axis, CHARACTERS_MAX, Kind, Path, Relevance, Scale, Step, Unit, Variable},
    hints::{Hints, distinct},
    numbers::{self, Number},
    shape::{ListShape, NumberShape, Shape, TextShape},
};

/// Small and round numbers, fractions, and the ends of 32-bit and 64-bit integers.
const LANDMARKS: &str = "0 1 2 10 100 1000 100000 -1 -1000 0.5 1.5 1.005 2147483648 4294967296 \
    9223372036854775808 18446744073709551616 1e30 -1e30";
/// Cedar's decimals have this many digits. A constant with more makes the steps finer.
const DECIMALS: i64 = 4;
const DECIMALS_MAX: i64 = 12;
const LIKELY_TEXTS: usize = 14;
const LIKELY_NUMBERS: usize = 10;
const GUESSED_ATTRIBUTES: usize = 32;
pub const HOUR: u64 = 3_600;
const DAY: u64 = 24 * HOUR;
pub const WEEK: u64 = 7 * DAY;

struct Lister<'a> {
    hints: &'a Hints,
    axes: Vec<Axis>,
}

/// What holds a value comes before the value, but a list's length comes after its items.
pub fn of_arguments(shape: &Shape, hints: &Hints) -> Vec<Axis> {
    let mut lister = Lister { hints, axes: Vec::new() };
    lister.visit(shape, &Path::default(), false);
    lister.axes
}

pub fn of_run(hints: &Hints, now_ms: u64, is_read_only: bool) -> Vec<Axis> {
    let mut lister = Lister { hints, axes: Vec::new() };
    let is_name = |text: &&String| {
        text.starts_with(|c: char| c.is_ascii_lowercase())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            && !hints.attributes.contains(*text)
    };
    let guesses = hints.texts.iter().filter(is_name).take(GUESSED_ATTRIBUTES);
    let known = hints.attributes.iter().map(|name| (name, Relevance::Likely));
    for (name, relevance) in known.chain(guesses.map(|name| (name, Relevance::Guess))) {
        let (variable, shown) = (Variable::Attribute(name.clone()), format!("attributes.{name}"));
        let text = TextShape { samples: vec!["a".into()], ..TextShape::default() };
        for (kind, least) in lister.text(&text, name).into_iter().take(2) {
            lister.push(&shown, &variable, kind, relevance.max(least));
        }
    }

    // Seven hours apart, these fall on every weekday and on every hour of the day.
    let monday = (now_ms / 1000 + 3 * DAY).next_multiple_of(WEEK) - 3 * DAY;
    let likely = (0..24).map(|n| monday + 7 * HOUR * n).chain([monday + WEEK - 1]);
    let (likely, steps) = (likely.map(Number::from).collect(), vec![60.into(), Number::one()]);
    let week = Scale { unit: Unit::Seconds, steps, likely, landmarks: Vec::new() };
    lister.push("time", &Variable::Time, Kind::Scale(week), Relevance::Unlikely);
    lister.push("time", &Variable::Time, Kind::Choice(dates(hints, now_ms)), Relevance::Unlikely);

    let flags = [("autonomous", Variable::Autonomous), ("confined", Variable::Confined)];
    // In a read-only run, no other tool's call reaches a policy.
    let tier = is_read_only.then_some(("read_only", Variable::ReadOnly));
    for (name, variable) in flags.into_iter().chain(tier) {
        lister.push(name, &variable, on_or_off(), Relevance::Unlikely);
    }
    lister.axes
}

pub fn second_run() -> Axis {
    let (variable, relevance) = (Variable::SecondRun, Relevance::Likely);
    Axis { name: "second_run".into(), variable, kind: on_or_off(), relevance }
}

fn on_or_off() -> Kind {
    Kind::Choice(vec![Some(false.into()), Some(true.into())])
}

/// The next minute, hour, day, month, season and year, and each time among the constants.
fn dates(hints: &Hints, now_ms: u64) -> Vec<Option<Value>> {
    let later = [60, HOUR, DAY, WEEK, 5 * WEEK, 26 * WEEK, 53 * WEEK, 522 * WEEK];
    let written = hints.texts.iter().filter_map(|text| {
        let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
        let time = DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc());
        u64::try_from(time.or_else(midnight)?.timestamp()).ok()
    });
    let counted = hints.numbers.iter().filter_map(ToPrimitive::to_u64).filter_map(|number| {
        let seconds = [1, 1_000, 1_000_000_000].map(|unit| number / unit);
        seconds.into_iter().find(|seconds| (1_500_000_000..2_100_000_000).contains(seconds))
    });
    let named =
        written.take(6).chain(counted.take(4)).flat_map(|at| [at.saturating_sub(1), at, at + 1]);
    let all = later.map(|seconds| now_ms / 1000 + seconds).into_iter().chain(named);
    [None].into_iter().chain(distinct(all).into_iter().map(|at| Some((at * 1000).into()))).collect()
}

impl Lister<'_> {
    fn push(&mut self, name: &str, variable: &Variable, kind: Kind, relevance: Relevance) {
        let name = match kind {
            Kind::Scale(Scale { unit: Unit::Items(_) | Unit::Characters, .. }) => {
                format!("length of {name}")
            }
            _ => name.into(),
        };
        self.axes.push(Axis { name, variable: variable.clone(), kind, relevance });
    }

    fn push_argument(&mut self, path: &Path, kind: Kind, least: Relevance) {
        let is_named = self.hints.is_named(path.key());
        let relevance = least.max(if is_named { Relevance::Likely } else { Relevance::Possible });
        let name =
            if path.steps.is_empty() { "arguments".into() } else { axis::dotted(&path.steps) };
        self.push(&name, &Variable::Argument(path.clone()), kind, relevance);
    }

    fn visit(&mut self, shape: &Shape, path: &Path, is_optional: bool) {
        let mut alternatives = Vec::new();
        alternatives_of(shape, &mut alternatives);
        let mut values: Vec<_> = is_optional.then_some(None).into_iter().collect();
        for alternative in &alternatives {
            match alternative {
                Shape::Choice(choices) => values.extend(choices.iter().cloned().map(Some)),
                other => values.push(other.plain()),
            }
        }
        let values = distinct(values);
        if values.len() > 1 {
            let is_enum =
                alternatives.iter().any(|one| matches!(one, Shape::Choice(all) if all.len() > 1));
            let least = if is_enum { Relevance::Likely } else { Relevance::Possible };
            self.push_argument(path, Kind::Choice(values), least);
        }
        for alternative in &alternatives {
            let below = |step: Step, parent: Value| {
                let mut below = path.clone();
                below.forks.extend((alternatives.len() > 1).then_some(path.steps.len()));
                below.steps.push(step);
                below.parents.push(parent);
                below
            };
            match alternative {
                Shape::Choice(_) | Shape::Union(_) => {}
                Shape::Number(number) => {
                    let scale = self.number(number, path.key(), Unit::Number);
                    self.push_argument(path, Kind::Scale(scale), Relevance::Likely);
                }
                Shape::Text(text) => {
                    for (kind, least) in self.text(text, path.key()) {
                        self.push_argument(path, kind, least);
                    }
                }
                Shape::Object(members) => {
                    let plain = alternative.plain().unwrap_or_default();
                    for (name, (member, is_required)) in members {
                        self.visit(
                            member,
                            &below(Step::Key(name.clone()), plain.clone()),
                            !is_required,
                        );
                    }
                }
                Shape::List(list) => {
                    for (index, item) in list.items.iter().enumerate() {
                        let length = list.length_min.max(index + 1);
                        if let Some(plain) = (0..length).map(|at| list.item(at, 0)).collect() {
                            self.visit(item, &below(Step::Index(index), plain), false);
                        }
                    }
                    let scale = self.length(list, path.key());
                    self.push_argument(path, Kind::Scale(scale), Relevance::Likely);
                }
            }
        }
    }

    fn numbers_for(&self, name: &str) -> Vec<Number> {
        let near = self.hints.values_for(name);
        let near = near.iter().filter_map(|text| numbers::parse(text)).take(LIKELY_NUMBERS);
        distinct(near.chain(self.hints.numbers.iter().take(6).cloned()))
    }

    fn number(&self, shape: &NumberShape, name: &str, unit: Unit) -> Scale {
        let plain = Shape::Number(shape.clone()).plain();
        let mut likely: Vec<_> = plain.iter().filter_map(numbers::of).collect();
        likely.extend(self.numbers_for(name).into_iter().chain(shape.examples.iter().cloned()));
        let bounds = shape.minimum.iter().chain(&shape.maximum).cloned();
        let decimals =
            likely.iter().map(numbers::decimals).filter(|decimals| *decimals < DECIMALS_MAX).max();
        let finest = decimals
            .filter(|decimals| *decimals >= DECIMALS)
            .map_or(DECIMALS, |decimals| decimals + 1);
        let steps = match &shape.step {
            Some(step) => vec![step.clone()],
            None => [0, -2, -finest].map(numbers::power_of_ten).into(),
        };
        Scale { unit, steps, likely, landmarks: bounds.chain(numbers::list(LANDMARKS)).collect() }
    }

    fn length(&self, list: &ListShape, name: &str) -> Scale {
        let bounds = [list.length_min].into_iter().chain(list.length_max);
        let small =
            self.numbers_for(name).into_iter().filter(|n| n.to_usize().is_some_and(|n| n <= 12));
        Scale {
            unit: Unit::Items(list.clone()),
            steps: vec![Number::one()],
            likely: numbers::list("1 0 2 3").into_iter().chain(small).collect(),
            landmarks: bounds.chain([8, 120]).map(|length| Number::from(length as u64)).collect(),
        }
    }

    /// A text varies as a word, as a number, and in its length.
    fn text(&self, shape: &TextShape, name: &str) -> [(Kind, Relevance); 3] {
        let mut likely: Vec<_> = shape.samples.iter().take(1).cloned().collect();
        likely.extend(self.hints.values_for(name).into_iter().take(LIKELY_TEXTS));
        likely.extend(self.hints.texts.iter().take(4).cloned());
        likely.extend(shape.examples.iter().take(6).cloned());
        likely.extend(shape.samples.iter().take(if shape.is_constrained { 7 } else { 2 }).cloned());
        likely.extend(["", " é\"\n"].map(String::from));
        let word = Kind::Text { likely: distinct(likely), is_constrained: shape.is_constrained };

        let mut digits = self.number(&NumberShape::default(), name, Unit::Digits);
        digits.likely.truncate(3);
        digits.landmarks = numbers::list("-1 1000000000");
        let longest = shape.length_max.unwrap_or(20_000).min(CHARACTERS_MAX) as u64;
        let length = Scale {
            unit: Unit::Characters,
            steps: vec![Number::one()],
            likely: vec![Number::one()],
            landmarks: vec![longest.into()],
        };
        let unlikely = |scale| (Kind::Scale(scale), Relevance::Unlikely);
        [(word, Relevance::Likely), unlikely(digits), unlikely(length)]
    }
}

fn alternatives_of<'a>(shape: &'a Shape, found: &mut Vec<&'a Shape>) {
    match shape {
        Shape::Union(shapes) => shapes.iter().for_each(|shape| alternatives_of(shape, found)),
        _ => found.extend(shape.plain().map(|_| shape)),
    }
}
