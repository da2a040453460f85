//! Builds the tree from the parser's events, within bounds.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::{Error, Kind, Node, Read, line_at};

const DEPTH_MAX: usize = 48;
/// Counted with aliases expanded, as the depth is.
const NODES_MAX: usize = 1_000_000;
/// Text counts too, or an alias would copy any amount of it for the price of one node.
const TEXT_BYTES_IN_A_NODE: usize = 32;
/// The parser queues every token of a `[…]` or `{…}` before its first event, so those are bounded
/// beforehand. Each token has one of these marks in it or beside it.
const MARKS: &[u8] = b",:?-[]{}&*!'\"#%";
const MARKS_MAX: usize = 1_000_000;

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's node, and its size.
    anchors: BTreeMap<usize, (Node, usize)>,
    nodes: usize,
    /// The line of the latest scalar.
    scalar_line: usize,
    /// Where the latest scalar ended, if it ended in a digit and had no quotes.
    digits_end: Option<usize>,
}

pub fn parse(text: &str) -> Read<Node> {
    let bytes = text.as_bytes();
    // The parser takes a NUL for the end, which would drop what follows it.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(Error::new(line_at(bytes, before.len()), "a NUL character"));
    }
    if let Some((at, _)) = (0..).zip(bytes).filter(|(_, byte)| MARKS.contains(byte)).nth(MARKS_MAX)
    {
        let line = line_at(bytes, at);
        return Err(Error::new(line, format!("past the limit of {MARKS_MAX} punctuation marks")));
    }
    let events = Parser::new_from_str(text);
    let mut builder =
        Builder { events, anchors: BTreeMap::new(), nodes: 0, scalar_line: 1, digits_end: None };
    builder.document().map_err(|error| with_odd_space(error, text))
}

