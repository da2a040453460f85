//! Ed25519 signatures of a bundle's digest.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{
    Signer, VerifyingKey,
    pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, KeypairBytes},
};
use lockgate_gate::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const KEY_PREFIX: &str = "ed25519:";

/// `ed25519:` and the base64 of 32 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct PublicKey([u8; 32]);

/// An Ed25519 private key that signs bundles.
pub struct SigningKey(ed25519_dalek::SigningKey);

/// Written as the key, a space, and the signature's base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signature {
    /// The key that claims to have signed. Check that it is one you trust.
    pub key: PublicKey,
    bytes: [u8; 64],
}

/// Why a text is not a valid key or signature.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct KeyError(&'static str);

/// The first line keeps a signature made for anything else from passing for a bundle's.
fn message(bundle: Digest) -> String {
    format!("lockgate bundle v1\n{bundle}\n")
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64_STANDARD.decode(text).ok()?.try_into().ok()
}

/// Without the blank lines and carriage returns that editors add.
fn tidy(pem: &str) -> String {
    pem.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

impl SigningKey {
    /// The bytes become the secret key, so they must come from a secure random source.
    pub fn from_random(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    /// Reads an unencrypted Ed25519 private key in PKCS#8 PEM.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let key = ed25519_dalek::SigningKey::from_pkcs8_pem(&tidy(text));
        key.map(Self)
            .map_err(|_| KeyError("expected an unencrypted Ed25519 private key, as PKCS#8 PEM"))
    }

    /// Without the public half, which OpenSSL 3.0 cannot read.
    pub fn to_pem(&self) -> Result<String, KeyError> {
        let pair = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        let pem = pair.to_pkcs8_pem(Default::default());
        pem.map(|pem| pem.to_string()).map_err(|_| KeyError("the key cannot be written as PEM"))
    }

    /// The key that verifies this key's signatures. It is safe to share.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs the bundle that has this digest.
    pub fn sign(&self, bundle: Digest) -> Signature {
        Signature { key: self.public(), bytes: self.0.sign(message(bundle).as_bytes()).to_bytes() }
    }
}

impl Signature {
    /// Whether `key` signed the bundle with this digest. It does not say that the key is trusted.
    pub fn is_of(&self, bundle: Digest) -> bool {
        VerifyingKey::from_bytes(&self.key.0)
            .and_then(|key| key.verify_strict(message(bundle).as_bytes(), &self.bytes.into()))
            .is_ok()
    }
}

/// Also takes the PEM that `openssl pkey -pubout` writes.
impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let key = match text.trim().strip_prefix(KEY_PREFIX) {
            Some(rest) => decode(rest).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok()),
            None => VerifyingKey::from_public_key_pem(&tidy(text)).ok(),
        };
        key.filter(|key| !key.is_weak())
            .map(|key| Self(key.to_bytes()))
            .ok_or(KeyError("a public key is `ed25519:` and the base64 of its 32 bytes, or PEM"))
    }
}

impl FromStr for Signature {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let malformed =
            || KeyError("a signature is a public key, a space, and the base64 of 64 bytes");
        let (key, bytes) = text.trim().split_once(' ').ok_or_else(malformed)?;
        Ok(Self { key: key.parse()?, bytes: decode(bytes).ok_or_else(malformed)? })
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{KEY_PREFIX}{}", BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, BASE64_STANDARD.encode(self.bytes))
    }
}

macro_rules! serialised_as_text {
    ($($type:ty),*) => {$(
        impl TryFrom<String> for $type {
            type Error = KeyError;

            fn try_from(text: String) -> Result<Self, KeyError> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    )*};
}

serialised_as_text!(PublicKey, Signature);
