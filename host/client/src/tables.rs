//! Requests about a tenant's tables.

use std::{
    io::{self, Read},
    time::Duration,
};

use futures_util::stream;
use lockgate_api::{FoundRows, LoadProgress, RowQuery, Table, TableLoad, TablePatch};
use lockgate_gate::Name;
use reqwest::{Body, Method};
use serde::Deserialize;

use crate::{Client, Result, client::send};

const LOAD_TIMEOUT: Duration = Duration::from_secs(6 * 3600);
const CHUNK_BYTES: u64 = 256 << 10;

impl Client {
    /// Creates or replaces a table from a file, which is sent as it is read.
    pub async fn put_table(
        &self,
        name: &Name,
        file: impl Read + Send + 'static,
        media_type: &str,
        load: &TableLoad,
    ) -> Result<Table> {
        let seconds = load.max_age_seconds.map(|seconds| seconds.to_string());
        let query = [
            ("key", load.key.as_deref()),
            ("max_age_seconds", seconds.as_deref()),
            ("no_max_age", load.no_max_age.then_some("true")),
            ("allow_empty", load.allow_empty.then_some("true")),
            ("any_shape", load.any_shape.then_some("true")),
        ];
        let query: Vec<_> =
            query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let request = self.request(Method::PUT, &["tables", name.as_str()], &query);
        let body = Body::wrap_stream(stream::try_unfold(file, next_chunk));
        send(request.header("content-type", media_type).timeout(LOAD_TIMEOUT).body(body)).await
    }

    pub async fn patch_table(&self, name: &Name, patch: &TablePatch) -> Result<Table> {
        self.patch(&["tables", name.as_str()], patch).await
    }

    pub async fn table(&self, name: &Name) -> Result<Table> {
        self.get(&["tables", name.as_str()], &[]).await
    }

    /// Unless it is forced, it fails if an active bundle declares the table.
    pub async fn delete_table(&self, name: &Name, is_forced: bool) -> Result<Table> {
        let query = [("force", if is_forced { "true" } else { "false" })];
        send(self.request(Method::DELETE, &["tables", name.as_str()], &query)).await
    }

    /// The rows of up to 100 keys.
    pub async fn table_rows(&self, name: &Name, keys: Vec<String>) -> Result<FoundRows> {
        self.post(&["tables", name.as_str(), "lookup"], &RowQuery { keys }).await
    }

    /// `None` unless a replacement of the table is being stored.
    pub async fn load_progress(&self, name: &Name) -> Result<Option<LoadProgress>> {
        #[derive(Deserialize)]
        struct Answer {
            loading: Option<LoadProgress>,
        }
        Ok(self.get::<Answer>(&["tables", name.as_str(), "progress"], &[]).await?.loading)
    }
}

async fn next_chunk<R: Read + Send + 'static>(mut file: R) -> io::Result<Option<(Vec<u8>, R)>> {
    let read = move || {
        let mut chunk = Vec::new();
        let length = file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
        Ok((length > 0).then_some((chunk, file)))
    };
    tokio::task::spawn_blocking(read).await?
}
