//! Reads a bundle from its directory, and nothing outside it.

use std::{
    io::{self, Read},
    path::Path,
};

use cap_std::{ambient_authority, fs::Dir};
use lockgate_gate::{GuestLimits, Name, json::without_bom};
use serde::Deserialize;
use toml::Spanned;

use crate::{Bundle, BundleError, PolicyFiles, builtin, bundle::POLICIES_MAX};

const DESCRIPTION_FILE: &str = "bundle.toml";
const DESCRIPTION_BYTES_MAX: usize = 1 << 20;
const SETTINGS_BYTES_MAX: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    name: Name,
    #[serde(default)]
    policy: Vec<PolicyTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyTable {
    name: Spanned<Name>,
    module: Spanned<String>,
    settings: Option<Spanned<String>>,
}

impl Bundle {
    /// Reads `bundle.toml` in `path`, and the files that it names.
    pub fn read_dir(path: &Path, limits: &GuestLimits) -> Result<Self, BundleError> {
        let dir = Dir::open_ambient_dir(path, ambient_authority()).map_err(|error| {
            BundleError::new(path.display(), format!("cannot open the bundle's directory: {error}"))
        })?;
        let file = path.join(DESCRIPTION_FILE).display().to_string();
        let bytes = read_file(&dir, DESCRIPTION_FILE, DESCRIPTION_BYTES_MAX)
            .map_err(|error| BundleError::new(&file, error))?;
        let text = std::str::from_utf8(&bytes).map(without_bom).map_err(|error| {
            BundleError::new(
                format!("{file}:{}", line_at(&bytes, error.valid_up_to())),
                "not UTF-8 text",
            )
        })?;
        let at = |offset: usize, problem: String| {
            BundleError::new(format!("{file}:{}", line_at(text.as_bytes(), offset)), problem)
        };

        let description: Description = toml::from_str(text).map_err(|error| {
            at(error.span().map_or(0, |span| span.start), error.message().into())
        })?;
        if !(1..=POLICIES_MAX).contains(&description.policy.len()) {
            let problem = format!("a bundle has 1 to {POLICIES_MAX} [[policy]] tables");
            return Err(BundleError::new(&file, problem));
        }
        let read = |name: &Spanned<String>, bytes_max| {
            let shown = name.get_ref().escape_debug();

            read_file(&dir, name.get_ref(), bytes_max)
                .map_err(|error| at(name.span().start, format!("cannot read `{shown}`: {error}")))
        };

        let mut policies: Vec<PolicyFiles> = Vec::new();
        for table in description.policy {
            let name = table.name.get_ref().clone();
            if policies.iter().any(|earlier| earlier.name == name) {
                return Err(at(
                    table.name.span().start,
                    format!("two policies are named `{name}`"),
                ));
            }
            let module = match table.module.get_ref() {
                name if name.starts_with(builtin::PREFIX) => builtin::module(name)
                    .map_err(|error| at(table.module.span().start, error.to_string()))?
                    .into(),
                _ => read(&table.module, limits.module_bytes)?,
            };
            let settings =
                table.settings.map(|file| read(&file, SETTINGS_BYTES_MAX)).transpose()?;
            policies.push(PolicyFiles { name, module, settings: settings.unwrap_or_default() });
        }
        Self::new(description.name, policies)
    }
}

fn read_file(dir: &Dir, name: &str, bytes_max: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !dir.metadata(name)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    dir.open(name)?.take((bytes_max as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > bytes_max {
        return Err(io::Error::other(format!("past the size limit of {bytes_max} bytes")));
    }
    Ok(bytes)
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
