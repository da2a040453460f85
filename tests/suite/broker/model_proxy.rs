//! The model proxy: it books before it sends, and settles to what was used.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, PROVIDER_KEY, Provider, Server, TestDatabase, assert_mentions, eventually,
    merged,
};

const ANTHROPIC: &str = "/v1/messages";
const OPENAI: &str = "/v1/chat/completions";

pub struct Proxy {
    pub server: Server,
    provider: Provider,
    database: TestDatabase,
}

impl Proxy {
    pub async fn start() -> Self {
        let (database, provider) = (TestDatabase::new().await, Provider::start().await);
        let server = Server::with_loopback(&database);
        for kind in ["anthropic", "openai"] {
            assert_eq!(
                server
                    .put(&format!("/v1/connections/{kind}"), ADMIN_TOKEN, provider.connection(kind))
                    .await
                    .status,
                200
            );
        }
        Self { server, provider, database }
    }

    pub async fn run(&self, budget: Value) -> (String, String) {
        self.server.run(json!({"connections": ["anthropic", "openai"], "budget": budget})).await
    }

    /// Tokens and cost.
    pub async fn used(&self, run: &str) -> [u64; 2] {
        let used = self.server.get(run, ADMIN_TOKEN).await.json["used"].take();
        ["tokens", "cost"].map(|field| used[field].as_u64().unwrap())
    }

    fn ask(&self, path: &str, token: &str, say: &str, extra: Value) -> reqwest::RequestBuilder {
        let body = merged(
            json!({"model": "small", "max_tokens": 100, "messages": [{"role": "user", "content": say}]}),
            extra,
        );
        self.server.request(Method::POST, path, token).json(&body)
    }

    /// What a run is charged when the provider gives exactly this answer, or these events.
    async fn charge_for(&self, path: &str, answer: Value) -> [u64; 2] {
        let (run, token) = self.run(json!({})).await;
        let extra = json!({"stream": answer.is_array(), "max_tokens": 1_000_000});
        let answer = Answer::to(self.ask(path, &token, &answer.to_string(), extra)).await;
        assert_eq!(answer.status, 200, "{}", answer.text);
        self.used(&run).await
    }

