//! Reads tests.yaml, and sends its calls through the gate.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result, anyhow};
use lockgate_gate::{Decision, Name, RunId, TrustTier, json::UniqueMap};
use lockgate_service::{CallRequest, Caller, Clock, Config, NewRun, Report};
use lockgate_yaml::{Fields, Node, Read};

use crate::{
    files,
    offline::{Offline, Reports},
    settings::Settings,
};

/// Noon on 1 January 2026, UTC, so that a test means the same on any day.
const DEFAULT_NOW_MS: u64 = 1_767_268_800_000;
const RUN_KEYS: [&str; 5] = ["tier", "autonomous", "attributes", "workspace", "home"];
const CALL_KEYS: [&str; 4] = ["tool", "arguments", "now_ms", "expect"];
const SOURCES: [&str; 8] =
    ["budget", "capability", "schema", "trust_tier", "policy", "policy_error", "autonomy", "run"];

#[derive(clap::Args)]
pub struct Args {
    /// The bundle's directory.
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The table of cases [default: tests.yaml in DIR].
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// A TOML file of settings, for its limits.
    #[arg(long, value_name = "FILE", env = "LOCKGATE_CONFIG")]
    config: Option<PathBuf>,
}

pub struct Case {
    pub name: String,
    pub calls: Vec<Call>,
    run: Run,
}

#[derive(Clone, Default)]
struct Run {
    tier: Option<TrustTier>,
    autonomous: Option<bool>,
    attributes: BTreeMap<String, String>,
    workspace: Option<String>,
    home: Option<String>,
}

pub struct Call {
    pub line: usize,
    pub tool: String,
    arguments: String,
    now_ms: Option<u64>,
    /// By field of the decision.
    pub expected: Vec<(&'static str, String)>,
}

/// A bundle that is loaded, and ready for its cases.
pub struct Trial {
    pub file: PathBuf,
    pub offline: Offline,
    caller: Caller,
    tools: String,
    reports: Reports,
    now_ms: Arc<AtomicU64>,
    next: AtomicU64,
}

impl Trial {
    pub async fn open(args: &Args) -> Result<(Self, Vec<Case>)> {
        let file = args.cases.clone().unwrap_or_else(|| args.dir.join("tests.yaml"));
        let (tools, cases) = read(&files::read_text(&file)?).map_err(|problem| {
            anyhow!("{}:{}", file.display(), problem.strip_prefix("line ").unwrap_or(&problem))
        })?;
        let beside = |name: &str| file.parent().unwrap_or(Path::new("")).join(name);
        let tools = if tools.starts_with("builtin:") { tools.into() } else { beside(&tools) };
        let tools = files::read_tools(&tools)?.get().to_owned();

        let (reports, now_ms) = (Reports::default(), Arc::new(AtomicU64::new(DEFAULT_NOW_MS)));
        let clock = Arc::clone(&now_ms);
        let adjust = |config: &mut Config| {
            config.reporter = Some(reports.reporter());
            config.clock = Clock::new(move || clock.load(Ordering::SeqCst));
        };
        let offline =
            Offline::start(&args.dir, &Settings::load(args.config.as_deref())?, adjust).await;
        // What `configure` printed may say why it failed.
        reports
            .take()
            .iter()
            .flat_map(printed)
            .for_each(|line| crate::terminal::report("configure", line));
        let (offline, caller) = (offline?, Caller::admin());
        Ok((Self { file, offline, caller, tools, reports, now_ms, next: 0.into() }, cases))
    }

    /// Moves to a tenant whose counters are all zero.
    pub async fn forget_counters(&mut self) -> Result<()> {
        let (gate, admin) = (&self.offline.gate, Caller::admin());
        let tenant: Name = format!("case-{}", self.next.fetch_add(1, Ordering::SeqCst)).parse()?;
        gate.create_tenant(&admin, &tenant).await?;
        self.caller = gate.in_tenant(admin, tenant).await?;
        Ok(gate.publish(&self.caller, self.offline.files.clone()).await.map(drop)?)
    }

    pub async fn start(&self, case: &Case) -> Result<RunId> {
        self.now_ms.store(DEFAULT_NOW_MS, Ordering::SeqCst);
        let Offline { gate, bundle, .. } = &self.offline;
        let (mut new, run) =
            (NewRun::new(&bundle.digest.to_string(), &self.tools)?, case.run.clone());
        (new.trust_tier, new.autonomous, new.evidence) = (run.tier, run.autonomous, Some(false));
        (new.workspace, new.home, new.attributes) =
            (run.workspace, run.home, Some(UniqueMap(run.attributes)));
        let created = gate.create_run(&self.caller, new).await;
        Ok(created.with_context(|| format!("{}: case `{}`", self.file.display(), case.name))?.id)
    }

