//! Holds a run's binding against its connection as it stands, before any secret is unsealed.

use lockgate_gate::{Binding, ConnectionState, ConnectionStatus, Name, Observed, Outcome};
use lockgate_store::{ObjectKey, RunTx};

use super::{Connection, credential::Credential};
use crate::{
    Caller, Error, Lockgate, Member, Named, Object, Result,
    access::Identity,
    runs::LiveRun,
    watched::{Seen, key},
};

/// What must be read to verify `binding`.
pub fn watched_keys(tenant: &Name, binding: Option<&Binding>) -> Vec<ObjectKey> {
    let Some(binding) = binding else { return Vec::new() };
    let owner = binding.owner.iter().map(|owner| key::<Member>(tenant, &owner.name));
    owner.chain([key::<Connection>(tenant, &binding.connection)]).collect()
}

pub fn observe(seen: &Seen, binding: Option<&Binding>, drift: Option<&str>) -> Observed {
    let mut observed = Observed::default();
    observed.drift = drift.map(Into::into);
    observed.connection = binding.and_then(|binding| {
        let owner = binding.owner.as_ref().and_then(|owner| seen.get(&owner.name));
        Some(state_of(&seen.get(&binding.connection)?, owner))
    });
    observed
}

/// A role that reaches every run does not reach a personal credential through one.
pub(super) fn may_use(caller: &Caller, run: &LiveRun, binding: &Binding) -> Result<()> {
    let Some(owner) = &binding.owner else { return Ok(()) };
    let is_creator = caller.member().map(|own| &own.member.id) == run.frozen.creator_id.as_ref();
    if matches!(caller.identity, Identity::Agent(_)) || is_creator || caller.is(&owner.id) {
        return Ok(());
    }
    Err(Error::Forbidden(format!(
        "`{}` is personal, and this token is not its owner's or this run's",
        binding.connection
    )))
}

/// For work that is no tool call. The transaction's needs must hold the binding's keys.
pub(super) fn require_live(tx: &mut RunTx<'_>, tenant: &Name, binding: &Binding) -> Result<()> {
    if tx.state().ended {
        return Err(Error::RunEnded);
    }
    let seen = Seen::within(tx, watched_keys(tenant, Some(binding)));
    binding.verify(observe(&seen, Some(binding), None).connection.as_ref()).map_err(refusal)
}

fn state_of(connection: &Connection, owner: Option<Member>) -> ConnectionState {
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

fn refusal(Outcome { source, reason, .. }: Outcome) -> Error {
    Error::Forbidden(format!("{} [{source}: {}]", reason.message, reason.code))
}

impl Lockgate {
    /// The connection as it stands, if it may be used, and for `binding` if there is one.
    pub(super) async fn usable(
        &self,
        tenant: &Name,
        name: &Name,
        connection: Option<&Connection>,
        binding: Option<&Binding>,
    ) -> Result<()> {
        let mut state = None;
        if let Some(connection) = connection {
            let owner = match &connection.owner {
                Some(owner) => self.object::<Member>(tenant, &owner.name).await?,
                None => None,
            };
            state = Some(state_of(connection, owner));
        }
        let why = match (binding, state) {
            (Some(binding), state) => return binding.verify(state.as_ref()).map_err(refusal),
            (None, None) => return Err(Error::NotFound("connection")),
            (None, Some(state)) => match state.status {
                ConnectionStatus::Active if state.owner_is_active => return Ok(()),
                ConnectionStatus::Active => "belongs to someone who is no longer a member",
                ConnectionStatus::NeedsAuthorization => "must be authorized first",
                _ => "is disabled",
            },
        };
        Err(Error::Conflict(format!("the connection `{name}` {why}")))
    }

    /// Verifies, and only then unseals. OAuth tokens are refreshed if they are due.
    pub(super) async fn credential(
        &self,
        tenant: &Name,
        name: &Name,
        binding: Option<&Binding>,
    ) -> Result<Credential> {
        let mut is_fresh = false;
        loop {
            let row = self.0.store.object(tenant, Connection::KIND, name.as_str()).await?;
            let connection = row.as_ref().map(|row| Connection::read(&row.value)).transpose()?;
            self.usable(tenant, name, connection.as_ref(), binding).await?;
            let (row, value) = row.zip(connection).ok_or(Error::NotFound("connection"))?;
            let secret = self.unseal_secret(tenant, name, &row)?;
            if is_fresh || !secret.grant.is_due(self.now_ms()) {
                return self.ready(Named { name: name.clone(), value }, secret);
            }
            self.renew_tokens(tenant, name, secret.grant).await?;
            is_fresh = true;
        }
    }
}
