//! Asks candidates about calls that are already decided and on disk. One thread does it, which
//! gives way to the rest. When it falls behind, calls are skipped and counted: none ever waits.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock, PoisonError, RwLock,
        mpsc::{SyncSender, sync_channel},
    },
    thread,
};

use lockgate_engine::{Urgency, lower_thread_priority};
use lockgate_gate::{Digest, Evaluation, Name, RunState, Verdict};
use lockgate_store::{ShadowRecord, ShadowTotals};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Disagreement, names::Pointer, usable};
use crate::{DryRun, Lockgate, Result, Standing, dry_run::Past, lanes::Case, runs::LiveRun};

const QUEUED_MAX: usize = 8_192;
/// For each candidate, so that a slow one leaves room for the others. A call takes one, and one
/// more for each 4 KiB of its arguments.
const PLACES_EACH: usize = 2_048;
const UNRECORDED_MAX: usize = 10_000;

#[derive(Default)]
pub(crate) struct Shadows {
    /// By tenant, and the active digest.
    running: RwLock<HashMap<(Name, Digest), Arc<Shadow>>>,
    /// Also those that have stopped, until their last findings are recorded.
    all: tokio::sync::Mutex<Vec<Arc<Shadow>>>,
    refreshing: tokio::sync::Mutex<()>,
    queue: OnceLock<SyncSender<Job>>,
}

pub(crate) struct Shadow {
    record: ShadowRecord,
    dry_run: DryRun,
    places: Arc<Semaphore>,
    unrecorded: Mutex<(ShadowTotals, Vec<String>)>,
}

struct Job {
    shadow: Arc<Shadow>,
    case: Case,
    state: RunState,
    real: Arc<Evaluation>,
    _places: OwnedSemaphorePermit,
}

impl Shadows {
    pub fn of(&self, run: &LiveRun) -> Vec<Arc<Shadow>> {
        let running = self.running.read().unwrap_or_else(PoisonError::into_inner);
        let bundles = run.frozen.bundles.iter().filter(|_| !running.is_empty());
        bundles
            .filter_map(|bundle| running.get(&(run.tenant.clone(), bundle.digest)).cloned())
            .collect()
    }

    pub fn offer(&self, shadows: Vec<Arc<Shadow>>, case: &Case, state: RunState, real: Evaluation) {
        let queue = self.queue.get_or_init(|| {
            let (sender, jobs) = sync_channel::<Job>(QUEUED_MAX);
            // Without the thread, every call is counted as skipped.
            drop(thread::Builder::new().name("lockgate-shadow".into()).spawn(move || {
                lower_thread_priority();
                jobs.into_iter().for_each(Job::run);
            }));
            sender
        });
        let (real, places) = (Arc::new(real), 1 + case.call.arguments.text().len() / 4096);
        for shadow in shadows {
            let job = |_places| Job {
                shadow: Arc::clone(&shadow),
                case: case.clone(),
                state,
                real: Arc::clone(&real),
                _places,
            };
            let places = Arc::clone(&shadow.places).try_acquire_many_owned(places as u32);
            if !places.is_ok_and(|places| queue.try_send(job(places)).is_ok()) {
                shadow.note(case, None);
            }
        }
    }
}

impl Job {
    fn run(self) {
        let Self { shadow, case, state, real, _places } = self;
        let (run, call, answers) = (&case.policies.run, &case.call, &real.answers[..]);
        let booked = if real.outcome.verdict == Verdict::Allow { answers } else { &[] };
        let past = Past {
            now_ms: case.now_ms,
            state,
            observed: &case.observed,
            answers,
            booked,
            was_approved: false,
        };
        let judged = shadow.dry_run.judge_as(run, &case.tools, call, &past).ok();
        shadow.note(&case, judged.map(|candidate| (Standing::of(&real), Standing::of(&candidate))));
    }
}

impl Shadow {
    /// With the active answer and the candidate's, or with neither if the call was skipped.
    fn note(&self, case: &Case, answers: Option<(Standing, Standing)>) {
        let mut unrecorded = self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner);
        let (totals, disagreements) = &mut *unrecorded;
        totals.compared += u64::from(answers.is_some());
        let result = match answers {
            None => (totals.skipped += 1, "skipped").1,
            Some((active, candidate)) if candidate.differs_from(&active) => {
                totals.disagreed += 1;
                let (tools, call) = (&case.tools, &case.call);
                let found = Disagreement {
                    run_id: case.policies.run.id.clone(),
                    tool_call_id: call.id.clone(),
                    at_ms: case.now_ms,
                    tool: tools.resolve(&call.tool).map(|tool| tool.name.clone()),
                    active,
                    candidate,
                };
                if disagreements.len() < UNRECORDED_MAX {
                    disagreements.extend(serde_json::to_string(&found));
                }
                "disagreed"
            }
            Some(_) => "agreed",
        };
        case.metrics.shadow_calls.get_or_create(&[("result", result.into())]).inc();
    }
}

impl Lockgate {
    /// Follows what the database says should run in shadow.
    pub(crate) async fn refresh_shadows(&self) -> Result<()> {
        let (shadows, mut running) = (&self.0.shadows, HashMap::new());
        let _refreshing = shadows.refreshing.lock().await;
        for record in self.0.store.running_shadows().await? {
            let (tenant, candidate) = (record.tenant.clone(), &record.candidate);
            let Some(active) = self.object::<Pointer>(&tenant, &candidate.name).await? else {
                continue;
            };
            if usable(
                &self.version(&tenant, candidate.digest).await?,
                &self.settings_of(&tenant).await?,
            )
            .is_err()
            {
                continue;
            }
            let known = shadows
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
                        .loaded(&tenant, candidate.digest, self.limits().guest, Urgency::Background)
                        .await;
                    // One that this replica cannot load must not stop the others.
                    let Ok(loaded) = loaded else { continue };
                    let dry_run = DryRun::new(Arc::clone(&self.0.catalog.engine), loaded);
                    let shadow = Arc::new(Shadow {
                        record,
                        dry_run,
                        places: Arc::new(Semaphore::new(PLACES_EACH)),
                        unrecorded: Mutex::default(),
                    });
                    shadows.all.lock().await.push(Arc::clone(&shadow));
                    shadow
                }
            };
            running.insert((tenant, active.digest), shadow);
        }
        *shadows.running.write().unwrap_or_else(PoisonError::into_inner) = running;
        Ok(())
    }

    pub(crate) async fn record_shadows(&self) -> Result<()> {
        let mut all = self.0.shadows.all.lock().await;
        for index in (0..all.len()).rev() {
            let shadow = &all[index];
            let is_over = Arc::strong_count(shadow) == 1;
            let lock = || shadow.unrecorded.lock().unwrap_or_else(PoisonError::into_inner);
            let (totals, disagreements) = lock().clone();
            if totals != ShadowTotals::default() {
                let count = disagreements.len();
                self.0.store.add_to_shadow(&shadow.record, totals, disagreements).await?;
                // Only now, so that a failure of the store loses nothing.
                let (left, kept) = &mut *lock();
                left.compared -= totals.compared;
                left.skipped -= totals.skipped;
                left.disagreed -= totals.disagreed;
                kept.drain(..count);
            }
            if is_over {
                all.swap_remove(index);
            }
        }
        Ok(())
    }
}
