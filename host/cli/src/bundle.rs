//! `lockgate bundle`.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_engine::Bundle;
use lockgate_gate::BundleRef;
use serde::Deserialize;
use serde_json::json;

use crate::{client::Client, files, settings::Settings, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Publish a bundle's directory. New runs get it, and existing runs keep theirs.
    Push { dir: PathBuf },
    /// List each name and its digest.
    List,
}

#[derive(Deserialize)]
struct Listed {
    bundles: Vec<BundleRef>,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        let bundles = match self {
            Self::List => client.get::<Listed>(&["bundles"], &[]).await?.bundles,
            Self::Push { dir } => {
                let bundle = files::read_bundle(&dir, &Settings::load(None)?.limits)?;
                vec![push(client, &bundle).await?]
            }
        };
        bundles.iter().try_for_each(|bundle| {
            if client.json {
                terminal::json(bundle)
            } else {
                terminal::line(format_args!("{}  {}", bundle.digest, bundle.name))
            }
        })
    }
}

pub async fn push(client: &Client, bundle: &Bundle) -> Result<BundleRef> {
    let encoded: HashMap<_, _> =
        bundle.blobs().map(|(digest, bytes)| (digest, BASE64_STANDARD.encode(bytes))).collect();
    let policies = bundle.manifest().policies.iter().map(|policy| {
        json!({"name": policy.name, "module": encoded.get(&policy.module), "settings": encoded.get(&policy.settings)})
    });
    let body = json!({"name": bundle.manifest().name, "policies": policies.collect::<Vec<_>>()});
    client.post(&["bundles"], &body).await
}
