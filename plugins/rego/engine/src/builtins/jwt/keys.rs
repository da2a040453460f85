//! The keys that verify a token: a secret, a PEM certificate or public key, or JSON Web Keys.

use p256::ecdsa::signature::Verifier;
use rsa::{
    BigUint, Pkcs1v15Sign, Pss, RsaPublicKey,
    pkcs8::{
        AssociatedOid, SubjectPublicKeyInfoRef,
        der::{AnyRef, Decode, Reader, SliceReader, Tagged},
    },
    sha2::digest::{Digest, DynDigest},
    traits::PublicKeyParts,
};

use super::text;
use crate::{
    Value,
    builtins::{
        crypto::{hmac, is_same_secret},
        encoding::{from_base64, from_base64url, from_json},
    },
};

const RSA_BITS_MAX: usize = 16_384;

pub struct Key {
    pub id: Option<String>,
    pub algorithm: Option<String>,
    material: Material,
}

/// RSA-PSS's salt should be as long as the hash, but some signers make it as long as will fit.
/// OPA takes that in `io.jwt.verify_ps*`, and not in `io.jwt.decode_verify`.
#[derive(Clone, Copy, PartialEq)]
pub enum Salt {
    Standard,
    StandardOrLongest,
}

enum Material {
    Secret(Vec<u8>),
    Rsa(RsaPublicKey),
    /// As SEC 1 writes it.
    CurvePoint(Vec<u8>),
    Ed25519(Vec<u8>),
}

pub fn parse(source: &str) -> Result<Vec<Key>, String> {
    let keys = match source.split_once("-----BEGIN ") {
        Some((_, block)) => from_pem(block).map(|material| vec![Key::unnamed(material)]),
        None => from_json(source).ok().and_then(|document| match document.field("keys") {
            Some(keys) => keys.as_array()?.iter().map(from_jwk).collect(),
            None => Some(vec![from_jwk(&document)?]),
        }),
    };
    Ok(keys.ok_or("expected one PEM certificate or public key, a JWK, or a set of JWKs")?)
}

impl Key {
    pub fn secret(secret: &[u8]) -> Self {
        Self::unnamed(Material::Secret(secret.into()))
    }

    fn unnamed(material: Material) -> Self {
        Self { id: None, algorithm: None, material }
    }

    pub fn verifies(&self, algorithm: &str, salt: Salt, message: &[u8], signature: &[u8]) -> bool {
        let is_mac =
            |mac: Result<Vec<u8>, String>| mac.is_ok_and(|mac| is_same_secret(&mac, signature));
        macro_rules! ecdsa {
            ($curve:ident, $point:expr) => {{
                use $curve::ecdsa::{Signature, VerifyingKey};
                let parsed = VerifyingKey::from_sec1_bytes($point)
                    .ok()
                    .zip(Signature::from_slice(signature).ok());
                parsed.is_some_and(|(key, signature)| key.verify(message, &signature).is_ok())
            }};
        }
        match (&self.material, algorithm) {
            (Material::Secret(key), "HS256") => is_mac(hmac::<sha2::Sha256>(key, message)),
            (Material::Secret(key), "HS384") => is_mac(hmac::<sha2::Sha384>(key, message)),
            (Material::Secret(key), "HS512") => is_mac(hmac::<sha2::Sha512>(key, message)),
            (Material::Rsa(key), "RS256" | "PS256") => {
                verify_rsa::<rsa::sha2::Sha256>(key, algorithm, salt, message, signature)
            }
            (Material::Rsa(key), "RS384" | "PS384") => {
                verify_rsa::<rsa::sha2::Sha384>(key, algorithm, salt, message, signature)
            }
            (Material::Rsa(key), "RS512" | "PS512") => {
                verify_rsa::<rsa::sha2::Sha512>(key, algorithm, salt, message, signature)
            }
            (Material::CurvePoint(point), "ES256") => ecdsa!(p256, point),
            (Material::CurvePoint(point), "ES384") => ecdsa!(p384, point),
            (Material::CurvePoint(point), "ES512") => ecdsa!(p521, point),
            (Material::Ed25519(key), "EdDSA") => {
                let key = ed25519_dalek::VerifyingKey::try_from(&key[..]).ok();
                let parsed = key.zip(ed25519_dalek::Signature::from_slice(signature).ok());
                parsed.is_some_and(|(key, signature)| key.verify(message, &signature).is_ok())
            }
            _ => false,
        }
    }
}

