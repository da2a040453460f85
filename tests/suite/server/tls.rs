//! TLS, and what is refused without it.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Certificate, Method};
use serde_json::json;

use crate::support::{
    ADMIN_TOKEN, Answer, Output, Project, Server, TestDatabase, assert_mentions, eventually,
    lockgate, serve,
};

/// A CA, and a certificate for loopback that it signed.
struct Identity {
    ca: PathBuf,
    certificate: String,
    key: String,
}

impl Identity {
    fn new(dir: &Path, name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (key, ca) = (KeyPair::generate().unwrap(), dir.join(format!("{name}.pem")));
        let names = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
        fs::write(&ca, issuer.pem()).unwrap();
        let certificate = names.signed_by(&key, &issuer).unwrap().pem();
        Self { ca, certificate, key: key.serialize_pem() }
    }

    fn client(&self) -> reqwest::Client {
        let ca = Certificate::from_pem(&fs::read(&self.ca).unwrap()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build().unwrap()
    }

    fn serve(&self, database: &TestDatabase) -> Server {
        let (certificate, key) = (database.dir().join("cert.pem"), database.dir().join("key.pem"));
        fs::write(&certificate, &self.certificate).unwrap();
        fs::write(&key, &self.key).unwrap();
        let mut command = Server::command(database);
        command.args(["--bundle", "builtin:coding"]);
        let mut server =
            Server::spawn(command.arg("--tls-cert").arg(certificate).arg("--tls-key").arg(key));
        server.http = self.client();
        server
    }
}

#[tokio::test]
async fn the_certificate_reloads_and_a_bad_one_changes_nothing() {
    let database = TestDatabase::sqlite();
    let [first, second] = ["first", "second"].map(|name| Identity::new(database.dir(), name));
    let server = first.serve(&database);
    let health = format!("{}/healthz", server.url);
    let is_trusted_by = async |ca: &Identity| ca.client().get(&health).send().await.is_ok();
    assert_eq!((is_trusted_by(&first).await, is_trusted_by(&second).await), (true, false));
    let plain = Answer::to(server.http.get(health.replace("https:", "http:"))).await;
    assert_eq!(plain.status, 400);
    assert_mentions(plain.string("detail"), "https://");

    fs::write(database.dir().join("cert.pem"), &second.certificate).unwrap();
    server.logged("key.pem is not the key of").await;
    assert!(is_trusted_by(&first).await);
    fs::write(database.dir().join("key.pem"), &second.key).unwrap();
    eventually("the new certificate", async || is_trusted_by(&second).await).await;
    assert!(!is_trusted_by(&first).await);
}

#[tokio::test]
async fn over_tls_the_console_has_an_https_address_and_a_secure_cookie() {
    let database = TestDatabase::sqlite();
    let server = Identity::new(database.dir(), "ca").serve(&database);
    assert!(server.url.starts_with("https://"));
    assert_mentions(server.log(), &format!("{}/#link=", server.url));
    let port = server.url.rsplit(':').next().unwrap();
    for (host, scheme, status) in
        [("127.0.0.1", "https", 200), ("localhost", "https", 200), ("192.0.2.1", "http", 403)]
    {
        let request = server.request(Method::POST, "/console/session", "");
        let request = request
            .header("lockgate-console", "")
            .header("host", format!("{host}:{port}"))
            .header("origin", format!("{scheme}://{host}:{port}"));
        let answer = Answer::to(request.json(&json!({"token": ADMIN_TOKEN}))).await;
        assert_eq!(answer.status, status, "{host}: {}", answer.text);
        if status == 200 {
            let cookie = answer.headers["set-cookie"].to_str().unwrap();
            assert!(cookie.starts_with("__Host-") && cookie.ends_with("; Secure"), "{cookie}");
        }
    }
}

#[tokio::test]
async fn a_command_says_how_to_mend_a_certificate_that_is_marked_as_a_cas() {
    let database = TestDatabase::sqlite();
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (key, ca) = (KeyPair::generate().unwrap(), database.dir().join("ca.pem"));
    let certificate = params.self_signed(&key).unwrap().pem();
    fs::write(&ca, &certificate).unwrap();
    let server =
        Identity { ca: ca.clone(), certificate, key: key.serialize_pem() }.serve(&database);
    let listed = server.cli(&["approvals", "list", "--ca-cert", ca.to_str().unwrap()]);
    assert_mentions(listed.exits(1), "basicConstraints=CA:FALSE");
}

#[tokio::test]
async fn commands_hooks_and_the_mcp_wrapper_trust_the_ca_that_they_are_given() {
    let (database, project) = (TestDatabase::sqlite(), Project::new());
    let [own, other] = ["own", "other"].map(|name| Identity::new(database.dir(), name));
    let server = own.serve(&database);
    let list = |ca: &Path| server.cli(&["approvals", "list", "--ca-cert", ca.to_str().unwrap()]);
    list(&own.ca).exits(0);
    assert_mentions(list(&other.ca).exits(1), "LOCKGATE_CA_CERT");
    assert_mentions(list(&database.dir().join("key.pem")).exits(2), "expected PEM certificates");

    server.member("laptops", json!({"roles": ["client"]})).await;
    let profile = json!({"bundle": "coding", "tools": "builtin:coding", "open_workspace": true});
    assert_eq!(server.put("/v1/profiles/coding", ADMIN_TOKEN, profile).await.status, 200);
    let wanted = json!({"member": "laptops", "profile": "coding"});
    let hook_token = server.post("/v1/tokens", ADMIN_TOKEN, wanted).await.string("token");
    let (path, run_token) = server.run(json!({})).await;
    let run = |args: &[&str], token: &str, ca: &Identity, input: &str| {
        let mut command = project.lockgate(args);
        command.env("LOCKGATE_URL", &server.url).env("LOCKGATE_TOKEN", token);
        Output::of(command.env("LOCKGATE_CA_CERT", &ca.ca), input)
    };
    let event = project.event("Bash", json!({"command": "ls"}), json!({}));
    let hook = |ca| run(&["hook", "claude-code"], &hook_token, ca, &event).permission();
    assert_eq!([hook(&own), hook(&other)], ["allow", "blocked"]);

    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    let id = path.rsplit('/').next().unwrap();
    let mcp = |ca| run(&["mcp", "--run", id], &run_token, ca, &format!("{hello}\n"));
    assert_mentions(mcp(&own).stdout, "serverInfo");
    assert_mentions(mcp(&other).exits(1), "certificate");
}

#[test]
fn plain_http_beyond_loopback_needs_the_operators_word() {
    // While this holds the port, a server that gets past the check fails to bind, and exits 1.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let everywhere = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    let database = TestDatabase::sqlite();
    let serve = |more: &[&str]| {
        Output::of(Server::command(&database).args(["--listen", &everywhere]).args(more), "")
    };
    assert_mentions(serve(&[]).exits(2), "--behind-tls-proxy");
    assert_mentions(serve(&["--behind-tls-proxy"]).exits(1), "cannot listen");
    assert_mentions(serve(&["--tls-cert", "a.pem"]).exits(2), "tls_key: is missing");
    assert_mentions(serve(&["--tls-cert", "a.pem", "--tls-key", "b.pem"]).exits(2), "a.pem: ");
    let demo = Output::of(&mut lockgate(&["demo", "--serve", "--listen", &everywhere]), "");
    assert_mentions(demo.exits(2), "is not on loopback");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_sends_no_token_in_the_clear_beyond_loopback() {
    // As the HTTP proxy, it gets whatever is sent to the made-up host.
    let refuse = async || (axum::http::StatusCode::GONE, r#"{"detail": "the token arrived"}"#);
    let proxy = serve(axum::Router::new().fallback(refuse)).await;
    let list = |allowed: &str| {
        let mut command = lockgate(&["approvals", "list", "--url", "http://gate.test"]);
        command.env("HTTP_PROXY", &proxy).env("LOCKGATE_TOKEN", "secret");
        Output::of(command.env("LOCKGATE_ALLOW_PLAIN_HTTP", allowed), "")
    };
    assert_mentions(list("").exits(2), "would expose the token");
    assert_mentions(list("true").exits(1), "the token arrived");
}

#[tokio::test]
#[ignore = "needs scripts/with-postgres"]
async fn on_postgres_a_host_that_is_not_local_must_prove_its_name() {
    use lockgate_runtime::secrets::Keyring;
    use lockgate_server::{App, Config};

    let database = TestDatabase::postgres().await;
    // To Lockgate this is a name like any other, and the resolver turns it into 127.0.0.1.
    let url = database.url().replace("localhost", "127.1");
    let open = async |query: &str| {
        App::open(Config::new(lockgate_runtime::Config::new(
            format!("{url}{query}").parse().unwrap(),
            Keyring::random(),
        )))
        .await
    };
    assert_mentions(open("").await.err().unwrap(), "sslrootcert=FILE");
    open("?sslmode=disable").await.unwrap();
}
