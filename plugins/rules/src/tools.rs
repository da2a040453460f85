//! Picks out tools by name.

use crate::{
    logic::Always,
    value::{Operand, Test},
    yaml::{Node, Read},
};

pub enum Tools {
    /// Each with its line. A final `*` stands for any ending.
    Named(Vec<(String, usize)>),
    Passing(Test),
}

impl Tools {
    pub fn read(node: &Node) -> Read<Self> {
        if node.is_map() {
            return Test::read(node, Operand::Tool).map(Self::Passing);
        }
        let name = |node: &Node| match node.text()? {
            name if name.strip_suffix('*').unwrap_or(name).contains('*') => {
                Err(node.error("`*` can only end a tool's name"))
            }
            name if name.contains([',', '|']) => Err(node.error("for several tools, write [a, b]")),
            name => Ok((name.into(), node.line())),
        };
        node.each(name).map(Self::Named)
    }

    pub fn include(&self, tool: &str) -> bool {
        let fits =
            |name: &str| name.strip_suffix('*').map_or(name == tool, |p| tool.starts_with(p));
        match self {
            Self::Named(names) => names.iter().any(|(name, _)| fits(name)),
            Self::Passing(test) => test.evaluate(Some(&tool.into())) == Always,
        }
    }
}
