//! The ways to name a bundle on the command line, and how each is read.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockgate_engine::{Package, REGISTRY_PREFIX, Source, builtin};
use lockgate_gate::{Digest, GuestLimits, Name};

use crate::{
    client::{self, Client},
    files,
    registry::Registries,
    settings::Settings,
};

pub enum Location<'a> {
    Builtin(&'a str),
    Registry(&'a str),
    /// A directory, or a packed file.
    Path(&'a Path),
}

/// What a command needs to reach a bundle anywhere. Only some of them ask the server.
pub struct Reach {
    pub settings: Settings,
    pub server: client::Args,
}

impl<'a> Location<'a> {
    pub fn of(given: &'a Path) -> Self {
        match given.to_str() {
            Some(text) if text.starts_with(builtin::PREFIX) => Self::Builtin(text),
            Some(text) if text.starts_with(REGISTRY_PREFIX) => Self::Registry(text),
            _ => Self::Path(given),
        }
    }
}

impl Reach {
    pub fn client(&self) -> Result<Client> {
        Ok(self.server.clone().connect()?.patient())
    }

    pub fn registries(&self) -> Registries {
        Registries::new(&self.settings)
    }

    /// A name or a digest is the server's, unless there is a file of that name here.
    pub async fn package(&self, given: &Path) -> Result<Package> {
        let limits = &self.settings.limits.guest;
        match (Location::of(given), on_server(given).filter(|_| !given.exists())) {
            (Location::Registry(text), _) => {
                let artifact = self.registries().open(text)?;
                let archive = artifact.archive(&artifact.manifest().await?).await?;
                Ok(Source::archive(text, &archive, limits)?.package()?)
            }
            (_, Some(name)) => self
                .stored(name)
                .await
                .with_context(|| format!("`{name}` is no file here, so the server was asked")),
            _ => read_local(given, limits, &self.registries()).0,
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

/// Also returns the files that it rests on, even if it fails.
pub fn read_local(
    given: &Path,
    limits: &GuestLimits,
    registries: &Registries,
) -> (Result<Package>, Vec<PathBuf>) {
    if let Location::Builtin(name) = Location::of(given) {
        return (builtin::bundle(name).map(Into::into).map_err(Into::into), Vec::new());
    }
    let (fetch, mut files) = (|text: &str| registries.module(text), vec![given.to_owned()]);
    let package = files::open_bundle(given, limits).and_then(|source| {
        let mut source = source.fetching_with(&fetch);
        let package = source.package();
        files.extend(source.asked().iter().filter(|_| given.is_dir()).cloned());
        let package = package?;
        if given.is_dir() {
            files.extend(crate::policy::refuse_stale(given)?);
        }
        Ok(package)
    });
    (package, files)
}
