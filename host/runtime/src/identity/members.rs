//! Members, their roles and groups, and their tokens.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_api::{
    ConflictKind, Error, Member, MemberChange, Named, NewMember, NewToken, Profile, Result, Role,
    Token, TokenCreated,
};
use lockgate_gate::{Digest, Name};

use super::{
    caller::{ADMIN, Caller, ITSELF, WATCHER},
    tokens::new_member_token,
};
use crate::objects::{Object, Objects, new_name};

const TOKEN_SECONDS_DEFAULT: u64 = 90 * 86_400;
const TOKEN_SECONDS_MAX: u64 = 3_650 * 86_400;
const IDENTITY_BYTES_MAX: usize = 320;

/// Adds, changes and removes a tenant's members and their tokens.
pub struct Members {
    objects: Arc<Objects>,
}

impl Members {
    pub(crate) fn new(objects: &Arc<Objects>) -> Arc<Self> {
        Arc::new(Self { objects: Arc::clone(objects) })
    }

    /// Adds a member, or replaces all that is set for them. It applies to their tokens at once.
    pub async fn put_member(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewMember,
    ) -> Result<Named<Member>> {
        let change = MemberChange {
            roles: Some(new.roles),
            groups: Some(new.groups),
            bundles: Some(new.bundles),
            oidc: Some(new.oidc),
            tables: Some(new.tables),
        };
        self.change_member(caller, name, change).await
    }

    /// Adds a member, or changes only the given fields. It applies to their tokens at once.
    pub async fn change_member(
        &self,
        caller: &Caller,
        name: &Name,
        change: MemberChange,
    ) -> Result<Named<Member>> {
        let mut edit = caller.administer(&self.objects).await?;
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
            check_oidc_identity(identity, name, &edit.tx.objects(Member::KIND).await?)?;
        }
        let current = match edit.get::<Member>(name).await? {
            Some(current) => current,
            None if change.roles.is_none()
                && change.tables.as_ref().is_none_or(BTreeSet::is_empty) =>
            {
                return Err(Error::invalid(
                    "roles",
                    format!("`{name}` is no member yet, so give a role"),
                ));
            }
            None => {
                Member::new(new_name(edit.now_ms)?, BTreeSet::new(), BTreeSet::new(), None, None)
            }
        };
        let mut member = Member::new(
            current.id,
            change.roles.unwrap_or(current.roles),
            change.groups.unwrap_or(current.groups),
            change.bundles.unwrap_or(current.bundles),
            change.oidc.unwrap_or(current.oidc),
        );
        member.tables = change.tables.unwrap_or(current.tables);
        edit.put(name, member, None).await
    }

    /// Removes a member. Their tokens stop working at once.
    pub async fn remove_member(&self, caller: &Caller, name: &Name) -> Result<Named<Member>> {
        caller.administer(&self.objects).await?.remove(name).await
    }

    pub async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<TokenCreated> {
        let mut edit = caller.administer(&self.objects).await?;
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
        let token = new_member_token(&caller.tenant, &name);
        let stored =
            Token { member: new.member, member_id: member.id, profile: new.profile, expires_at_ms };
        edit.put(&name, stored, Some(Digest::of(&token).as_bytes().to_vec())).await?;
        Ok(TokenCreated::new(name, token, expires_at_ms))
    }

    pub async fn revoke_token(&self, caller: &Caller, name: &Name) -> Result<Named<Token>> {
        caller.administer(&self.objects).await?.remove(name).await
    }
}

fn check_oidc_identity(identity: &str, name: &Name, members: &[(Name, String)]) -> Result<()> {
    let is_forbidden = |letter: char| letter.is_whitespace() || letter.is_control();
    if !(1..=IDENTITY_BYTES_MAX).contains(&identity.len()) || identity.contains(is_forbidden) {
        return Err(Error::invalid(
            "oidc",
            format!("expected 1 to {IDENTITY_BYTES_MAX} bytes, without spaces"),
        ));
    }
    for (other, member) in members.iter().filter(|(other, _)| other != name) {
        if Member::read(member)?.oidc.is_some_and(|theirs| theirs.eq_ignore_ascii_case(identity)) {
            return Err(Error::conflict(
                ConflictKind::IdInUse,
                format!("oidc: `{other}` signs in as that already"),
            ));
        }
    }
    Ok(())
}
