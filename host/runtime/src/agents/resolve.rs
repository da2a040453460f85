//! Validates a file of definitions, and works out the bounds that each of its agents runs within.

use std::collections::BTreeMap;

use lockgate_api::{
    AgentDefinition, AgentRole, Definitions, Error, Result, WEB_READER, host_problem,
};
use lockgate_engine::builtin;
use lockgate_gate::{
    Declaration, Limits, Name, Tool, ToolName, ToolSet,
    permissions::{Bounds, IndexMarks, Permission},
};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

const INDEXES_MAX: usize = 64;

/// The tenant's stored roles and indexes that a file refers to.
#[derive(Default)]
pub(super) struct TenantDefinitions {
    pub roles: BTreeMap<Name, AgentRole>,
    pub indexes: BTreeMap<Name, IndexMarks>,
}

/// A valid file of definitions.
pub(super) struct Resolved {
    /// The built-in tools, and the definition's own.
    pub tools: ToolSet,
    pub agents: BTreeMap<Name, Bounds>,
}

/// Resolves a file, or lists every mistake that keeps it from being reviewed.
pub(super) fn resolve(
    definitions: &Definitions,
    tenant_definitions: &TenantDefinitions,
    limits: &Limits,
) -> Result<Resolved, Vec<String>> {
    let mut problems: Vec<_> =
        definitions.roles.iter().flat_map(|(name, role)| role.problems(name)).collect();
    problems.extend(definitions.workflow.iter().flat_map(|workflow| workflow.problems()));
    if definitions.agents.is_empty()
        && (definitions.workflow.is_some() || definitions.roles.is_empty())
    {
        problems.push("agents: expected at least one".into());
    }
    let own = ToolSet::parse(&Value::from(definitions.tools.clone()).to_string(), limits)
        .map_err(|error| vec![error.to_string()])?;
    let built_in = parse_frozen_tools(&[], limits).map_err(|error| vec![error.to_string()])?;
    let own_problems = own.iter().filter_map(|tool| {
        Some(format!("tools.{}: {}", tool.name, tool_problem(tool, &built_in)?))
    });
    problems.extend(own_problems);
    let tools = match parse_frozen_tools(&definitions.tools, limits) {
        Ok(tools) => tools,
        Err(error) if problems.is_empty() => return Err(vec![error.to_string()]),
        Err(_) => return Err(problems),
    };
    let mut agents = BTreeMap::new();
    for (name, agent) in &definitions.agents {
        let found = agent_problems(agent, &tools).into_iter();
        problems.extend(found.map(|problem| format!("agents.{name}.{problem}")));
        match bounds_of(definitions, name, agent, &own, tenant_definitions) {
            Some(bounds) => drop(agents.insert(name.clone(), bounds)),
            None => problems.push(format!("agents.{name}.role: there is no role `{}`", agent.role)),
        }
    }
    if problems.is_empty() { Ok(Resolved { tools, agents }) } else { Err(problems) }
}

/// The tools that an agent's run freezes: `own` and every built-in one, whether or not the agent
/// may call them.
pub(super) fn frozen_tools_json(own: &[Value]) -> Result<Box<RawValue>> {
    let entries = own.iter().map(to_raw_value).collect::<Result<Vec<_>, _>>();
    let mut entries = entries.map_err(Error::damaged)?;
    for name in ["builtin:platform", "builtin:coding"] {
        let array = builtin::tools(name).map_err(Error::damaged)?;
        entries.extend(serde_json::from_str::<Vec<Box<RawValue>>>(array).map_err(Error::damaged)?);
    }
    to_raw_value(&entries).map_err(Error::damaged)
}

pub(super) fn parse_frozen_tools(own: &[Value], limits: &Limits) -> Result<ToolSet> {
    ToolSet::parse(frozen_tools_json(own)?.get(), limits)
        .map_err(|error| Error::Invalid(error.to_string().into()))
}

/// Whether an entry in an agent's `tools` can only name a tool that a run attaches.
pub(super) fn is_attached(entry: &ToolName, tools: &ToolSet) -> bool {
    entry.as_str().contains("__") && tools.get(entry.as_str()).is_none()
}

fn bounds_of(
    definitions: &Definitions,
    name: &Name,
    agent: &AgentDefinition,
    own: &ToolSet,
    tenant_definitions: &TenantDefinitions,
) -> Option<Bounds> {
    let built_in = AgentRole::built_in();
    let role = [&built_in, &definitions.roles, &tenant_definitions.roles]
        .into_iter()
        .find_map(|roles| roles.get(&agent.role))?;
    let index = |name: &Name| {
        (name.clone(), tenant_definitions.indexes.get(name).cloned().unwrap_or_default())
    };
    let mut bounds = Bounds {
        agent: name.clone(),
        tools: agent.tools.clone(),
        untrusted_tools: Default::default(),
        indexes: agent.indexes.iter().map(index).collect(),
        role: agent.role.clone(),
        permissions: role.permissions.clone(),
        terms: definitions.workflow.as_ref().map(|workflow| workflow.terms()),
        granted_by_loop: Default::default(),
    };
    if let Some(limit) = bounds
        .permissions
        .get_mut(&Permission::ReadWeb)
        .filter(|_| agent.role.as_str() == WEB_READER)
    {
        limit.hosts = Some(agent.hosts.clone());
    }
    let untrusted = own
        .iter()
        .filter(|tool| !tool.declaration.trusted_output && bounds.lists(tool.name.as_str()));
    bounds.untrusted_tools = untrusted.map(|tool| tool.name.clone()).collect();
    Some(bounds)
}

