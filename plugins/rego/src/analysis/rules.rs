//! Follows the definitions of a rule or a function.

use std::rc::Rc;

use rego_engine::{
    Evaluator, Input, Value,
    ast::{Branch, RuleKind},
};

use super::{
    Analyzer, Frame,
    conditions::Conditions,
    index::{Definition, RuleName},
    omissions::{RESTRICTIONS, Tested},
    reads::{self, Reads},
    shape::{Case, Origin, Shape},
};
use crate::{answer::RULES, environment::Probe};

/// Rules within rules, which share the module's small stack.
const DEPTH_MAX: usize = 24;
/// In calls and the reads that they make. Past it, a call gets what is true for any arguments.
const WORK_MAX: usize = 30_000;
const SHAPE_PARTS_MAX: usize = 2_000;

pub struct Summary {
    shape: Shape,
    /// When the rule is defined.
    when: Conditions,
    reads: Reads,
    tested: Tested,
}

/// One branch of one definition.
struct Outcome {
    key: Option<Shape>,
    case: Case,
    /// Whether an earlier branch, or any other definition, may take its place.
    yields: bool,
    tested: Tested,
    reads: Reads,
}

impl<'a> Analyzer<'a> {
    /// The value of a rule, which the body needs to be defined.
    pub(super) fn rule(&mut self, name: &RuleName, line: u32) -> Shape {
        let summary = self.summary(name);
        self.adopt(&summary, line)
    }

    pub(super) fn function(&mut self, name: &RuleName, arguments: &[Shape], line: u32) -> Shape {
        let general = self.summary(name);
        let is_informed = arguments.iter().any(|shape| !matches!(shape, Shape::Unknown));
        if !is_informed || self.work >= WORK_MAX || self.depth >= DEPTH_MAX {
            return self.adopt(&general, line);
        }
        let outcomes = self.outcomes(name, Some(arguments));
        let is_general = outcomes.len() > 1;
        let mut summary = self.combine(name, outcomes);
        self.work += 4 + summary.reads.len();
        if is_general {
            summary.reads = reads::of_general_function(summary.reads);
        }
        self.adopt(&summary, line)
    }

    /// Follows every rule at or beneath `name`, for a use of the whole document.
    pub(super) fn use_whole(&mut self, name: &[String]) {
        let index = self.index;
        for (name, definitions) in index.within(name) {
            if !definitions.iter().any(Definition::is_function) {
                let summary = self.summary(name);
                self.frame.reads.extend(reads::optional(summary.reads.clone()));
            }
        }
    }

    fn adopt(&mut self, summary: &Summary, line: u32) -> Shape {
        self.frame.reads.extend(summary.reads.iter().cloned());
        self.frame.tested.extend(&summary.tested);
        self.require(&summary.when, line);
        self.note_alternatives(&summary.shape);
        summary.shape.clone()
    }

    fn summary(&mut self, name: &RuleName) -> Rc<Summary> {
        let key = (name.clone(), self.is_mocked);
        if let Some(summary) = self.summaries.get(&key) {
            return summary.clone();
        }
        let unknown = Summary {
            shape: Shape::Unknown,
            when: Conditions::unknown(),
            reads: Reads::new(),
            tested: Tested::default(),
        };
        let unknown = Rc::new(unknown);
        self.found.rules.entry(name.clone()).or_default();
        if self.depth >= DEPTH_MAX {
            self.postponed.extend((!self.is_mocked).then(|| name.clone()));
            return unknown;
        }
        // A key that is not known can make a rule seem to use itself.
        self.summaries.insert(key.clone(), unknown);
        let outcomes = self.outcomes(name, None);
        if !self.is_mocked {
            self.found.rules.insert(name.clone(), outcomes.iter().map(Outcome::item).collect());
        }
        let mut summary = self.combine(name, outcomes);
        if summary.shape.value().is_none()
            && let Some(value) = self.constant_value(name)
        {
            (summary.shape, summary.when) =
                (Shape::Known(value, Origin::Data), Conditions::always());
        }
        let summary = Rc::new(summary);
        self.summaries.insert(key, summary.clone());
        summary
    }

    /// Of a rule that is worked out from data alone.
    fn constant_value(&self, name: &RuleName) -> Option<Value> {
        let is_answer = RULES.contains(&name.last()?.as_str());
        if is_answer || self.index.get(name).iter().any(Definition::is_function) {
            return None;
        }
        let mut probe = Probe::default();
        let parts: [&[&str]; 5] =
            [&["tool"], &["arguments"], &["facts"], &["context"], &["result"]];
        let empty = Input::new(Value::object::<Value, Value>([]));
        let input = parts.into_iter().fold(empty, Input::with_lazy);
        let value = Evaluator::new(self.program, input, &mut probe).value_of(name).ok()?;
        value.filter(|_| !probe.was_asked)
    }

