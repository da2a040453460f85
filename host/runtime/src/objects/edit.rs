//! One change to a tenant's objects, in a transaction.

use lockgate_api::{Error, Named, Result};
use lockgate_gate::Name;
use lockgate_store::{AdminTx, ObjectRecord};

use super::kinds::Object;

/// One owner's change to their tenant, in progress.
pub struct Edit {
    pub tx: AdminTx,
    pub by: Name,
    pub now_ms: u64,
}

impl Edit {
    pub async fn get<T: Object>(&mut self, name: &Name) -> Result<Option<T>> {
        self.tx
            .object(T::KIND, name.as_str())
            .await?
            .map(|stored| T::read(&stored.value))
            .transpose()
    }

    /// Commits nothing yet.
    pub async fn set<T: Object>(
        &mut self,
        name: &Name,
        value: Option<&T>,
        secret: Option<Vec<u8>>,
    ) -> Result<()> {
        let value = value.map(serde_json::to_string).transpose().map_err(Error::damaged)?;
        let record = value.map(|value| ObjectRecord { value, secret });
        Ok(self.tx.set(T::KIND, name.as_str(), record, &self.by, self.now_ms).await?)
    }

    pub async fn put<T: Object>(
        mut self,
        name: &Name,
        value: T,
        secret: Option<Vec<u8>>,
    ) -> Result<Named<T>> {
        self.set(name, Some(&value), secret).await?;
        self.tx.commit().await?;
        Ok(Named::new(name.clone(), value))
    }

    pub async fn remove<T: Object>(mut self, name: &Name) -> Result<Named<T>> {
        let value = self.get::<T>(name).await?.ok_or(Error::NotFound(T::KIND))?;
        self.set::<T>(name, None, None).await?;
        self.tx.commit().await?;
        Ok(Named::new(name.clone(), value))
    }
}
