//! `builtin:cedar`: a policy whose settings are Cedar policies. `docs/cedar.md` has its request.

#![cfg(target_arch = "wasm32")]

mod access;
mod annotations;
mod check;
mod comparison;
mod condition;
mod counters;
mod describe;
mod entities;
mod mapping;
mod policies;
mod project;
mod questions;
mod request;
mod schema;
mod screening;
mod source;
mod tool_schema;
mod values;
mod verdict;

use std::{cell::RefCell, collections::BTreeMap};

use cedar_policy_core::{evaluator::Evaluator, extensions::Extensions};
use lockgate_policy::{
    Call, Configure, Context, Description, Needs, Policy, Result, ResultVerdict, Verdict,
};

use crate::{
    policies::Rule,
    project::{Plan, Project},
    questions::Kind,
    request::Subject,
    source::Sources,
};

struct Cedar {
    project: Project,
    /// For each tool that a file names.
    plans: BTreeMap<String, Plan>,
    other_tools: Plan,
    /// The rules that were satisfied, by index.
    reached: RefCell<Vec<u32>>,
}

impl Configure for Cedar {
    fn configure(settings: &[u8]) -> Result<Self> {
        let project = Project::read(&Sources::read(settings)?)?;
        check::all(&project)?;
        let actions = project.named_actions();
        let tools = actions
            .iter()
            .map(values::id_of)
            .chain(project.mapping.tools.keys().map(String::as_str));
        let plans = tools.map(|tool| (tool.into(), project.plan(Some(tool)))).collect();
        // Cedar builds its tables on first use. This leaves them in the snapshot.
        for number in ["0", "-1234567.8901"] {
            values::decimal(number);
        }
        Ok(Self { plans, other_tools: project.plan(None), project, reached: RefCell::default() })
    }
}

impl Policy for Cedar {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        verdict::of(&self.satisfied(Subject::Call, call, context)?)
    }

    fn needs(&self) -> Needs {
        let mapping = &self.project.mapping;
        let screens = |plan: &Plan| plan.rules.iter().any(|at| self.project.rules[*at].screens());
        let named = self.plans.iter().filter(|(_, plan)| screens(plan)).map(|(tool, _)| tool);
        let tables = mapping.questions.iter().filter_map(|question| match &question.kind {
            Kind::Lookup { table, .. } => Some(table.clone()),
            _ => None,
        });
        Needs {
            history: mapping.questions.iter().any(|own| !matches!(own.kind, Kind::Lookup { .. })),
            results: match screens(&self.other_tools) {
                true => vec!["*".into()],
                false => named.cloned().collect(),
            },
            tables: tables.collect(),
            selectors: mapping.selectors.iter().flat_map(|own| own.selectors.clone()).collect(),
        }
    }

    fn screen_result(&self, call: &Call, context: &mut Context) -> Result<ResultVerdict> {
        let satisfied = self.satisfied(Subject::Result, call, context)?;
        Ok(screening::verdict(&satisfied, &self.project.mapping, context))
    }

    fn describe(&self, tools: &str) -> Description {
        describe::against(&self.project, tools)
    }

    fn reached(&self) -> Vec<u32> {
        self.reached.borrow().clone()
    }
}

impl Cedar {
    /// Those of the policies about `subject` that hold.
    fn satisfied(
        &self,
        subject: Subject,
        call: &Call,
        context: &mut Context,
    ) -> Result<Vec<&Rule>> {
        let plan = self.plans.get(call.tool()).unwrap_or(&self.other_tools);
        let (request, gaps) = request::build(&self.project, plan, subject, call, context)?;
        let cedar =
            Evaluator::new(request, &self.project.store.entities, Extensions::all_available());
        let mut satisfied = Vec::new();
        for index in &plan.rules {
            let rule = &self.project.rules[*index];
            if rule.screens() != (subject == Subject::Result) {
                continue;
            }
            // Cedar's own authorizer skips a policy that errors, even a `forbid`.
            let holds = rule.condition.holds(&cedar, &gaps);
            if holds.map_err(|failure| {
                format!("{} fails: {}", rule.name_at(failure.loc), failure.why)
            })? {
                satisfied.push(rule);
                self.reached.borrow_mut().push(u32::try_from(*index)?);
            }
        }
        Ok(satisfied)
    }
}

lockgate_policy::export!(Cedar);
