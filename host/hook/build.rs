//! Makes the id by which `lockgate` and `lockgate-hook` know that they come from the same sources.
//! The version alone is the same for every build between two releases.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::Path,
};

/// What decides a hook's answers and the runs that it creates, from the repository's root.
const SOURCES: [&str; 14] = [
    "Cargo.lock",
    "host/api",
    "host/cli/src/bin",
    "host/cli/src/confine.rs",
    "host/cli/src/hook.rs",
    "host/cli/src/terminal.rs",
    "host/client",
    "host/engine",
    "host/facts",
    "host/files",
    "host/gate",
    "host/hook",
    "plugins/coding",
    "plugins/rules/rules.wasm",
];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for source in SOURCES {
        let path = Path::new("../..").join(source);
        println!("cargo::rerun-if-changed={}", path.display());
        hash_tree(&path, &mut hasher)?;
    }
    println!("cargo::rustc-env=LOCKGATE_BUILD_ID={:016x}", hasher.finish());
    Ok(())
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
    } else if path.is_dir() {
        let children = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut children = children.collect::<io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash_tree(child, hasher))?;
    }
    Ok(())
}
