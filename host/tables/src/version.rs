//! A table's versions: the digest of each, and what else changes from one to the next.

use lockgate_api::{Error, Named, Result, Table};
use lockgate_gate::{Digest, Name};
use lockgate_runtime::{objects::Edit, secrets::Keys};
use lockgate_store::{Generation, TableHead};

use crate::limits::MAX_AGE_SECONDS_MAX;

/// A request's change to `max_age`.
#[derive(Clone, Copy)]
pub enum MaxAge {
    Keep,
    Set(u64),
    Lift,
}

/// The digest of a table with no rows. Each row that is set or deleted is chained onto it.
pub fn empty_digest() -> Digest {
    Digest::of("")
}

/// Stands for one row in the chain, or for its deletion. It is keyed, so that whoever reads the audit
/// log cannot test a guess at a row.
pub fn row_hash(keys: &Keys, tenant: &Name, key: &str, value: Option<&str>) -> [u8; 32] {
    // No JSON value is empty.
    let parts = ["table version", tenant.as_str(), key, value.unwrap_or_default()];
    keys.hash(&parts.map(str::as_bytes))
}

pub fn chain(digest: Digest, row_hash: &[u8]) -> Digest {
    Digest::of_pair(digest.as_bytes(), row_hash)
}

/// Commits `table` as the next version, with its entry in the audit log.
pub async fn commit_next(
    mut edit: Edit,
    name: &Name,
    mut table: Table,
    generation: Generation,
    max_age: MaxAge,
) -> Result<Named<Table>> {
    table.version += 1;
    match max_age {
        MaxAge::Keep => {}
        MaxAge::Set(seconds) => table.max_age_seconds = Some(seconds),
        MaxAge::Lift => table.max_age_seconds = None,
    }
    edit.set(name, Some(&table), None).await?;
    let head = TableHead { digest: table.digest, fresh_until_ms: table.fresh_until_ms() };
    edit.tx.commit_table(name, Some((generation, head))).await?;
    Ok(Named::new(name.clone(), table))
}

impl MaxAge {
    pub fn new(seconds: Option<u64>, is_lifted: bool) -> Result<Self> {
        let invalid = |problem: String| Err(Error::invalid("max_age_seconds", problem));
        match (seconds, is_lifted) {
            (None, false) => Ok(Self::Keep),
            (None, true) => Ok(Self::Lift),
            (Some(seconds @ 1..=MAX_AGE_SECONDS_MAX), false) => Ok(Self::Set(seconds)),
            (Some(_), false) => invalid(format!("expected 1 to {MAX_AGE_SECONDS_MAX}")),
            (Some(_), true) => invalid("it cannot be given with `no_max_age`".into()),
        }
    }
}
