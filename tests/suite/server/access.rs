//! Every route, with every kind of token.

use std::collections::BTreeSet;

use lockgate_engine::Package;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, Provider, Remote, Server, TestDatabase, guest, refund, serve, tools,
};

/// Who gets a success. Any other known token gets 403, except as [`expected`] says.
/// `client` made the run, `bound` is a client's token with a profile, and `agent` is the run's own.
const ROUTES: &str = "
    GET    /healthz                                       anyone
    GET    /readyz                                        anyone
    GET    /openapi.json                                  anyone
    GET    /.well-known/authzen-configuration             anyone
    POST   /access/v1/evaluation                          admin owner client agent
    GET    /metrics                                       admin
    GET    /v1/me                                         admin owner publisher approver auditor client requester
    POST   /v1/sign-in-links                              admin
    GET    /v1/inbox                                      admin owner publisher approver auditor client requester
    GET    /v1/overview                                   admin owner publisher approver auditor
    GET    /v1/tenants                                    admin
    POST   /v1/tenants                                    admin
    GET    /v1/settings                                   admin owner auditor
    PUT    /v1/settings                                   admin owner
    GET    /v1/audit/log                                  admin owner auditor
    GET    /v1/audit/key                                  admin owner approver auditor
    POST   /v1/audit/key                                  admin owner
    GET    /v1/audit/checkpoint                           admin owner approver auditor
    GET    /v1/audit/export                               admin owner approver auditor
    GET    /v1/audit/stream                               admin owner auditor
    GET    /v1/audit/active                               admin owner publisher auditor
    GET    /v1/audit/runs                                 admin owner approver auditor
    GET    /v1/members                                    admin owner auditor
    PUT    /v1/members/{name}                             admin owner
    PATCH  /v1/members/{name}                             admin owner
    DELETE /v1/members/{name}                             admin owner
    GET    /v1/tokens                                     admin owner auditor
    POST   /v1/tokens                                     admin owner
    DELETE /v1/tokens/{name}                              admin owner
    GET    /v1/profiles                                   admin owner auditor
    PUT    /v1/profiles/{name}                            admin owner
    DELETE /v1/profiles/{name}                            admin owner
    GET    /v1/webhooks                                   admin owner auditor
    PUT    /v1/webhooks/{name}                            admin owner
    PATCH  /v1/webhooks/{name}                            admin owner
    DELETE /v1/webhooks/{name}                            admin owner
    GET    /v1/holds                                      admin owner auditor
    PUT    /v1/holds/{name}                               admin owner
    DELETE /v1/holds/{name}                               admin owner
    GET    /v1/tables                                     admin owner publisher auditor
    GET    /v1/tables/{name}                              admin owner publisher auditor
    PUT    /v1/tables/{name}                              admin owner
    PATCH  /v1/tables/{name}                              admin owner
    DELETE /v1/tables/{name}                              admin owner
    GET    /v1/tables/{name}/progress                     admin owner publisher auditor
    POST   /v1/tables/{name}/lookup                       admin owner auditor
    GET    /v1/connections                                admin owner publisher approver auditor client
    GET    /v1/connections/{id}                           admin owner publisher approver auditor client
    PUT    /v1/connections/{id}                           admin owner
    DELETE /v1/connections/{id}                           admin owner
    GET    /v1/connections/{id}/tools                     admin owner publisher approver auditor client
    POST   /v1/connections/{id}/tools/refresh             admin owner
    POST   /v1/connections/{id}/enable                    admin owner
    POST   /v1/connections/{id}/disable                   admin owner
    POST   /v1/connections/{id}/reconnect                 admin owner
    POST   /v1/connections/{id}/authorize                 admin owner
    GET    /v1/oauth/callback                             anyone
    GET    /v1/capabilities                               admin owner publisher auditor client bound
    GET    /v1/capabilities/{name}                        admin owner publisher auditor client bound
    PUT    /v1/capabilities/{name}                        admin owner
    DELETE /v1/capabilities/{name}                        admin owner
    POST   /v1/messages                                   agent
    POST   /v1/chat/completions                           agent
    GET    /v1/runs/{id}/git/{connection}/info/refs       admin owner client agent
    POST   /v1/runs/{id}/git/{connection}/{service}       admin owner client agent
    GET    /v1/runs/{id}/tools                            admin owner approver auditor client agent
    POST   /v1/runs/{id}/mcp                              admin owner approver auditor client agent
    POST   /v1/runs/{id}/executions                       admin owner client agent
    POST   /v1/runs/{id}/executions/{tool_call_id}/end    admin owner client agent
    POST   /v1/definitions                                admin owner publisher
    GET    /v1/roles                                      admin owner publisher auditor client bound
    DELETE /v1/roles/{name}                               admin owner
    GET    /v1/agents                                     admin owner publisher auditor client bound
    GET    /v1/agents/{name}/review                       admin owner publisher auditor client bound
    DELETE /v1/agents/{name}                              admin owner publisher
    GET    /v1/loops                                      admin owner publisher auditor client bound
    GET    /v1/loops/{name}                               admin owner publisher auditor client bound
    DELETE /v1/loops/{name}                               admin owner publisher
    GET    /v1/indexes                                    admin owner publisher auditor client bound
    PUT    /v1/indexes/{name}                             admin owner
    PATCH  /v1/indexes/{name}                             admin owner
    DELETE /v1/indexes/{name}                             admin owner
    GET    /v1/runs/{id}/agent                            admin owner approver auditor client agent
    POST   /v1/runs/{id}/yolo                             client
    POST   /v1/approvals/{id}/callback                    nobody
    GET    /v1/bundles                                    admin owner publisher auditor client bound
    POST   /v1/bundles                                    admin owner publisher
    GET    /v1/bundles/{name}                             admin owner publisher auditor
    GET    /v1/bundles/{name}/reference                   admin owner publisher auditor client bound
    GET    /v1/bundles/{name}/contract                    admin owner publisher auditor client
    GET    /v1/bundles/{name}/archive                     admin owner publisher auditor
    POST   /v1/bundles/{name}/activate                    admin owner publisher
    POST   /v1/bundles/{name}/rollback                    admin owner publisher
    POST   /v1/bundles/{name}/release                     admin owner publisher
    GET    /v1/bundles/{name}/shadow                      admin owner publisher auditor
    PUT    /v1/bundles/{name}/shadow                      admin owner publisher
    DELETE /v1/bundles/{name}/shadow                      admin owner publisher
    GET    /v1/bundles/{name}/calls                       admin owner auditor
    GET    /v1/bundles/{name}/diff                        admin owner publisher auditor
    GET    /v1/bundles/{name}/tools                       admin owner publisher auditor
    POST   /v1/bundles/{name}/try                         admin owner publisher auditor
    POST   /v1/bundles/{name}/backtest                    admin owner auditor
    GET    /v1/runs                                       admin owner approver auditor
    POST   /v1/revocations                                admin owner publisher
    POST   /v1/runs                                       admin owner client bound
    GET    /v1/runs/{id}                                  admin owner approver auditor client agent
    POST   /v1/runs/{id}/end                              admin owner client
    POST   /v1/runs/{id}/calls                            admin owner client agent
    GET    /v1/runs/{id}/calls/{tool_call_id}/evidence    admin owner auditor
    GET    /v1/runs/{id}/calls/{tool_call_id}/judgment    admin owner approver auditor client agent
    POST   /v1/runs/{id}/calls/{tool_call_id}/result      admin owner client agent
    POST   /v1/runs/{id}/calls/{tool_call_id}/answer      admin owner client agent
    POST   /v1/runs/{id}/batches                          admin owner client agent
    GET    /v1/runs/{id}/intent                           admin owner auditor
    POST   /v1/runs/{id}/intent                           admin owner requester
    POST   /v1/runs/{id}/turns                            admin owner client requester agent
    POST   /v1/runs/{id}/messages                         admin owner client agent
    POST   /v1/runs/{id}/interrupt                        admin owner client requester
    DELETE /v1/runs/{id}/data                             admin owner
    GET    /v1/runs/{id}/events                           admin owner approver auditor client agent
    POST   /v1/runs/{id}/budget                           admin owner
    POST   /v1/runs/{id}/reservations                     admin owner client
    GET    /v1/runs/{id}/reservations/{key}               admin owner approver auditor client agent
    POST   /v1/runs/{id}/reservations/{key}/settle        admin owner client
    POST   /v1/runs/{id}/reservations/{key}/release       admin owner client
    GET    /v1/remembered                                 admin owner approver auditor
    DELETE /v1/remembered/{id}                            admin owner approver
    GET    /v1/suggestions                                admin owner approver auditor
    POST   /v1/suggestions/accept                         admin owner approver
    GET    /v1/approvals                                  admin owner approver auditor
    GET    /v1/approvals/{id}                             admin owner approver auditor
    GET    /v1/approvals/{id}/briefing                    admin owner approver auditor
    POST   /v1/approvals/{id}/decision                    admin owner approver";

