//! How tokens are spelled. Each says where its digest is stored, so checking it needs no index.

use lockgate_gate::{Name, RunId};

const RUN_TOKEN_PREFIX: &str = "lgr_";
const MEMBER_TOKEN_PREFIX: &str = "lgm_";
const ADMIN_TOKEN_PREFIX: &str = "lga_";
const SECRET_DIGITS: usize = 64;

/// Each token says where its digest is, so that checking it needs no index of tokens.
pub(crate) fn new_run_token(run: [u8; 16]) -> String {
    format!("{RUN_TOKEN_PREFIX}{}{}", hex::encode(run), random_secret())
}

pub(crate) fn new_member_token(tenant: &Name, id: &Name) -> String {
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

pub(super) fn member_token_parts(token: &str) -> Option<(Name, Name)> {
    let (tenant, rest) = token.strip_prefix(MEMBER_TOKEN_PREFIX)?.rsplit_once('_')?;
    Some((tenant.parse().ok()?, rest.get(..rest.len().checked_sub(SECRET_DIGITS)?)?.parse().ok()?))
}