    fn outcomes(&mut self, name: &RuleName, arguments: Option<&[Shape]>) -> Vec<Outcome> {
        let (index, mut outcomes) = (self.index, Vec::<Outcome>::new());
        self.depth += 1;
        for definition in index.get(name) {
            let (first, mut type_tests) = (outcomes.len(), Vec::new());
            if arguments.is_some() {
                type_tests = self.frame.type_tests.clone();
            }
            for branch in &definition.rule.branches {
                let is_supposed = arguments.is_some();
                let has_else = definition.rule.branches.len() > 1;
                let frame =
                    Frame { is_supposed, type_tests, has_else, ..Frame::new(definition.module) };
                let caller = std::mem::replace(&mut self.frame, frame);
                let outcome = self.branch(definition, branch, arguments, &outcomes[first..]);
                outcomes.push(outcome);
                type_tests = std::mem::replace(&mut self.frame, caller).type_tests;
            }
        }
        self.depth -= 1;
        outcomes
    }

    fn branch(
        &mut self,
        definition: &Definition,
        branch: &Branch,
        arguments: Option<&[Shape]>,
        earlier: &[Outcome],
    ) -> Outcome {
        if let RuleKind::Function(parameters) = &definition.rule.kind {
            for (position, parameter) in parameters.iter().enumerate() {
                let argument = arguments.and_then(|arguments| arguments.get(position));
                self.assign(parameter, argument.cloned().unwrap_or(Shape::Unknown));
            }
        }
        let head: Vec<_> = definition.keys.iter().chain([&branch.value]).collect();
        self.body_for(&branch.body, &head);
        let mut keys: Vec<_> = definition.keys.iter().map(|key| self.value(key)).collect();
        let mut shape = self.value(&branch.value);
        let restricts = RESTRICTIONS.contains(&definition.rule.name.as_str());
        if restricts && !definition.is_function() && !self.frame.has_else {
            // Any other value is itself the test, as in `deny := input.arguments.force`.
            let is_details = matches!(shape, Shape::Object(_) | Shape::Text(_));
            self.note_omissions(definition.is_collection() || is_details);
        }
        let is_nested = keys.len() > usize::from(matches!(definition.rule.kind, RuleKind::Value));
        if is_nested || shape.exceeds(&mut { SHAPE_PARTS_MAX }) {
            shape = Shape::Unknown;
        }
        keys.truncate(1);
        let when = self.frame.when.clone();
        if let Some(Outcome { case, .. }) = earlier.iter().find(|one| when.implies(&one.case.when))
        {
            let line = case.at.line;
            let message = format!(
                "this `else` is never reached: the branch at line {line} holds whenever it would; \
                 put the narrower branch first"
            );
            self.evident_problem(branch.line, message);
        }
        let origin = if definition.is_function() { Origin::Inline } else { Origin::Rule };
        Outcome {
            key: keys.pop().map(|key| key.exported(origin)),
            case: Case { shape, when, at: self.at(branch.line) }.exported(origin),
            yields: definition.rule.is_default || !earlier.is_empty(),
            tested: std::mem::take(&mut self.frame.tested),
            reads: self.take_reads(),
        }
    }

    fn combine(&self, name: &RuleName, mut outcomes: Vec<Outcome>) -> Summary {
        let reads = outcomes.iter_mut().map(|one| std::mem::take(&mut one.reads));
        let reads = reads::of_any(reads.collect());
        let mut tested = Tested::default();
        outcomes.iter().for_each(|one| tested.extend(&one.tested));
        let cases = |pick: fn(&Outcome) -> &Shape| {
            let case = |one: &Outcome| {
                let when = if one.yields {
                    one.case.when.clone().inexact()
                } else {
                    one.case.when.clone()
                };
                Case { shape: pick(one).clone(), when, at: one.case.at }
            };
            Shape::Cases(outcomes.iter().map(case).collect())
        };
        if self.index.get(name).iter().any(Definition::is_collection) {
            let keys = cases(|one| one.key.as_ref().unwrap_or(&one.case.shape));
            let shape = Shape::Collection(Rc::new((keys, cases(|one| &one.case.shape))));
            return Summary {
                shape,
                when: Conditions::always(),
                reads: reads::optional(reads).collect(),
                tested,
            };
        }
        let is_true = |one: &Outcome| one.case.shape.value() == Some(&Value::Bool(true));
        let is_fixed = |definition: &Definition| {
            definition.rule.branches.iter().all(|branch| branch.body.is_empty())
        };
        let shape = match &outcomes[..] {
            // A switch such as `enabled := true` stays a setting, which may change.
            all if all.iter().all(is_true) && !self.index.get(name).iter().any(is_fixed) => {
                Shape::constant(true)
            }
            [only] => only.case.shape.clone(),
            _ => cases(|one| &one.case.shape),
        };
        let when = Conditions::any(outcomes.into_iter().map(|one| one.case.when));
        Summary { shape, when, reads, tested }
    }
}

impl Outcome {
    /// `deny[message] if …` holds its keys, as a set would.
    fn item(&self) -> Case {
        let is_member = self.case.shape.value() == Some(&Value::Bool(true));
        match &self.key {
            Some(key) if is_member => Case { shape: key.clone(), ..self.case.clone() },
            Some(_) => Case { shape: Shape::Unknown, ..self.case.clone() },
            None => self.case.clone(),
        }
    }
}
