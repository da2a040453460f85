//! Tests on an argument, an attribute, a total or a result.

use std::cmp::Ordering;

use serde_json::Value;

use crate::{
    amount::Amount,
    choices::Choices,
    expression::Expression,
    fitted, lint,
    literal::Literal,
    logic::{Match, Maybe, Never, all, any, not, sure},
    origin::OriginTest,
    spelling,
    table::TableTest,
    yaml::{Node, Read},
};

pub const KEYS: [&str; 19] = [
    "equals",
    "one_of",
    "above",
    "at_least",
    "below",
    "at_most",
    "matches",
    "starts_with",
    "ends_with",
    "contains",
    "exists",
    "any",
    "all",
    "fields",
    "not",
    "in_table",
    "origin",
    "mentions",
    "private",
];
/// The path of a value as a whole.
pub const WHOLE: &str = ".";
const HOST_CHECKS: [&str; 4] = ["in_table", "origin", "mentions", "private"];
const COMPARISONS: [&str; 4] = ["above", "at_least", "below", "at_most"];

/// What a test is applied to, which says what type it will meet.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Argument,
    Attribute,
    Total,
    Tool,
    /// A command's words or operands.
    Words,
    /// An address, link or account number in a text.
    Mention,
}

/// Holds if each of its checks does.
pub struct Test {
    pub checks: Vec<Check>,
    pub line: usize,
    /// Whether some check, however deep, is one that only the host can settle.
    pub asks_host: bool,
}

/// Tests by path: keys and list indexes, joined with dots.
pub struct Tests(pub Vec<(String, Test)>);

pub struct Check {
    pub key: &'static str,
    pub node: Node,
    pub kind: CheckKind,
}

pub enum CheckKind {
    OneOf(Choices),
    Compare(Amount, fn(Ordering) -> bool),
    Text(String, fn(&str, &str) -> bool),
    Matches(Expression),
    Exists(bool),
    Any(Test),
    All(Test),
    Fields(Tests),
    Not(Test),
    InTable(TableTest),
    Origin(OriginTest),
    Mentions(Test),
    Private(bool),
}

impl Test {
    /// A plain value is `equals`, and a list is `one_of`.
    pub fn read(node: &Node, operand: Operand) -> Read<Self> {
        if !node.is_map() {
            if matches!(operand, Operand::Argument | Operand::Attribute) {
                spelling::refuse_comparison(node)?;
            }
            return Ok(Self {
                checks: vec![Check::read("one_of", node, operand)?],
                line: node.line(),
                asks_host: false,
            });
        }
        let check = |(key, node): &(Node, Node)| Check::read(read_key(key)?, node, operand);
        let checks: Vec<_> = node.entries()?.iter().map(check).collect::<Read<_>>()?;
        let asks_host = checks.iter().any(Check::asks_host);
        let test = Self { checks: fitted(checks), line: node.line(), asks_host };
        if !lint::can_pass(&test) {
            let keys =
                test.checks.iter().map(|check| check.key).collect::<Vec<_>>().join("` and `");
            return Err(node.error(format_args!(
                "no value passes `{keys}` here, so this can never match; every check must hold, \
                 so for one or the other write a rule for each"
            )));
        }
        Ok(test)
    }

    /// What only the host can settle is left in doubt, for an [`Inquiry`](crate::inquiry::Inquiry).
    pub fn evaluate(&self, value: Option<&Value>) -> Match {
        all(self.checks.iter().map(|check| check.evaluate(value)))
    }

    /// Whether a missing value fails it.
    pub fn needs_value(&self) -> bool {
        self.evaluate(None) == Never
    }

    /// Each check, however deeply it is nested.
    pub fn visit<'t>(&'t self, visit: &mut impl FnMut(&'t Check)) {
        self.checks.iter().for_each(|check| check.visit(visit));
    }
}

/// Other languages' names for a check look nothing like ours, so no likeness would find them.
fn read_key(key: &Node) -> Read<&'static str> {
    let text = key.text()?;
    let meant = match text.trim_start_matches('$') {
        ">" | "gt" | "over" | "greater_than" | "more_than" => "above",
        ">=" | "gte" | "ge" | "min" | "minimum" => "at_least",
        "<" | "lt" | "under" | "less_than" => "below",
        "<=" | "lte" | "le" | "max" | "maximum" => "at_most",
        "in" | "enum" => "one_of",
        "regex" | "pattern" => "matches",
        "table" | "lookup" => "in_table",
        "source" | "from" | "provenance" => "origin",
        _ => return key.one_of("key", &KEYS),
    };
    Err(key.error(format_args!("unknown key `{text}`; did you mean `{meant}`?")))
}

