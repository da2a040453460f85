//! Stores runs' histories as sealed entries, and keeps an indexed copy of those in use.

use std::sync::{Arc, Mutex, PoisonError, RwLock, atomic::Ordering};

use lockgate_api::{Error, Result};
use lockgate_engine::Recall;
use lockgate_gate::{Question, Reason, RunId};
use lockgate_history::{Entry, History, MEMORY_BYTES_MAX};
use lockgate_store::{HistoryRecord, RunTx, Store};
use quick_cache::{Weighter, sync::Cache};

use super::LiveRun;
use crate::{secrets::Keys, tasks::spawn_blocking};

const CACHE_BYTES: usize = 3 * MEMORY_BYTES_MAX;
const EMPTY_BYTES: usize = 2 << 10;
/// More than this takes too long to index on the thread that serves requests.
const QUICK_BYTES: usize = 16 << 10;
const ERASED: &str = "has been erased in part: start a new run";

pub struct Histories {
    store: Arc<Store>,
    keys: Arc<Keys>,
    /// Each with the size that it had when it was last inserted.
    cache: Cache<RunId, (Arc<Indexed>, usize), BySize>,
}

/// An entry that is ready for its transaction.
pub struct SealedEntry(Vec<u8>);

/// A run's history as one call sees it. Later entries do not change its answers.
#[derive(Default)]
pub struct HistoryView(Mutex<Option<(Arc<Indexed>, u64)>>);

#[derive(Default)]
struct Indexed {
    history: RwLock<History>,
    /// Held while entries are read and added, so that each is read once.
    loading: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct BySize;

impl Histories {
    pub(crate) fn new(store: &Arc<Store>, keys: &Arc<Keys>) -> Arc<Self> {
        // So small an estimate gives one shard, which has room for the largest history.
        let cache = Cache::with_weighter(32, CACHE_BYTES as u64, BySize);
        Arc::new(Self { store: Arc::clone(store), keys: Arc::clone(keys), cache })
    }

    pub fn seal(&self, run: &LiveRun, entry: &Entry) -> Result<SealedEntry> {
        let plain = serde_json::to_vec(entry).map_err(Error::damaged)?;
        self.keys.seal(&seal_context(&run.frozen.id), &plain).map(SealedEntry)
    }

    /// Has `view` show the run's history at the length that was last seen here.
    pub(crate) async fn update(&self, run: &LiveRun, view: &HistoryView) -> Result<()> {
        let (id, length) = (&run.frozen.id, run.history_length());
        let empty = || Ok::<_, Error>((Arc::default(), EMPTY_BYTES));
        let (indexed, cached_bytes) = self.cache.get_or_insert_with(id, empty)?;
        let loading = indexed.loading.lock().await;
        while indexed.length() < length {
            let page = self.store.history(id, indexed.length(), length).await?;
            let is_quick = page.iter().map(|own| own.sealed.len()).sum::<usize>() <= QUICK_BYTES;
            let (indexed, keys, id) = (Arc::clone(&indexed), Arc::clone(&self.keys), id.clone());
            let add = move || indexed.add(&keys, &id, page, length);
            if is_quick { add()? } else { spawn_blocking(add).await?? }
        }
        drop(loading);
        let bytes = indexed.read(History::memory_bytes);
        if bytes > cached_bytes {
            self.cache.insert(id.clone(), (Arc::clone(&indexed), bytes + bytes / 8));
        }
        *view.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((indexed, length));
        Ok(())
    }

    pub(super) fn forget(&self, run: &RunId) {
        self.cache.remove(run);
    }
}

impl SealedEntry {
    /// `seq` is an event of this transaction, which no other entry is written with.
    pub fn write(self, tx: &mut RunTx<'_>, seq: u64, now_ms: u64) {
        tx.add_history(self.0, seq, now_ms);
    }
}

impl HistoryView {
    pub fn length(&self) -> u64 {
        self.seen().map_or(0, |(_, length)| length)
    }

    fn seen(&self) -> Option<(Arc<Indexed>, u64)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Recall for HistoryView {
    fn answer(&self, question: Question<'_>, now_ms: u64) -> Result<String, Reason> {
        let not_kept =
            || Reason::new("history_unavailable", "needs history that this run does not keep");
        let (indexed, length) = self.seen().ok_or_else(not_kept)?;
        indexed.read(|history| history.answer_as_of(length as usize, question, now_ms))
    }
}

impl Indexed {
    fn read<T>(&self, read: impl FnOnce(&History) -> T) -> T {
        read(&self.history.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn length(&self) -> u64 {
        self.read(History::length) as u64
    }

    /// An empty page means that every entry before `length` is erased.
    fn add(&self, keys: &Keys, run: &RunId, page: Vec<HistoryRecord>, length: u64) -> Result<()> {
        let pad = |history: &mut History, to: u64| {
            (history.length() as u64..to).for_each(|_| history.push_gap(ERASED));
        };
        // A panic while indexing leaves an entry half added, which no answer may go by.
        let lock = || self.history.write().map_err(|_| Error::damaged("a history is incomplete"));
        if page.is_empty() {
            pad(&mut *lock()?, length);
        }
        for HistoryRecord { number, sealed } in page {
            let plain = keys.unseal(&seal_context(run), &sealed)?;
            let entry = serde_json::from_slice(&plain)
                .map_err(|_| Error::damaged("an entry of a run's history cannot be read"))?;
            let mut history = lock()?;
            pad(&mut history, number);
            // A request that was abandoned may have left this page being added on another thread.
            if history.length() as u64 == number {
                history.push(entry);
            }
        }
        Ok(())
    }
}

impl LiveRun {
    /// How many entries its history had when it was last seen here.
    pub(crate) fn history_length(&self) -> u64 {
        self.history_length.load(Ordering::Acquire)
    }

    pub(super) fn saw_history_length(&self, length: u64) {
        self.history_length.fetch_max(length, Ordering::AcqRel);
    }
}

impl<K> Weighter<K, (Arc<Indexed>, usize)> for BySize {
    fn weight(&self, _: &K, (_, bytes): &(Arc<Indexed>, usize)) -> u64 {
        *bytes as u64
    }
}

/// The double slash keeps this apart from every call's context, since no call's id is empty.
fn seal_context(run: &RunId) -> Vec<u8> {
    format!("{run}//history").into_bytes()
}
