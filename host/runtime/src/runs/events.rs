//! Reading a run's ledger, by the page or as it grows.

use std::{collections::VecDeque, sync::Arc};

use lockgate_api::Result;
use lockgate_gate::RunId;
use lockgate_ledger::Entry;
use lockgate_store::Store;

use super::Runs;
use crate::{
    identity::{Action, Authenticator, Caller, Load},
    tasks::Tasks,
};

/// The most events that one read returns. A larger limit is lowered to this.
pub const EVENTS_IN_A_PAGE_MAX: u64 = 1000;
const EVENTS_READ_AHEAD: u64 = 200;

/// Reads runs' ledgers.
pub struct Events {
    store: Arc<Store>,
    tasks: Tasks,
    authenticator: Arc<Authenticator>,
    load: Arc<Load>,
    runs: Arc<Runs>,
}

/// Every event after a given one, in order and once each, read from the rows.
pub struct EventFeed {
    events: Arc<Events>,
    caller: Caller,
    run: RunId,
    read_up_to: u64,
    ready: VecDeque<Entry>,
    /// The `seq` of `run.ended`, where a feed that uses the run's own token stops.
    last: Option<u64>,
}

impl Events {
    pub(crate) fn new(
        store: &Arc<Store>,
        tasks: &Tasks,
        authenticator: &Arc<Authenticator>,
        load: &Arc<Load>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            tasks: tasks.clone(),
            authenticator: Arc::clone(authenticator),
            load: Arc::clone(load),
            runs: Arc::clone(runs),
        })
    }

    /// Up to `limit` events whose `seq` is greater than `after`.
    pub async fn events(
        &self,
        caller: &Caller,
        run: &RunId,
        after: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        self.runs.run_to_read(caller, run).await?;
        Ok(self.store.events(run, after, limit.min(EVENTS_IN_A_PAGE_MAX)).await?)
    }

    pub async fn follow_events(
        self: &Arc<Self>,
        caller: &Caller,
        run: &RunId,
        after: u64,
    ) -> Result<EventFeed> {
        self.runs.run_to_read(caller, run).await?;
        self.load.start_waiting(caller)?;
        Ok(EventFeed {
            events: Arc::clone(self),
            caller: caller.clone(),
            run: run.clone(),
            read_up_to: after,
            ready: VecDeque::new(),
            last: None,
        })
    }
}

impl EventFeed {
    /// Waits for the next event. `None` if the gate is stopping, or the feed uses a run's own token and
    /// has delivered `run.ended`.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        while !self.events.tasks.stopping().is_cancelled() {
            if let Some(entry) = self.ready.pop_front() {
                return Ok(Some(entry));
            }
            if self.last.is_some_and(|last| self.read_up_to >= last) {
                break;
            }
            let changed = self.events.store.next_change(&self.run);
            let mut entries =
                self.events.store.events(&self.run, self.read_up_to, EVENTS_READ_AHEAD).await?;
            if !entries.is_empty() {
                // The token may have expired or been revoked since the feed began.
                let caller = self.events.authenticator.reauthenticate(&self.caller).await?;
                let run = self.events.runs.run_for(&caller, Action::ReadRun, &self.run).await?;
                if caller.own_run().is_some() && self.events.runs.refresh(&run).await?.state.ended {
                    let last = *self.last.insert(self.events.runs.end_seq(&run).await?);
                    entries.retain(|entry| entry.seq <= last);
                }
            }
            self.ready = entries.into();
            match self.ready.back() {
                Some(last) => self.read_up_to = last.seq,
                None => tokio::select! {
                    () = changed => {}
                    () = self.events.tasks.stopping().cancelled() => {}
                },
            }
        }
        Ok(None)
    }
}
