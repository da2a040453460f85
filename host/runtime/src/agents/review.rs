//! The publish review: what each agent could ever hold, and whether that breaks the Rule of Two.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_api::{AgentReview, Definitions, IndexReview, MarkReview, PermissionReview, Review};
use lockgate_engine::builtin::PLATFORM;
use lockgate_gate::{
    Limits, Name, Tool, ToolName, ToolSet,
    permissions::{Access, Bounds, IndexMarks, LoopTerms, Mark, MarkOrigin, Permission},
};

use super::resolve::{Resolved, TenantDefinitions, is_attached, resolve};

/// Reviews a file as publishing would, with no server. The file's own `indexes` give their marks.
pub fn lint(definitions: &Definitions, limits: &Limits) -> Review {
    let indexes =
        definitions.indexes.iter().map(|(name, index)| (name.clone(), index.assumed_marks()));
    let tenant_definitions =
        TenantDefinitions { indexes: indexes.collect(), ..TenantDefinitions::default() };
    resolve(definitions, &tenant_definitions, limits)
        .map_or_else(Review::refusing, |resolved| resolved.review())
}

impl Resolved {
    pub(super) fn review(&self) -> Review {
        let agents: Vec<_> = self
            .agents
            .values()
            .map(|bounds| AgentReviewer { bounds, tools: &self.tools })
            .collect();
        let indexes: BTreeMap<_, _> =
            self.agents.values().flat_map(|bounds| &bounds.indexes).collect();
        let index = |(name, index): (&Name, &IndexMarks)| IndexReview {
            name: name.clone(),
            trusted: index.trust.is_some(),
            public: index.public,
            marks: index.marks().iter().collect(),
        };
        let mut review = Review {
            agents: agents.iter().map(AgentReviewer::review).collect(),
            indexes: indexes.into_iter().map(index).collect(),
            problems: Vec::new(),
            warnings: agents.iter().flat_map(AgentReviewer::writable_source_warnings).collect(),
        };
        // Only a loop is refused. Outside one, the run shows its user a warning.
        if let Some(terms) = self.agents.values().find_map(|bounds| bounds.terms.as_ref()) {
            review.problems.extend(
                review
                    .agents
                    .iter()
                    .filter(|agent| agent.marks.len() == Mark::ALL.len())
                    .map(rule_of_two_problem),
            );
            let grants = terms.grantable.keys();
            review.problems.extend(grants.filter_map(|permission| {
                Some(format!(
                    "loop.grantable.{permission}: {}",
                    grant_problem(*permission, terms, &agents)?
                ))
            }));
        }
        review
    }
}

struct AgentReviewer<'a> {
    bounds: &'a Bounds,
    tools: &'a ToolSet,
}

