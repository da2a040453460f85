//! Hashes and HMACs.

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("crypto.md5", 1, |args, _| hash::<Md5>(args)),
    builtin("crypto.sha1", 1, |args, _| hash::<Sha1>(args)),
    builtin("crypto.sha256", 1, |args, _| hash::<Sha256>(args)),
    builtin("crypto.hmac.md5", 2, |args, _| keyed_hash::<Md5>(args)),
    builtin("crypto.hmac.sha1", 2, |args, _| keyed_hash::<Sha1>(args)),
    builtin("crypto.hmac.sha256", 2, |args, _| keyed_hash::<Sha256>(args)),
    builtin("crypto.hmac.sha512", 2, |args, _| keyed_hash::<Sha512>(args)),
    builtin("crypto.hmac.equal", 2, |args, _| {
        ok(is_same_secret(&args.at(0).bytes()?, &args.at(1).bytes()?))
    }),
];

fn hash<D: Digest>(args: &[Value]) -> Answer {
    ok(hex::encode(D::digest(args.at(0).bytes()?)))
}

fn keyed_hash<D: EagerHash>(args: &[Value]) -> Answer {
    ok(hex::encode(hmac::<D>(&args.at(1).bytes()?, &args.at(0).bytes()?)?))
}

pub fn hmac<D: EagerHash>(key: &[u8], message: &[u8]) -> Result<Vec<u8>, String> {
    let mac = Hmac::<D>::new_from_slice(key).map_err(|error| error.to_string())?;
    Ok(mac.chain_update(message).finalize().into_bytes().to_vec())
}

/// Takes no longer for a longer common prefix.
pub fn is_same_secret(left: &[u8], right: &[u8]) -> bool {
    subtle::ConstantTimeEq::ct_eq(left, right).into()
}
