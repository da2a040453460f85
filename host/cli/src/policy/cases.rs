//! Sends the calls of tests.yaml through the gate.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result};
use lockgate_api::{CallRequest, NewMember, NewRun, NewToken, Role, Vote};
use lockgate_authoring::testing::cases::{self, Call, Case, DEFAULT_NOW_MS};
use lockgate_engine::{Report, TESTS_FILE, Tests};
use lockgate_gate::{Decision, Name, Reviewer, RunId, json::UniqueMap};
use lockgate_runtime::{Clock, identity::Caller};
use lockgate_server::Config;

use crate::{
    files,
    offline::{Offline, Reports},
    settings::Settings,
    warnings,
};

#[derive(clap::Args)]
pub struct Args {
    /// The bundle's directory.
    #[arg(default_value = ".")]
    pub dir: PathBuf,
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
    /// Each is printed once, however many cases' runs have it.
    warnings: BTreeSet<String>,
}

impl Args {
    pub fn settings(&self) -> Result<Settings> {
        Settings::load(self.config.as_deref())
    }
}

/// The cases, and the array of their tools.
fn read(file: &Path) -> Result<(Vec<Case>, String)> {
    let text = lockgate_files::read_text(file)?;
    let read = cases::read(&text).and_then(|cases| Ok((Tests::tools_named_in(&text)?, cases)));
    let (tools, cases) = read.map_err(|problem| lockgate_files::located(file, &problem))?;
    let tools = if tools.starts_with(lockgate_engine::builtin::PREFIX) {
        tools.into()
    } else {
        file.with_file_name(tools)
    };
    Ok((cases, files::read_tools(&tools)?.get().to_owned()))
}

impl Trial {
    /// A bundle that `has_other_tests` needs no tests.yaml.
    pub async fn open(args: &Args, has_other_tests: bool) -> Result<(Self, Vec<Case>)> {
        let file = args.cases.clone().unwrap_or_else(|| args.dir.join(TESTS_FILE));
        let is_absent = has_other_tests && args.cases.is_none() && file.symlink_metadata().is_err();
        let (cases, tools) = if is_absent { Default::default() } else { read(&file)? };

        let (reports, now_ms) = (Reports::default(), Arc::new(AtomicU64::new(DEFAULT_NOW_MS)));
        let clock = Arc::clone(&now_ms);
        let adjust = |config: &mut Config| {
            config.runtime.reporter = Some(reports.reporter());
            config.runtime.clock = Clock::new(move || clock.load(Ordering::SeqCst));
        };
        let offline = Offline::start(&args.dir, &args.settings()?, adjust).await;
        // What `configure` printed may say why it failed.
        reports
            .take()
            .iter()
            .flat_map(printed)
            .for_each(|line| crate::terminal::report("configure", line));
        let (offline, caller) = (offline?, Caller::admin());
        let (next, warnings) = (0.into(), BTreeSet::new());
        Ok((Self { file, offline, caller, tools, reports, now_ms, next, warnings }, cases))
    }

    /// The JSON array.
    pub fn tools(&self) -> &str {
        if self.tools.is_empty() { "[]" } else { &self.tools }
    }

    /// The tool that `name` is probably a slip for.
    pub fn likely_tool(&self, name: &str) -> Option<String> {
        let tools: Vec<serde_json::Value> = serde_json::from_str(&self.tools).ok()?;
        let names = tools.iter().filter_map(|tool| tool["name"].as_str());
        lockgate_yaml::nearest(name, names).map(Into::into)
    }

    /// Has as many new members approve as its card needs. Returns where the call then stands.
    pub async fn approve(&self, mut decision: Decision) -> Result<Decision> {
        let gate = &self.offline.gate;
        let Some(id) = decision.approval_id.clone() else { return Ok(decision) };
        let group = |reviewer| match reviewer {
            Reviewer::Human { group, .. } => group,
            Reviewer::Auto => None,
        };
        let asks = gate.runtime.approvals.approval(&self.caller, &id).await?.asks;
        let groups: BTreeSet<_> = asks.into_iter().filter_map(|ask| group(ask.reviewer)).collect();
        let mut missing = 1;
        while missing > 0 {
            let name: Name =
                format!("approver-{}", self.next.fetch_add(1, Ordering::SeqCst)).parse()?;
            let mut member = NewMember::default();
            (member.roles, member.groups) = ([Role::Approver].into(), groups.clone());
            gate.runtime.members.put_member(&self.caller, &name, member).await?;
            let new: NewToken = serde_json::from_value(serde_json::json!({"member": name}))?;
            let token = gate.runtime.members.create_token(&self.caller, new).await?.token;
            let approver = gate.runtime.authenticator.authenticate(&token).await?;
            let decided = gate
                .runtime
                .approvals
                .decide_approval(&approver, &id, Vote::Approve.into())
                .await?;
            (missing, decision) = (decided.approvals_missing, decided.call);
        }
        // The approval's own pass through the gate is no call of a case.
        self.reports.take();
        Ok(decision)
    }

    /// Moves to a tenant whose counters are all zero.
    pub async fn forget_counters(&mut self) -> Result<()> {
        let (gate, admin) = (&self.offline.gate, Caller::admin());
        let tenant: Name = format!("case-{}", self.next.fetch_add(1, Ordering::SeqCst)).parse()?;
        gate.runtime.tenants.create_tenant(&admin, &tenant).await?;
        self.caller = gate.runtime.authenticator.in_tenant(admin, tenant).await?;
        Ok(gate
            .runtime
            .bundles
            .publish(&self.caller, self.offline.files.clone())
            .await
            .map(drop)?)
    }

    pub async fn start(&mut self, case: &Case) -> Result<RunId> {
        self.now_ms.store(DEFAULT_NOW_MS, Ordering::SeqCst);
        let Offline { gate, bundle, .. } = &self.offline;
        let (mut new, run) =
            (NewRun::new(&bundle.digest.to_string(), &self.tools)?, case.run.clone());
        (new.trust_tier, new.autonomous, new.evidence) = (run.tier, run.autonomous, Some(false));
        new.confined = run.confined;
        (new.workspace, new.home, new.attributes) =
            (run.workspace, run.home, Some(UniqueMap(run.attributes)));
        let created = gate.runtime.run_creator.create_run(&self.caller, new).await;
        let created =
            created.with_context(|| format!("{}: case `{}`", self.file.display(), case.name))?;
        for warning in warnings::of_run(&created, Some(&self.offline.files)) {
            if self.warnings.insert(warning.clone()) {
                crate::terminal::report("warning", warning);
            }
        }
        Ok(created.id)
    }

    pub async fn decide(&self, run: &RunId, call: &Call) -> Result<(Decision, Vec<Report>)> {
        call.now_ms.inspect(|now_ms| self.now_ms.store(*now_ms, Ordering::SeqCst));
        let id = self.next.fetch_add(1, Ordering::SeqCst).to_string();
        let decision = self
            .offline
            .gate
            .runtime
            .decider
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
