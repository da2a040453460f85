//! From a layout, and what is on the disk now, to a command's mounts.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use lockgate_facts::Guards;

use super::{
    mounts::{Mount, Mounts},
    placeholders::Placeholders,
    repositories,
};
use crate::confinement::{
    At, Error, Layout, Result, credentials,
    git::read_text,
    scan::{self, Found},
    view,
};

/// How a masked file starts. It is a comment in most formats.
pub const MASK: &str = "# Lockgate hides this secret";
const MASK_BYTES_MAX: u64 = 1 << 20;
/// Each mask is a mount. A directory that would need more is hidden whole.
const MASKS_IN_DIRECTORY_MAX: usize = 64;
/// Bubblewrap takes 9,000 words at most.
const MASKS_MAX: usize = 1500;
/// Toolchains write here whether or not they have a cache to keep.
const PRIVATE_IN_HOME: [&str; 3] = [".cache", ".npm", ".gradle"];
const MIXED_IN_HOME: [&str; 2] = [".cargo/config.toml", ".config/mise/config.toml"];
/// Where services are installed with their settings, and how deep those lie.
const SERVICES: [(&str, usize); 5] =
    [("/etc", 4), ("/usr/local/etc", 3), ("/opt", 3), ("/usr/src", 2), ("/usr/local/src", 2)];
const WORKTREES: &str = ".claude/worktrees";

pub struct Plan {
    pub mounts: Mounts,
    pub masked: BTreeSet<PathBuf>,
    /// The settings files whose credentials are starred out.
    pub starred: BTreeSet<PathBuf>,
}

pub fn plan(layout: &Layout, placeholders: &Placeholders) -> Result<Plan> {
    let guards = layout.guards();
    let directories: Vec<PathBuf> =
        layout.directories.iter().filter(|dir| dir.exists()).cloned().collect();
    let mut mounts = machine(layout, &directories)?;
    let mut found = scan::scan(&[&directories[..], &layout.readable].concat(), &guards)?;
    find_rooted_secrets(&guards, &mut found);
    find_installed_secrets(layout, &mounts, &guards, &mut found)?;
    for file in layout.home().iter().flat_map(|home| MIXED_IN_HOME.map(|name| home.join(name))) {
        found.note(&file, &guards);
    }

    let checkouts = found.repositories.iter().filter_map(|entry| entry.parent());
    let roots = directories.iter().map(PathBuf::as_path);
    let projects: BTreeSet<&Path> = checkouts
        .filter(|dir| directories.iter().any(|root| root == dir))
        .chain(roots.take(1))
        .collect();
    for project in projects.into_iter().filter(|_| !layout.is_read_only) {
        reserve_settings(project, &mut mounts, placeholders)?;
    }
    for path in fixed_paths(&guards.protected_patterns()) {
        if mounts.is_writable(&path) {
            placeholders.directory(&path)?;
            found.protected.insert(path);
        }
    }
    found.protected.iter().for_each(|path| mounts.protect(path));

    hide_crowded_directories(&mut found, &directories);
    for directory in &found.closed {
        if mounts.shows(directory) {
            mounts.set(directory, Mount::Empty);
        }
    }
    found.secrets.retain(|secret| mounts.shows(secret));
    found.mixed.retain(|file, _| mounts.shows(file));
    if found.secrets.len() > MASKS_MAX {
        return Err(Error::Unavailable(format!(
            "the workspace has over {MASKS_MAX} secret files; name those that are not secret with `init --unmask`"
        )));
    }
    repositories::guard(layout, &found, &mut mounts, placeholders)?;
    for secret in &found.secrets {
        if let Ok(file) = secret.metadata() {
            mounts.set(
                secret,
                Mount::Replaced(
                    layout.state.store(&mask(secret, file.len()), file.mode() & 0o100 | 0o600)?,
                ),
            );
        }
    }
    for (file, text) in &found.mixed {
        mounts.set(file, Mount::Replaced(layout.state.store(text.as_bytes(), 0o600)?));
    }
    for socket in machine_sockets()? {
        if mounts.shows(&socket) {
            mounts.set(socket, Mount::Replaced(layout.state.store(b"", 0o600)?));
        }
    }
    mounts.clear_mount_points();
    let masked = found.secrets.into_iter().chain(found.links).collect();
    Ok(Plan { mounts, masked, starred: found.mixed.into_keys().collect() })
}

/// The trees that the command gets, before anything in them is guarded.
fn machine(layout: &Layout, directories: &[PathBuf]) -> Result<Mounts> {
    let mut mounts = Mounts::default();
    mounts.set("/tmp", Mount::Private(layout.state.directory("tmp")?));
    mounts.set("/var/tmp", Mount::Private(layout.state.directory("var-tmp")?));
    if let Some(home) = layout.home() {
        mounts.set(home, Mount::Empty);
        for name in PRIVATE_IN_HOME {
            mounts.set(home.join(name), Mount::Private(layout.state.directory(name)?));
        }
    }
    let (toolchains, caches) = (view::toolchains(layout), view::caches(layout));
    // A directory comes before what is in it, which then needs no mount of its own.
    let workspace: BTreeSet<_> = directories.iter().collect();
    for directory in workspace {
        if !mounts.shows(directory) {
            mounts.set(
                directory,
                if layout.is_read_only { Mount::ReadOnly } else { Mount::Writable },
            );
        }
    }
    caches.iter().for_each(|cache| mounts.set(&cache.real, Mount::Writable));
    let readable: BTreeSet<_> =
        toolchains.iter().map(|found| &found.real).chain(&layout.readable).collect();
    readable.into_iter().for_each(|path| mounts.show(path));

    let as_spelled =
        ["HOME", "PWD"].iter().filter_map(|name| view::resolve(std::env::var_os(name)?.as_ref()));
    for (link, target) in
        toolchains.into_iter().chain(caches).chain(as_spelled).flat_map(|found| found.links)
    {
        if !mounts.shows(&link) {
            mounts.set(link, Mount::Link(target));
        }
    }
    Ok(mounts)
}

