//! Lets requests that arrive together share one read. Nobody is given the result of a read that began
//! before they asked, so it is as fresh as a read of their own.

use std::{convert::Infallible, hash::Hash, sync::Arc};

use quick_cache::sync::Cache;
use tokio::{sync::OnceCell, task::yield_now};

/// Bounds what abandoned requests leave behind. An eviction only makes later requests read anew.
const READS_MAX: usize = 1024;

pub(super) struct SharedReads<K, V> {
    /// The reads that have not begun, and so can still be joined.
    joinable: Cache<K, Arc<OnceCell<V>>>,
}

impl<K: Clone + Eq + Hash, V: Clone> SharedReads<K, V> {
    pub fn new() -> Self {
        Self { joinable: Cache::new(READS_MAX) }
    }

    /// The output of `read`, or of the one that another request passed with the same key.
    pub async fn get<F: Future<Output = V>>(&self, key: &K, read: impl FnOnce() -> F) -> V {
        let Ok(shared) =
            self.joinable.get_or_insert_with(key, || Ok::<_, Infallible>(Arc::default()));
        let lead = || async {
            // The other requests that are ready get to join first.
            yield_now().await;
            self.joinable.remove(key);
            read().await
        };
        shared.get_or_init(lead).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, pin::pin};

    use futures_util::{FutureExt, future::join_all};
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn requests_that_arrive_together_share_a_read_of_their_key() {
        let (reads, count) = (SharedReads::new(), Cell::new(0));
        let get = async |key| {
            let read = async || {
                count.set(count.get() + 1);
                key
            };
            reads.get(&key, read).await
        };
        assert_eq!(join_all([1, 2, 1, 1, 2].map(&get)).await, [1, 2, 1, 1, 2]);
        assert_eq!(count.get(), 2);
        get(1).await;
        assert_eq!(count.get(), 3);
    }

    #[tokio::test]
    async fn a_read_that_has_begun_is_not_joined() {
        let reads = SharedReads::new();
        let ((begin, begun), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let early = reads.get(&(), async || {
            begin.send(()).unwrap();
            ended.await.unwrap();
            "valid"
        });
        let late = async {
            begun.await.unwrap();
            let mut late = pin!(reads.get(&(), async || "revoked"));
            assert_eq!(late.as_mut().now_or_never(), None);
            end.send(()).unwrap();
            late.await
        };
        assert_eq!(tokio::join!(early, late), ("valid", "revoked"));
    }

    #[tokio::test]
    async fn a_request_that_is_dropped_leaves_the_read_to_another() {
        let reads = SharedReads::new();
        let mut first = Box::pin(reads.get(&(), async || "first"));
        let mut second = pin!(reads.get(&(), async || "second"));
        assert_eq!([first.as_mut().now_or_never(), second.as_mut().now_or_never()], [None; 2]);
        drop(first);
        assert_eq!(second.await, "second");
    }
}
