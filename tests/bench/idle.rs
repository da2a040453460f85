//! What a server writes while nothing happens, and the CPU that it spends on callers who only wait.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use lockgate_client::private_server::SUBCOMMAND;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sqlx::{Connection as _, Executor, PgConnection};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::{
    Args, Targets,
    airline::Airline,
    load::{self, Connection},
    servers::{ADMIN_TOKEN, Database, Protocol, Server, post},
    stats::median,
    usage::{bytes_written, cpu_seconds},
};

/// The chores that write run every minute at the slowest. Past that, only a search for what a crash
/// left unlogged comes round, and it reads.
const WRITES_WINDOW: Duration = Duration::from_secs(61);
/// Each stream gets one keep-alive comment in this time.
const WAITERS_WINDOW: Duration = Duration::from_secs(15);
/// Long enough for the log and the overview's counts to take in the last call.
const SETTLING_TIME: Duration = Duration::from_secs(12);
const WAKING_TIMEOUT: Duration = Duration::from_secs(30);
/// Each has a long poll on a card, and a stream of its events.
const WAITING_RUNS: usize = 2_048;
const IDLE_RUNS: usize = 10;

struct PrivateServer(Child);

pub async fn measure_writes(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let mut servers = start_both(args, airline, scratch, IDLE_RUNS).await?;
    for server in &mut servers {
        load::drive(server, airline, 4, Duration::from_secs(1)).await?;
    }
    let mut private = PrivateServer::start(args, &scratch.join("private"))?;
    // Once after each start, SQLite's log is emptied, since it could hold what was erased.
    sleep(WRITES_WINDOW + SETTLING_TIME).await;
    let mut postgres = connect(args, IDLE_RUNS).await?;
    // Otherwise autovacuum would tidy up after the calls in the middle of a round.
    postgres.execute("VACUUM ANALYZE").await?;

    let pids = [servers[0].pid(), servers[1].pid(), private.0.id()];
    let written = async || {
        let select = "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8";
        let log: f64 = sqlx::query_scalar(select).fetch_one(&mut postgres).await?;
        Ok([bytes_written(pids[0])?, bytes_written(pids[1])? + log, bytes_written(pids[2])?])
    };
    let rates = median_rates(args, WRITES_WINDOW, written).await?;
    ensure!(private.0.try_wait()?.is_none(), "the private server ended");
    for server in &mut servers {
        load::drive(server, airline, 1, Duration::from_millis(100)).await?;
    }
    for (name, rate) in ["SQLite", "PostgreSQL", "the private server"].into_iter().zip(rates) {
        targets.at_most(&format!("MB written in an idle day, {name}"), rate * 86_400.0 / 1e6, 20.0);
    }
    Ok(())
}

pub async fn measure_waiters(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let servers = start_both(args, airline, scratch, WAITING_RUNS).await?;
    let mut waiters = Vec::new();
    for server in &servers {
        waiters.push(start_waiting(server, airline).await?);
    }
    sleep(SETTLING_TIME).await;

    let select = "SELECT pid FROM pg_stat_activity \
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
    let mut postgres = connect(args, WAITING_RUNS).await?;
    let used = async || {
        let backends: Vec<i32> = sqlx::query_scalar(select).fetch_all(&mut postgres).await?;
        let theirs = backends.into_iter().map(|pid| cpu_seconds(pid.cast_unsigned()));
        let theirs = theirs.sum::<Result<f64>>()?;
        Ok([cpu_seconds(servers[0].pid())?, cpu_seconds(servers[1].pid())? + theirs])
    };
    let rates = median_rates(args, WAITERS_WINDOW, used).await?;
    for (server, waiters) in servers.iter().zip(waiters) {
        wake(server, waiters).await?;
    }
    for (name, rate) in ["SQLite", "PostgreSQL, with its backends"].into_iter().zip(rates) {
        let what = format!("percent of a core for {} waiters, {name}", 2 * WAITING_RUNS);
        targets.at_most(&what, rate * 100.0, 2.0);
    }
    Ok(())
}

