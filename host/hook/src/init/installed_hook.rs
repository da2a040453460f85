//! Finds the hook that `init` wrote, and reads its flags back.

use std::path::{Path, PathBuf};

use lockgate_facts::{Place, Request, Site};

use super::{
    entries::{MARK, Role},
    plugin, settings_file,
};
use crate::{Agent, Error, FlagParser, Options, Result};

pub struct InstalledHook {
    pub file: PathBuf,
    /// Absent for the user's own settings.
    pub project: Option<PathBuf>,
    pub command: String,
}

impl InstalledHook {
    pub fn read(agent: Agent, file: &Path, project: Option<&Path>) -> Result<Option<Self>> {
        let command = match agent {
            Agent::OpenCode => plugin::command(file),
            _ => settings_file::command(agent, file, Role::Hook)?,
        };
        Ok(command.map(|command| Self {
            file: file.into(),
            project: project.map(Into::into),
            command,
        }))
    }

    /// The hook of the nearest project that holds `start`, among those for which `counts` is true.
    pub fn nearest(
        agent: Agent,
        start: &Path,
        counts: impl Fn(&Path) -> bool,
    ) -> Result<Option<Self>> {
        let (start, user_dir) =
            (start.canonicalize().unwrap_or(start.into()), agent.user_dir().ok());
        let user_dir = user_dir.and_then(|dir| dir.canonicalize().ok());
        for project in
            start.ancestors().filter(|dir| counts(dir) && Some(agent.project_dir(dir)) != user_dir)
        {
            if let Some(found) =
                Self::read(agent, &agent.hooks_file(&agent.project_dir(project)), Some(project))?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn of_user(agent: Agent) -> Result<Option<Self>> {
        Self::read(agent, &agent.hooks_file(&agent.user_dir()?), None)
    }

    /// The project's hook, or else the user's.
    pub fn in_force(agent: Agent, start: &Path) -> Result<Option<Self>> {
        Self::nearest(agent, start, |_| true)?
            .map_or_else(|| Self::of_user(agent), |found| Ok(Some(found)))
    }

    /// What follows `hook` in its command.
    pub fn flags(&self) -> Option<&str> {
        Some(self.command.rsplit_once(MARK)?.0.split_once(" hook ")?.1)
    }

    pub fn options(&self, parse_flags: FlagParser) -> Result<Options> {
        let unreadable = || {
            Error::Settings(format!(
                "{}: Lockgate's hook has been changed; run `lockgate init` again",
                self.file.display()
            ))
        };
        let flags = self.flags().ok_or_else(unreadable)?;
        let facts =
            Request::shell(&format!("hook {flags}"), Place::default(), Site::default()).facts();
        let command = facts.commands.first().ok_or_else(unreadable)?;
        let options = parse_flags(&command.words).ok_or_else(unreadable)?;
        Ok(match &self.project {
            Some(project) => options.in_project(project),
            None => options,
        })
    }
}
