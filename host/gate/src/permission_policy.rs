//! How a tool is set to be permitted, and how a call's permission was evaluated.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::{Declaration, Verdict, json::UniqueMap};

/// The gate only carries it. `builtin:tool-permissions` applies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PermissionPolicy {
    /// When the tool's calls need approval.
    pub r#type: PermissionPolicyType,
}

/// When a tool's calls need approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PermissionPolicyType {
    /// This setting never asks. Other policies still apply.
    AlwaysAllow,
    /// Each call asks a person.
    AlwaysAsk,
    /// Each call goes to the judge, or to a person if there is no judge.
    Auto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    #[default]
    Builtin,
    Mcp,
    /// The application's own affair: it has no permission policy.
    Custom,
    /// It runs inside the model provider, so its calls never reach the gate.
    Provider,
}

/// What the judge says, and what a call's permission came to before any person or fallback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    /// The call may run with nobody asked.
    Allow,
    /// The call needs a person's approval.
    Ask,
    /// The call is refused with nobody asked.
    Deny,
}

/// One value for `evaluated_permission` and `evaluation`, so that the two cannot disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evaluated {
    AlwaysAllow,
    AlwaysAsk,
    Auto(Ruling),
    /// By a native stage or a policy, for which `evaluation` has no shape.
    Denied,
}

/// Which permission policy applied to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum PermissionEvaluation {
    /// The call needed no approval.
    AlwaysAllow,
    /// The call needed a person's approval.
    AlwaysAsk,
    /// The call was left to the judge.
    Auto {
        /// What came of that.
        evaluated_permission: AutoEvaluation,
    },
}

/// What came of a call under the `auto` permission policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AutoEvaluation {
    /// Whether the call was allowed, left to a person or denied.
    pub r#type: Ruling,
    /// Absent if the call was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<AutoReason>,
}

/// Why `auto` did not allow a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AutoReason {
    /// The call was left to a person.
    Indeterminate,
    /// The call was denied.
    HighRisk,
}

impl PermissionPolicy {
    /// Gives it to each tool in the JSON array that has none of its own, and is not `custom`.
    /// What is malformed stays as it is, for [`ToolSet::parse`](crate::ToolSet::parse) to refuse.
    #[doc(hidden)]
    pub fn fill_in(self, tools: &str) -> String {
        let Ok(entries) = serde_json::from_str::<Vec<&RawValue>>(tools) else {
            return tools.into();
        };
        let filled = |entry: &RawValue| {
            let UniqueMap::<&RawValue>(mut fields) = serde_json::from_str(entry.get()).ok()?;
            let declared = fields.get("declaration").map_or("null", |raw| raw.get());
            let declared = serde_json::from_str::<Option<Declaration>>(declared).ok()?;
            let Declaration { kind, permission_policy, .. } = declared.unwrap_or_default();
            let has_own = fields.get("permission_policy").is_some_and(|raw| raw.get() != "null");
            if has_own || permission_policy.is_some() || kind == ToolKind::Custom {
                return None;
            }
            let policy = to_raw_value(&self).ok()?;
            fields.insert("permission_policy".into(), &policy);
            serde_json::to_string(&fields).ok()
        };
        let entries = entries.into_iter().map(|entry| filled(entry).unwrap_or(entry.get().into()));
        format!("[{}]", entries.collect::<Vec<_>>().join(","))
    }

    /// Whether a call under this policy may need approval.
    pub fn can_ask(self) -> bool {
        self.r#type != PermissionPolicyType::AlwaysAllow
    }

    pub(crate) fn objection(self, kind: ToolKind) -> Option<&'static str> {
        match kind {
            ToolKind::Custom => {
                Some("a `custom` tool is the application's own affair, and has none")
            }
            ToolKind::Provider if self.r#type != PermissionPolicyType::AlwaysAllow => Some(
                "a tool that runs inside the model provider never reaches the gate, so it can only be always_allow",
            ),
            _ => None,
        }
    }
}

impl ToolKind {
    pub(crate) fn is_builtin(&self) -> bool {
        *self == Self::Builtin
    }
}

impl Evaluated {
    pub(crate) fn without_judge(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Allow => Self::AlwaysAllow,
            Verdict::RequireApproval => Self::AlwaysAsk,
            Verdict::Deny => Self::Denied,
        }
    }

    pub fn permission(self) -> Ruling {
        match self {
            Self::AlwaysAllow => Ruling::Allow,
            Self::AlwaysAsk => Ruling::Ask,
            Self::Auto(ruling) => ruling,
            Self::Denied => Ruling::Deny,
        }
    }

    pub fn evaluation(self) -> Option<PermissionEvaluation> {
        Some(match self {
            Self::AlwaysAllow => PermissionEvaluation::AlwaysAllow,
            Self::AlwaysAsk => PermissionEvaluation::AlwaysAsk,
            Self::Auto(ruling) => {
                let reason_code = match ruling {
                    Ruling::Allow => None,
                    Ruling::Ask => Some(AutoReason::Indeterminate),
                    Ruling::Deny => Some(AutoReason::HighRisk),
                };
                PermissionEvaluation::Auto {
                    evaluated_permission: AutoEvaluation { r#type: ruling, reason_code },
                }
            }
            Self::Denied => return None,
        })
    }
}

impl std::fmt::Display for Ruling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What an agent is told first of any denial.
pub fn permission_denied(tool: &str) -> String {
    format!("Permission to use {tool:.256} has been denied.")
}
