//! A bundle in rules that reads a table, the run's history and tools' results, and its tools.

use lockgate_api::{Error, ResultForAgent};
use lockgate_engine::{Bundle, PolicyFiles, builtin};
use lockgate_runtime::identity::Caller;
use serde_json::{Value, json};

use super::{Fixture, Run, guest, merged, typed};

const RULES: &str = "default: allow
counters:
  paid: {tool: pay, scope: tenant, per: day, add: amount, give_back: true}
rules:
  - {name: sanctioned, verdict: deny, tool: pay, arguments: {payee: {in_table: sanctioned}}}
  - {name: stranger, verdict: deny, tool: pay, arguments: {payee: {origin: [untrusted, nowhere]}}}
  - {name: daily_limit, verdict: deny, counters: {paid: {above: 10}}}
  - {name: after_reading, verdict: deny, tool: send, earlier: {tool: read_secret, within: 10m}}
  - {name: large, verdict: ask, tool: pay, arguments: {amount: {above: 5}}}
results:
  - {name: cards, verdict: redact, tool: find, detectors: [card_number]}
  - {name: listed, verdict: withhold, tool: find, result: {account: {in_table: sanctioned}}}
";

impl Fixture {
    /// With the bundle `mailroom` published, and its table empty.
    pub async fn mailroom() -> Self {
        let fixture = Self::with(guest::bundle_of(&[guest::ALLOW])).await;
        let table = "sanctioned".parse().unwrap();
        fixture.gate.tables.put_rows(&fixture.admin, &table, Default::default()).await.unwrap();
        let policy = PolicyFiles {
            name: "rules".parse().unwrap(),
            module: builtin::module("builtin:rules").unwrap().into(),
            settings: RULES.into(),
        };
        let bundle = Bundle::new("mailroom".parse().unwrap(), vec![policy]).unwrap();
        let bundle = bundle.with_tables(vec![table]).unwrap();
        fixture.gate.runtime.bundles.publish(&fixture.admin, bundle).await.unwrap();
        fixture
    }

    pub async fn mailroom_run(&self, options: Value) -> Run {
        let tool = |name: &str, declaration: Value| json!({"name": name, "inputSchema": {"type": "object"}, "declaration": declaration});
        let tools = [
            tool("find", json!({"read_only": true, "trusted_fields": ["account"]})),
            tool("read_secret", json!({"read_only": true})),
            tool("save", json!({})),
            tool("pay", json!({})),
            tool("send", json!({})),
        ];
        self.run(merged(json!({"bundle": "mailroom", "tools": tools}), options)).await
    }
}

impl Run {
    /// Posts the user's words.
    pub async fn say(&self, text: &str) {
        let id = rand::random::<u64>().to_string();
        let intent = typed(json!({"id": id, "type": "message", "text": text}));
        let messages = &self.gate.runtime.core.messages;
        when_compiled(async || {
            messages.post_intent(&Caller::admin(), &self.id, Clone::clone(&intent)).await
        })
        .await
        .unwrap();
    }

    /// Sends a body to the result route.
    pub async fn report(
        &self,
        by: &Caller,
        id: &str,
        body: Value,
    ) -> Result<ResultForAgent, Error> {
        let (reader, id) = (&self.gate.reader, id.parse().unwrap());
        when_compiled(async || reader.read_result(by, &self.id, &id, typed(body.clone())).await)
            .await
    }
}

async fn when_compiled<T>(attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match attempt().await {
            Err(Error::Unavailable(why))
                if why.kind() == lockgate_api::UnavailableKind::Compiling => {}
            done => return done,
        }
    }
}
