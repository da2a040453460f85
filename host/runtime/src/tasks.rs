//! Work that goes on in the background, and the signal that stops it.

use std::{sync::Arc, time::Duration};

use lockgate_api::{Error, Result};
use tokio::task::{JoinError, JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long closing waits for calls whose callers have gone. Any that is left becomes ambiguous.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(5);

/// Clones share their tasks and their signal.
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

    /// Starts work that must be recorded even if its caller leaves. Closing waits for it.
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
            while stopping.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
                let Some(subject) = subject.upgrade() else { break };
                let done = chore(subject);
                if let Err(error) = done.await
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
