//! A tenant's log: an RFC 6962 Merkle tree over the heads of its chains.

use std::ops::Range;

use lockgate_gate::{Digest, RunId};
use serde::{Deserialize, Serialize};
use tlog_tiles::{EMPTY_HASH, Hash, node_hash, record_hash};

/// One entry of the log. Its compact JSON is a leaf of the tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum LogEntry {
    #[serde(rename = "run.created")]
    RunCreated { at_ms: u64, run_id: RunId, created_at_ms: u64, seq: u64, hash: Digest },
    #[serde(rename = "run.head")]
    RunHead {
        at_ms: u64,
        run_id: RunId,
        seq: u64,
        hash: Digest,
        /// The times of the first and the last event that this entry adds. Version 0.1.0 logged none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        events_at_ms: Option<[u64; 2]>,
    },
    #[serde(rename = "audit.head")]
    AuditHead { at_ms: u64, seq: u64, hash: Digest },
}

/// The roots of a tree's full subtrees, the largest first: all that appending needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    size: u64,
    peaks: Vec<Digest>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the log's tree cannot grow: its size does not fit its hashes")]
pub struct BrokenTree;

fn node(left: Digest, right: Digest) -> Digest {
    Digest::from_bytes(node_hash(Hash(*left.as_bytes()), Hash(*right.as_bytes())).0)
}

impl Frontier {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Digest {
        let root = self.peaks.iter().rev().copied().reduce(|right, left| node(left, right));
        root.unwrap_or(Digest::from_bytes(EMPTY_HASH.0))
    }

    /// Returns the hash of each subtree that the leaf completes, from its own upwards.
    pub fn append(&mut self, leaf: &str) -> Result<Vec<Digest>, BrokenTree> {
        self.append_subtree(0, Digest::from_bytes(record_hash(leaf.as_bytes()).0)).ok_or(BrokenTree)
    }

    /// `None` if no subtree of 2^`level` leaves can start here.
    pub fn append_subtree(&mut self, level: u32, mut hash: Digest) -> Option<Vec<Digest>> {
        let width = 1_u64.checked_shl(level).filter(|width| self.size.is_multiple_of(*width))?;
        let (merges, mut completed) = ((self.size >> level).trailing_ones(), vec![hash]);
        self.size = self.size.checked_add(width)?;
        for _ in 0..merges {
            hash = node(self.peaks.pop()?, hash);
            completed.push(hash);
        }
        self.peaks.push(hash);
        Some(completed)
    }
}

/// The fewest subtrees that cover these leaves, each as its level and its last leaf.
pub fn subtrees(mut leaves: Range<u64>) -> impl Iterator<Item = (u32, u64)> {
    std::iter::from_fn(move || {
        let level = leaves
            .end
            .checked_sub(leaves.start)?
            .checked_ilog2()?
            .min(leaves.start.trailing_zeros());
        leaves.start += 1 << level;
        Some((level, leaves.start - 1))
    })
}

#[cfg(test)]
mod tests {
    use tlog_tiles::{Error, HashReader, prove_record, stored_hashes, tree_hash};

    use super::*;

    struct Stored(Vec<Hash>);

    impl HashReader for Stored {
        fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, Error> {
            Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
        }
    }

    #[test]
    fn a_tree_that_has_lost_a_hash_takes_no_leaf() {
        assert_eq!(Frontier { size: 1, peaks: Vec::new() }.append("leaf"), Err(BrokenTree));
    }

    #[test]
    fn roots_and_proofs_are_those_of_another_implementation() {
        let (mut frontier, mut completed, mut stored) =
            (Frontier::default(), Vec::new(), Stored(Vec::new()));
        for size in 1..=40 {
            let leaf = size.to_string();
            completed.push(frontier.append(&leaf).unwrap());
            stored.0.extend(stored_hashes(size - 1, leaf.as_bytes(), &stored).unwrap());
            assert_eq!(frontier.root().as_bytes(), &tree_hash(size, &stored).unwrap().0);

            for shown in 0..size {
                let (mut folded, mut hashes) = (Frontier::default(), Vec::new());
                for (level, last) in
                    [0..shown, shown..shown + 1, shown + 1..size].into_iter().flat_map(subtrees)
                {
                    let hash = completed[last as usize][level as usize];
                    folded.append_subtree(level, hash).unwrap();
                    hashes.push(Hash(*hash.as_bytes()));
                }
                assert_eq!(folded, frontier);
                if size.is_power_of_two() {
                    assert!(
                        prove_record(size, shown, &stored)
                            .unwrap()
                            .iter()
                            .all(|hash| hashes.contains(hash))
                    );
                }
            }
        }
        assert!(frontier.append_subtree(4, Digest::of("")).is_none());
        assert!(frontier.append_subtree(64, Digest::of("")).is_none());
    }
}
