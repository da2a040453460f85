//! Sends the calls of tests.yaml through the gate.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result};
use lockgate_engine::{TESTS_FILE, Tests};
use lockgate_gate::{Decision, Name, RunId, json::UniqueMap};
use lockgate_service::{
    CallRequest, Caller, Clock, Config, NewRun, Report,
    cases::{self, Call, Case, DEFAULT_NOW_MS},
};

use crate::{
    files,
    offline::{Offline, Reports},
    settings::Settings,
};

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
        let file = args.cases.clone().unwrap_or_else(|| args.dir.join(TESTS_FILE));
        let text = files::read_text(&file)?;
        let read = cases::read(&text).and_then(|cases| Ok((Tests::tools_named_in(&text)?, cases)));
        let (tools, cases) = read.map_err(|problem| files::located(&file, &problem))?;
        let beside = |name: &str| file.parent().unwrap_or(Path::new("")).join(name);
        let tools = if tools.starts_with(lockgate_engine::builtin::PREFIX) {
            tools.into()
        } else {
            beside(&tools)
        };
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
        new.confined = run.confined;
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
