//! Indexes: searchable sets of documents, which the platform keeps. Lockgate keeps only their marks.

use std::collections::BTreeMap;

use lockgate_gate::{FrozenRun, Name, permissions::IndexMarks};
use lockgate_store::ObjectKey;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Named, Object, Result,
    admin::{given, new_name},
    watched::{Seen, key},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IndexSource {
    #[default]
    Upload,
    Crawl,
    Connection,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NewIndex {
    pub source: IndexSource,
    /// Whether a crawl signs in.
    pub login: bool,
    pub trusted: bool,
}

/// A field that is absent stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct IndexChange {
    pub source: Option<IndexSource>,
    pub login: Option<bool>,
    /// It must be given with another `source` for an index that is trusted.
    pub trusted: Option<bool>,
    /// The marks that the caller saw, or null if they saw no such index. With others, nothing changes.
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<NewIndex>)]
    pub expect: Option<Option<NewIndex>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Index {
    pub source: IndexSource,
    pub login: bool,
    pub trusted: bool,
    /// Only a crawl without a login is.
    pub public: bool,
    /// New each time that it becomes trusted, so that trust which was withdrawn stays withdrawn.
    pub trust_id: Option<Name>,
}

impl Object for Index {
    const KIND: &str = "index";
}

impl NewIndex {
    fn is_public(&self) -> bool {
        self.source == IndexSource::Crawl && !self.login
    }

    pub(super) fn assumed_marks(&self) -> IndexMarks {
        IndexMarks {
            trust: self.trusted.then(|| Name::constant("assumed")),
            public: self.is_public(),
        }
    }
}

impl Index {
    fn as_set(&self) -> NewIndex {
        NewIndex { source: self.source, login: self.login, trusted: self.trusted }
    }

    pub(super) fn marks(&self) -> IndexMarks {
        IndexMarks { trust: self.trust_id.clone(), public: self.public }
    }
}

/// An index that was frozen with neither mark has nothing to lose.
fn worth_watching(run: &FrozenRun) -> impl Iterator<Item = &Name> {
    let indexes = run.agent.iter().flat_map(|agent| &agent.bounds.indexes);
    indexes.filter(|(_, frozen)| **frozen != IndexMarks::default()).map(|(name, _)| name)
}

pub fn watched_indexes(tenant: &Name, run: &FrozenRun) -> Vec<ObjectKey> {
    worth_watching(run).map(|name| key::<Index>(tenant, name)).collect()
}

pub fn observe_indexes(seen: &Seen, run: &FrozenRun) -> BTreeMap<Name, IndexMarks> {
    worth_watching(run)
        .filter_map(|name| Some((name.clone(), seen.get::<Index>(name)?.marks())))
        .collect()
}

impl Lockgate {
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

    /// As [`Lockgate::put_index`], but it keeps the marks that are not given.
    pub async fn change_index(
        &self,
        caller: &Caller,
        name: &Name,
        change: IndexChange,
    ) -> Result<Named<Index>> {
        let mut edit = self.edit(caller).await?;
        let earlier = edit.get::<Index>(name).await?;
        let current = earlier.as_ref().map(Index::as_set);
        match change.expect {
            Some(None) if current.is_some() => {
                return Err(Error::Conflict(format!("there is an index named `{name}` already")));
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
            )));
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
        self.edit(caller).await?.remove(name).await
    }
}
