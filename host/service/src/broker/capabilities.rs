//! Capability bundles: a sandbox server's command and its tools, in numbered versions.

use std::collections::BTreeMap;

use lockgate_gate::{
    CapabilityRef, Declaration, Digest, Name, PermissionPolicy, RunId, ToolSet, json::UniqueMap,
};
use lockgate_mcp::{Attached, Listing, ToolOptions};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Named, Object, Page, Result, Versions, access::Action,
    admin::OBJECTS_IN_A_PAGE,
};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewCapability {
    /// The program and its arguments. It runs beside the agent, and gets no credential.
    pub command: Vec<String>,
    /// The `tools` array of its `tools/list` result.
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    /// This and the rest mean what a connection's do.
    pub prefix: Option<String>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: UniqueMap<Declaration>,
    #[serde(default)]
    pub trust_read_only_hints: bool,
    /// For each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CapabilityBundle {
    pub command: Vec<String>,
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    pub prefix: String,
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: BTreeMap<String, Declaration>,
    pub trust_read_only_hints: bool,
    /// For each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Capability {
    pub versions: Versions,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CapabilityVersion {
    pub name: Name,
    pub version: u64,
    pub digest: Digest,
    pub bundle: CapabilityBundle,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunTools {
    /// The frozen set, with each tool's declaration.
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    /// Those of them that a model is to be shown.
    pub offered: Vec<lockgate_gate::ToolName>,
    pub capabilities: Vec<CapabilityVersion>,
}

impl Object for Capability {
    const KIND: &str = "capability";
}

impl CapabilityBundle {
    pub(super) fn curation(&self) -> ToolOptions<'_> {
        ToolOptions {
            prefix: &self.prefix,
            declarations: &self.declarations,
            trust_read_only_hints: self.trust_read_only_hints,
            permission_policy: self.permission_policy,
        }
    }
}

impl Lockgate {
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
        bundle.curation().unmatched(&listing).map_or(Ok(()), |why| Err(Error::Invalid(why)))?;
        self.compiled(Attached {
            server: name,
            is_brokered: false,
            listing: &listing,
            curation: bundle.curation(),
        })
        .await?;
        let bytes = serde_json::to_vec(&bundle).map_err(Error::damaged)?;
        let digest = Digest::of(&bytes);
        self.0.store.put_blob(&caller.tenant, digest, &bytes).await?;
        let mut edit = self.edit(caller).await?;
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
        self.page(&caller.tenant, after, OBJECTS_IN_A_PAGE).await
    }

    /// `wanted` is a name for its latest version, or `NAME:VERSION`.
    pub async fn capability(&self, caller: &Caller, wanted: &str) -> Result<CapabilityVersion> {
        caller.may(Action::ListBundles)?;
        self.find_capability(&caller.tenant, wanted).await
    }

    /// Runs that hold it keep it.
    pub async fn remove_capability(
        &self,
        caller: &Caller,
        name: &Name,
    ) -> Result<Named<Capability>> {
        self.edit(caller).await?.remove(name).await
    }

    pub async fn tool_set(&self, caller: &Caller, run: &RunId) -> Result<std::sync::Arc<ToolSet>> {
        self.tools_of(&*self.run_for(caller, Action::ReadRun, run).await?).await
    }

    /// What a run froze of its tools: enough to start its sandbox servers.
    pub async fn run_tools(&self, caller: &Caller, run: &RunId) -> Result<RunTools> {
        let run = self.run_for(caller, Action::ReadRun, run).await?;
        let set = self.tools_of(&run).await?;
        let offered = self.offered_tools(caller, &run.frozen.id).await?;
        // The copies come last, so that requests do not each hold one while they wait for the store.
        let mut capabilities = Vec::new();
        for frozen in &run.frozen.capabilities {
            capabilities.push(self.stored_capability(&run.tenant, frozen.clone()).await?);
        }
        let tools = RawValue::from_string(set.canonical().into());
        Ok(RunTools { tools: tools.map_err(Error::damaged)?, offered, capabilities })
    }

    pub(super) async fn find_capability(
        &self,
        tenant: &Name,
        wanted: &str,
    ) -> Result<CapabilityVersion> {
        let (name, version, digest) =
            self.find_version(tenant, wanted, |found: Capability| found.versions).await?;
        self.stored_capability(tenant, CapabilityRef { name, version, digest }).await
    }

    async fn stored_capability(
        &self,
        tenant: &Name,
        CapabilityRef { name, version, digest }: CapabilityRef,
    ) -> Result<CapabilityVersion> {
        let bundle = serde_json::from_slice(&self.0.store.blob(tenant, digest).await?);
        Ok(CapabilityVersion { name, version, digest, bundle: bundle.map_err(Error::damaged)? })
    }
}
