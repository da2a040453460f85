//! Lockgate's durable state.
//!
//! Every change to a run goes through [`Store::transact`], which answers only after a synced
//! commit. Changes that arrive together share one transaction, and so one sync.

mod admin;
mod answers;
mod bundles;
mod catalog;
mod commit;
mod conversation;
mod counters;
mod erasure;
mod error;
mod executions;
mod health;
mod history;
mod log;
mod outbox;
mod read;
mod records;
mod replicas;
mod retention;
mod sealed;
mod search;
mod sessions;
mod shadows;
mod sql;
mod table_changes;
mod table_lookups;
mod tallies;
#[cfg(test)]
mod tests;
mod tokens;
mod transact;
mod wakeups;

use std::sync::Arc;

use crate::{
    commit::Committer,
    health::LastProbe,
    sql::{Database, Peers},
    table_lookups::GroupReader,
    wakeups::Wakeups,
};

pub use admin::{AdminTx, ObjectKey, ObjectRecord};
pub use answers::{AnswerFilter, AnswerRecord, RULE_KIND, RunRule};
pub use bundles::{BundleRecord, HeldRun, MoveRecord};
pub use commit::{Need, NewRunRows, RunTx};
pub use conversation::{Claim, JudgmentRecord, MessageRecord, NewMessage};
pub use counters::{CounterChains, CounterLink, CounterLocks, CounterUse};
pub use error::StoreError;
pub use executions::{ExecutionRecord, Refusal};
pub use health::Failures;
pub use history::HistoryRecord;
pub use log::{LogRecord, LogRow, LoggedRun, UnloggedRun};
pub use outbox::{Delivery, Endpoint, WEBHOOK_KIND};
pub use read::ApprovalFilter;
pub use records::{
    ApprovalRecord, CallRecord, CounterKey, CounterRecord, EvidenceChange, HoldingsRecord,
    RecordedDecision, ReservationRecord, RunProgress, RunRecord,
};
pub use replicas::{ReplicaRecord, Warmup};
pub use retention::{HOLD_KIND, HOLD_ON_ALL};
pub use sealed::SEAL_HEAD_BYTES;
pub use search::{FoundRun, RunFilter};
pub use shadows::{ShadowRecord, ShadowTotals};
pub use sql::{Liveness, Location, copy_sqlite};
pub use table_changes::{Generation, SealedRow};
pub use table_lookups::{RowKey, RowRef, RowState, SeenRows, TableHead};
pub use tallies::{Tally, TallyKey};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub struct Store {
    peers: Peers,
    database: Database,
    committer: Committer,
    group_reader: GroupReader,
    wakeups: Arc<Wakeups>,
    last_probe: Arc<tokio::sync::Mutex<LastProbe>>,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(location: &Location) -> Result<Self> {
        let wakeups = Arc::new(Wakeups::default());
        let database = Database::open(location, &wakeups).await?;
        let committer = Committer::start(database.clone(), Arc::clone(&wakeups))?;
        let group_reader = GroupReader::start(database.clone());
        let peers = Peers::of(location)?;
        Ok(Self {
            peers,
            database,
            committer,
            group_reader,
            wakeups,
            last_probe: Default::default(),
        })
    }

    /// Waits for the transaction in progress. Whatever comes later fails.
    pub async fn close(&self) {
        self.peers.close().await;
        self.database.close().await;
    }
}
