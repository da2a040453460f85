//! An authenticated caller, and the checks of what they may do.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use lockgate_api::{Error, Me, Member, Result, Role};
use lockgate_gate::{Digest, FrozenRun, Name, RunId};

use super::{
    action::{Action, Upload},
    load::Admission,
};
use crate::objects::{Edit, Objects};

const DEFAULT_TENANT: &str = "default";
pub(crate) const ADMIN: &str = "admin";
/// Only a signed callback can answer a card that is reserved for this id. No member has it.
pub(crate) const EXTERNAL: &str = "external";
/// The name that the audit log gives to the server, for changes that it makes by itself.
pub const ITSELF: &str = "lockgate";
/// The name that the audit log gives to a bundle watcher. No member can have it.
pub(crate) const WATCHER: &str = "watcher";

/// Proof of who is asking, and in which tenant.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: Name,
    pub(crate) identity: Identity,
    /// The request's share of the load limits. Absent if it did not pass through them.
    pub(super) admission: Option<Arc<Admission>>,
    /// The console session that made the request.
    pub(super) session: Option<Arc<dyn OpenSession>>,
}

/// A member, through one of their tokens or through OpenID Connect.
#[derive(Debug)]
pub struct SignedIn {
    pub name: Name,
    pub member: Member,
    pub profile: Option<Name>,
    /// The token's id and digest. Absent after a sign-in through OpenID Connect.
    pub token: Option<(Name, Digest)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// Holds every role, and is in every group, in every tenant.
    Admin(Name),
    Member(Arc<SignedIn>),
    /// An agent, with the token of this one run.
    Agent(RunId),
}

/// A console session. It can end while one of its requests is still streaming.
#[async_trait]
pub trait OpenSession: std::fmt::Debug + Send + Sync {
    /// Whom the session stands for now.
    async fn caller(&self) -> Result<Caller>;
}

impl Caller {
    pub(crate) fn new(tenant: Name, identity: Identity) -> Self {
        Self { tenant, identity, admission: None, session: None }
    }

    /// For a program that embeds the gate, and so holds its database and keys anyway.
    pub fn admin() -> Self {
        Self::new(Name::constant(DEFAULT_TENANT), Identity::Admin(Name::constant(ADMIN)))
    }

    /// A member who has proved who they are by some other means than a token.
    pub fn of_member(tenant: Name, name: Name, member: Member) -> Self {
        Self::new(
            tenant,
            Identity::Member(Arc::new(SignedIn { name, member, profile: None, token: None })),
        )
    }

    /// The same caller, for as long as `session` stays open.
    pub fn during(self, session: Arc<dyn OpenSession>) -> Self {
        Self { session: Some(session), ..self }
    }

    /// The run whose own token this is.
    pub fn own_run(&self) -> Option<&RunId> {
        match &self.identity {
            Identity::Agent(run) => Some(run),
            _ => None,
        }
    }

    /// Lets the server refuse a large body before reading it.
    pub fn may_upload(&self, upload: Upload) -> Result<()> {
        let action = match upload {
            Upload::Run => Action::CreateRun,
            Upload::Profile | Upload::Capability => Action::Administer,
            Upload::Connection => Action::OwnConnections,
            Upload::Bundle | Upload::Definitions => Action::Publish,
        };
        self.may(action).map(drop)
    }

    /// The caller's name for the audit log, or an error if they may not do `action`.
    pub fn may(&self, action: Action) -> Result<&Name> {
        match &self.identity {
            Identity::Admin(name) => Ok(name),
            Identity::Member(member) if member.roles_for(action).next().is_some() => {
                Ok(&member.name)
            }
            _ => Err(Error::Forbidden(format!("this token cannot {}", action.rule().1))),
        }
    }

    pub(crate) fn may_publish(&self, bundle: &Name) -> Result<&Name> {
        let by = self.may(Action::Publish)?;
        match self.member().and_then(|signed_in| signed_in.member.bundles.as_ref()) {
            Some(own) if !own.contains(bundle) => {
                Err(Error::Forbidden(format!("`{by}` may not publish `{bundle}`")))
            }
            _ => Ok(by),
        }
    }

    /// As [`Caller::may`], and a member who was given this table needs no role.
    pub fn may_on_table(&self, action: Action, table: &Name) -> Result<&Name> {
        match (self.member(), self.own_tables()) {
            (Some(own), Some(tables)) if tables.contains(table) => Ok(&own.name),
            _ => self.may(action).map_err(|refusal| {
                Error::Forbidden(format!("{refusal}, and was not given the table `{table}`"))
            }),
        }
    }

