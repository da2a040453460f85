//! The commands that administer a tenant. Each prints what it listed or changed, as lines of JSON.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use clap::Subcommand;
use lockgate_api::{NewProfile, SettingsChange, TokenCreated};
use lockgate_gate::Name;
use lockgate_ledger::PublicKey;
use reqwest::StatusCode;
use serde_json::{Value, json, value::RawValue};

use crate::{bundle::signing, client::CommandClient, replace, terminal, time};

#[derive(Subcommand)]
pub enum Tenants {
    /// List the tenants. Needs the admin token.
    List,
    /// Create a tenant. Needs the admin token.
    Create { name: Name },
    /// Show the tenant's settings, after changing any that are given.
    Settings {
        /// All the bundles that every new run gets. With no value, none.
        #[arg(long, value_name = "BUNDLE", num_args = 0.., value_delimiter = ',')]
        baseline_bundles: Option<Vec<String>>,
        /// Whether a run's creator and invoker are barred from approving its calls.
        #[arg(long)]
        bar_self_approval: Option<bool>,
        /// Whether a run's creator and invoker count towards a card that names a group or needs several people.
        #[arg(long)]
        count_own_vote: Option<bool>,
        /// How long evidence is kept.
        #[arg(long)]
        evidence_days: Option<u64>,
        /// Require that each bundle is signed by one of these public keys, or files with one. With no value, do not.
        #[arg(long, value_name = "KEY", num_args = 0.., value_delimiter = ',', value_parser = signing::public_key)]
        trusted_keys: Option<Vec<PublicKey>>,
    },
}

#[derive(Subcommand)]
pub enum Members {
    /// List the members.
    List,
    /// Add a member, or change what is given and keep the rest.
    Set {
        name: Name,
        /// All of their roles. May be given several times, like the next three. A new member needs a role or a table.
        #[arg(long = "role", value_name = "ROLE", value_delimiter = ',',
            value_parser = ["owner", "publisher", "approver", "auditor", "client", "requester"])]
        roles: Option<Vec<String>>,
        /// All of their groups, which policies can ask for.
        #[arg(long = "group", value_name = "GROUP", value_delimiter = ',')]
        groups: Option<Vec<Name>>,
        /// Confines them to publishing these bundle names. A new member may publish any.
        #[arg(long = "bundle", value_name = "BUNDLE", value_delimiter = ',')]
        bundles: Option<Vec<Name>>,
        /// All the tables that they may replace, patch and read, whatever their roles.
        #[arg(long = "table", value_name = "TABLE", value_delimiter = ',')]
        tables: Option<Vec<Name>>,
        /// Lets them sign in to the console as this email address, or `sub`, of the server's OpenID Connect provider.
        #[arg(long, value_name = "IDENTITY")]
        oidc: Option<String>,
        /// Take them out of every group.
        #[arg(long, conflicts_with = "groups")]
        no_groups: bool,
        /// Let them publish under any name.
        #[arg(long, conflicts_with = "bundles")]
        any_bundle: bool,
        /// Take back every table that they were given.
        #[arg(long, conflicts_with = "tables")]
        no_tables: bool,
        /// End their signing in through the provider.
        #[arg(long, conflicts_with = "oidc")]
        no_oidc: bool,
    },
    /// Remove a member, which ends their tokens.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Tokens {
    /// List the tokens, without their secrets.
    List,
    /// Print a new token for a member. It is shown only once.
    Create {
        member: Name,
        /// Binds a client's token to a run profile.
        #[arg(long)]
        profile: Option<Name>,
        /// How long it works, such as 90m, 12h or 30d.
        #[arg(long, value_name = "LENGTH", default_value = "90d", value_parser = time::seconds)]
        ttl: u64,
    },
    /// Revoke a token, by the name that `list` shows.
    Revoke { name: Name },
}

#[derive(Subcommand)]
pub enum Profiles {
    /// List the profiles.
    List,
    /// Add or replace a profile, from a JSON or YAML file with its bundle, tools, tier, mode and budget.
    Set {
        name: Name,
        file: PathBuf,
        /// Drop the settings that the profile has and the file leaves out. Without this, such a file is refused.
        #[arg(long)]
        replace: bool,
    },
    /// Remove a profile.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Webhooks {
    /// List the webhooks.
    List,
    /// Add a webhook, or change what is given and keep the rest. A new secret is shown only once.
    Set {
        name: Name,
        /// Its URL, which a new webhook needs.
        endpoint: Option<String>,
        /// What it is sent. A new webhook is sent approvals.
        #[arg(long, value_parser = ["approvals", "checkpoints"])]
        topic: Option<String>,
        /// Give it a new secret. The old one stops working at once.
        #[arg(long)]
        rotate_secret: bool,
    },
    /// Remove a webhook.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Holds {
    /// List the holds.
    List,
    /// Keep the evidence of a run, or of `all`.
    Place {
        target: Name,
        /// Why, for the audit log.
        #[arg(long)]
        reason: String,
    },
    /// Release a hold.
    Release { target: Name },
}

