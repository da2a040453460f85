//! `bundle pack`, `push` and `pull`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lockgate_client::Client;
use lockgate_engine::{LOCK_FILE, Package, REGISTRY_PREFIX, Source};
use lockgate_files::write;
use lockgate_gate::BundleRef;
use reqwest::StatusCode;
use serde_json::json;

use super::{
    location::{self, BundleAccess},
    names::{self, Swap},
};
use crate::{client, offline::Offline, terminal, warnings};

#[derive(clap::Args)]
pub struct Pack {
    #[arg(default_value = ".")]
    bundle: PathBuf,
    /// The file to write [default: the bundle's name and .tar].
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Push {
    bundle: PathBuf,
    /// Push to this oci:// reference, and not to the server.
    #[arg(conflicts_with_all = ["activate", "expect", "take_over"])]
    reference: Option<String>,
    /// Activate it too.
    #[arg(long)]
    activate: bool,
    #[command(flatten)]
    swap: Swap,
}

#[derive(clap::Args)]
pub struct Pull {
    /// A name or a digest on the server, or an oci:// reference.
    bundle: PathBuf,
    /// The file to write [default: the bundle's name and .tar].
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Pack {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let package = access.package(&self.bundle).await?;
        warnings::report_outdated_modules(&package.bundle);
        refuse_mistakes(access, &package, &self.bundle).await?;
        if self.bundle.is_dir()
            && let Some(lock) =
                Source::dir(&self.bundle, &access.settings.limits.guest)?.missing_lock()?
            && let Err(error) = write::replace_entry(&self.bundle.join(LOCK_FILE), lock.as_bytes())
        {
            terminal::report(
                "warning",
                format_args!("the built-in modules are not pinned: {error:#}"),
            );
        }
        write(access, &package, self.output)
    }
}

impl Push {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        ensure!(
            self.activate || self.swap == Swap::default(),
            "--expect and --take-over need --activate"
        );
        let package = access.package(&self.bundle).await?;
        warn_of_stale_signatures(&package);
        warnings::report_outdated_modules(&package.bundle);
        let BundleRef { name, digest } = package.bundle.reference();
        if let Some(reference) = self.reference {
            refuse_mistakes(access, &package, &self.bundle).await?;
            let pinned = access.settings.registries().open(&reference)?.push(&package).await?;
            return access.print(
                &json!({"name": name, "digest": digest, "reference": pinned}),
                [format!("{digest}  {name}  {pinned}")],
            );
        }
        let pushed = upload(&access.client()?, &package).await;
        // The server knows the files only by their packed names, so a mistake is better told here.
        let status = pushed.as_ref().err().and_then(client::status);
        if status == Some(StatusCode::BAD_REQUEST) && self.bundle.is_dir() {
            refuse_mistakes(access, &package, &self.bundle).await?;
        }
        let pushed = pushed?;
        if self.activate {
            return names::activate(access, &pushed, self.swap).await;
        }
        access.print(&pushed, [format!("{digest}  {name}")])?;
        if !access.server.json {
            terminal::report("next", format_args!("lockgate bundle activate {digest}"));
        }
        Ok(())
    }
}

impl Pull {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let package = match location::on_server(&self.bundle) {
            Some(name) => access.stored(name).await?,
            None => {
                ensure!(
                    self.bundle.to_string_lossy().starts_with(REGISTRY_PREFIX),
                    "expected a name, a digest or an oci:// reference"
                );
                access.package(&self.bundle).await?
            }
        };
        write(access, &package, self.output)
    }
}

async fn refuse_mistakes(access: &BundleAccess, package: &Package, given: &Path) -> Result<()> {
    Offline::of(package.bundle.clone(), given, &access.settings, |_| {}).await.map(drop)
}

pub async fn upload(client: &Client, package: &Package) -> Result<BundleRef> {
    Ok(client.upload_bundle(package.pack()?).await?)
}

fn write(access: &BundleAccess, package: &Package, output: Option<PathBuf>) -> Result<()> {
    warn_of_stale_signatures(package);
    let BundleRef { name, digest } = package.bundle.reference();
    let file = output.unwrap_or_else(|| format!("{name}.tar").into());
    let archive = package.pack()?;
    let limit = Package::bytes_max(&access.settings.limits.guest);
    ensure!(archive.len() <= limit, "packed, the bundle is past the size limit of {limit} bytes");
    write::replace(&file, &archive)?;
    let shown = Path::display(&file).to_string();
    access.print(
        &json!({"name": name, "digest": digest, "file": shown}),
        [format!("{digest}  {name}  {shown}")],
    )
}

fn warn_of_stale_signatures(package: &Package) {
    let digest = package.bundle.reference().digest;
    for stale in package.signatures.iter().filter(|signature| !signature.is_of(digest)) {
        terminal::report(
            "warning",
            format_args!("the signature by {} is not of these bytes, and is left out", stale.key),
        );
    }
}
