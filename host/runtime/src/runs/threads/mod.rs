//! What a run's client asked for, the turns that answer that, and interrupts.

mod intent;
mod interrupt;
mod message;
mod turns;

use std::sync::Arc;

use lockgate_store::Store;

use super::live::Runs;
use crate::secrets::Keys;

pub use message::{Body, Message};

/// Records intent, turns, messages between threads, and interrupts.
pub struct Messages {
    store: Arc<Store>,
    keys: Arc<Keys>,
    runs: Arc<Runs>,
}

impl Messages {
    pub(crate) fn new(store: &Arc<Store>, keys: &Arc<Keys>, runs: &Arc<Runs>) -> Arc<Self> {
        Arc::new(Self { store: Arc::clone(store), keys: Arc::clone(keys), runs: Arc::clone(runs) })
    }
}
