//! Servers on one database say that they are alive, and compile a bundle when another asks.
//! Liveness goes by the system's clock, whatever clock the gate was given.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use lockgate_engine::Urgency;
use lockgate_gate::{BundleRef, Name};
use lockgate_store::{ReplicaRecord, Warmup};
use tokio::task::JoinHandle;

use super::{WatcherStatus, names::Pointer, usable};
use crate::{Clock, Error, Location, Lockgate, Result, sweeper::repeat};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A replica that is silent for longer holds up no activation. If it was only slow, it compiles
/// when a run needs it to.
const LEASE_MS: u64 = 5_000;
const FORGOTTEN_AFTER_MS: u64 = 3_600_000;
const POLL: Duration = Duration::from_millis(100);
const WARMUP_PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Replica {
    id: String,
    /// By source.
    watchers: Mutex<BTreeMap<String, WatcherStatus>>,
    /// So that an older state is never written over a newer one.
    beating: tokio::sync::Mutex<()>,
}

impl Replica {
    pub fn new() -> Self {
        Self { id: random_id(), watchers: Mutex::default(), beating: Default::default() }
    }

    /// This server's id, and the time since which another must have been heard from to count as alive.
    pub fn presence(&self) -> (&str, u64) {
        (&self.id, system_ms().saturating_sub(LEASE_MS))
    }

    fn watchers(&self) -> Vec<WatcherStatus> {
        self.watchers.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

fn random_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}

fn system_ms() -> u64 {
    Clock::default().now_ms()
}

impl Lockgate {
    pub(crate) async fn join_replicas(&self) -> Result<()> {
        if !self.has_replicas() {
            return Ok(());
        }
        self.beat().await?;
        repeat(self, HEARTBEAT, "the heartbeat", |gate| async move { gate.beat().await });
        // One that is draining compiles nothing more, so nobody should wait for it.
        let (weak, stopping) = (Arc::downgrade(&self.0), self.0.stopping.clone());
        tokio::spawn(async move {
            stopping.cancelled().await;
            if let Some(gate) = weak.upgrade().map(Lockgate) {
                gate.leave_replicas().await;
            }
        });
        let busy = Arc::new(tokio::sync::Mutex::new(HashMap::new()));
        repeat(self, POLL, "compiling for other replicas", move |gate| {
            let busy = Arc::clone(&busy);
            async move { gate.start_warmups(&mut *busy.lock().await).await }
        });
        Ok(())
    }

    /// If this fails, the others wait out the lease.
    pub(crate) async fn leave_replicas(&self) {
        let _beating = self.0.replica.beating.lock().await;
        if self.has_replicas() {
            let stale_ms = system_ms().saturating_sub(FORGOTTEN_AFTER_MS);
            drop(self.0.store.remove_replicas(&self.0.replica.id, stale_ms).await);
        }
    }

    /// Compiles what each name points to, so that the first runs after a start need not wait.
    pub async fn warm_active_bundles(&self) -> Result<()> {
        for tenant in self.0.store.tenants().await? {
            let settings = self.settings_of(&tenant).await?;
            for named in self.page::<Pointer>(&tenant, None, u64::MAX).await?.items {
                let Ok(bundle) =
                    usable(&self.version(&tenant, named.value.digest).await?, &settings)
                else {
                    continue;
                };
                if let Err(error) =
                    self.loaded(&tenant, bundle.digest, self.limits().guest, Urgency::Now).await
                {
                    tracing::error!(%tenant, bundle = %bundle.name, "an active bundle does not load: {error}");
                }
            }
        }
        Ok(())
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
                    Some(false) => self.0.store.take_warmup_answer(&id, &warmup.id).await?,
                    None => self.0.store.ask_warmup(&id, &warmup).await.map(|()| None)?,
                };
                has_answered.insert(id.clone(), answer.is_some());
                match answer {
                    Some(problem) if problem.is_empty() => {}
                    Some(problem) => {
                        return Err(Error::Conflict(format!(
                            "the replica {id} cannot load it: {problem}"
                        )));
                    }
                    None => waiting_for = Some(id),
                }
            }
            match waiting_for {
                None => return Ok(()),
                Some(id) if start.elapsed() > WARMUP_PATIENCE => {
                    return Err(Error::Unavailable(format!(
                        "the replica {id} has not compiled `{}` yet",
                        bundle.name
                    )));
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
        let mut all = self.0.replica.watchers();
        for other in self.other_replicas().await? {
            all.extend(serde_json::from_str::<Vec<_>>(&other.watchers).map_err(Error::damaged)?);
        }
        Ok(all)
    }

    /// If the store is down, the next heartbeat tells the others.
    pub(super) async fn announce(&self, status: WatcherStatus) {
        self.0
            .replica
            .watchers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(status.source.clone(), status);
        drop(self.beat().await);
    }

    fn has_replicas(&self) -> bool {
        !matches!(self.0.config.location, Location::Memory)
    }

    async fn other_replicas(&self) -> Result<Vec<ReplicaRecord>> {
        let mut live =
            self.0.store.replicas_seen_since(system_ms().saturating_sub(LEASE_MS)).await?;
        live.retain(|replica| replica.id != self.0.replica.id);
        Ok(live)
    }

    async fn beat(&self) -> Result<()> {
        let replica = &self.0.replica;
        let _beating = replica.beating.lock().await;
        if self.is_stopping() {
            return Ok(());
        }
        let watchers = serde_json::to_string(&replica.watchers()).map_err(Error::damaged)?;
        Ok(self
            .0
            .store
            .put_replica(ReplicaRecord {
                id: replica.id.clone(),
                seen_at_ms: system_ms(),
                watchers,
            })
            .await?)
    }

    async fn start_warmups(&self, busy: &mut HashMap<String, JoinHandle<()>>) -> Result<()> {
        busy.retain(|_, task| !task.is_finished());
        // The heartbeat logs an outage, and a tenth as often.
        for warmup in self.0.store.warmups_owed(&self.0.replica.id).await.unwrap_or_default() {
            let gate = self.clone();
            busy.entry(warmup.id.clone())
                .or_insert_with(|| tokio::spawn(async move { gate.warm(warmup).await }));
        }
        Ok(())
    }

    /// Unless it answers, it is started again.
    async fn warm(&self, Warmup { id, tenant, digest }: Warmup) {
        let problem =
            match self.loaded(&tenant, digest, self.limits().guest, Urgency::Background).await {
                Ok(_) => String::new(),
                Err(error) => error.to_string().replace('\0', ""),
            };
        drop(self.0.store.answer_warmup(&self.0.replica.id, &id, &problem).await);
    }
}
