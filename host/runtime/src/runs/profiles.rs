//! Run profiles: the most that a bound token's runs may have.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_api::{Error, Named, NewProfile, NewRun, Profile, Result};
use lockgate_gate::{Limits, Name, ToolSet};

use super::{
    attach::Attacher,
    validate::{APPROVAL_TIMEOUT_SECONDS_DEFAULT, check_caps, check_roots, own_tools},
};
use crate::{
    identity::{Action, Caller},
    objects::Objects,
    policies::{Bundles, Catalog},
};

/// Stores run profiles, and restricts new runs to them.
pub struct Profiles {
    objects: Arc<Objects>,
    attacher: Arc<dyn Attacher>,
    bundles: Arc<Bundles>,
    catalog: Arc<Catalog>,
    limits: Limits,
}

impl Profiles {
    pub(crate) fn new(
        objects: &Arc<Objects>,
        attacher: &Arc<dyn Attacher>,
        bundles: &Arc<Bundles>,
        catalog: &Arc<Catalog>,
        limits: Limits,
    ) -> Arc<Self> {
        Arc::new(Self {
            objects: Arc::clone(objects),
            attacher: Arc::clone(attacher),
            bundles: Arc::clone(bundles),
            catalog: Arc::clone(catalog),
            limits,
        })
    }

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
        self.bundles.find_bundle(&caller.tenant, &new.bundle).await?;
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
            tools_digest: self.catalog.store_tools(&caller.tenant, tools).await?.digest(),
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
        caller.administer(&self.objects).await?.put(name, profile, None).await
    }

    /// Removes a profile. Tokens that are bound to it can then create no runs.
    pub async fn remove_profile(&self, caller: &Caller, name: &Name) -> Result<Named<Profile>> {
        caller.administer(&self.objects).await?.remove(name).await
    }

    /// Restricts `run` to the profile. Returns the profile and the run's own tools, which must be a subset
    /// of the profile's.
    pub(super) async fn apply_profile(
        &self,
        (tenant, member): (&Name, &Name),
        name: &Name,
        run: &mut NewRun,
    ) -> Result<(Profile, Arc<ToolSet>)> {
        let profile = self.objects.object::<Profile>(tenant, name).await?;
        let profile = profile.ok_or_else(|| {
            Error::Forbidden(format!("this token's profile `{name}` was removed"))
        })?;
        restrict_to(&profile, run, member)?;
        // The set was within the limit on tools when the profile was stored.
        let limits = self.limits.for_any_count_of_tools();
        let offered = self.catalog.stored_tools(tenant, profile.tools_digest, limits).await?;
        let Some(text) = run.tools.take() else { return Ok((profile, offered)) };
        let wanted = self.catalog.store_tools(tenant, text).await?;
        if wanted.is_subset_of(&offered) { Ok((profile, wanted)) } else { Err(too_loose("tools")) }
    }

    /// Fails if a tool that the run omits would match one of its patterns, and so lose the schema and
    /// declaration that the profile gives it. `tools` includes the attached tools.
    pub(super) async fn refuse_tools_let_back_in(
        &self,
        tenant: &Name,
        profile: &Profile,
        run: &NewRun,
        tools: &ToolSet,
    ) -> Result<()> {
        if !tools.iter().any(|tool| tool.declaration.pattern) {
            return Ok(());
        }
        let limits = self.limits.for_any_count_of_tools();
        let own = self.catalog.stored_tools(tenant, profile.tools_digest, limits).await?;
        let connections = &profile.connections - &run.connections.clone().unwrap_or_default();
        let capabilities = &profile.capabilities - &run.capabilities.clone().unwrap_or_default();
        let (no_connections, no_capabilities) = (BTreeSet::new(), BTreeSet::new());
        for (field, offered) in [
            ("tools", own),
            (
                "connections",
                self.attacher.tools_of_servers(tenant, &connections, &no_capabilities).await?,
            ),
            (
                "capabilities",
                self.attacher.tools_of_servers(tenant, &no_connections, &capabilities).await?,
            ),
        ] {
            if let Some(tool) =
                offered.iter().find(|tool| tools.matches_only_by_pattern(&tool.name))
            {
                return Err(Error::Forbidden(format!(
                    "{field}: this token's profile can only be tightened, and without them a \
                     pattern would allow `{}` with no declaration of its own",
                    tool.name
                )));
            }
        }
        Ok(())
    }
}

