//! Holds a run's binding against its connection as it stands, before any secret is unsealed.

use std::sync::Arc;

use lockgate_api::{Connection, Error, Member, Named, Result};
use lockgate_gate::{Binding, ConnectionStatus, Name, Outcome};
use lockgate_runtime::{
    decide::{connection_keys, observe_connection, state_of},
    identity::{Action, Caller},
    objects::{Object, ObjectValues},
    runs::LiveRun,
};
use lockgate_store::RunTx;

use super::{Connections, credential::Credential};

impl Connections {
    pub(crate) async fn connection_named(&self, tenant: &Name, name: &Name) -> Result<Connection> {
        let connection = self.objects.object::<Connection>(tenant, name).await?;
        connection.ok_or_else(|| Error::invalid("connections", format!("there is no `{name}`")))
    }

    /// A personal connection is only for runs that its owner invokes.
    pub(crate) async fn bindable(
        &self,
        caller: &Caller,
        invoker: Option<&Name>,
        name: &Name,
    ) -> Result<Connection> {
        let connection = self.connection_named(&caller.tenant, name).await?;
        if let Some(owner) = &connection.owner {
            let is = |id: &Name| caller.member().is_some_and(|own| own.member.id == *id);
            let speaks_for_owner = caller.may(Action::RunServer).is_ok()
                || connection.delegates.iter().any(|each| is(&each.id));
            let is_invoked_by_owner = match invoker {
                Some(invoker) => *invoker == owner.name && (is(&owner.id) || speaks_for_owner),
                None => is(&owner.id),
            };
            if !is_invoked_by_owner {
                return Err(Error::Forbidden(format!(
                    "`{name}` is a personal connection: its owner must create the run, or be the \
                     `invoker` of one that a delegate creates"
                )));
            }
        }
        self.usable(&caller.tenant, name, Some(&connection), None).await?;
        Ok(connection)
    }

    /// The connection as it stands, if it may be used, and for `binding` if there is one.
    pub(crate) async fn usable(
        &self,
        tenant: &Name,
        name: &Name,
        connection: Option<&Connection>,
        binding: Option<&Binding>,
    ) -> Result<()> {
        let mut state = None;
        if let Some(connection) = connection {
            let owner = match &connection.owner {
                Some(owner) => self.objects.object::<Member>(tenant, &owner.name).await?,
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
        Err(Error::Conflict(format!("the connection `{name}` {why}").into()))
    }

    /// Verifies, and only then unseals. OAuth tokens are refreshed if they are due.
    pub(crate) async fn credential(
        self: &Arc<Self>,
        tenant: &Name,
        name: &Name,
        binding: Option<&Binding>,
    ) -> Result<Credential> {
        let mut is_fresh = false;
        loop {
            let row = self.store.object(tenant, Connection::KIND, name.as_str()).await?;
            let connection = row.as_ref().map(|row| Connection::read(&row.value)).transpose()?;
            self.usable(tenant, name, connection.as_ref(), binding).await?;
            let (row, value) = row.zip(connection).ok_or(Error::NotFound("connection"))?;
            let secret = self.unseal_secret(tenant, name, &row)?;
            if is_fresh || !secret.grant.is_due(self.clock.now_ms()) {
                return self.ready(Named::new(name.clone(), value), secret);
            }
            self.renew_tokens(tenant, name, secret.grant).await?;
            is_fresh = true;
        }
    }
}

/// A role that reaches every run does not reach a personal credential through one.
pub(crate) fn may_use(caller: &Caller, run: &LiveRun, binding: &Binding) -> Result<()> {
    let Some(owner) = &binding.owner else { return Ok(()) };
    let is_creator = caller.member().map(|own| &own.member.id) == run.frozen.creator_id.as_ref();
    if caller.own_run().is_some() || is_creator || caller.is(&owner.id) {
        return Ok(());
    }
    Err(Error::Forbidden(format!(
        "`{}` is personal, and this token is not its owner's or this run's",
        binding.connection
    )))
}

/// For work that is no tool call. The transaction's needs must hold the binding's keys.
pub(crate) fn require_live(tx: &mut RunTx<'_>, tenant: &Name, binding: &Binding) -> Result<()> {
    if tx.state().ended {
        return Err(Error::RunEnded);
    }
    let seen = ObjectValues::within(tx, connection_keys(tenant, Some(binding)));
    binding.verify(observe_connection(&seen, binding).as_ref()).map_err(refusal)
}

fn refusal(Outcome { source, reason, .. }: Outcome) -> Error {
    Error::Forbidden(format!("{} [{source}: {}]", reason.message, reason.code))
}
