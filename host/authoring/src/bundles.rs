//! Reads the bundles and the tool sets that a user names.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use lockgate_engine::{Bundle, Package, REGISTRY_PREFIX, Source, builtin};
use lockgate_files::{cause, read_text};
use lockgate_gate::{GuestLimits, Limits, ToolSet};
use serde_json::value::RawValue;

use crate::{Declarations, build::refuse_stale, registry::Registries};

/// Where a bundle is, as its name shows.
pub enum Location<'a> {
    Builtin(&'a str),
    Registry(&'a str),
    /// A directory, or a packed file.
    Path(&'a Path),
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

/// The array in an MCP `tools/list` result. A file that is just the array will do too.
pub fn read_tools(path: &Path) -> Result<Box<RawValue>> {
    if let Some(name) = builtin_name(path) {
        return Ok(RawValue::from_string(builtin::tools(name)?.into())?);
    }
    let tools = ToolSet::array_in(&read_text(path)?);
    tools.map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line(), cause(&error)))
}

/// Lays a file of declarations, if there is one, over the JSON array `tools`.
pub fn with_declarations(tools: Box<RawValue>, file: Option<&Path>) -> Result<Box<RawValue>> {
    let Some(file) = file else { return Ok(tools) };
    let declarations = Declarations::parse(&file.display().to_string(), &read_text(file)?)?;
    let limits = Limits::default().for_any_count_of_tools();
    Ok(RawValue::from_string(declarations.lay_over(tools.get(), &limits)?)?)
}

/// Reads a built-in, a directory or a packed file, without its tests and signatures.
pub fn read_bundle(path: &Path, registries: &Registries) -> Result<Bundle> {
    if let Some(name) = builtin_name(path) {
        return Ok(builtin::bundle(name)?);
    }
    let fetch = |text: &str| registries.module(text);
    Ok(open(path, registries.limits())?.fetching_with(&fetch).bundle()?)
}

/// As [`read_bundle`], but it fails if a module in the directory is older than its source.
pub fn read_built_bundle(path: &Path, registries: &Registries) -> Result<Bundle> {
    let bundle = read_bundle(path, registries)?;
    if path.is_dir() {
        refuse_stale(path)?;
    }
    Ok(bundle)
}

/// As [`read_built_bundle`], with the tests and signatures. It also returns the files that it
/// looked at, even if it fails, so that they can be watched.
pub fn read_package(given: &Path, registries: &Registries) -> (Result<Package>, Vec<PathBuf>) {
    if let Location::Builtin(name) = Location::of(given) {
        return (builtin::bundle(name).map(Into::into).map_err(Into::into), Vec::new());
    }
    let (fetch, mut files) = (|text: &str| registries.module(text), vec![given.to_owned()]);
    let package = open(given, registries.limits()).and_then(|source| {
        let mut source = source.fetching_with(&fetch);
        let package = source.package();
        files.extend(source.asked().iter().filter(|_| given.is_dir()).cloned());
        let package = package?;
        if given.is_dir() {
            files.extend(refuse_stale(given)?);
        }
        Ok(package)
    });
    (package, files)
}

/// Makes a bundle of the policies that have `_test.rego` files, with those among their settings.
pub fn read_rego_tests(path: &Path, registries: &Registries) -> Result<Option<Bundle>> {
    if builtin_name(path).is_some() {
        return Ok(None);
    }
    let fetch = |text: &str| registries.module(text);
    Ok(open(path, registries.limits())?.fetching_with(&fetch).rego_test_bundle()?)
}

fn open<'a>(path: &Path, limits: &GuestLimits) -> Result<Source<'a>> {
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
