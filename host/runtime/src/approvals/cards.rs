//! Lists cards, and shows them to approvers.

use std::sync::Arc;

use lockgate_api::{ApprovalQuery, Card, CardPage, Error, Project, Result};
use lockgate_gate::{ApprovalId, Ask};
use lockgate_ledger::ApprovalStatus;
use lockgate_store::{ApprovalFilter, ApprovalRecord, Store};

use super::{quorum::Quorum, webhooks::Webhooks};
use crate::{
    calls::EvidenceStore,
    clock::Clock,
    decide::Decider,
    identity::{Action, Caller},
    objects::Objects,
    remembered::RememberedRules,
    runs::Runs,
    secrets::Keys,
};

const CARDS_IN_A_PAGE: u64 = 100;
/// A page ends early once its cards' arguments pass this.
const PAGE_BYTES: usize = 8 << 20;

/// Lists cards, and takes votes on them.
pub struct Approvals {
    pub(super) store: Arc<Store>,
    pub(super) keys: Arc<Keys>,
    pub(super) clock: Clock,
    pub(super) objects: Arc<Objects>,
    pub(super) decider: Arc<Decider>,
    pub(super) evidence: Arc<EvidenceStore>,
    pub(super) rules: Arc<RememberedRules>,
    pub(super) runs: Arc<Runs>,
    pub(super) webhooks: Arc<Webhooks>,
}

impl Approvals {
    #[expect(clippy::too_many_arguments, reason = "they are all that it can reach")]
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        clock: &Clock,
        objects: &Arc<Objects>,
        decider: &Arc<Decider>,
        evidence: &Arc<EvidenceStore>,
        rules: &Arc<RememberedRules>,
        runs: &Arc<Runs>,
        webhooks: &Arc<Webhooks>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            clock: clock.clone(),
            objects: Arc::clone(objects),
            decider: Arc::clone(decider),
            evidence: Arc::clone(evidence),
            rules: Arc::clone(rules),
            runs: Arc::clone(runs),
            webhooks: Arc::clone(webhooks),
        })
    }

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
        let mut page = CardPage::new(Vec::new(), None);
        let mut bytes = 0;
        for record in self.store.approvals(&filter).await? {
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

    /// The card, and its quorum if it is pending. An overdue card is expired first.
    pub async fn card_and_quorum(
        &self,
        caller: &Caller,
        id: &ApprovalId,
    ) -> Result<(Card, Option<Quorum>)> {
        let mut record = self.approval_for(caller, id).await?;
        if record.status == ApprovalStatus::Pending && record.expires_at_ms <= self.clock.now_ms() {
            self.runs.expire_card(&*self.runs.run_of(&record).await?, id).await?;
            record = self.approval_for(caller, id).await?;
        }
        self.card(record).await
    }

    pub(super) async fn approval_for(
        &self,
        caller: &Caller,
        id: &ApprovalId,
    ) -> Result<ApprovalRecord> {
        let record = self.store.approval(id).await?.filter(|record| record.tenant == caller.tenant);
        if !record.iter().flat_map(|record| &record.reserved_for).any(|member| caller.is(member)) {
            caller.may(Action::SeeCards)?;
        }
        record.ok_or(Error::NotFound("approval"))
    }

    async fn card(&self, record: ApprovalRecord) -> Result<(Card, Option<Quorum>)> {
        let evidence = self.evidence.stored_evidence(&record.run_id, &record.call_id).await?;
        let asks =
            evidence.as_ref().and_then(|evidence| evidence.asks_of(&record.id)).unwrap_or_default();
        let quorum = match &evidence {
            Some(evidence) if record.status == ApprovalStatus::Pending => {
                Some(self.quorum_of(&record, evidence).await?)
            }
            _ => None,
        };
        let origins = evidence.iter().flat_map(|own| own.origins_of(&record.id)).collect();
        let quotation = evidence.as_ref().and_then(|evidence| evidence.explanation.clone());
        let (tool, arguments) =
            evidence.map(|evidence| (evidence.tool, evidence.arguments)).unzip();
        let mut reserved_for = None;
        if let Some(member) = &record.reserved_for {
            reserved_for = Some(
                self.runs.run_of(&record).await?.frozen.name_of(member).unwrap_or(member).clone(),
            );
        }
        let (mut remember, mut project) = (Vec::new(), None);
        if record.status == ApprovalStatus::Pending {
            remember = Ask::offered_rules(&asks);
        }
        if !remember.is_empty() {
            project = Project::of(&self.runs.run_of(&record).await?.frozen);
        }
        let ApprovalRecord { id, run_id, call_id, status, created_at_ms, expires_at_ms, .. } =
            record;
        let mut card = Card::new(id, run_id, call_id, status, created_at_ms, expires_at_ms);
        card.approvals_missing = quorum.as_ref().map_or(0, |quorum| quorum.missing(&record.votes));
        (card.votes, card.reserved_for) = (record.votes, reserved_for);
        (card.decided_by, card.decided_at_ms) = (record.decided_by, record.decided_at_ms);
        (card.tool, card.arguments, card.quotation) = (tool, arguments, quotation);
        (card.asks, card.origins, card.remember, card.project) = (asks, origins, remember, project);
        Ok((card, quorum))
    }
}