fn verify_rsa<D>(
    key: &RsaPublicKey,
    algorithm: &str,
    salt: Salt,
    message: &[u8],
    signature: &[u8],
) -> bool
where
    D: Digest + DynDigest + AssociatedOid + Send + Sync + 'static,
{
    let hashed = D::digest(message);
    if algorithm.starts_with("PS") {
        let has_salt =
            |length| key.verify(Pss::new_with_salt::<D>(length), &hashed, signature).is_ok();
        let longest = key.size().saturating_sub(hashed.len() + 2);
        has_salt(hashed.len()) || (salt == Salt::StandardOrLongest && has_salt(longest))
    } else {
        key.verify(Pkcs1v15Sign::new::<D>(), &hashed, signature).is_ok()
    }
}

fn rsa_key(modulus: &[u8], exponent: &[u8]) -> Option<Material> {
    let [modulus, exponent] = [modulus, exponent].map(BigUint::from_bytes_be);
    RsaPublicKey::new_with_max_size(modulus, exponent, RSA_BITS_MAX).ok().map(Material::Rsa)
}

fn from_jwk(jwk: &Value) -> Option<Key> {
    let part = |name| from_base64url(text(jwk, name)?).ok();
    let material = match text(jwk, "kty")? {
        "oct" => Material::Secret(part("k")?),
        "RSA" => rsa_key(&part("n")?, &part("e")?)?,
        "EC" => Material::CurvePoint([vec![4], part("x")?, part("y")?].concat()),
        "OKP" if text(jwk, "crv")? == "Ed25519" => Material::Ed25519(part("x")?),
        _ => return None,
    };
    let [id, algorithm] = ["kid", "alg"].map(|name| text(jwk, name).map(String::from));
    Some(Key { id, algorithm, material })
}

/// `block` is what follows `-----BEGIN `.
fn from_pem(block: &str) -> Option<Material> {
    let (label, rest) = block.split_once("-----")?;
    let (body, after) = rest.split_once(&format!("-----END {label}-----"))?;
    let der =
        from_base64(&body.replace([' ', '\t'], "")).ok().filter(|_| after.trim().is_empty())?;
    let info = match label {
        "PUBLIC KEY" => SubjectPublicKeyInfoRef::from_der(&der).ok()?,
        "CERTIFICATE" => certified_key(&der)?,
        _ => return None,
    };
    let key = info.subject_public_key.as_bytes()?;
    match info.algorithm.oid.to_string().as_str() {
        "1.2.840.113549.1.1.1" => {
            let key = rsa::pkcs1::RsaPublicKey::from_der(key).ok()?;
            rsa_key(key.modulus.as_bytes(), key.public_exponent.as_bytes())
        }
        "1.2.840.10045.2.1" => Some(Material::CurvePoint(key.into())),
        "1.3.101.112" => Some(Material::Ed25519(key.into())),
        _ => None,
    }
}

/// As in OPA, a certificate only carries the key: its dates and its issuer are not checked.
fn certified_key(certificate: &[u8]) -> Option<SubjectPublicKeyInfoRef<'_>> {
    let contents = AnyRef::from_der(certificate).ok()?.value();
    let signed: AnyRef = SliceReader::new(contents).ok()?.decode().ok()?;
    let mut fields = SliceReader::new(signed.value()).ok()?;
    let has_version = fields.decode::<AnyRef>().ok()?.tag().is_context_specific();
    // The serial number, then the algorithm, the issuer, the dates and the subject.
    for _ in 0..4 + usize::from(has_version) {
        fields.decode::<AnyRef>().ok()?;
    }
    fields.decode().ok()
}
