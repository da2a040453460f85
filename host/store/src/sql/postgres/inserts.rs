//! Joins a transaction's inserts into one statement, since each round trip is spent holding its locks.

use sqlx::{Arguments, AssertSqlSafe, Encode, Postgres, Type, postgres::PgArguments};

use super::{Query, bytes_in};
use crate::{Result, StoreError, sql::Param};

/// The inserts that have not been sent yet, and the parameters of the statement that will send them.
#[derive(Default)]
pub struct Inserts {
    texts: Vec<String>,
    arguments: PgArguments,
    bytes: usize,
}

impl Inserts {
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn add<const N: usize>(&mut self, template: &str, rows: Vec<[Param; N]>) -> Result<()> {
        let text = self.bind_rows(template, rows)?;
        self.texts.push(format!("insert{} AS ({text})", self.texts.len()));
        Ok(())
    }

    /// Returns `template` with its `{rows}` filled in. Each column is one array, so that any count of
    /// rows is the same prepared statement.
    pub fn bind_rows<const N: usize>(
        &mut self,
        template: &str,
        rows: Vec<[Param; N]>,
    ) -> Result<String> {
        let mut columns = [const { (Vec::new(), Vec::new(), Vec::new()) }; N];
        for row in rows {
            self.bytes += bytes_in(&row);
            for (param, (ints, texts, blobs)) in row.into_iter().zip(&mut columns) {
                match param {
                    Param::Int(value) => ints.push(value),
                    Param::Text(value) => texts.push(value),
                    Param::Bytes(value) => blobs.push(value),
                }
            }
        }
        let arrays = columns.into_iter().map(|column| match column {
            (ints, ..) if !ints.is_empty() => self.bind(ints),
            (_, texts, _) if !texts.is_empty() => self.bind(texts),
            (.., blobs) => self.bind(blobs),
        });
        let arrays = arrays.collect::<Result<Vec<_>>>()?.join(", ");
        let names = (1..=N).map(|n| format!("column{n}")).collect::<Vec<_>>().join(", ");
        Ok(template
            .replace("{rows}", &format!("SELECT * FROM unnest({arrays}) AS given ({names})")))
    }

    /// The inserts and `last` as one statement, and about the size of its parameters. No part of it sees
    /// what another part writes.
    pub fn ending_with(self, last: &str) -> (Query, usize) {
        let text = match self.texts.join(", ") {
            inserts if inserts.is_empty() => last.to_owned(),
            inserts => format!("WITH {inserts} {last}"),
        };
        (sqlx::query_with(AssertSqlSafe(text), self.arguments), self.bytes)
    }

    /// Returns the parameter's placeholder.
    fn bind(
        &mut self,
        value: impl for<'q> Encode<'q, Postgres> + Type<Postgres>,
    ) -> Result<String> {
        self.arguments.add(value).map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(format!("${}", self.arguments.len()))
    }
}