    /// The tables that the member was given. A token bound to a profile has none: an agent can read it.
    pub fn own_tables(&self) -> Option<&BTreeSet<Name>> {
        self.member().filter(|own| own.profile.is_none()).map(|own| &own.member.tables)
    }

    /// Whether the caller is that member in person. A token bound to a profile does not count,
    /// because an agent can read it.
    pub fn is(&self, member_id: &Name) -> bool {
        self.person().is_some_and(|(_, id)| id == member_id)
    }

    /// The name and the id that a card can be reserved for. The admin token stands for itself.
    pub fn person(&self) -> Option<(&Name, &Name)> {
        match &self.identity {
            Identity::Admin(name) => Some((name, name)),
            Identity::Member(own) if own.profile.is_none() => Some((&own.name, &own.member.id)),
            _ => None,
        }
    }

    pub fn is_in(&self, group: &Name) -> bool {
        matches!(self.identity, Identity::Admin(_))
            || self.member().is_some_and(|own| own.member.groups.contains(group))
    }

    pub fn member(&self) -> Option<&SignedIn> {
        match &self.identity {
            Identity::Member(member) => Some(member),
            _ => None,
        }
    }

    pub fn me(&self) -> Result<Me> {
        let (name, _) = self.person().ok_or_else(not_a_person)?;
        let member = self.member().map(|own| &own.member);
        Ok(Me {
            tenant: self.tenant.clone(),
            name: name.clone(),
            admin: member.is_none(),
            roles: member.map_or([Role::Owner].into(), |member| member.roles.clone()),
            groups: member.map(|member| member.groups.clone()).unwrap_or_default(),
        })
    }

    /// Starts a change to the caller's tenant, if they are one of its owners.
    pub async fn administer(&self, objects: &Objects) -> Result<Edit> {
        objects.edit(&self.tenant, self.may(Action::Administer)?).await
    }
}

impl SignedIn {
    /// The member's roles that allow `action`. A token bound to a profile has only the client role.
    fn roles_for(&self, action: Action) -> impl Iterator<Item = Role> {
        let is_on_connections = matches!(action, Action::SeeConnections | Action::OwnConnections);
        let held = self.member.roles.iter().copied().filter(move |role| {
            self.profile.is_none() || (*role == Role::Client && !is_on_connections)
        });
        held.filter(move |role| action.rule().0.contains(role))
    }

    /// A client reaches only the runs that it made, and a requester also those that it invoked.
    pub(crate) fn reaches(&self, run: &FrozenRun, action: Action) -> bool {
        self.roles_for(action).any(|role| match role {
            Role::Client => false,
            Role::Requester => run.invoker.as_ref() == Some(&self.name),
            _ => true,
        }) || (run.creator_id.as_ref() == Some(&self.member.id)
            && (self.profile.is_none() || self.profile == run.profile))
    }
}

fn not_a_person() -> Error {
    Error::Forbidden("this token is a run's or a hook's, and not a person's".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(roles: &[Role], profile: Option<&'static str>) -> Caller {
        let (name, roles) = (Name::constant("ann"), roles.iter().copied().collect());
        let bundles = Some([Name::constant("hers")].into());
        let member = Member::new(Name::constant("id"), roles, [].into(), bundles, None);
        let signed_in =
            SignedIn { name, member, profile: profile.map(Name::constant), token: None };
        Caller::new(Name::constant("acme"), Identity::Member(Arc::new(signed_in)))
    }

    #[test]
    fn roles_allow_actions_and_a_profile_leaves_only_the_client_role() {
        use {Action::*, Role::*};
        for (roles, profile, allowed, refused) in [
            (&[Owner][..], None, Administer, RunServer),
            (&[Publisher], None, Publish, CreateRun),
            (&[Approver], None, Approve, Audit),
            (&[Auditor], None, SeeCards, Approve),
            (&[Requester], None, PostIntent, Call),
            (&[Client], None, OwnConnections, PostIntent),
            (&[Client], Some("hook"), CreateRun, OwnConnections),
            (&[Owner, Client], Some("hook"), Call, Approve),
        ] {
            let caller = member(roles, profile);
            assert!(caller.may(allowed).is_ok(), "{roles:?} {allowed:?}");
            assert!(caller.may(refused).is_err(), "{roles:?} {refused:?}");
            assert_eq!(caller.person().is_some(), profile.is_none());
        }
        assert!(Caller::admin().may(RunServer).is_ok());
    }

    #[test]
    fn a_publisher_is_limited_to_their_bundles() {
        let caller = member(&[Role::Publisher], None);
        assert!(caller.may_publish(&Name::constant("hers")).is_ok());
        assert!(caller.may_publish(&Name::constant("other")).is_err());
    }
}
