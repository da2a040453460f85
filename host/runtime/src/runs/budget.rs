//! Bookings against a run's budget, for usage that the gate does not see, such as a model's.

use std::sync::Arc;

use lockgate_api::{ConflictKind, Error, NewReservation, Reservation, Result, Run, Settlement};
use lockgate_gate::{AMOUNT_MAX, Budget, FrozenRun, ReservationKey, RunId, Usage};
use lockgate_ledger::{BudgetChange, Redacted, ReservationStatus};
use lockgate_store::{Need, ReservationRecord, RunTx, Store};

use super::{
    live::{LiveRun, Runs},
    pause,
    validate::check_caps,
};
use crate::identity::{Action, Caller};

const TTL_SECONDS_DEFAULT: u64 = 600;
const TTL_SECONDS_MAX: u64 = 86_400;

/// Books, settles and releases usage, and raises caps.
pub struct Budgets {
    store: Arc<Store>,
    runs: Arc<Runs>,
}

impl Budgets {
    pub(crate) fn new(store: &Arc<Store>, runs: &Arc<Runs>) -> Arc<Self> {
        Arc::new(Self { store: Arc::clone(store), runs: Arc::clone(runs) })
    }

    /// Books an upper bound, or fails with [`Error::OverBudget`]. A retry books nothing more.
    pub async fn reserve(
        &self,
        caller: &Caller,
        run: &RunId,
        new: NewReservation,
    ) -> Result<Reservation> {
        let run = self.runs.run_for(caller, Action::SteerRun, run).await?;
        let ttl_seconds = new.ttl_seconds.unwrap_or(TTL_SECONDS_DEFAULT);
        if !(1..=TTL_SECONDS_MAX).contains(&ttl_seconds) {
            return Err(Error::invalid("ttl_seconds", format!("expected 1 to {TTL_SECONDS_MAX}")));
        }
        let booked = Usage { calls: new.calls, tokens: new.tokens, cost: new.cost };
        let (frozen, key) = (Arc::clone(&run.frozen), new.key.clone());
        self.change_reservation(&run, &new.key, move |tx, known, now_ms| match known {
            Some(known) if known.status == ReservationStatus::Released => Err(Error::conflict(
                ConflictKind::ReservationClosed(known.status),
                format!("the booking `{key}` was released: use a new key"),
            )),
            Some(known) if known.booked == booked => {
                require_in_time(tx, &frozen, now_ms).map(|()| known)
            }
            Some(_) => Err(Error::conflict(
                ConflictKind::IdInUse,
                format!("the key `{key}` already names a booking of other amounts"),
            )),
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
        let run = self.runs.run_for(caller, Action::SteerRun, run).await?;
        self.change_reservation(&run, key, move |tx, known, now_ms| {
            let known = known.ok_or(Error::NotFound("reservation"))?;
            let used = Usage {
                calls: real.calls.unwrap_or(known.booked.calls),
                tokens: real.tokens.unwrap_or(known.booked.tokens),
                cost: real.cost.unwrap_or(known.booked.cost),
            };
            match known.status {
                ReservationStatus::Settled if known.charged == used => Ok(known),
                ReservationStatus::Settled => Err(Error::conflict(
                    ConflictKind::ReservationClosed(known.status),
                    "this reservation is already settled, with other amounts",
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
        let run = self.runs.run_for(caller, Action::SteerRun, run).await?;
        self.change_reservation(&run, key, |tx, known, now_ms| {
            let known = known.ok_or(Error::NotFound("reservation"))?;
            match known.status {
                ReservationStatus::Open => {
                    charge(tx, known, BudgetChange::Released, Usage::default(), now_ms)
                }
                ReservationStatus::Released => Ok(known),
                other => Err(Error::conflict(
                    ConflictKind::ReservationClosed(known.status),
                    format!("this reservation is already {}", other.as_str()),
                )),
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
        self.runs.run_to_read(caller, run).await?;
        self.store.reservation(run, key).await?.map(shown).ok_or(Error::NotFound("reservation"))
    }

    /// Raises the caps that `wanted` gives, on the record. A cap cannot be lowered or added.
    pub async fn raise_budget(&self, caller: &Caller, run: &RunId, wanted: Budget) -> Result<Run> {
        let by = caller.may(Action::RaiseBudget)?.clone();
        let run = self.runs.run_for(caller, Action::RaiseBudget, run).await?;
        check_caps(&wanted, "")?;
        let (needs, frozen) = (vec![Need::Threads], Arc::clone(&run.frozen));
        let raised = self.runs.change(&run, needs, move |tx, now_ms| {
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
        self.runs.view_of(&run).await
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
        let needs = vec![Need::Reservation(key.clone())];
        let key = key.clone();
        let changed = self.runs.change(run, needs, move |tx, now_ms| {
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
        changed.await?.map(shown)
    }
}

pub fn book(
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
pub fn charge(
    tx: &mut RunTx<'_>,
    earlier: ReservationRecord,
    change: BudgetChange,
    charged: Usage,
    now_ms: u64,
) -> Result<ReservationRecord> {
    let used = tx.state().used.minus(earlier.charged).plus(charged);
    tx.state().used = used.ok_or_else(|| {
        Error::Invalid(format!("the run's usage would pass the limit of {AMOUNT_MAX}").into())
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
pub fn require_in_time(tx: &mut RunTx<'_>, run: &FrozenRun, now_ms: u64) -> Result<()> {
    let state = tx.state();
    if state.ended {
        return Err(Error::RunEnded);
    }
    let elapsed_ms = now_ms.saturating_sub(run.created_at_ms);
    state.budget.fits(state.used, Usage::default(), elapsed_ms).map_err(Error::OverBudget)
}

fn shown(
    ReservationRecord { key, booked, charged, expires_at_ms, status }: ReservationRecord,
) -> Reservation {
    Reservation::new(key, status, booked, charged, expires_at_ms)
}
