//! Creating a run.

use std::collections::BTreeSet;

use lockgate_gate::{
    Budget, Digest, FrozenRun, Name, Origin, PermissionPolicy, RunId, ToolName, ToolSet, TrustTier,
    json::UniqueMap, permissions::RunKind,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    agents::AgentView,
    error::{Error, Result},
};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewRun {
    /// A bundle's name, or its digest. Required unless the token has a profile.
    pub bundle: Option<String>,
    /// The `tools` array of an MCP `tools/list` result, or the string `builtin:coding`. Each tool
    /// may have a `declaration`.
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    /// For each of the run's tools that has none, nor one from its connection or capability bundle.
    pub permission_policy: Option<PermissionPolicy>,
    /// In place of `tools`: one of the loop's agents, or with no loop one of the tenant's.
    pub agent: Option<Name>,
    /// A published loop: its name, or `NAME:VERSION`.
    #[serde(rename = "loop")]
    pub workflow: Option<String>,
    /// `loop` by default with a loop, and otherwise `console`.
    pub kind: Option<RunKind>,
    /// The connections that the run may use. An MCP server's tools join the frozen set.
    pub connections: Option<BTreeSet<Name>>,
    /// Sandbox servers whose tools join it too: each a name, or `NAME:VERSION`.
    pub capabilities: Option<BTreeSet<String>>,
    /// The member on whose behalf the run is created.
    pub invoker: Option<Name>,
    pub trust_tier: Option<TrustTier>,
    /// Sets the tier. If `trust_tier` is given too, the lower of the two holds.
    pub origin: Option<Origin>,
    /// With nobody to approve, each ask becomes its policy's fallback.
    pub autonomous: Option<bool>,
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    pub budget: Option<Budget>,
    /// How long a card waits before it becomes a denial: 600 by default.
    pub approval_timeout_seconds: Option<u64>,
    /// With `false`, a call's evidence is kept only while its card waits.
    pub evidence: Option<bool>,
    /// An absolute path on the agent's machine. It is never opened.
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// Patterns for secret paths, on top of the built-in ones and the server's.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Patterns for the files that the gate itself depends on, which facts mark `protected`.
    #[serde(default)]
    pub protected: Vec<String>,
    /// Lets a call have its ask put to the agent's own user, in place of a card.
    /// Ignored where the profile, or a bar on self-approval, does not permit that.
    #[serde(default)]
    pub hand_over: bool,
    /// The harness has the operating system confine the run's commands, and policies may rely on it.
    /// Ignored where the profile does not believe that.
    #[serde(default)]
    pub confined: bool,
    /// Values that policies can read, such as who invoked the run.
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub attributes: Option<UniqueMap<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunCreated {
    pub id: RunId,
    /// For the agent. It is shown only here, and is good only for this run's calls and events.
    pub token: String,
    pub policy_digest: Digest,
    pub tools_digest: Digest,
    pub trust_tier: TrustTier,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    /// Tools whose every call will be denied.
    pub uncallable: Vec<Uncallable>,
    /// What the run's policies name or read, and the run lacks. A baseline may rightly name more tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<PolicyWarning>,
    /// The run's tools that a bundle's `tools.json` does not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_tools: Vec<UnknownTool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Uncallable {
    pub tool: ToolName,
    pub reason: String,
}

/// Something that a policy names or reads, and that the run lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PolicyWarning {
    pub bundle: Name,
    /// Absent if it is about the whole bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Name>,
    /// Absent if the policy is one file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    pub message: String,
}

/// A tool of the run that a bundle's `tools.json` lacks, so that its policies were not written for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UnknownTool {
    pub bundle: Name,
    pub tool: ToolName,
}

impl Uncallable {
    pub fn of(tools: &ToolSet) -> Vec<Self> {
        tools
            .uncallable()
            .map(|(tool, why)| Self { tool: tool.clone(), reason: why.to_string() })
            .collect()
    }
}

impl NewRun {
    /// A run with every default. `tools` is the JSON array.
    pub fn new(bundle: &str, tools: &str) -> Result<Self> {
        Ok(Self {
            bundle: Some(bundle.into()),
            tools: Some(
                RawValue::from_string(tools.into())
                    .map_err(|error| Error::invalid("tools", error))?,
            ),
            permission_policy: None,
            agent: None,
            workflow: None,
            kind: None,
            connections: None,
            capabilities: None,
            invoker: None,
            trust_tier: None,
            origin: None,
            autonomous: None,
            budget: None,
            approval_timeout_seconds: None,
            evidence: None,
            workspace: None,
            home: None,
            secrets: Vec::new(),
            protected: Vec::new(),
            hand_over: false,
            confined: false,
            attributes: None,
        })
    }
}

impl RunCreated {
    #[doc(hidden)]
    pub fn new(frozen: &FrozenRun, token: String, tools: &ToolSet) -> Self {
        Self {
            id: frozen.id.clone(),
            token,
            policy_digest: frozen.policy_digest,
            tools_digest: frozen.tools_digest,
            trust_tier: frozen.trust_tier,
            confined: frozen.confined,
            uncallable: Uncallable::of(tools),
            warnings: Vec::new(),
            unknown_tools: Vec::new(),
            agent: None,
        }
    }
}

impl PolicyWarning {
    #[doc(hidden)]
    pub fn new(
        bundle: Name,
        policy: Option<Name>,
        file: Option<String>,
        line: Option<usize>,
        message: String,
    ) -> Self {
        Self { bundle, policy, file, line, message }
    }
}

impl UnknownTool {
    #[doc(hidden)]
    pub fn new(bundle: Name, tool: ToolName) -> Self {
        Self { bundle, tool }
    }
}
