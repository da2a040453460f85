//! Things that are published in numbered versions, each a blob that never changes.

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Lockgate, Object, Result};

/// The digest of each version, from the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Versions(pub Vec<Digest>);

impl Versions {
    /// Returns its number. Adding the latest again adds nothing.
    pub(crate) fn add(&mut self, digest: Digest) -> u64 {
        if self.0.last() != Some(&digest) {
            self.0.push(digest);
        }
        self.0.len() as u64
    }
}

impl Lockgate {
    /// `wanted` is a name for its latest version, or `NAME:VERSION`.
    pub(crate) async fn find_version<T: Object>(
        &self,
        tenant: &Name,
        wanted: &str,
        versions: fn(T) -> Versions,
    ) -> Result<(Name, u64, Digest)> {
        let missing = || Error::NotFound(T::KIND);
        let (name, number) =
            wanted.split_once(':').map_or((wanted, None), |(name, number)| (name, Some(number)));
        let name = name.parse().map_err(|_| missing())?;
        let Versions(all) = versions(self.object(tenant, &name).await?.ok_or_else(missing)?);
        let number = number.map_or(Ok(all.len()), str::parse).map_err(|_| missing())?;
        Ok((name, number as u64, *all.get(number.wrapping_sub(1)).ok_or_else(missing)?))
    }
}
