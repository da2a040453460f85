//! Which rules, Rego lines and Cedar policies the tests reached.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::Name;
use lockgate_policy::description::{Description, Named};

/// Each policy's branches, in the order that it numbers them.
#[derive(Default)]
pub struct Branches(BTreeMap<Name, Vec<Named>>);

/// The branches that have been reached so far.
#[derive(Default)]
pub struct Coverage {
    reached: BTreeMap<Name, BTreeSet<Named>>,
}

/// How much of one policy was reached.
pub struct PolicyCoverage<'a> {
    pub policy: &'a Name,
    /// It is zero if the policy's module does not measure coverage.
    pub branches: usize,
    pub missed: Vec<&'a Named>,
}

impl From<Vec<(Name, Option<Description>)>> for Branches {
    fn from(described: Vec<(Name, Option<Description>)>) -> Self {
        let branches =
            |(policy, own): (_, Option<Description>)| (policy, own.unwrap_or_default().branches);
        Self(described.into_iter().map(branches).collect())
    }
}

impl Coverage {
    /// `reached` holds positions in the policy's list of `branches`.
    pub fn add(&mut self, branches: &Branches, policy: &Name, reached: &[u32]) {
        let Some(branches) = branches.0.get(policy) else { return };
        let reached = reached.iter().filter_map(|index| branches.get(*index as usize));
        self.reached.entry(policy.clone()).or_default().extend(reached.cloned());
    }

    pub fn by_policy<'a>(&self, branches: &'a Branches) -> Vec<PolicyCoverage<'a>> {
        let of_policy = |(policy, all): (&'a Name, &'a Vec<Named>)| {
            let is_missed =
                |branch: &&Named| self.reached.get(policy).is_none_or(|set| !set.contains(branch));
            let missed = all.iter().filter(is_missed).collect();
            PolicyCoverage { policy, branches: all.len(), missed }
        };
        branches.0.iter().map(of_policy).collect()
    }
}

impl PolicyCoverage<'_> {
    pub fn reached(&self) -> usize {
        self.branches - self.missed.len()
    }

    /// Returns `None` if the policy's module does not measure coverage.
    pub fn percent(&self) -> Option<f64> {
        (self.branches > 0).then(|| 100.0 * self.reached() as f64 / self.branches as f64)
    }
}
