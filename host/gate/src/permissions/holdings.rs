//! What a run has been granted, and what it has really done.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Access, IndexMarks, Mark, Marks, Permission, RunAgent, RunKind};
use crate::Name;

/// It only grows, apart from `yolo`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Holdings {
    /// What approvals have granted to the run.
    pub grants: BTreeSet<Grant>,
    /// What its allowed calls required.
    pub used: BTreeSet<Permission>,
    /// Those of the agent's listed indexes that it has searched.
    pub searched: BTreeSet<Name>,
    /// One of the definition's own tools has given it untrusted output.
    pub has_untrusted_output: bool,
    /// It may have written to a trusted source, so none is trusted any more.
    pub has_touched_sources: bool,
    /// Its person has approved a card that warned of all three marks.
    pub was_warned: bool,
    /// Its person has chosen to skip the cards that follow from that.
    pub yolo: bool,
}

/// A permission that a run was given by an approval, for the rest of the run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    /// What the run may now do.
    pub permission: Permission,
    /// The one host or connection that it is for. With none, it is the permission itself, within
    /// the role's limits.
    pub target: Option<String>,
}

/// Where a run stands before a call. Policies get this as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = HeldPermissions)]
#[non_exhaustive]
pub struct Standing {
    /// The permissions that it holds now.
    pub held: BTreeSet<Permission>,
    /// The marks of all that it holds.
    pub marks: Vec<Mark>,
    /// The permissions that it has really used so far.
    pub used: BTreeSet<Permission>,
    /// The marks that it has really exercised so far.
    pub exercised: Vec<Mark>,
    /// The permissions that this call's tool requires.
    pub required: BTreeSet<Permission>,
}

impl Holdings {
    /// Whether exactly this grant is in `grants`. What the role gives does not count.
    pub fn has(&self, permission: Permission, target: Option<&str>) -> bool {
        self.grants.contains(&Grant { permission, target: target.map(Into::into) })
    }
}

impl RunAgent {
    /// A permission that a console run's role leaves open is not held until it is used.
    pub fn held(&self, holdings: &Holdings) -> BTreeSet<Permission> {
        let is_held = |permission: &Permission| match self.bounds.access(*permission) {
            Access::Held => {
                !self.bounds.leaves_open(*permission) || holdings.used.contains(permission)
            }
            Access::Askable(_) => holdings.has(*permission, None),
            _ => false,
        };
        Permission::ALL.iter().copied().filter(is_held).collect()
    }

    /// `now` is how the indexes stand: distrusting one counts for searches already made.
    pub fn standing(
        &self,
        holdings: &Holdings,
        now: &BTreeMap<Name, IndexMarks>,
        required: &[Permission],
    ) -> Standing {
        let (held, indexes) = (self.held(holdings), self.bounds.indexes_as_of(now));
        let by_permission = holdings
            .used
            .iter()
            .filter(|used| **used != Permission::SearchIndexes || indexes.is_empty());
        let by_index =
            holdings.searched.iter().filter_map(|name| indexes.get(name)).map(IndexMarks::marks);
        let by_content = Mark::OutsideContent
            .when(holdings.has_untrusted_output || self.kind == RunKind::Visitor);
        let exercised: Marks =
            by_permission.map(|used| used.marks()).chain(by_index).chain([by_content]).collect();
        Standing {
            marks: self.bounds.marks(&held, &indexes).iter().collect(),
            held,
            used: holdings.used.clone(),
            exercised: exercised.iter().collect(),
            required: required.iter().copied().collect(),
        }
    }
}
