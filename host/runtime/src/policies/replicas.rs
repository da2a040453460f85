//! Servers on one database say that they are alive, and compile a bundle when another asks.
//! Liveness goes by the system's clock, whatever clock the gate was given.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use lockgate_api::{Error, Result, WatcherStatus, system_ms};
use lockgate_engine::Urgency;
use lockgate_gate::{BundleRef, Limits, Name};
use lockgate_store::{ReplicaRecord, Store, Warmup};
use tokio::task::JoinHandle;

use super::catalog::Catalog;
use crate::tasks::Tasks;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A replica that is silent for longer holds up no activation. If it was only slow, it compiles
/// when a run needs it to.
const LEASE_MS: u64 = 5_000;
const FORGOTTEN_AFTER_MS: u64 = 3_600_000;
const POLL: Duration = Duration::from_millis(100);
const WARMUP_TIMEOUT: Duration = Duration::from_secs(600);

/// This server's link to the others on its database.
pub struct Replicas {
    store: Arc<Store>,
    tasks: Tasks,
    catalog: Arc<Catalog>,
    is_in_memory: bool,
    limits: Limits,
    id: String,
    /// By source.
    watchers: Mutex<BTreeMap<String, WatcherStatus>>,
    /// Held during a heartbeat, so that an older state is never written over a newer one.
    beating: tokio::sync::Mutex<()>,
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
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
            beating: Default::default(),
        })
    }

    /// If this fails, the others wait out the lease.
    pub(crate) async fn leave_replicas(&self) {
        let _beating = self.beating.lock().await;
        if !self.is_in_memory {
            let stale_ms = system_ms().saturating_sub(FORGOTTEN_AFTER_MS);
            drop(self.store.remove_replicas(&self.id, stale_ms).await);
        }
    }

    /// Returns once each other replica has compiled the bundle, or has gone silent.
    pub(super) async fn warm_replicas(&self, tenant: &Name, bundle: &BundleRef) -> Result<()> {
        let warmup = Warmup { id: random_id(), tenant: tenant.clone(), digest: bundle.digest };
        let (start, mut has_answered) = (Instant::now(), HashMap::new());
        loop {
            let mut waiting_for = None;
            for ReplicaRecord { id, .. } in self.other_replicas().await? {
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
                Some(_) => tokio::time::sleep(POLL / 4).await,
            }
        }
    }

    /// Whether no other replica is alive. It waits out the lease of one that has just crashed.
    pub(super) async fn is_alone(&self) -> Result<bool> {
        let asked_at_ms = system_ms();
        loop {
            let others = self.other_replicas().await?;
            if others.is_empty() || others.iter().any(|other| other.seen_at_ms > asked_at_ms) {
                return Ok(others.is_empty());
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub(super) async fn watchers(&self) -> Result<Vec<WatcherStatus>> {
        let mut all = self.own_watchers();
        for other in self.other_replicas().await? {
            all.extend(serde_json::from_str::<Vec<_>>(&other.watchers).map_err(Error::damaged)?);
        }
        Ok(all)
    }

    /// If the store is down, the next heartbeat tells the others.
    pub(super) async fn announce(&self, status: WatcherStatus) {
        self.watchers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(status.source.clone(), status);
        drop(self.beat().await);
    }

    async fn other_replicas(&self) -> Result<Vec<ReplicaRecord>> {
        let mut live = self.store.replicas_seen_since(system_ms().saturating_sub(LEASE_MS)).await?;
        live.retain(|replica| replica.id != self.id);
        Ok(live)
    }

    async fn beat(&self) -> Result<()> {
        let _beating = self.beating.lock().await;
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
        busy: &mut HashMap<String, JoinHandle<()>>,
    ) -> Result<()> {
        busy.retain(|_, task| !task.is_finished());
        // The heartbeat logs an outage, and a tenth as often.
        for warmup in self.store.warmups_owed(&self.id).await.unwrap_or_default() {
            let this = Arc::clone(self);
            busy.entry(warmup.id.clone())
                .or_insert_with(|| tokio::spawn(async move { this.warm(warmup).await }));
        }
        Ok(())
    }

    /// Unless it answers, it is started again.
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

    /// This server's id, and the time since which another must have been heard from to count as alive.
    pub fn presence(&self) -> (&str, u64) {
        (&self.id, system_ms().saturating_sub(LEASE_MS))
    }

    /// Starts the heartbeat, and compiling for the other replicas.
    pub(crate) async fn join(self: &Arc<Self>) -> Result<()> {
        if self.is_in_memory {
            return Ok(());
        }
        self.beat().await?;
        self.tasks.repeat(self, HEARTBEAT, "the heartbeat", async |this| this.beat().await);
        // A replica that is draining compiles nothing more, so nobody should wait for it.
        let (weak, stopping) = (Arc::downgrade(self), self.tasks.stopping().clone());
        tokio::spawn(async move {
            stopping.cancelled().await;
            if let Some(this) = weak.upgrade() {
                this.leave_replicas().await;
            }
        });
        let busy = Arc::new(tokio::sync::Mutex::new(HashMap::new()));
        self.tasks.repeat(self, POLL, "compiling for other replicas", move |this| {
            let busy = Arc::clone(&busy);
            async move { this.start_warmups(&mut *busy.lock().await).await }
        });
        Ok(())
    }

    fn own_watchers(&self) -> Vec<WatcherStatus> {
        self.watchers.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}
