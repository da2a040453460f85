//! A tenant's tables, which policies look keys up in.

use std::collections::BTreeMap;

use lockgate_gate::{Digest, json::UniqueMap};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::Named;

/// A table's current version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Table {
    /// Counts the changes since the table was created, from 1.
    pub version: u64,
    /// After a replacement it depends only on the rows and the tenant. A patch chains onto it.
    pub digest: Digest,
    /// How many rows it has.
    pub rows: u64,
    /// When rows were last put or patched, in Unix milliseconds.
    pub updated_at_ms: u64,
    /// How long after that a lookup denies. Null for no limit.
    pub max_age_seconds: Option<u64>,
    /// The column that the keys came from, if the file had columns.
    pub key: Option<String>,
    /// How the file was laid out. Null if the rows came from no file.
    pub shape: Option<TableShape>,
}

/// How a table's file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TableShape {
    /// CSV, or a list of objects.
    Columns,
    /// A list of keys.
    Keys,
    /// One object, which maps keys to values.
    Object,
}

/// A table's current version, and whether policies can read it now.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TableStatus {
    /// In JSON, its fields are beside `is_too_old`.
    #[serde(flatten)]
    pub table: Table,
    /// Whether it is past its `max_age`, so that a lookup denies.
    pub is_too_old: bool,
}

impl Table {
    /// A table as it is before its first version.
    #[doc(hidden)]
    pub fn unwritten(digest: Digest) -> Self {
        Self {
            version: 0,
            digest,
            rows: 0,
            updated_at_ms: 0,
            max_age_seconds: None,
            key: None,
            shape: None,
        }
    }

    /// The last moment at which a lookup is answered, in Unix milliseconds.
    pub fn fresh_until_ms(&self) -> Option<u64> {
        let max_age_ms = self.max_age_seconds?.saturating_mul(1000);
        Some(self.updated_at_ms.saturating_add(max_age_ms))
    }

    /// Whether it is past its `max_age` at this time, in Unix milliseconds.
    pub fn is_too_old(&self, now_ms: u64) -> bool {
        self.fresh_until_ms().is_some_and(|fresh_until_ms| fresh_until_ms < now_ms)
    }
}

/// A tenant's tables.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TableList {
    /// In order of name.
    #[schema(inline)]
    pub items: Vec<Named<TableStatus>>,
}

/// How a file replaces a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TableLoad {
    /// The column that holds the keys. By default it is the table's present `key`, which the file must
    /// then have, and for a new table the first.
    pub key: Option<String>,
    /// Sets how old the table may get before a lookup denies. By default the limit stays as it is.
    pub max_age_seconds: Option<u64>,
    /// Lifts that limit.
    pub no_max_age: bool,
    /// Accepts a file with no rows.
    pub allow_empty: bool,
    /// Accepts a file of another shape than the table's.
    pub any_shape: bool,
}

/// A change to some of a table's rows, or to its `max_age`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TablePatch {
    /// The rows to add or replace: each key with its JSON value.
    #[schema(value_type = Object)]
    pub set: UniqueMap<Box<RawValue>>,
    /// The keys to remove. One that has no row is no error.
    pub delete: Vec<String>,
    /// Sets how old the table may get before a lookup denies.
    pub max_age_seconds: Option<u64>,
    /// Lifts that limit.
    pub no_max_age: bool,
}

/// How far a replacement has got, once its whole file has been read and checked.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LoadProgress {
    /// The rows stored so far.
    pub rows_stored: u64,
    /// The rows in the file.
    pub rows: u64,
}

/// The rows to read from a table.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RowQuery {
    /// Up to 100 keys.
    pub keys: Vec<String>,
}

/// The rows that were found.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FoundRows {
    /// The value of each key that has a row.
    #[schema(value_type = Object)]
    pub rows: BTreeMap<String, Box<RawValue>>,
    /// Whether the table is past its `max_age`, so that a policy's lookup would deny.
    pub is_too_old: bool,
}
