//! Ids that sort by age.

use std::time::{SystemTime, UNIX_EPOCH};

/// Starts with the time, so that new rows land together in an index and ids sort by age.
pub fn new_id(now_ms: u64) -> [u8; 16] {
    let mut bytes: [u8; 16] = rand::random();
    bytes[..6].copy_from_slice(&now_ms.to_be_bytes()[2..]);
    bytes
}

/// Milliseconds since the Unix epoch, by the system's clock.
pub fn system_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64)
}
