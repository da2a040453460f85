//! Keeps secrets out of a command that is not confined, where its searches can be told to skip them.

mod xargs;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lockgate_facts::{Access, Command, Effect, Facts, PathFact};
use lockgate_files::quoted;

use crate::confinement::{Layout, Result, credentials, git, scan::scan};

const SEARCHES: [&str; 4] = ["grep", "egrep", "fgrep", "rg"];
const START: &str = ": lockgate-shield; ";
const END: &str = ": end-shield; ";

#[derive(Default)]
pub struct Shield {
    /// Shell functions to put before the command. Empty if it needs none.
    pub prefix: String,
    /// The secret files that the call would show all the same.
    pub exposed: BTreeSet<PathBuf>,
    /// The file of attributes that the prefix gives git.
    pub attributes: Option<PathBuf>,
}

impl Shield {
    /// Without `can_prefix`, whatever the call could show is exposed.
    pub fn of(facts: &Facts, layout: &Layout, can_prefix: bool) -> Result<Self> {
        let is_read =
            |path: &&PathFact| path.access == Access::Read && !path.listed && !path.secret;
        let read: Vec<&PathFact> = facts.paths.iter().filter(is_read).collect();
        let is_tree =
            |path: &PathFact| path.recursive || path.glob || Path::new(&path.path).is_file();
        let trees: Vec<PathBuf> =
            read.iter().filter(|path| is_tree(path)).map(|path| path.fixed_part().into()).collect();
        let (guards, mut shield) = (layout.guards(), Self::default());
        let found = scan(&trees, &guards)?;
        let configs = git::configs_with_credentials(&layout.directories);
        let mut flags = BTreeSet::new();
        for secret in found.files().chain(&configs) {
            for path in read.iter().filter(|path| path.could_show(&secret.to_string_lossy())) {
                let command = path.command.and_then(|index| facts.commands.get(index));
                let is_passed_by = configs.contains(secret) && !path.path.contains("/.git");
                match command.filter(|command| can_prefix && is_direct(command, facts)) {
                    // Git and the agents' own tools keep out of `.git` unless they are sent there.
                    _ if is_passed_by && command.is_none_or(is_git) => {}
                    Some(command)
                        if is_git(command)
                            && !configs.contains(secret)
                            && !command.has_flag(&["--no-index"]) => {}
                    Some(command) if can_skip(command, path) => {
                        let flag = skip_flag(command, secret, is_passed_by);
                        flags.insert((command.name.as_str(), flag));
                    }
                    _ => drop(shield.exposed.insert(secret.clone())),
                }
            }
        }
        if facts.commands.iter().any(shows_git_config) {
            shield.exposed.extend(configs.iter().cloned());
        }
        if facts.commands.iter().any(shows_users_git_config) {
            let all = layout.git_configs(|_| true).into_iter();
            shield.exposed.extend(all.filter(|file| git::has_credential(file)));
        }
        let mut functions = String::new();
        for search in SEARCHES {
            let own = flags.iter().filter(|(program, _)| *program == search);
            let own: Vec<&str> = own.map(|(_, flag)| flag.as_str()).collect();
            if !own.is_empty() {
                // They come last, since of two filters that match a file the later one counts.
                functions += &function(search, &format!("\"$@\" {}", own.join(" ")));
            }
        }
        if can_prefix && facts.commands.iter().any(could_print_a_diff) {
            let workspace = layout.workspace();
            let at_root = credentials::mixed_files().map(|name| workspace.join(name));
            let mixed = at_root
                .filter(|file| credentials::starred_out(file, &guards).is_some())
                .chain(found.mixed.into_keys());
            let mut attributes = git::attributes(&guards, workspace);
            for name in
                mixed.filter_map(|file| Some(file.file_name()?.to_string_lossy().into_owned()))
            {
                attributes += &format!("{name} -diff\n");
            }
            let file = layout.state.store(attributes.as_bytes(), 0o600)?;
            let setting = quoted(&format!("core.attributesFile={}", file.display()));
            functions += &function("git", &format!("-c {setting} \"$@\""));
            shield.attributes = Some(file);
        }
        let filter = xargs::filter(facts, &guards, &configs, can_prefix, &mut shield.exposed)?;
        functions += &xargs::function(facts, filter, shield.attributes.as_deref());
        if !functions.is_empty() {
            shield.prefix = format!("{START}{functions}{END}");
        }
        Ok(shield)
    }

