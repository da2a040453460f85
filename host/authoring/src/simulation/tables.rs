//! Tables that are given in files or in tests, and not read from a tenant.

use std::{collections::BTreeMap, sync::Arc};

use lockgate_engine::Tables;
use lockgate_gate::{Name, Row};
use lockgate_tables::Rows;

/// Tables in memory, by name. Clones share the rows.
#[derive(Clone, Default)]
pub struct GivenTables(pub BTreeMap<Name, Arc<Rows>>);

impl GivenTables {
    /// Each of `others` replaces the table of its name.
    pub fn replace(&mut self, others: &Self) {
        self.0.extend(others.0.clone());
    }
}

impl Tables for GivenTables {
    fn row(&self, table: &Name, key: &str) -> Row {
        match self.0.get(table) {
            Some(rows) => rows.get(key).cloned().map_or(Row::Absent, Row::Found),
            None => Row::NoTable,
        }
    }
}
