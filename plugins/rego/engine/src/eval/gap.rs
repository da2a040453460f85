//! Keys that an object lacks only because fetching them failed. Reading one fails in the same way,
//! so that a part of the input that is unavailable is never taken for one that is empty.

use std::{collections::BTreeMap, rc::Rc};

use super::{Evaluated, Evaluator};
use crate::{Value, ir::Site};

/// The built-ins that make one object from another.
const COPYING: [&str; 7] = [
    "json.filter",
    "json.patch",
    "json.remove",
    "object.filter",
    "object.remove",
    "object.union",
    "object.union_n",
];

pub struct Gap {
    /// Known by its address, which holding it keeps from being used again.
    object: Rc<BTreeMap<Value, Value>>,
    key: Value,
    message: String,
}

impl Evaluator<'_> {
    /// `value[key]`.
    pub(super) fn index<'v>(
        &self,
        value: &'v Value,
        key: &Value,
        site: Site,
    ) -> Evaluated<Option<&'v Value>> {
        let found = value.get(key);
        if found.is_none()
            && let Some(gap) = self.gaps_in(value).find(|gap| gap.key == *key)
        {
            return Err(self.error(site, gap.message.as_str()));
        }
        Ok(found)
    }

    pub(super) fn add_gap(&mut self, value: &Value, key: Value, message: String) {
        if let Value::Object(object) = value {
            self.gaps.push(Gap { object: object.clone(), key, message });
        }
    }

    /// Gives a changed copy the gaps of its original.
    pub(super) fn copy_gaps(&mut self, original: &Value, copy: &Value) {
        let (Value::Object(old), Value::Object(new)) = (original, copy) else { return };
        if self.gaps.is_empty() || Rc::ptr_eq(old, new) {
            return;
        }
        let gaps: Vec<_> =
            self.gaps_in(original).map(|gap| (gap.key.clone(), gap.message.clone())).collect();
        gaps.into_iter().for_each(|(key, message)| self.add_gap(copy, key, message));
        for (key, inner) in old.iter() {
            if let Some(copy) = new.get(key) {
                self.copy_gaps(inner, copy);
            }
        }
    }

    /// Keeps a built-in from hiding a gap in its arguments, which are on the stack from `start`.
    pub(super) fn carry_gaps(
        &mut self,
        name: &str,
        start: usize,
        result: &Value,
        site: Site,
    ) -> Evaluated<()> {
        if let ("object.get", [object, key, _]) = (name, &self.stack[start..]) {
            self.follow(object, key.as_array().unwrap_or(std::slice::from_ref(key)), site)?;
        } else if COPYING.contains(&name) {
            for argument in self.stack.split_off(start) {
                let originals = argument.as_array().unwrap_or(std::slice::from_ref(&argument));
                originals.iter().for_each(|original| self.copy_gaps(original, result));
            }
        }
        Ok(())
    }

    fn gaps_in(&self, value: &Value) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(
            move |gap| matches!(value, Value::Object(object) if Rc::ptr_eq(&gap.object, object)),
        )
    }
}
