//! Where a card or a reservation stands, as the store keeps it and the API shows it.

use std::str::FromStr;

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};

/// One member's approval, and the card's groups that they are in. It stands for one of them.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CastVote {
    /// The member who approved.
    pub by: Name,
    /// The card's groups that the member is in.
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
            /// The name that it has in JSON.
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
    /// Whether an approval card is still waiting, and how it ended if not.
    ApprovalStatus {
        /// The call waits for an answer, and must not run yet.
        Pending = "pending",
        /// The gate then ran again, and may still have denied the call.
        Approved = "approved",
        /// A reviewer refused the call.
        Denied = "denied",
        /// Nobody answered in time, so the call was denied.
        Expired = "expired",
        /// Its run ended first, or its turn was interrupted.
        Closed = "closed",
    }
}

status! {
    /// What has become of a booking against a run's budget.
    ReservationStatus {
        /// The amount is held against the budget.
        Open = "open",
        /// The actual usage was charged in place of the amount held.
        Settled = "settled",
        /// The amount was given back, and nothing was charged.
        Released = "released",
        /// Charged in full, unless it is settled late.
        Expired = "expired",
    }
}
