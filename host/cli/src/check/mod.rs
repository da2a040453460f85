//! `lockgate check`: the whole gate, on a store in memory.

pub mod input;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lockgate_api::{CardDecision, Definitions, Error, NewRun, Step};
use lockgate_authoring::{bundles, testing::Reports};
use lockgate_engine::CONTRACT_FILE;
use lockgate_facts::Place;
use lockgate_gate::{Decision, Name, RuleScope, RunId, TrustTier, Verdict};
use lockgate_runtime::{Config, Runtime, identity::Caller};
use serde::Serialize;

use self::input::{CallLine, CallLines};
use crate::{agents, facts::PlaceArgs, offline::Offline, settings::Settings, terminal, warnings};

#[derive(clap::Args)]
pub struct Args {
    /// The bundle's directory, or builtin:coding.
    #[arg(long, value_name = "DIR")]
    bundle: PathBuf,
    /// The tool set: an MCP `tools/list` result, builtin:coding or builtin:platform [default: the bundle's tools.json].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// In its place, a file of definitions. Its indexes are taken to be as it says.
    #[arg(long, value_name = "FILE", conflicts_with = "tools", requires = "agent")]
    definitions: Option<PathBuf>,
    /// The agent in that file whose calls these are.
    #[arg(long, requires = "definitions")]
    agent: Option<Name>,
    #[command(flatten)]
    place: PlaceArgs,
    /// The runs' trust tier.
    #[arg(long, value_parser = ["standard", "read_only"], default_value = "standard")]
    tier: String,
    /// Nobody approves: each ask becomes its policy's fallback.
    #[arg(long)]
    autonomous: bool,
    /// Evaluate as in a run whose commands are confined.
    #[arg(long)]
    confined: bool,
    /// Approve each ask that offers rules, and remember them for the project. It still prints as an ask.
    #[arg(long, conflicts_with = "autonomous")]
    remember: bool,
    /// Print one decision a line, as JSON.
    #[arg(long)]
    json: bool,
    /// Show each stage's and each policy's answer.
    #[arg(long)]
    explain: bool,
    /// A TOML file of settings, for its limits.
    #[arg(long, value_name = "FILE", env = "LOCKGATE_CONFIG")]
    config: Option<PathBuf>,
    /// One call a line, {"tool", "arguments"} with optional "run" and "tool_call_id"; or - for standard input.
    #[arg(value_name = "CALLS")]
    calls: PathBuf,
}

#[derive(Serialize)]
struct Decided<'a> {
    #[serde(flatten)]
    decision: &'a Decision,
    /// So that decisions can be matched to calls even if a line could not be read.
    line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<Vec<Step>>,
}

struct Checker<'a> {
    args: &'a Args,
    runtime: Runtime,
    bundle: String,
    tools: String,
    workflow: Option<String>,
    place: Place,
    reports: Reports,
    runs: HashMap<Option<String>, RunId>,
}

pub async fn run(mut args: Args) -> Result<()> {
    if args.tools.is_none() && args.definitions.is_none() {
        let contract = args.bundle.join(CONTRACT_FILE);
        ensure!(contract.exists(), "give --tools, since there is no {}", contract.display());
        args.tools = Some(contract);
    }
    let settings = Settings::load(args.config.as_deref())?;
    let mut lines = CallLines::open(&args.calls, &settings.limits)?;
    let mut checker = Checker::start(&args, &settings).await?;

    let mut verdicts = HashMap::<Verdict, usize>::new();
    let mut unread = 0;
    while let Some((line, call)) = lines.next()? {
        let decided = match call {
            Ok(call) => checker.decide(call).await,
            Err(problem) => Err(Error::Invalid(problem.into())),
        };
        match decided {
            Ok((tool, decision)) => {
                *verdicts.entry(decision.verdict).or_default() += 1;
                let steps = args.explain.then(|| {
                    let reports = checker.reports.take();
                    let answers = reports.iter().filter_map(|report| report.answer.as_ref());
                    Step::all((decision.verdict, decision.source, &decision.reason), answers)
                });
                print(&args, line, &tool, &decision, steps)?;
                if args.remember {
                    checker.remember(&decision).await.with_context(|| lines.location())?;
                }
            }
            Err(fault @ Error::Unavailable(_)) => return Err(fault).context(lines.location()),
            Err(problem) => {
                unread += 1;
                terminal::report("error", format_args!("{}: {problem}", lines.location()));
            }
        }
    }

    if !args.json {
        let [allowed, asked, denied] = [Verdict::Allow, Verdict::RequireApproval, Verdict::Deny]
            .map(|verdict| verdicts.get(&verdict).copied().unwrap_or(0));
        terminal::line(format_args!("{allowed} allow, {asked} require_approval, {denied} deny"))?;
    }
    if unread > 0 {
        bail!("{unread} of the lines could not be decided");
    }
    Ok(())
}

