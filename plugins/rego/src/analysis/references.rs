//! Follows a key into the input, data, a rule or a collection.

use std::collections::BTreeSet;

use lockgate_policy::description::Type;
use lockgate_yaml::is_slip;
use rego_engine::{Value, ast::Term};

use super::{
    Analyzer,
    conditions::Conditions,
    domain::Domain,
    index::{Definition, RuleName, child},
    path::{Path, Step},
    reads::Demand,
    schema::Field,
    shape::{Case, Origin, Shape},
};
use crate::wording::suggestion;

/// Or else why the key finds nothing, with a message if that would be a mistake in a written key.
pub type Found = Result<Shape, Option<String>>;

impl Analyzer<'_> {
    pub(super) fn step(&mut self, shape: &Shape, key: &Term) -> Shape {
        if self.is_pattern(key) {
            let (found_key, item) = self.each(shape, key.line);
            self.bind(key, found_key);
            return item;
        }
        let key_shape = self.value(key);
        match key.as_constant() {
            Some(_) => self.written_lookup(shape, &key_shape, key.line),
            None => self.lookup(shape, &key_shape, key.line).unwrap_or(Shape::Unknown),
        }
    }

    /// For a key that is written out, and so should find something.
    pub(super) fn written_lookup(&mut self, shape: &Shape, key: &Shape, line: u32) -> Shape {
        let found = self.lookup(shape, key, line);
        if let Err(Some(why)) = &found {
            self.evident_problem(line, why.clone());
        }
        found.unwrap_or(Shape::Unknown)
    }

    pub(super) fn lookup(&mut self, shape: &Shape, key: &Shape, line: u32) -> Found {
        if let (Some(key), false) = (key.as_str(), matches!(shape, Shape::Input(_))) {
            self.found.written_keys.insert(key.into());
        }
        let found = match (shape, key.value()) {
            (Shape::Input(path), Some(Value::String(key))) => {
                return Ok(self.input(path.join(Step::Key(key.to_string())), line));
            }
            (Shape::Input(path), key) => {
                let step = key.and_then(Value::as_i64).map_or(Step::ANONYMOUS, Step::Index);
                return Ok(self.input(path.join(step), line));
            }
            (Shape::Package(name), Some(Value::String(key))) => {
                return self.document(name, key, line);
            }
            (Shape::Package(name), _) => Ok(self.each_document(name, key, line).1),
            (Shape::Known(value, origin), Some(key)) => match value.get(key) {
                Some(found) => return Ok(Shape::Known(found.clone(), *origin)),
                None => Err(no_key(std::slice::from_ref(value), key, |_| true)),
            },
            (Shape::Known(value, origin), None) => {
                let (keys, items) = entries(std::slice::from_ref(value), *origin);
                if !matches!(value, Value::Array(_)) {
                    let is_table = matches!(value, Value::Object(_));
                    let is_there = self.membership(key, &keys, is_table, line);
                    self.require(&is_there, line);
                    return Ok(items);
                }
                self.check_position(key, line);
                Ok(items)
            }
            (Shape::Member(values, origin), Some(key)) => {
                let found: Vec<_> =
                    values.iter().filter_map(|value| value.get(key)).cloned().collect();
                // Rows may all lack an optional field today.
                let is_misspelt = |name: &str| key.as_str().is_some_and(|key| is_slip(key, name));
                match found.is_empty() {
                    true => Err(no_key(values, key, is_misspelt)),
                    false => Ok(Shape::Member(found.into(), *origin)),
                }
            }
            (Shape::Member(values, origin), None) => {
                // Only some of the members may be tables of tools.
                self.note_constants(&entries(values, *origin).0);
                Ok(entries(values, *origin).1)
            }
            (Shape::Array(items), Some(key)) => {
                let position = key.as_i64().and_then(|position| usize::try_from(position).ok());
                position.and_then(|position| items.get(position)).cloned().ok_or(None)
            }
            (Shape::Object(_), Some(Value::String(key))) if let Some(fields) = shape.fields() => {
                let field = fields.into_iter().find(|(name, _)| *name == &**key);
                field.map(|(_, shape)| shape).ok_or(None)
            }
            (Shape::Object(entries), None)
                if entries.iter().all(|(key, _)| key.value().is_some()) =>
            {
                let keys = entries.iter().filter_map(|(key, _)| key.value().cloned());
                let is_there =
                    self.membership(key, &Shape::Member(keys.collect(), Origin::Rule), true, line);
                self.require(&is_there, line);
                Ok(self.each(shape, line).1)
            }
            (Shape::Reply { field, is_certain }, key) => {
                Ok(self.within_reply(*field, *is_certain, key, line))
            }
            (Shape::Cases(cases), _) => self.lookup_in_cases(cases, key, line),
            (Shape::Collection(entry), _) => {
                self.supposing(&Conditions::unknown(), |this| {
                    this.membership(key, &entry.0, true, line)
                });
                Ok(self.each(shape, line).1)
            }
            _ => Ok(self.each(shape, line).1),
        };
        self.lose_track();
        found
    }

    /// Any key of a collection, and its item.
    pub(super) fn each(&mut self, shape: &Shape, line: u32) -> (Shape, Shape) {
        self.lose_track();
        let at = self.at(line);
        match shape {
            Shape::Input(path) => {
                self.loops += 1;
                self.demand(shape, &[Type::Array, Type::Object], line);
                (Shape::Unknown, self.input(path.join(Step::Item(self.loops)), line))
            }
            Shape::Known(..) | Shape::Member(..) => {
                shape.constants().map_or((Shape::Unknown, Shape::Unknown), |(values, origin)| {
                    entries(values, origin)
                })
            }
            Shape::Package(name) => self.each_document(name, &Shape::Unknown, line),
            Shape::Array(items) => (Shape::Number, Shape::any_of(items.iter().cloned(), at)),
            Shape::Object(entries) => (
                Shape::any_of(entries.iter().map(|(key, _)| key.clone()), at),
                Shape::any_of(entries.iter().map(|(_, item)| item.clone()), at),
            ),
            Shape::Collection(entry) => {
                if let Shape::Cases(cases) = &entry.1 {
                    self.require(
                        &Conditions::any(cases.iter().map(|case| case.when.clone())),
                        line,
                    );
                }
                (entry.0.exported(Origin::Inline), entry.1.exported(Origin::Inline))
            }
            Shape::Cases(cases) => {
                let (mut keys, mut items) = (Vec::new(), Vec::new());
                for case in cases.iter() {
                    let ((key, item), when) =
                        self.supposing(&case.when, |this| this.each(&case.shape, line));
                    keys.push(Case { shape: key, when: when.clone(), at: case.at });
                    items.push(Case { shape: item, when, at: case.at });
                }
                (Shape::Cases(keys.into()), Shape::Cases(items.into()))
            }
            Shape::Reply { field: Field::List(item), .. } => {
                (Shape::Number, Shape::reply(**item, false))
            }
            _ => {
                self.check_collection(shape, line);
                (Shape::Unknown, Shape::Unknown)
            }
        }
    }

    /// A field that not every call has is a condition of the body that reads it.
    pub(super) fn require_presence(&mut self, shape: &Shape, line: u32) {
        if let Shape::Input(path) = shape
            && path.0.len() > 1 + usize::from(path.starts_with(&["context"]))
        {
            self.require(&Conditions::field(path, Domain::default()), line);
        }
    }

    /// Of a key into a constant list. A function may be written for sets and lists alike.
    fn check_position(&mut self, key: &Shape, line: u32) {
        if self.frame.is_supposed {
            return;
        }
        let hint = "a list is indexed by position, so to look for an item, use `in`";
        if key.kind() == Some(Type::String) && key.constants().is_none() {
            self.problem(line, format!("this key is a string, and finds nothing: {hint}"));
        }
        let (types, hint) = (vec![Type::Number], Some(hint.into()));
        self.demand_of(key, &Demand { types, hint, ..Demand::default() }, line);
    }

    fn input(&mut self, path: Path, line: u32) -> Shape {
        if let Err(why) = Field::at(&path) {
            self.problem(line, why);
            return Shape::Unknown;
        }
        if path.starts_with(&["result"]) && path.0.len() <= 2 {
            self.note_result_use(&path.to_string(), line);
        }
        self.read(&path, Demand::default(), line);
        Shape::Input(path)
    }

    fn lookup_in_cases(&mut self, cases: &[Case], key: &Shape, line: u32) -> Found {
        let (mut found, mut reasons) = (Vec::new(), Vec::new());
        for case in cases {
            match self.supposing(&case.when, |this| this.lookup(&case.shape, key, line)) {
                (Ok(shape), when) => found.push(Case { shape, when, at: case.at }),
                (Err(why), _) => {
                    reasons.push(why.filter(|_| matches!(case.shape, Shape::Package(_))))
                }
            }
        }
        if found.is_empty() { Err(reasons.pop().flatten()) } else { Ok(Shape::Cases(found.into())) }
    }

    fn base_data(&self, name: &[String]) -> Option<&Value> {
        name.iter().try_fold(&self.project.data, |value, key| value.field(key))
    }

    fn children(&self, name: &[String]) -> BTreeSet<String> {
        let keys =
            self.base_data(name).and_then(Value::as_object).into_iter().flat_map(|o| o.keys());
        let mut children = self.index.children(name);
        children.extend(keys.filter_map(Value::as_str).map(String::from));
        children
    }

    fn document(&mut self, parent: &RuleName, key: &str, line: u32) -> Found {
        let name = child(parent, key);
        let has_rules_beneath = !self.index.children(&name).is_empty();
        match (self.index.get(&name).is_empty(), has_rules_beneath, self.base_data(&name)) {
            (false, false, _) => Ok(self.rule(&name, line)),
            (false, true, _) => {
                self.lose_track();
                Ok(self.whole(Shape::Package(name)))
            }
            (true, true, _) => Ok(Shape::Package(name)),
            (true, false, Some(value)) => Ok(Shape::Known(value.clone(), Origin::Data)),
            (true, false, None) => {
                self.lose_track();
                let mut known = self.children(parent);
                known.retain(|name| name != "lockgate");
                Err(Some(format!(
                    "`data.{}` is always undefined: no rule and no data.json or data.yaml has it; {}",
                    name.join("."),
                    suggestion(key, known.iter().map(String::as_str))
                )))
            }
        }
    }

    /// Whichever part of a package `key` names.
    fn each_document(&mut self, name: &RuleName, key: &Shape, line: u32) -> (Shape, Shape) {
        let mut children = self.children(name);
        children
            .retain(|key| !self.index.get(&child(name, key)).iter().any(Definition::is_function));
        let mut cases = Vec::new();
        for child in &children {
            let (found, when) = self.supposing(&Conditions::unknown(), |this| {
                let only = Shape::Member([child.as_str().into()].into(), Origin::Data);
                let is_named = this.membership(key, &only, true, line);
                this.require(&is_named, line);
                this.document(name, child, line)
            });
            cases.extend(found.ok().map(|shape| Case { shape, when, at: self.at(line) }));
        }
        let keys = children.into_iter().map(Value::from).collect();
        (Shape::Member(keys, Origin::Data), Shape::Cases(cases.into()))
    }
}

