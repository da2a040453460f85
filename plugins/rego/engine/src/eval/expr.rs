//! Expressions and calls.

use std::{collections::BTreeMap, fmt::Write};

use super::{Evaluated, Evaluator, Mock, solve::Flow};
use crate::{
    Value,
    builtins::Builtin,
    ir::{Callee, Closure, Expr, Gather, Op, Site},
};

impl Evaluator<'_> {
    pub(super) fn evaluate(&mut self, expr: &Expr) -> Evaluated<Option<Value>> {
        let start = self.stack.len();
        self.depth += 1;
        let result = match expr {
            Expr::Constant(value) => Ok(Some(value.clone())),
            Expr::Var(slot) => Ok(Some(self.stack[self.frame + slot].clone())),
            Expr::Apply(op, operands, site) => self.apply(*op, operands, *site),
            Expr::Closure(closure) => self.gather(closure).map(Some),
        };
        self.depth -= 1;
        self.stack.truncate(start);
        result
    }

    /// Pushes the values onto the stack, and says whether all were defined.
    pub(super) fn push_all(&mut self, exprs: &[Expr]) -> Evaluated<bool> {
        for expr in exprs {
            let value = match expr {
                Expr::Constant(value) => Some(value.clone()),
                _ => self.evaluate(expr)?,
            };
            let Some(value) = value else { return Ok(false) };
            self.stack.push(value);
        }
        Ok(true)
    }

    fn apply(&mut self, op: Op, mut operands: &[Expr], site: Site) -> Evaluated<Option<Value>> {
        self.check_limits(site)?;
        let start = self.stack.len();
        match op {
            Op::Print | Op::Template => return self.format(op, operands, site).map(Some),
            Op::Rule(id, length) if self.scope.data.is_none() => {
                let Some(value) = self.rule(id)? else { return Ok(None) };
                self.stack.push(value);
                operands = &operands[length..];
            }
            _ => {}
        }
        if !self.push_all(operands)? {
            return Ok(None);
        }
        match op {
            Op::Input => self.read(Some(self.scope.input.clone()), start, site),
            Op::Rule(..) if self.scope.data.is_none() => {
                self.follow(&self.stack[start], &self.stack[start + 1..], site)
            }
            Op::Data | Op::Rule(..) => self.read(self.scope.data.clone(), start, site),
            Op::DataKeys => self.data_keys(start, site).map(Some),
            Op::Index => self.follow(&self.stack[start], &self.stack[start + 1..], site),
            Op::Call(callee) => self.call(callee, start, site),
            _ => Ok(Some(build(op, self.stack.split_off(start)))),
        }
    }

    pub(super) fn follow(
        &self,
        mut value: &Value,
        keys: &[Value],
        site: Site,
    ) -> Evaluated<Option<Value>> {
        for key in keys {
            let Some(inner) = self.index(value, key, site)? else { return Ok(None) };
            value = inner;
        }
        Ok(Some(value.clone()))
    }

    /// The arguments are on the stack from `start`.
    fn call(&mut self, callee: Callee, start: usize, site: Site) -> Evaluated<Option<Value>> {
        if let Some((_, mock)) = self.scope.mocks.iter().rfind(|(mocked, _)| *mocked == callee) {
            return self.call_mock(mock.clone(), start, site);
        }
        match callee {
            Callee::Builtin(builtin) => self.call_builtin(builtin, start, site),
            Callee::Function(id) => self.definitions(id, start),
        }
    }

    #[inline(never)]
    fn call_mock(&mut self, mock: Mock, start: usize, site: Site) -> Evaluated<Option<Value>> {
        match mock {
            Mock::Value(value) => Ok(Some(value)),
            Mock::Function(other) => {
                // A mock may call the function that it stands in for.
                let mut scope = self.scope.fork();
                scope.mocks.clear();
                self.within(scope, |this| this.call(other, start, site))
            }
        }
    }

    #[inline(never)]
    fn call_builtin(
        &mut self,
        builtin: &Builtin,
        start: usize,
        site: Site,
    ) -> Evaluated<Option<Value>> {
        if let ("internal.member_2", [item, Value::Array(list)]) =
            (builtin.name, &self.stack[start..])
            && let Some(is_member) = self.program.indexes.contains(list, item)
        {
            return Ok(Some(is_member.into()));
        }
        let result = (builtin.call)(&self.stack[start..], self.environment)
            .map_err(|message| self.error(site, format!("`{}`: {message}", builtin.name)))?;
        if let (false, Some(result)) = (self.gaps.is_empty(), &result) {
            self.carry_gaps(builtin.name, start, result, site)?;
        }
        Ok(result)
    }

    /// `print` and template strings, which show an undefined operand.
    #[inline(never)]
    fn format(&mut self, op: Op, operands: &[Expr], site: Site) -> Evaluated<Value> {
        let is_print = matches!(op, Op::Print);
        let mut text = String::new();
        for (index, operand) in operands.iter().enumerate() {
            if is_print && index > 0 {
                text.push(' ');
            }
            match self.evaluate(operand)? {
                None => text.push_str("<undefined>"),
                Some(Value::String(part)) => text.push_str(&part),
                Some(other) => _ = write!(text, "{other}"),
            }
        }
        if !is_print {
            return Ok(text.into());
        }
        self.environment.print(&text).map_err(|message| self.error(site, message))?;
        Ok(true.into())
    }

    #[inline(never)]
    fn gather(&mut self, closure: &Closure) -> Evaluated<Value> {
        let Closure { site, gather, steps, head } = closure;
        if *gather == Gather::Absence {
            return Ok((self.solve(steps, &mut |_| Ok(Flow::Stop))? == Flow::Continue).into());
        }
        let mut values = Vec::new();
        self.solve(steps, &mut |this| {
            for expr in head {
                values.extend(this.evaluate(expr)?);
            }
            Ok(Flow::Continue)
        })?;
        match gather {
            Gather::Object => unique_entries(values).ok_or_else(|| {
                self.error(*site, "an object comprehension gives one key two different values")
            }),
            Gather::Set => Ok(Value::set(values)),
            _ => Ok(values.into()),
        }
    }
}

