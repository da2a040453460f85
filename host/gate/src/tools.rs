//! Stage 2: the frozen set of tools.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::{
    Digest, FieldPath, Limits, Name, PermissionPolicy, Reason, SchemaLimits, ToolKind, ToolName,
    Touches,
    json::{self, JsonError, UniqueMap},
    permissions::Permission,
    result_schema::check_declared_fields,
    schema::{DEFAULT_SCHEMA_CACHE_BYTES, InputSchema, SchemaCache, SetText, Unusable},
};

/// Bounds a tool's fields other than its input schema, whose own limit costs only that tool.
const FIELD_DEPTH_MAX: usize = 256;
/// Longer text is not parsed, since its tree could be fifty times its size. That leaves a schema
/// of the default limit room to be indented.
const FIELD_BYTES_MAX: usize = 2 << 20;
const SET_BYTES_MAX: usize = 64 << 20;

/// What the operator says of a tool. The gate never reads a server's own `annotations`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Declaration {
    pub read_only: bool,
    /// Its name ends in `*`, and it stands for each tool whose name starts with the rest.
    pub pattern: bool,
    pub touches: Option<Touches>,
    /// The connection that Lockgate executes it through. Only Lockgate sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Name>,
    #[serde(skip_serializing_if = "ToolKind::is_builtin")]
    pub kind: ToolKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_policy: Option<PermissionPolicy>,
    /// Its result goes to the reader first, unless it is trusted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub quarantine: bool,
    /// What the reader is to take from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extract: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trusted_output: bool,
    /// The fields of its result whose whole values no outsider can choose, such as a sender.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trusted_fields: Vec<FieldPath>,
    /// The fields of its result whose values a policy may want to keep out of later calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub private_fields: Vec<FieldPath>,
    /// The permissions that it needs. This field and those below count only in a run with an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requires: Option<Vec<Permission>>,
    /// A person is asked at every call, whatever the run holds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub asks_first: bool,
    /// It executes in the person's browser.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub client: bool,
    /// The argument that names the index that it searches, or several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_argument: Option<String>,
    /// The argument that names the connection that it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_argument: Option<String>,
}

pub struct Tool {
    pub name: ToolName,
    pub declaration: Declaration,
    /// The declaration as JSON, for policies.
    pub declaration_json: Arc<str>,
    pub schema: Arc<InputSchema>,
    /// Where it is in its set's canonical text.
    entry: Range<usize>,
}

pub struct ToolSet {
    tools: BTreeMap<ToolName, Tool>,
    /// The names of the tools that are patterns.
    patterns: Vec<ToolName>,
    text: Arc<SetText>,
}

/// What is read of a tool in a canonical set, which has been checked already.
#[derive(Deserialize)]
struct CanonicalTool<'a> {
    name: ToolName,
    declaration: Option<Declaration>,
    permission_policy: Option<PermissionPolicy>,
    #[serde(rename = "inputSchema", borrow, default, deserialize_with = "even_if_null")]
    input_schema: Option<&'a RawValue>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolSetError {
    #[error("tools: expected an array of tools")]
    NotAnArray,
    #[error("tools: {count} tools are past the limit of {limit} in a run")]
    TooMany { count: usize, limit: usize },
    #[error("tools: together past the size limit of {SET_BYTES_MAX} bytes")]
    TooLarge,
    #[error("tools[{index}]{field}: {problem}")]
    Tool { index: usize, field: String, problem: String },
}

impl Declaration {
    /// `None` if nobody has said. A brokered tool reads its connection, or else changes things in it.
    pub fn needs(&self) -> Option<&[Permission]> {
        let by_default: &[_] = if self.read_only {
            &[Permission::ReadConnection]
        } else {
            &[Permission::WriteConnection]
        };
        self.requires.as_deref().or(self.connection.as_ref().map(|_| by_default))
    }

    pub fn is_client(&self) -> bool {
        self.client || self.requires.iter().flatten().any(|permission| permission.is_client())
    }
}

