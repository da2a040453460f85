//! One way in which a call can vary.

use bigdecimal::ToPrimitive;
use serde_json::Value;

use super::{
    Call,
    numbers::{self, Number},
    shape::ListShape,
};

/// The search makes no list or text longer than this.
pub const ITEMS_MAX: usize = 1_200;
pub const CHARACTERS_MAX: usize = 100_000;

#[derive(Clone)]
pub struct Axis {
    /// The axis's name, as a table shows it.
    pub name: String,
    pub variable: Variable,
    pub kind: Kind,
    pub relevance: Relevance,
}

/// How likely an axis is to matter, before any call has shown that it does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    /// The policy names it.
    Likely,
    Possible,
    Unlikely,
    /// An attribute whose very name is a guess.
    Guess,
}

/// The part of a call, or of its run, that an axis varies.
#[derive(Clone, PartialEq)]
pub enum Variable {
    Argument(Path),
    Attribute(String),
    Time,
    Autonomous,
    Confined,
    ReadOnly,
    SecondRun,
}

#[derive(Clone, Default, PartialEq)]
pub struct Path {
    pub steps: Vec<Step>,
    /// For each step, a plain value of what holds it.
    pub parents: Vec<Value>,
    /// The steps whose parent is one of several alternatives.
    pub forks: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

#[derive(Clone)]
pub enum Kind {
    /// Each value that there is. `None` leaves it out.
    Choice(Vec<Option<Value>>),
    /// Any text, of which these are tried first. The first is the plainest.
    Text {
        likely: Vec<String>,
        is_constrained: bool,
    },
    Scale(Scale),
}

/// Values that have an order, so that a boundary between them can be bisected.
#[derive(Clone)]
pub struct Scale {
    pub unit: Unit,
    /// The distances between neighbours, from coarse to fine.
    pub steps: Vec<Number>,
    /// The values to try first, starting with the plainest.
    pub likely: Vec<Number>,
    /// The schema's bounds and the limits of common types, which are tried too.
    pub landmarks: Vec<Number>,
}

#[derive(Clone)]
pub enum Unit {
    Number,
    /// A number that is written as text.
    Digits,
    Items(ListShape),
    Characters,
    /// A time, counted from the Unix epoch.
    Seconds,
}

impl Axis {
    /// The name by which a policy would mention it.
    pub fn key(&self) -> &str {
        match &self.variable {
            Variable::Argument(path) => path.key(),
            Variable::Attribute(name) => name,
            _ => &self.name,
        }
    }

    pub fn get(&self, call: &Call) -> Option<Value> {
        match &self.variable {
            Variable::Argument(path) => at(&call.arguments, &path.steps).cloned(),
            Variable::Attribute(name) => {
                call.run.attributes.get(name).map(|text| text.as_str().into())
            }
            Variable::Time => call.now_ms.map(Into::into),
            Variable::Autonomous => Some(call.run.autonomous.into()),
            Variable::Confined => Some(call.run.confined.into()),
            Variable::ReadOnly => Some(call.run.read_only.into()),
            Variable::SecondRun => Some(call.run.second_run.into()),
        }
    }

    /// Makes whatever must hold the value. The call may then be invalid.
    pub fn set(&self, call: &mut Call, value: Option<Value>) {
        let is_on = value == Some(Value::Bool(true));
        match (&self.variable, value) {
            (Variable::Argument(path), value) => drop(path.set(&mut call.arguments, value, None)),
            (Variable::Attribute(name), Some(Value::String(text))) => {
                call.run.attributes.insert(name.clone(), text);
            }
            (Variable::Attribute(name), _) => drop(call.run.attributes.remove(name)),
            (Variable::Time, value) => call.now_ms = value.as_ref().and_then(Value::as_u64),
            (Variable::Autonomous, _) => call.run.autonomous = is_on,
            (Variable::Confined, _) => call.run.confined = is_on,
            (Variable::ReadOnly, _) => call.run.read_only = is_on,
            (Variable::SecondRun, _) => call.run.second_run = is_on,
        }
    }

    /// `base` with this value, or with the nearest thing to it that is valid.
    pub fn put(
        &self,
        base: &Call,
        value: Option<Value>,
        mut is_valid: impl FnMut(&Call) -> bool,
    ) -> Option<Call> {
        let mut call = base.clone();
        self.set(&mut call, value.clone());
        let Variable::Argument(path) = &self.variable else { return Some(call) };
        if is_valid(&call) {
            return Some(call);
        }
        // Its neighbours may be of another alternative, or the text may need the rest of a form.
        let afresh = path.forks.iter().rev().map(|fork| (value.clone(), Some(*fork)));
        let spliced =
            self.splices(value.as_ref()).into_iter().map(|text| (Some(text.into()), None));
        afresh.chain(spliced).find_map(|(value, fork)| {
            let mut call = base.clone();
            path.set(&mut call.arguments, value, fork)?;
            is_valid(&call).then_some(call)
        })
    }

