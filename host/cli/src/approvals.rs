//! `lockgate approvals`.

use anyhow::Result;
use lockgate_api::{Card, CardDecided, CardDecision, CardPage, Vote};
use lockgate_gate::{ApprovalId, Provenance, Reviewer, RuleScope, RunId, json};
use lockgate_ledger::ApprovalStatus;
use lockgate_runtime::Clock;

use crate::{
    client::CommandClient,
    remembered::{self, Scope, reach},
    terminal,
};

const ORIGINS_LISTED: usize = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List cards, oldest first.
    List {
        /// pending, approved, denied, expired or closed.
        #[arg(long, default_value = "pending")]
        status: ApprovalStatus,
        /// Only this run's cards.
        #[arg(long)]
        run: Option<RunId>,
        /// Only the cards that you alone can decide. It needs no role.
        #[arg(long)]
        mine: bool,
    },
    /// Show a card, with the call's whole arguments.
    Show { id: ApprovalId },
    /// Approve a card. The gate then runs again, and may still deny the call.
    Approve {
        id: ApprovalId,
        /// Also remember the card's rules, so that nobody is asked about them again.
        #[arg(long, value_name = "SCOPE")]
        remember: Option<Scope>,
    },
    /// Deny a card.
    Deny {
        id: ApprovalId,
        /// What to tell the agent.
        #[arg(long, short)]
        message: Option<String>,
    },
}

pub async fn run(client: &CommandClient, command: Command) -> Result<()> {
    match command {
        Command::List { status, run, mine } => list(client, status, run, mine).await,
        Command::Show { id } => {
            let card: Card = client.get(&["approvals", id.as_str()], &[]).await?;
            if client.json { terminal::json(&card) } else { show(&card) }
        }
        Command::Approve { id, remember: None } => decide(client, &id, Vote::Approve.into()).await,
        Command::Approve { id, remember: Some(scope) } => remember(client, &id, scope.into()).await,
        Command::Deny { id, message } => decide(client, &id, CardDecision::deny(message)).await,
    }
}

async fn list(
    client: &CommandClient,
    status: ApprovalStatus,
    run: Option<RunId>,
    mine: bool,
) -> Result<()> {
    let mut query = vec![("status", status.as_str())];
    query.extend(run.as_ref().map(|run| ("run", run.as_str())));
    query.extend(mine.then_some(("mine", "true")));
    let (mut pages, mut is_first) = (client.pages(&["approvals"], &query), true);
    while let Some(page) = pages.next_page::<CardPage>().await? {
        if page.approvals.is_empty() && is_first && !client.json {
            return terminal::line(format_args!("no {} cards", status.as_str()));
        }
        for card in &page.approvals {
            if client.json {
                terminal::json(card)?;
            } else {
                let tool = card.tool.as_deref().unwrap_or("-");
                let why = card.asks.first().map_or("", |ask| &ask.reason.message);
                terminal::line(format_args!(
                    "{}  {}  {tool}  {why:.100}",
                    card.id,
                    standing(card)
                ))?;
                // The least trustworthy come first, and `show` has them all.
                for told in card.origins.iter().take(ORIGINS_LISTED) {
                    terminal::line(format_args!("    {}", origin(told)))?;
                }
                for rule in &card.remember {
                    terminal::line(format_args!("    can be remembered as: {rule}"))?;
                }
            }
        }
        is_first = false;
    }
    Ok(())
}