impl ToolSet {
    /// A tool may have any other field, but to ignore one of these would turn off rules about it.
    pub const MISPLACED_KEYS: [&str; 6] =
        ["declarations", "touches", "read_only", "asks_first", "trusted_fields", "private_fields"];

    /// Reads the `tools` array of an MCP `tools/list` result.
    pub fn parse(text: &str, limits: &Limits) -> Result<Self, ToolSetError> {
        let cache = SchemaCache::new(DEFAULT_SCHEMA_CACHE_BYTES);
        Self::from_canonical(Self::canonicalize(text, limits)?, &limits.schema, &cache)
    }

    /// Checks such an array, and gives its [`canonical`](Self::canonical) text.
    pub fn canonicalize(text: &str, limits: &Limits) -> Result<String, ToolSetError> {
        // Counted first, which takes no memory.
        let counted: Vec<IgnoredAny> =
            serde_json::from_str(text).map_err(|_| ToolSetError::NotAnArray)?;
        if counted.len() > limits.tools {
            return Err(ToolSetError::TooMany { count: counted.len(), limit: limits.tools });
        }
        let entries: Vec<&RawValue> =
            serde_json::from_str(text).map_err(|_| ToolSetError::NotAnArray)?;
        let (mut texts, mut bytes) = (BTreeMap::new(), 0);
        for (index, entry) in entries.into_iter().enumerate() {
            let refuse =
                |(field, problem): FieldError| ToolSetError::Tool { index, field, problem };
            let (name, text) = read_tool(entry, limits).map_err(refuse)?;
            bytes += text.len();
            if bytes > SET_BYTES_MAX {
                return Err(ToolSetError::TooLarge);
            }
            if texts.insert(name.clone(), text).is_some() {
                return Err(refuse(field_error("name", format!("`{name}` is in the set twice"))));
            }
        }
        Ok(format!("[{}]", texts.into_values().collect::<Vec<_>>().join(",")))
    }

    /// Indexes what [`canonicalize`](Self::canonicalize) gave. It builds no tree and compiles nothing.
    pub fn from_canonical(
        canonical: String,
        limits: &SchemaLimits,
        cache: &Arc<SchemaCache>,
    ) -> Result<Self, ToolSetError> {
        let (digest, cache) = (Digest::of(&canonical), Arc::clone(cache));
        let text = Arc::new(SetText { canonical, digest, limits: *limits, cache });
        let entries: Vec<&RawValue> =
            serde_json::from_str(&text.canonical).map_err(|_| ToolSetError::NotAnArray)?;
        let mut tools = BTreeMap::new();
        for (index, entry) in entries.into_iter().enumerate() {
            let tool = index_tool(entry, &text).map_err(|error| {
                let problem = json::error_message(&error);
                ToolSetError::Tool { index, field: String::new(), problem }
            })?;
            tools.insert(tool.name.clone(), tool);
        }
        let patterns = tools.values().filter(|tool| tool.declaration.pattern);
        Ok(Self { patterns: patterns.map(|tool| tool.name.clone()).collect(), tools, text })
    }

