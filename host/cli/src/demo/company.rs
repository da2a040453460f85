//! What the living demo's made-up company has set up.

use anyhow::Result;
use lockgate_api::Definitions;
use lockgate_engine::{Bundle, Package, PolicyFiles, builtin};
use lockgate_gate::Name;
use lockgate_ledger::SigningKey;
use lockgate_runtime::identity::Caller;
use lockgate_server::App;
use serde_json::{from_value, json};

const AIRLINE_RULES: &str = include_str!("../../../../examples/airline-rules/rules.yaml");
const SUPPORT_LOOP: &str = include_str!("../../../../examples/loops/support.yaml");
const ASSISTANT: &str = "
roles:
  assistant: {permissions: [search_indexes, read_records, send_external]}
agents:
  assistant: {role: assistant, tools: [search, records_query, send_email], indexes: [handbook, product-docs]}
tools:
  - {name: send_email, inputSchema: {type: object}, declaration: {requires: [send_external], trusted_output: true}}
";

pub async fn set_up(gate: &App) -> Result<()> {
    let (admin, key) = (Caller::admin(), SigningKey::from_random(rand::random()));
    let of_rules = |name, rules: &str| -> Result<Package> {
        let module = builtin::module("builtin:rules")?.into();
        let policy = PolicyFiles { name: Name::constant("rules"), module, settings: rules.into() };
        let mut package = Package::from(Bundle::new(Name::constant(name), vec![policy])?);
        package.signatures.push(key.sign(package.bundle.reference().digest));
        Ok(package)
    };
    let asking_above = |amount: u32| {
        let limits = AIRLINE_RULES.replace("above: 50", &format!("above: {amount}"));
        of_rules(
            "airline",
            &limits
                .replace("at_most: 50", &format!("at_most: {amount}"))
                .replace("over 50", &format!("over {amount}")),
        )
    };
    gate.runtime.bundles.publish(&admin, builtin::bundle("builtin:coding")?).await?;
    gate.runtime
        .bundles
        .publish(&admin, of_rules("support", "default: allow\nrules: []\n")?)
        .await?;
    gate.runtime.bundles.publish(&admin, asking_above(25)?).await?;
    gate.runtime.bundles.publish(&admin, asking_above(50)?).await?;
    let candidate = gate.runtime.bundles.push(&admin, asking_above(100)?).await?;
    gate.runtime.shadows.start_shadow(&admin, &candidate.name, candidate.digest).await?;

    for (name, roles) in
        [("on-call", ["approver"]), ("compliance", ["auditor"]), ("platform", ["publisher"])]
    {
        gate.runtime
            .members
            .put_member(&admin, &Name::constant(name), from_value(json!({"roles": roles}))?)
            .await?;
    }
    for (name, index) in [
        ("handbook", json!({"source": "upload", "trusted": true})),
        ("product-docs", json!({"source": "crawl"})),
        ("tickets", json!({"source": "connection"})),
    ] {
        gate.runtime.agents.put_index(&admin, &Name::constant(name), from_value(index)?).await?;
    }
    for file in [SUPPORT_LOOP, ASSISTANT] {
        gate.runtime
            .agents
            .apply_definitions(&admin, Definitions::parse(file)?, Default::default())
            .await?;
    }
    let made_up = json!({"type": "static", "credential": "a made-up credential"});
    for (name, connection) in [
        (
            "models",
            json!({"kind": "anthropic", "url": "https://models.example.com", "auth": made_up}),
        ),
        (
            "shop-repository",
            json!({"kind": "git", "url": "https://git.example.com/shop.git", "auth": made_up}),
        ),
    ] {
        gate.connections
            .put_connection(&admin, &Name::constant(name), from_value(connection)?)
            .await?;
    }
    Ok(())
}
