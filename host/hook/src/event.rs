//! What each agent tells its hook.

use std::{
    env,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use lockgate_gate::json;
use serde_json::{Value, json};

use crate::{
    Agent, Error, Result,
    tools::{self, ToolCall},
    transcript,
};

/// The conversation that an event belongs to.
pub struct Session {
    pub agent: Agent,
    pub conversation: String,
    /// Where the agent is now.
    pub directory: PathBuf,
    /// Where its user started it, if it says.
    pub project: Option<PathBuf>,
    pub transcript: Option<PathBuf>,
    settings: OnceLock<Vec<(PathBuf, Value)>>,
}

pub enum Event<'a> {
    Before(Box<Pending>),
    /// A tool has run.
    Returned(Returned<'a>),
    /// One of Claude Code's tools has run, and its response is an error.
    Failed(Returned<'a>),
    /// These calls of Claude Code's have all ended, whether or not they ran.
    BatchEnded(Vec<Returned<'a>>),
    PromptSubmitted,
    SessionEnded,
    DirectoryAdded(PathBuf),
}

/// A call that an agent is about to make.
pub struct Pending {
    /// What the agent's later events know the call by.
    pub key: String,
    pub id: String,
    /// The agent's own name for the tool.
    pub name: String,
    pub call: ToolCall,
    /// The arguments in the agent's own words.
    pub input: Value,
    /// Whether the agent will stop for its user if told to ask.
    pub prompts: bool,
    /// Whether the answer can change the arguments.
    pub can_rewrite: bool,
    pub is_planning: bool,
    /// OpenCode's plugin says that it will bring the result to the hook.
    pub has_result_plugin: bool,
}

/// What came of a call, in the agent's own words.
pub struct Returned<'a> {
    /// As in [`Pending`].
    pub key: String,
    pub tool: &'a str,
    pub input: &'a Value,
    pub response: &'a Value,
}

fn text<'a>(input: &'a Value, field: &str) -> Option<&'a str> {
    input[field].as_str().filter(|text| !text.is_empty())
}

fn required<'a>(input: &'a Value, field: &str) -> Result<&'a str> {
    text(input, field).ok_or_else(|| Error::Input(format!("the hook's input has no `{field}`")))
}

fn call_id(input: &Value) -> String {
    let is_in_id = |c: &char| c.is_ascii_alphanumeric() || "_.-".contains(*c);
    text(input, "tool_use_id").unwrap_or("call").chars().filter(is_in_id).take(100).collect()
}

/// Gemini's calls have no ids.
fn call_key(agent: Agent, input: &Value) -> String {
    match agent {
        Agent::Gemini => text(input, "tool_name").unwrap_or_default().into(),
        _ => call_id(input),
    }
}

impl<'a> Returned<'a> {
    fn read(agent: Agent, input: &'a Value, response_field: &str) -> Self {
        Self {
            key: call_key(agent, input),
            tool: text(input, "tool_name").unwrap_or_default(),
            input: &input["tool_input"],
            response: &input[response_field],
        }
    }
}

impl Session {
    pub fn read(named: Agent, input: &Value) -> Result<Self> {
        // Cursor runs Claude Code's hooks too, and does not stop for an ask there.
        let agent = if input.get("cursor_version").is_some() { Agent::Cursor } else { named };
        let transcript = text(input, "transcript_path").map(PathBuf::from);
        let variable = |name| env::var_os(name).map(PathBuf::from);
        let project = match agent {
            Agent::ClaudeCode => variable("CLAUDE_PROJECT_DIR"),
            Agent::Gemini => variable("GEMINI_PROJECT_DIR"),
            Agent::Cursor => input["workspace_roots"][0].as_str().map(Into::into),
            Agent::Codex => transcript.as_deref().and_then(transcript::starting_directory),
            Agent::Copilot | Agent::OpenCode => None,
        };
        let project = project.filter(|project| project.is_absolute());
        let directory = text(input, "cwd").map(PathBuf::from).or(project.clone());
        let conversation = ["conversation_id", "sessionId"].iter().find_map(|key| text(input, key));
        Ok(Self {
            agent,
            conversation: conversation.map_or_else(|| required(input, "session_id"), Ok)?.into(),
            directory: directory
                .filter(|dir| dir.is_absolute())
                .ok_or_else(|| Error::Input("the hook's input has no absolute `cwd`".into()))?,
            project,
            transcript,
            settings: OnceLock::new(),
        })
    }

