//! Capability bundles: a sandbox server's command and its tools, in numbered versions.

use std::sync::Arc;

use lockgate_api::{
    Capability, CapabilityBundle, CapabilityVersion, Error, Named, NewCapability, Page, Result,
    RunTools,
};
use lockgate_gate::{CapabilityRef, Digest, Limits, Name, RunId};
use lockgate_mcp::{Attached, Listing, ToolOptions};
use lockgate_runtime::{
    Core,
    identity::{Action, Caller},
    objects::{OBJECTS_IN_A_PAGE, Objects},
    runs::Runs,
};
use lockgate_store::Store;
use serde_json::value::RawValue;

use crate::tool_set::compile_tools;

/// Stores and finds capability bundles.
pub struct Capabilities {
    store: Arc<Store>,
    objects: Arc<Objects>,
    limits: Limits,
    runs: Arc<Runs>,
}

impl Capabilities {
    pub fn new(core: &Core) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&core.store),
            objects: Arc::clone(&core.objects),
            limits: core.config.limits,
            runs: Arc::clone(&core.runs),
        })
    }

    /// Adds a version, unless the latest is the same.
    pub async fn put_capability(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewCapability,
    ) -> Result<CapabilityRef> {
        caller.may(Action::Administer)?;
        if new.command.first().is_none_or(String::is_empty) {
            return Err(Error::invalid("command", "expected a program, and then its arguments"));
        }
        let listing =
            Listing::parse(new.tools.get()).map_err(|why| Error::invalid("tools", why))?;
        let bundle = CapabilityBundle {
            command: new.command,
            tools: RawValue::from_string(listing.text()).map_err(Error::damaged)?,
            prefix: new.prefix.unwrap_or_else(|| ToolOptions::default_prefix(name)),
            declarations: new.declarations.0,
            trust_read_only_hints: new.trust_read_only_hints,
            permission_policy: new.permission_policy,
        };
        ToolOptions::check_prefix(&bundle.prefix).map_err(|rule| Error::invalid("prefix", rule))?;
        capability_curation(&bundle)
            .unmatched(&listing)
            .map_or(Ok(()), |why| Err(Error::Invalid(why.into())))?;
        let attached = Attached {
            server: name,
            is_brokered: false,
            listing: &listing,
            curation: capability_curation(&bundle),
        };
        compile_tools(attached, self.limits).await?;
        let bytes = serde_json::to_vec(&bundle).map_err(Error::damaged)?;
        let digest = Digest::of(&bytes);
        self.store.put_blob(&caller.tenant, digest, &bytes).await?;
        let mut edit = caller.administer(&self.objects).await?;
        let mut capability = edit.get::<Capability>(name).await?.unwrap_or_default();
        let version = capability.versions.add(digest);
        edit.put(name, capability, None).await?;
        Ok(CapabilityRef { name: name.clone(), version, digest })
    }

    pub async fn capabilities(
        &self,
        caller: &Caller,
        after: Option<&Name>,
    ) -> Result<Page<Capability>> {
        caller.may(Action::ListBundles)?;
        self.objects.page(&caller.tenant, after, OBJECTS_IN_A_PAGE).await
    }

    /// Returns one version of a capability bundle. `wanted` is `NAME:VERSION`, or a name for its
    /// latest version.
    pub async fn capability(&self, caller: &Caller, wanted: &str) -> Result<CapabilityVersion> {
        caller.may(Action::ListBundles)?;
        self.find_capability(&caller.tenant, wanted).await
    }

    /// Removes a capability bundle. Runs that already have it keep it.
    pub async fn remove_capability(
        &self,
        caller: &Caller,
        name: &Name,
    ) -> Result<Named<Capability>> {
        caller.administer(&self.objects).await?.remove(name).await
    }

    /// Returns a run's frozen tools, with the capability bundles needed to start its sandbox
    /// servers.
    pub async fn run_tools(&self, caller: &Caller, run: &RunId) -> Result<RunTools> {
        let run = self.runs.run_for(caller, Action::ReadRun, run).await?;
        let set = self.runs.tools_of(&run).await?;
        let offered = self.runs.offered_tools(caller, &run.frozen.id).await?;
        let screened = self.runs.screened_tools(caller, &run.frozen.id).await?;
        // The tools are copied last, so that no request holds a copy while it waits for the store.
        let mut capabilities = Vec::new();
        for frozen in &run.frozen.capabilities {
            capabilities.push(self.stored_capability(&run.tenant, frozen.clone()).await?);
        }
        let tools = RawValue::from_string(set.canonical().into());
        Ok(RunTools { tools: tools.map_err(Error::damaged)?, offered, screened, capabilities })
    }

    pub(crate) async fn find_capability(
        &self,
        tenant: &Name,
        wanted: &str,
    ) -> Result<CapabilityVersion> {
        let (name, version, digest) =
            self.objects.find_version(tenant, wanted, |found: Capability| found.versions).await?;
        self.stored_capability(tenant, CapabilityRef { name, version, digest }).await
    }

    async fn stored_capability(
        &self,
        tenant: &Name,
        CapabilityRef { name, version, digest }: CapabilityRef,
    ) -> Result<CapabilityVersion> {
        let bundle = serde_json::from_slice(&self.store.blob(tenant, digest).await?);
        Ok(CapabilityVersion { name, version, digest, bundle: bundle.map_err(Error::damaged)? })
    }
}

pub(crate) fn capability_curation(bundle: &CapabilityBundle) -> ToolOptions<'_> {
    ToolOptions {
        prefix: &bundle.prefix,
        declarations: &bundle.declarations,
        trust_read_only_hints: bundle.trust_read_only_hints,
        permission_policy: bundle.permission_policy,
    }
}
