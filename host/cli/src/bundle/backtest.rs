//! `bundle backtest`. The candidate runs here, so a server never loads it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use lockgate_api::{BacktestReport, DroppedCounters, NotKnown, RecordedPage};
use lockgate_authoring::{
    bundles,
    simulation::{GivenTables, SimulatedCall, SimulatedRuns},
    trials::{Backtest, CallsBacktest},
};
use lockgate_engine::{Bundle, Engine, EngineOptions, Package, Tables, Tests, Urgency};
use lockgate_gate::{Arguments, Call, FrozenRun, Name, RunId, ToolSet, TrustTier};
use lockgate_runtime::{Clock, policies::DryRun};
use serde_json::value::RawValue;
use tokio::{sync::mpsc, task::block_in_place};

use super::{changes, location::BundleAccess, server_tables::ServerTables};
use crate::{
    Failed,
    check::{
        data::DataArgs,
        input::{CallLine, CallLines, Content},
    },
    facts::PlaceArgs,
    terminal, time,
};

const CALLS_BETWEEN_NOTICES: u64 = 200_000;

#[derive(clap::Args)]
#[group(id = "backtest")]
pub struct Args {
    candidate: PathBuf,
    /// Take the calls from this file, as `check` does, and not from the server's evidence.
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// Exit 1 if a verdict or a result becomes more permissive, a counter would be reset, a verdict is not known, or there is no call.
    #[arg(long)]
    fail_if_more_permissive: bool,
    /// Only the calls made since a date, a time, or an age such as 7d.
    #[arg(long, value_name = "TIME", value_parser = time::parse, conflicts_with = "calls")]
    from: Option<u64>,
    /// The bundle to compare with [default: what the candidate's name points to on the server].
    #[arg(long, value_name = "BUNDLE")]
    against: Option<PathBuf>,
    /// Compare with the verdicts as they were given, under whichever version each run held.
    #[arg(long, conflicts_with_all = ["against", "calls"])]
    against_recorded: bool,
    #[command(flatten)]
    data: DataArgs,
    /// The tool set, or builtin:coding [default: that of the candidate's tests, or its tools.json].
    #[arg(long, value_name = "FILE", requires = "calls", help_heading = "With --calls")]
    tools: Option<PathBuf>,
    /// Declarations by tool name, in YAML or JSON, to lay over the tool set.
    #[arg(long, value_name = "FILE", requires = "calls", help_heading = "With --calls")]
    declarations: Option<PathBuf>,
    /// The runs' trust tier.
    #[arg(long, value_parser = ["standard", "read_only"], requires = "calls", help_heading = "With --calls")]
    tier: Option<String>,
    /// Nobody approves: each ask becomes its policy's fallback.
    #[arg(long, requires = "calls", help_heading = "With --calls")]
    autonomous: bool,
    #[command(flatten, next_help_heading = "With --calls")]
    place: PlaceArgs,
}

