//! Follows a policy's rules with no input, to learn what they read and when they can hold.
//!
//! Each term gets a [`Shape`], and each body the [`Conditions`] under which it holds. Whatever is not
//! understood is unknown, and nothing is concluded from it. Only the rules that the decision uses
//! are followed, so a library may hold others that are written for another input.

mod bodies;
mod builtins;
mod comparisons;
mod conditions;
mod domain;
mod index;
mod omissions;
mod path;
mod questions;
mod reads;
mod references;
mod replies;
mod rules;
mod schema;
mod shape;
mod terms;
mod tool_names;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use lockgate_policy::{Selector, description::Type};
use rego_engine::{Location, Program, Value, ast::Module};

pub use self::{
    conditions::Conditions,
    domain::Operator,
    index::{Definition, Index, RuleName, child},
    path::{Path, Step},
    reads::{Demand, Need, Read, Reads},
    shape::{Case, GAP, Shape},
    tool_names::NameTest,
};
use crate::project::Project;

#[derive(Default)]
pub struct Findings {
    pub problems: BTreeSet<(Location, String)>,
    /// The values that each rule that was followed may have, or the items that it may hold.
    pub rules: BTreeMap<RuleName, Vec<Case>>,
    pub reads: Reads,
    pub tools: BTreeSet<(String, Location)>,
    /// The keys of tables that are looked up by `input.tool`.
    pub tool_keys: BTreeSet<(String, Location)>,
    /// The keys that the policy writes out to look something up in data.
    pub written_keys: BTreeSet<String>,
    pub name_tests: BTreeSet<NameTest>,
    pub zones: BTreeSet<(String, Location)>,
    /// The scope and the key of each `lockgate.total`.
    pub totals: Vec<(Case, Case)>,
    pub constants: BTreeSet<Value>,
    pub tables: BTreeSet<String>,
    pub selectors: BTreeSet<Selector>,
    pub reads_history: bool,
    /// Each argument that a query of the history names, with the tools that it asks about.
    pub earlier_arguments: BTreeSet<(Location, Vec<String>, String)>,
    /// Each function or part of the input that is there only for a result.
    pub result_uses: BTreeSet<(Location, String)>,
    /// The fields whose presence the policy tests.
    pub optional: BTreeSet<Path>,
    /// Those of them that it tests bare, as in `not input.arguments.tip`.
    pub tested_bare: BTreeSet<Path>,
    /// The types that the policy tests each field for.
    pub type_tests: BTreeSet<(Path, Type)>,
    /// The fields that the policy takes in several forms, such as one text or a list of them.
    pub polymorphic: BTreeSet<Path>,
    /// The fields that stand in for each other, so that no one tool need have them all.
    pub alternatives: BTreeSet<Path>,
}

struct Analyzer<'a> {
    project: &'a Project,
    program: &'a Program,
    index: &'a Index<'a>,
    frame: Frame<'a>,
    found: Findings,
    /// By name, and by whether it was followed under `with`.
    summaries: BTreeMap<(RuleName, bool), Rc<rules::Summary>>,
    /// Rules that were too deep in the stack to follow at once.
    postponed: Vec<RuleName>,
    /// Under `with`, input and data may be anything.
    is_mocked: bool,
    depth: usize,
    work: usize,
    loops: u32,
}

/// The body that is being followed.
struct Frame<'a> {
    module: &'a Module,
    /// A variable that is declared and not yet bound has no shape.
    variables: Vec<(String, Option<Shape>)>,
    when: Conditions,
    reads: Reads,
    /// The fields whose type the rule has tested, and so may use as any type.
    type_tests: Vec<Path>,
    /// The types that this very body needs its fields to have.
    types: Vec<(Path, Type)>,
    tested: omissions::Tested,
    /// Of the arithmetic that was followed last, however it is nested.
    operands: Vec<Shape>,
    has_else: bool,
    /// It follows one caller's arguments or one case of many, so it may rightly fail to hold.
    is_supposed: bool,
    /// It tests `input.tool` against a list that it writes out.
    lists_tools: bool,
    /// It picks among the members of a constant collection, so not all need be names of tools.
    picks_members: bool,
}

