//! Where packages and rules lie in `data`.

use std::collections::BTreeMap;

use crate::{Value, ir::GroupId};

#[derive(Default)]
pub struct Node {
    pub group: Option<GroupId>,
    pub children: BTreeMap<Value, Node>,
}

impl Node {
    pub fn insert(&mut self, path: &[Value]) -> &mut Self {
        path.iter().fold(self, |node, key| node.children.entry(key.clone()).or_default())
    }

    pub fn get(&self, path: &[Value]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.children.get(key))
    }

    /// Visits the nodes on the way of a path in which `None` is any key, and returns those at its end.
    pub fn follow<'v>(
        &self,
        path: impl IntoIterator<Item = Option<&'v Value>>,
        mut visit: impl FnMut(&Self),
    ) -> Vec<&Self> {
        let mut nodes = vec![self];
        for key in path {
            let mut next = Vec::new();
            for node in nodes {
                visit(node);
                match key {
                    Some(key) => next.extend(node.children.get(key)),
                    None => next.extend(node.children.values()),
                }
            }
            nodes = next;
        }
        nodes
    }

    /// The groups at this node and under it.
    pub fn groups(&self) -> Vec<GroupId> {
        let (mut pending, mut groups) = (vec![self], Vec::new());
        while let Some(node) = pending.pop() {
            groups.extend(node.group);
            pending.extend(node.children.values());
        }
        groups
    }
}

/// `root` and `path` as a reference is written.
pub fn spell(root: &str, path: &[Value]) -> String {
    let is_word = |name: &&str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    path.iter().fold(root.into(), |text, key| match key.as_str().filter(is_word) {
        Some(name) => format!("{text}.{name}"),
        None => format!("{text}[{key}]"),
    })
}