/// Fills in what `run` omits, and refuses anything looser than the profile. `member` owns the token.
fn restrict_to(profile: &Profile, run: &mut NewRun, member: &Name) -> Result<()> {
    let budget = run.budget.unwrap_or_default();
    let past_a_cap = profile
        .budget
        .caps()
        .into_iter()
        .zip(budget.caps())
        .any(|((_, most), (_, cap))| most.zip(cap).is_some_and(|(most, cap)| cap > most));
    let attributes = &mut run.attributes.get_or_insert_default().0;
    // Policies take attributes as facts, so one more can loosen as well as tighten.
    let adds_an_attribute = attributes.keys().any(|name| {
        !profile.attributes.contains_key(name) && !profile.open_attributes.contains(name)
    });
    let changes_an_attribute = profile
        .attributes
        .iter()
        .any(|(name, value)| attributes.entry(name.clone()).or_insert(value.clone()) != value);
    let moves = |wanted: &Option<String>, own: &Option<String>| {
        !profile.open_workspace && wanted.is_some() && wanted != own
    };
    for (field, is_looser) in [
        ("bundle", *run.bundle.get_or_insert(profile.bundle.clone()) != profile.bundle),
        ("trust_tier", *run.trust_tier.get_or_insert(profile.trust_tier) > profile.trust_tier),
        // Neither mode is tighter: a fallback may allow, and so may a person.
        ("autonomous", *run.autonomous.get_or_insert(profile.autonomous) != profile.autonomous),
        ("evidence", run.evidence == Some(false)),
        ("confined", profile.confined == Some(true) && !run.confined),
        ("budget", past_a_cap),
        (
            "permission_policy",
            default_and_differs(&mut run.permission_policy, &profile.permission_policy),
        ),
        ("agent", default_and_differs(&mut run.agent, &profile.agent)),
        ("loop", default_and_differs(&mut run.workflow, &profile.workflow)),
        ("kind", default_and_differs(&mut run.kind, &profile.kind)),
        (
            "connections",
            !run.connections
                .get_or_insert(profile.connections.clone())
                .is_subset(&profile.connections),
        ),
        (
            "capabilities",
            !run.capabilities
                .get_or_insert(profile.capabilities.clone())
                .is_subset(&profile.capabilities),
        ),
        ("attributes", adds_an_attribute || changes_an_attribute),
        (
            "invoker",
            !profile.open_invoker && run.invoker.as_ref().is_some_and(|name| name != member),
        ),
        ("workspace", moves(&run.workspace, &profile.workspace)),
        ("home", moves(&run.home, &profile.home)),
        (
            "approval_timeout_seconds",
            run.approval_timeout_seconds > Some(APPROVAL_TIMEOUT_SECONDS_DEFAULT),
        ),
    ] {
        if is_looser {
            return Err(too_loose(field));
        }
    }
    run.workspace = run.workspace.take().or(profile.workspace.clone());
    run.home = run.home.take().or(profile.home.clone());
    run.secrets.extend_from_slice(&profile.secrets);
    run.protected.extend_from_slice(&profile.protected);
    run.hand_over &= profile.hand_over;
    run.confined &= profile.confined.unwrap_or(profile.open_workspace);
    run.budget = Some(budget.or(&profile.budget));
    Ok(())
}

/// Defaults `wanted` to the profile's value, and says whether it then differs from that.
fn default_and_differs<T: Clone + PartialEq>(wanted: &mut Option<T>, own: &Option<T>) -> bool {
    *wanted = wanted.take().or(own.clone());
    wanted != own
}

fn too_loose(field: &str) -> Error {
    Error::Forbidden(format!("{field}: this token's profile can only be tightened"))
}

#[cfg(test)]
mod tests {
    use lockgate_gate::{Budget, Digest};
    use serde_json::{from_str, from_value, json};

    use super::*;
    use crate::test_run::name;

    fn restricted(run: &str) -> Result<NewRun> {
        let profile = json!({
            "bundle": "b", "tools_digest": Digest::of(""), "connections": ["x"], "capabilities": [],
            "trust_tier": "read_only", "autonomous": false, "budget": {"max_calls": 5},
            "workspace": "/w", "open_workspace": false, "secrets": ["*.key"], "protected": [],
            "hand_over": false, "open_attributes": ["ticket"], "attributes": {"team": "a"},
        });
        let mut run = from_str(run).unwrap();
        restrict_to(&from_value(profile).unwrap(), &mut run, &name("ann")).map(|()| run)
    }

    #[test]
    fn a_run_can_only_tighten_its_profile() {
        for (field, allowed, refused) in [
            ("bundle", json!("b"), json!("c")),
            ("trust_tier", json!("read_only"), json!("standard")),
            ("autonomous", json!(false), json!(true)),
            ("evidence", json!(true), json!(false)),
            ("budget", json!({"max_calls": 5}), json!({"max_calls": 6})),
            ("connections", json!([]), json!(["x", "y"])),
            ("attributes", json!({"ticket": "1"}), json!({"other": "1"})),
            ("attributes", json!({"team": "a"}), json!({"team": "b"})),
            ("invoker", json!("ann"), json!("bob")),
            ("workspace", json!("/w"), json!("/")),
            ("approval_timeout_seconds", json!(600), json!(601)),
        ] {
            restricted(&json!({field: allowed}).to_string()).unwrap();
            let error = restricted(&json!({field: refused}).to_string()).unwrap_err();
            assert_eq!(error.to_string(), too_loose(field).to_string());
        }
    }

    #[test]
    fn a_profile_fills_in_what_a_run_omits() {
        let run = restricted(r#"{"hand_over": true, "secrets": [".env"]}"#).unwrap();
        assert_eq!((run.budget, run.hand_over), (Some(Budget::of_calls(5)), false));
        assert_eq!(run.secrets, [".env", "*.key"]);
    }
}
