//! Servers that share a database list their watchers, and compile a bundle when another asks.
//!
//! A lock in the store shows that one is alive, so an idle server writes nothing. One sends heartbeats
//! only while it compiles for another. They use the system clock, whatever clock the runtime was given.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use lockgate_api::{Error, Result, WatcherStatus, system_ms};
use lockgate_engine::Urgency;
use lockgate_gate::{BundleRef, Limits, Name};
use lockgate_store::{Liveness, ReplicaRecord, Store, Warmup};
use tokio::task::JoinHandle;

use super::catalog::Catalog;
use crate::tasks::Tasks;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A replica that is asked to compile, and is silent for longer, holds up no activation. If it was
/// only slow, it compiles when a run needs it to.
const SILENCE_MS: u64 = 5_000;
const FORGETTING_INTERVAL: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const WARMUP_TIMEOUT: Duration = Duration::from_secs(600);

/// This server's link to the others on its database.
pub struct Replicas {
    store: Arc<Store>,
    tasks: Tasks,
    catalog: Arc<Catalog>,
    is_in_memory: bool,
    limits: Limits,
    id: String,
    /// The status of this server's watchers, by source.
    watchers: Mutex<BTreeMap<String, WatcherStatus>>,
    is_compiling: AtomicBool,
    /// Held during a heartbeat, so that an older state is never written over a newer one.
    heartbeat_lock: tokio::sync::Mutex<()>,
}

