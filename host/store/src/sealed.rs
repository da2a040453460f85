//! How sealed evidence, messages, holdings and history are stored, so that erasing one leaves no usable copy.
//!
//! SQLite zeroes what it deletes, but when it rebalances a page it can leave a stray copy of a row
//! that is still live, and so of one that is erased later. Rows of `events` are only appended, and
//! never move. So the head of a sealed value, which has its random nonce, is kept beside the event
//! that it was written with, and is erased by overwriting it there. The rest is useless without it.

use std::collections::BTreeMap;

use crate::{
    Result, StoreError,
    sql::{Param, Row},
};

/// A sealed value's nonce must lie within this many leading bytes.
pub const SEAL_HEAD_BYTES: usize = 40;

/// The two columns that [`read`] takes, for a row of `calls`, `messages`, `holdings` and `history`.
pub(crate) const EVIDENCE_COLUMNS: &str = "sealed_evidence, \
    (SELECT seal_head FROM events WHERE events.run = calls.run AND events.seq = calls.head_seq)";
pub(crate) const TEXT_COLUMNS: &str = "sealed_text, \
    (SELECT seal_head FROM events WHERE events.run = messages.run AND events.seq = messages.seq)";
pub(crate) const HOLDINGS_COLUMNS: &str = "sealed, \
    (SELECT holdings_head FROM events WHERE events.run = holdings.run AND events.seq = holdings.head_seq)";
pub(crate) const HISTORY_COLUMNS: &str = "sealed, \
    (SELECT history_head FROM events WHERE events.run = history.run AND events.seq = history.seq)";

/// Each row is a run and [`erased_head`]. It comes before the holdings are replaced or deleted.
pub(crate) const ERASE_HOLDINGS_HEADS: &str = "UPDATE events SET holdings_head = column2 \
    FROM ({rows}) AS wanted \
    WHERE run = column1 AND seq = (SELECT head_seq FROM holdings WHERE holdings.run = column1)";

/// The heads that go with a run's new events, by `seq`.
pub(crate) type Heads = BTreeMap<u64, Vec<u8>>;

/// Returns what is left once the head is set aside for the event `seq`.
pub(crate) fn split(mut sealed: Vec<u8>, seq: u64, heads: &mut Heads) -> Vec<u8> {
    heads.insert(seq, sealed.drain(..SEAL_HEAD_BYTES.min(sealed.len())).collect());
    sealed
}

/// Joins a value to its head, or returns `None` if it was erased. A value with no head is stored whole.
pub(crate) fn read(row: &mut Row) -> Result<Option<Vec<u8>>> {
    let (rest, head) = (row.next::<Option<Vec<u8>>>()?, row.next::<Option<Vec<u8>>>()?);
    Ok(rest.map(|rest| [head.unwrap_or_default(), rest].concat()))
}

/// As [`read`], for a value that the query or the schema says is there.
pub(crate) fn read_required(row: &mut Row) -> Result<Vec<u8>> {
    read(row)?.ok_or_else(|| StoreError::Damaged("a sealed value is missing".into()))
}

/// The zeros that overwrite a head. They have its size, or SQLite would move the row.
pub(crate) fn erased_head() -> Param {
    [0; SEAL_HEAD_BYTES].as_slice().into()
}