fn tool_problem(tool: &Tool, built_in: &ToolSet) -> Option<String> {
    let declaration = &tool.declaration;
    Some(match tool.schema.problem() {
        _ if built_in.get(tool.name.as_str()).is_some() => "that is a built-in tool's name".into(),
        Some(unusable) => unusable.to_string(),
        _ if declaration.pattern || declaration.connection.is_some() => {
            "it cannot declare `pattern` or `connection`".into()
        }
        _ if declaration.requires.is_none() => {
            "its declaration must say what it `requires`, even if that is `[]`".into()
        }
        _ if declaration.is_client() && declaration.trusted_output => {
            "a client tool's output is never trusted".into()
        }
        _ => return undeclared_touch(declaration),
    })
}

/// A tool that says what it touches must require the permission for that.
fn undeclared_touch(declaration: &Declaration) -> Option<String> {
    let (touches, requires) = (declaration.touches.as_ref()?, declaration.requires.as_ref()?);
    let reads = !touches.reads.is_empty() || !touches.globs.is_empty() || touches.recursive;
    let uses_network = |each: &Permission| {
        each.takes_hosts()
            || each.takes_connections()
            || each.is_client()
            || *each == Permission::CallEndpoint
    };
    let unbound_network =
        (touches.network || !touches.urls.is_empty()) && !requires.iter().any(uses_network);
    let implied = [
        (!touches.commands.is_empty(), Permission::RunCode),
        (!touches.writes.is_empty() || !touches.deletes.is_empty(), Permission::WriteWorkspace),
        (reads, Permission::ReadWorkspace),
        (unbound_network, Permission::ReadWeb),
    ];
    let (_, missing) =
        implied.into_iter().find(|(is_implied, each)| *is_implied && !requires.contains(each))?;
    Some(format!(
        "what it `touches` needs a permission that it does not require, such as `{missing}`"
    ))
}

fn agent_problems(agent: &AgentDefinition, tools: &ToolSet) -> Vec<String> {
    let is_known = |entry: &ToolName| {
        let stars_only_at_end = !entry.as_str().trim_end_matches('*').contains('*');
        tools.get(entry.as_str()).is_some() || (is_attached(entry, tools) && stars_only_at_end)
    };
    let unknown = agent.tools.iter().filter(|entry| !is_known(entry));
    let mut problems: Vec<_> =
        unknown.map(|entry| format!("tools: there is no tool `{entry}`")).collect();
    problems.extend(
        agent.hosts.iter().filter_map(|host| Some(format!("hosts: {}", host_problem(host)?))),
    );
    if !agent.hosts.is_empty() && agent.role.as_str() != WEB_READER {
        problems.push(format!(
            "hosts: only an agent of the role `{WEB_READER}` lists its own; put these in its role"
        ));
    }
    if agent.indexes.len() > INDEXES_MAX {
        problems.push(format!("indexes: past the limit of {INDEXES_MAX}"));
    }
    problems
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problems(file: Value) -> String {
        let (file, stored) = (serde_json::from_value(file).unwrap(), TenantDefinitions::default());
        resolve(&file, &stored, &Limits::default()).err().unwrap_or_default().join("\n")
    }

    #[test]
    fn an_agent_names_only_roles_and_tools_that_exist() {
        for (role, tool, hosts, expected) in [
            (WEB_READER, "web_fetch", &["example.com"][..], None),
            ("librarian", "crm__*", &[], None),
            ("librarian", "crm__*_all", &[], Some("agents.a.tools:")),
            ("librarian", "web_fetc", &[], Some("agents.a.tools:")),
            ("libraran", "web_fetch", &[], Some("agents.a.role:")),
            ("librarian", "web_fetch", &["example.com"], Some("agents.a.hosts:")),
        ] {
            let agent = json!({"role": role, "tools": [tool], "hosts": hosts});
            let found = problems(json!({"agents": {"a": agent}}));
            assert_eq!(found.split_whitespace().next(), expected, "{found}");
        }
    }

    #[test]
    fn a_tool_must_require_the_permission_for_what_it_touches() {
        for (name, declaration, is_valid) in [
            ("own", json!({"requires": []}), true),
            ("own", json!({}), false),
            ("web_fetch", json!({"requires": []}), false),
            ("own", json!({"requires": [], "touches": {"network": true}}), false),
            ("own", json!({"requires": ["read_web"], "touches": {"network": true}}), true),
        ] {
            let tool = json!({"name": name, "inputSchema": {}, "declaration": declaration});
            let agent = json!({"role": "librarian", "tools": [name]});
            let found = problems(json!({"agents": {"a": agent}, "tools": [tool]}));
            assert_eq!(found.is_empty(), is_valid, "{declaration}: {found}");
        }
    }
}
