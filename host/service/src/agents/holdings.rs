//! A run's holdings, in the store. They are sealed, because a granted host was once an argument.

use std::sync::{Arc, PoisonError};

use lockgate_gate::{RunId, permissions::Holdings};
use lockgate_store::{HoldingsRecord, RunTx};

use crate::{Error, Lockgate, Result, runs::LiveRun};

/// The holdings as last seen here. Each commit checks their version against the row.
#[derive(Clone, Default)]
pub(crate) struct Known {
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
    pub fn known_holdings(&self) -> Option<Known> {
        self.frozen
            .agent
            .as_ref()
            .map(|_| self.holdings.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

impl Lockgate {
    pub(crate) fn holdings_change(
        &self,
        run: &RunId,
        read: &Known,
        after: Option<&Holdings>,
    ) -> Result<HoldingsChange> {
        let seal = |after| {
            self.0.keys.seal(&place(run), &serde_json::to_vec(after).map_err(Error::damaged)?)
        };
        let sealed = after.filter(|after| **after != *read.holdings).map(seal).transpose()?;
        Ok(HoldingsChange { read_version: read.version, sealed })
    }

    /// Takes note of the row, unless a later one has been seen.
    pub(crate) fn saw_holdings(&self, run: &LiveRun, row: Option<HoldingsRecord>) -> Result<()> {
        let Some(row) = row else { return Ok(()) };
        let mut known = run.holdings.lock().unwrap_or_else(PoisonError::into_inner);
        if row.version > known.version {
            let plain = self.0.keys.unseal(&place(&run.frozen.id), &row.sealed)?;
            *known = Known {
                version: row.version,
                holdings: serde_json::from_slice(&plain).map_err(Error::damaged)?,
            };
        }
        Ok(())
    }
}

/// No call's id can be empty.
fn place(run: &RunId) -> Vec<u8> {
    format!("{run}//holdings").into_bytes()
}
