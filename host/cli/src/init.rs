//! `lockgate init`: adds the hook to an agent's settings, and leaves the rest as it was written.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode},
    json,
};
use lockgate_engine::{Engine, EngineOptions, Urgency};
use lockgate_facts::{Place, Request, Site};
use lockgate_gate::GuestLimits;
use lockgate_service::DataDir;

use crate::{
    files,
    hook::{Agent, Options, quoted},
    local::Local,
    terminal, write,
};

/// A little longer than a card waits, and the agent's own timeout longer still.
const DEADLINE_SECONDS: u64 = 620;
const TIMEOUT_SECONDS: u64 = 660;
/// Turns a crash, or a binary that has gone, into a block. It also marks the hook as ours.
const ENDING: &str = " || { echo 'Lockgate did not allow this call.' >&2; exit 2; }";

#[derive(clap::Args)]
pub struct Args {
    agent: Agent,
    /// Use your own settings, for every project, in place of this directory's.
    #[arg(long)]
    user: bool,
    /// Take the hook out again.
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    options: Options,
}

/// A command line that an earlier `init` wrote.
#[derive(Parser)]
struct Earlier {
    _subcommand: String,
    _agent: String,
    #[command(flatten)]
    options: Options,
    #[arg(long)]
    deadline: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let (agent, file) = (args.agent, settings_file(args)?);
    let shown = file.display();
    let before = if file.exists() { files::read_text(&file)? } else { String::new() };
    let root = CstRootNode::parse(&before, &lenient_json())
        .map_err(|error| anyhow!("{shown}:{}: {}", error.line_display(), error.kind()))?;
    let misshapen = |what: &str| anyhow!("{shown}: {what}");
    let settings = root.object_value_or_create().ok_or_else(|| misshapen("expected an object"))?;
    let hooks = settings
        .object_value_or_create("hooks")
        .ok_or_else(|| misshapen("`hooks` is not an object"))?;
    let list = hooks
        .array_value_or_create(agent.event())
        .ok_or_else(|| misshapen("the hooks are not a list"))?;
    for (object, key) in [(&settings, "hooks"), (&hooks, agent.event())] {
        let named = |name: Option<String>| name.as_deref() == Some(key);
        let count = object
            .properties()
            .iter()
            .filter(|p| named(p.name().and_then(|n| n.decoded_value().ok())))
            .count();
        ensure!(count == 1, "{shown}: `{key}` is given twice");
    }
    let earlier = take_ours(&list);

    if args.undo {
        if earlier.is_none() {
            return terminal::line(format_args!("{shown} has no Lockgate hook."));
        }
        remove_if(list.elements().is_empty(), &hooks, agent.event());
        remove_if(hooks.properties().is_empty(), &settings, "hooks");
        let left = settings.properties().len()
            - usize::from(agent == Agent::Cursor && settings.get("version").is_some());
        if left == 0 && !root.to_string().contains('/') && !file.is_symlink() {
            fs::remove_file(&file).with_context(|| shown.to_string())?;
            // Goes only if that left it empty.
            file.parent().map(fs::remove_dir);
        } else {
            write::replace(&file, root.to_string().as_bytes())?;
        }
        return terminal::line(format_args!("Took the hook out of {shown}."));
    }

    let merged =
        earlier.as_deref().and_then(options_of).map(|earlier| args.options.on_top_of(earlier));
    let options = merged.as_ref().unwrap_or(&args.options);
    check(options)?;
    let mut words = options.words()?;
    // Codex tells a hook where the model chose to run a command, and not where the project is.
    if agent == Agent::Codex && !args.user && options.workspace.is_none() {
        words.push(format!("--workspace={}", files::absolute_text(".".as_ref())?));
    }
    list.append(entry(agent, command(agent, words)?));
    if agent == Agent::Cursor && settings.get("version").is_none() {
        settings.insert(0, "version", json!(1));
    }
    write::replace(&file, root.to_string().as_bytes())?;
    terminal::line(format_args!("Lockgate now answers {agent}'s tool calls, through {shown}."))?;
    let is_set = |object: Option<CstObject>, key, value: &str| {
        object
            .and_then(|object| object.get(key)?.value())
            .is_some_and(|found| found.to_string() == value)
    };
    if is_set(Some(settings.clone()), "disableAllHooks", "true")
        || is_set(settings.object_value("hooksConfig"), "enabled", "false")
    {
        terminal::report(
            "warning",
            format_args!("{shown} turns all hooks off, so nothing is gated until you change that"),
        );
    }
    advice(agent).iter().try_for_each(terminal::line)
}

