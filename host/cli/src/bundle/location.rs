//! Reads a bundle that the command line names, from here, from a registry or from the server.

use std::path::Path;

use anyhow::{Context, Result};
use lockgate_authoring::bundles::{Location, read_package};
use lockgate_client::Client;
use lockgate_engine::{Package, Source};
use lockgate_gate::{Digest, Name};

use crate::{client, settings::Settings};

/// What a command needs to reach a bundle anywhere. Only some of them ask the server.
pub struct BundleAccess {
    pub settings: Settings,
    pub server: client::Args,
}

impl BundleAccess {
    pub fn client(&self) -> Result<Client> {
        Ok(self.server.clone().connect()?.client.with_compile_timeout())
    }

    /// A name or a digest is the server's, unless there is a file of that name here.
    pub async fn package(&self, given: &Path) -> Result<Package> {
        let limits = &self.settings.limits.guest;
        match (Location::of(given), on_server(given).filter(|_| !given.exists())) {
            (Location::Registry(text), _) => {
                let artifact = self.settings.registries().open(text)?;
                let archive = artifact.archive(&artifact.manifest().await?).await?;
                Ok(Source::archive(text, &archive, limits)?.package()?)
            }
            (_, Some(name)) => self
                .stored(name)
                .await
                .with_context(|| format!("`{name}` is no file here, so the server was asked")),
            _ => read_package(given, &self.settings.registries()).0,
        }
    }

    pub async fn stored(&self, name_or_digest: &str) -> Result<Package> {
        let archive =
            self.client()?.get_bytes(&["bundles", name_or_digest, "archive"], &[]).await?;
        let package =
            Source::archive(name_or_digest, &archive, &self.settings.limits.guest)?.package()?;
        let is_it = name_or_digest
            .parse()
            .ok()
            .is_none_or(|digest: Digest| digest == package.bundle.reference().digest);
        anyhow::ensure!(
            is_it,
            crate::Failed(format!("the server sent another bundle than {name_or_digest}"))
        );
        Ok(package)
    }
}

/// The name or digest, if `given` could be one.
pub fn on_server(given: &Path) -> Option<&str> {
    given.to_str().filter(|text| text.parse::<Digest>().is_ok() || text.parse::<Name>().is_ok())
}
