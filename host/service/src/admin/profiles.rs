//! Run profiles: the most that a bound token's runs may have.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use lockgate_gate::{
    Budget, Digest, Name, PermissionPolicy, ToolSet, TrustTier, json::UniqueMap,
    permissions::RunKind,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Named, Object};
use crate::{
    Caller, Error, Lockgate, NewRun, Result,
    access::Action,
    new_run::{APPROVAL_TIMEOUT_SECONDS_DEFAULT, check_caps, check_roots, own_tools},
};

/// Its fields mean what a new run's do.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewProfile {
    pub bundle: String,
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    pub permission_policy: Option<PermissionPolicy>,
    pub agent: Option<Name>,
    #[serde(rename = "loop")]
    pub workflow: Option<String>,
    pub kind: Option<RunKind>,
    #[serde(default)]
    pub connections: BTreeSet<Name>,
    #[serde(default)]
    pub capabilities: BTreeSet<String>,
    pub trust_tier: Option<TrustTier>,
    pub autonomous: Option<bool>,
    pub budget: Option<Budget>,
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// Lets each run give its own `workspace` and `home`, as a hook on a developer's machine must.
    #[serde(default)]
    pub open_workspace: bool,
    /// Lets each run name any member as its `invoker`, and not only the token's own.
    #[serde(default)]
    pub open_invoker: bool,
    #[serde(default)]
    pub secrets: Vec<String>,
    #[serde(default)]
    pub protected: Vec<String>,
    /// With `false`, every ask needs a card, even if a run offers to hand it over.
    pub hand_over: Option<bool>,
    /// With `true`, a run must be confined, and with `false` none counts as confined. Otherwise
    /// its own word is taken only with `open_workspace`.
    pub confined: Option<bool>,
    /// The only attributes that a run may set for itself.
    #[serde(default)]
    pub open_attributes: BTreeSet<String>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub attributes: Option<UniqueMap<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Profile {
    pub bundle: String,
    pub tools_digest: Digest,
    pub permission_policy: Option<PermissionPolicy>,
    pub agent: Option<Name>,
    #[serde(rename = "loop")]
    pub workflow: Option<String>,
    pub kind: Option<RunKind>,
    pub connections: BTreeSet<Name>,
    pub capabilities: BTreeSet<String>,
    pub trust_tier: TrustTier,
    pub autonomous: bool,
    pub budget: Budget,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub open_workspace: bool,
    #[serde(default)]
    pub open_invoker: bool,
    pub secrets: Vec<String>,
    pub protected: Vec<String>,
    pub hand_over: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined: Option<bool>,
    pub open_attributes: BTreeSet<String>,
    pub attributes: BTreeMap<String, String>,
}

impl Object for Profile {
    const KIND: &str = "profile";
}

fn loosens(field: &str) -> Error {
    Error::Forbidden(format!("{field}: this token's profile can only be tightened"))
}

/// Fills in what is left out.
fn differs<T: Clone + PartialEq>(wanted: &mut Option<T>, own: &Option<T>) -> bool {
    *wanted = wanted.take().or(own.clone());
    wanted != own
}

impl Profile {
    /// Fills in what `run` leaves out, and refuses whatever is not the same or tighter.
    /// `member` is whose token it is.
    fn impose(&self, run: &mut NewRun, member: &Name) -> Result<()> {
        let budget = run.budget.unwrap_or_default();
        let past_a_cap = self
            .budget
            .caps()
            .into_iter()
            .zip(budget.caps())
            .any(|((_, most), (_, cap))| most.zip(cap).is_some_and(|(most, cap)| cap > most));
        let attributes = &mut run.attributes.get_or_insert_default().0;
        // Policies take attributes as facts, so one more can loosen as well as tighten.
        let adds_an_attribute = attributes.keys().any(|name| {
            !self.attributes.contains_key(name) && !self.open_attributes.contains(name)
        });
        let changes_an_attribute = self
            .attributes
            .iter()
            .any(|(name, value)| attributes.entry(name.clone()).or_insert(value.clone()) != value);
        let moves = |wanted: &Option<String>, own: &Option<String>| {
            !self.open_workspace && wanted.is_some() && wanted != own
        };
        for (field, is_looser) in [
            ("bundle", *run.bundle.get_or_insert(self.bundle.clone()) != self.bundle),
            ("trust_tier", *run.trust_tier.get_or_insert(self.trust_tier) > self.trust_tier),
            // Neither mode is tighter: a fallback may allow, and so may a person.
            ("autonomous", *run.autonomous.get_or_insert(self.autonomous) != self.autonomous),
            ("evidence", run.evidence == Some(false)),
            ("confined", self.confined == Some(true) && !run.confined),
            ("budget", past_a_cap),
            ("permission_policy", differs(&mut run.permission_policy, &self.permission_policy)),
            ("agent", differs(&mut run.agent, &self.agent)),
            ("loop", differs(&mut run.workflow, &self.workflow)),
            ("kind", differs(&mut run.kind, &self.kind)),
            (
                "connections",
                !run.connections
                    .get_or_insert(self.connections.clone())
                    .is_subset(&self.connections),
            ),
            (
                "capabilities",
                !run.capabilities
                    .get_or_insert(self.capabilities.clone())
                    .is_subset(&self.capabilities),
            ),
            ("attributes", adds_an_attribute || changes_an_attribute),
            (
                "invoker",
                !self.open_invoker && run.invoker.as_ref().is_some_and(|name| name != member),
            ),
            ("workspace", moves(&run.workspace, &self.workspace)),
            ("home", moves(&run.home, &self.home)),
            (
                "approval_timeout_seconds",
                run.approval_timeout_seconds > Some(APPROVAL_TIMEOUT_SECONDS_DEFAULT),
            ),
        ] {
            if is_looser {
                return Err(loosens(field));
            }
        }
        run.workspace = run.workspace.take().or(self.workspace.clone());
        run.home = run.home.take().or(self.home.clone());
        run.secrets.extend_from_slice(&self.secrets);
        run.protected.extend_from_slice(&self.protected);
        run.hand_over &= self.hand_over;
        run.confined &= self.confined.unwrap_or(self.open_workspace);
        run.budget = Some(budget.or(&self.budget));
        Ok(())
    }
}

