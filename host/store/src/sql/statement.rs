//! SQL text with `?` for each parameter. The text is only ever put together from constants: users'
//! values travel as parameters.

use std::borrow::Cow;

use lockgate_gate::{ApprovalId, CallId, Name, ReservationKey, RunId};
use serde::Serialize;

pub struct Statement {
    pub(super) text: Cow<'static, str>,
    pub(super) params: Vec<Param>,
    pub(super) run: Option<RunId>,
}

impl Statement {
    /// Says that it reads no other run's events, calls or state, so that those need not be indexed first.
    pub fn of_run(self, run: &RunId) -> Self {
        Self { run: Some(run.clone()), ..self }
    }
}

/// A null has a type too, which PostgreSQL needs.
#[derive(Clone)]
pub enum Param {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

/// Binds a value as its JSON text.
pub struct Json<'a, T>(pub &'a T);

pub fn sql(text: impl Into<Cow<'static, str>>, params: impl Into<Vec<Param>>) -> Statement {
    Statement { text: text.into(), params: params.into(), run: None }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Param::from($value)),*] };
}
pub(crate) use params;

impl From<i64> for Param {
    fn from(value: i64) -> Self {
        Self::Int(Some(value))
    }
}

impl Param {
    /// A number too large for a column, such as a time that never comes, is stored as the largest that fits.
    pub fn clamp(value: u64) -> i64 {
        i64::try_from(value).unwrap_or(i64::MAX)
    }
}

impl From<Option<u64>> for Param {
    fn from(value: Option<u64>) -> Self {
        Self::Int(value.map(Self::clamp))
    }
}

impl From<u64> for Param {
    fn from(value: u64) -> Self {
        Some(value).into()
    }
}

impl From<String> for Param {
    fn from(value: String) -> Self {
        Self::Text(Some(value))
    }
}

impl From<&str> for Param {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl From<Option<Vec<u8>>> for Param {
    fn from(value: Option<Vec<u8>>) -> Self {
        Self::Bytes(value)
    }
}

impl From<&[u8]> for Param {
    fn from(value: &[u8]) -> Self {
        Self::Bytes(Some(value.to_vec()))
    }
}

impl From<&[u8; 32]> for Param {
    fn from(value: &[u8; 32]) -> Self {
        value.as_slice().into()
    }
}

impl<T: Serialize> From<Json<'_, T>> for Param {
    /// A value that cannot be serialized becomes a null. Every JSON column is `NOT NULL`, so the write fails.
    fn from(value: Json<'_, T>) -> Self {
        Self::Text(serde_json::to_string(value.0).ok())
    }
}

macro_rules! bind_as_text {
    ($($type:ty),*) => {$(
        impl From<&$type> for Param {
            fn from(value: &$type) -> Self {
                value.as_str().into()
            }
        }

        impl From<Option<&$type>> for Param {
            fn from(value: Option<&$type>) -> Self {
                Self::Text(value.map(|value| value.as_str().to_owned()))
            }
        }
    )*};
}
bind_as_text!(ApprovalId, CallId, Name, ReservationKey, RunId);