    fn sent(&self) -> Vec<Value> {
        self.provider.requests.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn a_request_settles_to_its_reported_usage_with_cached_tokens_and_leaves_only_digests() {
    let proxy = Proxy::start().await;
    for (path, used) in [(ANTHROPIC, [65, 30 + 20 + 120 + 75]), (OPENAI, [35, 30 + 20 + 75])] {
        for stream in [false, true] {
            let (run, token) = proxy.run(json!({"max_cost": 1_000_000})).await;
            let answer = Answer::to(proxy.ask(
                path,
                &token,
                "a-private-prompt",
                json!({"stream": stream, "max_tokens": null}),
            ))
            .await;
            assert_mentions(&answer.text, "Hello");
            assert!(!answer.text.contains(r#""choices":[]"#));
            assert_eq!(proxy.used(&run).await, used);
            let field = if path == OPENAI { "max_completion_tokens" } else { "max_tokens" };
            assert_eq!(proxy.sent().last().unwrap()[field], 4096);

            let events =
                proxy.server.get(&format!("{run}/events"), &token).await.json["events"].take();
            assert!(events[1]["usage"]["tokens"].as_u64() > Some(4096 + 70));
            let salt: lockgate_ledger::Salt = serde_json::from_value(
                format!("sha256:{}", answer.headers["lockgate-salt"].to_str().unwrap()).into(),
            )
            .unwrap();
            assert_eq!(
                (&events[3]["response_digest"], &events[3]["reported"]["cache_read"]),
                (&json!(salt.digest(&answer.text)), &json!(20))
            );
        }
    }
    assert!(
        !proxy.database.holds("a-private-prompt").await && !proxy.database.holds("Hello").await
    );
}

#[tokio::test]
async fn concurrent_requests_never_pass_the_cap_and_a_client_that_leaves_is_charged() {
    let proxy = Proxy::start().await;
    let (run, token) = proxy.run(json!({"max_tokens": 5000})).await;
    let ask =
        || proxy.ask(ANTHROPIC, &token, "slow", json!({"stream": true, "max_tokens": 1000})).send();
    let answers: Vec<_> =
        join_all((0..24).map(|_| ask())).await.into_iter().map(Result::unwrap).collect();
    let count = |status: u16| answers.iter().filter(|answer| answer.status() == status).count();
    assert_eq!((count(200), count(402), proxy.sent().len()), (3, 21, 3));
    assert!((3000..=5000).contains(&proxy.used(&run).await[0]));
    drop(answers);
    proxy.provider.go_on.add_permits(3);
    eventually("the charge", async || proxy.used(&run).await[0] == 3 * 65).await;
}

#[tokio::test]
async fn a_refused_request_costs_nothing_and_one_that_is_cut_short_costs_all_the_output_that_it_booked()
 {
    let proxy = Proxy::start().await;
    for path in [ANTHROPIC, OPENAI] {
        let (run, token) = proxy.run(json!({})).await;
        let refused = Answer::to(proxy.ask(path, &token, "refuse", json!({}))).await;
        assert_eq!((refused.status, proxy.used(&run).await), (400, [0, 0]));
        let mut seen = format!("{refused:?}");
        Answer::to(proxy.ask(path, &token, "stop short", json!({"stream": true}))).await;
        // Only Anthropic's first event gives the input.
        let tokens = proxy.used(&run).await[0];
        assert!(if path == ANTHROPIC { tokens == 100 + 60 } else { tokens > 100 + 256 });
        for stream in [false, true] {
            seen +=
                &Answer::to(proxy.ask(path, &token, "echo", json!({"stream": stream}))).await.text;
        }
        assert!(seen.contains("[redacted]") && !seen.contains(PROVIDER_KEY), "{seen}");
    }
}

#[tokio::test]
async fn under_a_cap_a_request_with_no_bound_is_refused() {
    let proxy = Proxy::start().await;
    let ((run, capped), (_, free)) =
        (proxy.run(json!({"max_cost": 100_000})).await, proxy.run(json!({})).await);
    let picture = json!([{"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image", "source": {}}]}]}]);
    for (path, token, extra, status, cause) in [
        (ANTHROPIC, &capped, json!({"model": "unpriced"}), 402, "no price for the model"),
        (ANTHROPIC, &capped, json!({"messages": picture}), 402, "context_tokens"),
        (ANTHROPIC, &capped, json!({"speed": "fast"}), 402, "speed"),
        (OPENAI, &capped, json!({"n": 128}), 402, "too little left"),
        (OPENAI, &capped, json!({"max_completion_tokens": u64::MAX}), 402, "too little left"),
        (OPENAI, &capped, json!({"max_tokens": -1}), 400, "max_tokens"),
        (
            ANTHROPIC,
            &free,
            json!({"tools": [{"type": "web_search_20250305"}]}),
            403,
            "past the gate",
        ),
        (ANTHROPIC, &free, json!({"mcp_servers": []}), 403, "past the gate"),
        (OPENAI, &ADMIN_TOKEN.into(), json!({}), 403, "a run's token"),
    ] {
        let answer = Answer::to(proxy.ask(path, token, "hi", extra)).await;
        assert_eq!(answer.status, status, "{}", answer.text);
        assert_mentions(&answer.json["error"]["message"], cause);
    }
    let widened =
        proxy.ask(ANTHROPIC, &capped, "", json!({"model": "sighted", "messages": picture}));
    assert_eq!(
        Answer::to(widened.header("anthropic-beta", "a, context-1m-2025-08-07")).await.status,
        402
    );
    assert!(proxy.sent().is_empty());
    for (token, model) in [(&capped, "sighted"), (&free, "unpriced")] {
        assert_eq!(
            Answer::to(proxy.ask(
                ANTHROPIC,
                token,
                "",
                json!({"model": model, "messages": picture})
            ))
            .await
            .status,
            200
        );
    }
    assert_eq!(
        proxy.server.get(&format!("{run}/events"), &capped).await.json["events"][1]["usage"]["tokens"],
        9100
    );
    assert!(!proxy.database.holds("unpriced").await);

    let legacy = merged(proxy.provider.connection("openai"), json!({"needs_max_tokens": true}));
    proxy.server.put("/v1/connections/openai", ADMIN_TOKEN, legacy).await;
    Answer::to(proxy.ask(
        OPENAI,
        &free,
        "hi",
        json!({"max_tokens": null, "max_completion_tokens": 9}),
    ))
    .await;
    assert_eq!(proxy.sent().last().unwrap()["max_tokens"], 9);

    proxy.server.post(&format!("{run}/end"), ADMIN_TOKEN, "").await;
    assert_mentions(
        Answer::to(proxy.ask(OPENAI, &capped, "hi", json!({}))).await.text,
        "the run has ended",
    );
    proxy.server.cli(&["connections", "disable", "openai"]).exits(0);
    assert_mentions(
        Answer::to(proxy.ask(OPENAI, &free, "hi", json!({}))).await.text,
        "binding: connection_disabled",
    );
}

