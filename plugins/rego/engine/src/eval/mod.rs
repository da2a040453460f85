//! Evaluates a program for one input.

mod document;
mod expr;
mod gap;
mod input;
mod precompute;
mod rule;
mod solve;
mod testing;

use std::{collections::BTreeMap, rc::Rc};

use self::{
    gap::Gap,
    input::{LazyPath, Patch},
    testing::Trace,
};
pub use self::{
    input::Input,
    precompute::precompute,
    testing::{Outcome, TestResult},
};
use crate::{
    Error, Location, Program, Value,
    builtins::Host,
    ir::{Callee, GroupId, Site},
};

/// Bodies, loops and expressions within one another. So many fit a Wasm stack of 512 KiB.
const DEPTH_MAX: usize = 500;

/// The error is boxed to keep results, and so the stack's frames, small.
type Evaluated<T> = Result<T, Box<Error>>;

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

/// One evaluation. It works out each rule at most once.
pub struct Evaluator<'a> {
    program: &'a Program,
    environment: &'a mut dyn Environment,
    scope: Scope,
    /// The frames of the rules being evaluated, and operands on their way to a call.
    stack: Vec<Value>,
    /// Where the current frame starts.
    frame: usize,
    depth: usize,
    steps_left: u64,
    fetched: Vec<(LazyPath, Result<Option<Value>, String>)>,
    gaps: Vec<Gap>,
    /// A bit for each site.
    reached: Vec<u64>,
    constants_used: Vec<GroupId>,
    /// Set while a test's own body runs.
    trace: Option<Box<Trace>>,
}

/// What a `with` can change, and the results that depend on that.
struct Scope {
    input: Rc<Patch>,
    data: Option<Rc<Patch>>,
    mocks: Vec<(Callee, Mock)>,
    /// Whether only the input was changed, so that the program's constants hold.
    has_constants: bool,
    rules: BTreeMap<GroupId, Option<Value>>,
    /// Patched objects that were needed whole, by the address of their patch.
    wholes: BTreeMap<*const Patch, Value>,
}

#[derive(Clone)]
enum Mock {
    Value(Value),
    Function(Callee),
}

impl Scope {
    fn new(input: Rc<Patch>) -> Self {
        let (mocks, rules, wholes) = Default::default();
        Self { input, data: None, mocks, has_constants: true, rules, wholes }
    }

    /// The same documents and mocks, with no results.
    fn fork(&self) -> Self {
        let (data, mocks) = (self.data.clone(), self.mocks.clone());
        Self { data, mocks, has_constants: self.has_constants, ..Self::new(self.input.clone()) }
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(program: &'a Program, input: Input, environment: &'a mut dyn Environment) -> Self {
        Self {
            program,
            environment,
            scope: Scope::new(input.0),
            stack: Vec::with_capacity(32),
            frame: 0,
            depth: 0,
            steps_left: u64::MAX,
            fetched: Vec::new(),
            gaps: Vec::new(),
            reached: vec![0; program.locations.len().div_ceil(64)],
            constants_used: Vec::new(),
            trace: None,
        }
    }

    /// The document at `data.PATH`, such as `["policy", "deny"]`, or `None` if it is undefined.
    pub fn value_of(&mut self, path: &[impl AsRef<str>]) -> Result<Option<Value>, Error> {
        self.stack.clear();
        self.stack.extend(path.iter().map(|name| Value::from(name.as_ref())));
        let node = self.program.tree.get(&self.stack);
        let site = node.and_then(|node| node.group).map_or(0, |id| self.program.groups[id].site);
        self.read(self.scope.data.clone(), 0, site).map_err(|error| *error)
    }

    /// Those of [`Program::coverable`] that were reached so far, sorted: a head if its rule held,
    /// and an expression if it was evaluated.
    pub fn reached(&self) -> Vec<Location> {
        self.program.locate(&self.reached_sites())
    }

    fn reached_sites(&self) -> Vec<Site> {
        let mut words = self.reached.clone();
        let constants = self.constants_used.iter().flat_map(|id| &self.program.constants[*id]);
        constants
            .flat_map(|constant| &constant.reached)
            .for_each(|site| set_bit(&mut words, *site));
        let mut sites = Vec::new();
        for (index, mut word) in words.into_iter().enumerate() {
            while word != 0 {
                sites.push(index * 64 + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
        sites
    }

    fn reach(&mut self, site: Site) {
        set_bit(&mut self.reached, site);
    }

    #[cold]
    fn error(&self, site: Site, message: impl Into<String>) -> Box<Error> {
        Box::new(self.program.locations[site].error(message))
    }

    /// Every recursion passes through an expression, so its check bounds them all.
    fn check_limits(&self, site: Site) -> Evaluated<()> {
        if self.depth > DEPTH_MAX {
            return Err(self.error(site, "rules, functions and loops are nested too deeply"));
        }
        if self.steps_left == 0 {
            return Err(self.error(site, "the evaluation takes too many steps"));
        }
        Ok(())
    }

    fn within<T>(&mut self, scope: Scope, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = evaluate(self);
        self.scope = outer;
        result
    }
}

fn set_bit(words: &mut [u64], site: Site) {
    words[site / 64] |= 1 << (site % 64);
}
