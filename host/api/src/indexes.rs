//! Indexes and their marks.

use lockgate_gate::{Name, permissions::IndexMarks};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::objects::given;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IndexSource {
    #[default]
    Upload,
    Crawl,
    Connection,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewIndex {
    pub source: IndexSource,
    /// Whether a crawl signs in.
    pub login: bool,
    pub trusted: bool,
}

/// A field that is absent stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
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
pub struct Index {
    pub source: IndexSource,
    pub login: bool,
    pub trusted: bool,
    /// Only a crawl without a login is.
    pub public: bool,
    /// New each time that it becomes trusted, so that trust which was withdrawn stays withdrawn.
    pub trust_id: Option<Name>,
}

impl NewIndex {
    pub fn is_public(&self) -> bool {
        self.source == IndexSource::Crawl && !self.login
    }

    pub fn assumed_marks(&self) -> IndexMarks {
        IndexMarks {
            trust: self.trusted.then(|| Name::constant("assumed")),
            public: self.is_public(),
        }
    }
}

impl Index {
    pub fn as_set(&self) -> NewIndex {
        NewIndex { source: self.source, login: self.login, trusted: self.trusted }
    }

    pub fn marks(&self) -> IndexMarks {
        IndexMarks { trust: self.trust_id.clone(), public: self.public }
    }
}