/// 200 stands for any success.
fn expected(method: &str, route: &str, allowed: &[&str], kind: &str) -> u16 {
    // It names its run in the body.
    let route = if route.starts_with("/access/") { "/v1/runs/{id}/calls" } else { route };
    let adds_its_own = method == "PUT" && route.contains("connections/");
    let names_ours = (route.contains("{id}") && !adds_its_own)
        || (method == "GET"
            && ["capabilities/", "loops/", "agents/"].iter().any(|part| route.contains(part)))
        || route.contains("bundles/")
        || (route.contains("tables/") && method != "PUT" && !route.ends_with("progress"))
        || route.contains("revocations")
        || ["/v1/audit/export", "/v1/audit/runs"].contains(&route)
        || method == "DELETE"
        || ["PUT /v1/holds/{name}", "POST /v1/tokens", "POST /v1/runs", "PUT /v1/profiles/{name}"]
            .contains(&format!("{method} {route}").as_str());
    match kind {
        _ if allowed == ["anyone"] || allowed.contains(&kind) => 200,
        "unknown" | "revoked" => 401,
        // It takes a signature, and no token.
        _ if allowed == ["nobody"] => 401,
        "foreign_owner" if route.ends_with("yolo") => 404,
        "foreign_owner" if route.ends_with("/accept") => 409,
        "foreign_owner" if allowed.contains(&"owner") => {
            if names_ours {
                404
            } else {
                200
            }
        }
        "bound" if allowed.contains(&"client") && allowed.len() > 1 && route.contains("runs/") => {
            404
        }
        "foreign_agent" if allowed.contains(&"agent") && route.contains("runs/") => 404,
        _ => 403,
    }
}

