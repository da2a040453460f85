//! Each run's sessions with its servers. Runs share none, since a session can hold state.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use lockgate_api::{Connection, Error, Result};
use lockgate_gate::{Binding, Name, RunId};
use lockgate_mcp::{Delivery, Fault, Listing, Upstream};
use lockgate_runtime::{Clock, Core, objects::Objects, runs::LiveRun};
use serde_json::Value;

use crate::{
    connections::{Connections, Credential},
    limits::BrokerLimits,
};

const IDLE_MAX: Duration = Duration::from_secs(600);
/// Past this many, the one that has been idle longest is closed.
const SESSIONS_MAX: usize = 1024;

type Slot = Arc<tokio::sync::Mutex<Link>>;

type Slots = HashMap<(RunId, Name), (Slot, Instant)>;

/// The open sessions, by run and connection.
pub struct Sessions {
    clock: Clock,
    objects: Arc<Objects>,
    connections: Arc<Connections>,
    broker_limits: BrokerLimits,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Link {
    session: Option<Arc<Session>>,
    /// Calls that waited behind a failed attempt share it, and do not each make their own.
    failure: Option<(Instant, Fault)>,
}

pub(crate) struct Session {
    upstream: Upstream,
    credential: Credential,
    frozen: Listing,
}

impl Sessions {
    pub fn new(
        core: &Core,
        connections: &Arc<Connections>,
        broker_limits: BrokerLimits,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock: core.config.clock.clone(),
            objects: Arc::clone(&core.objects),
            connections: Arc::clone(connections),
            broker_limits,
            slots: Mutex::default(),
        })
    }

    pub fn close_idle(&self) {
        self.slots().retain(|_, (_, used)| used.elapsed() < IDLE_MAX);
    }

    pub fn close_all_of(&self, run: &RunId) {
        self.slots().retain(|(own, _), _| own != run);
    }

    /// Calls in flight go on.
    pub(crate) fn close(&self, run: &RunId, connection: &Name) {
        self.slots().remove(&(run.clone(), connection.clone()));
    }

    fn slot(&self, run: &RunId, connection: &Name) -> Slot {
        let (mut slots, key) = (self.slots(), (run.clone(), connection.clone()));
        if slots.len() >= SESSIONS_MAX && !slots.contains_key(&key) {
            let idlest =
                slots.iter().min_by_key(|(_, (_, used))| *used).map(|(key, _)| key.clone());
            idlest.and_then(|key| slots.remove(&key));
        }
        let (slot, used) = slots.entry(key).or_insert_with(|| (Slot::default(), Instant::now()));
        *used = Instant::now();
        Arc::clone(slot)
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A session whose server is known to have the run's tools. Any drift is on the record by the
    /// time that this returns, so that the gate denies the call.
    pub(crate) async fn checked_session(
        &self,
        run: &LiveRun,
        binding: &Binding,
    ) -> Result<Arc<Session>, Fault> {
        let slot = self.slot(&run.frozen.id, &binding.connection);
        let (asked_at, mut link) = (Instant::now(), slot.lock().await);
        if let Some((_, fault)) = link.failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(fault.clone());
        }
        let slot = &mut link.session;
        let is_good = |session: &Arc<Session>| {
            !session.upstream.is_closed() && !session.credential.grant.is_due(self.clock.now_ms())
        };
        let age_max = Duration::from_secs(self.broker_limits.tools_age_seconds.into());
        *slot = slot.take().filter(is_good);
        if let Some(session) = &*slot
            && session.upstream.is_known_unchanged(age_max).await
        {
            return Ok(Arc::clone(session));
        }
        let had_one = slot.is_some();
        let mut checked = Box::pin(self.check(run, binding, slot.take(), age_max)).await;
        // The server may have restarted, or the token been revoked.
        if checked.as_ref().is_err_and(|fault| had_one || fault.is_unauthorized) {
            checked = Box::pin(self.check(run, binding, None, age_max)).await;
        }
        match checked {
            Ok(session) => Ok(Arc::clone(slot.insert(session))),
            Err(fault) => Err(link.failure.insert((Instant::now(), fault.unsent())).1.clone()),
        }
    }

    async fn check(
        &self,
        run: &LiveRun,
        binding: &Binding,
        open: Option<Arc<Session>>,
        age_max: Duration,
    ) -> Result<Arc<Session>, Fault> {
        let (tenant, name) = (&run.tenant, &binding.connection);
        let session = match open {
            Some(session) => {
                let connection =
                    self.objects.object::<Connection>(tenant, name).await.map_err(Fault::new)?;
                self.connections
                    .usable(tenant, name, connection.as_ref(), Some(binding))
                    .await
                    .map_err(Fault::new)?;
                session
            }
            None => {
                let credential = self
                    .connections
                    .credential(tenant, name, Some(binding))
                    .await
                    .map_err(Fault::new)?;
                let digest = credential.connection.value.snapshot_digest;
                let digest = digest.ok_or_else(|| Fault::new(Error::NotFound("snapshot")))?;
                let frozen =
                    self.connections.stored_listing(tenant, digest).await.map_err(Fault::new)?;
                Arc::new(Session {
                    upstream: self.connections.connect(tenant, &credential).await?,
                    credential,
                    frozen,
                })
            }
        };
        let scrub = |tool: &mut Value| _ = session.credential.scrubber.value(tool);
        match session.upstream.drift_from(&session.frozen, age_max, scrub).await {
            Ok(None) => Ok(session),
            Ok(Some(change)) => {
                self.connections.record_drift(tenant, binding, change).await.map_err(Fault::new)?;
                Err(Fault::new("its tools have changed"))
            }
            Err(fault) => {
                Err(self.connections.note_fault(tenant, &session.credential, fault).await)
            }
        }
    }

    /// Sends one call, and scrubs what comes back.
    pub(crate) async fn send_call(
        &self,
        run: &LiveRun,
        session: &Session,
        tool: &str,
        arguments: &Value,
    ) -> Delivery {
        let timeout = Duration::from_secs(self.broker_limits.tool_seconds.into());
        let credential = &session.credential;
        Delivery(match session.upstream.call(tool, arguments, timeout).await.0 {
            Ok(mut result) => {
                credential.scrubber.value(&mut result);
                Ok(result)
            }
            Err(fault) => {
                self.close(&run.frozen.id, &credential.connection.name);
                Err(self.connections.note_fault(&run.tenant, credential, fault).await)
            }
        })
    }
}
