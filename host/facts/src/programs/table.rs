//! Reads the table of programs. `data/programs/README.md` describes its format.

use std::sync::OnceLock;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IntoDeserializer, value::Error},
};

use super::roles::Role;
use crate::Effect;

// The build script writes `ENTRIES`, each a name and its JSON, and `NAMES`, each a spelling and the
// position of its entry, in the order of the spellings.
include!(concat!(env!("OUT_DIR"), "/programs.rs"));

/// A test reads every entry. Were one unreadable, its program would just be unknown.
static SPECS: [OnceLock<Option<Spec>>; ENTRIES.len()] = [const { OnceLock::new() }; ENTRIES.len()];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    like: Vec<String>,
    traits: Vec<Trait>,
    effects: Vec<Effect>,
    bare: Vec<Effect>,
    operands: Vec<Role>,
    default: Option<Role>,
    switches: String,
    flags: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    /// No flag of it does more than read.
    Tame,
    /// It never looks at a file, whatever its arguments.
    Inert,
    /// It takes any unambiguous start of a long flag.
    Abbreviates,
    /// Its flags end at the first operand.
    Ordered,
    /// Its flags are words after one dash or two, and are not bundled.
    Worded,
    /// `-5` is a count.
    Numeric,
    /// It runs the project's code anyway, so a flag that is not listed is taken for harmless.
    Open,
    /// It works on the directory that it runs in.
    Here,
    /// Its first operand is a subcommand.
    Parent,
    Opaque,
    /// It has a grammar of its own, in `find.rs`.
    Find,
    /// It works on whole trees.
    Recursive,
    Follows,
    /// It writes the files that it reads. A flag's value is the suffix of their backups.
    InPlace,
    /// It moves the shell that runs it.
    Moves,
    /// Its script is bash, and not another shell's.
    Bash,
    /// It looks for a repository from where it runs, and obeys its settings. So do its subcommands.
    FindsRepository,
    /// It obeys files in the home directory that can name code. So do its subcommands.
    HomeConfig,
    /// It loads the project's code, or prefers the project's programs, before it does anything.
    ProjectConfig,
    /// It replaces an argument `@file` with the arguments in that file.
    ResponseFiles,
    /// It sends, publishes or runs what it is given, so it has no signature.
    OneOff,
    /// The flag and its values are part of the signature.
    Telling,
}

#[derive(Clone, Default)]
pub struct Spec {
    pub name: String,
    pub traits: Vec<Trait>,
    pub effects: Vec<Effect>,
    /// More effects, if it has no operands.
    pub bare: Vec<Effect>,
    /// The last role also applies to every later operand.
    pub operands: Vec<Role>,
    /// What it does to the working directory, if no operand is a path.
    pub default: Option<Role>,
    pub flags: Vec<Flag>,
}

#[derive(Clone, Default)]
pub struct Flag {
    pub names: Vec<String>,
    pub values: Vec<Role>,
    /// Its value must be attached, and may be left out.
    pub optional: bool,
    pub effects: Vec<Effect>,
    pub traits: Vec<Trait>,
    /// What the operands become when it is given.
    pub operands: Option<Vec<Role>>,
}

/// `name` is a program, or a spec's name and one more word.
pub fn spec(name: &str) -> Option<&'static Spec> {
    let found = NAMES.binary_search_by_key(&name, |(spelling, _)| spelling).ok()?;
    let position = NAMES[found].1;
    let (own_name, json) = ENTRIES[position];
    SPECS[position]
        .get_or_init(|| compile(own_name, &serde_json::from_str(json).ok()?).ok())
        .as_ref()
}

fn compile(name: &str, entry: &Entry) -> Result<Spec, String> {
    let switches = entry.switches.chars().map(|letter| parse_flag(&format!("-{letter}")));
    let flags = entry.flags.split_whitespace().map(parse_flag).chain(switches);
    let mut own = Spec {
        name: name.into(),
        traits: entry.traits.clone(),
        effects: entry.effects.clone(),
        bare: entry.bare.clone(),
        operands: entry.operands.clone(),
        default: entry.default,
        flags: flags.collect::<Result<_, _>>().map_err(|error| format!("{name}: {error}"))?,
    };
    for model in &entry.like {
        let model = spec(model).ok_or_else(|| format!("{name}: there is no `{model}`"))?.clone();
        own.traits.extend(model.traits);
        own.effects.extend(model.effects);
        own.bare.extend(model.bare);
        own.default = own.default.or(model.default);
        own.flags.extend(model.flags);
        if own.operands.is_empty() {
            own.operands = model.operands;
        }
    }
    Ok(own)
}

fn parse_flag(text: &str) -> Result<Flag, Error> {
    let mut parts = text.split(':');
    let head = parts.next().unwrap_or_default();
    let (names, values) = head.split_once(['=', '?']).unwrap_or((head, ""));
    let mut flag = Flag {
        names: names.split(',').map(Into::into).collect(),
        values: roles(values)?,
        optional: head.contains('?'),
        ..Flag::default()
    };
    for part in parts {
        match (part.strip_prefix("operands="), named(part)) {
            (Some(operands), _) => flag.operands = Some(roles(operands)?),
            (None, Ok(effect)) => flag.effects.push(effect),
            (None, Err(_)) => flag.traits.push(named(part)?),
        }
    }
    Ok(flag)
}

fn roles(text: &str) -> Result<Vec<Role>, Error> {
    text.split('+').filter(|role| !role.is_empty()).map(named).collect()
}

fn named<T: DeserializeOwned>(name: &str) -> Result<T, Error> {
    T::deserialize(name.into_deserializer())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_reads_and_names_each_flag_once() {
        assert!(ENTRIES.len() > 200);
        for (name, json) in ENTRIES {
            let entry: Entry =
                serde_json::from_str(json).unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_eq!(super::spec(name).map(|spec| spec.name.as_str()), Some(name));
            let spec = compile(name, &entry).unwrap_or_else(|error| panic!("{error}"));
            let own = entry.flags.split_whitespace().count() + entry.switches.len();
            let mut names: Vec<_> = spec.flags[..own].iter().flat_map(|flag| &flag.names).collect();
            assert!(names.iter().all(|flag| flag.starts_with('-')), "{name}: {names:?}");
            names.sort();
            assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None, "{name}");
            if let Some((parent, _)) = name.rsplit_once(' ') {
                assert_eq!(super::spec(parent).map(|spec| spec.name.as_str()), Some(parent));
            }
        }
    }

    #[test]
    fn no_subcommand_of_a_program_that_runs_the_projects_code_passes_for_a_reader() {
        let mut checked = 0;
        for (name, ..) in ENTRIES {
            let Some((program, _)) = name.split_once(' ') else { continue };
            if spec(program).is_some_and(|spec| spec.effects.contains(&Effect::Run)) {
                let command = format!("{name} ls");
                let request =
                    crate::Request::shell(&command, Default::default(), Default::default());
                assert!(request.facts().beyond_reading().is_some(), "{command}");
                checked += 1;
            }
        }
        assert!(checked > 50);
    }
}