    /// Some agents show their model the command as it ran, and the model may write the next alike.
    pub fn strip(command: &str) -> &str {
        let after = command.strip_prefix(START).and_then(|rest| rest.split_once(END));
        after.map_or(command, |(_, own)| own)
    }
}

/// The flag by which a search skips this file, or all of `.git`.
fn skip_flag(search: &Command, file: &Path, skips_git: bool) -> String {
    let name = git::escaped(&file.file_name().unwrap_or_default().to_string_lossy());
    quoted(&match (search.name == "rg", skips_git) {
        (true, true) => "--glob=!.git".into(),
        (true, false) => format!("--glob=!{name}"),
        (false, true) => "--exclude-dir=.git".into(),
        (false, false) => format!("--exclude={name}"),
    })
}

fn function(program: &str, arguments: &str) -> String {
    function_of(program, &format!("command {program} {arguments}"))
}

/// An agent's shell may have an alias of that name, or a function where the program is missing.
fn function_of(program: &str, body: &str) -> String {
    format!(
        "unalias {program} 2>/dev/null; if (unset -f {program}; command -v {program}) >/dev/null 2>&1; \
         then function {program} {{ {body}; }}; else unset -f {program}; fi; "
    )
}

fn is_git(command: &Command) -> bool {
    command.program() == "git"
}

/// The others are left as they were written, since a person may have to read them.
fn could_print_a_diff(command: &Command) -> bool {
    let quiet = [
        "add", "branch", "clean", "clone", "config", "fetch", "pull", "push", "remote", "tag",
        "worktree",
    ];
    let is_patch = command.has_flag(&["--patch"]);
    is_git(command)
        && (is_patch || command.name.split(' ').nth(1).is_none_or(|name| !quiet.contains(&name)))
}

fn shows_git_config(command: &Command) -> bool {
    let is_wide = |word: &String| {
        ["list", "--list", "--get-regexp"].contains(&word.as_str())
            || ["url", "header"].iter().any(|part| word.to_ascii_lowercase().contains(part))
    };
    let is_verbose = command.has_flag(&["--verbose"]);
    match command.name.as_str() {
        "git remote" => is_verbose,
        "git remote get-url" | "git remote show" | "git config list" => true,
        "git config" | "git config get" => {
            !command.effects.has(Effect::Change)
                && command.flags.iter().chain(&command.operands).any(is_wide)
        }
        _ => false,
    }
}

fn shows_users_git_config(command: &Command) -> bool {
    let is_wide = |word: &String| {
        ["list", "--list", "--get-regexp"].contains(&word.as_str()) || git::is_credential_key(word)
    };
    command.name.starts_with("git config")
        && !command.effects.has(Effect::Change)
        && !command.has_flag(&["--local", "--name-only"])
        && command.flags.iter().chain(&command.words).any(is_wide)
}

/// Ripgrep applies no filter to a file that it is given by name, and neither takes one after `--`.
fn can_skip(command: &Command, path: &PathFact) -> bool {
    SEARCHES.contains(&command.name.as_str())
        && !command.words.iter().any(|word| word == "--")
        && (path.recursive || path.glob)
        && (command.name != "rg" || !path.glob)
}

/// Whether the agent's own shell starts it, so that a function stands in for it.
fn is_direct(command: &Command, facts: &Facts) -> bool {
    let Some(program) = command.words.first().filter(|word| !word.contains('/')) else {
        return false;
    };
    let wraps = |other: &Command| {
        let is_program =
            |word: &String| word.split([' ', ';', '|', '&', '(', '\n']).any(|part| part == program);
        other.words.first() != Some(program) && other.words.iter().any(is_program)
    };
    !facts.commands.iter().any(wraps)
}