impl Tenants {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "tenants", "tenants").await,
            Self::Create { name } => {
                terminal::json(&client.post::<Value>(&["tenants"], &json!({"name": name})).await?)
            }
            Self::Settings {
                baseline_bundles,
                bar_self_approval,
                count_own_vote,
                evidence_days,
                trusted_keys,
            } => {
                let change = SettingsChange {
                    baseline_bundles,
                    bar_self_approval,
                    count_own_vote,
                    evidence_days,
                    trusted_keys,
                };
                let settings: Value = if change == SettingsChange::default() {
                    client.get(&["settings"], &[]).await?
                } else {
                    let before: Value = client.get(&["settings"], &[]).await?;
                    let after = client.put(&["settings"], &change).await?;
                    replace::report_dropped_items(&before, &after);
                    after
                };
                terminal::json(&settings)
            }
        }
    }
}

impl Members {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "members", "items").await,
            Self::Set {
                name,
                roles,
                groups,
                bundles,
                tables,
                oidc,
                no_groups,
                any_bundle,
                no_tables,
                no_oidc,
            } => {
                let given_tables = tables.clone().unwrap_or_default();
                let fields = [
                    ("roles", roles.map(|roles| json!(roles))),
                    ("groups", groups.or(no_groups.then(Vec::new)).map(|groups| json!(groups))),
                    ("bundles", (any_bundle || bundles.is_some()).then(|| json!(bundles))),
                    ("tables", tables.or(no_tables.then(Vec::new)).map(|tables| json!(tables))),
                    ("oidc", (no_oidc || oidc.is_some()).then(|| json!(oidc))),
                ];
                patch(client, "members", &name, fields).await?;
                note_missing_tables(client, &given_tables).await;
                Ok(())
            }
            Self::Remove { name } => remove(client, "members", &name).await,
        }
    }
}

impl Tokens {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "tokens", "items").await,
            Self::Create { member, profile, ttl } => {
                let body = json!({"member": member, "profile": profile, "ttl_seconds": ttl});
                let created: TokenCreated = client.post(&["tokens"], &body).await?;
                if client.json { terminal::json(&created) } else { terminal::line(created.token) }
            }
            Self::Revoke { name } => remove(client, "tokens", &name).await,
        }
    }
}

impl Profiles {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "profiles", "items").await,
            Self::Set { name, file, replace } => {
                // This is checked here because the server's error could not name the file.
                lockgate_files::read_document::<NewProfile>(&file)?;
                let profile: Value = lockgate_files::read_document(&file)?;
                if !replace {
                    replace::check_profile(client, &name, &file, &profile).await?;
                }
                put(client, "profiles", &name, &profile).await
            }
            Self::Remove { name } => remove(client, "profiles", &name).await,
        }
    }
}

impl Webhooks {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "webhooks", "items").await,
            Self::Set { name, endpoint, topic, rotate_secret } => {
                let fields = [
                    ("url", endpoint.map(Value::from)),
                    ("topic", topic.map(Value::from)),
                    ("rotate_secret", Some(rotate_secret.into())),
                ];
                if patch(client, "webhooks", &name, fields).await?["secret"].is_null() {
                    terminal::report(
                        "note",
                        "it keeps its secret; --rotate-secret gives it a new one",
                    );
                }
                Ok(())
            }
            Self::Remove { name } => remove(client, "webhooks", &name).await,
        }
    }
}

impl Holds {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "holds", "items").await,
            Self::Place { target, reason } => {
                put(client, "holds", &target, &json!({"reason": reason})).await
            }
            Self::Release { target } => remove(client, "holds", &target).await,
        }
    }
}

/// A member may be given a table in order to create it, but the name may also be a slip.
async fn note_missing_tables(client: &CommandClient, tables: &[Name]) {
    for table in tables {
        // An owner who has just given up that role can no longer ask.
        if client.table(table).await.is_err_and(|why| why.status() == Some(StatusCode::NOT_FOUND)) {
            let note = format!("there is no table `{table}` yet; this member may create it");
            terminal::report("note", note);
        }
    }
}

/// Prints every page. Items pass through as written, so that an entry's hash still checks.
pub async fn list(client: &CommandClient, route: &str, field: &str) -> Result<()> {
    let mut pages = client.pages(&route.split('/').collect::<Vec<_>>(), &[]);
    while let Some(page) = pages.next_page::<HashMap<String, Box<RawValue>>>().await? {
        let items: Vec<&RawValue> =
            serde_json::from_str(page.get(field).map_or("", |items| items.get()))?;
        items.iter().try_for_each(terminal::line)?;
    }
    Ok(())
}

pub async fn put(
    client: &CommandClient,
    route: &str,
    name: &Name,
    body: &impl serde::Serialize,
) -> Result<()> {
    terminal::json(&client.put::<Value>(&[route, name.as_str()], body).await?)
}

/// Changes the fields that have a value, and prints and returns the result.
pub async fn patch<const N: usize>(
    client: &CommandClient,
    route: &str,
    name: &Name,
    fields: [(&str, Option<Value>); N],
) -> Result<Value> {
    let given: Value =
        fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect();
    let changed = client.patch(&[route, name.as_str()], &given).await?;
    terminal::json(&changed)?;
    Ok(changed)
}

pub async fn remove(client: &CommandClient, route: &str, name: &Name) -> Result<()> {
    terminal::json(&client.delete::<Value>(&[route, name.as_str()]).await?)
}
