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
        match self {
            Self::Named(names) => names.iter().any(|(name, _)| name_fits(name, tool)),
            Self::Passing(test) => test.evaluate(Some(&tool.into())) == Always,
        }
    }

    /// The names, as the host takes them. `None` for a test, which the host cannot run.
    pub fn patterns(&self) -> Option<Vec<String>> {
        let Self::Named(names) = self else { return None };
        Some(names.iter().map(|(name, _)| name.clone()).collect())
    }
}

/// A final `*` in `name` stands for any ending.
pub fn name_fits(name: &str, tool: &str) -> bool {
    name.strip_suffix('*').map_or(name == tool, |prefix| tool.starts_with(prefix))
}
