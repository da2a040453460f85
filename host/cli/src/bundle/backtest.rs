//! `bundle backtest`. The candidate runs here, so a server never loads it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use lockgate_engine::{Bundle, Engine, EngineOptions, Package, Tests, Urgency};
use lockgate_gate::{
    Arguments, BundleRef, Call, Digest, Evaluation, FrozenRun, RunId, ToolSet, TrustTier,
};
use lockgate_service::{Clock, DryRun, Evidence, RecordedPage, RecordedRun, Standing};
use serde::Serialize;
use tokio::sync::mpsc;

use super::{
    changes::{Changes, Example, Group, shortened},
    location::Reach,
};
use crate::{Failed, check::input::CallLines, facts::PlaceArgs, files, terminal, time};

#[derive(clap::Args)]
#[group(id = "backtest")]
pub struct Args {
    candidate: PathBuf,
    /// Take the calls from this file, as `check` does, and not from the server's evidence.
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// Exit 1 if any verdict becomes more permissive, or if there is no call to judge.
    #[arg(long)]
    fail_if_more_permissive: bool,
    /// Only the runs created since a date, a time, or an age such as 7d.
    #[arg(long, value_name = "TIME", value_parser = time::parse, conflicts_with = "calls")]
    since: Option<u64>,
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

#[derive(Default)]
struct Tally {
    runs: u64,
    calls: u64,
    without_evidence: u64,
    changes: Changes,
}

#[derive(Serialize)]
struct Report {
    candidate: BundleRef,
    runs: u64,
    /// Those that were judged again.
    calls: u64,
    without_evidence: u64,
    changed: u64,
    more_permissive: u64,
    groups: Vec<Group>,
}

/// The tool sets of one page, and of the one before.
type ToolSets = HashMap<Digest, Arc<ToolSet>>;

impl Args {
    pub async fn run(self, reach: &Reach) -> Result<()> {
        let Package { bundle: candidate, tests, .. } = reach.package(&self.candidate).await?;
        let cache_dir = reach.settings.own_cache_dir();
        let engine =
            Arc::new(Engine::new(&EngineOptions { cache_dir, ..EngineOptions::default() })?);
        let load = |bundle: &Bundle| {
            let loaded = engine.load(bundle, &reach.settings.limits.guest, Urgency::Now)?;
            anyhow::Ok(DryRun::new(Arc::clone(&engine), Arc::new(loaded)))
        };
        let dry_run = load(&candidate)?;
        let name = &candidate.manifest().name;
        let against = match &self.against {
            Some(against) => Some(reach.package(against).await?.bundle),
            None if self.against_recorded => None,
            None => Some(
                reach
                    .stored(name.as_str())
                    .await
                    .context("with no --against, the server was asked")?
                    .bundle,
            ),
        };
        let against =
            against.map(|bundle| anyhow::Ok((bundle.reference(), load(&bundle)?))).transpose()?;
        let tally = match (&self.calls, &against) {
            (Some(file), Some((_, against))) => {
                self.of_file(reach, file, &candidate, tests, [against, &dry_run])?
            }
            _ => {
                ensure!(
                    against.as_ref().is_none_or(|(bundle, _)| bundle.name == *name),
                    "--against: that bundle is not named `{name}`"
                );
                self.of_evidence(reach, &candidate, &dry_run, against).await?
            }
        };
        let report = tally.into_report(candidate.reference());
        reach.print(&report, report.lines())?;
        match report {
            _ if !self.fail_if_more_permissive => Ok(()),
            Report { calls: 0, .. } => Err(Failed("there was no call to judge".into()).into()),
            Report { more_permissive: 0, .. } => Ok(()),
            Report { more_permissive, .. } => {
                Err(Failed(format!("{more_permissive} of the verdicts would be more permissive"))
                    .into())
            }
        }
    }

    async fn of_evidence(
        &self,
        reach: &Reach,
        candidate: &Bundle,
        dry_run: &DryRun,
        against: Option<(BundleRef, DryRun)>,
    ) -> Result<Tally> {
        let (client, name, since) = (
            reach.client()?,
            candidate.manifest().name.clone(),
            self.since.unwrap_or(0).to_string(),
        );
        // The next page is fetched while this one is judged.
        let (sender, mut pages) = mpsc::channel(1);
        let fetching = tokio::spawn(async move {
            let mut after = Some("0.0".to_owned());
            while let Some(cursor) = after {
                let query = [("since_ms", since.as_str()), ("after", &cursor)];
                let page: RecordedPage =
                    client.get(&["bundles", name.as_str(), "calls"], &query).await?;
                after = page.next.clone();
                sender.send(page).await?;
            }
            anyhow::Ok(())
        });
        let (mut tally, mut tool_sets, mut last_run) = (Tally::default(), ToolSets::new(), None);
        // Until a run held another version, the record is what that bundle would say.
        let mut has_diverged = false;
        while let Some(page) = pages.recv().await {
            tool_sets.retain(|digest, _| page.tool_sets.contains_key(digest));
            for recorded in page.runs {
                let FrozenRun { id, tools_digest, limits, .. } = &recorded.run;
                tally.runs += u64::from(last_run.replace(id.clone()).as_ref() != Some(id));
                let tools = match tool_sets.get(tools_digest) {
                    Some(tools) => Arc::clone(tools),
                    None => Arc::new(ToolSet::parse(
                        page.tool_sets.get(tools_digest).map_or("", |text| text.get()),
                        limits,
                    )?),
                };
                tool_sets.insert(*tools_digest, Arc::clone(&tools));
                has_diverged |= against
                    .as_ref()
                    .is_some_and(|(bundle, _)| !recorded.run.bundles.contains(bundle));
                let against = against.as_ref().filter(|_| has_diverged).map(|(_, dry_run)| dry_run);
                tally.judge_again(dry_run, against, recorded, &tools)?;
            }
        }
        fetching.await?.map(|()| tally)
    }

