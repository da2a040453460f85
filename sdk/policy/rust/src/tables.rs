//! Lookups in the tables that the bundle declares.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, Result, context::Host, mismatch};

/// A verdict stands only if no row that it read changes first. A table that is missing, too old or
/// not declared fails the policy, so it never reads as empty.
impl Context<'_> {
    /// The value of a key, or none if the table has no such row.
    ///
    /// # Panics
    ///
    /// If a [`Value`] cannot hold the row, as with the number `1e999`. That denies the call.
    #[expect(clippy::expect_used, reason = "a row that cannot be read must not read as absent")]
    pub fn lookup(&self, table: &str, key: &str) -> Option<Value> {
        self.lookup_as(table, key).expect("a `Value` holds the row")
    }

    /// As [`lookup`](Self::lookup), as any type that serde can read.
    pub fn lookup_as<T: DeserializeOwned>(&self, table: &str, key: &str) -> Result<Option<T>> {
        let Some(json) = self.lookup_json(table, key) else { return Ok(None) };
        serde_json::from_str(&json).map(Some).map_err(|error| {
            let problem = mismatch::explain(json.as_bytes(), &error);
            format!("cannot read a row of `{table}`: {problem}").into()
        })
    }

    /// As [`lookup`](Self::lookup), as JSON text with exact numbers.
    pub fn lookup_json(&self, table: &str, key: &str) -> Option<String> {
        self.0.lookup(table, key)
    }
}
