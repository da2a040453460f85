//! XChaCha20-Poly1305, with a random nonce in front of the ciphertext.
//!
//! The cipher's code is generic, so it is compiled in the crate that calls it. This crate is
//! separate so that a development build can optimise it alone.

use chacha20poly1305::{
    AeadInOut, KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

pub const NONCE_BYTES: usize = 24;
pub const TAG_BYTES: usize = 16;

/// Encrypts `text` in place, and fills in `nonce`. The tag that it returns must be stored after them.
///
/// `context` is authenticated, and not stored. `None` if `text` is too long for the cipher.
pub fn seal(
    key: &[u8; 32],
    context: &[u8],
    nonce: &mut [u8; NONCE_BYTES],
    text: &mut [u8],
) -> Option<[u8; TAG_BYTES]> {
    rand::fill(nonce);
    let cipher = XChaCha20Poly1305::new(key.into());
    cipher.encrypt_inout_detached(&(*nonce).into(), context, text.into()).ok().map(Into::into)
}

/// `None` if it was altered, or sealed with another key or context.
pub fn unseal(key: &[u8; 32], context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    let payload = Payload { msg: sealed, aad: context };
    XChaCha20Poly1305::new(key.into()).decrypt(nonce.into(), payload).ok()
}
