//! Rules as the evaluator runs them: names are resolved, and bodies are in the order of evaluation.
//!
//! The compiler knows at each step which variables are bound. So a variable is a slot in its rule's
//! frame that is written before it is read, and backtracking has nothing to undo.

use crate::{Value, builtins::Builtin};

/// A variable's place in the frame. A function's arguments come first.
pub type Slot = usize;
/// An index into the program's locations.
pub type Site = usize;
/// An index into the program's groups.
pub type GroupId = usize;

/// All the definitions whose heads have the same constant path.
pub struct Group {
    /// Such as `data.policy.allow`.
    pub name: String,
    pub site: Site,
    pub shape: Shape,
    pub definitions: Vec<Definition>,
    pub default: Option<Definition>,
    /// Whether every definition gives the same constant, so that the first to hold settles it.
    pub has_one_value: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Single,
    Set,
    /// The heads go on with a variable key.
    Object,
    /// With its arity.
    Function(usize),
}

pub struct Definition {
    pub site: Site,
    /// Whether the value is a member of a set.
    pub is_member: bool,
    pub test: Option<Test>,
    /// The first of these that holds is the only one that counts.
    pub branches: Vec<Branch>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Run,
    Skip,
}

pub struct Branch {
    pub site: Site,
    pub slots: usize,
    pub guards: Vec<Guard>,
    pub steps: Vec<Step>,
    /// The head's keys after its constant path, and then its value.
    pub head: Vec<Expr>,
}

/// A test of the input that a body makes somewhere. As with OPA's rule index, a body is not started
/// if one fails, so a rule about one tool cannot fail on the arguments of another.
pub struct Guard {
    pub path: Vec<Value>,
    /// A set.
    pub allowed: Value,
}

pub enum Step {
    /// Records coverage.
    Reach(Site),
    /// Goes on if the value is defined and not `false`.
    Test(Expr),
    Match(Pattern, Expr),
    /// Goes on once for each entry that matches.
    Each {
        collection: Expr,
        key: Pattern,
        value: Pattern,
    },
    With(Box<With>),
    /// A test's own body has come to this expression.
    Progress(Site),
    /// A parameterised test has come to the case with these keys.
    Case(Vec<Expr>),
}

pub struct With {
    pub changes: Vec<(Target, Expr)>,
    pub steps: Vec<Step>,
    /// What the steps bind.
    pub outputs: Vec<Slot>,
}

/// What a `with` replaces.
#[derive(Clone)]
pub enum Target {
    Input(Vec<Value>),
    Data(Vec<Value>),
    /// By the other function if there is one, and otherwise by the value.
    Function(Callee, Option<Callee>),
}

pub enum Pattern {
    Any,
    Bind(Slot),
    Equal(Expr),
    Array(Vec<Pattern>),
    Object(Vec<(Expr, Pattern)>),
}

/// Has one value, or is undefined.
pub enum Expr {
    Constant(Value),
    Var(Slot),
    Apply(Op, Vec<Expr>, Site),
    Closure(Box<Closure>),
}

#[derive(Clone, Copy)]
pub enum Op {
    /// The operands are a path in `input`.
    Input,
    /// The operands are a path in `data`.
    Data,
    /// As `Data`, where so many operands are known to lead to this group and nothing else.
    Rule(GroupId, usize),
    /// The set of keys at a path in `data`, found without evaluating the rules under them.
    DataKeys,
    /// The first operand, indexed by each of the others.
    Index,
    Array,
    Set,
    /// The operands are keys and values in turn.
    Object,
    Call(Callee),
    /// The array of every `[path, value]` in the operand.
    Walk,
    IsCollection,
    Print,
    Template,
}

#[derive(Clone, Copy)]
pub enum Callee {
    Builtin(&'static Builtin),
    Function(GroupId),
}

impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Builtin(one), Self::Builtin(other)) => one.name == other.name,
            (Self::Function(one), Self::Function(other)) => one == other,
            _ => false,
        }
    }
}

/// A body within an expression. It shares its rule's frame.
pub struct Closure {
    pub site: Site,
    pub gather: Gather,
    pub steps: Vec<Step>,
    pub head: Vec<Expr>,
}

/// What a closure makes of its body's solutions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gather {
    Array,
    Set,
    Object,
    /// Whether there is none.
    Absence,
}

impl Expr {
    pub fn as_constant(&self) -> Option<&Value> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }
}
