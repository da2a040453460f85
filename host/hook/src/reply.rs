//! Each agent's format for a hook's answer.

use lockgate_files::quoted;
use lockgate_gate::{Decision, Source, Verdict, permission_denied};
use serde_json::{Value, json};

use crate::{Agent, event::Pending, tools};

/// Claude Code's tools that are themselves a question to the user, which `allow` would skip.
const QUESTIONS: [&str; 3] = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"];

pub enum Answer {
    Allow,
    /// The agent's own permissions decide.
    Pass,
    Ask(String),
    Deny(String),
}

impl Answer {
    /// With `defers`, an allowed call is left to the agent. `aside` is added to the reason.
    pub fn of(
        decision: &Decision,
        agent: Agent,
        pending: &Pending,
        defers: bool,
        aside: &str,
    ) -> Self {
        let (code, message, tool) =
            (&decision.reason.code, &decision.reason.message, &pending.call.tool);
        let (why, denied) =
            (format!("Lockgate: {message}{aside} [{code}]"), permission_denied(tool));
        let is_left_to_agent = defers || QUESTIONS.contains(&&**tool);
        match (decision.verdict, &decision.approval_id) {
            (Verdict::Allow, _) if agent == Agent::ClaudeCode && is_left_to_agent => Self::Pass,
            (Verdict::Allow, _) => Self::Allow,
            (Verdict::RequireApproval, None)
                if pending.prompts && !decision.remember.is_empty() =>
            {
                Self::Ask(format!(
                    "{why}. Once you have approved it, `lockgate suggest` can stop this question."
                ))
            }
            (Verdict::RequireApproval, None) if pending.prompts => Self::Ask(why),
            (Verdict::RequireApproval, _) => Self::Deny(format!(
                "{why}. Nobody approved it in time. Ask the user to watch `lockgate approvals list`, then try again."
            )),
            (Verdict::Deny, _) if decision.source == Source::Capability => Self::Deny(format!(
                "{denied} {why}. To add it, the user runs `lockgate init {agent} --admit {}` and starts a new conversation, \
                 or on a shared server adds it to the profile's tools.",
                quoted(&tools::pattern_for(tool)),
            )),
            (Verdict::Deny, _) if decision.source == Source::Judge => Self::Deny(denied),
            (Verdict::Deny, _) => Self::Deny(format!("{denied} {why}")),
        }
    }

    /// `input` replaces the call's arguments. `None` means that the hook prints nothing.
    pub fn reply(&self, agent: Agent, input: Option<Value>) -> Option<Value> {
        let (word, why) = match self {
            Self::Allow | Self::Pass => ("allow", "Lockgate allows this call"),
            Self::Ask(why) => ("ask", why.as_str()),
            Self::Deny(why) => ("deny", why.as_str()),
        };
        let (mut reply, key) = match (agent, self) {
            (Agent::Codex, Self::Allow) | (_, Self::Pass) if input.is_none() => return None,
            (_, Self::Pass) => (json!({"hookEventName": "PreToolUse"}), "updatedInput"),
            (Agent::ClaudeCode | Agent::Codex, _) => (
                json!({"hookEventName": "PreToolUse", "permissionDecision": word, "permissionDecisionReason": why}),
                "updatedInput",
            ),
            (Agent::Gemini | Agent::OpenCode, _) => {
                (json!({"decision": word, "reason": why}), "hookSpecificOutput")
            }
            (Agent::Copilot, _) => (
                json!({"permissionDecision": word, "permissionDecisionReason": why}),
                "modifiedArgs",
            ),
            (Agent::Cursor, Self::Allow) => (json!({"permission": word}), "updated_input"),
            (Agent::Cursor, _) => (
                json!({"permission": word, "user_message": why, "agent_message": why}),
                "updated_input",
            ),
        };
        if let Some(input) = input {
            let is_nested = key == "hookSpecificOutput";
            reply[key] = if is_nested {
                json!({"hookEventName": agent.event(), "tool_input": input})
            } else {
                input
            };
        }
        Some(if key == "updatedInput" { json!({"hookSpecificOutput": reply}) } else { reply })
    }
}