fn show(card: &Card) -> Result<()> {
    terminal::line(format_args!("card       {} ({})", card.id, standing(card)))?;
    terminal::line(format_args!("call       {} in {}", card.tool_call_id, card.run_id))?;
    let (Some(tool), Some(arguments)) = (&card.tool, &card.arguments) else {
        return terminal::line("The call's evidence is no longer kept.");
    };
    terminal::line(format_args!("tool       {tool}"))?;
    for ask in &card.asks {
        let group = match &ask.reviewer {
            Reviewer::Human { group: Some(group), approvers: 1 } => format!(" (for {group})"),
            Reviewer::Human { group: Some(group), approvers } => {
                format!(" (for {approvers} of {group})")
            }
            Reviewer::Human { approvers: approvers @ 2.., .. } => {
                format!(" (for {approvers} people)")
            }
            _ => String::new(),
        };
        let reason = &ask.reason;
        terminal::line(format_args!(
            "asked by   {}/{}{group}: [{}] {}",
            ask.bundle, ask.policy, reason.code, reason.message
        ))?;
    }
    if let Some(warning) = card.asks.iter().find_map(|ask| ask.native.as_ref()?.warning.as_ref()) {
        terminal::line(format_args!("warning    {warning}"))?;
    }
    for told in &card.origins {
        terminal::line(format_args!("origin     {}", origin(told)))?;
    }
    for rule in &card.remember {
        terminal::line(format_args!("rule       {rule}"))?;
    }
    if !card.remember.is_empty() {
        terminal::line(format_args!("remember   --remember run: {}", reach(None, &card.run_id)))?;
    }
    if let Some(project) = &card.project {
        let reach = reach(Some(project), &card.run_id);
        terminal::line(format_args!("           --remember project: {reach}"))?;
    }
    if let Some(member) = &card.reserved_for {
        terminal::line(format_args!("needs      {member}"))?;
    }
    for vote in &card.votes {
        terminal::line(format_args!("approved   by {}", vote.by))?;
    }
    if card.approvals_missing > 1 || (card.approvals_missing > 0 && !card.votes.is_empty()) {
        terminal::line(format_args!("waits for  {} more", card.approvals_missing))?;
    }
    if let Some(words) = &card.quotation {
        terminal::line("the agent's own words, unchecked")?;
        words.lines().try_for_each(|line| terminal::line(format_args!("  > {line}")))?;
    }
    terminal::line("arguments")?;
    let indented = serde_json::to_string_pretty(&json::parse(arguments.get(), usize::MAX)?)?;
    indented.lines().try_for_each(|line| terminal::line(format_args!("  {line}")))
}

async fn remember(client: &CommandClient, id: &ApprovalId, scope: RuleScope) -> Result<()> {
    let card: Card = client.get(&["approvals", id.as_str()], &[]).await?;
    let project = card.project.as_ref().filter(|_| scope == RuleScope::Project);
    // Otherwise the server refuses, and says why.
    if !card.remember.is_empty() && (scope == RuleScope::Run || project.is_some()) {
        let (tool, reach) = (card.tool.as_deref().unwrap_or("-"), reach(project, &card.run_id));
        remembered::confirm(card.remember.iter().map(|rule| format!("{tool}  {rule}  ({reach})")))?;
    }
    decide(client, id, CardDecision::remember(scope)).await
}

async fn decide(client: &CommandClient, id: &ApprovalId, decision: CardDecision) -> Result<()> {
    let decided: CardDecided =
        client.post(&["approvals", id.as_str(), "decision"], &decision).await?;
    if client.json {
        return terminal::json(&decided);
    }
    let call = &decided.call;
    match decided.approvals_missing {
        0 => terminal::line(format_args!("{id} is {}", decided.status.as_str()))?,
        more => terminal::line(format_args!("{id} is pending: {more} more must approve"))?,
    }
    terminal::line(format_args!(
        "the call: {} [{}] {}",
        call.verdict, call.source, call.reason.message
    ))?;
    for rule in &decided.remembered {
        remembered::print(client, "remembered ", rule)?;
    }
    match &call.approval_id {
        Some(next) if next != id => terminal::line(format_args!("it now waits on {next}")),
        _ => Ok(()),
    }
}

/// The value is quoted, since the agent chose it and it could read as a sentence of ours.
pub fn origin(Provenance { value, summary, .. }: &Provenance) -> String {
    format!("{} {summary}", serde_json::Value::from(value.as_str()))
}

fn standing(card: &Card) -> String {
    match (card.status, &card.decided_by) {
        (ApprovalStatus::Pending, _) => {
            let seconds = card.expires_at_ms.saturating_sub(Clock::default().now_ms()) / 1000;
            let left = format!("{}m{:02}s left", seconds / 60, seconds % 60);
            match card.votes.len() {
                0 => left,
                cast => format!("{left}, {cast} of {} approvals", cast + card.approvals_missing),
            }
        }
        (status, Some(by)) => format!("{} by {by}", status.as_str()),
        (status, None) => status.as_str().into(),
    }
}
