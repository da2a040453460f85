//! Capability bundles: a sandbox server's command and its tools.

use std::collections::BTreeMap;

use lockgate_gate::{Declaration, Digest, Name, PermissionPolicy, ToolName, json::UniqueMap};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::objects::Versions;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCapability {
    /// The program and its arguments. It runs beside the agent, and gets no credential.
    pub command: Vec<String>,
    /// The `tools` array of its `tools/list` result.
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    /// This field and those after it mean what they do in a connection.
    pub prefix: Option<String>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: UniqueMap<Declaration>,
    #[serde(default)]
    pub trust_read_only_hints: bool,
    /// The permission policy of each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CapabilityBundle {
    pub command: Vec<String>,
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    pub prefix: String,
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: BTreeMap<String, Declaration>,
    pub trust_read_only_hints: bool,
    /// The permission policy of each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Capability {
    pub versions: Versions,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CapabilityVersion {
    pub name: Name,
    pub version: u64,
    pub digest: Digest,
    pub bundle: CapabilityBundle,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunTools {
    /// The frozen set, with each tool's declaration.
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    /// The names of the tools to show the model.
    pub offered: Vec<ToolName>,
    /// The names of the tools whose results may be redacted, or replaced by the reader's extract.
    #[serde(default)]
    pub screened: Vec<ToolName>,
    pub capabilities: Vec<CapabilityVersion>,
}
