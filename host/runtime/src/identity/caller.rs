//! What each caller may do.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::{Error, Me, Member, Result, Role};
use lockgate_gate::{Digest, FrozenRun, Name, RunId};

use super::load::Admission;
use crate::objects::{Edit, Objects};

pub(crate) const DEFAULT_TENANT: &str = "default";
pub(crate) const ADMIN: &str = "admin";
/// A card that is reserved for this is for a signed callback. No member has it as an id.
pub(crate) const EXTERNAL: &str = "external";
/// On the record, for what the server does unasked.
pub const ITSELF: &str = "lockgate";
/// Who the audit log says moved a name. No member can have it.
pub(crate) const WATCHER: &str = "watcher";

/// A member, through one of their tokens or through OpenID Connect.
#[derive(Debug)]
pub struct SignedIn {
    pub name: Name,
    pub member: Member,
    pub profile: Option<Name>,
    /// Its name and its digest.
    pub token: Option<(Name, Digest)>,
}

/// Proof of who is asking, and in which tenant.
#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: Name,
    pub(crate) identity: Identity,
    /// What the load limits hold for this request, if a door had it admitted.
    pub(crate) admission: Option<Arc<Admission>>,
    /// The console session that it came by.
    pub(crate) session: Option<Arc<dyn OpenSession>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// Holds every role, and is in every group, in every tenant.
    Admin(Name),
    Member(Arc<SignedIn>),
    /// An agent, with the token of this one run.
    Agent(RunId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    RunServer,
    Administer,
    Audit,
    Export,
    Publish,
    ListBundles,
    ReadBundles,
    CreateRun,
    ListRuns,
    SeeOverview,
    ReadRun,
    Call,
    SteerRun,
    PostIntent,
    Interrupt,
    RaiseBudget,
    SeeCards,
    Approve,
    SeeRules,
    ChangeRules,
    SeeConnections,
    OwnConnections,
    ReadDefinitions,
}

/// The requests that can be large.
#[derive(Clone, Copy, Debug)]
pub enum Upload {
    Run,
    Profile,
    Capability,
    Connection,
    Definitions,
    Bundle,
}

/// A console session. It can end while a request that came by it is still streaming.
#[async_trait]
pub trait OpenSession: std::fmt::Debug + Send + Sync {
    /// Whom the session stands for now.
    async fn caller(&self) -> Result<Caller>;
}

impl Action {
    /// The roles that may do it, and what to call it in a refusal.
    fn rule(self) -> (&'static [Role], &'static str) {
        use Role::{Approver, Auditor, Client, Owner, Publisher, Requester};
        match self {
            Self::RunServer => (&[], "manage tenants or read metrics"),
            Self::Administer => (&[Owner], "administer the tenant"),
            Self::Audit => (&[Owner, Auditor], "read evidence, settings or the audit log"),
            Self::Export => (&[Owner, Auditor, Approver], "read the log or export runs"),
            Self::Publish => (&[Owner, Publisher], "publish bundles"),
            Self::ListBundles => (&[Owner, Publisher, Auditor, Client], "list bundles"),
            Self::ReadBundles => (&[Owner, Publisher, Auditor], "read bundles or their history"),
            Self::ReadDefinitions => (&[Owner, Publisher, Auditor, Client], "read definitions"),
            Self::CreateRun => (&[Owner, Client], "create runs"),
            Self::ListRuns => (&[Owner, Approver, Auditor], "list runs"),
            Self::SeeOverview => (&[Owner, Publisher, Approver, Auditor], "see the overview"),
            Self::ReadRun => (&[Owner, Approver, Auditor, Client], "read runs"),
            Self::Call => (&[Owner, Client], "make calls"),
            Self::SteerRun => (&[Owner, Client], "book usage or end a run"),
            Self::PostIntent => (&[Owner, Requester], "post intent"),
            Self::Interrupt => (&[Owner, Client, Requester], "interrupt a run"),
            Self::RaiseBudget => (&[Owner], "raise a budget"),
            Self::SeeCards => (&[Owner, Approver, Auditor], "see approvals"),
            Self::Approve => (&[Owner, Approver], "decide approvals"),
            Self::SeeRules => (&[Owner, Approver, Auditor], "see remembered rules or suggestions"),
            Self::ChangeRules => (&[Owner, Approver], "add or remove remembered rules"),
            Self::SeeConnections => {
                (&[Owner, Publisher, Approver, Auditor, Client], "see connections")
            }
            Self::OwnConnections => (&[Owner, Publisher, Approver, Client], "change connections"),
        }
    }
}

impl SignedIn {
    /// A token bound to a profile is a client's, whatever else its member is.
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

impl Caller {
    pub(crate) fn new(tenant: Name, identity: Identity) -> Self {
        Self { tenant, identity, admission: None, session: None }
    }

    /// For a program that embeds the gate, and so holds its database and keys anyway.
    pub fn admin() -> Self {
        Self::new(Name::constant(DEFAULT_TENANT), Identity::Admin(Name::constant(ADMIN)))
    }

    /// The run whose own token this is.
    pub fn own_run(&self) -> Option<&RunId> {
        match &self.identity {
            Identity::Agent(run) => Some(run),
            _ => None,
        }
    }

    /// Lets a door refuse a large body before reading it.
    pub fn may_upload(&self, upload: Upload) -> Result<()> {
        let action = match upload {
            Upload::Run => Action::CreateRun,
            Upload::Profile | Upload::Capability => Action::Administer,
            Upload::Connection => Action::OwnConnections,
            Upload::Bundle | Upload::Definitions => Action::Publish,
        };
        self.may(action).map(drop)
    }

    /// The caller's name for the record, if they may do this.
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

    /// Whether it is that member in person. An agent can read a token that is bound to a profile.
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

    /// Starts a change to the caller's tenant, if they are one of its owners.
    pub async fn administer(&self, objects: &Objects) -> Result<Edit> {
        objects.edit(&self.tenant, self.may(Action::Administer)?).await
    }
}

fn not_a_person() -> Error {
    Error::Forbidden("this token is a run's or a hook's, and not a person's".into())
}
