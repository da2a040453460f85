//! `lockgate init`: adds the hook to an agent's settings, and leaves the rest as it was written.

mod entries;
mod obstacles;
mod plugin;
mod settings_file;
mod user_files;
mod wiring;

use std::{env, path::Path};

use anyhow::{Result, bail, ensure};
use lockgate_engine::{Engine, EngineOptions, Urgency};
use lockgate_gate::GuestLimits;
use lockgate_runtime::DataDir;

use self::{entries::Role, settings_file::SettingsFile};
use crate::{
    hook::{
        self, Agent, Options,
        confinement::{self, Bounds},
    },
    local::Local,
    terminal,
};

pub use self::{
    entries::DEADLINE_FLAG,
    obstacles::{Obstacle, obstacles},
    user_files::Registry,
    wiring::Wiring,
};

#[derive(clap::Args)]
pub struct Args {
    agent: Agent,
    /// Use your own settings, for every project, in place of this directory's.
    #[arg(long)]
    user: bool,
    /// Take the hook out again.
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args) -> Result<()> {
    let (agent, here) = (args.agent, env::current_dir()?);
    // In the home directory, the project's settings are the user's.
    let is_user = args.user
        || agent.user_dir().is_ok_and(|dir| {
            dir.parent().and_then(|up| up.canonicalize().ok()) == Some(here.clone())
                && dir.ends_with(agent.project_dir("".as_ref()))
        });
    let project = (!is_user).then_some(here.as_path());
    let file =
        agent.hooks_file(&if is_user { agent.user_dir()? } else { agent.project_dir("".as_ref()) });
    let shown = file.display();
    let earlier = Wiring::read(agent, &file, project)?;
    let above = here
        .parent()
        .filter(|_| !is_user)
        .and_then(|up| Wiring::nearest(agent, up, |_| true).ok()?);
    if let Some(above) = above.filter(|_| earlier.is_none()) {
        let (file, undo) =
            (above.file.display(), if args.undo { "take it out" } else { "change it" });
        ensure!(
            !args.undo && here.join(".git").exists(),
            "{file} already hooks this directory; to {undo}, run this in that project's root"
        );
    }
    if args.undo {
        if earlier.is_some() {
            write_hook(agent, &file, None)?;
        }
        user_files::remove(agent, project)?;
        return match earlier {
            Some(_) => terminal::line(format_args!("Took the hook out of {shown}.")),
            None => terminal::line(format_args!("{shown} has no Lockgate hook.")),
        };
    }

    let mut options = args.options.clone().in_project(&here);
    if let Some(earlier) = earlier.and_then(|earlier| earlier.options().ok()) {
        options = options.on_top_of(earlier);
    }
    check(&options)?;
    if let Some(problem) = obstacles::with_file(agent, &file) {
        bail!("{problem}");
    }
    user_files::add(agent, project)?;
    write_hook(agent, &file, Some(&options.words(project)?))?;

    let found = obstacles(agent, &here);
    if let Some(Obstacle::Fault(fault)) =
        found.iter().find(|found| matches!(found, Obstacle::Fault(_)))
    {
        bail!(crate::Failed(format!("the hook is in {shown}, but nothing is gated: {fault}")));
    }
    terminal::line(format_args!(
        "Lockgate now answers {agent}'s tool calls{}, through {shown}.",
        if is_user { " in all your projects" } else { "" }
    ))?;
    terminal::line(confinement_line(agent, &options, &here, is_user)?)?;
    for obstacle in &found {
        terminal::line(format_args!("Nothing is gated until you do this: {obstacle}."))?;
    }
    terminal::line(match agent {
        Agent::ClaudeCode => {
            "Start a new conversation. A call that needs approval comes up in its own prompt."
        }
        _ => "A call that needs approval waits for you: see `lockgate approvals list`.",
    })?;
    terminal::line("`lockgate status` shows what is in force here.")
}

/// `None` takes the hook out.
fn write_hook(agent: Agent, file: &Path, flags: Option<&[String]>) -> Result<()> {
    if agent == Agent::OpenCode {
        return plugin::write(file, flags.map(|flags| entries::command(agent, flags)));
    }
    let settings = SettingsFile::open(agent, file)?;
    settings
        .replace(Role::Hook, flags.map(|flags| entries::hook(agent, flags)).unwrap_or_default())?;
    settings.save()
}

/// Reports a mistake now, and leaves the policy compiled for the first call.
fn check(options: &Options) -> Result<()> {
    options.check()?;
    let cache_dir = Local::of_user()
        .ok()
        .and_then(|local| DataDir::open(&local.dir).ok())
        .map(|data| data.cache());
    let engine = Engine::new(&EngineOptions { cache_dir, instances: 2, reporter: None })?;
    let (bundle, limits) = (options.bundle()?, lockgate_gate::Limits::default());
    let loaded = engine.load(&bundle, &GuestLimits::default(), Urgency::Now)?;
    Ok(lockgate_authoring::refuse_mistakes(&engine, &bundle, &loaded, &limits)?)
}

fn confinement_line(agent: Agent, options: &Options, here: &Path, is_user: bool) -> Result<String> {
    let (local, scratch) = (Local::of_user()?, tempfile::tempdir()?);
    let workspace = if is_user { scratch.path() } else { here };
    let place = hook::place(options, workspace, &local)?;
    let mut layout = Bounds::of(options, &place).layout(place, &local);
    // Its keeper ends with this directory.
    let state = tempfile::tempdir_in(&local.dir)?;
    if is_user {
        layout.state.0 = state.path().into();
    }
    Ok(match confinement::check(agent, options, here, &layout, &local) {
        Ok(()) => "Its shell commands are confined: no secrets, no network, and writes only in the workspace.".into(),
        Err(why) => format!("Its shell commands are NOT confined, so running the project's code will ask: {why:#}."),
    })
}
