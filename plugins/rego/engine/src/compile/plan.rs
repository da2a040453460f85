//! Orders a body so that each variable is bound before it is used, and refuses one that never is.

use super::{
    Findings,
    clause::{self, Clause, Depth, Goal, Term},
    guard,
    outline::Outline,
    suggestion,
};
use crate::{
    ast::Module,
    ir::{Branch, Closure, Expr, Op, Site, Slot, Step, With},
};

/// A variable that has to be bound first.
pub struct Unbound(pub Slot);

pub type Planned<T> = Result<T, Unbound>;

/// Plans one branch of a rule.
pub struct Planner<'m, 'c> {
    module: &'m Module,
    pub outline: &'c Outline<'m>,
    findings: &'c mut Findings,
    variables: Vec<Variable<'m>>,
    /// The variables that are bound, in the order of their binding.
    trail: Vec<Slot>,
}

#[derive(Default)]
struct Variable<'m> {
    name: Option<&'m str>,
    is_bound: bool,
    /// How often the bodies being planned mention it. A closure has to wait for such a variable.
    mentions: usize,
}

/// The keys of a test's cases, until they are known.
type TestKeys<'t> = Option<&'t [Term]>;

impl<'m, 'c> Planner<'m, 'c> {
    pub fn branch(
        branch: clause::Branch<'m>,
        is_test: bool,
        module: &'m Module,
        outline: &'c Outline<'m>,
        findings: &'c mut Findings,
    ) -> Branch {
        let clause::Branch { site, names, arity, body, keys, head } = branch;
        let variables = names.into_iter().map(|name| Variable { name, ..Variable::default() });
        let mut planner =
            Self { module, outline, findings, variables: variables.collect(), trail: Vec::new() };
        (0..arity).for_each(|slot| planner.bind(slot));
        let (mut steps, head) = planner.scope(&body, &head, site, is_test.then_some(&keys));
        steps.shrink_to_fit();
        // A test that fails has to say where.
        let guards = if is_test { Vec::new() } else { guard::find(&steps) };
        Branch { site, slots: planner.variables.len(), guards, steps, head }
    }

    /// Plans a body whose enclosing variables are all bound, so that a failure is final.
    fn scope(
        &mut self,
        body: &[Clause],
        head: &[Term],
        site: Site,
        test: Option<&[Term]>,
    ) -> (Vec<Step>, Vec<Expr>) {
        let (mark, mut mentioned) = (self.mark(), Vec::new());
        body.iter().for_each(|clause| clause.variables(Depth::Direct, &mut mentioned));
        mentioned.iter().for_each(|slot| self.variables[*slot].mentions += 1);
        let planned = self.order(body, test).and_then(|steps| {
            Ok((steps, self.lower_all(head).map_err(|unbound| (unbound, site))?))
        });
        let planned = planned.unwrap_or_else(|(Unbound(slot), site)| {
            self.refuse(slot, site);
            Default::default()
        });
        mentioned.iter().for_each(|slot| self.variables[*slot].mentions -= 1);
        self.unbind_to(mark);
        planned
    }

    /// As OPA does, passes over the clauses again and again, and takes each that is ready.
    fn order(&mut self, body: &[Clause], test: TestKeys) -> Result<Vec<Step>, (Unbound, Site)> {
        let (mut steps, mut pending) = (Vec::new(), body.iter().collect::<Vec<_>>());
        let mut case = test.filter(|keys| !keys.is_empty());
        while !pending.is_empty() {
            let (before, mut obstacles) = (pending.len(), Vec::new());
            pending.retain(|clause| {
                let (mark, length) = (self.mark(), steps.len());
                steps.extend(clause.is_written.then_some(Step::Reach(clause.site)));
                steps.extend(test.map(|_| Step::Progress(clause.site)));
                if let Err(unbound) = self.clause(clause, &mut steps) {
                    obstacles.push((unbound, clause.site));
                    self.unbind_to(mark);
                    steps.truncate(length);
                    return true;
                }
                if let Some(Ok(keys)) = case.map(|keys| self.lower_all(keys)) {
                    steps.push(Step::Case(keys));
                    case = None;
                }
                false
            });
            if pending.len() == before {
                let is_named =
                    |(Unbound(slot), _): &(Unbound, Site)| self.variables[*slot].name.is_some();
                return Err(obstacles.swap_remove(obstacles.iter().position(is_named).unwrap_or(0)));
            }
        }
        Ok(steps)
    }