struct World {
    server: Server,
    receiver: std::net::TcpListener,
    client: String,
    remote: Remote,
}

impl World {
    /// Makes what the route needs, and returns its path, its body and the run's token.
    async fn prepare(&self, method: &str, route: &str) -> (String, Value, String) {
        let server = &self.server;
        let run = json!({"bundle": "refunds", "tools": tools(), "connections": ["anthropic", "openai", "code"], "invoker": "requester"});
        let mut run = server.post("/v1/runs", &self.client, run).await;
        let (mut id, mut name) = (run.string("id"), format!("n{:x}", rand::random::<u64>()));
        let call = json!({"tool_call_id": "c", "tool": "refund", "arguments": refund(&name, 300)});
        let intent = json!({"id": "m", "type": "message", "text": "hello"});
        if route.contains("approvals/") || route.contains("evidence") {
            let card = server
                .post(&format!("/v1/runs/{id}/calls"), ADMIN_TOKEN, &call)
                .await
                .string("approval_id");
            id = if route.contains("approvals/") { card } else { id };
        } else if route.contains("judgment") {
            let options = json!({"bundle": "tool-permissions", "tools": tools(), "permission_policy": {"type": "auto"}});
            run = server.post("/v1/runs", &self.client, options).await;
            id = run.string("id");
            server.post(&format!("/v1/runs/{id}/calls"), ADMIN_TOKEN, &call).await;
        } else if ["/answer", "remembered/", "/accept"].iter().any(|part| route.contains(part)) {
            let options = json!({"bundle": "offering", "tools": tools(), "hand_over": true});
            run = server.post("/v1/runs", &self.client, options).await;
            id = run.string("id");
            let call = crate::support::merged(call.clone(), json!({"hand_over": true}));
            server.post(&format!("/v1/runs/{id}/calls"), ADMIN_TOKEN, call).await;
            if !route.ends_with("/answer") {
                let approval = json!({"decision": "approve"});
                server.post(&format!("/v1/runs/{id}/calls/c/answer"), ADMIN_TOKEN, approval).await;
                let found = server.get(&format!("/v1/suggestions?run={id}"), ADMIN_TOKEN).await;
                name = found.json["suggestions"][0]["id"].as_str().unwrap().into();
            }
            if route.contains("remembered/") {
                let acceptance = json!({"suggestions": [name], "scope": "run", "run": id});
                server.post("/v1/suggestions/accept", ADMIN_TOKEN, acceptance).await;
                id.clone_from(&name);
            }
        } else if route.ends_with("/result") {
            let allowed =
                json!({"tool_call_id": "c", "tool": "refund", "arguments": refund(&name, 1)});
            server.post(&format!("/v1/runs/{id}/calls"), ADMIN_TOKEN, allowed).await;
        } else if route.ends_with("/turns") {
            server.post(&format!("/v1/runs/{id}/intent"), ADMIN_TOKEN, &intent).await;
        } else if route.ends_with("/data") {
            server.post(&format!("/v1/runs/{id}/end"), ADMIN_TOKEN, "").await;
        } else if route.contains("{key}") {
            server
                .post(&format!("/v1/runs/{id}/reservations"), ADMIN_TOKEN, json!({"key": "k"}))
                .await;
        } else if ["roles/", "agents/", "loops/", "/agent", "yolo"]
            .iter()
            .any(|part| route.contains(part))
        {
            let mut file = json!({"roles": {&name: {"permissions": []}}, "agents": {&name: {"role": name, "tools": []}}});
            server.post("/v1/definitions", ADMIN_TOKEN, &file).await;
            file["loop"] = json!({"name": name});
            server.post("/v1/definitions", ADMIN_TOKEN, &file).await;
            run = server
                .post("/v1/runs", &self.client, json!({"bundle": "refunds", "agent": name}))
                .await;
            id = run.string("id");
        } else if route.contains("executions/") {
            let claim = json!({"tool_call_id": "c", "tool": "refund", "arguments": refund(&name, 1), "claim": true});
            server.post(&format!("/v1/runs/{id}/executions"), ADMIN_TOKEN, claim).await;
        } else if route.contains("connections/") || route.contains("oauth") {
            id.clone_from(&name);
            let provider = json!({"type": "oauth", "client_id": "id", "authorization_url": self.remote.url, "token_url": format!("{}/token", self.remote.url)});
            let is_oauth = route.contains("auth");
            let auth = if is_oauth {
                provider
            } else {
                json!({"type": "static", "credential": "a-secret"})
            };
            self.remote.script().token = None;
            server
                .put(
                    &format!("/v1/connections/{id}"),
                    ADMIN_TOKEN,
                    self.remote.connection(json!({"auth": auth})),
                )
                .await;
        } else if route.contains("capabilities/") {
            server
                .put(
                    &format!("/v1/capabilities/{name}"),
                    ADMIN_TOKEN,
                    json!({"command": ["x"], "tools": []}),
                )
                .await;
        } else if route.contains("tables/") {
            server.put(&format!("/v1/tables/{name}"), ADMIN_TOKEN, json!(["a"])).await;
        } else if route.contains("holds/") {
            name.clone_from(&id);
        } else if route.contains("tokens/") {
            name = server
                .post("/v1/tokens", ADMIN_TOKEN, json!({"member": "client"}))
                .await
                .string("name");
        }
        let mut digest = Value::Null;
        if route == "/v1/bundles/{name}/tools" {
            name = "airline".into();
        } else if route.contains("bundles/") || route.contains("revocations") {
            for policy in [guest::ALLOW, guest::DENY] {
                digest = server
                    .push(&guest::bundle(&name, [guest::guest(policy)]).into())
                    .await
                    .json["digest"]
                    .take();
                server
                    .post(
                        &format!("/v1/bundles/{name}/activate"),
                        ADMIN_TOKEN,
                        json!({"digest": digest}),
                    )
                    .await;
            }
            server
                .put(&format!("/v1/bundles/{name}/shadow"), ADMIN_TOKEN, json!({"digest": digest}))
                .await;
        }
        let body = match route.rsplit('/').find(|part| !part.starts_with('{')).unwrap() {
            "tenants" => json!({"name": name}),
            "settings" => {
                json!({"baseline_bundles": [], "bar_self_approval": false, "evidence_days": 30, "trusted_keys": []})
            }
            "members" => json!({"roles": ["auditor"]}),
            "tokens" => json!({"member": "client"}),
            "profiles" | "runs" => json!({"bundle": "refunds", "tools": tools()}),
            "webhooks" => {
                json!({"url": format!("http://{}/", self.receiver.local_addr().unwrap())})
            }
            "tables" if method == "PATCH" => json!({"delete": ["a"]}),
            "tables" => json!(["a"]),
            "lookup" => json!({"keys": ["a"]}),
            "holds" => json!({"reason": "a dispute"}),
            "activate" | "shadow" | "revocations" | "backtest" => json!({"digest": digest}),
            "try" => json!({"tool": "refund", "tools": tools()}),
            "calls" => call,
            "definitions" => json!({"agents": {"a": {"role": "librarian", "tools": []}}}),
            "yolo" => json!({"on": true}),
            "executions" => crate::support::merged(call, json!({"claim": true})),
            "end" if route.contains("executions") => json!({"execution": "failed"}),
            "connections" => self.remote.connection(json!({})),
            "reconnect" => json!({"credential": "another-secret"}),
            "capabilities" => json!({"command": ["y"], "tools": []}),
            "mcp" => json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
            "intent" => intent,
            "turns" => json!({"trigger": 2}),
            "batches" => json!({"calls": [call]}),
            "result" => json!({"tool": "refund", "arguments": refund(&name, 1), "result": "done"}),
            "evaluation" => {
                json!({"subject": {"type": "run", "id": id}, "action": {"name": "tools/call"}, "resource": {"type": "tool", "id": "refund"}})
            }
            "messages" if route.contains("runs/") => {
                json!({"id": "d", "type": "delegation", "thread": "child", "text": "help"})
            }
            "messages" | "completions" => json!({"model": "small", "messages": []}),
            "reservations" => json!({"key": "k"}),
            "accept" => json!({"suggestions": [name], "scope": "run", "run": id}),
            "decision" | "answer" => json!({"decision": "approve"}),
            _ => json!({}),
        };
        let mut path = route
            .replace("{id}", &id)
            .replace("{connection}", "code")
            .replace("{service}", "git-upload-pack")
            .replace("info/refs", "info/refs?service=git-upload-pack")
            .replace("{name}", &name)
            .replace("/diff", &format!("/diff?against={name}"))
            .replace("{key}", "k")
            .replace("{tool_call_id}", "c")
            .replace("audit/export", &format!("audit/export?run={id}"))
            .replace("audit/runs", &format!("audit/runs?bundle={}", run.string("policy_digest")));
        if route.contains("oauth") {
            let started =
                server.post(&format!("/v1/connections/{id}/authorize"), ADMIN_TOKEN, "").await;
            let url = reqwest::Url::parse(&started.string("authorization_url")).unwrap();
            self.remote.script().challenge =
                url.query_pairs().find(|(name, _)| name == "code_challenge").unwrap().1.into();
            path += &format!("?code=the-code&{}", url.query().unwrap());
        }
        if method == "DELETE"
            && !["tokens", "roles", "agents", "loops", "data", "remembered"]
                .iter()
                .any(|made| route.contains(made))
        {
            assert_eq!(server.put(&path, ADMIN_TOKEN, body.clone()).await.status, 200);
        }
        (path, body, run.string("token"))
    }
}

