//! Bookings against a run's budget.

use lockgate_gate::{ReservationKey, Usage};
use lockgate_ledger::ReservationStatus;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A request to book part of a run's budget before some work is done.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewReservation {
    /// Names the booking within its run. Sending it again is a retry.
    pub key: ReservationKey,
    /// The most calls that the work could use.
    #[serde(default)]
    pub calls: u64,
    /// The most tokens that the work could use.
    #[serde(default)]
    pub tokens: u64,
    /// The most that the work could cost, in the unit of `max_cost`.
    #[serde(default)]
    pub cost: u64,
    /// If it is neither settled nor released in this time, it is charged in full. 600 by default.
    pub ttl_seconds: Option<u64>,
}

impl NewReservation {
    /// A booking of these amounts that stays open for 600 seconds.
    pub fn new(key: ReservationKey, Usage { calls, tokens, cost }: Usage) -> Self {
        Self { key, calls, tokens, cost, ttl_seconds: None }
    }
}

/// A booking against a run's budget.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reservation {
    /// The key that the booking was made with.
    pub key: ReservationKey,
    /// Whether the booking is open, or how it closed.
    pub status: ReservationStatus,
    /// The amounts that were booked.
    pub booked: Usage,
    /// What the booking counts for in the run's `used`.
    pub charged: Usage,
    /// When the booking is charged in full if it is still open, in Unix milliseconds.
    pub expires_at_ms: u64,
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

/// The real usage of booked work. An amount that is left out stays charged as it was booked.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Settlement {
    /// The calls that the work used.
    pub calls: Option<u64>,
    /// The tokens that the work used.
    pub tokens: Option<u64>,
    /// What the work cost, in the unit of `max_cost`.
    pub cost: Option<u64>,
}

impl From<Usage> for Settlement {
    fn from(Usage { calls, tokens, cost }: Usage) -> Self {
        Self { calls: Some(calls), tokens: Some(tokens), cost: Some(cost) }
    }
}