fn settings_file(args: &Args) -> Result<PathBuf> {
    let (dir, file, variable) = match args.agent {
        Agent::ClaudeCode => (".claude", "settings.json", Some("CLAUDE_CONFIG_DIR")),
        Agent::Codex => (".codex", "hooks.json", Some("CODEX_HOME")),
        Agent::Gemini => (".gemini", "settings.json", None),
        Agent::Cursor => (".cursor", "hooks.json", None),
    };
    let dir = match variable.and_then(std::env::var_os).filter(|moved| !moved.is_empty()) {
        _ if !args.user => dir.into(),
        Some(moved) => PathBuf::from(moved),
        None => files::home_dir().context("there is no home directory")?.join(dir),
    };
    Ok(dir.join(file))
}

/// Some agents take comments. None takes what else the parser would.
fn lenient_json() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_trailing_commas: false,
        ..ParseOptions::default()
    }
}

/// Removes our hooks, and any group that they leave empty. Returns the last one's command.
fn take_ours(list: &CstArray) -> Option<String> {
    let mut found = None;
    for element in list.elements() {
        let Some(object) = element.as_object() else { continue };
        let command =
            object.get("command").and_then(|command| command.value()).as_ref().and_then(text_of);
        let inner = object.array_value("hooks");
        if let Some(command) = command.filter(|command| command.ends_with(ENDING)) {
            found = Some(command);
            element.remove();
        } else if let Some((command, inner)) =
            inner.and_then(|inner| Some((take_ours(&inner)?, inner)))
        {
            found = Some(command);
            if inner.elements().is_empty() {
                element.remove();
            }
        }
    }
    found
}

fn text_of(node: &CstNode) -> Option<String> {
    node.as_string_lit()?.decoded_value().ok()
}

fn remove_if(is_empty: bool, object: &CstObject, key: &str) {
    if let Some(property) = object.get(key).filter(|_| is_empty) {
        property.remove();
    }
}

fn options_of(command: &str) -> Option<Options> {
    let facts = Request::shell(command, Place::default(), Site::default()).facts();
    Earlier::try_parse_from(&facts.commands.first()?.words).ok().map(|earlier| earlier.options)
}

/// Reports a mistake now, and leaves the policy compiled for the first call.
fn check(options: &Options) -> Result<()> {
    options.check_tools()?;
    let cache_dir = Local::of_user()
        .ok()
        .and_then(|local| DataDir::open(&local.dir).ok())
        .map(|data| data.cache());
    let engine = Engine::new(&EngineOptions { cache_dir, instances: 2, reporter: None })?;
    Ok(engine.load(&options.bundle()?, &GuestLimits::default(), Urgency::Now).map(drop)?)
}

fn command(agent: Agent, options: Vec<String>) -> Result<String> {
    let mut words =
        vec![files::absolute_text(&std::env::current_exe()?)?, "hook".into(), agent.to_string()];
    words.extend(options);
    words.push(format!("--deadline={DEADLINE_SECONDS}"));
    Ok(words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ") + ENDING)
}

fn entry(agent: Agent, command: String) -> CstInputValue {
    let seconds = TIMEOUT_SECONDS;
    let hook = match agent {
        Agent::Cursor => return json!({"command": command, "timeout": seconds, "failClosed": true}),
        Agent::ClaudeCode => {
            json!({"type": "command", "command": command, "timeout": seconds, "onFailure": "block"})
        }
        Agent::Codex => json!({"type": "command", "command": command, "timeout": seconds}),
        Agent::Gemini => {
            let milliseconds = seconds * 1000;
            json!({"name": "lockgate", "type": "command", "command": command, "timeout": milliseconds})
        }
    };
    json!({"hooks": [hook]})
}

fn advice(agent: Agent) -> &'static [&'static str] {
    const CARDS: &str = "A call that needs approval waits for you: see `lockgate approvals list`.";
    match agent {
        Agent::ClaudeCode => {
            &["Start a new conversation. A call that needs approval comes up in its own prompt."]
        }
        Agent::Codex => {
            &["Codex runs a new hook only once you trust it: start it, and open /hooks.", CARDS]
        }
        Agent::Gemini => &["Gemini runs a project's hooks only in a folder that you trust.", CARDS],
        Agent::Cursor => &[CARDS],
    }
}
