//! Each agent's format for a hook's input and its answer.

use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use lockgate_gate::json;
use serde_json::{Value, json};

use super::tools::{self, ToolCall};

/// Claude Code's tools that are themselves a question to the user, which `allow` would skip.
const QUESTIONS: [&str; 3] = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
}

/// A call that an agent is about to make.
pub struct Event {
    pub agent: Agent,
    pub conversation: String,
    pub call_id: String,
    pub call: ToolCall,
    pub directory: PathBuf,
    /// The project's root, if the agent says.
    pub project: Option<PathBuf>,
    /// Whether the agent will stop for its user if told to ask.
    pub prompts: bool,
    is_planning: bool,
}

pub enum Answer {
    Allow,
    Ask(String),
    Deny(String),
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

impl Agent {
    /// The event that `init` wires.
    pub fn event(self) -> &'static str {
        match self {
            Self::ClaudeCode | Self::Codex => "PreToolUse",
            Self::Gemini => "BeforeTool",
            Self::Cursor => "preToolUse",
        }
    }
}

impl Event {
    pub fn read(named: Agent, input: Value) -> Result<Self> {
        // Cursor runs Claude Code's hooks too, and does not stop for an ask there.
        let agent = if input.get("cursor_version").is_some() { Agent::Cursor } else { named };
        let text = |field: &str| input[field].as_str().filter(|text| !text.is_empty());
        let required =
            |field: &str| text(field).with_context(|| format!("the hook's input has no `{field}`"));
        let kind = text("hook_event_name").unwrap_or(agent.event());
        let (tool, arguments) = match (agent, kind) {
            (Agent::Cursor, "beforeShellExecution") => {
                ("Shell".into(), json!({"command": input["command"]}))
            }
            (Agent::Cursor, "beforeReadFile") => {
                ("Read".into(), json!({"file_path": input["file_path"]}))
            }
            (Agent::Cursor, "beforeMCPExecution") => {
                (format!("MCP:{}", required("tool_name")?), input["tool_input"].clone())
            }
            _ if kind.eq_ignore_ascii_case(agent.event()) => {
                (required("tool_name")?.into(), input["tool_input"].clone())
            }
            _ => bail!("this hook answers `{}`, and not `{kind:.40}`", agent.event()),
        };
        let arguments = match arguments {
            Value::String(text) => json::parse(&text, usize::MAX).context("`tool_input`")?,
            Value::Null => json!({}),
            arguments => arguments,
        };
        ensure!(arguments.is_object(), "`tool_input` is not an object");

        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let project = match agent {
            Agent::ClaudeCode => variable("CLAUDE_PROJECT_DIR"),
            Agent::Gemini => variable("GEMINI_PROJECT_DIR"),
            Agent::Cursor => input["workspace_roots"][0].as_str().map(Into::into),
            Agent::Codex => text("transcript_path").and_then(codex_project),
        };
        let project = project.filter(|project| project.is_absolute());
        let directory = text("cwd").map(PathBuf::from).or(project.clone());
        let is_in_id = |c: &char| c.is_ascii_alphanumeric() || "_.-".contains(*c);
        Ok(Self {
            agent,
            conversation: text("conversation_id")
                .map_or_else(|| required("session_id"), Ok)?
                .into(),
            call_id: text("tool_use_id")
                .unwrap_or("call")
                .chars()
                .filter(is_in_id)
                .take(100)
                .collect(),
            call: tools::map(agent, &tool, arguments, &input["mcp_context"]),
            directory: directory
                .filter(|dir| dir.is_absolute())
                .context("the hook's input has no absolute `cwd`")?,
            project,
            prompts: match agent {
                // Its user has said that they are not there to be asked.
                Agent::ClaudeCode => text("permission_mode") != Some("bypassPermissions"),
                Agent::Cursor => matches!(kind, "beforeShellExecution" | "beforeMCPExecution"),
                // Codex runs the call. Gemini does stop, but for ever if it has no terminal.
                Agent::Codex | Agent::Gemini => false,
            },
            is_planning: text("permission_mode") == Some("plan"),
        })
    }

    /// `None` leaves the call to the agent's own permissions.
    pub fn reply(&self, answer: &Answer) -> Option<Value> {
        let (word, why) = match answer {
            Answer::Allow => ("allow", "Lockgate allows this call"),
            Answer::Ask(why) => ("ask", why.as_str()),
            Answer::Deny(why) => ("deny", why.as_str()),
        };
        let is_users_turn = self.is_planning || QUESTIONS.contains(&self.call.tool.as_str());
        Some(match (self.agent, answer) {
            (Agent::Codex, Answer::Allow) => return None,
            (Agent::ClaudeCode, Answer::Allow) if is_users_turn => return None,
            (Agent::ClaudeCode | Agent::Codex, _) => json!({"hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": word,
                "permissionDecisionReason": why,
            }}),
            (Agent::Gemini, _) => json!({"decision": word, "reason": why}),
            (Agent::Cursor, Answer::Allow) => json!({"permission": word}),
            (Agent::Cursor, _) => {
                json!({"permission": word, "user_message": why, "agent_message": why})
            }
        })
    }
}

/// Codex's `cwd` is wherever the model chose to run a command. Where the user started it is on
/// the first line of its transcript.
fn codex_project(transcript: &str) -> Option<PathBuf> {
    let line = BufReader::new(File::open(transcript).ok()?.take(1 << 20)).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&line).ok()?["payload"]["cwd"].as_str().map(Into::into)
}