fn reserve_settings(
    project: &Path,
    mounts: &mut Mounts,
    placeholders: &Placeholders,
) -> Result<()> {
    let worktrees = project.join(WORKTREES);
    let mut names: Vec<&str> =
        scan::settings().filter_map(|(name, is_reserved)| is_reserved.then_some(name)).collect();
    // These names are not hidden files, so they are reserved only where OpenCode is used.
    if project.join(".opencode/plugins/lockgate.js").exists() {
        names.extend(["opencode.json", "opencode.jsonc"]);
    }
    for name in names {
        placeholders.directory(&project.join(name))?;
        mounts.protect(&project.join(name));
    }
    if !project.join(".git").exists() {
        return Ok(());
    }
    placeholders.directory(&worktrees)?;
    if worktrees.canonicalize().is_ok_and(|real| real == worktrees) {
        mounts.set(worktrees, Mount::Writable);
    }
    Ok(())
}

/// The patterns that name one path each.
fn fixed_paths(patterns: &[String]) -> Vec<PathBuf> {
    let paths = patterns.iter().map(|pattern| pattern.trim_end_matches("/**"));
    paths.filter(|path| !path.contains(['*', '?'])).map(Into::into).collect()
}

/// Toolchains and the system are too large to look through for each command. This looks where
/// services keep their settings, and through whatever the command itself searches.
fn find_installed_secrets(
    layout: &Layout,
    mounts: &Mounts,
    guards: &Guards,
    found: &mut Found,
) -> Result<()> {
    let searched: Vec<PathBuf> =
        layout.searched.iter().flat_map(|tree| mounts.shown_parts(tree)).collect();
    let services = SERVICES.map(|(tree, depth)| (Path::new(tree), depth));
    let scans = [scan::scan(&searched, guards)?, scan::scan_to_depth(&services, guards)?];
    // Systems name their bundles of public certificates in many ways.
    let is_public = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        (name.ends_with(".pem") || name.contains("truststore") || name.contains("cacerts"))
            && !read_text(file).contains("PRIVATE KEY")
    };
    // A pattern such as `*.key` is meant for the workspace, so here only a whole path counts.
    let is_unmasked = |file: &PathBuf| layout.unmasked.iter().any(|path| file == Path::new(path));
    for more in scans {
        found
            .secrets
            .extend(more.secrets.into_iter().filter(|file| !is_public(file) && !is_unmasked(file)));
        found.mixed.extend(more.mixed.into_iter().filter(|(file, _)| !is_unmasked(file)));
    }
    Ok(())
}

/// The secrets whose patterns start at a known directory, wherever that is.
fn find_rooted_secrets(guards: &Guards, found: &mut Found) {
    for pattern in guards.secret_patterns() {
        let path = Path::new(pattern.trim_end_matches("/**"));
        let is_wild = |path: &Path| path.to_string_lossy().contains(['*', '?']);
        let candidates: Vec<PathBuf> = match path.parent() {
            Some(parent) if is_wild(parent) => continue,
            Some(parent) if is_wild(path) => fs::read_dir(parent)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .collect(),
            _ => vec![path.into()],
        };
        let secrets = candidates.iter().filter(|path| guards.is_secret(&path.to_string_lossy()));
        for real in secrets.filter_map(|path| path.canonicalize().ok()) {
            if real.is_dir() {
                found.closed.insert(real)
            } else {
                found.secrets.insert(real)
            };
        }
    }
    // Cargo's tokens move with its home.
    let cargo = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let tokens = cargo
        .iter()
        .flat_map(|home| ["credentials", "credentials.toml"].map(|name| home.join(name)));
    found.secrets.extend(tokens.filter_map(|path| path.canonicalize().ok()));
}

fn hide_crowded_directories(found: &mut Found, roots: &[PathBuf]) {
    let mut counts: BTreeMap<&Path, usize> = BTreeMap::new();
    for directory in found.secrets.iter().filter_map(|secret| secret.parent()) {
        *counts.entry(directory).or_default() += 1;
    }
    if found.secrets.len() > MASKS_MAX {
        counts.retain(|dir, count| {
            *count > MASKS_IN_DIRECTORY_MAX && !roots.iter().any(|root| root == dir)
        });
        found.closed.extend(counts.into_keys().map(Into::into));
    }
}

/// As long as the secret, since git takes a file of another size for changed without reading it.
fn mask(secret: &Path, length: u64) -> Vec<u8> {
    let kept = secret.ends_with(".npmrc").then(|| credentials::npm_settings(&read_text(secret)));
    let mut mask = (kept.unwrap_or_default() + MASK).into_bytes();
    mask.resize(length.min(MASK_BYTES_MAX) as usize, b'\n');
    mask
}

/// A read-only mount does not stop a connection to a socket in it.
fn machine_sockets() -> Result<Vec<PathBuf>> {
    let table = fs::read("/proc/net/unix").at("/proc/net/unix")?;
    let table = String::from_utf8_lossy(&table);
    let named: BTreeSet<&str> =
        table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..])).collect();
    let real = named.into_iter().filter_map(|path| fs::canonicalize(path).ok());
    Ok(real
        .filter(|path| path.metadata().is_ok_and(|found| found.file_type().is_socket()))
        .collect())
}
