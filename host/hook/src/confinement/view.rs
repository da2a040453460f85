//! The parts of the machine, outside the workspace, that a confined command gets.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Component, Path, PathBuf},
};

use crate::confinement::{Layout, entries, git};

/// The most symbolic links that Linux follows in one path.
const LINKS_MAX: usize = 40;

/// Where a path really is, and each link on the way with its target.
pub struct Resolved {
    pub real: PathBuf,
    pub links: Vec<(PathBuf, PathBuf)>,
}

pub fn caches(layout: &Layout) -> Vec<Resolved> {
    let listed = entries(include_str!("../../data/caches.txt")).filter_map(|e| expand(e, layout));
    usable(listed, layout, &layout.directories)
}

/// The system and the toolchains.
pub fn toolchains(layout: &Layout) -> Vec<Resolved> {
    let listed = entries(include_str!("../../data/readable.txt")).filter_map(|e| expand(e, layout));
    let path = env::var_os("PATH").unwrap_or_default();
    let writable = layout.writable();
    let directories = env::split_paths(&path).filter(|dir| dir.is_absolute());
    let directories = usable(directories, layout, &writable);
    let is_planted = |dir: &Path| writable.iter().any(|own| dir.starts_with(own));
    let programs = directories.iter().filter(|dir| !is_planted(&dir.real));
    let programs: Vec<PathBuf> = programs.flat_map(|dir| installations(&dir.real)).collect();
    let all = listed.chain(programs).chain(git_files(layout, &writable));
    let mut found = usable(all, layout, &writable);
    found.extend(directories);
    found
}

/// Git says nothing if these are absent, and commits under another name or without its hooks.
fn git_files(layout: &Layout, writable: &[PathBuf]) -> Vec<PathBuf> {
    let own: Vec<PathBuf> = git::configs(&layout.checkouts).collect();
    // A config that the agent can edit could name any file.
    let is_trusted = |config: &Path| {
        let real = config.canonicalize().unwrap_or_default();
        own.contains(&real) || !writable.iter().any(|dir| real.starts_with(dir))
    };
    let configs = layout.git_configs(is_trusted);
    let trusted = configs.iter().filter(|config| is_trusted(config));
    let named = trusted.flat_map(|config| git::named_paths(config, layout.home()));
    named.chain(configs.iter().cloned()).filter(|path| !path.starts_with("/dev")).collect()
}

/// What the programs in a directory on `PATH` are likely to need, those that are links included.
fn installations(directory: &Path) -> Vec<PathBuf> {
    let is_system =
        ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|own| directory == Path::new(own));
    let listing =
        fs::read_dir(directory).ok().filter(|_| !is_system).into_iter().flatten().flatten();
    let links = listing.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links: Vec<PathBuf> =
        links.map(|entry| entry.path()).filter(|link| link.is_file()).collect();
    let targets =
        links.iter().filter_map(|link| Some(link.canonicalize().ok()?.parent()?.to_owned()));
    let prefixes =
        targets.chain([directory.into()]).filter_map(|dir| Some(dir.parent()?.to_owned()));
    let prefixes: BTreeSet<PathBuf> = prefixes.collect();
    prefixes.into_iter().filter(|prefix| is_installation(prefix)).chain(links).collect()
}

/// A checkout is someone's work, unless it is hidden, as version managers are.
fn is_installation(prefix: &Path) -> bool {
    let has = |name: &str| prefix.join(name).exists();
    let name = prefix.file_name().unwrap_or_default().to_string_lossy();
    let is_work = has(".git") && !name.starts_with('.');
    name == "node_modules" || (name != ".local" && !is_work && (has("lib") || has("libexec")))
}

/// Those that exist, do not hold the home directory, and are reached by no link that a confined
/// command could have made.
fn usable(
    paths: impl Iterator<Item = PathBuf>,
    layout: &Layout,
    writable: &[PathBuf],
) -> Vec<Resolved> {
    let is_usable = |found: &Resolved| {
        let is_planted = |link: &Path| writable.iter().any(|dir| link.starts_with(dir));
        ["/tmp", "/run", "/proc", "/dev"].iter().all(|own| found.real != Path::new(own))
            && !layout.home().unwrap_or("/".as_ref()).starts_with(&found.real)
            && !found.links.iter().any(|(link, _)| is_planted(link))
    };
    paths.filter_map(|path| resolve(&path)).filter(is_usable).collect()
}

fn expand(entry: &str, layout: &Layout) -> Option<PathBuf> {
    let (first, rest) = entry.split_once('/').unwrap_or((entry, ""));
    let base: PathBuf = match (first, first.strip_prefix('$')) {
        ("~", _) => layout.home()?.into(),
        (_, Some(variable)) => env::var_os(variable)?.into(),
        _ => "/".into(),
    };
    base.is_absolute().then(|| base.join(rest))
}

pub fn resolve(path: &Path) -> Option<Resolved> {
    let mut found = Resolved { real: "/".into(), links: Vec::new() };
    follow(path, &mut found)?;
    Some(found)
}

fn follow(path: &Path, found: &mut Resolved) -> Option<()> {
    for component in path.components() {
        if component == Component::ParentDir {
            found.real.pop();
            continue;
        }
        if component != Component::CurDir {
            found.real.push(component);
        }
        if found.real.symlink_metadata().ok()?.is_symlink() {
            let target = fs::read_link(&found.real).ok()?;
            found.links.push((found.real.clone(), target.clone()));
            (found.links.len() <= LINKS_MAX).then_some(())?;
            found.real.pop();
            follow(&target, found)?;
        }
    }
    Some(())
}
