//! Whether a new run may be given a bundle: it must not be revoked, and a trusted key must have
//! signed it if the tenant has any.

use lockgate_api::{ConflictKind, Error, Result, Settings, Unusable};
use lockgate_gate::BundleRef;
use lockgate_ledger::Signature;
use lockgate_store::BundleRecord;

/// The bundle, if a new run may be given it.
pub fn usable(record: &BundleRecord, settings: &Settings) -> Result<BundleRef> {
    require_usable(&record.bundle, record.is_revoked, &signatures_of(record)?, settings)?;
    Ok(record.bundle.clone())
}

pub(super) fn why_unusable(record: &BundleRecord, settings: &Settings) -> Result<Option<Unusable>> {
    Ok(find_problem(record.is_revoked, &signatures_of(record)?, settings))
}

/// The caller must have verified that `signatures` are of this bundle.
pub(super) fn require_usable(
    BundleRef { name, digest }: &BundleRef,
    is_revoked: bool,
    signatures: &[Signature],
    settings: &Settings,
) -> Result<()> {
    match find_problem(is_revoked, signatures, settings) {
        None => Ok(()),
        Some(Unusable::Revoked) => Err(Error::conflict(
            ConflictKind::BundleRevoked,
            format!("bundle `{name}` at {digest} was revoked"),
        )),
        Some(Unusable::Unsigned) => Err(Error::Forbidden(format!(
            "bundle `{name}` at {digest} has no valid signature by one of the tenant's trusted keys"
        ))),
    }
}

pub(super) fn signatures_of(record: &BundleRecord) -> Result<Vec<Signature>> {
    serde_json::from_str(&record.signatures).map_err(Error::damaged)
}

fn find_problem(
    is_revoked: bool,
    signatures: &[Signature],
    settings: &Settings,
) -> Option<Unusable> {
    if is_revoked {
        return Some(Unusable::Revoked);
    }
    let trusted = &settings.trusted_keys;
    let is_signed = signatures.iter().any(|signature| trusted.contains(&signature.key));
    (!trusted.is_empty() && !is_signed).then_some(Unusable::Unsigned)
}

#[cfg(test)]
mod tests {
    use lockgate_gate::Digest;
    use lockgate_ledger::SigningKey;

    use super::*;

    #[test]
    fn a_bundle_needs_one_trusted_signature_and_no_revocation() {
        let key = |byte: &u8| SigningKey::from_random([*byte; 32]);
        for (trusted, signers, is_revoked, expected) in [
            (&[][..], &[][..], false, None),
            (&[1], &[], false, Some(Unusable::Unsigned)),
            (&[1], &[2], false, Some(Unusable::Unsigned)),
            (&[1, 3], &[2, 3], false, None),
            (&[1], &[1], true, Some(Unusable::Revoked)),
            (&[1], &[], true, Some(Unusable::Revoked)),
        ] {
            let trusted_keys = trusted.iter().map(|byte| key(byte).public()).collect();
            let settings = Settings { trusted_keys, ..Settings::default() };
            let signatures: Vec<_> =
                signers.iter().map(|byte| key(byte).sign(Digest::of("bundle"))).collect();
            assert_eq!(
                find_problem(is_revoked, &signatures, &settings),
                expected,
                "{trusted:?} {signers:?}"
            );
        }
    }
}
