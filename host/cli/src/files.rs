//! Reads the files that users write. Each error names the file, and the line or the field.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use lockgate_engine::{Bundle, Package, Source, builtin};
use lockgate_gate::{GuestLimits, ToolSet, text};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{registry::Registries, settings::Settings};

const TEXT_BYTES_MAX: u64 = 32 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(TEXT_BYTES_MAX + 1).read_to_end(&mut bytes))
        .with_context(|| path.display().to_string())?;
    if bytes.len() as u64 > TEXT_BYTES_MAX {
        bail!("{}: past the size limit of {TEXT_BYTES_MAX} bytes", path.display());
    }
    let text = text::decode(&bytes)
        .map_err(|error| anyhow!("{}:{}: {error}", path.display(), error.line))?;
    Ok(text.into_owned())
}

/// A file of JSON or YAML.
pub fn read_document<T: DeserializeOwned>(path: &Path) -> Result<T> {
    lockgate_api::read_document(&read_text(path)?).map_err(|why| located(path, &why))
}

/// `FILE:LINE: why`, if `why` starts with its line.
///
/// The YAML reader is shared with the guest modules, which can only fail with a string, so its
/// errors are text. Only the message depends on this.
pub fn located(path: &Path, why: &str) -> anyhow::Error {
    match why.strip_prefix("line ") {
        Some(rest) => anyhow!("{}:{rest}", path.display()),
        None => anyhow!("{}: {why}", path.display()),
    }
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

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

/// What is wrong, and the column. The caller says which line.
pub fn cause(error: &serde_json::Error) -> String {
    let message = lockgate_gate::json::error_message(error);
    match error.line() {
        0 => message,
        _ => format!("{message:.500} (column {})", error.column()),
    }
}

/// Where this user's compiled policies go.
pub fn user_cache_dir() -> Option<PathBuf> {
    let dir = |name| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = dir("XDG_CACHE_HOME").or_else(|| Some(dir("HOME")?.join(".cache")));
    Some(base?.join("lockgate").join("compiled"))
}

pub fn builtin_name(path: &Path) -> Option<&str> {
    path.to_str().filter(|name| name.starts_with(builtin::PREFIX))
}

pub fn home_dir() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// An absolute path as text. It is not opened.
pub fn absolute_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).with_context(|| path.display().to_string())?;
    absolute.into_os_string().into_string().map_err(|_| anyhow!("{}: not UTF-8", path.display()))
}

/// With its links resolved, if it exists.
pub fn real_text(path: &Path) -> Result<String> {
    match fs::canonicalize(path) {
        Ok(real) => absolute_text(&real),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => absolute_text(path),
        Err(error) => bail!("{}: {error}", path.display()),
    }
}
