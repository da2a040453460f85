//! The values that `one_of` lists.

use std::{collections::HashSet, ops::Deref};

use serde_json::Value;

use crate::{
    amount::Amount,
    fitted,
    literal::Literal,
    logic::{Always, Match, Maybe, any},
    spelling,
};

/// Comparing a value with this many costs about as much as hashing it.
const COMPARED_MAX: usize = 8;

pub struct Choices {
    listed: Vec<Literal>,
    sets: Option<Box<Sets>>,
}

/// A long list by type, which answers as [`Literal::equals`] does for the best of its values.
#[derive(Default)]
struct Sets {
    texts: HashSet<Box<str>>,
    numbers: HashSet<Amount>,
    /// The numbers that its texts most likely stand for.
    spelled_numbers: HashSet<Amount>,
    /// Whether one of its texts, such as `> 5`, leaves every number in doubt.
    has_comparison: bool,
    /// Null, true and false, as far as it has them.
    others: Vec<Literal>,
}

impl Choices {
    pub fn new(listed: Vec<Literal>) -> Self {
        let sets = (listed.len() > COMPARED_MAX).then(|| Box::new(Sets::of(&listed)));
        Self { listed: fitted(listed), sets }
    }

    pub fn include(&self, value: &Value) -> Match {
        match &self.sets {
            Some(sets) => sets.include(value),
            None => best(&self.listed, value),
        }
    }
}

impl Deref for Choices {
    type Target = [Literal];

    fn deref(&self) -> &[Literal] {
        &self.listed
    }
}

impl Sets {
    fn of(listed: &[Literal]) -> Self {
        let mut sets = Self::default();
        for literal in listed {
            match literal {
                Literal::Text(text) => {
                    sets.texts.insert(text.clone());
                    sets.spelled_numbers.extend(spelling::likely_number(text));
                    sets.has_comparison |= spelling::comparison(text).is_some();
                }
                Literal::Number(number) => sets.numbers.extend([number.clone()]),
                other if sets.others.contains(other) => {}
                other => sets.others.push(other.clone()),
            }
        }
        sets
    }

    fn include(&self, value: &Value) -> Match {
        let (is_listed, is_alike) = match value {
            Value::String(text) => (
                self.texts.contains(text.as_str()),
                !self.numbers.is_empty()
                    && spelling::likely_number(text).is_some_and(|own| self.numbers.contains(&own)),
            ),
            Value::Number(number) => {
                let number = Amount::new(number.as_str());
                let is_alike = self.has_comparison || self.spelled_numbers.contains(&number);
                (self.numbers.contains(&number), is_alike)
            }
            Value::Bool(boolean) => (false, self.texts.contains(&*boolean.to_string())),
            Value::Null => (false, false),
            Value::Array(_) | Value::Object(_) => {
                (false, !(self.texts.is_empty() && self.numbers.is_empty()))
            }
        };
        match (is_listed, is_alike) {
            (true, _) => Always,
            (_, true) => best(&self.others, value).max(Maybe),
            _ => best(&self.others, value),
        }
    }
}

fn best(literals: &[Literal], value: &Value) -> Match {
    any(literals.iter().map(|literal| literal.equals(value)))
}
