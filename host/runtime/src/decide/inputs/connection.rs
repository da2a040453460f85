//! The connection behind a call's tool, and its owner.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::{Connection, Member, Result};
use lockgate_gate::{Binding, ConnectionState, Evaluation, Name, Observed};
use lockgate_store::ObjectKey;

use super::{Assumed, Input, object_cache::ObjectCache};
use crate::{
    decide::case::Case,
    objects::{ObjectValues, object_key},
    runs::LiveRun,
};

pub struct ConnectionInput<'a> {
    objects: &'a Arc<ObjectCache>,
    tenant: &'a Name,
    binding: Binding,
    seen: ObjectValues,
}

/// What must be read to verify `binding`.
pub fn connection_keys(tenant: &Name, binding: Option<&Binding>) -> Vec<ObjectKey> {
    let Some(binding) = binding else { return Vec::new() };
    let owner = binding.owner.iter().map(|owner| object_key::<Member>(tenant, &owner.name));
    owner.chain([object_key::<Connection>(tenant, &binding.connection)]).collect()
}

pub fn state_of(connection: &Connection, owner: Option<Member>) -> ConnectionState {
    let owner_id = owner.map(|member| member.id);
    ConnectionState {
        id: connection.id.clone(),
        status: connection.status,
        generation: connection.generation,
        owner_is_active: connection.owner.as_ref().map(|owner| &owner.id) == owner_id.as_ref(),
        snapshot: connection.snapshot,
        drifted: connection.drifted,
        change: connection.change.clone(),
    }
}

impl<'a> ConnectionInput<'a> {
    pub fn new(objects: &'a Arc<ObjectCache>, run: &'a LiveRun, binding: &Binding) -> Self {
        Self {
            objects,
            tenant: &run.tenant,
            binding: binding.clone(),
            seen: ObjectValues::default(),
        }
    }
}

#[async_trait]
impl Input for ConnectionInput<'_> {
    async fn observe(&mut self, observed: &mut Observed) -> Result<()> {
        self.seen =
            self.objects.last_seen(&connection_keys(self.tenant, Some(&self.binding))).await?;
        observed.connection = observe_connection(&self.seen, &self.binding);
        Ok(())
    }

    async fn assume(&mut self, _: &Case, _: &Evaluation) -> Result<Assumed> {
        Ok(self.objects.unchanged(std::mem::take(&mut self.seen)))
    }
}

/// `None` if the connection no longer exists. `seen` must have the binding's [`connection_keys`].
pub fn observe_connection(seen: &ObjectValues, binding: &Binding) -> Option<ConnectionState> {
    let owner = binding.owner.as_ref().and_then(|owner| seen.get(&owner.name));
    Some(state_of(&seen.get(&binding.connection)?, owner))
}
