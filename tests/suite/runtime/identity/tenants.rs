//! Members, groups, profiles, baselines and the audit log.

use lockgate_api::{ApprovalQuery, CallRequest, Error, NewRun, Token, Vote};
use lockgate_gate::{Name, Verdict};
use lockgate_ledger::{ApprovalStatus, Chain, Entry};
use lockgate_runtime::identity::Caller;
use serde_json::{Value, from_value, json};

use crate::support::{
    ADMIN_TOKEN, Fixture, Server, TestDatabase, assert_mentions, brief, example,
    guest::{ALLOW, ASK, DENY, bundle, bundle_of, guest},
    merged, refund, tools, typed,
};

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

async fn token(fixture: &Fixture, member: &str, record: Value) -> String {
    fixture
        .gate
        .runtime
        .members
        .put_member(&fixture.admin, &name(member), from_value(record).unwrap())
        .await
        .unwrap();
    fixture
        .gate
        .runtime
        .members
        .create_token(&fixture.admin, from_value(json!({"member": member})).unwrap())
        .await
        .unwrap()
        .token
}

async fn member(fixture: &Fixture, member: &str, record: Value) -> Caller {
    fixture
        .gate
        .runtime
        .authenticator
        .authenticate(&token(fixture, member, record).await)
        .await
        .unwrap()
}

async fn configure(fixture: &Fixture, change: Value) {
    fixture.gate.runtime.tenants.change_settings(&fixture.admin, typed(change)).await.unwrap();
}

/// Asks the group whose name is at this place in the guest's data: `nope` at 512, `askd` at 516.
fn ask_group(at: u32) -> String {
    format!(
        "(i32.store8 (i32.const 88) (i32.const 1)) (i32.store (i32.const 92) (i32.const {at})) (i32.store (i32.const 96) (i32.const 4)) {ASK}"
    )
}

#[tokio::test]
async fn a_change_of_settings_leaves_those_that_it_does_not_name() {
    let fixture = Fixture::refunds().await;
    configure(&fixture, json!({"bar_self_approval": true})).await;
    configure(&fixture, json!({"evidence_days": 7})).await;
    let settings = fixture.gate.runtime.tenants.settings(&fixture.admin).await.unwrap();
    assert_eq!((settings.bar_self_approval, settings.evidence_days), (true, 7));
}

