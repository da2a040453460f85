//! Members, their roles and their tokens.

use std::collections::BTreeSet;

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::objects::given;

/// What a member may do in a tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Does everything within the tenant.
    Owner,
    /// Publishes and activates bundles.
    Publisher,
    /// Reads cards, and votes on them.
    Approver,
    /// Reads everything, evidence included, and changes nothing.
    Auditor,
    /// Creates runs, and works on its own.
    Client,
    /// Posts intent to the runs that it created or invoked. Never give it to what an agent can read.
    Requester,
}

/// A member to add, or to replace the one of the same name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewMember {
    /// What the member may do.
    pub roles: BTreeSet<Role>,
    /// The groups for which the member can approve a card.
    #[serde(default)]
    pub groups: BTreeSet<Name>,
    /// The only bundle names that they may publish. Null for any.
    pub bundles: Option<BTreeSet<Name>>,
    /// Who they are to the server's OpenID Connect provider: their email address, or their `sub`.
    pub oidc: Option<String>,
    /// The tables that they may replace, patch and read, whatever their roles.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tables: BTreeSet<Name>,
}

/// A change to a member. A field that is absent stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemberChange {
    /// Replaces the member's roles. A new member needs these, or `tables`.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub roles: Option<BTreeSet<Role>>,
    /// Replaces the member's groups.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub groups: Option<BTreeSet<Name>>,
    /// Replaces the bundle names that the member may publish. Null lets them publish any.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeSet<Name>>)]
    pub bundles: Option<Option<BTreeSet<Name>>>,
    /// Replaces who they are to the OpenID Connect provider. Null ends their signing in through it.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub oidc: Option<Option<String>>,
    /// Replaces the tables that the member may replace, patch and read.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub tables: Option<BTreeSet<Name>>,
}

/// A person or a program that can hold tokens in a tenant.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Member {
    /// The member's id. A later member of the same name gets another, so that old tokens stay dead.
    pub id: Name,
    /// What the member may do.
    pub roles: BTreeSet<Role>,
    /// The groups for which the member can approve a card.
    pub groups: BTreeSet<Name>,
    /// The only bundle names that they may publish. Null for any.
    pub bundles: Option<BTreeSet<Name>>,
    /// Who they are to the server's OpenID Connect provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oidc: Option<String>,
    /// The tables that they may replace, patch and read, whatever their roles.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tables: BTreeSet<Name>,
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
        Self { id, roles, groups, bundles, oidc, tables: BTreeSet::new() }
    }
}

/// A request for a member's token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewToken {
    /// The member whom the token stands for.
    pub member: Name,
    /// Binds a client's token to a run profile, which it can only tighten.
    pub profile: Option<Name>,
    /// How long the token lasts: 90 days by default.
    pub ttl_seconds: Option<u64>,
}

impl NewToken {
    /// A token for this member that lasts 90 days.
    pub fn new(member: Name) -> Self {
        Self { member, profile: None, ttl_seconds: None }
    }
}

/// What is kept of a token. Its secret is not.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    /// The member whom the token stands for.
    pub member: Name,
    /// That member's id when the token was created.
    pub member_id: Name,
    /// The run profile that the token is bound to.
    pub profile: Option<Name>,
    /// When the token stops working, in Unix milliseconds.
    pub expires_at_ms: u64,
}

/// A new token, with its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TokenCreated {
    /// The name by which the token is listed and revoked.
    pub name: Name,
    /// The secret to send. It is shown only here.
    pub token: String,
    /// When the token stops working, in Unix milliseconds.
    pub expires_at_ms: u64,
}

impl TokenCreated {
    #[doc(hidden)]
    pub fn new(name: Name, token: String, expires_at_ms: u64) -> Self {
        Self { name, token, expires_at_ms }
    }
}

/// Whom the request's token or session stands for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Me {
    /// The tenant that the request acts in.
    pub tenant: Name,
    /// The name under which the caller's actions are recorded.
    pub name: Name,
    /// Whether it is the admin token, which holds every role and is in every group and tenant.
    pub admin: bool,
    /// What the caller may do.
    pub roles: BTreeSet<Role>,
    /// The groups for which the caller can approve a card.
    pub groups: BTreeSet<Name>,
}
