//! What one command may write and read.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use lockgate_facts::{Guards, Place};
use serde::{Deserialize, Serialize};

use crate::confinement::{Result, State, credentials::starred_out, git, scan, view};

/// Deep enough for a monorepo's packages, and quick even where the workspace is a home directory.
const LINK_DEPTH_MAX: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The place that was fixed when the run was created.
    pub place: Place,
    /// The workspace and whatever counts as part of it.
    pub directories: Vec<PathBuf>,
    /// The repository that held the workspace when the run began, and its worktrees.
    pub checkouts: Vec<PathBuf>,
    /// More paths that can be read, except for the secrets in them.
    pub readable: Vec<PathBuf>,
    /// The trees outside the workspace that the command reads through.
    pub searched: Vec<PathBuf>,
    /// Patterns for secret files that commands may read all the same.
    pub unmasked: Vec<String>,
    /// The directories cannot be written either, as while an agent plans.
    pub is_read_only: bool,
    /// Git is to take protected files for ignored, as it must to stash the untracked ones around them.
    pub ignores_protected: bool,
    pub state: State,
}

impl Layout {
    pub fn guards(&self) -> Guards {
        Guards::new(&self.place).except(&self.unmasked)
    }

    /// Tells whether a file is a secret, or is a settings file that holds a credential.
    pub fn secret_test(&self) -> impl Fn(&Path) -> bool {
        let (guards, configs) = (self.guards(), git::configs_with_credentials(&self.directories));
        move |file| {
            guards.is_secret(&file.to_string_lossy())
                || starred_out(file, &guards).is_some()
                || configs.iter().any(|config| config == file)
        }
    }

    /// The files of ordinary names that a secret near the top of the workspace is a link to.
    pub fn linked_secrets(&self) -> Result<Vec<String>> {
        let guards = self.guards();
        let found = scan::scan_to_depth(&[(self.workspace(), LINK_DEPTH_MAX)], &guards)?;
        let target = |link: &PathBuf| {
            let real = link.canonicalize().ok()?;
            // A target such as `.env.example` is no secret, and other targets named like one already are.
            let is_kin = real.file_name()?.to_str()?.starts_with(link.file_name()?.to_str()?);
            let real = real.into_os_string().into_string().ok()?;
            (!is_kin && !guards.is_secret(&real)).then_some(real)
        };
        Ok(found.links.iter().filter_map(target).collect())
    }

    pub(crate) fn workspace(&self) -> &Path {
        Path::new(self.place.workspace.as_deref().unwrap_or("/"))
    }

    pub(crate) fn home(&self) -> Option<&Path> {
        self.place.home.as_deref().map(Path::new).filter(|home| home.parent().is_some())
    }

    /// The directories and the caches. Finding those takes many looks at the disk.
    pub(crate) fn writable(&self) -> Vec<PathBuf> {
        let caches = view::caches(self).into_iter().map(|cache| cache.real);
        self.directories.iter().cloned().chain(caches).collect()
    }

    /// Whether a confined command's writes at this path stay on the machine.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.writable().iter().any(|dir| path.starts_with(dir))
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        let toolchains = view::toolchains(self).into_iter().map(|found| found.real);
        self.is_writable(path)
            || toolchains.chain(self.readable.clone()).any(|dir| path.starts_with(dir))
    }

    /// Whether a confined command has its own file at this path, apart from the machine's.
    pub fn is_temporary(&self, path: &Path) -> bool {
        let is_shared = |dir: &PathBuf| path.starts_with(dir);
        path.starts_with("/tmp")
            && !self.home().is_some_and(|home| path.starts_with(home))
            && !self.directories.iter().chain(&self.readable).any(is_shared)
    }

    /// Whether a confined command is kept from replacing this file of a checkout.
    pub fn is_guarded(&self, guards: &Guards, checkout: &Path, name: &Path) -> bool {
        let file = checkout.join(name);
        let is_setting = |path: &Path| scan::settings().any(|(setting, _)| path.ends_with(setting));
        name.ancestors().any(is_setting)
            || guards.is_protected(&file.to_string_lossy())
            || starred_out(&file, guards).is_some()
            || (file.exists() && guards.is_secret(&file.to_string_lossy()))
    }

    /// What a confined command can neither remove nor move, in this tree.
    pub fn guarded_beneath(&self, tree: &Path) -> Vec<PathBuf> {
        if tree.iter().any(scan::holds_dependencies) {
            return Vec::new();
        }
        let found = scan::scan(&[tree.into()], &self.guards()).unwrap_or_default();
        let all = found.secrets.into_iter().chain(found.mixed.into_keys());
        all.chain(found.protected).chain(found.repositories).collect()
    }

    /// The user's and the checkouts' config files, and those that the `trusted` ones include.
    pub(crate) fn git_configs(&self, trusted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let all = git::user_configs(self.home()).chain(git::configs(&self.checkouts));
        git::with_includes(all.collect(), self.home(), trusted)
    }

    /// Whether git is set up to pass files through programs, which may well be the project's own.
    pub fn has_git_filters(&self) -> bool {
        self.git_configs(|_| true).iter().map(|file| git::read_text(file)).any(|config| {
            let mut programs = ["clean", "smudge", "process", "driver", "textconv"]
                .into_iter()
                .flat_map(|key| git::values(&config, key));
            programs.any(|program| !program.starts_with("git-lfs "))
        })
    }

    /// `PATH` without the directories where a confined command could have planted a program.
    pub(crate) fn trusted_path(&self) -> OsString {
        let path = env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
        let writable = self.writable();
        let is_writable = |path: &Path| writable.iter().any(|dir| path.starts_with(dir));
        let is_trusted = |dir: &PathBuf| {
            dir.is_absolute()
                && !is_writable(dir)
                && dir.canonicalize().is_ok_and(|real| !is_writable(&real))
        };
        env::join_paths(env::split_paths(&path).filter(is_trusted)).unwrap_or_default()
    }

    pub fn trusted_program(&self, name: &str) -> Option<PathBuf> {
        let path = self.trusted_path();
        let mut candidates = env::split_paths(&path).map(|dir| dir.join(name));
        candidates.find(|file| file.is_absolute() && file.is_file())
    }
}
