//! Evaluates already decided calls against the candidates, on one low-priority thread.
//! When that thread falls behind, calls are skipped and counted, so that no call ever waits.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock, PoisonError, RwLock,
        mpsc::{SyncSender, sync_channel},
    },
    thread,
};

use lockgate_api::{Disagreement, Error, Result};
use lockgate_engine::{Urgency, lower_thread_priority};
use lockgate_gate::{Digest, FrozenRun, Limits, Name};
use lockgate_store::{ShadowRecord, ShadowTotals, Store};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
};

use super::{
    bundles::Bundles,
    catalog::Catalog,
    dry_run::DryRun,
    names::Pointer,
    replicas::Replicas,
    shadow_job::{DecidedCall, RealAnswer},
    usable::usable,
};
use crate::{metrics::Metrics, objects::Objects};

const QUEUED_MAX: usize = 8_192;
/// Queue slots for each candidate, so that a slow one leaves room. A call takes one, and one
/// more for each 4 KiB of its arguments and its result.
const SLOTS_EACH: usize = 2_048;
const UNRECORDED_MAX: usize = 10_000;
const SKIPPED: ShadowTotals =
    ShadowTotals { compared: 0, skipped: 1, disagreed: 0, results_compared: 0, not_known: 0 };

/// Runs candidate bundles beside the active ones, and records where they disagree.
pub struct Shadows {
    pub(super) store: Arc<Store>,
    metrics: Arc<Metrics>,
    pub(super) objects: Arc<Objects>,
    pub(super) bundles: Arc<Bundles>,
    catalog: Arc<Catalog>,
    pub(super) replicas: Arc<Replicas>,
    limits: Limits,
    /// The running candidates, by tenant and by the digest of the active bundle.
    running: RwLock<HashMap<(Name, Digest), Arc<Shadow>>>,
    /// This also holds stopped candidates, until their last results are recorded.
    all: tokio::sync::Mutex<Vec<Arc<Shadow>>>,
    refreshing: tokio::sync::Mutex<()>,
    queue: OnceLock<SyncSender<Job>>,
}

pub(crate) struct Shadow {
    record: ShadowRecord,
    dry_run: DryRun,
    metrics: Arc<Metrics>,
    slots: Arc<Semaphore>,
    unrecorded: Mutex<(ShadowTotals, Vec<Disagreement>)>,
}

struct Job {
    shadow: Arc<Shadow>,
    decided: DecidedCall,
    real: Arc<RealAnswer>,
    runtime: Handle,
    _permits: OwnedSemaphorePermit,
}