impl Lockgate {
    pub async fn put_profile(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewProfile,
    ) -> Result<Named<Profile>> {
        caller.may(Action::Administer)?;
        let budget = new.budget.unwrap_or_default();
        check_caps(&budget, "budget.")?;
        check_roots(&new.workspace, &new.home)?;
        self.find_bundle(&caller.tenant, &new.bundle).await?;
        let has_agent = new.agent.is_some() || new.workflow.is_some();
        if has_agent && new.tools.is_some() {
            return Err(Error::invalid("tools", "an agent's tools are in its definition"));
        }
        let tools = own_tools(
            new.tools,
            has_agent || !new.connections.is_empty() || !new.capabilities.is_empty(),
        )?;
        let profile = Profile {
            bundle: new.bundle,
            tools_digest: self.admit_tools(&caller.tenant, tools).await?.digest(),
            permission_policy: new.permission_policy,
            agent: new.agent,
            workflow: new.workflow,
            kind: new.kind,
            connections: new.connections,
            capabilities: new.capabilities,
            trust_tier: new.trust_tier.unwrap_or_default(),
            autonomous: new.autonomous.unwrap_or(false),
            budget,
            workspace: new.workspace,
            home: new.home,
            open_workspace: new.open_workspace,
            open_invoker: new.open_invoker,
            secrets: new.secrets,
            protected: new.protected,
            hand_over: new.hand_over.unwrap_or(true),
            confined: new.confined,
            open_attributes: new.open_attributes,
            attributes: new.attributes.unwrap_or_default().0,
        };
        self.edit(caller).await?.put(name, profile, None).await
    }

    /// Tokens bound to it can then create no runs.
    pub async fn remove_profile(&self, caller: &Caller, name: &Name) -> Result<Named<Profile>> {
        self.edit(caller).await?.remove(name).await
    }

    /// Holds `run` to the profile, and returns the profile and the run's own tools: the profile's,
    /// or some of them unchanged.
    pub(crate) async fn apply_profile(
        &self,
        (tenant, member): (&Name, &Name),
        name: &Name,
        run: &mut NewRun,
    ) -> Result<(Profile, Arc<ToolSet>)> {
        let profile = self.object::<Profile>(tenant, name).await?;
        let profile = profile.ok_or_else(|| {
            Error::Forbidden(format!("this token's profile `{name}` was removed"))
        })?;
        profile.impose(run, member)?;
        // The set was within the limit on tools when the profile was stored.
        let limits = self.limits().for_any_count_of_tools();
        let offered = self.stored_tools(tenant, profile.tools_digest, limits).await?;
        let Some(text) = run.tools.take() else { return Ok((profile, offered)) };
        let wanted = self.admit_tools(tenant, text).await?;
        if wanted.is_subset_of(&offered) { Ok((profile, wanted)) } else { Err(loosens("tools")) }
    }

    /// Fails if a tool that the run leaves out would come back in under one of its patterns, without
    /// the schema and the declaration that the profile gives it. `tools` has the run's attached ones.
    pub(crate) async fn refuse_tools_readmitted(
        &self,
        tenant: &Name,
        profile: &Profile,
        run: &NewRun,
        tools: &ToolSet,
    ) -> Result<()> {
        if !tools.iter().any(|tool| tool.declaration.pattern) {
            return Ok(());
        }
        let limits = self.limits().for_any_count_of_tools();
        let own = self.stored_tools(tenant, profile.tools_digest, limits).await?;
        let connections = &profile.connections - &run.connections.clone().unwrap_or_default();
        let capabilities = &profile.capabilities - &run.capabilities.clone().unwrap_or_default();
        let none = (BTreeSet::new(), BTreeSet::new());
        for (field, offered) in [
            ("tools", own),
            ("connections", self.tools_of_servers(tenant, &connections, &none.1).await?),
            ("capabilities", self.tools_of_servers(tenant, &none.0, &capabilities).await?),
        ] {
            if let Some(tool) =
                offered.iter().find(|tool| tools.matches_only_by_pattern(&tool.name))
            {
                return Err(Error::Forbidden(format!(
                    "{field}: this token's profile can only be tightened, and without them a \
                     pattern would admit `{}` with no declaration of its own",
                    tool.name
                )));
            }
        }
        Ok(())
    }
}
