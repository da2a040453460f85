//! Bounds the work in flight: in all, for each tenant, and for each caller within a tenant.
//! Past a bound on requests the answer is a refusal, at once. A large body waits, unread, for room.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_gate::{Name, RunId};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    byte_limit::{ByteCharge, ByteLimit},
    caller::Caller,
};
use crate::{
    metrics::Metrics,
    tasks::{Tasks, spawn_blocking},
};

/// How long a body waits for room before it is refused.
const BODY_QUEUE_TIMEOUT: Duration = Duration::from_secs(60);
/// With fewer, some share below would come to nothing.
const CONNECTIONS_MIN: u32 = 16;
/// Larger arguments take too long just to parse and copy.
pub const QUICK_ARGUMENT_BYTES: usize = 64 << 10;
/// ParsedCall, the largest arguments can take over 100 MB.
pub const LARGE_CALLS_AT_ONCE: usize = 4;
/// For people's views, which can be as large and must not take a call's permit.
const VIEWS_AT_ONCE: usize = 2;

/// For each server. A tenant's share is a part of the whole, so that it cannot starve the rest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoadLimits {
    /// Open HTTP connections. Requests and waiters are held to fewer, so that one is always to be had.
    pub connections: u32,
    /// How long a new connection has to send its first request's headers.
    pub header_seconds: u32,
    /// How long a request's body may take to arrive, once there is room for it.
    pub body_seconds: u32,
    /// How long a connection may wait between requests, or leave an answer unread.
    pub idle_seconds: u32,
    pub requests: u32,
    pub tenant_requests: u32,
    /// Calls that wait for a card, and event streams. They hold little, and do not count as requests.
    pub tenant_waiters: u32,
    /// Of large request bodies that are being read or worked on. Large answers get as much again,
    /// and the bodies of calls that wait for a person get half as much.
    pub body_bytes: u32,
    /// One run or member gets a quarter of this.
    pub tenant_body_bytes: u32,
}

/// Admits requests, and bounds what each holds.
pub struct Load {
    tasks: Tasks,
    metrics: Arc<Metrics>,
    view_permits: Arc<Semaphore>,
    limits: LoadLimits,
    server: Arc<Share>,
    slow_permits_each: usize,
    tenants: Mutex<HashMap<Name, Arc<TenantLoad>>>,
}

#[derive(Debug)]
pub struct TenantLoad {
    share: Arc<Share>,
    /// The part of the tenant's answers that its runs may hold. The rest is enough to read cards with.
    answer_bytes_of_runs: Arc<ByteLimit>,
    /// Those with a request in flight.
    callers: Mutex<HashMap<CallerKey, Weak<Share>>>,
    pub slow_permits: Arc<Semaphore>,
    pub large_permits: Arc<Semaphore>,
    /// For diffs, backtests and the playground, so that they leave a compiler's turn to the other tenants.
    pub trial_permit: Arc<Semaphore>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum CallerKey {
    Run(RunId),
    Member(Name),
    Admin,
}

/// What the server, a tenant or a caller may have in flight.
#[derive(Debug)]
struct Share {
    requests: Arc<Semaphore>,
    waiters: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
    body_bytes_max: u32,
    waiting_bytes: Arc<ByteLimit>,
    answer_bytes: Arc<ByteLimit>,
}

/// One request's part of each share.
#[derive(Debug)]
pub(crate) struct Admission {
    /// The caller's, the tenant's and the server's. In that order, whoever queues for a wider
    /// share has a bounded claim on it.
    shares: [Arc<Share>; 3],
    held: Mutex<Held>,
}

#[derive(Debug)]
struct Held {
    _permits: [OwnedSemaphorePermit; 3],
    is_waiter: bool,
    body: BodyReservation,
    /// Takes the place of `body` once the call waits for a person.
    _waiting_body: Option<ByteCharge>,
    _kept_result: Option<ByteCharge>,
}

/// The room that a request's body takes. It is free again when the last clone is dropped.
#[derive(Clone, Debug, Default)]
pub struct BodyReservation(Option<Arc<Vec<OwnedSemaphorePermit>>>);

/// The caller's share, which a request's answer counts against. It holds no place among the requests.
#[derive(Clone, Debug)]
pub struct AnswerLimits(Arc<Share>);

/// The room that an answer takes until this is dropped.
#[derive(Debug)]
pub struct AnswerReservation {
    _charge: ByteCharge,
    /// A caller's share is forgotten once nothing refers to it.
    _limits: AnswerLimits,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self {
            connections: 16_384,
            header_seconds: 10,
            body_seconds: 30,
            // Longer than the minute after which most load balancers close their own end.
            idle_seconds: 75,
            requests: 2048,
            tenant_requests: 512,
            tenant_waiters: 4096,
            body_bytes: 512 << 20,
            tenant_body_bytes: 128 << 20,
        }
    }
}

