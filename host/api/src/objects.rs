//! What a tenant keeps by name, and pages of it.

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

/// The digest of each version, from the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Versions(pub Vec<Digest>);

impl Versions {
    /// Adds a version, unless it is the latest already, and returns its number.
    pub fn add(&mut self, digest: Digest) -> u64 {
        if self.0.last() != Some(&digest) {
            self.0.push(digest);
        }
        self.0.len() as u64
    }
}

/// Something that a tenant keeps, with its name.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Named<T> {
    /// The name, which is unique among its kind in the tenant.
    pub name: Name,
    /// The thing itself. In JSON, its fields are beside `name`.
    #[serde(flatten)]
    pub value: T,
}

impl<T> Named<T> {
    #[doc(hidden)]
    pub fn new(name: Name, value: T) -> Self {
        Self { name, value }
    }
}

/// One page of a list.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Page<T> {
    /// The items, in order of name.
    #[schema(inline)]
    pub items: Vec<Named<T>>,
    /// The `after` of the next page. Null on the last page.
    pub next: Option<Name>,
}

/// Reads a field that is there, so that one which is absent can be told from one which is null.
pub(crate) fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
