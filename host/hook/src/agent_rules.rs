//! Codex and Gemini apply rules of their own to a command after the hook has wrapped it. So `init`
//! gives each a rule that permits the wrapper, and the hook keeps their user's rules in force.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lockgate_client::{PrivateServer, programs};
use lockgate_facts::Command;
use lockgate_files::shell_line;
use serde_json::{Value, json};

use crate::{Agent, Result, agent::parse_leniently, confinement::RUN_SUBCOMMAND};

const HEADER: &str =
    "# Written by `lockgate init`. This runs only a command that Lockgate has just let through.";
const SHELL_TOOL: &str = "run_shell_command";

/// The words that each wrapped command starts with.
pub fn wrapper(local: &PrivateServer) -> Result<[String; 3]> {
    Ok([
        lockgate_files::absolute_text(&programs::main()?)?,
        RUN_SUBCOMMAND.into(),
        lockgate_files::absolute_text(&local.tickets())?,
    ])
}

/// The rule's file and its text, if the agent needs one.
pub fn for_agent(agent: Agent, local: &PrivateServer) -> Result<Option<(PathBuf, String)>> {
    let words = wrapper(local)?;
    let prefix = json!(shell_line(&words));
    Ok(match agent {
        // It then runs outside Codex's own sandbox, in which bubblewrap cannot start.
        Agent::Codex => Some((
            agent.user_dir()?.join("rules/lockgate.rules"),
            format!("{HEADER}\nprefix_rule(pattern={}, decision=\"allow\")\n", json!(words)),
        )),
        Agent::Gemini => Some((
            agent.user_dir()?.join("policies/lockgate.toml"),
            format!(
                "{HEADER}\n[[rule]]\ntoolName = \"{SHELL_TOOL}\"\ncommandPrefix = {prefix}\ndecision = \"allow\"\n\
                 priority = 0\nmodes = [\"default\", \"autoEdit\", \"yolo\"]\n"
            ),
        )),
        _ => None,
    })
}

/// The commands that the agent's own rules must get to see. Codex and Gemini would stop for any
/// that no rule allows, so they are shown only those that one forbids or asks about.
pub fn to_show<'a>(agent: Agent, project: &Path, commands: &'a [Command]) -> Vec<&'a Command> {
    let restricts: Box<dyn Fn(&Command) -> bool> = match agent {
        Agent::Codex => {
            let patterns: Vec<_> = rule_files(agent, project, "rules")
                .flat_map(|text| codex_patterns(&text))
                .collect();
            Box::new(move |command| {
                patterns.iter().any(|pattern| starts_with(&command.words, pattern))
            })
        }
        Agent::Gemini => {
            let rules = gemini_rules(project);
            Box::new(move |command| {
                rules.iter().any(|rule| gemini_matches(rule, &command.words.join(" ")))
            })
        }
        _ => Box::new(|_| true),
    };
    commands.iter().filter(|command| !command.words.is_empty() && restricts(command)).collect()
}

fn rule_files(agent: Agent, project: &Path, name: &str) -> impl Iterator<Item = String> {
    let dirs = agent.user_dir().into_iter().chain([agent.project_dir(project)]);
    let entries = dirs.flat_map(move |dir| fs::read_dir(dir.join(name))).flatten().flatten();
    entries.filter_map(|entry| lockgate_files::read_utf8(&entry.path()).ok())
}

/// Of the rules that forbid or prompt. Each word of a pattern may be a list of alternatives.
fn codex_patterns(rules: &str) -> Vec<Vec<Value>> {
    let code: Vec<&str> =
        rules.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let pattern_of = |rule: &str| {
        let value = |key: &str| {
            let mut after =
                rule.match_indices(key).map(|(at, _)| rule[at + key.len()..].trim_start());
            after.find_map(|rest| Some(rest.strip_prefix('=')?.trim_start()))
        };
        (!value("decision")?.get(1..)?.starts_with("allow")).then_some(())?;
        let list = value("pattern")?;
        let mut ends = list.match_indices(']').map(|(at, _)| &list[..=at]);
        ends.find_map(|text| parse_leniently(text)?.as_array().cloned())
    };
    code.join("\n").split("prefix_rule(").filter_map(pattern_of).collect()
}

fn starts_with(words: &[String], pattern: &[Value]) -> bool {
    let fits = |(word, wanted): (&String, &Value)| {
        wanted == word || wanted.as_array().is_some_and(|any| any.iter().any(|one| one == word))
    };
    words.len() >= pattern.len() && words.iter().zip(pattern).all(fits)
}

/// The rules that deny or ask about shell commands.
fn gemini_rules(project: &Path) -> Vec<Value> {
    let files = rule_files(Agent::Gemini, project, "policies")
        .filter_map(|text| toml::from_str::<Value>(&text).ok());
    let mut rules: Vec<Value> =
        files.filter_map(|file| file["rule"].as_array().cloned()).flatten().collect();
    rules.retain(|rule| rule["decision"] != "allow");
    for (_, settings) in Agent::Gemini.settings(project) {
        let excluded =
            settings["tools"]["exclude"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let prefixes = excluded.filter_map(|entry| entry.split_once('(')?.1.strip_suffix(')'));
        rules.extend(prefixes.map(|prefix| json!({"commandPrefix": prefix})));
    }
    rules
}

fn gemini_matches(rule: &Value, command: &str) -> bool {
    let prefixes = rule["commandPrefix"]
        .as_array()
        .map_or(std::slice::from_ref(&rule["commandPrefix"]), Vec::as_slice);
    let anchored = rule["commandRegex"].as_str().map(|pattern| format!("\"command\":\"{pattern}"));
    let pattern = anchored.or(rule["argsPattern"].as_str().map(Into::into));
    let arguments = json!({"command": command}).to_string();
    prefixes.iter().filter_map(Value::as_str).any(|prefix| command.starts_with(prefix))
        || pattern.is_some_and(|pattern| {
            fancy_regex::Regex::new(&pattern)
                .is_ok_and(|regex| regex.is_match(&arguments).unwrap_or(true))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_rules_that_restrict_a_command_count() {
        let patterns = codex_patterns(
            "# prefix_rule(pattern=['ls'], decision='forbidden')
            prefix_rule(pattern=[\"cargo\"], decision=\"allow\")
            prefix_rule(
                decision = 'prompt',
                pattern = ['git', ['tag', 'commit'],],
            )",
        );
        for (command, expected) in [
            ("git tag a", true),
            ("git status", false),
            ("git", false),
            ("ls", false),
            ("cargo", false),
        ] {
            let words: Vec<String> = command.split(' ').map(Into::into).collect();
            assert_eq!(
                patterns.iter().any(|pattern| starts_with(&words, pattern)),
                expected,
                "{command}"
            );
        }
        assert!(gemini_matches(&json!({"commandRegex": "git (tag|commit)"}), "git tag a"));
        assert!(!gemini_matches(&json!({"commandPrefix": ["rm", "git tag"]}), "git status"));
    }
}