impl LoadLimits {
    /// Lowers what would not fit in `connections`.
    fn fitted(mut self) -> Self {
        self.connections = self.connections.max(CONNECTIONS_MIN);
        let requests_max = self.connections / 8 * 3;
        if self.requests > requests_max {
            self.requests = requests_max;
            self.tenant_requests = self.tenant_requests.min(requests_max / 2);
        }
        self.tenant_waiters = self.tenant_waiters.min(self.waiters() / 2);
        self
    }

    /// An eighth of the connections is left for health checks, and for refusals.
    fn waiters(&self) -> u32 {
        self.connections - self.connections / 8 - self.requests
    }
}

impl Load {
    pub(crate) fn new(
        tasks: &Tasks,
        metrics: &Arc<Metrics>,
        limits: LoadLimits,
        slow_permits_each: usize,
    ) -> Self {
        let limits = limits.fitted();
        let bytes = limits.body_bytes;
        let server = Share::new(
            limits.requests,
            limits.waiters(),
            bytes,
            ByteLimit::new(bytes / 2, || server_is_full("bytes in waiting calls"), None),
            ByteLimit::new(bytes, || server_is_full("bytes in unread answers"), None),
        );
        Self {
            tasks: tasks.clone(),
            metrics: Arc::clone(metrics),
            view_permits: Arc::new(Semaphore::new(VIEWS_AT_ONCE)),
            limits,
            server,
            slow_permits_each,
            tenants: Mutex::default(),
        }
    }

    pub fn of(&self, tenant: &Name) -> Arc<TenantLoad> {
        let LoadLimits { tenant_requests, tenant_waiters, tenant_body_bytes, .. } = self.limits;
        Arc::clone(lock(&self.tenants).entry(tenant.clone()).or_insert_with(|| {
            let (bytes, server) = (tenant_body_bytes, &self.server);
            let waiting = || Error::TooMany("bytes in waiting calls");
            let unread = || Error::TooMany("bytes in unread answers");
            let share = Share::new(
                tenant_requests,
                tenant_waiters,
                bytes,
                ByteLimit::new(bytes / 2, waiting, Some(&server.waiting_bytes)),
                ByteLimit::new(bytes, unread, Some(&server.answer_bytes)),
            );
            Arc::new(TenantLoad {
                answer_bytes_of_runs: ByteLimit::new(
                    most(bytes),
                    unread,
                    Some(&share.answer_bytes),
                ),
                share,
                callers: Mutex::default(),
                large_permits: Arc::new(Semaphore::new(LARGE_CALLS_AT_ONCE / 2)),
                slow_permits: Arc::new(Semaphore::new(self.slow_permits_each)),
                trial_permit: semaphore(1),
            })
        }))
    }

