//! Strings that are bounded in length and alphabet, and so may enter the ledger.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// States the rule that a name broke, and never repeats the name.
#[derive(Debug, thiserror::Error)]
#[error("{what} is 1 to {bytes_max} {alphabet}")]
pub struct InvalidName {
    what: &'static str,
    bytes_max: usize,
    alphabet: &'static str,
}

macro_rules! bounded_name {
    ($(#[$doc:meta])* $type:ident, $what:literal, $bytes_max:literal, $alphabet:literal, $permits:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        pub struct $type(Arc<str>);

        impl $type {
            /// The text exactly as it was parsed.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                if (1..=$bytes_max).contains(&text.len()) && text.chars().all($permits) {
                    Ok(Self(text.into()))
                } else {
                    Err(InvalidName { what: $what, bytes_max: $bytes_max, alphabet: $alphabet })
                }
            }
        }

        impl TryFrom<String> for $type {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

fn in_id(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.:-".contains(c)
}

fn in_code(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || "_.-".contains(c)
}

bounded_name! {
    /// The agent's name for one call, unique within its run.
    CallId, "a tool call id", 128, "characters of A-Z a-z 0-9 _ . : -", in_id
}
bounded_name! {
    /// The caller's name for one booking, unique within its run.
    ReservationKey, "a reservation key", 128, "characters of A-Z a-z 0-9 _ . : -", in_id
}
bounded_name! {
    /// Names a run.
    RunId, "a run id", 64, "characters of a-z 0-9 _ . -", in_code
}
bounded_name! {
    /// Names an approval card.
    ApprovalId, "an approval id", 64, "characters of a-z 0-9 _ . -", in_code
}
bounded_name! {
    /// A constant that says why, such as `over_limit`.
    Code, "a reason code", 64, "characters of a-z 0-9 _ . -", in_code
}
bounded_name! {
    /// What an operator calls a bundle, a policy, a group, a tenant or a member.
    Name, "a name", 64, "characters of A-Z a-z 0-9 _ . @ -",
    |c: char| c.is_ascii_alphanumeric() || "_.@-".contains(c)
}
bounded_name! {
    /// A tool's name in a frozen set.
    ToolName, "a tool name", 256, "bytes, without control characters", |c: char| !c.is_control()
}

impl Code {
    /// For codes written in the host's source.
    #[doc(hidden)]
    pub fn constant(code: &'static str) -> Self {
        debug_assert!(code.parse::<Self>().is_ok(), "{code}");
        Self(code.into())
    }
}

impl Name {
    /// For names written in the host's source.
    #[doc(hidden)]
    pub fn constant(name: &'static str) -> Self {
        debug_assert!(name.parse::<Self>().is_ok(), "{name}");
        Self(name.into())
    }
}

impl RunId {
    /// Makes the id `run_` followed by the bytes in hex.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(id_in_hex(b"run_", bytes))
    }
}

impl ApprovalId {
    /// Makes the id `apr_` followed by the bytes in hex.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(id_in_hex(b"apr_", bytes))
    }
}

fn id_in_hex(prefix: &[u8; 4], bytes: [u8; 16]) -> Arc<str> {
    let mut text = [0; 4 + 32];
    text[..4].copy_from_slice(prefix);
    // Neither step can fail: the buffer has the exact size, and holds only ASCII.
    let _ = hex::encode_to_slice(bytes, &mut text[4..]);
    std::str::from_utf8(&text).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_id_is_bounded_in_length_and_alphabet() {
        for (id, valid) in [
            ("toolu_01A:b.c-d", true),
            (&"x".repeat(128), true),
            (&"x".repeat(129), false),
            ("", false),
            ("my password", false),
            ("é", false),
            ("a\n", false),
        ] {
            assert_eq!(id.parse::<CallId>().is_ok(), valid, "{id:?}");
        }
    }
}
