//! Stage 3: JSON Schema validation that an untrusted schema cannot turn against the host.
//!
//! `shape` bounds what a schema may ask of any one value, `meter` counts the work done on a
//! call's arguments, and `pattern` prices each regular expression before it runs.

mod explain;
mod input;
mod meter;
mod pattern;
mod shape;

use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;

pub(crate) use self::input::SetText;
pub use self::input::{DEFAULT_SCHEMA_CACHE_BYTES, InputSchema, SchemaCache};
use self::{
    meter::{Metered, MeteredValue, Prices},
    pattern::Patterns,
    shape::Shape,
};
use crate::{
    SchemaLimits,
    json::{self, JsonError},
};

/// The library recurses through a schema. These leave room for its frames in a debug build.
const STACK_BYTES_TO_BUILD_A_LEVEL: usize = 64 << 10;
const STACK_BYTES_TO_APPLY_A_LEVEL: usize = 8 << 10;

pub struct Schema {
    /// This is `None` only while the schema is being dropped.
    validator: Option<Validator<Metered>>,
    prices: Arc<Prices>,
    shape: Shape,
}

/// Why no call can pass a schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// Names the JSON pointer, and what was expected there.
    #[error("{0}")]
    Mismatch(String),
    #[error("the arguments do not match the schema, and finding where is past the work limit")]
    Unexplained,
    #[error("validation is past the work limit")]
    TooCostly,
}

impl Schema {
    /// Compiles a schema. Without `$schema` it is read as 2020-12.
    pub fn compile(document: &Value, limits: &SchemaLimits) -> Result<Self, Unusable> {
        if json::depth(document) > limits.depth {
            return Err(Unusable::unreadable(&JsonError::TooDeep { limit: limits.depth }, limits));
        }
        let bytes = json::canonical(document).len();
        if bytes > limits.bytes {
            return Err(Unusable::unreadable(&JsonError::TooLarge { limit: limits.bytes }, limits));
        }
        let draft = Draft::Draft202012.detect(document);
        if !matches!(draft, Draft::Draft7 | Draft::Draft201909 | Draft::Draft202012) {
            return Err(Unusable::new("`$schema` is not draft-07, 2019-09 or 2020-12"));
        }

        let patterns = Arc::new(Patterns::default());
        let (shape, key_patterns) = Shape::measure(document, draft, &patterns)?;
        let options = jsonschema::options_for::<Metered>()
            .with_draft(draft)
            .offline()
            .should_validate_formats(false)
            .without_content_encoding_support("base64")
            .without_content_media_type_support("application/json")
            .with_pattern_options(
                PatternOptions::fancy_regex()
                    .backtrack_limit(pattern::BACKTRACKS_MAX)
                    .size_limit(pattern::COMPILED_BYTES_MAX),
            )
            .with_keyword("pattern", move |_, source, _| patterns.keyword(source));
        let validator =
            with_stack(shape.nesting * STACK_BYTES_TO_BUILD_A_LEVEL, || options.build(document))
                .map_err(|error| Unusable::does_not_compile(explain::in_schema(&error)))?;
        let prices = Prices {
            visit: 16 + shape.fan_out / 2,
            error: 1024 + bytes as u64,
            number: shape.number,
            key_patterns,
        };
        Ok(Self { validator: Some(validator), prices: Arc::new(prices), shape })
    }

    /// Checks any JSON value, in at most `work` steps and as many again to explain a mismatch.
    pub fn validate(&self, instance: &Value, work: u64) -> Result<(), Rejection> {
        let validator = self.validator.as_ref().ok_or(Rejection::TooCostly)?;
        let levels = self.shape.chain * (json::depth(instance) + 1);
        with_stack(levels * STACK_BYTES_TO_APPLY_A_LEVEL, || {
            let check = || validator.is_valid(MeteredValue(instance));
            if meter::within(work, &self.prices, false, check).ok_or(Rejection::TooCostly)? {
                return Ok(());
            }
            let explain = || validator.validate(MeteredValue(instance)).err().map(explain::in_call);
            Err(meter::within(work, &self.prices, true, explain)
                .flatten()
                .map_or(Rejection::Unexplained, Rejection::Mismatch))
        })
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let validator = self.validator.take();
        with_stack(self.shape.nesting * STACK_BYTES_TO_APPLY_A_LEVEL, || drop(validator));
    }
}

impl Unusable {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }

    pub(crate) fn unreadable(error: &JsonError, limits: &SchemaLimits) -> Self {
        match error {
            JsonError::TooDeep { .. } => {
                Self(format!("the schema is {}", JsonError::TooDeep { limit: limits.depth }))
            }
            JsonError::TooLarge { .. } => {
                Self(format!("the schema is {}", JsonError::TooLarge { limit: limits.bytes }))
            }
            _ => Self(format!("the schema cannot be read: {error}")),
        }
    }

    fn does_not_compile(cause: impl ToString) -> Self {
        Self(format!("the schema does not compile: {}", explain::shorten(cause.to_string())))
    }
}

/// Moves to a larger stack only if this thread's has less than `bytes` to spare.
fn with_stack<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let bytes = bytes + (256 << 10);
    stacker::maybe_grow(bytes, bytes, work)
}
