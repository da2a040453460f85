//! Hears other replicas' notifications. What is missed while it is down, the poll for waiters finds.

use std::{sync::Weak, time::Duration};

use sqlx::{
    Executor,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::time::{sleep, timeout};

use super::no_answer;
use crate::{Result, StoreError, sql::WAIT_TIMEOUT, wakeups::Wakeups};

pub const CHANNEL: &str = "lockgate";
const LISTEN: &str = "LISTEN lockgate";
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub async fn run(options: PgConnectOptions, wakeups: Weak<Wakeups>) {
    while let Err(error) = listen(&options, &wakeups).await
        && wakeups.strong_count() > 0
    {
        tracing::warn!("polling until notifications are back: {error}");
        sleep(RETRY_DELAY).await;
    }
}

/// Returns once the store is gone.
async fn listen(options: &PgConnectOptions, wakeups: &Weak<Wakeups>) -> Result<()> {
    // A new pool each time: sqlx's would wait for ever to get a silent connection back.
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(WAIT_TIMEOUT);
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(options.clone())).await?;
    listener.eager_reconnect(false);
    while wakeups.strong_count() > 0 {
        // Repeating this after each pause tells a quiet channel from a dead connection.
        timeout(WAIT_TIMEOUT, listener.execute(LISTEN)).await.map_err(|_| no_answer())??;
        while let Ok(received) = timeout(WAIT_TIMEOUT, listener.try_recv()).await {
            let notification =
                received?.ok_or_else(|| StoreError::Failed("the connection closed".into()))?;
            let Some(wakeups) = wakeups.upgrade() else { break };
            notification.payload().split(' ').for_each(|topic| wakeups.wake(topic));
        }
    }
    Ok(())
}