impl Args {
    pub async fn run(self, access: &BundleAccess) -> Result<()> {
        let Package { bundle: candidate, tests, .. } = access.package(&self.candidate).await?;
        let cache_dir = access.settings.own_cache_dir();
        let engine =
            Arc::new(Engine::new(&EngineOptions { cache_dir, ..EngineOptions::default() })?);
        let load = |bundle: &Bundle| {
            let loaded = engine.load(bundle, &access.settings.limits.guest, Urgency::Now)?;
            anyhow::Ok(Arc::new(loaded))
        };
        let loaded = load(&candidate)?;
        let name = &candidate.manifest().name;
        let against = match &self.against {
            Some(against) => Some(access.package(against).await?.bundle),
            None if self.against_recorded => None,
            None => Some(
                access
                    .stored(name.as_str())
                    .await
                    .context("with no --against, the server was asked")?
                    .bundle,
            ),
        };
        ensure!(
            self.calls.is_some()
                || against.as_ref().is_none_or(|bundle| bundle.manifest().name == *name),
            "--against: that bundle is not named `{name}`"
        );
        let against = against.as_ref().map(load).transpose()?;
        let declared = [loaded.tables(), against.as_ref().map_or(&[], |own| own.tables())].concat();
        let tables = self.data.read(&declared)?;
        let report = match (&self.calls, against) {
            (Some(file), Some(against)) => {
                let runs = |bundle| {
                    SimulatedRuns::new(Arc::clone(&engine), bundle, Arc::new(tables.clone()))
                };
                let backtest = CallsBacktest::new(runs(loaded), runs(against));
                self.of_file(access, file, &candidate, tests, backtest)?
            }
            (_, against) => {
                let dry_run = |bundle| DryRun::new(Arc::clone(&engine), bundle);
                let backtest = Backtest::new(dry_run(loaded), against.map(dry_run));
                self.of_evidence(access, &candidate, tables, backtest).await?
            }
        };
        access.print(&report, lines(&report))?;
        match report {
            _ if !self.fail_if_more_permissive => Ok(()),
            BacktestReport {
                more_permissive: 0,
                not_known: NotKnown { table, history, .. },
                ..
            } if table + history > 0 => {
                Err(Failed(format!("{} of the verdicts are not known", table + history)).into())
            }
            BacktestReport { calls: 0, .. } => {
                Err(Failed("there was no call to evaluate".into()).into())
            }
            BacktestReport { more_permissive: 0, counters_dropped, .. } => {
                match counters_dropped.first() {
                    Some(DroppedCounters { policy, .. }) => {
                        Err(Failed(format!("counters of `{policy}` would be reset")).into())
                    }
                    None => Ok(()),
                }
            }
            BacktestReport { more_permissive, .. } => {
                Err(Failed(format!("{more_permissive} of the verdicts would be more permissive"))
                    .into())
            }
        }
    }

    async fn of_evidence(
        &self,
        access: &BundleAccess,
        candidate: &Bundle,
        tables: GivenTables,
        mut backtest: Backtest,
    ) -> Result<BacktestReport> {
        let (client, name, from_ms) = (
            access.client()?,
            candidate.manifest().name.clone(),
            self.from.unwrap_or(0).to_string(),
        );
        let server_tables = Arc::new(ServerTables::new(tables, access.client()?));
        let (tables, with_history) =
            (server_tables.clone() as Arc<dyn Tables>, backtest.needs_history());
        // The next page is fetched while this one is evaluated.
        let (sender, mut pages) = mpsc::channel(1);
        let fetching = tokio::spawn(async move {
            let mut query = vec![("from_ms", from_ms.as_str())];
            query.extend(with_history.then_some(("with_history", "true")));
            let mut recorded =
                client.pages(&["bundles", name.as_str(), "calls"], &query).after("0.0");
            while let Some(page) = recorded.next_page::<RecordedPage>().await? {
                sender.send(page).await?;
            }
            anyhow::Ok(())
        });
        while let Some(page) = pages.recv().await {
            let before = backtest.calls();
            block_in_place(|| backtest.add_page(page, &tables))?;
            server_tables.check()?;
            if backtest.calls() / CALLS_BETWEEN_NOTICES > before / CALLS_BETWEEN_NOTICES {
                terminal::report("backtest", format_args!("{} calls so far", backtest.calls()));
            }
        }
        fetching.await?.map(|()| backtest.finish())
    }

