//! The bounds on tables, and the checks that each row passes however it arrives.

use lockgate_gate::json;
use serde_json::Value;

pub const TABLES_MAX: usize = 256;
/// A load keeps 32 bytes in memory for each row.
pub const ROWS_MAX: u64 = 5_000_000;
/// It bounds a file, and also its rows once they are JSON, which repeats the columns' names.
pub const FILE_BYTES_MAX: u64 = 1 << 30;
/// A patch is one transaction, which other writes wait for.
pub const PATCH_KEYS_MAX: usize = 10_000;
pub const PATCH_BYTES_MAX: usize = 8 << 20;
pub const KEYS_READ_MAX: usize = 100;
pub const MAX_AGE_SECONDS_MAX: u64 = 3_650 * 86_400;

/// A policy cannot look up a longer key.
const KEY_BYTES_MAX: usize = 1024;
/// Each value that a policy reads is copied into the call's evidence.
const VALUE_BYTES_MAX: usize = 64 << 10;
const VALUE_DEPTH_MAX: usize = 32;

/// Checks a row, and returns its value in the one spelling that is stored. An error quotes neither.
pub fn checked_row(key: &str, json: &str) -> Result<String, String> {
    checked_value(key, &parse(json)?)
}

pub(crate) fn parse(json: &str) -> Result<Value, String> {
    json::parse(json, VALUE_DEPTH_MAX).map_err(|error| format!("in the value: {error}"))
}

pub(crate) fn checked_value(key: &str, value: &Value) -> Result<String, String> {
    check_key(key)?;
    let text = json::canonical(value);
    if text.len() > VALUE_BYTES_MAX {
        return Err(format!("the value is past the size limit of {VALUE_BYTES_MAX} bytes"));
    }
    Ok(text)
}

pub(crate) fn check_key(key: &str) -> Result<(), String> {
    if key.is_empty() {
        Err("the key is empty".into())
    } else if key.len() > KEY_BYTES_MAX {
        Err(format!("the key is past the size limit of {KEY_BYTES_MAX} bytes"))
    } else if key.contains(char::is_control) {
        Err("the key has a tab, a line break or another control character".into())
    } else if key.trim() != key {
        Err("the key starts or ends with a space, and keys match exactly".into())
    } else {
        Ok(())
    }
}
