//! From the policies with `@redact` or `@withhold` that hold, to what becomes of a result.

use lockgate_policy::{Context, ResultVerdict, Selector};
use lockgate_yaml::{Node, Read};

use crate::{annotations::Screening, mapping::Mapping, policies::Rule, verdict};

pub const OF_A_RESULT: [&str; 3] = ["value", "failed", "found"];

const DETECTORS: [&str; 3] = ["card_number", "iban", "credential"];

/// One entry under `selectors` in request.yaml.
pub struct NamedSelectors {
    pub name: String,
    pub line: usize,
    pub selectors: Vec<Selector>,
}

impl NamedSelectors {
    pub fn read((name, node): &(Node, Node)) -> Read<Self> {
        Ok(Self { name: name.text()?.into(), line: name.line(), selectors: node.each(selector)? })
    }
}

fn selector(node: &Node) -> Read<Selector> {
    let fields = node.fields(&["field", "pattern", "detector"])?;
    let text = |key| fields.get(key, |node| node.text().map(String::from));
    let detector = fields.get("detector", |node| node.one_of("detector", &DETECTORS))?;
    let (field, pattern) = (text("field")?, text("pattern")?);
    if pattern.is_some() && detector.is_some() {
        return Err(node.error("a selector has a `pattern` or a `detector`, and this has both"));
    }
    Ok(Selector { field, pattern, detector: detector.map(Into::into) })
}

/// Withholding wins over every redaction.
pub fn verdict(satisfied: &[&Rule], mapping: &Mapping, context: &mut Context) -> ResultVerdict {
    let withholds = |rule: &&&Rule| matches!(rule.notes.screening, Some(Screening::Withhold));
    if let Some(rule) = satisfied.iter().find(withholds) {
        return ResultVerdict::withhold(rule.notes.code, verdict::message(rule));
    }
    for rule in satisfied {
        let named = mapping.selectors.iter().filter(|own| rule.redacts().contains(&own.name));
        for selector in named.flat_map(|own| &own.selectors) {
            context.redact(selector, rule.notes.code);
        }
    }
    ResultVerdict::Pass
}