    fn of_file(
        &self,
        access: &BundleAccess,
        file: &Path,
        candidate: &Bundle,
        tests: Option<Tests>,
        mut backtest: CallsBacktest,
    ) -> Result<BacktestReport> {
        let (limits, now_ms) = (access.settings.limits, Clock::default().now_ms());
        let tools = match (&self.tools, tests) {
            (None, Some(tests)) => lockgate_authoring::testing::tools_of_tests(&tests, &limits)?,
            (given, _) => {
                let file = given.clone().unwrap_or_else(|| self.candidate.join("tools.json"));
                let text = bundles::read_tools(&file)
                    .context("the calls need a tool set, from --tools")?;
                ToolSet::parse(text.get(), &limits).with_context(|| file.display().to_string())?
            }
        };
        let tools = RawValue::from_string(tools.canonical().into())?;
        let tools = bundles::with_declarations(tools, self.declarations.as_deref())?;
        let tools = &ToolSet::parse(tools.get(), &limits)?;
        let mut model = FrozenRun::bare(
            RunId::from_bytes([0; 16]),
            candidate.reference(),
            tools.digest(),
            limits,
        );
        let place = self.place.place()?;
        (model.workspace, model.home, model.secrets) = (
            place.workspace,
            place.home,
            [place.secrets, access.settings.secrets.clone()].concat(),
        );
        model.trust_tier = if self.tier.as_deref() == Some("read_only") {
            TrustTier::ReadOnly
        } else {
            TrustTier::Standard
        };
        model.autonomous = self.autonomous;

        let (mut lines, mut runs) = (CallLines::open(file, &limits)?, HashMap::new());
        while let Some((_, line)) = lines.next()? {
            let line = line.map_err(|problem| anyhow!("{}: {problem}", lines.location()))?;
            let id = RunId::from_bytes((runs.len() as u128).to_be_bytes());
            let run = runs
                .entry(line.run.clone())
                .or_insert_with(|| Arc::new(FrozenRun { id, ..model.clone() }));
            let CallLine { request, is_approved, output } = match line.content {
                Content::Call(call) => *call,
                Content::Intent(text) => {
                    backtest.add_intent(&run.id, &text);
                    continue;
                }
            };
            let arguments =
                Arguments::parse(request.arguments.as_deref().map(RawValue::get), &limits);
            let arguments = arguments.with_context(|| lines.location())?;
            let call =
                &Call { id: request.tool_call_id, tool: request.tool, arguments, site: None };
            let (label, call) =
                (line.run.as_deref().unwrap_or("-"), SimulatedCall { run, tools, call, now_ms });
            backtest.add_call(label, call, is_approved, output.as_ref())?;
        }
        Ok(backtest.finish(runs.len() as u64))
    }
}

fn lines(report: &BacktestReport) -> Vec<String> {
    let BacktestReport {
        candidate,
        runs,
        calls,
        without_evidence,
        changed,
        more_permissive,
        groups,
        ..
    } = report;
    let results = match report.results {
        0 => String::new(),
        count => format!(" and {count} results"),
    };
    let NotKnown { table, ref tables, history, result } = report.not_known;
    let need_tables = format!(
        "need a table that is missing or too old ({}); give it with --data",
        tables.iter().map(Name::as_str).collect::<Vec<_>>().join(", ")
    );
    let not_known = [
        (table, need_tables.as_str()),
        (history, "need a part of their run's history that was not kept"),
        (result, "results would be screened, and were not kept"),
    ];
    let not_known = not_known.into_iter().filter(|(count, _)| *count > 0);
    let not_known = not_known.map(|(count, why)| format!("{count:>7}  NOT KNOWN: {why}"));
    let summary = [
        format!("{}  {}", candidate.digest, candidate.name),
        format!(
            "{calls} calls{results} in {runs} runs evaluated again; {without_evidence} more had no evidence"
        ),
        format!("{changed} verdicts would change, {more_permissive} of them to more permissive"),
    ];
    let dropped =
        report.counters_dropped.iter().map(|DroppedCounters { policy, calls, .. }| {
            format!(
                "{calls:>7}  calls used counters of `{policy}` that would be reset  MORE PERMISSIVE"
            )
        });
    let remedy = (!report.counters_dropped.is_empty()).then(|| {
        "To keep them, leave each counter's name and key as they are, and give a renamed policy \
         `counters = \"OLD_NAME\"` in bundle.toml."
            .into()
    });
    let groups = changes::lines(groups, &report.result_groups);
    summary.into_iter().chain(groups).chain(not_known).chain(dropped).chain(remedy).collect()
}
