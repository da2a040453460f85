//! Picks out tools by name.

use crate::{
    index::{self, Indexed, Kind, Requirement, Root, Source, Subject},
    logic::Always,
    value::{Operand, Test},
    yaml::{Node, Read},
};

pub enum Tools {
    /// Each with its line. A final `*` stands for any ending.
    Named(Indexed<(String, usize)>),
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
        Ok(Self::Named(Indexed::new(node.each(name)?, |(name, _)| vec![vec![key(name)]])))
    }

    pub fn include(&self, tool: &str) -> bool {
        match self {
            Self::Named(names) => {
                names.candidates(&Subject::Tool(tool)).any(|(name, _)| name_fits(name, tool))
            }
            Self::Passing(test) => test.evaluate(Some(&tool.into())) == Always,
        }
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        match self {
            Self::Named(names) => vec![names.iter().map(|(name, _)| key(name)).collect()],
            Self::Passing(test) => index::of_test(test, &Root::Tool),
        }
    }

    /// The names, as the host takes them. `None` for a test, which the host cannot run.
    pub fn patterns(&self) -> Option<Vec<String>> {
        let Self::Named(names) = self else { return None };
        Some(names.iter().map(|(name, _)| name.clone()).collect())
    }
}

fn key(name: &str) -> index::Key {
    match name.strip_suffix('*') {
        Some(start) => Source::Tool.key(Kind::Start, start),
        None => Source::Tool.key(Kind::Whole, name),
    }
}

/// A final `*` in `name` stands for any ending.
pub fn name_fits(name: &str, tool: &str) -> bool {
    name.strip_suffix('*').map_or(name == tool, |prefix| tool.starts_with(prefix))
}
