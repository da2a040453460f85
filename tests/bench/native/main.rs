//! Usage: native-peers rego|cedar POLICY CALL
//!
//! Prints the verdict, and the mean microseconds from a call's JSON to it, in one engine that is reused.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use cedar_policy::{
    Authorizer, Context, Decision, Entities, EntityId, EntityUid, PolicySet, Request,
};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [engine, policy, call] = args.as_slice() else {
        bail!("expected an engine, a file and a call")
    };
    let source = std::fs::read_to_string(policy)?;
    if engine == "rego" { rego(source, call) } else { cedar(&source, call) }
}

fn rego(source: String, call: &str) -> Result<()> {
    let mut engine = regorus::Engine::new();
    let rule = engine.add_policy("policy.rego".into(), source)? + ".verdict";
    measure(|| {
        engine.set_input_json(call)?;
        Ok(engine.eval_rule(rule.clone())?.as_string()?.to_string())
    })
}

fn cedar(source: &str, call: &str) -> Result<()> {
    let (policies, authorizer): (PolicySet, _) = (source.parse()?, Authorizer::new());
    let (agent, action): (EntityUid, EntityUid) =
        (r#"Agent::"agent""#.parse()?, r#"Action::"a""#.parse()?);
    measure(|| {
        let mut call: Value = serde_json::from_str(call)?;
        // The policy reads this one argument as a decimal, as its tool's schema has it.
        if let Some(amount) = call["arguments"].get_mut("amount") {
            let text = format!("{:.4}", amount.as_f64().context("the amount is no number")?);
            *amount = json!({"__extn": {"fn": "decimal", "arg": text}});
        }
        let tool = EntityId::new(call["tool"].as_str().context("no tool")?);
        let action = EntityUid::from_type_name_and_id(action.type_name().clone(), tool);
        let context = Context::from_json_value(json!({"arguments": call["arguments"]}), None)?;
        let request = Request::new(agent.clone(), action, agent.clone(), context, None)?;
        let response = authorizer.is_authorized(&request, &policies, &Entities::empty());
        let asks =
            response.diagnostics().reason().any(|id| policies.annotation(id, "ask").is_some());
        Ok(match (response.decision(), asks) {
            (Decision::Deny, _) => "deny",
            (Decision::Allow, true) => "require_approval",
            (Decision::Allow, false) => "allow",
        }
        .into())
    })
}

fn measure(mut evaluate: impl FnMut() -> Result<String>) -> Result<()> {
    let (verdict, start, mut count) = (evaluate()?, Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(500) {
        std::hint::black_box(evaluate()?);
        count += 1;
    }
    println!("{verdict} {}", start.elapsed().as_secs_f64() * 1e6 / f64::from(count));
    Ok(())
}
