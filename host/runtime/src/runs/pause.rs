//! A thread pauses while the budget has no room for its next judgment.

use lockgate_gate::{FrozenRun, Name, Pause, Reason, RunState};
use lockgate_ledger::Redacted;
use lockgate_store::RunTx;

/// Why the budget still has no room for it.
pub fn obstacle(pause: &Pause, run: &FrozenRun, state: &RunState, now_ms: u64) -> Option<Reason> {
    state.budget.fits(state.used, pause.wanted, now_ms.saturating_sub(run.created_at_ms)).err()
}

/// The change must need `threads`, as for [`lift`].
pub fn begin(tx: &mut RunTx<'_>, thread: &Name, pause: Pause, why: &Reason, now_ms: u64) {
    let earlier = tx.threads().by_name.get(thread).and_then(|thread| thread.pause.as_ref());
    if earlier.is_none() {
        tx.append(now_ms, Redacted::thread_paused(thread, &pause.call, &why.code));
    }
    tx.threads_mut().entry(thread).pause = Some(pause);
}

/// Resumes each thread that now has room.
pub fn lift(tx: &mut RunTx<'_>, run: &FrozenRun, now_ms: u64) {
    let state = *tx.state();
    let has_room = |pause: &Pause| !state.ended && obstacle(pause, run, &state, now_ms).is_none();
    let threads = tx.threads().by_name.iter();
    let lifted: Vec<_> = threads
        .filter(|(_, thread)| thread.pause.as_ref().is_some_and(has_room))
        .map(|(name, _)| name.clone())
        .collect();
    for name in lifted {
        tx.threads_mut().entry(&name).pause = None;
        tx.append(now_ms, Redacted::thread_resumed(&name));
    }
}
