//! Reads the tool sets and the bundles that a command names.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow};
use lockgate_engine::{Bundle, Package, Source, builtin};
use lockgate_files::{cause, read_text};
use lockgate_gate::{GuestLimits, ToolSet};
use serde_json::value::RawValue;

use crate::{registry::Registries, settings::Settings};

/// The array in an MCP `tools/list` result. A file that is just the array will do too.
pub fn read_tools(path: &Path) -> Result<Box<RawValue>> {
    if let Some(name) = builtin_name(path) {
        return Ok(RawValue::from_string(builtin::tools(name)?.into())?);
    }
    let tools = ToolSet::array_in(&read_text(path)?);
    tools.map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line(), cause(&error)))
}

/// From a directory or a packed file, without its tests and signatures.
pub fn read_bundle(path: &Path, settings: &Settings) -> Result<Bundle> {
    if let Some(name) = builtin_name(path) {
        return Ok(builtin::bundle(name)?);
    }
    let registries = Registries::new(settings);
    let fetch = |text: &str| registries.module(text);
    Ok(open_bundle(path, &settings.limits.guest)?.fetching_with(&fetch).bundle()?)
}

/// The same, unless a module in the directory is older than its source.
pub fn read_built_bundle(path: &Path, settings: &Settings) -> Result<Bundle> {
    let bundle = read_bundle(path, settings)?;
    if path.is_dir() {
        crate::policy::refuse_stale(path)?;
    }
    Ok(bundle)
}

pub fn open_bundle<'a>(path: &Path, limits: &GuestLimits) -> Result<Source<'a>> {
    if !path.is_file() {
        return Ok(Source::dir(path, limits)?);
    }
    let (shown, mut bytes) = (path.display().to_string(), Vec::new());
    let past_the_limit = (Package::bytes_max(limits) as u64).saturating_add(1);
    File::open(path)
        .and_then(|file| file.take(past_the_limit).read_to_end(&mut bytes))
        .context(shown.clone())?;
    Ok(Source::archive(&shown, &bytes, limits)?)
}

pub fn builtin_name(path: &Path) -> Option<&str> {
    path.to_str().filter(|name| name.starts_with(builtin::PREFIX))
}