    fn shares_of(&self, caller: &Caller) -> [Arc<Share>; 3] {
        let key = match (caller.own_run(), caller.member()) {
            (Some(run), _) => CallerKey::Run(run.clone()),
            (_, Some(member)) => CallerKey::Member(member.name.clone()),
            _ => CallerKey::Admin,
        };
        let tenant = self.of(&caller.tenant);
        let mut callers = lock(&tenant.callers);
        let own = callers.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let LoadLimits { tenant_requests, tenant_waiters, tenant_body_bytes, .. } = self.limits;
            let (bytes, wider) = (tenant_body_bytes / 4, &tenant.share);
            let wider_answers = match key {
                CallerKey::Run(_) => &tenant.answer_bytes_of_runs,
                _ => &wider.answer_bytes,
            };
            let waiting = || Error::TooMany("bytes in waiting calls from one caller");
            let unread = || Error::TooMany("bytes in unread answers to one caller");
            // One member may be a whole platform, so it gets most. The rest is enough to approve with.
            let own = Share::new(
                most(tenant_requests),
                most(tenant_waiters),
                bytes,
                ByteLimit::new(bytes / 2, waiting, Some(&wider.waiting_bytes)),
                ByteLimit::new(bytes, unread, Some(wider_answers)),
            );
            if callers.len() == callers.capacity() {
                callers.retain(|_, share| share.strong_count() > 0);
            }
            callers.insert(key, Arc::downgrade(&own));
            own
        });
        [own, Arc::clone(&tenant.share), Arc::clone(&self.server)]
    }

    /// The server's limit is checked first, so that a flood costs no reads of the store.
    pub(super) async fn admit_caller(
        &self,
        authenticate: impl Future<Output = Result<Caller>>,
    ) -> Result<Caller> {
        let in_all = take(&self.server.requests)
            .ok_or_else(|| self.refused(server_is_full("requests in flight")))?;
        let mut caller = authenticate.await?;

        let shares = self.shares_of(&caller);
        shares[0].answer_bytes.check().map_err(|error| self.refused(error))?;
        let in_tenant = take(&shares[1].requests)
            .ok_or_else(|| self.refused(Error::TooMany("requests in flight")))?;
        let own = take(&shares[0].requests)
            .ok_or_else(|| self.refused(Error::TooMany("requests in flight from one caller")))?;
        let permits = [own, in_tenant, in_all];
        let held = Held {
            _permits: permits,
            is_waiter: false,
            body: BodyReservation::default(),
            _waiting_body: None,
            _kept_result: None,
        };
        caller.admission = Some(Arc::new(Admission { shares, held: Mutex::new(held) }));
        Ok(caller)
    }

    /// Waits until there is room for a body of `bytes`, which the caller then holds.
    pub async fn reserve_body(&self, caller: &Caller, bytes: usize) -> Result<()> {
        let Some(admission) = &caller.admission else { return Ok(()) };
        let reserve = async {
            let mut permits = Vec::new();
            for share in &admission.shares {
                let (room, wanted) = (|| Arc::clone(&share.body_bytes), share.room_for(bytes));
                permits.extend(match room().try_acquire_many_owned(wanted) {
                    Ok(permit) => Some(permit),
                    // As a waiter, so that a queue of large bodies keeps out no small request.
                    Err(_) => {
                        start_waiting(caller)?;
                        room().acquire_many_owned(wanted).await.ok()
                    }
                });
            }
            // A large body often has a large answer, and those ahead of it may have left theirs unread.
            admission.shares[0].answer_bytes.check_all()?;
            Ok(permits)
        };
        let reserve = self.tasks.stopping().run_until_cancelled(reserve);
        let permits = match tokio::time::timeout(BODY_QUEUE_TIMEOUT, reserve).await {
            Ok(Some(reserved)) => reserved,
            Ok(None) => {
                Err(Error::unavailable(UnavailableKind::Stopping, "the server is stopping"))
            }
            Err(_) => Err(Error::TooMany("bytes in flight")),
        };
        let permits = permits.map_err(|error| self.refused(error))?;
        lock(&admission.held).body = BodyReservation(Some(Arc::new(permits)));
        Ok(())
    }

    /// Reserves room for an answer of `bytes`, or refuses at once.
    pub fn try_reserve_answer(
        &self,
        limits: &AnswerLimits,
        bytes: usize,
    ) -> Result<AnswerReservation> {
        let charge =
            limits.0.answer_bytes.try_charge(bytes).map_err(|error| self.refused(error))?;
        Ok(AnswerReservation { _charge: charge, _limits: limits.clone() })
    }

    /// Reserves room for a kept result before it is copied, since a small request can ask for one.
    pub fn reserve_kept_result(&self, caller: &Caller, bytes: usize) -> Result<()> {
        if let Some(admission) = caller.admission.as_ref().filter(|_| bytes > QUICK_ARGUMENT_BYTES)
        {
            let charge = admission.shares[0].answer_bytes.try_charge(bytes);
            lock(&admission.held)._kept_result = Some(charge.map_err(|error| self.refused(error))?);
        }
        Ok(())
    }

    /// Trades the request's place for a waiter's.
    pub fn start_waiting(&self, caller: &Caller) -> Result<()> {
        start_waiting(caller).map_err(|error| self.refused(error))
    }

    /// As [`Load::start_waiting`], for a wait that only a person ends. A body that is still held
    /// moves to a limit of its own, so that it keeps no other body from being read.
    pub(crate) fn start_long_wait(&self, caller: &Caller) -> Result<()> {
        self.start_waiting(caller)?;
        let Some(admission) = &caller.admission else { return Ok(()) };
        let mut held = lock(&admission.held);
        let permits = held.body.0.iter().flat_map(|permits| permits.iter());
        if let Some(bytes) = permits.map(OwnedSemaphorePermit::num_permits).max() {
            let charge = admission.shares[0].waiting_bytes.try_charge(bytes);
            held._waiting_body = Some(charge.map_err(|error| self.refused(error))?);
            held.body = BodyReservation::default();
        }
        Ok(())
    }

    /// The limits in force, which may be lower than those configured.
    pub fn load_limits(&self) -> &LoadLimits {
        &self.limits
    }

    fn refused(&self, error: Error) -> Error {
        self.metrics.refused_for_load.inc();
        error
    }

    /// Runs `work`, which lays something out for a person and runs no guest, on a thread of its own.
    pub async fn run_view<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.view_permits).acquire_owned().await;
        spawn_blocking(move || {
            let _permit = permit;
            work()
        })
        .await?
    }
}

