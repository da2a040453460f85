//! The keys that seal evidence and hash what must not be guessed. The operator supplies them, and
//! the database records only their ids, and retired keys in sealed form.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_sealing::{NONCE_BYTES, TAG_BYTES};
use lockgate_store::Store;
use sha2::Sha256;

const SEALED_FORMAT: u8 = 1;
const HEAD_BYTES: usize = 1 + size_of::<KeyId>() + NONCE_BYTES;
// The store erases a sealed value by overwriting its head, so the nonce must be in that.
const _: () = assert!(HEAD_BYTES <= lockgate_store::SEAL_HEAD_BYTES);
/// The hashing key always derives from the first key that the store saw, so that fingerprints
/// and counters still match after a rotation.
const FIRST_KEY_NOTE: &str = "first";
const USED_KEY_NOTE: &str = "used/";
const RETIRED_KEY_NOTE: &str = "retired/";

type KeyId = [u8; 8];

/// The operator's keys. The first seals, and the others only unseal.
#[derive(Clone)]
pub struct Keyring {
    current: Key,
    others: Vec<Key>,
}

/// Seals, unseals and hashes, with a keyring that was checked against the store.
pub struct Keys {
    current: (KeyId, Key),
    sealing: BTreeMap<KeyId, Key>,
    hashing: Hmac<Sha256>,
}

#[derive(Clone, Copy)]
pub(crate) struct Key([u8; 32]);

impl Keyring {
    /// One new key that is saved nowhere, so what it seals is lost with the process.
    pub fn random() -> Self {
        Self { current: Key(rand::random()), others: Vec::new() }
    }

    /// A new key, as [`Keyring::parse`] reads it.
    pub fn new_key() -> String {
        hex::encode(rand::random::<[u8; 32]>())
    }

    /// Reads keys of 64 hex digits, on lines of their own or between commas.
    pub fn parse(text: &str, source: &str) -> Result<Self> {
        // The text may be a file as an editor saved it, or a variable that was filled from one.
        let text = lockgate_gate::text::decode(text.as_bytes())
            .map_err(|why| Error::invalid(source, why))?;
        let mut keys = Vec::new();
        for (line, words) in (1..).zip(text.lines()) {
            for word in words.split(',').map(str::trim).filter(|word| !word.is_empty()) {
                let mut key = [0; 32];
                hex::decode_to_slice(word, &mut key).map_err(|_| {
                    Error::invalid(&format!("{source}:{line}"), "a key is 64 hex digits")
                })?;
                keys.push(Key(key));
            }
        }
        let (current, others) =
            keys.split_first().ok_or_else(|| Error::invalid(source, "holds no key"))?;
        Ok(Self { current: *current, others: others.to_vec() })
    }
}

impl Keys {
    /// Fails unless the keyring opens everything that was ever sealed in this store.
    pub async fn open(keyring: &Keyring, store: &Store) -> Result<Self> {
        let current = keyring.current;
        store.put_key_note(FIRST_KEY_NOTE, &current.id()).await?;
        let notes = store.key_notes().await?;
        let known = recover_keys(keyring, &notes);

        let mut first = current;
        let mut used = Vec::new();
        for (name, id) in notes.iter().filter(|(name, _)| !name.starts_with(RETIRED_KEY_NOTE)) {
            let key = KeyId::try_from(id.as_slice()).ok().and_then(|id| known.get(&id));
            let key = *key.ok_or_else(|| wrong_key(id, &current))?;
            if name == FIRST_KEY_NOTE {
                first = key;
            }
            used.push(key);
        }
        // With each earlier key sealed under this one, the operator may discard the earlier ones.
        // That happens only on a key's first use, so that an older key never unseals a newer one.
        let used_note = format!("{USED_KEY_NOTE}{}", hex::encode(current.id()));
        let is_new = notes.iter().all(|(name, _)| *name != used_note);
        for retired in used.iter().filter(|key| is_new && key.id() != current.id()) {
            let name = format!(
                "{RETIRED_KEY_NOTE}{}/{}",
                hex::encode(retired.id()),
                hex::encode(current.id())
            );
            store.put_key_note(&name, &current.derive("wrap").seal(b"", &retired.0)?).await?;
        }
        store.put_key_note(&used_note, &current.id()).await?;

        Ok(Self {
            current: (current.id(), current.derive("seal")),
            sealing: known.iter().map(|(id, key)| (*id, key.derive("seal"))).collect(),
            hashing: first.derive("hash").mac(),
        })
    }

    /// Encrypts with XChaCha20-Poly1305. `context` ties the result to its row.
    pub fn seal(&self, context: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let write = |text: &mut Vec<u8>| {
            text.extend_from_slice(plain);
            Ok(())
        };
        Ok(self.seal_written(context, plain.len(), write)?.0)
    }

    /// As [`Keys::seal`], for the bytes that `write` appends to a buffer. They are encrypted in place.
    pub fn seal_written<T>(
        &self,
        context: &[u8],
        expected_bytes: usize,
        write: impl FnOnce(&mut Vec<u8>) -> Result<T>,
    ) -> Result<(Vec<u8>, T)> {
        let (id, key) = &self.current;
        let mut sealed = Vec::with_capacity(HEAD_BYTES + expected_bytes + TAG_BYTES);
        sealed.push(SEALED_FORMAT);
        sealed.extend_from_slice(id);
        sealed.resize(HEAD_BYTES, 0);
        let output = write(&mut sealed)?;
        Ok((key.seal_from(context, sealed, HEAD_BYTES - NONCE_BYTES)?, output))
    }

