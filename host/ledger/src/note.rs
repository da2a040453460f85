//! Checkpoints and seals, as C2SP signed notes.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_gate::Digest;
use serde::Serialize;
use signed_note::{
    Note, NoteError, StandardSigner, StandardVerifier, Verifier, VerifierList,
    new_ed25519_verifier_key,
};
use tlog_tiles::Hash;

/// The byte that stands for Ed25519 in a key.
const ED25519: u8 = 1;

pub struct LogKey {
    signer: StandardSigner,
    verifier: VerifierKey,
}

/// `NAME+ID+KEY`, as tools for transparency logs take it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifierKey(String);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadNote {
    #[error("is not a signed note of the right form")]
    Malformed,
    #[error("is not signed by any key that was given")]
    UnknownKey,
    #[error("has a signature that does not verify")]
    BadSignature,
}

#[derive(Debug, thiserror::Error)]
#[error("a key is NAME+ID+KEY, as `lockgate audit key` prints it")]
pub struct InvalidKey;

impl LogKey {
    /// The key is named after the log's origin.
    pub fn new(origin: &str, seed: [u8; 32]) -> Result<Self, InvalidKey> {
        let verifier = new_ed25519_verifier_key(
            origin,
            &ed25519_dalek::SigningKey::from(seed).verifying_key(),
        );
        let id = verifier.split('+').nth(1).ok_or(InvalidKey)?;
        let secret = BASE64_STANDARD.encode([&[ED25519][..], &seed].concat());
        let signer = StandardSigner::new(&format!("PRIVATE+KEY+{origin}+{id}+{secret}"))
            .map_err(|_| InvalidKey)?;
        Ok(Self { signer, verifier: verifier.parse()? })
    }

    pub fn verifier(&self) -> &VerifierKey {
        &self.verifier
    }

    pub fn checkpoint(&self, size: u64, root: Digest) -> Result<String, BadNote> {
        let checkpoint =
            tlog_tiles::Checkpoint::new(self.verifier.name(), size, Hash(*root.as_bytes()), "");
        self.sign(&checkpoint.map_err(|_| BadNote::Malformed)?.to_bytes())
    }

    pub(crate) fn sign(&self, text: &[u8]) -> Result<String, BadNote> {
        let mut note = Note::new(text, &[]).map_err(|_| BadNote::Malformed)?;
        note.add_sigs(&[&self.signer]).map_err(|_| BadNote::Malformed)?;
        String::from_utf8(note.to_bytes()).map_err(|_| BadNote::Malformed)
    }
}

impl VerifierKey {
    pub fn name(&self) -> &str {
        self.0.split('+').next().unwrap_or_default()
    }
}

impl FromStr for VerifierKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        StandardVerifier::new(text.trim()).map(|_| Self(text.trim().into())).map_err(|_| InvalidKey)
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A note's text, if one of the keys signed it. With `None` for the keys, whoever signed it.
pub(crate) fn open(note: &str, keys: Option<&[VerifierKey]>) -> Result<Vec<u8>, BadNote> {
    let note = Note::from_bytes(note.as_bytes()).map_err(|_| BadNote::Malformed)?;
    if let Some(keys) = keys {
        let unique: std::collections::BTreeSet<_> = keys.iter().map(|key| &key.0).collect();
        let verifiers = unique.into_iter().filter_map(|key| StandardVerifier::new(key).ok());
        let verifiers =
            VerifierList::new(verifiers.map(|each| Box::new(each) as Box<dyn Verifier>).collect());
        note.verify(&verifiers).map_err(|error| match error {
            NoteError::UnverifiedNote => BadNote::UnknownKey,
            _ => BadNote::BadSignature,
        })?;
    }
    Ok(note.text().into())
}

impl Checkpoint {
    /// With `None` for the keys, the signature is not checked. Only a key that is named after
    /// the log counts, so that one tenant's key cannot speak for another.
    pub fn open(note: &str, keys: Option<&[VerifierKey]>) -> Result<Self, BadNote> {
        let found = tlog_tiles::Checkpoint::from_bytes(&open(note, None)?)
            .map_err(|_| BadNote::Malformed)?;
        let checkpoint = Self {
            origin: found.origin().into(),
            size: found.size(),
            root: Digest::from_bytes(found.hash().0),
        };
        open(note, keys.map(|keys| checkpoint.own_keys(keys)).as_deref())?;
        Ok(checkpoint)
    }

    fn own_keys(&self, keys: &[VerifierKey]) -> Vec<VerifierKey> {
        keys.iter().filter(|key| key.name() == self.origin).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in c2sp.org/signed-note.
    #[test]
    fn the_specifications_test_vector_verifies() {
        let key = ["example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
            .parse()
            .unwrap()];
        let note = "This is an example message.\n\n\u{2014} example.com/foo \
                    Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n";
        assert_eq!(open(note, Some(&key)).unwrap(), b"This is an example message.\n");
        assert_eq!(open(&note.replace("This", "That"), Some(&key)), Err(BadNote::BadSignature));
        assert_eq!(open(note, Some(&[])), Err(BadNote::UnknownKey));
    }

    #[test]
    fn a_key_speaks_only_for_its_own_log() {
        let [own, other] = ["a", "b"].map(|origin| LogKey::new(origin, [7; 32]).unwrap());
        let keys = [own.verifier().clone(), other.verifier().clone()];
        let note = own.checkpoint(3, Digest::of("")).unwrap();
        assert_eq!(Checkpoint::open(&note, Some(&keys)).unwrap().size, 3);
        let borrowed = other.sign(&open(&note, None).unwrap()).unwrap();
        assert_eq!(Checkpoint::open(&borrowed, Some(&keys)), Err(BadNote::UnknownKey));
    }
}
