//! What keeps an agent from running a hook that is in its settings.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{InstalledHook, ProjectList, user_files};
use crate::{Agent, agent::read_settings};

pub enum Obstacle {
    /// Something in the settings that their owner must mend.
    Fault(String),
    /// A step that the agent will offer when it starts.
    Trust(&'static str),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(text) => f.write_str(text),
            Self::Trust(text) => f.write_str(text),
        }
    }
}

/// Why the agent would ignore this settings file.
pub fn with_file(agent: Agent, file: &Path) -> Option<String> {
    (!matches!(agent, Agent::Gemini | Agent::OpenCode)).then_some(())?;
    let text = lockgate_files::read_utf8(file).ok().filter(|text| !text.trim().is_empty())?;
    let error = serde_json::from_str::<IgnoredAny>(&text).err()?;
    let error = format!("{}:{}: {}", file.display(), error.line(), lockgate_files::cause(&error));
    Some(format!(
        "{error}: {agent} ignores a settings file that is not plain JSON, with all its hooks"
    ))
}

/// For an agent that is started in `start`.
pub fn obstacles(agent: Agent, start: &Path) -> Vec<Obstacle> {
    let Ok(Some(installed)) = InstalledHook::in_force(agent, start) else { return Vec::new() };
    let mut faults = Vec::from_iter(with_file(agent, &installed.file));
    if !installed.command.contains(user_files::LINK) {
        faults.push(format!(
            "{} has only part of today's wiring; run `lockgate init {agent}` again",
            installed.file.display()
        ));
    }
    let switches: &[(&str, Value)] = match agent {
        Agent::ClaudeCode => {
            &[("/disableAllHooks", true.into()), ("/allowManagedHooksOnly", true.into())]
        }
        Agent::Gemini => &[("/hooksConfig/enabled", false.into())],
        _ => &[],
    };
    for (pointer, off) in switches {
        if let Some((file, _)) = agent.setting(start, pointer).filter(|(_, value)| value == off) {
            faults.push(format!(
                "{} turns hooks off, with `{}`",
                file.display(),
                pointer[1..].replace('/', ".")
            ));
        }
    }
    let names_ours = |list: &Value| {
        list.as_array().is_some_and(|names| {
            names.iter().any(|name| name.as_str().is_some_and(|name| name.starts_with("lockgate")))
        })
    };
    if let Some((file, _)) =
        agent.setting(start, "/hooksConfig/disabled").filter(|(_, list)| names_ours(list))
    {
        faults.push(format!(
            "{} turns Lockgate's hook off, with `hooksConfig.disabled`",
            file.display()
        ));
    }
    let codex = codex_config();
    if agent == Agent::Codex
        && ["hooks", "codex_hooks"].iter().any(|name| codex["features"][name] == false)
    {
        faults.push("Codex's config.toml turns hooks off, under `features`".into());
    }
    if let Some(project) = installed
        .project
        .as_deref()
        .filter(|project| *project != start && user_files::needs_relay(agent))
    {
        let user_file = agent.user_dir().map(|dir| agent.hooks_file(&dir)).unwrap_or_default();
        faults.extend(with_file(agent, &user_file));
        let is_relayed = user_files::has_relay(agent)
            && ProjectList::of(agent).is_ok_and(|all| all.lists(project));
        if !is_relayed && !InstalledHook::of_user(agent).is_ok_and(|found| found.is_some()) {
            faults.push(format!("started here, {agent} does not read the project's settings; run `lockgate init {agent}` in {}", project.display()));
        }
    }
    let trust = missing_trust(agent, start, &installed, &codex).map(Obstacle::Trust);
    faults.into_iter().map(Obstacle::Fault).chain(trust).collect()
}

fn codex_config() -> Value {
    let text = Agent::Codex
        .user_dir()
        .ok()
        .and_then(|dir| lockgate_files::read_utf8(&dir.join("config.toml")).ok());
    text.and_then(|text| toml::from_str(&text).ok()).unwrap_or_default()
}

fn missing_trust(
    agent: Agent,
    start: &Path,
    installed: &InstalledHook,
    codex: &Value,
) -> Option<&'static str> {
    let user_json = |name: &str| {
        agent.user_dir().ok().and_then(|dir| read_settings(&dir.join(name))).unwrap_or_default()
    };
    match agent {
        Agent::Codex => {
            let file = installed.file.display().to_string();
            let mut states = codex["hooks"]["state"].as_object().into_iter().flatten();
            let is_trusted = states.any(|(key, state)| {
                key.starts_with(&file)
                    && state["trusted_hash"].is_string()
                    && state["enabled"] != false
            });
            (!is_trusted)
                .then_some("start Codex, trust this folder, and trust the hook under /hooks")
        }
        Agent::Gemini => {
            let is_off = agent
                .setting(start, "/security/folderTrust/enabled")
                .is_some_and(|(_, is_on)| is_on == false)
                || env::var_os("GEMINI_CLI_TRUST_WORKSPACE").is_some_and(|value| value == "true");
            let folders = user_json("trustedFolders.json");
            let covered = |(folder, level): (&String, &Value)| {
                let folder = PathBuf::from(folder);
                let root = if *level == "TRUST_PARENT" { folder.parent()? } else { &folder };
                start
                    .starts_with(root)
                    .then(|| (folder.as_os_str().len(), *level != "DO_NOT_TRUST"))
            };
            let nearest = folders.as_object().into_iter().flatten().filter_map(covered).max();
            (!is_off && !nearest.is_some_and(|(_, is_trusted)| is_trusted))
                .then_some("start Gemini, and trust this folder")
        }
        Agent::Copilot if installed.project.is_some() => {
            let lists = ["config.json", "settings.json"].map(user_json);
            let folders = lists.iter().flat_map(|list| {
                ["trustedFolders", "trusted_folders"].map(|key| list[key].as_array())
            });
            let mut folders = folders.flatten().flatten().filter_map(Value::as_str);
            (!folders.any(|folder| start.starts_with(folder)))
                .then_some("start Copilot, and trust this folder for good")
        }
        _ => None,
    }
}
