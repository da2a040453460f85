//! The flags that name a server, and the client that they make.

use std::{ops::Deref, path::PathBuf};

use anyhow::{Context, Result};
use lockgate_api::BundleContract;
use lockgate_client::{Client, PrivateServer};
use lockgate_gate::Name;
use reqwest::StatusCode;
use serde_json::value::RawValue;

const DEFAULT_URL: &str = "http://127.0.0.1:8484";

#[derive(clap::Args, Clone)]
#[command(
    after_help = "The token comes from LOCKGATE_TOKEN, which keeps it out of the process list."
)]
#[group(id = "server")]
pub struct Args {
    /// The server [default: http://127.0.0.1:8484].
    #[arg(long, global = true, env = "LOCKGATE_URL")]
    url: Option<String>,
    /// Trust only the PEM certificates in this file, in place of the system's [env: LOCKGATE_CA_CERT].
    #[arg(long, global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The tenant for the admin token to act in. Any other token knows its own.
    #[arg(long, global = true, env = "LOCKGATE_TENANT")]
    tenant: Option<Name>,
    /// Print the answer as JSON.
    #[arg(long, global = true)]
    pub json: bool,
}

/// A client, and how the command is to print what the server answers.
pub struct CommandClient {
    pub client: Client,
    pub json: bool,
}

impl Deref for CommandClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl CommandClient {
    pub fn with_compile_timeout(self) -> Self {
        Self { client: self.client.with_compile_timeout(), ..self }
    }
}

/// The status that the server refused with, if that is what the error is.
pub fn status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref().and_then(lockgate_client::Error::status)
}

/// The tools in a pushed bundle's tools.json. A token bound to a profile gets none: it has the profile's.
pub async fn tools_of_bundle(client: &Client, bundle: &str) -> Result<Option<Box<RawValue>>> {
    match client.get::<BundleContract>(&["bundles", bundle, "contract"], &[]).await {
        Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => Ok(None),
        contract => Ok(contract?.tools),
    }
}

impl Args {
    pub fn connect(self) -> Result<CommandClient> {
        let token = lockgate_files::variable("LOCKGATE_TOKEN")?.context(
            "set LOCKGATE_TOKEN; a server's first token is in `admin-token` in its data directory",
        )?;
        let client =
            Client::trusting(self.url.as_deref().unwrap_or(DEFAULT_URL), &token, self.ca_cert)?;
        Ok(CommandClient { client: client.in_tenant(self.tenant), json: self.json })
    }

    /// With no server or token named, the private server of this user's hooks, if they have one.
    pub fn connect_or_local(self) -> Result<CommandClient> {
        let is_named = self.url.is_some() || lockgate_files::variable("LOCKGATE_TOKEN")?.is_some();
        match PrivateServer::of_user().ok().filter(|local| !is_named && local.was_used()) {
            Some(local) => Ok(CommandClient { client: local.admin()?, json: self.json }),
            None if is_named => self.connect(),
            None => self
                .connect()
                .context("no hook has started a private server yet, and no other is named"),
        }
    }
}
