//! Work that goes on in the background, and the signal that stops it.

use std::{sync::Arc, time::Duration};

use lockgate_api::{Error, Result, system_ms};
use tokio::task::{JoinError, JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long closing waits for calls that are still running. One that outlasts it becomes ambiguous.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);
/// Chores start on the same beats of the clock, so that an idle server wakes once for all of them.
const BEAT: Duration = Duration::from_millis(500);

/// The background tasks of one runtime. Clones share the tasks and the stop signal.
#[derive(Clone, Default)]
pub struct Tasks {
    stopping: CancellationToken,
    tracker: TaskTracker,
}

impl Tasks {
    /// Cancelled once the runtime is stopping.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Starts work that must be recorded even if its caller disconnects. Closing waits for it.
    pub fn spawn<F>(&self, work: F) -> impl Future<Output = Result<F::Output>> + use<F>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        finished(self.tracker.spawn(work))
    }

    /// Runs `chore` at an interval, until the runtime stops or `subject` is dropped.
    pub fn repeat<T, F>(
        &self,
        subject: &Arc<T>,
        interval: Duration,
        what: &'static str,
        chore: impl Fn(Arc<T>) -> F + Send + 'static,
    ) where
        T: Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send,
    {
        let (subject, stopping) = (Arc::downgrade(subject), self.stopping.clone());
        tokio::spawn(async move {
            while stopping.run_until_cancelled(sleep_to_a_beat(interval)).await.is_some() {
                let Some(subject) = subject.upgrade() else { break };
                let running = chore(subject);
                if let Err(error) = running.await
                    && !stopping.is_cancelled()
                {
                    tracing::warn!("{what} must wait: {error}");
                }
            }
        });
    }

    pub(crate) async fn close(&self) {
        self.stopping.cancel();
        self.tracker.close();
        drop(tokio::time::timeout(CLOSING_TIMEOUT, self.tracker.wait()).await);
    }
}

/// Sleeps for `interval`, less however far the clock is past a beat.
async fn sleep_to_a_beat(interval: Duration) {
    let past_ms = system_ms().checked_rem(interval.min(BEAT).as_millis() as u64).unwrap_or(0);
    tokio::time::sleep(interval - Duration::from_millis(past_ms)).await;
}

/// Runs `work` on a thread that may block. It goes on even if this future is dropped.
pub async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    finished(tokio::task::spawn_blocking(work)).await
}

/// A task's output, or an error if it panicked.
pub async fn finished<T>(task: JoinHandle<T>) -> Result<T> {
    let failed =
        |error: JoinError| Error::Unavailable(format!("a background task failed: {error}").into());
    task.await.map_err(failed)
}
