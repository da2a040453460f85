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
mod request;
mod schema;
mod source;
mod tool_schema;
mod values;
mod verdict;

use std::{cell::RefCell, collections::BTreeMap};

use cedar_policy_core::{evaluator::Evaluator, extensions::Extensions};
use lockgate_policy::{Call, Configure, Context, Description, Policy, Result, Verdict};

use crate::{
    project::{Plan, Project},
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
        let plan = self.plans.get(call.tool()).unwrap_or(&self.other_tools);
        let (request, gaps) = request::build(&self.project, plan, call, context)?;
        let cedar =
            Evaluator::new(request, &self.project.store.entities, Extensions::all_available());
        let mut satisfied = Vec::new();
        for index in &plan.rules {
            let rule = &self.project.rules[*index];
            // Cedar's own authorizer skips a policy that errors, even a `forbid`.
            let holds = rule.condition.holds(&cedar, &gaps);
            if holds.map_err(|failure| {
                format!("{} fails: {}", rule.name_at(failure.loc), failure.why)
            })? {
                satisfied.push(rule);
                self.reached.borrow_mut().push(u32::try_from(*index)?);
            }
        }
        verdict::of(&satisfied)
    }

    fn describe(&self, tools: &str) -> Description {
        describe::against(&self.project, tools)
    }

    fn reached(&self) -> Vec<u32> {
        self.reached.borrow().clone()
    }
}

lockgate_policy::export!(Cedar);
