//! `xargs` hands a reader files that the call does not name, so its input is filtered.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lockgate_facts::{Command, Effect, Facts, Guards, PathFact};
use lockgate_files::quoted;

use super::{SEARCHES, function_of, is_direct, is_git, skip_flag};
use crate::confinement::{Result, scan::scan};

#[derive(Default)]
pub struct Filter {
    /// The start of a pipeline.
    before: String,
    /// More flags for the reader.
    after: String,
}

/// Empty if none is needed. A git that `xargs` starts gets its `attributes` by the environment.
pub fn function(facts: &Facts, filter: Filter, attributes: Option<&Path>) -> String {
    let starts_git = |pair: &[Command]| pair[0].name == "xargs" && is_git(&pair[1]);
    let setting = attributes.filter(|_| facts.commands.windows(2).any(starts_git)).map(|file| {
        let file = quoted(&file.to_string_lossy());
        format!(
            "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.attributesFile GIT_CONFIG_VALUE_0={file} "
        )
    });
    match filter.before + &setting.unwrap_or_default() {
        start if start.is_empty() => start,
        start => function_of("xargs", &format!("{start}command xargs \"$@\"{}", filter.after)),
    }
}

/// Keeps the secrets from `xargs`. Where that cannot be done, they go into `exposed`.
pub fn filter(
    facts: &Facts,
    guards: &Guards,
    configs: &[PathBuf],
    can_prefix: bool,
    exposed: &mut BTreeSet<PathBuf>,
) -> Result<Filter> {
    // A wrapper comes just before what it runs.
    let pairs = facts.commands.windows(2).map(|pair| (&pair[0], &pair[1]));
    let pairs: Vec<_> = pairs.filter(|(wrapper, _)| wrapper.name == "xargs").collect();
    let Some(&(xargs, reader)) = pairs.iter().find(|(_, inner)| only_reads(inner)) else {
        return Ok(Filter::default());
    };
    let listed = facts.paths.iter().filter(|path| path.listed).map(PathFact::fixed_part);
    let listed: Vec<PathBuf> = listed.map(PathBuf::from).collect();
    let trees = xargs.directories.iter().map(PathBuf::from).chain(listed.clone());
    let found = scan(&trees.collect::<Vec<_>>(), guards)?;
    let secrets: Vec<&PathBuf> = found.files().chain(configs).collect();

    let can_filter = |(other, inner): &(&Command, &Command)| {
        only_reads(inner)
            && is_direct(other, facts)
            && separator(other).is_some_and(|own| Some(own) == separator(xargs))
            && (!descends(inner) || (pairs.len() == 1 && !inner.words.contains(&"--".into())))
    };
    if secrets.is_empty() || !can_prefix || !pairs.iter().all(can_filter) {
        let is_listed =
            |file: &&PathBuf| listed.is_empty() || listed.iter().any(|tree| file.starts_with(tree));
        exposed.extend(secrets.into_iter().filter(is_listed).cloned());
        return Ok(Filter::default());
    }
    let (mut names, mut skips) = (BTreeSet::new(), BTreeSet::new());
    for file in secrets {
        let is_config = configs.contains(file);
        let name = pattern_of(file);
        names.insert(if is_config { format!("[.]git/{name}") } else { name });
        skips.extend(descends(reader).then(|| format!(" {}", skip_flag(reader, file, is_config))));
    }
    let unwanted = quoted(&format!("(^|[/ ])({})($| )", Vec::from_iter(names).join("|")));
    let flags = if separator(xargs) == Some('\0') { "-zvE" } else { "-vE" };
    Ok(Filter {
        before: format!("command grep {flags} {unwanted} | "),
        after: String::from_iter(skips),
    })
}

fn only_reads(command: &Command) -> bool {
    let effects = &command.effects;
    effects.has(Effect::Read) && !effects.has(Effect::Write) && !effects.has(Effect::Delete)
}

/// Whether it reads through the directories that it is given.
fn descends(command: &Command) -> bool {
    command.name == "rg"
        || (SEARCHES.contains(&command.name.as_str()) && command.has_flag(&["-r", "-R"]))
}

/// What ends each name on its standard input. `None` if that is nothing that `grep` can split at.
fn separator(xargs: &Command) -> Option<char> {
    let is_by_line = xargs.words.iter().any(|word| word.ends_with("\\n") || word.ends_with('\n'));
    if xargs.has_flag(&["--arg-file"]) || (xargs.has_flag(&["--delimiter"]) && !is_by_line) {
        return None;
    }
    Some(if xargs.has_flag(&["--null"]) { '\0' } else { '\n' })
}

/// An extended regular expression for the file's name.
fn pattern_of(file: &Path) -> String {
    let escape = |c: char| match c {
        '.' => "[.]".into(),
        _ if "\\[]*+?(){}|^$\n".contains(c) => ".".into(),
        _ => c.to_string(),
    };
    file.file_name().unwrap_or_default().to_string_lossy().chars().map(escape).collect()
}
