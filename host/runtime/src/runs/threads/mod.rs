//! A run's conversation: its client's intent, its turns, messages between threads, and interrupts.

mod intent;
mod interrupt;
mod message;
mod turns;

use std::sync::Arc;

use lockgate_store::Store;

use super::{Histories, Runs};
use crate::secrets::Keys;

pub use message::{Body, Message};

/// Records intent, turns, messages between threads, and interrupts.
pub struct Messages {
    store: Arc<Store>,
    keys: Arc<Keys>,
    histories: Arc<Histories>,
    runs: Arc<Runs>,
}

impl Messages {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        histories: &Arc<Histories>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            histories: Arc::clone(histories),
            runs: Arc::clone(runs),
        })
    }
}
