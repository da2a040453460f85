//! A request and its answer, which a later release must give again. It may add fields.

use lockgate_service::Lockgate;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::{Answer, serve};

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    /// A method and a path.
    request: String,
    token: String,
    body: Value,
    status: u16,
    pub answer: Value,
}

pub struct Api {
    url: String,
    http: reqwest::Client,
}

impl Api {
    pub async fn of(gate: &Lockgate) -> Self {
        lockgate_service::install_tls();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url: serve(lockgate_server::router(gate.clone())).await, http }
    }

    pub async fn send(&self, request: &str, token: &str, body: Value) -> Exchange {
        let (method, path) = request.split_once(' ').unwrap();
        loop {
            let sending = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
            let sending = if body.is_null() { sending } else { sending.json(&body) };
            let Answer { status, json: answer, text, .. } =
                Answer::to(sending.bearer_auth(token)).await;
            if !text.contains("still compiling") {
                assert!(status < 300, "{request}: {text}");
                return Exchange {
                    request: request.into(),
                    token: token.into(),
                    body,
                    status,
                    answer,
                };
            }
        }
    }

    pub async fn repeat(&self, then: &Exchange) {
        let now = self.send(&then.request, &then.token, then.body.clone()).await;
        assert!(
            now.status == then.status && holds(&now.answer, &then.answer),
            "{} gave\n{}\nand now gives\n{}",
            then.request,
            then.answer,
            now.answer
        );
    }
}

fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}