    pub async fn decide(&self, run: &RunId, call: &Call) -> Result<(Decision, Vec<Report>)> {
        call.now_ms.inspect(|now_ms| self.now_ms.store(*now_ms, Ordering::SeqCst));
        let id = self.next.fetch_add(1, Ordering::SeqCst).to_string();
        let decision = self
            .offline
            .gate
            .decide(&self.caller, run, CallRequest::new(&id, &call.tool, &call.arguments)?)
            .await;
        Ok((
            decision.with_context(|| format!("{}:{}", self.file.display(), call.line))?,
            self.reports.take(),
        ))
    }
}

/// What a guest printed, and then its stack.
pub fn printed(report: &Report) -> impl Iterator<Item = String> {
    let output = report.output.lines().map(|line| format!("| {}", line.replace('\t', "    ")));
    output.chain(report.stack.iter().map(|frame| format!("at {frame}")))
}

fn read(text: &str) -> Read<(String, Vec<Case>)> {
    let root = lockgate_yaml::parse(text.as_bytes())?;
    let fields = root.fields(&[&["tools", "cases"], &RUN_KEYS[..]].concat())?;
    let shared = Run::default().changed_by(&fields)?;
    let cases = fields.require("cases")?.each(|node| Case::read(node, &shared))?;
    Ok((fields.get("tools", Node::text)?.unwrap_or("tools.json").into(), cases))
}

impl Case {
    fn read(node: &Node, shared: &Run) -> Read<Self> {
        let fields = node.fields(&[&["name", "calls"], &RUN_KEYS[..], &CALL_KEYS].concat())?;
        let calls = match (fields.node("calls"), CALL_KEYS.iter().find_map(|key| fields.node(key)))
        {
            (Some(_), Some(stray)) => {
                return Err(stray.error("with `calls`, this belongs in one of them"));
            }
            (Some(calls), None) => {
                calls.each(|node| Call::read(node, &node.fields(&CALL_KEYS)?))?
            }
            (None, _) => vec![Call::read(node, &fields)?],
        };
        let name = fields
            .get("name", Node::text)?
            .map_or_else(|| format!("line {}", node.line()), Into::into);
        Ok(Self { name, calls, run: shared.clone().changed_by(&fields)? })
    }
}

impl Run {
    fn changed_by(mut self, fields: &Fields<'_>) -> Read<Self> {
        for (key, node) in fields.iter() {
            match key {
                "tier" => {
                    let is_read_only =
                        node.one_of("tier", &["standard", "read_only"])? == "read_only";
                    self.tier = is_read_only.then_some(TrustTier::ReadOnly);
                }
                "autonomous" => self.autonomous = Some(node.boolean()?),
                "workspace" => self.workspace = Some(node.text()?.into()),
                "home" => self.home = Some(node.text()?.into()),
                "attributes" => {
                    for (name, value) in node.entries()? {
                        self.attributes.insert(name.text()?.into(), value.text()?.into());
                    }
                }
                _ => {}
            }
        }
        Ok(self)
    }
}

impl Call {
    fn read(node: &Node, fields: &Fields<'_>) -> Read<Self> {
        let time = |node: &Node| {
            let ms = node.scalar()?.as_u64().filter(|ms| *ms < 1 << 44);
            ms.ok_or_else(|| node.error("expected milliseconds since the Unix epoch"))
        };
        Ok(Self {
            line: node.line(),
            tool: fields.require("tool")?.text()?.into(),
            arguments: fields.get("arguments", Node::json)?.unwrap_or_default().to_string(),
            now_ms: fields.get("now_ms", time)?,
            expected: read_expected(fields.require("expect")?)?,
        })
    }
}

fn read_expected(node: &Node) -> Read<Vec<(&'static str, String)>> {
    let verdict = |node: &Node| {
        let word = node.one_of("verdict", &["allow", "deny", "require_approval", "ask"])?;
        Ok::<_, String>((
            "verdict",
            if word == "ask" { "require_approval" } else { word }.to_owned(),
        ))
    };
    if !node.is_map() {
        return Ok(vec![verdict(node)?]);
    }
    let fields = node.fields(&["verdict", "source", "code", "message"])?;
    let mut expected = vec![verdict(fields.require("verdict")?)?];
    expected.extend(
        fields.get("source", |node| Ok(("source", node.one_of("source", &SOURCES)?.into())))?,
    );
    for key in ["code", "message"] {
        expected.extend(fields.get(key, |node| Ok((key, node.text()?.into())))?);
    }
    Ok(expected)
}
