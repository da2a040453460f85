//! Indexes: searchable sets of documents, which the platform keeps. Lockgate keeps only their marks.

use std::collections::BTreeMap;

use lockgate_api::{Error, Index, IndexChange, Named, NewIndex, Result};
use lockgate_gate::{FrozenRun, Name, permissions::IndexMarks};
use lockgate_store::ObjectKey;

use super::Agents;
use crate::{
    identity::Caller,
    objects::{ObjectValues, new_name, object_key},
};

/// An index that was frozen with neither mark has nothing to lose.
fn worth_watching(run: &FrozenRun) -> impl Iterator<Item = &Name> {
    let indexes = run.agent.iter().flat_map(|agent| &agent.bounds.indexes);
    indexes.filter(|(_, frozen)| **frozen != IndexMarks::default()).map(|(name, _)| name)
}

pub fn index_keys(tenant: &Name, run: &FrozenRun) -> Vec<ObjectKey> {
    worth_watching(run).map(|name| object_key::<Index>(tenant, name)).collect()
}

pub fn observe_indexes(seen: &ObjectValues, run: &FrozenRun) -> BTreeMap<Name, IndexMarks> {
    worth_watching(run)
        .filter_map(|name| Some((name.clone(), seen.get::<Index>(name)?.marks())))
        .collect()
}

impl Agents {
    /// Trusting counts from the next publish. Distrusting counts at once, in live runs too.
    pub async fn put_index(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewIndex,
    ) -> Result<Named<Index>> {
        let whole = IndexChange {
            source: Some(new.source),
            login: Some(new.login),
            trusted: Some(new.trusted),
            expect: None,
        };
        self.change_index(caller, name, whole).await
    }

    /// As [`Agents::put_index`], but it keeps the marks that are not given.
    pub async fn change_index(
        &self,
        caller: &Caller,
        name: &Name,
        change: IndexChange,
    ) -> Result<Named<Index>> {
        let mut edit = caller.administer(&self.objects).await?;
        let earlier = edit.get::<Index>(name).await?;
        let current = earlier.as_ref().map(Index::as_set);
        match change.expect {
            Some(None) if current.is_some() => {
                return Err(Error::Conflict(
                    format!("there is an index named `{name}` already").into(),
                ));
            }
            Some(expected) if expected != current => return Err(Error::Changed("index")),
            _ => {}
        }
        let current = current.unwrap_or_default();
        let new = NewIndex {
            source: change.source.unwrap_or(current.source),
            login: change.login.unwrap_or(current.login),
            trusted: change.trusted.unwrap_or(current.trusted),
        };
        // Neither is safe to assume: the trust was for other documents, and nobody asked to withdraw it.
        if current.trusted && new.source != current.source && change.trusted.is_none() {
            return Err(Error::Conflict(format!(
                "`{name}` is trusted: say whether its new source is too (--trusted or --untrusted)"
            ).into()));
        }
        let trust_id = earlier
            .filter(|earlier| earlier.source == new.source)
            .and_then(|earlier| earlier.trust_id)
            .map_or_else(|| new_name(edit.now_ms), Ok)?;
        let index = Index {
            source: new.source,
            login: new.login,
            trusted: new.trusted,
            public: new.is_public(),
            trust_id: new.trusted.then_some(trust_id),
        };
        edit.put(name, index, None).await
    }

    /// It then counts as private and untrusted.
    pub async fn remove_index(&self, caller: &Caller, name: &Name) -> Result<Named<Index>> {
        caller.administer(&self.objects).await?.remove(name).await
    }
}
