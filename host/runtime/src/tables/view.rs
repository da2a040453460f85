//! A tenant's tables as one call sees them.
//!
//! A guest is told that a row is absent if it would have to wait for it. [`TableView::confirm`] then
//! fetches all such rows at once, and the call is evaluated again if one of them exists.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lockgate_api::{Error, Result};
use lockgate_engine::Tables;
use lockgate_gate::{Name, Row, RowRead};
use lockgate_store::{RowRef, RowState, SeenRows};
use tokio::runtime::Handle;

use super::TableReader;

/// A policy whose next key depends on the last answer learns one row in each round. After this
/// many rounds it is given a thread on which it can wait for each.
const WRONG_ROUNDS_MAX: u32 = 2;

pub struct TableView {
    reader: Arc<TableReader>,
    tenant: Name,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    rows: HashMap<RowRef, RowState>,
    wrong_rounds: u32,
    /// A wait counts against the guest's deadline, so such an evaluation is never the final one.
    has_waited: bool,
    failure: Option<Error>,
}

struct Blocking {
    view: Arc<TableView>,
    runtime: Handle,
}

impl TableReader {
    pub fn view(self: &Arc<Self>, tenant: &Name) -> Arc<TableView> {
        let (reader, tenant) = (Arc::clone(self), tenant.clone());
        Arc::new(TableView { reader, tenant, known: Mutex::default() })
    }
}

impl TableView {
    /// The same view for a thread that may block. It never guesses, and never uses the shared cache.
    pub fn blocking(self: &Arc<Self>, runtime: Handle) -> Arc<dyn Tables> {
        Arc::new(Blocking { view: Arc::clone(self), runtime })
    }

    /// Fails if a read has failed since the last check. The guest was then told that there is no table.
    pub fn check(&self) -> Result<()> {
        self.known().failure.take().map_or(Ok(()), Err)
    }

    /// Whether the next evaluation should use [`TableView::blocking`].
    pub(crate) fn should_block(&self) -> bool {
        self.known().wrong_rounds >= WRONG_ROUNDS_MAX
    }

    /// The state that each read rests on, or `None` if the call must be evaluated again.
    pub(crate) async fn confirm(&self, reads: &[&RowRead]) -> Result<Option<SeenRows>> {
        let locate = |read: &&RowRead| self.reader.locate(&self.tenant, &read.table, &read.key);
        let rows: Vec<_> = reads.iter().map(locate).collect();
        let mut guessed = rows.clone();
        guessed.retain(|row| !self.known().rows.contains_key(row));
        if !guessed.is_empty() {
            Box::pin(self.fetch(guessed)).await?;
        }
        let mut known = self.known();
        let (mut seen, mut is_right) = (Vec::new(), !std::mem::take(&mut known.has_waited));
        for (row, read) in rows.into_iter().zip(reads) {
            let state = known.rows.get(&row).cloned().unwrap_or_default();
            is_right &= self.reader.answer(&row, &state)? == read.row;
            seen.push((row, state));
        }
        known.wrong_rounds += u32::from(!is_right);
        Ok(is_right.then(|| seen.into()))
    }

    /// Whether a row in this state gives this answer now.
    pub(crate) fn gives(&self, row: &RowRef, state: &RowState, answer: &Row) -> bool {
        self.reader.answer(row, state).is_ok_and(|present| present == *answer)
    }

    /// Notes that the commit found a row to be different.
    pub(crate) fn note_wrong_round(&self) {
        self.known().wrong_rounds += 1;
    }

    pub(crate) fn saw(&self, row: RowRef, state: RowState) {
        self.reader.saw(row.clone(), state.clone());
        self.known().rows.insert(row, state);
    }

    async fn fetch(&self, rows: Vec<RowRef>) -> Result<()> {
        let states = self.reader.fetch(&rows).await?;
        rows.into_iter().zip(states).for_each(|(row, state)| self.saw(row, state));
        Ok(())
    }

    /// Answers from what this view knows, after `learn` has had the chance to add the row.
    fn answer(&self, table: &Name, key: &str, learn: impl FnOnce(&RowRef) -> Result<()>) -> Row {
        let row = self.reader.locate(&self.tenant, table, key);
        let is_known = self.known().rows.contains_key(&row);
        let learnt = if is_known { Ok(()) } else { learn(&row) };
        let mut known = self.known();
        let answer = learnt.and_then(|()| match known.rows.get(&row) {
            Some(state) => self.reader.answer(&row, state),
            None => Ok(Row::Absent),
        });
        answer.unwrap_or_else(|error| {
            known.failure = Some(error);
            Row::NoTable
        })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tables for TableView {
    fn row(&self, table: &Name, key: &str) -> Row {
        self.answer(table, key, |row| {
            let state = self.reader.at_hand(row)?;
            self.known().rows.extend(state.map(|state| (row.clone(), state)));
            Ok(())
        })
    }
}

impl Tables for Blocking {
    fn row(&self, table: &Name, key: &str) -> Row {
        self.view.answer(table, key, |row| {
            self.view.known().has_waited = true;
            self.runtime.block_on(self.view.fetch(vec![row.clone()]))
        })
    }
}
