//! The check `origin`: where a whole value came from.

use lockgate_policy::{Origin, Provenance, ResultField};

use crate::{
    tools::name_fits,
    yaml::{Node, Read},
};

pub const KEYS: [&str; 2] = ["is", "from"];
pub const ORIGINS: [&str; 4] = ["intent", "trusted", "untrusted", "nowhere"];

pub struct OriginTest {
    pub origins: Vec<Origin>,
    /// If there are any, a trusted value passes only if it came from one of them.
    pub sources: Vec<Source>,
}

/// A tool, or a tool and a field of its result, joined by a dot. A tool's name may have dots too.
pub struct Source {
    pub text: String,
    pub line: usize,
}

impl OriginTest {
    /// One origin or a list of them is `is`, and `from` alone is for `trusted`.
    pub fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Ok(Self { origins: node.each(read_origin)?, sources: Vec::new() });
        }
        let fields = node.fields(&KEYS)?;
        let origins = fields.get("is", |node| node.each(read_origin))?;
        let origins = origins.unwrap_or(vec![Origin::Trusted]);
        let sources = fields.get("from", |node| match origins.contains(&Origin::Trusted) {
            true => node.each(Source::read),
            false => Err(node.error("`from` narrows the origin `trusted`, which `is` leaves out")),
        })?;
        Ok(Self { origins, sources: sources.unwrap_or_default() })
    }

    pub fn passes(&self, provenance: &Provenance) -> bool {
        let is_listed = |field| self.sources.iter().any(|source| source.names(field));
        self.origins.contains(&provenance.origin)
            && (provenance.origin != Origin::Trusted
                || self.sources.is_empty()
                || provenance.sources.iter().any(is_listed))
    }

    /// Whether every value that passes it evidently passes `other`.
    pub fn implies(&self, other: &Self) -> bool {
        let is_listed = |own: &Source| other.sources.iter().any(|theirs| theirs.text == own.text);
        self.origins.iter().all(|origin| other.origins.contains(origin))
            && (!self.origins.contains(&Origin::Trusted)
                || other.sources.is_empty()
                || (!self.sources.is_empty() && self.sources.iter().all(is_listed)))
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        !self.origins.iter().any(|origin| other.origins.contains(origin))
    }
}

impl Source {
    fn read(node: &Node) -> Read<Self> {
        let text = node.text()?;
        if text.split('.').any(|key| key.is_empty() || key.contains(['[', ']', ',', ' '])) {
            return Err(node.error(format_args!(
                "expected a tool, or a tool and a field such as `list_files.owner`, and found `{text:.64}`"
            )));
        }
        Ok(Self { text: text.into(), line: node.line() })
    }

    /// Whether it is the field's tool, the field, or one that the field lies within.
    fn names(&self, ResultField { tool, field, .. }: &ResultField) -> bool {
        let path = self.text.strip_prefix(tool.as_str()).and_then(|rest| rest.strip_prefix('.'));
        let mut keys = field.split('.');
        let mut is_next = |own| keys.next().is_some_and(|key| own == "*" || own == key);
        name_fits(&self.text, tool) || path.is_some_and(|path| path.split('.').all(&mut is_next))
    }
}

fn read_origin(node: &Node) -> Read<Origin> {
    Ok(match node.one_of("origin", &ORIGINS)? {
        "intent" => Origin::Intent,
        "trusted" => Origin::Trusted,
        "untrusted" => Origin::Untrusted,
        _ => Origin::Nowhere,
    })
}
