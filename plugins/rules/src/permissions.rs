//! What a rule asks of the run's permissions and marks.

use lockgate_policy::Permissions;

use crate::yaml::{Fields, Node, Read};

pub const MARKS: [&str; 3] = ["outside_content", "your_data", "acts_outside"];
pub const PERMISSIONS: [&str; 23] = [
    "read_web",
    "call_endpoint",
    "read_own_results",
    "rehearse_claim",
    "client_navigate",
    "read_workspace",
    "read_records",
    "search_indexes",
    "read_connection",
    "write_workspace",
    "write_records",
    "install_automations",
    "install_loops",
    "install_tools",
    "install_agents",
    "install_pages",
    "write_connection",
    "serve_records",
    "send_external",
    "run_code",
    "client_act",
    "notify",
    "spawn_tasks",
];

type List = fn(&Permissions) -> &Vec<String>;

/// Each list must have one of its names.
pub struct PermissionTests(Vec<(&'static str, List, Vec<&'static str>)>);

impl PermissionTests {
    pub fn read(fields: &Fields<'_>) -> Read<Option<Self>> {
        let keys: [(&str, List, &str, &[&str]); 5] = [
            ("requires", |all| &all.required, "permission", &PERMISSIONS),
            ("holds", |all| &all.held, "permission", &PERMISSIONS),
            ("used", |all| &all.used, "permission", &PERMISSIONS),
            ("marks", |all| &all.marks, "mark", &MARKS),
            ("exercised", |all| &all.exercised, "mark", &MARKS),
        ];
        let mut tests = Vec::new();
        for (key, list, what, known) in keys {
            let names =
                fields.get(key, |node| node.each(|name: &Node| name.one_of(what, known)))?;
            tests.extend(names.map(|names| (key, list, names)));
        }
        Ok((!tests.is_empty()).then_some(Self(tests)))
    }

    /// The names that are given for a key such as `requires`.
    pub fn names(&self, key: &str) -> Option<&[&'static str]> {
        self.0.iter().find(|(own, ..)| *own == key).map(|(.., names)| &names[..])
    }

    /// Whether they hold wherever `other` do.
    pub fn cover(&self, other: &Self) -> bool {
        self.0.iter().all(|(key, _, names)| {
            other.names(key).is_some_and(|theirs| theirs.iter().all(|name| names.contains(name)))
        })
    }

    pub fn hold(&self, permissions: &Permissions) -> bool {
        self.0.iter().all(|(_, list, names)| {
            list(permissions).iter().any(|name| names.contains(&name.as_str()))
        })
    }
}
