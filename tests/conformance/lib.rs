use std::sync::atomic::{AtomicBool, Ordering};

use lockgate_policy::{
    Approval, Call, Context, Counter, Fallback, Policy, Result, Reviewer, Verdict,
};
use serde::Deserialize;

static WAS_CALLED: AtomicBool = AtomicBool::new(false);

#[derive(Deserialize)]
struct Conformance {
    greeting: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Given {
    text: String,
    value: i64,
}

#[derive(Deserialize)]
struct Declared {
    requires: Vec<String>,
}

impl Policy for Conformance {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let Given { text, value } = call.arguments()?;
        let saw = match call.tool() {
            "declared" => {
                let declaration: Declared = context.tool_declaration()?;
                format!("{}|{}", declaration.requires[0], context.permissions()?.exercised.len())
            }
            "run" => {
                let pair = |name: &String| {
                    format!("{name}={};", context.attribute(name).unwrap_or_default())
                };
                let attributes: String = context.attribute_names().iter().map(pair).collect();
                let (now, tier) = (context.now_ms(), context.trust_tier());
                format!(
                    "{attributes}|{now}|{tier}|{}|{}",
                    context.autonomous(),
                    context.tool_is_read_only()
                )
            }
            "facts" => {
                let facts = context.facts()?;
                let matches: String = context
                    .match_paths("src/")
                    .iter()
                    .map(|m| format!("{m:?},").to_lowercase())
                    .collect();
                let (name, host, path) =
                    (&facts.commands[0].name, &facts.urls[0].host, &facts.paths[1].path);
                format!("{name}|{host}|{path}|{matches}|{}", context.tool_is_read_only())
            }
            "confinement" => {
                let paths = context.facts()?.paths;
                format!("{}|{}|{}", context.confined(), paths[0].listed, paths[1].listed)
            }
            "count" => {
                let (run, tenant) = (Counter::run("k"), Counter::tenant("k").keep_seconds(60));
                if context.total(&run) < 2 {
                    context.add(&run, 1);
                    context.add(&tenant, 5);
                    return Ok(Verdict::Allow);
                }
                format!("{}|{}", context.total(&run), context.total(&tenant))
            }
            "echo" => format!("{}|{text}", self.greeting),
            "size" => text.len().to_string(),
            "integer" => (value - 1).to_string(),
            "throw" => panic!("thrown on purpose"),
            "global" if !WAS_CALLED.swap(true, Ordering::SeqCst) => return Ok(Verdict::Allow),
            "ask" if text == "group" => {
                return Ok(Approval::new("for_group", "")
                    .reviewer(Reviewer::Group("ops".into()))
                    .approvers(16)
                    .into());
            }
            "ask" if text == "crowd" => return Ok(Approval::new("many", "").approvers(17).into()),
            "ask" => {
                return Ok(Approval::new("for_judge", "")
                    .reviewer(Reviewer::Auto)
                    .fallback(Fallback::Allow)
                    .into());
            }
            "remember" => {
                return Ok(Approval::new("offers", "").remember(["gh pr view", &text]).into());
            }
            // This target has no clock or entropy of its own.
            "wasi" => {
                lockgate_policy::print("printed é");
                format!("{}|0", context.now_ms() / 1000)
            }
            _ => "a global survived".into(),
        };
        Ok(Verdict::deny("saw", format!("[{saw}]")))
    }
}

lockgate_policy::export!(Conformance);
