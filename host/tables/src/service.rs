//! Lists, reads and deletes a tenant's tables, and prunes their old versions.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use lockgate_api::{
    Error, FoundRows, LoadProgress, Named, Result, RowQuery, Table, TableList, TableStatus,
};
use lockgate_gate::Name;
use lockgate_runtime::{
    Clock, Core,
    identity::{Action, Caller},
    objects::Objects,
    secrets::Keys,
    tables::TableReader,
};
use lockgate_store::Store;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use crate::{limits::KEYS_READ_MAX, replace::LOADS_AT_ONCE};

const PRUNE_INTERVAL: Duration = Duration::from_secs(5);
/// A load that has stored nothing for this long has lost its server or its client.
const ABANDONED_AFTER_MS: u64 = 10 * 60_000;

/// Replaces, patches, reads and deletes a tenant's tables.
pub struct DataTables {
    pub(crate) store: Arc<Store>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) clock: Clock,
    pub(crate) objects: Arc<Objects>,
    pub(crate) reader: Arc<TableReader>,
    pub(crate) loads: Arc<Semaphore>,
    pub(crate) loads_of_tenants: Mutex<HashMap<Name, Arc<Semaphore>>>,
}

impl DataTables {
    /// Old versions are pruned in the background, until this is dropped.
    pub fn new(core: &Core) -> Arc<Self> {
        let tables = Arc::new(Self {
            store: Arc::clone(&core.store),
            keys: Arc::clone(&core.keys),
            clock: core.config.clock.clone(),
            objects: Arc::clone(&core.objects),
            reader: Arc::clone(&core.tables),
            loads: Arc::new(Semaphore::new(LOADS_AT_ONCE)),
            loads_of_tenants: Mutex::default(),
        });
        core.tasks.repeat(&tables, PRUNE_INTERVAL, "pruning tables", async |it| it.prune().await);
        tables
    }

    /// Every table. A member who may only write some sees those.
    pub async fn list(&self, caller: &Caller) -> Result<TableList> {
        if caller.own_tables().is_none_or(|own| own.is_empty()) {
            caller.may(Action::ListTables)?;
        }
        let mut items = self.objects.page(&caller.tenant, None, u64::MAX).await?.items;
        items.retain(|table| caller.may_on_table(Action::ListTables, &table.name).is_ok());
        let items = items.into_iter().map(|named| self.status(named.name, named.value)).collect();
        Ok(TableList { items })
    }

    pub async fn table(&self, caller: &Caller, name: &Name) -> Result<Named<TableStatus>> {
        caller.may_on_table(Action::ListTables, name)?;
        let table = self.objects.object(&caller.tenant, name).await?;
        Ok(self.status(name.clone(), table.ok_or(Error::NotFound("table"))?))
    }

    fn status(&self, name: Name, table: Table) -> Named<TableStatus> {
        Named::new(name, TableStatus { is_too_old: table.is_too_old(self.clock.now_ms()), table })
    }

    /// How far the table's replacement has got, on whichever replica. `None` if none is being stored.
    pub async fn progress(&self, caller: &Caller, name: &Name) -> Result<Option<LoadProgress>> {
        caller.may_on_table(Action::ListTables, name)?;
        let found = self.store.load_progress(&caller.tenant, name).await?;
        Ok(found.map(|(rows_stored, rows)| LoadProgress { rows_stored, rows }))
    }

    /// The rows of some keys, even if the table is too old for a policy.
    pub async fn rows(&self, caller: &Caller, name: &Name, query: RowQuery) -> Result<FoundRows> {
        caller.may_on_table(Action::ReadTables, name)?;
        if !(1..=KEYS_READ_MAX).contains(&query.keys.len()) {
            return Err(Error::invalid("keys", format!("expected 1 to {KEYS_READ_MAX}")));
        }
        let locate = |key: &String| self.reader.locate(&caller.tenant, name, key);
        let wanted: Vec<_> = query.keys.iter().map(locate).collect();
        let states = self.store.table_rows(&wanted).await?;
        let mut found = FoundRows { rows: BTreeMap::new(), is_too_old: false };
        for ((key, row), state) in query.keys.into_iter().zip(wanted).zip(states) {
            state.head.ok_or(Error::NotFound("table"))?;
            found.is_too_old |= self.reader.is_too_old(&state);
            if let Some(sealed) = state.sealed {
                let value = RawValue::from_string(self.reader.unseal(&row, &sealed)?);
                found.rows.insert(key, value.map_err(Error::damaged)?);
            }
        }
        Ok(found)
    }

    /// Removes a table. From then on, each call that looks a key up in it is denied.
    pub async fn delete(&self, caller: &Caller, name: &Name) -> Result<Named<Table>> {
        let mut edit = caller.administer(&self.objects).await?;
        let table = edit.get::<Table>(name).await?.ok_or(Error::NotFound("table"))?;
        edit.set::<Table>(name, None, None).await?;
        edit.tx.commit_table(name, None).await?;
        Ok(Named::new(name.clone(), table))
    }

    /// Removes the rows of replaced and deleted tables, and of abandoned loads.
    pub async fn prune(&self) -> Result<()> {
        Ok(self.store.prune_tables(self.clock.now_ms().saturating_sub(ABANDONED_AFTER_MS)).await?)
    }
}
