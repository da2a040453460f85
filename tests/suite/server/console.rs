//! What lies under the console: sessions, their guards, and its views. Its pages are tested in a browser.

use lockgate_api::{Error, Overview, Span};
use lockgate_gate::Digest;
use lockgate_runtime::identity::Caller;
use lockgate_server::Session;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, Fixture, Server, TestDatabase, assert_mentions, example, refund, typed,
};

const MINUTE_MS: u64 = 60_000;
const HOUR_MS: u64 = 60 * MINUTE_MS;

async fn with_admin_token() -> Fixture {
    Fixture::configured(example("refunds"), |config| {
        config.runtime.admin_token = Some(Digest::of(ADMIN_TOKEN))
    })
    .await
}

async fn is_open(fixture: &Fixture, session: &Session) -> bool {
    match fixture.gate.sign_in.admit_session(session, None).await {
        Err(Error::Unauthenticated) => false,
        other => other.map(|_| true).unwrap(),
    }
}

#[tokio::test]
async fn a_session_needs_both_secrets_and_ends_with_its_time_or_its_token() {
    let mut fixture = with_admin_token().await;
    let session = fixture.gate.sign_in.sign_in_with_token(ADMIN_TOKEN).await.unwrap();
    assert!(!is_open(&fixture, &Session { key: String::new(), ..session.clone() }).await);
    assert!(!is_open(&fixture, &Session { cookie: String::new(), ..session.clone() }).await);
    for secret in [&session.cookie, &session.key] {
        assert!(
            fixture.gate.runtime.authenticator.authenticate(secret).await.is_err()
                && !fixture.database.holds(secret).await
        );
    }
    fixture.advance_ms(12 * HOUR_MS - 1);
    assert!(fixture.replica().await.sign_in.admit_session(&session, None).await.is_ok());
    fixture.advance_ms(1);
    assert!(!is_open(&fixture, &session).await);

    let session = fixture.gate.sign_in.sign_in_with_token(ADMIN_TOKEN).await.unwrap();
    fixture.config.runtime.admin_token = Some(Digest::of("a new token"));
    fixture.restart().await;
    assert!(!is_open(&fixture, &session).await);
}

#[tokio::test]
async fn signing_out_ends_an_open_stream() {
    let fixture = with_admin_token().await;
    let (run, session) = (
        fixture.run(json!({})).await,
        fixture.gate.sign_in.sign_in_with_token(ADMIN_TOKEN).await.unwrap(),
    );
    let caller = fixture.gate.sign_in.admit_session(&session, None).await.unwrap();
    let mut feed = fixture.gate.runtime.events.follow_events(&caller, &run.id, 0).await.unwrap();
    assert!(feed.next().await.unwrap().is_some());
    fixture.gate.sign_in.sign_out(&session).await.unwrap();
    run.ask("refund", refund("c", 1)).await;
    assert!(matches!(feed.next().await, Err(Error::Unauthenticated)));
}

#[tokio::test]
async fn a_link_works_once_among_replicas_and_only_for_a_while() {
    let fixture = with_admin_token().await;
    let (gate, replica, admin) = (&fixture.gate, fixture.replica().await, &fixture.admin);
    let link = gate.sign_in.first_link(admin).await.unwrap().unwrap();
    assert_eq!(replica.sign_in.first_link(admin).await.unwrap(), None);
    let (one, other) = tokio::join!(
        gate.sign_in.sign_in_with_link(&link),
        replica.sign_in.sign_in_with_link(&link)
    );
    assert_ne!(one.is_ok(), other.is_ok());

    let late = gate.sign_in.one_time_link(admin).await.unwrap();
    fixture.advance_ms(15 * MINUTE_MS);
    assert!(gate.sign_in.sign_in_with_link(&late).await.is_err());
    assert!(
        gate.sign_in
            .one_time_link(&fixture.member("ada", json!({"roles": ["owner"]})).await)
            .await
            .is_err()
    );
}

#[tokio::test]
async fn two_members_cannot_share_an_identity() {
    let fixture = Fixture::refunds().await;
    let put = async |name: &str, identity: &str| {
        let member = typed(json!({"roles": [], "oidc": identity}));
        fixture
            .gate
            .runtime
            .members
            .put_member(&fixture.admin, &name.parse().unwrap(), member)
            .await
    };
    put("ada", "ada@example.com").await.unwrap();
    put("ada", "ada@example.com").await.unwrap();
    assert_mentions(put("eve", "ADA@example.com").await.unwrap_err(), "`ada`");
    assert_mentions(put("eve", "").await.unwrap_err(), "oidc");
}

