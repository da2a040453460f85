//! The cards that wait for a person, and all that the person needs to decide one.

use std::sync::Arc;

use lockgate_api::{Briefing, Error, Inbox, InboxEntry, Result, Vote};
use lockgate_gate::{ApprovalId, Arguments, Call, CallFacts, Effort};
use lockgate_runtime::identity::{Action, Caller};

use super::{Views, arguments::lay_out};

const CARDS_LISTED_MAX: u64 = 1_000;
/// This limit keeps one looping agent from burying the cards of others.
const CARDS_OF_A_RUN_MAX: u64 = 5;

impl Views {
    pub async fn inbox(&self, caller: &Caller) -> Result<Inbox> {
        let reserved_for = match (caller.may(Action::SeeCards), caller.person()) {
            (Ok(_), _) => None,
            (Err(_), Some((_, id))) => Some(id.clone()),
            (Err(refusal), None) => return Err(refusal),
        };
        let (cards, pending) = self
            .store
            .oldest_pending(
                &caller.tenant,
                reserved_for.as_ref(),
                CARDS_OF_A_RUN_MAX,
                CARDS_LISTED_MAX,
            )
            .await?;
        Ok(Inbox {
            cards: cards
                .into_iter()
                .map(|card| InboxEntry { id: card.id, votes: card.votes.len() })
                .collect(),
            pending,
            now_ms: self.clock.now_ms(),
        })
    }

    pub async fn briefing(&self, caller: &Caller, id: &ApprovalId) -> Result<Briefing> {
        let (mut card, quorum) = self.approvals.card_and_quorum(caller, id).await?;
        let run = self.runs.find(&card.run_id).await?.ok_or(Error::NotFound("run"))?;
        let frozen = Arc::clone(&run.frozen);
        let waiting_for =
            quorum.iter().flat_map(|quorum| quorum.open_groups(&card.votes)).collect();
        let refusal = async |decision| {
            let vote = async {
                let by = self.approvals.authorize_vote(caller, id).await?;
                let Some(quorum) = &quorum else { return Ok(()) };
                let vote = quorum.vote_of(&by, |group| caller.is_in(group), decision)?;
                match decision {
                    Vote::Approve => quorum.missing_after(&card.votes, &vote).map(drop),
                    Vote::Deny => Ok(()),
                }
            };
            match vote.await {
                Err(why @ (Error::Forbidden(_) | Error::Conflict(_))) => Ok(Some(why.to_string())),
                other => other.map(|()| None),
            }
        };
        let (cannot_approve, cannot_deny) =
            (refusal(Vote::Approve).await?, refusal(Vote::Deny).await?);
        card.arguments = None;
        let mut briefing = Briefing {
            arguments: None,
            edits: Vec::new(),
            facts: None,
            directory: None,
            on_behalf_of: frozen.invoker.as_ref().unwrap_or(&frozen.created_by).clone(),
            agent: frozen.agent.as_ref().map(|agent| agent.bounds.agent.clone()),
            card,
            waiting_for,
            cannot_approve,
            cannot_deny,
        };
        let call_id = briefing.card.tool_call_id.clone();
        let Some(evidence) = self.evidence.stored_evidence(&frozen.id, &call_id).await? else {
            return Ok(briefing);
        };
        let tools = self.runs.tools_of(&run).await?;
        self.load
            .run_view(move || {
                let arguments = Arguments::parse(Some(evidence.arguments.get()), &frozen.limits)
                    .map_err(Error::damaged)?;
                let (fields, edits) = lay_out(arguments.value(), arguments.text());
                (briefing.arguments, briefing.edits) = (Some(fields), edits);
                briefing.directory = evidence.site.as_ref().and_then(|site| site.directory.clone());
                let call =
                    Call { id: call_id, tool: evidence.tool, arguments, site: evidence.site };
                if let Some(tool) =
                    tools.resolve(&call.tool).filter(|tool| tool.declaration.touches.is_some())
                {
                    let facts = CallFacts::new(&frozen, tool, &call, Effort::Full);
                    briefing.facts = serde_json::from_str(facts.json().map_err(Error::damaged)?)
                        .map_err(Error::damaged)?;
                }
                Ok(briefing)
            })
            .await
    }
}
