//! Starts each server, and says how to ask it about a call.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use lockgate_gate::Digest;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

use crate::{
    Args,
    airline::{Airline, Call},
    load::Connection,
    usage,
};

pub const ADMIN_TOKEN: &str = "only-for-this-benchmark";

pub struct Server {
    pub name: &'static str,
    pub address: SocketAddr,
    pub protocol: Arc<Protocol>,
    /// How many calls it has answered.
    pub calls: u64,
    child: Child,
    log: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Database {
    Sqlite,
    Postgres,
}

pub enum Protocol {
    /// Each run's id and token.
    App(Vec<(String, String)>),
    Opa,
}

impl Protocol {
    /// The request for the `number`th call. Neighbours go to different runs, so that few share a page.
    pub fn request(&self, number: u64, call: &Call) -> String {
        match self {
            Self::App(runs) => {
                let scrambled = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let (id, token) = &runs[(scrambled >> 32) as usize % runs.len()];
                let body =
                    format!(r#"{{"tool_call_id":"toolu_{scrambled:016x}",{}}}"#, call.members());
                post(&format!("/v1/runs/{id}/calls"), token, &body)
            }
            Self::Opa => post(
                "/v1/data/airline/verdict",
                "",
                &format!(r#"{{"input":{{{}}}}}"#, call.members()),
            ),
        }
    }

    pub fn gives(&self, answer: &str, verdict: &str) -> bool {
        let field = if matches!(self, Self::Opa) { r#""result":""# } else { r#""verdict":""# };
        answer.split_once(field).is_some_and(|(_, rest)| rest.starts_with(verdict))
    }
}

pub fn post(path: &str, token: &str, body: &str) -> String {
    let bearer =
        if token.is_empty() { String::new() } else { format!("authorization: Bearer {token}\r\n") };
    let length = body.len();
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\n{bearer}content-type: application/json\r\n\
         content-length: {length}\r\n\r\n{body}"
    )
}

impl Server {
    pub async fn lockgate(
        name: &'static str,
        args: &Args,
        airline: &Airline,
        scratch: &Path,
        database: Database,
        runs: usize,
    ) -> Result<Self> {
        let store = format!("{database:?}_{runs}").to_lowercase();
        let data = scratch.join(&store);
        let mut command = Self::serve(args, &data, &args.bundle)?;
        if let Database::Postgres = database {
            let mut admin = PgConnection::connect(&format!("{}/postgres", args.postgres)).await?;
            sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {store}")))
                .execute(&mut admin)
                .await?;
            command.arg("--database").arg(format!("{}/{store}?sslmode=disable", args.postgres));
        }
        let mut server = Self::start(name, command, "--listen", None).await?;
        server.add_runs(airline, runs).await?;
        Ok(server)
    }

    /// One of several on the database at `url`.
    pub async fn replica(
        name: &'static str,
        args: &Args,
        scratch: &Path,
        url: &str,
    ) -> Result<Self> {
        let mut command = Self::serve(args, &scratch.join(name), &args.bundle)?;
        command.args(["--database", url]).env("LOCKGATE_EVIDENCE_KEY", "5a".repeat(32));
        Self::start(name, command, "--listen", None).await
    }

    pub async fn watching(
        name: &'static str,
        args: &Args,
        data: &Path,
        bundle: &Path,
    ) -> Result<Self> {
        Self::start(name, Self::serve(args, data, bundle)?, "--listen", None).await
    }

    /// As `watching` the airline bundle, with a log that waits a day.
    pub async fn unlogged(name: &'static str, args: &Args, data: &Path) -> Result<Self> {
        let mut command = Self::serve(args, data, &args.bundle)?;
        command.env("LOCKGATE_LOG_DELAY_SECONDS", "86400");
        Self::start(name, command, "--listen", None).await
    }

    /// As `watching` the airline bundle, with connections that may reach loopback.
    pub async fn brokering(name: &'static str, args: &Args, data: &Path) -> Result<Self> {
        let mut command = Self::serve(args, data, &args.bundle)?;
        command.env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true");
        Self::start(name, command, "--listen", None).await
    }

    /// As `watching` the airline bundle, with compiled code kept in `cache_dir`.
    pub async fn with_cache_dir(
        name: &'static str,
        args: &Args,
        data: &Path,
        cache_dir: &Path,
    ) -> Result<Self> {
        let mut command = Self::serve(args, data, &args.bundle)?;
        command.env("LOCKGATE_CACHE_DIR", cache_dir);
        Self::start(name, command, "--listen", None).await
    }

    fn serve(args: &Args, data: &Path, bundle: &Path) -> Result<Command> {
        let mut command = Command::new(&args.lockgate);
        command.arg("serve").arg("--data").arg(data).arg("--bundle").arg(bundle);
        command
            .env_clear()
            .env("LOCKGATE_ADMIN_TOKEN", ADMIN_TOKEN)
            .stderr(File::create(data.with_extension("log"))?);
        Ok(command)
    }

    /// A command of Lockgate's that talks to this server, with an empty cache.
    pub fn command(&self, args: &Args) -> Command {
        let mut command = Command::new(&args.lockgate);
        command
            .env_clear()
            .env("LOCKGATE_URL", format!("http://{}", self.address))
            .env("LOCKGATE_TOKEN", ADMIN_TOKEN);
        command
    }

    /// Returns the policy digest of the last.
    pub async fn add_runs(&mut self, airline: &Airline, count: usize) -> Result<Option<Digest>> {
        self.add_runs_like(&format!(r#"{{"bundle":"airline","tools":{}}}"#, airline.tools), count)
            .await
    }

    pub async fn add_runs_like(&mut self, run: &str, count: usize) -> Result<Option<Digest>> {
        let mut connection = Connection::open(self.address).await?;
        let create = post("/v1/runs", ADMIN_TOKEN, run);
        let mut runs =
            if let Protocol::App(runs) = &*self.protocol { runs.clone() } else { Vec::new() };
        let mut digest = None;
        for _ in 0..count {
            let run: lockgate_api::RunCreated =
                serde_json::from_str(connection.exchange(&create).await?)?;
            digest = Some(run.policy_digest);
            runs.push((run.id.to_string(), run.token));
        }
        self.protocol = Arc::new(Protocol::App(runs));
        Ok(digest)
    }

    /// Its request log is off, so that the decision log is all that it writes.
    pub async fn opa(name: &'static str, args: &Args, log: Option<&Path>) -> Result<Self> {
        let mut command = Command::new(&args.opa);
        command.args(["run", "--server", "--log-level=error", "--skip-version-check"]);
        command.arg(args.airline.join("reference.rego")).stderr(Stdio::null());
        if let Some(log) = log {
            command.arg("--set=decision_logs.console=true").stderr(File::create(log)?);
        }
        Self::start(name, command, "--addr", log.map(Into::into)).await
    }

    async fn start(
        name: &'static str,
        mut command: Command,
        address_flag: &str,
        log: Option<PathBuf>,
    ) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let child = command.arg(address_flag).arg(address.to_string()).spawn()?;
        let mut server =
            Self { name, address, protocol: Arc::new(Protocol::Opa), calls: 0, child, log };
        while Connection::open(address).await.is_err() {
            if let Some(status) = server.child.try_wait()? {
                bail!("{name} ended with {status}");
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(server)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        usage::peak_megabytes(self.pid())
    }

    pub fn bytes_written(&self) -> Result<f64> {
        usage::bytes_written(self.pid())
    }

    /// Fails unless the decision log really was on.
    pub fn check_log(&self) -> Result<()> {
        let lines = BufReader::new(File::open(self.log.as_ref().context("no log")?)?)
            .lines()
            .count() as u64;
        ensure!(lines >= self.calls, "{} logged {lines} of {} decisions", self.name, self.calls);
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
