use std::sync::atomic::{AtomicBool, Ordering};

use lockgate_policy::{
    Approval, Call, Context, Counter, Decimal, Fallback, HistoryQuery, Outcome, Result,
    ResultField, ResultVerdict, Reviewer, Selector, ToolPolicy, Tools, Verdict,
};
use serde::Deserialize;

static WAS_CALLED: AtomicBool = AtomicBool::new(false);

#[derive(Deserialize)]
struct Conformance {
    greeting: String,
    fee: Decimal,
    pattern: Option<String>,
}

#[derive(Deserialize)]
struct Payee {
    status: String,
    limit: Decimal,
}

#[derive(Deserialize)]
struct Earlier {
    text: String,
    amount: f64,
}

#[derive(Deserialize)]
struct Case {
    text: String,
}

#[derive(Deserialize)]
struct Bill {
    total: Decimal,
}

#[derive(Deserialize)]
struct Nothing {}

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

fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn places(fields: &[ResultField]) -> String {
    fields.iter().map(|found| format!("{}.{};", found.tool, found.field)).collect()
}

impl Conformance {
    fn earlier(&self, Earlier { text, amount }: Earlier, context: &Context) -> Result<Verdict> {
        let query = HistoryQuery::tool("fetch*").outcome(Outcome::Succeeded).argument("text", text);
        let found = context.history(&query.result("total", amount).within_seconds(60).limit(1))?;
        let Some(last) = found.calls.first() else { return saw("none") };
        let total: Decimal =
            last.result.as_ref().ok_or("no result")?["total"].to_string().parse()?;
        let (count, listed, outcome) = (found.count, found.calls.len(), word(last.outcome));
        let total = &total + &self.fee;
        saw(format!("{count}|{listed}|{}|{outcome}|{}|{total}", last.tool, last.at_ms))
    }

    fn screen_case(&self, text: &str, context: &mut Context) -> Result<ResultVerdict> {
        match text {
            "fields" => {
                let phones = Selector::pattern(self.pattern.clone().unwrap_or_default());
                context.redact(&Selector::field("cvv"), "cvv");
                context.redact(&phones.within("notes"), "phone");
                Ok(ResultVerdict::Pass)
            }
            "show" => {
                let total = &context.result::<Bill>()?.total + &self.fee;
                let accounts = context.count_in_result(&Selector::detector("iban"));
                let seen = format!("[{total}|{}|{accounts}]", context.result_failed());
                Ok(ResultVerdict::withhold("saw", seen))
            }
            // Here a handler cannot return nothing.
            "nothing" => Err(context.result_json().into()),
            _ => panic!("{}", context.result_json()),
        }
    }
}

impl ToolPolicy for Conformance {
    fn tools(&self, tools: &mut Tools) {
        // Only settings with a pattern opt in, so that one module also shows what forgetting does.
        if let Some(pattern) = &self.pattern {
            tools.use_history();
            tools.use_table("payees");
            tools.use_selector(&Selector::pattern(pattern));
        }
        tools.on("earlier", |given, context| self.earlier(given, context));
        tools.on_result("fetch*", |Nothing {}, context| {
            context.redact(&Selector::detector("card_number"), "card");
            Ok(ResultVerdict::Pass)
        });
        tools.on_result("fetch_case", |Case { text }, context| self.screen_case(&text, context));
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
            "row" => match context.lookup_as("payees", &text)? {
                Some(Payee { status, limit }) => format!("{status}|{}", &limit + &self.fee),
                None => "absent".into(),
            },
            "small" => match context.lookup_as("payees", &text)? {
                Some(Payee { limit, .. }) if limit < 10.into() => return Ok(Verdict::Allow),
                _ => "large".into(),
            },
            "listed" if context.lookup("payees", &text).is_some() => "listed".into(),
            "listed" | "fetch_case" | "fetch_mail" => return Ok(Verdict::Allow),
            "reserve" => {
                let (held, tried) = (Counter::run("held"), Counter::run("tried"));
                if context.total(&held) == 0 {
                    context.add(&held, 1);
                    context.add(&tried, 1);
                    context.give_back_on_failure(&held);
                    return Ok(Verdict::Allow);
                }
                format!("{}|{}", context.total(&held), context.total(&tried))
            }
            "recent" => {
                let recent = context.history(&HistoryQuery::default().without_results())?;
                format!("{}|{}", recent.count, recent.calls[0].result.is_some())
            }
            "secrets" => {
                let query = HistoryQuery::default().result("label", "secret");
                let wider = HistoryQuery { or_without_fields: true, ..query.clone() };
                format!("{}|{}", context.history(&query)?.count, context.history(&wider)?.count)
            }
            "origin" => {
                let found = context.origin(&text)?;
                format!("{}|{}", word(found.origin), places(&found.sources))
            }
            "origins" => {
                let all = context.origins_in(&text)?;
                all.iter().map(|found| format!("{}={};", found.value, word(found.origin))).collect()
            }
            "private" => places(&context.private_values(&text)?),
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
