//! Finds the solutions of a body. Only a loop deepens the stack, so a body may be of any length.

use super::{
    Evaluated, Evaluator, Mock,
    expr::entries,
    input::{Patch, Source},
};
use crate::{
    Value,
    ir::{Pattern, Step, Target, With},
};

/// Whether to look for more solutions.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Continue,
    Stop,
}

/// Is called for each solution, with the variables bound.
type Found<'f, 'a> = &'f mut dyn FnMut(&mut Evaluator<'a>) -> Evaluated<Flow>;

impl<'a> Evaluator<'a> {
    pub(super) fn solve(&mut self, steps: &[Step], found: Found<'_, 'a>) -> Evaluated<Flow> {
        self.depth += 1;
        self.steps_left = self.steps_left.saturating_sub(1);
        let flow = self.run(steps, found);
        self.depth -= 1;
        flow
    }

    fn run(&mut self, mut steps: &[Step], found: Found<'_, 'a>) -> Evaluated<Flow> {
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            let holds = match step {
                Step::Reach(site) => {
                    self.reach(*site);
                    self.check_limits(*site)?;
                    true
                }
                Step::Test(expr) => {
                    !matches!(self.evaluate(expr)?, None | Some(Value::Bool(false)))
                }
                Step::Match(pattern, expr) => match self.evaluate(expr)? {
                    Some(value) => self.matches(pattern, &value)?,
                    None => false,
                },
                Step::Each { collection, key, value } => {
                    let Some(collection) = self.evaluate(collection)? else {
                        return Ok(Flow::Continue);
                    };
                    return self.each(&collection, [key, value], rest, found);
                }
                Step::With(with) => {
                    let mut solutions = self.solve_with(with)?;
                    // The last needs no frame of its own, and it is mostly the only one.
                    let Some(last) = solutions.pop() else { return Ok(Flow::Continue) };
                    for solution in solutions {
                        self.restore(with, solution);
                        if self.solve(rest, found)? == Flow::Stop {
                            return Ok(Flow::Stop);
                        }
                    }
                    self.restore(with, last);
                    true
                }
                Step::Progress(_) | Step::Case(_) => {
                    self.record(step)?;
                    true
                }
            };
            if !holds {
                return Ok(Flow::Continue);
            }
        }
        found(self)
    }

    fn each(
        &mut self,
        collection: &Value,
        patterns: [&Pattern; 2],
        rest: &[Step],
        found: Found<'_, 'a>,
    ) -> Evaluated<Flow> {
        for (key, value) in entries(collection) {
            if self.matches(patterns[0], &key)?
                && self.matches(patterns[1], value)?
                && self.solve(rest, found)? == Flow::Stop
            {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }

    fn matches(&mut self, pattern: &Pattern, value: &Value) -> Evaluated<bool> {
        match (pattern, value) {
            (Pattern::Any, _) => {}
            (Pattern::Bind(slot), _) => self.stack[self.frame + slot] = value.clone(),
            (Pattern::Equal(expr), _) => return Ok(self.evaluate(expr)?.as_ref() == Some(value)),
            (Pattern::Array(patterns), Value::Array(items)) if patterns.len() == items.len() => {
                for (pattern, item) in patterns.iter().zip(items.iter()) {
                    if !self.matches(pattern, item)? {
                        return Ok(false);
                    }
                }
            }
            (Pattern::Object(patterns), Value::Object(entries))
                if patterns.len() == entries.len() =>
            {
                for (key, pattern) in patterns {
                    match self.evaluate(key)?.and_then(|key| entries.get(&key)) {
                        Some(inner) if self.matches(pattern, inner)? => {}
                        _ => return Ok(false),
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The outputs of each solution. All are found first, since the rest of the body runs without
    /// the changes.
    #[inline(never)]
    fn solve_with(&mut self, with: &With) -> Evaluated<Vec<Vec<Value>>> {
        let (mut scope, mut solutions) = (self.scope.fork(), Vec::new());
        for (target, value) in &with.changes {
            let Some(value) = self.evaluate(value)? else { return Ok(solutions) };
            scope.has_constants &= matches!(target, Target::Input(_));
            let (root, path) = match target {
                Target::Input(path) => (&mut scope.input, path),
                Target::Data(path) => (scope.data.get_or_insert_default(), path),
                Target::Function(function, other) => {
                    scope.mocks.push((*function, other.map_or(Mock::Value(value), Mock::Function)));
                    continue;
                }
            };
            Patch::set(root, path.iter().cloned(), Source::Value(Some(value)));
        }
        self.within(scope, |this| {
            this.solve(&with.steps, &mut |this| {
                let outputs = with.outputs.iter().map(|slot| this.stack[this.frame + slot].clone());
                solutions.push(outputs.collect());
                Ok(Flow::Continue)
            })
        })?;
        Ok(solutions)
    }

    fn restore(&mut self, with: &With, solution: Vec<Value>) {
        for (slot, value) in with.outputs.iter().zip(solution) {
            self.stack[self.frame + slot] = value;
        }
    }
}