#[tokio::test]
async fn a_token_ends_with_its_time_or_its_member_for_good() {
    let fixture = Fixture::refunds().await;
    let works =
        async |token: &str| fixture.gate.runtime.authenticator.authenticate(token).await.is_ok();
    let auditor = json!({"roles": ["auditor"]});
    let first = token(&fixture, "ada", auditor.clone()).await;
    let mut feed = {
        let (ada, run) = (
            fixture.gate.runtime.authenticator.authenticate(&first).await.unwrap(),
            fixture.run(json!({})).await,
        );
        fixture.gate.runtime.events.follow_events(&ada, &run.id, 0).await.unwrap()
    };
    assert!(!fixture.database.holds(&first[first.len() - 64..]).await);
    assert!(!works(&format!("{}{}", &first[..first.len() - 64], "0".repeat(64))).await);

    fixture.gate.runtime.members.remove_member(&fixture.admin, &name("ada")).await.unwrap();
    let second = token(&fixture, "ada", auditor).await;
    assert!(!works(&first).await);
    assert!(matches!(feed.next().await, Err(Error::Unauthenticated)));
    fixture.advance_ms(90 * 86_400_000 - 1);
    assert!(works(&second).await);
    fixture.advance_ms(1);
    assert!(!works(&second).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_token_follows_each_change_at_once_on_another_replica() {
    let fixture = Fixture::refunds().await;
    let (members, replica) = (&fixture.gate.runtime.members, fixture.replica().await);
    let token = token(&fixture, "ada", json!({"roles": ["auditor"]})).await;
    let ada = async || replica.runtime.authenticator.authenticate(&token).await;
    let mut busy = tokio::task::JoinSet::new();
    for (replica, token) in vec![(replica.clone(), token.clone()); 8] {
        busy.spawn(async move {
            while replica.runtime.authenticator.authenticate(&token).await.is_ok() {}
        });
    }
    for role in ["client", "auditor"].repeat(10) {
        let change = typed(json!({"roles": [role]}));
        members.put_member(&fixture.admin, &name("ada"), change).await.unwrap();
        assert_eq!(json!(ada().await.unwrap().me().unwrap().roles), json!([role]));
    }
    let (id, _) = ada().await.unwrap().member().unwrap().token.clone().unwrap();
    members.revoke_token(&fixture.admin, &id).await.unwrap();
    assert!(matches!(ada().await, Err(Error::Unauthenticated)));
    busy.join_all().await;
}

#[tokio::test]
async fn a_card_collects_a_vote_from_each_group() {
    let fixture = Fixture::with(bundle_of(&[&ask_group(512), &ask_group(516)])).await;
    let approver = async |who, group: &str| {
        member(&fixture, who, json!({"roles": ["approver"], "groups": [group]})).await
    };
    let (ann, abe, bea, out) = (
        approver("ann", "nope").await,
        approver("abe", "nope").await,
        approver("bea", "askd").await,
        approver("out", "x").await,
    );
    let run = fixture.run(json!({})).await;
    let card = async |id| run.call(id, "refund", refund("a", 1)).await.approval_id.unwrap();
    let vote = async |who: &Caller, id, vote: Vote| {
        fixture.gate.runtime.approvals.decide_approval(who, &card(id).await, vote.into()).await
    };

    for choice in [Vote::Approve, Vote::Deny] {
        assert!(matches!(vote(&out, "1", choice).await, Err(Error::Forbidden(_))));
    }
    let first = vote(&ann, "1", Vote::Approve).await.unwrap();
    assert_eq!(
        (first.status, first.call.verdict),
        (ApprovalStatus::Pending, Verdict::RequireApproval)
    );
    assert_mentions(vote(&abe, "1", Vote::Approve).await.unwrap_err(), "1 more, from `askd`");
    assert_eq!(vote(&bea, "1", Vote::Approve).await.unwrap().call.verdict, Verdict::Allow);
    assert_eq!(
        run.event_types().await,
        "tool.requested approval.requested approval.voted approval.decided tool.decision"
    );

    vote(&ann, "2", Vote::Approve).await.unwrap();
    assert_eq!(vote(&bea, "2", Vote::Deny).await.unwrap().call.verdict, Verdict::Deny);

    card("3").await;
    let (one, other) = tokio::join!(vote(&ann, "3", Vote::Approve), vote(&bea, "3", Vote::Approve));
    assert_ne!(one.unwrap().status, other.unwrap().status);
    assert_eq!(run.call("3", "refund", refund("a", 1)).await.verdict, Verdict::Allow);
}

#[tokio::test]
async fn a_tenant_can_bar_a_runs_invoker_from_approving() {
    let fixture = Fixture::with(bundle_of(&[ASK])).await;
    let both = json!({"roles": ["approver", "client"]});
    let (maker, asker, third) = (
        member(&fixture, "maker", both.clone()).await,
        member(&fixture, "asker", both.clone()).await,
        member(&fixture, "third", both).await,
    );
    let mut new = NewRun::new("test", &tools().to_string()).unwrap();
    new.invoker = Some(name("asker"));
    let run = fixture.gate.runtime.run_creator.create_run(&maker, new).await.unwrap().id;
    for (id, barred, who, vote, works) in [
        ("1", false, &maker, Vote::Approve, true),
        ("2", true, &maker, Vote::Approve, false),
        ("2", true, &asker, Vote::Approve, false),
        ("2", true, &third, Vote::Approve, true),
        ("3", true, &asker, Vote::Deny, true),
    ] {
        configure(&fixture, json!({"bar_self_approval": barred})).await;
        let call = CallRequest::new(id, "refund", &refund("a", 1).to_string()).unwrap();
        let card = fixture
            .gate
            .runtime
            .decider
            .decide(&maker, &run, call)
            .await
            .unwrap()
            .approval_id
            .unwrap();
        assert_eq!(
            fixture.gate.runtime.approvals.decide_approval(who, &card, vote.into()).await.is_ok(),
            works,
            "{id} {who:?}"
        );
    }
    fixture.gate.runtime.members.remove_member(&fixture.admin, &name("maker")).await.unwrap();
    for stranger in [third, member(&fixture, "maker", json!({"roles": ["client"]})).await] {
        assert!(matches!(
            fixture.gate.runtime.run_ender.end_run(&stranger, &run).await,
            Err(Error::NotFound(_))
        ));
    }
}

#[tokio::test]
async fn a_confined_publisher_keeps_to_its_names() {
    let fixture = Fixture::refunds().await;
    let publisher =
        member(&fixture, "ci", json!({"roles": ["publisher"], "bundles": ["test"]})).await;
    fixture.gate.runtime.bundles.publish(&publisher, bundle_of(&[ALLOW])).await.unwrap();
    assert!(matches!(
        fixture.gate.runtime.bundles.publish(&publisher, bundle("refunds", [guest(ALLOW)])).await,
        Err(Error::Forbidden(_))
    ));
}

#[tokio::test]
async fn a_bound_token_can_only_tighten_its_profile() {
    let fixture = Fixture::refunds().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    gate.runtime.bundles.publish(admin, bundle_of(&[ALLOW])).await.unwrap();
    let profile = json!({"bundle": "refunds", "tools": tools(), "trust_tier": "read_only", "budget": {"max_calls": 5}, "open_attributes": ["user"], "attributes": {"team": "desk"}});
    gate.runtime
        .profiles
        .put_profile(admin, &name("desk"), serde_json::from_str(&profile.to_string()).unwrap())
        .await
        .unwrap();
    token(&fixture, "app", json!({"roles": ["client"]})).await;
    let bound = gate
        .runtime
        .members
        .create_token(admin, from_value(json!({"member": "app", "profile": "desk"})).unwrap())
        .await
        .unwrap();
    let bound = gate.runtime.authenticator.authenticate(&bound.token).await.unwrap();
    let create = async |body: &Value| {
        gate.runtime
            .run_creator
            .create_run(&bound, serde_json::from_str(&body.to_string()).unwrap())
            .await
    };

    for (body, budget) in [
        (json!({}), json!({"max_calls": 5})),
        (json!({"tools": [tools()[0]], "budget": {"max_calls": 2}}), json!({"max_calls": 2})),
        (
            json!({"budget": {"max_cost": 9}, "attributes": {"user": "ada"}}),
            json!({"max_calls": 5, "max_cost": 9}),
        ),
    ] {
        let run = json!(
            gate.runtime.core.runs.run(&bound, &create(&body).await.unwrap().id).await.unwrap()
        );
        assert_eq!(
            json!([run["budget"], run["trust_tier"], run["attributes"]["team"]]),
            json!([budget, "read_only", "desk"])
        );
    }
    for looser in [
        json!({"bundle": "test"}),
        json!({"tools": [merged(tools()[1].clone(), json!({"declaration": {"read_only": true}}))]}),
        json!({"trust_tier": "standard"}),
        json!({"autonomous": true}),
        json!({"evidence": false}),
        json!({"attributes": {"role": "manager"}}),
        json!({"workspace": "/"}),
        json!({"approval_timeout_seconds": 601}),
        json!({"budget": {"max_calls": 6}}),
        json!({"attributes": {"team": "other"}}),
    ] {
        let Err(Error::Forbidden(why)) = create(&looser).await else { panic!("{looser}") };
        assert_mentions(why, looser.as_object().unwrap().keys().next().unwrap());
    }
    gate.runtime.profiles.remove_profile(admin, &name("desk")).await.unwrap();
    assert!(matches!(create(&json!({})).await, Err(Error::Forbidden(_))));
}

#[tokio::test]
async fn baseline_bundles_join_every_new_run_and_no_old_one() {
    let fixture = Fixture::refunds().await;
    let older = fixture.run(json!({})).await;
    fixture.gate.runtime.bundles.publish(&fixture.admin, bundle_of(&[DENY])).await.unwrap();
    configure(&fixture, json!({"baseline_bundles": ["test", "refunds"]})).await;
    let newer = fixture.run(json!({})).await;
    assert_eq!(brief(&newer.call("1", "refund", refund("a", 1)).await), "deny policy nope");
    assert_eq!(
        newer.view().await.bundles.iter().map(|bundle| bundle.name.as_str()).collect::<Vec<_>>(),
        ["test", "refunds"]
    );
    assert_ne!(newer.created.policy_digest, older.created.policy_digest);
    assert_eq!(older.call("1", "refund", refund("a", 1)).await.verdict, Verdict::Allow);
}

#[tokio::test]
async fn tenants_share_no_bundle_counter_card_or_token() {
    let fixture = Fixture::refunds().await;
    let gate = &fixture.gate;
    let ours = fixture.run(json!({})).await;
    fixture.vote(&ours.call("1", "refund", refund("a", 500)).await, Vote::Approve).await.unwrap();
    ours.call("2", "refund", refund("b", 300)).await;
    let owner = member(&fixture, "boss", json!({"roles": ["owner"]})).await;
    gate.runtime.tenants.create_tenant(&fixture.admin, &name("other")).await.unwrap();
    assert!(matches!(
        gate.runtime.authenticator.in_tenant(owner, name("other")).await,
        Err(Error::NotFound(_))
    ));

    let there = gate.runtime.authenticator.in_tenant(Caller::admin(), name("other")).await.unwrap();
    let by_digest =
        || NewRun::new(&ours.created.policy_digest.to_string(), &tools().to_string()).unwrap();
    assert!(matches!(
        gate.runtime.run_creator.create_run(&there, by_digest()).await,
        Err(Error::NotFound(_))
    ));
    gate.runtime.bundles.publish(&there, example("refunds")).await.unwrap();
    let theirs = gate.runtime.run_creator.create_run(&there, by_digest()).await.unwrap().id;
    let call = CallRequest::new("1", "refund", &refund("a", 200).to_string()).unwrap();
    assert_eq!(
        gate.runtime.decider.decide(&there, &theirs, call).await.unwrap().verdict,
        Verdict::Allow
    );
    assert!(
        gate.runtime
            .approvals
            .approvals(&there, ApprovalQuery::default())
            .await
            .unwrap()
            .approvals
            .is_empty()
    );
    assert!(gate.runtime.tenants.list::<Token>(&there, None).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn each_change_from_the_command_line_is_in_the_audit_log() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let file = database.dir().join("profile.json");
    std::fs::write(
        &file,
        format!("\u{feff}{:#}\r\n", json!({"bundle": "airline", "tools": tools()})),
    )
    .unwrap();
    let run = |command: &str| {
        let output = server.cli(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(output.code, 0, "{command}: {output:?}");
        output.stdout
    };
    for command in [
        "bundle push --activate examples/airline",
        "bundle push --activate examples/airline",
        "members set ada --role auditor",
        "members set ada --role owner --group finance",
    ] {
        run(command);
    }
    let token = run("tokens create ada");
    assert_eq!(
        server.put("/v1/holds/all", token.trim(), json!({"reason": "audit"})).await.status,
        200
    );
    for command in [
        "holds release all",
        &format!("profiles set desk {}", file.display()),
        "tenants settings --evidence-days 7",
        "members remove ada",
    ] {
        run(command);
    }
    assert_mentions(run("profiles list"), "desk");
    assert_eq!(
        server.put("/v1/members/admin", ADMIN_TOKEN, json!({"roles": []})).await.status,
        400
    );

    let (log, mut chain) = (run("audit log"), Chain::default());
    log.lines().for_each(|line| chain.verify(&Entry::from_json(line).unwrap()).unwrap());
    let entries: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let summary: Vec<_> = entries
        .iter()
        .map(|entry| format!("{}:{}", entry["by"], entry["kind"]).replace('"', ""))
        .collect();
    assert_eq!(
        summary.join(" "),
        "admin:tenant watcher:push watcher:bundle admin:push admin:bundle admin:push admin:member admin:member admin:token ada:hold admin:hold admin:profile admin:tenant admin:member"
    );
    assert_eq!(
        json!([entries[7]["old"]["roles"], entries[7]["new"]["roles"], entries[13]["new"]]),
        json!([["auditor"], ["owner"], null])
    );
    assert!(!log.contains(&token.trim()[60..]));
}

#[tokio::test]
async fn two_versions_of_a_bundle_in_one_run_count_a_call_once() {
    let fixture = Fixture::refunds().await;
    let pinned = example("refunds").reference().digest.to_string();
    configure(&fixture, json!({"baseline_bundles": [pinned]})).await;
    fixture
        .gate
        .runtime
        .bundles
        .publish(&fixture.admin, crate::support::refunds("refunds", 600))
        .await
        .unwrap();
    let run = fixture.run(json!({})).await;
    run.call("1", "refund", refund("a", 200)).await;
    assert_mentions(run.call("2", "refund", refund("a", 900)).await.reason.message, "has 300 left");
}