    pub fn start(&self) -> &Path {
        self.project.as_ref().unwrap_or(&self.directory)
    }

    /// The agent's settings files, which are read once for each event.
    pub fn settings(&self) -> &[(PathBuf, Value)] {
        self.settings.get_or_init(|| self.agent.settings(self.start()))
    }
}

impl<'a> Event<'a> {
    pub fn read(agent: Agent, input: &'a Value) -> Result<Self> {
        let kind = text(input, "hook_event_name").unwrap_or(agent.event());
        let (tool, arguments) = match (agent, kind) {
            (Agent::ClaudeCode | Agent::OpenCode, "PostToolUse") | (Agent::Gemini, "AfterTool") => {
                return Ok(Self::Returned(Returned::read(agent, input, "tool_response")));
            }
            (Agent::ClaudeCode, "PostToolUseFailure") => {
                return Ok(Self::Failed(Returned::read(agent, input, "error")));
            }
            (Agent::ClaudeCode, "PostToolBatch") => {
                let calls = input["tool_calls"].as_array().into_iter().flatten();
                let calls = calls.map(|call| Returned::read(agent, call, "tool_response"));
                return Ok(Self::BatchEnded(calls.collect()));
            }
            (Agent::ClaudeCode, "UserPromptSubmit") => return Ok(Self::PromptSubmitted),
            (Agent::ClaudeCode, "SessionEnd") => return Ok(Self::SessionEnded),
            (Agent::ClaudeCode, "DirectoryAdded") => {
                return Ok(Self::DirectoryAdded(required(input, "directory")?.into()));
            }
            (Agent::Cursor, "beforeShellExecution") => {
                ("Shell".into(), json!({"command": input["command"]}))
            }
            (Agent::Cursor, "beforeReadFile") => {
                ("Read".into(), json!({"file_path": input["file_path"]}))
            }
            (Agent::Cursor, "beforeMCPExecution") => {
                (format!("MCP:{}", required(input, "tool_name")?), input["tool_input"].clone())
            }
            (Agent::Copilot, _) if input.get("toolName").is_some() => {
                (required(input, "toolName")?.into(), input["toolArgs"].clone())
            }
            _ if kind.eq_ignore_ascii_case(agent.event()) => {
                (required(input, "tool_name")?.into(), input["tool_input"].clone())
            }
            _ => {
                return Err(Error::Input(format!(
                    "this hook answers `{}`, and not `{kind:.40}`",
                    agent.event()
                )));
            }
        };
        let arguments = match arguments {
            Value::String(patch) if tool == "apply_patch" && !patch.starts_with('{') => {
                json!({"input": patch})
            }
            Value::String(text) => json::parse(&text, usize::MAX)
                .map_err(|cause| Error::Input(format!("`tool_input`: {cause}")))?,
            Value::Null => json!({}),
            arguments => arguments,
        };
        if !arguments.is_object() {
            return Err(Error::Input("`tool_input` is not an object".into()));
        }
        let mode = text(input, "permission_mode");
        Ok(Self::Before(Box::new(Pending {
            key: call_key(agent, input),
            id: call_id(input),
            call: tools::map(agent, &tool, arguments.clone(), &input["mcp_context"]),
            name: tool,
            input: arguments,
            prompts: match agent {
                // Its user has said that they are not there to be asked.
                Agent::ClaudeCode => mode != Some("bypassPermissions"),
                Agent::Cursor => kind == "beforeShellExecution",
                // Codex runs the call. Gemini does stop, but for ever if it has no terminal. Copilot
                // drops the changed arguments, and OpenCode's plugins cannot ask.
                Agent::Codex | Agent::Gemini | Agent::Copilot | Agent::OpenCode => false,
            },
            can_rewrite: kind.eq_ignore_ascii_case(agent.event()),
            is_planning: mode == Some("plan"),
            has_result_plugin: input["reports_results"] == true,
        })))
    }
}
