//! What Lockgate's functions give, and the uses of it that cannot be right.

use rego_engine::Value;

use super::{
    Analyzer,
    schema::{Field, TEXT},
    shape::Shape,
};
use crate::wording::suggestion;

pub const OUTCOMES: &[&str] = &["denied", "asked", "allowed", "succeeded", "failed"];

pub const NUMBER: Field = Field::Scalar(lockgate_policy::description::Type::Number);
pub const HISTORY: Field = Field::Object(&[("count", NUMBER), ("calls", Field::List(&CALL))]);
const CALL: Field = Field::Object(&[
    ("id", TEXT),
    ("tool", Field::Tool),
    ("at_ms", NUMBER),
    ("outcome", Field::OneOf(OUTCOMES)),
    ("arguments", Field::Open),
    ("result", Field::Open),
]);
pub const RESULT_FIELDS: Field =
    Field::List(&Field::Object(&[("tool", Field::Tool), ("call", TEXT), ("field", TEXT)]));
pub const PROVENANCE: Field = Field::Object(&[
    ("value", TEXT),
    ("origin", Field::OneOf(&["intent", "trusted", "untrusted", "nowhere"])),
    ("sources", RESULT_FIELDS),
    ("summary", TEXT),
]);
pub const PROVENANCES: Field = Field::List(&PROVENANCE);
const VERDICT: (&str, Field) = ("verdict", Field::OneOf(&["redact", "withhold"]));
/// Of `lockgate.redact` and `lockgate.withhold` alike, since one loop over `results` meets both.
pub const SCREENING: Field =
    Field::Object(&[VERDICT, ("code", TEXT), ("selector", Field::Open), ("message", Field::Open)]);

impl Analyzer<'_> {
    /// The part of a reply under a key, which is `None` unless it is a constant.
    pub(super) fn within_reply(
        &mut self,
        field: Field,
        is_certain: bool,
        key: Option<&Value>,
        line: u32,
    ) -> Shape {
        let problem = match (field, key.and_then(Value::as_str)) {
            (Field::Object(fields), Some(key)) => {
                if let Some((_, field)) = fields.iter().find(|(name, _)| *name == key) {
                    return Shape::reply(*field, is_certain);
                }
                let advice = suggestion(key, fields.iter().map(|(name, _)| *name));
                format!("this has no field `{key}`; {advice}")
            }
            (Field::List(_), Some(key)) => {
                format!("this is a list, so it has no field `{key}`; use `in` to reach its items")
            }
            (Field::List(item), None) => return Shape::reply(*item, false),
            (_, Some(key)) => format!("this is a single value, so it has no field `{key}`"),
            (_, None) => return Shape::Unknown,
        };
        self.problem(line, problem);
        Shape::Unknown
    }

    /// Of a reply that is counted or looped over. The answer to a query always has two entries.
    pub(super) fn check_collection(&mut self, shape: &Shape, line: u32) {
        if shape.is_reply_with("calls") {
            let advice = "use its `count`, or its list `calls`";
            self.problem(line, format!("`lockgate.history` gives an object, not a list; {advice}"));
        }
    }

    /// Of a reply that stands alone in a body.
    pub(super) fn check_truth(&mut self, shape: &Shape, line: u32) {
        let advice = match shape {
            Shape::Reply { is_certain: false, .. } => return,
            Shape::Reply { field: Field::List(_), .. } => "write `count(…) > 0`",
            _ if shape.is_reply_with("calls") => "compare its `count`",
            _ if shape.is_reply_with("origin") => "compare its `origin`",
            _ if shape.is_reply_with("verdict") => "write `results contains …` with it",
            _ => "compare it with something",
        };
        let problem = "this is always true, as even 0 and an empty list are";
        self.problem(line, format!("{problem}; {advice}"));
    }

    /// Of two sets that are compared or combined, where one gathers origins or outcomes.
    pub(super) fn check_gathered(&mut self, left: &Shape, right: &Shape, line: u32) {
        for pair in [(left, right), (right, left)] {
            let (Shape::Collection(entry), Shape::Known(Value::Set(words), origin)) = pair else {
                continue;
            };
            let words = Shape::Member(words.iter().cloned().collect(), *origin);
            let items = self.possibilities(&entry.1, line);
            for item in items.iter().filter(|item| matches!(item, Shape::Reply { .. })) {
                self.membership(item, &words, false, line);
            }
        }
    }
}
