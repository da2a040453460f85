//! `lockgate check`: the whole gate, on a store in memory.

mod approve;
mod checker;
pub mod data;
pub mod input;
pub mod screening;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lockgate_api::{Error, ScreenedResult, Step};
use lockgate_engine::CONTRACT_FILE;
use lockgate_gate::{Decision, Name, Provenance, RunId, Verdict};
use serde::Serialize;

use self::{
    checker::Checker,
    data::DataArgs,
    input::{CallLines, Content, Line},
};
use crate::{approvals, facts::PlaceArgs, settings::Settings, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The bundle's directory, or builtin:coding.
    #[arg(long, value_name = "DIR")]
    bundle: PathBuf,
    /// The tool set: an MCP `tools/list` result, builtin:coding or builtin:platform [default: the bundle's tools.json].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Declarations by tool name, in YAML or JSON, to lay over the tool set.
    #[arg(long, value_name = "FILE", conflicts_with = "definitions")]
    declarations: Option<PathBuf>,
    /// In place of the tool set, a file of definitions. Its indexes are taken to be as it says.
    #[arg(long, value_name = "FILE", conflicts_with = "tools", requires = "agent")]
    definitions: Option<PathBuf>,
    /// The agent in that file whose calls these are.
    #[arg(long, requires = "definitions")]
    agent: Option<Name>,
    #[command(flatten)]
    data: DataArgs,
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
    /// One call a line, {"tool", "arguments"} with optional "run", "tool_call_id", "result", "failed" and
    /// "approved", or the user's words as {"intent", "run"}; or - for standard input.
    #[arg(value_name = "CALLS")]
    calls: PathBuf,
}

/// All that is printed of one call.
#[derive(Serialize)]
struct Checked {
    #[serde(skip)]
    run: RunId,
    #[serde(skip)]
    tool: String,
    /// The first, even if its card was then approved.
    #[serde(flatten)]
    decision: Decision,
    /// So that decisions can be matched to calls even if a line could not be read.
    line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<Vec<Step>>,
    /// What its card shows of where values came from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    origins: Vec<Provenance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<ScreenedResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    result_explanation: Vec<Step>,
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
    while let Some((number, line)) = lines.next()? {
        let done = match line {
            Err(problem) => Err(Error::Invalid(problem.into())),
            Ok(Line { run, content: Content::Intent(text) }) => {
                checker.tell(run, number, &text).await
            }
            Ok(Line { run, content: Content::Call(call) }) => {
                match checker.decide(run, number, &call).await {
                    Ok(mut checked) => {
                        // The call has its verdict, and so its line, even if what follows fails.
                        let finished = checker.finish(&mut checked, *call).await;
                        *verdicts.entry(checked.decision.verdict).or_default() += 1;
                        print(&args, &checked)?;
                        finished
                    }
                    Err(error) => Err(error),
                }
            }
        };
        match done {
            Ok(()) => {}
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

fn print(args: &Args, checked: &Checked) -> Result<()> {
    if args.json {
        return terminal::json(checked);
    }
    let Checked { tool, decision, line, explanation, origins, result, result_explanation, .. } =
        checked;
    let Decision { verdict, source, reason, .. } = decision;
    let is_plain = *verdict == Verdict::Allow && decision.original_verdict.is_none();
    let mark = if decision.trusted == Some(false) { "  [untrusted]" } else { "" };
    let why = if is_plain {
        String::new()
    } else {
        format!("  [{source}: {}] {}", reason.code, reason.message)
    };
    terminal::line(format_args!("{line:>5}  {verdict:<16}  {tool:.128}{why}{mark}"))?;
    let rules = decision.remember.iter().map(|rule| format!("can be remembered as: {rule}"));
    rules
        .chain(origins.iter().map(approvals::origin))
        .chain(explanation.iter().flatten().map(Step::to_string))
        .chain(result.iter().flat_map(|result| screening::lines(result, args.explain)))
        .chain(result_explanation.iter().map(Step::to_string))
        .try_for_each(|detail| terminal::line(format_args!("         {detail}")))
}
