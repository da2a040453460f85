//! Limits the work in flight for the server, for each tenant, and for each caller in a tenant.
//! A request over a limit is refused at once. A large body waits, unread, until there is room.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_gate::{Name, RunId};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    byte_limit::{ByteCharge, ByteLimit},
    caller::Caller,
    load_limits::LoadLimits,
};
use crate::{
    metrics::Metrics,
    tasks::{Tasks, spawn_blocking},
};

/// How long a body waits for room before it is refused.
const BODY_QUEUE_TIMEOUT: Duration = Duration::from_secs(60);
/// Arguments larger than this take too long to parse and copy on an async thread.
pub(crate) const QUICK_ARGUMENT_BYTES: usize = 64 << 10;
/// Once parsed, the largest arguments can take over 100 MB.
pub(crate) const LARGE_CALLS_AT_ONCE: usize = 4;
/// Views for people can be as large as calls. They have their own permits, so as to delay no call.
const VIEWS_AT_ONCE: usize = 2;

/// Admits requests, and bounds what each holds.
pub struct Load {
    tasks: Tasks,
    metrics: Arc<Metrics>,
    view_permits: Arc<Semaphore>,
    limits: LoadLimits,
    server: Arc<Share>,
    slow_permits_each: usize,
    tenants: RwLock<BTreeMap<Name, Arc<TenantLoad>>>,
}

/// One tenant's share of the server.
#[derive(Debug)]
pub struct TenantLoad {
    share: Arc<Share>,
    /// Runs get only a part of the tenant's answer bytes, so that people can still read cards.
    answer_bytes_of_runs: Arc<ByteLimit>,
    /// The shares of the callers that have a request in flight.
    callers: Mutex<HashMap<CallerKey, Weak<Share>>>,
    pub(crate) slow_permits: Arc<Semaphore>,
    pub(crate) large_permits: Arc<Semaphore>,
    /// A tenant runs one diff, backtest or playground call at a time, so that others can compile.
    pub trial_permit: Arc<Semaphore>,
}

/// The room that a request's body takes. It is free again when the last clone is dropped.
#[derive(Clone, Debug, Default)]
pub struct BodyReservation(Option<Arc<Vec<OwnedSemaphorePermit>>>);

/// The caller's share, which a request's answer counts against. It holds no request permit.
#[derive(Clone, Debug)]
pub struct AnswerLimits(Arc<Share>);

/// The room that an answer takes until this is dropped.
#[derive(Debug)]
pub struct AnswerReservation {
    _charge: ByteCharge,
    /// A caller's share is forgotten once nothing refers to it.
    _limits: AnswerLimits,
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
    /// How many more there may be of each [`Kind`]. Nobody waits for these, so they need no lock.
    free: [AtomicU32; 2],
    body_bytes: Arc<Semaphore>,
    body_bytes_max: u32,
    waiting_bytes: Arc<ByteLimit>,
    answer_bytes: Arc<ByteLimit>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Request,
    Waiter,
}

/// Counts one request or waiter against a share, until it is dropped.
#[derive(Debug)]
struct Permit(Arc<Share>, Kind);

/// One request's part of each share.
#[derive(Debug)]
pub(crate) struct Admission {
    /// The caller's, the tenant's and the server's. They are acquired in that order, which limits
    /// how much of a wider share one caller can queue for.
    shares: [Arc<Share>; 3],
    held: Mutex<Held>,
}

