//! Cards, and votes on them.

use lockgate_service::{
    ApprovalQuery, ApprovalStatus, CardDecision, ConflictKind, Error, Reviewer, Role, RuleScope,
    Verdict, Vote,
};

use crate::desk::{Desk, FOR_ONE_PERSON, FOR_TWO_PEOPLE, conflict_of, new_run};

#[tokio::test]
async fn a_card_for_two_needs_two_different_people() {
    let desk = Desk::in_memory().await;
    let ann = desk.member("ann", Role::Approver).await;
    let bob = desk.member("bob", Role::Approver).await;
    let run = desk.run().await;
    let id = desk.refund(&run, "a", FOR_TWO_PEOPLE).await.unwrap().approval_id.unwrap();
    let approve = |who| desk.gate.decide_approval(who, &id, Vote::Approve.into());

    let pending = desk.gate.approvals(&ann, ApprovalQuery::default()).await.unwrap().approvals;
    assert_eq!(pending.iter().map(|card| &card.id).collect::<Vec<_>>(), [&id]);
    assert!(matches!(pending[0].asks[0].reviewer, Reviewer::Human { approvers: 2, .. }));

    let first = approve(&ann).await.unwrap();
    assert_eq!((first.status, first.approvals_missing), (ApprovalStatus::Pending, 1));
    assert_eq!(conflict_of(approve(&ann).await), ConflictKind::VoteNotNeeded);
    assert_eq!(approve(&bob).await.unwrap().call.verdict, Verdict::Allow);

    let card = desk.gate.approval(&ann, &id).await.unwrap();
    let voters: Vec<_> = card.votes.iter().map(|vote| vote.by.as_str()).collect();
    assert_eq!(voters, ["ann", "bob"]);
    let closed = ConflictKind::CardClosed(ApprovalStatus::Approved);
    assert_eq!(conflict_of(approve(&desk.admin).await), closed);
}

#[tokio::test]
async fn a_refused_vote_leaves_the_card_to_be_denied() {
    let desk = Desk::in_memory().await;
    let run = desk.gate.create_run(&desk.admin, new_run()).await.unwrap();
    let agent = desk.gate.authenticate(&run.token).await.unwrap();
    let id = desk.refund(&run.id, "a", FOR_ONE_PERSON).await.unwrap().approval_id.unwrap();

    let own = desk.gate.decide_approval(&agent, &id, Vote::Approve.into()).await;
    assert!(matches!(own, Err(Error::Forbidden(_))), "{own:?}");
    let remember = CardDecision::remember(RuleScope::Run);
    let remembered = desk.gate.decide_approval(&desk.admin, &id, remember).await;
    assert_eq!(conflict_of(remembered), ConflictKind::CannotRemember);

    let deny = CardDecision::deny(Some("offer a voucher".into()));
    let denied = desk.gate.decide_approval(&desk.admin, &id, deny).await.unwrap().call;
    assert_eq!(denied.verdict, Verdict::Deny);
    assert!(denied.reason.message.contains("offer a voucher"), "{denied:?}");
}