impl AgentReviewer<'_> {
    /// The agent's tools that need `permission`. Attached tools may need any connection permission.
    fn tools_needing(&self, permission: Permission) -> Vec<&ToolName> {
        let needs_it = |tool: &&Tool| {
            !PLATFORM.always_offers(tool)
                && self.bounds.offers(&PLATFORM, tool, true)
                && tool.declaration.needs().is_some_and(|needs| needs.contains(&permission))
        };
        let attached = self
            .bounds
            .tools
            .iter()
            .filter(|entry| permission.takes_connections() && is_attached(entry, self.tools));
        self.tools.iter().filter(needs_it).map(|tool| &tool.name).chain(attached).collect()
    }

    fn may_ask_for(&self, permission: Permission) -> bool {
        matches!(self.bounds.access(permission), Access::Askable(_))
            && !self.tools_needing(permission).is_empty()
    }

    fn held_permissions(&self, asked: impl Fn(Permission) -> bool) -> BTreeSet<Permission> {
        let counts = |permission: &Permission| {
            self.bounds.access(*permission) == Access::Held || asked(*permission)
        };
        Permission::ALL.iter().copied().filter(counts).collect()
    }

    /// Warns of trusted sources that the agent can write. A run tracks only its own writes.
    fn writable_source_warnings(&self) -> Vec<String> {
        let can = |permission| !self.tools_needing(permission).is_empty();
        let prefixes = self
            .bounds
            .permissions
            .get(&Permission::WriteWorkspace)
            .and_then(|limit| limit.paths.as_ref());
        let overlap = |one: &str, other: &str| {
            let [one, other] =
                [one, other].map(|path| std::path::Path::new(path.trim_start_matches("./")));
            one.has_root() != other.has_root() || one.starts_with(other) || other.starts_with(one)
        };
        let may_write = |source: &str| {
            can(Permission::RunCode)
                || (can(Permission::WriteWorkspace)
                    && prefixes.is_none_or(|all| {
                        all.iter().any(|prefix| prefix == "." || overlap(prefix, source))
                    }))
        };
        let sources = self.bounds.terms.iter().flat_map(|terms| &terms.sources);
        let writable = sources.filter(|(path, trusted)| **trusted && may_write(path));
        writable.map(|(path, _)| format!("agents.{}: it may write the trusted source {path:?}; another run in the same workspace would trust what it wrote", self.bounds.agent)).collect()
    }

    fn review(&self) -> AgentReview {
        let bounds = self.bounds;
        let all = self.held_permissions(|permission| self.may_ask_for(permission));
        let origins = bounds.origins(&all, &bounds.indexes);
        let mark = |mark| {
            let from = origins
                .iter()
                .filter(|(_, marks)| marks.has(mark))
                .map(|(origin, _)| self.describe_origin(*origin, mark));
            MarkReview { mark, from: from.collect() }
        };
        let permission = |permission: &Permission| PermissionReview {
            permission: *permission,
            words: permission.words().into(),
            limit: bounds.permissions.get(permission).cloned().unwrap_or_default(),
            asks: if let Access::Askable(answerer) = bounds.access(*permission) {
                Some(answerer.clone())
            } else {
                None
            },
        };
        let unusable = self.tools.iter().filter(|tool| {
            bounds.lists(tool.name.as_str()) && !bounds.offers(&PLATFORM, tool, true)
        });
        AgentReview {
            name: bounds.agent.clone(),
            role: bounds.role.clone(),
            permissions: all.iter().map(permission).collect(),
            marks: Mark::ALL.map(mark).into_iter().filter(|mark| !mark.from.is_empty()).collect(),
            unusable_tools: unusable.map(|tool| tool.name.clone()).collect(),
        }
    }

    fn describe_origin(&self, origin: MarkOrigin<'_>, mark: Mark) -> String {
        match origin {
            MarkOrigin::Permission(permission) => self.describe_permission(permission),
            MarkOrigin::Index(name) => {
                let lacks = if mark == Mark::OutsideContent { "trusted" } else { "public" };
                format!(
                    "the index `{name}`, which is not {lacks}, by {}",
                    self.describe_permission(Permission::SearchIndexes)
                )
            }
            MarkOrigin::UntrustedTool(tool) => {
                format!("the tool `{tool}`, whose output is not trusted")
            }
            MarkOrigin::PublicLoop => "the loop's `delivery`, which makes it public".into(),
        }
    }

    fn describe_permission(&self, permission: Permission) -> String {
        let role = &self.bounds.role;
        let from = match self.bounds.access(permission) {
            Access::Askable(_) => "which the loop's `grantable` lets it ask for".into(),
            _ if permission.belongs_to_loops() => "from the loop's `capabilities`".into(),
            _ if self.bounds.terms.is_none() => format!("from the role `{role}`"),
            _ => format!("from the role `{role}` and the loop's `capabilities`"),
        };
        let tools: Vec<_> =
            self.tools_needing(permission).iter().map(|tool| format!("`{tool}`")).collect();
        let tools = if tools.is_empty() {
            "no tool of its own needs it".into()
        } else {
            format!("for {}", tools.join(", "))
        };
        format!("`{permission}`, {from} ({tools})")
    }
}

fn rule_of_two_problem(agent: &AgentReview) -> String {
    let marks = agent
        .marks
        .iter()
        .map(|MarkReview { mark, from }| format!("  {}: {}\n", mark.words(), from.join("; ")));
    format!(
        "agents.{}: it breaks the Rule of Two, by held_permissions all three marks.\n{}  Split the agent, so that the one that acts \
         outside reads nothing. Or narrow it, so that one mark is gone.",
        agent.name,
        marks.collect::<String>()
    )
}

fn grant_problem(
    permission: Permission,
    terms: &LoopTerms,
    agents: &[AgentReviewer<'_>],
) -> Option<&'static str> {
    let askers: Vec<_> = agents.iter().filter(|agent| agent.may_ask_for(permission)).collect();
    let would_break = |agent: &&AgentReviewer<'_>| {
        agent
            .bounds
            .marks(&agent.held_permissions(|each| each == permission), &agent.bounds.indexes)
            .is_all_three()
    };
    if terms.capabilities.contains(&permission) {
        Some("it is in `capabilities` too, so nobody would ever be asked")
    } else if agents.iter().all(|agent| agent.bounds.access(permission) == Access::NotInRole) {
        Some("no agent's role allows it")
    } else if askers.is_empty() {
        Some("no agent could use it: none whose role allows it lists a tool that needs it")
    } else {
        askers.iter().all(would_break).then_some("granting it could only break the Rule of Two")
    }
}