    /// A word with the end or the start of a text of the right form.
    fn splices(&self, value: Option<&Value>) -> Vec<String> {
        let (Kind::Text { likely, is_constrained: true }, Some(Value::String(word))) =
            (&self.kind, value)
        else {
            return Vec::new();
        };
        let Some(plain) = likely.first() else { return Vec::new() };
        let cuts = [
            word.len(),
            plain.len().saturating_sub(word.len()),
            0,
            1,
            plain.len().saturating_sub(1),
        ];
        let parts = cuts.into_iter().filter_map(|cut| plain.split_at_checked(cut));
        parts.flat_map(|(head, tail)| [format!("{word}{tail}"), format!("{head}{word}")]).collect()
    }

    pub fn plain(&self) -> Option<Value> {
        match &self.kind {
            Kind::Choice(values) => values.iter().flatten().next().cloned(),
            Kind::Text { likely, .. } => likely.first().map(|text| text.as_str().into()),
            Kind::Scale(Scale { unit: Unit::Number, likely, .. }) => {
                likely.first().map(numbers::json)
            }
            Kind::Scale(_) => None,
        }
    }

    /// The value that stands at this point of its scale, instead of what `base` has.
    pub fn value_at(&self, point: &Number, base: &Call) -> Option<Value> {
        let Kind::Scale(scale) = &self.kind else { return None };
        let count = |most| point.to_usize().filter(|count| *count <= most);
        match &scale.unit {
            Unit::Number => Some(numbers::json(point)),
            Unit::Digits => Some(numbers::text(point).into()),
            Unit::Characters => Some("a".repeat(count(CHARACTERS_MAX)?).into()),
            Unit::Seconds => Some(point.to_u64()?.checked_mul(1000)?.into()),
            Unit::Items(list) => {
                let present = self.get(base);
                let present =
                    present.as_ref().and_then(Value::as_array).map_or(&[][..], |list| list);
                let repeated = present.last().filter(|_| !list.is_unique && list.items.len() == 1);
                let item = |at| present.get(at).or(repeated).cloned().or_else(|| list.item(at, 0));
                (0..count(ITEMS_MAX)?).map(item).collect()
            }
        }
    }
}

impl Scale {
    pub fn point_of(&self, value: &Value) -> Option<Number> {
        match &self.unit {
            Unit::Number => numbers::of(value),
            Unit::Digits => numbers::parse(value.as_str()?),
            Unit::Items(_) => Some((value.as_array()?.len() as u64).into()),
            Unit::Characters => Some((value.as_str()?.len() as u64).into()),
            Unit::Seconds => Some((value.as_u64()? / 1000).into()),
        }
    }
}

impl Path {
    /// The last key in the path.
    pub fn key(&self) -> &str {
        let key = self.steps.iter().rev().find_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) => None,
        });
        key.unwrap_or_default()
    }

    /// The parent at `fork` is replaced by a plain one.
    fn set(&self, root: &mut Value, value: Option<Value>, fork: Option<usize>) -> Option<()> {
        let Some(value) = value else { return remove(root, &self.steps) };
        let mut node = root;
        for (depth, (step, parent)) in self.steps.iter().zip(&self.parents).enumerate() {
            let is_of_the_kind = if parent.is_array() { node.is_array() } else { node.is_object() };
            if !is_of_the_kind || fork == Some(depth) {
                *node = parent.clone();
            }
            node = match (step, node) {
                (Step::Key(key), Value::Object(members)) => {
                    members.entry(key).or_insert(Value::Null)
                }
                (Step::Index(index), Value::Array(items)) => {
                    let missing = parent.as_array()?.iter().take(*index + 1).skip(items.len());
                    items.extend(missing.cloned());
                    items.get_mut(*index)?
                }
                _ => return None,
            };
        }
        *node = value;
        Some(())
    }
}

pub fn at<'a>(root: &'a Value, steps: &[Step]) -> Option<&'a Value> {
    steps.iter().try_fold(root, |node, step| match step {
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.get(index),
    })
}

pub fn at_mut<'a>(root: &'a mut Value, steps: &[Step]) -> Option<&'a mut Value> {
    steps.iter().try_fold(root, |node, step| match step {
        Step::Key(key) => node.get_mut(key),
        Step::Index(index) => node.get_mut(index),
    })
}

fn remove(root: &mut Value, steps: &[Step]) -> Option<()> {
    let (Step::Key(key), parents) = steps.split_last()? else { return None };
    at_mut(root, parents)?.as_object_mut()?.retain(|name, _| name != key);
    Some(())
}

/// Spells a path as rules name an argument: `flights.0.cabin`.
pub fn dotted(steps: &[Step]) -> String {
    let word = |step: &Step| match step {
        Step::Key(key) => key.clone(),
        Step::Index(index) => index.to_string(),
    };
    steps.iter().map(word).collect::<Vec<_>>().join(".")
}