#[derive(Debug)]
struct Held {
    _permits: [Permit; 3],
    is_waiter: bool,
    body: BodyReservation,
    /// Replaces `body` once the call waits for a person.
    _waiting_body: Option<ByteCharge>,
    _kept_result: Option<ByteCharge>,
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
            tenants: RwLock::default(),
        }
    }

    pub fn of_tenant(&self, tenant: &Name) -> Arc<TenantLoad> {
        if let Some(known) = self.tenants.read().unwrap_or_else(PoisonError::into_inner).get(tenant)
        {
            return Arc::clone(known);
        }
        let LoadLimits { tenant_requests, tenant_waiters, tenant_body_bytes, .. } = self.limits;
        let mut tenants = self.tenants.write().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(tenants.entry(tenant.clone()).or_insert_with(|| {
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
                    seven_eighths(bytes),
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

    /// The server's limit is checked first, so that a flood costs no reads of the store.
    pub(super) async fn admit_caller(
        &self,
        authenticate: impl Future<Output = Result<Caller>>,
    ) -> Result<Caller> {
        let in_all = take(&self.server, Kind::Request)
            .ok_or_else(|| self.count_refusal(server_is_full("requests in flight")))?;
        let mut caller = authenticate.await?;

        let shares = self.shares_of(&caller);
        shares[0].answer_bytes.check().map_err(|error| self.count_refusal(error))?;
        let in_tenant = take(&shares[1], Kind::Request)
            .ok_or_else(|| self.count_refusal(Error::TooMany("requests in flight")))?;
        let own = take(&shares[0], Kind::Request).ok_or_else(|| {
            self.count_refusal(Error::TooMany("requests in flight from one caller"))
        })?;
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
                    // It queues as a waiter, so that large bodies do not block small requests.
                    Err(_) => {
                        admission.start_waiting()?;
                        room().acquire_many_owned(wanted).await.ok()
                    }
                });
            }
            // A large body often has a large answer, and earlier answers may still be unread.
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
        let permits = permits.map_err(|error| self.count_refusal(error))?;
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
            limits.0.answer_bytes.try_charge(bytes).map_err(|error| self.count_refusal(error))?;
        Ok(AnswerReservation { _charge: charge, _limits: limits.clone() })
    }

    /// Reserves room for a kept result before it is copied, since a small request can ask for one.
    pub fn reserve_kept_result(&self, caller: &Caller, bytes: usize) -> Result<()> {
        if let Some(admission) = caller.admission.as_ref().filter(|_| bytes > QUICK_ARGUMENT_BYTES)
        {
            let charge = admission.shares[0].answer_bytes.try_charge(bytes);
            lock(&admission.held)._kept_result =
                Some(charge.map_err(|error| self.count_refusal(error))?);
        }
        Ok(())
    }

    /// Counts the request as a waiter from now on, which frees its request permits.
    pub fn start_waiting(&self, caller: &Caller) -> Result<()> {
        let Some(admission) = &caller.admission else { return Ok(()) };
        admission.start_waiting().map_err(|error| self.count_refusal(error))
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
            held._waiting_body = Some(charge.map_err(|error| self.count_refusal(error))?);
            held.body = BodyReservation::default();
        }
        Ok(())
    }

    /// The limits in force, which may be lower than those configured.
    pub fn load_limits(&self) -> &LoadLimits {
        &self.limits
    }

    /// Runs `work` on a blocking thread. It must only build a view for a person, and run no guest.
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

    fn shares_of(&self, caller: &Caller) -> [Arc<Share>; 3] {
        let key = match (caller.own_run(), caller.member()) {
            (Some(run), _) => CallerKey::Run(run.clone()),
            (_, Some(member)) => CallerKey::Member(member.name.clone()),
            _ => CallerKey::Admin,
        };
        let tenant = self.of_tenant(&caller.tenant);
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
            // One member may be a whole platform, so it gets most. The rest lets others approve.
            let own = Share::new(
                seven_eighths(tenant_requests),
                seven_eighths(tenant_waiters),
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

    fn count_refusal(&self, error: Error) -> Error {
        self.metrics.refused_for_load.inc();
        error
    }
}

impl Caller {
    /// What this request's answer counts against, if the request was admitted.
    pub fn answer_limits(&self) -> Option<AnswerLimits> {
        self.admission.as_ref().map(|admission| AnswerLimits(Arc::clone(&admission.shares[0])))
    }

    /// Frees the room that a body of unknown length turned out not to need.
    pub fn shrink_body_reservation(&self, bytes: usize) {
        let Some(admission) = &self.admission else { return };
        let mut held = lock(&admission.held);
        for permit in held.body.0.as_mut().and_then(Arc::get_mut).into_iter().flatten() {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }

    /// Hands over the body's reservation, so that it can be freed before the request ends.
    pub fn take_body_reservation(&self) -> BodyReservation {
        let take = |admission: &Arc<Admission>| std::mem::take(&mut lock(&admission.held).body);
        self.admission.as_ref().map(take).unwrap_or_default()
    }
}

impl AnswerLimits {
    /// Reserves room for an answer that cannot be count_refusal. While such answers exceed their
    /// caller's share, that caller's new requests are refused instead.
    pub fn reserve(&self, bytes: usize) -> AnswerReservation {
        AnswerReservation { _charge: self.0.answer_bytes.charge(bytes), _limits: self.clone() }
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
            free: [requests, waiters].map(AtomicU32::new),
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

impl Admission {
    fn start_waiting(&self) -> Result<()> {
        let ([own, tenant, server], mut held) = (&self.shares, lock(&self.held));
        if !held.is_waiter {
            held._permits = [
                take(tenant, Kind::Waiter).ok_or(Error::TooMany("waiters"))?,
                take(own, Kind::Waiter).ok_or(Error::TooMany("waiters from one caller"))?,
                take(server, Kind::Waiter).ok_or_else(|| server_is_full("waiters"))?,
            ];
            held.is_waiter = true;
        }
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.free[self.1 as usize].fetch_add(1, Relaxed);
    }
}

fn seven_eighths(all: u32) -> u32 {
    all - all / 8
}

fn semaphore(count: u32) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count as usize))
}

fn take(share: &Arc<Share>, kind: Kind) -> Option<Permit> {
    share.free[kind as usize].fetch_update(Relaxed, Relaxed, |free| free.checked_sub(1)).ok()?;
    Some(Permit(Arc::clone(share), kind))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn server_is_full(of: &str) -> Error {
    Error::unavailable(UnavailableKind::Busy, format!("the server is at its limit of {of}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::Identity;

    #[tokio::test]
    async fn no_caller_fills_its_tenant_and_no_tenant_fills_the_server() {
        let limits = LoadLimits { requests: 9, tenant_requests: 8, ..LoadLimits::default() };
        let load = Load::new(&Tasks::default(), &Arc::new(Metrics::new()), limits, 1);
        let admit = |tenant, run| {
            let agent = Identity::Agent(RunId::from_bytes([run; 16]));
            load.admit_caller(std::future::ready(Ok(Caller::new(Name::constant(tenant), agent))))
        };
        let mut held = Vec::new();
        for _ in 0..7 {
            held.push(admit("a", 1).await.unwrap());
        }
        assert!(matches!(admit("a", 1).await, Err(Error::TooMany(_))));
        held.push(admit("a", 2).await.unwrap());
        assert!(matches!(admit("a", 3).await, Err(Error::TooMany(_))));
        held.push(admit("b", 4).await.unwrap());
        assert!(matches!(admit("c", 5).await, Err(Error::Unavailable(_))));
        load.start_waiting(&held[0]).unwrap();
        assert!(admit("a", 1).await.is_ok());
        assert_eq!(load.metrics.refused_for_load.get(), 3);
    }
}
