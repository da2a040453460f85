//! Reads a row's columns from left to right.

use std::{fmt::Display, str::FromStr};

use rusqlite::types::{FromSql, Value};
use serde::de::DeserializeOwned;
use sqlx::{Decode, Postgres, Row as _, Type, postgres::PgRow};

use crate::{Result, StoreError};

pub struct Row {
    columns: Columns,
    next: usize,
}

enum Columns {
    Sqlite(Vec<Value>),
    Postgres(PgRow),
}

impl From<Vec<Value>> for Row {
    fn from(row: Vec<Value>) -> Self {
        Self { columns: Columns::Sqlite(row), next: 0 }
    }
}

impl From<PgRow> for Row {
    fn from(row: PgRow) -> Self {
        Self { columns: Columns::Postgres(row), next: 0 }
    }
}

impl Row {
    pub fn next<T>(&mut self) -> Result<T>
    where
        T: FromSql + for<'r> Decode<'r, Postgres> + Type<Postgres>,
    {
        self.next += 1;
        match &self.columns {
            Columns::Sqlite(row) => {
                let value = row.get(self.next - 1).ok_or_else(|| damaged("a column is missing"))?;
                T::column_result(value.into()).map_err(damaged)
            }
            Columns::Postgres(row) => row.try_get(self.next - 1).map_err(damaged),
        }
    }

    pub fn count(&mut self) -> Result<u64> {
        u64::try_from(self.next::<i64>()?).map_err(damaged)
    }

    pub fn optional_count(&mut self) -> Result<Option<u64>> {
        self.next::<Option<i64>>()?.map(u64::try_from).transpose().map_err(damaged)
    }

    pub fn hash(&mut self) -> Result<[u8; 32]> {
        self.next::<Vec<u8>>()?.try_into().map_err(|_| damaged("a hash is not 32 bytes"))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self) -> Result<T> {
        self.next::<String>()?.parse().map_err(damaged)
    }

    pub fn optional_parsed<T: FromStr<Err: Display>>(&mut self) -> Result<Option<T>> {
        self.next::<Option<String>>()?.map(|text| text.parse()).transpose().map_err(damaged)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.next::<String>()?).map_err(damaged)
    }
}

fn damaged(cause: impl Display) -> StoreError {
    StoreError::Damaged(cause.to_string())
}
