//! Approving and denying a card.

use std::sync::Arc;

use lockgate_api::{CardDecided, CardDecision, ConflictKind, Error, Evidence, Result, Vote};
use lockgate_gate::{
    ApprovalId, Arguments, Call, Decision, Name, Outcome, Reason, Source, Verdict,
};
use lockgate_ledger::{ApprovalStatus, CardEnd, CastVote, Redacted};
use lockgate_store::{ApprovalRecord, EvidenceChange, Need};

use super::{
    cards::Approvals,
    quorum::{Quorum, is_restricted},
};
use crate::{
    calls::{
        ContentKey,
        cards::{self, Denial},
        seal_evidence, stored,
    },
    decide::{Approving, ParsedCall, Pass, PassCause, PassOutcome},
    identity::{Action, Caller, EXTERNAL},
    remembered::RuleKey,
    runs::LiveRun,
};

const MESSAGE_BYTES_MAX: usize = 4 << 10;

impl Approvals {
    /// Approves or denies a card. Whoever comes second, or too late, gets a conflict.
    pub async fn decide_approval(
        &self,
        caller: &Caller,
        id: &ApprovalId,
        decision: CardDecision,
    ) -> Result<CardDecided> {
        let by = self.authorize_vote(caller, id).await?;
        self.approval_for(caller, id).await?;
        self.decide_card(id, by, |group| caller.is_in(group), decision).await
    }

    /// The caller's name, if they may vote on this card. A role is not enough for a card that is reserved
    /// for someone, unless that card needs other people too.
    pub async fn authorize_vote(&self, caller: &Caller, id: &ApprovalId) -> Result<Name> {
        let record = self.store.approval(id).await?.filter(|record| record.tenant == caller.tenant);
        let Some((card, member)) = record.and_then(|card| {
            let member = card.reserved_for.clone()?;
            Some((card, member))
        }) else {
            return caller.may(Action::Approve).cloned();
        };
        let needs_others = async || {
            let evidence = self.evidence.stored_evidence(&card.run_id, &card.call_id).await?;
            let asks = evidence.and_then(|evidence| evidence.asks_of(id));
            Ok::<_, Error>(asks.is_some_and(|asks| is_restricted(&asks)))
        };
        match caller.person() {
            Some((name, id)) if *id == member => Ok(name.clone()),
            _ if member.as_str() == EXTERNAL => {
                Err(Error::Forbidden("only a signed callback can decide this card".into()))
            }
            _ if needs_others().await? => caller.may(Action::Approve).cloned(),
            _ => Err(Error::Forbidden(
                "only the person who invoked this run can decide this card".into(),
            )),
        }
    }

    /// Casts the vote of `by`, who is already authorized. `is_in` says which groups they are in.
    pub(super) async fn decide_card(
        &self,
        id: &ApprovalId,
        by: Name,
        is_in: impl Fn(&Name) -> bool,
        decision: CardDecision,
    ) -> Result<CardDecided> {
        if decision.message.as_ref().is_some_and(|message| message.len() > MESSAGE_BYTES_MAX) {
            return Err(Error::too_large(
                "message",
                format!("past the limit of {MESSAGE_BYTES_MAX} bytes"),
            ));
        }
        if decision.remember.is_some() && decision.decision == Vote::Deny {
            return Err(Error::invalid("remember", "only an approval can be remembered"));
        }
        let (card, evidence) = self.pending_card(id).await?;
        let run = self.runs.run_of(&card).await?;
        let quorum = self.quorum_of(&card, &evidence).await?;
        let vote = quorum.vote_of(&by, is_in, decision.decision)?;
        let (tool, asks) = (evidence.tool.clone(), evidence.asks_of(id).unwrap_or_default());
        let rules = RuleKey::offered(&run.frozen, &tool, &asks);
        if let Some(scope) = decision.remember {
            let first = rules.first().ok_or_else(|| {
                Error::conflict(
                    ConflictKind::CannotRemember,
                    "this card cannot be remembered: an ask on it offers no rule, or is not for \
                     just any one approver",
                )
            })?;
            // Fails for a project that the run does not have.
            first.id(&self.keys, &run.tenant, scope)?;
        }
        if decision.decision == Vote::Approve
            && let Some(pending) =
                self.record_vote_unless_last(&run, &card, &evidence, quorum, vote.clone()).await?
        {
            return Ok(pending);
        }
        let (status, call) = match decision.decision {
            Vote::Approve => {
                (ApprovalStatus::Approved, self.approve(&run, card, evidence, vote).await?)
            }
            Vote::Deny => (
                ApprovalStatus::Denied,
                self.deny(&run, card, evidence, by.clone(), decision.message).await?,
            ),
        };
        // Rules are stored last, so that whoever loses the race for the card stores none.
        let remembered = match decision.remember {
            Some(scope) => {
                self.rules.remember(&run.tenant, &by, &rules, scope).await.map_err(|error| {
                    Error::conflict(
                        ConflictKind::ApprovedButNotRemembered,
                        format!("the card is approved, but not remembered: {error}"),
                    )
                })?
            }
            None => Vec::new(),
        };
        Ok(CardDecided::new(id.clone(), status, 0, call, remembered))
    }