impl Share {
    fn new(
        requests: u32,
        waiters: u32,
        body_bytes: u32,
        waiting_bytes: Arc<ByteLimit>,
        answer_bytes: Arc<ByteLimit>,
    ) -> Arc<Self> {
        let body_bytes = body_bytes.max(1);
        Arc::new(Self {
            requests: semaphore(requests),
            waiters: semaphore(waiters),
            body_bytes: semaphore(body_bytes),
            body_bytes_max: body_bytes,
            waiting_bytes,
            answer_bytes,
        })
    }

    /// A body that is larger than the share takes all of it.
    fn room_for(&self, bytes: usize) -> u32 {
        u32::try_from(bytes).unwrap_or(u32::MAX).min(self.body_bytes_max)
    }
}

impl AnswerLimits {
    /// For an answer that cannot be refused. While such answers exceed their caller's share, that
    /// caller's requests are refused instead.
    pub fn reserve(&self, bytes: usize) -> AnswerReservation {
        AnswerReservation { _charge: self.0.answer_bytes.charge(bytes), _limits: self.clone() }
    }
}

fn most(all: u32) -> u32 {
    all - all / 8
}

fn semaphore(count: u32) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count as usize))
}

fn take(permits: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    Arc::clone(permits).try_acquire_owned().ok()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn server_is_full(of: &str) -> Error {
    Error::Unavailable(format!("the server is at its limit of {of}").into())
}

fn start_waiting(caller: &Caller) -> Result<()> {
    let Some(admission) = &caller.admission else { return Ok(()) };
    let ([own, tenant, server], mut held) = (&admission.shares, lock(&admission.held));
    if !held.is_waiter {
        held._permits = [
            take(&tenant.waiters).ok_or(Error::TooMany("waiters"))?,
            take(&own.waiters).ok_or(Error::TooMany("waiters from one caller"))?,
            take(&server.waiters).ok_or_else(|| server_is_full("waiters"))?,
        ];
        held.is_waiter = true;
    }
    Ok(())
}

impl Caller {
    /// What this request's answer counts against, if the request was admitted.
    pub fn answer_limits(&self) -> Option<AnswerLimits> {
        self.admission.as_ref().map(|admission| AnswerLimits(Arc::clone(&admission.shares[0])))
    }

    /// Gives back what a body of unknown length turned out not to need.
    pub fn shrink_body_reservation(&self, bytes: usize) {
        let Some(admission) = &self.admission else { return };
        let mut held = lock(&admission.held);
        for permit in held.body.0.as_mut().and_then(Arc::get_mut).into_iter().flatten() {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }

    /// For a request that lets go of its body before it ends.
    pub fn take_body_reservation(&self) -> BodyReservation {
        let take = |admission: &Arc<Admission>| std::mem::take(&mut lock(&admission.held).body);
        self.admission.as_ref().map(take).unwrap_or_default()
    }
}
