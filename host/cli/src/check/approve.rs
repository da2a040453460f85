//! Approves a card, as however many people it needs.

use lockgate_api::{Error, Member, Role, Vote};
use lockgate_gate::{Decision, Name, Reviewer, Verdict};
use lockgate_runtime::{Runtime, identity::Caller};

/// Approves each card of a call that asks, and returns the call's last decision.
pub async fn approve(runtime: &Runtime, mut decision: Decision) -> Result<Decision, Error> {
    let (admin, mut people) = (Caller::admin(), 0);
    while let Some(id) =
        decision.approval_id.take_if(|_| decision.verdict == Verdict::RequireApproval)
    {
        let card = runtime.approvals.approval(&admin, &id).await?;
        let group = |reviewer: &Reviewer| match reviewer {
            Reviewer::Human { group, .. } => group.clone(),
            Reviewer::Auto => None,
        };
        // The admin made the run, and so is the one that a card can be reserved for.
        let voter = if card.reserved_for.is_some() && card.votes.is_empty() {
            admin.clone()
        } else {
            people += 1;
            let name: Name = format!("approver-{people}").parse().map_err(Error::damaged)?;
            let groups = card.asks.iter().filter_map(|ask| group(&ask.reviewer)).collect();
            let member = Member::new(name.clone(), [Role::Approver].into(), groups, None, None);
            Caller::of_member(admin.tenant.clone(), name, member)
        };
        decision = runtime.approvals.decide_approval(&voter, &id, Vote::Approve.into()).await?.call;
    }
    Ok(decision)
}
