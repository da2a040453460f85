//! `lockgate lint`, and the commands for loops, agents, roles and indexes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use lockgate_api::{AgentRole, Applied, Definitions, PermissionReview, Review};
use lockgate_gate::{
    Name, RunId,
    permissions::{Answerer, Limit},
};
use serde_json::{json, value::RawValue};

use crate::{
    Failed,
    admin::{list, patch, remove},
    client::CommandClient,
    settings::Settings,
    terminal,
};

#[derive(clap::Args)]
pub struct LintArgs {
    /// A YAML or JSON file that holds a loop, with its agents and roles.
    file: PathBuf,
    /// Print the review as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
pub enum Loops {
    /// List the published loops.
    List,
    /// Show the latest version, or with NAME:VERSION another.
    Show { name: String },
    /// Publish the loop in a file, as a version that never changes.
    Publish(Apply),
    /// Remove all its versions. Its live runs go on.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Agents {
    /// List the agents for console runs.
    List,
    /// Store the agents and roles of a file that has no loop.
    Set {
        #[command(flatten)]
        apply: Apply,
        /// Store it even if it changes the role of an agent that is not in the file.
        #[arg(long)]
        change_other_agents: bool,
    },
    /// Remove an agent.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Roles {
    /// List the built-in roles, and then the tenant's.
    List,
    /// Store the roles and agents of a file that has no loop. Every agent of a role changes with it.
    Set(Apply),
    /// Remove a role. Published versions keep it.
    Remove { name: Name },
}

#[derive(Subcommand)]
pub enum Indexes {
    /// List the indexes that have marks.
    List,
    /// Change the marks that are given, and keep the rest. Trusting counts from the next publish, and distrusting at once.
    Set {
        name: Name,
        /// Where its documents come from: uploads, for a new index. Only a crawl without a login is public.
        #[arg(long, value_parser = ["upload", "crawl", "connection"])]
        source: Option<String>,
        /// The crawl signs in.
        #[arg(long)]
        login: bool,
        /// The crawl does not sign in.
        #[arg(long, conflicts_with = "login")]
        no_login: bool,
        /// No stranger can put text in it.
        #[arg(long)]
        trusted: bool,
        /// Withdraw its trust.
        #[arg(long, conflicts_with = "trusted")]
        untrusted: bool,
    },
    /// Remove its marks, which leaves it private and untrusted.
    Remove { name: Name },
}

#[derive(clap::Args)]
pub struct Apply {
    file: PathBuf,
    /// Only show the server's review.
    #[arg(long)]
    dry_run: bool,
    /// The run whose agent wrote the file, which then cannot make any output trusted.
    #[arg(long, value_name = "RUN")]
    proposed_by: Option<RunId>,
}

/// What a command was asked to change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Loop,
    /// Only the agents that the file names.
    Agents,
    /// The file's roles, and with them every agent that has one.
    Roles,
}

pub fn lint(args: &LintArgs) -> Result<()> {
    let review =
        lockgate_runtime::agents::lint(&read(&args.file)?.0, &Settings::load(None)?.limits);
    if args.json {
        terminal::json(&review)?
    } else {
        show(&review)?
    }
    refuse_if_flawed(&args.file, &review)
}

pub fn read(file: &Path) -> Result<(Definitions, String)> {
    let text = lockgate_files::read_text(file)?;
    Ok((Definitions::parse(&text).map_err(|error| lockgate_files::located(file, error))?, text))
}

impl Apply {
    async fn run(self, client: &CommandClient, target: Target) -> Result<()> {
        let wants_loop = target == Target::Loop;
        let (definitions, text) = read(&self.file)?;
        let other = if wants_loop {
            "has no `loop`; use `lockgate agents set`"
        } else {
            "has a `loop`; use `lockgate loops publish`"
        };
        anyhow::ensure!(
            definitions.workflow.is_some() == wants_loop,
            "{} {other}",
            self.file.display()
        );
        let send =
            async |dry_run: &str, expect: Option<String>| -> lockgate_client::Result<Applied> {
                let mut query = vec![("dry_run", dry_run)];
                query.extend(expect.as_deref().map(|digest| ("expect", digest)));
                query.extend(self.proposed_by.as_ref().map(|run| ("proposed_by", run.as_str())));
                client
                    .post_bytes(&["definitions"], &query, "application/yaml", text.clone().into())
                    .await
            };
        let mut applied = send("true", None).await?;
        let is_to_store = applied.review.problems.is_empty() && !self.dry_run;
        let goes_too_far =
            is_to_store && target == Target::Agents && !applied.other_agents.is_empty();
        if is_to_store && !goes_too_far {
            applied = send("false", applied.review_digest.map(|digest| digest.to_string())).await?;
        }
        if client.json {
            terminal::json(&applied)?;
        } else {
            show(&applied.review)?;
            if let Some(published) = &applied.published {
                terminal::line(format_args!(
                    "published {}:{} ({})",
                    published.name, published.version, published.digest
                ))?;
            }
        }
        refuse_if_flawed(&self.file, &applied.review)?;
        if goes_too_far {
            return Err(Failed(format!(
                "nothing was stored, since it would also change {}; to do that, add --change-other-agents",
                joined(&applied.other_agents)
            ))
            .into());
        }
        Ok(())
    }
}

