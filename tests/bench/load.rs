//! A closed-loop load on one thread. It checks every answer, and is lean because it shares the
//! machine with the server.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use crate::{airline::Airline, servers::Server};

#[derive(Clone, Copy)]
pub struct Measured {
    pub rate: f64,
    pub median: Duration,
    pub p99: Duration,
}

pub struct Connection {
    stream: TcpStream,
    received: Vec<u8>,
}

pub async fn drive(
    server: &mut Server,
    airline: &Airline,
    connections: usize,
    length: Duration,
) -> Result<Measured> {
    let start = Instant::now();
    drive_while(server, airline, connections, move || start.elapsed() < length).await
}

pub async fn drive_while(
    server: &mut Server,
    airline: &Airline,
    connections: usize,
    goes_on: impl Fn() -> bool + Clone + Send + 'static,
) -> Result<Measured> {
    let next = Arc::new(AtomicU64::new(server.calls));
    let mut clients = JoinSet::new();
    let start = Instant::now();
    for _ in 0..connections {
        let mut connection = Connection::open(server.address).await?;
        let (protocol, calls, next) =
            (Arc::clone(&server.protocol), Arc::clone(&airline.calls), Arc::clone(&next));
        let goes_on = goes_on.clone();
        clients.spawn(async move {
            let mut times = Vec::new();
            while goes_on() {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let call = &calls[number as usize % calls.len()];
                let (request, sent) = (protocol.request(number, call), Instant::now());
                let answer = connection.exchange(&request).await?;
                times.push(sent.elapsed());
                ensure!(
                    protocol.gives(answer, &call.verdict),
                    "expected {}: {answer}",
                    call.verdict
                );
            }
            Ok(times)
        });
    }
    let mut times = clients.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    ensure!(!times.is_empty(), "no call was made");
    times.sort();
    server.calls = next.load(Ordering::Relaxed);
    Ok(Measured { rate, median: times[times.len() / 2], p99: times[times.len() * 99 / 100] })
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: Vec::with_capacity(4096) })
    }

    /// The body of a successful answer.
    pub async fn exchange(&mut self, request: &str) -> Result<&str> {
        self.stream.write_all(request.as_bytes()).await?;
        self.received.clear();
        let body = loop {
            ensure!(self.stream.read_buf(&mut self.received).await? > 0, "the server hung up");
            if let Some(body) = whole_body(&self.received)? {
                break body;
            }
        };
        let answer = std::str::from_utf8(&self.received)?;
        ensure!(answer.starts_with("HTTP/1.1 20"), "{answer}");
        Ok(&answer[body..])
    }
}

/// Where the body starts, once all of it is here.
fn whole_body(received: &[u8]) -> Result<Option<usize>> {
    let Some(end) = received.windows(4).position(|window| window == b"\r\n\r\n") else {
        return Ok(None);
    };
    let mut headers =
        std::str::from_utf8(&received[..end])?.lines().filter_map(|line| line.split_once(": "));
    let (_, length) = headers
        .find(|(name, _)| name.eq_ignore_ascii_case("content-length"))
        .context("no length")?;
    Ok((received.len() >= end + 4 + length.parse::<usize>()?).then_some(end + 4))
}
