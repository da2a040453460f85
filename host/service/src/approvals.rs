//! Cards, as approvers see and decide them.

use std::sync::Arc;

use lockgate_gate::{
    ApprovalId, Arguments, Ask, Call, CallId, Decision, Name, Outcome, Reason, RuleScope, RunId,
    Source, Verdict,
};
use lockgate_ledger::{CardEnd, Redacted};
use lockgate_store::{
    ApprovalFilter, ApprovalRecord, ApprovalStatus, CastVote, EvidenceChange, Needs,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Caller, Error, Evidence, Lockgate, Project, RememberedRule, Result,
    access::{Action, EXTERNAL},
    cards::{self, Denial},
    decide::Parsed,
    pass::{Pass, Passed},
    record::{self, Approving},
    remembering::RuleKey,
    runs::LiveRun,
    votes::{self, Quorum},
};

const CARDS_IN_A_PAGE: u64 = 100;
/// A page ends early once its cards' arguments pass this.
const PAGE_BYTES: usize = 8 << 20;
const MESSAGE_BYTES_MAX: usize = 4 << 10;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Card {
    pub id: ApprovalId,
    pub run_id: RunId,
    pub tool_call_id: CallId,
    pub status: ApprovalStatus,
    pub created_at_ms: u64,
    pub expires_at_ms: u64,
    pub decided_by: Option<Name>,
    pub decided_at_ms: Option<u64>,
    /// Null, like `arguments`, once the call's evidence is gone.
    pub tool: Option<String>,
    /// Whole, exactly as the gate saw them.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    pub asks: Vec<Ask>,
    /// Who has approved. Each group that its asks name needs a different person.
    pub votes: Vec<CastVote>,
    /// How many more people must approve: none once it is no longer pending.
    #[serde(default)]
    pub approvals_missing: usize,
    /// The member who must decide it, or `external`. Nobody else can, unless an ask names a group or
    /// needs several people.
    pub reserved_for: Option<Name>,
    /// The agent's own words. Show them apart from the rest: nothing has checked them.
    pub quotation: Option<String>,
    /// The rules that approving it with `remember` would store. Absent if it cannot be remembered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<String>,
    /// What the scope `project` means for those. Absent if its run has no workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApprovalQuery {
    /// `pending` by default.
    pub status: Option<ApprovalStatus>,
    pub run: Option<RunId>,
    /// Only the cards that are reserved for the caller, who then needs no role.
    #[serde(default)]
    pub mine: bool,
    /// The `next` of the page before.
    pub after: Option<ApprovalId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CardPage {
    /// Oldest first.
    pub approvals: Vec<Card>,
    /// Null on the last page.
    pub next: Option<ApprovalId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    Approve,
    Deny,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CardDecision {
    pub decision: Vote,
    /// With a denial: what to tell the agent.
    pub message: Option<String>,
    /// With an approval: also store the card's rules, so that they answer such asks from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remember: Option<RuleScope>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CardDecided {
    pub id: ApprovalId,
    /// Still `pending` if more people must approve.
    pub status: ApprovalStatus,
    /// How many.
    #[serde(default)]
    pub approvals_missing: usize,
    /// Where the call stands now. An approved call may have been denied, or need another card.
    pub call: Decision,
    /// The rules that `remember` stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<RememberedRule>,
}

impl CardDecision {
    pub fn deny(message: Option<String>) -> Self {
        Self { decision: Vote::Deny, message, remember: None }
    }

    /// An approval that also stores the card's rules.
    pub fn remember(scope: RuleScope) -> Self {
        Self { decision: Vote::Approve, message: None, remember: Some(scope) }
    }
}

impl From<Vote> for CardDecision {
    fn from(decision: Vote) -> Self {
        Self { decision, message: None, remember: None }
    }
}

impl Lockgate {
    pub async fn approvals(&self, caller: &Caller, query: ApprovalQuery) -> Result<CardPage> {
        let reserved_for = match caller.person().filter(|_| query.mine) {
            Some((_, id)) => Some(id.clone()),
            None if query.mine => {
                return Err(Error::Forbidden("only a member has cards of their own".into()));
            }
            None => caller.may(Action::SeeCards).map(|_| None)?,
        };
        let filter = ApprovalFilter {
            reserved_for,
            tenant: caller.tenant.clone(),
            status: Some(query.status.unwrap_or(ApprovalStatus::Pending)),
            run: query.run,
            after: query.after,
            limit: CARDS_IN_A_PAGE + 1,
        };
        let mut page = CardPage { approvals: Vec::new(), next: None };
        let mut bytes = 0;
        for record in self.0.store.approvals(&filter).await? {
            if page.approvals.len() as u64 == CARDS_IN_A_PAGE || bytes > PAGE_BYTES {
                page.next = page.approvals.last().map(|card| card.id.clone());
                break;
            }
            let (card, _) = self.card(record).await?;
            bytes += card.arguments.as_ref().map_or(0, |arguments| arguments.get().len());
            page.approvals.push(card);
        }
        Ok(page)
    }

    pub async fn approval(&self, caller: &Caller, id: &ApprovalId) -> Result<Card> {
        Ok(self.card_and_quorum(caller, id).await?.0)
    }

    /// Only a pending card has a quorum.
    pub(crate) async fn card_and_quorum(
        &self,
        caller: &Caller,
        id: &ApprovalId,
    ) -> Result<(Card, Option<Quorum>)> {
        let mut record = self.approval_for(caller, id).await?;
        if record.status == ApprovalStatus::Pending && record.expires_at_ms <= self.now_ms() {
            self.expire_card(&*self.run_of(&record).await?, id).await?;
            record = self.approval_for(caller, id).await?;
        }
        self.card(record).await
    }

    /// Approves or denies a card. Whoever comes second, or too late, gets a conflict.
    pub async fn decide_approval(
        &self,
        caller: &Caller,
        id: &ApprovalId,
        decision: CardDecision,
    ) -> Result<CardDecided> {
        let by = self.decider(caller, id).await?;
        self.approval_for(caller, id).await?;
        self.decide_card(id, by, |group| caller.is_in(group), decision).await
    }

    /// For someone who is known to be allowed to.
    pub(crate) async fn decide_card(
        &self,
        id: &ApprovalId,
        by: Name,
        is_in: impl Fn(&Name) -> bool,
        decision: CardDecision,
    ) -> Result<CardDecided> {
        if decision.message.as_ref().is_some_and(|message| message.len() > MESSAGE_BYTES_MAX) {
            return Err(Error::TooLarge(format!(
                "message: past the limit of {MESSAGE_BYTES_MAX} bytes"
            )));
        }
        if decision.remember.is_some() && decision.decision == Vote::Deny {
            return Err(Error::invalid("remember", "only an approval can be remembered"));
        }
        let (card, evidence) = self.pending_card(id).await?;
        let run = self.run_of(&card).await?;
        let quorum = self.quorum_of(&card, &evidence).await?;
        let vote = quorum.vote_of(&by, is_in, decision.decision)?;
        let (tool, asks) = (evidence.tool.clone(), evidence.asks_of(id).unwrap_or_default());
        let rules = RuleKey::offered(&run.frozen, &tool, &asks);
        if let Some(scope) = decision.remember {
            let first = rules.first().ok_or_else(|| {
                Error::Conflict(
                    "this card cannot be remembered: an ask on it offers no rule, or is not for \
                     just any one approver"
                        .into(),
                )
            })?;
            // Fails for a project that the run does not have.
            first.id(&self.0.keys, &run.tenant, scope)?;
        }
        if decision.decision == Vote::Approve
            && let Some(pending) =
                self.cast_unless_last(&run, &card, &evidence, quorum, vote.clone()).await?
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
        // Only now, so that whoever loses the race for the card leaves no rule behind.
        let remembered = match decision.remember {
            Some(scope) => {
                self.remember(&run.tenant, &by, &rules, scope).await.map_err(|error| {
                    Error::Conflict(format!("the card is approved, but not remembered: {error}"))
                })?
            }
            None => Vec::new(),
        };
        Ok(CardDecided { id: id.clone(), status, approvals_missing: 0, call, remembered })
    }

    /// Does nothing unless the card is pending and overdue.
    pub(crate) async fn expire_card(&self, run: &LiveRun, id: &ApprovalId) -> Result<()> {
        let (frozen, id) = (Arc::clone(&run.frozen), id.clone());
        let needs = Needs { approval: Some(id.clone()), ..Needs::default() };
        self.change_run(run, needs, move |tx, now_ms| drop(cards::claim(tx, &frozen, &id, now_ms)))
            .await
    }

    pub(crate) async fn run_of(&self, card: &ApprovalRecord) -> Result<Arc<LiveRun>> {
        self.live_run(&card.run_id).await?.ok_or_else(|| Error::damaged("a card has no run"))
    }

    /// Records a vote that leaves the card waiting for someone else. The last vote is not recorded
    /// here, but with the gate's second pass.
    async fn cast_unless_last(
        &self,
        run: &LiveRun,
        card: &ApprovalRecord,
        evidence: &Evidence,
        quorum: Quorum,
        vote: CastVote,
    ) -> Result<Option<CardDecided>> {
        let (frozen, id) = (Arc::clone(&run.frozen), card.id.clone());
        let needs = Needs { approval: Some(id.clone()), ..Needs::default() };
        let cast = self.change_run(run, needs, move |tx, now_ms| {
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
        let content = evidence.content_key(&self.0.keys, &card.run_id, &card.call_id);
        let call = record::decision(&run.frozen, &card.call_id, call, &content)?;
        let (id, status) = (card.id.clone(), ApprovalStatus::Pending);
        Ok(Some(CardDecided { id, status, approvals_missing, call, remembered: Vec::new() }))
    }

    async fn approve(
        &self,
        run: &Arc<LiveRun>,
        card: ApprovalRecord,
        evidence: Evidence,
        vote: CastVote,
    ) -> Result<Decision> {
        let arguments = Arguments::parse(Some(evidence.arguments.get()), &run.frozen.limits);
        let content = evidence.content_key(&self.0.keys, &card.run_id, &card.call_id);
        let call = Call {
            id: card.call_id,
            tool: evidence.tool.clone(),
            arguments: arguments.map_err(Error::damaged)?,
            site: evidence.site.clone(),
        };
        let approving = Some(Approving { card: card.id, vote });
        let parsed = Parsed {
            call: Arc::new(call),
            placement: evidence.turn.clone().into(),
            evidence,
            conversation: None,
        };
        match self.pass_through_gate(Pass { approving, ..Pass::new(run, parsed, &content) }).await?
        {
            Passed::Decided(decision) => Ok(decision),
            Passed::Known(_) | Passed::Joined(_) | Passed::Ended(_) => {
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
        let content = evidence.content_key(&self.0.keys, &card.run_id, &card.call_id);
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
            evidence: EvidenceChange::Set(Some(evidence.seal(
                &self.0.keys,
                &card.run_id,
                &card.call_id,
            )?)),
        };
        let frozen = Arc::clone(&run.frozen);
        let needs = Needs { approval: Some(card.id.clone()), ..Needs::default() };
        let denied = self.change_run(run, needs, move |tx, now_ms| {
            let card = cards::claim(tx, &frozen, &card.id, now_ms)?;
            Ok(cards::deny(tx, &frozen, card, denial, now_ms))
        });
        denied.await?.map_err(cards::already)
    }

    async fn approval_for(&self, caller: &Caller, id: &ApprovalId) -> Result<ApprovalRecord> {
        let record =
            self.0.store.approval(id).await?.filter(|record| record.tenant == caller.tenant);
        if !record.iter().flat_map(|record| &record.reserved_for).any(|member| caller.is(member)) {
            caller.may(Action::SeeCards)?;
        }
        record.ok_or(Error::NotFound("approval"))
    }

    /// The caller's name, if they may decide this card. No role opens one that is reserved,
    /// unless it needs other people too.
    pub(crate) async fn decider(&self, caller: &Caller, id: &ApprovalId) -> Result<Name> {
        let record =
            self.0.store.approval(id).await?.filter(|record| record.tenant == caller.tenant);
        let Some((card, member)) = record.and_then(|card| {
            let member = card.reserved_for.clone()?;
            Some((card, member))
        }) else {
            return caller.may(Action::Approve).cloned();
        };
        let needs_others = async || {
            let evidence = self.stored_evidence(&card.run_id, &card.call_id).await?;
            let asks = evidence.and_then(|evidence| evidence.asks_of(id));
            Ok::<_, Error>(asks.is_some_and(|asks| votes::is_restricted(&asks)))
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

    async fn pending_card(&self, id: &ApprovalId) -> Result<(ApprovalRecord, Evidence)> {
        let read = async || self.0.store.approval(id).await?.ok_or(Error::NotFound("approval"));
        let card = read().await?;
        let evidence = self.stored_evidence(&card.run_id, &card.call_id).await?;
        // Read again: someone who decided it meanwhile may have changed or erased the evidence.
        let card = read().await?;
        if card.status != ApprovalStatus::Pending {
            return Err(cards::already(card.status));
        }
        Ok((card, evidence.ok_or_else(|| Error::damaged("a pending card has no evidence"))?))
    }

    async fn card(&self, record: ApprovalRecord) -> Result<(Card, Option<Quorum>)> {
        let evidence = self.stored_evidence(&record.run_id, &record.call_id).await?;
        let asks =
            evidence.as_ref().and_then(|evidence| evidence.asks_of(&record.id)).unwrap_or_default();
        let quorum = match &evidence {
            Some(evidence) if record.status == ApprovalStatus::Pending => {
                Some(self.quorum_of(&record, evidence).await?)
            }
            _ => None,
        };
        let quotation = evidence.as_ref().and_then(|evidence| evidence.explanation.clone());
        let (tool, arguments) =
            evidence.map(|evidence| (evidence.tool, evidence.arguments)).unzip();
        let mut reserved_for = None;
        if let Some(member) = &record.reserved_for {
            reserved_for =
                Some(self.run_of(&record).await?.frozen.name_of(member).unwrap_or(member).clone());
        }
        let (mut remember, mut project) = (Vec::new(), None);
        if record.status == ApprovalStatus::Pending {
            remember = Ask::offered_rules(&asks);
        }
        if !remember.is_empty() {
            project = Project::of(&self.run_of(&record).await?.frozen);
        }
        let card = Card {
            remember,
            project,
            approvals_missing: quorum.as_ref().map_or(0, |quorum| quorum.missing(&record.votes)),
            reserved_for,
            quotation,
            id: record.id,
            run_id: record.run_id,
            tool_call_id: record.call_id,
            status: record.status,
            created_at_ms: record.created_at_ms,
            expires_at_ms: record.expires_at_ms,
            votes: record.votes,
            decided_by: record.decided_by,
            decided_at_ms: record.decided_at_ms,
            tool,
            arguments,
            asks,
        };
        Ok((card, quorum))
    }
}
