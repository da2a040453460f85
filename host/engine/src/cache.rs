//! Compiled code on disk. It runs natively and unchecked, so one flipped bit in it could change a
//! verdict. Each file therefore starts with a digest, and is loaded only if that matches.

use std::{
    fs::{self, File},
    hash::{Hash, Hasher},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    time::SystemTime,
};

use lockgate_gate::Digest;
use wasmtime::component::Component;

/// Past this, the files that have gone unused the longest are removed.
const CACHE_BYTES_MAX: u64 = 1 << 30;

pub struct CodeCache {
    dir: PathBuf,
    /// A digest of wasmtime's version, the processor's features and every setting that shapes code.
    compiler: Digest,
    hits: AtomicUsize,
}

/// Keeps what is hashed, so that it can go into a digest.
#[derive(Default)]
struct Recorder(Vec<u8>);

impl CodeCache {
    pub fn open(dir: &Path, engine: &wasmtime::Engine) -> io::Result<Self> {
        let dir = std::path::absolute(dir)?.join("code");
        fs::DirBuilder::new().mode(0o700).recursive(true).create(&dir)?;
        let mut compiler = Recorder::default();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        Ok(Self { dir, compiler: Digest::of(compiler.0), hits: AtomicUsize::new(0) })
    }

    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::Relaxed)
    }

    /// The component for `wasm`: from its file if that is whole, or else compiled and kept.
    pub fn get_or_compile(
        &self,
        engine: &wasmtime::Engine,
        wasm: &[u8],
        compile: impl FnOnce() -> wasmtime::Result<Component>,
    ) -> wasmtime::Result<Component> {
        let key = Digest::of_pair(self.compiler.as_bytes(), wasm);
        let path = self.dir.join(key.to_string().replace(':', "-"));
        match load(engine, &path, key) {
            Ok(Some(component)) => {
                self.hits.fetch_add(1, Ordering::Relaxed);
                return Ok(component);
            }
            Ok(None) => {}
            Err(error) => {
                tracing::warn!("compiling again: {} cannot be used: {error:#}", path.display());
            }
        }
        let component = compile()?;
        if let Err(error) = self.store(&path, key, &component) {
            tracing::warn!("compiled code cannot be cached in {}: {error:#}", self.dir.display());
        }
        Ok(component)
    }

    /// Nothing is synced: a file that a crash has cut short fails its digest.
    fn store(&self, path: &Path, key: Digest, component: &Component) -> wasmtime::Result<()> {
        let code = component.serialize()?;
        self.make_room(code.len() as u64)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(digest_of(key, &code).as_bytes())?;
        file.write_all(&code)?;
        file.persist(path)?;
        Ok(())
    }

    /// Other processes share the directory, so any file may go meanwhile.
    fn make_room(&self, wanted: u64) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.dir)?.flatten().filter_map(describe).collect();
        files.sort_unstable();
        let mut bytes = wanted;
        for (_, size, path) in files.into_iter().rev() {
            bytes = bytes.saturating_add(size);
            if bytes > CACHE_BYTES_MAX {
                drop(fs::remove_file(path));
            }
        }
        Ok(())
    }
}

/// The digest covers the key too, so that one module's intact file is not accepted for another.
fn digest_of(key: Digest, code: &[u8]) -> Digest {
    Digest::of_pair(key.as_bytes(), code)
}

/// `None` if there is no such file.
fn load(
    engine: &wasmtime::Engine,
    path: &Path,
    key: Digest,
) -> wasmtime::Result<Option<Component>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let whole = bytes
        .split_first_chunk()
        .filter(|(digest, code)| Digest::from_bytes(**digest) == digest_of(key, code));
    let Some((_, code)) = whole else { wasmtime::bail!("it does not match its digest") };
    // This marks it as in use. A cache that is read-only still serves.
    drop(file.set_modified(SystemTime::now()));
    // SAFETY: wasmtime asks for exactly the bytes that `Component::serialize` gave. The digest shows
    // that these are, and they are this process's own copy, which no later write can change.
    #[expect(unsafe_code, reason = "wasmtime's safe cache checks nothing before it loads code")]
    let component = unsafe { Component::deserialize(engine, code) }?;
    Ok(Some(component))
}

impl Hasher for Recorder {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}
