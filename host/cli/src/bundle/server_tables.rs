//! The tables that a backtest reads: those of `--data`, and otherwise the server's.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use lockgate_authoring::simulation::GivenTables;
use lockgate_client::Client;
use lockgate_engine::Tables;
use lockgate_gate::{Name, Row};
use reqwest::StatusCode;
use tokio::runtime::Handle;

/// Past this many, the rows that were fetched are forgotten.
const ROWS_KEPT: usize = 100_000;

/// It waits for the server, so it is only for a thread that may block.
pub struct ServerTables {
    given: GivenTables,
    client: Client,
    runtime: Handle,
    fetched: Mutex<HashMap<(Name, String), Row>>,
    failure: Mutex<Option<lockgate_client::Error>>,
}

impl ServerTables {
    pub fn new(given: GivenTables, client: Client) -> Self {
        let (fetched, failure) = Default::default();
        Self { given, client, runtime: Handle::current(), fetched, failure }
    }

    /// Fails if a request has failed. The policy was then told that there is no table.
    pub fn check(&self) -> Result<()> {
        let failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    fn fetch(&self, table: &Name, key: &str) -> Row {
        match self.runtime.block_on(self.client.table_rows(table, vec![key.into()])) {
            Ok(found) if found.is_too_old => Row::TooOld,
            Ok(found) => found.rows.get(key).map_or(Row::Absent, |row| Row::Found(row.to_string())),
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Row::NoTable,
            Err(error) => {
                *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
                Row::NoTable
            }
        }
    }
}

impl Tables for ServerTables {
    fn row(&self, table: &Name, key: &str) -> Row {
        if self.given.0.contains_key(table) {
            return self.given.row(table, key);
        }
        if self.failure.lock().unwrap_or_else(PoisonError::into_inner).is_some() {
            return Row::NoTable;
        }
        let mut fetched = self.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        if fetched.len() >= ROWS_KEPT {
            fetched.clear();
        }
        fetched.entry((table.clone(), key.into())).or_insert_with(|| self.fetch(table, key)).clone()
    }
}
