//! Documents in which parts are replaced by `with`, or fetched only when they are needed.

use std::{collections::BTreeMap, rc::Rc};

use crate::Value;

pub type LazyPath = &'static [&'static str];

/// The `input` document. The default is undefined.
#[derive(Clone)]
pub struct Input(pub(super) Rc<Patch>);

impl Input {
    pub fn new(value: Value) -> Self {
        Self::from_source(Source::Value(Some(value)))
    }

    /// Leaves the part at `path` to [`Environment::fetch`](super::Environment::fetch). A lazy part
    /// may lie within another: give `["context"]` first and then `["context", "permissions"]`.
    pub fn with_lazy(mut self, path: &'static [&'static str]) -> Self {
        Patch::set(&mut self.0, path.iter().map(|name| Value::from(*name)), Source::Lazy(path));
        self
    }

    /// Another document, with the same lazy parts as this one.
    pub fn with_value(&self, value: Value) -> Self {
        let source = Some(Source::Value(Some(value)));
        Self(Rc::new(Patch { source, children: self.0.children.clone() }))
    }

    fn from_source(source: Source) -> Self {
        Self(Rc::new(Patch { source: Some(source), children: BTreeMap::new() }))
    }
}

impl Default for Input {
    fn default() -> Self {
        Self::from_source(Source::Value(None))
    }
}

/// The changes at one place in a document, and under it.
#[derive(Clone, Default)]
pub struct Patch {
    /// What replaces the value here, before the children are applied.
    pub source: Option<Source>,
    pub children: BTreeMap<Value, Rc<Patch>>,
}

#[derive(Clone)]
pub enum Source {
    Value(Option<Value>),
    Lazy(LazyPath),
}

/// What a patch means for a path.
pub struct Route<'p> {
    /// The innermost replacement on the way, and how many keys lead to it.
    pub source: Option<(&'p Source, usize)>,
    /// The changes at the path's end.
    pub end: Option<&'p Patch>,
}

impl Patch {
    pub fn set(root: &mut Rc<Self>, path: impl Iterator<Item = Value>, source: Source) {
        let patch =
            path.fold(root, |patch, key| Rc::make_mut(patch).children.entry(key).or_default());
        *Rc::make_mut(patch) = Self { source: Some(source), children: BTreeMap::new() };
    }

    pub fn route(&self, path: &[Value]) -> Route<'_> {
        let mut source = self.source.as_ref().map(|source| (source, 0));
        let mut patch = self;
        for (index, key) in path.iter().enumerate() {
            let Some(child) = patch.children.get(key) else { return Route { source, end: None } };
            patch = child;
            source = child.source.as_ref().map(|source| (source, index + 1)).or(source);
        }
        Route { source, end: Some(patch) }
    }

    /// The value at `path` or its absence, if that is known without fetching or building anything.
    pub fn peek(&self, path: &[Value]) -> Option<Option<&Value>> {
        let Route { source: Some((Source::Value(value), start)), end } = self.route(path) else {
            return None;
        };
        let is_plain = end.is_none_or(|patch| patch.children.is_empty());
        is_plain.then(|| path[start..].iter().try_fold(value.as_ref()?, Value::get))
    }
}
