//! A request and its answer, which a later release must give again. It may add fields.

use std::time::{Duration, Instant};

use lockgate_server::App;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::{Answer, serve};

const COMPILING_MAX: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    /// A method and a path.
    request: String,
    token: String,
    body: Value,
    status: u16,
    pub answer: Value,
}

impl Exchange {
    /// For an answer that is made anew: a later release may word it otherwise, and record more events.
    pub fn without_wording(mut self) -> Self {
        let answer = self.answer.as_object_mut().unwrap();
        answer.remove("seq");
        if let Some(Value::Object(reason)) = answer.get_mut("reason") {
            reason.remove("message");
        }
        self
    }
}

pub struct Api {
    url: String,
    http: reqwest::Client,
}

impl Api {
    pub async fn of(gate: &App) -> Self {
        lockgate_runtime::outbound::install_tls();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url: serve(lockgate_server::router(gate.clone())).await, http }
    }

    pub async fn send(&self, request: &str, token: &str, body: Value) -> Exchange {
        let (method, path) = request.split_once(' ').unwrap();
        let started = Instant::now();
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
            assert!(started.elapsed() < COMPILING_MAX, "{request}: {text}");
            tokio::time::sleep(Duration::from_millis(100)).await;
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