/// The operations that need only their operands.
#[inline(never)]
fn build(op: Op, operands: Vec<Value>) -> Value {
    match op {
        Op::Set => Value::set(operands),
        Op::Object => Value::object(operands.chunks(2).map(|entry| (&entry[0], &entry[1]))),
        Op::Walk => walk(&operands[0]),
        Op::IsCollection => {
            matches!(operands[0], Value::Array(_) | Value::Set(_) | Value::Object(_)).into()
        }
        _ => operands.into(),
    }
}

fn unique_entries(keys_and_values: Vec<Value>) -> Option<Value> {
    let mut entries = BTreeMap::new();
    for entry in keys_and_values.chunks(2) {
        if *entries.entry(entry[0].clone()).or_insert_with(|| entry[1].clone()) != entry[1] {
            return None;
        }
    }
    Some(entries.into())
}

/// Each `[path, value]`, parents first.
fn walk(root: &Value) -> Value {
    let (mut pending, mut pairs) = (vec![(Vec::new(), root)], Vec::new());
    while let Some((path, value)) = pending.pop() {
        let first = pending.len();
        pending.extend(entries(value).map(|(key, inner)| ([&path[..], &[key]].concat(), inner)));
        pending[first..].reverse();
        pairs.push(Value::from(vec![path.into(), value.clone()]));
    }
    pairs.into()
}

/// A collection's keys and values. Any other value has none.
pub fn entries(value: &Value) -> Box<dyn Iterator<Item = (Value, &Value)> + '_> {
    match value {
        Value::Array(items) => {
            Box::new(items.iter().enumerate().map(|(index, item)| (index.into(), item)))
        }
        Value::Object(entries) => Box::new(entries.iter().map(|(key, value)| (key.clone(), value))),
        Value::Set(members) => Box::new(members.iter().map(|member| (member.clone(), member))),
        _ => Box::new(std::iter::empty()),
    }
}
