//! Tenants, and what their owners set.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use lockgate_api::{
    Hold, Member, MemberChange, Named, NewHold, NewMember, NewProfile, NewToken, NewWebhook, Page,
    Profile, Settings, SettingsChange, Token, TokenCreated, Webhook, WebhookChange, WebhookChanged,
    WebhookCreated,
};
use lockgate_gate::Name;
use lockgate_runtime::{
    approvals::Webhooks,
    audit::Retention,
    identity::{Members, Upload},
    runs::Profiles,
    tenants::Tenants,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Answer, Created};
use crate::{
    App,
    extract::{Bearer, Body, Path, Query, upload},
};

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
#[schema(as = Tenants)]
struct TenantList {
    tenants: Vec<Name>,
}

pub fn routes() -> OpenApiRouter<App> {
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
    responses((status = OK, body = TenantList)))]
async fn list_tenants(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
) -> Answer<TenantList> {
    Ok(Json(TenantList { tenants: tenants.tenants(&caller).await? }))
}

/// Create a tenant. The admin token then acts in it with the header `Lockgate-Tenant`.
#[utoipa::path(post, path = "/v1/tenants", tag = "admin", request_body = NewTenant,
    responses((status = CREATED, body = Named<Settings>)))]
async fn create_tenant(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Body(new): Body<NewTenant>,
) -> Created<Named<Settings>> {
    Ok((StatusCode::CREATED, Json(tenants.create_tenant(&caller, &new.name).await?)))
}

/// The tenant's settings.
#[utoipa::path(get, path = "/v1/settings", tag = "admin",
    responses((status = OK, body = Settings)))]
async fn get_settings(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
) -> Answer<Settings> {
    Ok(Json(tenants.settings(&caller).await?))
}

/// Change those of the tenant's settings that are given.
#[utoipa::path(put, path = "/v1/settings", tag = "admin", request_body = SettingsChange,
    responses((status = OK, body = Settings)))]
async fn change_settings(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Body(change): Body<SettingsChange>,
) -> Answer<Settings> {
    Ok(Json(tenants.change_settings(&caller, change).await?))
}

/// A page of members.
#[utoipa::path(get, path = "/v1/members", tag = "admin", params(After),
    responses((status = OK, body = Page<Member>)))]
async fn list_members(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Member>> {
    Ok(Json(tenants.list(&caller, after.as_ref()).await?))
}

/// Add a member, or replace all that is set for them.
#[utoipa::path(put, path = "/v1/members/{name}", tag = "admin", request_body = NewMember, params(("name" = String, Path)),
    responses((status = OK, body = Named<Member>)))]
async fn put_member(
    State(members): State<Arc<Members>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewMember>,
) -> Answer<Named<Member>> {
    Ok(Json(members.put_member(&caller, &name, new).await?))
}

/// Add a member, or change the fields that are given and keep the rest.
#[utoipa::path(patch, path = "/v1/members/{name}", tag = "admin", request_body = MemberChange, params(("name" = String, Path)),
    responses((status = OK, body = Named<Member>)))]
async fn change_member(
    State(members): State<Arc<Members>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(change): Body<MemberChange>,
) -> Answer<Named<Member>> {
    Ok(Json(members.change_member(&caller, &name, change).await?))
}

/// Remove a member, which ends their tokens.
#[utoipa::path(delete, path = "/v1/members/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Member>)))]
async fn remove_member(
    State(members): State<Arc<Members>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Member>> {
    Ok(Json(members.remove_member(&caller, &name).await?))
}

/// A page of tokens, without their secrets.
#[utoipa::path(get, path = "/v1/tokens", tag = "admin", params(After),
    responses((status = OK, body = Page<Token>)))]
async fn list_tokens(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Token>> {
    Ok(Json(tenants.list(&caller, after.as_ref()).await?))
}

/// Create a token for a member.
#[utoipa::path(post, path = "/v1/tokens", tag = "admin", request_body = NewToken,
    responses((status = CREATED, body = TokenCreated)))]
async fn create_token(
    State(members): State<Arc<Members>>,
    Bearer(caller): Bearer,
    Body(new): Body<NewToken>,
) -> Created<TokenCreated> {
    Ok((StatusCode::CREATED, Json(members.create_token(&caller, new).await?)))
}