    fn clause(&mut self, clause: &Clause, steps: &mut Vec<Step>) -> Planned<()> {
        clause.needs.iter().try_for_each(|slot| self.require(*slot))?;
        let mut terms = clause.terms.clone();
        self.iterate_all(&mut terms, steps);
        let step = match &clause.goal {
            Goal::Test => Step::Test(self.lower(&terms[0])?),
            Goal::Unify => return self.unify(&terms[0], &terms[1], steps),
            Goal::Member => Step::Each {
                collection: self.lower(&terms[0])?,
                key: self.pattern(&terms[1])?,
                value: self.pattern(&terms[2])?,
            },
            Goal::With(targets, body) => {
                let changes = targets.iter().cloned().zip(self.lower_all(&terms)?).collect();
                let mark = self.mark();
                let steps = self.order(body, None).map_err(|(unbound, _)| unbound)?;
                Step::With(Box::new(With { changes, steps, outputs: self.trail[mark..].to_vec() }))
            }
        };
        steps.push(step);
        Ok(())
    }

    fn require(&self, slot: Slot) -> Planned<()> {
        if self.variables[slot].is_bound { Ok(()) } else { Err(Unbound(slot)) }
    }

    /// Whether the term can be evaluated yet.
    pub fn check(&self, term: &Term) -> Planned<()> {
        match term {
            Term::Constant(_) => Ok(()),
            Term::Var(slot) => self.require(*slot),
            Term::Apply(_, operands, _) => operands.iter().try_for_each(|term| self.check(term)),
            Term::Closure(closure) => {
                let mut outer =
                    closure.variables.iter().filter(|slot| self.variables[**slot].mentions > 0);
                outer.try_for_each(|slot| self.require(*slot))
            }
        }
    }

    pub fn lower(&mut self, term: &Term) -> Planned<Expr> {
        self.check(term)?;
        Ok(self.expression(term))
    }

    fn lower_all(&mut self, terms: &[Term]) -> Planned<Vec<Expr>> {
        terms.iter().try_for_each(|term| self.check(term))?;
        Ok(terms.iter().map(|term| self.expression(term)).collect())
    }

    /// The term has passed [`Self::check`].
    pub fn expression(&mut self, term: &Term) -> Expr {
        match term {
            Term::Constant(value) => Expr::Constant(value.clone()),
            Term::Var(slot) => Expr::Var(*slot),
            Term::Apply(op, operands, site) => {
                let op =
                    if let Op::Data = op { self.rule_at(operands).unwrap_or(*op) } else { *op };
                Expr::Apply(op, operands.iter().map(|term| self.expression(term)).collect(), *site)
            }
            Term::Closure(closure) => {
                let clause::Closure { site, gather, .. } = **closure;
                let (steps, head) = self.scope(&closure.body, &closure.head, site, None);
                Expr::Closure(Box::new(Closure { site, gather, steps, head }))
            }
        }
    }

    fn rule_at(&self, path: &[Term]) -> Option<Op> {
        let mut node = &self.outline.tree;
        for (index, key) in path.iter().enumerate() {
            node = node.children.get(key.as_constant()?)?;
            if let Some(id) = node.group {
                let is_alone = node.children.is_empty() && !self.outline.is_function(id);
                return is_alone.then_some(Op::Rule(id, index + 1));
            }
        }
        None
    }

    pub fn bind(&mut self, slot: Slot) {
        self.variables[slot].is_bound = true;
        self.trail.push(slot);
    }

    /// A new variable, which the caller's next step binds.
    pub fn temporary(&mut self) -> Slot {
        let slot = self.variables.len();
        self.variables.push(Variable::default());
        self.bind(slot);
        slot
    }

    pub fn is_wildcard(&self, slot: Slot) -> bool {
        self.variables[slot].name == Some("_")
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    pub fn unbind_to(&mut self, mark: usize) {
        self.trail.drain(mark..).for_each(|slot| self.variables[slot].is_bound = false);
    }

    fn refuse(&mut self, slot: Slot, site: Site) {
        let message = match self.variables[slot].name.unwrap_or("_") {
            "_" => {
                "`_` is unsafe here: nothing gives it a value, and under `not` it cannot iterate"
                    .into()
            }
            name => {
                let bound = self.trail.iter().filter_map(|slot| self.variables[*slot].name);
                let known =
                    bound.chain(self.outline.globals(self.module)).chain(["true", "false", "null"]);
                // Likeness says little of a name as short as `i`.
                let hint = if name.len() > 2 { suggestion(name, known) } else { String::new() };
                format!(
                    "`{name}` is unsafe: it is no rule or import, and nothing gives it a value{hint}"
                )
            }
        };
        self.findings.refuse(site, message);
    }
}
