//! No command drops or overwrites what it was not asked to.

use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, BundleDir, Output, Remote, Server, TestDatabase, assert_mentions, merged, tools,
};

struct Desk {
    server: Server,
    database: TestDatabase,
}

impl Desk {
    async fn open() -> Self {
        let database = TestDatabase::new().await;
        let server = Server::spawn(
            Server::command(&database)
                .env("LOCKGATE_WEBHOOKS_TO_PRIVATE_ADDRESSES", "true")
                .env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true"),
        );
        Self { server, database }
    }

    fn run(&self, command: &str) -> Output {
        self.server.cli(&command.split(' ').collect::<Vec<_>>())
    }

    /// These fields of what a command printed.
    #[track_caller]
    fn fields(&self, command: &str, fields: &[&str]) -> Value {
        let output = self.run(command);
        assert_eq!(output.code, 0, "{command}: {output:?}");
        let printed = output.json_lines().remove(0);
        fields.iter().map(|field| printed[field].clone()).collect()
    }

    fn file(&self, content: &Value) -> String {
        let file = self.database.dir().join("file.json");
        std::fs::write(&file, content.to_string()).unwrap();
        file.display().to_string()
    }

    async fn get(&self, path: &str) -> Value {
        self.server.get(path, ADMIN_TOKEN).await.json
    }
}

