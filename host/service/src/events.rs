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
    /// Where the feed stops, once the run whose token it has has ended.
    last: Option<u64>,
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
        self.run_to_read(caller, run).await?;
        Ok(self.0.store.events(run, after, limit.min(EVENTS_IN_A_PAGE_MAX)).await?)
    }

    pub async fn follow_events(
        &self,
        caller: &Caller,
        run: &RunId,
        after: u64,
    ) -> Result<EventFeed> {
        self.run_to_read(caller, run).await?;
        self.start_waiting(caller)?;
        Ok(EventFeed {
            gate: self.clone(),
            caller: caller.clone(),
            run: run.clone(),
            read_up_to: after,
            ready: VecDeque::new(),
            last: None,
        })
    }
}

impl EventFeed {
    /// Waits for the next event. `None` means that the gate is stopping, or that a run's own token
    /// has been given its run's end.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        let shared = &self.gate.0;
        while !shared.stopping.is_cancelled() {
            if let Some(entry) = self.ready.pop_front() {
                return Ok(Some(entry));
            }
            if self.last.is_some_and(|last| self.read_up_to >= last) {
                break;
            }
            let changed = shared.store.next_change(&self.run);
            let mut entries =
                shared.store.events(&self.run, self.read_up_to, EVENTS_READ_AHEAD).await?;
            if !entries.is_empty() {
                // A stream tells nothing more once its token has ended.
                let caller = self.gate.reauthenticate(&self.caller).await?;
                let run = self.gate.run_for(&caller, Action::ReadRun, &self.run).await?;
                if caller.own_run().is_some() && self.gate.refresh(&run).await?.state.ended {
                    let last = *self.last.insert(self.gate.end_seq(&run).await?);
                    entries.retain(|entry| entry.seq <= last);
                }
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
