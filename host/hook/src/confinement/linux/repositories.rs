//! Protects git's hooks and config, and keeps git from seeing masked files as changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use super::{
    mounts::{Mount, Mounts},
    placeholders::{OWN_DIRECTORY, Placeholders},
};
use crate::confinement::{
    Layout, Result,
    git::{self, Repository},
    scan::Found,
};

/// Each of these would write the config, or try to remove what is mounted.
const QUIET: &str = "[branch]\n\tautoSetupMerge = false\n[gc]\n\tworktreePruneExpire = never\n";

pub fn guard(
    layout: &Layout,
    found: &Found,
    mounts: &mut Mounts,
    placeholders: &Placeholders,
) -> Result<()> {
    let replace = |mounts: &mut Mounts, file: &Path, text: &str| -> Result<()> {
        if let Some(real) =
            file.canonicalize().ok().filter(|real| real.is_file() && mounts.shows(real))
        {
            mounts.set(real, Mount::Replaced(layout.state.store(text.as_bytes(), 0o644)?));
        }
        Ok(())
    };
    let (mut user_config, mut altered) = (String::new(), Vec::new());
    let own: Vec<PathBuf> = git::configs(&layout.checkouts).collect();
    for file in layout.git_configs(|_| true).iter().filter(|file| !own.contains(file)) {
        let text = git::read_text(file);
        let shown = git::without_credentials(&text);
        if !shown.lines().eq(text.lines()) {
            // Git takes a tracked file of another length for changed, whatever its filter says.
            replace(
                mounts,
                file,
                &(shown.clone() + &"\n".repeat(text.len().saturating_sub(shown.len()))),
            )?;
            altered.extend(file.canonicalize());
        }
        user_config += &text;
    }

    let mut by_common: BTreeMap<PathBuf, Vec<Repository>> = BTreeMap::new();
    for entry in &found.repositories {
        if entry.is_file() {
            mounts.protect(entry);
        }
        if let Some(repository) = entry.parent().and_then(Repository::at) {
            by_common.entry(repository.common.clone()).or_default().push(repository);
        }
    }
    for (common, checkouts) in
        by_common.iter().filter(|(common, _)| mounts.shows(common)).collect::<Vec<_>>()
    {
        let config = git::read_text(&common.join("config"));
        let (mut attributes, mut masked, mut excluded) =
            (String::new(), BTreeSet::new(), BTreeSet::new());
        for repository in checkouts {
            let hooks =
                git::values(&config, "hookspath").chain(git::values(&user_config, "hookspath"));
            let hooks = hooks
                .filter(|path| !path.starts_with('~'))
                .map(|path| repository.checkout.join(path));
            for directory in hooks.filter(|path| mounts.is_writable(path)).collect::<Vec<_>>() {
                placeholders.directory(&directory)?;
                mounts.protect(&directory);
            }
            let pattern =
                |relative: &Path| format!("/{}", git::escaped(&relative.to_string_lossy()));
            let inside = |path: &PathBuf| path.strip_prefix(&repository.checkout).ok().map(pattern);
            let hidden = found.secrets.iter().chain(found.mixed.keys()).chain(&altered);
            masked.extend(hidden.filter_map(inside));
            // Git would try to clean away the placeholders, which hold no file.
            let is_ignored = |path: &&Path| {
                layout.ignores_protected || holds_no_file(&repository.checkout.join(path))
            };
            excluded.extend(mounts.beneath(&repository.checkout).filter(is_ignored).map(pattern));
        }
        for included in git::with_includes(vec![common.join("config")], layout.home(), |_| true) {
            mounts.protect(&included);
        }
        let linked = checkouts.iter().take(1).flat_map(Repository::linked);
        for directory in linked.chain(submodules(&common.join("modules"))).chain([common.clone()]) {
            protect_git_directory(&directory, &config, mounts, placeholders)?;
        }

        attributes.extend(
            checkouts
                .iter()
                .take(1)
                .map(|first| git::attributes(&layout.guards(), &first.checkout)),
        );
        attributes.extend(
            masked
                .iter()
                .map(|path| format!("{} -diff -text filter=lockgate\n", git::c_quoted(path))),
        );
        let excluded: String = excluded.union(&masked).map(|path| format!("{path}\n")).collect();
        for (name, more) in [("info/attributes", attributes), ("info/exclude", excluded)] {
            let file = common.join(name);
            if !more.is_empty() {
                placeholders.file(&file, "")?;
                replace(mounts, &file, &format!("{}\n{more}", git::read_text(&file)))?;
            }
        }
        let shown = [&git::without_credentials(&config), QUIET, git::FILTER].concat();
        replace(mounts, &common.join("config"), &shown)?;
    }
    Ok(())
}

fn holds_no_file(directory: &Path) -> bool {
    let is_empty = |entry: fs::DirEntry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir()) && holds_no_file(&entry.path())
    };
    fs::read_dir(directory).is_ok_and(|listing| listing.flatten().all(is_empty))
}

/// `commondir` says where the config and the hooks are, so it is protected even where it is absent.
fn protect_git_directory(
    directory: &Path,
    config: &str,
    mounts: &mut Mounts,
    placeholders: &Placeholders,
) -> Result<()> {
    if !mounts.is_writable(directory) || !directory.is_dir() {
        return Ok(());
    }
    let is_linked = directory.join("gitdir").exists()
        && directory.parent().is_some_and(|up| up.ends_with("worktrees"));
    if !is_linked {
        placeholders.directory(&directory.join("hooks"))?;
        placeholders.file(&directory.join("config"), "")?;
        placeholders.file(&directory.join("commondir"), OWN_DIRECTORY)?;
    }
    if git::values(config, "worktreeconfig").next().is_some() {
        placeholders.file(&directory.join("config.worktree"), "")?;
    }
    for name in ["hooks", "config", "commondir", "config.worktree"] {
        mounts.protect(&directory.join(name));
    }
    Ok(())
}

/// The git directories beneath `modules`, whether or not they are checked out.
fn submodules(modules: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(modules).into_iter().flatten().flatten();
    let directories = listing.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let beneath = |directory: PathBuf| {
        if directory.join("config").is_file() {
            [submodules(&directory.join("modules")), vec![directory]].concat()
        } else {
            submodules(&directory)
        }
    };
    directories.map(|entry| entry.path()).flat_map(beneath).collect()
}