fn print(
    args: &Args,
    line: usize,
    tool: &str,
    decision: &Decision,
    explanation: Option<Vec<Step>>,
) -> Result<()> {
    let Decision { verdict, source, reason, .. } = decision;
    if args.json {
        return terminal::json(&Decided { decision, line, explanation });
    }
    let is_plain = *verdict == Verdict::Allow && decision.original_verdict.is_none();
    let mark = if decision.trusted == Some(false) { "  [untrusted]" } else { "" };
    let why = if is_plain {
        String::new()
    } else {
        format!("  [{source}: {}] {}", reason.code, reason.message)
    };
    terminal::line(format_args!("{line:>5}  {verdict:<16}  {tool:.128}{why}{mark}"))?;
    for rule in &decision.remember {
        terminal::line(format_args!("         can be remembered as: {rule}"))?;
    }
    explanation
        .iter()
        .flatten()
        .try_for_each(|step| terminal::line(format_args!("         {step}")))
}

impl<'a> Checker<'a> {
    async fn start(args: &'a Args, settings: &Settings) -> Result<Self> {
        let file = args.tools.iter().chain(&args.definitions).next().context("no tools")?.display();
        let tools = args
            .tools
            .as_deref()
            .map(bundles::read_tools)
            .transpose()?
            .map_or("[]".into(), |tools| tools.get().to_owned());
        let reports = Reports::default();
        let explain =
            |config: &mut Config| config.reporter = args.explain.then(|| reports.reporter());
        let Offline { runtime, bundle, files } =
            Offline::start(&args.bundle, settings, explain).await?;
        let bundle = bundle.digest.to_string();
        let place = args.place.place()?;
        let mut workflow = None;
        if let Some(path) = &args.definitions {
            workflow =
                define(&runtime, agents::read(path)?.0).await.with_context(|| file.to_string())?;
        }
        let mut checker =
            Self { args, runtime, bundle, tools, workflow, place, reports, runs: HashMap::new() };

        // Made at once, so that a bad tool set is reported even when there are no calls.
        let first = checker.new_run().await.with_context(|| file.to_string())?;
        for warning in warnings::of_run(&first, Some(&files)) {
            terminal::report("warning", warning);
        }
        for broken in first.uncallable {
            terminal::report(
                "warning",
                format_args!("{file}: `{}` cannot be called: {}", broken.tool, broken.reason),
            );
        }
        checker.runs.insert(None, first.id);
        Ok(checker)
    }

    async fn decide(&mut self, call: CallLine) -> Result<(String, Decision), Error> {
        let run = match self.runs.get(&call.run) {
            Some(run) => run.clone(),
            None => self.new_run().await?.id,
        };
        self.runs.insert(call.run, run.clone());
        let tool = call.request.tool.clone();
        Ok((tool, self.runtime.decider.decide(&Caller::admin(), &run, call.request).await?))
    }

    /// Answers as a user who always says "always", where the ask offers that.
    async fn remember(&self, decision: &Decision) -> Result<(), Error> {
        if let Some(card) = decision.approval_id.as_ref().filter(|_| !decision.remember.is_empty())
        {
            let approval = CardDecision::remember(RuleScope::Project);
            self.runtime.approvals.decide_approval(&Caller::admin(), card, approval).await?;
            // Approving evaluates the call again, and those reports belong to no input line.
            self.reports.take();
        }
        Ok(())
    }

    async fn new_run(&self) -> Result<lockgate_api::RunCreated, Error> {
        let mut new = NewRun::new(&self.bundle, &self.tools)?;
        new.trust_tier = (self.args.tier == "read_only").then_some(TrustTier::ReadOnly);
        new.autonomous = Some(self.args.autonomous);
        new.confined = self.args.confined;
        Place { workspace: new.workspace, home: new.home, secrets: new.secrets, .. } =
            self.place.clone();
        new.evidence = Some(false);
        if self.args.agent.is_some() {
            (new.tools, new.agent, new.workflow) =
                (None, self.args.agent.clone(), self.workflow.clone());
        }
        self.runtime.run_creator.create_run(&Caller::admin(), new).await
    }
}

/// Returns the loop's name, if there is one.
async fn define(runtime: &Runtime, definitions: Definitions) -> Result<Option<String>, Error> {
    let admin = Caller::admin();
    for (name, index) in &definitions.indexes {
        runtime.agents.put_index(&admin, name, index.clone()).await?;
    }
    let applied = runtime.agents.apply_definitions(&admin, definitions, Default::default()).await?;
    Ok(applied.published.map(|published| published.name.to_string()))
}
