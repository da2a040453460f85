//! `bundle activate`, `rollback`, `release` and `revoke`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lockgate_api::{Expected, Moved, Revoked, Writer};
use lockgate_gate::{BundleRef, Digest, Name};
use serde_json::json;

use super::{changes, location::BundleAccess};

#[derive(clap::Args, Default, PartialEq)]
pub struct Swap {
    /// Refuse unless the name points to this digest, or to `none`. Without it, refuse if someone else has moved
    /// the name since this bundle was pushed, or it was rolled back from this bundle.
    #[arg(long, value_name = "DIGEST", value_parser = expected)]
    expect: Option<Expected>,
    /// Take the name from its watcher.
    #[arg(long)]
    take_over: bool,
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Activate {
    /// If given, it must be the bundle's own name.
    name: Option<Name>,
    /// Its digest, or the directory or file that was pushed.
    bundle: PathBuf,
    #[command(flatten)]
    swap: Swap,
}

#[derive(clap::Args)]
pub struct Rollback {
    name: Name,
    /// Refuse unless the name points to this digest.
    #[arg(long, value_name = "DIGEST", value_parser = expected)]
    expect: Option<Expected>,
}

#[derive(clap::Args)]
pub struct Revoke {
    digest: Digest,
    /// Why, for the audit log.
    #[arg(long)]
    reason: Option<String>,
}

fn expected(text: &str) -> Result<Expected, &'static str> {
    text.to_owned().try_into()
}

impl BundleAccess {
    /// Needs no download if `given` is a digest.
    pub(super) async fn reference(&self, given: &Path) -> Result<BundleRef> {
        match given.to_str().filter(|text| text.parse::<Digest>().is_ok()) {
            Some(digest) => Ok(self.client()?.get(&["bundles", digest, "reference"], &[]).await?),
            None => Ok(self.package(given).await?.bundle.reference()),
        }
    }
}

impl Activate {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let bundle = access.reference(&self.bundle).await?;
        ensure!(
            self.name.is_none_or(|name| name == bundle.name),
            "that bundle is named `{}`",
            bundle.name
        );
        activate(access, &bundle, self.swap).await
    }
}

pub async fn activate(access: &BundleAccess, bundle: &BundleRef, swap: Swap) -> Result<()> {
    let body = json!({"digest": bundle.digest, "expect": swap.expect, "take_over": swap.take_over});
    print_moved(
        access,
        &access.client()?.post(&["bundles", bundle.name.as_str(), "activate"], &body).await?,
        changes::counters_dropped,
    )
}

impl Rollback {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let body = json!({"expect": self.expect});
        print_moved(
            access,
            &access.client()?.post(&["bundles", self.name.as_str(), "rollback"], &body).await?,
            |policy| format!("note: any counters that were kept under `{policy}` stop counting"),
        )
    }
}

pub async fn release(access: &BundleAccess, name: &Name) -> Result<()> {
    let released: Moved =
        access.client()?.post(&["bundles", name.as_str(), "release"], &json!({})).await?;
    access.print(
        &released,
        [format!("`{name}` is released: a watcher will move it to what its files hold")],
    )
}

impl Revoke {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let body = json!({"digest": self.digest, "reason": self.reason});
        let revoked: Revoked = access.client()?.post(&["revocations"], &body).await?;
        let name = &revoked.revocation.bundle.name;
        let mut lines =
            vec![format!("{}  {name}  revoked; runs ended: {}", self.digest, revoked.runs_ended)];
        lines.extend(revoked.active.then(|| {
            format!("`{name}` still points to it, so new runs are refused. Next: lockgate bundle rollback {name}")
        }));
        access.print(&revoked, lines)
    }
}

fn print_moved(access: &BundleAccess, moved: &Moved, dropped: fn(&Name) -> String) -> Result<()> {
    let Moved { name, digest, previous, previous_writer, .. } = moved;
    let was = if *previous == Some(*digest) {
        "as before".into()
    } else {
        format!("was {}", Expected(*previous))
    };
    let mut lines = vec![format!("{digest}  {name}  active, {was}")];
    if let Some(writer @ Writer::Watcher { .. }) = previous_writer {
        lines.push(format!("Taken from {writer}. To give it back: lockgate bundle release {name}"));
    }
    lines.extend(moved.counters_dropped.iter().map(dropped));
    access.print(moved, lines)
}
