//! The directories, beyond the workspace, that an agent's user has given it or that are its own.

use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use lockgate_facts::PathFact;

use crate::{Agent, event::Session};

/// The hook's shell, a launcher or two, and the agent.
const ANCESTORS_MAX: usize = 4;

/// By its settings and its command line.
pub fn added(session: &Session) -> Vec<PathBuf> {
    let (pointer, flag) = match session.agent {
        Agent::ClaudeCode => (Some("/permissions/additionalDirectories"), "--add-dir"),
        Agent::Gemini => (Some("/context/includeDirectories"), "--include-directories"),
        Agent::Copilot => (None, "--add-dir"),
        // Codex's are in its transcript.
        Agent::Codex | Agent::OpenCode | Agent::Cursor => return Vec::new(),
    };
    let mut named = on_command_line(flag);
    if let Some(pointer) = pointer {
        for (_, settings) in session.settings() {
            let listed = settings.pointer(pointer).and_then(|list| list.as_array());
            named.extend(
                listed.into_iter().flatten().filter_map(|dir| dir.as_str().map(Into::into)),
            );
        }
    }
    let absolute = |text: &String| match (text.strip_prefix("~/"), lockgate_files::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => session.start().join(text),
    };
    named.iter().map(absolute).collect()
}

/// Where Claude Code keeps a conversation's scratch files and its background commands' output.
pub fn temporary(session: &Session) -> Option<PathBuf> {
    let project = session.transcript.as_deref()?.parent()?.file_name()?;
    let base = env::var_os("CLAUDE_CODE_TMPDIR").map_or_else(env::temp_dir, Into::into);
    let own = base.join(format!("claude-{}", rustix::process::getuid().as_raw()));
    (session.agent == Agent::ClaudeCode).then(|| own.join(project).join(&session.conversation))
}

/// The agent's plans, memory and saved results, wherever its settings have been moved to.
pub fn own(session: &Session) -> Vec<PathBuf> {
    let Some(beside) = session.transcript.as_deref().and_then(Path::parent) else {
        return Vec::new();
    };
    let id = &session.conversation;
    match (session.agent, session.agent.user_dir()) {
        (Agent::ClaudeCode, Ok(dir)) if beside.starts_with(&dir) => {
            vec![dir.join("plans"), beside.join("memory"), beside.join(id).join("tool-results")]
        }
        (Agent::Gemini, Ok(dir)) if beside.starts_with(&dir) => {
            let project = beside.parent().unwrap_or(beside);
            ["plans", "memory", "tool-outputs", id].map(|name| project.join(name)).into()
        }
        _ => Vec::new(),
    }
}

/// Whether the agent keeps its commands' long or background output there, as it was printed.
pub fn holds_saved_output(session: &Session, path: &Path) -> bool {
    let is_output = |dir: &PathBuf| dir.ends_with("tool-results") || dir.ends_with("tool-outputs");
    let background = temporary(session).map(|dir| dir.join("tasks"));
    own(session).into_iter().filter(is_output).chain(background).any(|dir| {
        path.starts_with(&dir) || dir.canonicalize().is_ok_and(|real| path.starts_with(real))
    })
}

/// Whether it is among the files that Claude Code keeps for some other project or conversation.
pub fn is_of_another_project(path: &PathFact) -> bool {
    !path.workspace
        && ["/.claude/projects/", "/tmp/claude-"].iter().any(|part| path.path.contains(part))
}

fn on_command_line(flag: &str) -> Vec<String> {
    let (mut pid, mut values) = (Some(std::os::unix::process::parent_id()), Vec::new());
    for left in (0..ANCESTORS_MAX).rev() {
        let Some(own) = pid else { break };
        let line = process_file(own, "cmdline").and_then(|bytes| String::from_utf8(bytes).ok());
        values.extend(line.into_iter().flat_map(|line| values_of(flag, &line)));
        pid = (left > 0).then(|| parent_in(&process_file(own, "stat")?)).flatten();
    }
    values
}

fn process_file(pid: u32, name: &str) -> Option<Vec<u8>> {
    // These files have no size, so an empty buffer would grow by many small reads.
    let mut bytes = Vec::with_capacity(1024);
    File::open(format!("/proc/{pid}/{name}")).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// A process's `stat` is `PID (NAME) STATE PARENT …`, and the name may hold anything.
fn parent_in(stat: &[u8]) -> Option<u32> {
    let fields = stat.rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(fields).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// The words of `line` end in zero bytes.
fn values_of(flag: &str, line: &str) -> Vec<String> {
    let (mut values, mut is_taking) = (Vec::new(), false);
    for word in line.split('\0').take_while(|word| *word != "--") {
        match word.strip_prefix(flag) {
            Some("") => is_taking = true,
            Some(rest) if rest.starts_with('=') => {
                is_taking = false;
                values.push(&rest[1..]);
            }
            _ if word.starts_with('-') => is_taking = false,
            _ => values.extend(is_taking.then_some(word)),
        }
    }
    let listed = values.iter().flat_map(|value| value.split(','));
    listed.filter(|value| !value.is_empty()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_name_of_a_process_cannot_pass_for_its_parent() {
        assert_eq!(super::parent_in(b"7 (a) S 1 (\xff) S 42 7 7 0"), Some(42));
    }

    #[test]
    fn a_flag_takes_the_words_up_to_the_next_one() {
        let line = "claude\0--add-dir\0a\0b,c\0-p\0go\0--add-dir=d\0e\0--\0--add-dir\0f\0";
        assert_eq!(super::values_of("--add-dir", line), ["a", "b", "c", "d"]);
    }
}
