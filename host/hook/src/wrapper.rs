//! The command that an agent runs in place of its own.

use std::{fs, path::Path};

use lockgate_client::PrivateServer;
use lockgate_facts::{Command, Facts, Place, Request, Site};
use lockgate_files::{quoted, shell_line};

use crate::{
    Agent, Error, Result, agent_rules,
    confinement::{RUN_SUBCOMMAND, Shield, Ticket},
};

/// Fails if [`wrap`] would, as far as that can be known before there is a ticket.
pub fn prepare(local: &PrivateServer) -> Result<()> {
    agent_rules::wrapper(local)?;
    let tickets = local.tickets();
    let trial = fs::create_dir_all(&tickets).and_then(|()| tempfile::tempfile_in(&tickets));
    trial.map(drop).map_err(|cause| Error::file(&tickets, cause))
}

/// Issues the ticket, and returns the command that redeems it.
pub fn wrap(
    agent: Agent,
    project: &Path,
    ticket: &Ticket,
    facts: &Facts,
    local: &PrivateServer,
) -> Result<String> {
    let tickets = local.tickets();
    let name = ticket.issue(&tickets)?;
    let mut words = [&agent_rules::wrapper(local)?[..], std::slice::from_ref(&name)].concat();
    // For people to read. Codex's rule matches plain words only.
    if agent != Agent::Codex {
        words.push(Shield::strip(&ticket.command).into());
    }
    let mut line = shell_line(&words);
    if agent == Agent::ClaudeCode {
        // Its shell has the user's functions and aliases, and keeps its directory between commands.
        let shown = |file: &Path| quoted(&file.to_string_lossy());
        let functions = shown(&Ticket::functions_file(&tickets, &name));
        line = format!("{{ typeset -f; alias -p || alias -L; }} >{functions} 2>/dev/null; {line}");
        let moves = |command: &Command| matches!(&*command.name, "cd" | "pushd" | "popd");
        if facts.opaque.is_some() || facts.commands.iter().any(moves) {
            let file = Ticket::directory_file(&tickets, &name);
            fs::write(&file, "").map_err(|cause| Error::file(&file, cause))?;
            line += &format!(" && builtin cd -- \"$(<{})\"", shown(&file));
        }
    }
    // The agent holds its user's own rules against the changed command. These words never run.
    let shown: Vec<String> = agent_rules::to_show(agent, project, &facts.commands)
        .into_iter()
        .filter(|command| is_simple(command))
        .map(|command| shell_line(&command.words))
        .collect();
    Ok(if shown.is_empty() { line } else { format!("false && {}; {line}", shown.join(" && ")) })
}

/// Whether its words, after `&&`, are a command and nothing else to a shell's parser.
fn is_simple(command: &Command) -> bool {
    const RESERVED: [&str; 20] = [
        "case", "coproc", "do", "done", "elif", "else", "end", "esac", "fi", "for", "foreach",
        "function", "if", "in", "repeat", "select", "then", "time", "until", "while",
    ];
    command.words.first().is_some_and(|first| !RESERVED.contains(&&**first))
}

/// Some agents show their model the command as it ran, and the model may write its next one alike.
/// This gives the command that was meant.
pub fn unwrap(command: &str, local: &PrivateServer) -> String {
    let wrapped = || {
        let tickets = local.tickets();
        command
            .contains(&format!(" {RUN_SUBCOMMAND} {}", quoted(tickets.to_str()?)))
            .then_some(())?;
        let facts = Request::shell(command, Place::default(), Site::default()).facts();
        facts.commands.into_iter().rev().find_map(|command| match &command.words[..] {
            [_, subcommand, _, _, text] if subcommand == RUN_SUBCOMMAND => Some(text.clone()),
            _ => None,
        })
    };
    wrapped().unwrap_or_else(|| Shield::strip(command).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preparing_fails_where_no_ticket_could_be_written() {
        let dir = tempfile::tempdir().unwrap();
        let local = PrivateServer { dir: dir.path().into() };
        prepare(&local).unwrap();
        // Only an empty directory can be removed, so the trial has left nothing.
        fs::remove_dir(local.tickets()).unwrap();
        fs::write(local.tickets(), "").unwrap();
        assert!(prepare(&local).unwrap_err().to_string().contains("tickets: "));
    }
}
