//! Members, their roles and their tokens.

use std::collections::BTreeSet;

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::objects::given;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Everything within the tenant.
    Owner,
    Publisher,
    Approver,
    /// Reads everything, evidence included, and changes nothing.
    Auditor,
    /// Creates runs, and works on its own.
    Client,
    /// Posts intent to the runs that it created or invoked. Never give it to what an agent can read.
    Requester,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewMember {
    pub roles: BTreeSet<Role>,
    #[serde(default)]
    pub groups: BTreeSet<Name>,
    /// The only bundle names that they may publish. Null for any.
    pub bundles: Option<BTreeSet<Name>>,
    /// Who they are to the server's OpenID Connect provider: their email address, or their `sub`.
    pub oidc: Option<String>,
}

/// A field that is absent stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemberChange {
    /// A new member needs these.
    #[serde(deserialize_with = "given")]
    #[schema(nullable = false)]
    pub roles: Option<BTreeSet<Role>>,
    #[serde(deserialize_with = "given")]
    #[schema(nullable = false)]
    pub groups: Option<BTreeSet<Name>>,
    /// Null lets them publish any name.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<BTreeSet<Name>>)]
    pub bundles: Option<Option<BTreeSet<Name>>>,
    /// Null ends their signing in through the provider.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub oidc: Option<Option<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Member {
    /// A later member of the same name gets another, so that old tokens stay dead.
    pub id: Name,
    pub roles: BTreeSet<Role>,
    pub groups: BTreeSet<Name>,
    pub bundles: Option<BTreeSet<Name>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oidc: Option<String>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewToken {
    pub member: Name,
    /// Binds a client's token to a run profile, which it can only tighten.
    pub profile: Option<Name>,
    /// 90 days by default.
    pub ttl_seconds: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub member: Name,
    pub member_id: Name,
    pub profile: Option<Name>,
    pub expires_at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TokenCreated {
    /// What it is listed and revoked by.
    pub name: Name,
    /// Shown only here.
    pub token: String,
    pub expires_at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Me {
    pub tenant: Name,
    pub name: Name,
    /// Whether it is the admin token, which holds every role and is in every group and tenant.
    pub admin: bool,
    pub roles: BTreeSet<Role>,
    pub groups: BTreeSet<Name>,
}

impl NewToken {
    /// A token for this member that lasts 90 days.
    pub fn new(member: Name) -> Self {
        Self { member, profile: None, ttl_seconds: None }
    }
}

impl Member {
    #[doc(hidden)]
    pub fn new(
        id: Name,
        roles: BTreeSet<Role>,
        groups: BTreeSet<Name>,
        bundles: Option<BTreeSet<Name>>,
        oidc: Option<String>,
    ) -> Self {
        Self { id, roles, groups, bundles, oidc }
    }
}

impl TokenCreated {
    #[doc(hidden)]
    pub fn new(name: Name, token: String, expires_at_ms: u64) -> Self {
        Self { name, token, expires_at_ms }
    }
}
