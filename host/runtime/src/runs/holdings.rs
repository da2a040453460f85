//! A run's holdings, in the store. They are sealed, because a granted host was once an argument.

use std::sync::{Arc, PoisonError};

use lockgate_api::{Error, Result};
use lockgate_gate::{RunId, permissions::Holdings};
use lockgate_store::{HoldingsRecord, RunTx};

use super::live::LiveRun;
use crate::secrets::Keys;

/// The holdings as last seen here. Each commit checks their version against the row.
#[derive(Clone, Default)]
pub struct CachedHoldings {
    pub version: u64,
    pub holdings: Arc<Holdings>,
}

pub(crate) struct HoldingsChange {
    read_version: u64,
    sealed: Option<Vec<u8>>,
}

impl HoldingsChange {
    pub fn is_current(&self, tx: &RunTx<'_>) -> bool {
        tx.holdings().map_or(0, |row| row.version) == self.read_version
    }

    pub fn write(&mut self, tx: &mut RunTx<'_>) {
        if let Some(sealed) = self.sealed.take() {
            tx.put_holdings(HoldingsRecord { version: self.read_version + 1, sealed });
        }
    }
}

impl LiveRun {
    pub fn known_holdings(&self) -> Option<CachedHoldings> {
        self.frozen
            .agent
            .as_ref()
            .map(|_| self.holdings.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    /// Seals `after`, if it differs from what was `read`.
    pub(crate) fn holdings_change(
        &self,
        keys: &Keys,
        read: &CachedHoldings,
        after: Option<&Holdings>,
    ) -> Result<HoldingsChange> {
        let seal = |after| {
            keys.seal(
                &seal_context(&self.frozen.id),
                &serde_json::to_vec(after).map_err(Error::damaged)?,
            )
        };
        let sealed = after.filter(|after| **after != *read.holdings).map(seal).transpose()?;
        Ok(HoldingsChange { read_version: read.version, sealed })
    }

    /// Caches the row, unless a later one has been seen.
    pub(crate) fn saw_holdings(&self, keys: &Keys, row: Option<HoldingsRecord>) -> Result<()> {
        let Some(row) = row else { return Ok(()) };
        let mut known = self.holdings.lock().unwrap_or_else(PoisonError::into_inner);
        if row.version > known.version {
            let plain = keys.unseal(&seal_context(&self.frozen.id), &row.sealed)?;
            *known = CachedHoldings {
                version: row.version,
                holdings: serde_json::from_slice(&plain).map_err(Error::damaged)?,
            };
        }
        Ok(())
    }
}

/// No call's id can be empty.
fn seal_context(run: &RunId) -> Vec<u8> {
    format!("{run}//holdings").into_bytes()
}