#[tokio::test]
async fn a_member_keeps_all_that_is_not_named() {
    let desk = Desk::open().await;
    assert_mentions(desk.run("members set ada --group finance").exits(2), "give a role");
    let (email, both) = ("ada@example.com", ["publisher", "approver"]);
    for (flags, expected) in [
        (
            "--role publisher --group finance --bundle refunds",
            json!([["publisher"], ["finance"], ["refunds"], null]),
        ),
        (
            "--role approver,publisher --oidc ada@example.com",
            json!([both, ["finance"], ["refunds"], email]),
        ),
        ("--group legal", json!([both, ["legal"], ["refunds"], email])),
        ("--no-groups", json!([both, [], ["refunds"], email])),
        ("--any-bundle", json!([both, [], null, email])),
        ("--no-oidc", json!([both, [], null, null])),
    ] {
        let command = format!("members set ada {flags}");
        assert_eq!(
            desk.fields(&command, &["roles", "groups", "bundles", "oidc"]),
            expected,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn an_index_keeps_the_marks_that_are_not_named() {
    let desk = Desk::open().await;
    let set =
        |flags| desk.fields(&format!("indexes set wiki {flags}"), &["source", "login", "trusted"]);
    assert_eq!(set("--source crawl --login"), json!(["crawl", true, false]));
    assert_eq!(set("--trusted"), json!(["crawl", true, true]));
    assert_eq!(set("--no-login"), json!(["crawl", false, true]));
    assert_mentions(desk.run("indexes set wiki --source upload").exits(1), "--untrusted");
    assert_eq!(set("--untrusted"), json!(["crawl", false, false]));
}

#[tokio::test]
async fn a_webhook_keeps_its_topic_and_its_secret() {
    let (desk, receiver) =
        (Desk::open().await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", receiver.local_addr().unwrap());
    let set =
        |rest: &str| desk.fields(&format!("webhooks set witness {rest}"), &["topic", "secret"]);
    let first = set(&format!("{url}/old --topic checkpoints"));
    assert_mentions(&first[1], "whsec_");
    assert_eq!(set(&format!("{url}/new")), json!(["checkpoints", null]));
    let rotated = set("--rotate-secret");
    assert!(rotated[0] == "checkpoints" && rotated[1].is_string() && rotated[1] != first[1]);
    assert_eq!(desk.fields("webhooks list", &["origin"]), json!([url]));
}

#[tokio::test]
async fn a_file_that_leaves_out_a_profiles_setting_is_refused() {
    let desk = Desk::open().await;
    let plain = json!({"bundle": "refunds", "tools": tools()});
    let set = |extra: Value, flag: &str| {
        desk.run(&format!("profiles set desk {}{flag}", desk.file(&merged(plain.clone(), extra))))
    };
    set(json!({}), "").exits(0);
    let budget = json!({"max_calls": 5, "max_cost": 9});
    set(json!({"trust_tier": "read_only", "hand_over": false, "budget": budget}), "").exits(0);
    let refusal = set(json!({"budget": {"max_calls": 6}}), "").exits(1);
    for omitted in ["`budget.max_cost`", "`hand_over`", "`trust_tier`"] {
        assert_mentions(&refusal, omitted);
    }
    let stored = || desk.fields("profiles list", &["trust_tier", "budget"]);
    assert_eq!(stored(), json!(["read_only", budget]));
    set(json!({}), " --replace").exits(0);
    assert_eq!(stored(), json!(["standard", {}]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_leaves_out_a_connections_owner_is_refused() {
    let (desk, remote) = (Desk::open().await, Remote::start().await);
    desk.run("members set ada --role client").exits(0);
    let set = |extra: Value, flag: &str| {
        let file = desk.file(&merged(json!({"url": format!("{}/mcp", remote.url)}), extra));
        desk.run(&format!("connections set my.shop {file}{flag}"))
    };
    set(json!({}), "").exits(0);
    let declaring = |declaration| json!({"declarations": {"refund": declaration}});
    set(declaring(json!({"quarantine": true})), "").exits(0);
    let refusal = set(declaring(json!({"read_only": true})), "").exits(1);
    assert_mentions(refusal, "leaves out `declarations.refund.quarantine`, which");
    set(declaring(json!({"quarantine": true, "requires": []})), "").exits(0);
    let refusal = set(declaring(json!({"quarantine": true})), "").exits(1);
    assert_mentions(refusal, "leaves out `declarations.refund.requires`, which");
    set(json!({"owner": "ada"}), " --replace").exits(0);
    assert_mentions(set(json!({}), "").exits(1), "leaves out `owner`, which");
    assert_eq!(desk.get("/v1/connections/my.shop").await["owner"]["name"], "ada");
    set(json!({}), " --replace").exits(0);
    assert_eq!(desk.get("/v1/connections/my.shop").await["owner"], Value::Null);
}

#[tokio::test]
async fn a_file_that_leaves_out_a_part_of_auth_is_refused() {
    let desk = Desk::open().await;
    let set = |auth: &Value, flag: &str| {
        let file =
            desk.file(&json!({"kind": "git", "url": "http://127.0.0.1/shop.git", "auth": auth}));
        desk.run(&format!("connections set shop {file}{flag}"))
    };
    let oauth = json!({
        "type": "oauth", "client_id": "lockgate",
        "authorization_url": "http://127.0.0.1/authorize", "token_url": "http://127.0.0.1/token",
    });
    let fixed = json!({"type": "static", "credential": "a-long-enough-credential"});
    for (bare, key, value) in [
        (&oauth, "client_secret", json!("a-client-secret")),
        (&oauth, "client_secret_in_body", json!(true)),
        (&oauth, "scopes", json!(["read"])),
        (&fixed, "header", json!("x-key")),
        (&fixed, "username", json!("ada")),
    ] {
        let whole = merged(bare.clone(), json!({key: value}));
        set(&whole, "").exits(0);
        set(&whole, "").exits(0);
        let before = desk.get("/v1/connections/shop").await;
        assert_eq!(before["auth_settings"], json!([key]));
        assert_mentions(set(bare, "").exits(1), &format!("leaves out `auth.{key}`, which"));
        assert_eq!(desk.get("/v1/connections/shop").await, before);
        set(bare, " --replace").exits(0);
    }
}

#[tokio::test]
async fn registering_a_server_again_keeps_its_options() {
    let desk = Desk::open().await;
    let (path, token) = desk.server.run(json!({})).await;
    // The one stdio server that is sure to be here is a wrapper of a run.
    let server = format!(
        "env LOCKGATE_URL={} LOCKGATE_TOKEN={token} {} mcp --run {}",
        desk.server.url,
        env!("CARGO_BIN_EXE_lockgate"),
        path.rsplit('/').next().unwrap()
    );
    let asks = json!({"type": "always_ask"});
    for (flags, expected) in [
        ("--prefix a_ --permission-policy always_ask", json!(["a_", asks])),
        ("--prefix b_", json!(["b_", asks])),
        ("--replace", json!(["shop__", null])),
    ] {
        desk.run(&format!("capabilities register shop {flags} -- {server}")).exits(0);
        let bundle = &desk.get("/v1/capabilities/shop").await["bundle"];
        assert_eq!(json!([bundle["prefix"], bundle["permission_policy"]]), expected, "{flags}");
    }
}

#[tokio::test]
async fn a_running_shadow_is_replaced_only_on_request() {
    let (desk, dir) = (Desk::open().await, BundleDir::new(600));
    let start = |flag: &str| desk.run(&format!("bundle shadow start {}{flag}", dir.arg()));
    let shadow = async || desk.get("/v1/bundles/refunds/shadow").await;
    start("").exits(0);
    let first = shadow().await;
    start("").exits(0);
    dir.set_limit(700);
    assert_mentions(start("").exits(1), "--replace");
    assert_eq!(shadow().await, first);
    start(" --replace").exits(0);
    assert_eq!(shadow().await["candidate"]["digest"], dir.digest());
}

#[tokio::test]
async fn the_review_of_a_file_shows_what_it_replaces_and_each_agent_that_it_widens() {
    let desk = Desk::open().await;
    let file = |agent: &str, permissions: Value| {
        let agents = json!({agent: {"role": "helper", "tools": []}});
        json!({"roles": {"helper": {"permissions": permissions}}, "agents": agents})
    };
    let narrow = file("clerk", json!([{"read_web": {"hosts": ["example.com"]}}, "notify"]));
    desk.run(&format!("agents set {}", desk.file(&narrow))).exits(0);
    let held =
        async || desk.get("/v1/agents/clerk/review").await["agents"][0]["permissions"].take();
    let before = held().await;

    let wide = desk.file(&file("mailer", json!(["read_web", "send_external"])));
    let refusal = desk.run(&format!("agents set {wide}")).exits(1);
    for expected in [
        "agent clerk (role helper): outside content, acts outside",
        "`read_web` goes from only [\"example.com\"] to no limit",
        "it gains `send_external`",
        "it loses `notify`",
        "it would also change clerk",
    ] {
        assert_mentions(&refusal, expected);
    }
    assert_eq!(held().await, before);
    desk.run(&format!("agents set {wide} --change-other-agents")).exits(0);
    assert_mentions(held().await, "send_external");

    let other_role =
        json!({"agents": {"clerk": {"role": "librarian", "tools": ["records_query"]}}});
    assert_mentions(
        desk.run(&format!("agents set {} --dry-run", desk.file(&other_role))).exits(0),
        "its role goes from `helper` to `librarian`; it gains the tool `records_query`",
    );
}
