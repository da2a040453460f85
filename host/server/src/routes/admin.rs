//! Tenants, and what their owners set.

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use lockgate_gate::Name;
use lockgate_service::{
    Hold, Lockgate, Member, MemberChange, Named, NewHold, NewMember, NewProfile, NewToken,
    NewWebhook, Page, Profile, Settings, SettingsChange, Token, TokenCreated, Upload, Webhook,
    WebhookChange, WebhookChanged, WebhookCreated,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, Created};
use crate::extract::{Bearer, Body, Path, Query, upload};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct After {
    /// The `next` of the page before.
    pub after: Option<Name>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewTenant {
    name: Name,
}

#[derive(Serialize, ToSchema)]
struct Tenants {
    tenants: Vec<Name>,
}

pub fn routes() -> OpenApiRouter<Lockgate> {
    OpenApiRouter::new()
        .routes(routes!(list_tenants, create_tenant))
        .routes(routes!(get_settings, change_settings))
        .routes(routes!(list_members))
        .routes(routes!(put_member, change_member, remove_member))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(list_profiles))
        .routes(routes!(put_profile, remove_profile))
        .routes(routes!(list_webhooks))
        .routes(routes!(put_webhook, change_webhook, remove_webhook))
        .routes(routes!(list_holds))
        .routes(routes!(put_hold, release_hold))
}

/// Every tenant. Only for the admin token.
#[utoipa::path(get, path = "/v1/tenants", tag = "admin",
    responses((status = OK, body = Tenants)))]
async fn list_tenants(State(gate): State<Lockgate>, Bearer(caller): Bearer) -> Answer<Tenants> {
    Ok(Json(Tenants { tenants: gate.tenants(&caller).await? }))
}

/// Create a tenant. The admin token then acts in it with the header `Lockgate-Tenant`.
#[utoipa::path(post, path = "/v1/tenants", tag = "admin", request_body = NewTenant,
    responses((status = CREATED, body = Named<Settings>)))]
async fn create_tenant(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Body(new): Body<NewTenant>,
) -> Created<Named<Settings>> {
    Ok((StatusCode::CREATED, Json(gate.create_tenant(&caller, &new.name).await?)))
}

/// The tenant's settings.
#[utoipa::path(get, path = "/v1/settings", tag = "admin",
    responses((status = OK, body = Settings)))]
async fn get_settings(State(gate): State<Lockgate>, Bearer(caller): Bearer) -> Answer<Settings> {
    Ok(Json(gate.settings(&caller).await?))
}

/// Change those of the tenant's settings that are given.
#[utoipa::path(put, path = "/v1/settings", tag = "admin", request_body = SettingsChange,
    responses((status = OK, body = Settings)))]
async fn change_settings(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Body(change): Body<SettingsChange>,
) -> Answer<Settings> {
    Ok(Json(gate.change_settings(&caller, change).await?))
}

/// A page of members.
#[utoipa::path(get, path = "/v1/members", tag = "admin", params(After),
    responses((status = OK, body = Page<Member>)))]
async fn list_members(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Member>> {
    Ok(Json(gate.list(&caller, after.as_ref()).await?))
}

/// Add a member, or replace all that is set for them.
#[utoipa::path(put, path = "/v1/members/{name}", tag = "admin", request_body = NewMember, params(("name" = String, Path)),
    responses((status = OK, body = Named<Member>)))]
async fn put_member(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewMember>,
) -> Answer<Named<Member>> {
    Ok(Json(gate.put_member(&caller, &name, new).await?))
}

/// Add a member, or change the fields that are given and keep the rest.
#[utoipa::path(patch, path = "/v1/members/{name}", tag = "admin", request_body = MemberChange, params(("name" = String, Path)),
    responses((status = OK, body = Named<Member>)))]
async fn change_member(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(change): Body<MemberChange>,
) -> Answer<Named<Member>> {
    Ok(Json(gate.change_member(&caller, &name, change).await?))
}

/// Remove a member, which ends their tokens.
#[utoipa::path(delete, path = "/v1/members/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Member>)))]
async fn remove_member(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Member>> {
    Ok(Json(gate.remove_member(&caller, &name).await?))
}

/// A page of tokens, without their secrets.
#[utoipa::path(get, path = "/v1/tokens", tag = "admin", params(After),
    responses((status = OK, body = Page<Token>)))]
