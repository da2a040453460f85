//! What a policy looks for in a result.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use lockgate_gate::{FieldPath, InvalidFieldPath, PathStep, json};
use quick_cache::sync::Cache;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::detectors::Detector;

const SELECTOR_BYTES_MAX: usize = 8 << 10;
/// The time that a search takes for each byte grows with the size of the compiled pattern.
const COMPILED_BYTES_MAX: usize = 2 << 20;
const SELECTORS_CACHED: usize = 256;

/// Policies pass the same few selectors for every result.
static CACHE: LazyLock<Cache<String, Selector>> = LazyLock::new(|| Cache::new(SELECTORS_CACHED));

/// A field, or a pattern or detector, or one of those two within a field.
#[derive(Clone, Debug)]
pub struct Selector(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    /// The path, and its text.
    field: Option<(FieldPath, String)>,
    /// The last of the path's keys that is a name, and not `*` or an index.
    last_key: Option<String>,
    finder: Option<Finder>,
}

/// What finds parts of a text.
#[derive(Debug)]
pub(crate) enum Finder {
    Pattern(Regex),
    Detector(Detector),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `field`, `pattern` or `detector`")]
struct Written {
    field: Option<String>,
    pattern: Option<String>,
    detector: Option<Detector>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSelector {
    #[error("a selector is past the limit of {SELECTOR_BYTES_MAX} bytes")]
    TooLarge,
    #[error("{}", json::error_message(.0))]
    Shape(#[from] serde_json::Error),
    #[error("a selector needs a `field`, a `pattern` or a `detector`")]
    Empty,
    #[error("a selector has a `pattern` or a `detector`, and not both")]
    TwoFinders,
    #[error("the field `.` is the whole result: withhold it, or add a `pattern` or a `detector`")]
    WholeResult,
    #[error(transparent)]
    Field(#[from] InvalidFieldPath),
    #[error("an empty pattern finds nothing")]
    EmptyPattern,
    #[error("the pattern is not valid: {0}")]
    Pattern(#[from] regex::Error),
}

impl Selector {
    /// Reads a JSON object such as `{"field": "notes", "detector": "iban"}`.
    pub fn parse(json: &str) -> Result<Self, InvalidSelector> {
        if json.len() > SELECTOR_BYTES_MAX {
            return Err(InvalidSelector::TooLarge);
        }
        CACHE.get_or_insert_with(json, || Self::compile(serde_json::from_str(json)?))
    }

    fn compile(Written { field, pattern, detector }: Written) -> Result<Self, InvalidSelector> {
        let finder = match (pattern.as_deref(), detector, field.as_deref()) {
            (Some(_), Some(_), _) => return Err(InvalidSelector::TwoFinders),
            (Some(""), ..) => return Err(InvalidSelector::EmptyPattern),
            (Some(pattern), ..) => Some(Finder::Pattern(
                RegexBuilder::new(pattern).size_limit(COMPILED_BYTES_MAX).build()?,
            )),
            (_, Some(detector), _) => Some(Finder::Detector(detector)),
            (.., None) => return Err(InvalidSelector::Empty),
            (.., Some(".")) => return Err(InvalidSelector::WholeResult),
            (.., Some(_)) => None,
        };
        let field: Option<(FieldPath, String)> = match field.filter(|text| text != ".") {
            Some(text) => Some((text.parse()?, text)),
            None => None,
        };
        let is_name = |key: &&str| *key != "*" && key.parse::<usize>().is_err();
        let last_key = field.as_ref().and_then(|(_, text)| text.rsplit('.').find(is_name));
        Ok(Self(Arc::new(Parts { last_key: last_key.map(Into::into), field, finder })))
    }

    pub(crate) fn has_field(&self) -> bool {
        self.0.field.is_some()
    }

    pub(crate) fn finder(&self) -> Option<&Finder> {
        self.0.finder.as_ref()
    }

    pub(crate) fn last_key(&self) -> Option<&str> {
        self.0.last_key.as_deref()
    }

    /// Whether its field lies within one of this name.
    pub(crate) fn passes_through(&self, key: &str) -> bool {
        self.0
            .field
            .as_ref()
            .is_some_and(|(_, text)| text.rsplit('.').skip(1).any(|own| own == key))
    }

    pub(crate) fn finds_credentials(&self) -> bool {
        matches!(self.finder(), Some(Finder::Detector(Detector::Credential)))
    }

    /// Whether its field is the value at the end of `steps`. A flattened record has a whole path as one key.
    pub(crate) fn field_ends_at(&self, steps: &[PathStep<'_>]) -> bool {
        self.0.field.as_ref().is_some_and(|(path, text)| {
            // Most keys are ruled out by their last letter.
            if let (Some(PathStep::Key(key)), Some(last)) = (steps.last(), text.bytes().last())
                && last.is_ascii_alphabetic()
                && key.bytes().last() != Some(last)
            {
                return false;
            }
            path.ends_at(steps) || steps.last() == Some(&PathStep::Key(text))
        })
    }
}

impl Finder {
    /// Adds what it finds in `text`.
    pub fn find(&self, text: &str, found: &mut Vec<Range<usize>>) {
        match self {
            Self::Pattern(pattern) => {
                let matches = pattern.find_iter(text).filter(|each| !each.is_empty());
                found.extend(matches.map(|each| each.range()));
            }
            Self::Detector(detector) => detector.find(text, found),
        }
    }
}
