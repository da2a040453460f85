//! A policy's settings: one file, or a directory of Rego or Cedar joined into one blob.

use std::{collections::BTreeMap, io, path::Path};

use lockgate_policy::File;
use lockgate_yaml::is_slip;

use crate::{Source, bundle::Bytes, source::inside};

const SETTINGS_BYTES_MAX: usize = 16 << 20;
const REGO_TEST_SUFFIX: &str = "_test.rego";
/// Holds `bundle.toml`'s `package`, so that the digest covers it.
const PACKAGE_FILE: &str = ".package";

/// What a `[[policy]]` table says of its settings.
pub(crate) struct Settings<'a> {
    pub module: &'a str,
    pub path: &'a str,
    pub package: Option<&'a str>,
}

/// Whether a settings directory of some language would take a file of this name.
pub fn is_settings_file(name: &str) -> bool {
    is_rego(name) || is_cedar(name)
}

fn is_rego(name: &str) -> bool {
    name.ends_with(".rego") || ["data.json", "data.yaml", "data.yml"].contains(&name)
}

fn is_cedar(name: &str) -> bool {
    [".cedar", ".cedarschema", ".cedarschema.json"].iter().any(|suffix| name.ends_with(suffix))
        || ["entities.json", "links.json", "request.yaml", "schema.json"].contains(&name)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Source<'_> {
    pub(crate) fn settings(&mut self, settings: &Settings<'_>) -> io::Result<Bytes> {
        if !self.is_dir(settings.path) && settings.package.is_none() {
            return self.read(settings.path, SETTINGS_BYTES_MAX);
        }
        join(&self.settings_files(settings)?)
    }

    /// The same with its `_test.rego` files, or `None` if it has none.
    pub(crate) fn settings_with_tests(
        &mut self,
        settings: &Settings<'_>,
    ) -> io::Result<Option<Bytes>> {
        let (dir, tests) = self.rego_tests(settings.path)?;
        if tests.is_empty() {
            return Ok(None);
        }
        let mut files = self.settings_files(settings)?;
        for test in tests {
            let bytes = self.read_within(&dir, &test)?;
            files.insert(test, bytes);
        }
        join(&files).map(Some)
    }

    fn settings_files(&mut self, settings: &Settings<'_>) -> io::Result<BTreeMap<String, Bytes>> {
        let mut files = BTreeMap::new();
        if self.is_dir(settings.path) {
            for path in self.policy_files(settings)? {
                let bytes = self.read_within(settings.path, &path)?;
                files.insert(path, bytes);
            }
        } else {
            files.insert(String::new(), self.read(settings.path, SETTINGS_BYTES_MAX)?);
        }
        files.extend(settings.package.map(|name| (PACKAGE_FILE.into(), name.as_bytes().into())));
        Ok(files)
    }

    fn policy_files(&mut self, settings: &Settings<'_>) -> io::Result<Vec<String>> {
        let (is_taken, kind): (fn(&str) -> bool, _) = match settings.module {
            "builtin:rego" => (is_rego, "`.rego`"),
            "builtin:cedar" => (is_cedar, "`.cedar`"),
            module if module.starts_with(crate::builtin::PREFIX) => {
                return Err(io::Error::other(format!(
                    "it is a directory, and `{module}` takes one file"
                )));
            }
            _ => (is_settings_file, "`.rego` or `.cedar`"),
        };
        let mut paths = self.list(settings.path, true)?;
        // Ignoring a misspelt name such as `limits.ceder` would drop that file's denials.
        for (path, extension) in
            paths.iter().filter_map(|path| Some((path, path.rsplit_once('.')?.1)))
        {
            let is_meant =
                |known: &&str| is_slip(extension, known) && is_taken(&format!(".{known}"));
            if let Some(meant) =
                ["rego", "cedar"].into_iter().find(is_meant).filter(|_| !path.ends_with('~'))
            {
                return Err(io::Error::other(format!(
                    "`{path}` would be left out; should it end in `.{meant}`?"
                )));
            }
        }
        paths.retain(|path| is_taken(file_name(path)) && !path.ends_with(REGO_TEST_SUFFIX));
        if !paths.iter().any(|path| path.ends_with(".rego") || path.ends_with(".cedar")) {
            return Err(io::Error::other(format!("it is a directory with no {kind} file in it")));
        }
        Ok(paths)
    }

    /// Those beneath a directory, or beside a file, and the directory that they are within.
    fn rego_tests(&mut self, path: &str) -> io::Result<(String, Vec<String>)> {
        let path = inside(path).unwrap_or_default();
        let is_dir = self.is_dir(&path);
        let dir = if is_dir { &path } else { path.rsplit_once('/').map_or(".", |(dir, _)| dir) };
        let names = self.list(dir, is_dir)?;
        let is_own = |name: &&String| {
            name.strip_suffix(REGO_TEST_SUFFIX).is_some_and(|stem| {
                // Beside a single file, `other_test.rego` is for the policy in `other.rego`.
                let subject = format!("{stem}.rego");
                is_dir || subject == file_name(&path) || !names.contains(&subject)
            })
        };
        Ok((dir.into(), names.iter().filter(is_own).cloned().collect()))
    }

    fn read_within(&mut self, dir: &str, path: &str) -> io::Result<Bytes> {
        self.read(&format!("{dir}/{path}"), SETTINGS_BYTES_MAX)
            .map_err(|error| io::Error::other(format!("{}: {error}", Path::new(path).display())))
    }
}

/// In the format that [`File::all_in`] reads.
fn join(files: &BTreeMap<String, Bytes>) -> io::Result<Bytes> {
    let mut joined = File::directory(&[]);
    for (path, bytes) in files {
        if path.contains('\n') {
            return Err(io::Error::other(format!("the name {path:?} has a line break in it")));
        }
        joined.extend(format!("{} {path}\n", bytes.len()).bytes());
        joined.extend_from_slice(bytes);
        if joined.len() > SETTINGS_BYTES_MAX {
            return Err(io::Error::other(format!(
                "its files together are past the size limit of {SETTINGS_BYTES_MAX} bytes"
            )));
        }
    }
    Ok(joined.into())
}
