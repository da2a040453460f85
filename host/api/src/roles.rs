//! Roles: the outer bound on what an agent can hold.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{
    Name,
    permissions::{Limit, Permission},
};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::Result;

/// The one role whose hosts each agent lists for itself.
pub const WEB_READER: &str = "web_reader";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentRole {
    pub description: Option<String>,
    /// In a file, also a list in which a permission with no limit is just its name.
    #[serde(deserialize_with = "list_or_mapping")]
    pub permissions: BTreeMap<Permission, Limit>,
}

impl AgentRole {
    pub fn built_in() -> BTreeMap<Name, Self> {
        use Permission::{
            Notify, ReadRecords, ReadWeb, ReadWorkspace, SendExternal, WriteRecords, WriteWorkspace,
        };
        let any = Limit::default;
        let role = |name, description: &str, permissions: &[(Permission, Limit)]| {
            let role = Self {
                description: Some(description.into()),
                permissions: permissions.iter().cloned().collect(),
            };
            (Name::constant(name), role)
        };
        let listed_hosts = Limit { hosts: Some(BTreeSet::new()), ..any() };
        let docs = Limit { paths: Some(["docs/".into()].into()), ..any() };
        BTreeMap::from([
            role(
                "librarian",
                "Reads and writes records.",
                &[(ReadRecords, any()), (WriteRecords, any())],
            ),
            role(
                WEB_READER,
                "Reads the hosts that its agent lists, and writes only under docs/.",
                &[(ReadWeb, listed_hosts), (WriteWorkspace, docs)],
            ),
            role(
                "outbound_writer",
                "Sends things outside, and reads nothing.",
                &[(SendExternal, any()), (Notify, any())],
            ),
            role(
                "editor",
                "Reads and writes files.",
                &[(ReadWorkspace, any()), (WriteWorkspace, any()), (Notify, any())],
            ),
        ])
    }

    pub fn problems(&self, name: &Name) -> Vec<String> {
        let mut problems = Vec::new();
        if Self::built_in().contains_key(name) {
            problems.push("that is a built-in role's name".into());
        }
        for (permission, limit) in &self.permissions {
            if permission.belongs_to_loops() {
                problems.push(format!("`{permission}` belongs to loops alone; list it in a loop's `capabilities` or `grantable`"));
            }
            for (kind, is_given, is_taken) in [
                ("hosts", limit.hosts.is_some(), permission.takes_hosts()),
                ("paths", limit.paths.is_some(), permission.takes_paths()),
                ("connections", limit.connections.is_some(), permission.takes_connections()),
            ] {
                problems.extend(
                    (is_given && !is_taken)
                        .then(|| format!("`{permission}` cannot be limited by `{kind}`")),
                );
            }
            problems.extend(limit.hosts.iter().flatten().filter_map(|host| host_problem(host)));
            problems.extend(limit.paths.iter().flatten().filter_map(|path| path_problem(path)));
        }
        problems.into_iter().map(|problem| format!("roles.{name}: {problem}")).collect()
    }
}

/// A host in any other spelling would never match.
pub fn host_problem(entry: &str) -> Option<String> {
    let name = entry.strip_prefix("*.").unwrap_or(entry);
    let usual =
        url::Host::parse(name).ok().filter(|_| !name.contains('*')).map(|host| host.to_string());
    match usual.as_deref().map(|usual| usual.trim_end_matches('.')) {
        Some(usual) if usual == name => None,
        Some(usual) => Some(format!("write the host {name:?} as {usual:?}")),
        None => {
            Some(format!("{entry:.80?} is not a host, such as `example.com` or `*.example.com`"))
        }
    }
}

pub fn path_problem(path: &str) -> Option<String> {
    let is_plain = !path.is_empty()
        && !path.contains(['*', '?', '\\'])
        && !path.split('/').any(|part| part == "..");
    (!is_plain).then(|| format!("{path:.80?} is not a plain path or prefix, such as `docs/`"))
}

fn list_or_mapping<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Permission, Limit>, D::Error> {
    let entries = |value| match value {
        Value::Object(limits) => {
            limits.into_iter().map(|(name, limit)| (name.into(), limit)).collect()
        }
        name => vec![(name, serde_json::json!({}))],
    };
    let all = match Value::deserialize(deserializer)? {
        Value::Array(items) => items.into_iter().flat_map(entries).collect(),
        other => entries(other),
    };
    let mut permissions = BTreeMap::new();
    for (name, limit) in all {
        let permission = Permission::deserialize(name).map_err(D::Error::custom)?;
        let invalid =
            |why: &dyn std::fmt::Display| D::Error::custom(format_args!("`{permission}`: {why}"));
        // Read as no limit, a key with nothing after it would be the opposite of what it says.
        let is_whole = limit.as_object().is_some_and(|limits| !limits.values().any(Value::is_null));
        let limit = Limit::deserialize(limit).ok().filter(|_| is_whole);
        let limit = limit.ok_or_else(|| {
            invalid(&"expected a list of names under `hosts`, `paths` or `connections`, or `{}` for no limit")
        })?;
        if permissions.insert(permission, limit).is_some() {
            return Err(invalid(&"is given twice"));
        }
    }
    Ok(permissions)
}
