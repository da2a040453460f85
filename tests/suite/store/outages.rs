//! A database that is contended, full, failed over or cut off.

#![cfg(target_os = "linux")]

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use lockgate_api::CallRequest;
use lockgate_store::{Location, Store};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::block_in_place,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::support::{
    ADMIN_TOKEN, Fixture, Server, TestDatabase, assert_mentions, eventually, refund, repository,
};

/// What operators are promised.
const RECOVERY: Duration = Duration::from_secs(15);

/// A PostgreSQL for one test alone.
struct Cluster {
    script: Child,
    port: u16,
    crash: String,
    standby: String,
}

/// Passes TCP on to a port, as a load balancer or a floating address does.
struct Forwarder {
    port: u16,
    target: Arc<AtomicU16>,
    /// Ends the connections so far.
    close: Arc<Mutex<CancellationToken>>,
    /// Leaves them open, and passes nothing more.
    silence: Arc<Mutex<CancellationToken>>,
}

/// A server with a run.
struct Agent {
    server: Server,
    path: String,
    token: String,
}

impl Cluster {
    fn start() -> Self {
        let report = r#"echo "${LOCKGATE_TEST_POSTGRES##*:}"; printenv LOCKGATE_TEST_POSTGRES_{CRASH,STANDBY}; read -r"#;
        let mut script = Command::new(repository().join("scripts/with-postgres"));
        script.args(["bash", "-c", report]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = script.spawn().unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let mut next = || lines.next().unwrap().unwrap();
        Self { port: next().parse().unwrap(), crash: next(), standby: next(), script }
    }

    fn control(program: &str, action: &str) -> String {
        let output = block_in_place(|| Command::new(program).arg(action).output()).unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Cluster {
    /// Waiting closes the script's input, at which it stops the cluster.
    fn drop(&mut self) {
        let _ = self.script.wait();
    }
}

impl Forwarder {
    async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let forwarder = Self {
            port: listener.local_addr().unwrap().port(),
            target: Arc::new(port.into()),
            close: Arc::default(),
            silence: Arc::default(),
        };
        let Self { target, close, silence, .. } = &forwarder;
        let (target, signals) = (Arc::clone(target), [close, silence].map(Arc::clone));
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let [close, silence] = signals.each_ref().map(|now| now.lock().unwrap().clone());
                let address = ("127.0.0.1", target.load(SeqCst));
                let Ok(mut server) = TcpStream::connect(address).await else { continue };
                [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = close.cancelled() => {}
                        () = silence.cancelled() => std::future::pending().await,
                        _ = copy_bidirectional(&mut client, &mut server) => {}
                    }
                });
            }
        });
        forwarder
    }

    fn switch_to(&self, port: u16) {
        self.target.store(port, SeqCst);
        std::mem::take(&mut *self.close.lock().unwrap()).cancel();
    }

    fn silence_open_connections(&self) {
        std::mem::take(&mut *self.silence.lock().unwrap()).cancel();
    }
}

fn url(port: u16) -> String {
    format!("postgres://lockgate@127.0.0.1:{port}/postgres")
}

impl Agent {
    async fn of(command: &mut Command) -> Self {
        let server = block_in_place(|| Server::spawn(command));
        let (path, token) = server.run(json!({})).await;
        Self { server, path, token }
    }

    async fn on_postgres(port: u16, files: &TestDatabase) -> Self {
        let mut command = crate::support::lockgate(&["serve", "--listen", "127.0.0.1:0"]);
        command.args(["--bundle", "examples/refunds", "--database", &url(port), "--data"]);
        Self::of(command.arg(files.dir()).env("LOCKGATE_ADMIN_TOKEN", ADMIN_TOKEN)).await
    }

    fn new_call() -> Value {
        let id = CallRequest::new_id();
        json!({"tool_call_id": id, "tool": "refund", "arguments": refund(&id, 1)})
    }

    async fn call(&self) -> u16 {
        self.server
            .post(&format!("{}/calls", self.path), &self.token, Self::new_call())
            .await
            .status
    }

    /// `/healthz` and `/readyz`.
    async fn probes(&self) -> [u16; 2] {
        [self.server.get("/healthz", "").await.status, self.server.get("/readyz", "").await.status]
    }

