//! Bookings against a run's budget, for usage that the gate does not see, such as a model's.

use std::sync::Arc;

use lockgate_gate::{AMOUNT_MAX, Budget, FrozenRun, ReservationKey, RunId, Usage};
use lockgate_ledger::{BudgetChange, Redacted};
use lockgate_store::{Needs, ReservationRecord, ReservationStatus, RunTx};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Result, Run, access::Action, new_run::check_caps, runs::LiveRun,
    threads::pause,
};

const TTL_SECONDS_DEFAULT: u64 = 600;
const TTL_SECONDS_MAX: u64 = 86_400;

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

impl From<ReservationRecord> for Reservation {
    fn from(
        ReservationRecord { key, booked, charged, expires_at_ms, status }: ReservationRecord,
    ) -> Self {
        Self { key, status, booked, charged, expires_at_ms }
    }
}

impl Lockgate {
    /// Books an upper bound, or fails with [`Error::OverBudget`]. A retry books nothing more.
    pub async fn reserve(
        &self,
        caller: &Caller,
        run: &RunId,
        new: NewReservation,
    ) -> Result<Reservation> {
        let run = self.run_for(caller, Action::SteerRun, run).await?;
        let ttl_seconds = new.ttl_seconds.unwrap_or(TTL_SECONDS_DEFAULT);
        if !(1..=TTL_SECONDS_MAX).contains(&ttl_seconds) {
            return Err(Error::invalid("ttl_seconds", format!("expected 1 to {TTL_SECONDS_MAX}")));
        }
        let booked = Usage { calls: new.calls, tokens: new.tokens, cost: new.cost };
        let (frozen, key) = (Arc::clone(&run.frozen), new.key.clone());
        self.change_reservation(&run, &new.key, move |tx, known, now_ms| match known {
            Some(known) if known.status == ReservationStatus::Released => {
                Err(Error::Conflict(format!("the booking `{key}` was released: use a new key")))
            }
            Some(known) if known.booked == booked => {
                require_in_time(tx, &frozen, now_ms).map(|()| known)
            }
            Some(_) => Err(Error::Conflict(format!(
                "the key `{key}` already names a booking of other amounts"
            ))),
            None => book(tx, &frozen, key, booked, now_ms + ttl_seconds * 1000, now_ms),
        })
        .await
    }

    /// Replaces a booking with the real usage, even if that is more, or comes late. It counts once.
    pub async fn settle(
        &self,
        caller: &Caller,
        run: &RunId,
        key: &ReservationKey,
        real: Settlement,
    ) -> Result<Reservation> {
        let run = self.run_for(caller, Action::SteerRun, run).await?;
        self.change_reservation(&run, key, move |tx, known, now_ms| {
            let known = known.ok_or(Error::NotFound("reservation"))?;
            let used = Usage {
                calls: real.calls.unwrap_or(known.booked.calls),
                tokens: real.tokens.unwrap_or(known.booked.tokens),
                cost: real.cost.unwrap_or(known.booked.cost),
            };
            match known.status {
                ReservationStatus::Settled if known.charged == used => Ok(known),
                ReservationStatus::Settled => Err(Error::Conflict(
                    "this reservation is already settled, with other amounts".into(),
                )),
                // Even after a release: usage that really happened is never dropped.
                _ => charge(tx, known, BudgetChange::Settled, used, now_ms),
            }
        })
        .await
    }

    /// Gives back a booking whose work never started.
    pub async fn release(
        &self,
        caller: &Caller,
        run: &RunId,
        key: &ReservationKey,
    ) -> Result<Reservation> {
        let run = self.run_for(caller, Action::SteerRun, run).await?;
        self.change_reservation(&run, key, |tx, known, now_ms| {
            let known = known.ok_or(Error::NotFound("reservation"))?;
            match known.status {
                ReservationStatus::Open => {
                    charge(tx, known, BudgetChange::Released, Usage::default(), now_ms)
                }
                ReservationStatus::Released => Ok(known),
                other => {
                    Err(Error::Conflict(format!("this reservation is already {}", other.as_str())))
                }
            }
        })
        .await
    }

    pub async fn reservation(
        &self,
        caller: &Caller,
        run: &RunId,
        key: &ReservationKey,
    ) -> Result<Reservation> {
        self.run_to_read(caller, run).await?;
        self.0
            .store
            .reservation(run, key)
            .await?
            .map(Into::into)
            .ok_or(Error::NotFound("reservation"))
    }

