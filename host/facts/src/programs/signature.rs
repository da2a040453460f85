//! Sums a command up as what it does, without what it does it to: `gh pr view`, `npm run test`.
//! A person may allow every command that has one signature, so no harmful form shares one with a
//! harmless form.

use super::{arguments::Arguments, roles::Role, table::Trait};
use crate::{Command, Effect, shell::Arg};

/// A script or a subcommand with one of these in its name most likely acts on the world.
const SENDS: [&str; 6] = ["push", "publish", "deploy", "upload", "rollout", "destroy"];
/// The same, but only as whole words.
const SENDS_OR_DESTROYS: [&str; 14] = [
    "post", "send", "merge", "release", "promote", "ship", "login", "yank", "drop", "reset",
    "purge", "wipe", "delete", "eval",
];

/// `None` for a command that has to be read whole each time.
pub fn of(command: &Command, arguments: &Arguments) -> Option<String> {
    let has = |effect| command.effects.has(effect);
    let has_code =
        arguments.values.iter().any(|(role, _)| matches!(role, Role::Code | Role::Shell));
    let is_grave = [Effect::Delete, Effect::RunInput, Effect::Privilege, Effect::Environment];
    if has_code || is_grave.into_iter().any(has) || arguments.has(Trait::OneOff) {
        return None;
    }
    let (program, written) = command.words.split_first()?;
    let mut name = command.name.split(' ');
    let mut words = vec![name.next().filter(|_| !program.contains('/')).unwrap_or(program)];
    let telling = arguments.operands.iter().enumerate();
    let telling = telling.filter(|(index, operand)| tells(command, arguments, *index, operand));
    let telling: Vec<&str> = telling.map(|(_, operand)| operand.text.as_str()).collect();
    // With no subcommand or script to name, any flag may be what chooses: `tar -x`, `ln -s`.
    let is_utility = !has(Effect::Run) && !has(Effect::Network) && !command.name.contains(' ');
    let given: Vec<&str> = match has(Effect::Unknown) || is_utility {
        true => written.iter().map(String::as_str).collect(),
        false => {
            words.extend(name);
            arguments.telling_flags.iter().map(String::as_str).chain(telling).collect()
        }
    };
    let is_sent = |word: &&str| !word.starts_with('-') && sends(word);
    let own_name = command.name.rsplit(' ').next().unwrap_or_default();
    if given.iter().any(is_sent) || (command.name != "git merge" && sends_by_name(own_name)) {
        return None;
    }
    words.extend(given);
    words.iter().all(|word| is_plain(word)).then(|| words.join(" "))
}

/// Whether an operand chooses what is done.
fn tells(command: &Command, arguments: &Arguments, index: usize, operand: &Arg) -> bool {
    let roles = arguments.roles_from(0);
    // What follows a wrapped program's name is in that command's own signature.
    let wrapped = roles.iter().position(|role| matches!(role, Role::Command | Role::Environment));
    if let Some(wrapped) = wrapped {
        return index <= wrapped;
    }
    let is_general = command.effects.has(Effect::Run) || command.effects.has(Effect::Network);
    match arguments.roles_from(index)[0] {
        Role::Url | Role::Revision | Role::History | Role::Subject => false,
        Role::Remote => !operand.text.contains(':'),
        Role::Refspec => operand.text.contains([':', '+']),
        // `package@version` is fetched.
        Role::Mention | Role::Read | Role::Write | Role::Named if is_general => {
            operand.text.contains('@')
        }
        _ => true,
    }
}

fn sends_by_name(name: &str) -> bool {
    SENDS.iter().any(|verb| name.contains(verb)) || matches!(name, "login" | "yank" | "release")
}

fn sends(word: &str) -> bool {
    let word = word.rsplit('/').next().unwrap_or(word).to_ascii_lowercase();
    SENDS.iter().any(|verb| word.contains(verb))
        || word.split(|c: char| !c.is_alphanumeric()).any(|part| SENDS_OR_DESTROYS.contains(&part))
}

/// Whether a word is plain. Any other word may be code, or could be read as two words.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=+,~^".contains(c))
}
