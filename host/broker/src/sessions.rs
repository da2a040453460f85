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

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Past this many sessions, the one that has been idle longest is closed.
const SESSIONS_MAX: usize = 1024;

type SharedLink = Arc<tokio::sync::Mutex<Link>>;

type Links = HashMap<(RunId, Name), (SharedLink, Instant)>;

/// The open sessions, by run and connection.
pub struct Sessions {
    clock: Clock,
    objects: Arc<Objects>,
    connections: Arc<Connections>,
    broker_limits: BrokerLimits,
    links: Mutex<Links>,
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
            links: Mutex::default(),
        })
    }

    pub fn close_idle(&self) {
        self.links().retain(|_, (_, used)| used.elapsed() < IDLE_TIMEOUT);
    }

    pub fn close_all_of(&self, run: &RunId) {
        self.links().retain(|(own, _), _| own != run);
    }

    /// Closes one session. Calls in flight on it continue.
    pub(crate) fn close(&self, run: &RunId, connection: &Name) {
        self.links().remove(&(run.clone(), connection.clone()));
    }

    /// Returns a session whose server is known to have the run's tools. Any drift is recorded
    /// before this returns, so that the gate denies the call.
    pub(crate) async fn checked_session(
        &self,
        run: &LiveRun,
        binding: &Binding,
    ) -> Result<Arc<Session>, Fault> {
        let shared = self.link(&run.frozen.id, &binding.connection);
        let (asked_at, mut link) = (Instant::now(), shared.lock().await);
        if let Some((_, fault)) = link.failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(fault.clone());
        }
        let current = &mut link.session;
        let is_good = |session: &Arc<Session>| {
            !session.upstream.is_closed() && !session.credential.grant.is_due(self.clock.now_ms())
        };
        let age_max = Duration::from_secs(self.broker_limits.tools_age_seconds.into());
        *current = current.take().filter(is_good);
        if let Some(session) = &*current
            && session.upstream.is_known_unchanged(age_max).await
        {
            return Ok(Arc::clone(session));
        }
        let had_one = current.is_some();
        let mut checked = Box::pin(self.check(run, binding, current.take(), age_max)).await;
        // The server may have restarted, or the token been revoked.
        if checked.as_ref().is_err_and(|fault| had_one || fault.is_unauthorized) {
            checked = Box::pin(self.check(run, binding, None, age_max)).await;
        }
        match checked {
            Ok(session) => Ok(Arc::clone(current.insert(session))),
            Err(fault) => Err(link.failure.insert((Instant::now(), fault.unsent())).1.clone()),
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
            Ok(mut reply) => {
                credential.scrubber.value(&mut reply.result);
                Ok(reply)
            }
            Err(fault) => {
                self.close(&run.frozen.id, &credential.connection.name);
                Err(self.connections.handle_fault(&run.tenant, credential, fault).await)
            }
        })
    }

    fn link(&self, run: &RunId, connection: &Name) -> SharedLink {
        let (mut links, key) = (self.links(), (run.clone(), connection.clone()));
        if links.len() >= SESSIONS_MAX && !links.contains_key(&key) {
            let idlest =
                links.iter().min_by_key(|(_, (_, used))| *used).map(|(key, _)| key.clone());
            if let Some(idlest) = idlest {
                links.remove(&idlest);
            }
        }
        let (link, used) =
            links.entry(key).or_insert_with(|| (SharedLink::default(), Instant::now()));
        *used = Instant::now();
        Arc::clone(link)
    }

    fn links(&self) -> MutexGuard<'_, Links> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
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
                    .require_usable(tenant, name, connection.as_ref(), Some(binding))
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
                Err(self.connections.handle_fault(tenant, &session.credential, fault).await)
            }
        }
    }
}
