//! `lockgate remembered`, and how rules are shown before and after they are remembered.

use std::io::{self, IsTerminal};

use anyhow::Result;
use lockgate_api::{Project, RememberedRule};
use lockgate_gate::{Name, RuleScope, RunId};

use crate::{Failed, client::CommandClient, terminal, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the rules.
    List,
    /// Remove rules. Their asks come back at once, in live runs too.
    Remove {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<Name>,
    },
}

/// [`RuleScope`], as a flag's value.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Scope {
    /// For the rest of this run.
    Run,
    /// Always in this project: the run's workspace, for the member who created the run.
    Project,
}

impl From<Scope> for RuleScope {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Run => Self::Run,
            Scope::Project => Self::Project,
        }
    }
}

pub async fn run(client: &CommandClient, command: Command) -> Result<()> {
    match command {
        Command::List => list(client).await,
        Command::Remove { ids } => {
            for id in ids {
                let rule = client.delete(&["remembered", id.as_str()]).await?;
                print(client, "removed ", &rule)?;
            }
            Ok(())
        }
    }
}

async fn list(client: &CommandClient) -> Result<()> {
    let rules = client.remembered_rules().await?;
    if rules.is_empty() && !client.json {
        return terminal::line("no rules are remembered");
    }
    rules.iter().try_for_each(|rule| print(client, "", rule))
}

/// `done` says what has just happened to the rule.
pub fn print(client: &CommandClient, done: &str, rule: &RememberedRule) -> Result<()> {
    if client.json {
        return terminal::json(rule);
    }
    let RememberedRule { id, tool, text, bundle, policy, by, .. } = rule;
    terminal::line(format_args!("{done}{id}  {tool}  {text}"))?;
    let (reach, at) = (reach(rule.project.as_ref(), &rule.run_id), time::shown(rule.at_ms));
    terminal::line(format_args!("    {reach}; asked by {bundle}/{policy}; added by {by} at {at}"))
}

/// Where a rule holds: in the project, or with none in the run.
pub fn reach(project: Option<&Project>, run: &RunId) -> String {
    match project {
        Some(Project { workspace, created_by, .. }) => {
            format!("in {workspace}, for runs created by `{created_by}`")
        }
        None => format!("for the rest of {run}"),
    }
}

/// On a terminal, shows what is about to be remembered, and fails unless the person agrees.
pub fn confirm(rules: impl IntoIterator<Item = String>) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(());
    }
    terminal::aside("Nobody will be asked again about:");
    rules.into_iter().for_each(|rule| terminal::aside(&format!("  {rule}")));
    terminal::aside("Remember? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failed("not confirmed, so nothing was changed".into()).into()),
    }
}
