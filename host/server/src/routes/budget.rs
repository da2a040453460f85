use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use lockgate_api::{NewReservation, Reservation, Run, Settlement};
use lockgate_gate::{Budget, ReservationKey, RunId};
use lockgate_runtime::runs::Budgets;

use super::{Answer, Created};
use crate::{
    extract::{Bearer, Body, Path},
    problem::Problem,
};

/// Raise the caps given, on the record.
#[utoipa::path(post, path = "/v1/runs/{id}/budget", tag = "budget", request_body = Budget,
    params(("id" = String, Path)), responses((status = OK, body = Run)))]
pub async fn raise_budget(
    State(budgets): State<Arc<Budgets>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Body(budget): Body<Budget>,
) -> Answer<Run> {
    Ok(Json(budgets.raise_budget(&caller, &id, budget).await?))
}

/// Book an upper bound on some work's usage, before starting it.
#[utoipa::path(post, path = "/v1/runs/{id}/reservations", tag = "budget", request_body = NewReservation,
    params(("id" = String, Path)),
    responses(
        (status = CREATED, body = Reservation, description = "Booked, now or by an earlier try."),
        (status = PAYMENT_REQUIRED, body = Problem, content_type = "application/problem+json",
            description = "It does not fit the budget. Nothing was booked."),
    ))]
pub async fn create_reservation(
    State(budgets): State<Arc<Budgets>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Body(new): Body<NewReservation>,
) -> Created<Reservation> {
    Ok((StatusCode::CREATED, Json(budgets.reserve(&caller, &id, new).await?)))
}

/// Where a booking stands.
#[utoipa::path(get, path = "/v1/runs/{id}/reservations/{key}", tag = "budget",
    params(("id" = String, Path), ("key" = String, Path)), responses((status = OK, body = Reservation)))]
pub async fn get_reservation(
    State(budgets): State<Arc<Budgets>>,
    Bearer(caller): Bearer,
    Path((id, key)): Path<(RunId, ReservationKey)>,
) -> Answer<Reservation> {
    Ok(Json(budgets.reservation(&caller, &id, &key).await?))
}

/// Replace a booking with the real usage. A retry, or a late settle, counts once.
#[utoipa::path(post, path = "/v1/runs/{id}/reservations/{key}/settle", tag = "budget", request_body = Settlement,
    params(("id" = String, Path), ("key" = String, Path)), responses((status = OK, body = Reservation)))]
pub async fn settle_reservation(
    State(budgets): State<Arc<Budgets>>,
    Bearer(caller): Bearer,
    Path((id, key)): Path<(RunId, ReservationKey)>,
    Body(used): Body<Settlement>,
) -> Answer<Reservation> {
    Ok(Json(budgets.settle(&caller, &id, &key, used).await?))
}

/// Give back a booking whose work never started.
#[utoipa::path(post, path = "/v1/runs/{id}/reservations/{key}/release", tag = "budget",
    params(("id" = String, Path), ("key" = String, Path)), responses((status = OK, body = Reservation)))]
pub async fn release_reservation(
    State(budgets): State<Arc<Budgets>>,
    Bearer(caller): Bearer,
    Path((id, key)): Path<(RunId, ReservationKey)>,
) -> Answer<Reservation> {
    Ok(Json(budgets.release(&caller, &id, &key).await?))
}