impl Loops {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "loops", "items").await,
            Self::Show { name } => {
                terminal::line(client.get::<Box<RawValue>>(&["loops", &name], &[]).await?)
            }
            Self::Publish(apply) => apply.run(client, Target::Loop).await,
            Self::Remove { name } => remove(client, "loops", &name).await,
        }
    }
}

impl Agents {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "agents", "items").await,
            Self::Set { apply, change_other_agents: true } => {
                apply.run(client, Target::Roles).await
            }
            Self::Set { apply, .. } => apply.run(client, Target::Agents).await,
            Self::Remove { name } => remove(client, "agents", &name).await,
        }
    }
}

impl Roles {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => {
                for (name, AgentRole { description, permissions, .. }) in AgentRole::built_in() {
                    terminal::json(
                        &json!({"name": name, "built_in": true, "description": description, "permissions": permissions}),
                    )?;
                }
                list(client, "roles", "items").await
            }
            Self::Set(apply) => apply.run(client, Target::Roles).await,
            Self::Remove { name } => remove(client, "roles", &name).await,
        }
    }
}

impl Indexes {
    pub async fn run(self, client: &CommandClient) -> Result<()> {
        match self {
            Self::List => list(client, "indexes", "items").await,
            Self::Set { name, source, login, no_login, trusted, untrusted } => {
                let fields = [
                    ("source", source.map(Into::into)),
                    ("login", (login || no_login).then(|| login.into())),
                    ("trusted", (trusted || untrusted).then(|| trusted.into())),
                ];
                if patch(client, "indexes", &name, fields).await?["trusted"] == true && !trusted {
                    terminal::report("note", "it stays trusted; --untrusted withdraws that");
                }
                Ok(())
            }
            Self::Remove { name } => remove(client, "indexes", &name).await,
        }
    }
}

fn show(review: &Review) -> Result<()> {
    for agent in &review.agents {
        let marks = joined(agent.marks.iter().map(|each| each.mark.words()));
        terminal::line(format_args!("agent {} (role {}): {marks}", agent.name, agent.role))?;
        agent
            .permissions
            .iter()
            .try_for_each(|each| terminal::line(format_args!("  {}", in_words(each))))?;
        if !agent.unusable_tools.is_empty() {
            terminal::line(format_args!("  cannot use {}", joined(&agent.unusable_tools)))?;
        }
    }
    for index in &review.indexes {
        let (trust, reach) = (
            if index.trusted { "trusted" } else { "untrusted" },
            if index.public { "public" } else { "private" },
        );
        terminal::line(format_args!(
            "index {} ({trust}, {reach}): {}",
            index.name,
            joined(index.marks.iter().map(|mark| mark.words()))
        ))?;
    }
    Ok(())
}

fn in_words(PermissionReview { permission, words, limit, asks, .. }: &PermissionReview) -> String {
    let Limit { hosts, paths, connections } = limit;
    let within = hosts.as_ref().or(paths.as_ref()).map(joined).or(connections.as_ref().map(joined));
    let may = match asks {
        None => "may".into(),
        Some(Answerer::User) => "may ask its user to".into(),
        Some(Answerer::External(webhook)) => format!("may ask `{webhook}` to"),
        Some(_) => "may ask an operator to".into(),
    };
    format!(
        "{may} {words} ({permission}){}",
        within.map_or(String::new(), |within| format!(", only: {within}"))
    )
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let all: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if all.is_empty() { "none".into() } else { all.join(", ") }
}

fn refuse_if_flawed(file: &Path, review: &Review) -> Result<()> {
    review.warnings.iter().for_each(|warning| terminal::report("warning", warning));
    for problem in &review.problems {
        let (first, rest) = problem.split_once('\n').unwrap_or((problem, ""));
        terminal::report(&file.display().to_string(), first);
        rest.lines().for_each(terminal::aside);
    }
    match review.problems.len() {
        0 => Ok(()),
        1 => Err(Failed("it is refused, for 1 problem".into()).into()),
        count => Err(Failed(format!("it is refused, for {count} problems")).into()),
    }
}