    fn of_file(
        &self,
        reach: &Reach,
        file: &Path,
        candidate: &Bundle,
        tests: Option<Tests>,
        sides: [&DryRun; 2],
    ) -> Result<Tally> {
        let (limits, now_ms) = (reach.settings.limits, Clock::default().now_ms());
        let tools = match (&self.tools, tests) {
            (None, Some(tests)) => DryRun::tools_of(&tests, &limits)?,
            (given, _) => {
                let file = given.clone().unwrap_or_else(|| self.candidate.join("tools.json"));
                let text =
                    files::read_tools(&file).context("the calls need a tool set, from --tools")?;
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
        (model.workspace, model.home, model.secrets) =
            (place.workspace, place.home, [place.secrets, reach.settings.secrets.clone()].concat());
        model.trust_tier = if self.tier.as_deref() == Some("read_only") {
            TrustTier::ReadOnly
        } else {
            TrustTier::Standard
        };
        model.autonomous = self.autonomous;

        let (mut lines, mut tally, mut runs) =
            (CallLines::open(file, &limits)?, Tally::default(), HashMap::new());
        while let Some((_, line)) = lines.next()? {
            let line = line.map_err(|problem| anyhow!("{}: {problem}", lines.place()))?;
            let id = RunId::from_bytes((runs.len() as u128).to_be_bytes());
            let run = runs
                .entry(line.run.clone())
                .or_insert_with(|| Arc::new(FrozenRun { id, ..model.clone() }));
            let arguments =
                Arguments::parse(line.request.arguments.as_deref().map(|text| text.get()), &limits);
            let arguments = arguments.with_context(|| lines.place())?;
            let call = Call {
                id: line.request.tool_call_id,
                tool: line.request.tool,
                arguments,
                site: None,
            };
            let [before, after] = sides.map(|side| side.judge(run, &tools, &call, now_ms));
            tally.compare(
                line.run.as_deref().unwrap_or("-"),
                &call,
                Standing::of(&before?),
                &after?,
            );
        }
        Ok(Tally { runs: runs.len() as u64, ..tally })
    }
}

impl Tally {
    fn judge_again(
        &mut self,
        dry_run: &DryRun,
        against: Option<&DryRun>,
        RecordedRun { run, calls, .. }: RecordedRun,
        tools: &ToolSet,
    ) -> Result<()> {
        let run = Arc::new(run);
        for recorded in calls {
            let Some(evidence) = recorded.evidence else {
                self.without_evidence += 1;
                continue;
            };
            let Evidence { tool, arguments, site, evaluations, .. } =
                serde_json::from_str(evidence.get())?;
            let arguments = Arguments::parse(Some(arguments.get()), &run.limits)?;
            let call = Call { id: recorded.tool_call_id, tool, arguments, site };
            let again = |side: &DryRun| side.judge_again(&run, tools, &call, &evaluations);
            let instead =
                against.map(again).transpose()?.flatten().map(|(_, before)| Standing::of(&before));
            match again(dry_run)? {
                Some((recorded, after)) => {
                    self.compare(run.id.as_str(), &call, instead.unwrap_or(recorded), &after)
                }
                None => self.without_evidence += 1,
            }
        }
        Ok(())
    }

    fn compare(&mut self, run: &str, call: &Call, before: Standing, after: &Evaluation) {
        self.calls += 1;
        if self.calls.is_multiple_of(200_000) {
            terminal::report("backtest", format_args!("{} calls so far", self.calls));
        }
        self.changes.add(&call.tool, before, Standing::of(after), || Example {
            run: run.into(),
            tool_call_id: call.id.clone(),
            arguments: Some(shortened(call.arguments.text())),
            message: Some(shortened(&after.outcome.reason.message)),
        });
    }

    fn into_report(self, candidate: BundleRef) -> Report {
        let Self { runs, calls, without_evidence, changes } = self;
        let groups = changes.into_groups();
        let changed = groups.iter().map(|group| group.count).sum();
        let more_permissive =
            groups.iter().filter(|group| group.more_permissive).map(|group| group.count).sum();
        Report { candidate, runs, calls, without_evidence, changed, more_permissive, groups }
    }
}

impl Report {
    fn lines(&self) -> Vec<String> {
        let Self { candidate, runs, calls, without_evidence, changed, more_permissive, groups } =
            self;
        let summary = [
            format!("{}  {}", candidate.digest, candidate.name),
            format!(
                "{calls} calls in {runs} runs judged again; {without_evidence} more had no evidence"
            ),
            format!(
                "{changed} verdicts would change, {more_permissive} of them to more permissive"
            ),
        ];
        summary.into_iter().chain(groups.iter().flat_map(Group::lines)).collect()
    }
}
