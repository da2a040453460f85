//! The three layers: an agent's tools, its role, and its loop's ceiling. A run freezes them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Mark, Marks, Permission};
use crate::{Digest, Name, Person, Platform, Tool, ToolName};

/// The agent that a run was created for, and whom it works for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RunAgent {
    /// Whether it runs in a console, in a loop or for a visitor.
    pub kind: RunKind,
    /// Who answers for the user in the conversation.
    pub user: Person,
    /// The published version that the agent comes from.
    pub published: Option<LoopRef>,
    /// Names the blob of the agent's instructions.
    pub instructions: Option<Digest>,
    /// The most that it may do.
    pub bounds: Bounds,
}

/// The setting in which an agent runs, which determines the permissions that it can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// A member's own, outside any loop.
    Console,
    /// Inside a loop, under that loop's terms.
    Loop,
    /// Started by a stranger, through a public loop.
    Visitor,
}

/// One published version of a loop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LoopRef {
    /// The name that all versions of the loop share.
    pub name: Name,
    /// The version's number under that name.
    pub version: u64,
    /// Identifies the version by its content.
    pub digest: Digest,
}

/// The most that a run's agent may do, as fixed when the run was created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Bounds {
    /// The name of the agent's definition.
    pub agent: Name,
    /// Names, in which a final `*` stands for any ending.
    pub tools: BTreeSet<ToolName>,
    /// Those of them that the definition brings itself, and whose output is not trusted.
    pub untrusted_tools: BTreeSet<ToolName>,
    /// With none, it may search any, and each is taken to be private and untrusted.
    pub indexes: BTreeMap<Name, IndexMarks>,
    /// The role that `permissions` comes from.
    pub role: Name,
    /// What the role permits, each with its limits.
    pub permissions: BTreeMap<Permission, Limit>,
    /// Absent in a console run.
    pub terms: Option<LoopTerms>,
    /// In a console run of a published loop's agent, what that loop gives it with no card.
    pub granted_by_loop: BTreeSet<Permission>,
}

/// One that is absent leaves the choice open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    /// Each is `example.com`, or `*.example.com` for those beneath it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<BTreeSet<String>>,
    /// Prefixes, by whole components. A relative one is in the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<BTreeSet<String>>,
    /// The only connections that the permission covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<BTreeSet<Name>>,
}

/// What a loop lets its agents do, within their roles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LoopTerms {
    /// The name of the loop.
    pub name: Name,
    /// Whether strangers may start runs through it.
    pub is_public: bool,
    /// The permissions that its agents hold without asking.
    pub capabilities: BTreeSet<Permission>,
    /// The permissions that its agents may ask for, and who answers for each.
    pub grantable: BTreeMap<Permission, Answerer>,
    /// Who is asked about a host outside the role's list.
    pub widen: Option<Answerer>,
    /// The URLs that `call_endpoint` may reach, with those beneath them.
    pub endpoints: BTreeSet<String>,
    /// The path of each file given to it, and whether that is trusted.
    pub sources: BTreeMap<String, bool>,
}

/// Who answers a question of the permissions stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answerer {
    /// The user in the conversation.
    User,
    /// The approvers' queue.
    Operator,
    /// A callback signed with this webhook's secret.
    External(Name),
}

/// Whether a document index is trusted, and whether it is public.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct IndexMarks {
    /// Present if it is trusted. Trusting it again gives another, which no earlier version has.
    pub trust: Option<Name>,
    /// If true, searching it does not count as touching your data.
    pub public: bool,
}

/// Where a permission stands, before any limit or grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access<'a> {
    Held,
    Askable(&'a Answerer),
    NotInRole,
    HeldBackByLoop,
    OnlyInLoops,
}

