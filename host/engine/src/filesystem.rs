//! WASI's filesystem, read-only, for an interpreter that imports a policy's source as it is built.
//! No loaded policy is ever linked to it.
//!
//! Files have no times and are listed in order, so that the same source gives the same module.

use std::{
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use cap_std::fs::{Dir, FileType, Metadata};
use lockgate_gate::Digest;
use wasmtime::{
    Result, StoreContextMut, bail,
    component::{Component, Linker, Resource, Val, types::ComponentItem},
};

use crate::{
    sandbox::Guest,
    wasi::{Handle, StreamError},
};

const READ_BYTES_MAX: u64 = 1 << 20;

type Store<'a> = StoreContextMut<'a, Guest>;

struct Filesystem {
    /// Each directory, and the path at which the guest sees it.
    mounts: Vec<(String, Dir)>,
    /// What each handle stands for. Those of the rest of WASI are all 0, so these count from 1.
    opened: Vec<Opened>,
}

enum Opened {
    Descriptor(Location),
    Stream(Location, u64),
    /// The entries that are still to be read, the next one last.
    Listing(Vec<Val>),
}

#[derive(Clone)]
struct Location {
    mount: usize,
    path: PathBuf,
}

/// What a function of `wasi:filesystem/types` gives when it succeeds.
enum Outcome {
    Value(Val),
    Handle(Opened),
}

/// Replaces the empty filesystem that `linker` has for `component`.
pub fn add_to_linker(
    linker: &mut Linker<Guest>,
    component: &Component,
    mounts: Vec<(String, Dir)>,
) -> Result<()> {
    let shared = Arc::new(Mutex::new(Filesystem { mounts, opened: Vec::new() }));
    let (engine, component) = (component.engine(), component.component_type());
    linker.allow_shadowing(true);
    for (import, item) in component.imports(engine) {
        let ComponentItem::ComponentInstance(exports) = item.ty else { continue };
        for (name, export) in exports.exports(engine) {
            if !matches!(export.ty, ComponentItem::ComponentFunc(_)) {
                continue;
            }
            let shared = Arc::clone(&shared);
            if import.starts_with("wasi:filesystem/") {
                let method = name.rsplit('.').next().unwrap_or(name).to_owned();
                linker.instance(import)?.func_new(name, move |store, _, arguments, results| {
                    let mut files = shared.lock().unwrap_or_else(PoisonError::into_inner);
                    results.fill(files.call(store, &method, arguments)?);
                    Ok(())
                })?;
            } else if name == "[method]input-stream.read" {
                let read = move |_: Store, (stream, length): (Resource<Handle>, u64)| {
                    let mut files = shared.lock().unwrap_or_else(PoisonError::into_inner);
                    Ok((files.read_stream(&stream, length)?.ok_or(StreamError::Closed),))
                };
                linker.instance(import)?.func_wrap(name, read)?;
            }
        }
    }
    Ok(())
}

impl Filesystem {
    fn call(&mut self, mut store: Store, method: &str, arguments: &[Val]) -> Result<Val> {
        if method == "get-directories" {
            let mut all = Vec::new();
            for mount in 0..self.mounts.len() {
                let root = Opened::Descriptor(Location { mount, path: ".".into() });
                let name = Val::String(self.mounts[mount].0.clone());
                all.push(Val::Tuple(vec![self.open(&mut store, root)?, name]));
            }
            return Ok(Val::List(all));
        }
        let [Val::Resource(this), arguments @ ..] = arguments else { bail!("no `{method}`") };
        let outcome = match self.opened(&this.try_into_resource(&mut store)?) {
            Some(Opened::Listing(left)) => {
                Ok(Outcome::Value(Val::Option(left.pop().map(Box::new))))
            }
            Some(Opened::Descriptor(location)) => {
                let location = location.clone();
                self.on_descriptor(location, method, arguments)
            }
            _ => bail!("`{method}` was called on a handle that is not a file's"),
        };
        Ok(Val::Result(match outcome {
            Ok(Outcome::Value(value)) => Ok(Some(value.into())),
            Ok(Outcome::Handle(opened)) => Ok(Some(self.open(&mut store, opened)?.into())),
            Err(error) => Err(Some(Val::Enum(error_code(&error).into()).into())),
        }))
    }

    fn on_descriptor(
        &self,
        mut at: Location,
        method: &str,
        arguments: &[Val],
    ) -> io::Result<Outcome> {
        let dir = &self.mounts[at.mount].1;
        let mut flags = Vec::new();
        for argument in arguments {
            match argument {
                Val::String(path) => at.path.push(path),
                Val::Flags(given) => flags.extend(given.iter().map(String::as_str)),
                _ => {}
            }
        }
        let writes = ["create", "truncate", "write"].iter().any(|flag| flags.contains(flag));
        Ok(Outcome::Value(match (method, arguments) {
            ("open-at", _) if !writes => {
                if !dir.metadata(&at.path)?.is_dir() && flags.contains(&"directory") {
                    return Err(ErrorKind::NotADirectory.into());
                }
                return Ok(Outcome::Handle(Opened::Descriptor(at)));
            }
            ("read-via-stream", [Val::U64(offset)]) => {
                return Ok(Outcome::Handle(Opened::Stream(at, *offset)));
            }
            ("read-directory", _) => return Ok(Outcome::Handle(listing(dir, &at.path)?)),
            ("read", [Val::U64(length), Val::U64(offset)]) => {
                let bytes = read(dir, &at.path, *offset, *length)?;
                let is_at_end = Val::Bool(bytes.is_empty());
                Val::Tuple(vec![Val::List(bytes.into_iter().map(Val::U8).collect()), is_at_end])
            }
            ("get-flags", _) => Val::Flags(vec!["read".into()]),
            ("stat-at", _) if flags.is_empty() => stat(&dir.symlink_metadata(&at.path)?),
            ("stat" | "stat-at", _) => stat(&dir.metadata(&at.path)?),
            ("readlink-at", _) => Val::String(dir.read_link(&at.path)?.to_string_lossy().into()),
            ("metadata-hash" | "metadata-hash-at", _) => {
                // It stands for an inode's number. A link to nowhere has one too.
                let path = dir.canonicalize(&at.path).unwrap_or(at.path);
                let path = path.as_os_str().as_encoded_bytes();
                let digest = Digest::of_parts(&[&at.mount.to_le_bytes(), path]);
                let lower = digest.as_bytes().first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
                record([("lower", Val::U64(lower)), ("upper", Val::U64(0))])
            }
            _ => return Err(ErrorKind::ReadOnlyFilesystem.into()),
        }))
    }

    /// `None` at the end of a file, and for standard input.
    fn read_stream(&mut self, stream: &Resource<Handle>, length: u64) -> Result<Option<Vec<u8>>> {
        let opened = index_of(stream).and_then(|index| self.opened.get_mut(index));
        let Some(Opened::Stream(at, offset)) = opened else { return Ok(None) };
        let bytes = read(&self.mounts[at.mount].1, &at.path, *offset, length)
            .map_err(|error| wasmtime::format_err!("cannot read {}: {error}", at.path.display()))?;
        *offset += bytes.len() as u64;
        Ok((length == 0 || !bytes.is_empty()).then_some(bytes))
    }

    fn opened(&mut self, handle: &Resource<Handle>) -> Option<&mut Opened> {
        self.opened.get_mut(index_of(handle)?)
    }

    fn open(&mut self, store: &mut Store, opened: Opened) -> Result<Val> {
        self.opened.push(opened);
        let handle = Resource::<Handle>::new_own(self.opened.len().try_into()?);
        Ok(Val::Resource(handle.try_into_resource_any(store)?))
    }
}

fn index_of(handle: &Resource<Handle>) -> Option<usize> {
    (handle.rep() as usize).checked_sub(1)
}

fn read(dir: &Dir, path: &Path, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (dir.open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(length.min(READ_BYTES_MAX)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn listing(dir: &Dir, path: &Path) -> io::Result<Opened> {
    let mut entries = dir.read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    // Python remembers each listing, so what a build, a test or a linter leaves would change the next build.
    let is_left_over = |name: &str| {
        name.ends_with(".wasm")
            || name == "__pycache__"
            || (name.starts_with('.') && name.ends_with("_cache"))
    };
    entries.retain(|entry| !is_left_over(&entry.file_name().to_string_lossy()));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
    let described = entries.iter().map(|entry| {
        let name = Val::String(entry.file_name().to_string_lossy().into());
        Ok(record([("type", file_type(entry.file_type()?)), ("name", name)]))
    });
    described.collect::<io::Result<_>>().map(Opened::Listing)
}

fn stat(metadata: &Metadata) -> Val {
    record([
        ("type", file_type(metadata.file_type())),
        ("link-count", Val::U64(1)),
        ("size", Val::U64(if metadata.is_dir() { 0 } else { metadata.len() })),
        ("data-access-timestamp", Val::Option(None)),
        ("data-modification-timestamp", Val::Option(None)),
        ("status-change-timestamp", Val::Option(None)),
    ])
}

fn file_type(kind: FileType) -> Val {
    let name = match kind {
        _ if kind.is_dir() => "directory",
        _ if kind.is_file() => "regular-file",
        _ if kind.is_symlink() => "symbolic-link",
        _ => "unknown",
    };
    Val::Enum(name.into())
}

fn record<const N: usize>(fields: [(&str, Val); N]) -> Val {
    Val::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
}

fn error_code(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotFound => "no-entry",
        ErrorKind::NotADirectory => "not-directory",
        ErrorKind::IsADirectory => "is-directory",
        ErrorKind::PermissionDenied => "not-permitted",
        ErrorKind::ReadOnlyFilesystem => "read-only",
        ErrorKind::InvalidInput => "invalid",
        _ => "io",
    }
}
