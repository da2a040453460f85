//! Maps each agent's tools onto `builtin:coding`, whose names are Claude Code's.

use std::path::{Path, PathBuf};

use lockgate_files::quoted;
use serde_json::{Value, json};

use crate::Agent;

pub struct ToolCall {
    pub tool: String,
    pub arguments: Value,
    /// Where a command starts, if not where the agent is.
    pub directory: Option<String>,
}

/// An agent's tools, our tool, and each argument that we call by another name.
type Mapping = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const CODEX: &[Mapping] = &[
    ("shell local_shell shell_command exec_command", "Bash", &[("cmd", "command")]),
    ("write_stdin", "ShellInput", &[]),
    ("apply_patch", "Patch", &[("command", "patch"), ("input", "patch")]),
    ("view_image", "Read", &[("path", "file_path")]),
    ("web_search", "WebSearch", &[]),
    ("update_plan", "TodoWrite", &[]),
    ("request_user_input request_user_input_async", "AskUserQuestion", &[]),
    ("tool_search", "ToolSearch", &[]),
    (
        "spawn_agent send_input resume_agent wait_agent close_agent list_agents list_agent_models \
         followup_task interrupt_agent send_message",
        "Agent",
        &[],
    ),
    ("get_goal create_goal update_goal send_message_to_user_async sleep curr_time", "Notes", &[]),
    // Its script has no way out but the other tools, and each of those calls comes to the hook.
    ("exec wait", "Notes", &[]),
    ("list_mcp_resources list_mcp_resource_templates", "ListMcpResourcesTool", &[]),
    ("read_mcp_resource", "ReadMcpResourceTool", &[]),
];

const GEMINI: &[Mapping] = &[
    ("run_shell_command", "Bash", &[]),
    ("read_file", "Read", &[("absolute_path", "file_path")]),
    ("read_many_files", "ReadMany", &[("include", "patterns")]),
    ("write_file", "Write", &[]),
    ("replace", "Edit", &[]),
    ("glob", "Glob", &[("dir_path", "path")]),
    (
        "grep_search search_file_content",
        "Grep",
        &[("dir_path", "path"), ("include_pattern", "glob"), ("include", "glob")],
    ),
    ("list_directory", "LS", &[("dir_path", "path")]),
    ("web_fetch", "WebFetch", &[]),
    ("google_web_search", "WebSearch", &[]),
    ("write_todos", "TodoWrite", &[]),
    ("ask_user", "AskUserQuestion", &[]),
    ("activate_skill", "Skill", &[]),
    ("enter_plan_mode", "EnterPlanMode", &[]),
    ("exit_plan_mode", "ExitPlanMode", &[]),
    ("invoke_agent complete_task", "Agent", &[]),
    ("list_background_processes read_background_output", "BashOutput", &[]),
    (
        "update_topic get_internal_docs tracker_create_task tracker_update_task tracker_get_task \
         tracker_list_tasks tracker_add_dependency tracker_visualize",
        "Notes",
        &[],
    ),
    ("list_mcp_resources", "ListMcpResourcesTool", &[]),
    ("read_mcp_resource", "ReadMcpResourceTool", &[]),
];

const PATH: &[(&str, &str)] = &[("path", "file_path")];
const COPILOT: &[Mapping] = &[
    ("bash", "Bash", &[]),
    ("write_bash", "ShellInput", &[]),
    ("read_bash list_bash", "BashOutput", &[]),
    ("stop_bash", "KillShell", &[]),
    ("view", "Read", PATH),
    ("create", "Write", PATH),
    ("edit", "Edit", PATH),
    ("apply_patch", "Patch", &[("input", "patch")]),
    ("glob", "Glob", &[("paths", "path")]),
    ("grep rg", "Grep", &[("paths", "path")]),
    ("web_fetch", "WebFetch", &[]),
    ("web_search", "WebSearch", &[]),
    ("task read_agent list_agents write_agent", "Agent", &[]),
    ("skill", "Skill", &[]),
    ("ask_user", "AskUserQuestion", &[]),
    ("exit_plan_mode", "ExitPlanMode", &[]),
    (
        "sql session_store_sql fetch_copilot_cli_documentation report_intent update_todo task_complete",
        "Notes",
        &[],
    ),
];

const FILE_PATH: &[(&str, &str)] = &[("filePath", "file_path")];
const OPENCODE: &[Mapping] = &[
    ("bash", "Bash", &[]),
    ("read", "Read", FILE_PATH),
    ("write", "Write", FILE_PATH),
    ("edit", "Edit", FILE_PATH),
    ("apply_patch", "Patch", &[("patchText", "patch")]),
    ("glob", "Glob", &[]),
    ("grep", "Grep", &[("include", "glob")]),
    ("list", "LS", &[]),
    ("lsp", "LSP", &[]),
    ("webfetch", "WebFetch", &[]),
    ("websearch", "WebSearch", &[]),
    ("task", "Agent", &[]),
    ("skill", "Skill", &[]),
    ("question", "AskUserQuestion", &[]),
    ("todowrite todoread", "TodoWrite", &[]),
    ("plan_enter plan_exit invalid", "Notes", &[]),
];

const CURSOR_PATH: &[(&str, &str)] = &[("path", "file_path"), ("target_file", "file_path")];
const CURSOR: &[Mapping] = &[
    ("Shell", "Bash", &[]),
    ("Read", "Read", CURSOR_PATH),
    ("Write", "Write", CURSOR_PATH),
    ("Delete", "Delete", CURSOR_PATH),
    ("Grep", "Grep", &[("file_path", "path")]),
    ("List", "LS", &[]),
    ("Fetch", "WebFetch", &[]),
    ("WriteShellStdin", "ShellInput", &[]),
    ("Task", "Agent", &[]),
];

