use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU16, Ordering},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use lockgate_api::{Error, Vote, Webhook, WebhookCreated};
use serde_json::{Value, json};

use crate::support::{Fixture, assert_mentions, eventually, example, refund};

#[derive(Clone)]
struct Receiver {
    port: u16,
    status: Arc<AtomicU16>,
    received: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl Receiver {
    async fn start(status: u16) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Self {
            port: listener.local_addr().unwrap().port(),
            status: Arc::new(status.into()),
            received: Arc::default(),
        };
        let own = receiver.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            let status = StatusCode::from_u16(own.status.load(Ordering::SeqCst)).unwrap();
            own.received.lock().unwrap().push((headers, body));
            status
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
        receiver
    }

    async fn subscribe(&self, fixture: &Fixture, host: &str) -> Result<WebhookCreated, Error> {
        let new = serde_json::from_value(json!({"url": format!("http://{host}:{}/", self.port)}))
            .unwrap();
        fixture
            .gate
            .runtime
            .webhooks
            .put_webhook(&fixture.admin, &"chat".parse().unwrap(), new)
            .await
    }

    fn count(&self) -> usize {
        self.received.lock().unwrap().len()
    }
}

async fn open_to_loopback() -> Fixture {
    Fixture::configured(example("refunds"), |config| {
        config.runtime.webhooks_to_private_addresses = true
    })
    .await
}

#[tokio::test]
async fn a_delivery_is_signed_and_is_retried_across_a_restart() {
    let (mut fixture, receiver) = (open_to_loopback().await, Receiver::start(500).await);
    let secret = receiver.subscribe(&fixture, "127.0.0.1").await.unwrap().secret;
    let run = fixture.run(json!({})).await;
    fixture.database.break_ledger().await;
    run.try_call("1", "refund", &refund("hunter2", 300).to_string()).await.unwrap_err();
    fixture.database.mend_ledger().await;
    assert_eq!(fixture.database.count("outbox").await, 0);

    let pending = run.call("1", "refund", refund("hunter2", 300)).await;
    eventually("a first try", async || receiver.count() == 1).await;
    fixture.restart().await;
    receiver.status.store(204, Ordering::SeqCst);
    fixture.advance_ms(60_000);
    fixture.vote(&pending, Vote::Approve).await.unwrap();
    eventually("an empty outbox", async || fixture.database.count("outbox").await == 0).await;

    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
    let mut seen = Vec::new();
    for (headers, body) in receiver.received.lock().unwrap().iter() {
        let header = |name: &str| headers[name].to_str().unwrap();
        let signature = BASE64_STANDARD
            .decode(header("webhook-signature").strip_prefix("v1,").unwrap())
            .unwrap();
        let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
        Hmac::<sha2::Sha256>::new_from_slice(&key)
            .unwrap()
            .chain_update(signed)
            .verify_slice(&signature)
            .unwrap();
        assert!(!body.contains("hunter2"));
        seen.push(format!(
            "{} {}",
            header("webhook-id").replace(run.id.as_str(), ""),
            body.parse::<Value>().unwrap()["type"]
        ));
    }
    seen.sort();
    assert_eq!(
        seen,
        [r#"_3 "approval.requested""#, r#"_3 "approval.requested""#, r#"_4 "approval.decided""#]
    );
}

#[tokio::test]
async fn a_receiver_that_is_gone_is_removed() {
    let (fixture, receiver) = (open_to_loopback().await, Receiver::start(410).await);
    receiver.subscribe(&fixture, "127.0.0.1").await.unwrap();
    fixture.run(json!({})).await.call("1", "refund", refund("a", 300)).await;
    eventually("removal", async || {
        fixture
            .gate
            .runtime
            .tenants
            .list::<Webhook>(&fixture.admin, None)
            .await
            .unwrap()
            .items
            .is_empty()
    })
    .await;
    assert_eq!((receiver.count(), fixture.database.count("outbox").await), (1, 0));
}

#[tokio::test]
async fn by_default_nothing_is_sent_to_a_private_address() {
    let (fixture, receiver) = (Fixture::refunds().await, Receiver::start(200).await);
    assert_mentions(
        receiver.subscribe(&fixture, "127.0.0.1").await.unwrap_err(),
        "not a public address",
    );
    receiver.subscribe(&fixture, "localhost").await.unwrap();
    fixture.run(json!({})).await.call("1", "refund", refund("a", 300)).await;
    eventually("a failed try", async || {
        fixture.advance_ms(1_000);
        fixture.database.count("outbox WHERE attempts > 1").await == 1
    })
    .await;
    assert_eq!(receiver.count(), 0);
}

#[tokio::test]
async fn each_checkpoint_goes_to_its_own_webhooks_and_no_others() {
    let (fixture, witness, chat) =
        (open_to_loopback().await, Receiver::start(200).await, Receiver::start(200).await);
    chat.subscribe(&fixture, "127.0.0.1").await.unwrap();
    let new = json!({"url": format!("http://127.0.0.1:{}/", witness.port), "topic": "checkpoints"});
    fixture
        .gate
        .runtime
        .webhooks
        .put_webhook(
            &fixture.admin,
            &"witness".parse().unwrap(),
            serde_json::from_value(new).unwrap(),
        )
        .await
        .unwrap();
    fixture.run(json!({})).await.call("1", "refund", refund("a", 300)).await;
    let checkpoint = fixture.gate.runtime.log.checkpoint(&fixture.admin).await.unwrap();
    eventually("both are sent", async || fixture.database.count("outbox").await == 0).await;
    let bodies = |receiver: &Receiver| {
        receiver
            .received
            .lock()
            .unwrap()
            .iter()
            .map(|(_, body)| body.parse().unwrap())
            .collect::<Vec<Value>>()
    };
    assert!(bodies(&witness).iter().all(|body| body["type"] == "checkpoint"));
    assert!(bodies(&witness).iter().any(|body| body["checkpoint"] == checkpoint));
    assert_eq!((chat.count(), &bodies(&chat)[0]["type"]), (1, &json!("approval.requested")));
}
