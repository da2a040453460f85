//! `bundle lock`.

use std::path::Path;

use anyhow::Result;
use lockgate_authoring::bundles;
use lockgate_engine::{LOCK_FILE, Source};
use lockgate_files::write;

use super::location::BundleAccess;

/// Replaces the directory's `bundle.lock`, and prints the digest that the bundle now has.
pub fn run(access: &BundleAccess, dir: &Path) -> Result<()> {
    let lock = Source::dir(dir, &access.settings.limits.guest)?.current_lock()?;
    write::replace_entry(&dir.join(LOCK_FILE), lock.as_bytes())?;
    let bundle = bundles::read_bundle(dir, &access.settings.registries())?.reference();
    access.print(&bundle, [format!("{}  {}", bundle.digest, bundle.name)])
}
