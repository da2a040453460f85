//! Puts the tools of several servers into one set for a run to freeze.

use std::collections::{BTreeMap, HashMap};

use lockgate_gate::{Declaration, Name, PermissionPolicy, ToolKind, ToolName, ToolSet, json};
use serde_json::{Value, json};

use crate::Listing;

/// What the operator says of one server's tools.
#[derive(Clone, Copy)]
pub struct ToolOptions<'a> {
    pub prefix: &'a str,
    /// The keys are the server's own names for its tools, without the prefix.
    pub declarations: &'a BTreeMap<String, Declaration>,
    /// Whether a tool with no declaration only reads if its `readOnlyHint` says so.
    pub trust_read_only_hints: bool,
    /// The default for each tool that declares no permission policy.
    pub permission_policy: Option<PermissionPolicy>,
}

#[derive(Clone, Copy)]
pub struct Attached<'a> {
    pub server: &'a Name,
    pub is_brokered: bool,
    pub listing: &'a Listing,
    pub curation: ToolOptions<'a>,
}

#[derive(Default)]
pub struct FrozenTools {
    entries: Vec<String>,
    /// Where each name comes from.
    origins: HashMap<ToolName, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{first} and {second} would both be named `{name}`; give one of them another prefix")]
pub struct Collision {
    name: ToolName,
    first: String,
    second: String,
}

impl ToolOptions<'_> {
    /// Clients pass names on to models, whose APIs take little more than these.
    pub fn check_prefix(prefix: &str) -> Result<(), &'static str> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
        if prefix.len() <= 72 && prefix.bytes().all(is_plain) {
            return Ok(());
        }
        Err("a prefix is up to 72 characters of A-Z a-z 0-9 _ . -")
    }

    pub fn default_prefix(server: &Name) -> String {
        format!("{}__", server.as_str().replace(['.', '@'], "_"))
    }

    /// A mistyped name would leave its tool with no facts, and so past every rule about them.
    pub fn unmatched(&self, listing: &Listing) -> Option<String> {
        let name = self.declarations.keys().find(|name| !listing.has(name))?;
        Some(format!("declarations: the server has no tool {name:?}"))
    }

    fn declaration(&self, name: &ToolName, tool: &Value) -> Declaration {
        self.declarations.get(name.as_str()).cloned().unwrap_or_else(|| {
            let mut declaration = Declaration::default();
            declaration.read_only =
                self.trust_read_only_hints && tool["annotations"]["readOnlyHint"] == true;
            declaration
        })
    }
}

impl FrozenTools {
    /// One of the caller's own tools, as it was written.
    pub fn add_own(&mut self, name: &ToolName, entry: &str) -> Result<(), Collision> {
        self.add(name.clone(), format!("`{name}` in the run's own tools"), entry.into())
    }

    pub fn attach(&mut self, attached: Attached<'_>) -> Result<(), Collision> {
        let Attached { server, is_brokered, listing, curation } = attached;
        for (own_name, tool) in listing.tools() {
            // A name that is too long with its prefix costs only that tool.
            let Ok(name) = format!("{}{own_name}", curation.prefix).parse::<ToolName>() else {
                continue;
            };
            let mut declaration = curation.declaration(own_name, tool);
            declaration.pattern = false;
            declaration.kind = ToolKind::Mcp;
            declaration.permission_policy =
                declaration.permission_policy.or(curation.permission_policy);
            declaration.connection = is_brokered.then(|| server.clone());
            let mut entry = tool.clone();
            // A server does not choose how its own tools are permitted.
            for key in ["permission_policy"].into_iter().chain(ToolSet::MISPLACED_KEYS) {
                entry.as_object_mut().map(|fields| fields.remove(key));
            }
            (entry["name"], entry["declaration"]) = (json!(name), json!(declaration));
            self.add(name, format!("`{own_name}` of `{server}`"), json::canonical(&entry))?;
        }
        Ok(())
    }

    /// All the tools, as a JSON array.
    pub fn text(&self) -> String {
        format!("[{}]", self.entries.join(","))
    }

    fn add(&mut self, name: ToolName, origin: String, entry: String) -> Result<(), Collision> {
        self.entries.push(entry);
        match self.origins.insert(name.clone(), origin.clone()) {
            Some(first) => Err(Collision { name, first, second: origin }),
            None => Ok(()),
        }
    }
}
