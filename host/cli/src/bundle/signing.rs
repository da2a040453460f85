//! `bundle keygen`, `sign` and `verify`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockgate_engine::{SIGNATURES_FILE, SIGNATURES_MAX};
use lockgate_files::write;
use lockgate_gate::BundleRef;
use lockgate_ledger::{PublicKey, SigningKey};
use serde_json::json;

use super::location::BundleAccess;
use crate::Failed;

#[derive(clap::Args)]
pub struct Sign {
    /// A packed file, or a directory.
    bundle: PathBuf,
    /// An Ed25519 private key as PEM, from `bundle keygen` or OpenSSL.
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

#[derive(clap::Args)]
pub struct Verify {
    bundle: PathBuf,
    /// A public key, or a file with one. May be given several times.
    #[arg(long = "key", value_name = "KEY", required = true, value_parser = public_key)]
    keys: Vec<PublicKey>,
}

/// The key itself, or a file that holds it.
pub fn public_key(given: &str) -> Result<PublicKey, String> {
    if given.starts_with("ed25519:") {
        return given.parse().map_err(|error| format!("{error}"));
    }
    let text = lockgate_files::read_text(given.as_ref()).map_err(|error| format!("{error:#}"))?;
    text.parse().map_err(|error| format!("{error}"))
}

pub fn keygen(access: &BundleAccess, file: &Path) -> Result<()> {
    let (key, public_file) =
        (SigningKey::from_random(rand::random()), file.with_added_extension("pub"));
    if let Some(taken) = [file, &public_file].into_iter().find(|path| path.exists()) {
        bail!("{}: it exists already, and a key is never overwritten", taken.display());
    }
    let write = || {
        // Only its owner can read a temporary file, which suits a private key.
        let mut draft =
            tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file))?;
        draft.write_all(key.to_pem()?.as_bytes())?;
        draft.as_file().sync_all()?;
        anyhow::Ok(draft.persist_noclobber(file)?)
    };
    write().with_context(|| file.display().to_string())?;
    write::replace(&public_file, format!("{}\n", key.public()).as_bytes())?;
    access.print(&json!({"key": key.public()}), [key.public().to_string()])
}

impl Sign {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let key = SigningKey::from_pem(&lockgate_files::read_text(&self.key)?)
            .map_err(|error| anyhow!("{}: {error}", self.key.display()))?;
        ensure!(
            self.bundle.exists(),
            "{}: there is no such file or directory; `bundle pack` makes a file of any bundle",
            self.bundle.display()
        );
        let mut package = access.package(&self.bundle).await?;
        let BundleRef { name, digest } = package.bundle.reference();
        package.signatures.push(key.sign(digest));
        ensure!(
            package.valid_signatures().len() <= SIGNATURES_MAX,
            "past the limit of {SIGNATURES_MAX} signatures"
        );
        if self.bundle.is_dir() {
            write::replace_entry(
                &self.bundle.join(SIGNATURES_FILE),
                package.signatures_text().as_bytes(),
            )?;
        } else {
            write::replace(&self.bundle, &package.pack()?)?;
        }
        print_signed(access, BundleRef { name, digest }, key.public())
    }
}

impl Verify {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let package = access.package(&self.bundle).await?;
        let (bundle, given) =
            (package.bundle.reference(), |key: &PublicKey| self.keys.contains(key));
        if let Some(signature) =
            package.valid_signatures().iter().find(|signature| given(&signature.key))
        {
            return print_signed(access, bundle, signature.key);
        }
        let why = match &package.signatures[..] {
            [] => "is not signed",
            found if found.iter().any(|signature| given(&signature.key)) => {
                "has changed since it was signed"
            }
            _ => "is signed, but not by any of these keys",
        };
        Err(Failed(format!("bundle `{}` at {} {why}", bundle.name, bundle.digest)).into())
    }
}

fn print_signed(
    access: &BundleAccess,
    BundleRef { name, digest }: BundleRef,
    key: PublicKey,
) -> Result<()> {
    access.print(
        &json!({"name": name, "digest": digest, "signed_by": key}),
        [format!("{digest}  {name}  signed by {key}")],
    )
}
