//! Chores in the background. No verdict depends on them: each swap checks the time itself.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::Mutex, task::JoinSet};

use crate::{Error, Lockgate, Result, deliver::Courier};

const INTERVAL: Duration = Duration::from_millis(500);
const BATCH: u64 = 256;
/// A call that is still being judged may have read a counter just before it expired.
const COUNTER_GRACE_MS: u64 = 600_000;

const STRAYS_INTERVAL: Duration = Duration::from_secs(300);
const RETENTION_INTERVAL: Duration = Duration::from_secs(60);
const TALLIES_INTERVAL: Duration = Duration::from_secs(10);

pub fn start(gate: &Lockgate) {
    repeat(gate, INTERVAL, "expiries", |gate| async move { gate.sweep().await });
    repeat(gate, RETENTION_INTERVAL, "erasures", |gate| async move {
        gate.erase_expired_evidence().await
    });
    repeat(gate, INTERVAL, "revocations", |gate| async move { gate.finish_revocations().await });
    repeat(gate, INTERVAL, "shadows", |gate| async move { gate.refresh_shadows().await });
    repeat(gate, INTERVAL, "shadows' records", |gate| async move { gate.record_shadows().await });
    repeat(gate, RETENTION_INTERVAL, "sessions", |gate| async move {
        gate.0.broker.sessions.close_idle();
        Ok(())
    });
    repeat(
        gate,
        TALLIES_INTERVAL,
        "the overview",
        |gate| async move { gate.write_tallies().await },
    );
    repeat(gate, RETENTION_INTERVAL, "the console's old rows", |gate| async move {
        gate.0.store.forget_sessions(gate.now_ms()).await?;
        gate.forget_old_tallies().await
    });
    let log_delay = gate.0.config.log_delay;
    repeat(gate, log_delay, "the log", |gate| async move { gate.log_grown().await });
    // First soon after the start, which may follow a crash.
    let due = Arc::new(Mutex::new(Instant::now()));
    repeat(gate, log_delay, "the log", move |gate| {
        let due = Arc::clone(&due);
        async move {
            let mut due = due.lock().await;
            if *due <= Instant::now() {
                gate.log_strays(None).await?;
                *due = Instant::now() + STRAYS_INTERVAL;
            }
            Ok(())
        }
    });
    let courier = Arc::new(Mutex::new(Courier::default()));
    repeat(gate, INTERVAL, "webhooks", move |gate| {
        let courier = Arc::clone(&courier);
        async move { courier.lock().await.dispatch(&gate).await }
    });
}

pub fn repeat<F>(
    gate: &Lockgate,
    interval: Duration,
    what: &'static str,
    chore: impl Fn(Lockgate) -> F + Send + 'static,
) where
    F: Future<Output = Result<()>> + Send,
{
    // Weak, so that dropping the last handle to the gate stops this too.
    let (weak, stopping) = (Arc::downgrade(&gate.0), gate.0.stopping.clone());
    tokio::spawn(async move {
        while stopping.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
            let Some(gate) = weak.upgrade().map(Lockgate) else { break };
            let done = chore(gate);
            if let Err(error) = done.await
                && !stopping.is_cancelled()
            {
                tracing::warn!("{what} must wait: {error}");
            }
        }
    });
}

impl Lockgate {
    /// Expires every overdue card, reservation, counter and execution. The gate does this twice a second.
    pub async fn sweep(&self) -> Result<()> {
        while self.sweep_batch().await? {}
        self.abandon_executions().await
    }

    /// Whether there may be more.
    async fn sweep_batch(&self) -> Result<bool> {
        let (store, now_ms) = (&self.0.store, self.now_ms());
        // Together, so that they share commits.
        let mut expiries = JoinSet::new();
        for card in store.overdue_approvals(now_ms, BATCH).await? {
            let gate = self.clone();
            expiries.spawn(
                async move { gate.expire_card(&*gate.run_of(&card).await?, &card.id).await },
            );
        }
        for (run, key) in store.overdue_reservations(now_ms, BATCH).await? {
            let gate = self.clone();
            expiries.spawn(async move {
                let run = gate
                    .live_run(&run)
                    .await?
                    .ok_or_else(|| Error::damaged("a reservation has no run"))?;
                gate.expire_reservation(&run, &key).await
            });
        }
        let expired = expiries.len() as u64;
        expiries.join_all().await.into_iter().collect::<Result<()>>()?;
        let forgotten =
            store.forget_counters(now_ms.saturating_sub(COUNTER_GRACE_MS), BATCH).await?;
        Ok(expired >= BATCH || forgotten >= BATCH)
    }
}
