//! Where a bundle's files come from. Nothing outside a source can be read through it.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use lockgate_gate::{GuestLimits, text};

use crate::{BundleError, Package};

/// In all of a settings directory. This also ends a loop of links.
const ENTRIES_MAX: usize = 50_000;

/// Gets the module that an `oci://` reference names, or says why not.
pub type FetchModule<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>, String>;

/// A bundle's directory, or its archive.
pub struct Source<'a> {
    pub(crate) shown: PathBuf,
    dir: Option<Dir>,
    /// Each file is read once, however many policies name it. An archive's are all here.
    files: BTreeMap<String, Arc<[u8]>>,
    asked: Vec<PathBuf>,
    bytes_left: usize,
    pub(crate) limits: GuestLimits,
    fetch: Option<FetchModule<'a>>,
}

impl<'a> Source<'a> {
    /// Opens a bundle's directory. Its files are read later, as they are needed.
    pub fn dir(path: &Path, limits: &GuestLimits) -> Result<Self, BundleError> {
        let dir = Dir::open_ambient_dir(path, ambient_authority()).map_err(|error| {
            BundleError::new(path.display(), format!("cannot open the bundle's directory: {error}"))
        })?;
        Ok(Self { dir: Some(dir), ..Self::of_files(path, BTreeMap::new(), limits) })
    }

    /// `name` is what to call the archive in errors.
    pub fn archive(name: &str, bytes: &[u8], limits: &GuestLimits) -> Result<Self, BundleError> {
        let files = crate::archive::unpack(bytes, Package::bytes_max(limits))
            .map_err(|problem| BundleError::new(name, problem))?;
        Ok(Self::of_files(name.as_ref(), files, limits))
    }

    /// Without this, a module in a registry is refused.
    #[doc(hidden)]
    pub fn fetching_with(self, fetch: FetchModule<'a>) -> Self {
        Self { fetch: Some(fetch), ..self }
    }

    /// Every file that was looked for, found or not: those whose change could change the bundle.
    #[doc(hidden)]
    pub fn asked(&self) -> &[PathBuf] {
        &self.asked
    }

    fn of_files(shown: &Path, files: BTreeMap<String, Arc<[u8]>>, limits: &GuestLimits) -> Self {
        let (shown, bytes_left) = (shown.into(), Package::bytes_max(limits));
        Self {
            shown,
            dir: None,
            files,
            asked: Vec::new(),
            bytes_left,
            limits: *limits,
            fetch: None,
        }
    }

    pub(crate) fn is_archive(&self) -> bool {
        self.dir.is_none()
    }

    /// A file's path, for messages.
    pub(crate) fn location(&self, name: &str) -> String {
        self.shown.join(name).display().to_string()
    }

    pub(crate) fn read(&mut self, name: &str, bytes_max: usize) -> io::Result<Arc<[u8]>> {
        let name = inside(name).ok_or_else(|| io::Error::other("it is outside the bundle"))?;
        self.asked.push(self.shown.join(&name));
        let bytes = match (self.files.get(&name), &self.dir) {
            (Some(bytes), _) => Arc::clone(bytes),
            (None, Some(dir)) => self.keep(&name, read_file(dir, &name, bytes_max)?)?,
            (None, None) => return Err(io::ErrorKind::NotFound.into()),
        };
        within(bytes, bytes_max)
    }

    pub(crate) fn is_dir(&self, name: &str) -> bool {
        inside(name).is_some_and(|name| match &self.dir {
            Some(dir) => dir.is_dir(name),
            None => self.archived_in(&name).next().is_some(),
        })
    }

