//! Reads tests.yaml and loads its bundle, for `policy test` and `policy bench`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use lockgate_authoring::{
    bundles,
    testing::{
        CaseError, Reports, Runner,
        cases::{self, Case},
    },
};
use lockgate_engine::{Report, TESTS_FILE, Tests};
use lockgate_gate::{Limits, ToolSet};
use lockgate_runtime::{Config, identity::Caller, policies::Arrival};

use crate::{offline::Offline, settings::Settings, terminal, warnings};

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
pub struct Suite {
    pub file: PathBuf,
    pub offline: Offline,
    pub runner: Runner,
    /// The tools' JSON array, as the author wrote and declared it.
    pub tools: String,
    /// Each is printed once, however many cases' runs have it.
    warnings: BTreeSet<String>,
}

impl Args {
    pub fn settings(&self) -> Result<Settings> {
        Settings::load(self.config.as_deref())
    }
}

/// Returns the cases, and the array of their tools with their declarations.
fn read(file: &Path, limits: &Limits) -> Result<(Vec<Case>, String)> {
    let text = lockgate_files::read_text(file)?;
    let beside = |name: &str| {
        lockgate_files::read_text(&file.with_file_name(name)).map_err(|error| error.to_string())
    };
    let read =
        cases::read(&text, &beside).and_then(|cases| Ok((Tests::tools_named_in(&text)?, cases)));
    let (tools, cases) = read.map_err(|error| lockgate_files::located(file, error))?;
    let tools = if tools.starts_with(lockgate_engine::builtin::PREFIX) {
        tools.into()
    } else {
        file.with_file_name(tools)
    };
    let declarations = cases::declarations(&file.display().to_string(), &text, &beside)?;
    Ok((cases, declarations.lay_over(bundles::read_tools(&tools)?.get(), limits)?))
}

impl Suite {
    /// A bundle that `has_other_tests` needs no tests.yaml.
    pub async fn open(args: &Args, has_other_tests: bool) -> Result<(Self, Vec<Case>)> {
        let file = args.cases.clone().unwrap_or_else(|| args.dir.join(TESTS_FILE));
        let is_absent = has_other_tests && args.cases.is_none() && file.symlink_metadata().is_err();
        let (reports, settings) = (Reports::default(), args.settings()?);
        let (cases, tools) =
            if is_absent { (Vec::new(), "[]".into()) } else { read(&file, &settings.limits)? };

        let adjust = |config: &mut Config| config.reporter = Some(reports.reporter());
        let offline = Offline::start(&args.dir, &settings, adjust).await;
        // What `configure` printed may say why it failed.
        for line in reports.take().iter().flat_map(printed) {
            terminal::report("configure", line);
        }
        let offline = offline?;
        let (engine, bundle) = offline.inspect().await?;
        let Settings { limits, secrets, .. } = settings;
        let parsed = ToolSet::parse(&tools, &limits).with_context(|| {
            cases.first().map_or(file.display().to_string(), |case| name_of(&file, case))
        })?;
        let arrival = Arrival::New;
        let runner = Runner { engine, bundle, tools: parsed, limits, secrets, reports, arrival };
        Ok((Self { file, offline, runner, tools, warnings: BTreeSet::new() }, cases))
    }

    /// Prints the warnings that the creator of the case's run would get from a server.
    pub async fn warn_about_run(&mut self, case: &Case) -> Result<()> {
        let (runs, new) = (&self.offline.runtime.run_creator, self.runner.new_run(case)?);
        let created = runs.create_run(&Caller::admin(), new).await;
        let created = created.with_context(|| name_of(&self.file, case))?;
        for warning in warnings::of_run(&created, Some(&self.offline.files)) {
            if self.warnings.insert(warning.clone()) {
                terminal::report("warning", warning);
            }
        }
        Ok(())
    }

    /// Adds to an error where in the file it arose.
    pub fn locate(&self, case: &Case, error: CaseError) -> anyhow::Error {
        match error {
            CaseError::Arguments { line, .. } | CaseError::Deadline { line } => {
                anyhow!("{}:{line}: {error}", self.file.display())
            }
            CaseError::Run(error) | CaseError::Gate(error) => {
                anyhow::Error::new(error).context(name_of(&self.file, case))
            }
        }
    }
}

fn name_of(file: &Path, case: &Case) -> String {
    format!("{}: case `{}`", file.display(), case.name)
}

/// What a guest printed, and then its stack.
pub fn printed(report: &Report) -> impl Iterator<Item = String> {
    let output = report.output.lines().map(|line| format!("| {}", line.replace('\t', "    ")));
    output.chain(report.stack.iter().map(|frame| format!("at {frame}")))
}
