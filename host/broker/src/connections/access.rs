//! Who may see, manage and use a connection.

use lockgate_api::{Connection, Error, Result};
use lockgate_gate::Binding;
use lockgate_runtime::{
    identity::{Action, Caller},
    runs::LiveRun,
};

/// Fails unless the caller may use the binding's credential. A role that may call in every run does
/// not thereby get to use a personal one.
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

/// A caller who may not see the connection is told that it does not exist.
pub(super) fn may_manage(caller: &Caller, connection: &Connection) -> Result<()> {
    match caller.may(Action::Administer) {
        Err(_) if is_owned_by(connection, caller) => Ok(()),
        Err(_) if !is_visible_to(connection, caller) => Err(Error::NotFound("connection")),
        may => may.map(drop),
    }
}

pub(super) fn is_owned_by(connection: &Connection, caller: &Caller) -> bool {
    connection.owner.as_ref().is_some_and(|owner| caller.is(&owner.id))
}

pub(super) fn is_visible_to(connection: &Connection, caller: &Caller) -> bool {
    let is_offered =
        connection.owner.is_none() || connection.delegates.iter().any(|each| caller.is(&each.id));
    caller.may(Action::Audit).is_ok() || is_owned_by(connection, caller) || is_offered
}
