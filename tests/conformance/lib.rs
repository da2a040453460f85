use std::sync::atomic::{AtomicBool, Ordering};

use lockgate_policy::{
    Approval, Call, Context, Counter, Decimal, Fallback, Result, Reviewer, ToolPolicy, Tools,
    Verdict,
};
use serde::Deserialize;

static WAS_CALLED: AtomicBool = AtomicBool::new(false);

#[derive(Deserialize)]
struct Conformance {
    greeting: String,
    fee: Decimal,
}

#[derive(Deserialize)]
struct Payment {
    amount: Decimal,
}

#[derive(Deserialize)]
struct Local {
    zone: String,
}

#[derive(Deserialize)]
struct Order {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    count: u64,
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

fn saw(seen: impl std::fmt::Display) -> Result<Verdict> {
    Ok(Verdict::deny("saw", format!("[{seen}]")))
}

impl ToolPolicy for Conformance {
    fn tools(&self, tools: &mut Tools) {
        tools.on("pay", |Payment { amount }, _| {
            saw(format!("{}|{}", &amount + &self.fee, amount > self.fee))
        });
        tools.on("spend", |Payment { amount }, context| {
            let total = context.total_decimal(&Counter::run("spent"))?;
            if &total + &amount > 100.into() {
                return saw(total);
            }
            context.add_decimal(&Counter::run("spent"), &amount)?;
            Ok(Verdict::Allow)
        });
        tools.on("local", |Local { zone }, context| match context.local_time(&zone)? {
            now if now.hour == 12 => Ok(Verdict::Allow),
            now => saw(format!("{}|{}|{}|{}", now.date(), now.hour, now.minute, now.weekday)),
        });
        tools.on("order", |Order { items }, _| {
            match items.iter().map(|it| it.count).sum::<u64>() {
                ..=2 => Ok(Verdict::Allow),
                count => saw(count),
            }
        });
    }

    fn otherwise(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let Given { text, value } = call.arguments()?;
        let seen = match call.tool() {
            "declared" => {
                let declaration: Declared = context.tool_declaration()?;
                format!("{}|{}", declaration.requires[0], context.has_agent())
            }
            "permissions" => match context.permissions()?.held.first() {
                Some(held) => format!("{held}|{}", context.has_agent()),
                None => return Ok(Verdict::Allow),
            },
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
        saw(seen)
    }
}

lockgate_policy::export!(Conformance);