/// One thing that gives an agent marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkOrigin<'a> {
    Permission(Permission),
    Index(&'a Name),
    UntrustedTool(&'a ToolName),
    PublicLoop,
}

impl IndexMarks {
    /// Trust counts only if it was frozen and has not been withdrawn since.
    #[doc(hidden)]
    pub fn as_of(&self, now: Option<&Self>) -> Self {
        let now = now.cloned().unwrap_or_default();
        Self {
            trust: now.trust.filter(|trust| self.trust.as_ref() == Some(trust)),
            public: self.public && now.public,
        }
    }

    #[doc(hidden)]
    pub fn marks(&self) -> Marks {
        Mark::OutsideContent.when(self.trust.is_none()) | Mark::YourData.when(!self.public)
    }
}

impl Bounds {
    /// Whether `tools` covers this tool, by its name or by a final `*`.
    pub fn lists(&self, tool: &str) -> bool {
        let covers = |entry: &ToolName| {
            entry.as_str().strip_suffix('*').is_some_and(|start| tool.starts_with(start))
        };
        self.tools.contains(tool) || self.tools.iter().any(covers)
    }

    #[doc(hidden)]
    pub fn access(&self, permission: Permission) -> Access<'_> {
        match &self.terms {
            None if permission.belongs_to_loops() => Access::OnlyInLoops,
            _ if !permission.belongs_to_loops() && !self.permissions.contains_key(&permission) => {
                Access::NotInRole
            }
            Some(terms) if !terms.capabilities.contains(&permission) => {
                terms.grantable.get(&permission).map_or(Access::HeldBackByLoop, Access::Askable)
            }
            _ => Access::Held,
        }
    }

    /// Whether a console run must ask which host or connection this permission is used on.
    #[doc(hidden)]
    pub fn leaves_open(&self, permission: Permission) -> bool {
        let is_open = |limit: &Limit| {
            (permission.takes_hosts() && limit.hosts.is_none())
                || (permission.takes_connections() && limit.connections.is_none())
        };
        self.terms.is_none()
            && !self.granted_by_loop.contains(&permission)
            && self.permissions.get(&permission).is_some_and(is_open)
    }

    /// Whether a run can use the tool, or ask to. The model is shown no other.
    #[doc(hidden)]
    pub fn offers(&self, platform: &Platform, tool: &Tool, can_ask: bool) -> bool {
        let is_within_reach = |permission: &Permission| match self.access(*permission) {
            Access::Held => true,
            Access::Askable(_) => can_ask,
            _ => false,
        };
        platform.always_offers(tool)
            || (self.lists(tool.name.as_str())
                && (can_ask || !platform.asks_first(tool))
                && tool.declaration.needs().is_some_and(|needs| needs.iter().all(is_within_reach)))
    }

    /// What gives it marks if it has these permissions, and the indexes stand as `indexes` says.
    #[doc(hidden)]
    pub fn origins<'a>(
        &'a self,
        permissions: &BTreeSet<Permission>,
        indexes: &'a BTreeMap<Name, IndexMarks>,
    ) -> Vec<(MarkOrigin<'a>, Marks)> {
        let mut origins = Vec::new();
        for permission in permissions {
            if *permission == Permission::SearchIndexes && !indexes.is_empty() {
                origins.extend(
                    indexes.iter().map(|(name, index)| (MarkOrigin::Index(name), index.marks())),
                );
            } else {
                origins.push((MarkOrigin::Permission(*permission), permission.marks()));
            }
        }
        let outside_content = Mark::OutsideContent.when(true);
        origins.extend(
            self.untrusted_tools
                .iter()
                .map(|tool| (MarkOrigin::UntrustedTool(tool), outside_content)),
        );
        origins.extend(
            self.terms
                .iter()
                .filter(|terms| terms.is_public)
                .map(|_| (MarkOrigin::PublicLoop, outside_content)),
        );
        origins
    }

    #[doc(hidden)]
    pub fn marks(
        &self,
        permissions: &BTreeSet<Permission>,
        indexes: &BTreeMap<Name, IndexMarks>,
    ) -> Marks {
        self.origins(permissions, indexes).into_iter().map(|(_, marks)| marks).collect()
    }

    /// The marks of its indexes, given how they stand now.
    #[doc(hidden)]
    pub fn indexes_as_of(&self, now: &BTreeMap<Name, IndexMarks>) -> BTreeMap<Name, IndexMarks> {
        self.indexes
            .iter()
            .map(|(name, frozen)| (name.clone(), frozen.as_of(now.get(name))))
            .collect()
    }
}

impl Limit {
    /// Whether `hosts` covers this host. It is false if `hosts` is absent.
    pub fn has_host(&self, host: &str) -> bool {
        let is_it = |entry: &String| {
            entry.strip_prefix('*').map_or(entry == host, |ending| host.ends_with(ending))
        };
        self.hosts.iter().flatten().any(is_it)
    }
}
