//! Makes `x in data.list` a binary search when the list is long.

use std::rc::Rc;

use crate::Value;

/// A shorter list is searched fast enough from end to end.
const LENGTH_MIN: usize = 64;

#[derive(Default)]
pub struct Indexes {
    /// Each list, known by its address, with its positions in the order of their values.
    lists: Vec<(Rc<Vec<Value>>, Vec<usize>)>,
}

impl Indexes {
    pub fn add(&mut self, list: &Value) {
        if let Value::Array(items) = list
            && items.len() >= LENGTH_MIN
            && self.positions(items).is_none()
        {
            let mut positions: Vec<_> = (0..items.len()).collect();
            positions.sort_unstable_by_key(|position| &items[*position]);
            self.lists.push((items.clone(), positions));
        }
    }

    /// `None` if the list has no index.
    pub fn contains(&self, list: &Rc<Vec<Value>>, item: &Value) -> Option<bool> {
        Some(self.positions(list)?.binary_search_by_key(&item, |position| &list[*position]).is_ok())
    }

    fn positions(&self, list: &Rc<Vec<Value>>) -> Option<&[usize]> {
        self.lists.iter().find(|(known, _)| Rc::ptr_eq(known, list)).map(|(_, order)| &order[..])
    }
}
