//! Reading a run's ledger, by the page or as it grows.

use std::collections::VecDeque;

use lockgate_gate::RunId;
use lockgate_ledger::Entry;

use crate::{Caller, Lockgate, Result, access::Action, decide::POLL};

pub const EVENTS_IN_A_PAGE_MAX: u64 = 1000;
const EVENTS_READ_AHEAD: u64 = 200;

/// Every event after a given one, in order and once each, read from the rows.
pub struct EventFeed {
    gate: Lockgate,
    caller: Caller,
    run: RunId,
    read_up_to: u64,
    ready: VecDeque<Entry>,
}

impl Lockgate {
    /// Up to `limit` events whose `seq` is greater than `after`.
    pub async fn events(
        &self,
        caller: &Caller,
        run: &RunId,
        after: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        self.run_for(caller, Action::ReadRun, run).await?;
        Ok(self.0.store.events(run, after, limit.min(EVENTS_IN_A_PAGE_MAX)).await?)
    }

    pub async fn follow_events(
        &self,
        caller: &Caller,
        run: &RunId,
        after: u64,
    ) -> Result<EventFeed> {
        self.run_for(caller, Action::ReadRun, run).await?;
        caller.start_waiting()?;
        Ok(EventFeed {
            gate: self.clone(),
            caller: caller.clone(),
            run: run.clone(),
            read_up_to: after,
            ready: VecDeque::new(),
        })
    }
}

impl EventFeed {
    /// Waits for the next event. `None` means that the gate is stopping.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        let shared = &self.gate.0;
        while !shared.stopping.is_cancelled() {
            if let Some(entry) = self.ready.pop_front() {
                return Ok(Some(entry));
            }
            let changed = shared.store.next_change(&self.run);
            let entries =
                shared.store.events(&self.run, self.read_up_to, EVENTS_READ_AHEAD).await?;
            if !entries.is_empty() {
                // A stream tells nothing more once its token has ended.
                self.gate
                    .run_for(
                        &self.gate.reauthenticate(&self.caller).await?,
                        Action::ReadRun,
                        &self.run,
                    )
                    .await?;
            }
            self.ready = entries.into();
            match self.ready.back() {
                Some(last) => self.read_up_to = last.seq,
                None => tokio::select! {
                    () = changed => {}
                    () = shared.stopping.cancelled() => {}
                    () = tokio::time::sleep(POLL) => {}
                },
            }
        }
        Ok(None)
    }
}
