//! What a process can learn of the others on its database, with nobody writing anything: whether
//! they are alive, and whether anything has been committed.
//!
//! A server shows that it is alive by holding a lock, which goes when its process does.

mod postgres;
mod sqlite;

use super::{Database, Location};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// It has only just lost its lock, and may be connecting again.
    Unsure,
    Dead,
}

pub enum Peers {
    /// A database in memory has no other users.
    None,
    Sqlite(sqlite::Peers),
    Postgres(Box<postgres::Peers>),
}

impl Peers {
    /// The database must exist.
    pub fn of(location: &Location) -> Result<Self> {
        Ok(match location {
            Location::Memory => Self::None,
            Location::Sqlite(path) => Self::Sqlite(sqlite::Peers::of(path)?),
            Location::Postgres(url) => Self::Postgres(Box::new(postgres::Peers::of(url)?)),
        })
    }

    /// Shows the replica as alive until this is closed or dropped.
    pub async fn hold_lock(&self, replica: &str) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Sqlite(peers) => peers.hold_lock(replica),
            Self::Postgres(peers) => peers.hold_lock(replica).await,
        }
    }

    /// The answers are in the order of `replicas`.
    pub async fn liveness(&self, database: &Database, replicas: &[&str]) -> Result<Vec<Liveness>> {
        match self {
            _ if replicas.is_empty() => Ok(Vec::new()),
            Self::None => Ok(vec![Liveness::Dead; replicas.len()]),
            Self::Sqlite(peers) => peers.liveness(replicas).await,
            Self::Postgres(peers) => peers.liveness(database, replicas).await,
        }
    }

    /// If this is the same twice, no other process has committed anything in between.
    pub async fn data_version(&self, database: &Database) -> Result<String> {
        match self {
            Self::None => Ok(String::new()),
            Self::Sqlite(peers) => peers.data_version().await,
            Self::Postgres(_) => postgres::data_version(database).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::None => {}
            Self::Sqlite(peers) => peers.close().await,
            Self::Postgres(peers) => peers.close(),
        }
    }
}
