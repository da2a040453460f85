//! The operator's keys, and encrypting (sealing) and hashing with them.

mod keys;

pub(crate) use keys::Key;
pub use keys::{Keyring, Keys};
