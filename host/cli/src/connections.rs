//! `lockgate connections` and `lockgate capabilities`. Each prints what it listed or changed, as lines of JSON.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use clap::Subcommand;
use lockgate_api::{Authorization, CapabilityVersion};
use lockgate_broker::sandbox::Launch;
use lockgate_gate::{Declaration, Name};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    admin::{list, put, remove},
    client::CommandClient,
    replace,
    runs::PERMISSION_POLICIES,
    terminal,
};

const CREDENTIAL: &str = "LOCKGATE_CREDENTIAL";

#[derive(Subcommand)]
pub enum Connections {
    /// List the connections, without their secrets.
    List,
    /// Show a connection's status, and any drift.
    Show { name: Name },
    /// Add or replace a connection, from a JSON or YAML file.
    ///
    /// If the file leaves out the credential, or an OAuth client's secret, LOCKGATE_CREDENTIAL gives it.
    Set {
        name: Name,
        file: PathBuf,
        /// Drop the settings that the connection has and the file leaves out. Without this, such a file is refused.
        #[arg(long)]
        replace: bool,
    },
    /// Show the snapshot of its tools that a new run would freeze.
    Tools { name: Name },
    /// Take a new snapshot of its tools, for future runs.
    Refresh { name: Name },
    /// Print the link that starts its OAuth flow.
    Authorize { name: Name },
    /// Replace its static credential with LOCKGATE_CREDENTIAL. Runs that are bound to it are refused.
    Reconnect { name: Name },
    /// Refuse every use of it, at once.
    Disable { name: Name },
    /// Let runs use it again.
    Enable { name: Name },
    /// Remove a connection.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Capabilities {
    /// List the capability bundles.
    List,
    /// Show the latest version, or with NAME:VERSION another.
    Show { name: String },
    /// Start a stdio server, and register its command and tools as a new version.
    ///
    /// The options that are not given stay as the latest version has them.
    Register {
        name: Name,
        /// What a run puts before its tools' names [default: NAME__].
        #[arg(long)]
        prefix: Option<String>,
        /// A JSON or YAML file of declarations, by the server's own names for its tools.
        #[arg(long, value_name = "FILE")]
        declarations: Option<PathBuf>,
        /// Take a tool with no declaration to only read if the server says so.
        #[arg(long)]
        trust_read_only_hints: bool,
        /// For each tool that declares none.
        #[arg(long, value_parser = PERMISSION_POLICIES)]
        permission_policy: Option<String>,
        /// Keep none of the latest version's options.
        #[arg(long)]
        replace: bool,
        #[arg(last = true, required = true, value_name = "SERVER-COMMAND")]
        command: Vec<String>,
    },
    /// Remove all its versions. Runs that hold one keep it.
    Remove { name: Name },
}

#[derive(Serialize)]
struct NewCapability {
    command: Vec<String>,
    tools: Box<RawValue>,
    prefix: Option<String>,
    declarations: BTreeMap<String, Declaration>,
    trust_read_only_hints: bool,
    permission_policy: Option<Value>,
}

impl Connections {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        let get =
            async |path: &[&str]| terminal::line(client.get::<Box<RawValue>>(path, &[]).await?);
        let post = async |path: &[&str], body: Value| {
            terminal::line(client.post::<Box<RawValue>>(path, &body).await?)
        };
        match self {
            Self::List => list(client, "connections", "items").await,
            Self::Show { name } => get(&["connections", name.as_str()]).await,
            Self::Tools { name } => get(&["connections", name.as_str(), "tools"]).await,
            Self::Set { name, file, replace } => {
                let connection = with_credential(lockgate_files::read_document(&file)?)?;
                if !replace {
                    replace::check_connection(client, &name, &file, &connection).await?;
                }
                put(client, "connections", &name, &connection).await
            }
            Self::Refresh { name } => {
                post(&["connections", name.as_str(), "tools", "refresh"], Value::Null).await
            }
            Self::Authorize { name } => {
                let started: Authorization =
                    client.post(&["connections", name.as_str(), "authorize"], &()).await?;
                if client.json {
                    terminal::json(&started)
                } else {
                    terminal::line(started.authorization_url)
                }
            }
            Self::Reconnect { name } => {
                let credential = lockgate_files::variable(CREDENTIAL)?
                    .with_context(|| format!("set {CREDENTIAL}"))?;
                post(
                    &["connections", name.as_str(), "reconnect"],
                    json!({"credential": credential}),
                )
                .await
            }
            Self::Disable { name } => {
                post(&["connections", name.as_str(), "disable"], Value::Null).await
            }
            Self::Enable { name } => {
                post(&["connections", name.as_str(), "enable"], Value::Null).await
            }
            Self::Remove { name } => remove(client, "connections", &name).await,
        }
    }
}

/// Keeps the secret out of files and the process list.
fn with_credential(mut connection: Value) -> Result<Value> {
    let field = if connection["auth"]["type"] == "oauth" { "client_secret" } else { "credential" };
    let auth = connection.get_mut("auth").and_then(Value::as_object_mut);
    if let Some((auth, credential)) = auth
        .filter(|auth| auth.get("type").is_some_and(|kind| kind != "none"))
        .zip(lockgate_files::variable(CREDENTIAL)?)
    {
        auth.entry(field).or_insert(credential.into());
    }
    Ok(connection)
}

impl Capabilities {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "capabilities", "items").await,
            Self::Show { name } => {
                terminal::line(client.get::<Box<RawValue>>(&["capabilities", &name], &[]).await?)
            }
            Self::Register {
                name,
                prefix,
                declarations,
                trust_read_only_hints,
                permission_policy,
                replace,
                command,
            } => {
                let latest = replace::current::<CapabilityVersion>(client, "capabilities", &name);
                let kept = latest.await?.filter(|_| !replace).map(|latest| latest.bundle);
                let declarations = declarations
                    .as_deref()
                    .map(lockgate_files::read_document)
                    .transpose()?
                    .or_else(|| Some(kept.as_ref()?.declarations.clone()))
                    .unwrap_or_default();
                let (listing, process) =
                    Launch { command: command.clone(), ..Launch::default() }.list().await?;
                process.stop().await;
                let tools = RawValue::from_string(listing.text())?;
                let new = NewCapability {
                    command,
                    tools,
                    prefix: prefix.or_else(|| Some(kept.as_ref()?.prefix.clone())),
                    declarations,
                    trust_read_only_hints: trust_read_only_hints
                        || kept.as_ref().is_some_and(|kept| kept.trust_read_only_hints),
                    permission_policy: permission_policy
                        .map(|kind| json!({"type": kind}))
                        .or_else(|| Some(json!(kept.as_ref()?.permission_policy?))),
                };
                put(client, "capabilities", &name, &new).await
            }
            Self::Remove { name } => remove(client, "capabilities", &name).await,
        }
    }
}
