//! The keys, and sealing with them.

mod keys;

pub(crate) use keys::Key;
pub use keys::{Keyring, Keys};
