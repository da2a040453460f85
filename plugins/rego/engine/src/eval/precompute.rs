//! Evaluates once, at load, the rules that are the same for every input, such as an index of data.
//!
//! Each rule is tried in surroundings that refuse every request. One that finishes made none.

use super::{Environment, Evaluator, Input};
use crate::{
    Program, Value,
    builtins::Host,
    ir::{GroupId, Shape},
    program::Constant,
};

/// For all rules together, so that a costly rule which no call needs cannot stop the load.
const STEPS_MAX: u64 = 1_000_000;

/// `order` has each group after those that it uses. The lists at `searched` get an index.
pub fn precompute(program: &mut Program, order: &[GroupId], searched: &[Vec<Value>]) {
    let (mut steps_left, input) = (STEPS_MAX, Input::default().with_lazy(&[]));
    for &id in order {
        let group = &program.groups[id];
        let is_test = group.definitions.iter().any(|definition| definition.test.is_some());
        if is_test || matches!(group.shape, Shape::Function(_)) {
            continue;
        }
        let mut nothing = Nothing { was_asked: false };
        let mut evaluator = Evaluator::new(program, input.clone(), &mut nothing);
        evaluator.steps_left = steps_left;
        let value = evaluator.rule(id).ok();
        steps_left = evaluator.steps_left;
        let constant = value.map(|value| Constant { value, reached: evaluator.reached_sites() });
        program.constants[id] = constant.filter(|_| !nothing.was_asked);
    }
    for path in searched {
        let mut nothing = Nothing { was_asked: false };
        let mut evaluator = Evaluator::new(program, input.clone(), &mut nothing);
        // Only data and constants can be read with no steps.
        (evaluator.steps_left, evaluator.stack) = (0, path.clone());
        if let Ok(Some(list)) = evaluator.read(None, 0, 0) {
            program.indexes.add(&list);
        }
    }
}

struct Nothing {
    /// A built-in may carry on after a refusal.
    was_asked: bool,
}

impl Nothing {
    fn refuse<T>(&mut self) -> Result<T, String> {
        self.was_asked = true;
        Err(String::new())
    }
}

impl Host for Nothing {
    fn now_ns(&mut self) -> Result<i64, String> {
        self.refuse()
    }

    fn zone_offset(&mut self, _: &str, _: i64) -> Result<Option<(i32, String)>, String> {
        self.refuse()
    }

    fn print(&mut self, _: &str) -> Result<(), String> {
        self.refuse()
    }

    fn call(&mut self, _: &str, _: &[Value]) -> Result<Option<Value>, String> {
        self.refuse()
    }
}

impl Environment for Nothing {
    fn fetch(&mut self, _: &[&str]) -> Result<Option<Value>, String> {
        self.refuse()
    }
}
