//! The ways in which a variable gets its value: iteration, patterns and unification.

use super::{
    clause::Term,
    plan::{Planned, Planner},
};
use crate::ir::{Op, Pattern, Site, Step};

impl Planner<'_, '_> {
    /// Adds a loop for each key that has an unbound variable, and leaves the loop's value in the
    /// term. One loop may bind what another waits for, as in `a[i + 1] > a[i]`.
    pub fn iterate_all(&mut self, terms: &mut [Term], steps: &mut Vec<Step>) {
        loop {
            let before = steps.len();
            terms.iter_mut().for_each(|term| self.iterate(term, steps));
            if steps.len() == before {
                return;
            }
        }
    }

    fn iterate(&mut self, term: &mut Term, steps: &mut Vec<Step>) {
        let Term::Apply(op, operands, site) = term else { return };
        if matches!(op, Op::Print | Op::Template) {
            return;
        }
        // Each key's own loops come only after those of the keys before it, which may bind for it.
        for index in 0..operands.len() {
            self.iterate(&mut operands[index], steps);
            let is_key =
                matches!(op, Op::Input | Op::Data) || (matches!(op, Op::Index) && index > 0);
            if is_key && self.check(&operands[index]).is_err() {
                if let Ok(rest) = self.loop_over(*op, operands, index, *site, steps) {
                    *term = rest;
                    self.iterate(term, steps);
                }
                return;
            }
        }
        if matches!(op, Op::Walk)
            && let Ok(collection) = self.lower(term)
        {
            let pair = self.temporary();
            steps.push(Step::Each { collection, key: Pattern::Any, value: Pattern::Bind(pair) });
            *term = Term::Var(pair);
        }
    }

    /// Loops over the key at `index` of a reference, and returns what is left of the reference.
    fn loop_over(
        &mut self,
        op: Op,
        operands: &[Term],
        index: usize,
        site: Site,
        steps: &mut Vec<Step>,
    ) -> Planned<Term> {
        let (before, after) = (&operands[..index], &operands[index + 1..]);
        // In `data.teams[name].deny`, no other rule of those packages may be evaluated.
        let has_rules = matches!(op, Op::Data) && {
            let nodes = self.outline.tree.follow(before.iter().map(Term::as_constant), |_| {});
            nodes.iter().any(|node| !node.children.is_empty())
        };
        let source = if has_rules { Op::DataKeys } else { op };
        let collection = self.lower(&Term::Apply(source, before.to_vec(), site))?;
        let mark = self.mark();
        let key = self.pattern(&operands[index]).inspect_err(|_| self.unbind_to(mark))?;
        let value = self.temporary();
        steps.push(Step::Each { collection, key, value: Pattern::Bind(value) });
        let value = [Term::Var(value)];
        Ok(match after {
            _ if has_rules => Term::Apply(Op::Data, [before, &value, after].concat(), site),
            [] => value[0].clone(),
            _ => Term::Apply(Op::Index, [&value, after].concat(), site),
        })
    }

    /// Binds the unbound variables that stand alone, as items or as an object's values.
    pub fn pattern(&mut self, term: &Term) -> Planned<Pattern> {
        let Err(unbound) = self.check(term) else {
            return Ok(Pattern::Equal(self.expression(term)));
        };
        match term {
            Term::Var(slot) if self.is_wildcard(*slot) => Ok(Pattern::Any),
            Term::Var(slot) => {
                self.bind(*slot);
                Ok(Pattern::Bind(*slot))
            }
            Term::Apply(Op::Array, items, _) => items
                .iter()
                .map(|item| self.pattern(item))
                .collect::<Planned<_>>()
                .map(Pattern::Array),
            Term::Apply(Op::Object, parts, _) => {
                let entries = parts
                    .chunks(2)
                    .map(|entry| Ok((self.lower(&entry[0])?, self.pattern(&entry[1])?)));
                entries.collect::<Planned<_>>().map(Pattern::Object)
            }
            _ => Err(unbound),
        }
    }

    pub fn unify(&mut self, one: &Term, other: &Term, steps: &mut Vec<Step>) -> Planned<()> {
        let (source, target) = match (self.check(one), self.check(other)) {
            (Ok(()), _) => (one, other),
            (_, Ok(())) => (other, one),
            (Err(unbound), _) => return self.unify_parts(pairs(one, other).ok_or(unbound)?, steps),
        };
        let source = self.expression(source);
        steps.push(Step::Match(self.pattern(target)?, source));
        Ok(())
    }

    /// For `[x, 1] = [y, y]`, in which neither side has a value yet.
    fn unify_parts(
        &mut self,
        mut pending: Vec<(&Term, &Term)>,
        steps: &mut Vec<Step>,
    ) -> Planned<()> {
        loop {
            let (before, mut outcome) = (pending.len(), Ok(()));
            pending.retain(|(one, other)| {
                let (mark, length) = (self.mark(), steps.len());
                let Err(unbound) = self.unify(one, other, steps) else { return false };
                self.unbind_to(mark);
                steps.truncate(length);
                outcome = Err(unbound);
                true
            });
            if pending.len() == before {
                return outcome;
            }
        }
    }
}

/// The corresponding parts of two arrays of one length, or of two objects with the same constant keys.
fn pairs<'t>(one: &'t Term, other: &'t Term) -> Option<Vec<(&'t Term, &'t Term)>> {
    match (one, other) {
        (Term::Apply(Op::Array, one, _), Term::Apply(Op::Array, other, _))
            if one.len() == other.len() =>
        {
            Some(one.iter().zip(other).collect())
        }
        (Term::Apply(Op::Object, one, _), Term::Apply(Op::Object, other, _))
            if one.len() == other.len() =>
        {
            let pair = |entry: &'t [Term]| {
                let key = entry[0].as_constant()?;
                Some((
                    &entry[1],
                    &other.chunks(2).find(|other| other[0].as_constant() == Some(key))?[1],
                ))
            };
            one.chunks(2).map(pair).collect()
        }
        _ => None,
    }
}
