//! Bookings against a run's budget.

use lockgate_service::{
    Budget, ConflictKind, Error, NewReservation, ReservationKey, ReservationStatus, Settlement,
    Usage,
};

use crate::desk::{Desk, conflict_of, new_run};

#[tokio::test]
async fn a_booking_counts_until_it_is_settled_or_released() {
    let Desk { gate, admin } = Desk::in_memory().await;
    let cap = |tokens| {
        let mut budget = Budget::default();
        budget.max_tokens = Some(tokens);
        budget
    };
    let mut new = new_run();
    new.budget = Some(cap(100));
    let run = gate.create_run(&admin, new).await.unwrap().id;
    let [first, second]: [ReservationKey; 2] = ["first", "second"].map(|key| key.parse().unwrap());
    let reserve = |key: &ReservationKey, tokens| {
        let most = Usage { tokens, ..Usage::default() };
        gate.reserve(&admin, &run, NewReservation::new(key.clone(), most))
    };

    reserve(&first, 80).await.unwrap();
    assert_eq!(conflict_of(reserve(&first, 10).await), ConflictKind::IdInUse);
    assert!(matches!(reserve(&second, 80).await, Err(Error::OverBudget(_))));
    gate.raise_budget(&admin, &run, cap(160)).await.unwrap();
    reserve(&second, 80).await.unwrap();

    let mut real = Settlement::default();
    real.tokens = Some(30);
    gate.settle(&admin, &run, &first, real).await.unwrap();
    gate.release(&admin, &run, &second).await.unwrap();
    assert_eq!(gate.run(&admin, &run).await.unwrap().used.tokens, 30);
    let released = gate.reservation(&admin, &run, &second).await.unwrap();
    assert_eq!(released.status, ReservationStatus::Released);
    let closed = ConflictKind::ReservationClosed(ReservationStatus::Settled);
    assert_eq!(conflict_of(gate.release(&admin, &run, &first).await), closed);
}
