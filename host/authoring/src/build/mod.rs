//! Starts a policy's project, compiles it with its language's own toolchain, and tells when a
//! module is older than its source.

mod component;
mod interpreter;
mod language;
mod merge;
mod python;
mod record;
mod rust;
mod sources;
mod stale;
mod toolchains;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use lockgate_files::write;
use lockgate_gate::Digest;

pub use self::{language::Language, stale::refuse_stale};
use self::{
    language::MODULE,
    record::SourceRecord,
    toolchains::{c, go, run, typescript},
};

/// A toolchain is missing, or it could not compile the project.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ToolchainFailed(String);

/// Fills a new directory with a policy, its SDK and passing tests. Returns the file to edit.
pub fn new_project(dir: &Path, language: Language) -> Result<PathBuf> {
    let absolute = std::path::absolute(dir)?;
    let own_name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.@-".contains(c);
    let name: String =
        own_name.chars().map(|c| if is_in_name(c) { c } else { '-' }).take(64).collect();
    let bundle_toml = language.bundle_toml(if name.is_empty() { "policy" } else { &name });
    write::new_dir(dir, [language.project(), vec![("bundle.toml", &bundle_toml)]].concat())?;
    language.write_sdk(dir)?;
    Ok(dir.join(language.source()))
}

/// Writes the project's module, and returns its digest and its path. `strip` leaves out the names
/// of its functions. Python's interpreter is kept in `cache_dir`.
pub fn compile(
    project: &Path,
    language: Language,
    strip: bool,
    cache_dir: Option<PathBuf>,
) -> Result<(Digest, PathBuf)> {
    let dir = &fs::canonicalize(project)?;
    // A crate says for itself where its SDK is.
    if language != Language::Rust && !dir.join(language.sdk_dir()).exists() {
        language.write_sdk(dir)?;
    }
    let scratch = tempfile::tempdir()?;
    let out = &scratch.path().join(MODULE);
    let mut record = SourceRecord::of(dir, sources::of(dir, language));
    let mut bytes = match language {
        Language::Rust => {
            let (bytes, read) = rust::build(dir, strip)?;
            record = SourceRecord::of(dir, read).with_digests_from(&record);
            bytes
        }
        Language::Python => python::build(dir, cache_dir)?,
        Language::Typescript => run(typescript(dir, out)?, out)?,
        Language::Go => component::from_wasi_module(run(go(dir, out, strip)?, out)?)?,
        _ => component::from_wasi_module(run(c(dir, out, strip)?, out)?)?,
    };
    // Only a bundle's own modules are checked. Any other, such as a built-in, is known by its
    // digest, which an edit to a comment should not change.
    if dir.ancestors().any(|dir| dir.join("bundle.toml").is_file()) {
        record.append_to(&mut bytes)?;
    }
    let file = project.join(language.module(dir));
    // Rewriting the same bytes would wake whatever watches or embeds the file.
    if fs::read(&file).ok().as_ref() != Some(&bytes) {
        write::replace(&file, &bytes)?;
    }
    Ok((Digest::of(&bytes), file))
}
