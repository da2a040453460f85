//! Views that are made for people: the inbox, a card laid out, and the overview.

mod arguments;
mod inbox;
mod overview;

use std::sync::Arc;

use lockgate_runtime::{
    Clock, Runtime, approvals::Approvals, calls::EvidenceStore, identity::Load, metrics::Tallies,
    runs::Runs,
};
use lockgate_store::Store;

/// Lays out cards and counts for the console.
pub struct Views {
    store: Arc<Store>,
    clock: Clock,
    approvals: Arc<Approvals>,
    evidence: Arc<EvidenceStore>,
    load: Arc<Load>,
    runs: Arc<Runs>,
    tallies: Arc<Tallies>,
}

impl Views {
    pub(crate) fn new(runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&runtime.core.store),
            clock: runtime.core.config.clock.clone(),
            approvals: Arc::clone(&runtime.approvals),
            evidence: Arc::clone(&runtime.core.evidence),
            load: Arc::clone(&runtime.core.load),
            runs: Arc::clone(&runtime.core.runs),
            tallies: Arc::clone(&runtime.tallies),
        })
    }
}
