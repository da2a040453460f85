//! Finds out whether an agent's settings have the entries by which the hook screens results.

use std::path::Path;

use serde_json::Value;

use super::{InstalledHook, ProjectList, entries::Role};
use crate::{Agent, agent::read_settings, event::Session};

/// The events that must all reach the hook, for every tool.
fn events(agent: Agent) -> &'static [&'static str] {
    match agent {
        Agent::ClaudeCode => {
            &["PostToolUse", "PostToolUseFailure", "PostToolBatch", "UserPromptSubmit"]
        }
        Agent::Gemini => &["AfterTool"],
        Agent::Codex | Agent::Copilot | Agent::OpenCode | Agent::Cursor => &[],
    }
}

pub fn has_result_hooks(session: &Session) -> bool {
    let (agent, start) = (session.agent, session.start());
    let is_relayed = || {
        let listed =
            |list: ProjectList| InstalledHook::nearest(agent, start, |dir| list.lists(dir));
        ProjectList::of(agent).and_then(listed).is_ok_and(|found| found.is_some())
    };
    session.settings().iter().any(|(_, settings)| {
        are_in(agent, settings, Role::Hook)
            || (are_in(agent, settings, Role::Relay) && is_relayed())
    })
}

pub(super) fn are_in_file(agent: Agent, file: &Path, role: Role) -> bool {
    read_settings(file).is_some_and(|settings| are_in(agent, &settings, role))
}

fn are_in(agent: Agent, settings: &Value, role: Role) -> bool {
    let has_ours = |event: &&str| {
        let entries = settings["hooks"][event].as_array().into_iter().flatten();
        let for_every_tool = entries.filter(|entry| entry.get("matcher").is_none());
        let hooks = for_every_tool.filter_map(|entry| entry["hooks"].as_array()).flatten();
        hooks.filter_map(|hook| Role::of(hook["command"].as_str()?)).any(|found| found == role)
    };
    !events(agent).is_empty() && events(agent).iter().all(has_ours)
}
