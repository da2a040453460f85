//! The format of tokens. Each token names where its digest is stored, so a lookup needs no index.

use lockgate_gate::{Name, RunId};

const RUN_TOKEN_PREFIX: &str = "lgr_";
const MEMBER_TOKEN_PREFIX: &str = "lgm_";
const ADMIN_TOKEN_PREFIX: &str = "lga_";
const SECRET_DIGITS: usize = 64;

pub(crate) fn new_run_token(run: [u8; 16]) -> String {
    format!("{RUN_TOKEN_PREFIX}{}{}", hex::encode(run), random_secret())
}

pub(super) fn new_member_token(tenant: &Name, id: &Name) -> String {
    format!("{MEMBER_TOKEN_PREFIX}{tenant}_{id}{}", random_secret())
}

pub(crate) fn new_admin_token() -> String {
    format!("{ADMIN_TOKEN_PREFIX}{}", random_secret())
}

pub fn random_secret() -> String {
    hex::encode(rand::random::<[u8; SECRET_DIGITS / 2]>())
}

pub(super) fn run_of_token(token: &str) -> Option<RunId> {
    let mut run = [0; 16];
    hex::decode_to_slice(token.strip_prefix(RUN_TOKEN_PREFIX)?.get(..32)?, &mut run).ok()?;
    Some(RunId::from_bytes(run))
}

/// The tenant and the token's id. The secret is not checked here.
pub(super) fn member_token_parts(token: &str) -> Option<(Name, Name)> {
    let (tenant, rest) = token.strip_prefix(MEMBER_TOKEN_PREFIX)?.rsplit_once('_')?;
    Some((tenant.parse().ok()?, rest.get(..rest.len().checked_sub(SECRET_DIGITS)?)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_names_where_its_digest_is_stored() {
        let (tenant, id) = (Name::constant("big_corp"), Name::constant("0a1b"));
        let (member, run) = (new_member_token(&tenant, &id), new_run_token([7; 16]));
        assert_eq!(member_token_parts(&member), Some((tenant, id)));
        assert_eq!(run_of_token(&run), Some(RunId::from_bytes([7; 16])));
        for other in [&run, &new_admin_token(), &member[..member.len() - 4], "lgm_", ""] {
            assert_eq!(member_token_parts(other), None, "{other}");
        }
        for other in [&member, &new_admin_token(), &run[..35], &run.replace("07", "0g")] {
            assert_eq!(run_of_token(other), None, "{other}");
        }
    }
}
