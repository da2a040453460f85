//! Group commit. One task takes all the changes that are waiting, and in one transaction loads
//! the rows they need, applies each in memory, and writes the results in bulk.

mod flush;
mod load;
mod run_tx;
#[cfg(test)]
mod tests;
mod working_set;

use std::{iter, sync::Arc, thread, time::Duration};

use lockgate_gate::{ApprovalId, BundleRef, CallId, ReservationKey, RunId};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use self::working_set::WorkingSet;
use crate::{
    CounterKey, ObjectKey, Result, RunRecord, SeenRows, StoreError, sql::Database, wakeups::Wakeups,
};

pub use run_tx::RunTx;

const WAITING_MAX: usize = 4096;
/// Bounds how long the first change of a group waits for the last.
const GROUP_MAX: usize = 256;
/// A commit costs as much CPU as several changes do. So once a group has shown that the server is
/// busy, a small one waits a moment for more. A lone caller never waits.
const BUSY_GROUP: usize = 8;
const FULL_GROUP: usize = 24;
const GATHERING_TIME: Duration = Duration::from_micros(300);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

/// A row that a change will use, besides its run's own. A change that uses any other fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Call(CallId),
    /// The card, and its call.
    Approval(ApprovalId),
    /// Each of the run's pending cards, and its call.
    PendingCards,
    Reservation(ReservationKey),
    Counter(CounterKey),
    Holdings,
    Threads,
    /// By its id.
    Message(String),
    Judgment(CallId),
    Execution(CallId),
    /// Each execution with this content that can still be joined.
    Joinable([u8; 32]),
    /// It is read, and not locked: an edit that commits meanwhile comes after this change.
    Object(ObjectKey),
    /// Their tables are locked, so that a change to one comes wholly before this change or after it.
    TableRows(SeenRows),
}

/// What is stored when a run is created.
pub struct NewRunRows {
    pub record: RunRecord,
    /// The bundles that the run holds.
    pub bundles: Vec<BundleRef>,
    /// What a search finds the run by.
    pub terms: String,
}

pub struct Committer(mpsc::Sender<Job>);

struct Job {
    run: RunId,
    new_run: Option<NewRunRows>,
    needs: Vec<Need>,
    change: Box<dyn Change>,
}

trait Change: Send + Sync {
    fn apply(&mut self, run: &mut RunTx<'_>);
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<F, T> {
    change: Option<F>,
    output: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl Committer {
    /// Queues a change, and waits for its commit.
    pub async fn submit<T, F>(
        &self,
        run: &RunId,
        new_run: Option<NewRunRows>,
        needs: Vec<Need>,
        change: F,
    ) -> Result<T>
    where
        T: Send + Sync + 'static,
        F: FnOnce(&mut RunTx<'_>) -> T + Send + Sync + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let change = Box::new(Pending { change: Some(change), output: None, reply });
        let job = Job { run: run.clone(), new_run, needs, change };
        self.0.try_send(job).map_err(|_| StoreError::Overloaded)?;
        // A disk that hangs blocks the committer, and its own deadline with it.
        let answer = timeout(2 * COMMIT_TIMEOUT, answer).await.map_err(|_| no_answer())?;
        answer.unwrap_or_else(|_| Err(StoreError::Failed("the commit was abandoned".into())))
    }

    /// On a thread of its own: among the request handlers, it would wait to be scheduled at each statement.
    pub fn start(database: Database, wakeups: Arc<Wakeups>) -> Result<Self> {
        let (sender, mut waiting) = mpsc::channel(WAITING_MAX);
        let commit_all = async move {
            let (mut group, mut is_busy) = (Vec::new(), false);
            while waiting.recv_many(&mut group, GROUP_MAX).await > 0 {
                if is_busy && group.len() < FULL_GROUP {
                    // tokio's timers count whole milliseconds.
                    thread::sleep(GATHERING_TIME);
                    let room = GROUP_MAX - group.len();
                    group.extend(iter::from_fn(|| waiting.try_recv().ok()).take(room));
                }
                is_busy = group.len() >= BUSY_GROUP;
                // A task of its own, so that a panic would cost one group and not the store.
                let group = std::mem::take(&mut group);
                let _ =
                    tokio::spawn(commit_and_answer(database.clone(), Arc::clone(&wakeups), group))
                        .await;
            }
        };
        let failed = |error: std::io::Error| StoreError::Failed(error.to_string());
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        thread::Builder::new()
            .name("lockgate-commit".into())
            .spawn(move || runtime.block_on(commit_all))
            .map_err(failed)?;
        Ok(Self(sender))
    }
}

async fn commit_and_answer(database: Database, wakeups: Arc<Wakeups>, mut group: Vec<Job>) {
    let committed = timeout(COMMIT_TIMEOUT, commit(&database, &mut group)).await;
    let committed = committed.unwrap_or_else(|_| Err(no_answer()));
    match &committed {
        Ok(changed) => changed.iter().for_each(|run| wakeups.wake(run.as_str())),
        Err(error) => tracing::error!(changes = group.len(), "{error}"),
    }
    // Even after an error, which can hide a commit.
    wakeups.note_grown(group.iter().map(|job| job.run.clone()));
    let committed = committed.map(drop);
    for job in group {
        job.change.answer(committed.clone());
    }
}

fn no_answer() -> StoreError {
    StoreError::Failed("the database does not answer".into())
}

/// Returns the runs that changed.
async fn commit(database: &Database, group: &mut [Job]) -> Result<Vec<RunId>> {
    let mut transaction = database.begin_group().await?;
    let mut rows = WorkingSet::load(&mut transaction, group).await?;
    for job in &mut *group {
        if let Some(mut run) = rows.enter(&job.run, &job.needs) {
            job.change.apply(&mut run);
            // The changes share their rows, so one that went wrong cannot be undone alone.
            run.finish()?;
        }
    }
    let drops_evidence = rows.drops_evidence();
    let changed = rows.flush(&mut transaction).await?;
    transaction.announce(&changed.iter().map(RunId::as_str).collect::<Vec<_>>()).await?;
    transaction.commit().await?;
    database.note_commit(group.len());
    if drops_evidence {
        database.note_erasure();
    }
    Ok(changed)
}

impl<F, T> Change for Pending<F, T>
where
    T: Send + Sync,
    F: FnOnce(&mut RunTx<'_>) -> T + Send + Sync,
{
    fn apply(&mut self, run: &mut RunTx<'_>) {
        self.output = self.change.take().map(|change| change(run));
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let missing = || StoreError::Damaged("the run's row is missing".into());
        // Whoever asked may have gone. The change stands, and a retry will find it.
        let Self { output, reply, .. } = *self;
        let _ = reply.send(committed.and_then(|()| output.ok_or_else(missing)));
    }
}
