//! Compiled code on disk. It runs natively and unchecked, so one flipped bit in it could change a
//! verdict. Each file therefore starts with a digest, and is loaded only if that matches.

use std::{
    fs::{self, File},
    hash::{Hash, Hasher},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::SystemTime,
};

use lockgate_gate::Digest;
use wasmtime::component::Component;

use crate::function_cache::{self, FunctionCache};

/// Past this, the files that have gone unused the longest are removed.
const CACHE_BYTES_MAX: u64 = 1 << 30;

// A key covers the kind of its file, so that no file is ever taken for one of another kind.
const COMPONENT: &[u8] = b"component";
const FUNCTIONS: &[u8] = b"functions";
const TOOLCHAIN_OUTPUT: &[u8] = b"toolchain output";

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
        let key = self.key(COMPONENT, wasm);
        if let Some(code) = self.read(key) {
            match deserialize(engine, &code) {
                Ok(component) => {
                    self.hits.fetch_add(1, Ordering::Relaxed);
                    return Ok(component);
                }
                Err(error) => self.warn_of(key, &error),
            }
        }
        let component = compile()?;
        self.write(key, &component.serialize()?);
        Ok(component)
    }

    /// Compiles with the functions of an interpreter that has the same code, if those were kept.
    pub fn compile(&self, engine: &wasmtime::Engine, wasm: &[u8]) -> wasmtime::Result<Component> {
        match self.read(self.functions_key(wasm)).map(FunctionCache::new) {
            Some(functions) => deserialize(engine, &Arc::new(functions).compile(engine, wasm)?),
            None => Component::from_binary(engine, wasm),
        }
    }

    /// As [`Self::get_or_compile`], and it keeps the functions for later components with the same
    /// code. Only a build does this, so that nothing that one tenant pushes speeds up another's.
    pub fn get_or_compile_interpreter(
        &self,
        engine: &wasmtime::Engine,
        wasm: &[u8],
    ) -> wasmtime::Result<Component> {
        let functions_key = self.functions_key(wasm);
        if self.read(functions_key).is_some() {
            return self.get_or_compile(engine, wasm, || self.compile(engine, wasm));
        }
        let functions = Arc::new(FunctionCache::default());
        let code = functions.compile(engine, wasm)?;
        self.write(functions_key, &functions.take_compiled());
        self.write(self.key(COMPONENT, wasm), &code);
        deserialize(engine, &code)
    }

    /// A toolchain's output: from its file if that is whole, or else made and kept.
    pub fn get_or_make<E>(
        &self,
        inputs: Digest,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let key = Digest::of_parts(&[TOOLCHAIN_OUTPUT, inputs.as_bytes()]);
        self.read(key).map_or_else(|| make().inspect(|made| self.write(key, made)), Ok)
    }

    fn key(&self, kind: &[u8], wasm: &[u8]) -> Digest {
        Digest::of_parts(&[kind, self.compiler.as_bytes(), wasm])
    }

    fn functions_key(&self, wasm: &[u8]) -> Digest {
        self.key(FUNCTIONS, function_cache::main_code(wasm))
    }

    fn path(&self, key: Digest) -> PathBuf {
        self.dir.join(key.to_string().replace(':', "-"))
    }

    /// `None` if there is no such file, or if it is damaged.
    fn read(&self, key: Digest) -> Option<Vec<u8>> {
        read_checked(&self.path(key), key).inspect_err(|error| self.warn_of(key, error)).ok()?
    }

    fn warn_of(&self, key: Digest, error: &wasmtime::Error) {
        tracing::warn!("compiling again: {} cannot be used: {error:#}", self.path(key).display());
    }

    /// Nothing is synced: a file that a crash has cut short fails its digest.
    fn write(&self, key: Digest, content: &[u8]) {
        let written = self.make_room(content.len() as u64).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(digest_of(key, content).as_bytes())?;
            file.write_all(content)?;
            Ok(file.persist(self.path(key))?)
        });
        if let Err(error) = written {
            tracing::warn!("compiled code cannot be cached in {}: {error}", self.dir.display());
        }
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
fn read_checked(path: &Path, key: Digest) -> wasmtime::Result<Option<Vec<u8>>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let (mut digest, mut content) = (Vec::new(), Vec::new());
    (&file).take(size_of::<Digest>() as u64).read_to_end(&mut digest)?;
    file.read_to_end(&mut content)?;
    if digest != digest_of(key, &content).as_bytes() {
        wasmtime::bail!("it does not match its digest");
    }
    // This marks it as in use. A cache that is read-only still serves.
    drop(file.set_modified(SystemTime::now()));
    Ok(Some(content))
}

/// `code` must have been compiled just now, or be what [`read_checked`] gave for a component's key.
fn deserialize(engine: &wasmtime::Engine, code: &[u8]) -> wasmtime::Result<Component> {
    // SAFETY: wasmtime asks for exactly the bytes that it compiled. A file's digest shows that these
    // are, and they are this process's own copy, which no later write can change.
    #[expect(unsafe_code, reason = "wasmtime's safe cache checks nothing before it loads code")]
    let component = unsafe { Component::deserialize(engine, code) }?;
    Ok(component)
}

impl Hasher for Recorder {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}
