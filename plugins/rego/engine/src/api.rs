//! The interpreter's public signatures. Their bodies are still to be written.
#![allow(unused_variables, dead_code)]

use crate::{Error, Location, Value, ast::Module, builtins::Host};

/// Parses one file as Rego v1, or else as v0. A BOM and CRLF are accepted.
pub fn parse(file: usize, text: &str) -> Result<Module, Error> {
    unimplemented!()
}

/// Modules and data, checked and ready to evaluate.
pub struct Program;

impl Program {
    /// `data` is the base document, an object. The errors are sorted, and there is at least one.
    /// Rules that need neither input nor the host are evaluated here, once.
    pub fn compile(modules: &[Module], data: Value) -> Result<Self, Vec<Error>> {
        unimplemented!()
    }

    /// The first line of each rule head and expression, sorted, those of tests included.
    pub fn coverable(&self) -> Vec<Location> {
        unimplemented!()
    }

    /// Runs each definition of a `test_` rule with no input, and lists each `todo_test_` as skipped.
    pub fn run_tests(&self, environment: &mut dyn Environment) -> Vec<TestResult> {
        unimplemented!()
    }
}

/// What an evaluation asks of its surroundings.
pub trait Environment: Host {
    /// The part of the input that [`Input::with_lazy`] left out, or `None` if it is undefined.
    /// It is asked for at most once, and only when evaluation reaches it or a whole that holds it.
    ///
    /// An error fails the evaluation, with its line, only if the policy reads that very part:
    /// by a reference, through a variable that holds its parent, or with `object.get`.
    /// A parent that is used whole just lacks it.
    fn fetch(&mut self, path: &[&str]) -> Result<Option<Value>, String>;
}

/// The `input` document. The default is undefined.
#[derive(Clone, Default)]
pub struct Input;

impl Input {
    pub fn new(value: Value) -> Self {
        unimplemented!()
    }

    /// Leaves the part at `path` to [`Environment::fetch`]. A lazy part may lie within another:
    /// give `["context"]` first and then `["context", "permissions"]`.
    pub fn with_lazy(self, path: &'static [&'static str]) -> Self {
        unimplemented!()
    }
}

/// One evaluation. It works out each rule at most once.
pub struct Evaluator<'a>(&'a Program);

impl<'a> Evaluator<'a> {
    pub fn new(program: &'a Program, input: Input, environment: &'a mut dyn Environment) -> Self {
        unimplemented!()
    }

    /// The document at `data.PATH`, such as `["policy", "deny"]`, or `None` if it is undefined.
    pub fn value_of(&mut self, path: &[impl AsRef<str>]) -> Result<Option<Value>, Error> {
        unimplemented!()
    }

    /// Those of [`Program::coverable`] that were reached so far, sorted: a head if its rule held,
    /// and an expression if it was evaluated.
    pub fn reached(&self) -> Vec<Location> {
        unimplemented!()
    }
}

/// One definition of a test rule, or one case of a parameterised one.
#[derive(Clone, Debug)]
pub struct TestResult {
    /// Such as `data.policy_test.test_refund` or `data.policy_test.test_limit["too much"]`.
    pub name: String,
    /// Where the test's head is.
    pub location: Location,
    pub outcome: Outcome,
    /// As [`Evaluator::reached`].
    pub reached: Vec<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Skipped,
    /// With the expression that did not hold.
    Failed(Location),
    Error(Error),
}
