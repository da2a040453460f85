//! A call as a Cedar request.

use std::collections::BTreeSet;

use cedar_policy::{
    EntityId, EntityTypeName, EntityUid, Request, RestrictedExpression as Expression,
};
use lockgate_policy::{Call, Context, Facts, Result, facts::Path};
use serde_json::Value;

/// The parts of the context besides `arguments`.
const PARTS: [&str; 8] = [
    "facts",
    "attributes",
    "now_ms",
    "trust_tier",
    "autonomous",
    "confined",
    "permissions",
    "tool_is_read_only",
];

pub struct Requests {
    agent: EntityUid,
    action: EntityTypeName,
    tool: EntityTypeName,
    /// Each takes time to build, so only those whose names the policies hold.
    parts: Vec<&'static str>,
}

impl Requests {
    pub fn new(source: &str) -> Result<Self> {
        Ok(Self {
            agent: r#"Agent::"agent""#.parse()?,
            action: "Action".parse()?,
            tool: "Tool".parse()?,
            parts: PARTS.into_iter().filter(|part| source.contains(part)).collect(),
        })
    }

    pub fn of(&self, call: &Call, context: &Context) -> Result<Request> {
        let mut pairs = vec![("arguments".to_owned(), expression(call.arguments()?)?)];
        for part in &self.parts {
            let value = match *part {
                "facts" => facts(&context.facts()?)?,
                "attributes" => {
                    let names = context.attribute_names().into_iter();
                    expression(
                        names.map(|name| (name.clone(), context.attribute(&name))).collect(),
                    )?
                }
                "permissions" => expression(serde_json::to_value(context.permissions()?)?)?,
                "now_ms" => Expression::new_long(context.now_ms().try_into()?),
                "trust_tier" => Expression::new_string(context.trust_tier()),
                "autonomous" => Expression::new_bool(context.autonomous()),
                "confined" => Expression::new_bool(context.confined()),
                _ => Expression::new_bool(context.tool_is_read_only()),
            };
            pairs.push(((*part).into(), value));
        }
        self.request(call.tool(), pairs)
    }

    pub fn warm_up(&self) -> Result<Request> {
        self.request(
            "",
            vec![("arguments".into(), expression(serde_json::json!({"a": [1, 0.5, "b"]}))?)],
        )
    }

    fn request(&self, tool: &str, context: Vec<(String, Expression)>) -> Result<Request> {
        let named = |kind: &EntityTypeName| {
            EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(tool))
        };
        let context = cedar_policy::Context::from_pairs(context)?;
        Ok(Request::new(self.agent.clone(), named(&self.action), named(&self.tool), context, None)?)
    }
}

/// Built by hand, since Cedar's own JSON reader would let an agent forge entities with `__entity`.
fn expression(value: Value) -> Result<Expression> {
    Ok(match value {
        Value::Bool(flag) => Expression::new_bool(flag),
        Value::String(text) => Expression::new_string(text),
        Value::Number(number) => match (number.as_i64(), number.to_string()) {
            (Some(whole), _) => Expression::new_long(whole),
            (None, text) if is_decimal(&text) => Expression::new_decimal(text),
            // Comparing it with a number is then an error, and so denies.
            (None, text) => Expression::new_string(text),
        },
        Value::Array(items) => {
            let items = items.into_iter().filter(|item| !item.is_null()).map(expression);
            Expression::new_set(items.collect::<Result<Vec<_>>>()?)
        }
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(name, value)| Ok((name, expression(value)?)));
            Expression::new_record(fields.collect::<Result<Vec<_>>>()?)?
        }
        Value::Null => return Err("Cedar has no null".into()),
    })
}

fn is_decimal(text: &str) -> bool {
    let is_short =
        |digits: &str, most| digits.len() <= most && digits.bytes().all(|b| b.is_ascii_digit());
    let parts = text.trim_start_matches('-').split_once('.');
    parts.is_some_and(|(whole, fraction)| is_short(whole, 14) && is_short(fraction, 4))
}

/// Cedar cannot look inside the members of a set, so the facts come as sets of text.
fn facts(facts: &Facts) -> Result<Expression> {
    let paths = |wanted: &dyn Fn(&Path) -> bool| {
        facts.paths.iter().filter(|path| wanted(path)).map(|path| &path.path).collect::<Vec<_>>()
    };
    // `ls a; cat a` does more than list `a`.
    let opened: BTreeSet<_> = paths(&|path| !path.listed).into_iter().collect();
    let commands = facts.commands.iter();
    let flags =
        commands.clone().flat_map(|c| c.flags.iter().map(|flag| format!("{} {flag}", c.name)));
    // `./git` is named `git` too, but is some other program.
    let names = commands.flat_map(|command| {
        let is_impostor = command.effects.iter().any(|effect| effect == "unknown");
        let written = command.words.first().filter(|word| is_impostor && word.contains('/'));
        [&command.name].into_iter().chain(written)
    });
    expression(serde_json::json!({
        "opaque": facts.opaque.is_some(),
        "effects": facts.effects,
        "commands": names.filter(|name| !name.is_empty()).collect::<Vec<_>>(),
        "flags": flags.collect::<Vec<_>>(),
        "hosts": facts.urls.iter().map(|url| &url.host).collect::<Vec<_>>(),
        "reads": paths(&|path| path.access == "read" || path.access == "unknown"),
        "writes": paths(&|path| path.access != "read"),
        "listed": paths(&|path| !opened.contains(&path.path)),
        "secrets": paths(&|path| path.secret),
        "protected": paths(&|path| path.protected),
        "outside_workspace": paths(&|path| !path.workspace),
    }))
}
