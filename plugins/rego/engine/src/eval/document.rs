//! Reads `input` and `data`, in which values, rules and patches lie over one another.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{
    Evaluated, Evaluator,
    input::{LazyPath, Patch, Route, Source},
};
use crate::{
    Value,
    ir::{Shape, Site},
    tree::Node,
};

/// A place in a document: its value so far, and the rules that are still to be added to that.
struct Place<'a> {
    value: Option<Value>,
    node: Option<&'a Node>,
}

impl<'a> Evaluator<'a> {
    /// The value at the path that is on the stack from `start`. Where the patch replaces nothing,
    /// the document is `data`.
    pub(super) fn read(
        &mut self,
        patch: Option<Rc<Patch>>,
        start: usize,
        site: Site,
    ) -> Evaluated<Option<Value>> {
        let (place, patch) = self.locate(patch.as_deref(), start, site)?;
        self.whole(place, patch, site)
    }

    /// The set of keys at such a path in `data`. Some may turn out to be undefined.
    pub(super) fn data_keys(&mut self, start: usize, site: Site) -> Evaluated<Value> {
        let patch = self.scope.data.clone();
        let (place, patch) = self.locate(patch.as_deref(), start, site)?;
        let mut keys = overlaid_keys(place.node, patch);
        match &place.value {
            Some(Value::Object(entries)) => keys.extend(entries.keys().cloned()),
            Some(Value::Set(members)) => keys.extend(members.iter().cloned()),
            Some(Value::Array(items)) => keys.extend((0..items.len()).map(Value::from)),
            _ => {}
        }
        Ok(keys.into())
    }

    fn locate<'p>(
        &mut self,
        patch: Option<&'p Patch>,
        start: usize,
        site: Site,
    ) -> Evaluated<(Place<'a>, Option<&'p Patch>)> {
        let route = patch.map(|patch| patch.route(&self.stack[start..]));
        let Route { source, end } = route.unwrap_or(Route { source: None, end: None });
        let (mut place, skipped) = match source {
            Some((source, skipped)) => {
                (self.open(source).map_err(|message| self.error(site, message))?, skipped)
            }
            None => (
                Place { value: Some(self.program.data.clone()), node: Some(&self.program.tree) },
                0,
            ),
        };
        for index in start + skipped..self.stack.len() {
            let key = self.stack[index].clone();
            place = self.descend(&place, &key, site)?;
        }
        Ok((place, end))
    }

    fn open(&mut self, source: &Source) -> Result<Place<'a>, String> {
        let value = match source {
            Source::Value(value) => value.clone(),
            Source::Lazy(path) => self.fetch(path)?,
        };
        Ok(Place { value, node: None })
    }

    fn fetch(&mut self, path: LazyPath) -> Result<Option<Value>, String> {
        if let Some((_, result)) = self.fetched.iter().find(|(known, _)| *known == path) {
            return result.clone();
        }
        let result = self.environment.fetch(path);
        self.fetched.push((path, result.clone()));
        result
    }

    /// The place under `key`, with the value of the rules that are right there.
    fn descend(&mut self, place: &Place<'a>, key: &Value, site: Site) -> Evaluated<Place<'a>> {
        let mut value = match &place.value {
            Some(value) => self.index(value, key, site)?.cloned(),
            None => None,
        };
        let node = place.node.and_then(|node| node.children.get(key));
        let Some(id) = node.and_then(|node| node.group) else { return Ok(Place { value, node }) };
        let group = &self.program.groups[id];
        if matches!(group.shape, Shape::Function(_)) {
            return Ok(Place { value, node: None });
        }
        // A value that is already there comes from a rule with a variable key, further up.
        value = match (value, self.rule(id)?) {
            (Some(outer), Some(own)) => {
                let merged = match group.shape {
                    Shape::Single => (outer == own).then_some(own),
                    _ => merge(&outer, &own),
                };
                let conflict = || format!("conflict: `{}` has two different values", group.name);
                Some(merged.ok_or_else(|| self.error(group.site, conflict()))?)
            }
            (outer, own) => outer.or(own),
        };
        Ok(Place { value, node: node.filter(|node| !node.children.is_empty()) })
    }

    fn whole(
        &mut self,
        place: Place<'a>,
        patch: Option<&Patch>,
        site: Site,
    ) -> Evaluated<Option<Value>> {
        let patch = patch.filter(|patch| !patch.children.is_empty());
        if place.node.is_none() && patch.is_none() {
            return Ok(place.value);
        }
        let address = patch.map(std::ptr::from_ref);
        if let Some(known) = address.and_then(|address| self.scope.wholes.get(&address)) {
            return Ok(Some(known.clone()));
        }
        let value = self.assemble(&place, patch, site)?;
        self.scope.wholes.extend(address.map(|address| (address, value.clone())));
        Ok(Some(value))
    }

    #[inline(never)]
    fn assemble(
        &mut self,
        place: &Place<'a>,
        patch: Option<&Patch>,
        site: Site,
    ) -> Evaluated<Value> {
        self.check_limits(site)?;
        let base = place.value.as_ref().and_then(Value::as_object);
        let mut entries = base.cloned().unwrap_or_default();
        let mut gaps = Vec::new();
        for key in overlaid_keys(place.node, patch) {
            let patch = patch.and_then(|patch| patch.children.get(&key)).map(|patch| &**patch);
            let child = match patch.and_then(|patch| patch.source.as_ref()) {
                Some(source) => self.open(source),
                None => Ok(self.descend(place, &key, site)?),
            };
            entries.remove(&key);
            match child {
                Ok(child) => {
                    self.depth += 1;
                    let value = self.whole(child, patch, site);
                    self.depth -= 1;
                    entries.extend(value?.map(|value| (key, value)));
                }
                Err(message) => gaps.push((key, message)),
            }
        }
        if let (Some(other), None, None) = (&place.value, base, patch) {
            let Some(key) = entries.keys().next() else { return Ok(other.clone()) };
            let groups = place.node.map(|node| node.children[key].groups()).unwrap_or_default();
            let site = groups.first().map_or(site, |id| self.program.groups[*id].site);
            return Err(self.error(site, "conflict: another rule gives this rule's parent a value"));
        }
        let object = Value::from(entries);
        place.value.iter().for_each(|base| self.copy_gaps(base, &object));
        gaps.into_iter().for_each(|(key, message)| self.add_gap(&object, key, message));
        Ok(object)
    }
}

fn overlaid_keys(node: Option<&Node>, patch: Option<&Patch>) -> BTreeSet<Value> {
    let mut keys = BTreeSet::new();
    keys.extend(node.iter().flat_map(|node| node.children.keys().cloned()));
    keys.extend(patch.iter().flat_map(|patch| patch.children.keys().cloned()));
    keys
}

/// `None` if the two conflict.
fn merge(one: &Value, other: &Value) -> Option<Value> {
    match (one, other) {
        (Value::Set(one), Value::Set(other)) => Some(Value::set(one.union(other))),
        (Value::Object(one), Value::Object(other)) => {
            let mut entries = BTreeMap::clone(one);
            for (key, value) in other.iter() {
                let merged = one.get(key).map_or(Some(value.clone()), |known| merge(known, value));
                entries.insert(key.clone(), merged?);
            }
            Some(entries.into())
        }
        _ => (one == other).then(|| one.clone()),
    }
}
