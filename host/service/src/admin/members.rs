//! Members, their roles and groups, and their tokens.

use std::collections::BTreeSet;

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Named, Object, Profile, given};
use crate::{
    Caller, Error, Lockgate, Result,
    access::{ADMIN, ITSELF},
    auth, new_id,
    rollout::WATCHER,
};

const TOKEN_SECONDS_DEFAULT: u64 = 90 * 86_400;
const TOKEN_SECONDS_MAX: u64 = 3_650 * 86_400;
const IDENTITY_BYTES_MAX: usize = 320;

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
#[non_exhaustive]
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
#[non_exhaustive]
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

impl Object for Member {
    const KIND: &str = "member";
}

impl Object for Token {
    const KIND: &str = "token";
}

pub(crate) fn new_name(now_ms: u64) -> Result<Name> {
    hex::encode(new_id(now_ms)).parse().map_err(Error::damaged)
}

fn check_identity(identity: &str, of: &Name, members: &[(Name, String)]) -> Result<()> {
    let is_odd = |letter: char| letter.is_whitespace() || letter.is_control();
    if !(1..=IDENTITY_BYTES_MAX).contains(&identity.len()) || identity.contains(is_odd) {
        return Err(Error::invalid(
            "oidc",
            format!("expected 1 to {IDENTITY_BYTES_MAX} bytes, without spaces"),
        ));
    }
    for (other, member) in members.iter().filter(|(other, _)| other != of) {
        if Member::read(member)?.oidc.is_some_and(|theirs| theirs.eq_ignore_ascii_case(identity)) {
            return Err(Error::Conflict(format!("oidc: `{other}` signs in as that already")));
        }
    }
    Ok(())
}

impl Lockgate {
    /// Adds a member, or replaces all that is set for them. Their tokens follow at once.
    pub async fn put_member(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewMember,
    ) -> Result<Named<Member>> {
        let whole = MemberChange {
            roles: Some(new.roles),
            groups: Some(new.groups),
            bundles: Some(new.bundles),
            oidc: Some(new.oidc),
        };
        self.change_member(caller, name, whole).await
    }

    /// Adds a member, or changes what is given and keeps the rest. Their tokens follow at once.
    pub async fn change_member(
        &self,
        caller: &Caller,
        name: &Name,
        change: MemberChange,
    ) -> Result<Named<Member>> {
        let mut edit = self.edit(caller).await?;
        if name.as_str().eq_ignore_ascii_case(ADMIN) {
            return Err(Error::invalid("name", "`admin` stands for the admin token on the record"));
        }
        if [WATCHER, ITSELF].iter().any(|own| name.as_str().eq_ignore_ascii_case(own)) {
            return Err(Error::invalid(
                "name",
                "`watcher` and `lockgate` stand for the server on the record",
            ));
        }
        if let Some(Some(identity)) = &change.oidc {
            check_identity(identity, name, &edit.tx.objects(Member::KIND).await?)?;
        }
        let current = match edit.get::<Member>(name).await? {
            Some(current) => current,
            None if change.roles.is_none() => {
                return Err(Error::invalid(
                    "roles",
                    format!("`{name}` is no member yet, so give a role"),
                ));
            }
            None => Member {
                id: new_name(edit.now_ms)?,
                roles: BTreeSet::new(),
                groups: BTreeSet::new(),
                bundles: None,
                oidc: None,
            },
        };
        let member = Member {
            id: current.id,
            roles: change.roles.unwrap_or(current.roles),
            groups: change.groups.unwrap_or(current.groups),
            bundles: change.bundles.unwrap_or(current.bundles),
            oidc: change.oidc.unwrap_or(current.oidc),
        };
        edit.put(name, member, None).await
    }

    /// Their tokens stop working at once.
    pub async fn remove_member(&self, caller: &Caller, name: &Name) -> Result<Named<Member>> {
        self.edit(caller).await?.remove(name).await
    }

    pub async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<TokenCreated> {
        let mut edit = self.edit(caller).await?;
        let ttl_seconds = new.ttl_seconds.unwrap_or(TOKEN_SECONDS_DEFAULT);
        if !(1..=TOKEN_SECONDS_MAX).contains(&ttl_seconds) {
            return Err(Error::invalid(
                "ttl_seconds",
                format!("expected 1 to {TOKEN_SECONDS_MAX}"),
            ));
        }
        let member = edit.get::<Member>(&new.member).await?.ok_or(Error::NotFound("member"))?;
        if let Some(profile) = &new.profile {
            edit.get::<Profile>(profile).await?.ok_or(Error::NotFound("profile"))?;
            if !member.roles.contains(&Role::Client) {
                return Err(Error::invalid("profile", "only a client's token can be bound to one"));
            }
        }
        let (name, expires_at_ms) = (new_name(edit.now_ms)?, edit.now_ms + ttl_seconds * 1000);
        let token = auth::new_member_token(&caller.tenant, &name);
        let stored =
            Token { member: new.member, member_id: member.id, profile: new.profile, expires_at_ms };
        edit.put(&name, stored, Some(Digest::of(&token).as_bytes().to_vec())).await?;
        Ok(TokenCreated { name, token, expires_at_ms })
    }

    pub async fn revoke_token(&self, caller: &Caller, name: &Name) -> Result<Named<Token>> {
        self.edit(caller).await?.remove(name).await
    }
}
