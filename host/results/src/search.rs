//! One walk over a result that looks for all the selectors at once, and says what to replace.

use std::{collections::BTreeSet, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use lockgate_gate::{Code, PathStep};

use crate::{
    detectors::{KeyLines, holds_credential},
    edit::{self, Edit},
    pairs,
    plain::Plain,
    repeats::Repeats,
    selector::{Finder, Selector},
    text::{Kind, Member, Node, Quoted, Text},
    text_fields,
};

const SPACE: u8 = 1;
const PAIR: u8 = 2;
const ESCAPE: u8 = 4;
/// Which of the above each byte may be part of.
const MARKS: &[u8; 256] = &{
    let mut marks = [0; 256];
    marks[b' ' as usize] = SPACE;
    (marks[b':' as usize], marks[b'=' as usize]) = (PAIR, PAIR);
    (marks[0x1b], marks[b'\\' as usize], marks[b'%' as usize]) = (ESCAPE, ESCAPE, ESCAPE);
    marks
};

/// A selector, and the code that marks what it finds.
pub type Target<'a> = (&'a Selector, &'a Code);

pub struct Search<'a> {
    /// Whether the edits will be made. If not, there is one for each thing found, and no other.
    pub(crate) is_redacting: bool,
    pub(crate) repeats: Option<Repeats<'a>>,
    /// The targets that have a field.
    fields: Vec<Target<'a>>,
    /// The targets that apply at this point: those with no field, then those whose field it lies within.
    active: Vec<Target<'a>>,
    steps: Vec<PathStep<'a>>,
    key_lines: KeyLines,
    /// The values that were found in fields.
    pub(crate) values: Vec<(&'a str, &'a Code)>,
    /// The codes of the targets that found something.
    pub(crate) codes: BTreeSet<&'a Code>,
}

impl<'a> Search<'a> {
    pub fn new(targets: impl IntoIterator<Item = Target<'a>>) -> Self {
        let (fields, active) = targets.into_iter().partition(|(selector, _)| selector.has_field());
        Self {
            is_redacting: false,
            repeats: None,
            fields,
            active,
            steps: Vec::new(),
            key_lines: KeyLines::default(),
            values: Vec::new(),
            codes: BTreeSet::new(),
        }
    }

