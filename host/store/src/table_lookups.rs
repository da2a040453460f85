//! Reads rows of tenants' tables. One statement reads a row with its table's head, so the two agree.

use std::{collections::BTreeMap, sync::Arc};

use lockgate_gate::{Digest, Name};
use tokio::sync::{mpsc, oneshot};

use crate::{
    Result, Store, StoreError,
    sql::{Database, Param, Row, Transaction, params},
};

const WAITING_MAX: usize = 4096;
const GROUP_MAX: usize = 64;
/// With [`GROUP_MAX`], this bounds the rows that one statement returns.
const ROWS_IN_A_REQUEST: usize = 32;

/// The last column is null without being read if the table still has the digest `column5`.
const SELECT: &str = "SELECT column1, digest, fresh_until_ms, CASE WHEN digest <> column5 THEN \
    (SELECT sealed FROM table_rows WHERE generation = id AND key = column4) END \
    FROM ({rows}) AS wanted CROSS JOIN table_generations \
    WHERE tenant = column2 AND name = column3 AND state = 'current'";

/// The keyed hash that a row's key is stored as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowKey(pub [u8; 16]);

/// Names a row, which need not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowRef {
    pub tenant: Name,
    pub table: Name,
    pub key: RowKey,
}

/// What a lookup needs to know of a table's current version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableHead {
    /// Two versions with one digest must have the same rows.
    pub digest: Digest,
    pub fresh_until_ms: Option<u64>,
}

/// A row as it was at one moment. The default is that of a table which does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowState {
    pub head: Option<TableHead>,
    pub sealed: Option<Arc<[u8]>>,
}

/// Rows that an evaluation read, each as it was seen then.
pub type SeenRows = Arc<[(RowRef, RowState)]>;

/// Lookups that arrive together share one statement, as changes share one commit.
pub struct GroupReader(mpsc::Sender<Request>);

struct Request {
    rows: Vec<RowRef>,
    reply: oneshot::Sender<Result<Vec<RowState>>>,
}

impl Store {
    /// The present state of each row, in order.
    pub async fn table_rows(&self, rows: &[RowRef]) -> Result<Vec<RowState>> {
        let mut states = Vec::with_capacity(rows.len());
        for rows in rows.chunks(ROWS_IN_A_REQUEST) {
            let (reply, answer) = oneshot::channel();
            let request = Request { rows: rows.to_vec(), reply };
            self.group_reader.0.try_send(request).map_err(|_| StoreError::Overloaded)?;
            let abandoned = |_| StoreError::Failed("the lookup was abandoned".into());
            states.extend(answer.await.map_err(abandoned)??);
        }
        Ok(states)
    }

    /// Reads a row on this thread, if that needs no wait for a connection, a lock or the network.
    pub fn table_row_now(&self, row: &RowRef) -> Option<Result<RowState>> {
        let found = self.database.fetch_now(SELECT, || wanted(0, row, None))?;
        Some(found.and_then(|found| Ok(states_in(found, 1)?.pop().unwrap_or_default())))
    }
}

impl GroupReader {
    pub fn start(database: Database) -> Self {
        let (sender, mut waiting) = mpsc::channel::<Request>(WAITING_MAX);
        tokio::spawn(async move {
            let mut group = Vec::new();
            while waiting.recv_many(&mut group, GROUP_MAX).await > 0 {
                group.retain(|request| !request.reply.is_closed());
                let rows = group.iter().flat_map(|request| &request.rows);
                let rows: Vec<_> = (0..).zip(rows).map(|(n, row)| wanted(n, row, None)).collect();
                let count = rows.len();
                let found = database.fetch_with_rows(SELECT, rows).await;
                let mut states =
                    found.and_then(|found| states_in(found, count)).map(Vec::into_iter);
                for Request { rows, reply } in group.drain(..) {
                    let own = states.as_mut().map(|states| states.take(rows.len()).collect());
                    drop(reply.send(own.map_err(|error| error.clone())));
                }
            }
        });
        Self(sender)
    }
}

/// Reads the rows' present states. The transaction must have locked their tables.
pub(crate) async fn read_locked(
    transaction: &mut Transaction,
    seen: BTreeMap<&RowRef, &RowState>,
) -> Result<BTreeMap<RowRef, RowState>> {
    let rows = (0..).zip(&seen).map(|(n, (row, state))| wanted(n, row, state.head));
    let states = states_in(transaction.with_rows(SELECT, rows.collect()).await?, seen.len())?;
    let digest = |state: &RowState| state.head.map(|head| head.digest);
    let present = seen.into_iter().zip(states).map(|((row, seen), mut state)| {
        if digest(&state) == digest(seen) {
            state.sealed.clone_from(&seen.sealed);
        }
        (row.clone(), state)
    });
    Ok(present.collect())
}

fn wanted(position: u64, row: &RowRef, seen: Option<TableHead>) -> [Param; 5] {
    let digest = seen.as_ref().map_or(&[][..], |head| head.digest.as_bytes());
    params![position, &row.tenant, &row.table, row.key.0.as_slice(), digest]
}

fn states_in(found: Vec<Row>, count: usize) -> Result<Vec<RowState>> {
    let mut states = vec![RowState::default(); count];
    for mut row in found {
        if let Some(state) = states.get_mut(row.count()? as usize) {
            let digest = Digest::from_bytes(row.hash()?);
            state.head = Some(TableHead { digest, fresh_until_ms: row.optional_count()? });
            state.sealed = row.next::<Option<Vec<u8>>>()?.map(Into::into);
        }
    }
    Ok(states)
}