/// A tool that has no counterpart keeps its name.
pub fn map(agent: Agent, name: &str, mut arguments: Value, mcp: &Value) -> ToolCall {
    let mcp_name = match (mcp["server_name"].as_str(), mcp["tool_name"].as_str()) {
        (Some(server), Some(tool)) => Some(format!("mcp__{server}__{tool}")),
        _ => name.strip_prefix("MCP:").map(|tool| format!("mcp__{tool}")),
    };
    let mappings = match agent {
        _ if mcp_name.is_some() => &[],
        Agent::ClaudeCode => &[],
        Agent::Codex => CODEX,
        Agent::Gemini => GEMINI,
        Agent::Copilot => COPILOT,
        Agent::OpenCode => OPENCODE,
        Agent::Cursor => CURSOR,
    };
    // Codex joins a tool's namespace to its name.
    let bare = ["collaboration", "clock"].iter().find_map(|namespace| name.strip_prefix(namespace));
    let bare = bare.filter(|_| agent == Agent::Codex).unwrap_or(name);
    let mut tool = mcp_name.unwrap_or_else(|| name.into());
    if let Some((_, ours, renames)) =
        mappings.iter().find(|(theirs, ..)| theirs.split(' ').any(|n| n == bare))
    {
        tool = (*ours).into();
        rename(&mut arguments, renames);
    }
    let mut directory = None;
    match tool.as_str() {
        "Bash" if agent != Agent::ClaudeCode => {
            let key = match agent {
                Agent::Gemini => "dir_path",
                Agent::Cursor => "working_directory",
                _ => "workdir",
            };
            directory = arguments[key].as_str().map(Into::into);
            if let Ok(words) = serde_json::from_value::<Vec<String>>(arguments["command"].clone()) {
                let words: Vec<String> = words.iter().map(|word| quoted(word)).collect();
                arguments["command"] = words.join(" ").into();
            }
        }
        "Patch" => {
            let (writes, deletes) = patched_files(arguments["patch"].as_str().unwrap_or_default());
            (arguments["writes"], arguments["deletes"]) = (writes, deletes);
        }
        "WebFetch" if agent == Agent::Gemini => {
            let texts = ["prompt", "url"].iter().filter_map(|key| arguments[key].as_str());
            let urls = texts.flat_map(str::split_whitespace).filter(|word| word.contains("://"));
            arguments["url"] = urls.collect();
        }
        "Glob" | "Grep" if agent == Agent::Copilot => {
            if let Ok(paths) = serde_json::from_value::<Vec<PathBuf>>(arguments["path"].clone()) {
                arguments["path"] = common_directory(&paths).to_string_lossy().into();
            }
        }
        // OpenCode reads each file that a subagent's prompt names after `@`.
        "Agent" if agent == Agent::OpenCode => {
            let words = arguments["prompt"].as_str().unwrap_or_default().split('@').skip(1);
            let named = words.filter_map(|rest| rest.split([' ', '\t', '\n', '`', ',']).next());
            let named: Vec<Value> = named
                .map(|name| name.trim_end_matches('.'))
                .filter(|name| !name.is_empty())
                .map(Into::into)
                .collect();
            if !named.is_empty() {
                (tool, arguments["patterns"]) = ("ReadMany".into(), named.into());
            }
        }
        _ => {}
    }
    ToolCall { tool, arguments, directory }
}

/// Any other tool of OpenCode's comes from an MCP server or a plugin.
pub fn is_built_into_opencode(name: &str) -> bool {
    OPENCODE.iter().any(|(theirs, ..)| theirs.split(' ').any(|known| known == name))
}

/// A directory that holds them all, or the one path itself.
fn common_directory(paths: &[PathBuf]) -> &Path {
    let Some(first) = paths.first() else { return ".".as_ref() };
    let is_plain = |path: &PathBuf| {
        path.is_absolute() == first.is_absolute() && !path.iter().any(|part| part == "..")
    };
    if paths.len() > 1 && !paths.iter().all(is_plain) {
        return "/".as_ref();
    }
    let common = first.ancestors().find(|dir| paths.iter().all(|path| path.starts_with(dir)));
    common.filter(|dir| *dir != Path::new("")).unwrap_or(".".as_ref())
}

/// What to give `--admit` so that a tool is in the set: for an MCP tool, all of its server's.
pub fn pattern_for(tool: &str) -> String {
    match tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        Some((server, _)) => format!("mcp__{server:.100}__*"),
        None => format!("{tool:.100}"),
    }
}

/// If both names are given, the gate cannot know which the tool reads, so the schema gets a list.
fn rename(arguments: &mut Value, renames: &[(&str, &str)]) {
    let Some(fields) = arguments.as_object_mut() else { return };
    for (theirs, ours) in renames {
        if let Some(value) = fields.remove(*theirs) {
            let value = match fields.remove(*ours) {
                Some(other) if other != value => json!([{"or": other}, value]),
                _ => value,
            };
            fields.insert((*ours).into(), value);
        }
    }
}

/// The files that a Codex patch writes, and those that it deletes.
fn patched_files(patch: &str) -> (Value, Value) {
    let after = |headers: &[&str]| {
        let named = |line: &str| {
            let name = headers.iter().find_map(|header| line.trim().strip_prefix(header))?;
            Some(name.trim().to_owned())
        };
        patch.lines().filter_map(named).collect()
    };
    (after(&["*** Add File:", "*** Update File:", "*** Move to:"]), after(&["*** Delete File:"]))
}
