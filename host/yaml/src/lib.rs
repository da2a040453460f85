//! YAML as a tree that remembers its lines, so that every mistake can name one.

use std::{collections::BTreeMap, fmt::Display, rc::Rc};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;

const DEPTH_MAX: usize = 48;
/// Counted with aliases expanded, as the depth is.
const NODES_MAX: usize = 1_000_000;
/// Text counts too, or an alias would copy any amount of it for the price of one node.
const TEXT_BYTES_IN_A_NODE: usize = 32;

pub type Read<T> = Result<T, String>;

#[derive(Clone)]
pub struct Node {
    line: usize,
    /// How many levels are beneath it.
    height: usize,
    kind: Rc<Kind>,
}

enum Kind {
    Scalar { text: String, is_plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A mapping whose keys are all known.
pub struct Fields<'a> {
    node: &'a Node,
    entries: Vec<(&'a str, &'a Node)>,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's node, and its size.
    anchors: BTreeMap<usize, (Node, usize)>,
    nodes: usize,
}

pub fn parse(bytes: &[u8]) -> Read<Node> {
    let text = std::str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
        format!("line {line}: not UTF-8 text")
    })?;
    // The parser takes a NUL for the end, which would drop what follows it.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(format!("line {}: a NUL character", before.matches('\n').count() + 1));
    }
    let events = Parser::new_from_str(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut builder = Builder { events, anchors: BTreeMap::new(), nodes: 0 };
    let root = builder.node(0)?.ok_or("line 1: the file is empty")?;
    match builder.node(0)? {
        Some(second) => Err(second.error("a file holds one document")),
        None => Ok(root),
    }
}

impl Builder<'_> {
    /// `None` at the end of a list, a mapping or the file.
    fn node(&mut self, depth: usize) -> Read<Option<Node>> {
        let Some(event) = self.events.next_event() else { return Ok(None) };
        let (event, span) =
            event.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))?;
        let (line, before) = (span.start.line(), self.nodes);
        self.admit(1, depth, line)?;
        let (kind, anchor) = match event {
            Event::Scalar(text, style, anchor, None) => {
                self.admit(text.len() / TEXT_BYTES_IN_A_NODE, depth, line)?;
                (Kind::Scalar { text: text.into(), is_plain: style == ScalarStyle::Plain }, anchor)
            }
            Event::SequenceStart(anchor, None) => (Kind::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, None) => {
                let children = self.children(depth)?;
                let pairs = children.as_chunks::<2>().0.iter().cloned();
                (Kind::Map(pairs.map(Into::into).collect()), anchor)
            }
            Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) => {
                return Err(format!("line {line}: a value that starts with `!` needs quotes"));
            }
            Event::Alias(anchor) => {
                let found = self.anchors.get(&anchor).cloned();
                let (node, size) =
                    found.ok_or(format!("line {line}: an alias refers to itself"))?;
                self.admit(size, depth + node.height, line)?;
                return Ok(Some(node));
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            _ => return self.node(depth),
        };
        let node = Node { line, height: kind.height(), kind: Rc::new(kind) };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.nodes - before));
        }
        Ok(Some(node))
    }

    fn admit(&mut self, nodes: usize, depth: usize, line: usize) -> Read<()> {
        self.nodes += nodes;
        if depth > DEPTH_MAX {
            return Err(format!("line {line}: nested past the depth limit of {DEPTH_MAX} levels"));
        }
        if self.nodes > NODES_MAX {
            return Err(format!(
                "line {line}: past the limit of {NODES_MAX} values, with aliases and long texts counted in full"
            ));
        }
        Ok(())
    }

    fn children(&mut self, depth: usize) -> Read<Vec<Node>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}

impl Kind {
    fn height(&self) -> usize {
        let tallest = match self {
            Self::Scalar { .. } => None,
            Self::List(items) => items.iter().map(|item| item.height).max(),
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| key.height.max(value.height)).max()
            }
        };
        tallest.map_or(0, |tallest| tallest + 1)
    }
}

