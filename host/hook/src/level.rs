//! How much of the confinement a command keeps, once the gate has let it through.

use std::path::{Path, PathBuf};

use lockgate_facts::{Access, Command, Effect, Facts, PathFact};
use lockgate_gate::{Decision, Source, Verdict};

use crate::{
    confinement::{Layout, Level},
    directories, repository,
};

/// The process ids that an agent has seen are the confinement's own, and mean others outside it.
const USE_PROCESS_IDS: [&str; 5] = ["kill", "pkill", "killall", "fuser", "renice"];
const FETCH_URLS: [&str; 4] = ["curl", "wget", "http", "xh"];

/// Who or what allowed a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Consent {
    Policy,
    /// It asked, and a remembered rule, the judge or a fallback answered.
    Standing,
    Person,
}

impl Consent {
    pub fn of(decision: &Decision) -> Self {
        match (decision.verdict, decision.source) {
            (Verdict::RequireApproval, _) => Self::Person,
            (_, Source::Approval) if decision.reason.code.as_str() != "remembered" => Self::Person,
            (_, Source::Approval | Source::Judge | Source::Autonomy) => Self::Standing,
            _ => Self::Policy,
        }
    }
}

/// `shows_secrets` says that outside the confinement the command would show one without naming it.
/// `publishes` says that it asked as a script that publishes, which its facts cannot tell.
pub fn level(
    consent: Consent,
    facts: &Facts,
    layout: &Layout,
    shows_secrets: bool,
    publishes: bool,
) -> Level {
    if consent == Consent::Policy {
        return Level::Confined;
    }
    let uses_network = publishes || uses_network(facts);
    let is_beyond = |path: &PathFact| {
        let at = Path::new(&path.path);
        matches!(path.access, Access::Write | Access::Delete)
            && !layout.is_writable(at)
            && !layout.is_temporary(at)
            && !at.starts_with("/dev")
    };
    let needs_more = uses_network
        || layout.is_read_only
        || facts.effects.has(Effect::Privilege)
        || facts.paths.iter().any(|path| is_beyond(path) || (path.secret && !path.listed));
    let must_stay = shows_secrets
        || facts.commands.iter().any(|command| USE_PROCESS_IDS.contains(&&*command.name));
    let is_local = facts.effects.has(Effect::Network) && !uses_network;
    match consent {
        // What runs no code does just what the person read, which may well be to change a protected file.
        Consent::Person if !must_stay && (needs_more || !(runs_code(facts) || is_local)) => {
            Level::Outside
        }
        Consent::Standing if !must_stay && needs_more && is_predictable(facts, layout) => {
            Level::Trusted
        }
        _ if uses_network => Level::Online,
        _ => Level::Confined,
    }
}

/// What the call names outside its layout, and may see. A policy that allows a confined command
/// counts on the rest of the machine being hidden, so its word holds only for listing names, and in
/// the home directory, where it must have chosen the paths.
pub fn also_readable(consent: Consent, facts: &Facts, layout: &Layout) -> Vec<PathBuf> {
    let home = Path::new(layout.place.home.as_deref().unwrap_or("/"));
    let mut outside = facts.paths.iter().filter(|path| !path.workspace && path.path != "/dev/null");
    let only_lists = !runs_code(facts) && outside.all(|path| path.listed);
    let is_granted = |path: &&PathFact| match consent {
        _ if path.workspace || path.secret => false,
        Consent::Person => true,
        Consent::Standing => path.access == Access::Read && !path.listed,
        Consent::Policy if directories::is_of_another_project(path) => false,
        Consent::Policy if path.listed => only_lists,
        Consent::Policy => {
            Path::new(&path.path).starts_with(home)
                && (path.access == Access::Read || !runs_code(facts))
        }
    };
    let is_wanted = |path: &PathBuf| {
        path.exists()
            && !home.starts_with(path)
            && !["/proc", "/dev", "/run"].iter().any(|special| path.starts_with(special))
            && !layout.is_temporary(path)
            && !layout.is_readable(path)
    };
    let granted = facts.paths.iter().filter(is_granted);
    granted.map(|path| path.fixed_part().into()).filter(is_wanted).collect()
}

/// A request to loopback is for a server that a confined command started.
fn uses_network(facts: &Facts) -> bool {
    let is_loopback =
        |host: &str| matches!(host, "localhost" | "127.0.0.1" | "[::1]" | "::1" | "0.0.0.0");
    let is_local = !facts.urls.is_empty() && facts.urls.iter().all(|url| is_loopback(&url.host));
    let mut users = facts.commands.iter().filter(|command| command.effects.has(Effect::Network));
    users.any(|command| !(is_local && FETCH_URLS.contains(&&*command.name)))
}

fn is_git(command: &Command) -> bool {
    matches!(command.program(), "git" | "gh" | "glab")
}

/// Git's hooks do not count: a person who approves a git command expects them, and otherwise they are off.
pub fn runs_code(facts: &Facts) -> bool {
    let runs = |command: &Command| {
        command.effects.has(Effect::RunInput)
            || (!is_git(command)
                && [Effect::Run, Effect::Unknown].iter().any(|effect| command.effects.has(*effect)))
    };
    facts.opaque.is_some() || facts.commands.iter().any(runs)
}

/// Whether nothing that a confined command could have written decides what this one does.
fn is_predictable(facts: &Facts, layout: &Layout) -> bool {
    let is_predictable = |command: &Command| {
        let is_by_path = command.words.first().is_some_and(|program| program.contains('/'));
        let obeys_others = if is_git(command) {
            let only_fetches = ["git fetch", "git ls-remote"].contains(&&*command.name);
            let may_filter = !only_fetches
                && (command.name.starts_with("git") || command.effects.has(Effect::Change));
            (may_filter && layout.has_git_filters())
                || !command
                    .directories
                    .iter()
                    .all(|directory| repository::is_own(directory, layout))
        } else {
            !command.obeys.is_empty()
        };
        !is_by_path && !obeys_others && !command.effects.has(Effect::Run)
    };
    !runs_code(facts) && facts.commands.iter().all(is_predictable)
}
