//! `builtin:rego`: a policy whose settings are one Rego module. `docs/rego-and-cedar.md` has its rules.

#![cfg(target_arch = "wasm32")]

mod answer;
mod functions;
mod purity;

use std::{cell::RefCell, collections::BTreeMap};

use lockgate_policy::{Call, Configure, Context, Policy, Result, Verdict};
use regorus::{
    Engine, Value,
    unstable::{Rule, RuleHead},
};
use serde_json::json;

const FILE: &str = "policy.rego";

struct Rego {
    engine: RefCell<Engine>,
    /// Each of [`answer::RULES`] that the module has, with its path.
    rules: Vec<(&'static str, String)>,
    /// Facts take time to work out, so a module that never says the word gets none.
    reads_facts: bool,
    reads_context: bool,
    source: &'static str,
}

impl Configure for Rego {
    fn configure(settings: &[u8]) -> Result<Self> {
        let text = std::str::from_utf8(settings).map_err(|error| {
            format!(
                "line {}: not UTF-8 text",
                settings[..error.valid_up_to()].split(|b| *b == b'\n').count()
            )
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        // The lexer takes a NUL for the end, which would drop the rules after it.
        if let Some((before, _)) = text.split_once('\0') {
            return Err(format!("line {}: a NUL character", before.split('\n').count()).into());
        }
        let (mut engine, package) = parse(&text, false)
            .or_else(|error| parse(&text, true).map_err(|_| error))
            .map_err(brief)?;
        functions::add_to(&mut engine).map_err(brief)?;
        purity::check(&mut engine, &text, &package)?;

        let has_count = has_value(&mut engine, "approvers");
        let is_declared = |name: &&str| match *name {
            "approvers" => has_count,
            _ => engine.has_declared_rule_rooted_at(FILE, name).unwrap_or(false),
        };
        let rules = answer::RULES.into_iter().filter(is_declared);
        let rules: Vec<_> = rules.map(|name| (name, format!("{package}.{name}"))).collect();
        if !rules.iter().any(|(name, _)| answer::DECIDING.contains(name)) {
            return Err(format!(
                "the module has none of the rules {}",
                answer::DECIDING.join(", ")
            )
            .into());
        }
        // Finds unsafe variables now, and leaves the prepared engine in the snapshot.
        engine.eval_query("true".into(), false).map_err(brief)?;
        let (reads_facts, reads_context) = (text.contains("facts"), text.contains("context"));
        Ok(Self { engine: engine.into(), rules, reads_facts, reads_context, source: text.leak() })
    }
}

impl Policy for Rego {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let mut input =
            format!(r#"{{"tool":{},"arguments":{}"#, json!(call.tool()), call.arguments_json());
        if self.reads_facts {
            input.extend([r#","facts":"#, &context.facts_json()]);
        }
        if self.reads_context {
            input.extend([r#","context":"#, &describe(context).to_string()]);
        }
        let mut engine = self.engine.borrow_mut();
        engine.set_input_json(&(input + "}")).map_err(brief)?;
        let values =
            self.rules.iter().map(|(name, path)| Ok((*name, engine.eval_rule(path.clone())?)));
        let values: anyhow::Result<BTreeMap<&str, Value>> = values.collect();
        engine.take_prints().unwrap_or_default().into_iter().for_each(lockgate_policy::print);
        answer::read(&values.map_err(brief)?, self.source, context)
    }
}

fn parse(text: &str, is_version_0: bool) -> anyhow::Result<(Engine, String)> {
    let mut engine = Engine::new();
    engine.set_rego_v0(is_version_0);
    engine.set_gather_prints(true);
    let package = engine.add_policy(FILE.into(), text.into())?;
    Ok((engine, package))
}

/// A helper such as `name(x)` or `name.finance` has no value that can be read as `name`.
fn has_value(engine: &mut Engine, name: &str) -> bool {
    let mut rules = engine.get_modules().iter().flat_map(|module| &module.policy);
    rules.any(|rule| match &**rule {
        Rule::Spec { head: RuleHead::Compr { refr, .. }, .. } => refr.span().text() == name,
        Rule::Default { refr, args, .. } => args.is_empty() && refr.span().text() == name,
        Rule::Spec { .. } => false,
    })
}

fn describe(context: &Context) -> serde_json::Value {
    let attributes =
        context.attribute_names().into_iter().map(|name| (context.attribute(&name), name));
    json!({
        "attributes": attributes.map(|(value, name)| (name, value)).collect::<BTreeMap<_, _>>(),
        "now_ms": context.now_ms(),
        "trust_tier": context.trust_tier(),
        "autonomous": context.autonomous(),
        "confined": context.confined(),
        "tool_is_read_only": context.tool_is_read_only(),
        "permissions": context.permissions().ok(),
    })
}

/// regorus draws the source around an error. This keeps its line and its cause.
fn brief(error: anyhow::Error) -> String {
    let text = format!("{error:#}");
    let line = text.split_once(&format!("{FILE}:")).and_then(|(_, rest)| rest.split(':').next());
    match (line, text.rsplit_once("error: ")) {
        (Some(line), Some((_, cause))) => {
            format!("line {line}: {}", cause.lines().next().unwrap_or(cause))
        }
        _ => text,
    }
}

lockgate_policy::export!(Rego);