impl Node {
    pub fn error(&self, problem: impl Display) -> String {
        format!("line {}: {problem}", self.line)
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.kind, Kind::List(_))
    }

    pub fn text(&self) -> Read<&str> {
        match &*self.kind {
            Kind::Scalar { text, is_plain } if !is_plain || !text.is_empty() => Ok(text),
            _ => Err(self.error("expected text")),
        }
    }

    pub fn scalar(&self) -> Read<Value> {
        let text = self.text().map_err(|_| self.error("expected text, a number or a boolean"))?;
        let is_plain = matches!(*self.kind, Kind::Scalar { is_plain: true, .. });
        Ok(match serde_json::from_str(text) {
            Ok(typed) if is_plain => typed,
            _ if is_plain && matches!(text, "True" | "TRUE" | "False" | "FALSE") => {
                text.eq_ignore_ascii_case("true").into()
            }
            _ => text.into(),
        })
    }

    /// Numbers stay exact. A key cannot be given twice.
    pub fn json(&self) -> Read<Value> {
        match &*self.kind {
            Kind::Scalar { text, is_plain: true } if matches!(text.as_str(), "" | "~") => {
                Ok(Value::Null)
            }
            Kind::Scalar { .. } => self.scalar(),
            Kind::List(items) => items.iter().map(Self::json).collect(),
            Kind::Map(entries) if entries.is_empty() => Ok(Value::Object(Default::default())),
            Kind::Map(_) => {
                let member =
                    |(key, value): &(Node, Node)| Ok((key.text()?.to_owned(), value.json()?));
                self.entries()?.iter().map(member).collect::<Read<_>>().map(Value::Object)
            }
        }
    }

    pub fn boolean(&self) -> Read<bool> {
        self.scalar()?.as_bool().ok_or_else(|| self.error("expected true or false"))
    }

    /// One thing stands for a list of one. An empty list is a mistake: it would match nothing.
    pub fn each<'a, T>(&'a self, read: impl FnMut(&'a Node) -> Read<T>) -> Read<Vec<T>> {
        match self.items() {
            [] => Err(self.error("the list is empty")),
            items => items.iter().map(read).collect(),
        }
    }

    pub fn items(&self) -> &[Node] {
        match &*self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn texts(&self) -> Read<Vec<String>> {
        self.each(|item| item.text().map(Into::into))
    }

    pub fn one_of<'k>(&self, what: &str, known: &[&'k str]) -> Read<&'k str> {
        let text = self.text()?;
        if let Some(found) = known.iter().find(|candidate| **candidate == text) {
            return Ok(found);
        }
        let shown: String = text.chars().take(64).collect();
        let likeness = |candidate: &&&str| strsim::jaro_winkler(&shown.to_lowercase(), candidate);
        let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        Err(self.error(match nearest.filter(|nearest| likeness(nearest) > 0.75) {
            Some(nearest) => format!("unknown {what} `{shown}`; did you mean `{nearest}`?"),
            None => format!("unknown {what} `{shown}`; expected one of: {}", known.join(", ")),
        }))
    }

    /// Each key's node, and its value.
    pub fn entries(&self) -> Read<&[(Node, Node)]> {
        let Kind::Map(entries) = &*self.kind else { return Err(self.error("expected a mapping")) };
        let mut seen = std::collections::BTreeSet::new();
        for (key, _) in entries {
            if !seen.insert(key.text()?) {
                return Err(key.error(format_args!("`{}` is given twice", key.text()?)));
            }
        }
        if entries.is_empty() { Err(self.error("the mapping is empty")) } else { Ok(entries) }
    }

    pub fn fields(&self, known: &[&'static str]) -> Read<Fields<'_>> {
        let entries =
            self.entries()?.iter().map(|(key, value)| Ok((key.one_of("key", known)?, value)));
        Ok(Fields { node: self, entries: entries.collect::<Read<_>>()? })
    }
}

impl<'a> Fields<'a> {
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a Node)> {
        self.entries.iter().copied()
    }

    pub fn node(&self, key: &str) -> Option<&'a Node> {
        self.iter().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    pub fn get<T>(&self, key: &str, read: impl FnOnce(&'a Node) -> Read<T>) -> Read<Option<T>> {
        self.node(key).map(read).transpose()
    }

    pub fn require(&self, key: &str) -> Read<&'a Node> {
        self.node(key).ok_or_else(|| self.node.error(format_args!("`{key}` is missing")))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_alias_counts_as_all_that_it_stands_for() {
        let copies = |count| format!("[&a {}{}]", "x".repeat(320_000), ", *a".repeat(count));
        let nest = |inner| format!("{}{inner}{}", "[".repeat(20), "]".repeat(20));
        let twice = format!("- &a {}\n- &b {}\n", nest("x"), nest("*a"));
        for (text, expected) in [
            (copies(90), None),
            (copies(110), Some("line 1: past the limit of 1000000 values")),
            (twice.clone(), None),
            (format!("{twice}- {}", nest("*b")), Some("line 3: nested past the depth limit of 48")),
        ] {
            match (super::parse(text.as_bytes()).err(), expected) {
                (Some(error), Some(expected)) => assert!(error.starts_with(expected), "{error}"),
                (error, expected) => assert_eq!(error.as_deref(), expected),
            }
        }
    }
}
