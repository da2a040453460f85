//! What storing a file of roles and agents would replace, and which other agents that would change.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_api::{AgentDefinition, AgentRole, Definitions, Result, StoredAgent};
use lockgate_gate::{Name, permissions::Limit};
use serde::Serialize;
use serde_json::Value;

use crate::objects::{Edit, Object};

/// What the tenant has now, of all that a file touches.
#[derive(Default, PartialEq, Serialize)]
pub(super) struct Replaced {
    /// Those that the file defines otherwise, with `None` for one that is new.
    roles: BTreeMap<Name, Option<AgentRole>>,
    /// Those that the file names.
    agents: BTreeMap<Name, StoredAgent>,
    /// The agents that the file does not name, but whose role it changes.
    pub others: BTreeMap<Name, StoredAgent>,
}

impl Replaced {
    /// A file with a loop replaces nothing, since its roles and agents belong to its version.
    pub async fn read(edit: &mut Edit, file: &Definitions) -> Result<Self> {
        let mut found = Self::default();
        if file.workflow.is_some() {
            return Ok(found);
        }
        for (name, role) in &file.roles {
            let current = edit.get::<AgentRole>(name).await?;
            // A role that was removed can still have agents, which a new one of that name revives.
            if current.as_ref() != Some(role) {
                found.roles.insert(name.clone(), current);
            }
        }
        for name in file.agents.keys() {
            found.agents.extend(edit.get(name).await?.map(|current| (name.clone(), current)));
        }
        if !found.roles.is_empty() {
            for (name, value) in edit.tx.objects(StoredAgent::KIND).await? {
                let stored = StoredAgent::read(&value)?;
                if found.roles.contains_key(&stored.agent.role) && !file.agents.contains_key(&name)
                {
                    found.others.insert(name, stored);
                }
            }
        }
        Ok(found)
    }

    /// A sentence for each thing that would change. `agents` are the file's, as they would be stored.
    pub fn warnings(
        &self,
        file: &Definitions,
        agents: &BTreeMap<Name, StoredAgent>,
    ) -> Vec<String> {
        let roles = self.roles.iter().filter_map(|(name, old)| {
            let changes = role_changes(old.as_ref()?, file.roles.get(name)?).join("; ");
            Some(format!("roles.{name}: this replaces the tenant's role `{name}`: {changes}"))
        });
        let agents = self.agents.iter().filter_map(|(name, old)| {
            let changes =
                agent_changes(old, agents.get(name).filter(|new| *new != old)?).join("; ");
            Some(format!("agents.{name}: this replaces the tenant's agent `{name}`: {changes}"))
        });
        let others = self.others.iter().map(|(name, stored)| {
            let role = &stored.agent.role;
            format!("the agent `{name}` is not in this file, but changes with its role `{role}`")
        });
        roles.chain(agents).chain(others).collect()
    }
}

fn role_changes(old: &AgentRole, new: &AgentRole) -> Vec<String> {
    let mut changes = Vec::new();
    for (permission, limit) in &new.permissions {
        match old.permissions.get(permission) {
            None => changes.push(format!("it gains `{permission}` ({})", in_words(limit))),
            Some(before) if before != limit => changes.push(format!(
                "`{permission}` goes from {} to {}",
                in_words(before),
                in_words(limit)
            )),
            Some(_) => {}
        }
    }
    let lost =
        old.permissions.keys().filter(|permission| !new.permissions.contains_key(permission));
    changes.extend(lost.map(|permission| format!("it loses `{permission}`")));
    changes.extend((old.description != new.description).then(|| "its description changes".into()));
    changes
}

fn in_words(Limit { hosts, paths, connections }: &Limit) -> String {
    let names = connections.as_ref().map(|names| names.iter().map(Name::to_string).collect());
    match hosts.as_ref().or(paths.as_ref()).or(names.as_ref()) {
        None => "no limit".into(),
        Some(only) => format!("only {}", Value::from_iter(only.iter().cloned())),
    }
}

fn agent_changes(old: &StoredAgent, new: &StoredAgent) -> Vec<String> {
    let AgentDefinition { role, tools, description, instructions, hosts, indexes } = &new.agent;
    let before = &old.agent;
    let mut changes = Vec::new();
    if *role != before.role {
        changes.push(format!("its role goes from `{}` to `{role}`", before.role));
    }
    changes.extend(list_changes("tool", &before.tools, tools));
    changes.extend(list_changes("host", &before.hosts, hosts));
    changes.extend(list_changes("index", &before.indexes, indexes));
    for (has_changed, what) in [
        (indexes.is_empty() && !before.indexes.is_empty(), "it may search any index"),
        (*instructions != before.instructions, "its instructions change"),
        (*description != before.description, "its description changes"),
        (new.own_tools != old.own_tools, "the definitions of its own tools change"),
    ] {
        changes.extend(has_changed.then(|| what.into()));
    }
    changes
}

fn list_changes<T: Ord + std::fmt::Display>(
    kind: &str,
    old: &BTreeSet<T>,
    new: &BTreeSet<T>,
) -> Vec<String> {
    let gained = new.difference(old).map(|item| format!("it gains the {kind} `{item}`"));
    gained.chain(old.difference(new).map(|item| format!("it loses the {kind} `{item}`"))).collect()
}
