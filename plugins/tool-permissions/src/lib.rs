//! `builtin:tool-permissions`: applies each tool's `permission_policy`. `docs/judge.md` describes it.

use lockgate_policy::{Approval, Call, Context, Fallback, Policy, Result, Reviewer, Verdict};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolPermissions {
    /// What an ask becomes in an autonomous run.
    #[serde(default)]
    fallback: FallbackName,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FallbackName {
    #[default]
    Deny,
    Allow,
}

#[derive(Deserialize)]
struct Declaration {
    kind: Option<String>,
    permission_policy: Option<PermissionPolicy>,
}

#[derive(Deserialize)]
struct PermissionPolicy {
    r#type: String,
}

impl Policy for ToolPermissions {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let Declaration { kind, permission_policy } = context.tool_declaration()?;
        let by_default = match kind.as_deref() {
            None | Some("builtin" | "custom" | "provider") => "always_allow",
            _ => "always_ask",
        };
        let tool = call.tool();
        let ask = match permission_policy.as_ref().map_or(by_default, |policy| &policy.r#type) {
            "always_allow" => return Ok(Verdict::Allow),
            "auto" => Approval::new(
                "indeterminate",
                format!("the judge did not clear this call of {tool}"),
            )
            .reviewer(Reviewer::Auto),
            _ => Approval::new("always_ask", format!("each call of {tool} needs approval")),
        };
        let fallback = match self.fallback {
            FallbackName::Deny => Fallback::Deny,
            FallbackName::Allow => Fallback::Allow,
        };
        Ok(ask.fallback(fallback).into())
    }
}

lockgate_policy::export!(ToolPermissions);