    async fn recovers(&self) {
        let start = Instant::now();
        let recovered = async {
            while self.call().await != 200 || self.probes().await != [200, 200] {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(RECOVERY, recovered).await.unwrap_or_else(|_| panic!("{}", self.server.log()));
        println!("recovered in {:?}", start.elapsed());
        for _ in 0..20 {
            assert_eq!(self.call().await, 200);
        }
    }

    async fn failed_writes(&self) -> u64 {
        let metrics = self.server.get("/metrics", ADMIN_TOKEN).await.text;
        let name = "lockgate_store_failures_total{operation=\"write\"} ";
        metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap()
    }

    /// Fills the disk, and holds that the server is then unready until `make_room`, with no traffic.
    async fn outlasts_a_full_disk(&self, make_room: impl FnOnce()) {
        assert_eq!((self.probes().await, self.failed_writes().await), ([200, 200], 0));
        eventually("a full disk", async || {
            let batch = json!({"calls": (0..64).map(|_| Self::new_call()).collect::<Vec<_>>()});
            let path = format!("{}/batches", self.path);
            self.server.post(&path, &self.token, batch).await.text.contains("the store failed")
        })
        .await;
        eventually("no room even for one call", async || self.call().await == 503).await;
        for _ in 0..3 {
            assert_eq!(self.probes().await, [200, 503]);
            sleep(Duration::from_millis(600)).await;
        }
        assert!(self.failed_writes().await >= 2);
        make_room();
        eventually("readiness", async || self.probes().await == [200, 200]).await;
        self.recovers().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stores_that_start_together_on_a_new_file_all_open() {
    for _ in 0..20 {
        let database = TestDatabase::sqlite();
        let location: Location = database.url().parse().unwrap();
        let opened = futures_util::future::join_all((0..4).map(|_| Store::open(&location))).await;
        for store in opened {
            store.unwrap().close().await;
        }
    }
}

/// The same race, held at its worst moment: another server has the write lock of a new file.
#[tokio::test]
async fn a_store_waits_for_another_that_is_creating_the_file() {
    let database = TestDatabase::sqlite();
    let other = rusqlite::Connection::open(database.dir().join("lockgate.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let location = database.url().parse().unwrap();
    let finish = async {
        sleep(Duration::from_millis(500)).await;
        other.execute_batch("ROLLBACK").unwrap();
    };
    tokio::join!(Store::open(&location), finish).0.unwrap().ping().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite_a_full_disk_is_not_ready() {
    let database = TestDatabase::sqlite();
    let agent = Agent::of(&mut Server::command_after("trap '' XFSZ", &database)).await;
    let limit_files = |current| {
        let pid = Pid::from_raw(agent.server.pid().cast_signed());
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    let log = std::fs::metadata(database.dir().join("lockgate.db-wal")).unwrap();
    limit_files(Some(log.len() + (256 << 10)));
    agent.outlasts_a_full_disk(|| limit_files(None)).await;
    assert_eq!(database.count("events WHERE run NOT IN (SELECT number FROM runs)").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_full_disk_is_not_ready() {
    let (cluster, files) = (Cluster::start(), TestDatabase::sqlite());
    Cluster::control(&cluster.crash, "full");
    let agent = Agent::on_postgres(cluster.port, &files).await;
    agent.outlasts_a_full_disk(|| drop(Cluster::control(&cluster.crash, "plain"))).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_it_recovers_from_a_standby_and_follows_a_promotion() {
    let (cluster, files) = (Cluster::start(), TestDatabase::sqlite());
    let forwarder = Forwarder::to(cluster.port).await;
    let agent = Agent::on_postgres(forwarder.port, &files).await;
    let standby = Cluster::control(&cluster.standby, "start").parse().unwrap();
    let visit_standby = async || {
        forwarder.switch_to(standby);
        for _ in 0..8 {
            assert_eq!((agent.call().await, agent.probes().await[1]), (503, 503));
            sleep(Duration::from_millis(250)).await;
        }
    };
    visit_standby().await;
    // Only new connections go back to the primary. Any that was made to the standby stays open.
    forwarder.target.store(cluster.port, SeqCst);
    agent.recovers().await;
    assert!(agent.failed_writes().await >= 8);

    visit_standby().await;
    Cluster::control(&cluster.standby, "promote");
    agent.recovers().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_it_recovers_from_silent_connections_and_stops_despite_them() {
    let (cluster, files) = (Cluster::start(), TestDatabase::sqlite());
    let forwarder = Forwarder::to(cluster.port).await;
    let mut agent = Agent::on_postgres(forwarder.port, &files).await;
    assert_eq!(agent.call().await, 200);

    // The silence falls in mid-transaction, so its backend is left holding the run's lock.
    let mut direct = PgConnection::connect(&url(cluster.port)).await.unwrap();
    direct.execute("BEGIN; LOCK calls IN EXCLUSIVE MODE").await.unwrap();
    let cut_off = async {
        let blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'calls'::regclass";
        while direct.fetch_optional(blocked).await.unwrap().is_none() {
            sleep(Duration::from_millis(10)).await;
        }
        forwarder.silence_open_connections();
        direct.execute("COMMIT").await.unwrap();
        agent.recovers().await;
    };
    assert_eq!(tokio::join!(agent.call(), cut_off).0, 503);

    // Now nothing answers at all, not even on a new connection.
    let unanswered = TcpListener::bind("127.0.0.1:0").await.unwrap();
    forwarder.target.store(unanswered.local_addr().unwrap().port(), SeqCst);
    forwarder.silence_open_connections();
    let stopped = timeout(Duration::from_secs(30), agent.server.terminate()).await;
    assert!(stopped.expect("SIGTERM does not end it").success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_slow_statement_is_not_taken_for_silence() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let slow = "
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(9); RETURN NULL; END';
        CREATE TRIGGER slow BEFORE INSERT ON calls EXECUTE FUNCTION slow()";
    fixture.database.execute(slow).await;
    assert_mentions(run.call("1", "refund", refund("a", 1)).await.verdict, "allow");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_it_is_not_ready_while_commits_wait_for_a_standby() {
    let (cluster, files) = (Cluster::start(), TestDatabase::sqlite());
    let agent = Agent::on_postgres(cluster.port, &files).await;
    let mut direct = PgConnection::connect(&url(cluster.port)).await.unwrap();
    direct.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'").await.unwrap();
    direct.execute("SELECT pg_reload_conf()").await.unwrap();

    let calls = async { while agent.call().await == 200 {} };
    let unready = async {
        let noticed = eventually("a 503", async || agent.probes().await == [200, 503]);
        timeout(RECOVERY, noticed).await.expect("it stays ready");
        assert_eq!(agent.failed_writes().await, 0);
        let end =
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        direct.execute(end).await.unwrap();
    };
    tokio::join!(calls, unready);

    // A write has failed by now, so the next check makes a trial write, which hangs too.
    assert_eq!(timeout(RECOVERY, agent.probes()).await.expect("the check hangs")[1], 503);
    direct.execute("ALTER SYSTEM RESET synchronous_standby_names").await.unwrap();
    direct.execute("SELECT pg_reload_conf()").await.unwrap();
    agent.recovers().await;
}
