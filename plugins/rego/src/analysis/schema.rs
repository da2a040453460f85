//! The fields of `input` and of the functions' replies, and the values that they can have.

use lockgate_policy::description::Type;
use lockgate_yaml::is_slip;

use super::path::{Path, Step};
use crate::wording::suggestion;

#[derive(Clone, Copy)]
pub enum Field {
    /// Only the tool's schema says what is there.
    Open,
    Scalar(Type),
    Nullable(Type),
    OneOf(&'static [&'static str]),
    /// A tool's name.
    Tool,
    /// True, or absent.
    Flag,
    List(&'static Field),
    Map(&'static Field),
    Object(&'static [(&'static str, Field)]),
}

pub const TEXT: Field = Field::Scalar(Type::String);
const BOOLEAN: Field = Field::Scalar(Type::Boolean);
const TEXTS: Field = Field::List(&TEXT);
const MARKS: Field = Field::List(&Field::OneOf(&["outside_content", "your_data", "acts_outside"]));
const EFFECTS: Field = Field::List(&Field::OneOf(&[
    "read",
    "write",
    "delete",
    "run",
    "run_input",
    "network",
    "environment",
    "privilege",
    "inspect",
    "change",
    "glob_as_flag",
    "unknown",
    "shows_secret",
    "leaves_confinement",
    "past_limit",
]));
const COMMAND: Field = Field::Object(&[
    ("name", TEXT),
    ("words", TEXTS),
    ("flags", TEXTS),
    ("operands", TEXTS),
    ("variables", Field::List(&Field::Object(&[("name", TEXT), ("value", TEXT)]))),
    ("redirects", Field::List(&Field::Object(&[("operator", TEXT), ("target", TEXT)]))),
    ("directories", TEXTS),
    ("effects", EFFECTS),
    ("upstream", EFFECTS),
    ("opaque", BOOLEAN),
    ("obeys", TEXTS),
    ("signature", TEXT),
]);
const PATH: Field = Field::Object(&[
    ("path", TEXT),
    ("through", TEXTS),
    ("access", Field::OneOf(&["read", "write", "delete", "unknown"])),
    ("glob", BOOLEAN),
    ("recursive", BOOLEAN),
    ("listed", Field::Flag),
    ("root", Field::Flag),
    ("workspace", BOOLEAN),
    ("secret", BOOLEAN),
    ("protected", BOOLEAN),
    ("command", Field::Nullable(Type::Number)),
]);
const URL: Field = Field::Object(&[
    ("url", TEXT),
    ("scheme", TEXT),
    ("host", TEXT),
    ("port", Field::Nullable(Type::Number)),
    ("path", TEXT),
    ("command", Field::Nullable(Type::Number)),
]);
const FACTS: Field = Field::Object(&[
    ("commands", Field::List(&COMMAND)),
    ("paths", Field::List(&PATH)),
    ("urls", Field::List(&URL)),
    ("effects", EFFECTS),
    ("opaque", Field::Nullable(Type::String)),
    ("home", TEXT),
]);
const PERMISSIONS: Field = Field::Object(&[
    ("held", TEXTS),
    ("marks", MARKS),
    ("used", TEXTS),
    ("exercised", MARKS),
    ("required", TEXTS),
]);
const CONTEXT: Field = Field::Object(&[
    ("attributes", Field::Map(&TEXT)),
    ("now_ms", Field::Scalar(Type::Number)),
    ("trust_tier", Field::OneOf(&["standard", "read_only"])),
    ("autonomous", BOOLEAN),
    ("confined", BOOLEAN),
    ("tool_is_read_only", BOOLEAN),
    ("has_agent", BOOLEAN),
    ("permissions", PERMISSIONS),
]);
const INPUT: Field = Field::Object(&[
    ("tool", TEXT),
    ("arguments", Field::Map(&Field::Open)),
    ("facts", FACTS),
    ("context", CONTEXT),
    ("result", Field::Object(&[("value", Field::Open), ("failed", BOOLEAN)])),
]);

impl Field {
    /// Or else why the last step of `path` finds nothing.
    pub fn at(path: &Path) -> Result<Self, String> {
        let Some((step, parent)) = path.0.split_last() else { return Ok(INPUT) };
        let parent = Path(parent.into());
        match (Self::at(&parent)?, step) {
            (Self::Open, _) | (Self::Object(_), Step::Item(_)) => Ok(Self::Open),
            (Self::Map(item), Step::Key(_) | Step::Item(_))
            | (Self::List(item), Step::Index(_) | Step::Item(_)) => Ok(*item),
            (Self::Object(fields), Step::Key(key)) => {
                let found = fields.iter().find(|(name, _)| name == key);
                found.map(|(_, field)| *field).ok_or_else(|| no_field(&parent, key, fields))
            }
            (Self::List(_), Step::Key(key)) => Err(format!(
                "`{parent}` is a list, so it has no field `{key}`; use `in` to reach its items"
            )),
            (Self::Map(_) | Self::Object(_), _) => Err(format!("`{parent}` is not a list")),
            _ => Err(format!("`{parent}` is a single value, so `{path}` is always undefined")),
        }
    }

    pub fn kind(self) -> Option<Type> {
        match self {
            Self::Open => None,
            Self::Scalar(kind) | Self::Nullable(kind) => Some(kind),
            Self::OneOf(_) | Self::Tool => Some(Type::String),
            Self::Flag => Some(Type::Boolean),
            Self::List(_) => Some(Type::Array),
            Self::Map(_) | Self::Object(_) => Some(Type::Object),
        }
    }
}

fn no_field(parent: &Path, key: &str, fields: &[(&str, Field)]) -> String {
    let names = || fields.iter().map(|(name, _)| *name);
    let is_in_context = Field::at(&Path::of(&["context"])).is_ok_and(|context| {
        matches!(context, Field::Object(fields) if fields.iter().any(|(name, _)| *name == key))
    });
    let is_at_top = parent.0.is_empty() && !names().any(|name| is_slip(key, name));
    let advice = match key {
        _ if parent.is(&["result"]) && !names().any(|name| is_slip(key, name)) => {
            format!("what the tool returned is its `value`, so write `{parent}.value.{key}`")
        }
        _ if !is_at_top => suggestion(key, names()),
        "args" | "params" | "parameters" | "input" | "tool_input" => {
            "did you mean `arguments`?".into()
        }
        "name" | "tool_name" | "action" => "did you mean `tool`?".into(),
        _ if is_in_context => format!("did you mean `input.context.{key}`?"),
        _ => format!(
            "it has tool, arguments, facts and context, so an argument is `input.arguments.{key}`"
        ),
    };
    format!("`{parent}` has no field `{key}`; {advice}")
}