impl Shadows {
    pub(crate) fn new(
        store: &Arc<Store>,
        metrics: &Arc<Metrics>,
        objects: &Arc<Objects>,
        bundles: &Arc<Bundles>,
        catalog: &Arc<Catalog>,
        replicas: &Arc<Replicas>,
        limits: Limits,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            metrics: Arc::clone(metrics),
            objects: Arc::clone(objects),
            bundles: Arc::clone(bundles),
            catalog: Arc::clone(catalog),
            replicas: Arc::clone(replicas),
            limits,
            running: RwLock::default(),
            all: Default::default(),
            refreshing: Default::default(),
            queue: OnceLock::new(),
        })
    }

    /// The candidates that should see this run's calls.
    pub(crate) fn for_run(&self, tenant: &Name, run: &FrozenRun) -> Vec<Arc<Shadow>> {
        let running = self.running.read().unwrap_or_else(PoisonError::into_inner);
        let bundles = run.bundles.iter().filter(|_| !running.is_empty());
        bundles
            .filter_map(|bundle| running.get(&(tenant.clone(), bundle.digest)).cloned())
            .collect()
    }

    /// Queues a call or its result for each candidate, or counts it as skipped if there is no room.
    pub(crate) fn offer(&self, shadows: Vec<Arc<Shadow>>, decided: &DecidedCall, real: RealAnswer) {
        let queue = self.queue.get_or_init(|| {
            let (sender, jobs) = sync_channel::<Job>(QUEUED_MAX);
            // Without the thread, every call is counted as skipped.
            drop(thread::Builder::new().name("lockgate-shadow".into()).spawn(move || {
                lower_thread_priority();
                jobs.into_iter().for_each(Job::run);
            }));
            sender
        });
        let result_bytes = match &real {
            RealAnswer::Result { returned, .. } => returned.text().len(),
            RealAnswer::Call(_) => 0,
        };
        let slots = 1 + (decided.call.arguments.text().len() + result_bytes) / 4096;
        let real = Arc::new(real);
        for shadow in shadows {
            let job = |_permits| Job {
                shadow: Arc::clone(&shadow),
                decided: decided.clone(),
                real: Arc::clone(&real),
                runtime: Handle::current(),
                _permits,
            };
            let slots = Arc::clone(&shadow.slots).try_acquire_many_owned(slots as u32);
            if !slots.is_ok_and(|slots| queue.try_send(job(slots)).is_ok()) {
                shadow.count(SKIPPED, None);
            }
        }
    }

    /// Starts and stops candidates on this server to match the database.
    pub(crate) async fn refresh_shadows(&self) -> Result<()> {
        let mut running = HashMap::new();
        let _refreshing = self.refreshing.lock().await;
        for record in self.store.running_shadows().await? {
            let (tenant, candidate) = (record.tenant.clone(), &record.candidate);
            let Some(active) = self.objects.object::<Pointer>(&tenant, &candidate.name).await?
            else {
                continue;
            };
            if usable(
                &self.bundles.version(&tenant, candidate.digest).await?,
                &self.objects.settings_of(&tenant).await?,
            )
            .is_err()
            {
                continue;
            }
            let known = self
                .all
                .lock()
                .await
                .iter()
                .find(|shadow| shadow.record.trial == record.trial)
                .cloned();
            let shadow = match known {
                Some(shadow) => shadow,
                None => {
                    let loaded = self
                        .catalog
                        .loaded(&tenant, candidate.digest, self.limits.guest, Urgency::Background)
                        .await;
                    // A candidate that this replica cannot load must not stop the others.
                    let Ok(loaded) = loaded else { continue };
                    let dry_run = DryRun::new(Arc::clone(&self.catalog.engine), loaded);
                    let shadow = Arc::new(Shadow {
                        record,
                        dry_run,
                        metrics: Arc::clone(&self.metrics),
                        slots: Arc::new(Semaphore::new(SLOTS_EACH)),
                        unrecorded: Mutex::default(),
                    });
                    self.all.lock().await.push(Arc::clone(&shadow));
                    shadow
                }
            };
            running.insert((tenant, active.digest), shadow);
        }
        *self.running.write().unwrap_or_else(PoisonError::into_inner) = running;
        Ok(())
    }

    /// Adds each candidate's new results to the store.
    pub(crate) async fn record_shadows(&self) -> Result<()> {
        let mut all = self.all.lock().await;
        for index in (0..all.len()).rev() {
            let shadow = &all[index];
            let is_over = Arc::strong_count(shadow) == 1;
            let lock = || shadow.unrecorded.lock().unwrap_or_else(PoisonError::into_inner);
            let (totals, disagreements) = lock().clone();
            if totals != ShadowTotals::default() {
                let count = disagreements.len();
                let rows = disagreements.iter().map(serde_json::to_string);
                let rows = rows.collect::<Result<_, _>>().map_err(Error::damaged)?;
                self.store.add_to_shadow(&shadow.record, totals, rows).await?;
                // The results are removed only once stored, so that a failed write loses nothing.
                let (left, kept) = &mut *lock();
                *left = left.combined(totals, u64::saturating_sub);
                kept.drain(..count);
            }
            if is_over {
                all.swap_remove(index);
            }
        }
        Ok(())
    }
}

impl Job {
    fn run(self) {
        let Self { shadow, decided, real, runtime, _permits } = self;
        let compared = decided.compare(&shadow.dry_run, &real, runtime);
        let (more, found) = compared.unwrap_or((SKIPPED, None));
        shadow.count(more, found);
    }
}

impl Shadow {
    fn count(&self, more: ShadowTotals, found: Option<Disagreement>) {
        let mut unrecorded = self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner);
        let (totals, disagreements) = &mut *unrecorded;
        *totals = totals.combined(more, u64::saturating_add);
        let has_room = disagreements.len() < UNRECORDED_MAX;
        disagreements.extend(found.filter(|_| has_room));
        for (result, count) in [
            ("agreed", more.compared + more.results_compared - more.disagreed),
            ("disagreed", more.disagreed),
            ("skipped", more.skipped),
            ("not_known", more.not_known),
        ] {
            if count > 0 {
                self.metrics.shadow_calls.get_or_create(&[("result", result.into())]).inc_by(count);
            }
        }
    }
}