async fn start_both(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    runs: usize,
) -> Result<[Server; 2]> {
    Ok([
        Server::lockgate("SQLite", args, airline, scratch, Database::Sqlite, runs).await?,
        Server::lockgate("PostgreSQL", args, airline, scratch, Database::Postgres, runs).await?,
    ])
}

/// To the database of the server that has this many runs.
async fn connect(args: &Args, runs: usize) -> Result<PgConnection> {
    Ok(PgConnection::connect(&format!("{}/postgres_{runs}", args.postgres)).await?)
}

/// How fast each of `totals` rises in a second, in its median round.
async fn median_rates<const N: usize>(
    args: &Args,
    window: Duration,
    mut totals: impl AsyncFnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let mut rounds = [const { Vec::new() }; N];
    for _ in 0..args.rounds {
        let (start, before) = (Instant::now(), totals().await?);
        sleep(window).await;
        let (after, seconds) = (totals().await?, start.elapsed().as_secs_f64());
        for (rates, (before, after)) in rounds.iter_mut().zip(before.into_iter().zip(after)) {
            rates.push((after - before) / seconds);
        }
    }
    println!("per second, in each round: {rounds:.4?}");
    Ok(rounds.map(median))
}

fn runs_of(server: &Server) -> Result<&[(String, String)]> {
    match &*server.protocol {
        Protocol::App(runs) => Ok(runs),
        Protocol::Opa => anyhow::bail!("{} has no runs", server.name),
    }
}

/// Gives each run a card, and returns the long poll on it and the run's stream.
async fn start_waiting(server: &Server, airline: &Airline) -> Result<Vec<[TcpStream; 2]>> {
    let asks = airline.calls.iter().filter(|call| call.verdict == "require_approval").cycle();
    let (mut connection, mut waiters) = (Connection::open(server.address).await?, Vec::new());
    for ((id, token), call) in runs_of(server)?.iter().zip(asks) {
        let body = format!(r#"{{"tool_call_id":"asks",{}}}"#, call.members());
        let ask = |query| post(&format!("/v1/runs/{id}/calls{query}"), token, &body);
        let answer = connection.exchange(&ask("")).await?;
        ensure!(server.protocol.gives(answer, &call.verdict), "{answer}");
        let poll = send(server.address, &ask("?wait=3600")).await?;
        let follow = format!(
            "GET /v1/runs/{id}/events HTTP/1.1\r\nhost: localhost\r\n\
             authorization: Bearer {token}\r\naccept: text/event-stream\r\n\r\n"
        );
        let mut stream = send(server.address, &follow).await?;
        read_until(&mut stream, "run.created").await?;
        waiters.push([poll, stream]);
    }
    Ok(waiters)
}

/// Ends each run, and fails unless its waiters were still there to hear of it.
async fn wake(server: &Server, waiters: Vec<[TcpStream; 2]>) -> Result<()> {
    let mut connection = Connection::open(server.address).await?;
    for ((id, _), [mut poll, mut stream]) in runs_of(server)?.iter().zip(waiters) {
        connection.exchange(&post(&format!("/v1/runs/{id}/end"), ADMIN_TOKEN, "")).await?;
        read_until(&mut poll, r#""verdict":"deny""#).await?;
        read_until(&mut stream, "run.ended").await?;
    }
    Ok(())
}

async fn send(address: SocketAddr, request: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(request.as_bytes()).await?;
    Ok(stream)
}

async fn read_until(stream: &mut TcpStream, expected: &str) -> Result<()> {
    let mut received = Vec::with_capacity(4096);
    while !String::from_utf8_lossy(&received).contains(expected) {
        let read = timeout(WAKING_TIMEOUT, stream.read_buf(&mut received)).await;
        ensure!(
            matches!(read, Ok(Ok(1..))),
            "expected {expected}: {}",
            String::from_utf8_lossy(&received)
        );
    }
    Ok(())
}

impl PrivateServer {
    fn start(args: &Args, dir: &Path) -> Result<Self> {
        lockgate_runtime::DataDir::open(dir)?;
        let mut command = Command::new(&args.lockgate);
        command.arg(SUBCOMMAND).arg(dir).env_clear().stdin(Stdio::null());
        Ok(Self(command.stderr(fs::File::create(dir.with_extension("log"))?).spawn()?))
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
