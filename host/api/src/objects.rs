//! What a tenant keeps by name, and pages of it.

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::error::Result;

/// The digest of each version, from the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Versions(pub Vec<Digest>);

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Named<T> {
    pub name: Name,
    #[serde(flatten)]
    pub value: T,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Page<T> {
    /// In order of name.
    #[schema(inline)]
    pub items: Vec<Named<T>>,
    /// Null on the last page.
    pub next: Option<Name>,
}

impl Versions {
    /// Returns its number. Adding the latest again adds nothing.
    pub fn add(&mut self, digest: Digest) -> u64 {
        if self.0.last() != Some(&digest) {
            self.0.push(digest);
        }
        self.0.len() as u64
    }
}

/// Reads a field that is there, so that one which is absent can be told from one which is null.
pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

impl<T> Named<T> {
    #[doc(hidden)]
    pub fn new(name: Name, value: T) -> Self {
        Self { name, value }
    }
}
