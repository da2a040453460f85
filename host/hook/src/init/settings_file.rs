//! Edits the hooks in an agent's settings, and leaves the rest as it was written.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jsonc_parser::{
    CollectOptions, ParseOptions, ast,
    cst::{CstArray, CstObject, CstObjectProp, CstRootNode},
    errors::ParseError,
    json, parse_to_ast,
};
use lockgate_files::write;

use super::entries::{Entry, Role};
use crate::{Agent, Error, Result};

pub struct SettingsFile {
    agent: Agent,
    path: PathBuf,
    root: CstRootNode,
    settings: CstObject,
}

impl SettingsFile {
    /// A file that is absent counts as empty.
    pub fn open(agent: Agent, path: &Path) -> Result<Self> {
        let root = CstRootNode::parse(&read(path)?, &parse_options())
            .map_err(|error| malformed(path, &error))?;
        let settings = root.object_value_or_create().ok_or_else(|| not_an_object(path))?;
        Ok(Self { agent, path: path.into(), root, settings })
    }

    pub fn replace(&self, role: Role, entries: Vec<Entry>) -> Result<()> {
        let shown = self.path.display();
        let hooks = self
            .settings
            .object_value_or_create("hooks")
            .ok_or_else(|| Error::Settings(format!("{shown}: `hooks` is not an object")))?;
        for (object, key) in
            entries.iter().map(|(event, _)| (&hooks, *event)).chain([(&self.settings, "hooks")])
        {
            let count = object
                .properties()
                .iter()
                .filter(|property| name_of(property).as_deref() == Some(key))
                .count();
            if count > 1 {
                return Err(Error::Settings(format!("{shown}: `{key}` is given twice")));
            }
        }
        for property in hooks.properties() {
            let Some(list) = property.array_value() else { continue };
            let is_kept =
                entries.iter().any(|(event, _)| name_of(&property).as_deref() == Some(event));
            if remove_ours(&list, role) && list.elements().is_empty() && !is_kept {
                property.remove();
            }
        }
        for (event, entry) in entries {
            hooks
                .array_value_or_create(event)
                .ok_or_else(|| Error::Settings(format!("{shown}: `{event}` is not a list")))?
                .append(entry);
        }
        if let Some(property) = self.settings.get("hooks").filter(|_| hooks.properties().is_empty())
        {
            property.remove();
        } else if self.has_version() && self.settings.get("version").is_none() {
            self.settings.insert(0, "version", json!(1));
        }
        Ok(())
    }

    fn has_version(&self) -> bool {
        matches!(self.agent, Agent::Cursor | Agent::Copilot)
    }

    /// A file with nothing left in it is removed.
    pub fn save(&self) -> Result<()> {
        let is_ours = |property: &CstObjectProp| {
            self.has_version() && name_of(property).as_deref() == Some("version")
        };
        let text = self.root.to_string();
        if self.settings.properties().iter().all(is_ours)
            && !text.contains('/')
            && !self.path.is_symlink()
        {
            return remove(&self.path);
        }
        Ok(write::replace(&self.path, text.as_bytes())?)
    }
}

/// The command that answers the agent's calls in this role. Every hook asks this, so it does without
/// the tree that keeps the file's layout, which takes six times as long to build.
pub fn command(agent: Agent, path: &Path, role: Role) -> Result<Option<String>> {
    let text = read(path)?;
    let parsed = parse_to_ast(&text, &CollectOptions::default(), &parse_options());
    let Some(root) = parsed.map_err(|error| malformed(path, &error))?.value else {
        return Ok(None);
    };
    let hooks = root.as_object().ok_or_else(|| not_an_object(path))?.get_object("hooks");
    Ok(hooks.and_then(|hooks| last_command(hooks.get_array(agent.event())?, role)))
}

/// The command of the last hook that [`ours`] would find.
fn last_command(list: &ast::Array<'_>, role: Role) -> Option<String> {
    list.elements.iter().rev().filter_map(ast::Value::as_object).find_map(|entry| {
        match entry.get_string("command").or_else(|| entry.get_string("bash")) {
            Some(command) if Role::of(&command.value) == Some(role) => {
                Some(command.value.to_string())
            }
            _ => last_command(entry.get_array("hooks")?, role),
        }
    })
}

fn read(path: &Path) -> Result<String> {
    Ok(if path.exists() { lockgate_files::read_utf8(path)? } else { String::new() })
}

/// Some agents accept comments, but none accepts the parser's other extensions to JSON.
fn parse_options() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_trailing_commas: false,
        ..ParseOptions::default()
    }
}

fn malformed(path: &Path, error: &ParseError) -> Error {
    Error::Settings(format!("{}:{}: {}", path.display(), error.line_display(), error.kind()))
}

fn not_an_object(path: &Path) -> Error {
    Error::Settings(format!("{}: expected an object", path.display()))
}

/// Removes a file, if it is there, and the agent's directories that this leaves empty.
pub fn remove(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_file(path).map_err(|cause| Error::file(path, cause))?;
        let mut above = path.ancestors().skip(1).take(2);
        let is_agents = |dir: &Path| {
            dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        above.any(|dir| fs::remove_dir(dir).is_err() || is_agents(dir));
    }
    Ok(())
}

fn name_of(property: &CstObjectProp) -> Option<String> {
    property.name()?.decoded_value().ok()
}

/// Each of our hooks in the list or in one of its groups.
fn ours(list: &CstArray, role: Role) -> Vec<CstObject> {
    let in_entry = |entry: CstObject| {
        let text = |key| entry.get(key)?.value()?.as_string_lit()?.decoded_value().ok();
        match text("command").or_else(|| text("bash")) {
            Some(command) if Role::of(&command) == Some(role) => vec![entry],
            _ => entry.array_value("hooks").map(|inner| ours(&inner, role)).unwrap_or_default(),
        }
    };
    list.elements().iter().filter_map(|element| element.as_object()).flat_map(in_entry).collect()
}

/// Also removes each group that this leaves empty. Returns whether there was any.
fn remove_ours(list: &CstArray, role: Role) -> bool {
    let has_any = !ours(list, role).is_empty();
    for group in list.elements().iter().filter_map(|element| element.as_object()) {
        if group
            .array_value("hooks")
            .is_some_and(|inner| remove_ours(&inner, role) && inner.elements().is_empty())
        {
            group.remove();
        }
    }
    ours(list, role).into_iter().for_each(CstObject::remove);
    has_any
}
