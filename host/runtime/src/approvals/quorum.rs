//! Who may decide a card, and whose approval it still lacks.
//!
//! A card has a seat for each person that a group must give. A person fills one seat, however many
//! of the groups they are in, so votes are matched to seats.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_api::{ConflictKind, Error, Evidence, Result, Settings, Vote};
use lockgate_gate::{Ask, FrozenRun, Name, Reviewer, permissions::Answerer};
use lockgate_ledger::CastVote;
use lockgate_store::ApprovalRecord;

use super::cards::Approvals;
use crate::{calls::own_people, identity::ADMIN};

pub(crate) const SELF_APPROVAL_BARRED: &str =
    "this tenant bars a run's invoker from approving its calls";

/// The approvals that one card needs.
#[derive(Clone, Default)]
pub struct Quorum {
    /// A group's name, once for each person that it must give.
    seats: Vec<Name>,
    /// The fewest people in all, where an ask names no group.
    people: usize,
    /// The owner of a personal connection, who must approve besides the others.
    owner: Option<Name>,
    /// The run's creator and invoker, where the tenant does not let them approve at all.
    barred: Vec<Name>,
    /// The same, where they are only left out of the count.
    uncounted: Vec<Name>,
    /// The votes on the call's earlier cards.
    earlier: Vec<CastVote>,
}

impl Quorum {
    fn new(asks: &[Ask], run: &FrozenRun, card: &ApprovalRecord, settings: &Settings) -> Self {
        let mut quorum = Self::of_reviewers(asks.iter().map(|ask| &ask.reviewer));
        let own = own_people(run).cloned();
        let is_for_the_user = asks.iter().all(|ask| ask.answerer() == Some(&Answerer::User));
        if settings.bar_self_approval && !is_for_the_user {
            quorum.barred = own.clone().collect();
        }
        if is_restricted(asks) {
            quorum.owner = card.reserved_for.as_ref().and_then(|id| run.name_of(id)).cloned();
            if !settings.count_own_vote {
                // The admin token is nobody's own, and could act as any member anyway.
                quorum.uncounted = own.filter(|name| name.as_str() != ADMIN).collect();
            }
        }
        quorum
    }

    fn of_reviewers<'a>(reviewers: impl Iterator<Item = &'a Reviewer>) -> Self {
        let mut wanted = BTreeMap::<Option<&Name>, usize>::new();
        for reviewer in reviewers {
            let (group, count) = match reviewer {
                Reviewer::Human { group, approvers } => (group.as_ref(), *approvers as usize),
                Reviewer::Auto => (None, 1),
            };
            let most = wanted.entry(group).or_default();
            *most = count.max(*most);
        }
        let seats =
            wanted.iter().filter_map(|(group, count)| Some(vec![(*group)?.clone(); *count]));
        Self {
            seats: seats.flatten().collect(),
            people: wanted.get(&None).copied().unwrap_or(0),
            ..Self::default()
        }
    }

    /// Someone's vote, if they may cast it.
    pub fn vote_of(
        &self,
        by: &Name,
        is_in: impl Fn(&Name) -> bool,
        decision: Vote,
    ) -> Result<CastVote> {
        let named: BTreeSet<_> = self.seats.iter().cloned().collect();
        let groups: Vec<_> = named.iter().filter(|group| is_in(group)).cloned().collect();
        let is_owner = self.owner.as_ref() == Some(by);
        let refusal = match decision {
            _ if groups.is_empty() && self.people == 0 && !is_owner => {
                format!("this card is for {}", listed(&named, " and "))
            }
            Vote::Approve if self.barred.contains(by) => SELF_APPROVAL_BARRED.into(),
            Vote::Approve if self.uncounted.contains(by) && !is_owner => format!(
                "`{by}` created or invoked this run, and so does not count towards a card that \
                 names a group or needs several people"
            ),
            _ => return Ok(CastVote { by: by.clone(), groups }),
        };
        Err(Error::Forbidden(refusal))
    }

    /// How many more people must approve.
    pub fn missing(&self, votes: &[CastVote]) -> usize {
        let counted = self.counted(votes);
        let empty_seats = self.seats.len() - self.seats_filled(&counted);
        let lacks_owner = self.lacking_owner(votes).is_some();
        let others = empty_seats.max(self.people.saturating_sub(counted.len()));
        others + usize::from(lacks_owner)
    }

    /// How many more must approve after `vote`. Fails if it would bring the card no nearer.
    pub fn missing_after(&self, votes: &[CastVote], vote: &CastVote) -> Result<usize> {
        let before = self.missing(votes);
        let after = self.missing(&[votes, std::slice::from_ref(vote)].concat());
        if after == 0 || after < before {
            return Ok(after);
        }
        let mut waiting = format!("this card waits for {before} more");
        let groups = self.open_groups(votes);
        if !groups.is_empty() {
            waiting += &format!(", from {}", listed(&groups, " or "));
        }
        if let Some(owner) = self.lacking_owner(votes) {
            waiting += &format!(", and one must be `{owner}`");
        }
        if votes.iter().any(|earlier| earlier.by == vote.by) {
            waiting = format!("`{}` has already approved, and counts once: {waiting}", vote.by);
        }
        Err(Error::conflict(ConflictKind::VoteNotNeeded, waiting))
    }

    /// The groups from which one more person would fill a seat.
    pub fn open_groups(&self, votes: &[CastVote]) -> BTreeSet<Name> {
        let counted = self.counted(votes);
        let filled = self.seats_filled(&counted);
        let mut groups: BTreeSet<_> = self.seats.iter().cloned().collect();
        groups.retain(|group| {
            self.seats_filled(&[&counted[..], &[vec![group.clone()]]].concat()) > filled
        });
        groups
    }

    fn lacking_owner(&self, votes: &[CastVote]) -> Option<&Name> {
        self.owner.as_ref().filter(|owner| votes.iter().all(|vote| vote.by != **owner))
    }

    /// For each person who counts, the groups that they can stand for. Whoever stood for a group on
    /// an earlier card of this call cannot stand for another now.
    fn counted(&self, votes: &[CastVote]) -> Vec<Vec<Name>> {
        let mut people = BTreeMap::new();
        for CastVote { by, groups } in votes {
            if !self.barred.contains(by) && !self.uncounted.contains(by) {
                people.insert(by, groups.clone());
            }
        }
        for earlier in self.earlier.iter().filter(|earlier| !earlier.groups.is_empty()) {
            if let Some(groups) = people.get_mut(&earlier.by) {
                groups.retain(|group| earlier.groups.contains(group));
            }
        }
        people.into_values().collect()
    }

    /// The size of a maximum bipartite matching, by augmenting paths.
    fn seats_filled(&self, people: &[Vec<Name>]) -> usize {
        let mut holders = vec![None; self.seats.len()];
        let is_seated = |person: &usize| {
            self.seat(*person, people, &mut holders, &mut vec![false; self.seats.len()])
        };
        (0..people.len()).filter(is_seated).count()
    }

    /// Finds `person` a seat, moving its holder to another if need be.
    fn seat(
        &self,
        person: usize,
        people: &[Vec<Name>],
        holders: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        for (seat, group) in self.seats.iter().enumerate() {
            if people[person].contains(group)
                && !std::mem::replace(&mut tried[seat], true)
                && holders[seat].is_none_or(|holder| self.seat(holder, people, holders, tried))
            {
                holders[seat] = Some(person);
                return true;
            }
        }
        false
    }
}

