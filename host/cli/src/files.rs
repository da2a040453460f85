//! Reads the files that users write. Each error names the file, and the line or the field.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use lockgate_engine::Bundle;
use lockgate_gate::{Limits, json::without_bom};
use serde::Deserialize;
use serde_json::value::RawValue;

const TEXT_BYTES_MAX: u64 = 32 << 20;

#[derive(Deserialize)]
struct ToolsList {
    tools: Box<RawValue>,
}

pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(TEXT_BYTES_MAX + 1).read_to_end(&mut bytes))
        .with_context(|| path.display().to_string())?;
    if bytes.len() as u64 > TEXT_BYTES_MAX {
        bail!("{}: past the size limit of {TEXT_BYTES_MAX} bytes", path.display());
    }
    let text = std::str::from_utf8(&bytes).map_err(|error| {
        anyhow!("{}:{}: not UTF-8 text", path.display(), line_at(&bytes, error.valid_up_to()))
    })?;
    Ok(without_bom(text).to_owned())
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

/// The array in an MCP `tools/list` result. A file that is just the array will do too.
pub fn read_tools(path: &Path) -> Result<Box<RawValue>> {
    refuse_builtin(path, "tool set")?;
    let text = read_text(path)?;
    let tools = if text.trim_start().starts_with('[') {
        serde_json::from_str(&text)
    } else {
        serde_json::from_str::<ToolsList>(&text).map(|list| list.tools)
    };
    tools.map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line(), cause(&error)))
}

pub fn read_bundle(path: &Path, limits: &Limits) -> Result<Bundle> {
    refuse_builtin(path, "bundle")?;
    Ok(Bundle::read_dir(path, &limits.guest)?)
}

/// What is wrong, and the column. The caller says which line.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.rsplit_once(" at line ") {
        Some((cause, _)) => format!("{cause:.500} (column {})", error.column()),
        None => text,
    }
}

/// Where this user's compiled policies go.
pub fn user_cache_dir() -> Option<PathBuf> {
    let dir = |name| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = dir("XDG_CACHE_HOME")
        .or_else(|| dir("LOCALAPPDATA"))
        .or_else(|| Some(dir("HOME")?.join(".cache")));
    Some(base?.join("lockgate").join("compiled"))
}

fn refuse_builtin(path: &Path, kind: &str) -> Result<()> {
    if path.to_string_lossy().starts_with("builtin:") {
        bail!("there is no built-in {kind} `{}`", path.display());
    }
    Ok(())
}
