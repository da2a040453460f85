//! `builtin:rego`: a policy whose settings are a Rego module, or a directory of modules and data.
//! `docs/rego.md` has its rules.

mod analysis;
mod answer;
mod codes;
mod data;
mod describe;
mod details;
mod environment;
mod heap;
mod lint;
mod package;
mod project;
mod questions;
mod screening;
mod stand_ins;
#[cfg(test)]
mod tests;
mod wording;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    mem::ManuallyDrop,
};

use lockgate_policy::{
    Call, Configure, Context, Description, Needs, Policy, Result, ResultVerdict, TestResult,
    Verdict,
};
use rego_engine::{Evaluator, Input, Location, Outcome, Program, Value, ast::Module};

use crate::{
    analysis::{Definition, Index, NameTest, RuleName, child},
    answer::{Answer, RULES},
    environment::Gate,
    project::{Project, located},
};

struct Rego {
    project: Project,
    program: Program,
    lazy_parts: Input,
    /// Each of [`RULES`] that the deciding package has.
    rules: Vec<Rule>,
    /// The rule that screens results. It counts only for the tools in `needs`.
    results: RuleName,
    needs: Needs,
    codes: BTreeSet<&'static str>,
    /// All but its problems and branches.
    description: Description,
    name_tests: BTreeSet<NameTest>,
    /// The lines that cases should reach, sorted.
    branches: Vec<Location>,
    reached: RefCell<Vec<Location>>,
}

struct Rule {
    word: &'static str,
    name: RuleName,
    /// Unless there are several definitions.
    only_at: Option<Location>,
}

impl Configure for Rego {
    fn configure(settings: &[u8]) -> Result<Self> {
        Self::read(settings).inspect(|_| heap::fill_small_gaps())
    }
}

impl Rego {
    fn read(settings: &[u8]) -> Result<Self> {
        let project = Project::read(settings)?;
        let mut program = compile(&project, &project.modules)?;
        let module = package::deciding(&project)?;
        let index = Index::new(project.policy_modules());
        let rules = RULES.into_iter().filter_map(|word| Rule::find(&index, &module.package, word));
        let rules: Vec<_> = rules.collect();
        let mut roots: Vec<_> = rules.iter().map(|rule| rule.name.clone()).collect();
        let analyze = |roots: &[_]| analysis::analyze(&project, &program, &index, module, roots);
        let mut found = analyze(&roots);
        let misplaced = lint::results::misplaced(&found);
        let results = child(&module.package, screening::RULE);
        let screens =
            project.policy_modules().any(|one| screening::is_mentioned(&project, one.file))
                && screening::is_done_in(&analyze(std::slice::from_ref(&results)));
        if screens {
            roots.push(results.clone());
            found = analyze(&roots);
        }
        let decision = lint::Decision {
            project: &project,
            program: &program,
            index: &index,
            module,
            found: &found,
            screens,
        };
        project.refuse(&decision.problems() | &misplaced)?;
        if screens {
            program = compile(&project, &screening::strict::modules(&project, &index, module))?;
        }
        let needs = Needs {
            history: found.reads_history,
            results: if screens { screening::tools(&found, &results) } else { Vec::new() },
            tables: found.tables.iter().cloned().collect(),
            selectors: found.selectors.iter().cloned().collect(),
        };

        let mut branches = program.coverable();
        branches.retain(|at| !project.is_test(at.file) && !project.is_lockgates(at.file));
        Ok(Self {
            rules,
            results,
            needs,
            codes: codes::written_in(&project),
            description: describe::description(&project, &found),
            name_tests: found.name_tests,
            branches,
            reached: RefCell::default(),
            lazy_parts: environment::lazy_parts(),
            program,
            project,
        })
    }
}

fn compile(project: &Project, modules: &[Module]) -> Result<Program, String> {
    Program::compile(modules, project.data.clone())
        .map_err(|errors| project.refusal(&errors.into_iter().map(located).collect()))
}