pub fn read_path(node: &Node) -> Read<String> {
    let path = node.text()?;
    if path.split('.').any(|key| key == "*" || key.ends_with("[*]")) {
        return Err(node.error(format_args!(
            "`*` is no wildcard in `{path}`: test a list's items with `any` or `all`, \
             as in `items: {{any: {{fields: {{price: {{above: 5}}}}}}}}`"
        )));
    }
    Ok(path.into())
}

impl Tests {
    pub fn read(node: &Node, operand: Operand) -> Read<Self> {
        let entry = |(key, test): &(Node, Node)| {
            Ok((read_path(key)?, Test { line: key.line(), ..Test::read(test, operand)? }))
        };
        node.entries()?.iter().map(entry).collect::<Read<_>>().map(fitted).map(Self)
    }

    /// A check in the place of a path would silently test a field that no result has.
    pub fn read_for_result(node: &Node) -> Read<Self> {
        let text_checks = ["equals", "one_of", "matches", "starts_with", "ends_with", "contains"];
        for (key, _) in node.entries()? {
            let name = key.text()?;
            if text_checks.contains(&name) || ["any", "all", "not", "mentions"].contains(&name) {
                return Err(key.error(format_args!(
                    "`result` takes tests by path: for the whole result write `{{.: {{{name}: …}}}}`, \
                     and for a field of that name `{{.: {{fields: {{{name}: …}}}}}}`"
                )));
            }
        }
        Self::read(node, Operand::Argument)
    }

    pub fn asks_host(&self) -> bool {
        self.0.iter().any(|(_, test)| test.asks_host)
    }

    pub fn evaluate(&self, root: &Value) -> Match {
        all(self.0.iter().map(|(path, test)| match follow(root, path) {
            Ok(value) => test.evaluate(value),
            Err(Misshapen) => Maybe,
        }))
    }

    pub fn evaluate_each(&self, value_of: impl Fn(&str) -> Option<Value>) -> Match {
        all(self.0.iter().map(|(name, test)| test.evaluate(value_of(name).as_ref())))
    }
}

/// The path leads through something that has no such part, such as a key of a list.
pub struct Misshapen;

pub fn follow<'v>(value: &'v Value, path: &str) -> Result<Option<&'v Value>, Misshapen> {
    let (key, rest) = match value.get(path) {
        Some(_) => (path, None),
        None if path == WHOLE => return Ok(Some(value)),
        None => path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest))),
    };
    let inner = match value {
        Value::Object(fields) => fields.get(key),
        Value::Array(items) => items.get(key.parse::<usize>().map_err(|_| Misshapen)?),
        Value::Null => None,
        _ => return Err(Misshapen),
    };
    inner
        .zip(rest)
        .map_or(Ok(inner.filter(|_| rest.is_none())), |(inner, rest)| follow(inner, rest))
}

