//! `bundle backtest`. The candidate runs here, so a server never loads it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use lockgate_api::{BacktestReport, DroppedCounters, RecordedPage};
use lockgate_authoring::{bundles, trials::Backtest};
use lockgate_engine::{Bundle, Engine, EngineOptions, Package, Tests, Urgency};
use lockgate_gate::{Arguments, Call, FrozenRun, RunId, ToolSet, TrustTier};
use lockgate_runtime::{Clock, policies::DryRun};
use tokio::sync::mpsc;

use super::{changes, location::BundleAccess};
use crate::{Failed, check::input::CallLines, facts::PlaceArgs, terminal, time};

const CALLS_BETWEEN_NOTICES: u64 = 200_000;

#[derive(clap::Args)]
#[group(id = "backtest")]
pub struct Args {
    candidate: PathBuf,
    /// Take the calls from this file, as `check` does, and not from the server's evidence.
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// Exit 1 if any verdict becomes more permissive, if a counter would be reset, or if there is no call to evaluate.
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
    /// The tool set, or builtin:coding [default: that of the candidate's tests, or its tools.json].
    #[arg(long, value_name = "FILE", requires = "calls", help_heading = "With --calls")]
    tools: Option<PathBuf>,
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
            anyhow::Ok(DryRun::new(Arc::clone(&engine), Arc::new(loaded)))
        };
        let dry_run = load(&candidate)?;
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
        let backtest = Backtest::new(dry_run, against.as_ref().map(load).transpose()?);
        let report = match &self.calls {
            Some(file) => self.of_file(access, file, &candidate, tests, backtest)?,
            None => self.of_evidence(access, &candidate, backtest).await?,
        };
        access.print(&report, lines(&report))?;
        match report {
            _ if !self.fail_if_more_permissive => Ok(()),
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
        mut backtest: Backtest,
    ) -> Result<BacktestReport> {
        let (client, name, from_ms) = (
            access.client()?,
            candidate.manifest().name.clone(),
            self.from.unwrap_or(0).to_string(),
        );
        // The next page is fetched while this one is evaluated.
        let (sender, mut pages) = mpsc::channel(1);
        let fetching = tokio::spawn(async move {
            let mut recorded = client
                .pages(&["bundles", name.as_str(), "calls"], &[("from_ms", &from_ms)])
                .after("0.0");
            while let Some(page) = recorded.next_page::<RecordedPage>().await? {
                sender.send(page).await?;
            }
            anyhow::Ok(())
        });
        while let Some(page) = pages.recv().await {
            let before = backtest.calls();
            backtest.add_page(page)?;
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
        mut backtest: Backtest,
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
            let arguments =
                Arguments::parse(line.request.arguments.as_deref().map(|text| text.get()), &limits);
            let arguments = arguments.with_context(|| lines.location())?;
            let call = Call {
                id: line.request.tool_call_id,
                tool: line.request.tool,
                arguments,
                site: None,
            };
            backtest.add_call(line.run.as_deref().unwrap_or("-"), run, &tools, &call, now_ms)?;
        }
        let mut report = backtest.finish();
        report.runs = runs.len() as u64;
        Ok(report)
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
    let summary = [
        format!("{}  {}", candidate.digest, candidate.name),
        format!(
            "{calls} calls in {runs} runs evaluated again; {without_evidence} more had no evidence"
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
    let groups = groups.iter().flat_map(changes::lines);
    summary.into_iter().chain(groups).chain(dropped).chain(remedy).collect()
}
