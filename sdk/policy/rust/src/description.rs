//! What a policy says of itself, which Lockgate holds against a bundle's `tools.json`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Every list may be left empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// Each tool that the policy names. A final `*` stands for any ending.
    pub tools: Vec<Named>,
    pub reads: Vec<Read>,
    pub inputs: Vec<Input>,
    /// Each time zone that it names.
    pub zones: Vec<Named>,
    /// What the policy itself finds wrong, given the tools. Each `name` is the whole message.
    pub problems: Vec<Named>,
    /// The numbers and texts that it compares with, for `policy explore`.
    pub constants: Vec<Value>,
    /// The rules or lines that its cases should reach.
    pub branches: Vec<Named>,
}

/// Where in the policy's source. Both parts are optional.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    /// Within the settings' directory, and empty for a settings file. For a compiled policy it is
    /// a source file, within the bundle's directory.
    pub file: String,
    /// From 1.
    pub line: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub location: Location,
}

/// An argument that the policy reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Read {
    /// The tools whose calls it is read from. With none, it is read from any.
    pub tools: Vec<String>,
    /// Whether each of `tools` must have it. Otherwise one is enough, as it is for those of a `*`.
    pub in_each: bool,
    /// Keys and list indexes. `*` stands for any of them.
    pub path: Vec<String>,
    /// It is used as one of these types. With none, any will do.
    pub types: Vec<Type>,
    /// It is compared for equality with each of these, so it must be able to be each.
    pub equals: Vec<Value>,
    /// The rule needs it within these bounds, so its schema must leave room there.
    pub bounds: Vec<Bound>,
    /// The policy would silently pass over a call that leaves it out, so its schema must require it.
    pub must_be_required: bool,
    /// How to mend a test that cannot pass, in the policy's own language.
    pub hint: Option<String>,
    #[serde(flatten)]
    pub location: Location,
}

/// JSON Schema's types. `Integer` and `Number` each fit an argument of either, since a policy that
/// cannot read a fraction fails, and so denies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

/// Each holds a decimal as text, such as `19.99`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Above(String),
    AtLeast(String),
    Below(String),
    AtMost(String),
}

/// Something that the policy reads, and that not every run or tool has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Input {
    /// `permissions`, `attributes.NAME`, `facts.commands`, `facts.paths` or `facts.urls`.
    pub name: String,
    /// The tools whose calls it is read for. With none, it is read for any.
    pub tools: Vec<String>,
    #[serde(flatten)]
    pub location: Location,
}

/// Of one test among an interpreter's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    #[serde(flatten)]
    pub location: Location,
    #[serde(default)]
    pub failure: Option<String>,
}