/// Follows the rules at or beneath each of `roots`, which `module` is a module of.
pub fn analyze(
    project: &Project,
    program: &Program,
    index: &Index,
    module: &Module,
    roots: &[RuleName],
) -> Findings {
    let mut analyzer = Analyzer {
        project,
        program,
        index,
        frame: Frame::new(module),
        found: Findings::default(),
        summaries: BTreeMap::new(),
        postponed: Vec::new(),
        is_mocked: false,
        depth: 0,
        work: 0,
        loops: 0,
    };
    roots.iter().for_each(|root| analyzer.use_whole(root));
    while let Some(name) = analyzer.postponed.pop() {
        analyzer.use_whole(&name);
    }
    reads::merge(&mut analyzer.found.reads, analyzer.frame.reads);
    analyzer.found
}

impl<'a> Frame<'a> {
    fn new(module: &'a Module) -> Self {
        Self {
            module,
            variables: Vec::new(),
            when: Conditions::always(),
            reads: Reads::new(),
            type_tests: Vec::new(),
            types: Vec::new(),
            tested: omissions::Tested::default(),
            operands: Vec::new(),
            has_else: false,
            is_supposed: false,
            lists_tools: false,
            picks_members: false,
        }
    }
}

impl Analyzer<'_> {
    fn at(&self, line: u32) -> Location {
        Location { file: self.frame.module.file, line }
    }

    fn problem(&mut self, line: u32, message: String) {
        if !self.is_mocked {
            self.found.problems.insert((self.at(line), message));
        }
    }

    /// A problem only if the body's own text has it, whoever calls it.
    fn evident_problem(&mut self, line: u32, message: String) {
        if !self.frame.is_supposed {
            self.problem(line, message);
        }
    }

    /// The body holds only if `conditions` do.
    fn require(&mut self, conditions: &Conditions, line: u32) {
        match self.frame.when.and(conditions) {
            Ok(both) => self.frame.when = both,
            Err(_) if self.frame.is_supposed => self.frame.when = Conditions::never(),
            // A function may hold for none of the arguments that data gives it today.
            Err(_) if conditions.is_never() || self.frame.when.is_never() => self.lose_track(),
            Err(why) => {
                let advice = "all the lines of a body must hold, so write a rule for each case";
                self.problem(line, format!("this can never hold: {why}; {advice}"));
            }
        }
    }

    /// The body has a condition that is not understood.
    fn lose_track(&mut self) {
        self.frame.when = self.frame.when.clone().inexact();
    }

    /// Follows something that the body does not need to hold, and gives its own conditions.
    fn aside<T>(&mut self, follow: impl FnOnce(&mut Self) -> T) -> (T, Conditions) {
        let when = std::mem::replace(&mut self.frame.when, Conditions::always());
        let reads = std::mem::take(&mut self.frame.reads);
        let lists_tools = std::mem::take(&mut self.frame.lists_tools);
        let (variables, types) = (self.frame.variables.len(), self.frame.types.len());
        let result = follow(self);
        let inner = self.take_reads();
        self.frame.variables.truncate(variables);
        self.frame.types.truncate(types);
        self.frame.lists_tools = lists_tools;
        self.frame.reads = reads;
        self.frame.reads.extend(reads::optional(inner));
        (result, std::mem::replace(&mut self.frame.when, when))
    }

    /// As [`aside`](Self::aside), for one case of several.
    fn supposing<T>(
        &mut self,
        when: &Conditions,
        follow: impl FnOnce(&mut Self) -> T,
    ) -> (T, Conditions) {
        let was_supposed = std::mem::replace(&mut self.frame.is_supposed, true);
        let result = self.aside(|this| {
            this.frame.when = when.clone();
            follow(this)
        });
        self.frame.is_supposed = was_supposed;
        result
    }
}
