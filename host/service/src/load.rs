//! Bounds the work in flight, in all and for each tenant. Past a bound the answer is a refusal,
//! at once: nothing queues.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Caller, Error, Lockgate, Result, lanes::LARGE_CALLS_AT_ONCE};

/// For each server. A tenant's share is a part of the whole, so that it cannot starve the rest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoadLimits {
    pub requests: u32,
    pub tenant_requests: u32,
    /// Calls that wait for a card, and event streams. They hold little, and do not count as requests.
    pub tenant_waiters: u32,
}

pub(crate) struct Load {
    limits: LoadLimits,
    requests: Arc<Semaphore>,
    slow_turns_each: usize,
    tenants: Mutex<HashMap<Name, Arc<TenantLoad>>>,
}

#[derive(Debug)]
pub(crate) struct TenantLoad {
    requests: Arc<Semaphore>,
    waiters: Arc<Semaphore>,
    pub slow_turns: Arc<Semaphore>,
    pub large_turns: Arc<Semaphore>,
    /// For diffs, backtests and the playground, so that they leave a compiler's turn to the other tenants.
    pub trial_turn: Arc<Semaphore>,
}

#[derive(Debug)]
pub(crate) struct Ticket {
    tenant: Arc<TenantLoad>,
    places: Mutex<Vec<OwnedSemaphorePermit>>,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self { requests: 2048, tenant_requests: 512, tenant_waiters: 4096 }
    }
}

impl Load {
    pub fn new(limits: LoadLimits, slow_turns_each: usize) -> Self {
        Self {
            limits,
            requests: places(limits.requests),
            slow_turns_each,
            tenants: Mutex::default(),
        }
    }

    pub fn of(&self, tenant: &Name) -> Arc<TenantLoad> {
        let mut tenants = self.tenants.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(tenants.entry(tenant.clone()).or_insert_with(|| {
            Arc::new(TenantLoad {
                requests: places(self.limits.tenant_requests),
                waiters: places(self.limits.tenant_waiters),
                large_turns: Arc::new(Semaphore::new(LARGE_CALLS_AT_ONCE / 2)),
                slow_turns: Arc::new(Semaphore::new(self.slow_turns_each)),
                trial_turn: places(1),
            })
        }))
    }
}

fn places(count: u32) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count as usize))
}

impl Lockgate {
    /// Authenticates one request, and holds a place for it until the caller is dropped.
    pub async fn admit(&self, token: &str, tenant: Option<Name>) -> Result<Caller> {
        self.admit_as(self.authenticate(token), tenant).await
    }

    pub(crate) async fn admit_as(
        &self,
        authenticate: impl Future<Output = Result<Caller>>,
        tenant: Option<Name>,
    ) -> Result<Caller> {
        let load = &self.0.load;
        let refused = |error| (self.0.metrics.refused_for_load.inc(), error).1;
        let in_all = Arc::clone(&load.requests).try_acquire_owned();
        let in_all = in_all.map_err(|_| {
            refused(Error::Unavailable("the server is at its limit of requests in flight".into()))
        })?;
        let mut caller = authenticate.await?;
        if let Some(tenant) = tenant {
            caller = Box::pin(self.in_tenant(caller, tenant)).await?;
        }
        let tenant = load.of(&caller.tenant);
        let own = Arc::clone(&tenant.requests)
            .try_acquire_owned()
            .map_err(|_| refused(Error::TooMany("requests in flight")))?;
        caller.ticket = Some(Arc::new(Ticket { tenant, places: Mutex::new(vec![in_all, own]) }));
        Ok(caller)
    }
}

impl Caller {
    /// Trades this request's place for a waiter's.
    pub(crate) fn start_waiting(&self) -> Result<()> {
        if let Some(ticket) = &self.ticket {
            let place = Arc::clone(&ticket.tenant.waiters)
                .try_acquire_owned()
                .map_err(|_| Error::TooMany("waiters"))?;
            *ticket.places.lock().unwrap_or_else(PoisonError::into_inner) = vec![place];
        }
        Ok(())
    }
}
