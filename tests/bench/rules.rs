//! Writes a bundle of one policy in rules.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

/// Returns the bundle's directory, which is in `scratch` under its name.
pub fn write_bundle(scratch: &Path, name: &str, tables: &[&str], rules: &str) -> Result<PathBuf> {
    let dir = scratch.join(name);
    let policy = "[[policy]]\nname = 'rules'\nmodule = 'builtin:rules'\nsettings = 'rules.yaml'";
    fs::create_dir(&dir)?;
    fs::write(dir.join("bundle.toml"), format!("name = '{name}'\ntables = {tables:?}\n{policy}"))?;
    fs::write(dir.join("rules.yaml"), rules)?;
    Ok(dir)
}
