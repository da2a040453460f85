//! What a schema accepts, in a form that values can be made from. It may accept more than the
//! schema does, so each call is still validated.

use std::collections::BTreeMap;

use bigdecimal::{One, RoundingMode};
use serde_json::Value;

use super::numbers::{self, Number};

#[derive(Clone)]
pub enum Shape {
    Choice(Vec<Value>),
    Number(NumberShape),
    Text(TextShape),
    List(ListShape),
    /// Each member, and whether it is required.
    Object(BTreeMap<String, (Shape, bool)>),
    /// Any of these shapes. With none, no value fits.
    Union(Vec<Shape>),
}

#[derive(Clone, Default)]
pub struct NumberShape {
    /// Both bounds are inclusive.
    pub minimum: Option<Number>,
    pub maximum: Option<Number>,
    /// Every value is a multiple of it.
    pub step: Option<Number>,
    pub examples: Vec<Number>,
}

#[derive(Clone, Default)]
pub struct TextShape {
    /// Texts of the right form, the plainest first.
    pub samples: Vec<String>,
    pub examples: Vec<String>,
    /// Whether most words are of the wrong form.
    pub is_constrained: bool,
    pub length_max: Option<usize>,
}

#[derive(Clone)]
pub struct ListShape {
    /// A shape for each position. The last stands for all the rest.
    pub items: Vec<Shape>,
    pub length_min: usize,
    pub length_max: Option<usize>,
    pub is_unique: bool,
}

impl Shape {
    pub const NOTHING: Self = Self::Union(Vec::new());

    pub fn anything() -> Self {
        let text = TextShape { samples: vec!["a".into()], ..TextShape::default() };
        let others = vec![false.into(), true.into(), Value::Null];
        Self::Union(vec![
            Self::Text(text),
            Self::Number(NumberShape::default()),
            Self::Choice(others),
        ])
    }

    pub fn plain(&self) -> Option<Value> {
        self.nth(0)
    }

    /// A plain value that differs for each `n`, as far as the shape has room.
    pub fn nth(&self, n: usize) -> Option<Value> {
        match self {
            Self::Choice(values) => values.get(n % values.len().max(1)).cloned(),
            Self::Number(shape) => Some(numbers::json(&shape.nth(n))),
            Self::Text(TextShape { samples, is_constrained, .. }) => Some(match n {
                1.. if !is_constrained => format!("a{n}").into(),
                _ => samples.get(n % samples.len().max(1))?.as_str().into(),
            }),
            Self::List(list) => (0..list.length_min).map(|at| list.item(at, n)).collect(),
            Self::Object(members) => {
                let required = members.iter().filter(|(_, (_, is_required))| *is_required);
                required.map(|(name, (shape, _))| Some((name.clone(), shape.nth(n)?))).collect()
            }
            Self::Union(shapes) => shapes.iter().find_map(|shape| shape.nth(n)),
        }
    }
}

impl NumberShape {
    fn nth(&self, n: usize) -> Number {
        let step = self.step.clone().unwrap_or_else(Number::one);
        let offset = &step * Number::from(n as u64);
        let (low, high) = (self.minimum.as_ref(), self.maximum.as_ref());
        let fits = |number: &Number| {
            low.is_none_or(|low| low <= number) && high.is_none_or(|high| number <= high)
        };
        let candidates = [
            Some(numbers::round(&Number::one(), &step, RoundingMode::Ceiling) + &offset),
            low.map(|low| numbers::round(low, &step, RoundingMode::Ceiling) + &offset),
            high.map(|high| numbers::round(high, &step, RoundingMode::Floor) - &offset),
            low.cloned(),
        ];
        candidates.into_iter().flatten().find(fits).unwrap_or(step)
    }
}

impl ListShape {
    pub fn shape_at(&self, position: usize) -> Option<&Shape> {
        self.items.get(position).or(self.items.last())
    }

    pub fn item(&self, position: usize, n: usize) -> Option<Value> {
        self.shape_at(position)?.nth(if self.is_unique { n + position } else { n })
    }
}