    /// Raises the caps that `wanted` gives, on the record. A cap cannot be lowered or added.
    pub async fn raise_budget(&self, caller: &Caller, run: &RunId, wanted: Budget) -> Result<Run> {
        let by = caller.may(Action::RaiseBudget)?.clone();
        let run = self.run_for(caller, Action::RaiseBudget, run).await?;
        check_caps(&wanted, "")?;
        let (needs, frozen) =
            (Needs { threads: true, ..Needs::default() }, Arc::clone(&run.frozen));
        let raised = self.change_run(&run, needs, move |tx, now_ms| {
            let from = tx.state().budget;
            let to = from
                .raised_to(&wanted)
                .map_err(|cap| Error::invalid(cap, "a budget can only be raised"))?;
            if to != from {
                tx.state().budget = to;
                tx.append(now_ms, Redacted::budget_raised(from, to, &by));
                pause::lift(tx, &frozen, now_ms);
            }
            Ok::<_, Error>(())
        });
        raised.await??;
        self.view_of(&run).await
    }

    /// Does nothing unless the reservation is open and overdue.
    pub(crate) async fn expire_reservation(
        &self,
        run: &LiveRun,
        key: &ReservationKey,
    ) -> Result<()> {
        self.change_reservation(run, key, |_, known, _| known.ok_or(Error::NotFound("reservation")))
            .await
            .map(drop)
    }

    /// Gives `change` the reservation, expired first if it is overdue.
    async fn change_reservation<F>(
        &self,
        run: &LiveRun,
        key: &ReservationKey,
        change: F,
    ) -> Result<Reservation>
    where
        F: FnOnce(&mut RunTx<'_>, Option<ReservationRecord>, u64) -> Result<ReservationRecord>,
        F: Send + Sync + 'static,
    {
        let needs = Needs { reservation: Some(key.clone()), ..Needs::default() };
        let key = key.clone();
        let changed = self.change_run(run, needs, move |tx, now_ms| {
            let known = match tx.reservation(&key).cloned() {
                Some(open)
                    if open.status == ReservationStatus::Open && now_ms >= open.expires_at_ms =>
                {
                    let in_full = open.booked;
                    Some(charge(tx, open, BudgetChange::Expired, in_full, now_ms)?)
                }
                known => known,
            };
            change(tx, known, now_ms)
        });
        changed.await?.map(Into::into)
    }
}

pub(crate) fn book(
    tx: &mut RunTx<'_>,
    run: &FrozenRun,
    key: ReservationKey,
    booked: Usage,
    expires_at_ms: u64,
    now_ms: u64,
) -> Result<ReservationRecord> {
    require_in_time(tx, run, now_ms)?;
    let state = *tx.state();
    state
        .budget
        .fits(state.used, booked, now_ms.saturating_sub(run.created_at_ms))
        .map_err(Error::OverBudget)?;
    let open = ReservationRecord {
        key,
        booked,
        charged: Usage::default(),
        expires_at_ms,
        status: ReservationStatus::Open,
    };
    charge(tx, open, BudgetChange::Reserved, booked, now_ms)
}

/// Makes a reservation count for `charged`, in place of what it counted for before.
pub(crate) fn charge(
    tx: &mut RunTx<'_>,
    earlier: ReservationRecord,
    change: BudgetChange,
    charged: Usage,
    now_ms: u64,
) -> Result<ReservationRecord> {
    let used = tx.state().used.minus(earlier.charged).plus(charged);
    tx.state().used = used.ok_or_else(|| {
        Error::Invalid(format!("the run's usage would pass the limit of {AMOUNT_MAX}"))
    })?;
    let status = match change {
        BudgetChange::Reserved => ReservationStatus::Open,
        BudgetChange::Settled => ReservationStatus::Settled,
        BudgetChange::Released => ReservationStatus::Released,
        BudgetChange::Expired => ReservationStatus::Expired,
    };
    tx.append(now_ms, Redacted::reservation(change, &earlier.key, charged));
    let reservation = ReservationRecord { charged, status, ..earlier };
    tx.put_reservation(reservation.clone());
    Ok(reservation)
}

/// Fails once the run has ended, or is past `max_wall_seconds`.
pub(crate) fn require_in_time(tx: &mut RunTx<'_>, run: &FrozenRun, now_ms: u64) -> Result<()> {
    let state = tx.state();
    if state.ended {
        return Err(Error::RunEnded);
    }
    let elapsed_ms = now_ms.saturating_sub(run.created_at_ms);
    state.budget.fits(state.used, Usage::default(), elapsed_ms).map_err(Error::OverBudget)
}
