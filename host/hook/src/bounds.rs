//! Whether an agent's commands can be confined here, and what each call's layout is.

use std::path::{Path, PathBuf};

use lockgate_client::{PrivateServer, programs};
use lockgate_facts::Place;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Agent, Error, Options, Result, agent_rules,
    confinement::{Layout, State, Ticket, checkouts},
    directories,
    event::Session,
    state_files, transcript,
};

/// What a conversation fixes about its commands when it starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bounds {
    /// The user named the workspace, so the rest of its repository is only to be read.
    is_narrow: bool,
    /// The checkout that held the workspace. One that a command makes later has that command's config.
    checkout: Option<PathBuf>,
    readable: Vec<PathBuf>,
    unmasked: Vec<String>,
}

impl Bounds {
    pub fn of(options: &Options, place: &Place) -> Self {
        let (workspace, home) = (place.workspace.as_deref().unwrap_or("/"), place.home.as_deref());
        Self {
            checkout: checkouts(workspace.as_ref(), home.map(Path::new)).into_iter().next(),
            is_narrow: options.workspace.is_some(),
            readable: options.readable.iter().filter_map(|dir| dir.canonicalize().ok()).collect(),
            unmasked: options.unmasked.clone(),
        }
    }

    /// With the workspace's worktrees as they are now.
    pub fn layout(&self, place: Place, local: &PrivateServer) -> Layout {
        let workspace = PathBuf::from(place.workspace.as_deref().unwrap_or("/"));
        let (mut directories, mut readable) = (vec![workspace.clone()], self.readable.clone());
        let home = place.home.as_deref().map(Path::new);
        let checkouts: Vec<PathBuf> =
            self.checkout.iter().flat_map(|own| checkouts(own, home)).collect();
        for checkout in checkouts.clone() {
            if self.is_narrow && checkout != workspace && workspace.starts_with(&checkout) {
                directories.push(checkout.join(".git"));
                readable.push(checkout);
            } else if !directories.contains(&checkout) {
                directories.push(checkout);
            }
        }
        let name = format!("{:.16}", state_files::file_name(&json!(workspace)));
        let state = State(local.dir.join("confinement").join(name));
        Layout {
            place,
            directories,
            checkouts,
            readable,
            searched: Vec::new(),
            unmasked: self.unmasked.clone(),
            is_read_only: false,
            ignores_protected: false,
            state,
        }
    }
}

/// Adds the directories that the agent's user has given it, and keeps to the agent's own sandbox
/// where that is tighter.
pub fn adapt(layout: &mut Layout, session: &Session, mut added: Vec<PathBuf>) {
    added.extend(directories::added(session));
    let codex = session.transcript.as_deref().filter(|_| session.agent == Agent::Codex);
    if let Some(permissions) = codex.and_then(transcript::permissions) {
        layout.is_read_only = permissions.writable.is_empty();
        layout
            .place
            .secrets
            .extend(permissions.unreadable.iter().map(|path| path.display().to_string()));
        added.extend(permissions.writable);
    }
    let home = PathBuf::from(layout.place.home.as_deref().unwrap_or("/"));
    for directory in added.iter().filter_map(|dir| dir.canonicalize().ok()) {
        if directory.is_dir()
            && !home.starts_with(&directory)
            && !layout.directories.contains(&directory)
        {
            layout.directories.push(directory);
        }
    }
}

/// Fails, with the reason, unless the commands of `agent`, started in `start`, can be confined.
pub fn check(
    agent: Agent,
    options: &Options,
    start: &Path,
    layout: &Layout,
    local: &PrivateServer,
) -> Result<()> {
    if options.unconfined {
        return Err(Error::Unconfined("the hook was set up with --unconfined".into()));
    }
    match agent {
        Agent::Cursor => {
            return Err(Error::Unconfined("that has not been tried with Cursor".into()));
        }
        Agent::ClaudeCode => {
            if let Some((file, _)) =
                agent.setting(start, "/sandbox/enabled").filter(|(_, is_on)| *is_on == true)
            {
                return Err(Error::Unconfined(format!(
                    "{} turns on Claude Code's own sandbox, which Lockgate's cannot run in",
                    file.display()
                )));
            }
        }
        Agent::Codex => {
            let (file, rule) = agent_rules::for_agent(agent, local)?.unwrap_or_default();
            if !lockgate_files::read_utf8(&file).is_ok_and(|text| text == rule) {
                return Err(Error::Unconfined("Codex has no rule that lets this program confine them; `lockgate init codex` adds it".into()));
            }
        }
        Agent::Gemini | Agent::Copilot | Agent::OpenCode => {}
    }
    Ok(Ticket::probe(layout, &programs::main()?, &local.tickets())?)
}
