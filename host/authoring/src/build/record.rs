//! The digests of the source that a module was built from, kept in a custom section of the module.
//!
//! Unlike a file's times, they survive a clone or a copy.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use lockgate_gate::Digest;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Parser, Payload};

use super::language::Language;

const SECTION: &str = "lockgate-sources";
const LOCK_FILES: [&str; 2] = ["Cargo.lock", "go.sum"];

/// Its paths are relative to the project's directory, so that it is the same on any machine.
pub struct SourceRecord(BTreeMap<PathBuf, Digest>);

impl SourceRecord {
    pub fn of(project: &Path, files: BTreeSet<PathBuf>) -> Self {
        let with_digest = |file: PathBuf| digest(&project.join(&file)).map(|found| (file, found));
        Self(files.into_iter().filter_map(with_digest).collect())
    }

    pub fn within(module: &[u8]) -> Option<Self> {
        let payloads = Parser::new(0).parse_all(module).map_while(Result::ok);
        let records = payloads.filter_map(|payload| match payload {
            Payload::CustomSection(section) if section.name() == SECTION => Some(section.data()),
            _ => None,
        });
        serde_json::from_slice(records.last()?).ok().map(Self)
    }

    pub fn append_to(&self, component: &mut Vec<u8>) -> Result<()> {
        let data = serde_json::to_vec(&self.0)?.into();
        CustomSection { name: SECTION.into(), data }.append_to_component(component);
        Ok(())
    }

    /// Takes the digests from before a build, so that an edit made during it counts as a change.
    pub fn with_digests_from(mut self, before: &Self) -> Self {
        for (file, digest) in &mut self.0 {
            *digest = *before.0.get(file).unwrap_or(digest);
        }
        self
    }

    pub fn files(self) -> impl Iterator<Item = PathBuf> {
        self.0.into_keys()
    }

    /// `present` is the source that the project has now.
    pub fn first_change(
        &self,
        project: &Path,
        language: Language,
        present: &BTreeSet<PathBuf>,
    ) -> Option<String> {
        // These are often left out of a repository, or of a copy of the bundle's directory.
        let may_be_absent = |file: &Path| {
            let mut prefixes = ["..", language.sdk_dir()].into_iter().chain(LOCK_FILES);
            prefixes.any(|prefix| file.starts_with(prefix))
        };
        let changed = self.0.iter().find_map(|(file, built)| match digest(&project.join(file)) {
            Some(now) => (now != *built).then_some((file, "has changed")),
            None => (!may_be_absent(file)).then_some((file, "has been removed")),
        });
        // The other languages reach a new file only through a change to an old one.
        let compiles_every_file = matches!(language, Language::Go | Language::C);
        let added = present.iter().find(|file| compiles_every_file && !self.0.contains_key(*file));
        let (file, change) = changed.or(added.map(|file| (file, "has been added")))?;
        Some(format!("{} {change}", file.to_string_lossy().escape_debug()))
    }
}

/// Git may change the ends of lines as it checks a file out.
fn digest(file: &Path) -> Option<Digest> {
    let bytes = file.is_file().then(|| fs::read(file).ok())??;
    let lines = bytes.split(|byte| *byte == b'\n');
    let lines: Vec<_> = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    Some(Digest::of(lines.join(&b'\n')))
}