impl Replicas {
    pub(crate) fn new(
        store: &Arc<Store>,
        tasks: &Tasks,
        catalog: &Arc<Catalog>,
        is_in_memory: bool,
        limits: Limits,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            tasks: tasks.clone(),
            catalog: Arc::clone(catalog),
            is_in_memory,
            limits,
            id: random_id(),
            watchers: Mutex::default(),
            is_compiling: AtomicBool::new(false),
            heartbeat_lock: Default::default(),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Makes this server known to the others, and starts compiling for them.
    pub(crate) async fn join(self: &Arc<Self>) -> Result<()> {
        if self.is_in_memory {
            return Ok(());
        }
        self.store.hold_replica_lock(&self.id).await?;
        self.send_heartbeat().await?;
        self.tasks.repeat(self, HEARTBEAT_INTERVAL, "the heartbeat", async |this| {
            this.send_heartbeat_if_needed().await
        });
        self.tasks.repeat(self, FORGETTING_INTERVAL, "forgetting dead replicas", async |this| {
            this.forget_the_dead().await
        });
        // A replica that is draining compiles nothing more, so nobody should wait for it.
        let (weak, stopping) = (Arc::downgrade(self), self.tasks.stopping().clone());
        tokio::spawn(async move {
            stopping.cancelled().await;
            if let Some(this) = weak.upgrade() {
                this.deregister().await;
            }
        });
        let running = Arc::new(tokio::sync::Mutex::new(HashMap::new()));
        self.tasks.repeat(self, POLL_INTERVAL, "compiling for other replicas", move |this| {
            let running = Arc::clone(&running);
            async move { this.start_warmups(&mut *running.lock().await).await }
        });
        Ok(())
    }

    /// Removes this server's record. If that fails, the others forget it once it has let its lock go.
    pub(crate) async fn deregister(&self) {
        let _guard = self.heartbeat_lock.lock().await;
        if !self.is_in_memory {
            drop(self.store.remove_replica(&self.id).await);
        }
    }

    /// Returns once each other replica has compiled the bundle, or has gone silent.
    pub(super) async fn warm_replicas(&self, tenant: &Name, bundle: &BundleRef) -> Result<()> {
        let warmup = Warmup { id: random_id(), tenant: tenant.clone(), digest: bundle.digest };
        let (start, asked_at_ms, mut has_answered) = (Instant::now(), system_ms(), HashMap::new());
        loop {
            let mut waiting_for = None;
            for (ReplicaRecord { id, seen_at_ms, .. }, _) in self.other_replicas().await? {
                let answer = match has_answered.get(&id) {
                    Some(true) => continue,
                    Some(false) => self.store.take_warmup_answer(&id, &warmup.id).await?,
                    None => self.store.ask_warmup(&id, &warmup).await.map(|()| None)?,
                };
                has_answered.insert(id.clone(), answer.is_some());
                match answer {
                    Some(problem) if problem.is_empty() => {}
                    Some(problem) => {
                        return Err(Error::Conflict(
                            format!("the replica {id} cannot load it: {problem}").into(),
                        ));
                    }
                    None if seen_at_ms.max(asked_at_ms) + SILENCE_MS < system_ms() => {}
                    None => waiting_for = Some(id),
                }
            }
            match waiting_for {
                None => return Ok(()),
                Some(id) if start.elapsed() > WARMUP_TIMEOUT => {
                    return Err(Error::Unavailable(
                        format!("the replica {id} has not compiled `{}` yet", bundle.name).into(),
                    ));
                }
                Some(_) => tokio::time::sleep(POLL_INTERVAL / 4).await,
            }
        }
    }

    /// Whether no other replica is alive. It waits to see whether one that has lost its lock is back.
    pub(super) async fn is_alone(&self) -> Result<bool> {
        loop {
            let others = self.other_replicas().await?;
            if others.is_empty() || others.iter().any(|(_, liveness)| *liveness == Liveness::Alive)
            {
                return Ok(others.is_empty());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    pub(super) async fn watchers(&self) -> Result<Vec<WatcherStatus>> {
        let mut all = self.own_watchers();
        for (other, _) in self.other_replicas().await? {
            all.extend(serde_json::from_str::<Vec<_>>(&other.watchers).map_err(Error::damaged)?);
        }
        Ok(all)
    }

    /// Publishes a watcher's status. If the store is down, a later heartbeat does so.
    pub(super) async fn announce(&self, status: WatcherStatus) {
        self.watchers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(status.source.clone(), status);
        drop(self.send_heartbeat().await);
    }

    async fn other_replicas(&self) -> Result<Vec<(ReplicaRecord, Liveness)>> {
        let mut others = self.store.replicas_besides(&self.id).await?;
        others.retain(|(_, liveness)| *liveness != Liveness::Dead);
        Ok(others)
    }

    /// It keeps watching any replica that has lost its lock, since one look cannot show it dead.
    async fn forget_the_dead(&self) -> Result<()> {
        loop {
            let others = self.store.replicas_besides(&self.id).await?;
            for (other, _) in others.iter().filter(|(_, liveness)| *liveness == Liveness::Dead) {
                self.store.remove_replica(&other.id).await?;
            }
            if others.iter().all(|(_, liveness)| *liveness != Liveness::Unsure) {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The record can be out of date after an outage, or gone if the others took this server for dead.
    async fn send_heartbeat_if_needed(&self) -> Result<()> {
        let watchers = serde_json::to_string(&self.own_watchers()).map_err(Error::damaged)?;
        if self.is_compiling.load(Ordering::Relaxed)
            || self.store.watchers_of_replica(&self.id).await? != Some(watchers)
        {
            self.send_heartbeat().await?;
        }
        Ok(())
    }

    async fn send_heartbeat(&self) -> Result<()> {
        let _guard = self.heartbeat_lock.lock().await;
        if self.tasks.is_stopping() {
            return Ok(());
        }
        let watchers = serde_json::to_string(&self.own_watchers()).map_err(Error::damaged)?;
        Ok(self
            .store
            .put_replica(ReplicaRecord { id: self.id.clone(), seen_at_ms: system_ms(), watchers })
            .await?)
    }

    async fn start_warmups(
        self: &Arc<Self>,
        running: &mut HashMap<String, JoinHandle<()>>,
    ) -> Result<()> {
        running.retain(|_, task| !task.is_finished());
        // A failure is ignored here, because the heartbeat logs the same outage less often.
        for warmup in self.store.warmups_owed(&self.id).await.unwrap_or_default() {
            let this = Arc::clone(self);
            running
                .entry(warmup.id.clone())
                .or_insert_with(|| tokio::spawn(async move { this.warm(warmup).await }));
        }
        self.is_compiling.store(!running.is_empty(), Ordering::Relaxed);
        Ok(())
    }

    /// Compiles a bundle for another replica. If the answer is not stored, the next poll retries.
    async fn warm(&self, Warmup { id, tenant, digest }: Warmup) {
        let problem = match self
            .catalog
            .loaded(&tenant, digest, self.limits.guest, Urgency::Background)
            .await
        {
            Ok(_) => String::new(),
            Err(error) => error.to_string().replace('\0', ""),
        };
        drop(self.store.answer_warmup(&self.id, &id, &problem).await);
    }

    fn own_watchers(&self) -> Vec<WatcherStatus> {
        self.watchers.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}
