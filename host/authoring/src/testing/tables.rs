//! The `tables` of a `tests.yaml`.

use std::{collections::HashMap, sync::Arc};

use lockgate_gate::Name;
use lockgate_tables::{Rows, checked_row, read_bytes};
use lockgate_yaml::{Node, Read};

use crate::{declarations::entries, simulation::GivenTables};

/// Gives the text of a file that a `tests.yaml` names, or says why it cannot.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

pub(super) struct TableReader<'a> {
    read_file: ReadFile<'a>,
    /// By file and key column, since many cases may name one file.
    known: HashMap<(String, Option<String>), Arc<Rows>>,
}

impl<'a> TableReader<'a> {
    pub fn new(read_file: ReadFile<'a>) -> Self {
        Self { read_file, known: HashMap::new() }
    }

    /// `node` is the value of a `tables` key, if there is one.
    pub fn read(&mut self, node: Option<&Node>) -> Read<GivenTables> {
        let mut tables = GivenTables::default();
        for (name, table) in node.map(Node::entries).transpose()?.unwrap_or_default() {
            let parsed: Name = name.text()?.parse().map_err(|rule| name.error(rule))?;
            tables.0.insert(parsed, self.table(table)?);
        }
        Ok(tables)
    }

    fn table(&mut self, node: &Node) -> Read<Arc<Rows>> {
        if node.is_list() {
            let mut rows = Rows::new();
            for item in node.items() {
                let (key, value) = row(item, "true")?;
                if rows.insert(key, value).is_some() {
                    return Err(item.error("this key is given twice"));
                }
            }
            return Ok(Arc::new(rows));
        }
        if !node.is_map() {
            return self.file(node, None);
        }
        let fields = node.fields(&["rows", "file", "key"])?;
        match (fields.node("rows"), fields.node("file").or(fields.node("key"))) {
            (Some(_), Some(stray)) => Err(stray.error("give `rows` or a `file`, and not both")),
            (Some(rows), None) => {
                let read = |(key, value): &(Node, Node)| row(key, &value.json()?.to_string());
                entries(rows)?.iter().map(read).collect::<Read<_>>().map(Arc::new)
            }
            (None, _) => self.file(fields.require("file")?, fields.get("key", Node::text)?),
        }
    }

    fn file(&mut self, node: &Node, key: Option<&str>) -> Read<Arc<Rows>> {
        let name = node.text()?;
        let id = (name.to_owned(), key.map(Into::into));
        if let Some(rows) = self.known.get(&id) {
            return Ok(Arc::clone(rows));
        }
        let text = (self.read_file)(name).map_err(|problem| node.error(problem))?;
        let rows = read_bytes(name, text.as_bytes(), key).map_err(|error| node.error(error))?;
        Ok(Arc::clone(self.known.entry(id).or_insert(Arc::new(rows))))
    }
}

/// A key is the text as it is written, so that `007` keeps its zeros.
fn row(key: &Node, json: &str) -> Read<(String, String)> {
    let text = key.text()?;
    Ok((text.into(), checked_row(text, json).map_err(|problem| key.error(problem))?))
}
