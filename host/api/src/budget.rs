//! Bookings against a run's budget.

use lockgate_gate::{ReservationKey, Usage};
use lockgate_ledger::ReservationStatus;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewReservation {
    /// Names the booking within its run. Sending it again is a retry.
    pub key: ReservationKey,
    #[serde(default)]
    pub calls: u64,
    /// The most that the work could use.
    #[serde(default)]
    pub tokens: u64,
    #[serde(default)]
    pub cost: u64,
    /// If it is neither settled nor released in this time, it is charged in full. 600 by default.
    pub ttl_seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reservation {
    pub key: ReservationKey,
    pub status: ReservationStatus,
    pub booked: Usage,
    /// What it counts for in the run's `used`.
    pub charged: Usage,
    pub expires_at_ms: u64,
}

/// The real usage. What it leaves out stays charged as it was booked.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Settlement {
    pub calls: Option<u64>,
    pub tokens: Option<u64>,
    pub cost: Option<u64>,
}

impl From<Usage> for Settlement {
    fn from(Usage { calls, tokens, cost }: Usage) -> Self {
        Self { calls: Some(calls), tokens: Some(tokens), cost: Some(cost) }
    }
}

impl NewReservation {
    pub fn new(key: ReservationKey, Usage { calls, tokens, cost }: Usage) -> Self {
        Self { key, calls, tokens, cost, ttl_seconds: None }
    }
}

impl Reservation {
    #[doc(hidden)]
    pub fn new(
        key: ReservationKey,
        status: ReservationStatus,
        booked: Usage,
        charged: Usage,
        expires_at_ms: u64,
    ) -> Self {
        Self { key, status, booked, charged, expires_at_ms }
    }
}
