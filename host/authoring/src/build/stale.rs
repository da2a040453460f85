//! Refuses a module that was built before its source last changed.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use lockgate_files::quoted;
use serde::Deserialize;

use super::{language::Language, record::SourceRecord, sources};

/// A checkout or a copy writes a directory's files in no useful order, but within this long.
const CHECKOUT_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct BundleFile {
    policy: Vec<PolicyTable>,
}

#[derive(Deserialize)]
struct PolicyTable {
    module: String,
}

/// Checks each module of the bundle in `dir` that has its source beside it. Returns the files that
/// it looked at, for a watcher.
pub fn refuse_stale(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut looked_at = Vec::new();
    for module in modules(dir) {
        let project = module.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        let Some(language) = Language::of(project) else { continue };
        // Any other module came from elsewhere, and is not made of this source.
        if module.file_name() != Some(language.module(project).as_ref()) {
            continue;
        }
        // Loading the bundle will say what is wrong with a module that cannot be read.
        let Some(bytes) = module.is_file().then(|| fs::read(&module).ok()).flatten() else {
            continue;
        };
        let mut files = sources::of(project, language);
        let change = match SourceRecord::within(&bytes) {
            Some(record) => {
                let change = record.first_change(project, language, &files);
                files.extend(record.files());
                change
            }
            None => first_newer(&module, project, &files),
        };
        if let Some(change) = change {
            let (module, project) = (module.display(), quoted(&project.to_string_lossy()));
            bail!(
                "{module} is older than its source: {change} since it was built; \
                 rebuild it with `lockgate policy build {project}`"
            );
        }
        looked_at.extend(files.iter().map(|file| project.join(file)));
    }
    Ok(looked_at)
}

/// Lists the modules that `bundle.toml` names. Loading the bundle will say what is wrong with a bad `bundle.toml`.
fn modules(dir: &Path) -> BTreeSet<PathBuf> {
    let bundle = toml::from_str::<BundleFile>(&sources::text(&dir.join("bundle.toml")));
    let names = bundle.into_iter().flat_map(|bundle| bundle.policy).map(|table| table.module);
    names.map(|name| dir.join(name)).collect()
}

/// Compares times, for a module with no record, which an earlier Lockgate or another tool built.
fn first_newer(module: &Path, project: &Path, files: &BTreeSet<PathBuf>) -> Option<String> {
    let modified = |file: &Path| fs::metadata(file).and_then(|found| found.modified()).ok();
    let built = modified(module)?.checked_add(CHECKOUT_TIME_MAX)?;
    let mut own = files.iter().filter(|file| !file.starts_with(".."));
    let newer = own.find(|file| modified(&project.join(file)).is_some_and(|time| time > built))?;
    Some(format!("{} has been modified", newer.display()))
}

#[cfg(test)]
mod tests;
