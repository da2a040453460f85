//! Who may decide a card, and whose approval it still lacks.

use std::collections::BTreeSet;

use lockgate_gate::{Ask, FrozenRun, Name, Reviewer};
use lockgate_store::CastVote;

use crate::{Error, Result};

fn group(ask: &Ask) -> Option<&Name> {
    match &ask.reviewer {
        Reviewer::Human { group } => group.as_ref(),
        Reviewer::Auto => None,
    }
}

/// The groups that `asks` name and that no vote stands for yet.
pub fn outstanding(asks: &[Ask], votes: &[CastVote]) -> BTreeSet<Name> {
    let has_voted = |group: &Name| votes.iter().any(|vote| vote.groups.contains(group));
    asks.iter().filter_map(group).filter(|group| !has_voted(group)).cloned().collect()
}

/// Someone's vote, which stands for each of the card's groups that they are in.
pub fn vote_of(by: &Name, is_in: impl Fn(&Name) -> bool, asks: &[Ask]) -> Result<CastVote> {
    if !asks.iter().any(|ask| group(ask).is_none_or(&is_in)) {
        return Err(Error::Forbidden(format!(
            "this card is for {}",
            listed(&outstanding(asks, &[]))
        )));
    }
    Ok(CastVote {
        by: by.clone(),
        groups: outstanding(asks, &[]).into_iter().filter(is_in).collect(),
    })
}

/// Fails if an approval would bring the card no nearer.
pub fn counts(vote: &CastVote, outstanding: &BTreeSet<Name>) -> Result<()> {
    if outstanding.is_empty() || outstanding.iter().any(|group| vote.groups.contains(group)) {
        return Ok(());
    }
    Err(Error::Conflict(format!("this card now waits only for {}", listed(outstanding))))
}

pub fn refuse_own_run(run: &FrozenRun, by: &Name) -> Result<()> {
    if run.created_by == *by || run.invoker.as_ref() == Some(by) {
        return Err(Error::Forbidden(
            "this tenant bars a run's invoker from approving its calls".into(),
        ));
    }
    Ok(())
}

fn listed(groups: &BTreeSet<Name>) -> String {
    groups.iter().map(|group| format!("`{group}`")).collect::<Vec<_>>().join(" and ")
}