    /// Records a vote if the card still needs another after it. The last vote is committed with the gate's
    /// second pass instead.
    async fn record_vote_unless_last(
        &self,
        run: &LiveRun,
        card: &ApprovalRecord,
        evidence: &Evidence,
        quorum: Quorum,
        vote: CastVote,
    ) -> Result<Option<CardDecided>> {
        let (frozen, id) = (Arc::clone(&run.frozen), card.id.clone());
        let needs = vec![Need::Approval(id.clone())];
        let cast = self.runs.change(run, needs, move |tx, now_ms| {
            let mut card = cards::claim(tx, &frozen, &id, now_ms).map_err(cards::already)?;
            let missing = quorum.missing_after(&card.votes, &vote)?;
            if missing == 0 {
                return Ok::<_, Error>(None);
            }
            tx.append(now_ms, Redacted::approval_voted(&card.call_id, &id, &vote.by, &vote.groups));
            let call = tx
                .call(&card.call_id)
                .cloned()
                .ok_or_else(|| Error::damaged("a card has no call"))?;
            card.votes.push(vote);
            tx.put_approval(card);
            Ok(Some((call, missing)))
        });
        let Some((call, approvals_missing)) = cast.await?? else { return Ok(None) };
        let content = ContentKey::of(evidence, &self.keys, &card.run_id, &card.call_id)?;
        let call = stored::decision(&run.frozen, &card.call_id, call, &content)?;
        let (id, status) = (card.id.clone(), ApprovalStatus::Pending);
        Ok(Some(CardDecided::new(id, status, approvals_missing, call, Vec::new())))
    }

    async fn approve(
        &self,
        run: &Arc<LiveRun>,
        card: ApprovalRecord,
        evidence: Evidence,
        vote: CastVote,
    ) -> Result<Decision> {
        let arguments = Arguments::parse(Some(evidence.arguments.get()), &run.frozen.limits);
        let content = ContentKey::of(&evidence, &self.keys, &card.run_id, &card.call_id)?;
        let call = Call {
            id: card.call_id,
            tool: evidence.tool.clone(),
            arguments: arguments.map_err(Error::damaged)?,
            site: evidence.site.clone(),
        };
        let cause = PassCause::Approval(Approving { card: card.id, vote });
        let lacks_reader = evidence.evaluations.iter().any(|earlier| earlier.observed.lacks_reader);
        let parsed = ParsedCall {
            call: Arc::new(call),
            requested_turn: evidence.turn.clone().into(),
            evidence: Box::new(evidence),
            conversation: None,
            hand_over: false,
            lacks_reader,
        };
        match self
            .decider
            .pass_through_gate(Pass { run, request: parsed, content: &content, cause })
            .await?
        {
            PassOutcome::Decided(decision) => Ok(decision),
            PassOutcome::AlreadyRecorded(_) | PassOutcome::Joined(_) | PassOutcome::Ended(_) => {
                Err(Error::damaged("an approval was taken for a new call"))
            }
        }
    }

    async fn deny(
        &self,
        run: &LiveRun,
        card: ApprovalRecord,
        mut evidence: Evidence,
        by: Name,
        message: Option<String>,
    ) -> Result<Decision> {
        let told = message.clone().unwrap_or_else(|| "an approver denied this call".into());
        let content = ContentKey::of(&evidence, &self.keys, &card.run_id, &card.call_id)?;
        evidence.approver_message = message;
        let denial = Denial {
            end: CardEnd::Deny,
            by: Some(by),
            sealed_message: Some(content.seal(&told)?),
            outcome: Outcome::reviewed(
                Verdict::Deny,
                Source::Approval,
                Reason::new("approval_denied", told),
            ),
            evidence: EvidenceChange::Set(Some(seal_evidence(
                &evidence,
                &self.keys,
                &card.run_id,
                &card.call_id,
            )?)),
        };
        let frozen = Arc::clone(&run.frozen);
        let needs = vec![Need::Approval(card.id.clone())];
        let denied = self.runs.change(run, needs, move |tx, now_ms| {
            let card = cards::claim(tx, &frozen, &card.id, now_ms)?;
            Ok(cards::deny(tx, &frozen, card, denial, now_ms))
        });
        denied.await?.map_err(cards::already)
    }

    async fn pending_card(&self, id: &ApprovalId) -> Result<(ApprovalRecord, Evidence)> {
        let read = async || self.store.approval(id).await?.ok_or(Error::NotFound("approval"));
        let card = read().await?;
        let evidence = self.evidence.stored_evidence(&card.run_id, &card.call_id).await?;
        // Read again: someone who decided it meanwhile may have changed or erased the evidence.
        let card = read().await?;
        if card.status != ApprovalStatus::Pending {
            return Err(cards::already(card.status));
        }
        Ok((card, evidence.ok_or_else(|| Error::damaged("a pending card has no evidence"))?))
    }
}