/// Any key and any item of any of these collections.
fn entries(collections: &[Value], origin: Origin) -> (Shape, Shape) {
    let (mut keys, mut items) = (Vec::new(), Vec::new());
    for collection in collections {
        match collection {
            Value::Array(all) => {
                keys.extend((0..all.len()).map(Value::from));
                items.extend(all.iter().cloned());
            }
            Value::Set(all) => {
                keys.extend(all.iter().cloned());
                items.extend(all.iter().cloned());
            }
            Value::Object(all) => {
                keys.extend(all.keys().cloned());
                items.extend(all.values().cloned());
            }
            _ => {}
        }
    }
    (Shape::Member(keys.into(), origin), Shape::Member(items.into(), origin))
}

/// A message, if `is_meant` accepts a key that the objects have in place of `key`.
fn no_key(values: &[Value], key: &Value, is_meant: impl Fn(&str) -> bool) -> Option<String> {
    let key = key.as_str()?;
    if let [Value::Array(_)] = values {
        let advice = format!("to look for an item, write `\"{key}\" in …`");
        return is_meant("").then(|| format!("a list has no field `{key}`; {advice}"));
    }
    let names = values.iter().filter_map(Value::as_object).flat_map(|object| object.keys());
    let names: BTreeSet<_> = names.filter_map(Value::as_str).collect();
    let is_empty_object = names.is_empty() && matches!(values, [Value::Object(_)]) && is_meant("");
    (is_empty_object || names.iter().any(|name| is_meant(name))).then(|| {
        format!("`{key}` is always undefined: the data has no such key; {}", suggestion(key, names))
    })
}
