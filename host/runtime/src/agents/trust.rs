//! Keeps a definition that an agent proposed from making anything trusted.

use lockgate_api::{AgentDefinition, Definitions, Error, Result, StoredAgent};
use lockgate_gate::{Name, permissions::LoopTerms};

use super::Agents;

impl Agents {
    /// Trust carries over only for a source or a tool that a person has already published just so.
    pub(super) async fn newly_trusted(
        &self,
        tenant: &Name,
        definitions: &Definitions,
    ) -> Result<Vec<String>> {
        let mut earlier = Definitions::default();
        if let Some(workflow) = &definitions.workflow {
            match self.find_loop(tenant, workflow.name.as_str()).await {
                Ok((_, latest)) => earlier = latest.definitions,
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        } else {
            for name in definitions.agents.keys() {
                if let Some(stored) = self.objects.object::<StoredAgent>(tenant, name).await? {
                    earlier.tools.extend(stored.own_tools);
                    earlier.agents.insert(name.clone(), stored.agent);
                }
            }
        }
        let trusted_sources = |each: &Definitions| -> Vec<String> {
            let sources = each.workflow.iter().flat_map(|workflow| &workflow.sources);
            sources.filter(|source| source.trusted).map(|source| source.path.clone()).collect()
        };
        let terms = |each: &Definitions| each.workflow.as_ref().map(|workflow| workflow.terms());
        // Another endpoint, host or role, or one untrusted source less, changes what the same mark covers.
        let (now, before) = (terms(definitions), terms(&earlier));
        let has_same_endpoints = now.iter().all(|now| {
            now.endpoints.is_empty()
                || before.as_ref().is_some_and(|before| now.endpoints.is_subset(&before.endpoints))
        });
        let is_as_before = |(name, agent): (&Name, &AgentDefinition)| {
            earlier
                .agents
                .get(name)
                .is_some_and(|same| same.role == agent.role && agent.hosts.is_subset(&same.hosts))
        };
        let widens =
            |terms: &Option<LoopTerms>| terms.as_ref().and_then(|terms| terms.widen.clone());
        let has_same_reach = has_same_endpoints
            && definitions.agents.iter().all(is_as_before)
            && definitions.roles == earlier.roles
            && widens(&now) == widens(&before);
        let keeps_distrust =
            before.iter().flat_map(|before| &before.sources).all(|(path, trusted)| {
                *trusted || now.as_ref().is_some_and(|now| now.sources.get(path) == Some(&false))
            });
        let tools = definitions.tools.iter().filter(|tool| {
            tool["declaration"]["trusted_output"] == true
                && !(has_same_reach && earlier.tools.contains(tool))
        });
        let sources = trusted_sources(definitions)
            .into_iter()
            .filter(|path| !(keeps_distrust && trusted_sources(&earlier).contains(path)));
        let all = tools
            .map(|tool| format!("the tool {}", tool["name"]))
            .chain(sources.map(|path| format!("the source {path:?}")));
        Ok(all.map(|what| format!("a version that an agent proposes cannot make any output trusted, as it would that of {what}")).collect())
    }
}