/// Revoke a token, at once on every replica.
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Token>)))]
async fn revoke_token(
    State(members): State<Arc<Members>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Token>> {
    Ok(Json(members.revoke_token(&caller, &name).await?))
}

/// A page of run profiles.
#[utoipa::path(get, path = "/v1/profiles", tag = "admin", params(After),
    responses((status = OK, body = Page<Profile>)))]
async fn list_profiles(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Profile>> {
    Ok(Json(tenants.list(&caller, after.as_ref()).await?))
}

/// Add or replace a run profile.
#[utoipa::path(put, path = "/v1/profiles/{name}", tag = "admin", request_body = NewProfile, params(("name" = String, Path)),
    responses((status = OK, body = Named<Profile>)))]
async fn put_profile(
    State(app): State<App>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    request: Request,
) -> Answer<Named<Profile>> {
    let new: NewProfile = upload(&app, &caller, Upload::Profile, request).await?;
    Ok(Json(app.runtime.profiles.put_profile(&caller, &name, new).await?))
}

/// Remove a run profile.
#[utoipa::path(delete, path = "/v1/profiles/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Profile>)))]
async fn remove_profile(
    State(profiles): State<Arc<Profiles>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Profile>> {
    Ok(Json(profiles.remove_profile(&caller, &name).await?))
}

/// A page of webhooks.
#[utoipa::path(get, path = "/v1/webhooks", tag = "admin", params(After),
    responses((status = OK, body = Page<Webhook>)))]
async fn list_webhooks(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Webhook>> {
    Ok(Json(tenants.list(&caller, after.as_ref()).await?))
}

/// Add or replace a webhook, with a new secret.
#[utoipa::path(put, path = "/v1/webhooks/{name}", tag = "admin", request_body = NewWebhook, params(("name" = String, Path)),
    responses((status = OK, body = WebhookCreated)))]
async fn put_webhook(
    State(webhooks): State<Arc<Webhooks>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewWebhook>,
) -> Answer<WebhookCreated> {
    Ok(Json(webhooks.put_webhook(&caller, &name, new).await?))
}

/// Add a webhook, or change the fields that are given and keep the rest, its secret included.
#[utoipa::path(patch, path = "/v1/webhooks/{name}", tag = "admin", request_body = WebhookChange, params(("name" = String, Path)),
    responses((status = OK, body = WebhookChanged)))]
async fn change_webhook(
    State(webhooks): State<Arc<Webhooks>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(change): Body<WebhookChange>,
) -> Answer<WebhookChanged> {
    Ok(Json(webhooks.change_webhook(&caller, &name, change).await?))
}

/// Remove a webhook.
#[utoipa::path(delete, path = "/v1/webhooks/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Webhook>)))]
async fn remove_webhook(
    State(webhooks): State<Arc<Webhooks>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Webhook>> {
    Ok(Json(webhooks.remove_webhook(&caller, &name).await?))
}

/// A page of holds.
#[utoipa::path(get, path = "/v1/holds", tag = "admin", params(After),
    responses((status = OK, body = Page<Hold>)))]
async fn list_holds(
    State(tenants): State<Arc<Tenants>>,
    Bearer(caller): Bearer,
    Query(After { after }): Query<After>,
) -> Answer<Page<Hold>> {
    Ok(Json(tenants.list(&caller, after.as_ref()).await?))
}

/// Stop the clock on evidence. The name is a run's id, or `all`.
#[utoipa::path(put, path = "/v1/holds/{name}", tag = "admin", request_body = NewHold, params(("name" = String, Path)),
    responses((status = OK, body = Named<Hold>)))]
async fn put_hold(
    State(retention): State<Arc<Retention>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
    Body(new): Body<NewHold>,
) -> Answer<Named<Hold>> {
    Ok(Json(retention.put_hold(&caller, &name, new).await?))
}

/// Release a hold.
#[utoipa::path(delete, path = "/v1/holds/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = OK, body = Named<Hold>)))]
async fn release_hold(
    State(retention): State<Arc<Retention>>,
    Bearer(caller): Bearer,
    Path(name): Path<Name>,
) -> Answer<Named<Hold>> {
    Ok(Json(retention.release_hold(&caller, &name).await?))
}
