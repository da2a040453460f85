//! The check `in_table`.

use crate::{
    value::{Operand, Test},
    yaml::{Node, Read},
};

pub const KEYS: [&str; 2] = ["name", "row"];

/// The value is a key of the table, and its row passes the test.
pub struct TableTest {
    pub name: String,
    pub row: Option<Test>,
}

impl TableTest {
    /// Plain text is the table's name.
    pub fn read(node: &Node) -> Read<Self> {
        if node.is_list() {
            return Err(node.error("`in_table` takes one table; write a rule for each"));
        }
        if !node.is_map() {
            return Ok(Self { name: node.text()?.into(), row: None });
        }
        let fields = node.fields(&KEYS)?;
        Ok(Self {
            name: fields.require("name")?.text()?.into(),
            row: fields.get("row", |node| Test::read(node, Operand::Argument))?,
        })
    }
}
