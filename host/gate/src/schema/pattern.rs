//! Regular expressions that pay for their worst case before they run.
//!
//! The library's own `pattern` reads a match that gave up as "no match", which `not` would turn
//! into a pass. Here it ends the whole validation.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use fancy_regex::{Assertion, Expr, Regex, RegexBuilder};
use jsonschema::{Keyword, ValidationError, json::Node};
use serde_json::Value;

use super::{
    Unusable,
    meter::{self, Metered, MeteredValue},
};

/// These limits are tried in order, so that an easy match does not pay for a hard one.
const BACKTRACK_TIERS: [usize; 5] = [4, 64, 1 << 10, 1 << 14, BACKTRACKS_MAX];
pub const BACKTRACKS_MAX: usize = 1 << 18;
/// A pattern counts as the first of these that it compiles within. Unicode classes are large.
const SIZE_TIERS: [usize; 4] = [128 << 10, 1 << 20, 8 << 20, COMPILED_BYTES_MAX];
pub const COMPILED_BYTES_MAX: usize = 32 << 20;

/// These bound the time and memory that compiling one schema's patterns takes.
const PATTERNS_MAX: usize = 256;
const STATES_MAX: u64 = 100_000;
const ALL_COMPILED_BYTES_MAX: usize = 128 << 20;

/// The patterns of one schema, each compiled once.
#[derive(Default)]
pub struct Patterns(Mutex<HashMap<String, Arc<Pattern>>>);

pub struct Pattern {
    source: String,
    translated: String,
    tree: Expr,
    backtracks: bool,
    states: u64,
    size: usize,
    tiers: [OnceLock<Option<Regex>>; BACKTRACK_TIERS.len()],
}

impl Patterns {
    pub fn compile(&self, source: &str) -> Result<Arc<Pattern>, Unusable> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = known.get(source) {
            return Ok(Arc::clone(pattern));
        }
        let refuse =
            |why: &str| Unusable::does_not_compile(format!("the pattern {source:?} {why}"));
        let mut pattern = Pattern::parse(source).ok_or_else(|| refuse("is not valid"))?;
        let states = known.values().fold(pattern.states, |sum, p| sum.saturating_add(p.states));
        if known.len() == PATTERNS_MAX || states > STATES_MAX {
            return Err(Unusable::new(format!(
                "the schema's patterns are past the limit of {PATTERNS_MAX} patterns or {STATES_MAX} states"
            )));
        }
        let room =
            ALL_COMPILED_BYTES_MAX - known.values().map(|earlier| earlier.size).sum::<usize>();
        let mut sizes = SIZE_TIERS.into_iter().filter(|size| *size <= room);
        pattern.tiers[0] = loop {
            pattern.size = sizes.next().ok_or_else(|| refuse(&format!("compiles past the limit of {COMPILED_BYTES_MAX} bytes, or {ALL_COMPILED_BYTES_MAX} with the others")))?;
            match pattern.build(0) {
                Ok(regex) => break Some(regex).into(),
                Err(error) if is_too_large(&error) => {}
                Err(_) => return Err(refuse("is not valid")),
            }
        };
        let pattern = Arc::new(pattern);
        known.insert(source.to_owned(), Arc::clone(&pattern));
        Ok(pattern)
    }

    pub fn keyword<'a>(
        &self,
        source: &Value,
    ) -> Result<Box<dyn for<'i> Keyword<'i, Metered>>, ValidationError<'a>> {
        let source = source.as_str().ok_or_else(|| ValidationError::schema("expected a string"))?;
        let pattern = self.compile(source).map_err(|e| ValidationError::schema(e.to_string()))?;
        Ok(Box::new(PatternKeyword(pattern)))
    }
}

impl Pattern {
    fn parse(source: &str) -> Option<Self> {
        let translated = jsonschema_regex::to_rust_regex(source).ok()?.into_owned();
        let tree = Expr::parse_tree(&translated).ok()?.expr;
        // Recursion and conditions are not ECMA-262, and `steps` could not bound them.
        if tree.has_descendant_or_self(|part| !is_regular(part) && !needs_backtracking(part)) {
            return None;
        }
        Some(Self {
            source: source.to_owned(),
            backtracks: tree.has_descendant_or_self(needs_backtracking),
            states: steps(&tree, None),
            size: 0,
            tiers: Default::default(),
            translated,
            tree,
        })
    }

    /// Whether `text` matches, or `None` if the meter ran out first.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let length = text.len() as u64 + 1;
        if !self.backtracks {
            meter::charge(length.saturating_mul(self.states))?;
        }
        for (tier, backtracks) in BACKTRACK_TIERS.into_iter().enumerate() {
            if self.backtracks {
                meter::charge(steps(&self.tree, Some(length)).saturating_mul(backtracks as u64))?;
            }
            if let Some(Ok(found)) = self.tier(tier).map(|regex| regex.is_match(text)) {
                return Some(found);
            }
        }
        meter::give_up();
        None
    }

    fn tier(&self, tier: usize) -> Option<&Regex> {
        self.tiers[tier].get_or_init(|| self.build(tier).ok()).as_ref()
    }

    fn build(&self, tier: usize) -> fancy_regex::Result<Regex> {
        RegexBuilder::new(&self.translated)
            .backtrack_limit(BACKTRACK_TIERS[tier])
            .delegate_size_limit(self.size)
            .build()
    }
}

fn is_too_large(error: &fancy_regex::Error) -> bool {
    let fancy_regex::Error::CompileError(cause) = error else { return false };
    matches!(&**cause, fancy_regex::CompileError::InnerError(inner) if inner.size_limit().is_some())
}

fn needs_backtracking(part: &Expr) -> bool {
    match part {
        Expr::Assertion(assertion) => {
            !matches!(assertion, Assertion::StartText | Assertion::EndText)
        }
        _ => matches!(part, Expr::LookAround(..) | Expr::Backref { .. }),
    }
}

fn is_regular(part: &Expr) -> bool {
    matches!(
        part,
        Expr::Empty
            | Expr::Any { .. }
            | Expr::Assertion(_)
            | Expr::Literal { .. }
            | Expr::Delegate { .. }
            | Expr::Concat(_)
            | Expr::Alt(_)
            | Expr::Group(_)
            | Expr::Repeat { .. }
    )
}

/// With a `length`, the most steps between two backtracks on a text that long. Without one, the
/// states of the pattern's automaton, any of which may be live at each byte.
fn steps(part: &Expr, length: Option<u64>) -> u64 {
    match part {
        Expr::Backref { .. } => length.unwrap_or(1),
        Expr::Repeat { child, lo, hi, .. } => {
            let (lo, hi) = (*lo as u64, (*hi != usize::MAX).then_some(*hi as u64));
            let rounds = match length {
                Some(length) => hi.unwrap_or(u64::MAX).min(lo.max(length)),
                None => hi.unwrap_or(lo),
            };
            steps(child, length).saturating_mul(rounds.max(1))
        }
        _ => {
            part.children_iter().fold(1, |sum: u64, child| sum.saturating_add(steps(child, length)))
        }
    }
}

struct PatternKeyword(Arc<Pattern>);

impl<'i> Keyword<'i, Metered> for PatternKeyword {
    fn validate(&self, instance: MeteredValue<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("expected a match for the pattern {}", self.0.source)))
    }

    fn is_valid(&self, instance: MeteredValue<'i>) -> bool {
        instance.as_string().is_none_or(|text| self.0.matches(&text) == Some(true))
    }
}
