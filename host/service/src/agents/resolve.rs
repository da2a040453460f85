//! From definitions to the bounds that a run freezes.

use std::collections::BTreeMap;

use lockgate_engine::builtin;
use lockgate_gate::{
    Declaration, Limits, Name, Tool, ToolName, ToolSet,
    permissions::{Bounds, IndexMarks, Permission},
};
use serde_json::Value;

use super::{
    AgentDefinition, AgentRole, Definitions,
    roles::{WEB_READER, host_problem},
};

const INDEXES_MAX: usize = 64;

/// What a file does not bring itself.
#[derive(Default)]
pub(super) struct Surroundings {
    pub roles: BTreeMap<Name, AgentRole>,
    pub indexes: BTreeMap<Name, IndexMarks>,
}

pub(super) struct Resolved {
    /// The built-in tools, and the definition's own.
    pub tools: ToolSet,
    pub agents: BTreeMap<Name, Bounds>,
}

/// The array that an agent's run freezes. It has every tool that the agent could be refused.
pub(super) fn catalogue(own: &[Value]) -> String {
    let own = own.iter().map(Value::to_string);
    let built_in = ["builtin:platform", "builtin:coding"]
        .into_iter()
        .filter_map(|name| builtin::tools(name).ok());
    let built_in = built_in.map(|array| array[1..array.len() - 1].to_owned());
    format!("[{}]", own.chain(built_in).collect::<Vec<_>>().join(","))
}

/// Whether it can only be one of the tools that a run attaches.
pub(super) fn is_attached(entry: &ToolName, tools: &ToolSet) -> bool {
    entry.as_str().contains("__") && tools.get(entry.as_str()).is_none()
}

impl Definitions {
    /// Fails with each mistake that keeps the file from being reviewed at all.
    pub(super) fn resolve(
        &self,
        surroundings: &Surroundings,
        limits: &Limits,
    ) -> Result<Resolved, Vec<String>> {
        let mut problems: Vec<_> =
            self.roles.iter().flat_map(|(name, role)| role.problems(name)).collect();
        problems.extend(self.workflow.iter().flat_map(|workflow| workflow.problems()));
        if self.agents.is_empty() && (self.workflow.is_some() || self.roles.is_empty()) {
            problems.push("agents: expected at least one".into());
        }
        let own = ToolSet::parse(&Value::from(self.tools.clone()).to_string(), limits)
            .map_err(|error| vec![error.to_string()])?;
        let built_in =
            ToolSet::parse(&catalogue(&[]), limits).map_err(|error| vec![error.to_string()])?;
        let own_problems = own.iter().filter_map(|tool| {
            Some(format!("tools.{}: {}", tool.name, tool_problem(tool, &built_in)?))
        });
        problems.extend(own_problems);
        let tools = match ToolSet::parse(&catalogue(&self.tools), limits) {
            Ok(tools) => tools,
            Err(error) if problems.is_empty() => return Err(vec![error.to_string()]),
            Err(_) => return Err(problems),
        };
        let mut agents = BTreeMap::new();
        for (name, agent) in &self.agents {
            let found = agent_problems(agent, &tools).into_iter();
            problems.extend(found.map(|problem| format!("agents.{name}.{problem}")));
            match self.bounds(name, agent, &own, surroundings) {
                Some(bounds) => drop(agents.insert(name.clone(), bounds)),
                None => {
                    problems.push(format!("agents.{name}.role: there is no role `{}`", agent.role))
                }
            }
        }
        if problems.is_empty() { Ok(Resolved { tools, agents }) } else { Err(problems) }
    }

    fn bounds(
        &self,
        name: &Name,
        agent: &AgentDefinition,
        own: &ToolSet,
        surroundings: &Surroundings,
    ) -> Option<Bounds> {
        let built_in = AgentRole::built_in();
        let role = [&built_in, &self.roles, &surroundings.roles]
            .into_iter()
            .find_map(|roles| roles.get(&agent.role))?;
        let index = |name: &Name| {
            (name.clone(), surroundings.indexes.get(name).cloned().unwrap_or_default())
        };
        let mut bounds = Bounds {
            agent: name.clone(),
            tools: agent.tools.clone(),
            untrusted_tools: Default::default(),
            indexes: agent.indexes.iter().map(index).collect(),
            role: agent.role.clone(),
            permissions: role.permissions.clone(),
            terms: self.workflow.as_ref().map(|workflow| workflow.terms()),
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
}

fn tool_problem(tool: &Tool, built_in: &ToolSet) -> Option<String> {
    let declaration = &tool.declaration;
    Some(match &tool.schema {
        _ if built_in.get(tool.name.as_str()).is_some() => "that is a built-in tool's name".into(),
        Err(unusable) => unusable.to_string(),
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
    let goes_out = |each: &Permission| {
        each.takes_hosts()
            || each.takes_connections()
            || each.is_client()
            || *each == Permission::CallEndpoint
    };
    let unbound_network =
        (touches.network || !touches.urls.is_empty()) && !requires.iter().any(goes_out);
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