impl Builder<'_> {
    fn document(&mut self) -> Read<Node> {
        let root = self.node(0)?.ok_or_else(|| Error::new(1, "the file is empty"))?;
        match self.node(0)? {
            Some(second) if !second.is_null() || self.node(0)?.is_some() => {
                Err(second.error("a file holds one document"))
            }
            _ => Ok(root),
        }
    }

    /// `None` at the end of a list, a mapping or the file.
    fn node(&mut self, depth: usize) -> Read<Option<Node>> {
        let Some(event) = self.events.next_event() else { return Ok(None) };
        let (event, span) = event.map_err(|error| match (error.marker().line(), error.info()) {
            // The parser looks ahead, and so can meet its own limit before ours.
            (line, "recursion limit exceeded") => too_deep(line),
            (line, problem) if problem.starts_with("while scanning a block scalar, did not") => {
                starts_block(line)
            }
            (line, problem) if problem.contains("indentation indicator") => starts_block(line),
            (line, problem) => Error::new(line, problem),
        })?;
        let (line, before) = (span.start.line(), self.nodes);
        self.count(1, depth, line)?;
        let (kind, anchor) = match event {
            Event::Scalar(text, style, anchor, None) => {
                self.count(text.len() / TEXT_BYTES_IN_A_NODE, depth, line)?;
                let is_plain = style == ScalarStyle::Plain;
                if let Some(slip) = pasted_slip(&text).filter(|_| is_plain) {
                    return Err(Error::new(line, slip));
                }
                // `>5` opens a block of text that is indented by 5, and so reads as empty.
                if style == ScalarStyle::Folded && text.trim().is_empty() {
                    return Err(starts_block(self.scalar_line));
                }
                let follows_digits =
                    self.digits_end.is_some_and(|end| end + 1 == span.start.index());
                if is_plain && follows_digits && text.starts_with('0') && is_thousands(&text) {
                    return Err(split_number(line));
                }
                let ends_in_digit = is_plain && text.ends_with(|c: char| c.is_ascii_digit());
                self.digits_end = ends_in_digit.then(|| span.end.index());
                self.scalar_line = line;
                (Kind::Scalar { text: text.into(), is_plain }, anchor)
            }
            Event::SequenceStart(anchor, None) => (Kind::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, None) => {
                let children = self.children(depth)?;
                if let Some(rest) = rest_of_split_number(&children) {
                    return Err(split_number(rest.line));
                }
                let pairs = children.as_chunks::<2>().0.iter().cloned();
                (Kind::Map(merged(pairs.map(Into::into).collect())?), anchor)
            }
            Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) => {
                return Err(Error::new(line, "a value that starts with `!` needs quotes"));
            }
            Event::Alias(anchor) => {
                let found = self.anchors.get(&anchor).cloned();
                let (node, size) =
                    found.ok_or_else(|| Error::new(line, "an alias refers to itself"))?;
                self.count(size, depth + node.height, line)?;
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

    /// Counts nodes against the limits of size and depth.
    fn count(&mut self, nodes: usize, depth: usize, line: usize) -> Read<()> {
        self.nodes += nodes;
        if depth > DEPTH_MAX {
            return Err(too_deep(line));
        }
        if self.nodes > NODES_MAX {
            return Err(Error::new(
                line,
                format!(
                    "past the limit of {NODES_MAX} values, with aliases and long texts counted in full"
                ),
            ));
        }
        Ok(())
    }

    fn children(&mut self, depth: usize) -> Read<Vec<Node>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}

fn too_deep(line: usize) -> Error {
    Error::new(line, format!("nested past the depth limit of {DEPTH_MAX} levels"))
}

/// A no-break space looks like the space that YAML wants after `:`, and the parser only stumbles later.
fn with_odd_space(error: Error, text: &str) -> Error {
    match text.find(":\u{a0}").map(|at| line_at(text.as_bytes(), at)) {
        Some(line) => error.followed_by(&format!(
            "; line {line} has a no-break space after a `:`, where YAML needs a plain one"
        )),
        None => error,
    }
}

fn starts_block(line: usize) -> Error {
    Error::new(
        line,
        "`>` and `|` open a block of text, so a value that starts with one needs quotes",
    )
}

fn split_number(line: usize) -> Error {
    Error::new(line, "a comma splits this number in two: write it without, as in 1000 or 19.99")
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such as the `000` or `000.50` of `1,000.50`.
fn is_thousands(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    whole.len() == 3 && is_digits(whole) && is_digits(fraction)
}

/// `{a: 1,500}` has a second key, `500`, with no value.
fn rest_of_split_number(keys_and_values: &[Node]) -> Option<&Node> {
    let is_split = |nodes: &&[Node]| {
        nodes[2].is_null()
            && nodes[0].line == nodes[1].line
            && nodes[1].plain().is_some_and(|key| is_digits(key) || is_thousands(key))
            && nodes[0].plain().is_some_and(|value| value.ends_with(|c: char| c.is_ascii_digit()))
    };
    keys_and_values.windows(3).skip(1).step_by(2).find(is_split).map(|nodes| &nodes[1])
}

/// What a word processor leaves would become a part of the value, which then matches nothing.
fn pasted_slip(plain: &str) -> Option<&'static str> {
    if plain.starts_with(['“', '‘']) && plain.ends_with(['”', '’']) {
        return Some("these are typographic quotes: use straight ones");
    }
    (plain.trim() != plain)
        .then_some("a no-break or other odd space is beside this value: remove it")
}

/// With `<<` replaced by its mappings' entries. A key that is given already wins.
fn merged(entries: Vec<(Node, Node)>) -> Read<Vec<(Node, Node)>> {
    let (merges, mut entries): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|(key, _)| key.plain() == Some("<<"));
    if merges.is_empty() {
        return Ok(entries);
    }
    let mut given = entries
        .iter()
        .map(|(key, _)| key.text().map(String::from))
        .collect::<Read<BTreeSet<_>>>()?;
    for mapping in merges.iter().flat_map(|(_, mappings)| mappings.items()) {
        for entry in mapping.entries()? {
            if given.insert(entry.0.text()?.into()) {
                entries.push(entry.clone());
            }
        }
    }
    Ok(entries)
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_is_read_as_it_was_meant_or_refused_with_the_cause() {
        for (text, expected) in [
            ("---\na: 1\n---\n", r#"{"a":1}"#),
            ("a: 1\n---\n---\nb: 2", "line 3: a file holds one document"),
            ("- &a {x: 1, y: 2}\n- {<<: *a, y: 3}", r#"[{"x":1,"y":2},{"x":1,"y":3}]"#),
            ("{<<: [{x: 1}, {x: 2, y: 2}], '<<': 0}", r#"{"<<":0,"x":1,"y":2}"#),
            ("<<: 1", "line 1: expected a mapping, and found a number"),
            ("a: {b: 1,500}", "line 1: a comma splits this number"),
            ("a: {b: 19,99, c: 1}", "line 1: a comma splits this number"),
            ("a: [1,000, 2]", "line 1: a comma splits this number"),
            ("[100,200, 007, 0,0.5]", r#"[100,200,"007",0,0.5]"#),
            ("a: 1\nb: >500", "line 2: `>` and `|` open a block"),
            ("a: 1\nb: > 500", "line 2: `>` and `|` open a block"),
            ("a: 1\nb: >5\n\nc: 1", "line 2: `>` and `|` open a block"),
            ("a: >-\n  b\n  c", r#"{"a":"b c"}"#),
            ("on: 'yes'", r#"{"on":"yes"}"#),
            ("a:\n  b: No", "line 2: `No` is ambiguous"),
            ("a: “b”", "line 1: these are typographic quotes"),
            ("a: “b” said c", r#"{"a":"“b” said c"}"#),
            (
                "a:\u{a0}b\nc: d",
                "line 2: mapping values are not allowed in this context; line 1 has a no-break",
            ),
            ("a: b\u{a0}", "line 1: a no-break"),
            (&format!("\n[{}", "0,".repeat(1_000_000)), "line 2: past the limit of 1000000 punct"),
            (&"[".repeat(400), "line 1: nested past the depth limit of 48"),
        ] {
            let read = super::parse(text).and_then(|root| root.json());
            let read = read.map_or_else(|error| error.to_string(), |value| value.to_string());
            assert!(read.starts_with(expected), "{text:.100}: {read}");
        }
    }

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
            match (super::parse(&text).err().map(|error| error.to_string()), expected) {
                (Some(error), Some(expected)) => assert!(error.starts_with(expected), "{error}"),
                (error, expected) => assert_eq!(error.as_deref(), expected),
            }
        }
    }
}