    pub fn unseal(&self, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        let (id, rest) = sealed
            .strip_prefix(&[SEALED_FORMAT])
            .and_then(|rest| rest.split_first_chunk())
            .ok_or_else(|| Error::damaged("sealed data has an unknown format"))?;
        let key = self.sealing.get(id).ok_or_else(|| {
            Error::unavailable(
                UnavailableKind::MissingKey,
                format!("this server lacks the evidence key {}", hex::encode(id)),
            )
        })?;
        key.unseal(context, rest)
    }

    /// An HMAC of `parts`. Each is prefixed with its length, so that their boundaries count.
    pub fn hash(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut mac = self.hashing.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }
}

impl Key {
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn seal(&self, context: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let mut sealed = Vec::with_capacity(NONCE_BYTES + plain.len() + TAG_BYTES);
        sealed.resize(NONCE_BYTES, 0);
        sealed.extend_from_slice(plain);
        self.seal_from(context, sealed, 0)
    }

    /// From `start` on, `buffer` has room for the nonce, and then the plaintext.
    fn seal_from(&self, context: &[u8], mut buffer: Vec<u8>, start: usize) -> Result<Vec<u8>> {
        let tag = buffer[start..]
            .split_first_chunk_mut()
            .and_then(|(nonce, text)| lockgate_sealing::seal(&self.0, context, nonce, text))
            .ok_or_else(|| Error::Unavailable("data could not be sealed".into()))?;
        buffer.extend_from_slice(&tag);
        Ok(buffer)
    }

    pub fn unseal(&self, context: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        lockgate_sealing::unseal(&self.0, context, sealed)
            .ok_or_else(|| Error::damaged("sealed data has been altered"))
    }

    fn id(&self) -> KeyId {
        let derived = self.derive("id").0;
        std::array::from_fn(|index| derived[index])
    }

    fn derive(&self, purpose: &str) -> Self {
        Self(self.mac().chain_update(purpose).finalize().into_bytes().into())
    }

    #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
    fn mac(&self) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.0).expect("any length")
    }
}

/// The keyring's keys, and every retired key that they unseal.
fn recover_keys(keyring: &Keyring, notes: &[(String, Vec<u8>)]) -> BTreeMap<KeyId, Key> {
    let given = || keyring.others.iter().chain([&keyring.current]);
    let retired = notes.iter().filter(|(name, _)| name.starts_with(RETIRED_KEY_NOTE)).filter_map(
        |(_, sealed)| {
            let bytes = given().find_map(|key| key.derive("wrap").unseal(b"", sealed).ok())?;
            Some(Key(bytes.try_into().ok()?))
        },
    );
    given().copied().chain(retired).map(|key| (key.id(), key)).collect()
}

fn wrong_key(needed: &[u8], given: &Key) -> Error {
    Error::Invalid(
        format!(
            "wrong evidence key: this database was sealed with the key whose id is {}, and the key \
         given has the id {}. To rotate, give the new key first and the old one after it",
            hex::encode(needed),
            hex::encode(given.id())
        )
        .into(),
    )
}

#[cfg(test)]
mod tests {
    use lockgate_store::Location;

    use super::*;

    async fn open(store: &Store, keys: &[u8]) -> Result<Keys> {
        let keys: Vec<_> = keys.iter().map(|byte| hex::encode([*byte; 32])).collect();
        Keys::open(&Keyring::parse(&keys.join(","), "keys")?, store).await
    }

    #[tokio::test]
    async fn after_a_rotation_the_new_key_alone_unseals_and_hashes_as_before() {
        let store = Store::open(&Location::Memory).await.unwrap();
        let old = open(&store, &[1]).await.unwrap();
        let sealed = old.seal(b"row", b"secret").unwrap();
        assert!(open(&store, &[2]).await.is_err());
        open(&store, &[2, 1]).await.unwrap();
        let new = open(&store, &[2]).await.unwrap();
        assert_eq!(new.unseal(b"row", &sealed).unwrap(), b"secret");
        assert_eq!(new.hash(&[b"a", b"b"]), old.hash(&[b"a", b"b"]));
        assert_ne!(new.hash(&[b"a", b"b"]), new.hash(&[b"ab", b""]));
        // Putting the old key first again must not let it unseal the newer one.
        open(&store, &[1, 2]).await.unwrap();
        assert!(open(&store, &[1]).await.is_err());
    }

    #[tokio::test]
    async fn sealed_data_that_was_altered_cut_or_moved_is_refused() {
        let keys = open(&Store::open(&Location::Memory).await.unwrap(), &[1]).await.unwrap();
        let sealed = keys.seal(b"row", b"secret").unwrap();
        assert!(keys.unseal(b"row", &sealed).is_ok());
        assert!(keys.unseal(b"another row", &sealed).is_err());
        for position in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[position] ^= 1;
            assert!(keys.unseal(b"row", &altered).is_err(), "{position}");
            assert!(keys.unseal(b"row", &sealed[..position]).is_err(), "{position}");
        }
    }

    #[test]
    fn a_key_file_may_start_with_a_byte_order_mark() {
        let key = Keyring::new_key();
        let [plain, marked] = [key.clone(), format!("\u{feff}{key}\r\n")]
            .map(|text| Keyring::parse(&text, "file").unwrap().current.0);
        assert_eq!(plain, marked);
    }
}
