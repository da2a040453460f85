//! The coding agents, and where each keeps its settings.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::Value;

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
    Copilot,
    OpenCode,
    Cursor,
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Agent {
    pub const ALL: [Self; 6] =
        [Self::ClaudeCode, Self::Codex, Self::Gemini, Self::Copilot, Self::OpenCode, Self::Cursor];

    /// Its name on the command line and in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Copilot => "copilot",
            Self::OpenCode => "opencode",
            Self::Cursor => "cursor",
        }
    }

    /// The event that comes before a tool runs.
    pub fn event(self) -> &'static str {
        match self {
            Self::ClaudeCode | Self::Codex | Self::OpenCode => "PreToolUse",
            Self::Gemini => "BeforeTool",
            Self::Copilot | Self::Cursor => "preToolUse",
        }
    }

    /// The directory of its settings in a project.
    pub fn project_dir(self, project: &Path) -> PathBuf {
        project.join(match self {
            Self::ClaudeCode => ".claude",
            Self::Codex => ".codex",
            Self::Gemini => ".gemini",
            Self::Copilot => ".github",
            Self::OpenCode => ".opencode",
            Self::Cursor => ".cursor",
        })
    }

    /// The directory of its settings for all of this user's projects.
    pub fn user_dir(self) -> Result<PathBuf> {
        let moved = |name: &str| env::var_os(name).filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let (moved, usual) = match self {
            Self::ClaudeCode => (moved("CLAUDE_CONFIG_DIR"), ".claude"),
            Self::Codex => (moved("CODEX_HOME"), ".codex"),
            Self::Gemini => (moved("GEMINI_CLI_HOME").map(|home| home.join(".gemini")), ".gemini"),
            Self::Copilot => (moved("COPILOT_HOME"), ".copilot"),
            Self::OpenCode => {
                (moved("XDG_CONFIG_HOME").map(|dir| dir.join("opencode")), ".config/opencode")
            }
            Self::Cursor => (None, ".cursor"),
        };
        moved.or_else(|| Some(lockgate_files::home_dir()?.join(usual))).ok_or(Error::NoHome)
    }

    /// The file for its hooks, in either of those directories.
    pub fn hooks_file(self, dir: &Path) -> PathBuf {
        dir.join(match self {
            Self::ClaudeCode | Self::Gemini => "settings.json",
            Self::Codex | Self::Cursor => "hooks.json",
            Self::Copilot => "hooks/lockgate.json",
            Self::OpenCode => "plugins/lockgate.js",
        })
    }

    /// Claude Code's or Gemini's settings when started in `project`, from the weakest file to the
    /// strongest. A file that the agent could not read is left out.
    pub fn settings(self, project: &Path) -> Vec<(PathBuf, Value)> {
        let own = self.project_dir(project);
        let mut paths = Vec::from_iter(self.user_dir().map(|dir| dir.join("settings.json")));
        paths.push(own.join("settings.json"));
        if self == Self::ClaudeCode {
            paths.extend([
                own.join("settings.local.json"),
                "/etc/claude-code/managed-settings.json".into(),
            ]);
        }
        paths
            .into_iter()
            .filter_map(|path| Some((read_settings(&path)?, path)))
            .map(|(value, path)| (path, value))
            .collect()
    }

    /// The value that counts, by its JSON pointer, and the file that gives it.
    pub fn setting(self, project: &Path, pointer: &str) -> Option<(PathBuf, Value)> {
        let mut strongest_first = self.settings(project).into_iter().rev();
        strongest_first
            .find_map(|(path, settings)| Some((path, settings.pointer(pointer)?.clone())))
    }
}

/// A file of JSON that may have comments.
pub fn read_settings(path: &Path) -> Option<Value> {
    parse_leniently(&lockgate_files::read_utf8(path).ok()?)
}

pub fn parse_leniently(text: &str) -> Option<Value> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    parsed.ok()?.value.map(Into::into)
}