    /// The array in a file of tools: a `tools/list` result, which may give the whole set a
    /// `permission_policy`, or just the array.
    pub fn array_in(file: &str) -> serde_json::Result<Box<RawValue>> {
        #[derive(Deserialize)]
        struct List {
            tools: Box<RawValue>,
            permission_policy: Option<PermissionPolicy>,
        }
        if file.trim_start().starts_with('[') {
            return serde_json::from_str(file);
        }
        match serde_json::from_str(file)? {
            List { tools, permission_policy: None } => Ok(tools),
            List { tools, permission_policy: Some(policy) } => {
                RawValue::from_string(policy.fill_in(tools.get()))
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(name)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.tools.values()
    }

    /// The JSON of one of this set's tools.
    pub fn entry(&self, tool: &Tool) -> &str {
        self.canonical().get(tool.entry.clone()).unwrap_or_default()
    }

    /// The tool of that name, or else the pattern that matches it.
    pub fn resolve(&self, name: &str) -> Option<&Tool> {
        self.get(name).or_else(|| self.pattern_for(name))
    }

    /// The longest pattern that matches `name`.
    pub fn pattern_for(&self, name: &str) -> Option<&Tool> {
        name.parse::<ToolName>().ok()?;
        let patterns = self.patterns.iter().map(ToolName::as_str);
        let covering = patterns.filter(|pattern| name.starts_with(pattern.trim_end_matches('*')));
        self.get(covering.max_by_key(|pattern| pattern.len())?)
    }

    /// Whether each of these tools is in `other`, the same in every field. A tool that is left out
    /// must not come back in under a pattern, without its schema and declaration.
    pub fn is_subset_of(&self, other: &ToolSet) -> bool {
        self.tools.values().all(|tool| {
            other.tools.get(&tool.name).is_some_and(|same| other.entry(same) == self.entry(tool))
        }) && !other.tools.keys().any(|name| self.matches_only_by_pattern(name))
    }

    /// Whether the set lacks the tool or pattern of this name, and yet a pattern matches its calls.
    pub fn matches_only_by_pattern(&self, name: &ToolName) -> bool {
        !self.tools.contains_key(name) && self.pattern_for(name.as_str()).is_some()
    }

    /// What the tool says of itself.
    pub fn description(&self, tool: &Tool) -> Option<String> {
        let UniqueMap::<&RawValue>(fields) = serde_json::from_str(self.entry(tool)).ok()?;
        serde_json::from_str(fields.get("description")?.get()).ok()
    }

    /// Each tool that no call can pass, and why. Until [`is_checked`](Self::is_checked), this
    /// compiles every schema.
    pub fn uncallable(&self) -> impl Iterator<Item = (&ToolName, &Unusable)> {
        self.tools.values().filter_map(|tool| Some((&tool.name, tool.schema.problem()?)))
    }

    /// Compiles each schema that has not been, to learn which tools are uncallable.
    pub fn check_schemas(&self) {
        self.uncallable().for_each(drop);
    }

    /// Whether it is known of every schema whether it compiles.
    pub fn is_checked(&self) -> bool {
        self.tools.values().all(|tool| tool.schema.is_checked())
    }

    /// The set with tools and keys in order. Parsing it gives the same set again.
    pub fn canonical(&self) -> &str {
        &self.text.canonical
    }

    pub fn digest(&self) -> Digest {
        self.text.digest
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Tool, Reason> {
        self.resolve(name).ok_or_else(|| {
            let shown: String = name.chars().take(128).collect();
            Reason::new("unknown_tool", format!("{shown:?} is not in this run's set of tools"))
        })
    }
}

/// Whether a policy's name for tools, in which a final `*` stands for any ending, covers this tool.
pub fn tool_matches(pattern: &str, tool: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == tool, |start| tool.starts_with(start))
}

/// The path of a field within a tool, and what is wrong with it.
type FieldError = (String, String);

fn field_error(field: &str, problem: impl ToString) -> FieldError {
    (format!(".{}", field.escape_debug()), problem.to_string())
}

/// Checks a tool, all but whether its schema compiles. Returns its name and its canonical text.
fn read_tool(entry: &RawValue, limits: &Limits) -> Result<(ToolName, String), FieldError> {
    let UniqueMap::<&RawValue>(fields) = serde_json::from_str(entry.get())
        .map_err(|error| (String::new(), json::error_message(&error)))?;
    if let Some(key) = ToolSet::MISPLACED_KEYS.iter().find(|key| fields.contains_key(**key)) {
        return Err(field_error(key, "what is declared of a tool goes in its `declaration`"));
    }
    let name = fields.get("name").ok_or_else(|| field_error("name", "is missing"))?;
    let name: ToolName = serde_json::from_str(name.get())
        .map_err(|error| field_error("name", json::error_message(&error)))?;
    let mut declaration: Declaration = match fields.get("declaration").map(|raw| raw.get()) {
        None | Some("null") => Declaration::default(),
        Some(text) if !text.starts_with('{') => {
            return Err(field_error("declaration", "expected an object"));
        }
        Some(text) => serde_json::from_str(text)
            .map_err(|e| field_error("declaration", json::error_message(&e)))?,
    };

    take_permission_policy(&mut declaration, fields.get("permission_policy").copied())
        .map_err(|problem| field_error("permission_policy", problem))?;
    if declaration.pattern && name.as_str().find('*') != Some(name.as_str().len() - 1) {
        return Err(field_error("name", "a pattern has one `*`, at its end"));
    }

    let mut members = Vec::new();
    for (field, raw) in &fields {
        let parsed = read_field(raw.get(), &limits.schema);
        if let ("inputSchema", Ok((document, _))) = (field.as_str(), &parsed) {
            check_declared_arguments(&declaration, document)?;
        }
        if let ("outputSchema", Ok((document, _))) = (field.as_str(), &parsed) {
            check_declared_fields(&declaration, document, name.as_str())
                .map_err(|(key, problem)| field_error(key, problem))?;
        }
        let text = match parsed {
            Ok((_, canonical)) => canonical,
            // Kept as written, so that the stored set gives the same reason when it is loaded.
            Err(_) if field == "inputSchema" => raw.get().to_owned(),
            Err(error) => return Err(field_error(field, error)),
        };
        members.push(format!("{}:{text}", Value::from(field.as_str())));
    }
    Ok((name, format!("{{{}}}", members.join(","))))
}

/// `entry` is a part of the set's text.
fn index_tool(entry: &RawValue, set: &Arc<SetText>) -> serde_json::Result<Tool> {
    let range_of = |part: &RawValue| {
        let start = part.get().as_ptr().addr() - set.canonical.as_ptr().addr();
        start..start + part.get().len()
    };
    let tool: CanonicalTool<'_> = serde_json::from_str(entry.get())?;
    let mut declaration = tool.declaration.unwrap_or_default();
    declaration.permission_policy = declaration.permission_policy.or(tool.permission_policy);
    Ok(Tool {
        name: tool.name,
        declaration_json: serde_json::to_string(&declaration)?.into(),
        declaration,
        schema: Arc::new(InputSchema::new(set, tool.input_schema.map(range_of))),
        entry: range_of(entry),
    })
}

/// Returns the value and its canonical text. That text must fit the limit too, or a stored set
/// could not be read again.
pub(crate) fn read_field(raw: &str, limits: &SchemaLimits) -> Result<(Value, String), JsonError> {
    let limit = FIELD_BYTES_MAX.max(limits.bytes);
    let fits =
        |text: &str| if text.len() > limit { Err(JsonError::TooLarge { limit }) } else { Ok(()) };
    fits(raw)?;
    let value = json::parse(raw, FIELD_DEPTH_MAX)?;
    let canonical = json::canonical(&value);
    fits(&canonical).map(|()| (value, canonical))
}

fn even_if_null<'a, D: Deserializer<'a>>(field: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

/// A tool's `permission_policy` may be written beside its name, or in its declaration.
fn take_permission_policy(
    declaration: &mut Declaration,
    beside: Option<&RawValue>,
) -> Result<(), String> {
    let beside: Option<PermissionPolicy> =
        serde_json::from_str(beside.map_or("null", RawValue::get))
            .map_err(|error| json::error_message(&error))?;
    let Some(policy) = beside.or(declaration.permission_policy) else { return Ok(()) };
    if *declaration.permission_policy.get_or_insert(policy) != policy {
        return Err("the tool's declaration gives another".into());
    }
    policy.objection(declaration.kind).map_or(Ok(()), |objection| Err(objection.into()))
}

/// A mistyped argument would have no facts, and so pass every rule about them.
fn check_declared_arguments(declaration: &Declaration, schema: &Value) -> Result<(), FieldError> {
    let Some(properties) = schema.get("properties").and_then(Value::as_object) else {
        return Ok(());
    };
    let mut named = declaration.index_argument.iter().chain(&declaration.connection_argument);
    if let Some(name) = named.find(|name| !properties.contains_key(*name)) {
        return Err(field_error(
            "declaration",
            format!("{name:?} is not among the properties of the tool's schema"),
        ));
    }
    let mut declared = declaration.touches.iter().flat_map(Touches::arguments);
    match declared.find(|name| !properties.contains_key(name.split('.').next().unwrap_or(name))) {
        Some(name) => {
            let problem = format!("{name:?} is not among the properties of the tool's schema");
            Err(field_error("declaration.touches", problem))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SET: &str = r#"[
        {"name": "a", "description": "d", "inputSchema": {"type": "object", "maxProperties": 10}},
        {"name": "b", "inputSchema": {}, "declaration": {"read_only": true}}
    ]"#;

    fn parse(text: &str) -> Result<ToolSet, ToolSetError> {
        ToolSet::parse(text, &Limits::default())
    }

    #[test]
    fn the_digest_ignores_order_and_number_spelling() {
        let respelled = r#"[{"declaration":{"read_only":true},"inputSchema":{},"name":"b"},
            {"inputSchema":{"maxProperties":1.0e1,"type":"object"},"description":"\u0064","name":"a"}]"#;
        assert_eq!(parse(respelled).unwrap().digest(), parse(SET).unwrap().digest());
    }

    #[test]
    fn the_digest_changes_with_any_name_description_schema_or_declaration() {
        for (from, to) in
            [(r#""a""#, r#""c""#), (r#""d""#, r#""e""#), ("10", "11"), ("true", "false")]
        {
            let changed = parse(&SET.replace(from, to)).unwrap();
            assert_ne!(changed.digest(), parse(SET).unwrap().digest(), "{from}");
        }
    }

    #[test]
    fn a_bad_schema_costs_only_its_tool_and_reloads_the_same() {
        let deep = format!("{}{{}}{}", r#"{"not":"#.repeat(50_000), "}".repeat(50_000));
        let listing = |item: &str, count| format!(r#"{{"enum":[{}0]}}"#, item.repeat(count));
        let (long, swelling) = (listing("0,", 2 << 20), listing("1e80,", 30_000));
        for (schema, cause) in [
            (long.as_str(), "limit of 262144"),
            (swelling.as_str(), "limit of 262144"),
            (deep.as_str(), "limit of 64"),
            (r#"{"type":"string","type":"object"}"#, "duplicate key"),
            (r#"{"type":7}"#, "does not compile"),
            ("null", "does not compile"),
        ] {
            let text = format!(
                r#"[{{"name":"bad","inputSchema":{schema}}},{{"name":"good","inputSchema":{{}}}}]"#
            );
            let set = parse(&text).unwrap();
            let reloaded = parse(set.canonical()).unwrap();
            let uncallable: Vec<_> = set.uncallable().collect();
            assert_eq!(uncallable.len(), 1);
            assert!(uncallable[0].1.to_string().contains(cause), "{}", uncallable[0].1);
            assert_eq!(reloaded.uncallable().collect::<Vec<_>>(), uncallable);
            assert_eq!(reloaded.digest(), set.digest());
        }
    }

    fn numbered(count: usize, cache: &Arc<SchemaCache>) -> ToolSet {
        let tool = |n| format!(r#"{{"name":"t{n}","inputSchema":{{"maxProperties":{n}}}}}"#);
        let text = format!("[{}]", (0..count).map(tool).collect::<Vec<_>>().join(","));
        let canonical = ToolSet::canonicalize(&text, &Limits::default()).unwrap();
        ToolSet::from_canonical(canonical, &SchemaLimits::default(), cache).unwrap()
    }

    #[test]
    fn only_a_called_tools_schema_is_compiled_and_only_once() {
        let cache = SchemaCache::new(1 << 20);
        let set = numbered(100, &cache);
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| set.get("t7").unwrap().schema.compiled().unwrap());
            }
        });
        assert_eq!(set.iter().filter(|tool| tool.schema.is_checked()).count(), 1);
        numbered(100, &cache).get("t7").unwrap().schema.compiled().unwrap();
        assert_eq!(cache.usage().misses, 1);
    }

    #[test]
    fn a_cache_that_is_too_small_gives_each_tool_its_own_schema() {
        let cache = SchemaCache::new(2048);
        let (sets, mut seed) = ([20, 30].map(|count| numbered(count, &cache)), 1_usize);
        for _ in 0..300 {
            seed = seed * 48_271 % 0x7fff_ffff;
            let (set, allowed, given) = (&sets[seed % 2], seed / 2 % 20, seed / 40 % 20);
            let schema = set.get(&format!("t{allowed}")).unwrap().schema.compiled().unwrap();
            let arguments = (0..given).map(|key| (key.to_string(), Value::Null)).collect();
            let passes = schema.validate(&Value::Object(arguments), 1 << 20).is_ok();
            assert_eq!(passes, given <= allowed, "seed {seed}");
        }
        let usage = cache.usage();
        assert!(usage.misses > 40 && usage.size <= usage.capacity, "{usage:?}");
    }

    #[test]
    fn a_schema_that_may_be_slow_to_compile_is_at_hand_only_once_compiled() {
        let long = format!(r#"{{"title":"{}"}}"#, "x".repeat(9000));
        for (schema, is_quick) in [
            (r#"{"type":"object"}"#, true),
            (r#"{"patt\u0065rn":"a+"}"#, false),
            (r#"{"patternProperties":{"a+":{}}}"#, false),
            (r##"{"$defs":{"a":{}},"$ref":"#/$defs/a"}"##, false),
            (r#"{"pattern":"("}"#, false),
            (&long, false),
        ] {
            let set = parse(&format!(r#"[{{"name":"a","inputSchema":{schema}}}]"#)).unwrap();
            let input = &set.get("a").unwrap().schema;
            assert_eq!(input.is_at_hand(), is_quick, "{schema:.50}");
            drop(input.compiled());
            assert!(input.is_at_hand(), "{schema:.50}");
        }
    }

    #[test]
    fn a_bad_set_is_refused_by_field() {
        for (text, expected) in [
            ("{}", "tools: expected an array"),
            ("[7]", "tools[0]: invalid type"),
            ("[{}]", "tools[0].name: is missing"),
            (r#"[{"name":""}]"#, "tools[0].name: a tool name is"),
            (r#"[{"name":"a"},{"name":"a"}]"#, "tools[1].name: `a` is in the set twice"),
            (r#"[{"name":"a","name":"b"}]"#, "tools[0]: duplicate key"),
            (
                r#"[{"name":"a","declaration":{"readonly":true}}]"#,
                "tools[0].declaration: unknown field",
            ),
            (r#"[{"name":"a","declaration":{"pattern":true}}]"#, "tools[0].name: a pattern has"),
            (
                r#"[{"name":"a","inputSchema":{"properties":{"path":{}}},
                     "declaration":{"touches":{"reads":["pth"]}}}]"#,
                "tools[0].declaration.touches: \"pth\" is not among",
            ),
            (
                &format!(r#"[{{"name":"a","title":"{}"}}]"#, "x".repeat(2 << 20)),
                "tools[0].title: past the size limit of 2097152",
            ),
            (
                r#"[{"name":"a","outputSchema":{"properties":{"passport":{}}},
                     "declaration":{"private_fields":["pasport"]}}]"#,
                "tools[0].declaration.private_fields: `pasport`: the outputSchema of `a` has no",
            ),
            (r#"[{"name":"a","declarations":{}}]"#, "tools[0].declarations: what is declared"),
            (r#"[{"name":"a","declaration":[true]}]"#, "tools[0].declaration: expected an object"),
            (
                &format!("[{}{{}}]", "{},".repeat(2000)),
                "tools: 2001 tools are past the limit of 2000",
            ),
        ] {
            let error = parse(text).err().unwrap().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
