//! Where a card or a reservation stands, as the store keeps it and the API shows it.

use std::str::FromStr;

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};

/// One member's approval, and the card's groups that they are in. It stands for one of them.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CastVote {
    pub by: Name,
    pub groups: Vec<Name>,
}

macro_rules! status {
    ($(#[$doc:meta])* $type:ident { $($(#[$each:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$each])* $variant,)*
        }

        impl $type {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl FromStr for $type {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, &'static str> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(concat!("a status is one of:" $(, " ", $text)*)),
                }
            }
        }
    };
}

status! {
    ApprovalStatus {
        Pending = "pending",
        /// The gate then ran again, and may still have denied the call.
        Approved = "approved",
        Denied = "denied",
        Expired = "expired",
        /// Its run ended first, or its turn was interrupted.
        Closed = "closed",
    }
}

status! {
    ReservationStatus {
        Open = "open",
        Settled = "settled",
        Released = "released",
        /// Charged in full, unless it is settled late.
        Expired = "expired",
    }
}
