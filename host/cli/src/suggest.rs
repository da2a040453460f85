//! `lockgate suggest`.

use std::collections::BTreeSet;

use anyhow::Result;
use lockgate_api::{Acceptance, Accepted, Suggestion, SuggestionQuery, Suggestions};
use lockgate_gate::{RuleScope, RunId};

use crate::{
    Failed,
    client::{self, CommandClient},
    remembered::{self, Scope, reach},
    terminal,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: client::Args,
    /// Look at every project, and not only at the current directory's.
    #[arg(long)]
    all_projects: bool,
    /// Look only at this run's answers.
    #[arg(long, conflicts_with = "all_projects")]
    run: Option<RunId>,
    /// Remember these suggestions, each given by its text or its id.
    #[arg(long, value_name = "RULE", num_args = 1.., group = "accepting")]
    accept: Vec<String>,
    /// Remember every suggestion for the current directory's project, or for --run or --all-projects.
    #[arg(long, group = "accepting")]
    accept_all: bool,
    /// Where what is accepted holds. A suggestion's run is that of its latest approval [default: project].
    #[arg(long, value_name = "SCOPE", requires = "accepting")]
    remember: Option<Scope>,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.server.connect_or_local()?;
    let mut query = SuggestionQuery { run: args.run, directory: None };
    if !args.all_projects && query.run.is_none() {
        query.directory = Some(lockgate_files::real_text(".".as_ref())?);
    }
    let found = fetch(&client, &query).await?;
    let mut chosen = Vec::from_iter(found.suggestions.iter().filter(|_| args.accept_all));
    for wanted in &args.accept {
        chosen.push(find(&found, wanted)?);
    }
    if chosen.is_empty() {
        return list(&client, &found, &query);
    }
    let scope = args.remember.map_or(RuleScope::Project, Into::into);
    accept(&client, &chosen, scope, query).await
}

async fn fetch(client: &CommandClient, query: &SuggestionQuery) -> Result<Suggestions> {
    let directory = query.directory.as_deref().map(|directory| ("directory", directory));
    let run = query.run.as_ref().map(|run| ("run", run.as_str()));
    Ok(client.get(&["suggestions"], &Vec::from_iter(directory.into_iter().chain(run))).await?)
}

fn list(client: &CommandClient, found: &Suggestions, query: &SuggestionQuery) -> Result<()> {
    if !found.complete {
        let answers = found.answers;
        terminal::report(
            "note",
            format_args!("these are the commonest of the latest {answers} answers"),
        );
    }
    if client.json {
        return found.suggestions.iter().try_for_each(terminal::json);
    }
    if found.suggestions.is_empty() {
        return terminal::line(if query.directory.is_some() && found.answers == 0 {
            "nothing to suggest: no ask was answered in this directory's project; see --all-projects"
        } else {
            "nothing to suggest: no approved ask offers a new rule"
        });
    }
    let heading_of = |each: &Suggestion| reach(each.project.as_ref(), &each.run_id);
    for heading in found.suggestions.iter().map(heading_of).collect::<BTreeSet<_>>() {
        terminal::line(format_args!("{heading}:"))?;
        for each in found.suggestions.iter().filter(|each| heading_of(each) == heading) {
            let Suggestion { id, approvals, tool, text, .. } = each;
            terminal::line(format_args!("  {id}  {approvals:>4} approved  {tool}  {text}"))?;
        }
    }
    terminal::line("To stop being asked, add --accept RULE or --accept-all.")
}

/// The one suggestion with this id or text.
fn find<'a>(found: &'a Suggestions, wanted: &str) -> Result<&'a Suggestion> {
    let is_wanted = |each: &&Suggestion| each.id.as_str() == wanted || each.text == wanted;
    let problem = match *Vec::from_iter(found.suggestions.iter().filter(is_wanted)) {
        [only] => return Ok(only),
        [] => {
            "is not a suggestion here: it was not approved, was also denied, or is remembered already"
        }
        _ => "is suggested for several tools, policies or projects: give its id",
    };
    Err(Failed(format!("`{wanted}` {problem}")).into())
}

async fn accept(
    client: &CommandClient,
    chosen: &[&Suggestion],
    scope: RuleScope,
    query: SuggestionQuery,
) -> Result<()> {
    remembered::confirm(chosen.iter().map(|each| {
        let project = each.project.as_ref().filter(|_| scope == RuleScope::Project);
        format!("{}  {}  ({})", each.tool, each.text, reach(project, &each.run_id))
    }))?;
    let ids = chosen.iter().map(|each| each.id.clone()).collect();
    let acceptance = Acceptance::new(ids, scope, query);
    let accepted: Accepted = client.post(&["suggestions", "accept"], &acceptance).await?;
    accepted.remembered.iter().try_for_each(|rule| remembered::print(client, "remembered ", rule))
}
