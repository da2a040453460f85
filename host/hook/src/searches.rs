//! Keeps secret files out of the agents' own search tools, which are not confined.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lockgate_facts::Facts;
use serde_json::Value;

use crate::{Agent, confinement::Layout, event::Session};

/// Changes `input` so that the tool skips the `exposed` files, and takes out those that it now does.
/// Returns whether `input` changed.
pub fn skip(
    session: &Session,
    tool: &str,
    input: &mut Value,
    facts: &Facts,
    exposed: &mut BTreeSet<PathBuf>,
) -> bool {
    let agent = session.agent;
    // These tools split a glob at spaces and commas.
    let glob_for = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        name.replace(|c: char| c.is_whitespace() || ",*[]{}()!\\".contains(c), "?")
    };
    let names = Vec::from_iter(exposed.iter().map(glob_for).collect::<BTreeSet<_>>());
    let key = match agent {
        Agent::OpenCode => "include",
        Agent::Gemini => "include_pattern",
        _ => "glob",
    };
    let own = input[key].as_str().unwrap_or_default().to_owned();
    let named = facts.paths.iter().filter(|path| !path.glob);
    let mut named = named.filter_map(|path| Path::new(&path.path).canonicalize().ok());
    match (agent, tool) {
        // No filter applies to a file that is searched by name.
        _ if exposed.is_empty() || named.any(|path| exposed.contains(&path)) => return false,
        // Its search takes no such filter, so its result is sifted.
        (Agent::Gemini, "Grep") if is_sifted(session) => {
            exposed.clear();
            return false;
        }
        (Agent::Gemini, "ReadMany") => {
            let earlier = input["exclude"].as_array().cloned().unwrap_or_default();
            input["exclude"] = earlier
                .into_iter()
                .chain(names.iter().map(|name| format!("**/{name}").into()))
                .collect();
        }
        (Agent::ClaudeCode, "Grep") => {
            input[key] = format!("{own} !{}", names.join(" !")).trim_start().into()
        }
        (Agent::Gemini, "Grep") if own.is_empty() || own.starts_with('!') || !own.contains('.') => {
            return false;
        }
        // The others take one glob.
        (_, "Grep") if ["", "*", "**", "**/*"].contains(&&*own) => {
            input[key] = format!("!{{{}}}", names.join(",")).into()
        }
        (_, "Grep") if own.starts_with('!') && !own.contains(['{', '/']) => {
            input[key] = format!("!{{{},{}}}", &own[1..], names.join(",")).into();
        }
        (_, "Grep") if !own.starts_with('!') => {
            let globs = || facts.paths.iter().filter(|path| !path.recursive);
            exposed.retain(|file| globs().any(|glob| glob.could_show(&file.to_string_lossy())));
            return false;
        }
        _ => return false,
    }
    exposed.clear();
    true
}

fn is_sifted(session: &Session) -> bool {
    let settings = session.settings();
    let entries =
        settings.iter().filter_map(|(_, settings)| settings["hooks"]["AfterTool"].as_array());
    let hooks = entries.flatten().filter_map(|entry| entry["hooks"].as_array());
    let mut commands = hooks.flatten().filter_map(|hook| hook["command"].as_str());
    commands.any(|command| command.contains(" hook gemini"))
}

/// The result of one of Gemini's searches without its secret files, and whether it had any. Its
/// paths start from one of `bases`.
pub fn sift(result: &str, bases: &[PathBuf], layout: &Layout) -> (String, bool) {
    let is_secret = layout.secret_test();
    let is_secret = |name: &str| {
        let mut paths = bases.iter().map(|base| base.join(name));
        paths.any(|path| is_secret(&path) || path.canonicalize().is_ok_and(|real| is_secret(&real)))
    };
    let (mut kept, mut is_hiding, mut has_hidden) = (Vec::new(), false, false);
    let has_sections = result.contains("\nFile: ");
    // The first line counts the matches.
    for line in result.lines().skip(1) {
        if let Some(name) = if has_sections { line.strip_prefix("File: ") } else { Some(line) } {
            is_hiding = is_secret(name);
        }
        has_hidden |= is_hiding;
        if !is_hiding && line != "---" {
            kept.push(line);
        }
    }
    let found = if kept.is_empty() { "No matches found.".into() } else { kept.join("\n") };
    (
        format!(
            "Lockgate leaves secret files out. The search worked, and this is the rest:\n{found}"
        ),
        has_hidden,
    )
}
