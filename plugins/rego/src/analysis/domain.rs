//! The values that one field of the input may have, in Rego's order of all values.

use std::{collections::BTreeSet, fmt};

use rego_engine::Value;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Default, PartialEq)]
pub struct Domain {
    values: Option<BTreeSet<Value>>,
    excluded: BTreeSet<Value>,
    /// Each limit, and whether it is itself outside.
    low: Option<(Value, bool)>,
    high: Option<(Value, bool)>,
    prefix: Option<String>,
    /// It comes from data or from a negation, so a conflict with it need not be a mistake.
    is_soft: bool,
}

impl Operator {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "equal" | "eq" => Self::Equal,
            "neq" => Self::NotEqual,
            "lt" => Self::Less,
            "lte" => Self::AtMost,
            "gt" => Self::Greater,
            "gte" => Self::AtLeast,
            _ => return None,
        })
    }

    /// With its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::NotEqual => self,
        }
    }

    pub fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    pub fn holds(self, left: &Value, right: &Value) -> bool {
        Domain::compared(self, right).admits(left)
    }
}

impl Domain {
    pub fn compared(operator: Operator, value: &Value) -> Self {
        let (any, value) = (Self::default(), value.clone());
        match operator {
            Operator::Equal => Self::among([value]),
            Operator::NotEqual => Self { excluded: [value].into(), ..any },
            Operator::Less => Self { high: Some((value, true)), ..any },
            Operator::AtMost => Self { high: Some((value, false)), ..any },
            Operator::Greater => Self { low: Some((value, true)), ..any },
            Operator::AtLeast => Self { low: Some((value, false)), ..any },
        }
    }

    pub fn among(values: impl IntoIterator<Item = Value>) -> Self {
        Self { values: Some(values.into_iter().collect()), ..Self::default() }
    }

    pub fn starting_with(prefix: &str) -> Self {
        Self { prefix: Some(prefix.into()), ..Self::default() }
    }

    pub fn soft_if(self, is_soft: bool) -> Self {
        Self { is_soft, ..self }
    }

    /// `None` only if the policy's own text is at odds with itself.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let is_soft = self.is_soft || other.is_soft;
        self.intersection(other).or_else(|| is_soft.then(|| self.clone().soft_if(true)))
    }

    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let is_soft = self.is_soft || other.is_soft;
        if let Some(values) = self.values.as_ref().or(other.values.as_ref()) {
            let common = values.iter().filter(|value| self.admits(value) && other.admits(value));
            let common: Vec<_> = common.cloned().collect();
            return (!common.is_empty()).then(|| Self::among(common).soft_if(is_soft));
        }
        let highs = self.high.iter().chain(&other.high);
        let both = Self {
            values: None,
            excluded: &self.excluded | &other.excluded,
            low: self.low.clone().max(other.low.clone()),
            high: highs.min_by_key(|(limit, is_outside)| (limit, !is_outside)).cloned(),
            prefix: self.prefix.clone().max(other.prefix.clone()),
            is_soft,
        };
        let has_room = match (&both.low, &both.high) {
            (Some((low, _)), Some((high, _))) => low < high || both.admits(low),
            _ => true,
        };
        (has_room && both.starts_as(self) && both.starts_as(other)).then_some(both)
    }

    pub fn is_within(&self, wide: &Self) -> bool {
        if self.is_soft || wide.is_soft {
            return false;
        }
        if let Some(values) = &self.values {
            return values.iter().all(|value| wide.admits(value));
        }
        let unbounded = Self { excluded: BTreeSet::new(), ..wide.clone() };
        self.intersection(&unbounded).as_ref() == Some(self)
            && !wide.excluded.iter().any(|value| self.admits(value))
    }

    /// Of a domain that is one test. The field may also be absent, so the result is soft.
    pub fn complement(&self) -> Option<Self> {
        let any = Self::default().soft_if(true);
        let flipped = |(limit, is_outside): &(Value, bool)| Some((limit.clone(), !is_outside));
        match (&self.values, self.excluded.is_empty(), &self.low, &self.high, &self.prefix) {
            (Some(values), true, None, None, None) => {
                Some(Self { excluded: values.clone(), ..any })
            }
            (None, false, None, None, None) => {
                Some(Self { values: Some(self.excluded.clone()), ..any })
            }
            (None, true, Some(low), None, None) => Some(Self { high: flipped(low), ..any }),
            (None, true, None, Some(high), None) => Some(Self { low: flipped(high), ..any }),
            _ => None,
        }
    }

    /// The strings that it holds, where a final `*` stands for any ending.
    pub fn patterns(&self) -> Option<Vec<String>> {
        match &self.values {
            Some(values) => Some(values.iter().filter_map(Value::as_str).map(Into::into).collect()),
            None => Some(vec![format!("{}*", self.prefix.as_ref()?)]),
        }
    }

    fn admits(&self, value: &Value) -> bool {
        let starts = |prefix: &String| value.as_str().is_some_and(|text| text.starts_with(prefix));
        self.values.as_ref().is_none_or(|values| values.contains(value))
            && !self.excluded.contains(value)
            && self.low.as_ref().is_none_or(|(low, open)| value > low || (value == low && !open))
            && self
                .high
                .as_ref()
                .is_none_or(|(high, open)| value < high || (value == high && !open))
            && self.prefix.as_ref().is_none_or(starts)
    }

    fn starts_as(&self, other: &Self) -> bool {
        let prefix = self.prefix.as_deref().unwrap_or_default();
        other.prefix.as_ref().is_none_or(|theirs| prefix.starts_with(theirs))
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &BTreeSet<Value>| match values.first() {
            Some(only) if values.len() == 1 => only.to_string(),
            _ => format!("one of {}", crate::wording::brief(&values.clone().into())),
        };
        let limit = |(limit, is_outside): &(Value, bool), outside: &str, inside: &str| {
            format!("{} {limit}", if *is_outside { outside } else { inside })
        };
        let parts = [
            self.values.as_ref().map(list),
            (!self.excluded.is_empty()).then(|| format!("other than {}", list(&self.excluded))),
            self.low.as_ref().map(|low| limit(low, "above", "at least")),
            self.high.as_ref().map(|high| limit(high, "below", "at most")),
            self.prefix.as_ref().map(|prefix| format!("a text that starts with {prefix:?}")),
        ];
        out.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
