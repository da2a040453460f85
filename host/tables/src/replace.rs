//! Replaces a table. The whole file is read and checked first, then stored beside the current
//! version, and then made current in one commit.

use std::{
    io::Read,
    sync::{Arc, PoisonError},
    time::Duration,
};

use lockgate_api::{Error, Member, Named, Result, Table, TableLoad, TableShape, Token};
use lockgate_gate::Name;
use lockgate_runtime::{
    identity::{Action, Caller},
    objects::{Edit, Object},
    tasks::spawn_blocking,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    DataTables, Format, Layout, Rows, checked_row,
    file::{FileError, FileRow, Keying, read_rows},
    limits::{ROWS_MAX, TABLES_MAX},
    spool::{SortedRows, Spool},
    version::{MaxAge, commit_next},
};

/// On one server. Each load holds a thread, and memory for its rows' keys.
pub const LOADS_AT_ONCE: usize = 4;
const LOADS_OF_A_TENANT_AT_ONCE: usize = 2;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);

impl DataTables {
    /// Creates or replaces a table from a file, which is read on a thread of its own.
    pub async fn put(
        &self,
        caller: &Caller,
        name: &Name,
        file: impl Read + Send + 'static,
        format: Format,
        load: TableLoad,
    ) -> Result<Named<Table>> {
        caller.may_on_table(Action::WriteTables, name)?;
        let max_age = MaxAge::new(load.max_age_seconds, load.no_max_age)?;
        let table = self.objects.object::<Table>(&caller.tenant, name).await?;
        let key = Keying { column: load.key, table, any_shape: load.any_shape };
        self.replace(caller, name, max_age, move |spool| {
            let mut is_empty = true;
            let layout = read_rows(file, format, &key, &mut |row| {
                is_empty = false;
                Ok(spool.add(row)?)
            })?;
            if is_empty && !load.allow_empty {
                let problem = "the file has no rows; to empty the table, say so (--allow-empty)";
                return Err(FileError::at(1, problem).into());
            }
            // An emptied table still expects its next file to be like its last.
            let kept = key.table.map(|table| (table.shape, table.key));
            Ok(layout.map(Layout::into_parts).or(kept).unwrap_or_default())
        })
        .await
    }

    /// Creates or replaces a table from rows in memory. There may be none.
    pub async fn put_rows(&self, caller: &Caller, name: &Name, rows: Rows) -> Result<Named<Table>> {
        if rows.len() as u64 > ROWS_MAX {
            return Err(Error::too_large("rows", format!("past the limit of {ROWS_MAX}")));
        }
        self.replace(caller, name, MaxAge::Keep, move |spool| {
            for (line, (key, json)) in (1..).zip(&rows) {
                let invalid = |problem| Error::invalid(&format!("{key:.64?}"), problem);
                spool.add(FileRow {
                    line,
                    key,
                    value: checked_row(key, json).map_err(invalid)?,
                })?;
            }
            Ok((None, None))
        })
        .await
    }

    /// `fill` supplies the rows, and returns the shape and the key column of their file.
    async fn replace(
        &self,
        caller: &Caller,
        name: &Name,
        max_age: MaxAge,
        fill: impl FnOnce(&mut Spool) -> Result<(Option<TableShape>, Option<String>)> + Send + 'static,
    ) -> Result<Named<Table>> {
        let (by, tenant) = (caller.may_on_table(Action::WriteTables, name)?, &caller.tenant);
        check_room(name, &self.store.objects(tenant, Table::KIND, "", u64::MAX).await?)?;
        let permits = self.wait_for_room(tenant).await?;
        let mut spool = Spool::new(&self.keys, &self.reader, tenant, name);
        // The thread holds the permits, since it goes on even if the caller disconnects.
        let read = move || Ok::<_, Error>((fill(&mut spool)?, spool.sort()?, permits));
        let ((shape, key), mut rows, _permits) = spawn_blocking(read).await??;

        let count = rows.remaining();
        let generation =
            self.store.start_generation(tenant, name, count, self.clock.now_ms()).await?;
        while rows.remaining() > 0 {
            let next = |mut rows: SortedRows| rows.next_batch().map(|batch| (batch, rows));
            let batch;
            (batch, rows) = spawn_blocking(move || next(rows)).await??;
            self.store.add_table_rows(generation, batch, self.clock.now_ms()).await?;
        }

        let mut edit = self.objects.edit(tenant, by).await?;
        check_right_again(&mut edit, caller, name).await?;
        check_room(name, &edit.tx.objects(Table::KIND).await?)?;
        let mut table = edit.get(name).await?.unwrap_or_else(|| Table::unwritten(rows.digest));
        (table.digest, table.rows, table.shape, table.key) = (rows.digest, count, shape, key);
        table.updated_at_ms = edit.now_ms;
        commit_next(edit, name, table, generation, max_age).await
    }

    async fn wait_for_room(&self, tenant: &Name) -> Result<[OwnedSemaphorePermit; 2]> {
        let own = {
            let mut all = self.loads_of_tenants.lock().unwrap_or_else(PoisonError::into_inner);
            let new = || Arc::new(Semaphore::new(LOADS_OF_A_TENANT_AT_ONCE));
            Arc::clone(all.entry(tenant.clone()).or_insert_with(new))
        };
        let both = async {
            let own = own.acquire_owned().await.ok()?;
            Some([own, Arc::clone(&self.loads).acquire_owned().await.ok()?])
        };
        let permits = tokio::time::timeout(QUEUE_TIMEOUT, both).await;
        permits.ok().flatten().ok_or(Error::TooMany("tables that are loading"))
    }
}

/// An upload can last long after its token was revoked, or its member lost the table.
async fn check_right_again(edit: &mut Edit, caller: &Caller, table: &Name) -> Result<()> {
    let Some(own) = caller.member() else { return Ok(()) };
    if let Some((token, _)) = &own.token {
        edit.get::<Token>(token).await?.ok_or(Error::Unauthenticated)?;
    }
    let member = edit.get::<Member>(&own.name).await?.filter(|now| now.id == own.member.id);
    let member = member.ok_or(Error::Unauthenticated)?;
    let present = Caller::of_member(caller.tenant.clone(), own.name.clone(), member);
    present.may_on_table(Action::WriteTables, table).map(drop)
}

fn check_room(name: &Name, tables: &[(Name, String)]) -> Result<()> {
    if tables.iter().filter(|(other, _)| other != name).count() >= TABLES_MAX {
        let problem = format!("the tenant is at its limit of {TABLES_MAX} tables");
        return Err(Error::Conflict(problem.into()));
    }
    Ok(())
}