#[tokio::test]
async fn a_cookie_counts_only_from_the_consoles_own_pages_under_its_own_name() {
    let database = TestDatabase::new().await;
    let server = Server::spawn(
        Server::command(&database).env("LOCKGATE_PUBLIC_URL", "https://gate.example.com"),
    );
    let send = async |method, path: &str, headers: &[(&str, &str)]| {
        let request = server
            .http
            .request(method, format!("{}{path}", server.url))
            .json(&json!({"token": ADMIN_TOKEN}));
        Answer::to(
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)),
        )
        .await
    };
    assert_eq!(send(Method::POST, "/console/session", &[]).await.status, 403);
    let opened = send(Method::POST, "/console/session", &[("lockgate-console", "none")]).await;
    let (cookie, attributes) =
        opened.headers["set-cookie"].to_str().unwrap().split_once("; ").unwrap();
    assert!(cookie.starts_with("__Host-"));
    assert_eq!(attributes, "Path=/; Max-Age=43200; HttpOnly; SameSite=Strict; Secure");

    let key = opened.string("key");
    assert_eq!(send(Method::GET, "/v1/me", &[("cookie", cookie)]).await.status, 401);
    for (name, value, status) in [
        ("origin", "https://gate.example.com", 200),
        ("origin", server.url.as_str(), 200),
        ("origin", "https://gate.example.com.example.net", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-origin", 200),
        ("sec-fetch-site", "same-site", 403),
        ("host", "GATE.example.com", 200),
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "rebound.example.net", 421),
        ("host", "rebound.example.net@localhost", 421),
    ] {
        let answer = send(
            Method::GET,
            "/v1/me",
            &[("cookie", cookie), ("lockgate-console", &key), (name, value)],
        )
        .await;
        assert_eq!(answer.status, status, "{name}: {value}");
    }
    for path in ["/console/tsconfig.json", "/console/pages", "/console/absent.js"] {
        assert_eq!(send(Method::GET, path, &[]).await.status, 404, "{path}");
    }
    for path in ["/", "/console/main.js", "/console/pages/run.js", "/console/session"] {
        assert_eq!(send(Method::GET, path, &[("host", "rebound.example.net")]).await.status, 421);
        let page = send(Method::GET, path, &[]).await;
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(
            page.status == 200
                && policy.starts_with("default-src 'none'")
                && !policy.contains("unsafe"),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_search_takes_its_words_literally_and_a_policy_cannot_be_claimed() {
    let fixture = Fixture::refunds().await;
    let claimed = format!("sha256:{}", "ab".repeat(32));
    let mut ids = Vec::new();
    for note in ["100%", "1000", "a_b!", "É\0x", &format!("\t{claimed}")] {
        ids.push(fixture.run(json!({"attributes": {"note": note}})).await);
    }
    ids[1].ask("refund", refund("c", 300)).await;
    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &ids[2].id).await.unwrap();
    let found = async |caller: &Caller, query: Value| {
        let runs = fixture.gate.runtime.core.runs.runs(caller, typed(query)).await.unwrap().runs;
        runs.iter()
            .map(|found| ids.iter().position(|run| run.id == found.id).unwrap())
            .collect::<Vec<_>>()
    };
    for (query, expected) in [
        (json!({}), &[4, 3, 2, 1, 0][..]),
        (json!({"search": "note=100"}), &[1, 0]),
        (json!({"search": "%"}), &[0]),
        (json!({"search": "note=1_0"}), &[]),
        (json!({"search": "REFUNDS b!"}), &[2]),
        (json!({"search": "é\0"}), &[3]),
        (json!({"search": "' OR 1=1 --"}), &[]),
        (json!({"search": ids[3].id}), &[3]),
        (json!({"status": "awaiting_approval"}), &[1]),
        (json!({"status": "ended"}), &[2]),
        (json!({"status": "active"}), &[4, 3, 0]),
        (json!({"search": claimed}), &[4]),
        (json!({"policy": claimed}), &[]),
        (json!({"policy": ids[0].created.policy_digest, "search": "%"}), &[0]),
    ] {
        assert_eq!(found(&fixture.admin, query.clone()).await, expected, "{query}");
    }
    let other = "other".parse().unwrap();
    fixture.gate.runtime.tenants.create_tenant(&fixture.admin, &other).await.unwrap();
    assert!(
        found(
            &fixture.gate.runtime.authenticator.in_tenant(Caller::admin(), other).await.unwrap(),
            json!({})
        )
        .await
        .is_empty()
    );
}

#[tokio::test]
async fn the_overview_counts_each_call_once_across_replicas_and_restarts() {
    let mut fixture = Fixture::refunds().await;
    let (run, replica) = (fixture.run(json!({})).await, fixture.replica().await);
    for _ in 0..2 {
        run.call("retried", "refund", refund("a", 1)).await;
    }
    fixture
        .vote(&run.ask("refund", refund("b", 300)).await, lockgate_api::Vote::Approve)
        .await
        .unwrap();
    fixture.advance_ms(2 * MINUTE_MS);
    run.ask("a-planted-name", json!({})).await;
    run.on(&replica).ask("another", json!({})).await;
    replica.runtime.close().await;
    fixture.restart().await;

    let overview = async |span| fixture.gate.views.overview(&fixture.admin, span).await.unwrap();
    let last = |overview: &Overview| -> Vec<_> {
        overview
            .steps
            .iter()
            .rev()
            .take(3)
            .map(|step| [step.allow, step.require_approval, step.deny])
            .collect()
    };
    let hour = overview(Span::Hour).await;
    assert_eq!(last(&hour), [[0, 0, 2], [0, 0, 0], [1, 1, 0]]);
    assert_eq!(
        json!(hour.denials),
        json!([{"tool": null, "source": "capability", "code": "unknown_tool", "count": 2}])
    );
    assert_eq!(
        json!(hour.asks),
        json!([{"tool": "refund", "source": "policy", "code": "large_refund", "count": 1}])
    );
    assert!(
        hour.latency
            .is_some_and(|latency| 1 < latency.median_us && latency.median_us <= latency.p99_us)
    );
    assert!(!fixture.database.holds("a-planted-name").await);
    fixture.advance_ms(HOUR_MS);
    assert!(overview(Span::Hour).await.latency.is_none());
    assert_eq!(last(&overview(Span::Day).await), [[0, 0, 0], [1, 1, 2], [0, 0, 0]]);
    assert_eq!(last(&overview(Span::Month).await)[0], [1, 1, 2]);
}

#[tokio::test]
async fn an_inbox_lists_a_few_cards_of_each_run() {
    let fixture = Fixture::refunds().await;
    let (looping, other) = (fixture.run(json!({})).await, fixture.run(json!({})).await);
    let mut cards = Vec::new();
    for run in [&looping; 7].into_iter().chain([&other]) {
        fixture.advance_ms(1);
        cards.push(run.ask("refund", refund("c", 300)).await.approval_id.unwrap());
    }
    let inbox = fixture.gate.views.inbox(&fixture.admin).await.unwrap();
    cards.drain(5..7);
    assert_eq!(
        (inbox.cards.into_iter().map(|card| card.id).collect::<Vec<_>>(), inbox.pending),
        (cards, 8)
    );
    let without_role = fixture.member("ada", json!({"roles": ["publisher"]})).await;
    assert_eq!(fixture.gate.views.inbox(&without_role).await.unwrap().pending, 0);
}

#[tokio::test]
async fn no_trial_runs_a_revoked_bundle_or_moves_a_counter() {
    let fixture = Fixture::refunds().await;
    let (gate, admin, run) = (&fixture.gate, &fixture.admin, fixture.run(json!({})).await);
    let trial = json!({"tool": "refund", "arguments": refund("c", 200)}).to_string();
    let attempt = async || {
        gate.trials.try_call(admin, "refunds", serde_json::from_str(&trial).unwrap()).await
    };
    for _ in 0..3 {
        assert_eq!(attempt().await.unwrap().verdict.to_string(), "allow");
    }
    assert_eq!(run.ask("refund", refund("c", 200)).await.verdict.to_string(), "allow");
    let digest = json!({"digest": run.created.policy_digest});
    gate.runtime.run_ender.revoke(admin, typed(digest.clone())).await.unwrap();
    assert_mentions(attempt().await.unwrap_err(), "revoked");
    assert_mentions(
        gate.trials.backtest(admin, &"refunds".parse().unwrap(), typed(digest)).await.unwrap_err(),
        "revoked",
    );
}