    /// The code of a target that applies to all of the result.
    pub fn code_for_everything(&self) -> Option<&'a Code> {
        self.active.first().map(|(_, code)| *code)
    }

    /// The merged edits of a text. Any JSON in it continues the path of the string that holds it.
    pub fn text(&mut self, text: &'a Text) -> Vec<Edit> {
        let mut edits = Vec::new();
        for node in &text.nodes {
            // A line such as `card={…}` gives the JSON in it a key.
            let before = text.source[..node.span.start].trim_end_matches(' ');
            let key = before
                .strip_suffix([':', '='])
                .map(|named| pairs::last_word(named.trim_end_matches([' ', '\''])));
            let key =
                key.filter(|key| self.fields.iter().any(|(each, _)| each.passes_through(key)));
            let outer = self.steps.len();
            self.steps.extend(key.map(PathStep::Key));
            self.node(&text.source, node, &mut edits);
            self.steps.truncate(outer);
        }
        if !text.is_json {
            self.scalar(&text.source, 0, Some(text), &mut edits);
        }
        edit::merge(&mut edits);
        edits
    }

    pub fn node(&mut self, source: &'a str, node: &'a Node, edits: &mut Vec<Edit>) {
        match &node.kind {
            Kind::Object(members) => {
                let mut hidden_keys = 0;
                for member in members {
                    self.member(source, member, &mut hidden_keys, edits);
                }
            }
            Kind::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.step(PathStep::Index(index), source, item, edits);
                }
            }
            Kind::String(quoted) => self.string(source, quoted, edits),
            Kind::Base64(text) => {
                let inner = self.text(text);
                if !self.is_redacting {
                    // Empty edits do not overlap, so that each is counted.
                    let range = node.span.start..node.span.start;
                    edits.extend(
                        inner.into_iter().map(|edit| Edit { range: range.clone(), ..edit }),
                    );
                } else if !inner.is_empty() {
                    let encoded = STANDARD.encode(edit::apply(&text.source, &inner));
                    let replacement = format!("\"{encoded}\"");
                    edits.push(Edit { range: node.span.clone(), replacement });
                }
            }
            Kind::Number => {
                if let Some((_, code)) = self.find(&source[node.span.clone()], None, false).first()
                {
                    edits.push(Edit::of_value(node.span.clone(), code));
                }
            }
            Kind::Bool(_) | Kind::Null => {}
        }
    }

    /// Searches a key and its value. `hidden_keys` counts the object's keys that have been edited.
    pub fn member(
        &mut self,
        source: &'a str,
        Member { key, value }: &'a Member,
        hidden_keys: &mut usize,
        edits: &mut Vec<Edit>,
    ) {
        let before = edits.len();
        self.string(source, key, edits);
        if edits.len() > before && self.is_redacting {
            *hidden_keys += 1;
            // A parser would keep only one of the members whose keys became the same marker.
            if *hidden_keys > 1 {
                let (end, replacement) = (key.content.end, format!(" ({hidden_keys})"));
                edits.push(Edit { range: end..end, replacement });
            }
        }
        self.step(PathStep::Key(key.as_str(source)), source, value, edits);
    }

    fn step(&mut self, step: PathStep<'a>, source: &'a str, node: &'a Node, edits: &mut Vec<Edit>) {
        if matches!(node.kind, Kind::Null) {
            return;
        }
        let (outer, mut hidden_as) = (self.active.len(), None);
        self.steps.push(step);
        for &(selector, code) in &self.fields {
            if !selector.field_ends_at(&self.steps) {
                continue;
            }
            if selector.finder().is_none() {
                hidden_as.get_or_insert(code);
                self.codes.insert(code);
            } else if !self.active.iter().any(|(other, _)| std::ptr::eq(*other, selector)) {
                self.active.push((selector, code));
            }
        }
        if let Some(&(_, code)) = self.active.iter().find(|(each, _)| each.finds_credentials())
            && self.is_credential(source, node)
        {
            self.codes.insert(hidden_as.get_or_insert(code));
        }
        match hidden_as {
            Some(code) => {
                edits.push(Edit::of_value(node.span.clone(), code));
                self.keep_values(source, node, code);
            }
            None => self.node(source, node, edits),
        }
        self.steps.pop();
        self.active.truncate(outer);
    }

    /// Whether the value is a credential by its key or its list's, or by the strings before it.
    fn is_credential(&mut self, source: &str, node: &Node) -> bool {
        let (value, is_number) = match &node.kind {
            Kind::String(quoted) => (quoted.as_str(source), false),
            Kind::Number => (&source[node.span.clone()], true),
            _ => return false,
        };
        let key = self.steps.iter().rev().find_map(|step| match step {
            PathStep::Key(key) => Some(*key),
            PathStep::Index(_) => None,
        });
        (!is_number && self.key_lines.is_body(value))
            || key.is_some_and(|key| holds_credential(key, value, is_number))
    }

    fn keep_values(&mut self, source: &'a str, node: &'a Node, code: &'a Code) {
        match &node.kind {
            Kind::Number => self.values.push((&source[node.span.clone()], code)),
            Kind::String(Quoted { unescaped: Some(text), .. }) if text.is_json => {
                text.nodes.iter().for_each(|node| self.keep_values(&text.source, node, code));
            }
            Kind::String(quoted) => self.values.push((quoted.as_str(source), code)),
            _ => {
                let values = node.members().iter().map(|member| &member.value);
                values.chain(node.items()).for_each(|node| self.keep_values(source, node, code));
            }
        }
    }

    fn string(&mut self, source: &'a str, quoted: &'a Quoted, edits: &mut Vec<Edit>) {
        let content = quoted.content.clone();
        match &quoted.unescaped {
            None => self.scalar(&source[content.clone()], content.start, None, edits),
            Some(text) => edits.extend(edit::escaped(self.text(text), source, content)),
        }
    }

    /// Searches a text as plain text. It starts at `offset` in its source, and `parsed` has its JSON.
    fn scalar(
        &mut self,
        text: &'a str,
        offset: usize,
        parsed: Option<&Text>,
        edits: &mut Vec<Edit>,
    ) {
        // Most strings are short and have none of these marks, so one pass rules out the rest.
        let marks = text.bytes().fold(0, |marks, byte| marks | MARKS[usize::from(byte)]);
        let plain = (marks & ESCAPE != 0).then(|| Plain::of(text)).flatten();
        let is_prose = self.steps.is_empty() || marks & SPACE != 0;
        let before = edits.len();
        if marks & (PAIR | ESCAPE) != 0 {
            self.text_fields(text, plain.as_ref(), parsed, edits);
        }
        let found = self.find(text, plain.as_ref(), is_prose);
        edits.extend(found.into_iter().map(|(range, code)| Edit::of_text(range, code)));
        for Edit { range, .. } in &mut edits[before..] {
            *range = offset + range.start..offset + range.end;
        }
    }

    /// Searches for the fields where the text is not JSON.
    fn text_fields(
        &mut self,
        text: &'a str,
        plain: Option<&Plain>,
        parsed: Option<&Text>,
        edits: &mut Vec<Edit>,
    ) {
        let is_known = |at| parsed.is_some_and(|parsed| parsed.is_known(at));
        for &(selector, code) in &self.fields {
            let Some(key) = selector.last_key() else { continue };
            let mut fields = text_fields::find(text, key, is_known);
            if let Some(plain) = plain {
                let more =
                    text_fields::find(&plain.text, key, |at| is_known(plain.start_in_source(at)));
                fields.extend(more.into_iter().map(|field| text_fields::Field {
                    value: plain.in_source(field.value),
                    ..field
                }));
            }
            for text_fields::Field { value, needs_quotes } in fields {
                let (start, written) = (value.start, &text[value.clone()]);
                let Some(finder) = selector.finder() else {
                    self.values
                        .extend(text_fields::leaves(written).into_iter().map(|leaf| (leaf, code)));
                    self.codes.insert(code);
                    // With no escapes to write them in, a JSON string can take no quotes.
                    let needs_quotes = needs_quotes && parsed.is_some();
                    edits.push(if needs_quotes {
                        Edit::of_value(value, code)
                    } else {
                        Edit::of_text(value, code)
                    });
                    continue;
                };
                let mut ranges = Vec::new();
                find_either_way(finder, written, Plain::of(written).as_ref(), &mut ranges);
                for range in ranges {
                    self.values.push((&written[range.clone()], code));
                    self.codes.insert(code);
                    edits.push(Edit::of_text(start + range.start..start + range.end, code));
                }
            }
        }
    }

    fn find(
        &mut self,
        text: &'a str,
        plain: Option<&Plain>,
        is_prose: bool,
    ) -> Vec<(Range<usize>, &'a Code)> {
        let (mut found, mut ranges) = (Vec::new(), Vec::new());
        for &(selector, code) in &self.active {
            if let Some(finder) = selector.finder() {
                find_either_way(finder, text, plain, &mut ranges);
            }
            for range in ranges.drain(..) {
                self.values.extend(selector.has_field().then(|| (&text[range.clone()], code)));
                found.push((range, code));
            }
        }
        if let Some(repeats) = &self.repeats {
            found.append(&mut repeats.find(text, is_prose));
            if let Some(plain) = plain {
                let more = repeats.find(&plain.text, is_prose).into_iter();
                found.extend(more.map(|(range, code)| (plain.in_source(range), code)));
            }
        }
        self.codes.extend(found.iter().map(|(_, code)| *code));
        found
    }
}

/// What looks like an escape may be none, as in `100%4111…`, so the text is also searched as it is.
fn find_either_way(
    finder: &Finder,
    text: &str,
    plain: Option<&Plain>,
    found: &mut Vec<Range<usize>>,
) {
    if let Some(plain) = plain {
        let before = found.len();
        finder.find(&plain.text, found);
        found[before..].iter_mut().for_each(|range| *range = plain.in_source(range.clone()));
    }
    finder.find(text, found);
}