    /// The paths within a directory of the files in it, or beneath it, that are not hidden.
    pub(crate) fn list(&mut self, name: &str, is_deep: bool) -> io::Result<Vec<String>> {
        let name = inside(name).ok_or_else(|| io::Error::other("it is outside the bundle"))?;
        let Some(root) = &self.dir else {
            let is_listed = |path: &&str| {
                (is_deep || !path.contains('/'))
                    && !path.split('/').any(|part| part.starts_with('.'))
            };
            return Ok(self.archived_in(&name).filter(is_listed).map(Into::into).collect());
        };
        let (mut files, mut pending, mut seen) = (Vec::new(), vec![String::new()], 0);
        while let Some(prefix) = pending.pop() {
            let dir = Path::new(&name).join(&prefix);
            self.asked.push(self.shown.join(&dir));
            for entry in root.read_dir(&dir)? {
                let own_name = entry?.file_name().to_string_lossy().into_owned();
                seen += 1;
                if seen > ENTRIES_MAX {
                    return Err(io::Error::other(format!(
                        "past the limit of {ENTRIES_MAX} entries"
                    )));
                }
                if own_name.starts_with('.') {
                    continue;
                }
                // A link that cannot be followed might have held a part of the policy.
                let is_dir = is_deep
                    && root
                        .metadata(dir.join(&own_name))
                        .map_err(|error| io::Error::other(format!("{prefix}{own_name}: {error}")))?
                        .is_dir();
                if is_dir {
                    pending.push(format!("{prefix}{own_name}/"));
                } else {
                    files.push(format!("{prefix}{own_name}"));
                }
            }
        }
        files.sort();
        Ok(files)
    }

    fn archived_in<'s>(&'s self, dir: &'s str) -> impl Iterator<Item = &'s str> {
        self.files.keys().filter_map(move |path| match dir {
            "." => Some(path.as_str()),
            _ => path.strip_prefix(dir)?.strip_prefix('/'),
        })
    }

    /// `None` if there is no such file.
    pub(crate) fn text(
        &mut self,
        name: &str,
        bytes_max: usize,
    ) -> Result<Option<String>, BundleError> {
        let bytes = match self.read(name, bytes_max) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_link(name) => {
                return Ok(None);
            }
            read => read.map_err(|error| BundleError::new(self.location(name), error))?,
        };
        let text = text::decode(&bytes).map_err(|error| {
            BundleError::new(format!("{}:{}", self.location(name), error.line), error)
        })?;
        Ok(Some(text.into_owned()))
    }

    pub(crate) fn fetch(&mut self, reference: &str) -> io::Result<Arc<[u8]>> {
        if let Some(bytes) = self.files.get(reference) {
            return Ok(Arc::clone(bytes));
        }
        let fetch = self.fetch.ok_or_else(|| {
            io::Error::other(
                "no registry is read from here; `lockgate bundle pack` includes the module",
            )
        })?;
        let bytes = self.keep(reference, fetch(reference).map_err(io::Error::other)?)?;
        within(bytes, self.limits.module_bytes)
    }

    pub(crate) fn error_at(
        &self,
        name: &str,
        text: &[u8],
        offset: usize,
        problem: impl ToString,
    ) -> BundleError {
        let line = lockgate_yaml::line_at(text, offset);
        BundleError::new(format!("{}:{line}", self.location(name)), problem)
    }

    /// A link to nowhere is a broken file, and not an absent one.
    fn is_link(&self, name: &str) -> bool {
        self.dir.as_ref().is_some_and(|dir| dir.symlink_metadata(name).is_ok())
    }

    fn keep(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<Arc<[u8]>> {
        self.bytes_left = self.bytes_left.checked_sub(bytes.len()).ok_or_else(|| {
            let limit = Package::bytes_max(&self.limits);
            io::Error::other(format!("the bundle is past the size limit of {limit} bytes"))
        })?;
        Ok(Arc::clone(self.files.entry(name.into()).or_insert(bytes.into())))
    }
}

/// The one spelling of a relative path that stays inside.
pub(crate) fn inside(name: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in name.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    let path = if parts.is_empty() { ".".into() } else { parts.join("/") };
    (!name.starts_with('/')).then_some(path)
}

fn within(bytes: Arc<[u8]>, bytes_max: usize) -> io::Result<Arc<[u8]>> {
    if bytes.len() > bytes_max {
        return Err(io::Error::other(format!("past the size limit of {bytes_max} bytes")));
    }
    Ok(bytes)
}

/// Stops one byte past the limit.
fn read_file(dir: &Dir, name: &str, bytes_max: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let metadata = dir.metadata(name)?;
    if !metadata.is_file() {
        let found = if metadata.is_dir() { "a directory" } else { "a pipe, a socket or a device" };
        return Err(io::Error::other(format!("expected a file, and found {found}")));
    }
    let mut bytes = Vec::new();
    dir.open(name)?.take((bytes_max as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(bytes)
}