async fn list_tokens(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Token>> {
    Ok(Json(gate.list(&caller, after.as_ref()).await?))
}

/// Create a token for a member.
#[utoipa::path(post, path = "/v1/tokens", tag = "admin", request_body = NewToken,
    responses((status = CREATED, body = TokenCreated)))]
async fn create_token(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Body(new): Body<NewToken>,
) -> Created<TokenCreated> {
    Ok((StatusCode::CREATED, Json(gate.create_token(&caller, new).await?)))
}

/// Revoke a token, at once on every replica.
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Token>)))]
async fn revoke_token(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Token>> {
    Ok(Json(gate.revoke_token(&caller, &name).await?))
}

/// A page of run profiles.
#[utoipa::path(get, path = "/v1/profiles", tag = "admin", params(After),
    responses((status = OK, body = Page<Profile>)))]
async fn list_profiles(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Profile>> {
    Ok(Json(gate.list(&caller, after.as_ref()).await?))
}

/// Add or replace a run profile.
#[utoipa::path(put, path = "/v1/profiles/{name}", tag = "admin", request_body = NewProfile, params(("name" = String, Path)),
    responses((status = OK, body = Named<Profile>)))]
async fn put_profile(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    request: Request,
) -> Answer<Named<Profile>> {
    let new: NewProfile = upload(&gate, &caller, Upload::Profile, request).await?;
    Ok(Json(gate.put_profile(&caller, &name, new).await?))
}

/// Remove a run profile.
#[utoipa::path(delete, path = "/v1/profiles/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Profile>)))]
async fn remove_profile(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Profile>> {
    Ok(Json(gate.remove_profile(&caller, &name).await?))
}

/// A page of webhooks.
#[utoipa::path(get, path = "/v1/webhooks", tag = "admin", params(After),
    responses((status = OK, body = Page<Webhook>)))]
async fn list_webhooks(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Webhook>> {
    Ok(Json(gate.list(&caller, after.as_ref()).await?))
}

/// Add or replace a webhook, with a new secret.
#[utoipa::path(put, path = "/v1/webhooks/{name}", tag = "admin", request_body = NewWebhook, params(("name" = String, Path)),
    responses((status = OK, body = WebhookCreated)))]
async fn put_webhook(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewWebhook>,
) -> Answer<WebhookCreated> {
    Ok(Json(gate.put_webhook(&caller, &name, new).await?))
}

/// Add a webhook, or change the fields that are given and keep the rest, its secret included.
#[utoipa::path(patch, path = "/v1/webhooks/{name}", tag = "admin", request_body = WebhookChange, params(("name" = String, Path)),
    responses((status = OK, body = WebhookChanged)))]
async fn change_webhook(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(change): Body<WebhookChange>,
) -> Answer<WebhookChanged> {
    Ok(Json(gate.change_webhook(&caller, &name, change).await?))
}

/// Remove a webhook.
#[utoipa::path(delete, path = "/v1/webhooks/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Webhook>)))]
async fn remove_webhook(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Webhook>> {
    Ok(Json(gate.remove_webhook(&caller, &name).await?))
}

/// A page of holds.
#[utoipa::path(get, path = "/v1/holds", tag = "admin", params(After),
    responses((status = OK, body = Page<Hold>)))]
async fn list_holds(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Hold>> {
    Ok(Json(gate.list(&caller, after.as_ref()).await?))
}

/// Stop the clock on evidence. The name is a run's id, or `all`.
#[utoipa::path(put, path = "/v1/holds/{name}", tag = "admin", request_body = NewHold, params(("name" = String, Path)),
    responses((status = OK, body = Named<Hold>)))]
async fn put_hold(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewHold>,
) -> Answer<Named<Hold>> {
    Ok(Json(gate.put_hold(&caller, &name, new).await?))
}

/// Release a hold.
#[utoipa::path(delete, path = "/v1/holds/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Hold>)))]
async fn release_hold(
    State(gate): State<Lockgate>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Hold>> {
    Ok(Json(gate.release_hold(&caller, &name).await?))
}