#[tokio::test]
async fn every_route_answers_every_kind_of_token_as_the_table_says() {
    let database = TestDatabase::new().await;
    let server = Server::spawn(
        Server::command(&database)
            .args(["--bundle", "builtin:tool-permissions", "--bundle", "examples/airline"])
            .env("LOCKGATE_WEBHOOKS_TO_PRIVATE_ADDRESSES", "true")
            .env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true"),
    );
    let (provider, remote) = (Provider::start().await, Remote::start().await);
    let forge = async |uri: axum::http::Uri| {
        let kind = if uri.query().is_some() { "advertisement" } else { "result" };
        ([("content-type", format!("application/x-git-upload-pack-{kind}"))], "0000")
    };
    let code = json!({"kind": "git", "url": serve(axum::Router::new().fallback(forge)).await});
    for (name, connection) in [
        ("anthropic", provider.connection("anthropic")),
        ("openai", provider.connection("openai")),
        ("code", code),
    ] {
        server.put(&format!("/v1/connections/{name}"), ADMIN_TOKEN, connection).await;
    }
    let offering =
        server.push(&guest::bundle("offering", [guest::guest(guest::OFFER)]).into()).await;
    let digest = json!({"digest": offering.string("digest")});
    server.post("/v1/bundles/offering/activate", ADMIN_TOKEN, digest).await;
    let mut rows: Vec<Vec<&str>> =
        ROUTES.trim().lines().map(|line| line.split_whitespace().collect()).collect();
    let document = server.get("/openapi.json", "").await.json;
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, operations)| {
        operations
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    assert_eq!(
        rows.iter().map(|row| row[..2].join(" ")).collect::<BTreeSet<_>>(),
        served.collect()
    );
    // Last, so that no card is opened while a webhook exists.
    rows.sort_by_key(|row| row[1].contains("webhooks"));

    let mut tokens = vec![
        ("admin", ADMIN_TOKEN.to_owned()),
        ("unknown", "lgm_default_0".into()),
        ("agent", String::new()),
    ];
    for role in ["owner", "publisher", "approver", "auditor", "requester", "client"] {
        tokens.push((
            role,
            server.member(role, json!({"roles": [role], "groups": ["finance"]})).await,
        ));
    }
    let client = tokens.last().unwrap().1.clone();
    let line = |args: &[&str]| server.cli(args).stdout.trim().to_owned();
    server.member("both", json!({"roles": ["owner", "client"]})).await;
    server
        .put("/v1/profiles/desk", ADMIN_TOKEN, json!({"bundle": "refunds", "tools": tools()}))
        .await;
    tokens.push(("bound", line(&["tokens", "create", "both", "--profile", "desk"])));
    let revoked = server.post("/v1/tokens", ADMIN_TOKEN, json!({"member": "owner"})).await;
    line(&["tokens", "revoke", &revoked.string("name")]);
    tokens.push(("revoked", revoked.string("token")));
    line(&["tenants", "create", "other"]);
    line(&[
        "members", "set", "owner", "--role", "owner", "--group", "finance", "--tenant", "other",
    ]);
    tokens.push(("foreign_owner", line(&["tokens", "create", "owner", "--tenant", "other"])));
    tokens.push(("foreign_agent", server.run(json!({})).await.1));

    let world = World {
        server,
        client,
        remote,
        receiver: std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    };
    let mut wrong = Vec::new();
    for row in &rows {
        let (method, route, allowed) = (row[0], row[1], &row[2..]);
        for (kind, token) in &tokens {
            let (path, body, agent) = world.prepare(method, route).await;
            let request = world.server.request(
                method.parse().unwrap(),
                &path,
                if *kind == "agent" { &agent } else { token },
            );
            let answer = Answer::to(match (method, route) {
                ("POST", "/v1/bundles") => {
                    request.body(Package::from(guest::bundle_of(&[guest::ALLOW])).pack().unwrap())
                }
                ("POST" | "PUT" | "PATCH", _) => {
                    request.json(&body).header("accept", "application/json, text/event-stream")
                }
                _ => request,
            })
            .await;
            if (if answer.status == 201 { 200 } else { answer.status })
                != expected(method, route, allowed, kind)
            {
                wrong.push(format!(
                    "{method} {route} as {kind}: {} {:.150}",
                    answer.status, answer.text
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