impl Check {
    fn read(key: &'static str, node: &Node, operand: Operand) -> Read<Self> {
        use CheckKind::{All, Any, Compare, Exists, Fields, Matches, Not, OneOf, Text};
        if let Some(operand) = operand.unfit_for(key) {
            return Err(node.error(format_args!("`{key}` cannot pass, since {operand}")));
        }
        let compare = |holds| spelling::read_number(node).map(|bound| Compare(bound, holds));
        let text = |holds| node.text().map(|part| Text(part.into(), holds));
        let kind = match key {
            "equals" => Literal::read(node, operand).map(|own| OneOf(Choices::new(vec![own]))),
            "one_of" => {
                if matches!(operand, Operand::Argument | Operand::Attribute | Operand::Mention) {
                    node.items().iter().try_for_each(spelling::refuse_prefix)?;
                }
                node.each(|item| Literal::read(item, operand)).map(Choices::new).map(OneOf)
            }
            "above" => compare(Ordering::is_gt),
            "at_least" => compare(Ordering::is_ge),
            "below" => compare(Ordering::is_lt),
            "at_most" => compare(Ordering::is_le),
            "starts_with" => text(|text, part| text.starts_with(part)),
            "ends_with" => text(|text, part| text.ends_with(part)),
            "contains" => text(|text, part| text.contains(part)),
            "matches" => Expression::new(node.text()?)
                .map(Matches)
                .map_err(|error| node.error(format_args!("not a regular expression: {error}"))),
            "exists" => node.boolean().map(Exists),
            "any" => Test::read(node, operand).map(Any),
            "all" => Test::read(node, operand).map(All),
            "fields" => Tests::read(node, operand).map(Fields),
            "in_table" => TableTest::read(node).map(CheckKind::InTable),
            "origin" => OriginTest::read(node).map(CheckKind::Origin),
            "mentions" if !node.is_map() => Err(node.error(
                "`mentions` takes checks on each address, link and account in a text, \
                 such as `{origin: [untrusted, nowhere]}`; for other text, write `contains`",
            )),
            "mentions" => Test::read(node, Operand::Mention).map(CheckKind::Mentions),
            "private" => node.boolean().map(CheckKind::Private),
            _ => Test::read(node, operand).map(Not),
        };
        Ok(Self { key, node: node.clone(), kind: kind? })
    }

    pub fn evaluate(&self, value: Option<&Value>) -> Match {
        use CheckKind::{All, Any, Compare, Exists, Fields, Matches, Not, OneOf, Text};
        match (&self.kind, value) {
            (Not(test), _) => not(test.evaluate(value)),
            (Exists(wanted), _) => sure(value.is_some_and(|v| !v.is_null()) == *wanted),
            (OneOf(choices), Some(value)) => choices.include(value),
            (CheckKind::Private(wanted), None | Some(Value::Null)) => sure(!wanted),
            (_, None | Some(Value::Null)) => Never,
            (Compare(bound, holds), Some(Value::Number(number))) => {
                sure(holds(bound.place(number)))
            }
            (Text(part, holds), Some(Value::String(text))) => sure(holds(text, part)),
            (Matches(pattern), Some(Value::String(text))) => sure(pattern.is_match(text)),
            (Any(test), Some(Value::Array(items))) => {
                any(items.iter().map(|item| test.evaluate(Some(item))))
            }
            (All(test), Some(Value::Array(items))) => {
                all(items.iter().map(|item| test.evaluate(Some(item))))
            }
            (Fields(tests), Some(value)) => tests.evaluate(value),
            _ => Maybe,
        }
    }

    pub fn asks_host(&self) -> bool {
        match &self.kind {
            CheckKind::Any(test) | CheckKind::All(test) | CheckKind::Not(test) => test.asks_host,
            CheckKind::Fields(tests) => tests.asks_host(),
            _ => HOST_CHECKS.contains(&self.key),
        }
    }

    /// Itself, and each check within it.
    pub fn visit<'t>(&'t self, visit: &mut impl FnMut(&'t Self)) {
        use CheckKind::{All, Any, Fields, InTable, Mentions, Not};
        visit(self);
        match &self.kind {
            Any(test) | All(test) | Not(test) | Mentions(test) => test.visit(visit),
            InTable(table) => table.row.iter().for_each(|test| test.visit(visit)),
            Fields(tests) => tests.0.iter().for_each(|(_, test)| test.visit(visit)),
            _ => {}
        }
    }
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.node == other.node
    }
}

impl Operand {
    /// Why the check called `key` is of no use on this, if it is not.
    fn unfit_for(self, key: &str) -> Option<&'static str> {
        let compares = COMPARISONS.contains(&key);
        let is_for_text = !compares && !["any", "all", "fields"].contains(&key);
        match self {
            Self::Total if !compares && !["equals", "one_of", "not"].contains(&key) => {
                Some("a total is always a number")
            }
            Self::Attribute if !is_for_text => Some("an attribute is always text"),
            Self::Tool if !is_for_text => Some("a tool's name is text"),
            Self::Mention if !is_for_text => Some("an address, link or account is text"),
            Self::Tool | Self::Words if HOST_CHECKS.contains(&key) => {
                Some("it is not for a tool's name or a command's words")
            }
            _ => None,
        }
    }
}
