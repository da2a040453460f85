//! One walk over a result that looks for all the selectors at once, and says what to replace.

use std::{collections::BTreeSet, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use lockgate_gate::{Code, PathStep};

use crate::{
    edit::{self, Edit},
    repeats::Repeats,
    selector::Selector,
    text::{Kind, Member, Node, Quoted, Text},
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
            self.node(&text.source, node, &mut edits);
        }
        if !text.is_json {
            self.scalar(&text.source, 0, &mut edits);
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
                if let Some((_, code)) = self.find(&source[node.span.clone()], false).first() {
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
        if let (PathStep::Key(key), Some(1..)) = (step, node.as_str(source).map(str::len))
            && let Some((_, code)) = self.active.iter().find(|(each, _)| each.knows_key(key))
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
            None => self.scalar(&source[content.clone()], content.start, edits),
            Some(text) => edits.extend(edit::escaped(self.text(text), source, content)),
        }
    }

    /// Searches a text with no regard to any JSON in it. It starts at `offset` in its source.
    fn scalar(&mut self, text: &'a str, offset: usize, edits: &mut Vec<Edit>) {
        let is_prose = self.repeats.is_some() && (self.steps.is_empty() || text.contains(' '));
        for (range, code) in self.find(text, is_prose) {
            edits.push(Edit::of_text(offset + range.start..offset + range.end, code));
        }
    }

    fn find(&mut self, text: &'a str, is_prose: bool) -> Vec<(Range<usize>, &'a Code)> {
        let (mut found, mut ranges) = (Vec::new(), Vec::new());
        for &(selector, code) in &self.active {
            if let Some(finder) = selector.finder() {
                finder.find(text, &mut ranges);
            }
            for range in ranges.drain(..) {
                self.values.extend(selector.has_field().then(|| (&text[range.clone()], code)));
                found.push((range, code));
            }
        }
        if let Some(repeats) = &self.repeats {
            found.append(&mut repeats.find(text, is_prose));
        }
        self.codes.extend(found.iter().map(|(_, code)| *code));
        found
    }
}
