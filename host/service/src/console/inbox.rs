//! The cards that wait for a person, and all that they need to judge one.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_gate::{ApprovalId, Arguments, Call, CallFacts, Effort, Name};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Argument, TextEdit, arguments::lay_out};
use crate::{Caller, Card, Error, Lockgate, Result, Vote, access::Action};

const CARDS_LISTED_MAX: u64 = 1_000;
/// So that one looping agent cannot bury the others' cards.
const CARDS_OF_A_RUN_MAX: u64 = 5;

/// It holds no arguments, so it is cheap to ask for often.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Inbox {
    /// Each run's oldest five, oldest first, up to a thousand. Without a role, only those that are reserved for the caller.
    pub cards: Vec<InboxEntry>,
    /// With those that are not listed.
    pub pending: u64,
    /// By the server's clock, which is the one that cards expire by.
    pub now_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct InboxEntry {
    pub id: ApprovalId,
    pub votes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Briefing {
    /// Without its `arguments`.
    pub card: Card,
    /// Every one, whole. Null once the call's evidence is gone.
    pub arguments: Option<Vec<Argument>>,
    pub edits: Vec<TextEdit>,
    /// What the call touches, as policies see it.
    #[schema(value_type = Option<Object>)]
    pub facts: Option<Box<RawValue>>,
    /// The working directory that the caller reported.
    pub directory: Option<String>,
    /// The groups from which one more person would bring it nearer.
    pub waiting_for: BTreeSet<Name>,
    /// Why the caller cannot approve it, if they cannot.
    pub cannot_approve: Option<String>,
    pub cannot_deny: Option<String>,
    /// The run's invoker, or else its creator.
    pub on_behalf_of: Name,
    pub agent: Option<Name>,
}

impl Lockgate {
    pub async fn inbox(&self, caller: &Caller) -> Result<Inbox> {
        let reserved_for = match (caller.may(Action::SeeCards), caller.person()) {
            (Ok(_), _) => None,
            (Err(_), Some((_, id))) => Some(id.clone()),
            (Err(refusal), None) => return Err(refusal),
        };
        let (cards, pending) = self
            .0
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
            now_ms: self.now_ms(),
        })
    }

    pub async fn briefing(&self, caller: &Caller, id: &ApprovalId) -> Result<Briefing> {
        let (mut card, quorum) = self.card_and_quorum(caller, id).await?;
        let run = self.live_run(&card.run_id).await?.ok_or(Error::NotFound("run"))?;
        let frozen = Arc::clone(&run.frozen);
        let waiting_for =
            quorum.iter().flat_map(|quorum| quorum.open_groups(&card.votes)).collect();
        let refusal = async |decision| {
            let vote = async {
                let by = self.decider(caller, id).await?;
                let Some(quorum) = &quorum else { return Ok(()) };
                let vote = quorum.vote_of(&by, |group| caller.is_in(group), decision)?;
                match decision {
                    Vote::Approve => quorum.missing_after(&card.votes, &vote).map(drop),
                    Vote::Deny => Ok(()),
                }
            };
            match vote.await {
                Err(Error::Forbidden(why) | Error::Conflict(why)) => Ok(Some(why)),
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
        let Some(evidence) = self.stored_evidence(&frozen.id, &call_id).await? else {
            return Ok(briefing);
        };
        let tools = self.tools_of(&run).await?;
        self.0
            .lanes
            .viewing(move || {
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
