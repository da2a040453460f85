//! The runs that `check` makes, and what it does in them for each line.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, bail};
use lockgate_api::{CardDecision, Definitions, Error, NewIntent, NewRun, Step};
use lockgate_authoring::{bundles, simulation::ToolOutput, testing::Reports};
use lockgate_facts::Place;
use lockgate_gate::{Answer, Arguments, Call, IntentType, RuleScope, RunId, TrustTier, Verdict};
use lockgate_runtime::{
    Config, Runtime,
    decide::Reporter,
    identity::{Action, Caller},
};
use serde_json::value::RawValue;

use super::{Args, Checked, approve::approve, input::CallLine};
use crate::{agents, offline::Offline, settings::Settings, terminal, warnings};

pub struct Checker<'a> {
    args: &'a Args,
    runtime: Runtime,
    bundle: String,
    keeps_history: bool,
    tools: String,
    workflow: Option<String>,
    place: Place,
    reports: Reports,
    runs: HashMap<Option<String>, RunId>,
}

impl<'a> Checker<'a> {
    pub async fn start(args: &'a Args, settings: &Settings) -> Result<Self> {
        let file = args.tools.iter().chain(&args.definitions).next().context("no tools")?.display();
        let declarations = args.declarations.as_deref();
        let tools = args
            .tools
            .as_deref()
            .map(|tools| bundles::with_declarations(bundles::read_tools(tools)?, declarations))
            .transpose()?
            .map_or("[]".into(), |tools| tools.get().to_owned());
        let reports = Reports::default();
        let explain =
            |config: &mut Config| config.reporter = args.explain.then(|| reports.reporter());
        let files = bundles::read_built_bundle(&args.bundle, &settings.registries())?;
        let declared = &files.manifest().tables;
        let tables = args.data.read(declared)?;
        let missing = declared.iter().filter(|name| !tables.0.contains_key(*name));
        let flags: Vec<_> = missing.map(|name| format!("--data {name}=FILE")).collect();
        if !flags.is_empty() {
            let (tables, whose) =
                if flags.len() > 1 { ("tables", "their") } else { ("a table", "its") };
            bail!("the bundle declares {tables}: give {whose} rows with `{}`", flags.join(" "));
        }
        let offline = Offline::with_tables(files, tables, &args.bundle, settings, explain).await?;
        let keeps_history = offline.inspect().await?.1.keeps_history();
        let Offline { runtime, bundle, files } = offline;
        let bundle = bundle.digest.to_string();
        let place = args.place.place()?;
        let mut workflow = None;
        if let Some(path) = &args.definitions {
            workflow =
                define(&runtime, agents::read(path)?.0).await.with_context(|| file.to_string())?;
        }
        let mut checker = Self {
            args,
            runtime,
            bundle,
            keeps_history,
            tools,
            workflow,
            place,
            reports,
            runs: HashMap::new(),
        };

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

    /// Posts the user's words to a run.
    pub async fn tell(
        &mut self,
        run: Option<String>,
        line: usize,
        text: &str,
    ) -> Result<(), Error> {
        let run = self.run_named(run).await?;
        let id = format!("line:{line}").parse().map_err(Error::damaged)?;
        let intent = NewIntent::new(id, IntentType::Message, text);
        self.runtime.core.messages.post_intent(&Caller::admin(), &run, intent).await.map(drop)
    }

    pub async fn decide(
        &mut self,
        run: Option<String>,
        line: usize,
        CallLine { request, .. }: &CallLine,
    ) -> Result<Checked, Error> {
        let run = self.run_named(run).await?;
        let decision = self.runtime.decider.decide(&Caller::admin(), &run, request.clone()).await?;
        let outcome = (decision.verdict, decision.source, &decision.reason);
        Ok(Checked {
            explanation: self.args.explain.then(|| Step::all(outcome, &self.answers())),
            run,
            tool: request.tool.clone(),
            decision,
            line,
            origins: Vec::new(),
            result: None,
            result_explanation: Vec::new(),
        })
    }

    /// Answers the call's card, if it has one, and reports its result if it then runs.
    pub async fn finish(&self, checked: &mut Checked, line: CallLine) -> Result<(), Error> {
        let (runtime, admin, mut last) = (&self.runtime, Caller::admin(), checked.decision.clone());
        let is_open = last.verdict == Verdict::RequireApproval;
        if let Some(card) = last.approval_id.clone().filter(|_| is_open) {
            if self.keeps_history {
                checked.origins = runtime.approvals.approval(&admin, &card).await?.origins;
            }
            // This answers as a user who always says "always", where the ask offers that.
            if self.args.remember && !last.remember.is_empty() {
                let approval = CardDecision::remember(RuleScope::Project);
                last = runtime.approvals.decide_approval(&admin, &card, approval).await?.call;
            }
            if line.is_approved {
                last = approve(runtime, last).await?;
            }
            // Approving evaluates the call again, and those reports belong to no input line.
            self.reports.take();
        }
        let Some(output) = line.output.filter(|_| last.verdict == Verdict::Allow) else {
            return Ok(());
        };
        let run = runtime.core.runs.run_for(&admin, Action::Call, &checked.run).await?;
        let (request, limits) = (line.request, &run.frozen.limits);
        let arguments = Arguments::parse(request.arguments.as_deref().map(RawValue::get), limits);
        let call = Arc::new(Call {
            id: request.tool_call_id,
            tool: request.tool,
            arguments: arguments.map_err(Error::damaged)?,
            site: request.site,
        });
        let (decider, reporter) = (&runtime.decider, &Reporter::of(&admin)?);
        let ToolOutput { text, failed } = output;
        let screened = decider.screen(&run, &call.id, &call, &text, failed, reporter).await?;
        if failed {
            let known = runtime.core.store.call(&checked.run, &call.id).await?;
            let known = known.ok_or(Error::NotFound("call"))?;
            decider.give_back(&run, (&call.id, &known), reporter).await?;
        }
        checked.result = Some((&screened).into());
        checked.result_explanation = self.answers().iter().map(Step::of_policy).collect();
        Ok(())
    }

    /// What the policies have answered since the last time. It is empty without `--explain`.
    fn answers(&self) -> Vec<Answer> {
        self.reports.take().into_iter().filter_map(|report| report.answer).collect()
    }

    async fn run_named(&mut self, name: Option<String>) -> Result<RunId, Error> {
        let run = match self.runs.get(&name) {
            Some(run) => run.clone(),
            None => self.new_run().await?.id,
        };
        self.runs.insert(name, run.clone());
        Ok(run)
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
