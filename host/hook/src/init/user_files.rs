//! What a hook needs in the user's own directories: whatever names a path of this machine is there.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use lockgate_client::{PrivateServer, programs};
use lockgate_files::write;

use super::{
    InstalledHook,
    entries::{self, Role},
    obstacles, result_hooks,
    settings_file::{self, SettingsFile},
};
use crate::{Agent, Error, Result, agent_rules};

/// In the home directory. Hooks find their program by this link, or else `lockgate` on PATH.
pub const LINK: &str = ".config/lockgate/bin/lockgate";

/// The projects in which this user has run `init` for an agent, one on each line with a final slash.
pub struct ProjectList {
    file: PathBuf,
    projects: Vec<PathBuf>,
}

impl ProjectList {
    /// In the home directory.
    pub(super) fn name(agent: Agent) -> String {
        format!(".config/lockgate/{agent}.projects")
    }

    pub fn of(agent: Agent) -> Result<Self> {
        let file = home()?.join(Self::name(agent));
        let text = if file.exists() { lockgate_files::read_text(&file)? } else { String::new() };
        Ok(Self {
            file,
            projects: text.lines().filter(|line| !line.is_empty()).map(Into::into).collect(),
        })
    }

    pub fn lists(&self, project: &Path) -> bool {
        self.projects.iter().any(|listed| listed == project)
    }

    fn set(&mut self, project: &Path, is_listed: bool) -> Result<()> {
        if lockgate_files::absolute_text(project)?.contains('\n') {
            return Err(Error::Settings("this directory's path has a line break".into()));
        }
        self.projects.retain(|listed| listed != project && listed.exists());
        self.projects.extend(is_listed.then(|| project.join("")));
        let text: String =
            self.projects.iter().map(|listed| format!("{}\n", listed.display())).collect();
        if text.is_empty() {
            settings_file::remove(&self.file)
        } else {
            Ok(write::replace(&self.file, text.as_bytes())?)
        }
    }
}

fn home() -> Result<PathBuf> {
    lockgate_files::home_dir().ok_or(Error::NoHome)
}

pub fn needs_relay(agent: Agent) -> bool {
    matches!(agent, Agent::ClaudeCode | Agent::Gemini)
}

pub fn has_relay(agent: Agent) -> bool {
    let command =
        |dir: PathBuf| settings_file::command(agent, &agent.hooks_file(&dir), Role::Relay);
    agent.user_dir().and_then(command).is_ok_and(|command| command.is_some())
}

/// `program` is the one that hooks are to run.
pub fn add(agent: Agent, project: Option<&Path>, results: bool, program: &Path) -> Result<()> {
    if project.is_some() && needs_relay(agent) {
        let file = agent.hooks_file(&agent.user_dir()?);
        if let Some(problem) = obstacles::with_file(agent, &file) {
            return Err(Error::Settings(problem));
        }
        let settings = SettingsFile::open(agent, &file)?;
        // The relay serves all of the user's projects, and another may need its results screened.
        let results = results || result_hooks::are_in_file(agent, &file, Role::Relay);
        settings.replace(Role::Relay, entries::relay(agent, results))?;
        settings.save()?;
    }
    link_to(program)?;
    if let Some((file, rule)) = agent_rules::for_agent(agent, &PrivateServer::of_user()?)? {
        write::replace(&file, rule.as_bytes())?;
    }
    project.map_or(Ok(()), |project| ProjectList::of(agent)?.set(project, true))
}

/// Leaves what other projects still need.
pub fn remove(agent: Agent, project: Option<&Path>) -> Result<()> {
    let mut list = ProjectList::of(agent)?;
    if let Some(project) = project {
        list.set(project, false)?;
    }
    if !list.projects.is_empty() {
        return Ok(());
    }
    if has_relay(agent) {
        let settings = SettingsFile::open(agent, &agent.hooks_file(&agent.user_dir()?))?;
        settings.replace(Role::Relay, Vec::new())?;
        settings.save()?;
    }
    match (
        agent_rules::for_agent(agent, &PrivateServer::of_user()?)?,
        InstalledHook::of_user(agent),
    ) {
        (Some((file, _)), Ok(None)) => settings_file::remove(&file),
        _ => Ok(()),
    }
}

fn link_to(program: &Path) -> Result<()> {
    let link = home()?.join(LINK);
    if link == programs::main()? {
        return Ok(());
    }
    let replace = || {
        let dir = link.parent().unwrap_or(&link);
        fs::create_dir_all(dir)?;
        let draft = tempfile::Builder::new().make_in(dir, |draft| symlink(program, draft))?;
        draft.persist(&link).map_err(|failure| failure.error)
    };
    replace().map_err(|cause| Error::file(&link, cause))
}
