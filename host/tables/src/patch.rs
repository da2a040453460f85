//! Sets and deletes some of a table's rows, in one commit.

use std::collections::BTreeSet;

use lockgate_api::{Error, Named, Result, Table, TablePatch};
use lockgate_gate::Name;
use lockgate_runtime::{
    identity::{Action, Caller},
    secrets::Keys,
    tables::TableReader,
    tasks::spawn_blocking,
};
use lockgate_store::{RowKey, SealedRow};

use crate::{
    DataTables, checked_row,
    limits::{PATCH_BYTES_MAX, PATCH_KEYS_MAX, ROWS_MAX, check_key},
    version::{MaxAge, chain, commit_next, row_hash},
};

/// A patch as it is stored. It is made before the tenant is locked.
#[derive(Default)]
struct SealedPatch {
    set: Vec<SealedRow>,
    delete: Vec<RowKey>,
    row_hashes: Vec<[u8; 32]>,
}

impl DataTables {
    /// Changes some rows of a table that exists, or its `max_age`. Only a change to rows renews its age.
    pub async fn patch(
        &self,
        caller: &Caller,
        name: &Name,
        patch: TablePatch,
    ) -> Result<Named<Table>> {
        let by = caller.may_on_table(Action::WriteTables, name)?;
        let max_age = MaxAge::new(patch.max_age_seconds, patch.no_max_age)?;
        match (patch.set.0.len() + patch.delete.len(), max_age) {
            (0, MaxAge::Keep) => return Err(Error::Invalid("the patch changes nothing".into())),
            (..=PATCH_KEYS_MAX, _) => {}
            _ => return Err(too_large(format!("{PATCH_KEYS_MAX} keys"))),
        }
        let (keys, reader) = (self.keys.clone(), self.reader.clone());
        let (tenant, table) = (caller.tenant.clone(), name.clone());
        let seal = move || SealedPatch::new(&keys, &reader, &tenant, &table, &patch);
        let SealedPatch { set, delete, row_hashes } = spawn_blocking(seal).await??;

        let mut edit = self.objects.edit(&caller.tenant, by).await?;
        let absent = Error::NotFound("table to patch: put it first");
        let mut table = edit.get::<Table>(name).await?.ok_or(absent)?;
        let (generation, count) = (edit.tx.current_generation(name).await?, set.len() as u64);
        let existing = edit.tx.change_table_rows(generation, set, &delete).await?;
        table.rows = (table.rows + count).saturating_sub(existing);
        if table.rows > ROWS_MAX {
            return Err(Error::too_large("set", format!("past the limit of {ROWS_MAX} rows")));
        }
        if !row_hashes.is_empty() {
            table.digest = row_hashes.iter().fold(table.digest, |digest, row| chain(digest, row));
            table.updated_at_ms = edit.now_ms;
        }
        commit_next(edit, name, table, generation, max_age).await
    }
}

impl SealedPatch {
    fn new(
        keys: &Keys,
        reader: &TableReader,
        tenant: &Name,
        table: &Name,
        patch: &TablePatch,
    ) -> Result<Self> {
        let (mut sealed, mut bytes) = (Self::default(), 0);
        let invalid = |key: &str, problem| Error::invalid(&format!("{key:.64?}"), problem);
        for (key, json) in &patch.set.0 {
            let value = checked_row(key, json.get()).map_err(|problem| invalid(key, problem))?;
            bytes += value.len();
            if bytes > PATCH_BYTES_MAX {
                return Err(too_large(format!("{PATCH_BYTES_MAX} bytes")));
            }
            let row = reader.locate(tenant, table, key);
            sealed.set.push((row.key, reader.seal(&row, &value)?));
            sealed.row_hashes.push(row_hash(keys, tenant, key, Some(&value)));
        }
        for key in BTreeSet::from_iter(&patch.delete) {
            check_key(key).map_err(|problem| invalid(key, problem))?;
            if patch.set.0.contains_key(key) {
                return Err(invalid(key, "the key is both set and deleted".into()));
            }
            sealed.delete.push(reader.locate(tenant, table, key).key);
            sealed.row_hashes.push(row_hash(keys, tenant, key, None));
        }
        Ok(sealed)
    }
}

fn too_large(limit: String) -> Error {
    Error::TooLarge(format!("a patch is limited to {limit}: replace the table instead").into())
}
