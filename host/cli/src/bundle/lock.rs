//! `bundle lock`.

use std::path::Path;

use anyhow::Result;
use lockgate_engine::{LOCK_FILE, Source};
use lockgate_files::write;

use super::location::Reach;
use crate::files;

/// Replaces the directory's `bundle.lock`, and prints the digest that the bundle now has.
pub fn run(reach: &Reach, dir: &Path) -> Result<()> {
    let lock = Source::dir(dir, &reach.settings.limits.guest)?.current_lock()?;
    write::replace_entry(&dir.join(LOCK_FILE), lock.as_bytes())?;
    let bundle = files::read_bundle(dir, &reach.settings)?.reference();
    reach.print(&bundle, [format!("{}  {}", bundle.digest, bundle.name)])
}
