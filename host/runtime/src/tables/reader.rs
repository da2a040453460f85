//! Finds rows by their keys. The store has only a keyed hash of each key, and its value sealed.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_gate::{Name, Row};
use lockgate_store::{RowKey, RowRef, RowState, Store};
use quick_cache::{Weighter, sync::Cache};

use crate::{clock::Clock, secrets::Keys};

const CACHED_BYTES: u64 = 32 << 20;
/// About what an entry takes, apart from its value.
const ENTRY_BYTES: u64 = 192;

/// Reads rows, and keeps those that had to be waited for.
pub struct TableReader {
    store: Arc<Store>,
    keys: Arc<Keys>,
    clock: Clock,
    last_seen: Cache<RowRef, RowState, BySize>,
}

#[derive(Clone)]
struct BySize;

impl TableReader {
    pub(crate) fn new(store: &Arc<Store>, keys: &Arc<Keys>, clock: &Clock) -> Arc<Self> {
        let entries = (CACHED_BYTES / ENTRY_BYTES / 2) as usize;
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            clock: clock.clone(),
            last_seen: Cache::with_weighter(entries, CACHED_BYTES, BySize),
        })
    }

    /// What a policy would be told now of each key, in order. It checks no role.
    pub async fn read(&self, tenant: &Name, table: &Name, keys: &[String]) -> Result<Vec<Row>> {
        let rows: Vec<_> = keys.iter().map(|key| self.locate(tenant, table, key)).collect();
        let states = self.store.table_rows(&rows).await?;
        rows.iter().zip(&states).map(|(row, state)| self.answer(row, state)).collect()
    }

    pub fn locate(&self, tenant: &Name, table: &Name, key: &str) -> RowRef {
        let hash = self.keys.hash(&[b"row", tenant.as_str().as_bytes(), key.as_bytes()]);
        let key = RowKey(std::array::from_fn(|index| hash[index]));
        RowRef { tenant: tenant.clone(), table: table.clone(), key }
    }

    pub fn seal(&self, row: &RowRef, value: &str) -> Result<Vec<u8>> {
        self.keys.seal(&context(row), value.as_bytes())
    }

    pub fn unseal(&self, row: &RowRef, sealed: &[u8]) -> Result<String> {
        String::from_utf8(self.keys.unseal(&context(row), sealed)?).map_err(Error::damaged)
    }

    pub fn is_too_old(&self, state: &RowState) -> bool {
        state.head.and_then(|head| head.fresh_until_ms).is_some_and(|ms| ms < self.clock.now_ms())
    }

    /// What a policy is told now of a row in this state.
    pub(crate) fn answer(&self, row: &RowRef, state: &RowState) -> Result<Row> {
        match (state.head, &state.sealed) {
            (None, _) => Ok(Row::NoTable),
            _ if self.is_too_old(state) => Ok(Row::TooOld),
            (_, None) => Ok(Row::Absent),
            (_, Some(sealed)) => self.unseal(row, sealed).map(Row::Found),
        }
    }

    /// The row's state, if it can be had with no wait. From the cache it may be out of date.
    pub(super) fn at_hand(&self, row: &RowRef) -> Result<Option<RowState>> {
        Ok(self.store.table_row_now(row).transpose()?.or_else(|| self.last_seen.get(row)))
    }

    pub(super) async fn fetch(&self, rows: &[RowRef]) -> Result<Vec<RowState>> {
        Ok(self.store.table_rows(rows).await?)
    }

    pub(super) fn saw(&self, row: RowRef, state: RowState) {
        self.last_seen.insert(row, state);
    }
}

/// Ties a sealed value to its table and its key, whose hash covers the tenant.
fn context(row: &RowRef) -> Vec<u8> {
    [b"row/", &row.key.0[..], row.table.as_str().as_bytes()].concat()
}

impl Weighter<RowRef, RowState> for BySize {
    fn weight(&self, _: &RowRef, state: &RowState) -> u64 {
        ENTRY_BYTES + state.sealed.as_ref().map_or(0, |sealed| sealed.len() as u64)
    }
}
