//! Agents, their roles and their loops: how they are defined, reviewed and published.

mod for_run;
mod indexes;
mod publish;
mod replace;
mod resolve;
mod review;
mod trust;

use std::sync::Arc;

use lockgate_gate::Limits;
use lockgate_store::Store;

use crate::objects::Objects;

pub(crate) use indexes::{index_keys, observe_indexes};
pub use review::lint;

/// A tenant's roles, agents, loops and indexes.
pub struct Agents {
    store: Arc<Store>,
    objects: Arc<Objects>,
    limits: Limits,
}

impl Agents {
    pub(crate) fn new(store: &Arc<Store>, objects: &Arc<Objects>, limits: Limits) -> Arc<Self> {
        Arc::new(Self { store: Arc::clone(store), objects: Arc::clone(objects), limits })
    }
}