impl Policy for Rego {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let values = self.values(call, &mut Gate::new(context))?;
        Answer { values, codes: &self.codes }.verdict(context).map_err(|(word, problem)| {
            let rule = self.rules.iter().find(|rule| rule.word == word);
            match rule.and_then(|rule| rule.only_at) {
                Some(at) => self.project.message(at, &problem).into(),
                None => format!("in the rule `{word}`: {problem}").into(),
            }
        })
    }

    fn needs(&self) -> Needs {
        self.needs.clone()
    }

    fn screen_result(&self, call: &Call, context: &mut Context) -> Result<ResultVerdict> {
        let input = environment::input_with_result(&self.lazy_parts, call)?;
        let mut gate = Gate::new(context);
        let mut evaluator = Evaluator::new(&self.program, input, &mut gate);
        let value = evaluator.value_of(&self.results);
        self.reached.borrow_mut().extend(evaluator.reached());
        let value = value.map_err(located).map_err(|(at, why)| self.project.message(at, &why))?;
        if let Some(why) = gate.unread_result {
            return Err(why.into());
        }
        screening::verdict(value.as_ref(), &self.codes, context)
            .map_err(|problem| format!("in the rule `{}`: {problem}", screening::RULE).into())
    }

    fn describe(&self, tools: &str) -> Description {
        let problems = describe::problems(&self.project, &self.name_tests, tools);
        let branches = describe::branches(&self.project, &self.branches);
        Description { problems, branches, ..self.description.clone() }
    }

    fn reached(&self) -> Vec<u32> {
        let reached = self.reached.borrow();
        let indexes =
            reached.iter().filter_map(|at| self.branches.binary_search(at).ok()?.try_into().ok());
        indexes.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn run_tests(&self, context: &mut Context) -> Vec<TestResult> {
        let mut results = Vec::new();
        for test in self.program.run_tests(&mut Gate { is_testing: true, ..Gate::new(context) }) {
            self.reached.borrow_mut().extend(test.reached);
            let failure = match test.outcome {
                Outcome::Passed => None,
                Outcome::Failed(at) => Some((at, "this does not hold".into())),
                Outcome::Error(error) => Some(located(error)),
                Outcome::Skipped => {
                    lockgate_policy::print(format_args!("skipped: {}", test.name));
                    continue;
                }
            };
            let failure = failure.map(|(at, problem): (Location, String)| match at {
                _ if at == test.location => problem,
                _ if at.file == test.location.file => format!("line {}: {problem}", at.line),
                _ => self.project.message(at, &problem),
            });
            results.push(TestResult {
                name: test.name,
                location: self.project.location(test.location),
                failure,
            });
        }
        results
    }
}

impl Rego {
    fn values(
        &self,
        call: &Call,
        gate: &mut Gate,
    ) -> Result<BTreeMap<&'static str, Option<Value>>, String> {
        let input = environment::input(&self.lazy_parts, call)?;
        // The instance is discarded after the call, so freeing the input would be wasted work.
        let mut evaluator = ManuallyDrop::new(Evaluator::new(&self.program, input, gate));
        let values = self.rules.iter().map(|rule| Ok((rule.word, evaluator.value_of(&rule.name)?)));
        let values: Result<_, _> = values.collect();
        self.reached.borrow_mut().extend(evaluator.reached());
        values.map_err(located).map_err(|(at, problem)| self.project.message(at, &problem))
    }
}

impl Rule {
    /// A function of that name is a helper, and so is `approvers.finance`.
    fn find(index: &Index, package: &[String], word: &'static str) -> Option<Self> {
        let name = child(package, word);
        let is_it = |one: &&Definition| {
            one.module.package == package
                && !one.is_function()
                && (word != "approvers" || one.rule.path.is_empty())
        };
        let all: Vec<_> =
            index.within(&name).flat_map(|(_, definitions)| definitions).filter(is_it).collect();
        let only_at = Some(all.first()?.at()).filter(|_| all.len() == 1);
        Some(Self { word, name, only_at })
    }
}

lockgate_policy::export!(Rego);