impl Approvals {
    pub(crate) async fn quorum_of(
        &self,
        card: &ApprovalRecord,
        evidence: &Evidence,
    ) -> Result<Quorum> {
        let asks =
            evidence.asks_of(&card.id).ok_or_else(|| Error::damaged("a card has no asks"))?;
        let (run, settings) =
            (self.runs.run_of(card).await?, self.objects.settings_of(&card.tenant).await?);
        let mut quorum = Quorum::new(&asks, &run.frozen, card, &settings);
        for (id, _) in evidence.cards().take_while(|(id, _)| *id != card.id) {
            let earlier = self.store.approval(id).await?;
            quorum.earlier.extend(earlier.into_iter().flat_map(|earlier| earlier.votes));
        }
        Ok(quorum)
    }
}

/// Whether one of the asks names a group or needs several people.
pub fn is_restricted(asks: &[Ask]) -> bool {
    asks.iter().any(|ask| ask.reviewer.is_restricted())
}

fn listed(groups: &BTreeSet<Name>, between: &str) -> String {
    groups.iter().map(|group| format!("`{group}`")).collect::<Vec<_>>().join(between)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a*2` asks for two of the group `a`, and `*3` for any three.
    fn quorum(asks: &str) -> Quorum {
        let reviewer = |ask: &str| {
            let (group, count) = ask.split_once('*').unwrap_or((ask, "1"));
            Reviewer::Human { group: group.parse().ok(), approvers: count.parse().unwrap() }
        };
        Quorum::of_reviewers(asks.split(' ').map(reviewer).collect::<Vec<_>>().iter())
    }

    /// `x:ab` is a vote by `x`, who is in the groups `a` and `b`.
    fn votes(text: &str) -> Vec<CastVote> {
        let vote = |vote: &str| {
            let (by, groups) = vote.split_once(':').unwrap();
            let groups = groups.chars().map(|group| group.to_string().parse().unwrap());
            CastVote { by: by.parse().unwrap(), groups: groups.collect() }
        };
        text.split_whitespace().map(vote).collect()
    }

    #[test]
    fn each_seat_takes_another_person() {
        for (asks, cast, missing, open) in [
            ("a b", "", 2, "a b"),
            ("a b", "x:ab", 1, "a b"),
            ("a b", "x:ab x:ab", 1, "a b"),
            ("a b", "x:ab y:a", 0, ""),
            ("a b", "x:ab y:b", 0, ""),
            ("a b", "x:a y:a", 1, "b"),
            ("a b c", "x:abc y:ab z:a", 0, ""),
            ("a b c", "x:ab y:ab z:ab", 1, "c"),
            ("a a", "x:a", 0, ""),
            ("a*2 a b", "x:ab y:ab", 1, "a b"),
            ("*1 a", "x:a", 0, ""),
            ("*3 a", "x: y: z:", 1, "a"),
            ("*3 a", "x:a y:", 1, ""),
        ] {
            let (quorum, cast) = (quorum(asks), votes(cast));
            let groups: Vec<_> = quorum.open_groups(&cast).iter().map(Name::to_string).collect();
            assert_eq!((quorum.missing(&cast), &*groups.join(" ")), (missing, open), "{asks}");
        }
    }

    #[test]
    fn nobody_stands_for_another_group_on_a_later_card() {
        for (earlier, missing) in [("x:a", 1), ("x:b", 0), ("x:", 0), ("y:a", 0)] {
            let quorum = Quorum { earlier: votes(earlier), ..quorum("b") };
            assert_eq!(quorum.missing(&votes("x:b")), missing, "{earlier}");
        }
    }
}
