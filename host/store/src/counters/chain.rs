//! One counter's queued changes. Each is a link, which expects the row that the link before it leaves.
//!
//! A link that leaves any other row breaks the chain, and those behind it will most likely fail their
//! checks. No call reads the counter until they have all been applied, so one failure causes no more.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::{sync::Notify, time::timeout};

use super::priority::Priority;
use crate::{CounterKey, CounterRecord, RunTx};

/// Enough links to fill one commit while another syncs.
const LINKS_MAX: usize = 512;
/// One loss may only mean that the cached total was old. Two in a row mean a race.
const LOSSES_OF_A_RACE: u32 = 2;
/// How long calls go on asking for priority after the last sign of another replica.
const CONTENTION_LASTS: Duration = Duration::from_millis(500);
/// If the database hangs, a call goes on to the commit, which reports that.
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Chain {
    /// First come, first served.
    pub lock: Arc<tokio::sync::Mutex<()>>,
    state: Mutex<State>,
    /// Only the holder of `lock` waits for this.
    link_ended: Notify,
}

#[derive(Default)]
struct State {
    /// The row as the last transaction here left it.
    seen: CounterRecord,
    expected: CounterRecord,
    links: usize,
    /// How many links there may be, once a break has lowered that. It halves with each break and grows
    /// with each link that holds, so a chain that often breaks wastes few evaluations.
    limit: Option<usize>,
    is_broken: bool,
    /// How many breaks in a row came from a change that was not made here.
    losses: u32,
    contended_until: Option<Instant>,
    /// Whether this replica has priority on the counter, or waits for it.
    wants_priority: bool,
}

/// One change's part in a counter's chain. If it is dropped before it is settled, the chain breaks.
pub struct CounterLink {
    key: CounterKey,
    chain: Arc<Chain>,
    /// The row that the change should leave. Absent once it is settled.
    expected: Option<CounterRecord>,
    /// Kept until the change has committed, so that the next replica reads its total.
    _priority: Option<Arc<Priority>>,
}

impl Chain {
    pub fn expected(&self) -> CounterRecord {
        self.state().expected
    }

    pub fn has_room(&self) -> bool {
        let state = self.state();
        !state.is_broken && state.links < state.limit.unwrap_or(LINKS_MAX)
    }

    pub async fn wait_for_room(&self) {
        let wait = async {
            while !self.has_room() {
                self.link_ended.notified().await;
            }
        };
        let _ = timeout(ROOM_TIMEOUT, wait).await;
    }

    pub fn link(
        self: &Arc<Self>,
        key: CounterKey,
        priority: Option<Arc<Priority>>,
        change: impl FnOnce(CounterRecord) -> CounterRecord,
    ) -> CounterLink {
        let mut state = self.state();
        state.links += 1;
        state.expected = change(state.expected);
        let expected = Some(state.expected);
        CounterLink { key, chain: Arc::clone(self), expected, _priority: priority }
    }

    /// Notes a change that was made here, and was no link.
    pub fn changed_to(&self, row: CounterRecord) {
        let mut state = self.state();
        state.seen = row;
        state.break_off();
    }

    pub fn is_contended(&self) -> bool {
        self.state().contended_until.is_some_and(|until| Instant::now() < until)
    }

    pub fn set_wants_priority(&self, wants_priority: bool) {
        self.state().wants_priority = wants_priority;
    }

    /// Notes the row that was read when priority was granted. A queued link will see a later one.
    pub fn read_with_priority(&self, row: CounterRecord) {
        let mut state = self.state();
        if state.links == 0 && state.seen != row {
            (state.seen, state.expected) = (row, row);
            state.note_contention();
        }
    }

    fn end_link(&self, note: impl FnOnce(&mut State)) {
        let mut state = self.state();
        note(&mut state);
        state.links -= 1;
        if state.links == 0 {
            (state.expected, state.is_broken) = (state.seen, false);
        }
        drop(state);
        self.link_ended.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn break_off(&mut self) {
        if self.links > 0 && !self.is_broken {
            self.is_broken = true;
            self.limit = Some((self.links / 2).max(1));
        }
        self.expected = self.seen;
    }

    fn note_contention(&mut self) {
        self.contended_until = Some(Instant::now() + CONTENTION_LASTS);
    }
}

impl CounterLink {
    pub fn key(&self) -> CounterKey {
        self.key
    }

    /// Ends the link, at the end of its change. `has_lost` if the change found another total than it had read.
    pub fn settle(&mut self, tx: &RunTx<'_>, has_lost: bool) {
        let Some(expected) = self.expected.take() else { return };
        let (row, is_wanted) = (tx.counter(&self.key), tx.is_counter_wanted(&self.key));
        self.chain.end_link(|state| {
            state.seen = row;
            if is_wanted && !state.wants_priority {
                state.note_contention();
            }
            if state.is_broken {
                return;
            }
            state.losses = if has_lost { state.losses.saturating_add(1) } else { 0 };
            if state.losses >= LOSSES_OF_A_RACE {
                state.note_contention();
            }
            if row == expected {
                state.limit = state.limit.map(|limit| limit + 1).filter(|limit| *limit < LINKS_MAX);
            } else {
                state.break_off();
            }
        });
    }
}

impl Drop for CounterLink {
    fn drop(&mut self) {
        if self.expected.is_some() {
            self.chain.end_link(State::break_off);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_is_never_applied_stops_the_chain_until_it_is_empty() {
        let chain = Arc::<Chain>::default();
        let link = || chain.link(CounterKey([1; 32]), None, |row| row.plus(5, None, 0));
        let mut links: Vec<_> = (0..4).map(|_| link()).collect();
        assert_eq!((chain.expected().total, chain.has_room()), (20, true));

        links.remove(0);
        assert_eq!((chain.expected().total, chain.has_room()), (0, false));
        links.clear();
        links.push(link());
        assert_eq!((chain.expected().total, chain.has_room()), (5, true));
        links.push(link());
        assert!(!chain.has_room(), "it may be half as long as the one that broke");
    }
}
