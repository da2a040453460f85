//! The rules that screen what a tool returned.

use lockgate_policy::{ResultVerdict, Selector};

use crate::{
    Case,
    conditions::{self, Conditions, Surroundings},
    rule::read_code,
    value::WHOLE,
    yaml::{Fields, Node, Read},
};

pub const ANSWER_KEYS: [&str; 3] = ["name", "verdict", "reason"];
pub const SELECTOR_KEYS: [&str; 4] = ["fields", "patterns", "detectors", "inside"];
pub const DETECTORS: [&str; 3] = ["card_number", "iban", "credential"];

pub struct ResultRule {
    pub conditions: Conditions,
    pub code: &'static str,
    pub action: Action,
    /// What it redacts. A rule that withholds, and has any, needs one of them to find something.
    pub selectors: Vec<Selector>,
    /// The fields that its selectors name, each with its line.
    pub fields: Vec<(String, usize)>,
}

#[derive(PartialEq)]
pub enum Action {
    Redact,
    Withhold { reason: String },
}

impl ResultRule {
    pub fn read(node: &Node, file: Surroundings<'_>) -> Read<Self> {
        let keys = &conditions::RESULT_KEYS;
        let fields = node.fields(&[&ANSWER_KEYS[..], &SELECTOR_KEYS, keys].concat())?;
        let conditions = Conditions::read(node, &fields, Surroundings { keys, ..file })?;
        let code = read_code(fields.require("name")?)?;
        let action = read_action(&fields, code)?;
        let whole = fields.get("fields", |node| node.each(read_field))?.unwrap_or_default();
        let inside = fields.get("inside", |node| node.each(read_field))?.unwrap_or_default();
        let mut selectors: Vec<_> = whole.iter().map(|(path, _)| Selector::field(path)).collect();
        for selector in read_searches(&fields)? {
            selectors.extend(inside.iter().map(|(path, _)| selector.clone().within(path)));
            selectors.extend(inside.is_empty().then_some(selector));
        }
        if action == Action::Redact && selectors.is_empty() {
            return Err(node.error("say what to redact, with `fields`, `patterns` or `detectors`"));
        }
        if fields.iter().all(|(key, _)| ANSWER_KEYS.contains(&key)) {
            return Err(
                node.error("the rule has no conditions; for every result, write `tool: '*'`")
            );
        }
        Ok(Self { conditions, code, action, selectors, fields: [whole, inside].concat() })
    }

    /// The message is the reason alone, since a finding could quote the result.
    pub fn withholds(&self, case: &Case<'_, '_>) -> Option<ResultVerdict> {
        let Action::Withhold { reason } = &self.action else { return None };
        let finds = |selector| case.context.count_in_result(selector) > 0;
        let holds = self.conditions.hold_somewhere(case).is_some()
            && (self.selectors.is_empty() || self.selectors.iter().any(finds));
        holds.then(|| ResultVerdict::withhold(self.code, reason))
    }

    pub fn redacts(&self, case: &Case<'_, '_>) -> bool {
        self.action == Action::Redact && self.conditions.hold_somewhere(case).is_some()
    }
}

fn read_action(fields: &Fields<'_>, code: &str) -> Read<Action> {
    let verdict = fields.require("verdict")?.one_of("verdict", &["redact", "withhold"])?;
    match (verdict, fields.node("reason")) {
        ("redact", None) => Ok(Action::Redact),
        ("redact", Some(reason)) => Err(reason.error(
            "`reason` is only for a rule that withholds; a redaction shows the rule's name",
        )),
        (_, Some(reason)) => Ok(Action::Withhold { reason: reason.text()?.trim().into() }),
        (_, None) => Ok(Action::Withhold { reason: format!("the rule `{code}` applies") }),
    }
}

/// The patterns and detectors.
fn read_searches(fields: &Fields<'_>) -> Read<Vec<Selector>> {
    // The nearest name is no help here: for `credit_card` it is `credential`.
    let detector = |node: &Node| match node.text()? {
        name if DETECTORS.contains(&name) => Ok(Selector::detector(name)),
        name => Err(node.error(format_args!(
            "unknown detector `{name:.64}`; expected one of: {}",
            DETECTORS.join(", ")
        ))),
    };
    let mut searches = fields.get("patterns", |node| node.each(read_pattern))?.unwrap_or_default();
    searches.extend(fields.get("detectors", |node| node.each(detector))?.unwrap_or_default());
    match fields.node("inside") {
        Some(inside) if searches.is_empty() => Err(inside.error(
            "`inside` says where `patterns` and `detectors` look, and there is neither; \
             for whole values, write `fields`",
        )),
        _ => Ok(searches),
    }
}

/// The host compiles it, and knows no lines, so its syntax is checked here too.
fn read_pattern(node: &Node) -> Read<Selector> {
    let pattern = node.text()?;
    match regex_syntax::ast::parse::Parser::new().parse(pattern) {
        Ok(_) if pattern.is_empty() => Err(node.error("the pattern is empty")),
        Ok(_) => Ok(Selector::pattern(pattern)),
        Err(error) => Err(node.error(format_args!("not a regular expression: {}", error.kind()))),
    }
}

/// Other tools' syntax for paths would never match, and so would hide nothing.
fn read_field(node: &Node) -> Read<(String, usize)> {
    let path = node.text()?;
    let is_plain = |key: &str| {
        !["", "$"].contains(&key) && key.trim() == key && !key.contains(['[', ']', ',', '*'])
    };
    if path == WHOLE {
        return Err(node.error("`.` is the whole result: to hide all of it, withhold it"));
    }
    if !path.split('.').all(|key| key == "*" || is_plain(key)) {
        return Err(node.error(format_args!(
            "`{path:.64}` is not a field: write keys joined by dots, such as `card.number`, \
             with no step for a list"
        )));
    }
    Ok((path.into(), node.line()))
}
