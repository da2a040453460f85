//! The marks of the indexes that a run's agent may search.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::Result;
use lockgate_gate::{Evaluation, Observed};

use super::{Assumed, Input, object_cache::ObjectCache};
use crate::{
    agents::{index_keys, observe_indexes},
    decide::case::Case,
    objects::ObjectValues,
    runs::LiveRun,
};

pub struct IndexesInput<'a> {
    objects: &'a Arc<ObjectCache>,
    run: &'a LiveRun,
    seen: ObjectValues,
}

impl<'a> IndexesInput<'a> {
    pub fn new(objects: &'a Arc<ObjectCache>, run: &'a LiveRun) -> Self {
        Self { objects, run, seen: ObjectValues::default() }
    }
}

#[async_trait]
impl Input for IndexesInput<'_> {
    async fn observe(&mut self, observed: &mut Observed) -> Result<()> {
        self.seen = self.objects.last_seen(&index_keys(&self.run.tenant, &self.run.frozen)).await?;
        observed.indexes = observe_indexes(&self.seen, &self.run.frozen);
        Ok(())
    }

    async fn assume(&mut self, _: &Case, _: &Evaluation) -> Result<Assumed> {
        Ok(self.objects.unchanged(std::mem::take(&mut self.seen)))
    }
}
