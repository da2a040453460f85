//! Finds the rules that may bear on another, so that thousands are not compared pair by pair.

use std::collections::BTreeMap;

use super::{
    Entry,
    region::{Key, Region},
};
use crate::literal::Literal;

/// In a file of up to this many rules, each is compared with all the others.
const EXHAUSTIVE_MAX: usize = 200;
/// Of a longer list of rules that are filed together, a rule is compared with this many at the
/// start, at the end, and on either side of itself.
const WINDOW: usize = 16;
/// A rule that names more values than this is not filed under them.
const MEMBERS_MAX: usize = 64;

/// Each rule is filed under the values of the one thing that best tells it from the others, such as
/// its tool or its payee. Rules are known by their rank in the order of precedence.
pub struct Index<'e, 'r> {
    filed: BTreeMap<&'e Key<'r>, BTreeMap<Literal, Vec<usize>>>,
    unfiled: Vec<usize>,
}

impl<'e, 'r> Index<'e, 'r> {
    pub fn new(entries: &'e [Entry<'r>]) -> Self {
        let mut index = Self { filed: BTreeMap::new(), unfiled: Vec::new() };
        if entries.len() <= EXHAUSTIVE_MAX {
            index.unfiled.extend(0..entries.len());
            return index;
        }
        let choices = |entry: &'e Entry<'r>| {
            let short = entry.region.constraints.iter();
            let short = short.filter(|(_, own)| own.set.stretches().len() <= MEMBERS_MAX);
            short.filter_map(|(key, own)| Some((key, own.set.members()?)))
        };
        let mut counts = BTreeMap::<_, usize>::new();
        for (key, members) in entries.iter().flat_map(choices) {
            members.into_iter().for_each(|member| *counts.entry((key, member)).or_default() += 1);
        }
        for (rank, entry) in entries.iter().enumerate() {
            let crowd = |(key, members): &(&'e Key<'r>, Vec<Literal>)| {
                members.iter().map(|member| counts[&(*key, member.clone())]).max()
            };
            match choices(entry).min_by_key(crowd) {
                Some((key, members)) => members.into_iter().for_each(|member| {
                    index.filed.entry(key).or_default().entry(member).or_default().push(rank);
                }),
                None => index.unfiled.push(rank),
            }
        }
        index
    }

    /// The ranks of the rules to compare with `region`, which belongs to the rule of `rank`.
    pub fn near(&self, region: &Region<'r>, rank: usize) -> Vec<usize> {
        let filed = region.constraints.iter().filter_map(|(key, own)| {
            let lists = self.filed.get(key)?;
            Some(own.set.members()?.into_iter().filter_map(|member| lists.get(&member)))
        });
        let mut near = Vec::new();
        for list in filed.flatten().chain([&self.unfiled]) {
            if list.len() <= EXHAUSTIVE_MAX {
                near.extend(list);
                continue;
            }
            let own = list.partition_point(|other| *other < rank);
            for start in [0, own.saturating_sub(WINDOW), own, list.len() - WINDOW] {
                near.extend(list[start..].iter().take(WINDOW));
            }
        }
        near.sort_unstable();
        near.dedup();
        near.retain(|other| *other != rank);
        near
    }
}
