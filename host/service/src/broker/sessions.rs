//! Each run's sessions with its servers. Runs share none, since a session can hold state.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use lockgate_gate::{Binding, Name, RunId};
use lockgate_mcp::{Delivery, Fault, Listing, Upstream};
use serde_json::Value;

use super::{Connection, credential::Credential};
use crate::{Error, Lockgate, runs::LiveRun};

const IDLE_MAX: Duration = Duration::from_secs(600);
/// Past this many, the one that has been idle longest is closed.
const SESSIONS_MAX: usize = 1024;

type Slot = Arc<tokio::sync::Mutex<Link>>;
type Slots = HashMap<(RunId, Name), (Slot, Instant)>;

#[derive(Default)]
pub(crate) struct Sessions(Mutex<Slots>);

#[derive(Default)]
struct Link {
    session: Option<Arc<Session>>,
    /// Calls that waited behind a failed attempt share it, and do not each make their own.
    failure: Option<(Instant, Fault)>,
}

pub(super) struct Session {
    upstream: Upstream,
    credential: Credential,
    frozen: Listing,
}

impl Sessions {
    pub fn close_idle(&self) {
        self.slots().retain(|_, (_, used)| used.elapsed() < IDLE_MAX);
    }

    pub fn close_all_of(&self, run: &RunId) {
        self.slots().retain(|(own, _), _| own != run);
    }

    /// Calls in flight go on.
    pub(super) fn close(&self, run: &RunId, connection: &Name) {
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
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lockgate {
    /// A session whose server is known to have the run's tools. Any drift is on the record by the
    /// time that this returns, so that the gate denies the call.
    pub(super) async fn checked_session(
        &self,
        run: &LiveRun,
        binding: &Binding,
    ) -> Result<Arc<Session>, Fault> {
        let slot = self.0.broker.sessions.slot(&run.frozen.id, &binding.connection);
        let (asked_at, mut link) = (Instant::now(), slot.lock().await);
        if let Some((_, fault)) = link.failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(fault.clone());
        }
        let slot = &mut link.session;
        let is_good = |session: &Arc<Session>| {
            !session.upstream.is_closed() && !session.credential.grant.is_due(self.now_ms())
        };
        let age_max = Duration::from_secs(self.0.config.broker.tools_age_seconds.into());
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

    /// For a call that is only decided. A server that cannot be reached changes no verdict.
    pub(crate) async fn look_for_drift(&self, run: &LiveRun, tool: &str) -> crate::Result<()> {
        let tools = self.tools_of(run).await?;
        let binding = tools.get(tool).and_then(|tool| run.frozen.binding_of(tool));
        if let Some(binding) = binding.filter(|_| !run.state().ended) {
            drop(self.checked_session(run, binding).await);
        }
        Ok(())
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
                    self.object::<Connection>(tenant, name).await.map_err(Fault::new)?;
                self.usable(tenant, name, connection.as_ref(), Some(binding))
                    .await
                    .map_err(Fault::new)?;
                session
            }
            None => {
                let credential =
                    self.credential(tenant, name, Some(binding)).await.map_err(Fault::new)?;
                let digest = credential.connection.value.snapshot_digest;
                let digest = digest.ok_or_else(|| Fault::new(Error::NotFound("snapshot")))?;
                let frozen = self.stored_listing(tenant, digest).await.map_err(Fault::new)?;
                Arc::new(Session {
                    upstream: self.connect(tenant, &credential).await?,
                    credential,
                    frozen,
                })
            }
        };
        let scrub = |tool: &mut Value| _ = session.credential.scrubber.value(tool);
        match session.upstream.drift_from(&session.frozen, age_max, scrub).await {
            Ok(None) => Ok(session),
            Ok(Some(change)) => {
                self.record_drift(tenant, binding, change).await.map_err(Fault::new)?;
                Err(Fault::new("its tools have changed"))
            }
            Err(fault) => Err(self.note_fault(tenant, &session.credential, fault).await),
        }
    }

    /// Sends one call, and scrubs what comes back.
    pub(super) async fn send_call(
        &self,
        run: &LiveRun,
        session: &Session,
        tool: &str,
        arguments: &Value,
    ) -> Delivery {
        let patience = Duration::from_secs(self.0.config.broker.tool_seconds.into());
        let credential = &session.credential;
        Delivery(match session.upstream.call(tool, arguments, patience).await.0 {
            Ok(mut result) => {
                credential.scrubber.value(&mut result);
                Ok(result)
            }
            Err(fault) => {
                self.0.broker.sessions.close(&run.frozen.id, &credential.connection.name);
                Err(self.note_fault(&run.tenant, credential, fault).await)
            }
        })
    }
}
