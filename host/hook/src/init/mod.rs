//! Adds the hook to an agent's settings, and leaves the rest as it was written.

mod entries;
mod installed_hook;
mod obstacles;
mod plugin;
mod result_hooks;
mod settings_file;
mod user_files;

use std::{
    env,
    path::{Path, PathBuf},
};

use lockgate_client::{PrivateServer, programs};
use lockgate_engine::{Engine, EngineOptions, LoadedBundle, Urgency};
use lockgate_gate::GuestLimits;
use lockgate_runtime::DataDir;

pub use self::obstacles::Obstacle;
pub(crate) use self::{
    entries::DEADLINE_FLAG, installed_hook::InstalledHook, obstacles::obstacles,
    result_hooks::has_result_hooks, user_files::ProjectList,
};
use self::{entries::Role, settings_file::SettingsFile};
use crate::{
    Agent, Error, FlagParser, Options, Result,
    bounds::{self, Bounds},
    new_run, partner,
};

/// The settings file that holds an agent's hook, or is to hold it.
pub struct Target {
    pub file: PathBuf,
    /// Whether these are the user's own settings, for every project.
    pub is_user: bool,
    agent: Agent,
    here: PathBuf,
    earlier: Option<InstalledHook>,
}

pub struct Installation {
    /// The options that were given, on top of the earlier hook's.
    pub options: Options,
    /// What the user must still do before the agent runs the hook.
    pub obstacles: Vec<Obstacle>,
    /// Whether it was asked, or the bundle needs, that the hook see the tools' results.
    pub wants_results: bool,
    /// Why hooks will run `lockgate` itself, and not the quicker `lockgate-hook`.
    pub why_slower: Option<Error>,
}

impl Target {
    /// The current directory's settings, or with `for_user` the user's own.
    pub fn find(agent: Agent, for_user: bool) -> Result<Self> {
        let here = env::current_dir()?;
        // In the home directory, the project's settings are the user's.
        let is_user = for_user
            || agent.user_dir().is_ok_and(|dir| {
                dir.parent().and_then(|up| up.canonicalize().ok()) == Some(here.clone())
                    && dir.ends_with(agent.project_dir("".as_ref()))
            });
        let project = (!is_user).then_some(here.as_path());
        let file = agent.hooks_file(&if is_user {
            agent.user_dir()?
        } else {
            agent.project_dir("".as_ref())
        });
        let earlier = InstalledHook::read(agent, &file, project)?;
        Ok(Self { file, is_user, agent, here, earlier })
    }

    /// The hook is also given the tools' results if `results` says so, if the bundle needs them, or if
    /// the earlier hook was.
    pub fn install(
        &self,
        options: Options,
        results: bool,
        parse_flags: FlagParser,
    ) -> Result<Installation> {
        if !self.here.join(".git").exists() {
            self.refuse_if_hooked_above("change it")?;
        }
        let mut options = options.in_project(&self.here);
        if let Some(earlier) = self.earlier.as_ref().and_then(|hook| hook.options(parse_flags).ok())
        {
            options = options.on_top_of(earlier);
        }
        let bundle = check(&options)?;
        let wants_results = results
            || bundle.screens_any_tool()
            || bundle.keeps_history()
            || result_hooks::are_in_file(self.agent, &self.file, Role::Hook);
        if let Some(problem) = obstacles::with_file(self.agent, &self.file) {
            return Err(Error::Settings(problem));
        }
        let (program, why_slower) = match partner::usable_hook() {
            Ok(hook) => (hook, None),
            Err(why) => (programs::main()?, Some(why)),
        };
        user_files::add(self.agent, self.project(), wants_results, &program)?;
        write_hook(self.agent, &self.file, Some(&options.words(self.project())?), wants_results)?;

        let obstacles = obstacles(self.agent, &self.here);
        match obstacles.iter().find(|found| matches!(found, Obstacle::Fault(_))) {
            Some(fault) => {
                Err(Error::NotGated { file: self.file.clone(), fault: fault.to_string() })
            }
            None => Ok(Installation { options, obstacles, wants_results, why_slower }),
        }
    }

    /// Returns whether the file had a hook.
    pub fn uninstall(&self) -> Result<bool> {
        self.refuse_if_hooked_above("take it out")?;
        if self.earlier.is_some() {
            write_hook(self.agent, &self.file, None, false)?;
        }
        user_files::remove(self.agent, self.project())?;
        Ok(self.earlier.is_some())
    }

    /// Tries a confined command. Returns the reason if the agent's commands cannot be confined.
    pub fn why_unconfined(&self, options: &Options) -> Result<Option<Error>> {
        let (local, scratch) = (PrivateServer::of_user()?, tempfile::tempdir()?);
        let workspace = if self.is_user { scratch.path() } else { &self.here };
        let place = new_run::place(options, workspace, &local)?;
        let mut layout = Bounds::of(options, &place).layout(place, &local);
        // The process that keeps the trial's namespaces exits when this directory is removed.
        let state = tempfile::tempdir_in(&local.dir)?;
        if self.is_user {
            layout.state.0 = state.path().into();
        }
        Ok(bounds::check(self.agent, options, &self.here, &layout, &local).err())
    }

    fn project(&self) -> Option<&Path> {
        (!self.is_user).then_some(&self.here)
    }

    /// Fails if this directory has no hook of its own, but a project above it has one.
    fn refuse_if_hooked_above(&self, action: &str) -> Result<()> {
        let parent = self.project().and_then(Path::parent).filter(|_| self.earlier.is_none());
        match parent.and_then(|up| InstalledHook::nearest(self.agent, up, |_| true).ok()?) {
            Some(above) => Err(Error::Settings(format!(
                "{} already hooks this directory; to {action}, run this in that project's root",
                above.file.display()
            ))),
            None => Ok(()),
        }
    }
}

/// `None` takes the hook out.
fn write_hook(agent: Agent, file: &Path, flags: Option<&[String]>, results: bool) -> Result<()> {
    if agent == Agent::OpenCode {
        return plugin::write(file, flags.map(|flags| entries::command(agent, flags)));
    }
    let settings = SettingsFile::open(agent, file)?;
    settings.replace(
        Role::Hook,
        flags.map(|flags| entries::hook(agent, flags, results)).unwrap_or_default(),
    )?;
    settings.save()
}

/// Reports a mistake now, and leaves the policy compiled for the first call.
fn check(options: &Options) -> Result<LoadedBundle> {
    options.check()?;
    let cache_dir = PrivateServer::of_user()
        .ok()
        .and_then(|local| DataDir::open(&local.dir).ok())
        .map(|data| data.cache());
    let engine = Engine::new(&EngineOptions { cache_dir, instances: 2, reporter: None })
        .map_err(Error::policy)?;
    let (bundle, limits) = (options.bundle()?, lockgate_gate::Limits::default());
    let loaded =
        engine.load(&bundle, &GuestLimits::default(), Urgency::Now).map_err(Error::policy)?;
    lockgate_authoring::refuse_mistakes(&engine, &bundle, &loaded, &limits)?;
    Ok(loaded)
}
