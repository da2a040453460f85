//! Rules and functions: their definitions, `else` chains, defaults and conflicts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Evaluated, Evaluator, solve::Flow};
use crate::{
    Error, Value,
    ir::{Branch, Definition, Group, GroupId, Guard, Shape},
};

/// A rule's value while its definitions add to it.
#[derive(Default)]
pub enum Draft {
    #[default]
    Undefined,
    Value(Value),
    Set(BTreeSet<Value>),
    Object(BTreeMap<Value, Draft>),
}

impl Evaluator<'_> {
    pub(super) fn rule(&mut self, id: GroupId) -> Evaluated<Option<Value>> {
        if let Some(known) = self.scope.rules.get(&id) {
            return Ok(known.clone());
        }
        let value = match &self.program.constants[id] {
            Some(constant) if self.scope.has_constants => {
                self.constants_used.push(id);
                constant.value.clone()
            }
            _ => self.definitions(id, self.stack.len())?,
        };
        self.scope.rules.insert(id, value.clone());
        Ok(value)
    }

    /// Evaluates a group in a frame from `start`, where a function's arguments already are.
    pub(super) fn definitions(&mut self, id: GroupId, start: usize) -> Evaluated<Option<Value>> {
        let (frame, trace) = (std::mem::replace(&mut self.frame, start), self.trace.take());
        let value = self.combine(&self.program.groups[id]);
        self.stack.truncate(start);
        (self.frame, self.trace) = (frame, trace);
        value
    }

    fn combine(&mut self, group: &Group) -> Evaluated<Option<Value>> {
        let mut draft = match group.shape {
            Shape::Set => Draft::Set(BTreeSet::new()),
            Shape::Object => Draft::Object(BTreeMap::new()),
            Shape::Single | Shape::Function(_) => Draft::Undefined,
        };
        for definition in &group.definitions {
            if self.define(group, definition, &mut draft)? && group.has_one_value {
                break;
            }
        }
        if let (Draft::Undefined, Some(default)) = (&draft, &group.default) {
            self.define(group, default, &mut draft)?;
        }
        Ok(draft.finish())
    }

    /// Adds what one definition gives, and says whether it held.
    pub(super) fn define(
        &mut self,
        group: &Group,
        definition: &Definition,
        draft: &mut Draft,
    ) -> Evaluated<bool> {
        for branch in &definition.branches {
            if branch.guards.iter().any(|guard| self.rules_out(guard)) {
                continue;
            }
            let end = self.stack.len().max(self.frame + branch.slots);
            self.stack.resize(end, Value::Null);
            let is_constant = branch.head.iter().all(|expr| expr.as_constant().is_some());
            let mut has_held = false;
            self.solve(&branch.steps, &mut |this| {
                has_held = true;
                this.push_all(&branch.head)?;
                let is_added = draft.add(&this.stack[end..], definition.is_member);
                this.stack.truncate(end);
                if !is_added {
                    return Err(this.conflict(group, branch));
                }
                Ok(if is_constant { Flow::Stop } else { Flow::Continue })
            })?;
            if has_held {
                self.reach(branch.site);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn rules_out(&self, guard: &Guard) -> bool {
        match self.scope.input.peek(&guard.path) {
            Some(Some(value)) => guard.allowed.get(value).is_none(),
            // What is absent may be a gap, which the body has to find.
            Some(None) => self.gaps.is_empty(),
            None => false,
        }
    }

    /// The values are left out, since they may come from a call's arguments.
    #[cold]
    fn conflict(&self, group: &Group, branch: &Branch) -> Box<Error> {
        let problem = match group.shape {
            Shape::Function(_) => "two different results for the same arguments",
            Shape::Object => "two different values for one key",
            Shape::Single | Shape::Set => "two different values",
        };
        self.error(branch.site, format!("conflict: `{}` has {problem}", group.name))
    }
}

impl Draft {
    /// Adds a head's value under its keys. Returns false if something else is there.
    fn add(&mut self, head: &[Value], is_member: bool) -> bool {
        if let Self::Undefined = self {
            *self = match head {
                [_] if is_member => Self::Set(BTreeSet::new()),
                [value] => Self::Value(value.clone()),
                _ => Self::Object(BTreeMap::new()),
            };
        }
        match (self, head) {
            (Self::Value(known), [value]) => !is_member && known == value,
            (Self::Set(members), [value]) if is_member => {
                members.insert(value.clone());
                true
            }
            (Self::Object(entries), [key, rest @ ..]) if !rest.is_empty() => {
                entries.entry(key.clone()).or_default().add(rest, is_member)
            }
            _ => false,
        }
    }

    pub fn finish(self) -> Option<Value> {
        match self {
            Self::Undefined => None,
            Self::Value(value) => Some(value),
            Self::Set(members) => Some(members.into()),
            Self::Object(entries) => Some(Value::object(
                entries.into_iter().filter_map(|(key, draft)| Some((key, draft.finish()?))),
            )),
        }
    }
}
