//! What request.yaml asks of tables and of the run's history, each under a name in the context.

use std::collections::BTreeMap;

use lockgate_yaml::{Fields, Node, Read};

use crate::mapping::read_path;

/// Each is a key of request.yaml, and a part of the context if it is given there.
pub const PARTS: [&str; 4] = ["lookups", "history", "origins", "private"];
pub const OF_A_LOOKUP: [&str; 4] = ["found", "row", "listed", "unlisted"];
pub const ORIGINS: [&str; 4] = ["intent", "trusted", "untrusted", "nowhere"];

const OUTCOMES: [&str; 5] = ["denied", "asked", "allowed", "succeeded", "failed"];
const UNITS: [(char, u64); 4] = [('s', 1), ('m', 60), ('h', 3_600), ('d', 86_400)];

pub struct Question {
    pub part: &'static str,
    pub name: String,
    pub line: usize,
    /// Those of this call that it is about. A `*` stands for each key or item.
    pub arguments: Vec<Vec<String>>,
    pub kind: Kind,
}

pub enum Kind {
    /// The key is the attribute if there is one, and otherwise each value of the arguments.
    Lookup {
        table: String,
        attribute: Option<String>,
    },
    History(Query),
    Origins {
        /// It is about the addresses, links and account numbers within the arguments.
        is_within: bool,
        /// Each `TOOL` or `TOOL.FIELD` whose values stay `trusted`. With none, all do.
        from: Vec<String>,
    },
    Private,
}

#[derive(Default)]
pub struct Query {
    pub tools: Vec<String>,
    pub outcomes: Vec<&'static str>,
    pub within_seconds: Option<u64>,
    /// By path.
    pub arguments: BTreeMap<String, Expected>,
    pub result: BTreeMap<String, Expected>,
    /// A result that is only text, or was not kept, passes `result`.
    pub or_without_fields: bool,
}

/// What a part of an earlier call must equal.
pub enum Expected {
    Json(String),
    /// An argument of this call.
    Argument(Vec<String>),
}

/// Those under each of [`PARTS`].
pub fn read(root: &Fields<'_>) -> Read<Vec<Question>> {
    let mut questions = Vec::new();
    for part in PARTS {
        for (name, node) in root.get(part, Node::entries)?.unwrap_or_default() {
            let (arguments, kind) = match part {
                "lookups" => read_lookup(node)?,
                "history" => read_history(node)?,
                "origins" => read_origins(node)?,
                _ => (read_paths(node.fields(&["argument"])?.require("argument")?)?, Kind::Private),
            };
            let (name, line) = (name.text()?.into(), name.line());
            questions.push(Question { part, name, line, arguments, kind });
        }
    }
    Ok(questions)
}

type Body = (Vec<Vec<String>>, Kind);

fn read_lookup(node: &Node) -> Read<Body> {
    let fields = node.fields(&["table", "argument", "attribute"])?;
    let table = fields.require("table")?.text()?.into();
    let (arguments, attribute) = match ["argument", "attribute"].map(|key| fields.node(key)) {
        [Some(paths), None] => (read_paths(paths)?, None),
        [None, Some(name)] => (Vec::new(), Some(name.text()?.into())),
        _ => return Err(node.error("expected exactly one of `argument` and `attribute`")),
    };
    Ok((arguments, Kind::Lookup { table, attribute }))
}

fn read_origins(node: &Node) -> Read<Body> {
    let fields = node.fields(&["argument", "within", "from"])?;
    let (paths, is_within) = match ["argument", "within"].map(|key| fields.node(key)) {
        [Some(paths), None] => (paths, false),
        [None, Some(paths)] => (paths, true),
        _ => {
            return Err(node.error(
                "expected exactly one of `argument`, for whole values, and `within`, for free text",
            ));
        }
    };
    let from = fields.get("from", Node::texts)?.unwrap_or_default();
    Ok((read_paths(paths)?, Kind::Origins { is_within, from }))
}

fn read_history(node: &Node) -> Read<Body> {
    let keys = &["tool", "outcome", "within", "same", "arguments", "result", "or_without_fields"];
    let fields = node.fields(keys)?;
    let outcomes = fields.get("outcome", |node| node.each(|one| one.one_of("outcome", &OUTCOMES)));
    let mut query = Query {
        tools: fields.get("tool", Node::texts)?.unwrap_or_default(),
        outcomes: outcomes?.unwrap_or_default(),
        within_seconds: fields.get("within", read_seconds)?,
        arguments: fields.get("arguments", read_constants)?.unwrap_or_default(),
        result: fields.get("result", read_constants)?.unwrap_or_default(),
        or_without_fields: fields.get("or_without_fields", Node::boolean)?.unwrap_or(false),
    };
    let same: Vec<(&Node, &Node)> = match fields.node("same") {
        Some(node) if node.is_map() => node.entries()?.iter().map(|(a, b)| (a, b)).collect(),
        Some(node) => node.each(|name| Ok((name, name)))?,
        None => Vec::new(),
    };
    let mut arguments = Vec::new();
    for (earlier, own) in same {
        let (text, path) = (earlier.text()?, read_path(own)?);
        let (side, key) = match text.strip_prefix("result.") {
            Some(key) => (&mut query.result, key),
            None => (&mut query.arguments, text),
        };
        if path.iter().any(|step| step == "*") {
            return Err(own.error("`same` compares one value, so its path cannot have a `*`"));
        }
        if side.insert(key.into(), Expected::Argument(path.clone())).is_some() {
            return Err(earlier.error(format!("`{text}` is given twice")));
        }
        arguments.push(path);
    }
    Ok((arguments, Kind::History(query)))
}

fn read_constants(node: &Node) -> Read<BTreeMap<String, Expected>> {
    let constant = |(path, value): &(Node, Node)| {
        Ok((read_path(path)?.join("."), Expected::Json(value.scalar()?.to_string())))
    };
    node.entries()?.iter().map(constant).collect()
}

fn read_paths(node: &Node) -> Read<Vec<Vec<String>>> {
    node.each(read_path)
}

fn read_seconds(node: &Node) -> Read<u64> {
    let text = node.text()?;
    let in_unit = |(unit, seconds): (char, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
    };
    let seconds = UNITS.into_iter().find_map(in_unit).filter(|seconds| *seconds > 0);
    seconds
        .ok_or_else(|| node.error("expected a length of time such as `90s`, `30m`, `12h` or `7d`"))
}

impl Question {
    /// As a policy writes it.
    pub fn path(&self) -> String {
        format!("context.{}.{}", self.part, self.name)
    }

    /// Whether a call can be asked this, if it has just the arguments that `has` accepts.
    pub fn fits(&self, has: impl Fn(&[String]) -> bool) -> bool {
        let mut arguments = self.arguments.iter();
        match self.kind {
            Kind::History(_) | Kind::Lookup { attribute: Some(_), .. } => {
                arguments.all(|path| has(path))
            }
            _ => arguments.any(|path| has(path)),
        }
    }
}
