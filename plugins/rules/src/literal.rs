//! A value that a test names.

use serde_json::Value;

use crate::{
    amount::Amount,
    logic::{Match, Maybe, Never, sure},
    spelling,
    value::Operand,
    yaml::{Node, Read},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    Null,
    Boolean(bool),
    Number(Amount),
    /// Not shared, since counting a reference would write to the snapshot.
    Text(Box<str>),
}

impl Literal {
    pub fn read(node: &Node, operand: Operand) -> Read<Self> {
        if operand == Operand::Total {
            return spelling::read_number(node).map(Self::Number);
        }
        let (value, text) = (node.scalar()?, node.text()?);
        let is_text = matches!(operand, Operand::Attribute | Operand::Tool | Operand::Mention);
        Ok(match value {
            _ if operand == Operand::Tool && text.contains('*') => {
                return Err(node.error("`*` is no wildcard inside a test: use `starts_with`"));
            }
            Value::Bool(boolean) if is_text => Self::Text(boolean.to_string().into()),
            Value::Bool(boolean) => Self::Boolean(boolean),
            Value::Null if is_text => {
                return Err(node.error("this is never null: write `{exists: false}`"));
            }
            Value::Null => Self::Null,
            Value::Number(_) if !is_text => {
                spelling::number(text).map_or_else(|| Self::Text(text.into()), Self::Number)
            }
            _ => Self::Text(text.into()),
        })
    }

    /// `None` for a list or an object.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(Self::Null),
            Value::Bool(boolean) => Some(Self::Boolean(*boolean)),
            Value::Number(number) => Some(Self::Number(Amount::new(number.as_str()))),
            Value::String(text) => Some(Self::Text(text.as_str().into())),
            Value::Array(_) | Value::Object(_) => None,
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(boolean) => (*boolean).into(),
            Self::Number(amount) => amount.to_json(),
            Self::Text(text) => (**text).into(),
        }
    }

    /// A lax tool might take `"true"` for `true`, `"5.0"` for 5, or a list for what is in it.
    pub fn equals(&self, value: &Value) -> Match {
        let doubt = |is_alike| if is_alike { Maybe } else { Never };
        match (self, value) {
            (Self::Text(own), Value::String(text)) => sure(**own == **text),
            (Self::Number(own), Value::Number(number)) => sure(own.place(number).is_eq()),
            (Self::Boolean(own), Value::Bool(boolean)) => sure(own == boolean),
            (Self::Null, _) => sure(value.is_null()),
            (_, Value::Array(_) | Value::Object(_)) => Maybe,
            (Self::Text(own), Value::Number(number)) => doubt(
                spelling::likely_number(own).is_some_and(|own| own.place(number).is_eq())
                    || spelling::comparison(own).is_some(),
            ),
            (Self::Number(own), Value::String(text)) => {
                doubt(spelling::likely_number(text).as_ref() == Some(own))
            }
            (Self::Text(own), Value::Bool(boolean)) => doubt(own.parse() == Ok(*boolean)),
            (Self::Boolean(own), Value::String(text)) => doubt(text.parse() == Ok(*own)),
            _ => Never,
        }
    }
}