#[tokio::test]
async fn reasoning_and_compaction_are_charged_once_wherever_they_are_reported() {
    let proxy = Proxy::start().await;
    let reasoning = |tokens: u64| json!({"reasoning_tokens": tokens});
    for (extra, output) in [
        (json!({"total_tokens": 150, "completion_tokens_details": reasoning(40)}), 50),
        (json!({"total_tokens": 190, "completion_tokens_details": reasoning(40)}), 90),
        (json!({"total_tokens": 1050}), 950),
        (json!({"completion_tokens_details": reasoning(900)}), 950),
        (json!({"total_tokens": 150, "reasoning_tokens": 900}), 950),
    ] {
        let usage = merged(json!({"prompt_tokens": 100, "completion_tokens": 50}), extra);
        let answer = json!({"choices": [], "usage": usage});
        for answer in [json!([answer, "[DONE]"]), answer] {
            let charged = proxy.charge_for(OPENAI, answer).await;
            assert_eq!(charged, [100 + output, 300 + 15 * output], "{usage}");
        }
    }

    let top = json!({"input_tokens": 100, "output_tokens": 50});
    let message = merged(top.clone(), json!({"type": "message"}));
    let compaction = json!({"type": "compaction", "input_tokens": 9000, "cache_read_input_tokens": 1000, "output_tokens": 400});
    let with_compaction = [10_550, 3 * 9100 + 1000 + 15 * 450];
    for (iterations, expected) in [
        (json!([message]), [150, 300 + 750]),
        (json!([compaction, message]), with_compaction),
        (json!([compaction]), with_compaction),
    ] {
        let usage = merged(top.clone(), json!({"iterations": iterations}));
        let events = json!([
            {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}},
            {"type": "message_delta", "usage": usage},
            {"type": "message_stop"},
        ]);
        for answer in [events, json!({"usage": usage})] {
            assert_eq!(proxy.charge_for(ANTHROPIC, answer).await, expected, "{usage}");
        }
    }

    let (_, token) = proxy.run(json!({"max_tokens": 2000})).await;
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 1800});
    for status in [200, 402] {
        let ask = proxy.ask(OPENAI, &token, &json!({"usage": usage}).to_string(), json!({}));
        assert_eq!(Answer::to(ask).await.status, status);
    }
}

#[tokio::test]
async fn an_error_in_mid_stream_costs_what_can_have_been_used_by_then() {
    let proxy = Proxy::start().await;
    let error = json!({"type": "error", "error": {"type": "overloaded_error"}});
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}});
    let open = |kind: &str| json!({"type": "content_block_start", "content_block": {"type": kind}});
    let text =
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hello"}});
    let signature = json!({"type": "content_block_delta", "delta": {"type": "signature_delta", "signature": "x".repeat(700)}});
    let close = json!({"type": "content_block_stop"});
    let end = json!({"type": "message_delta", "usage": {"output_tokens": 2}});
    for (events, output) in [
        (json!([start, error]), 1),
        (json!([start, open("text"), text, text, error]), 11),
        (json!([start, open("thinking"), signature, close, open("text"), text, error]), 706),
        (json!([start, open("text"), text, close, end, error]), 2),
        // With no word from the provider, the model may have run on to its maximum.
        (json!([start, open("text"), text]), 1_000_000),
    ] {
        let charged = proxy.charge_for(ANTHROPIC, events.clone()).await;
        assert_eq!(charged, [100 + output, 300 + 15 * output], "{events}");
    }
    assert_eq!(proxy.charge_for(ANTHROPIC, json!([error])).await, [0, 0]);
    let compacting = proxy.charge_for(ANTHROPIC, json!([start, open("compaction"), error])).await;
    assert!(compacting[0] > 1_000_000 + 256);

    let usage = |output: u64| json!({"prompt_tokens": 100, "completion_tokens": output});
    let chunk =
        |usage: Value| json!({"choices": [{"delta": {"content": "Hello"}}], "usage": usage});
    let failure = json!({"error": {"message": "overloaded"}});
    let reported = merged(failure.clone(), json!({"usage": usage(7)}));
    assert_eq!(proxy.charge_for(OPENAI, json!([chunk(Value::Null), reported])).await, [107, 405]);
    let cut_after_a_running_total = proxy.charge_for(OPENAI, json!([chunk(usage(1))])).await;
    assert_eq!(cut_after_a_running_total[0], 100 + 1_000_000);

    // Output that a stream may hide is bounded by the time that the model had.
    for (path, events, known) in [
        (ANTHROPIC, json!([start, open("thinking"), error]), 101),
        (OPENAI, json!([chunk(usage(30)), chunk(Value::Null), failure]), 135),
        (OPENAI, json!([chunk(Value::Null), failure, "[DONE]"]), 256 + 5),
    ] {
        let began = std::time::Instant::now();
        let [tokens, _] = proxy.charge_for(path, events.clone()).await;
        let most = known + 1000 + 4 * began.elapsed().as_millis() as u64;
        assert!(known < tokens && tokens < most, "{tokens} for {events}");
    }
}
