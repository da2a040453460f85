//! OpenCode has no hooks that are commands, so it gets a plugin that runs one.

use std::path::Path;

use lockgate_files::write;

use super::settings_file;
use crate::{Error, Result};

const SOURCE: &str = include_str!("plugin.js");
const START: &str = "const HOOK = ";

pub fn command(file: &Path) -> Option<String> {
    let text = lockgate_files::read_utf8(file).ok()?;
    serde_json::from_str(
        text.lines().find_map(|line| line.strip_prefix(START)?.trim_end().strip_suffix(';'))?,
    )
    .ok()
}

/// `None` removes it.
pub fn write(file: &Path, hook: Option<String>) -> Result<()> {
    if file.exists() && command(file).is_none() {
        return Err(Error::Settings(format!(
            "{}: this is not the plugin that `init` writes",
            file.display()
        )));
    }
    let Some(hook) = hook else { return settings_file::remove(file) };
    let line = format!("{START}{};", serde_json::to_string(&hook)?);
    Ok(write::replace(file, SOURCE.replacen(&format!("{START}\"\";"), &line, 1).as_bytes())?)
}
