//! Hands a body that is too large to hold to a thread that reads it as a file.

use std::{
    io::{self, Read},
    time::Duration,
};

use axum::body::{Body, Bytes};
use futures_util::StreamExt;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

const CHUNKS_WAITING_MAX: usize = 16;
/// A body must keep up this rate, so that a trickle cannot hold its reader for long.
const BYTES_PER_SECOND_MIN: f64 = 16_384.0;

/// Its reads block. They fail if the body does not arrive whole.
pub struct StreamedBody {
    /// `None` marks the body's end.
    chunks: mpsc::Receiver<io::Result<Option<Bytes>>>,
    unread: Bytes,
    has_ended: bool,
}

/// The reader of `body`, and the work that feeds it. Once the reader is dropped, up to `bytes_max` are
/// still read, since a client that is sending would see a reset instead of the answer.
pub fn stream(
    body: Body,
    bytes_max: u64,
    timeout: Duration,
) -> (StreamedBody, impl Future<Output = ()>) {
    let (sender, chunks) = mpsc::channel(CHUNKS_WAITING_MAX);
    let feed = async move {
        let (mut body, mut bytes, mut time_left) = (body.into_data_stream(), 0, timeout);
        loop {
            let deadline = Instant::now() + time_left;
            let next = match timeout_at(deadline, body.next()).await {
                Ok(next) => next.transpose().map_err(|error| {
                    io::Error::other(format!("the body did not arrive whole: {error}"))
                }),
                Err(_) => Err(io::Error::other("the body took too long to arrive")),
            };
            let length = next.as_ref().ok().and_then(Option::as_ref).map(Bytes::len);
            let earned = Duration::from_secs_f64(length.unwrap_or(0) as f64 / BYTES_PER_SECOND_MIN);
            time_left = timeout.min(deadline.saturating_duration_since(Instant::now()) + earned);
            let is_discarded = sender.send(next).await.is_err();
            bytes += length.unwrap_or(0) as u64;
            if length.is_none() || (is_discarded && bytes > bytes_max) {
                return;
            }
        }
    };
    (StreamedBody { chunks, unread: Bytes::new(), has_ended: false }, feed)
}

impl Read for StreamedBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.has_ended {
            match self.chunks.blocking_recv().ok_or(io::ErrorKind::ConnectionAborted)?? {
                Some(chunk) => self.unread = chunk,
                None => self.has_ended = true,
            }
        }
        let length = buffer.len().min(self.unread.len());
        buffer[..length].copy_from_slice(&self.unread.split_to(length));
        Ok(length)
    }
}
