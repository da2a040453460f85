//! The built binary, run as a user would run it.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use lockgate_engine::Package;
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

use super::{TestDatabase, merged, repository, tools};

pub const ADMIN_TOKEN: &str = "admin-token-for-tests";

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub struct Server {
    child: Child,
    pub url: String,
    pub http: reqwest::Client,
    log: Arc<Mutex<String>>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

/// The binary, in the repository's root, with none of the developer's own settings.
pub fn lockgate(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lockgate"));
    command.args(args).current_dir(repository()).env_clear();
    command.env("LOCKGATE_CACHE_DIR", super::compile_cache());
    command
}

impl Output {
    pub fn of(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// What it printed, having ended with `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, code, "{self:?}");
        self.stdout + &self.stderr
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Server {
    /// `serve` with the refunds example, on a port of the system's choosing.
    pub fn command(database: &TestDatabase) -> Command {
        let mut command = Self::without_bundles(database);
        command.args(["--bundle", "examples/refunds"]);
        command
    }

    pub fn without_bundles(database: &TestDatabase) -> Command {
        let mut command = lockgate(&["serve", "--database", &database.url()]);
        command.arg("--data").arg(database.dir());
        command.env("LOCKGATE_LISTEN", "127.0.0.1:0").env("LOCKGATE_ADMIN_TOKEN", ADMIN_TOKEN);
        command
    }

    /// As [`Server::command`], from a shell that has first run `setup`, such as a `ulimit`.
    pub fn command_after(setup: &str, database: &TestDatabase) -> Command {
        let (plain, mut shell) = (Self::command(database), Command::new("bash"));
        shell.args(["-c", &format!(r#"{setup}; exec "$@""#), "bash"]);
        shell.arg(plain.get_program()).args(plain.get_args()).current_dir(repository()).env_clear();
        shell.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
    }

    pub fn start(database: &TestDatabase) -> Self {
        Self::spawn(&mut Self::command(database))
    }

    /// One whose connections may reach the tests' own servers.
    pub fn with_loopback(database: &TestDatabase) -> Self {
        Self::spawn(
            Self::command(database).env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true"),
        )
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let mut early = String::new();
        let url = lines.find_map(|line| {
            early += &format!("{line}\n");
            Some(line.split_once("listening on ")?.1.split('"').next()?.to_owned())
        });
        let Some(url) = url else { panic!("the server ended with {:?}:\n{early}", child.wait()) };
        let log = Arc::new(Mutex::new(early));
        let later = Arc::clone(&log);
        thread::spawn(move || {
            lines.for_each(|line| *later.lock().unwrap() += &format!("{line}\n"))
        });

        #[allow(deprecated, reason = "the provider that the binary uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { child, url, http, log }
    }

    /// Waits until the log holds `text`.
    pub async fn logged(&self, text: &str) {
        super::eventually(text, async || self.log().contains(text)).await;
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn resident_kib(&self) -> u64 {
        let ps = Command::new("ps")
            .args(["-o", "rss=", "-p", &self.child.id().to_string()])
            .output()
            .unwrap();
        String::from_utf8(ps.stdout).unwrap().trim().parse().unwrap()
    }

    /// Asks it to stop, as a service manager would.
    pub async fn terminate(&mut self) -> ExitStatus {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return status;
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    pub fn request(&self, method: Method, path: &str, token: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(token)
    }

    pub async fn get(&self, path: &str, token: &str) -> Answer {
        Answer::to(self.request(Method::GET, path, token)).await
    }

    pub async fn post(&self, path: &str, token: &str, body: impl ToString) -> Answer {
        Answer::to(self.request(Method::POST, path, token).body(body.to_string())).await
    }

    pub async fn put(&self, path: &str, token: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::PUT, path, token).json(&body)).await
    }

    pub async fn push(&self, package: &Package) -> Answer {
        Answer::to(
            self.request(Method::POST, "/v1/bundles", ADMIN_TOKEN).body(package.pack().unwrap()),
        )
        .await
    }

    /// Pushes and activates a bundle that has `module` as its one policy.
    pub fn publish_module(&self, tenant: &str, name: &str, module: &[u8]) {
        let dir = tempfile::tempdir().unwrap();
        let manifest = format!("name = '{name}'\n[[policy]]\nname = 'p0'\nmodule = 'p0.wasm'\n");
        std::fs::write(dir.path().join("bundle.toml"), manifest).unwrap();
        std::fs::write(dir.path().join("p0.wasm"), module).unwrap();
        let dir = dir.path().to_str().unwrap();
        self.cli(&["bundle", "push", "--activate", "--tenant", tenant, dir]).exits(0);
    }

    /// The digest that a new run gets.
    pub async fn active(&self, name: &str) -> String {
        self.get(&format!("/v1/bundles/{name}/reference"), ADMIN_TOKEN).await.string("digest")
    }

    /// Adds a member of the default tenant, and returns a token of theirs.
    pub async fn member(&self, name: &str, member: Value) -> String {
        assert_eq!(self.put(&format!("/v1/members/{name}"), ADMIN_TOKEN, member).await.status, 200);
        self.post("/v1/tokens", ADMIN_TOKEN, json!({"member": name})).await.string("token")
    }

    /// The new run's path and its token.
    pub async fn run(&self, options: Value) -> (String, String) {
        let body = merged(json!({"bundle": "refunds", "tools": tools()}), options);
        let created = self.post("/v1/runs", ADMIN_TOKEN, body).await;
        assert_eq!(created.status, 201, "{}", created.text);
        (format!("/v1/runs/{}", created.string("id")), created.string("token"))
    }

    /// Runs a command that talks to this server.
    pub fn cli(&self, args: &[&str]) -> Output {
        Output::of(
            lockgate(args).env("LOCKGATE_URL", &self.url).env("LOCKGATE_TOKEN", ADMIN_TOKEN),
            "",
        )
    }
}

/// Dropping it is a crash: the process gets no chance to tidy up.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    #[track_caller]
    pub fn string(&self, field: &str) -> String {
        self.json[field]
            .as_str()
            .unwrap_or_else(|| panic!("no {field} in {}", self.text))
            .to_owned()
    }
}
